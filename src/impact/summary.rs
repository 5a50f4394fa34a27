//! All that one run does to the fleet, as data. Warnings and reports are both made from it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::doubts::Doubts;
use super::effect::Effect;
use super::predict::{Affected, JobId, Prediction};
use super::redesign::Redesign;
use super::survey::capacity::Capacity;
use super::survey::usage::QuotaUse;
use crate::cluster::Error;
use crate::fleet::{Fleet, Role};
use crate::scheduler::amount::{Amount, Amounts, FlavorResource, rank};

/// It includes the changes that were refused, so that a reviewer can see why.
#[derive(Default)]
pub struct Impact {
    /// Each job once, with its gravest effect.
    pub jobs: Prediction,
    /// By controller.
    pub restarts: BTreeMap<String, Restart>,
    /// By queue, flavor and resource, and then by cluster.
    pub quotas: BTreeMap<(String, FlavorResource), BTreeMap<String, QuotaUse>>,
    /// By cluster, what the nodes hold of those flavors, or `None` if they could not be read. Only a report asks for it.
    pub capacity: BTreeMap<String, Option<Capacity>>,
    /// The changes whose effect the model cannot foresee, with the jobs in their reach.
    pub doubts: Doubts,
    /// The clusters on which the effect on jobs is unknown, and why.
    pub unknown: BTreeMap<String, String>,
    /// By cluster. Those that do not change may be among them.
    pub setups: BTreeMap<String, Redesign>,
    /// The clusters that `setups` lacks because they could not be read.
    pub unread: BTreeMap<String, Error>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Restart {
    /// The clusters on which the controller restarts. Each wave waits for the one before.
    pub waves: Vec<Vec<String>>,
    pub max_parallel: Option<usize>,
}

impl Restart {
    pub fn cluster_count(&self) -> usize {
        self.waves.iter().map(Vec::len).sum()
    }

    /// How many clusters of a wave restart at a time, if that is fewer than all.
    pub fn pace(&self, wave: &[String]) -> Option<usize> {
        self.max_parallel.filter(|most| *most < wave.len())
    }
}

impl Impact {
    pub fn count(&self, effect: Effect) -> usize {
        self.jobs.values().filter(|job| job.effect == effect).count()
    }

    /// What the nodes behind a quota can allocate. For a manager those are its workers', if any has the flavor.
    pub fn allocatable(&self, quota: &QuotaUse, fleet: &Fleet) -> Option<Amount> {
        let on = |cluster: &str| self.capacity.get(cluster)?.as_ref().map(|all| all.get(&quota.of).copied());
        let is_manager = fleet.member(&quota.cluster)?.role == Role::Manager;
        let of_workers: Option<Vec<_>> =
            fleet.workers().filter(|_| is_manager).map(|worker| on(&worker.name)).collect();
        of_workers?.into_iter().flatten().reduce(Amount::saturating_add).or_else(|| on(&quota.cluster)?)
    }

    /// What `disruption.max_stopped` limits.
    pub fn disrupted(&self) -> usize {
        self.count(Effect::Stopped) + self.count(Effect::AtRisk)
    }

    /// One for each controller and cluster.
    pub fn restart_count(&self) -> usize {
        self.restarts.values().map(Restart::cluster_count).sum()
    }
}

/// The gravest effect first, and within each the largest job.
pub fn in_order<'a>(jobs: impl IntoIterator<Item = (&'a JobId, &'a Affected)>) -> Vec<(&'a JobId, &'a Affected)> {
    let mut jobs: Vec<_> = jobs.into_iter().collect();
    jobs.sort_by_cached_key(|(_, job)| {
        let requests = job.requests();
        (job.effect, Reverse(headline(&requests).map(|(resource, amount)| (rank(resource), amount))))
    });
    jobs
}

/// The request that best tells a job's size.
pub fn headline(requests: &Amounts) -> Option<(&str, Amount)> {
    let asked =
        requests.iter().filter(|(_, amount)| **amount > 0).map(|(resource, amount)| (resource.as_str(), *amount));
    asked.max_by_key(|(resource, amount)| (rank(resource), *amount))
}
