//! Requests with a precondition, repeated while someone else's writes spoil it.

use serde_json::{Value as Json, json};

use crate::cluster::{Error, Live, Propagation};
use crate::marks::INSTANCE;
use crate::reconcile::reconciler::ClusterReconciler;
use crate::syntax::json::set;

/// The most tries at a request that keeps meeting a conflict.
pub(crate) const TRIES: usize = 10;

pub(crate) fn contended() -> Error {
    Error::Unusable("someone else keeps changing it".to_owned())
}

enum Request<'a> {
    Delete(Propagation),
    PatchMetadata(&'a (dyn Fn(&Live) -> Json + Sync)),
}

/// Deletes the object that was read, unless it has since been replaced or has passed to another resource.
pub(crate) async fn delete(on: &ClusterReconciler<'_>, live: &Live, propagation: Propagation) -> Result<(), Error> {
    while_same_owner(on, live, Request::Delete(propagation)).await
}

/// Merges into an object's metadata, unless it has since been replaced or has passed to another resource.
pub async fn patch_metadata(
    on: &ClusterReconciler<'_>,
    live: &Live,
    metadata: impl Fn(&Live) -> Json + Sync,
) -> Result<(), Error> {
    while_same_owner(on, live, Request::PatchMetadata(&metadata)).await
}

async fn while_same_owner(on: &ClusterReconciler<'_>, live: &Live, request: Request<'_>) -> Result<(), Error> {
    let is_same = |now: &Live| {
        now.metadata.uid == live.metadata.uid
            && now.label(INSTANCE) == live.label(INSTANCE)
            && now.is_controlled() == live.is_controlled()
    };
    let mut newer = None;
    for _ in 0..TRIES {
        let current = newer.as_ref().unwrap_or(live);
        let sent = match request {
            Request::Delete(propagation) => on.cluster.delete(current, propagation).await,
            Request::PatchMetadata(metadata) => {
                let mut patch = json!({"metadata": metadata(current)});
                set(&mut patch, &["metadata", "resourceVersion"], &*current.metadata.resource_version);
                on.cluster.merge(current, &patch).await.map(drop)
            }
        };
        match sent {
            Err(error) if error.is_conflict() => newer = on.cluster.get_again(live).await?.filter(is_same),
            Err(error) if !error.is_not_found() => return Err(error),
            _ => return Ok(()),
        }
        if newer.is_none() {
            return Ok(());
        }
    }
    Err(contended())
}
