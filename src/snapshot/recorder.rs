//! Makes compact records of Workloads and jobs. They share what they have in common, so that a cluster's worth fits
//! in memory.

use std::collections::{BTreeMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use crate::cluster::{Kind, group_of};
use crate::kueue::api::job::{JobSpec, JobStatus};
use crate::kueue::api::workload::{PodSetSpec, WorkloadObject, WorkloadSpec, WorkloadStatus};
use crate::kueue::api::{JobMetadata, JobObject, time};
use crate::kueue::lifecycle::GROUP;
use crate::scheduler::amount::{self, Amount, Amounts, FlavorResource};
use crate::scheduler::pod_set::PodSet;
use crate::scheduler::workload::{Job, JobName, Pods, Reservation, Standing, Workload};

/// Makes records, and keeps one copy of each value that they share.
#[derive(Default)]
pub struct Recorder {
    names: HashSet<Arc<str>>,
    pod_sets: HashSet<Arc<[PodSet]>>,
    usages: HashSet<Arc<[(FlavorResource, Amount)]>>,
    checks: HashSet<Arc<[String]>>,
}

fn share<T: ?Sized + Eq + Hash>(known: &mut HashSet<Arc<T>>, value: impl Into<Arc<T>>) -> Arc<T> {
    let value = value.into();
    known.get(&value).cloned().unwrap_or_else(|| {
        known.insert(value.clone());
        value
    })
}

impl Recorder {
    /// Nothing for a Workload that has finished, or that somebody has deactivated and that holds no quota.
    ///
    /// Under concurrent admission the job's own Workload stands for its variants, and shows the quota of the one that
    /// is admitted. So a variant is recorded only while it holds quota and awaits a check.
    pub fn record(&mut self, JobObject { metadata, mut spec, status }: WorkloadObject) -> Option<Workload> {
        let standing = standing(&metadata, &spec, &status);
        let matters = match standing {
            Standing::Variant => status.admission.is_some() && status.since("Admitted").is_none(),
            Standing::Deactivated(None) => status.admission.is_some(),
            _ => true,
        };
        if !matters || status.since("Finished").is_some() {
            return None;
        }
        let class = match (spec.priority_class_ref.kind.as_str(), spec.priority_class_source.as_str()) {
            ("WorkloadPriorityClass", _) => Some(&spec.priority_class_ref.name),
            (_, "kueue.x-k8s.io/workloadpriorityclass") => Some(&spec.priority_class_name),
            _ => None,
        };
        let priority_class = class.map(|name| self.name(name));
        let reservation = status.admission.as_ref().map(|admission| Reservation {
            queue: self.name(&admission.cluster_queue),
            usage: share(&mut self.usages, usage(&status, &spec)),
            since: status.since("QuotaReserved").unwrap_or_default(),
            admitted: status.since("Admitted"),
            is_evicted: status.since("Evicted").is_some(),
        });
        let pod_sets: Vec<_> = spec.pod_sets.drain(..).map(|served| pod_set(&status, served)).collect();
        let checks: Vec<_> = status.admission_checks.iter().map(|check| check.name.clone()).collect();
        let notes = &metadata.annotations;
        let unrepresented = [
            (
                pod_sets.iter().any(|it| it.has_claims && it.recorded.is_none()),
                "it claims devices that Kueue has not counted yet",
            ),
            (notes.priority_boost.is_some(), "it has a priority boost"),
            (notes.allowed_flavors.is_some() && standing != Standing::Variant, "it names the flavors that it allows"),
        ];
        Some(Workload {
            standing,
            is_elastic: notes.elastic.as_deref() == Some("true"),
            replaces: notes.replaces.as_ref().and_then(|old| Some(old.split_once('/')?.1.into())),
            unrepresented: unrepresented.into_iter().find_map(|(holds, clause)| holds.then_some(clause)),
            local_queue: (self.name(&metadata.namespace), self.name(&spec.queue_name)),
            owner: self.owner(&metadata),
            created: time(metadata.creation_timestamp.as_deref()),
            priority: spec.priority,
            priority_class,
            pod_sets: share(&mut self.pod_sets, pod_sets),
            reservation,
            checks: share(&mut self.checks, checks),
            dispatched_to: status.cluster_name.as_deref().filter(|name| !name.is_empty()).map(|name| self.name(name)),
            is_copy: metadata.labels.origin.is_some(),
            pods: pods(&status),
            name: metadata.name.into(),
            uid: metadata.uid.into(),
        })
    }

    fn name(&mut self, name: &str) -> Arc<str> {
        share(&mut self.names, name)
    }

    fn owner(&mut self, metadata: &JobMetadata) -> Option<JobName> {
        let JobMetadata { annotations, owner_references: owners, .. } = metadata;
        let annotated = annotations.owner_kind.as_ref().and_then(|kind| kind.split_once(", Kind="));
        let (api_version, kind, name) = match (annotated, &annotations.owner_name) {
            (Some((api_version, kind)), Some(name)) => (api_version, kind, name),
            _ => {
                let owner = owners.iter().min_by_key(|owner| (!owner.controller, owner.kind == "Pod"))?;
                // The Workload of a group of pods bears the group's name.
                let is_group = owner.kind == "Pod" && annotations.pod_group.is_some();
                (&*owner.api_version, &*owner.kind, if is_group { &metadata.name } else { &owner.name })
            }
        };
        Some(JobName { group: self.name(group_of(api_version)), kind: self.name(kind), name: name.as_str().into() })
    }
}

fn standing(metadata: &JobMetadata, spec: &WorkloadSpec, status: &WorkloadStatus) -> Standing {
    let mut owners = metadata.owner_references.iter();
    if owners.any(|owner| owner.kind == "Workload" && group_of(&owner.api_version) == GROUP) {
        Standing::Variant
    } else if spec.active == Some(false) {
        let by_kueue = status.condition("Evicted", "True").filter(|it| it.reason.starts_with("DeactivatedDueTo"));
        Standing::Deactivated(by_kueue.map(|evicted| time(evicted.last_transition_time.as_deref())))
    } else if status.condition("QuotaReserved", "False").is_some_and(|condition| condition.reason == "OnHold") {
        Standing::OnHold
    } else if status.since("WaitingForReplacementPods").is_some() {
        Standing::AwaitsPods
    } else if metadata.annotations.gated_by.as_ref().is_some_and(|gates| !gates.is_empty()) {
        Standing::Gated
    } else {
        Standing::InLine
    }
}

fn pods(status: &WorkloadStatus) -> Pods {
    match status.conditions.iter().find(|condition| condition.r#type == "PodsReady") {
        None => Pods::Unreported,
        Some(ready) if ready.status == "True" => Pods::Ready,
        Some(ready) if ready.reason == "WaitForRecovery" => {
            Pods::RecoveringSince(time(ready.last_transition_time.as_deref()))
        }
        Some(_) => Pods::Starting,
    }
}

/// The pods of a set that have not finished yet.
fn pods_left(status: &WorkloadStatus, pod_set: &PodSetSpec) -> u32 {
    let done = status.reclaimable_pods.iter().find(|done| done.name == pod_set.name);
    pod_set.count.unwrap_or(1).saturating_sub(done.map_or(0, |done| done.count))
}

fn pod_set(status: &WorkloadStatus, served: PodSetSpec) -> PodSet {
    let count = pods_left(status, &served);
    let recorded = status.resource_requests.iter().find(|requests| requests.name == served.name);
    let mut pod_set = PodSet::new(served.template.spec, count);
    pod_set.min_count = served.min_count.map_or(count, |least| least.min(count));
    pod_set.recorded = recorded.map(|requests| amount::all(&requests.resources).collect());
    pod_set.is_partial = served.min_count.is_some();
    pod_set.is_sliced = served.topology_request.is_sliced();
    pod_set.group.clone_from(&served.topology_request.pod_set_group_name);
    pod_set.topology = served.topology_request.levels();
    // A job that was admitted at once has no such record, and only its admission shows its devices.
    let mut assignments = status.admission.iter().flat_map(|admission| &admission.pod_set_assignments);
    if let (true, None, Some(held)) = (pod_set.has_claims, recorded, assignments.find(|it| it.name == served.name)) {
        let admitted = Amount::from(held.count.unwrap_or(count).max(1));
        let held = amount::all(&held.resource_usage).filter(|(resource, _)| resource != "pods");
        pod_set.recorded = Some(held.map(|(resource, all)| (resource, all * Amount::from(count) / admitted)).collect());
    }
    pod_set
}

/// Kueue takes back the quota of pods that have finished.
fn usage(status: &WorkloadStatus, spec: &WorkloadSpec) -> Vec<(FlavorResource, Amount)> {
    let mut usage = BTreeMap::new();
    for assignment in status.admission.iter().flat_map(|admission| &admission.pod_set_assignments) {
        let pod_set = spec.pod_sets.iter().find(|pod_set| pod_set.name == assignment.name);
        let admitted = assignment.count.or(pod_set.and_then(|pod_set| pod_set.count)).unwrap_or(1).max(1);
        let left = pod_set.map_or(admitted, |pod_set| pods_left(status, pod_set).min(admitted));
        let held = amount::all(&assignment.resource_usage).filter_map(|(resource, amount)| {
            let held = FlavorResource::new(assignment.flavors.get(&resource)?, &resource);
            Some((held, amount * Amount::from(left) / Amount::from(admitted)))
        });
        amount::add(&mut usage, held);
    }
    usage.into_iter().collect()
}

/// Nothing for a job that is suspended or has ended.
pub fn running_job(kind: &Kind, JobObject { metadata, spec, status }: JobObject<JobSpec, JobStatus>) -> Option<Job> {
    if spec.is_suspended() || metadata.deletion_timestamp.is_some() || status.has_ended() {
        return None;
    }
    let parent = metadata.owner_references.iter().find(|owner| owner.controller);
    Some(Job {
        parent: parent.map(|owner| JobName {
            group: group_of(&owner.api_version).into(),
            kind: Arc::from(&*owner.kind),
            name: Box::from(&*owner.name),
        }),
        is_managed_for_parent: metadata.annotations.suspending_parent.is_some(),
        id: JobName { group: kind.group().into(), kind: Arc::from(&*kind.name), name: metadata.name.into() },
        namespace: metadata.namespace,
        queue: metadata.labels.queue,
        created: time(metadata.creation_timestamp.as_deref()),
        is_copy: metadata.labels.origin.is_some(),
        is_unready: status.is_unready(&kind.name, &spec),
        requests: job_requests(spec, 1).into_iter().collect(),
    })
}

fn job_requests(spec: JobSpec, replicas: u32) -> Amounts {
    let pods = spec.parallelism.unwrap_or(1).saturating_mul(replicas);
    let mut total = PodSet::new(spec.template.spec, pods).total();
    for job in spec.replicated_jobs {
        amount::add(&mut total, job_requests(job.template.spec, job.replicas.unwrap_or(1)));
    }
    total
}
