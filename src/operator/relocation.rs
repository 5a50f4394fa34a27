//! Moves a controller to another namespace.
//!
//! Each namespace has its own leader's lease, so the old controller stops before the new one starts. Its webhooks fail
//! closed meanwhile, so no job gets past them.

use std::sync::Arc;

use serde_json::{Value as Json, json};

use crate::cluster::{Detail, Error, Kind, Live, ObjectId, Query, View, rollout};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::kueue::lifecycle;
use crate::reconcile::write::wait;
use crate::reconcile::{ChangeSet, ClusterReconciler, Failure, Warning};
use crate::release::Operator;
use crate::syntax::json::Lookup;

/// Our own controller in the namespace that it leaves.
pub fn left_behind<'a>(operator: &Operator, changes: &'a ChangeSet) -> Option<&'a Arc<Live>> {
    let ours = changes.object(&operator.deployment_id())?.id();
    let mut deployments = changes.to_prune().iter().filter(|live| live.kind == Kind::deployment());
    deployments.find(|live| live.id.name == ours.name && live.id.namespace != ours.namespace)
}

pub fn warning(operator: &Operator, changes: &ChangeSet) -> Option<Warning> {
    let from = left_behind(operator, changes)?.id.namespace.as_deref()?;
    Some(Warning {
        summary: format!("{operator} moves from the namespace {from} to {}", operator.namespace),
        detail:
            "the old controller stops before the new one starts. Running jobs go on. Until the new one is ready, the \
                 API server refuses whatever its webhooks must see, such as new jobs."
                .to_owned(),
    })
}

/// Refuses a move of Kueue that would let jobs in unqueued, or leave a working connection without its credentials.
pub async fn refusals(
    on: &ClusterReconciler<'_>,
    operator: &Operator,
    changes: &ChangeSet,
) -> Result<Diagnostics, Error> {
    let old = left_behind(operator, changes).filter(|_| operator.is_kueue());
    let Some(from) = old.and_then(|old| old.id.namespace.as_deref()) else { return Ok(Diagnostics::default()) };
    let (cluster, to, mut causes) = (on.cluster, &*operator.namespace, Vec::new());
    let list = async |kind| cluster.list_any_version(&lifecycle::query(kind), View::Shared).await;
    for queue in list("LocalQueue").await?.iter().filter(|queue| queue.id.namespace.as_deref() == Some(to)) {
        causes.push(format!("Kueue queues no job in its own namespace, which holds {}. Choose another.", queue.id));
    }
    for connection in list("MultiKueueCluster").await?.iter().filter(|live| live.json().holds("Active")) {
        let Some((kind, name)) = credentials_of(&connection.json()) else { continue };
        // A cluster may serve ClusterProfiles at another version.
        let find = async |namespace| {
            let query = Query::new(kind.clone(), Detail::Metadata).in_namespace(Some(namespace)).named(&name);
            Ok::<_, Error>(cluster.list_any_version(&query, View::Fresh).await?.first().cloned())
        };
        // `kueue_multikueue` brings its own Secrets along.
        let is_users = find(from).await?.is_some_and(|live| !on.owner.shares_fleet(&live));
        if is_users && find(to).await?.is_none() {
            causes.push(format!("{} needs the {} {name} in {to}. Copy it there first.", connection.id, kind.name));
        }
    }
    let refusal = |cause| {
        let detail = format!("On cluster {:?}, Kueue cannot move from {from} to {to}. {cause}", cluster.name());
        Diagnostic::error("Kueue cannot move to that namespace", detail)
    };
    Ok(causes.into_iter().map(refusal).collect())
}

/// The object in Kueue's namespace that a MultiKueueCluster connects with.
fn credentials_of(connection: &Json) -> Option<(Kind, String)> {
    let source = connection.at(&["spec", "clusterSource"]);
    if let Some(profile) = source.at(&["clusterProfileRef", "name"]).as_str() {
        return Some((Kind::new("multicluster.x-k8s.io/v1alpha1", "ClusterProfile"), profile.to_owned()));
    }
    Some((Kind::secret(), lifecycle::kubeconfig_secret(connection)?.to_owned()))
}

/// Scales a controller to nothing, and waits for its pods to end.
pub async fn stop(on: &ClusterReconciler<'_>, id: &ObjectId) -> Result<(), Failure> {
    let Some(deployment) = scale(on, id, 0).await? else { return Ok(()) };
    let query = rollout::pods_of(&deployment);
    let check = || async {
        let pods = on.cluster.list(&query, View::Fresh).await?;
        let running = pods.iter().find(|pod| pod.id.name.starts_with(&id.name) && rollout::is_running(pod));
        Ok(wait::waiting_for(running.map(|pod| format!("its pod {} has not stopped", pod.id.name))))
    };
    wait::for_condition(on, id, vec![query.clone()], "Delete that pod, and apply again.", check).await
}

/// Gives the Deployment, if there is one.
pub async fn scale(on: &ClusterReconciler<'_>, id: &ObjectId, replicas: u64) -> Result<Option<Json>, Failure> {
    let failed = |error| on.failed(id, error);
    let Some(live) = on.cluster.get_by_id(&Kind::deployment(), id).await.map_err(failed)? else {
        return Ok(None);
    };
    let patch = json!({"spec": {"replicas": replicas}});
    let scaled = wait::retry_while_dependency_missing(on, || on.cluster.merge(&live, &patch)).await;
    Ok(Some(scaled.map_err(failed)?.json()))
}
