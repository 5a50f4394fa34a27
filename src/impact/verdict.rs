//! Which of a change's effects are warnings, and which are refused.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::effect::{Effect, EffectReason};
use super::orders::Absent;
use super::predict::{Affected, JobId};
use super::summary::Impact;
use super::survey::{Edited, FleetSurvey};
use super::wording::warnings;
use crate::diagnostic::Diagnostics;
use crate::fleet::Proposal;
use crate::kueue::lifecycle::GROUP;
use crate::kueue::objects::Reference;
use crate::scheduler::setup::Edit;

/// The provider's attribute `disruption`.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct Disruption {
    pub max_stopped: Option<usize>,
    pub allow_lost: Option<bool>,
    pub allow_unknown: Option<bool>,
}

impl Disruption {
    /// Whether a limit is written that an unknown effect cannot be held to.
    pub fn refuses_unknown(&self) -> bool {
        (self.max_stopped.is_some() || self.allow_lost == Some(false)) && self.allow_unknown != Some(true)
    }
}

/// What there is to say of one resource's change.
pub struct Verdict<'a> {
    pub limits: Disruption,
    pub proposal: &'a Proposal<'a>,
    pub edited: &'a Edited,
    pub survey: &'a FleetSurvey,
}

impl Verdict<'_> {
    /// The changed object to name for a job: the one at fault, else the job's queue, else the first.
    fn subject(&self, objects: &[String], job: Option<&Affected>) -> String {
        if let Some(operator) = self.proposal.operator {
            return operator.to_string();
        }
        let reason = job.map(|job| &*job.reason);
        let at_fault = reason.and_then(EffectReason::object);
        if let (Some(EffectReason::WorkerReplaced(_)), Some(connection)) = (reason, &at_fault) {
            return connection.to_string();
        }
        let queue = job.and_then(|job| job.queue.as_deref()).map(Reference::queue);
        let is_own_queue_first = matches!(reason, Some(EffectReason::Preempted { .. }));
        let candidates = if is_own_queue_first { [queue, at_fault] } else { [at_fault, queue] };
        let changed =
            candidates.into_iter().flatten().map(|named| named.to_string()).find(|name| objects.contains(name));
        // A change to a kind that the model does not hold has no edit.
        let any = || Some(self.proposal.changes.values().flat_map(|changes| changes.changes()).next()?.id.to_string());
        changed.or_else(|| objects.first().cloned()).or_else(any).unwrap_or_default()
    }

    /// The objects that the resource changes, Kueue's first.
    fn object_names(&self) -> Vec<String> {
        let objects = self.edited.values().flat_map(|proposed| proposed.edits.keys());
        let objects: BTreeSet<_> = objects.map(|id| (id.group != GROUP, id)).collect();
        objects.into_iter().map(|(_, id)| id.to_string()).collect()
    }

    /// `first` has the changes that would spare a job if they were made before this one.
    pub fn on_jobs(&self, impact: &Impact, named: &[JobId], first: &BTreeMap<JobId, Absent>) -> Diagnostics {
        let objects = self.object_names();
        let over = self.limits.max_stopped.filter(|limit| impact.disrupted() > *limit);
        let over = over.map(|limit| warnings::over_the_limit(impact.disrupted(), limit));
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (id, job) in named.iter().filter_map(|id| impact.jobs.get_key_value(id)) {
            let refusal = match job.effect {
                Effect::Lost if self.limits.allow_lost == Some(true) || self.is_beyond_reach(job) => None,
                Effect::Lost => Some(warnings::LOST_IS_REFUSED),
                Effect::Stopped | Effect::AtRisk => over.as_deref(),
                Effect::Stranded => None,
            };
            groups
                .entry((job.effect, self.subject(&objects, Some(job)), refusal, first.get(id)))
                .or_default()
                .push((id, job));
        }
        let now = self.survey.sites.now;
        groups
            .into_iter()
            .map(|((effect, subject, refusal, first), jobs)| {
                warnings::jobs(&subject, effect, jobs, now, refusal, first)
            })
            .collect()
    }

    /// Whether the job's worker has left `clusters`, and the manager cannot reach it either.
    fn is_beyond_reach(&self, job: &Affected) -> bool {
        let (EffectReason::WorkerLeaves(worker), Some((_, manager))) = (&*job.reason, self.survey.sites.manager())
        else {
            return false;
        };
        let mut connections = manager.before.connections.values().filter(|connection| connection.worker == *worker);
        self.proposal.fleet.member(worker).is_none() && connections.any(|connection| connection.is_down)
    }

    /// A resource that stands for one object, and deletes one while it declares another, renames it.
    fn is_rename(&self, cluster: &str) -> bool {
        !self.proposal.is_bundle
            && self.proposal.changes.get(cluster).is_some_and(|changes| !changes.objects().is_empty())
    }

    /// A renamed queue may go: it admits nothing new, and Kueue keeps it until its jobs finish.
    pub fn on_deleted_queues(&self) -> Diagnostics {
        let (mut found, mut renamed) = (Diagnostics::default(), BTreeMap::<_, (Vec<_>, Vec<_>)>::new());
        for (cluster, proposed) in self.edited {
            let Some(site) = self.survey.sites.by_cluster.get(cluster) else { continue };
            for edit in proposed.edits.values() {
                let Edit::Queue(queue, None) = edit else { continue };
                let all = site.workloads.iter().map(|workload| &**workload);
                let admitted: Vec<_> = all.filter(|workload| workload.reserved_in() == Some(queue)).collect();
                if admitted.is_empty() {
                    continue;
                }
                if self.is_rename(cluster) {
                    let (clusters, workloads) = renamed.entry(queue).or_default();
                    clusters.push(cluster.as_str());
                    workloads.extend(admitted.into_iter().filter(|workload| !workload.is_copy));
                } else {
                    found.push(warnings::busy_queue(cluster, queue, &admitted));
                }
            }
        }
        found.extend(
            renamed.iter().map(|(queue, (clusters, workloads))| warnings::renamed_queue(queue, clusters, workloads)),
        );
        found
    }

    /// A check that could not run is no pass. Deleting a queue and cutting off a worker are checked with no limit set.
    pub fn on_unknown(&self) -> Diagnostics {
        let unknown = &self.survey.unknown;
        let does = |test: &dyn Fn(&str, &Edit) -> bool| {
            let mut edited = self.edited.iter().filter(|(cluster, _)| unknown.contains_key(*cluster));
            edited.any(|(cluster, proposed)| {
                !proposed.creates_only && proposed.edits.values().any(|edit| test(cluster, edit))
            })
        };
        let reroutes = |cluster: &str, edit: &Edit| {
            self.survey.sites.is_manager(cluster)
                && matches!(edit, Edit::Group(..) | Edit::Connection(_, None) | Edit::Check(_, None))
        };
        let refusal = if self.limits.refuses_unknown() {
            Some(
                "`disruption` sets a limit, which cannot be checked until then. `allow_unknown = true` there waives that.",
            )
        } else if does(&|cluster, edit| matches!(edit, Edit::Queue(_, None)) && !self.is_rename(cluster)) {
            Some("A ClusterQueue is deleted only once it is known to have no admitted workloads.")
        } else if self.limits.allow_lost != Some(true) && does(&reroutes) {
            Some(
                "A worker is disconnected only once it is known to run no dispatched job, or with `disruption.allow_lost`.",
            )
        } else if self.limits.allow_lost != Some(true) && self.survey.may_lose_unread {
            Some(
                "A change of this kind can lose jobs, and its queues have some. It is made only once they are known, or with `disruption.allow_lost`.",
            )
        } else {
            None
        };
        let subject = || self.subject(&self.object_names(), None);
        (!unknown.is_empty()).then(|| warnings::unknown(&subject(), unknown, refusal)).into_iter().collect()
    }
}
