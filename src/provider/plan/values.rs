//! A plan's values. They follow from the configuration and the prior state alone, since Terraform plans again at apply
//! and demands the same. Pure.

use std::collections::{BTreeMap, BTreeSet};

use crate::fleet::{ClusterStatus, Fleet};
use crate::plugin::{Change, Presence, Value};
use crate::provider::managed::{ManagedResource, content_hash, hashes};
use crate::provider::record::{APPLIED, CONTENT_HASH, Entries, Private, entries};
use crate::provider::settings::{self, PROVIDER_SETTINGS};
use crate::resources::{Computed, FILE_HASHES, Rendering};
use crate::schema::Attribute;

pub struct Planned<'a> {
    pub attributes: BTreeMap<String, Value>,
    /// The clusters whose entry in `applied` the plan changes.
    pub changed: Vec<&'a str>,
    /// Those that state does not show to hold what is desired.
    pub outdated: BTreeSet<&'a str>,
    /// Those that are being replaced, and of which state knows nothing but an old hash.
    pub unrefreshed: Vec<&'a str>,
    /// Whether the objects differ from those of the last apply.
    pub has_new_content: bool,
}

impl ManagedResource {
    /// `is_pending` tells the clusters that cannot be contacted.
    pub(super) fn values<'a>(
        &self,
        (change, private): (&Change, &Private),
        (computed, rendering): (&Computed, &Rendering),
        fleet: &'a Fleet,
        is_pending: impl Fn(&str) -> bool,
    ) -> Planned<'a> {
        let (before, desired) = (entries(&change.prior), hashes(rendering, fleet.name()));
        let applied = plan_entries(fleet, &before, &desired, private, &is_pending);
        let names = || fleet.members().iter().map(|member| member.name.as_str());
        let recorded = change.prior.get(APPLIED).as_map();
        let changed = names().filter(|name| applied.get(*name) != recorded.and_then(|all| all.get(*name))).collect();
        let is_unrefreshed = |name: &&str| {
            applied.get(*name) == Some(&Value::Unknown) && matches!(before.get(*name), Some(ClusterStatus::InSync(_)))
        };
        let unrefreshed = names().filter(is_unrefreshed).collect();

        let (mut attributes, content_hash) = (self.fill(change, computed), content_hash(&desired));
        let has_new_content = private.content_hash(&change.prior) != Some(&content_hash);
        // Release 0.1.0 gave two objects one key where only their groups differ, which must not make a change.
        if !has_new_content && self.resource.is_bundle() && self.is_unchanged(change) {
            let recorded = computed.keys().map(|name| ((*name).to_owned(), change.prior.get(name).clone()));
            // Nor must the hashes of files, which earlier releases did not record.
            attributes.extend(recorded.filter(|(name, value)| !value.is_null() || name == FILE_HASHES));
        }
        // A setting that changes none of the objects is no reason for an update. The next refresh records it.
        let settings =
            if has_new_content { settings::of(fleet, rendering) } else { change.prior.get(PROVIDER_SETTINGS).clone() };
        attributes.insert(PROVIDER_SETTINGS.to_owned(), settings);
        if !self.resource.has_short_plans() {
            attributes.insert(CONTENT_HASH.to_owned(), Value::String(content_hash));
        }
        attributes.insert(APPLIED.to_owned(), Value::Map(applied));
        Planned {
            attributes,
            changed,
            outdated: private.outdated(fleet, &before, &desired),
            unrefreshed,
            has_new_content,
        }
    }

    /// Whether the configuration is the one in state.
    pub(super) fn is_unchanged(&self, change: &Change) -> bool {
        let is_same = |attribute: &Attribute| match change.next.get(attribute.name) {
            Value::Null if matches!(attribute.presence, Presence::Computed | Presence::OptionalComputed) => true,
            value => value == change.prior.get(attribute.name),
        };
        !change.prior.is_null() && self.schema.attributes.iter().all(is_same)
    }

    /// The configuration, with each computed attribute that it leaves null set or unknown.
    pub(super) fn fill(&self, change: &Change, computed: &Computed) -> BTreeMap<String, Value> {
        let mut planned = change.next.as_map().cloned().unwrap_or_default();
        for attribute in &self.schema.attributes {
            let is_ours = matches!(attribute.presence, Presence::Computed | Presence::OptionalComputed);
            if is_ours && change.next.get(attribute.name).is_null() {
                let value = computed.get(attribute.name).map_or(Value::Unknown, |json| attribute.to_value(json));
                planned.insert(attribute.name.to_owned(), value);
            }
        }
        planned
    }
}

