//! Conversion between Kueue's v1beta1 and v1beta2.

use serde_json::{Value, json};

use crate::json::Object;

/// Fields that only moved: the kind, the path in v1beta1 and the path in v1beta2.
const MOVED: [(&str, &str, &str); 5] = [
    ("ClusterQueue", "/spec/cohort", "/spec/cohortName"),
    ("LocalQueue", "/status/flavorUsage", "/status/flavorsUsage"),
    ("MultiKueueCluster", "/spec/kubeConfig", "/spec/clusterSource/kubeConfig"),
    ("MultiKueueCluster", "/spec/clusterProfileRef", "/spec/clusterSource/clusterProfileRef"),
    ("Workload", "/spec/priorityClassName", "/spec/priorityClassRef/name"),
];

/// Each source of a Workload's priority in v1beta1, with its group and kind in v1beta2.
const PRIORITY_SOURCES: [(&str, &str, &str); 2] = [
    ("kueue.x-k8s.io/workloadpriorityclass", "kueue.x-k8s.io", "WorkloadPriorityClass"),
    ("scheduling.k8s.io/priorityclass", "scheduling.k8s.io", "PriorityClass"),
];

pub(super) fn convert(mut object: Value, api_version: &str) -> Value {
    if object["apiVersion"] == api_version {
        return object;
    }
    let upward = api_version.ends_with("/v1beta2");
    let kind = object.text("/kind").to_owned();
    for (_, old, new) in MOVED.into_iter().filter(|(of, ..)| *of == kind) {
        let (from, to) = if upward { (old, new) } else { (new, old) };
        if let Some(value) = take(&mut object, from).filter(|value| value != "") {
            put(&mut object, to, value);
        }
    }
    match (kind.as_str(), upward) {
        ("ClusterQueue", true) => upgrade_queue(&mut object),
        ("MultiKueueCluster", false) => drop(take(&mut object, "/spec/clusterSource")),
        ("Workload", true) => {
            let source = take(&mut object, "/spec/priorityClassSource").unwrap_or_default();
            if let Some((_, group, kind)) = PRIORITY_SOURCES.into_iter().find(|(name, ..)| source == *name) {
                put(&mut object, "/spec/priorityClassRef/group", json!(group));
                put(&mut object, "/spec/priorityClassRef/kind", json!(kind));
            }
        }
        ("Workload", false) => {
            let class = take(&mut object, "/spec/priorityClassRef").unwrap_or_default();
            if let Some((source, ..)) = PRIORITY_SOURCES.into_iter().find(|(_, group, _)| class["group"] == *group) {
                put(&mut object, "/spec/priorityClassSource", json!(source));
            }
        }
        _ => {}
    }
    if let Some(groups) = object.pointer_mut("/spec/resourceGroups") {
        super::quantity::canonicalize_groups(groups);
    }
    put(&mut object, "/apiVersion", json!(api_version));
    object
}

/// These changes have no way back: v1beta1 reads the new forms too.
fn upgrade_queue(queue: &mut Value) {
    let checks = take(queue, "/spec/admissionChecks").unwrap_or_default();
    if !checks.items("").is_empty() {
        let rules = checks.items("").iter().map(|name| json!({ "name": name })).collect();
        put(queue, "/spec/admissionChecksStrategy/admissionChecks", rules);
    }
    for field in ["/spec/flavorFungibility/whenCanBorrow", "/spec/flavorFungibility/whenCanPreempt"] {
        if matches!(queue.text(field), "Borrow" | "Preempt") {
            put(queue, field, json!("MayStopSearch"));
        }
    }
}

fn take(object: &mut Value, pointer: &str) -> Option<Value> {
    let (parent, key) = pointer.rsplit_once('/')?;
    object.pointer_mut(parent)?.as_object_mut()?.remove(key)
}

fn put(object: &mut Value, pointer: &str, value: Value) {
    let patch =
        pointer.split('/').skip(1).collect::<Vec<_>>().into_iter().rfold(value, |inner, key| json!({ key: inner }));
    json_patch::merge(object, &patch);
}
