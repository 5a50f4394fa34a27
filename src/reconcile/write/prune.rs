//! Removes what is no longer declared, without ever hanging on a finalizer.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::conflict;
use super::wait;
use crate::cluster::{Detail, Error, Kind, Live, Propagation, Query, View};
use crate::concurrency::at_most;
use crate::kinds::{self, Finalizer, Stage, staged};
use crate::marks::{FLEET, HASH, INSTANCE};
use crate::reconcile::ownership::ROLE_AGGREGATOR;
use crate::reconcile::{Action, ClusterReconciler, Failure, patch_metadata};

/// An operator removes its finalizer from an unused object at once. An object in use may be held until later in this
/// same apply, so a longer wait would be wasted.
const FOR_OPERATORS_FINALIZER: Duration = Duration::from_secs(2);
const FOR_OTHER_FINALIZERS: Duration = Duration::from_secs(30);

/// The most deletions in flight to one cluster.
const DELETIONS_AT_ONCE: usize = 16;

/// Objects go before what they name, and webhooks before the pods that serve them. An aggregated role goes before its
/// parts, since deleting a part makes the aggregator write the role again.
pub async fn objects(on: &ClusterReconciler<'_>, objects: &[Arc<Live>]) -> Result<(), Failure> {
    let is_aggregated = |live: &Live| live.metadata.managed_fields.iter().any(|owner| owner.manager == ROLE_AGGREGATOR);
    for stage in staged(objects, |live| (kinds::of(&live.id).stage, is_aggregated(live))).into_iter().rev() {
        let removals = stage
            .into_iter()
            .map(|live| async move { object(on, live).await.map_err(|error| on.failed(&live.id, error)) });
        Failure::gather(at_most(DELETIONS_AT_ONCE, removals).await)?;
    }
    Ok(())
}

async fn object(on: &ClusterReconciler<'_>, live: &Live) -> Result<(), Error> {
    let id = &live.id;
    if kinds::is_job(live) {
        on.warn(&format!("A workload is left running: {id}"), format!("{id} is no longer managed. Delete it by hand."));
    }
    if Action::of_undeclared(live, on.options.delete_crds) == Action::Abandon {
        return patch_metadata(
            on,
            live,
            |_| json!({"labels": {FLEET: null, INSTANCE: null}, "annotations": {HASH: null}}),
        )
        .await;
    }
    on.log(&format!("deleting {id}"));
    conflict::delete(on, live, Propagation::Background).await?;
    let finalizer = kinds::of(id).finalizer;
    if live.metadata.finalizers.is_empty() && finalizer.is_none() && !id.is_crd() {
        return Ok(());
    }
    // No job holds anything on a cluster that retires, so there a controller is only slow.
    let limit = if finalizer.is_some() && !on.is_retiring { FOR_OPERATORS_FINALIZER } else { FOR_OTHER_FINALIZERS };
    let Some(held) = wait::for_deletion(on, live, limit).await? else { return Ok(()) };
    let holds = |name: &&str| held.metadata.finalizers.iter().any(|held| held == name);
    let until = match finalizer.and_then(|finalizer| Some((finalizer, finalizer.operator.finalizer.filter(holds)?))) {
        Some((finalizer, name)) if is_uninstalled(on, finalizer).await? => {
            return remove_finalizer(on, &held, name).await;
        }
        Some(_)
            if is_unused(on, &held).await?
                && wait::for_deletion(on, live, FOR_OTHER_FINALIZERS - limit).await?.is_none() =>
        {
            return Ok(());
        }
        Some((Finalizer { operator, removed_when }, name)) => {
            format!("{removed_when} and {operator}'s controller removes the finalizer {name}")
        }
        None => format!("its finalizers {:?} are removed", held.metadata.finalizers),
    };
    on.warn(&format!("A deletion is still pending: {id}"), format!("{id} will go when {until}."));
    Ok(())
}

/// Whether no object and no job holds it, so that only a slow controller keeps it.
async fn is_unused(on: &ClusterReconciler<'_>, live: &Live) -> Result<bool, Error> {
    Ok(match holders(on, live).await? {
        Some(holders) => holders.is_empty(),
        None => live.json()["status"]["reservingWorkloads"] == 0,
    })
}

/// The objects that hold this one by naming it. `None` if that cannot be read, or if names do not hold its kind: a
/// ClusterQueue is held by its workloads.
pub async fn holders(on: &ClusterReconciler<'_>, live: &Live) -> Result<Option<Vec<Arc<Live>>>, Error> {
    let info = kinds::of(&live.id);
    let (Some(_), true, Some(kind)) = (info.finalizer, info.stage < Stage::ClusterQueues, kinds::named_by(&live.id))
    else {
        return Ok(None);
    };
    let all = match on.cluster.list_any_version(&Query::new(kind, Detail::Full), View::Fresh).await {
        Err(error) if error.is_forbidden() => return Ok(None),
        all => all?,
    };
    Ok(Some(all.iter().filter(|other| kinds::names(&other.id, &other.json(), &live.id)).cloned().collect()))
}

/// Whether the cluster surely has no controller that would remove the finalizer. A user who may not list Deployments
/// cannot be sure, and is warned that the deletion is pending.
async fn is_uninstalled(on: &ClusterReconciler<'_>, finalizer: Finalizer) -> Result<bool, Error> {
    match on.cluster.list(&Query::new(Kind::deployment(), Detail::Full), View::Fresh).await {
        Err(error) if error.is_forbidden() => Ok(false),
        all => Ok(all?.iter().all(|deployment| finalizer.operator.image_in(deployment).is_none())),
    }
}

pub async fn remove_finalizer(on: &ClusterReconciler<'_>, live: &Live, finalizer: &str) -> Result<(), Error> {
    let without = |live: &Live| json!({"finalizers": Vec::from_iter(live.metadata.finalizers.iter().filter(|name| *name != finalizer))});
    patch_metadata(on, live, without).await
}
