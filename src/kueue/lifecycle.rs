//! Kueue's names, and the conditions that it sets on its objects.

use serde_json::Value as Json;

use crate::cluster::{Detail, Kind, Live, Query};
use crate::marks::WORKER_ANNOTATION;
use crate::syntax::json::Lookup;

pub const GROUP: &str = "kueue.x-k8s.io";
pub const API_VERSION: &str = "kueue.x-k8s.io/v1beta2";
pub const MULTIKUEUE_CONTROLLER: &str = "kueue.x-k8s.io/multikueue";
pub const PROVISIONING_CONTROLLER: &str = "kueue.x-k8s.io/provisioning-request";
pub const PRIORITY_LABEL: &str = "kueue.x-k8s.io/priority-class";
pub const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
/// The aggregated API that lists pending workloads.
pub const VISIBILITY_GROUP: &str = "visibility.kueue.x-k8s.io";

/// The feature gate by which a manager sums its workers' quota, and the condition on a ClusterQueue for which it does.
pub const QUOTA_AUTOMATION: &str = "MultiKueueManagerQuotaAutomation";

/// The label, and the finalizer, on each plain pod that Kueue manages.
pub const MANAGED_POD: &str = "kueue.x-k8s.io/managed";

/// The provider's message on a MultiKueueCluster's `Active` condition, until Kueue has checked the connection again.
pub const RECHECK_MESSAGE: &str = "Connected, and trying new settings";

pub fn kind(name: &str) -> Kind {
    Kind::new(API_VERSION, name)
}

/// Every object of one of Kueue's kinds, in full.
pub fn query(name: &str) -> Query {
    Query::new(kind(name), Detail::Full)
}

/// The worker that a MultiKueueCluster leads to, by its name in the provider's `clusters`.
pub fn worker_of(connection: &Live) -> &str {
    connection.annotation(WORKER_ANNOTATION).unwrap_or(&connection.id.name)
}

/// The Secret that holds a MultiKueueCluster's kubeconfig, at either API version.
pub fn kubeconfig_secret(connection: &Json) -> Option<&str> {
    let sources = [connection.at(&["spec", "clusterSource", "kubeConfig"]), connection.at(&["spec", "kubeConfig"])];
    let source = sources.into_iter().find(|source| source.is_object() && source["locationType"] != "Path")?;
    Some(source.text(&["location"]))
}

/// What an object's `Active` condition says.
#[derive(Debug, PartialEq, Eq)]
pub enum ActiveState {
    Active,
    /// Kueue has not looked at the object's latest version.
    Unseen,
    /// With Kueue's reason and message.
    Inactive {
        reason: String,
        message: String,
    },
}

/// A queue that is stopped on purpose counts as active.
pub fn active_state(object: &Json) -> ActiveState {
    let Some(condition) = object.condition("Active") else { return ActiveState::Unseen };
    let said = condition.text(&["message"]);
    match (condition.text(&["status"]), condition.text(&["reason"])) {
        ("True", _) if said == RECHECK_MESSAGE => ActiveState::Unseen,
        ("True", _) | (_, "Stopped") => ActiveState::Active,
        (_, reason) => {
            let cause = connection_fault(said).filter(|_| reason == "ClientConnectionFailed");
            let message = cause.map_or_else(|| said.to_owned(), |cause| format!("{said}. {cause}"));
            ActiveState::Inactive { reason: reason.to_owned(), message }
        }
    }
}

/// The likely cause of a failed connection to a worker. Kueue gives all of them one reason, so only Go's text tells.
fn connection_fault(message: &str) -> Option<&'static str> {
    if message.contains("Unauthorized") || message.contains("asked for the client to provide credentials") {
        Some(
            "That address refuses the manager's token (401). Gateways such as GKE's DNS endpoint take no ServiceAccount \
             token, so set `connections.<worker>.host` to the address of the API server itself",
        )
    } else if message.contains("certificate signed by unknown authority") {
        Some("Set `connections.<worker>.cluster_ca_certificate` to the CA behind that address")
    } else {
        None
    }
}

/// Whether the `Active` condition is about an older generation of the object.
pub fn is_status_stale(object: &Json) -> bool {
    let seen = object.condition("Active").and_then(|condition| condition.at(&["observedGeneration"]).as_i64());
    seen.is_some() && seen < object.at(&["metadata", "generation"]).as_i64()
}
