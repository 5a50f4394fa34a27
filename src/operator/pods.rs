//! The pods of a controller that is being replaced.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::api::core::v1::PodStatus;
use serde_json::Value as Json;

use super::restart::ON_PODS;
use crate::cluster::{Detail, Error, Kind, Live, Object, ObjectId, Query, View, rollout};
use crate::marks::REVISION;
use crate::reconcile::write::{prune, wait};
use crate::reconcile::{ClusterReconciler, Failure};
use crate::release::Operator;
use crate::syntax::json::Lookup;

/// The ReplicaSets that were left running when the Deployment had to be recreated for a new selector.
pub async fn orphaned_replica_sets(on: &ClusterReconciler<'_>, operator: &Operator) -> Result<Vec<Arc<Live>>, Error> {
    let query = Query::new(Kind::replica_set(), Detail::Metadata).in_namespace(Some(&operator.namespace));
    let prefix = format!("{}-", operator.deployment);
    let is_orphaned =
        |set: &&Arc<Live>| set.id.name.starts_with(&prefix) && !set.is_controlled() && !set.is_terminating();
    Ok(on.cluster.list(&query, on.phase.view()).await?.iter().filter(is_orphaned).cloned().collect())
}

/// Whether a desired pod mounts this Secret. One that is no longer declared stays then, since cert-manager fills it.
pub fn is_mounted(desired: &[Arc<Object>], id: &ObjectId) -> bool {
    let beside = desired.iter().filter(|object| id.is("", "Secret") && object.id().namespace == id.namespace);
    let mut volumes = beside.flat_map(|object| object.manifest().items(&["spec", "template", "spec", "volumes"]));
    volumes.any(|volume| volume.text(&["secret", "secretName"]) == id.name)
}

/// Prunes, and waits for the pods of any former controller to stop, so that only one controller runs.
pub async fn remove_former(
    on: &ClusterReconciler<'_>,
    operator: &Operator,
    to_delete: impl Iterator<Item = &Arc<Live>>,
    revision: &str,
) -> Result<(), Failure> {
    let failed = |error| on.failed(&operator.deployment_id(), error);
    let mut to_delete: Vec<_> = to_delete.filter(|live| live.kind != Kind::replica_set()).cloned().collect();
    // Since the comparison, a ReplicaSet may have been orphaned, or adopted by the new Deployment.
    to_delete.extend(orphaned_replica_sets(on, operator).await.map_err(failed)?);
    let mut controllers = Vec::new();
    for live in to_delete.iter().filter(|live| live.id.group == "apps") {
        controllers.extend(on.cluster.get_again(live).await.map_err(failed)?);
    }
    prune::objects(on, &to_delete).await?;
    for former in &controllers {
        wait_for_old_pods(on, former, revision).await?;
    }
    Ok(())
}

/// Each pod's UID, and how often its containers have restarted.
pub type Restarts = BTreeSet<(String, i64)>;

/// Of the pods that have this Deployment's revision, or none if another installer made it.
pub async fn restarts(on: &ClusterReconciler<'_>, deployment: &Json) -> Result<Restarts, Error> {
    let pods = on.cluster.list(&rollout::pods_of(deployment), View::Fresh).await?;
    let count = |pod: &Live| {
        let containers = rollout::status::<PodStatus>(&pod.json()).container_statuses.unwrap_or_default();
        containers.iter().map(|container| i64::from(container.restart_count)).sum()
    };
    let revision = deployment.at(&ON_PODS).as_str();
    let is_own = |pod: &&Arc<Live>| !pod.is_terminating() && pod.annotation(REVISION) == revision;
    Ok(pods.iter().filter(is_own).map(|pod| (pod.metadata.uid.clone(), count(pod))).collect())
}

/// The former controller's selector may match the new pods too, which are told apart by their revision.
async fn wait_for_old_pods(on: &ClusterReconciler<'_>, former: &Live, revision: &str) -> Result<(), Failure> {
    let query = rollout::pods_of(&former.json());
    let check = || async {
        let pods = on.cluster.list(&query, View::Fresh).await?;
        let is_old =
            |pod: &Live| pod.id.name.starts_with(&former.id.name) && pod.annotation(REVISION) != Some(revision);
        let old = pods.iter().find(|pod| is_old(pod) && rollout::is_running(pod));
        Ok(wait::waiting_for(old.map(|pod| format!("its pod {} still runs beside the new controller", pod.id.name))))
    };
    wait::for_condition(on, &former.id, vec![query.clone()], "Delete that pod, and apply again.", check).await
}
