//! What a MultiKueue manager and its workers get wrong together.

use std::collections::{BTreeMap, BTreeSet};

use super::{Examined, ExaminedFleet, Flaw, FlawKind, controller, is_device, number, so_much};
use crate::kueue::accelerators::TPU_LABEL;
use crate::kueue::objects::Reference;
use crate::scheduler::amount::{FlavorResource, is_unlimited};
use crate::scheduler::pod_set::FlavorSpec;
use crate::scheduler::queues::{ClusterQueue, Policy};
use crate::scheduler::workload::LocalQueueName;
use crate::syntax::prose::listed;

/// A ClusterQueue on one cluster.
#[derive(Clone, Copy)]
struct Placed<'e, 'a> {
    cluster: &'e str,
    on: &'e Examined<'a>,
    name: &'e str,
    queue: &'e ClusterQueue,
}

/// A queue of the manager's, and those in which its jobs arrive on the workers.
struct Route<'e, 'a> {
    from: Placed<'e, 'a>,
    to: Vec<Placed<'e, 'a>>,
}

pub(super) fn check(fleet: &ExaminedFleet<'_>, on: &Examined<'_>) -> Vec<Flaw> {
    let (setup, mut found) = (on.setup, Vec::new());
    if !setup.queues.keys().any(|name| setup.queue_dispatches(name)) {
        return found;
    }
    let mut locals = BTreeMap::<&str, Vec<&LocalQueueName>>::new();
    setup.local_queues.iter().for_each(|(id, local)| locals.entry(&local.cluster_queue).or_default().push(id));
    for (name, queue) in setup.queues.iter().filter(|(_, queue)| !queue.is_terminating) {
        let from = Placed { cluster: "", on, name, queue };
        let Some(connections) = setup.connections_for(queue) else {
            found.extend(from.not_dispatched());
            continue;
        };
        let workers = connections.iter().filter_map(|name| Some(setup.connections.get(name)?.worker.as_str()));
        let workers: BTreeMap<_, _> = workers.map(|worker| (worker, fleet.clusters.get(worker))).collect();
        let locals = locals.remove(name.as_str()).unwrap_or_default();
        found.extend(locals.iter().filter_map(|local| dead_end(name, local, &workers)));

        let mut route = Route { from, to: Vec::new() };
        for (cluster, on) in workers.iter().filter_map(|(name, worker)| Some((*name, (*worker)?))) {
            let theirs = locals.iter().filter_map(|id| Some(on.setup.local_queues.get(*id)?.cluster_queue.as_str()));
            // The LocalQueues may be another state's, and come later.
            let names: BTreeSet<_> = theirs.chain(locals.is_empty().then_some(name.as_str())).collect();
            let queues = names.into_iter().filter_map(|name| on.setup.queues.get_key_value(name));
            route.to.extend(queues.map(|(name, queue)| Placed { cluster, on, name, queue }));
        }
        let flaws = [route.preempts_in_vain(), route.borrows_on_worker(), route.flavors_differ()];
        found.extend(
            flaws.into_iter().flatten().map(|flaw| flaw.with(route.to.iter().map(|it| Reference::queue(it.name)))),
        );
    }
    found
}

/// A job goes to the LocalQueue of the same namespace and name on each worker. One that was not read may have it.
fn dead_end(queue: &str, id: &LocalQueueName, workers: &BTreeMap<&str, Option<&Examined<'_>>>) -> Option<Flaw> {
    let serves = |on: &Examined<'_>| {
        on.setup.local_queues.get(id).is_some_and(|local| on.setup.queues.contains_key(&local.cluster_queue))
    };
    if workers.is_empty() || workers.values().any(|worker| worker.is_none_or(serves)) {
        return None;
    }
    let local = Reference::local_queue(&id.0, &id.1);
    let text = format!(
        "{local} dispatches to {}, where no such LocalQueue leads to a ClusterQueue. So its jobs hold quota and run \
         nowhere.",
        listed(workers.keys(), 5)
    );
    let advice = "Give it and its ClusterQueue to the workers too, by leaving `workers` out or naming them.";
    Some(Flaw::new(FlawKind::NoWorker, local, text, advice).with([Reference::queue(queue)]))
}

