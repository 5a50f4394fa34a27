//! Finds other people's objects that work with an install today, and will not after its takeover.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use super::previous::running_controller;
use crate::cluster::{Detail, Kind, Live, Query};
use crate::kueue::selector;
use crate::reconcile::ownership::adopt::preview::Preview;
use crate::reconcile::{ChangeSet, ClusterReconciler};
use crate::release::Operator;
use crate::syntax::json::Lookup;

type Labels = BTreeMap<String, String>;

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// The kinds that select by label, each with its selector's field and what it selects.
const SELECTING: [(&str, &str, &str, &str); 7] = [
    ("monitoring.coreos.com/v1", "ServiceMonitor", "selector", "Service"),
    ("monitoring.coreos.com/v1", "PodMonitor", "selector", "pod"),
    ("monitoring.googleapis.com/v1", "PodMonitoring", "selector", "pod"),
    ("monitoring.googleapis.com/v1", "ClusterPodMonitoring", "selector", "pod"),
    ("networking.k8s.io/v1", "NetworkPolicy", "podSelector", "pod"),
    ("policy/v1", "PodDisruptionBudget", "selector", "pod"),
    ("v1", "Service", "selector", "pod"),
];

/// Adds each such object to the preview, and each kind that could not be searched.
pub async fn add_broken(on: &ClusterReconciler<'_>, operator: &Operator, changes: &ChangeSet, preview: &mut Preview) {
    let stays = |live: &Live| changes.object(&live.id).is_none() && changes.to_delete().all(|gone| gone.id != live.id);
    for (api_version, kind, field, target) in SELECTING {
        let (old, new) = labels(operator, changes, target);
        let way = match kind {
            "PodDisruptionBudget" => "Set `high_availability`, or change its selector",
            _ if kind.contains("Monitor") => "Scraping stops. Set `monitoring`, or change its selector",
            _ => "Change its selector",
        };
        let note = |live: Live| {
            let spec = live.json().at(&["spec"]).clone();
            let picker = if kind == "Service" { json!({"matchLabels": spec[field]}) } else { spec[field].clone() };
            let picks = |all: &[Labels]| all.iter().any(|labels| selector::matches(&picker, labels));
            if stays(&live) && looks_in(&live, &spec, &operator.namespace) && picks(&old) && !picks(&new) {
                preview.add_casualty(format!("{} will select no {target} of {operator}. {way}.", live.id));
            }
        };
        if let Err(error) = on.cluster.scan_live(&Query::new(Kind::new(api_version, kind), Detail::Full), note).await {
            preview.add_unknown(kind, &format!("they could not be listed: {error}"));
        }
    }
    let roles: Vec<_> = changes.previous_install().iter().filter(|live| live.id.kind == "ClusterRole").collect();
    for kind in ["ClusterRoleBinding", "RoleBinding"].into_iter().filter(|_| !roles.is_empty()) {
        let note = |live: Live| {
            let named = live.json().at(&["roleRef"]).clone();
            let role = roles.iter().find(|role| named["kind"] == "ClusterRole" && named["name"] == *role.id.name);
            if let Some(role) = role.filter(|_| stays(&live)) {
                let (binding, role) = (&live.id, &role.id);
                preview.add_casualty(format!(
                    "{binding} names {role}, which is deleted. Bind the release's own role too."
                ));
            }
        };
        if let Err(error) = on.cluster.scan_live(&Query::new(Kind::new(RBAC, kind), Detail::Full), note).await {
            preview.add_unknown(kind, &format!("they could not be listed: {error}"));
        }
    }
}

/// The labels of the install's Services or of its pods, now and afterwards.
fn labels(operator: &Operator, changes: &ChangeSet, target: &str) -> (Vec<Labels>, Vec<Labels>) {
    let read = |json: &Json, path: &[&str]| serde_json::from_value(json.at(path).clone()).unwrap_or_default();
    if target == "Service" {
        let live = changes.existing().chain(changes.previous_install()).filter(|live| live.id.is("", target));
        let desired = changes.objects().iter().filter(|diff| diff.id().is("", target));
        let new = desired.map(|diff| read(diff.desired().manifest(), &["metadata", "labels"]));
        return (live.map(|live| live.metadata.labels.clone()).collect(), new.collect());
    }
    let of_pods = ["spec", "template", "metadata", "labels"];
    let old = running_controller(operator, changes).map(|live| read(&live.json(), &of_pods));
    let new = changes.object(&operator.deployment_id()).map(|diff| read(diff.desired().manifest(), &of_pods));
    (old.into_iter().collect(), new.into_iter().collect())
}

/// A monitor may look beyond its own namespace.
fn looks_in(live: &Live, spec: &Json, namespace: &str) -> bool {
    live.id.namespace.as_deref().is_none_or(|own| own == namespace)
        || spec.at(&["namespaceSelector", "any"]) == true
        || spec.items(&["namespaceSelector", "matchNames"]).any(|name| name == namespace)
}
