//! Finds the quantities in an object.

use serde_json::Value as Json;

use super::GROUP;
use crate::cluster::group_of;
use crate::syntax::json::Lookup;
use crate::syntax::quantity::Quantity;

/// Places are fields joined by dots, where `*` stands for every item or entry.
const IN_QUEUES: [&str; 4] = [
    "fairSharing.weight",
    "resourceGroups.*.flavors.*.resources.*.nominalQuota",
    "resourceGroups.*.flavors.*.resources.*.borrowingLimit",
    "resourceGroups.*.flavors.*.resources.*.lendingLimit",
];

const IN_PODS: [&str; 3] = ["overhead.*", "volumes.*.emptyDir.sizeLimit", "containers.*.env.*.valueFrom.*.divisor"];

/// What holds `resources` in a pod's spec, the spec itself aside.
const REQUESTERS: [&str; 3] = ["containers.*", "initContainers.*", "volumes.*.ephemeral.volumeClaimTemplate.spec"];

/// Puts in normal form the quantities of a Kueue object, of either API version, and of a workload's pod templates.
/// What is not a quantity stays as it is, for the server to refuse.
pub fn normalise(object: &mut Json) {
    let pods = match (group_of(object.text(&["apiVersion"])), object.text(&["kind"])) {
        (GROUP, "ClusterQueue" | "Cohort" | "LocalQueue") => {
            return visit(object, "spec", &|spec| IN_QUEUES.iter().for_each(|place| visit(spec, place, &rewrite)));
        }
        (GROUP, "Workload") => "spec.podSets.*.template.spec",
        ("", "Pod") => "spec",
        ("", "PodTemplate") => "template.spec",
        ("", "ReplicationController")
        | ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet")
        | ("batch", "Job") => "spec.template.spec",
        ("batch", "CronJob") => "spec.jobTemplate.spec.template.spec",
        ("jobset.x-k8s.io", "JobSet") => "spec.replicatedJobs.*.template.spec.template.spec",
        _ => return,
    };
    visit(object, "spec.volumeClaimTemplates.*.spec", &requests);
    visit(object, pods, &|pod| {
        requests(pod);
        REQUESTERS.iter().for_each(|place| visit(pod, place, &requests));
        IN_PODS.iter().for_each(|place| visit(pod, place, &rewrite));
    });
}

fn requests(holder: &mut Json) {
    ["resources.requests.*", "resources.limits.*"].iter().for_each(|place| visit(holder, place, &rewrite));
}

fn rewrite(value: &mut Json) {
    if let Ok(quantity) = Quantity::from_json(value) {
        *value = quantity.normal().into();
    }
}

fn visit(json: &mut Json, place: &str, action: &dyn Fn(&mut Json)) {
    match (place.split_once('.').unwrap_or((place, "")), json) {
        (("", _), json) => action(json),
        (("*", rest), Json::Array(items)) => items.iter_mut().for_each(|item| visit(item, rest, action)),
        (("*", rest), Json::Object(entries)) => entries.values_mut().for_each(|entry| visit(entry, rest, action)),
        ((field, rest), json) => json.get_mut(field).into_iter().for_each(|value| visit(value, rest, action)),
    }
}