impl<'e> Placed<'e, '_> {
    /// The resources of flavors that the queue owns or can borrow, devices first.
    fn usable(&self) -> Vec<&'e FlavorResource> {
        let mut usable: Vec<_> =
            self.queue.share.quotas.keys().filter(|of| self.on.ceiling(self.name, of) > 0).collect();
        usable.sort_by_key(|of| !of.is_device());
        usable
    }

    fn others(&self) -> impl Iterator<Item = (&'e String, &'e ClusterQueue)> {
        let (on, own) = (self.on, self.name);
        let names = on.neighbours(own).iter().filter(move |name| **name != own);
        names.filter_map(move |name| on.setup.queues.get_key_value(*name)).map(|(name, queue)| (name, &**queue))
    }

    /// A queue with flavors of its own may be meant to run its jobs on the manager.
    fn not_dispatched(&self) -> Option<Flaw> {
        let (name, setup) = (self.name, self.on.setup);
        // A check that is not there yet may turn out to be MultiKueue's.
        if self.queue.checks.keys().any(|check| !setup.checks.contains_key(check)) {
            return None;
        }
        let sharing = self.others().filter(|(_, other)| self.queue.flavors().any(|flavor| other.lists(flavor)));
        let mut dispatching = sharing.filter_map(|(other, queue)| Some((other, setup.multikueue_check(queue)?)));
        let (other, check) = dispatching.next()?;
        let text = format!(
            "ClusterQueue {name} shares a cohort and a flavor with {other}, and lacks its MultiKueue check. So its jobs \
             take the workers' quota, and start on the manager, which does not have their nodes."
        );
        let advice = format!("Set `multikueue` on it, to the check {check:?}.");
        Some(Flaw::new(FlawKind::NotDispatched, Reference::queue(name), text, advice).with([Reference::queue(other)]))
    }

    fn preempts(&self) -> bool {
        let preemption = self.queue.preemption;
        preemption.within_queue != Policy::Never
            || (preemption.reclaim != Policy::Never && self.others().next().is_some())
    }
}

impl Route<'_, '_> {
    /// Every worker that is offered a job preempts for it at once, and the first to have room runs it.
    fn preempts_in_vain(&self) -> Option<Flaw> {
        let manager = self.from.on.setup.running_kueue().filter(|kueue| kueue.offers_to_several)?;
        let has_rival = |own: &&Placed<'_, '_>| {
            let Some(first) = own.usable().first().copied() else { return false };
            let mut rivals = self.to.iter().filter(|other| other.cluster != own.cluster);
            rivals.any(|other| other.usable().iter().any(|of| of.resource == first.resource))
        };
        let is_orchestrated = |worker: &Placed<'_, '_>| {
            manager.orchestrates_preemption
                && worker.on.setup.kueue.as_ref().is_none_or(|it| it.orchestrates_preemption)
        };
        let hasty = self.to.iter().filter(|worker| worker.preempts() && !is_orchestrated(worker)).filter(has_rival);
        let hasty: BTreeSet<_> = hasty.map(|worker| worker.cluster).collect();
        let text = format!(
            "A job of ClusterQueue {} is offered to several workers at once. It preempts on {} even if it then runs on \
             another worker.",
            self.from.name,
            listed(&hasty, 5),
        );
        let advice = "Turn on the gate `MultiKueueOrchestratedPreemption` on the manager and on every worker, which needs \
                      Kueue 0.17. From 0.19, the incremental dispatcher with `stepSize: 1` prevents it too, and gives each \
                      worker five minutes before it tries the next.";
        let flaw = Flaw::new(FlawKind::PreemptsInVain, Reference::queue(self.from.name), text, advice);
        (!hasty.is_empty()).then(|| flaw.with([controller()]))
    }

