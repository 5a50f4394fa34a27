//! Puts off the deletion of an object for as long as another of the fleet's names it, such as a flavor that a queue lists.
//!
//! Kueue's finalizer would keep it in any case. But a deletion cannot be taken back, and the resource that is to stop
//! naming it comes later in the run and may be refused.

use std::slice;
use std::sync::Arc;

use super::prune;
use crate::cluster::{Live, ObjectId};
use crate::kinds;
use crate::reconcile::ownership::annotate;
use crate::reconcile::{ChangeSet, ClusterReconciler, Failure};

/// Prunes what is no longer declared, but for the objects that are still named.
pub async fn prune_unnamed(on: &ClusterReconciler<'_>, changes: &ChangeSet) -> Result<(), Failure> {
    let (mut unnamed, mut named, is_destroy) = (Vec::new(), Vec::new(), changes.objects().is_empty());
    for live in users_first(changes.to_prune()) {
        let Some(user) = user_of(on, live, &unnamed).await? else {
            unnamed.push(live.clone());
            continue;
        };
        named.push(live.clone());
        // Every resource leaves a retiring cluster, so the object's user goes too, and a warning would be noise.
        if on.is_retiring {
            continue;
        }
        let otherwise = if is_destroy { "delete it by hand when that is so" } else { "a later apply deletes it" };
        let detail =
            format!("{} goes when {user} no longer names it. If that is not in this run, {otherwise}.", live.id);
        on.warn(&format!("A deletion is still pending: {}", live.id), detail);
    }
    prune::objects(on, &unnamed).await?;
    // After a destroy no state records them. A resource that declares one again then inherits it.
    if is_destroy && let Some(first) = named.first() {
        annotate::as_unfinished(on, &named).await.map_err(|error| on.failed(&first.id, error))?;
    }
    on.call.run.announced().postponed.entry(on.cluster.name().to_owned()).or_default().extend(named);
    Ok(())
}

/// Deletes the objects that the run has put off, and that nothing names any more. Another resource may have been done
/// just before this one put off its own, so those are looked at again too.
pub async fn catch_up(on: &ClusterReconciler<'_>) {
    let all = on.call.run.announced().postponed.get(on.cluster.name()).cloned().unwrap_or_default();
    for live in users_first(&all) {
        let deleted = match user_of(on, live, &[]).await {
            Ok(Some(_)) => continue,
            Ok(None) => prune::objects(on, slice::from_ref(live)).await,
            Err(failure) => Err(failure),
        };
        // It is another resource's object, so this one does not fail for it.
        if let Err(failure) = deleted {
            let detail = format!("{failure}\n\nIf the next plan does not show it, delete it by hand.");
            on.warn(&format!("A deletion that was put off has failed: {}", live.id), detail);
        }
        let mut announced = on.call.run.announced();
        announced.postponed.entry(on.cluster.name().to_owned()).or_default().retain(|other| other.id != live.id);
    }
}

fn users_first(objects: &[Arc<Live>]) -> Vec<&Arc<Live>> {
    kinds::staged(objects, |live| kinds::of(&live.id).stage).into_iter().rev().flatten().collect()
}

/// An object of the fleet that names this one and stays. What others have made is no part of the run.
async fn user_of(on: &ClusterReconciler<'_>, live: &Live, leaving: &[Arc<Live>]) -> Result<Option<ObjectId>, Failure> {
    let holders = prune::holders(on, live).await.map_err(|error| on.failed(&live.id, error))?.unwrap_or_default();
    let stays = |user: &&Arc<Live>| !user.is_terminating() && leaving.iter().all(|other| other.id != user.id);
    Ok(holders.iter().filter(|user| on.owner.shares_fleet(user)).find(stays).map(|user| user.id.clone()))
}
