//! Decodes Workloads into compact records. Records share whatever they have in common, so that a cluster's worth fits
//! in memory.

use std::collections::{BTreeMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::scheduler::amount::{self, Amount, FlavorResource};
use crate::scheduler::pod_set::{self, PodSet, ResourceList, Template};
use crate::scheduler::workload::{Owner, Pods, Reservation, Time, Workload};

/// A Workload as the API serves it, at v1beta1 or v1beta2.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Served {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    uid: String,
    pub creation_timestamp: Option<String>,
    pub deletion_timestamp: Option<String>,
    pub labels: Labels,
    annotations: Annotations,
    pub owner_references: Vec<OwnerReference>,
}

#[derive(Default, Deserialize)]
pub struct Labels {
    #[serde(rename = "kueue.x-k8s.io/multikueue-origin")]
    pub origin: Option<IgnoredAny>,
    #[serde(rename = "kueue.x-k8s.io/queue-name")]
    pub queue: Option<String>,
}

#[derive(Default, Deserialize)]
struct Annotations {
    /// As `group/version, Kind=kind`. With the name, it is the job of a Workload that several objects own.
    #[serde(rename = "kueue.x-k8s.io/job-owner-gvk")]
    owner_kind: Option<String>,
    #[serde(rename = "kueue.x-k8s.io/job-owner-name")]
    owner_name: Option<String>,
    #[serde(rename = "kueue.x-k8s.io/is-group-workload")]
    pod_group: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerReference {
    pub api_version: String,
    pub kind: String,
    name: String,
    pub controller: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    queue_name: String,
    active: Option<bool>,
    priority: i32,
    priority_class_ref: ClassReference,
    priority_class_name: String,
    priority_class_source: String,
    pod_sets: Vec<ServedPodSet>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClassReference {
    kind: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ServedPodSet {
    name: String,
    count: Option<u32>,
    min_count: Option<u32>,
    template: Template,
    topology_request: TopologyRequest,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TopologyRequest {
    required: Option<IgnoredAny>,
    preferred: Option<IgnoredAny>,
    unconstrained: Option<IgnoredAny>,
    pod_set_slice_required_topology: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    conditions: Vec<Condition>,
    admission: Option<Admission>,
    admission_checks: Vec<ForName>,
    reclaimable_pods: Vec<ForName>,
    resource_requests: Vec<ForName>,
    cluster_name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    reason: String,
    last_transition_time: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Admission {
    cluster_queue: String,
    pod_set_assignments: Vec<Assignment>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Assignment {
    name: String,
    count: Option<u32>,
    flavors: BTreeMap<String, String>,
    resource_usage: ResourceList,
}

/// An entry of one of the status's lists, for the check or pod set of that name.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ForName {
    name: String,
    count: u32,
    resources: ResourceList,
}

pub fn time(text: Option<&str>) -> Time {
    text.and_then(|text| text.parse::<jiff::Timestamp>().ok()).map_or(0, jiff::Timestamp::as_second)
}

pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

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
    /// Nothing for a Workload that has finished, or that is deactivated and holds no quota.
    pub fn record(&mut self, served: Served) -> Option<Workload> {
        let Served { metadata, mut spec, status } = served;
        if status.since("Finished").is_some() || (spec.active == Some(false) && status.admission.is_none()) {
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
            usage: share(&mut self.usages, status.usage(admission, &spec)),
            since: status.since("QuotaReserved").unwrap_or_default(),
            admitted: status.since("Admitted"),
            is_evicted: status.since("Evicted").is_some(),
        });
        let pod_sets: Vec<_> = spec.pod_sets.drain(..).map(|served| status.pod_set(served)).collect();
        let checks: Vec<_> = status.admission_checks.iter().map(|check| check.name.clone()).collect();
        Some(Workload {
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
            pods: status.pods(),
            name: metadata.name.into(),
            uid: metadata.uid.into(),
        })
    }

    fn name(&mut self, name: &str) -> Arc<str> {
        share(&mut self.names, name)
    }

    fn owner(&mut self, metadata: &Metadata) -> Option<Owner> {
        let Metadata { annotations, owner_references: owners, .. } = metadata;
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
        Some(Owner { group: self.name(group_of(api_version)), kind: self.name(kind), name: name.as_str().into() })
    }
}

impl Status {
    fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }

    /// Since when a condition has been true.
    fn since(&self, kind: &str) -> Option<Time> {
        let condition = self.condition(kind).filter(|condition| condition.status == "True")?;
        Some(time(condition.last_transition_time.as_deref()))
    }

    fn pods(&self) -> Pods {
        match self.condition("PodsReady") {
            None => Pods::Unreported,
            Some(ready) if ready.status == "True" => Pods::Ready,
            Some(ready) if ready.reason == "WaitForRecovery" => {
                Pods::RecoveringSince(time(ready.last_transition_time.as_deref()))
            }
            Some(_) => Pods::Starting,
        }
    }

    /// The pods of a set that have not finished yet.
    fn pods_left(&self, pod_set: &ServedPodSet) -> u32 {
        let done = self.reclaimable_pods.iter().find(|done| done.name == pod_set.name);
        pod_set.count.unwrap_or(1).saturating_sub(done.map_or(0, |done| done.count))
    }

    fn pod_set(&self, served: ServedPodSet) -> PodSet {
        let count = self.pods_left(&served);
        let recorded = self.resource_requests.iter().find(|requests| requests.name == served.name);
        let TopologyRequest { required, preferred, unconstrained, pod_set_slice_required_topology: slices } =
            served.topology_request;
        let mut pod_set = PodSet::new(served.template, count);
        pod_set.min_count = served.min_count.map_or(count, |least| least.min(count));
        pod_set.recorded = recorded.map(|requests| pod_set::amounts(&requests.resources).collect());
        pod_set.wants_topology = required.or(preferred).or(unconstrained).or(slices).is_some();
        pod_set
    }

    /// Kueue takes back the quota of pods that have finished.
    fn usage(&self, admission: &Admission, spec: &Spec) -> Vec<(FlavorResource, Amount)> {
        let mut usage = BTreeMap::new();
        for assignment in &admission.pod_set_assignments {
            let pod_set = spec.pod_sets.iter().find(|pod_set| pod_set.name == assignment.name);
            let admitted = assignment.count.or(pod_set.and_then(|pod_set| pod_set.count)).unwrap_or(1).max(1);
            let left = pod_set.map_or(admitted, |pod_set| self.pods_left(pod_set).min(admitted));
            let held = pod_set::amounts(&assignment.resource_usage).filter_map(|(resource, amount)| {
                let held = FlavorResource::new(assignment.flavors.get(&resource)?, &resource);
                Some((held, amount * Amount::from(left) / Amount::from(admitted)))
            });
            amount::add(&mut usage, held);
        }
        usage.into_iter().collect()
    }
}
