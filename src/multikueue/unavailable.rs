//! While a worker is paused, unreachable or failing, the manager keeps its current connection to that worker.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;

use super::token::fleet_secrets;
use super::{can_work, is_connection, secret_of, workers_of};
use crate::cluster::{Error, Live, Object, ObjectId};
use crate::fleet::{Destination, Turn};
use crate::marks::{HASH, INSTANCE, WORKER_ANNOTATION};
use crate::reconcile::{ChangeSet, ClusterReconciler, Failure, ObjectDiff, ObjectSet, Reason, patch_metadata};

/// Adds the kubeconfig Secrets that cannot be compared with their worker's token, but are seen to be missing or wrong.
/// Each stands there as its placeholder, which [`defer_changes`] keeps from being written.
pub async fn with_broken_kubeconfigs(
    at: &Destination<'_>,
    set: &ObjectSet<'_>,
    changes: ChangeSet,
) -> Result<ChangeSet, Error> {
    let Destination { on, desired, reached, .. } = at;
    // A worker that no apply has reached has never had a token, so the manager rightly has no Secret for it.
    let is_due =
        |id: &ObjectId| set.unresolved.contains(id) && workers_of(desired, id).all(|name| reached.contains(name));
    let placeholders: Vec<_> = desired.objects.iter().filter(|object| is_due(object.id())).collect();
    if placeholders.is_empty() {
        return Ok(changes);
    }
    let secrets = fleet_secrets(on.cluster, &on.owner.fleet, on.phase.view()).await?;
    let broken = placeholders.into_iter().filter_map(|placeholder| {
        let live = secrets.iter().find(|live| live.id == *placeholder.id());
        let real = desired.deferred.get(placeholder.id())?;
        let is_broken = live.is_none_or(|live| live.is_terminating() || !real.may_be_right(placeholder, live));
        is_broken.then(|| ObjectDiff::new(placeholder.clone(), live.cloned(), on.owner, on.options))
    });
    Ok(changes.with_objects(changes.objects().iter().cloned().chain(broken)))
}

/// The changes without those that would break the connection to an unavailable worker, or `None` if there is none such.
pub async fn defer_changes(
    at: &Destination<'_>,
    changes: &ChangeSet,
    turn: &Turn<'_>,
) -> Result<Option<ChangeSet>, Failure> {
    let Destination { on, desired, .. } = at;
    let is_affected = |diff: &&ObjectDiff| {
        (is_connection(diff.id()) || diff.id().is("", "Secret")) && !can_work(desired, diff.id(), turn)
    };
    let mut deferred = BTreeMap::new();
    for diff in changes.objects().iter().filter(is_affected) {
        let worker = workers_of(desired, diff.id()).next();
        let is_former = |live: &&Arc<Live>| is_connection(&live.id) && live.annotation(WORKER_ANNOTATION) == worker;
        if let Some(former) = changes.to_prune().iter().find(is_former) {
            let why = "it cannot be renamed while its worker is paused, unreachable or failing".to_owned();
            return Err(
                on.failure(&former.id, Reason::Refused { why, advice: "Apply this change when the worker is back." })
            );
        }
        if let Some(live) = diff.live().filter(|live| live.annotation(HASH) != Some(diff.desired().hash())) {
            deferred.insert(diff.id(), secret_of(&live.json()));
        }
    }
    let is_placeholder = |diff: &&ObjectDiff| {
        desired.deferred.contains_key(diff.id())
            && desired.relies_on.contains_key(diff.id())
            && desired.objects.iter().any(|declared| Arc::ptr_eq(declared, diff.desired()))
    };
    for diff in changes.objects().iter().filter(is_placeholder) {
        let (id, worker) = (diff.id(), workers_of(desired, diff.id()).next().unwrap_or_default());
        let detail = format!(
            "{id} is missing or not as declared, and cannot be written without the token on {worker:?}. Apply again \
             when that worker is not paused and answers."
        );
        on.warn(&format!("The manager's kubeconfig for {worker:?} cannot be mended"), detail);
        deferred.insert(id, id.name.clone());
    }
    let is_in_use = |live: &Live| live.id.is("", "Secret") && deferred.values().any(|secret| *secret == live.id.name);
    let rest = changes
        .with_objects(changes.objects().iter().filter(|diff| !deferred.contains_key(diff.id())).cloned())
        .with_to_prune(changes.to_prune().iter().filter(|live| !is_in_use(live)).cloned());

    let on_manager = desired.objects.iter().filter(|object| desired.relies_on.contains_key(object.id()));
    for object in on_manager.filter(|object| rest.object(object.id()).is_none()) {
        // The worker is available but its kubeconfig is unresolved. Going on would revoke a token that is still in use.
        if can_work(desired, object.id(), turn) {
            return Err(unread_token(at, object.id()).await);
        }
        relabel(on, object).await.map_err(|error| on.failed(object.id(), error))?;
    }
    Ok((!deferred.is_empty()).then_some(rest))
}

/// Asks the worker again for its token, to say why a kubeconfig could not be made from it.
async fn unread_token(at: &Destination<'_>, kubeconfig: &ObjectId) -> Failure {
    let worker = workers_of(at.desired, kubeconfig).next().unwrap_or_default();
    let mut why = format!("the token on {worker:?} could not be read");
    if let Some(cluster) = at.clusters.get(worker)
        && let Err(error) = fleet_secrets(cluster, &at.on.owner.fleet, at.on.phase.view()).await
    {
        why = format!("{why}: {error}");
    }
    at.on.failure(kubeconfig, Reason::Refused { why, advice: "No token was revoked. Apply again." })
}

/// Puts our id on an object that is left as it is. When Terraform replaces the resource, destroying the old instance
/// would otherwise delete the object.
async fn relabel(on: &ClusterReconciler<'_>, object: &Object) -> Result<(), Error> {
    match on.cluster.get_by_id(object.kind(), object.id()).await? {
        Some(live)
            if on.owner.shares_fleet(&live)
                && on.owner.foreign_owner(&live).is_none()
                && live.label(INSTANCE) != Some(&on.owner.instance) =>
        {
            patch_metadata(on, &live, |_| json!({"labels": {INSTANCE: on.owner.instance}})).await
        }
        _ => Ok(()),
    }
}
