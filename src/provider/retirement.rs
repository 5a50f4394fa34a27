//! A worker with `retire`: the refusal while it has jobs, and the installs that leave it last.
//!
//! Each resource wants nothing on such a worker, so its next apply deletes what it has there. But Terraform updates an
//! install before the queues that need its controller. So an install only notes that it is to leave, and the resource
//! that removes the last queue or connection uninstalls it. No call can tell whether such a resource is still to come,
//! so none warns. State keeps the worker's name until a refresh has seen the install gone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::PoisonError;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use super::managed::{ManagedResource, Operation};
use super::record::{Entries, Private};
use super::session::{InCall, Session};
use super::settle::Settlement;
use crate::cluster::{Detail, Error, Live, Query, View};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fleet::{ClusterStatus, Fleet, FleetOutcome, rollout};
use crate::kueue::lifecycle;
use crate::kueue::objects::KINDS;
use crate::reconcile::{Owner, Phase};
use crate::resources::Rendering;
use crate::scheduler::workload::Workload;
use crate::schema::Input;
use crate::snapshot::reading::{Needs, Reading};
use crate::syntax::prose::{counted, listed};

/// How old a count of jobs may be when an apply asks for it. Resources that are applied side by side then share one.
const FRESH_FOR: Duration = Duration::from_secs(1);

/// What a run knows of the workers that retire, by their names.
#[derive(Default)]
pub struct Retirements {
    /// When each was last asked for its jobs, and the refusal that this gave.
    refusals: Mutex<BTreeMap<String, (Instant, Option<Diagnostic>)>>,
    /// The installs that have yet to leave, in the order in which Terraform applied them.
    installs: Mutex<BTreeMap<String, Vec<LeavingInstall>>>,
}

/// What it takes to uninstall a resource's objects after its own call has ended.
#[derive(Clone)]
pub struct LeavingInstall {
    pub resource: &'static str,
    pub input: Input,
    pub private: Private,
}

/// The retiring workers on which a resource with these entries still has something.
pub fn leaving<'a>(fleet: &'a Fleet, before: &Entries) -> BTreeSet<&'a str> {
    fleet.retiring().filter(|name| before.contains_key(*name)).collect()
}

/// An error for each of these workers that has jobs, or cannot say. One whose connection is not known is asked at apply.
pub async fn refusals(session: &Session, workers: &BTreeSet<&str>, phase: Phase) -> Diagnostics {
    let (asked, mut found) = (Instant::now(), Diagnostics::default());
    let paused_manager = session.context.fleet.manager().filter(|manager| manager.paused);
    for name in workers {
        if let Some(manager) = paused_manager {
            found.push(still_connected(name, &manager.name));
            continue;
        }
        let Some(cluster) = session.context.cluster(name) else { continue };
        let mut known = session.retirements.refusals.lock().await;
        if known.get(*name).is_none_or(|(read, _)| phase == Phase::Apply && *read + FRESH_FOR < asked) {
            let (read, everything) = (Instant::now(), Needs { everything: true, ..Needs::default() });
            let refusal = match Reading::default().workloads(cluster, &everything).await {
                Ok(workloads) => busy(name, &workloads.iter().map(|workload| &**workload).collect::<Vec<_>>()),
                Err(error) => Some(unread(name, &error)),
            };
            known.insert((*name).to_owned(), (read, refusal));
        }
        found.extend(known.get(*name).and_then(|(_, refusal)| refusal.clone()));
    }
    found
}

