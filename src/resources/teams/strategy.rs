//! Writes an organisation's change to a busy cluster in [`steps`], within the guarded sequence.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;

use super::holds;
use super::steps::{self, Rewrite, Step, Steps};
use crate::cluster::{Error, Live, Object};
use crate::diagnostic::{Diagnostic, Diagnostics, Path};
use crate::fleet::{ControllerState, Destination, Objects, Order, Strategy, Turn, TurnResult, guarded};
use crate::kueue::lifecycle::{API_VERSION, GROUP};
use crate::marks::{HASH, TEAMS};
use crate::reconcile::rollback::safeguard::Safeguard;
use crate::reconcile::write::apply;
use crate::reconcile::{ChangeSet, ClusterReconciler, Failure, Full, ObjectDiff, Options, Warning};
use crate::scheduler::queues::Load;
use crate::syntax::json::{Lookup, remove, set};

/// The time that Kueue gets to take in one step. A Cohort has no status that would tell when it has.
const FOR_NOTICE: Duration = Duration::from_secs(1);

pub struct InSteps {
    pub objects: Objects,
    /// The namespaces that teams get by default, without naming them in `namespaces`.
    pub unasked_namespaces: BTreeSet<String>,
}

#[async_trait]
impl Strategy for InSteps {
    fn options(&self) -> &Options {
        self.objects.options()
    }

    fn order(&self) -> Order<'_> {
        self.objects.order()
    }

    async fn preflight(&self, at: &Destination<'_>, changes: ChangeSet) -> Result<(ChangeSet, Diagnostics), Error> {
        let (changes, mut found) = self.objects.preflight(at, changes).await?;
        found.extend(self.others_namespaces(at.on.cluster.name(), &changes));
        Ok((changes, found))
    }

    async fn explain(&self, _at: &Destination<'_>, changes: &ChangeSet) -> Vec<Warning> {
        let is_held = |diff: &ObjectDiff| diff.desired().manifest().at(&["spec", "stopPolicy"]) == "Hold";
        if !changes.to_write().any(is_held) {
            return Vec::new();
        }
        let shares =
            changes.objects().iter().filter(|it| it.id().is(GROUP, "ClusterQueue") || it.id().is(GROUP, "Cohort"));
        let both =
            shares.map(|diff| (diff.live().map(|live| live.json()).unwrap_or_default(), diff.desired().manifest()));
        holds::warnings(&both.collect::<Vec<_>>())
    }

    fn controller(&self, changes: &ChangeSet) -> ControllerState {
        self.objects.controller(changes)
    }

    async fn check_writes(&self, at: &Destination<'_>, changes: &ChangeSet) -> Result<(), Failure> {
        self.objects.check_writes(at, changes).await
    }

    async fn apply(&self, at: &Destination<'_>, changes: &ChangeSet, turn: &Turn<'_>) -> Result<TurnResult, Failure> {
        if changes.existing().all(|live| !is_queue(live) || Load::read(&live.json()).is_idle()) {
            return self.objects.apply(at, changes, turn).await;
        }
        let on = &at.on;
        let changes = &Full::read(on, &with_leaving_queues(on, changes)).await?;
        let safeguard = &Safeguard::new(on, changes, true, |_| true).await?;
        let around = |writes| after_steps(on, changes, safeguard, writes);
        let is_awaited = |diff: &ObjectDiff| self.objects.awaits(on, diff);
        guarded::apply(on, (changes, safeguard), around, is_awaited, false).await.map(TurnResult::from)
    }
}

