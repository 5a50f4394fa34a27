//! A ProvisioningRequestConfig, and which of the requests made under another one it lets stand.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::pod_set::PodSet;
use super::workload::Workload;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ProvisioningConfig {
    provisioning_class_name: String,
    parameters: BTreeMap<String, String>,
    managed_resources: BTreeSet<String>,
}

impl ProvisioningConfig {
    /// Whether a job that holds quota gets a ProvisioningRequest.
    pub fn provisions(&self, workload: &Workload) -> bool {
        let is_managed = |pod_set: &PodSet| {
            self.managed_resources.is_empty()
                || pod_set.pod.requests().keys().any(|resource| self.managed_resources.contains(resource))
        };
        workload.pod_sets.iter().any(|pod_set| pod_set.count > 0 && is_managed(pod_set))
    }

    /// Kueue deletes a request that lacks the class or one of the parameters. It may have more parameters.
    pub fn accepts_requests_of(&self, other: &Self) -> bool {
        self.provisioning_class_name == other.provisioning_class_name
            && self.parameters.iter().all(|(key, value)| other.parameters.get(key) == Some(value))
    }
}
