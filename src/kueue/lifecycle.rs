//! How Kueue's objects turn Active, what in them cannot change, and what holds them back from deletion.

use serde_json::Value as Json;

use crate::cluster::{Kind, ObjectId};
use crate::syntax::json::Lookup;

pub const GROUP: &str = "kueue.x-k8s.io";
pub const FINALIZER: &str = "kueue.x-k8s.io/resource-in-use";
pub const MULTIKUEUE_CONTROLLER: &str = "kueue.x-k8s.io/multikueue";
pub const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
/// On a MultiKueueCluster: the worker's name in the provider's `clusters`.
pub const WORKER_ANNOTATION: &str = "multikueue.terraform.local/worker";

/// The kinds on which Kueue keeps [`FINALIZER`], each before the kinds that it holds.
pub const HELD_KINDS: [&str; 4] = ["ClusterQueue", "AdmissionCheck", "ResourceFlavor", "Topology"];

/// Fields of `spec` that v1beta1 and v1beta2 name differently.
pub const RENAMED: [[&str; 2]; 3] =
    [["cohort", "cohortName"], ["admissionChecks", "admissionChecksStrategy"], ["kubeConfig", "clusterSource"]];

pub fn kind(name: &str) -> Kind {
    Kind::new("kueue.x-k8s.io/v1beta2", name)
}

pub fn is_held_kind(id: &ObjectId) -> bool {
    id.group == GROUP && HELD_KINDS.contains(&id.kind.as_str())
}

/// Whether objects of this kind are somebody's work, which the provider never deletes.
pub fn is_workload_kind(id: &ObjectId) -> bool {
    match (id.group.as_str(), id.kind.as_str()) {
        ("", "Pod") | ("batch", _) | (GROUP, "Workload") => true,
        ("apps", _) => false,
        (group, kind) => super::frameworks::ALL.iter().any(|one| one.kind.splitn(3, '.').step_by(2).eq([kind, group])),
    }
}

pub fn is_unfinished(workload: &Json) -> bool {
    !workload.holds("Finished")
}

#[derive(Debug, PartialEq, Eq)]
pub enum Activity {
    Active,
    /// Kueue has not looked at its latest version.
    Unseen,
    /// With Kueue's reason and message.
    Inactive {
        reason: String,
        message: String,
    },
}

/// Nothing for an object that has no `Active` condition to wait for. A queue stopped on purpose counts as active.
pub fn activity(object: &Json) -> Option<Activity> {
    let counts_generations = match object.text(&["kind"]) {
        "ClusterQueue" | "LocalQueue" => true,
        "MultiKueueCluster" => false,
        // Any other check's controller may be absent, or may set no condition.
        "AdmissionCheck" if object.text(&["spec", "controllerName"]) == MULTIKUEUE_CONTROLLER => false,
        _ => return None,
    };
    let Some(condition) = object.condition("Active") else { return Some(Activity::Unseen) };
    let (seen, latest) = (condition.at(&["observedGeneration"]), object.at(&["metadata", "generation"]));
    Some(match (condition.text(&["status"]), condition.text(&["reason"])) {
        _ if counts_generations && !seen.is_null() && seen.as_i64() < latest.as_i64() => Activity::Unseen,
        ("True", _) | (_, "Stopped") => Activity::Active,
        (_, reason) => {
            Activity::Inactive { reason: reason.to_owned(), message: condition.text(&["message"]).to_owned() }
        }
    })
}

/// The field of a finalizer-held object that the change would alter and that Kueue refuses to.
pub fn immutable_change(live: &Json, wanted: &Json) -> Option<&'static str> {
    let fields: &[&str] = match live.text(&["kind"]) {
        "ResourceFlavor" if !live.text(&["spec", "topologyName"]).is_empty() => {
            &["topologyName", "nodeLabels", "tolerations"]
        }
        "Topology" => &["levels"],
        "AdmissionCheck" => &["controllerName"],
        "ClusterQueue" => &["concurrentAdmissionPolicy"],
        _ => &[],
    };
    fields.iter().copied().find(|field| {
        let (live, wanted) = (live.at(&["spec", field]), wanted.at(&["spec", field]));
        // The mutating webhook fills in a toleration's operator.
        let live = if *field == "tolerations" { &without_default_operators(live) } else { live };
        let wanted = if *field == "tolerations" { &without_default_operators(wanted) } else { wanted };
        let covers = crate::cluster::fields::contains;
        !(covers(live, wanted) && covers(wanted, live))
    })
}

fn without_default_operators(tolerations: &Json) -> Json {
    let plain = |toleration: &Json| {
        let kept = toleration.entries(&[]).filter(|(key, value)| *key != "operator" || *value != "Equal");
        Json::Object(kept.map(|(key, value)| (key.clone(), value.clone())).collect())
    };
    tolerations.items(&[]).map(plain).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_condition_about_an_older_generation_proves_nothing() {
        let queue = |seen, status, reason| {
            let active = json!({"type": "Active", "status": status, "reason": reason, "observedGeneration": seen});
            activity(
                &json!({"kind": "ClusterQueue", "metadata": {"generation": 2}, "status": {"conditions": [active]}}),
            )
        };
        assert_eq!(queue(1, "True", "Ready"), Some(Activity::Unseen));
        assert_eq!(queue(2, "True", "Ready"), Some(Activity::Active));
        assert_eq!(queue(2, "False", "Stopped"), Some(Activity::Active));
        assert!(matches!(queue(2, "False", "FlavorNotFound"), Some(Activity::Inactive { .. })));
    }

    #[test]
    fn a_flavor_is_frozen_only_once_it_names_a_topology() {
        let flavor = |spec| json!({"kind": "ResourceFlavor", "spec": spec});
        let plain = flavor(json!({"nodeLabels": {"a": "1"}}));
        let placed = flavor(json!({"nodeLabels": {"a": "1"}, "topologyName": "t"}));
        assert_eq!(immutable_change(&plain, &placed), None);
        assert_eq!(immutable_change(&placed, &placed), None);
        assert_eq!(immutable_change(&placed, &plain), Some("topologyName"));
        let wider = flavor(json!({"nodeLabels": {"a": "1", "b": "2"}, "topologyName": "t"}));
        assert_eq!(immutable_change(&wider, &placed), Some("nodeLabels"));
    }
}
