//! What state remembers of a resource beyond its attributes: `applied`, and the private bytes.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::cluster::{Kind, Whereabouts};
use crate::diagnostic::Diagnostic;
use crate::fleet::{ClusterStatus, Fleet};
use crate::plugin::Value;
use crate::reconcile::ownership::Predecessors;

pub const APPLIED: &str = "applied";
pub const ID: &str = "id";
/// Stands for [`ID`] in a resource with short plans.
pub const INSTANCE: &str = "instance";
pub const HANDOVER: &str = "handover";
pub const CONTENT_HASH: &str = "content_hash";

pub type Entries = BTreeMap<String, ClusterStatus>;

/// The known entries of a state's `applied`.
pub fn entries(state: &Value) -> Entries {
    let all = state.get(APPLIED).as_map().into_iter().flatten();
    all.filter_map(|(name, entry)| Some((name.clone(), entry.as_str()?.into()))).collect()
}

pub fn with_entries(state: &Value, entries: &Entries) -> Value {
    let applied = entries.iter().map(|(name, entry)| (name.clone(), Value::String(entry.to_string())));
    let mut attributes = state.as_map().cloned().unwrap_or_default();
    attributes.insert(APPLIED.to_owned(), Value::Map(applied.collect()));
    Value::Map(attributes)
}

/// The instance's id, unless the state has none or it is not known.
pub fn id_of(state: &Value) -> Option<&str> {
    state.get(ID).as_str().or(state.get(INSTANCE).as_str())
}

/// Later releases must go on reading this.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Private {
    /// The id on every object that this resource may delete.
    pub instance: String,
    /// Every kind of which it may have an object somewhere.
    pub kinds: BTreeSet<Kind>,
    /// The namespaces of those objects, for a user who may not list the whole cluster.
    #[serde(skip_serializing_if = "Whereabouts::is_empty")]
    pub whereabouts: Whereabouts,
    /// What the last refresh read from each file, if that left an edit to apply.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub files_read: BTreeMap<String, String>,
    /// The hash that each unreachable or pending cluster was last seen to hold.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub last_seen: BTreeMap<String, String>,
    /// By name, a short hash of the UID that tells a cluster from all others. It is empty until the cluster answers.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub fingerprints: BTreeMap<String, String>,
    /// The clusters that the last refresh was the first to see.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub joined: BTreeSet<String>,
    /// The retiring workers that an apply has not emptied, until a refresh finds them empty.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub leaving: BTreeSet<String>,
    /// In place of the attribute, for a resource that has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_hash: Option<String>,
    /// Imported, and not yet taken over.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub imported: bool,
    /// A `moved` block from another provider's resource stood for the import.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub moved: bool,
    #[serde(skip_serializing_if = "Predecessors::is_empty")]
    pub predecessors: Predecessors,
    /// These bytes were lost, and some cluster has not been searched for the kinds that were written.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub needs_search: bool,
    /// Only in the plan of a create: a key of its objects, empty while they are unknown. A destroy that is given these
    /// bytes is half of a replacement.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub successor: Option<String>,
}

