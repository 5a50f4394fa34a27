//! A job of any framework.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::pod::PodTemplate;
use super::{Condition, JobObject};

/// The conditions and phases in which a job of any kind, or a Workload, has ended.
const ENDS: [&str; 5] = ["Finished", "Complete", "Completed", "Succeeded", "Failed"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct JobSpec {
    suspend: Option<bool>,
    /// Kubeflow's jobs keep `suspend` here.
    run_policy: Option<Box<Self>>,
    pub parallelism: Option<u32>,
    completions: Option<u32>,
    pub template: PodTemplate,
    pub replicated_jobs: Vec<ReplicatedJob>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ReplicatedJob {
    pub replicas: Option<u32>,
    pub template: JobObject<JobSpec, IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct JobStatus {
    conditions: Option<Vec<Condition>>,
    ready: Option<u32>,
    succeeded: u32,
    replicated_jobs_status: Vec<JobStatus>,
    /// A RayJob's.
    job_deployment_status: String,
    /// An AppWrapper's.
    phase: String,
}

impl JobSpec {
    pub fn is_suspended(&self) -> bool {
        self.suspend.or(self.run_policy.as_ref().and_then(|policy| policy.suspend)) == Some(true)
    }
}

impl JobStatus {
    pub fn has_ended(&self) -> bool {
        let holding = self.conditions.iter().flatten().filter(|condition| condition.status == "True");
        let mut states = holding.map(|condition| &condition.r#type).chain([&self.job_deployment_status, &self.phase]);
        states.any(|state| ENDS.contains(&state.as_str()))
    }

    /// Whether it shows fewer ready pods than the job needs. Only a Job's and a JobSet's status is understood.
    pub fn is_unready(&self, kind: &str, spec: &JobSpec) -> bool {
        let ready = |status: &Self| u64::from(status.ready.unwrap_or_default()) + u64::from(status.succeeded);
        let replicas = spec.replicated_jobs.iter().map(|job| u64::from(job.replicas.unwrap_or(1)));
        match kind {
            "Job" => ready(self) < spec.parallelism.unwrap_or(1).min(spec.completions.unwrap_or(u32::MAX)).into(),
            "JobSet" => self.replicated_jobs_status.iter().map(ready).sum::<u64>() < replicas.sum(),
            _ => false,
        }
    }
}
