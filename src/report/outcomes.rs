//! How far an apply has got on each cluster. Pure.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::fleet::{Fleet, Member, Outcome};
use crate::reconcile::rollback::Rollback;

/// What became of one resource's change on one cluster. The gravest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    Failed,
    Interrupted,
    RolledBack,
    Unreachable,
    NotApplied,
    Applying,
    Waiting,
    PartlyDone,
    Paused,
    Done,
}

impl Progress {
    fn of(member: &Member, outcome: Option<&Outcome>, is_over: bool) -> Self {
        match outcome {
            Some(Outcome::Done) => Self::Done,
            Some(Outcome::AwaitsManager | Outcome::AwaitsWorkers) => Self::PartlyDone,
            Some(Outcome::Unreachable(_)) => Self::Unreachable,
            Some(Outcome::Interrupted) if is_over => Self::Interrupted,
            Some(Outcome::Interrupted) => Self::Applying,
            Some(Outcome::Failed { rollback: Rollback::NotNeeded, .. }) => Self::NotApplied,
            Some(Outcome::Failed { rollback, .. }) if rollback.is_complete() => Self::RolledBack,
            Some(Outcome::Failed { .. }) => Self::Failed,
            None if member.paused => Self::Paused,
            None if is_over => Self::NotApplied,
            None => Self::Waiting,
        }
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::Failed => "failed, and may hold part of the change",
            Self::Interrupted => "interrupted, and may hold part of the change",
            Self::RolledBack => "failed, and rolled back",
            Self::Unreachable => "unreachable",
            Self::NotApplied => "not applied",
            Self::Applying => "applying",
            Self::Waiting => "waiting for its turn",
            Self::PartlyDone => "done, but for what waits for another cluster",
            Self::Paused => "paused",
            Self::Done => "done",
        }
    }
}

/// The apply of one resource.
#[derive(Debug, PartialEq, Eq)]
pub struct ResourceProgress {
    resource: String,
    /// In the order of the fleet's members.
    clusters: Vec<Progress>,
}

impl ResourceProgress {
    pub fn new(resource: &str, fleet: &Fleet, outcomes: &BTreeMap<String, Outcome>, is_over: bool) -> Self {
        let progress = |member: &Member| Progress::of(member, outcomes.get(&member.name), is_over);
        Self { resource: resource.to_owned(), clusters: fleet.members().iter().map(progress).collect() }
    }

    /// Takes the outcome if this is an apply of that resource which left the cluster alone, and tells whether it is.
    pub fn catch_up(&mut self, resource: &str, fleet: &Fleet, cluster: &str, outcome: &Outcome) -> bool {
        for (member, progress) in fleet.members().iter().zip(&mut self.clusters) {
            if self.resource == resource && member.name == cluster && *progress == Progress::NotApplied {
                *progress = Progress::of(member, Some(outcome), true);
                return true;
            }
        }
        false
    }
}

#[derive(Serialize)]
pub struct ClusterOutcome<'a> {
    /// The gravest among the resources.
    pub outcome: Progress,
    /// The resources that are not done, by what became of them.
    pub resources: BTreeMap<Progress, Vec<&'a str>>,
}

/// Empty until some resource is applied.
pub fn by_cluster<'a>(
    fleet: &'a Fleet,
    applies: &'a BTreeMap<usize, ResourceProgress>,
) -> BTreeMap<&'a str, ClusterOutcome<'a>> {
    let mut all = BTreeMap::new();
    for apply in applies.values() {
        for (member, &progress) in fleet.members().iter().zip(&apply.clusters) {
            let nothing = || ClusterOutcome { outcome: Progress::Done, resources: BTreeMap::new() };
            let cluster = all.entry(member.name.as_str()).or_insert_with(nothing);
            cluster.outcome = cluster.outcome.min(progress);
            if progress != Progress::Done {
                cluster.resources.entry(progress).or_default().push(apply.resource.as_str());
            }
        }
    }
    all
}