impl Private {
    pub fn decode(bytes: &[u8]) -> Result<Self, Diagnostic> {
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        serde_json::from_slice(bytes).map_err(|cause| {
            let detail = format!("{cause}. Remove the resource from state and import it again.");
            Diagnostic::error("The resource's private state cannot be read", detail)
        })
    }

    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap_or_default()
    }

    /// The hash of the objects of the last apply.
    pub fn content_hash<'a>(&'a self, state: &'a Value) -> Option<&'a str> {
        state.get(CONTENT_HASH).as_str().or(self.content_hash.as_deref())
    }

    /// Whether a cluster held `hash` when it last answered.
    pub fn last_held(&self, name: &str, entry: Option<&ClusterStatus>, hash: Option<&String>) -> bool {
        match entry {
            Some(ClusterStatus::InSync(held)) => hash == Some(held),
            Some(ClusterStatus::Unreachable(_)) => hash.is_some() && self.last_seen.get(name) == hash,
            None => hash.is_none(),
            Some(_) => false,
        }
    }

    /// The clusters that state does not show to hold what is desired.
    pub fn outdated<'a>(
        &self,
        fleet: &'a Fleet,
        entries: &Entries,
        desired: &BTreeMap<String, String>,
    ) -> BTreeSet<&'a str> {
        let names = fleet.members().iter().map(|member| member.name.as_str());
        names.filter(|name| !self.last_held(name, entries.get(*name), desired.get(*name))).collect()
    }

    /// Each name that now leads to the cluster which was recorded under another, with that other name.
    pub fn swapped<'a>(&'a self, now: &'a BTreeMap<String, String>) -> impl Iterator<Item = (&'a String, &'a String)> {
        let changed = now
            .iter()
            .filter(|(name, is)| !is.is_empty() && self.fingerprints.get(*name).is_some_and(|was| was != *is));
        changed.filter_map(|(name, is)| Some((name, self.fingerprints.iter().find(|(_, was)| *was == is)?.0)))
    }

    /// Records the fingerprints, and which clusters have joined. A swap is not recorded, so that the plan sees it. For
    /// state that has no fingerprints yet, `is_new` tells which clusters join.
    pub fn note_fingerprints(&mut self, fleet: &Fleet, is_new: impl Fn(&str) -> bool, now: &BTreeMap<String, String>) {
        if !now.is_empty() && self.fingerprints == *now && now.len() == fleet.members().len() {
            self.joined.clear();
            return;
        }
        if self.fingerprints.is_empty() {
            let known = fleet.members().iter().filter(|member| !is_new(&member.name));
            self.fingerprints.extend(known.map(|member| (member.name.clone(), String::new())));
        }
        // A cluster that only has a new name has not been away.
        let is_renamed = |is: &String| !is.is_empty() && self.fingerprints.values().any(|was| was == is);
        let joined = now.iter().filter(|(name, is)| !self.fingerprints.contains_key(*name) && !is_renamed(is));
        self.joined = joined.map(|(name, _)| name.clone()).collect();
        self.fingerprints.retain(|name, _| fleet.member(name).is_some());
        if self.swapped(now).next().is_none() {
            self.fingerprints.extend(now.clone());
        }
    }

    /// For when every cluster that stays holds the desired objects under the instance's own id.
    pub fn end_takeover(&mut self) {
        (self.imported, self.moved) = (false, false);
        // What is left on a retiring worker is never rewritten, so only a predecessor's id finds it.
        if self.leaving.is_empty() {
            self.predecessors.inherited.clear();
        }
    }

    /// The instance's id, and those that it has inherited.
    pub fn ids(self) -> impl Iterator<Item = String> {
        self.predecessors.inherited.into_iter().chain([self.instance]).filter(|id| !id.is_empty())
    }

    /// The clusters that an earlier apply has reached, as opposed to those that were paused or down from the start.
    pub fn reached(&self, entries: &Entries) -> BTreeSet<String> {
        let is_reached = |(name, entry): &(&String, &ClusterStatus)| match entry {
            ClusterStatus::Paused => false,
            ClusterStatus::Unreachable(_) | ClusterStatus::Pending => self.last_seen.contains_key(*name),
            _ => true,
        };
        entries.iter().filter(is_reached).map(|(name, _)| name.clone()).collect()
    }

    /// Keeps the hash of each cluster that has turned unreachable or pending, for as long as it stays so.
    pub fn remember(&mut self, before: &Entries, after: &Entries) {
        for (name, entry) in before {
            match (entry, after.get(name)) {
                (ClusterStatus::InSync(hash), _) => drop(self.last_seen.insert(name.clone(), hash.clone())),
                // It may be another cluster by now.
                (ClusterStatus::Pending, Some(ClusterStatus::Unreachable(_))) => drop(self.last_seen.remove(name)),
                _ => {}
            }
        }
        self.last_seen
            .retain(|name, _| matches!(after.get(name), Some(ClusterStatus::Unreachable(_) | ClusterStatus::Pending)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::Member;

    #[test]
    fn tells_a_cluster_that_joins_from_one_that_is_renamed_replaced_or_swapped() {
        // Each cluster as its name and its fingerprint: as recorded and as it is now. Then those that join, and are swapped.
        let cases = [
            ("a=1", "a=1 b=2", "b", ""),
            ("a=", "a= b=", "b", ""),
            ("", "a=1 new=2", "new", ""),
            ("a=1", "b=1", "", ""),
            ("a=1 b=2", "a=1 b=3", "", ""),
            ("a=1 b=", "a= b=", "", ""),
            ("a=1 b=2", "a=2 b=1", "", "a b"),
        ];
        let read = |text: &str| -> BTreeMap<_, _> {
            text.split(' ').filter_map(|one| one.split_once('=')).map(|(a, b)| (a.to_owned(), b.to_owned())).collect()
        };
        for case @ (recorded, now, joined, swapped) in cases {
            let (mut private, now) = (Private { fingerprints: read(recorded), ..Private::default() }, read(now));
            let members = now.keys().map(|name| Member { name: name.clone(), ..Member::default() }).collect();
            private.note_fingerprints(&Fleet::new("f", members), |name| name == "new", &now);
            let found = Vec::from_iter(private.swapped(&now).map(|(name, _)| name.as_str())).join(" ");
            assert_eq!((&*Vec::from_iter(private.joined).join(" "), &*found), (joined, swapped), "{case:?}");
        }
    }

    #[test]
    fn keeps_a_predecessors_id_until_every_retiring_worker_is_empty() {
        for (leaving, expected) in [(Some("w"), &["old", "new"][..]), (None, &["new"])] {
            let mut private = Private { instance: "new".to_owned(), ..Private::default() };
            private.predecessors.inherited.insert("old".to_owned());
            private.leaving.extend(leaving.map(str::to_owned));
            private.end_takeover();
            assert_eq!(Vec::from_iter(private.ids()), expected);
        }
    }

    #[test]
    fn remembers_a_hash_only_while_its_cluster_cannot_be_seen() {
        // The entry before and after, and the hash remembered before and after.
        let cases = [
            ("h1", "unreachable: x", None, Some("h1")),
            ("h1", "pending", None, Some("h1")),
            ("h1", "h2", None, None),
            ("unreachable: x", "unreachable: y", Some("h1"), Some("h1")),
            ("unreachable: x", "h1", Some("h1"), None),
            ("unreachable: x", "drifted: y", Some("h1"), None),
            ("pending", "unreachable: x", Some("h1"), None),
            ("drifted: x", "unreachable: x", None, None),
        ];
        let entries = |text: &str| Entries::from([("a".to_owned(), text.into())]);
        for case @ (before, after, seen, expected) in cases {
            let last_seen = seen.map(|hash: &str| ("a".to_owned(), hash.to_owned())).into_iter().collect();
            let mut private = Private { last_seen, ..Private::default() };
            private.remember(&entries(before), &entries(after));
            assert_eq!(private.last_seen.get("a").map(String::as_str), expected, "{case:?}");
        }
    }
}
