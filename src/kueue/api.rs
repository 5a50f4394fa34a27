//! The one reader of a queue's spec, of a Workload and of a job, at v1beta1 or v1beta2. What is absent has its default.

pub mod job;
pub mod pod;
pub mod queue;
pub mod workload;

use serde::Deserialize;
use serde::de::IgnoredAny;

/// Seconds since the Unix epoch.
pub type Time = i64;

/// A Workload or a job. A reader that needs no spec gives [`IgnoredAny`] for it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct JobObject<Spec: Default, Status: Default> {
    pub metadata: JobMetadata,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct JobMetadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub creation_timestamp: Option<String>,
    pub deletion_timestamp: Option<String>,
    pub labels: KueueLabels,
    pub annotations: KueueAnnotations,
    pub owner_references: Vec<ObjectReference>,
}

#[derive(Default, Deserialize)]
pub struct KueueLabels {
    #[serde(rename = "kueue.x-k8s.io/multikueue-origin")]
    pub origin: Option<IgnoredAny>,
    #[serde(rename = "kueue.x-k8s.io/queue-name")]
    pub queue: Option<String>,
}

#[derive(Default, Deserialize)]
pub struct KueueAnnotations {
    /// As `group/version, Kind=kind`. With the name, it is the job of a Workload that several objects own.
    #[serde(rename = "kueue.x-k8s.io/job-owner-gvk")]
    pub owner_kind: Option<String>,
    #[serde(rename = "kueue.x-k8s.io/job-owner-name")]
    pub owner_name: Option<String>,
    #[serde(rename = "kueue.x-k8s.io/is-group-workload")]
    pub pod_group: Option<IgnoredAny>,
    #[serde(rename = "kueue.x-k8s.io/admission-gated-by")]
    pub gated_by: Option<String>,
    #[serde(rename = "kueue.x-k8s.io/elastic-job")]
    pub elastic: Option<String>,
    /// As `namespace/name`, on the Workload with which an elastic job asks to grow.
    #[serde(rename = "kueue.x-k8s.io/workload-slice-replacement-for")]
    pub replaces: Option<String>,
    #[serde(rename = "kueue.x-k8s.io/workload-allowed-resource-flavors")]
    pub allowed_flavors: Option<IgnoredAny>,
    #[serde(rename = "kueue.x-k8s.io/priority-boost")]
    pub priority_boost: Option<IgnoredAny>,
    /// On a pod that Kueue manages for a Deployment, a StatefulSet or a LeaderWorkerSet.
    #[serde(rename = "kueue.x-k8s.io/pod-suspending-parent")]
    pub suspending_parent: Option<IgnoredAny>,
}

/// An object's owner, or a Workload's priority class.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub controller: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub last_transition_time: Option<String>,
}

pub fn time(text: Option<&str>) -> Time {
    text.and_then(|text| text.parse::<jiff::Timestamp>().ok()).map_or(0, jiff::Timestamp::as_second)
}
