//! Holds a write back until the objects that it names exist.

use std::collections::{BTreeMap, BTreeSet};

use super::wait::{self, FOR_BLOCKED_STATUS, WAITS_AT_ONCE};
use crate::cluster::rollout::Progress;
use crate::concurrency::at_most;
use crate::kinds::{self, Dependency, Readiness, Wait};
use crate::reconcile::failure::Failure;
use crate::reconcile::observe::change_set::{ChangeSet, ObjectDiff};
use crate::reconcile::reconciler::ClusterReconciler;
use crate::role::Role;

/// Waits for each object that a write begins to name, unless the resource declares that object itself.
pub async fn wait_for(on: &ClusterReconciler<'_>, changes: &ChangeSet, role: Role, waits: bool) -> Result<(), Failure> {
    let declared: BTreeSet<_> = changes.objects().iter().map(|diff| (&diff.id().kind, &diff.id().name)).collect();
    let mut needed = BTreeMap::new();
    for diff in changes.to_write() {
        let live = diff.live().filter(|live| !live.id.is_crd()).map(|live| live.json()).unwrap_or_default();
        for dependency in kinds::dependencies(diff.id(), diff.desired().manifest(), role) {
            let is_new = !kinds::names(diff.id(), &live, &dependency.id);
            if is_new && must_work(diff, waits) && !declared.contains(&(&dependency.id.kind, &dependency.id.name)) {
                needed.entry(dependency.id.clone()).or_insert((diff, dependency));
            }
        }
    }
    let waits = needed.values().map(|(diff, dependency)| wait_for_one(on, diff, dependency));
    Failure::gather(at_most(WAITS_AT_ONCE, waits).await).map(drop)
}

/// An object that is new or broken, and that nobody waits for, may name what another run will create.
fn must_work(diff: &ObjectDiff, waits: bool) -> bool {
    let (readiness, desired) = (kinds::of(diff.id()).readiness, diff.desired().manifest());
    (waits && readiness.wait(desired) != Wait::Nothing && !kinds::is_stopped(desired))
        || diff.live().is_some_and(|live| readiness == Readiness::Written || readiness.works(&live.json()))
}

async fn wait_for_one(on: &ClusterReconciler<'_>, diff: &ObjectDiff, dependency: &Dependency) -> Result<(), Failure> {
    let Dependency { kind, id, if_missing } = dependency;
    let check = || async {
        let missing = || format!("it names {id}, which does not exist, so Kueue would report {if_missing}").into();
        Ok(match on.cluster.get(kind, None, &id.name).await {
            // The user may not look, so the status after the write decides.
            Err(error) if error.is_forbidden() => Progress::Done,
            Err(error) => return Err(error),
            Ok(Some(_)) => Progress::Done,
            Ok(None) if on.has_been_quiet(FOR_BLOCKED_STATUS) => Progress::Failed(missing()),
            Ok(None) => Progress::Waiting(missing()),
        })
    };
    let advice = "Correct the name, or create that object and name what creates it in `depends_on`.";
    wait::for_condition(on, diff.id(), vec![wait::watch(kind, id)], advice, check).await
}
