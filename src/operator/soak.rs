//! Watches a cluster after its controller has changed: its pods, its queues, its connections and its running jobs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use serde_json::Value as Json;

use super::kueue::evictions::RunningJobs;
use super::pods::{self, Restarts};
use super::restart;
use super::rollback::record;
use super::rollback::unproven::Unproven;
use super::takeover::previous::running_controller;
use crate::cluster::rollout::{self, Progress};
use crate::cluster::{Cluster, Error, Live, ObjectId};
use crate::fleet::{Destination, Guard, Outcome, Soak, TurnResult};
use crate::kueue::lifecycle::{self, ActiveState};
use crate::reconcile::rollback::Rollback;
use crate::reconcile::write::wait::retry_while_dependency_missing;
use crate::reconcile::{ChangeSet, ClusterReconciler, Failure, Reason};
use crate::release::Operator;

const LOOK_EVERY: Duration = Duration::from_secs(5);

/// How long something may be inactive or unready. A controller that has just started needs a moment to connect.
const GRACE: Duration = Duration::from_secs(20);

const ADVICE: &str = "Find the cause in the controller's log, and apply a configuration that mends it.";

/// Whether the changes could break a controller that works, or an earlier apply left such a change unproven.
pub fn is_worthwhile(operator: &Operator, changes: &ChangeSet) -> bool {
    running_controller(operator, changes).is_some()
        && (restart::replaces_pods(operator, changes)
            || changes.to_write().any(|diff| *diff.id() != operator.deployment_id())
            || record::left_over(operator, changes).is_some())
}

/// What worked before the change.
pub struct Baseline {
    active: BTreeSet<Watched>,
    jobs: RunningJobs,
}

/// An object, and the cluster that holds it.
type Watched = (ObjectId, String);

impl Baseline {
    pub async fn take(at: &Destination<'_>) -> Result<Self, Failure> {
        let read = futures::try_join!(states(at), RunningJobs::read(at.on.cluster));
        let (states, jobs) = read.map_err(|error| unchecked(&error))?;
        let active = states.into_iter().filter(|(_, state)| *state == ActiveState::Active);
        Ok(Self { active: active.map(|(watched, _)| watched).collect(), jobs })
    }
}

fn unchecked(error: &Error) -> Failure {
    let why = format!("the queues, connections and jobs that `rollout.soak` watches cannot be read: {error}");
    let advice = "Mend that and apply again, or leave `soak` out of this change.";
    Failure::new(None, None, Reason::Refused { why, advice })
}

/// The cluster's queues and connections, and the manager's connection to it.
async fn states(at: &Destination<'_>) -> Result<BTreeMap<Watched, ActiveState>, Error> {
    let (own, mut states) = (at.on.cluster, BTreeMap::new());
    let manager = at.fleet.manager().and_then(|manager| at.clusters.get(&manager.name));
    let mut reads: Vec<(&Cluster, _)> =
        ["ClusterQueue", "LocalQueue", "MultiKueueCluster"].map(|kind| (own, kind)).into();
    reads.extend(manager.filter(|manager| manager.name() != own.name()).map(|manager| (manager, "MultiKueueCluster")));
    for (cluster, kind) in reads {
        let note = |live: Live| {
            let leads_here = lifecycle::worker_of(&live) == own.name();
            if !live.is_terminating() && (cluster.name() == own.name() || leads_here) {
                states.insert((live.id.clone(), cluster.name().to_owned()), lifecycle::active_state(&live.json()));
            }
        };
        cluster.scan_live(&lifecycle::query(kind), note).await?;
    }
    Ok(states)
}

pub struct Soaking {
    change: Unproven,
    baseline: Baseline,
    deployment: Json,
    pods: Restarts,
}

/// Something that is wrong now, and may pass.
type Trouble = (ObjectId, String);

