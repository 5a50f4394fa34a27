//! Writes and removes the annotations of the [`journal`](super::journal).

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::json;

use super::journal::{Unrecorded, added_kinds, cost_of_annotating, kinds_annotation};
use crate::cluster::{Error, FIELD_MANAGER, Kind, Live};
use crate::concurrency::lock;
use crate::marks::{INSTANCE, KINDS, UNFINISHED};
use crate::reconcile::write::wait::retry_while_dependency_missing;
use crate::reconcile::{ChangeSet, ClusterReconciler, Failure, patch_metadata};

/// Names the kinds that an update adds, before the first write to the cluster.
pub async fn with_new_kinds(on: &ClusterReconciler<'_>, changes: &ChangeSet) -> Result<(), Failure> {
    let (Unrecorded::Kinds(new), Some(anchor)) = (&on.journal.unrecorded, &changes.owners().anchor) else {
        return Ok(());
    };
    if new.is_subset(&added_kinds(anchor)) || changes.to_write().next().is_none() {
        return Ok(());
    }
    let annotations = |live: &Live| json!({"annotations": {KINDS: kinds_annotation(added_kinds(live).union(new))}});
    let patched = retry_while_dependency_missing(on, || patch_metadata(on, anchor, annotations)).await;
    patched.map_err(|error| on.failed(&anchor.id, error))
}

/// After an apply that succeeded, removes what state now records, and the kinds that are no longer declared. The other
/// kinds stay named, since the run may still be killed before Terraform saves the state.
pub async fn as_finished(
    on: &ClusterReconciler<'_>,
    annotated: &[Arc<Live>],
    declared: &BTreeSet<Kind>,
) -> Result<(), Error> {
    let is_ours = |live: &Arc<Live>| live.label(INSTANCE) == Some(&on.owner.instance);
    let (mut annotated, inherited): (Vec<_>, Vec<_>) = annotated.iter().cloned().partition(is_ours);
    // An inherited object has since been given our id, or been deleted.
    let first_write = lock(&on.journal.first_writes).get(on.cluster.name()).cloned();
    let inherited = inherited.iter().map(|live| (&live.kind, &live.id));
    for (kind, id) in Vec::from_iter(inherited.chain(first_write.iter().map(|first| (first.kind(), first.id())))) {
        annotated.extend(on.cluster.get_by_id(kind, id).await?.map(Arc::new).filter(is_ours));
    }
    let is_outdated =
        |live: &&Arc<Live>| live.annotation(UNFINISHED).is_some() || !added_kinds(live).is_subset(declared);
    let annotations = |live: &Live| json!({"annotations": {UNFINISHED: null, KINDS: kinds_annotation(added_kinds(live).intersection(declared))}});
    for live in annotated.iter().filter(is_outdated) {
        retry_while_dependency_missing(on, || patch_metadata(on, live, annotations)).await?;
    }
    Ok(())
}

/// Says that the state is about to forget the resource, so that whoever declares its objects next inherits them.
/// Tells whether there was an object to say it on.
pub async fn as_unfinished(on: &ClusterReconciler<'_>, ours: &[Arc<Live>]) -> Result<bool, Error> {
    let written = ours.iter().filter(|live| live.applied_by(FIELD_MANAGER).is_some());
    let Some(live) = written.min_by_key(|live| cost_of_annotating(&live.id)) else { return Ok(false) };
    let annotations = |_: &Live| json!({"annotations": {UNFINISHED: Vec::from_iter(on.owner.instances()).join(",")}});
    retry_while_dependency_missing(on, || patch_metadata(on, live, annotations)).await.map(|()| true)
}