    /// The manager's quota is the sum of its workers', and it may send a job to a worker on which that job must borrow.
    fn borrows_on_worker(&self) -> Option<Flaw> {
        let mut limited = self.from.usable();
        limited.retain(|of| !is_unlimited(self.from.queue.share.nominal(of)));
        let has_devices = limited.first().is_some_and(|of| of.is_device());
        limited.into_iter().filter(|of| of.is_device() == has_devices).find_map(|of| {
            let nominal = |worker: &Placed<'_, '_>| worker.queue.share.nominal(of);
            let large = self.to.iter().max_by_key(|worker| nominal(worker))?;
            let (small, lender) = self.to.iter().find_map(|small| {
                if nominal(small) >= nominal(large).min(small.on.ceiling(small.name, of)) {
                    return None;
                }
                let reclaims = |it: &ClusterQueue| it.preemption.reclaim != Policy::Never && it.share.nominal(of) > 0;
                Some((small, small.others().find(|(_, other)| reclaims(other))?.0))
            })?;
            let text = format!(
                "ClusterQueue {} has {} of the flavor {} on {}, and {} on {worker}. A larger job than that can be sent to \
                 {worker} all the same, borrow there, and be preempted by {lender}, though it is within the manager's {}.",
                self.from.name,
                so_much(&of.resource, nominal(large)),
                of.flavor,
                large.cluster,
                number(&of.resource, nominal(small)),
                number(&of.resource, self.from.queue.share.nominal(of)),
                worker = small.cluster,
            );
            let advice = "A guarantee holds on each worker, and not for their sum. Give the queue the same quota on \
                          each, or a `cluster_borrowing_limit` of 0 on the smaller ones.";
            let flaw = Flaw::new(FlawKind::BorrowsOnWorker, Reference::queue(self.from.name), text, advice);
            Some(flaw.about(&of.flavor).with([Reference::queue(lender)]))
        })
    }

    /// The manager picks a flavor by its own quota, and the worker picks again by its.
    fn flavors_differ(&self) -> Option<Flaw> {
        let Placed { name, queue, on, .. } = self.from;
        if let [only] = self.to.as_slice()
            && (&only.queue.groups, &only.queue.share.quotas) == (&queue.groups, &queue.share.quotas)
        {
            return None;
        }
        let usable = self.from.usable();
        let limited = || usable.iter().filter(|of| !is_unlimited(queue.share.nominal(of)));
        let place = |of: &FlavorResource| queue.flavors().position(|flavor| flavor == of.flavor);
        let (first, second) = limited().find_map(|first| {
            let spec = on.setup.flavors.get(&first.flavor)?;
            let mut later = limited().filter(|of| of.resource == first.resource && place(of) > place(first));
            let second = later.find(|of| {
                on.setup.flavors.get(&of.flavor).is_some_and(|other| suit_one_pod(spec, other, &of.resource))
                    && self.to.iter().any(|worker| worker.on.ceiling(worker.name, of) > 0)
            })?;
            Some((&first.flavor, &second.flavor))
        })?;
        let text = format!(
            "ClusterQueue {name} can count a job against the flavor {first} on the manager, while a worker runs it on \
             {second}. The manager then holds back or preempts jobs for room that the workers have."
        );
        let advice = "Give each flavor a queue of its own, or each a taint that only its jobs tolerate.";
        let flaw = Flaw::new(FlawKind::FlavorsDiffer, Reference::queue(name), text, advice);
        Some(flaw.with([first, second].map(|flavor| Reference::new("ResourceFlavor", flavor))))
    }
}

/// Whether a pod that says no more than it must could get either. One for TPUs must select its kind of slice.
fn suit_one_pod(first: &FlavorSpec, second: &FlavorSpec, resource: &str) -> bool {
    let are_slices = [first, second].iter().all(|flavor| flavor.node_labels.contains_key(TPU_LABEL));
    let is_same_shape = || {
        let mut shape =
            first.node_labels.iter().filter(|(key, _)| key.contains("-tpu-") || key.ends_with("/instance-type"));
        shape.all(|(key, value)| second.node_labels.get(key).is_none_or(|other| other == value))
    };
    // A pod that tolerates one flavor's taint still suits a flavor with none. But the taint of an accelerator is
    // tolerated only by pods that ask for more than CPU.
    let is_either_open = first.guards().next().is_none() || second.guards().next().is_none();
    (first.guards().eq(second.guards()) || (is_either_open && is_device(resource))) && (!are_slices || is_same_shape())
}
