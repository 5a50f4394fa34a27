//! The configuration of `kueue_teams`, and the figures that it gives on one worker.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

/// What every pod may request.
pub const HOST_RESOURCES: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

pub type ByFlavor = BTreeMap<String, u64>;

/// Any attribute may be absent because it is unknown.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Organisation {
    pub name: String,
    pub multikueue: Option<String>,
    pub workers: Option<BTreeSet<String>>,
    pub pools: Vec<Pool>,
    pub departments: BTreeMap<String, Department>,
    pub teams: BTreeMap<String, Team>,
    pub frameworks: Option<BTreeSet<String>>,
    pub other_resources: BTreeSet<String>,
    pub cpu_flavor: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Pool {
    pub flavor: String,
    pub resource: String,
    pub capacity: Option<u64>,
    pub cluster_capacity: BTreeMap<String, u64>,
    pub workers: Option<BTreeSet<String>>,
}

#[derive(Deserialize)]
pub struct Department {
    pub weight: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Team {
    pub department: Option<String>,
    pub guaranteed: ByFlavor,
    pub cluster_guaranteed: BTreeMap<String, ByFlavor>,
    pub maximum: ByFlavor,
    pub cluster_maximum: BTreeMap<String, ByFlavor>,
    pub borrow: Option<bool>,
    pub lend: Option<bool>,
    pub weight: Option<String>,
    pub namespaces: Option<BTreeSet<String>>,
    pub namespace_labels: BTreeMap<String, String>,
    pub groups: BTreeSet<String>,
    pub users: BTreeSet<String>,
    pub stop_policy: Option<String>,
    pub spec_patch: Option<String>,
}

/// What a team has of one pool on one worker.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Allowance<'a> {
    pub flavor: &'a str,
    pub resource: &'a str,
    pub guaranteed: u64,
    pub maximum: Option<u64>,
}

impl Organisation {
    /// The flavor of the resources that have no limit.
    pub fn host_flavor(&self) -> String {
        self.cpu_flavor.clone().unwrap_or_else(|| format!("{}-cpu", self.name))
    }

    pub fn unlimited_resources(&self) -> impl Iterator<Item = &str> {
        let all = HOST_RESOURCES.into_iter().chain(self.other_resources.iter().map(String::as_str));
        all.filter(|name| self.pools.iter().all(|pool| pool.resource != *name))
    }

    /// The pools that a worker has, each with its capacity there.
    pub fn pools_on(&self, worker: &str) -> Vec<(&Pool, u64)> {
        self.pools.iter().filter_map(|pool| Some((pool, pool.capacity_on(worker)?))).collect()
    }

    /// The sum of the teams' guarantees.
    pub fn guaranteed(&self, pool: &Pool, worker: &str) -> u64 {
        self.teams.values().map(|team| team.allowance(pool, worker).guaranteed).sum()
    }
}

impl Pool {
    /// Nothing if the worker lacks the pool.
    pub fn capacity_on(&self, worker: &str) -> Option<u64> {
        if self.workers.as_ref().is_some_and(|workers| !workers.contains(worker)) {
            return None;
        }
        self.cluster_capacity.get(worker).copied().or(self.capacity)
    }
}

impl Team {
    pub fn allowance<'a>(&self, pool: &'a Pool, worker: &str) -> Allowance<'a> {
        let pick = |overrides: &BTreeMap<String, ByFlavor>, usual: &ByFlavor| {
            overrides.get(worker).and_then(|own| own.get(&pool.flavor)).or(usual.get(&pool.flavor)).copied()
        };
        let guaranteed = pick(&self.cluster_guaranteed, &self.guaranteed).unwrap_or_default();
        let maximum =
            if self.borrow == Some(false) { Some(guaranteed) } else { pick(&self.cluster_maximum, &self.maximum) };
        Allowance { flavor: &pool.flavor, resource: &pool.resource, guaranteed, maximum }
    }

    /// For the team of this name.
    pub fn namespaces<'a>(&'a self, name: &'a str) -> Vec<&'a str> {
        self.namespaces.as_ref().map_or_else(|| vec![name], |all| all.iter().map(String::as_str).collect())
    }
}
