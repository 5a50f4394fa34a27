//! The order in which clusters get a change. Pure.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Deserialize;

use crate::role::Role;
use crate::syntax::duration;

/// The most clusters that are written at once when `rollout` does not say.
pub const CLUSTERS_AT_ONCE: usize = 64;

/// The attribute `rollout`.
#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct Rollout {
    /// A stage before those of `stages`. If neither names a cluster that changes, the provider picks one worker.
    pub canary: Vec<String>,
    pub stages: Vec<Vec<String>>,
    pub soak: Option<String>,
    pub max_parallel: usize,
    pub rollback: bool,
}

impl Default for Rollout {
    fn default() -> Self {
        Self { canary: Vec::new(), stages: Vec::new(), soak: None, max_parallel: 16, rollback: true }
    }
}

impl Rollout {
    /// The position of the stage that names a cluster. That of `canary` is 0.
    pub fn stage_of(&self, cluster: &str) -> Option<usize> {
        [&self.canary].into_iter().chain(&self.stages).position(|stage| stage.iter().any(|name| name == cluster))
    }

    pub fn soak(&self) -> Option<Duration> {
        duration::positive(self.soak.as_deref()?).ok()
    }
}

/// How a resource wants its clusters ordered.
#[derive(Clone, Copy, Debug)]
pub enum Order<'a> {
    /// All at once, but one cluster goes first with a change that may break something that works.
    Together,
    /// The manager uses what the workers hold. A destroy turns this into [`Order::ManagerFirst`].
    WorkersFirst,
    /// If the manager fails, the workers are not touched.
    ManagerFirst,
    /// The named stages, the other workers, then the manager. A first install has nothing to break, so it goes together.
    Staged(&'a Rollout),
}

/// A cluster that the apply has something to do on.
#[derive(Clone, Copy, Debug)]
pub struct Candidate<'a> {
    pub name: &'a str,
    pub role: Role,
    /// False if the cluster is only to be waited for.
    pub has_changes: bool,
    pub controller: ControllerState,
}

/// What a change means for the controller on one cluster.
#[derive(Clone, Copy, Debug, Default)]
pub struct ControllerState {
    pub is_running: bool,
    pub restarts: bool,
    /// An earlier apply gave the controller this change, and it has not come up.
    pub is_stuck: bool,
    /// The change may stop a queue, a connection or a workload that works.
    pub is_at_risk: bool,
    /// A manager's controller will use permissions on the workers that it does not use now.
    pub needs_workers: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Waves<'a> {
    pub waves: Vec<Vec<&'a str>>,
    /// Set for a staged rollout: the most clusters to change at once. The first failure then stops the rest.
    pub max_parallel: Option<usize>,
}

pub fn plan<'a>(clusters: &[Candidate<'a>], order: Order<'_>) -> Waves<'a> {
    let named = |role| clusters.iter().filter(|one| one.role == role).map(|one| one.name).collect::<Vec<_>>();
    let (workers, manager) = (named(Role::Worker), named(Role::Manager));
    let (mut waves, max_parallel) = match order {
        Order::WorkersFirst => (vec![workers, manager], None),
        Order::ManagerFirst => (vec![manager, workers], None),
        Order::Staged(rollout) if clusters.iter().any(|one| one.controller.is_running) => {
            (stages(clusters, rollout), Some(rollout.max_parallel))
        }
        Order::Together if let Some(canary) = first_at_risk(clusters) => {
            let rest = workers.into_iter().chain(manager).filter(|name| *name != canary);
            (vec![vec![canary], rest.collect()], Some(CLUSTERS_AT_ONCE))
        }
        Order::Together | Order::Staged(_) => (vec![[workers, manager].concat()], None),
    };
    waves.retain(|wave| !wave.is_empty());
    Waves { waves, max_parallel }
}

/// The waves of [`plan`], with only the clusters on which a running controller restarts.
pub fn restarts<'a>(clusters: &[Candidate<'a>], order: Order<'_>) -> Waves<'a> {
    let restarting = clusters.iter().filter(|one| one.controller.is_running && one.controller.restarts);
    let restarting: BTreeSet<_> = restarting.map(|one| one.name).collect();
    let mut planned = plan(clusters, order);
    planned.waves.iter_mut().for_each(|wave| wave.retain(|name| restarting.contains(name)));
    planned.waves.retain(|wave| !wave.is_empty());
    planned
}

fn first_at_risk<'a>(clusters: &[Candidate<'a>]) -> Option<&'a str> {
    let at_risk = clusters.iter().filter(|one| one.controller.is_at_risk);
    at_risk.min_by_key(|one| one.role == Role::Manager).map(|one| one.name)
}

/// The named stage in which a cluster goes. A manager that needs the workers' change goes last, even if it is named.
pub fn stage_of(cluster: &Candidate<'_>, rollout: &Rollout) -> Option<usize> {
    rollout.stage_of(cluster.name).filter(|_| cluster.role == Role::Worker || !cluster.controller.needs_workers)
}

