//! Gives one object its earlier form, and keeps the edits that other people have made since.

use serde_json::{Value as Json, json};

use super::merge::{self, Undone};
use crate::cluster::{Error, FIELD_MANAGER, Kind, Live, ObjectId};
use crate::marks::INSTANCE;
use crate::reconcile::observe::change_set::can_recreate;
use crate::reconcile::observe::drift::spare;
use crate::reconcile::write::conflict::{TRIES, contended};
use crate::reconcile::write::recreate;
use crate::reconcile::write::wait::retry_while_dependency_missing;
use crate::reconcile::{ClusterReconciler, Failure, Owner, Reason};
use crate::syntax::json::{Lookup, set};

pub(crate) async fn restore(
    on: &ClusterReconciler<'_>,
    kind: &Kind,
    id: &ObjectId,
    before: &Json,
) -> Result<(), Failure> {
    put_back(on, kind, id, before).await.map_err(|failure| failure.hiding(on.options.confidential(&[before])))
}

async fn put_back(on: &ClusterReconciler<'_>, kind: &Kind, id: &ObjectId, before: &Json) -> Result<(), Failure> {
    let (failed, namespace) = (|error| on.failed(id, error), id.namespace.as_deref());
    let namespace_manager = on.options.namespace_manager();
    // Admission may rewrite the restored form, so that it never equals the earlier one.
    let mut is_written = false;
    for _ in 0..TRIES {
        let found = retry_while_dependency_missing(on, || on.cluster.get(kind, namespace, &id.name)).await;
        let Some(now) = found.map_err(failed)? else {
            let body = merge::content(before);
            let create = || on.cluster.create(kind, namespace.or(Some("default")), &body);
            retry_while_dependency_missing(on, create).await.map_err(failed)?;
            is_written = true;
            continue;
        };
        if now.is_terminating() {
            recreate::wait_until_deleted(on, &now).await?;
            continue;
        }
        let owners = [on.owner.instance.as_str(), before.text(&["metadata", "labels", INSTANCE])];
        if Owner::instance_of(&now).is_some_and(|instance| !owners.contains(&instance)) {
            let why = "another resource has taken it over meanwhile".to_owned();
            return Err(on.failure(id, Reason::Refused { why, advice: "" }));
        }
        let json = now.json();
        let mut undone = merge::undo(before, &json, &[FIELD_MANAGER, &namespace_manager]);
        spare::in_rollback(&on.options.drift, before, &now, &mut undone);
        let written = if is_written || undone.content == merge::content(&json) {
            restore_writers(on, &now, &undone).await
        } else {
            let replaced = replace(on, &now, &undone).await;
            is_written = replaced.is_ok();
            async { restore_writers(on, &replaced?, &undone).await }.await
        };
        match written {
            Err(error) if error.is_immutable() && can_recreate(&now) => {
                recreate::delete(on, &now, &undone.content).await?
            }
            Err(error) if error.is_conflict() => {}
            written => return written.map_err(failed),
        }
    }
    Err(failed(contended()))
}

async fn replace(on: &ClusterReconciler<'_>, now: &Live, undone: &Undone) -> Result<Live, Error> {
    let mut body = undone.content.clone();
    set(&mut body, &["metadata", "resourceVersion"], &*now.metadata.resource_version);
    // A kind with no status subresource would lose its status to an update that leaves it out.
    if let Some(status) = now.json().get("status") {
        set(&mut body, &["status"], status.clone());
    }
    retry_while_dependency_missing(on, || on.cluster.replace(now, &body)).await
}

/// An update moves every field that it changes out of our apply entry, which the next plan would read as drift.
async fn restore_writers(on: &ClusterReconciler<'_>, now: &Live, undone: &Undone) -> Result<(), Error> {
    if undone.has_writers_of(&now.json()) {
        return Ok(());
    }
    let patch =
        json!({"metadata": {"resourceVersion": now.metadata.resource_version, "managedFields": undone.writers}});
    retry_while_dependency_missing(on, || on.cluster.merge(now, &patch)).await.map(drop)
}
