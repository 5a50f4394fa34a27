//! What a change does to a job, and why.

use std::fmt;

use crate::scheduler::amount::{Amount, FlavorResource};

/// The gravest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// Kueue will lose track of it.
    Lost,
    /// It runs now, and will be evicted or suspended.
    Stopped,
    /// It runs now, and may be evicted.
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

/// One of Kueue's objects. A LocalQueue's name has its namespace before it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Named {
    pub kind: &'static str,
    pub name: String,
}

impl Named {
    pub fn new(kind: &'static str, name: &str) -> Self {
        Self { kind, name: name.to_owned() }
    }

    pub fn queue(name: &str) -> Self {
        Self::new("ClusterQueue", name)
    }

    pub fn local_queue((namespace, name): &(impl fmt::Display, impl fmt::Display)) -> Self {
        Self { kind: "LocalQueue", name: format!("{namespace}/{name}") }
    }
}

impl fmt::Display for Named {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

/// Why a job is affected. It holds the names of objects, flavors and resources, and nothing from a pod.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Drained(Named),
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

    Held(Named),
    Missing(Named),
    Inactive {
        queue: String,
        lacks: Named,
    },
    ChecksConflict(String),
    CohortCycle(String),
    NamespaceRefused {
        queue: String,
        namespace: String,
    },
    NotCovered {
        queue: String,
        resource: String,
    },
    NoFlavor(String),
    AboveCeiling {
        queue: String,
        of: FlavorResource,
        ceiling: Amount,
    },
    BehindHead(String),
    NoWorker(Option<Box<Reason>>),
    KueueUninstalled,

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

impl Reason {
    /// The object that is at fault, where it is one of Kueue's.
    pub fn object(&self) -> Option<Named> {
        match self {
            Self::Drained(object) | Self::Held(object) | Self::Missing(object) => Some(object.clone()),
            Self::NoWorker(reason) => reason.as_ref()?.object(),
            Self::CohortCycle(cohort) => Some(Named::new("Cohort", cohort)),
            Self::WorkerLeaves(worker) | Self::WorkerReplaced(worker) => Some(Named::new("MultiKueueCluster", worker)),
            Self::Preempted { by_queue: queue }
            | Self::Inactive { queue, .. }
            | Self::QueueReplaced { old: queue, .. } => Some(Named::queue(queue)),
            _ => None,
        }
    }
}
