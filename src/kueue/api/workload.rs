//! A Workload.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value as Json;

use super::pod::{PodTemplate, ResourceList};
use super::{Condition, JobObject, ObjectReference, Time, time};

/// The one field by which Workloads can be selected, from Kueue 0.18 on. It is empty on those that hold no quota.
pub const QUEUE_FIELD: &str = "status.admission.clusterQueue";

pub type WorkloadObject<Spec = WorkloadSpec> = JobObject<Spec, WorkloadStatus>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadSpec {
    pub queue_name: String,
    pub active: Option<bool>,
    pub priority: i32,
    pub priority_class_ref: ObjectReference,
    pub priority_class_name: String,
    pub priority_class_source: String,
    pub pod_sets: Vec<PodSetSpec>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSetSpec {
    pub name: String,
    pub count: Option<u32>,
    pub min_count: Option<u32>,
    pub template: PodTemplate,
    pub topology_request: TopologyRequest,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TopologyRequest {
    required: Option<String>,
    preferred: Option<String>,
    unconstrained: Option<IgnoredAny>,
    pod_set_slice_required_topology: Option<String>,
    pod_set_slice_size: Option<IgnoredAny>,
    podset_slice_required_topology_constraints: Vec<Json>,
    pub pod_set_group_name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadStatus {
    pub conditions: Vec<Condition>,
    pub admission: Option<AdmissionStatus>,
    pub admission_checks: Vec<ForName>,
    pub reclaimable_pods: Vec<ForName>,
    pub resource_requests: Vec<ForName>,
    pub cluster_name: Option<String>,
    pub scheduling_stats: SchedulingStats,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AdmissionStatus {
    pub cluster_queue: String,
    pub pod_set_assignments: Vec<PodSetAssignment>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSetAssignment {
    pub name: String,
    pub count: Option<u32>,
    pub flavors: BTreeMap<String, String>,
    pub resource_usage: ResourceList,
}

/// An entry of one of the status's lists, for the check or pod set of that name.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ForName {
    pub name: String,
    pub count: u32,
    pub resources: ResourceList,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SchedulingStats {
    pub evictions: Vec<Evictions>,
}

/// How often a Workload has been evicted for one cause. It outlasts the condition `Evicted`.
#[derive(Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct Evictions {
    pub reason: String,
    pub underlying_cause: String,
    pub count: u64,
}

impl TopologyRequest {
    /// Whether it asks for its pods to be placed in slices.
    pub fn is_sliced(&self) -> bool {
        self.pod_set_slice_required_topology.is_some()
            || self.pod_set_slice_size.is_some()
            || !self.podset_slice_required_topology_constraints.is_empty()
    }

    /// The levels that it names. Nothing if it does not ask for a topology.
    pub fn levels(self) -> Option<Box<[String]>> {
        let layers = self.podset_slice_required_topology_constraints.iter().filter_map(|it| it["topology"].as_str());
        let named = self.required.or(self.preferred).into_iter().chain(self.pod_set_slice_required_topology);
        let levels: Box<[_]> = named.chain(layers.map(str::to_owned)).collect();
        (!levels.is_empty() || self.unconstrained.or(self.pod_set_slice_size).is_some()).then_some(levels)
    }
}

impl WorkloadStatus {
    /// A condition, if it has this status.
    pub fn condition(&self, kind: &str, status: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == kind && condition.status == status)
    }

    /// Since when a condition has been true.
    pub fn since(&self, kind: &str) -> Option<Time> {
        Some(time(self.condition(kind, "True")?.last_transition_time.as_deref()))
    }
}
