//! The answer, in the shape of its JSON.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use serde_json::Value as Json;

use crate::inspect::Exit;
use crate::scheduler::workload::{FullName, Workload};

#[derive(Serialize)]
pub struct Explanation {
    pub(super) format: u32,
    pub(super) state: JobState,
    /// False if something that the answer rests on was not read, or is outside the model.
    pub(super) certain: bool,
    pub(super) job: JobRef,
    pub(super) summary: String,
    pub(super) clusters: Vec<ClusterAnswer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) evicted: Option<Eviction>,
    pub(super) notes: Vec<String>,
    pub(super) unread: Vec<String>,
    pub(super) conclusion: String,
    pub(super) remedies: Vec<Remedy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    Running,
    Waiting,
    Finished,
    WouldStart,
    WouldWait,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    NoLocalQueue,
    NoPriorityClass,
    NotManaged,
    NamespaceNotSelected,
    QueueInactive,
    QueueHeld,
    OutsideLimitRange,
    ResourceNotCovered,
    NoFlavorMatches,
    ExceedsMaximum,
    QuotaInUse,
    BehindHead,
    AdmissionBlocked,
    AdmissionCheck,
    NoWorker,
    Backoff,
    Deactivated,
    Gated,
    PodsPending,
    Fits,
    Preempts,
    Admitted,
    Finished,
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct JobRef {
    pub namespace: String,
    pub name: String,
    /// `Workload` for one that no job owns.
    pub kind: String,
    /// Where it was submitted.
    pub cluster: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub workload: String,
    #[serde(skip)]
    pub holds_quota: bool,
}

#[derive(Serialize)]
pub struct ClusterAnswer {
    pub name: String,
    #[serde(flatten)]
    pub finding: Finding,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kueue_message: Option<String>,
}

/// What one cluster does with the job.
#[derive(Serialize)]
pub struct Finding {
    pub reason: Reason,
    pub message: String,
    /// The jobs that stand in the way, or would be preempted.
    pub jobs: Vec<JobRef>,
    /// The jobs that others preempt afterwards. This job's victims go back in line, and may preempt in their turn.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub preempted_in_turn: Vec<JobRef>,
    /// The ClusterQueue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
    /// Its place in that queue's line, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<usize>,
    #[serde(skip)]
    pub passage: Passage,
    #[serde(skip)]
    pub is_sure: bool,
    /// Any one of these would remove the cause.
    #[serde(skip)]
    pub fixes: Vec<Step>,
    /// On a manager, the other jobs that get quota meanwhile and go on to the workers.
    #[serde(skip)]
    pub dispatched: Vec<Workload>,
}

/// Whether the job gets past a cluster's admission.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passage {
    Stopped,
    /// It depends on the order in which Kueue sees things.
    Sometimes,
    Always,
}

#[derive(Serialize)]
pub struct Eviction {
    /// When it was evicted. Unset once it runs again, since Kueue then keeps only `before`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<String>,
    /// Kueue's own, such as `Preempted`.
    pub reason: String,
    pub count: u64,
    /// The job that preempted it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<JobRef>,
    pub message: String,
    pub kueue_message: String,
}

/// One way to make the job start.
#[derive(Serialize)]
pub struct Remedy {
    pub message: String,
    /// Whether the model starts the job after these steps, and has read all that it needs.
    pub certain: bool,
    /// Where the job then starts.
    pub cluster: String,
    /// In the order in which to make them.
    pub steps: Vec<Step>,
    pub preempts: Vec<JobRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Step {
    #[serde(flatten)]
    pub action: Action,
    /// A clause that follows "It starts".
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Action {
    /// All of these finish, or are deleted.
    JobsEnd {
        jobs: Vec<JobRef>,
    },
    /// A JSON patch.
    Patch {
        cluster: String,
        kind: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        namespace: Option<String>,
        name: String,
        patch: Vec<Json>,
    },
    Resubmit(Resubmission),
    Wait {
        until: String,
    },
    /// A step that only its message describes.
    Other,
}

/// What differs when a job is submitted again.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Resubmission {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub local_queue: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Json>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: BTreeMap<String, String>,
}

impl Explanation {
    pub fn exit(&self) -> Exit {
        match self.state {
            JobState::Running | JobState::Finished | JobState::WouldStart => Exit::Yes,
            JobState::WouldWait if self.is_unknown() => Exit::Unknown,
            JobState::Waiting | JobState::WouldWait => Exit::No,
        }
    }

    /// Whether a cluster of which nothing is known might start a job that the others would not.
    pub(super) fn is_unknown(&self) -> bool {
        !self.certain && self.clusters.iter().any(|row| row.finding.reason == Reason::Unknown)
    }
}

impl Reason {
    pub fn is_after_admission(self) -> bool {
        matches!(self, Self::Admitted | Self::Finished | Self::PodsPending | Self::NotManaged)
    }

    /// Whether it stands until somebody corrects something. A hold is taken to be lifted in time.
    pub fn is_lasting(self) -> bool {
        matches!(
            self,
            Self::NoLocalQueue
                | Self::NotManaged
                | Self::NamespaceNotSelected
                | Self::QueueInactive
                | Self::OutsideLimitRange
                | Self::ResourceNotCovered
                | Self::NoFlavorMatches
                | Self::ExceedsMaximum
                | Self::NoWorker
        )
    }
}

impl JobRef {
    pub fn full_name(&self) -> FullName<'_> {
        (&self.namespace, &self.workload)
    }
}

impl fmt::Display for JobRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl ClusterAnswer {
    /// For a cluster on which Kueue has said nothing of the job.
    pub fn new(name: &str, finding: Finding) -> Self {
        Self { name: name.to_owned(), finding, kueue_message: None }
    }

    pub fn unreadable(name: &str) -> Self {
        Self::new(name, Finding::new(Reason::Unknown, "It could not be read."))
    }
}

impl Finding {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        let (jobs, preempted_in_turn, queue, position, fixes, dispatched) = Default::default();
        let (message, passage, is_sure) = (message.into(), Passage::Stopped, reason != Reason::Unknown);
        Self { reason, message, jobs, preempted_in_turn, queue, position, passage, is_sure, fixes, dispatched }
    }

    pub fn fixed_by(self, step: Step) -> Self {
        Self { fixes: vec![step], ..self }
    }

    /// With a fix that is only words, and that the model cannot make.
    pub fn until(self, clause: impl Into<String>) -> Self {
        self.fixed_by(Step::other(clause))
    }

    pub fn passing(self) -> Self {
        Self { passage: Passage::Always, ..self }
    }
}

impl Step {
    pub fn other(clause: impl Into<String>) -> Self {
        Self { action: Action::Other, message: clause.into() }
    }

    pub fn ending(&self) -> Option<&[JobRef]> {
        match &self.action {
            Action::JobsEnd { jobs } => Some(jobs),
            _ => None,
        }
    }
}
