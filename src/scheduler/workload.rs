//! Compact records of an unfinished Workload, and of a job itself.

use std::sync::Arc;

use super::amount::{self, Amount, Amounts, FlavorResource};
use super::pod_set::PodSet;
pub use crate::kueue::api::Time;

/// A Workload's namespace and name, which are the same on a manager and on its workers.
pub type FullName<'a> = (&'a str, &'a str);

/// A LocalQueue's namespace and name.
pub type LocalQueueName = (Arc<str>, Arc<str>);

#[derive(Clone, Debug)]
pub struct Workload {
    pub name: Box<str>,
    pub uid: Box<str>,
    pub local_queue: LocalQueueName,
    pub owner: Option<JobName>,
    pub created: Time,
    pub priority: i32,
    /// Its WorkloadPriorityClass. A pod's PriorityClass is read only once, and so does not count.
    pub priority_class: Option<Arc<str>>,
    pub pod_sets: Arc<[PodSet]>,
    pub reservation: Option<Reservation>,
    pub checks: Arc<[String]>,
    /// On a manager, the MultiKueueCluster that runs it.
    pub dispatched_to: Option<Arc<str>>,
    /// On a worker, whether a manager made it.
    pub is_copy: bool,
    pub pods: Pods,
}

/// A running job, for what its Workload does not tell, and for jobs that have none.
#[derive(Clone, Debug, Default)]
pub struct Job {
    pub id: JobName,
    pub namespace: String,
    /// The LocalQueue that its label names.
    pub queue: Option<String>,
    /// The group and kind of the object that controls it, as a JobSet controls its Jobs.
    pub parent: Option<(String, String)>,
    pub created: Time,
    pub is_copy: bool,
    /// Whether its status shows fewer ready pods than it needs. Only a Job's and a JobSet's status is understood.
    pub is_unready: bool,
    /// Known for a Job and a JobSet, and otherwise empty.
    pub requests: Box<[(String, Amount)]>,
}

/// The job that a Workload stands for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JobName {
    pub group: Arc<str>,
    pub kind: Arc<str>,
    pub name: Box<str>,
}

#[derive(Clone, Debug)]
pub struct Reservation {
    pub queue: Arc<str>,
    pub usage: Arc<[(FlavorResource, Amount)]>,
    pub since: Time,
    /// Unset while admission checks are open.
    pub admitted: Option<Time>,
    /// Kueue has told it to stop, and it holds its quota until it has.
    pub is_evicted: bool,
}

/// The condition `PodsReady`, which Kueue writes only while `waitForPodsReady` is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pods {
    Unreported,
    Starting,
    Ready,
    RecoveringSince(Time),
}

impl Workload {
    pub fn namespace(&self) -> &str {
        &self.local_queue.0
    }

    pub fn full_name(&self) -> FullName<'_> {
        (self.namespace(), &self.name)
    }

    pub fn running_since(&self) -> Option<Time> {
        self.reservation.as_ref().filter(|reservation| !reservation.is_evicted)?.admitted
    }

    pub fn is_running(&self) -> bool {
        self.running_since().is_some()
    }

    pub fn reserved_in(&self) -> Option<&str> {
        Some(&self.reservation.as_ref()?.queue)
    }

    pub fn usage(&self) -> &[(FlavorResource, Amount)] {
        self.reservation.as_ref().map_or(&[], |reservation| &reservation.usage)
    }

    /// What it holds, or else what it asks for.
    pub fn requests(&self) -> Amounts {
        let mut total = Amounts::new();
        amount::add(&mut total, self.usage().iter().map(|(held, amount)| (held.resource.clone(), *amount)));
        if total.is_empty() {
            amount::add(&mut total, self.pod_sets.iter().flat_map(PodSet::total));
        }
        total
    }
}
