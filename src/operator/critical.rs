//! Lets a controller's pods have a critical PriorityClass where the cluster demands a ResourceQuota for it, as GKE does.
//!
//! The quota is made only once a pod has been refused, so it is no desired object: it is in no hash, and costs a plan no
//! request. The Deployment owns it. If it is lost, the next pod is refused, which is drift.

use std::future::pending;

use serde_json::{Value as Json, json};

use crate::cluster::{FIELD_MANAGER, Kind, Live, Object, ObjectId, Propagation};
use crate::marks::INSTANCE;
use crate::reconcile::write::wait;
use crate::reconcile::{ChangeSet, ClusterReconciler, Failure};
use crate::syntax::json::Lookup;

/// An administrator who limits any other class means to choose who uses it.
const CLASSES: [&str; 2] = ["system-cluster-critical", "system-node-critical"];

/// The API server's words for a pod that `limitedResources` covers and no quota does.
const REFUSAL: &str = "insufficient quota to match these scopes";

fn is_critical(deployment: &Json) -> bool {
    CLASSES.contains(&deployment.text(&["spec", "template", "spec", "priorityClassName"]))
}

fn quota_of(deployment: &ObjectId) -> (Kind, ObjectId) {
    let kind = Kind::new("v1", "ResourceQuota");
    let id = ObjectId::new(&kind, deployment.namespace.as_deref(), &format!("{}-critical-pods", deployment.name));
    (kind, id)
}

fn is_ours(quota: &Live) -> bool {
    quota.applied_by(FIELD_MANAGER).is_some() && quota.label(INSTANCE).is_none()
}

/// Waits for a Deployment's rollout, and makes the quota if its pods need one.
pub async fn roll_out(on: &ClusterReconciler<'_>, deployment: &Object) -> Result<(), Failure> {
    // A Deployment that was made again has orphaned its quota.
    let (kind, id) = quota_of(deployment.id());
    if is_critical(deployment.manifest())
        && let Ok(Some(quota)) = on.cluster.get_by_id(&kind, &id).await
        && is_ours(&quota)
        && quota.metadata.owner_references.is_empty()
    {
        make_quota(on, deployment.id()).await?;
    }
    let grant = async {
        // If this wait fails, so does the rollout's, which says more.
        if is_critical(deployment.manifest()) && until_refused(on, deployment.id()).await.is_ok() {
            make_quota(on, deployment.id()).await?;
        }
        pending().await
    };
    tokio::select! {
        biased;
        finished = wait::for_rollout(on, deployment.id(), deployment.manifest()) => finished,
        failed = grant => failed,
    }
}

async fn until_refused(on: &ClusterReconciler<'_>, id: &ObjectId) -> Result<(), Failure> {
    let check = || async {
        let live = on.cluster.get_by_id(&Kind::deployment(), id).await?.map(|live| live.json()).unwrap_or_default();
        let is_refused = live.condition("ReplicaFailure").is_some_and(|one| one.text(&["message"]).contains(REFUSAL));
        // An empty reason is not logged.
        Ok(wait::waiting_for((!is_refused).then(String::new)))
    };
    wait::for_condition(on, id, vec![wait::watch(&Kind::deployment(), id)], "", check).await
}

async fn make_quota(on: &ClusterReconciler<'_>, deployment: &ObjectId) -> Result<(), Failure> {
    let (kind, id) = quota_of(deployment);
    let failed = |error| on.failed(&id, error);
    let Some(owner) = on.cluster.get_by_id(&Kind::deployment(), deployment).await.map_err(failed)? else {
        return Ok(());
    };
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": deployment.name, "uid": owner.metadata.uid});
    let scope = json!({"scopeName": "PriorityClass", "operator": "In", "values": CLASSES});
    let quota = json!({
        "apiVersion": kind.api_version, "kind": kind.name,
        "metadata": {"name": id.name, "namespace": id.namespace, "ownerReferences": [owner]},
        "spec": {"hard": {"pods": "1k"}, "scopeSelector": {"matchExpressions": [scope]}},
    });
    on.log(&format!("writing {id}, which its PriorityClass needs here"));
    on.cluster.apply(&kind, &id, &quota, FIELD_MANAGER).await.map(drop).map_err(failed)
}

/// Deletes the quota of each Deployment that has given up its class. Until the change is kept, a rollback needs it.
pub async fn remove_needless(on: &ClusterReconciler<'_>, changes: &ChangeSet) -> Result<(), Failure> {
    for diff in changes.to_write().filter(|diff| *diff.desired().kind() == Kind::deployment()) {
        if diff.live().is_some_and(|live| is_critical(&live.json())) && !is_critical(diff.desired().manifest()) {
            let (kind, id) = quota_of(diff.id());
            let removal = async {
                match on.cluster.get_by_id(&kind, &id).await {
                    Ok(Some(quota)) if is_ours(&quota) => on.cluster.delete(&quota, Propagation::Background).await,
                    // Whoever may not see a quota has made none.
                    Err(error) if !error.is_forbidden() => Err(error),
                    _ => Ok(()),
                }
            };
            removal.await.map_err(|error| on.failed(&id, error))?;
        }
    }
    Ok(())
}
