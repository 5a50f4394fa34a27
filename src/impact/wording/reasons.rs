//! Each reason in words, and how to have the change without its effect.

use std::fmt;

use crate::impact::effect::EffectReason;
use crate::scheduler::admission::Inadmissible;
use crate::scheduler::amount;

impl EffectReason {
    /// How to have the change without its effect. For a job that would be lost, it is the safe way to the same end.
    pub fn advice(&self) -> Option<String> {
        Some(match self {
            Self::Drained(_) | Self::DrainedUnlessClosed(_) => "`Hold` lets them finish.".to_owned(),
            Self::Preempted { .. } => {
                "This is an upper bound. To spare them, make the change in steps as they finish.".to_owned()
            }
            Self::NewlyManaged => "Let them finish first, or leave their namespaces out of \
                                   `managedJobsNamespaceSelector`. One with no queue label waits until it is given one."
                .to_owned(),
            Self::PodsNotReady | Self::PodsReadyUnreported => {
                "Start with a `timeout` above the age of the oldest job, and lower it in a later apply.".to_owned()
            }
            Self::ParentDisowned(_) | Self::VariantDeleted { .. } | Self::LaterPodsRefused(_) => "Let them finish first.".to_owned(),
            Self::Migrates(_) => "To spare them, give that flavor its quota once they have finished.".to_owned(),
            Self::ProvisioningDeleted(_) => {
                "To spare them, make a second check and a second queue that has it, and submit new jobs there.".to_owned()
            }
            Self::PodPriorityDeleted(class) => format!("Keep {class}, beside any new name, until these jobs have finished."),
            Self::OriginChanged | Self::MultiKueueSwitchedOff => {
                "Set `stop_policy = \"Hold\"` on the manager's queues, and make this change when their jobs have finished.".to_owned()
            }
            Self::DeactivatedIsDeleted => {
                "Set `spec.active` to true on the Workloads of the jobs that you want to keep, or delete the others yourself.".to_owned()
            }
            Self::QuotaMovedInUse { from, to, free } => format!(
                "At most {} {} can move from {} to {to} now. Move the rest as these jobs finish. If the two flavors have \
                 different nodes, give them different values of one node label.",
                amount::text(*free),
                from.resource,
                from.flavor,
            ),
            Self::KueueGone => "Set `drain = true` on the cluster, and uninstall Kueue when its jobs have finished.".to_owned(),
            Self::RayRecounted => "Let them finish before the upgrade.".to_owned(),
            Self::Inadmissible(Inadmissible::Held(_)) => "Waiting jobs can be admitted again when the hold is lifted.".to_owned(),
            Self::Inadmissible(Inadmissible::NoWorker(why)) => Self::Inadmissible(*why.clone()?).advice()?,
            Self::FlavorReplaced { old, .. } | Self::FlavorLeavesMultiKueue { old, .. } => format!(
                "To replace a flavor, keep {old} in the queue and in the configuration, and declare the new \
                 flavor beside it. List the new one first in the queue with a quota of 0, and move quota to it as the \
                 jobs on {old} finish. Remove {old} when none is left."
            ),
            Self::QueueReplaced { old, .. } => format!(
                "To rename a queue, start the new one with a quota of 0, and raise that as the jobs in {old} finish."
            ),
            Self::WorkerReplaced(worker) => format!(
                "To replace a worker, add the new cluster under a name of its own, and set `drain = true` on {worker:?}. \
                 Remove it when its jobs have finished."
            ),
            Self::MultiKueueAdded(_) => "To put MultiKueue on a busy queue, make a second ClusterQueue and LocalQueue \
                                         that have the check, and submit new jobs there. Remove the first when it is empty."
                .to_owned(),
            Self::MultiKueueRemoved(_) => "To take MultiKueue off a queue, submit new jobs to another queue, and make \
                                           this change when this one is empty."
                .to_owned(),
            Self::WorkerLeaves(worker) => format!(
                "To retire a worker, keep {worker:?} in `clusters` and in its groups, set `drain = true` on it and apply. \
                 Set `retire = true` when its jobs have finished."
            ),
            Self::WorkerLacksCrd { crd, .. } => format!(
                "Every worker needs the CRD {crd} for as long as the manager lists its framework. Install it before \
                 the framework is added, and remove it after the framework is."
            ),
            Self::FrameworkRemoved(_) | Self::Uninstalled(_) => {
                "To retire a framework, stop submitting its jobs, let these finish or delete them, and then make this change."
                    .to_owned()
            }
            Self::NamespaceUnmanaged(namespace) => format!(
                "Stop submitting jobs in {namespace}, let these finish or delete them, and then make this change."
            ),
            _ => return None,
        })
    }
}

