//! What becomes of a write that names an object which does not exist.
//!
//! An object that works is not written until that one exists. A new one is written all the same, since with one slot
//! Terraform cannot get to the resource that makes the other while this one waits.

use std::collections::{BTreeMap, BTreeSet};

use super::wait::{self, FOR_BLOCKED_STATUS, WAITS_AT_ONCE};
use crate::cluster::rollout::{Obstacle, Progress};
use crate::cluster::{Error, ObjectId};
use crate::concurrency::at_most;
use crate::kinds::{self, Dependency, Readiness, Wait};
use crate::reconcile::{ChangeSet, ClusterReconciler, Failure, ObjectDiff};
use crate::role::Role;

/// Looks for each object that a write begins to name, unless the resource declares that object itself.
pub async fn check(on: &ClusterReconciler<'_>, changes: &ChangeSet, role: Role, waits: bool) -> Result<(), Failure> {
    let declared: BTreeSet<_> = changes.objects().iter().map(|diff| (&diff.id().kind, &diff.id().name)).collect();
    let (mut needed, mut naming) = (BTreeMap::new(), Vec::new());
    for diff in changes.to_write() {
        let live = diff.live().filter(|live| !live.id.is_crd()).map(|live| live.json()).unwrap_or_default();
        let readiness = kinds::of(diff.id()).readiness;
        let works = diff.live().is_some() && (readiness == Readiness::Written || readiness.works(&live));
        let dependencies = kinds::dependencies(diff.id(), diff.desired().manifest(), role);
        naming.extend((!works && !dependencies.is_empty()).then(|| key(on, diff.id())));
        for dependency in dependencies {
            let is_checked = if works { !kinds::names(diff.id(), &live, &dependency.id) } else { waits };
            if is_checked && !declared.contains(&(&dependency.id.kind, &dependency.id.name)) {
                needed.entry((works, dependency.id.clone())).or_insert((diff, dependency));
            }
        }
    }
    let looks = needed.iter().map(|((works, _), (diff, dependency))| look_for(on, diff, dependency, *works));
    // A timeout that ends before the run could be seen to be quiet is a demand that the object be Active by then.
    if Failure::gather(at_most(WAITS_AT_ONCE, looks).await)?.contains(&false) && on.timeout > FOR_BLOCKED_STATUS {
        // These objects may name each other, so one that lacks something can keep all of them inactive.
        on.call.run.announced().deferred.extend(naming);
    }
    Ok(())
}

/// Whether the object has a status to wait for, and that wait is left until the resource has written everywhere.
pub fn is_deferred(on: &ClusterReconciler<'_>, diff: &ObjectDiff) -> bool {
    kinds::of(diff.id()).readiness.wait(diff.desired().manifest()) != Wait::Nothing
        && on.call.run.announced().deferred.contains(&key(on, diff.id()))
}

fn key(on: &ClusterReconciler<'_>, id: &ObjectId) -> (String, ObjectId) {
    (on.cluster.name().to_owned(), id.clone())
}

/// False if the dependency is missing, or lacks one of its own.
async fn look_for(
    on: &ClusterReconciler<'_>,
    diff: &ObjectDiff,
    Dependency { kind, id, if_missing }: &Dependency,
    must_exist: bool,
) -> Result<bool, Failure> {
    let exists = || async {
        match on.cluster.get(kind, None, &id.name).await {
            // The user may not look, so the status after the write decides.
            Err(error) if error.is_forbidden() => Ok(true),
            found => Ok::<_, Error>(found?.is_some()),
        }
    };
    if !must_exist {
        let is_deferred = on.call.run.announced().deferred.contains(&key(on, id));
        let exists = wait::retry_while_dependency_missing(on, exists).await;
        return Ok(exists.map_err(|error| on.failed(diff.id(), error))? && !is_deferred);
    }
    let check = || async {
        let missing =
            Obstacle::from(format!("it names {id}, which does not exist, so Kueue would report {if_missing}"));
        Ok(if exists().await? { Progress::Done } else { Progress::Waiting(missing.with_patience(FOR_BLOCKED_STATUS)) })
    };
    let advice = "Correct the name, or create that object and name what creates it in `depends_on`.";
    wait::for_condition(on, diff.id(), vec![wait::watch(kind, id)], advice, check).await.map(|()| true)
}
