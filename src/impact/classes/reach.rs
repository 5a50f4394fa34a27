//! The jobs that a change of unknown effect could act on.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::cluster::ObjectId;
use crate::scheduler::queues::{CheckController, ClusterQueue, Policy};
use crate::scheduler::setup::{Loads, Setup};
use crate::scheduler::workload::{LocalQueueName, Pods, Workload};

/// Something that may hold of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trait {
    Running,
    Waiting,
    /// It waits in a queue that may preempt, and some job runs in that queue's cohort tree.
    Contested,
    /// It runs, and Kueue has recorded that its pods are not ready.
    Unready,
    Elastic,
    /// It has a ResourceClaim, or asks for a resource that a DeviceClass stands behind.
    Devices,
    /// It has a ResourceClaim, or asks for any extended resource.
    Accelerated,
    /// Its pods name the RuntimeClass that changes.
    RuntimeClass,
    /// MultiKueue runs it.
    Dispatched,
    /// The manager cannot reach its worker.
    Unreachable,
    /// Its cluster has a worker whose credentials are not in a Secret.
    Secretless,
    FairSharing,
    /// Its queue has admission fair sharing.
    UsageOrdered,
    /// Its queue has concurrent admission.
    Concurrent,
    /// Its queue has a flavor with a Topology.
    Topology,
    /// Its queue has a provisioning check.
    Provisioned,
    /// Its queue has a check that is neither that nor MultiKueue's.
    ForeignCheck,
    /// The object that controls it is of a kind that `integrations.externalFrameworks` gains. It may have no Workload.
    NewlyControlled,
}

/// The jobs of which all these traits hold, and that are of one of these kinds if any is given.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reach {
    pub(super) traits: Vec<Trait>,
    pub(super) kinds: Vec<String>,
}

/// One cluster, and the object that changes on it.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    /// Before the change and after it. What holds in either counts.
    pub setups: [&'a Setup; 2],
    pub loads: &'a Loads,
    /// Unset for a controller.
    pub object: Option<&'a ObjectId>,
    /// The extended resources that DeviceClasses stand behind. Unset if they were not read.
    pub device_resources: Option<&'a BTreeSet<String>>,
}

fn provisions(controller: &CheckController) -> bool {
    matches!(controller, CheckController::Provisioning(_))
}

fn has_check(setup: &Setup, queue: &ClusterQueue, test: impl Fn(&CheckController) -> bool) -> bool {
    queue.checks.keys().filter_map(|name| setup.checks.get(name)).any(|check| test(&check.controller))
}

