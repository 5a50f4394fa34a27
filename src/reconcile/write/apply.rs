//! Writes objects, whatever stands in the way: other managers' fields, a deletion under way, an immutable field.

use serde_json::{Value as Json, json};

use super::conflict::{TRIES, contended};
use super::managed_fields::{self, Moment, Scope};
use super::wait::{self, retry_while_dependency_missing};
use super::{mend, recreate};
use crate::cluster::{Error, FIELD_MANAGER, Kind, Live, Object, ObjectId};
use crate::concurrency::at_most;
use crate::kinds::{self, staged};
use crate::marks::{HASH, INSTANCE};
use crate::reconcile::observe::change_set::can_recreate;
use crate::reconcile::ownership::HELM_RELEASE;
use crate::reconcile::{ChangeSet, ClusterReconciler, Failure, ObjectDiff, rollback};
use crate::syntax::json::set;

/// The most writes in flight to one cluster.
const WRITES_AT_ONCE: usize = 8;

/// The most applies of one object: one for each API version that other managers wrote at, and a few for conflicts.
const MOST_APPLIES: usize = 8;

/// An object, and the form in which to write it now.
pub struct Write<'a> {
    pub diff: &'a ObjectDiff,
    pub body: Json,
}

impl<'a> Write<'a> {
    /// The desired form. Only this form bears the hash, so a transitional one shows as drift.
    pub fn desired(diff: &'a ObjectDiff) -> Self {
        let mut body = diff.desired().to_json();
        if !diff.id().is_namespace() {
            set(&mut body, &["metadata", "annotations", HASH], diff.desired().hash());
        }
        Self { diff, body }
    }
}

pub async fn missing_namespaces(on: &ClusterReconciler<'_>, changes: &ChangeSet) -> Result<(), Failure> {
    for name in changes.missing_namespaces() {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        let created = on.cluster.create(&Kind::namespace(), None, &namespace).await;
        created.map_err(|error| on.failed(&ObjectId::new(&Kind::namespace(), None, name), error))?;
    }
    Ok(())
}

/// Writes all that differs, stage by stage, each object in the form that `form` gives.
pub async fn in_stages(
    on: &ClusterReconciler<'_>,
    changes: &ChangeSet,
    form: impl Fn(&ObjectDiff) -> Write<'_>,
) -> Result<(), Failure> {
    for stage in staged(changes.to_write(), |diff| kinds::of(diff.id()).stage) {
        together(on, stage.iter().map(|diff| form(diff)).collect()).await?;
        wait::for_crds(on, &stage).await?;
    }
    Ok(())
}

/// Writes objects that do not depend on each other.
pub async fn together(on: &ClusterReconciler<'_>, mut writes: Vec<Write<'_>>) -> Result<(), Failure> {
    if let Some(first) =
        on.journal.choose_first_write(on.cluster.name(), writes.iter().map(|write| write.diff.desired()).collect())
    {
        object(on, writes.remove(first)).await?;
    }
    Failure::gather(at_most(WRITES_AT_ONCE, writes.into_iter().map(|write| object(on, write))).await).map(drop)
}

async fn object(on: &ClusterReconciler<'_>, write: Write<'_>) -> Result<(), Failure> {
    let diff = write.diff;
    write_object(on, write).await.map_err(|failure| failure.hiding(diff.confidential(on.options)))
}

async fn write_object(on: &ClusterReconciler<'_>, Write { diff, mut body }: Write<'_>) -> Result<(), Failure> {
    let (id, desired) = (diff.id(), &**diff.desired());
    let mut live = diff.live().map(|live| &**live);
    if let Some(terminating) = live.take_if(|live| live.is_terminating()) {
        recreate::wait_until_deleted(on, terminating).await?;
    }
    tracing::debug!(cluster = on.cluster.name(), object = %id, "writing");
    mend::prepare(on, diff, &mut body).await.map_err(|error| on.failed(id, error))?;
    let written = if id.is_namespace() {
        match on.cluster.apply(desired.kind(), id, &body, &on.options.namespace_manager()).await {
            Ok(applied) => mend::note_admission(on, desired, &body, &applied).await,
            Err(error) => Err(error),
        }
    } else {
        on.owner.add_labels(&mut body);
        on.journal.annotate(on.cluster.name(), on.owner, id, &mut body);
        match (apply(on, desired, live, &body).await, live) {
            (Err(error), Some(live)) if error.is_immutable() && can_recreate(live) => {
                make_again(on, desired, live, &body).await?;
                Ok(())
            }
            (applied, _) => applied,
        }
    };
    written.map_err(|error| on.failed(id, error))
}

/// Deletes the object and creates it anew. If the new one fails after all, the old one is restored.
async fn make_again(on: &ClusterReconciler<'_>, desired: &Object, live: &Live, body: &Json) -> Result<(), Failure> {
    let (kind, id) = (desired.kind(), desired.id());
    let old = on.cluster.get_again(live).await.map_err(|error| on.failed(id, error))?;
    let old = old.filter(|old| old.metadata.uid == live.metadata.uid && old.label(INSTANCE) == live.label(INSTANCE));
    recreate::delete(on, old.as_ref().unwrap_or(live), body).await?;
    let Err(error) = apply(on, desired, None, body).await else {
        let copied = recreate::copy_added_metadata(on, old.as_ref().unwrap_or(live), body).await;
        return copied.map_err(|error| on.failed(id, error));
    };
    let failure = on.failed(id, error);
    let Some(old) = old else { return Err(failure) };
    let on = &on.with_new_deadline();
    Err(match on.waiting_out_outages(rollback::object::restore(on, kind, id, &old.json())).await {
        Ok(()) => failure,
        Err(unrestored) => failure.and(unrestored),
    })
}

async fn apply(on: &ClusterReconciler<'_>, desired: &Object, live: Option<&Live>, body: &Json) -> Result<(), Error> {
    let is_takeover = |live: &Live| on.owner.foreign_owner(live).is_some() || live.annotation(HELM_RELEASE).is_some();
    let scope = if live.is_some_and(is_takeover) { Scope::Takeover } else { Scope::AddedFields };
    // Migrating first lets one write replace the old form with the new, so that pods restart only once.
    if let Some(live) = live {
        migrate_fields(on, desired, live, scope, Moment::BeforeApply).await?;
    }
    let mut applies = 0;
    loop {
        let request = || on.cluster.apply(desired.kind(), desired.id(), body, FIELD_MANAGER);
        let applied = retry_while_dependency_missing(on, request).await?;
        if !migrate_fields(on, desired, &applied.live, scope, Moment::AfterApply).await? {
            return mend::note_admission(on, desired, body, &applied).await;
        }
        applies += 1;
        if applies == MOST_APPLIES {
            return Err(mend::never_settles(on, desired, &applied.live));
        }
    }
}

/// Tells whether the object needs another apply: fields were migrated, or someone wrote to it meanwhile.
async fn migrate_fields(
    on: &ClusterReconciler<'_>,
    desired: &Object,
    live: &Live,
    scope: Scope,
    moment: Moment,
) -> Result<bool, Error> {
    let mut newer = None;
    for _ in 0..TRIES {
        let live = newer.as_ref().unwrap_or(live);
        let Some(patch) = managed_fields::migration(desired, live, &on.options.drift, scope, moment) else {
            return Ok(newer.is_some());
        };
        match retry_while_dependency_missing(on, || on.cluster.merge(live, &patch)).await {
            Err(error) if error.is_conflict() => newer = on.cluster.get_again(live).await?,
            migrated => return migrated.map(|_| true),
        }
    }
    Err(contended())
}
