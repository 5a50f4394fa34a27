//! The jobs that a change of unknown effect could act on.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::cluster::ObjectId;
use crate::scheduler::admission::Admission;
use crate::scheduler::preemption::{Contest, Outside, trial};
use crate::scheduler::queues::{CheckController, ClusterQueue, Policy, WorkerConnection};
use crate::scheduler::settings::FairSharing;
use crate::scheduler::setup::{Loads, Setup};
use crate::scheduler::workload::{LocalQueueName, Pods, Workload};

/// Something that may hold of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trait {
    Running,
    Waiting,
    /// It waits in a queue that may preempt, and some job runs in that queue's cohort tree.
    Rival,
    /// It is a rival, and some job of its tree could be admitted or preempt if it were tried first.
    Contested,
    /// The model cannot tell what Kueue does with it.
    Unrepresented,
    /// Some job of its cluster waits whose pods get a scheduling gate: a pod, or an elastic or topology-aware job.
    BesideGated,
    /// It may be admitted with fewer pods.
    Partial,
    /// It asks for its pods to be placed in slices.
    Sliced,
    /// It runs, and Kueue has recorded that its pods are not ready.
    Unready,
    Elastic,
    /// It has a ResourceClaim, or asks for a resource that a DeviceClass stands behind or comes to.
    Devices,
    /// Its pods name the RuntimeClass that changes.
    RuntimeClass,
    /// MultiKueue runs it.
    Dispatched,
    /// The manager cannot reach its worker.
    Unreachable,
    /// Its queue has a worker whose credentials are not in a Secret.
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

    /// The queues that the object is, leads to or is named by. For a kind that is not known here, all.
    pub fn own_queues(&self) -> BTreeSet<&'a str> {
        let (kind, name) = self.object.map_or(("", ""), |id| (id.kind.as_str(), id.name.as_str()));
        let local: LocalQueueName = (self.namespace().unwrap_or_default().into(), name.into());
        self.queues_where(|setup, queue_name, queue| match kind {
            "ClusterQueue" => queue_name == name,
            "Cohort" => setup.ancestors(&queue.share).contains(&name),
            "LocalQueue" => setup.local_queues.get(&local).is_some_and(|to| to.cluster_queue == queue_name),
            "ResourceFlavor" => queue.lists(name),
            "Topology" => {
                let mut flavors = queue.flavors().filter_map(|flavor| setup.flavors.get(flavor));
                flavors.any(|flavor| flavor.topology_name.as_deref() == Some(name))
            }
            "AdmissionCheck" => queue.checks.contains_key(name),
            "ProvisioningRequestConfig" => {
                has_check(setup, queue, |it| matches!(it, CheckController::Provisioning(config) if config == name))
            }
            "MultiKueueConfig" => {
                has_check(setup, queue, |it| matches!(it, CheckController::MultiKueue(config) if config == name))
            }
            "MultiKueueCluster" => setup.connections_for(queue).is_some_and(|all| all.iter().any(|it| it == name)),
            _ => true,
        })
    }

    /// The queues that the object bears on.
    fn place(&self) -> BTreeSet<&'a str> {
        let is_in_tree = self.object.is_some_and(|id| matches!(&*id.kind, "ClusterQueue" | "Cohort"));
        if is_in_tree { self.trees_of(&self.own_queues()) } else { self.own_queues() }
    }

    /// Of these queues' trees, the queues of those in which some waiting job could be admitted or could preempt. Only there
    /// does it matter in which order Kueue tries the jobs.
    fn unsettled(&self, queues: &BTreeSet<&str>, workloads: &[&Workload]) -> BTreeSet<String> {
        let ([before, after], mut unsettled) = (self.setups, BTreeSet::new());
        let contested = self.trees_of(queues).into_iter().map(str::to_owned).collect();
        let mut admission = Admission::new(after, before, workloads.iter().copied());
        let modes = after.kueue.as_ref().map_or(vec![None, Some(FairSharing::Both)], |kueue| vec![kueue.fair_sharing]);
        for mode in modes {
            let ranked = workloads.iter().map(|workload| (*workload, workload.priority));
            for contest in Contest::all(ranked, &contested, &mut admission, mode, &Outside::default()) {
                let trial = trial::run(&contest, &[]);
                let has_unrepresented = contest.waiting.iter().any(|it| it.workload.unrepresented.is_some());
                if trial.preempts || !trial.admitted.is_empty() || has_unrepresented {
                    unsettled.extend(contest.queues.values().map(|(name, _)| (*name).to_owned()));
                }
            }
        }
        unsettled
    }

    /// The queues in which a trait can hold. Nothing if it does not depend on the queue.
    fn queues_with(&self, wanted: Trait) -> Option<BTreeSet<&'a str>> {
        let has_topology = |setup: &Setup, flavor: &str| {
            let is_meant = self.object.is_none_or(|id| id.kind != "ResourceFlavor" || id.name == flavor);
            is_meant && setup.flavors.get(flavor).is_some_and(|flavor| flavor.topology_name.is_some())
        };
        let with_worker = |test: fn(&WorkerConnection) -> bool| {
            self.queues_where(|setup, _, queue| {
                let names = setup.connections_for(queue).unwrap_or_default();
                names.iter().filter_map(|name| setup.connections.get(name)).any(test)
            })
        };
        Some(match wanted {
            Trait::Rival | Trait::Contested => {
                let busy = self.loads.iter().filter(|(_, load)| load.may_have_reserving());
                let busy = self.trees_of(&busy.map(|(name, _)| name.as_str()).collect());
                self.queues_where(|_, name, queue| queue.preemption.is_on() && busy.contains(name))
            }
            Trait::Secretless => with_worker(|worker| worker.secret.is_none()),
            Trait::Unreachable => with_worker(|worker| worker.is_down),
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

    /// The part of a trait that depends on the job. [`Self::queues_with`] has the part that depends on the job's queue.
    fn holds(&self, wanted: Trait, workload: &Workload) -> bool {
        match wanted {
            Trait::Running => workload.is_running(),
            Trait::Waiting | Trait::Rival | Trait::Contested => !workload.is_running(),
            Trait::Unrepresented => workload.unrepresented.is_some(),
            Trait::Partial => workload.pod_sets.iter().any(|set| set.is_partial),
            Trait::Sliced => workload.pod_sets.iter().any(|set| set.is_sliced),
            Trait::Unready => {
                workload.is_running() && matches!(workload.pods, Pods::Starting | Pods::RecoveringSince(_))
            }
            Trait::Elastic => workload.is_elastic,
            Trait::Devices => {
                let is_backed =
                    |name: &String| self.device_resources.map_or(name.contains('/'), |all| all.contains(name));
                workload.pod_sets.iter().any(|set| set.has_claims || set.total().keys().any(is_backed))
            }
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
        let mut queues = self.queues(around);
        if self.traits.contains(&Trait::Contested) {
            let unsettled = around.unsettled(&queues, workloads);
            queues.retain(|name| unsettled.contains(*name));
        }
        if self.traits.contains(&Trait::BesideGated) {
            let placing = around.queues_with(Trait::Topology).unwrap_or_default();
            let is_gated = |one: &Workload| one.is_of_pods() || one.is_elastic || is_in(&placing, one);
            if !workloads.iter().any(|one| !one.is_running() && is_gated(one)) {
                return Vec::new();
            }
        }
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
