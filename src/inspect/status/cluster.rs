//! One cluster's queues, with their jobs and their use of quota. Pure.

use std::collections::BTreeMap;
use std::iter::Sum;

use serde::Serialize;

use super::pools::{self, Pool};
use super::read::KINDS;
use crate::cluster::{Devices, Nodes};
use crate::scheduler::amount::{Amount, FlavorResource};
use crate::scheduler::design::{ClusterDesign, Hardware};
use crate::scheduler::figures;
use crate::scheduler::queues::{Load, StopPolicy};
use crate::scheduler::quota::Tree;
use crate::scheduler::setup::Setup;
use crate::snapshot::health::{ClusterHealth, RunningController, Unread};
use crate::syntax::json::Lookup;

/// Without any of these, a queue's guarantee and maximum cannot be worked out.
const BEHIND_FIGURES: [&str; 4] = ["Cohort", "ResourceFlavor", "Topology", "AdmissionCheck"];

pub struct ClusterView {
    pub(super) health: ClusterHealth,
    /// A sentence for each controller that is being changed.
    pub(super) rollouts: Vec<String>,
    pub(super) queues: BTreeMap<String, QueueView>,
    pub(super) pools: Vec<Pool>,
    /// Read only where a flaw could depend on them.
    pub(super) nodes: Option<Nodes>,
    pub(super) devices: Option<Devices>,
}

pub(super) struct QueueView {
    pub state: QueueState,
    pub jobs: JobCounts,
    pub quotas: BTreeMap<FlavorResource, QuotaView>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum QueueState {
    Active,
    /// By its stop policy.
    Held,
    Inactive,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct JobCounts {
    pub running: u64,
    pub waiting: u64,
    /// Those of the waiting jobs that hold quota already.
    pub awaiting_checks: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct QuotaView {
    pub nominal: Amount,
    /// Unset where it is not known, as is `maximum`.
    pub guaranteed: Option<Amount>,
    pub maximum: Option<Amount>,
    /// Its jobs run on workers. A guarantee holds on each of those and not for their sum, so `guaranteed` is unset.
    pub is_dispatched: bool,
    /// What jobs hold, admitted or not.
    pub used: Amount,
    pub borrowed: Amount,
    /// How much of `nominal` is free: neither used nor lent.
    pub idle: Amount,
}

impl Sum for JobCounts {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, more| Self {
            running: sum.running.saturating_add(more.running),
            waiting: sum.waiting.saturating_add(more.waiting),
            awaiting_checks: sum.awaiting_checks.saturating_add(more.awaiting_checks),
        })
    }
}

impl ClusterView {
    /// `waiting` has the queues whose waiting Workloads were listed.
    pub(super) fn new(health: ClusterHealth, rollouts: Vec<String>, waiting: &BTreeMap<String, u64>) -> Self {
        let statuses = health.queues.iter().map(|live| (live.id.name.as_str(), live.json()));
        let statuses: BTreeMap<_, _> =
            statuses.map(|(name, json)| (name, (Load::read(&json), json.holds("Active")))).collect();
        let setup = &health.setup;
        let mut queues = BTreeMap::new();
        for members in setup.trees().values() {
            let used = |name: &str, of: &FlavorResource| {
                statuses.get(name).and_then(|(load, _)| load.reserved.as_ref()?.get(of).copied()).unwrap_or(0)
            };
            for (name, quotas) in quotas_of_tree(setup, members, health.has_read(&BEHIND_FIGURES), used) {
                let (Some((load, is_active)), Some(queue)) = (statuses.get(name), setup.queues.get(name)) else {
                    continue;
                };
                let state = match (queue.stop_policy, is_active) {
                    (StopPolicy::None, true) => QueueState::Active,
                    (StopPolicy::None, false) => QueueState::Inactive,
                    _ => QueueState::Held,
                };
                let running = load.admitted.unwrap_or(0);
                let awaiting_checks = load.reserving.unwrap_or(0).saturating_sub(running);
                let in_line = waiting.get(name).copied().or(load.pending).unwrap_or(0);
                let jobs = JobCounts { running, waiting: in_line.saturating_add(awaiting_checks), awaiting_checks };
                queues.insert(name.to_owned(), QueueView { state, jobs, quotas });
            }
        }
        Self { pools: pools::of_cluster(setup, &queues), queues, rollouts, health, nodes: None, devices: None }
    }

