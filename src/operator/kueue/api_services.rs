//! Whether the API server reaches the aggregated APIs that a controller serves.
//!
//! The controller works without them. But while any registered API does not answer, Kubernetes deletes no namespace.

use std::time::Duration;

use serde_json::Value as Json;

use crate::cluster::{Cluster, Error, Kind, Live};
use crate::concurrency::each;
use crate::kueue::lifecycle::VISIBILITY_GROUP;
use crate::reconcile::write::wait;
use crate::reconcile::{ChangeSet, ClusterReconciler};
use crate::syntax::json::Lookup;

/// How long an APIService gets to turn Available once its controller is ready.
const FOR_AVAILABLE: Duration = Duration::from_secs(20);

/// Warns if an APIService of the install does not turn Available.
pub async fn warn_of_unavailable(on: &ClusterReconciler<'_>, changes: &ChangeSet) {
    let services = changes.objects().iter().filter(|diff| diff.id().is("apiregistration.k8s.io", "APIService"));
    let checks = services.map(|diff| async move {
        let (kind, id) = (diff.desired().kind(), diff.id());
        let deadline = tokio::time::Instant::now() + FOR_AVAILABLE.min(on.timeout);
        let mut changes = on.cluster.changes([wait::watch(kind, id)]);
        let check = async {
            while let Some(live) = on.cluster.get(kind, None, &id.name).await? {
                if live.json().holds("Available") || tokio::time::timeout_at(deadline, changes.next()).await.is_err() {
                    return problem(on.cluster, &live).await;
                }
            }
            Ok(Some(format!("someone has deleted {id}")))
        };
        check.await.unwrap_or_else(|error| Some(format!("{id} could not be checked: {error}")))
    });
    // The versions of one API fail together, so the first problem tells all.
    if let Some(problem) = each(checks).await.into_iter().flatten().next() {
        on.warn(&format!("An API is not available on {:?}", on.cluster.name()), format!("{problem}."));
    }
}

/// What is wrong with an APIService and what to do, unless it is Available.
pub async fn problem(cluster: &Cluster, api_service: &Live) -> Result<Option<String>, Error> {
    let api = api_service.json();
    if api.holds("Available") {
        return Ok(None);
    }
    let (namespace, name) = (api.text(&["spec", "service", "namespace"]), api.text(&["spec", "service", "name"]));
    let service = cluster.get(&Kind::new("v1", "Service"), Some(namespace), name).await?;
    Ok(Some(describe(&api, &service.map(|service| service.json()).unwrap_or_default())))
}

fn describe(api: &Json, service: &Json) -> String {
    let port = api.at(&["spec", "service", "port"]).as_u64().unwrap_or(443);
    let entry = service.items(&["spec", "ports"]).find(|entry| entry.at(&["port"]) == port);
    let remedy = match entry.map(|entry| entry.at(&["targetPort"])) {
        Some(target) => format!("Let the control plane reach the controller's pods on port {target}"),
        None => format!("Restore port {port} of its Service"),
    };
    let alternative = match api.text(&["spec", "group"]) {
        VISIBILITY_GROUP => ", or turn the API off with `featureGates: {VisibilityOnDemand: false}`",
        _ => "",
    };
    let reason = api.condition("Available").map_or("no status", |condition| condition.text(&["reason"]));
    let name = api.text(&["metadata", "name"]);
    format!("APIService {name} is not Available ({reason}), so no namespace can be deleted. {remedy}{alternative}")
}