fn plan_entries(
    fleet: &Fleet,
    before: &Entries,
    desired: &BTreeMap<String, String>,
    private: &Private,
    is_pending: impl Fn(&str) -> bool,
) -> BTreeMap<String, Value> {
    let plan = |name: &String, paused: bool| {
        let (last, hash) = (before.get(name), desired.get(name));
        match last {
            // A refresh that knew nothing of the fleet could not tell that it is paused.
            Some(ClusterStatus::Pending) if paused => Some(Value::String(
                private.last_seen.get(name).cloned().unwrap_or_else(|| ClusterStatus::Pending.to_string()),
            )),
            Some(last) if paused => Some(Value::String(last.to_string())),
            None if paused => hash.map(|_| Value::String(ClusterStatus::Paused.to_string())),
            // The cluster is unreachable, but had the desired hash when last seen. Its entry is planned as unknown, so
            // that the apply passes whether or not the cluster is back.
            Some(ClusterStatus::Unreachable(_)) if private.last_held(name, last, hash) => Some(Value::Unknown),
            // Only `-refresh=false` leaves a hash on a cluster that is being replaced.
            Some(ClusterStatus::InSync(held)) if hash == Some(held) && is_pending(name) => Some(Value::Unknown),
            _ => hash.cloned().map(Value::String),
        }
    };
    fleet
        .members()
        .iter()
        .filter_map(|member| Some((member.name.clone(), plan(&member.name, member.paused)?)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::Member;

    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Connection {
        Known,
        Unknown,
        Paused,
    }

    const UNKNOWN: &str = "(known after apply)";

    #[test]
    fn plans_each_clusters_entry_from_state_and_configuration_alone() {
        use Connection::*;
        // The entry in state, the hash last seen, the desired hash, the connection, and the planned entry.
        let cases = [
            (None, None, Some("new"), Known, Some("new")),
            (None, None, None, Known, None),
            (Some("old"), None, Some("new"), Known, Some("new")),
            (Some("old"), None, None, Known, None),
            (Some("new"), None, Some("new"), Known, Some("new")),
            (Some("drifted: x"), None, Some("new"), Known, Some("new")),
            (Some("failed: x"), None, Some("new"), Known, Some("new")),
            (Some("unchecked: x"), None, Some("new"), Known, Some("new")),
            (Some("unreachable: x"), Some("new"), Some("new"), Known, Some(UNKNOWN)),
            (Some("unreachable: x"), Some("old"), Some("new"), Known, Some("new")),
            (Some("unreachable: x"), None, Some("new"), Known, Some("new")),
            (Some("new"), None, Some("new"), Unknown, Some(UNKNOWN)),
            (Some("pending"), Some("new"), Some("new"), Unknown, Some("new")),
            (None, None, Some("new"), Paused, Some("paused")),
            (None, None, None, Paused, None),
            (Some("old"), None, Some("new"), Paused, Some("old")),
            (Some("failed: x"), None, Some("new"), Paused, Some("failed: x")),
            (Some("pending"), Some("old"), Some("new"), Paused, Some("old")),
            (Some("pending"), None, Some("new"), Paused, Some("pending")),
        ];
        let by_cluster = |text: Option<&str>| text.map(|text| ("a".to_owned(), text.to_owned())).into_iter().collect();
        for case @ (last, seen, hash, connection, expected) in cases {
            let member = Member { name: "a".to_owned(), paused: connection == Paused, ..Member::default() };
            let before = last.map(|text| ("a".to_owned(), text.into())).into_iter().collect();
            let private = Private { last_seen: by_cluster(seen), ..Private::default() };
            let planned = plan_entries(&Fleet::new("f", vec![member]), &before, &by_cluster(hash), &private, |_| {
                connection != Known
            });
            assert_eq!(planned.get("a").map(|value| value.as_str().unwrap_or(UNKNOWN)), expected, "{case:?}");
        }
    }
}