/// A whole sentence.
impl fmt::Display for EffectReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Drained(queue) => write!(f, "`stop_policy = \"HoldAndDrain\"` on {queue} evicts its jobs."),
            Self::DrainedUnlessClosed(queue) => write!(
                f,
                "`stop_policy = \"HoldAndDrain\"` on ClusterQueue {queue} evicts a job only while its LocalQueue is \
                 open, and this run opens or closes that LocalQueue."
            ),
            Self::Preempted { by_queue } => {
                write!(f, "The change lets work that waits in ClusterQueue {by_queue} preempt running jobs.")
            }
            Self::CheckAdded(check) => write!(
                f,
                "Running jobs get the AdmissionCheck {check} too, and are evicted if it answers Retry or Rejected."
            ),
            Self::NewlyManaged => {
                write!(f, "Kueue starts to manage jobs that it did not admit, and suspends those that are running.")
            }
            Self::PodsNotReady => write!(
                f,
                "`waitForPodsReady` evicts a job whose pods are not reported ready, and counts its timeout from admission."
            ),
            Self::PodsReadyUnreported => write!(
                f,
                "`waitForPodsReady` counts its timeout from admission, so an older job is evicted unless Kueue first \
                 sees all its pods ready."
            ),
            Self::RayRecounted => write!(
                f,
                "Kueue 0.19 counts Ray's autoscaler and submitter sidecars, and requeues a running job that has one."
            ),
            Self::ParentDisowned(kind) => write!(
                f,
                "{kind} leaves `integrations.externalFrameworks`, so Kueue takes the jobs that one controls for jobs of \
                 their own, and suspends them."
            ),
            Self::VariantDeleted { queue, flavor } => write!(
                f,
                "The flavor {flavor} leaves ClusterQueue {queue}, and concurrent admission evicts the jobs that run on it."
            ),
            Self::Migrates(queue) => write!(
                f,
                "A flavor that ClusterQueue {queue} prefers gets room, and concurrent admission evicts a running job to \
                 start it again there."
            ),
            Self::ProvisioningDeleted(check) => write!(
                f,
                "Kueue deletes the ProvisioningRequests that the AdmissionCheck {check} has made. A running job may lose \
                 its nodes, and a waiting job loses its place with the autoscaler."
            ),
            Self::PodPriorityDeleted(class) => write!(
                f,
                "The PriorityClass {class} is deleted, and these jobs' pods name it. Kueue would admit a job, which \
                 would then hold quota and get no pods."
            ),
            Self::LaterPodsRefused(cause) => write!(
                f,
                "{cause}. The pods that run stay, but the API server refuses any new one, as after a failure or a restart."
            ),
            Self::OriginChanged => write!(
                f,
                "With a new `multiKueue.origin` the manager no longer knows its jobs on the workers. It would never \
                 learn that they end, and they would hold their quota for good."
            ),
            Self::MultiKueueSwitchedOff => write!(
                f,
                "The feature gate `MultiKueue` goes off. The manager would never learn that a dispatched job ends, and \
                 the job would hold its quota for good."
            ),
            Self::DeactivatedIsDeleted => {
                write!(f, "With this `afterDeactivatedByKueue`, Kueue deletes these jobs, which it has deactivated.")
            }
            Self::QuotaMovedInUse { from, to, .. } => write!(
                f,
                "Quota moves from the flavor {} to {to} while these jobs use it or have borrowed it, so their nodes \
                 would be given to other jobs too.",
                from.flavor,
            ),
            Self::KueueGone => write!(
                f,
                "Kueue is uninstalled while these jobs run. Nothing will stop them, count what they use or see them end."
            ),
            Self::Inadmissible(why) => why.fmt(f),
            Self::FlavorReplaced { queue, old, new } => write!(
                f,
                "ClusterQueue {queue} stops counting what runs on the flavor {old}, and offers the same nodes again as \
                 the flavor {new}."
            ),
            Self::FlavorLeavesMultiKueue { queue, old } => write!(
                f,
                "The flavor {old} leaves ClusterQueue {queue}, so its jobs lose their MultiKueue check. The manager \
                 would never learn that they end, and they would hold their quota for good."
            ),
            Self::QueueReplaced { old, new } => {
                write!(f, "ClusterQueue {new} does not count what runs in {old}, and offers the same nodes again.")
            }
            Self::WorkerReplaced(worker) => write!(
                f,
                "{worker:?} in `clusters` now leads to a cluster that does not run these jobs. They run on where they \
                 are, while Kueue starts them again."
            ),
            Self::MultiKueueAdded(queue) => write!(
                f,
                "ClusterQueue {queue} gets a MultiKueue check, which rejects every job that was created before it and \
                 deactivates those that hold quota."
            ),
            Self::MultiKueueRemoved(queue) => write!(
                f,
                "ClusterQueue {queue} loses its MultiKueue check. The manager would never learn that a dispatched job \
                 ends, and would admit a waiting job that then runs nowhere."
            ),
            Self::WorkerLeaves(worker) => write!(
                f,
                "The manager is disconnected from {worker:?}. Jobs there run on, while Kueue starts them again \
                 elsewhere or holds their quota for good."
            ),
            Self::WorkerLacksCrd { worker, crd } => write!(
                f,
                "The manager will drop {worker:?}, which lacks the CRD {crd}. Jobs there run on, while Kueue starts \
                 them again elsewhere."
            ),
            Self::FrameworkRemoved(framework) => write!(
                f,
                "Kueue stops managing {framework}: it will not start, stop or finish such jobs, and a manager \
                 deactivates them while their pods run on."
            ),
            Self::NamespaceUnmanaged(namespace) => write!(
                f,
                "The namespace {namespace} falls outside `managedJobsNamespaceSelector`, so Kueue will not start, stop \
                 or finish its jobs."
            ),
            Self::Uninstalled(operator) => write!(
                f,
                "{operator} is uninstalled, so its jobs lose their controller: they never start or finish, and hold their \
                 quota for good."
            ),
        }
    }
}

