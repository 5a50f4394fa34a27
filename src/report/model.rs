//! What a report says, whatever its format. Pure.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::fields::Field;
use super::outcomes::{self, ClusterOutcome, ResourceProgress};
use super::queues::{self, ClusterQueues};
use crate::cluster::ObjectId;
use crate::diagnostic::Diagnostic;
use crate::fleet::Fleet;
use crate::impact::{Impact, QuotaUse};
use crate::kueue::worker_role::TOKEN;
use crate::reconcile::Action;
use crate::scheduler::amount::Amount;

const UNFINISHED: &str = "The run has not finished, so there may be more.";

/// A diagnostic as it may be kept and shared.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Notice {
    pub summary: String,
    pub detail: String,
}

/// What one object undergoes, and the clusters on which it undergoes exactly that.
#[derive(Debug)]
pub struct SharedChange {
    pub action: Action,
    pub fields: Vec<Field>,
    pub clusters: BTreeSet<String>,
}

/// What a report needs beyond the run's [`Impact`].
#[derive(Debug, Default)]
pub struct Recorded {
    pub is_apply: bool,
    pub changes: BTreeMap<ObjectId, Vec<SharedChange>>,
    /// Why the report may lack something, and the clusters that this concerns. With none, it concerns them all.
    pub unknown: BTreeMap<String, BTreeSet<String>>,
    /// The summaries of the errors, and of the warnings that an apply will fail.
    pub errors: BTreeSet<String>,
    pub error_details: BTreeSet<Notice>,
    pub warnings: BTreeSet<Notice>,
    /// By the order in which their applies began.
    pub applies: BTreeMap<usize, ResourceProgress>,
    /// Terraform has said that it will make no more calls, and none is left open.
    pub is_finished: bool,
}

impl Recorded {
    pub fn diagnostic(&mut self, found: &Diagnostic) {
        self.errors.extend(found.fails_an_apply().then(|| found.summary.clone()));
        let list = if found.is_error() { &mut self.error_details } else { &mut self.warnings };
        list.insert(Notice { summary: found.summary.clone(), detail: found.detail_to_keep() });
    }

    /// A cluster that is compared again, as at its turn in an apply, keeps only the later result.
    pub fn change(&mut self, id: &ObjectId, cluster: &str, action: Action, fields: Vec<Field>) {
        let forget = |variants: &mut Vec<SharedChange>| {
            variants.retain_mut(|variant| !(variant.clusters.remove(cluster) && variant.clusters.is_empty()));
        };
        // A token's Secret is planned under a name that lacks its random end.
        let planned = id.name.rsplit_once('-').filter(|_| action == Action::Create && id.name.starts_with(TOKEN));
        let planned = planned.map(|(name, _)| ObjectId { name: name.to_owned(), ..id.clone() });
        if let Some(Entry::Occupied(mut entry)) = planned.map(|planned| self.changes.entry(planned)) {
            forget(entry.get_mut());
            if entry.get().is_empty() {
                entry.remove();
            }
        }
        let variants = self.changes.entry(id.clone()).or_default();
        forget(variants);
        match variants.iter_mut().find(|variant| variant.action == action && variant.fields == fields) {
            Some(variant) => _ = variant.clusters.insert(cluster.to_owned()),
            None => variants.push(SharedChange { action, fields, clusters: [cluster.to_owned()].into() }),
        }
    }
}

pub struct Report<'a> {
    /// Unset while the provider's configuration is not known.
    pub fleet: Option<&'a Fleet>,
    pub notes: &'a Recorded,
    pub impact: &'a Impact,
    /// By cluster.
    pub queues: BTreeMap<&'a str, ClusterQueues<'a>>,
    /// In seconds since 1970.
    pub now: i64,
}

impl<'a> Report<'a> {
    pub fn new(fleet: Option<&'a Fleet>, notes: &'a Recorded, impact: &'a Impact, now: i64) -> Self {
        Self { fleet, notes, impact, queues: queues::of(impact), now }
    }

    pub fn outcomes(&self) -> BTreeMap<&'a str, ClusterOutcome<'a>> {
        self.fleet.map(|fleet| outcomes::by_cluster(fleet, &self.notes.applies)).unwrap_or_default()
    }

    pub fn run(&self) -> &'static str {
        if self.notes.is_apply { "apply" } else { "plan" }
    }

    pub fn changes(&self) -> impl Iterator<Item = (&ObjectId, &SharedChange)> + Clone {
        self.notes.changes.iter().flat_map(|(id, variants)| variants.iter().map(move |variant| (id, variant)))
    }

    pub fn allocatable(&self, quota: &QuotaUse) -> Option<Amount> {
        self.impact.allocatable(quota, self.fleet?)
    }

    pub fn paused(&self) -> Vec<&str> {
        let members = self.fleet.into_iter().flat_map(Fleet::members);
        members.filter(|member| member.paused).map(|member| member.name.as_str()).collect()
    }

    /// Each reason for which the report may lack something, with the clusters that it concerns.
    pub fn unknown(&self) -> BTreeMap<String, BTreeSet<String>> {
        let mut all = self.notes.unknown.clone();
        for (cluster, cause) in &self.impact.unknown {
            all.entry(format!("The jobs could not be read: {cause}")).or_default().insert(cluster.clone());
        }
        for (cluster, cause) in self.impact.unread.iter().filter(|(name, _)| !self.impact.unknown.contains_key(*name)) {
            all.entry(format!("The queues could not be read: {cause}")).or_default().insert(cluster.clone());
        }
        if !self.notes.is_finished {
            all.insert(UNFINISHED.to_owned(), BTreeSet::new());
        }
        all.extend(self.impact.doubts.iter().map(|(reason, reached)| (reason, reached.clusters.clone())));
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Kind;

    #[test]
    fn only_a_token_that_is_written_takes_the_place_of_a_shorter_name() {
        let mut notes = Recorded::default();
        for name in ["a", "a-b", &format!("{TOKEN}-1a"), &format!("{TOKEN}-1a-9f")] {
            notes.change(&ObjectId::new(&Kind::secret(), Some("system"), name), "east", Action::Create, Vec::new());
        }
        let listed = notes.changes.keys().map(|id| id.name.as_str());
        assert_eq!(Vec::from_iter(listed), ["a", "a-b", &format!("{TOKEN}-1a-9f")]);
    }
}
