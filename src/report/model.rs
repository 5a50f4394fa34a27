//! What a report says, whatever its format. Pure.

use std::collections::{BTreeMap, BTreeSet};

use super::fields::Field;
use crate::cluster::ObjectId;
use crate::fleet::Fleet;
use crate::impact::{Amount, Impact, QuotaUse};
use crate::reconcile::Action;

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
    /// The summaries of the errors that fail the run.
    pub errors: BTreeSet<String>,
}

impl Recorded {
    /// A cluster that is compared again, as at its turn in an apply, keeps only the later result.
    pub fn change(&mut self, id: &ObjectId, cluster: &str, action: Action, fields: Vec<Field>) {
        let variants = self.changes.entry(id.clone()).or_default();
        variants.retain_mut(|variant| !(variant.clusters.remove(cluster) && variant.clusters.is_empty()));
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
    /// In seconds since 1970.
    pub now: i64,
}

impl Report<'_> {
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
        all.extend(self.impact.doubts.iter().map(|(reason, reached)| (reason, reached.clusters.clone())));
        all
    }
}