impl InSteps {
    /// Refuses to give a team an existing namespace unasked. The engine would not, since a Namespace has no owner. Where
    /// a LocalQueue `default` exists, that is either ours or taken over with consent, which covers its namespace.
    pub(super) fn others_namespaces(&self, cluster: &str, changes: &ChangeSet) -> Diagnostics {
        let new_queues = changes.to_write().filter(|diff| diff.id().is(GROUP, "LocalQueue") && diff.live().is_none());
        let gained: BTreeSet<_> = new_queues.filter_map(|diff| diff.id().namespace.as_ref()).collect();
        let names = changes.to_write().filter(|diff| diff.id().is_namespace()).filter_map(|diff| {
            let (live, ours) = (diff.live()?, diff.desired().manifest().text(&["metadata", "labels", TEAMS]));
            (live.label(TEAMS) != Some(ours)).then_some(&live.id.name)
        });
        let refusal = |name: &String| {
            let at = Path::root("teams").key(name);
            let detail = format!(
                "`{at}` would get the namespace {name:?}, which exists already on cluster {cluster:?}. Its members could run jobs there, and \
                 every job there would go to its queue. If that is meant, set `namespaces = [{name:?}]` on the team. \
                 Otherwise name another there."
            );
            Diagnostic::error("A team has the name of an existing namespace", detail).at(at)
        };
        names.filter(|name| gained.contains(name) && self.unasked_namespaces.contains(*name)).map(refusal).collect()
    }
}

fn is_queue(live: &Live) -> bool {
    live.id.is(GROUP, "ClusterQueue")
}

/// A queue is deleted last, when the change can no longer be put back. So it is first written with no quota, or others
/// would get its guarantee while it still lends it.
fn with_leaving_queues(on: &ClusterReconciler<'_>, changes: &ChangeSet) -> ChangeSet {
    let emptied = changes.to_prune().iter().filter(|live| is_queue(live)).filter_map(|live| {
        let (metadata, spec) = (json!({"name": live.id.name}), json!({"stopPolicy": "Hold"}));
        let queue = json!({"apiVersion": API_VERSION, "kind": "ClusterQueue", "metadata": metadata, "spec": spec});
        Some(ObjectDiff::new(Arc::new(Object::new(queue).ok()?), Some(Arc::clone(live)), on.owner, on.options))
    });
    changes.with_objects(changes.objects().iter().cloned().chain(emptied))
}

async fn after_steps(
    on: &ClusterReconciler<'_>,
    changes: &ChangeSet,
    safeguard: &Safeguard,
    desired: guarded::Writes<'_>,
) -> Result<(), Failure> {
    let diffs: Vec<_> = changes.to_write().filter(|diff| diff.id().group == GROUP).collect();
    let mut rewrites = Vec::new();
    for diff in &diffs {
        let live = diff.live().map(|live| live.json()).unwrap_or_default();
        rewrites.push(Rewrite { live, desired: diff.desired().manifest() });
    }
    let Some(Steps { named, cuts, gains, retreat }) = steps::ahead_of(&rewrites) else { return desired.await };
    let all = (diffs.as_slice(), safeguard);
    write(on, all, named).await?;
    write(on, all, cuts).await?;
    let gained = async {
        write(on, all, gains).await?;
        desired.await?;
        safeguard.check(on).await
    };
    let gained = gained.await;
    if gained.as_ref().is_err_and(|failure| failure.outage().is_none()) {
        // The rollback restores these objects too, and reports any that it cannot.
        _ = write(&on.with_new_deadline(), all, retreat).await;
    }
    gained
}

async fn write(
    on: &ClusterReconciler<'_>,
    (diffs, safeguard): (&[&ObjectDiff], &Safeguard),
    step: Step,
) -> Result<(), Failure> {
    if step.is_empty() {
        return Ok(());
    }
    let mut writes = Vec::new();
    for (position, spec) in step {
        let mut write = safeguard.first_write(diffs[position]);
        // With no hash, a form that a killed apply leaves behind shows as drift.
        remove(&mut write.body, &["metadata", "annotations", HASH]);
        if !spec.is_null() {
            set(&mut write.body, &["spec"], spec);
        }
        writes.push(write);
    }
    let written = apply::together(on, writes).await;
    tokio::time::sleep(FOR_NOTICE).await;
    written
}
