//! Asks the API server about each write before the first is made.
//!
//! A refusal counts only if none of the apply's own earlier writes could lift it. Otherwise the write itself decides, and
//! a failure there is rolled back.

use std::collections::BTreeSet;
use std::time::Duration;

use super::apply::Write;
use super::recreate;
use super::wait::FOR_MISSING_DEPENDENCY;
use crate::cluster::{Error, FIELD_MANAGER, ObjectId};
use crate::concurrency::at_most;
use crate::kinds::{self, Stage};
use crate::reconcile::observe::change_set::can_recreate;
use crate::reconcile::{ChangeSet, ClusterReconciler, Failure, ObjectDiff, Reason};
use crate::syntax::json::{Lookup, set};

/// The most dry runs in flight to one cluster.
const DRY_RUNS_AT_ONCE: usize = 8;

/// Checks the objects to write that `is_chosen` picks. A lone write is its own check.
pub async fn check(
    on: &ClusterReconciler<'_>,
    changes: &ChangeSet,
    is_chosen: impl Fn(&ObjectId) -> bool,
) -> Result<(), Failure> {
    if changes.to_write().nth(1).is_none() {
        return Ok(());
    }
    let writes = &Writes::of(changes);
    let chosen = changes.to_write().filter(|diff| is_chosen(diff.id()) && writes.can_be_tried(diff));
    let chosen: Vec<_> = chosen.collect();
    let runs = chosen.into_iter().map(|diff| async move {
        object(on, diff, writes).await.map_err(|failure| failure.hiding(diff.confidential(on.options)))
    });
    Failure::gather(at_most(DRY_RUNS_AT_ONCE, runs).await).map(drop)
}

/// What an apply's writes may change about the API server's answer to its other writes.
#[derive(Default)]
struct Writes<'a> {
    new_namespaces: BTreeSet<&'a str>,
    /// The group and the kind of each CRD.
    defined: BTreeSet<(&'a str, &'a str)>,
    /// Such as accounts, roles and webhooks.
    governing: Vec<&'a ObjectId>,
    /// A controller or an aggregated API may come to serve a kind.
    may_serve_kinds: bool,
    creations: usize,
}

impl<'a> Writes<'a> {
    fn of(changes: &'a ChangeSet) -> Self {
        let mut writes = Self::default();
        writes.new_namespaces.extend(changes.missing_namespaces().iter().map(String::as_str));
        for diff in changes.to_write() {
            let (id, manifest, is_new) = (diff.id(), diff.desired().manifest(), is_new(diff));
            writes.new_namespaces.extend((id.is_namespace() && is_new).then_some(id.name.as_str()));
            let kind = || (manifest.text(&["spec", "group"]), manifest.text(&["spec", "names", "kind"]));
            writes.defined.extend(id.is_crd().then(kind));
            writes.governing.extend(kinds::governs_admission(id).then_some(id));
            writes.may_serve_kinds |= matches!(kinds::of(id).stage, Stage::Controllers | Stage::Extensions);
            writes.creations += usize::from(is_new);
        }
        writes
    }

    fn lacks_namespace(&self, id: &ObjectId) -> bool {
        id.namespace.as_deref().is_some_and(|namespace| self.new_namespaces.contains(namespace))
    }

    fn can_be_tried(&self, diff: &ObjectDiff) -> bool {
        let id = diff.id();
        // A namespace's LimitRange can make a Pod invalid, so no other namespace can stand in for a Pod's own.
        let needs_its_namespace = self.lacks_namespace(id) && id.is("", "Pod");
        let needs_its_crd = self.defined.contains(&(id.group.as_str(), id.kind.as_str()));
        !(needs_its_namespace || needs_its_crd || diff.live().is_some_and(|live| live.is_terminating()))
    }

    /// Whether the write might pass once the others are made.
    fn may_lift(&self, diff: &ObjectDiff, error: &Error) -> bool {
        let id = diff.id();
        let is_governed = self.governing.iter().any(|other| *other != id);
        match error {
            _ if error.is_malformed() || error.is_outage() || error.is_namespace_missing() => false,
            _ if error.is_webhook_down() || error.is_conflict() => true,
            // A binding to a role that does not exist yet is answered with 404 too.
            _ if error.is_not_found() => {
                (is_governed && kinds::governs_admission(id))
                    || (self.may_serve_kinds && !kinds::is_built_in(&id.group))
            }
            // The webhook of a kind that the provider does not know may look for any other object.
            _ if error.is_denied() && kinds::of(id).stage == Stage::Others => {
                is_governed || self.creations > usize::from(is_new(diff))
            }
            _ => is_governed,
        }
    }
}

fn is_new(diff: &ObjectDiff) -> bool {
    diff.live().is_none_or(|live| live.is_terminating())
}

async fn object(on: &ClusterReconciler<'_>, diff: &ObjectDiff, writes: &Writes<'_>) -> Result<(), Failure> {
    let (kind, id, mut body) = (diff.desired().kind(), diff.id(), Write::desired(diff).body);
    if !id.is_namespace() {
        on.owner.add_labels(&mut body);
    }
    if writes.lacks_namespace(id) {
        // Another namespace has other policies, but the same schema.
        set(&mut body, &["metadata", "namespace"], "default");
        let tried = on.cluster.dry_run_create(kind, &ObjectId::new(kind, Some("default"), &id.name), &body).await;
        return match tried {
            Err(error) if error.is_malformed() || error.is_outage() => Err(on.failed(id, error)),
            _ => Ok(()),
        };
    }
    let mut waiter = None;
    let error = loop {
        let Err(error) = on.cluster.dry_run(kind, id, &body).await else { return Ok(()) };
        if writes.may_lift(diff, &error) {
            return Ok(());
        }
        if !error.is_not_found()
            || on.is_out_of_time()
            || on.waits_in_vain(waiter.get_or_insert_with(|| on.call.wait()), FOR_MISSING_DEPENDENCY)
        {
            break error;
        }
        // Another resource is at work and may bring the kind or the namespace, perhaps only after one of these writes.
        if on.started.elapsed() >= FOR_MISSING_DEPENDENCY * 2 {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    };
    drop(waiter);
    let Some(live) = diff.live().filter(|_| error.is_malformed()) else { return Err(on.failed(id, error)) };
    // The real write first removes other managers' fields, which may be all that makes the merged object invalid.
    let is_shared =
        live.metadata.managed_fields.iter().any(|by| by.manager != FIELD_MANAGER && by.subresource.is_empty());
    let is_immutable = error.is_immutable();
    if !(if is_immutable { can_recreate(live) } else { is_shared }) {
        return Err(on.failed(id, error));
    }
    match recreate::dry_run(on, live, &body).await {
        Err(refusal) if refusal.is_outage() => Err(on.failed(id, refusal)),
        Err(refusal) if is_immutable && !writes.may_lift(diff, &refusal) => {
            Err(on.failure(id, Reason::Irreplaceable(refusal)))
        }
        Err(refusal) if refusal.is_malformed() => Err(on.failed(id, error)),
        _ => Ok(()),
    }
}