/// A copy of a job that waits on the manager does not count, since another worker can run that job.
fn busy(worker: &str, workloads: &[&Workload]) -> Option<Diagnostic> {
    let (mut running, mut waiting) = (BTreeSet::new(), BTreeSet::new());
    for workload in workloads {
        let name = match &workload.owner {
            Some(owner) => format!("{}/{} {}", workload.namespace(), owner.kind, owner.name),
            None => format!("{}/{}", workload.namespace(), workload.name),
        };
        if workload.reservation.is_some() {
            running.insert(name);
        } else if !workload.is_copy {
            waiting.insert(name);
        }
    }
    let mut paragraphs = Vec::new();
    if !running.is_empty() {
        paragraphs.push(format!(
            "These jobs hold quota on {worker:?}: {}. Apply `drain = true` in place of `retire`, and set `retire` when \
             they have ended. `terraform-provider-kueue wait --idle` waits for that.",
            listed(&running, 10),
        ));
    }
    if !waiting.is_empty() {
        paragraphs.push(format!(
            "These jobs were submitted to {worker:?} itself, and wait there: {}. No other cluster would run them, so let \
             them run first, or submit them elsewhere and delete them.",
            listed(&waiting, 10),
        ));
    }
    let summary =
        format!("Cluster {worker:?} cannot retire while it has {}", counted((&running | &waiting).len(), "job"));
    (!paragraphs.is_empty()).then(|| Diagnostic::error(summary, paragraphs.join("\n\n")))
}

fn still_connected(worker: &str, manager: &str) -> Diagnostic {
    let detail = format!(
        "The manager {manager:?} is `paused`, so it cannot be disconnected from {worker:?}, and would keep a valid token. \
         Use `drain = true` in place of `retire` until the manager is back."
    );
    Diagnostic::error(format!("Cluster {worker:?} cannot retire while the manager is paused"), detail)
}

fn unread(worker: &str, error: &Error) -> Diagnostic {
    let detail = format!(
        "Cluster {worker:?} has `retire`, and it is not known whether it has jobs: {error}\n\nTry again when its \
         Workloads can be listed. If the cluster is gone for good, remove it from `clusters` instead."
    );
    Diagnostic::error(format!("Cluster {worker:?} cannot retire while its jobs cannot be read"), detail)
}

/// What a plan says of an install that an earlier apply has left on a retiring worker.
pub async fn held_back(session: &Session, before: &Entries, instance: &str) -> Diagnostics {
    let mut warnings = Diagnostics::default();
    let is_left = |name: &&str| matches!(before.get(*name), Some(ClusterStatus::Drifted(_)));
    for worker in session.context.fleet.retiring().filter(is_left) {
        let Some(obstacle) = obstacle(session, worker, &[instance], View::Shared).await else { continue };
        let detail = format!(
            "The installs stay on {worker:?} for as long as {obstacle}.\n\nIf this run does not end that, set `retire` in \
             the state that owns the object, or delete the object by hand."
        );
        warnings.push(Diagnostic::warning(format!("Cluster {worker:?} still needs its controllers"), detail));
    }
    warnings
}

/// Notes that an install is to leave these workers, which [`uninstall`] then sees to.
pub async fn put_off(session: &Session, workers: &BTreeSet<&str>, install: &LeavingInstall) {
    for worker in workers {
        session.retirements.installs.lock().await.entry((*worker).to_owned()).or_default().push(install.clone());
    }
}

/// Follows each resource's apply. Removes the installs from each retiring worker on which nothing needs them any more.
pub async fn uninstall(
    session: InCall<'_>,
    after: Operation,
    resources: &BTreeMap<&'static str, ManagedResource>,
) -> Diagnostics {
    // A create has removed the marks by which its objects are found after a kill, so it must reach the state at once.
    if after == Operation::Create {
        return Diagnostics::default();
    }
    let (mut all, mut found) = (session.retirements.installs.lock().await, Diagnostics::default());
    for (worker, installs) in all.iter_mut() {
        if installs.is_empty() {
            continue;
        }
        let ids: Vec<_> = installs.iter().map(|install| install.private.instance.as_str()).collect();
        if obstacle(&session, worker, &ids, View::Fresh).await.is_some() {
            continue;
        }
        // The reverse of Terraform's order is that of a destroy. After a failure, the rest stay for the next apply.
        for install in std::mem::take(installs).into_iter().rev() {
            let Some(resource) = resources.get(install.resource) else { continue };
            let told = resource.leave(session, worker, &install).await;
            let has_failed = told.has_errors();
            found.extend(told);
            if has_failed {
                break;
            }
        }
    }
    // Those are another resource's objects, and an error would keep a destroyed resource in state.
    if after == Operation::Delete { found.into_iter().map(Diagnostic::into_warning).collect() } else { found }
}

