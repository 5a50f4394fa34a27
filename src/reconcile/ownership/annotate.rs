//! Writes and removes the annotations of the [`journal`](super::journal).

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::json;

use super::INSTANCE;
use super::journal::{KINDS, UNFINISHED, Unrecorded, added_kinds, kinds_annotation};
use crate::cluster::{Error, Kind, Live};
use crate::reconcile::failure::Failure;
use crate::reconcile::reconciler::ClusterReconciler;
use crate::reconcile::write::conflict::patch_metadata;
use crate::reconcile::write::wait::retry_while_dependency_missing;

/// Names the kinds that an update adds, once, before the first write to the cluster.
pub(crate) async fn with_new_kinds(on: &ClusterReconciler<'_>) -> Result<(), Failure> {
    let Unrecorded::Kinds(new) = &on.journal.unrecorded else { return Ok(()) };
    let anchor = on.journal.with_page(on.cluster.name(), |page| page.anchor.take());
    let Some(anchor) = anchor.filter(|anchor| !new.is_subset(&added_kinds(anchor))) else { return Ok(()) };
    let annotations = |live: &Live| json!({"annotations": {KINDS: kinds_annotation(added_kinds(live).union(new))}});
    let patched = retry_while_dependency_missing(on, || patch_metadata(on, &anchor, annotations)).await;
    patched.map_err(|error| on.failed(&anchor.id, error))
}

/// After an apply that succeeded, removes what state now records, and the kinds that are no longer declared. The other
/// kinds stay named, since the run may still be killed before Terraform saves the state.
pub async fn as_finished(on: &ClusterReconciler<'_>, declared: &BTreeSet<Kind>) -> Result<(), Error> {
    let (mut annotated, first_write) =
        on.journal.with_page(on.cluster.name(), |page| (page.annotated.clone(), page.first_write.clone()));
    // An inherited object has since been given our id or been deleted, and either way has lost the annotation.
    annotated.retain(|live| live.label(INSTANCE) == Some(&on.owner.instance));
    if let Some(first) = first_write {
        annotated.extend(on.cluster.get_by_id(first.kind(), first.id()).await?.map(Arc::new));
    }
    let is_outdated =
        |live: &&Arc<Live>| live.annotation(UNFINISHED).is_some() || !added_kinds(live).is_subset(declared);
    let annotations = |live: &Live| json!({"annotations": {UNFINISHED: null, KINDS: kinds_annotation(added_kinds(live).intersection(declared))}});
    for live in annotated.iter().filter(is_outdated) {
        retry_while_dependency_missing(on, || patch_metadata(on, live, annotations)).await?;
    }
    Ok(())
}
