//! What a pod asks for, and where it may run. Nothing else of a pod is ever decoded.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value as Json;

use crate::kueue::selector::Requirement;
use crate::kueue::tolerations::Toleration;

pub type ResourceList = BTreeMap<String, Json>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PodTemplate {
    pub spec: PodSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub containers: Option<Vec<Container>>,
    pub init_containers: Vec<Container>,
    pub resources: PodResources,
    pub overhead: ResourceList,
    pub node_selector: BTreeMap<String, String>,
    affinity: Json,
    pub tolerations: Vec<Toleration>,
    pub resource_claims: Vec<IgnoredAny>,
    pub priority_class_name: String,
    pub runtime_class_name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub resources: PodResources,
    pub restart_policy: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PodResources {
    pub requests: ResourceList,
    pub limits: ResourceList,
}

#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelectorTerm {
    pub match_expressions: Vec<Requirement>,
}

impl PodSpec {
    pub fn required_terms(&self) -> Vec<NodeSelectorTerm> {
        let required = &self.affinity["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        Vec::deserialize(&required["nodeSelectorTerms"]).unwrap_or_default()
    }
}