    /// Nothing if the queues could not be read.
    pub(super) fn jobs(&self) -> Option<JobCounts> {
        self.health.has_read(&["ClusterQueue"]).then(|| self.queues.values().map(|queue| queue.jobs).sum())
    }

    /// Nothing if a kind could not be read, since what is missing would look like a flaw.
    pub(super) fn design(&self) -> Option<ClusterDesign<'_>> {
        let hardware = self.nodes.as_ref().map(|nodes| Hardware { nodes, devices: self.devices.as_ref() });
        self.health.has_read(&KINDS).then_some(ClusterDesign { setup: &self.health.setup, hardware })
    }

    /// Whether every queue is held, as `drain` leaves them.
    pub(super) fn is_drained(&self) -> bool {
        !self.queues.is_empty() && self.queues.values().all(|queue| queue.state == QueueState::Held)
    }

    pub(super) fn has_workers(&self) -> bool {
        !self.health.connections.is_empty()
    }

    /// Whether some queue sends its jobs to workers. Where the checks could not be read, any check is taken to do so.
    pub(super) fn dispatches(&self) -> bool {
        let (setup, knows_checks) = (&self.health.setup, self.health.has_read(&["AdmissionCheck"]));
        setup.queues.values().any(|queue| match knows_checks {
            true => setup.multikueue_check(queue).is_some(),
            false => !queue.checks.is_empty(),
        })
    }

    /// Those of Kubernetes, Kueue and JobSet, each unset if it could not be read.
    pub(super) fn versions(&self) -> [Option<String>; 3] {
        let version = |controller: &Option<RunningController>| match controller {
            Some(controller) => Some(controller.version.clone()),
            None => self.health.has_read(&["Deployment"]).then(|| "none".to_owned()),
        };
        [self.health.kubernetes.clone(), version(&self.health.kueue), version(&self.health.jobset)]
    }

    /// What could not be read, with all that the user may not read in one sentence.
    pub(super) fn gaps(&self) -> Vec<String> {
        let (refused, failed): (Vec<&Unread>, Vec<&Unread>) =
            self.health.unread.iter().partition(|unread| unread.error.is_forbidden());
        let refused = Vec::from_iter(refused.iter().map(|unread| unread.what.trim_start_matches("its ")));
        let refused = (!refused.is_empty()).then(|| format!("not permitted to read {}", refused.join(", ")));
        refused.into_iter().chain(failed.iter().map(ToString::to_string)).collect()
    }
}

/// The quotas of each queue of one cohort tree.
fn quotas_of_tree<'a>(
    setup: &'a Setup,
    members: &[&'a str],
    is_whole: bool,
    used: impl Fn(&str, &FlavorResource) -> Amount,
) -> Vec<(&'a str, BTreeMap<FlavorResource, QuotaView>)> {
    let queues = || members.iter().filter_map(|name| Some((*name, setup.queues.get(*name)?)));
    let mut tree = Tree::new(setup, members);
    for (name, queue) in queues() {
        let usage: Vec<_> = queue.share.quotas.keys().filter_map(|of| Some((tree.slot(of)?, used(name, of)))).collect();
        if let Some(node) = tree.node(name) {
            tree.take(node, &usage);
        }
    }
    let is_modelled = is_whole && queues().all(|(_, queue)| !queue.share.has_effective_quotas);
    let promised = if is_modelled { figures::of_tree(setup, members) } else { BTreeMap::new() };
    let of_queues = queues().map(|(name, queue)| {
        let in_cohort = queue.share.parent.is_some();
        let knows_guarantee = figures::knows_guarantee(setup, queue);
        let is_dispatched = setup.multikueue_check(queue).is_some();
        let quotas = queue.share.quotas.iter().map(|(of, quota)| {
            let (nominal, used) = (quota.nominal, used(name, of));
            let figures = promised.get(name).and_then(|quotas| quotas.get(of));
            let available = tree.node(name).zip(tree.slot(of)).map_or(0, |(node, slot)| tree.available(node, slot));
            let view = QuotaView {
                nominal,
                guaranteed: if knows_guarantee && !is_dispatched {
                    figures.map(|figures| figures.guaranteed)
                } else {
                    None
                },
                maximum: figures.map(|figures| figures.maximum),
                is_dispatched,
                used,
                borrowed: if in_cohort { (used - nominal).max(0) } else { 0 },
                idle: (nominal - used).min(available).max(0),
            };
            (of.clone(), view)
        });
        (name, quotas.collect())
    });
    of_queues.collect()
}