impl<'a> Surroundings<'a> {
    /// These queues, and those that share a cohort tree with one of them.
    pub fn trees_of(&self, queues: &BTreeSet<&str>) -> BTreeSet<&'a str> {
        let trees = self.setups.into_iter().flat_map(|setup| setup.trees().into_values());
        trees.filter(|tree| tree.iter().any(|name| queues.contains(name))).flatten().collect()
    }

    /// The LocalQueues that lead to these queues.
    pub fn local_queues(&self, queues: &BTreeSet<&str>) -> BTreeSet<LocalQueueName> {
        let all = self.setups.into_iter().flat_map(|setup| &setup.local_queues);
        all.filter(|(_, local)| queues.contains(local.cluster_queue.as_str())).map(|(name, _)| name.clone()).collect()
    }

    fn queues_where(&self, test: impl Fn(&Setup, &str, &ClusterQueue) -> bool) -> BTreeSet<&'a str> {
        let chosen = |setup: &'a Setup| setup.queues.iter().filter(|(name, queue)| test(setup, name, queue)).collect();
        self.setups.into_iter().flat_map::<Vec<_>, _>(chosen).map(|(name, _)| name.as_str()).collect()
    }

    /// The namespace to whose jobs the object is limited.
    fn namespace(&self) -> Option<&str> {
        let id = self.object?;
        if id.is_namespace() { Some(&id.name) } else { id.namespace.as_deref() }
    }

    /// The queues that the object bears on. An object of a kind that is not known here bears on all.
    fn place(&self) -> BTreeSet<&'a str> {
        let (kind, name) = self.object.map_or(("", ""), |id| (id.kind.as_str(), id.name.as_str()));
        let own = self.queues_where(|setup, queue_name, queue| match kind {
            "ClusterQueue" => queue_name == name,
            "Cohort" => setup.ancestors(&queue.share).contains(&name),
            "LocalQueue" => setup.local_queues.iter().any(|((namespace, local), to)| {
                (Some(&**namespace), &**local, &*to.cluster_queue) == (self.namespace(), name, queue_name)
            }),
            "ResourceFlavor" => queue.lists(name),
            "Topology" => {
                let mut flavors = queue.flavors().filter_map(|flavor| setup.flavors.get(flavor));
                flavors.any(|flavor| flavor.topology_name.as_deref() == Some(name))
            }
            "AdmissionCheck" => queue.checks.contains_key(name),
            "ProvisioningRequestConfig" => has_check(setup, queue, provisions),
            "MultiKueueCluster" | "MultiKueueConfig" => setup.multikueue_check(queue).is_some(),
            _ => true,
        });
        if matches!(kind, "ClusterQueue" | "Cohort") { self.trees_of(&own) } else { own }
    }

    /// The queues in which a trait can hold. Nothing if it does not depend on the queue.
    fn queues_with(&self, wanted: Trait) -> Option<BTreeSet<&'a str>> {
        let has_topology = |setup: &Setup, flavor: &str| {
            let is_meant = self.object.is_none_or(|id| id.kind != "ResourceFlavor" || id.name == flavor);
            is_meant && setup.flavors.get(flavor).is_some_and(|flavor| flavor.topology_name.is_some())
        };
        Some(match wanted {
            Trait::Contested => {
                let busy = self.loads.iter().filter(|(_, load)| load.may_have_reserving());
                let busy = self.trees_of(&busy.map(|(name, _)| name.as_str()).collect());
                self.queues_where(|_, name, queue| queue.preemption.is_on() && busy.contains(name))
            }
            Trait::Secretless => {
                self.queues_where(|setup, _, _| setup.connections.values().any(|worker| worker.secret.is_none()))
            }
            Trait::Unreachable => {
                self.queues_where(|setup, _, _| setup.connections.values().any(|worker| worker.is_down))
            }
            Trait::FairSharing => {
                self.queues_where(|setup, _, _| setup.kueue.as_ref().is_none_or(|kueue| kueue.fair_sharing.is_some()))
            }
            Trait::UsageOrdered => self.queues_where(|_, _, queue| queue.orders_by_usage),
            Trait::Concurrent => self.queues_where(|_, _, queue| queue.concurrent.is_some()),
            Trait::Topology => {
                self.queues_where(|setup, _, queue| queue.flavors().any(|flavor| has_topology(setup, flavor)))
            }
            Trait::Provisioned => self.queues_where(|setup, _, queue| has_check(setup, queue, provisions)),
            Trait::ForeignCheck => self.queues_where(|setup, _, queue| {
                let is_foreign = |check: &String| {
                    self.object.is_none_or(|id| id.name == *check)
                        && setup.checks.get(check).is_some_and(|check| check.controller == CheckController::Other)
                };
                queue.checks.keys().any(is_foreign)
            }),
            Trait::NewlyControlled => BTreeSet::new(),
            _ => return None,
        })
    }

    /// Whether a trait holds of a job in one of the queues in which it can.
    fn holds(&self, wanted: Trait, workload: &Workload) -> bool {
        let asks_for = |test: &dyn Fn(&str) -> bool| {
            let mut sets = workload.pod_sets.iter();
            sets.any(|set| set.has_claims || set.total().keys().any(|resource| test(resource)))
        };
        match wanted {
            Trait::Running => workload.is_running(),
            Trait::Waiting | Trait::Contested => !workload.is_running(),
            Trait::Unready => {
                workload.is_running() && matches!(workload.pods, Pods::Starting | Pods::RecoveringSince(_))
            }
            Trait::Elastic => workload.is_elastic,
            Trait::Devices => {
                asks_for(&|name| self.device_resources.map_or(name.contains('/'), |all| all.contains(name)))
            }
            Trait::Accelerated => asks_for(&|name| name.contains('/')),
            Trait::RuntimeClass => {
                let class = self.object.map(|id| id.name.as_str());
                workload.pod_sets.iter().any(|set| set.runtime_class.as_deref() == class)
            }
            Trait::Dispatched => {
                let dispatches = |setup: &Setup| {
                    setup.queue_of(workload).is_some_and(|(_, queue)| setup.multikueue_check(queue).is_some())
                };
                workload.is_copy || self.setups.into_iter().any(dispatches)
            }
            Trait::Unreachable => {
                let worker = workload.dispatched_to.as_deref().and_then(|name| self.setups[0].connections.get(name));
                worker.is_some_and(|worker| worker.is_down)
            }
            _ => true,
        }
    }
}

impl Reach {
    pub fn depends_on_device_classes(&self) -> bool {
        self.traits.contains(&Trait::Devices)
    }

    pub fn is_of_newly_controlled_jobs(&self) -> bool {
        self.traits.contains(&Trait::NewlyControlled)
    }

    /// The queues in which such jobs can be.
    pub fn queues<'a>(&self, around: &Surroundings<'a>) -> BTreeSet<&'a str> {
        let limits = self.traits.iter().filter_map(|wanted| around.queues_with(*wanted));
        limits.fold(around.place(), |queues, limit| &queues & &limit)
    }

    /// Such jobs, and those that a waiting one among them could preempt or hold up.
    pub fn jobs<'w>(&self, around: &Surroundings<'_>, workloads: &[&'w Workload]) -> Vec<&'w Workload> {
        let is_in = |queues: &BTreeSet<&str>, workload: &Workload| {
            let in_line = around.setups.into_iter().filter_map(|setup| Some(setup.queue_of(workload)?.0));
            in_line.chain(workload.reserved_in()).any(|name| queues.contains(name))
        };
        let queues = self.queues(around);
        let is_reached = |workload: &Workload| {
            let kind = workload.owner.as_ref().map_or("", |owner| &owner.kind);
            is_in(&queues, workload)
                && around.namespace().is_none_or(|namespace| namespace == workload.namespace())
                && (self.kinds.is_empty() || self.kinds.iter().any(|wanted| wanted == kind))
                && self.traits.iter().all(|wanted| around.holds(*wanted, workload))
        };
        let (mut preempting, mut reclaiming, mut held_up) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        for workload in workloads.iter().filter(|workload| workload.reservation.is_none() && is_reached(workload)) {
            for (name, queue) in around.setups.into_iter().filter_map(|setup| setup.queue_of(workload)) {
                preempting.extend(queue.preemption.is_on().then_some(name));
                reclaiming.extend((queue.preemption.reclaim != Policy::Never).then_some(name));
                held_up.extend(queue.is_strict_fifo.then_some(name));
            }
        }
        preempting.extend(around.trees_of(&reclaiming));
        let all = workloads.iter().copied();
        all.filter(|one| is_reached(one) || is_in(if one.is_running() { &preempting } else { &held_up }, one)).collect()
    }
}