impl Soaking {
    /// A change that cannot be watched is put back.
    pub async fn begin(on: &ClusterReconciler<'_>, mut change: Unproven, baseline: Baseline) -> TurnResult {
        let id = change.operator.deployment_id();
        let mut deployment = change.changes.object(&id).map(|diff| diff.desired().to_json()).unwrap_or_default();
        restart::set_revision(&change.operator, &id, &mut deployment, &change.revision);
        let pods = async {
            change.run_alone(on).await?;
            pods::restarts(on, &deployment).await.map_err(|error| on.failed(&id, error))
        };
        match pods.await {
            Ok(pods) => TurnResult::Soaking(Box::new(Self { change, baseline, deployment, pods })),
            Err(failure) => Outcome::Failed { failure, rollback: change.put_back(on).await }.into(),
        }
    }

    /// Looks until the period is over and nothing is wrong.
    async fn look_for(&self, at: &Destination<'_>, period: Duration) -> Result<(), Failure> {
        let (started, mut since) = (Instant::now(), BTreeMap::new());
        loop {
            let (is_last, on) = (started.elapsed() >= period, &at.on.with_new_deadline());
            let troubles = on.waiting_out_outages(self.look(at, on)).await?;
            since.retain(|id, _| troubles.iter().any(|(troubled, _)| troubled == id));
            for (id, why) in &troubles {
                if since.entry(id.clone()).or_insert_with(Instant::now).elapsed() >= GRACE {
                    return Err(failure(on, id, why));
                }
            }
            if is_last && troubles.is_empty() {
                return Ok(());
            }
            tokio::time::sleep(period.saturating_sub(started.elapsed()).clamp(LOOK_EVERY / 5, LOOK_EVERY)).await;
        }
    }

    async fn look(&self, at: &Destination<'_>, on: &ClusterReconciler<'_>) -> Result<Vec<Trouble>, Failure> {
        let id = self.change.operator.deployment_id();
        let controller = futures::try_join!(pods::restarts(on, &self.deployment), rollout::progress(on.cluster, &id));
        let (pods, progress) = controller.map_err(|error| on.failed(&id, error))?;
        let unready = match progress {
            Progress::Done => None,
            Progress::Waiting(obstacle) | Progress::Failed(obstacle) => Some(obstacle.explain(on.cluster).await),
        };
        if !pods.is_superset(&self.pods) {
            let cause = unready.map(|cause| format!(": {cause}")).unwrap_or_default();
            return Err(failure(on, &id, &format!("the controller restarted{cause}")));
        }
        let mut troubles = Vec::from_iter(unready.map(|cause| (id, format!("it stopped being ready: {cause}"))));
        for (watched, state) in states(at).await.map_err(|error| unchecked(&error))? {
            if let ActiveState::Inactive { reason, message } = state
                && self.baseline.active.contains(&watched)
            {
                troubles.push((watched.0, format!("it stopped being Active on {:?}: {reason}: {message}", watched.1)));
            }
        }
        Ok(troubles)
    }
}

fn failure(on: &ClusterReconciler<'_>, id: &ObjectId, what: &str) -> Failure {
    on.failure(id, Reason::Refused { why: format!("during the soak, {what}"), advice: ADVICE })
}

#[async_trait]
impl Soak for Soaking {
    async fn watch(&self, at: &Destination<'_>, period: Duration, guard: &dyn Guard) -> Result<(), Failure> {
        let (jobs, foreseen) = (&self.baseline.jobs, &guard.foreseen().await);
        let eviction = tokio::select! {
            eviction = jobs.next_eviction(at.on.cluster, foreseen) => Some(eviction),
            looked = self.look_for(at, period) => {
                looked?;
                let on = &at.on.with_new_deadline();
                let listed = retry_while_dependency_missing(on, || jobs.any_eviction(on.cluster, foreseen));
                on.waiting_out_outages(listed).await.map_err(|error| unchecked(&error))?
            }
        };
        eviction.map_or(Ok(()), |(id, what)| Err(failure(&at.on, &id, &what)))
    }

    async fn keep(&self, at: &Destination<'_>) -> Result<Outcome, Failure> {
        self.change.keep(&at.on).await
    }

    async fn put_back(&self, at: &Destination<'_>) -> Rollback {
        self.change.put_back(&at.on).await
    }
}
