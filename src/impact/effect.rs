//! What a change does to a job, and why.

use crate::kueue::objects::Reference;
use crate::scheduler::admission::Inadmissible;
use crate::scheduler::amount::{Amount, FlavorResource};

/// The gravest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// Kueue will lose track of it.
    Lost,
    /// It runs now, and will be evicted or suspended.
    Stopped,
    /// It runs now and may be evicted, or it may lose the nodes that were asked for it.
    AtRisk,
    /// It waits now, could have been admitted, and no longer can.
    Stranded,
}

impl Effect {
    pub const ALL: [Self; 4] = [Self::Lost, Self::Stopped, Self::AtRisk, Self::Stranded];

    /// Its name in the docs and in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Lost => "lost",
            Self::Stopped => "stopped",
            Self::AtRisk => "at_risk",
            Self::Stranded => "stranded",
        }
    }
}

/// Why a job is affected. It holds the names of objects, flavors and resources, and nothing from a pod.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EffectReason {
    Drained(Reference),
    /// Its ClusterQueue drains, and its LocalQueue opens or closes in the same run.
    DrainedUnlessClosed(String),
    Preempted {
        by_queue: String,
    },
    CheckAdded(String),
    NewlyManaged,
    PodsNotReady,
    PodsReadyUnreported,
    RayRecounted,
    /// With the kind of the job that controls it.
    ParentDisowned(String),
    /// Under concurrent admission, its flavor leaves its queue.
    VariantDeleted {
        queue: String,
        flavor: String,
    },
    Migrates(String),
    /// With the name of the check.
    ProvisioningDeleted(String),
    PodPriorityDeleted(String),
    /// With what makes the API server refuse them, as a clause.
    LaterPodsRefused(String),
    OriginChanged,
    MultiKueueSwitchedOff,
    DeactivatedIsDeleted,
    /// `free` is how much can move.
    QuotaMovedInUse {
        from: FlavorResource,
        to: String,
        free: Amount,
    },
    KueueGone,

    Inadmissible(Inadmissible),

    FlavorReplaced {
        queue: String,
        old: String,
        new: String,
    },
    FlavorLeavesMultiKueue {
        queue: String,
        old: String,
    },
    QueueReplaced {
        old: String,
        new: String,
    },
    MultiKueueAdded(String),
    MultiKueueRemoved(String),
    WorkerLeaves(String),
    WorkerReplaced(String),
    WorkerLacksCrd {
        worker: String,
        crd: String,
    },
    FrameworkRemoved(String),
    NamespaceUnmanaged(String),
    Uninstalled(String),
}

impl EffectReason {
    /// The object that is at fault, where it is one of Kueue's.
    pub fn object(&self) -> Option<Reference> {
        match self {
            Self::Drained(object) => Some(object.clone()),
            Self::Inadmissible(why) => why.object(),
            Self::VariantDeleted { queue, .. } | Self::Migrates(queue) => Some(Reference::queue(queue)),
            Self::ProvisioningDeleted(check) => Some(Reference::new("AdmissionCheck", check)),
            Self::WorkerLeaves(worker) | Self::WorkerReplaced(worker) => {
                Some(Reference::new("MultiKueueCluster", worker))
            }
            Self::Preempted { by_queue: queue } | Self::QueueReplaced { old: queue, .. } => {
                Some(Reference::queue(queue))
            }
            _ => None,
        }
    }
}
