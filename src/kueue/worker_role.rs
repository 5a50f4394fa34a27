//! The ClusterRole that a MultiKueue manager uses on each worker: the least that its frameworks need.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use super::config::Config;
use super::frameworks;
use super::lifecycle::{GROUP, QUOTA_AUTOMATION};

pub const NAME: &str = "kueue-multikueue-worker";

/// What the name of the Secret with the manager's token begins with.
pub const TOKEN: &str = "kueue-multikueue-worker-token";

const READ: &[&str] = &["get", "list", "watch"];
const DISPATCH: &[&str] = &["create", "delete", "get", "list", "watch"];
const DISPATCH_AND_EDIT: &[&str] = &["create", "delete", "get", "list", "patch", "update", "watch"];

/// Frameworks whose copy on a worker the manager edits while a gate is on.
const EDITED: &[(&str, &str)] = &[
    (frameworks::BATCH_JOB, "ElasticJobsViaWorkloadSlices"),
    ("ray.io/raycluster", "ElasticJobsViaWorkloadSlices"),
    ("ray.io/rayservice", "MultiKueueRemoteSpecSync"),
];

pub fn for_manager(manager: &Config) -> Json {
    let mut rules: BTreeMap<(&str, String), &[&str]> = BTreeMap::new();
    rules.insert((GROUP, "workloads".to_owned()), DISPATCH_AND_EDIT);
    rules.insert((GROUP, "workloads/status".to_owned()), &["get", "patch", "update"]);
    if manager.gate(QUOTA_AUTOMATION) {
        rules.extend(["clusterqueues", "localqueues"].map(|resource| ((GROUP, resource.to_owned()), READ)));
    }
    // The manager then follows a RayJob's size in the RayCluster that KubeRay makes for it.
    if manager.gate("MultiKueueRayInTreeAutoscaling") && manager.manages("ray.io/rayjob") {
        rules.insert(("ray.io", "rayclusters".to_owned()), READ);
    }
    let built_in = manager.dispatched_frameworks().map(|framework| {
        let is_edited = EDITED.iter().any(|(name, gate)| *name == framework.name && manager.gate(gate));
        (framework.kind, if is_edited { DISPATCH_AND_EDIT } else { DISPATCH })
    });
    for (kind, verbs) in built_in.chain(manager.dispatched_external_kinds().into_iter().map(|kind| (kind, DISPATCH))) {
        let Some((group, plural)) = frameworks::resource(kind) else { continue };
        if plural != "pods" {
            rules.insert((group, format!("{plural}/status")), &["get"]);
        }
        rules.insert((group, plural), verbs);
    }
    let rule = |((group, resource), verbs)| json!({"apiGroups": [group], "resources": [resource], "verbs": verbs});
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": NAME},
        "rules": rules.into_iter().map(rule).collect::<Vec<_>>(),
    })
}
