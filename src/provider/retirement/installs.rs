//! Removes the installs from a retiring worker last.
//!
//! Terraform updates an install before the queues that need its controller. So an install only notes that it is to leave,
//! and the resource that removes the last queue or connection uninstalls it. No call can tell whether such a resource is
//! still to come, so none warns. State keeps the worker's name until a refresh has seen the install gone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::PoisonError;

use tokio::sync::Mutex;

use super::refusals;
use crate::cluster::{Detail, Live, Query, View};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fleet::{ClusterStatus, FleetOutcome, rollout};
use crate::kueue::lifecycle;
use crate::kueue::objects::KINDS;
use crate::provider::managed::{ManagedResource, Operation};
use crate::provider::record::{Entries, Private};
use crate::provider::session::{InCall, Session};
use crate::provider::settle::Settlement;
use crate::reconcile::{Owner, Phase};
use crate::resources::Rendering;
use crate::schema::Input;

/// By worker, the installs that have yet to leave it, in the order in which Terraform applied them.
pub type LeavingInstalls = Mutex<BTreeMap<String, Vec<LeavingInstall>>>;

/// What it takes to uninstall a resource's objects after its own call has ended.
#[derive(Clone)]
pub struct LeavingInstall {
    pub resource: &'static str,
    pub input: Input,
    pub private: Private,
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
    // A finished create has removed its `unfinished` annotations. A kill during an uninstall would lose its objects.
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
    // An error would keep the destroyed resource in state, though the failure is an install's.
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