impl ManagedResource {
    /// A destroy on one worker.
    async fn leave(&self, session: InCall<'_>, worker: &str, install: &LeavingInstall) -> Diagnostics {
        let outdated = BTreeSet::from([worker]);
        let refused = refusals(&session, &outdated, Phase::Apply).await;
        if refused.has_errors() {
            return refused;
        }
        let (nothing, report) = (Rendering::default(), std::sync::Mutex::default());
        let reconciler = self.reconciler(session, &install.input, &nothing, &install.private, Operation::Delete);
        Box::pin(rollout::apply(&reconciler, |name| name == worker, &outdated, &report)).await;
        let FleetOutcome { outcomes, mut diagnostics, .. } =
            report.into_inner().unwrap_or_else(PoisonError::into_inner);
        outcomes.iter().for_each(|(name, outcome)| session.note_late_outcome(install.resource, name, outcome));
        let (before, none) = (Entries::from([(worker.to_owned(), ClusterStatus::Pending)]), Entries::new());
        let desired = BTreeMap::new();
        Settlement { before: &before, planned: &none, desired: &desired, outdated: &outdated, is_destroy: false }
            .entries(reconciler.fleet, outcomes, &mut diagnostics);
        diagnostics
    }
}

/// Why the installs with these ids must stay on a worker, as a clause.
async fn obstacle(session: &Session, worker: &str, installs: &[&str], view: View) -> Option<String> {
    let context = &session.context;
    if let Some(name) = context.fleet.manager().map(|manager| manager.name.as_str()) {
        let Some(manager) = context.cluster(name) else {
            return Some(format!("the manager {name:?} is not contacted, and so may still be connected"));
        };
        let connections = match manager.list_any_version(&lifecycle::query("MultiKueueCluster"), view).await {
            Ok(connections) => connections,
            Err(error) => return Some(format!("the manager {name:?} cannot be read: {error}")),
        };
        if let Some(live) = connections.iter().find(|it| lifecycle::worker_of(it) == worker && !it.is_terminating()) {
            return Some(format!("the manager {name:?} has {}", live.id));
        }
    }
    let cluster = context.cluster(worker)?;
    let stays = |live: &Live| {
        !live.is_terminating()
            && !live.is_controlled()
            && Owner::instance_of(live).is_some_and(|id| !installs.contains(&id))
    };
    for kind in KINDS {
        if kind == "Workload" {
            continue;
        }
        let query =
            Query::new(lifecycle::kind(kind), Detail::Metadata).labelled(Owner::fleet_selector(context.fleet.name()));
        let objects = match cluster.list_any_version(&query, view).await {
            Ok(objects) => objects,
            Err(error) => return Some(format!("its {kind}s cannot be read: {error}")),
        };
        if let Some(live) = objects.iter().find(|live| stays(live)) {
            return Some(format!("it has the fleet's {}", live.id));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::snapshot::recorder::Recorder;

    #[test]
    fn a_job_keeps_a_worker_unless_it_only_waits_there_for_the_manager() {
        let (copy, admitted) =
            (json!({"kueue.x-k8s.io/multikueue-origin": "m"}), json!({"admission": {"clusterQueue": "q"}}));
        let cases: [(&Json, &Json, Option<&str>); 4] = [
            (&copy, &json!({}), None),
            (&copy, &admitted, Some("hold quota on \"w\": ml/a.")),
            (&json!({}), &admitted, Some("hold quota on \"w\": ml/a.")),
            (&json!({}), &json!({}), Some("wait there: ml/a.")),
        ];
        for (labels, status, expected) in cases {
            let served = json!({"metadata": {"namespace": "ml", "name": "a", "labels": labels}, "status": status});
            let workload = Recorder::default().record(serde_json::from_value(served).unwrap()).unwrap();
            let detail = busy("w", &[&workload]).map(|refusal| refusal.detail);
            assert_eq!(detail.is_some(), expected.is_some(), "{labels} {status}");
            assert!(detail.unwrap_or_default().contains(expected.unwrap_or_default()), "{labels} {status}");
        }
    }
}