/// The named stages, the other workers, and the manager.
fn stages<'a>(clusters: &[Candidate<'a>], rollout: &Rollout) -> Vec<Vec<&'a str>> {
    let is_any_named = clusters.iter().any(|one| stage_of(one, rollout).is_some());
    let canary = default_canary(clusters).filter(|_| !is_any_named);
    let mut waves = BTreeMap::<_, Vec<_>>::new();
    for one in clusters {
        let stage = stage_of(one, rollout).or((canary == Some(one.name)).then_some(0));
        let position = stage.unwrap_or(usize::MAX - usize::from(one.role == Role::Worker));
        waves.entry(position).or_default().push(one);
    }
    let workers_first = |mut wave: Vec<&Candidate<'a>>| {
        wave.sort_by_key(|one| one.role == Role::Manager);
        wave.into_iter().map(|one| one.name).collect()
    };
    waves.into_values().map(workers_first).collect()
}

/// The worker that best shows whether the change works: one whose controller runs now and will restart. A stuck
/// controller comes before that, or each further apply would break one more cluster.
fn default_canary<'a>(clusters: &[Candidate<'a>]) -> Option<&'a str> {
    let rank = |one: &&Candidate<'_>| (!one.controller.is_stuck, !one.controller.restarts, !one.controller.is_running);
    clusters.iter().filter(|one| one.role == Role::Worker).min_by_key(rank).map(|one| one.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a cluster: `m` is the manager, and after a colon its controller is Up, Restarts, is Stuck,
    /// is At risk or Needs the workers.
    fn fleet(text: &str) -> Vec<Candidate<'_>> {
        let candidate = |word| {
            let (name, flags) = str::split_once(word, ':').unwrap_or((word, ""));
            let controller = ControllerState {
                is_running: flags.contains('U'),
                restarts: flags.contains('R'),
                is_stuck: flags.contains('S'),
                is_at_risk: flags.contains('A'),
                needs_workers: flags.contains('N'),
            };
            Candidate {
                name,
                role: if name == "m" { Role::Manager } else { Role::Worker },
                has_changes: true,
                controller,
            }
        };
        text.split(' ').map(candidate).collect()
    }

    #[test]
    fn orders_the_clusters() {
        let canary = |names: &[&str]| Rollout {
            canary: names.iter().map(|name| (*name).to_owned()).collect(),
            max_parallel: 2,
            ..Rollout::default()
        };
        let (any, b, both, manager) = (canary(&[]), canary(&["b"]), canary(&["c", "b"]), canary(&["m"]));
        let stages = [&["d"][..], &["c", "b"], &["gone"]].map(|stage| canary(stage).canary).into();
        let staged = Rollout { stages, ..canary(&[]) };
        let after_canary = Rollout { canary: vec!["a".to_owned()], ..staged.clone() };
        let cases = [
            ("a:UR b:UR c:UR d:UR m:UR", Order::Staged(&staged), "d | b c | a | m", Some(2)),
            ("a:UR b:UR c:UR m:UR", Order::Staged(&staged), "b c | a | m", Some(2)),
            ("a:UR e:UR m:UR", Order::Staged(&staged), "a | e | m", Some(2)),
            ("a:UR b:UR d:UR e:UR", Order::Staged(&after_canary), "a | d | b | e", Some(2)),
            ("a m z", Order::Together, "a z m", None),
            ("a m:A z:A", Order::Together, "z | a m", Some(CLUSTERS_AT_ONCE)),
            ("a m:A", Order::Together, "m | a", Some(CLUSTERS_AT_ONCE)),
            ("a:UR b:UR m:URN", Order::Staged(&manager), "a | b | m", Some(2)),
            ("a m z", Order::WorkersFirst, "a z | m", None),
            ("a m z", Order::ManagerFirst, "m | a z", None),
            ("a:R b:R m:R", Order::Staged(&b), "a b m", None),
            ("a:UR b:UR c:UR m:UR", Order::Staged(&any), "a | b c | m", Some(2)),
            ("a:U b:UR m:UR", Order::Staged(&any), "b | a | m", Some(2)),
            ("a:R b:UR m:UR", Order::Staged(&any), "b | a | m", Some(2)),
            ("a:UR b:US m:UR", Order::Staged(&any), "b | a | m", Some(2)),
            ("m:UR", Order::Staged(&any), "m", Some(2)),
            ("a:UR b:UR c:UR m:UR", Order::Staged(&b), "b | a c | m", Some(2)),
            ("a:UR b:UR c:UR m:UR", Order::Staged(&both), "b c | a | m", Some(2)),
            ("a:UR b:UR m:UR", Order::Staged(&manager), "m | a b", Some(2)),
            ("a:UR c:UR m:UR", Order::Staged(&b), "a | c | m", Some(2)),
        ];
        for (clusters, order, expected, max_parallel) in cases {
            let planned = plan(&fleet(clusters), order);
            let waves: Vec<_> = planned.waves.iter().map(|wave| wave.join(" ")).collect();
            assert_eq!(
                (waves.join(" | ").as_str(), planned.max_parallel),
                (expected, max_parallel),
                "{clusters}, {order:?}"
            );
        }
    }
}
