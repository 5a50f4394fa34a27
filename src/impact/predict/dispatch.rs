//! The manager's ways to its workers, and the dispatched jobs whose way a change cuts.

use std::collections::BTreeMap;

use crate::impact::effect::EffectReason;
use crate::impact::site::{Site, Sites};
use crate::scheduler::setup::Setup;
use crate::scheduler::workload::Workload;

/// The workers to which the manager may send a job. Nothing if its queue does not dispatch.
pub fn workers_for<'a>(
    sites: &'a Sites,
    manager: &'a Setup,
    workload: &'a Workload,
) -> Option<impl Iterator<Item = &'a str> + use<'a>> {
    let (_, queue) = manager.queue_of(workload)?;
    let connections = manager.connections_for(queue)?;
    Some(connections.iter().filter(|name| manager.has_connection(name)).map(|name| sites.worker(name)))
}

pub struct Routes<'a> {
    sites: &'a Sites,
    manager: &'a Site,
    /// The workers that the manager will drop, each with a CRD that it lacks.
    dropped: BTreeMap<&'a str, String>,
}

impl<'a> Routes<'a> {
    pub fn new(sites: &'a Sites, manager: &'a Site) -> Self {
        let (last, next) = (manager.before.worker_crds(), manager.after.worker_crds());
        let dropped = sites.by_cluster.iter().filter_map(|(worker, site)| {
            // Every cluster with Kueue has CRDs, so none means that they were not read.
            let was_whole = !site.before.crds.is_empty() && last.iter().all(|crd| site.before.crds.contains_key(crd));
            Some((worker.as_str(), next.iter().find(|crd| was_whole && !site.after.crds.contains_key(*crd))?.clone()))
        });
        Self { sites, manager, dropped: dropped.collect() }
    }

    /// Why the manager will no longer follow a job that it has dispatched.
    pub fn cut(&self, workload: &Workload) -> Option<EffectReason> {
        let Site { before, after, .. } = self.manager;
        let connection = workload.dispatched_to.as_deref().filter(|_| workload.reservation.is_some())?;
        let worker = self.sites.worker(connection);
        let leads_there = |setup: &Setup, check: &str| {
            setup.connections_of(check).is_some_and(|all| all.iter().any(|name| name == connection))
        };
        // The job's checks follow its queue's.
        let next = after.queue_of(workload).and_then(|(_, queue)| after.multikueue_check(queue));
        let loses_check = workload.checks.iter().any(|check| {
            leads_there(before, check)
                && !(leads_there(after, check) && next.is_none_or(|next| leads_there(after, next)))
        });
        if loses_check || (before.has_connection(connection) && !after.has_connection(connection)) {
            return Some(EffectReason::WorkerLeaves(worker.to_owned()));
        }
        // A cluster that the manager has lost already may be replaced.
        if after.removed.workers.contains(worker) && before.connections.get(connection).is_some_and(|one| !one.is_down)
        {
            return Some(EffectReason::WorkerReplaced(worker.to_owned()));
        }
        Some(EffectReason::WorkerLacksCrd { worker: worker.to_owned(), crd: self.dropped.get(worker)?.clone() })
    }
}