/// A whole sentence, on how things will be after the change.
impl fmt::Display for Inadmissible {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Held(queue) => write!(f, "{queue} is held by its `stop_policy` or by `drain`, and admits nothing."),
            Self::Missing(object) => write!(f, "Nothing is admitted without {object}, which will not exist."),
            Self::Inactive { queue, lacks } => {
                write!(f, "ClusterQueue {queue} will be inactive, since {lacks} is missing or not active.")
            }
            Self::ChecksConflict(queue) => write!(
                f,
                "ClusterQueue {queue} will be inactive: a MultiKueue check must cover every flavor, and have no other \
                 MultiKueue or provisioning check beside it."
            ),
            Self::CohortCycle(cohort) => {
                write!(f, "Cohort {cohort} will be its own ancestor, which stops all admission beneath it.")
            }
            Self::NamespaceRefused { queue, namespace } => {
                write!(f, "ClusterQueue {queue} will not admit from the namespace {namespace}.")
            }
            Self::NotCovered { queue, resource } => {
                write!(f, "ClusterQueue {queue} will have no quota for {resource}.")
            }
            Self::OutsideLimitRange { range, resource } => {
                write!(f, "LimitRange {range} will refuse the job's pods for their {resource}.")
            }
            Self::MultiKueueOff => write!(f, "With the feature gate `MultiKueue` off, nothing is dispatched."),
            Self::Blocked(workload) => write!(
                f,
                "With `blockAdmission`, nothing is admitted until the Workload {workload} runs. It holds quota, and no \
                 worker can take it."
            ),
            Self::NoFlavor(queue) => write!(
                f,
                "No flavor of ClusterQueue {queue} will suit the job's node selector, tolerations and topology."
            ),
            Self::AboveCeiling { queue, of, ceiling } => write!(
                f,
                "The job asks for more {} than the {} that ClusterQueue {queue} can ever have of the flavor {}.",
                of.resource,
                amount::text(*ceiling),
                of.flavor,
            ),
            Self::BehindHead(queue) => {
                write!(f, "ClusterQueue {queue} is `StrictFIFO`, and a job further ahead in it can never be admitted.")
            }
            Self::NoWorker(None) => write!(f, "No worker is left to dispatch to."),
            Self::NoWorker(Some(reason)) => write!(f, "No worker can admit the job. {reason}"),
            Self::KueueUninstalled => write!(f, "Kueue is uninstalled, so nothing will be admitted."),
        }
    }
}
