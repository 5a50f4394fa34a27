//! A compact record of a job itself, for what its Workload does not tell, and for jobs that have none.

use std::sync::Arc;

use serde::Deserialize;

use super::amount::{self, Amounts};
use super::pod_set::{PodSet, Template};
use super::workload::{Owner, Time};
use crate::cluster::Kind;
use crate::snapshot::recorder::{Condition, Metadata, group_of, time};

#[derive(Clone, Debug)]
pub struct Job {
    pub id: Owner,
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
    pub requests: Box<[(String, amount::Amount)]>,
}

/// A job of any framework, as the API serves it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Served {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    suspend: Option<bool>,
    run_policy: RunPolicy,
    parallelism: Option<u32>,
    completions: Option<u32>,
    template: Template,
    replicated_jobs: Vec<ReplicatedJob>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RunPolicy {
    suspend: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ReplicatedJob {
    replicas: Option<u32>,
    template: Served,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    conditions: Option<Vec<Condition>>,
    ready: Option<u32>,
    succeeded: u32,
    replicated_jobs_status: Vec<Status>,
    /// A RayJob's.
    job_deployment_status: String,
    /// An AppWrapper's.
    phase: String,
}

const ENDS: [&str; 4] = ["Complete", "Completed", "Succeeded", "Failed"];

impl Job {
    /// Nothing for a job that is suspended or has ended.
    pub fn running(kind: &Kind, served: Served) -> Option<Self> {
        let Served { metadata, spec, status } = served;
        let holding = status.conditions.iter().flatten().filter(|condition| condition.status == "True");
        let mut states = holding.map(|condition| &condition.kind).chain([&status.job_deployment_status, &status.phase]);
        let is_suspended = spec.suspend.or(spec.run_policy.suspend) == Some(true);
        if is_suspended || metadata.deletion_timestamp.is_some() || states.any(|state| ENDS.contains(&state.as_str())) {
            return None;
        }
        let parent = metadata.owner_references.iter().find(|owner| owner.controller);
        Some(Self {
            parent: parent.map(|owner| (group_of(&owner.api_version).to_owned(), owner.kind.clone())),
            id: Owner { group: kind.group().into(), kind: Arc::from(&*kind.name), name: metadata.name.into() },
            namespace: metadata.namespace,
            queue: metadata.labels.queue,
            created: time(metadata.creation_timestamp.as_deref()),
            is_copy: metadata.labels.origin.is_some(),
            is_unready: match kind.name.as_str() {
                "Job" => {
                    status.ready() < spec.parallelism.unwrap_or(1).min(spec.completions.unwrap_or(u32::MAX)).into()
                }
                "JobSet" => {
                    let wanted = spec.replicated_jobs.iter().map(|job| u64::from(job.replicas.unwrap_or(1)));
                    status.replicated_jobs_status.iter().map(Status::ready).sum::<u64>() < wanted.sum()
                }
                _ => false,
            },
            requests: spec.requests(1).into_iter().collect(),
        })
    }
}

impl Status {
    fn ready(&self) -> u64 {
        u64::from(self.ready.unwrap_or_default()) + u64::from(self.succeeded)
    }
}

impl Spec {
    fn requests(self, replicas: u32) -> Amounts {
        let pods = self.parallelism.unwrap_or(1).saturating_mul(replicas);
        let mut total: Amounts = PodSet::new(self.template, pods).total().collect();
        for job in self.replicated_jobs {
            amount::add(&mut total, job.template.spec.requests(job.replicas.unwrap_or(1)));
        }
        total
    }
}
