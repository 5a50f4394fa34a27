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
    pub standing: Standing,
    pub is_elastic: bool,
    /// For an elastic job that waits to grow, the name of the Workload that it runs as now.
    pub replaces: Option<Box<str>>,
    /// Why the model cannot tell what Kueue would do with it, as a clause.
    pub unrepresented: Option<&'static str>,
}

/// Whether Kueue's scheduler would look at a Workload that holds no quota.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    InLine,
    /// Another controller has yet to take off the annotation `admission-gated-by`.
    Gated,
    /// Its group of pods is incomplete.
    AwaitsPods,
    /// It asks for nothing until its owner says so, as a StatefulSet that is scaled to zero does.
    OnHold,
    /// With the time, if it was Kueue that deactivated it.
    Deactivated(Option<Time>),
    /// One of a job's attempts under concurrent admission. Its owner is the Workload that stands for the job.
    Variant,
}

/// A running job, for what its Workload does not tell, and for jobs that have none.
#[derive(Clone, Debug, Default)]
pub struct Job {
    pub id: JobName,
    pub namespace: String,
    /// The LocalQueue that its label names.
    pub queue: Option<String>,
    /// The object that controls it, as a JobSet controls its Jobs.
    pub parent: Option<JobName>,
    /// Whether it is a pod that Kueue manages for a Deployment, a StatefulSet or a LeaderWorkerSet.
    pub is_managed_for_parent: bool,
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

impl JobName {
    pub fn is_pod(&self) -> bool {
        self.group.is_empty() && &*self.kind == "Pod"
    }
}

impl Workload {
    pub fn namespace(&self) -> &str {
        &self.local_queue.0
    }

    pub fn full_name(&self) -> FullName<'_> {
        (self.namespace(), &self.name)
    }

    /// Its job's name for a message, as `ml/JobSet llama-70b`, or as `ml/name` if no job owns it.
    pub fn job_name(&self) -> String {
        match &self.owner {
            Some(owner) => format!("{}/{} {}", self.namespace(), owner.kind, owner.name),
            None => format!("{}/{}", self.namespace(), self.name),
        }
    }

    pub fn running_since(&self) -> Option<Time> {
        self.reservation.as_ref().filter(|reservation| !reservation.is_evicted)?.admitted
    }

    pub fn is_running(&self) -> bool {
        self.running_since().is_some()
    }

    /// Whether it was deactivated and has given back its quota.
    pub fn is_parked(&self) -> bool {
        matches!(self.standing, Standing::Deactivated(_)) && self.reservation.is_none()
    }

    /// Whether its job is a pod or a group of pods, which exist before it is admitted.
    pub fn is_of_pods(&self) -> bool {
        self.owner.as_ref().is_some_and(JobName::is_pod)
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
