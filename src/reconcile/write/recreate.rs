//! Deletes an object so that it can be made again, once its replacement is known to be accepted.

use std::time::Duration;

use serde_json::Value as Json;

use super::conflict;
use super::wait::{self, retry_while_dependency_missing};
use crate::cluster::{Error, Kind, Live, Propagation, is_an_owners_mark};
use crate::kinds;
use crate::reconcile::observe::diff::FieldPath;
use crate::reconcile::observe::drift::people::is_person;
use crate::reconcile::{ClusterReconciler, Failure, Reason};
use crate::syntax::json::{Lookup, set};

/// How long an object that is being deleted gets to go, when its name is needed again.
const FOR_DELETION: Duration = Duration::from_secs(45);

/// Asks the API server whether it would create `replacement` if `live` were gone.
pub(crate) async fn dry_run(on: &ClusterReconciler<'_>, live: &Live, replacement: &Json) -> Result<(), Error> {
    let kind = Kind::new(replacement.text(&["apiVersion"]), &live.kind.name);
    on.cluster.dry_run_create(&kind, &live.id, &kinds::without_claims(live, replacement)).await
}

pub(crate) async fn delete(on: &ClusterReconciler<'_>, live: &Live, replacement: &Json) -> Result<(), Failure> {
    let accepted = retry_while_dependency_missing(on, || dry_run(on, live, replacement)).await;
    accepted.map_err(|error| on.failure(&live.id, Reason::Irreplaceable(error)))?;
    on.log(&format!("making {} again, since an immutable field changes", live.id));
    let keeps_pods = on.options.keep_pods_on_recreate && live.id.is("apps", "Deployment");
    let propagation = if keeps_pods { Propagation::Orphan } else { Propagation::Background };
    conflict::delete(on, live, propagation).await.map_err(|error| on.failed(&live.id, error))?;
    wait_until_deleted(on, live).await
}

/// Gives the replacement the labels and annotations that people had added to `old`, which an update would have kept.
/// Controllers put their own back.
pub(crate) async fn copy_added_metadata(
    on: &ClusterReconciler<'_>,
    old: &Live,
    replacement: &Json,
) -> Result<(), Error> {
    let is_kept = |key: &str| !(kinds::of(&old.id).acts_on)(key) && !is_an_owners_mark(key);
    let people = old.metadata.managed_fields.iter().filter(|by| is_person(&by.manager));
    // A takeover removes the earlier owner's fields, and `kubectl` may be that owner.
    for person in people.filter(|_| on.owner.foreign_owner(old).is_none()) {
        let (written, mut patch) = (person.field_set(), Json::Null);
        for (map, entries) in [("labels", &old.metadata.labels), ("annotations", &old.metadata.annotations)] {
            for (key, value) in entries.iter().filter(|(key, _)| is_kept(key)) {
                let is_theirs = FieldPath::of(&["metadata", map, key]).is_member_of(&written);
                if is_theirs && replacement.at(&["metadata", map, key]).is_null() {
                    set(&mut patch, &["metadata", map, key], value.as_str());
                }
            }
        }
        if !patch.is_null() {
            on.cluster.merge_as(&person.manager, old, &patch).await?;
        }
    }
    Ok(())
}

pub(crate) async fn wait_until_deleted(on: &ClusterReconciler<'_>, live: &Live) -> Result<(), Failure> {
    match wait::for_deletion(on, live, FOR_DELETION).await.map_err(|error| on.failed(&live.id, error))? {
        None => Ok(()),
        Some(held) => Err(on.failure(&live.id, Reason::Terminating { finalizers: held.metadata.finalizers.clone() })),
    }
}
