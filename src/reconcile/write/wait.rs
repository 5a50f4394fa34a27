//! Waiting: for a request's dependencies, for a written object to work, and for a deleted one to go.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value as Json;

use crate::cluster::rollout::{self, Obstacle, Progress};
use crate::cluster::{Changes, Cluster, Detail, Error, Kind, Live, ObjectId, Query, served_versions, storage_version};
use crate::concurrency::at_most;
use crate::kinds::{self, Health, Readiness, Wait, staged};
use crate::reconcile::observe::MANY_OF_A_KIND;
use crate::reconcile::{ClusterReconciler, Failure, ObjectDiff, Reason};

/// How long a missing CRD or namespace is waited for once no other resource is at work.
pub(crate) const FOR_MISSING_DEPENDENCY: Duration = Duration::from_secs(8);

/// How long a status that names a missing object is waited out once no other resource is at work.
pub const FOR_BLOCKED_STATUS: Duration = Duration::from_secs(20);

/// How long an object that was Active may be inactive for a reason that can pass, such as a worker's outage.
const FOR_RECOVERY: Duration = Duration::from_secs(90);

/// The most objects that are waited for at once on one cluster.
pub(crate) const WAITS_AT_ONCE: usize = 8;

/// Repeats a request while it fails for want of a webhook, a CRD or a namespace that may still be coming.
pub async fn retry_while_dependency_missing<T, F>(
    on: &ClusterReconciler<'_>,
    request: impl Fn() -> F,
) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let (mut pause, mut waiter) = (Duration::from_millis(25), None);
    loop {
        let error = match request().await {
            Err(error) if !on.is_out_of_time() && (error.is_webhook_down() || error.is_not_found()) => error,
            result => return result,
        };
        tracing::debug!(cluster = on.cluster.name(), %error, "waiting");
        if error.is_webhook_down() {
            waiter = None;
        } else if on.waits_in_vain(waiter.get_or_insert_with(|| on.call.wait()), FOR_MISSING_DEPENDENCY) {
            return Err(error);
        }
        // No watch tells when a webhook starts to answer, so this polls.
        tokio::time::sleep(pause).await;
        pause = (pause * 3 / 2).min(Duration::from_secs(1));
    }
}

/// Checks again whenever one of `watched` changes, until `check` is done or has failed, or the time is up.
pub async fn for_condition<F>(
    on: &ClusterReconciler<'_>,
    id: &ObjectId,
    watched: Vec<Query>,
    advice: &'static str,
    check: impl Fn() -> F,
) -> Result<(), Failure>
where
    F: Future<Output = Result<Progress, Error>>,
{
    until(on, id, on.cluster.changes(watched), advice, check).await
}

async fn until<F>(
    on: &ClusterReconciler<'_>,
    id: &ObjectId,
    mut changes: Changes<'_>,
    advice: &'static str,
    check: impl Fn() -> F,
) -> Result<(), Failure>
where
    F: Future<Output = Result<Progress, Error>>,
{
    let (mut last_reason, mut grace, mut waiter) = (String::new(), Grace::default(), None);
    let (obstacle, timeout) = loop {
        let obstacle = match retry_while_dependency_missing(on, &check).await.map_err(|error| on.failed(id, error))? {
            Progress::Done => return Ok(()),
            Progress::Failed(obstacle) => break (obstacle, None),
            Progress::Waiting(obstacle) if on.is_out_of_time() => break (obstacle, Some(on.timeout)),
            Progress::Waiting(obstacle) => obstacle,
        };
        waiter = obstacle.patience.map(|_| waiter.take().unwrap_or_else(|| on.call.wait()));
        let is_in_vain = waiter.as_ref().zip(obstacle.patience).is_some_and(|(it, time)| on.waits_in_vain(it, time));
        if is_in_vain || grace.is_over(&obstacle) {
            break (obstacle, None);
        }
        if obstacle.reason != last_reason {
            // A status may quote the object, as a policy's refusal of its pods does.
            let reason = if on.options.is_confidential { "it is not ready" } else { &obstacle.reason };
            on.log(&format!("waiting for {id}: {reason}"));
            last_reason = obstacle.reason;
        }
        tokio::time::timeout(on.timeout.saturating_sub(on.started.elapsed()), changes.next()).await.ok();
    };
    Err(on.failure(id, Reason::NotReady { status: obstacle.explain(on.cluster).await, timeout, advice }))
}

/// The time that an obstacle has left. It keeps the longest grace seen, since a kubelet gives the cause of a failed pull
/// for only a moment between back-offs.
#[derive(Default)]
struct Grace {
    since: Option<Instant>,
    longest: Duration,
}

impl Grace {
    fn is_over(&mut self, obstacle: &Obstacle) -> bool {
        let Some(grace) = obstacle.grace else { return false };
        self.longest = self.longest.max(grace);
        self.since.get_or_insert_with(Instant::now).elapsed() >= self.longest
    }
}

/// The query that watches one object.
pub fn watch(kind: &Kind, id: &ObjectId) -> Query {
    Query::new(kind.clone(), Detail::Metadata).in_namespace(id.namespace.as_deref()).named(&id.name)
}

/// Done if there is no reason to wait.
pub fn waiting_for(reason: Option<String>) -> Progress {
    reason.map_or(Progress::Done, |reason| Progress::Waiting(reason.into()))
}

/// Waits stage by stage, so that the first failure reported is a cause and not its effect.
pub async fn for_ready(on: &ClusterReconciler<'_>, objects: Vec<&ObjectDiff>) -> Result<(), Failure> {
    for stage in staged(objects, |diff| kinds::of(diff.id()).stage) {
        let ready = &listed_as_ready(on, stage.iter().map(|diff| diff.desired().kind()).collect(), Past::Unknown).await;
        let waits = stage.iter().filter(|diff| !ready.contains(diff.id())).map(|diff| {
            let object = diff.desired();
            for_object(on, object.kind(), object.id(), object.manifest(), Past::Unknown)
        });
        Failure::gather(at_most(WAITS_AT_ONCE, waits).await)?;
    }
    Ok(())
}

/// An apply does not wait for such an object, since a fleet must be open to takeover during a worker's outage too.
pub fn is_taken_over_inactive(on: &ClusterReconciler<'_>, diff: &ObjectDiff) -> bool {
    diff.live().filter(|live| on.owner.foreign_owner(live).is_some()).is_some_and(|live| {
        let health = kinds::of(&live.id).readiness.health(&live.json());
        matches!(health, Health::Inactive(_) | Health::Blocked(_) | Health::ReadyIf { .. })
    })
}

/// As [`for_ready`], for objects that worked before a change. They get less time to be inactive.
pub(crate) async fn for_recovery(on: &ClusterReconciler<'_>, objects: &[Arc<Live>]) -> Result<(), Failure> {
    for stage in staged(objects, |live| kinds::of(&live.id).stage) {
        let ready = &listed_as_ready(on, stage.iter().map(|live| &live.kind).collect(), Past::Worked).await;
        let waits = stage
            .into_iter()
            .filter(|live| !ready.contains(&live.id))
            .map(|live| async move { for_object(on, &live.kind, &live.id, &live.json(), Past::Worked).await });
        Failure::gather(at_most(WAITS_AT_ONCE, waits).await)?;
    }
    Ok(())
}

/// The resource's objects whose status says that they work, of the kinds that are named many times. One list then spares
/// a request for each. Whatever it does not show is asked for by name, so a list that fails costs only time.
async fn listed_as_ready(on: &ClusterReconciler<'_>, kinds: Vec<&Kind>, past: Past) -> BTreeSet<ObjectId> {
    let mut ready = BTreeSet::new();
    for alike in staged(kinds, |kind| *kind) {
        let Some(&kind) = alike.get(MANY_OF_A_KIND) else { continue };
        let readiness = past.readiness(&ObjectId::new(kind, None, ""));
        if readiness.active_state(&Json::Null).is_none() {
            continue;
        }
        let visit = |object: Json| {
            let is_ready = matches!(readiness.health(&object), Health::Ready);
            ready.extend(is_ready.then(|| ObjectId::of_served(kind, &object)));
        };
        on.cluster.scan(&Query::new(kind.clone(), Detail::Full).labelled(on.owner.selector()), visit).await.ok();
    }
    ready
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Past {
    Worked,
    Unknown,
}

impl Past {
    fn readiness(self, id: &ObjectId) -> Readiness {
        let readiness = kinds::of(id).readiness;
        if self == Self::Worked { readiness.once_active() } else { readiness }
    }
}

async fn for_object(
    on: &ClusterReconciler<'_>,
    kind: &Kind,
    id: &ObjectId,
    form: &Json,
    past: Past,
) -> Result<(), Failure> {
    match past.readiness(id).wait(form) {
        Wait::Nothing => Ok(()),
        Wait::Rollout => for_rollout(on, id, form).await,
        Wait::Status { advice } => {
            let waited =
                for_condition(on, id, vec![watch(kind, id)], advice, || status(on.cluster, kind, id, past)).await;
            waited.map_err(|failure| failure.hiding(on.options.confidential(&[form])))
        }
    }
}

async fn status(cluster: &Cluster, kind: &Kind, id: &ObjectId, past: Past) -> Result<Progress, Error> {
    let Some(live) = cluster.get_by_id(kind, id).await? else {
        return Ok(Progress::Failed("someone has deleted it".to_owned().into()));
    };
    let inactive = |reason: String| match past {
        Past::Worked if cluster.has_answered_for(FOR_RECOVERY) => Obstacle::from(reason).with_grace(FOR_RECOVERY),
        _ => reason.into(),
    };
    Ok(Progress::Waiting(match past.readiness(id).health(&live.json()) {
        Health::Ready => return Ok(Progress::Done),
        Health::Blocked(reason) => inactive(reason).with_patience(FOR_BLOCKED_STATUS),
        Health::Inactive(reason) => inactive(reason),
        Health::Waiting(reason) => reason.into(),
        Health::ReadyIf { kind, id, passes, otherwise } => match cluster.get_by_id(&kind, &id).await? {
            Some(other) if passes(&other.json()) => return Ok(Progress::Done),
            _ => inactive(otherwise),
        },
    }))
}

/// Why an object's status does not say that it works, if it does not.
pub async fn why_not_ready(cluster: &Cluster, kind: &Kind, id: &ObjectId) -> Option<String> {
    match status(cluster, kind, id, Past::Unknown).await {
        Ok(Progress::Done) => None,
        Ok(Progress::Waiting(obstacle) | Progress::Failed(obstacle)) => Some(obstacle.reason),
        Err(error) => Some(format!("its status could not be read: {error}")),
    }
}

pub async fn for_rollout(on: &ClusterReconciler<'_>, id: &ObjectId, deployment: &Json) -> Result<(), Failure> {
    let changes = on.cluster.changes([watch(&Kind::deployment(), id), rollout::pods_of(deployment)]);
    let waited =
        until(on, id, changes.sifted(rollout::is_decisive), Wait::MEND, || rollout::progress(on.cluster, id)).await;
    waited.map_err(|failure| failure.hiding(on.options.confidential(&[deployment])))
}

/// Waits until the kinds of the CRDs among `objects` are served. Asking that is cheaper than reading a CRD's status,
/// which comes with its schema.
pub async fn for_crds(on: &ClusterReconciler<'_>, objects: &[&ObjectDiff]) -> Result<(), Failure> {
    for crd in objects.iter().filter(|diff| diff.id().is_crd()) {
        let manifest = crd.desired().manifest();
        let stored = served_versions(manifest).find(|version| Some(*version) == storage_version(manifest));
        let Some(version) = stored.or(served_versions(manifest).next()) else { continue };
        let kind = Kind::of_crd(manifest, version);
        let advice = "`kubectl describe` on the CRD says why it is not established.";
        let check = || async {
            Ok(waiting_for((!on.cluster.serves(&kind).await?).then(|| format!("{kind} is not served yet"))))
        };
        for_condition(on, crd.id(), Vec::new(), advice, check).await?;
    }
    Ok(())
}

/// Waits for an object to go, and gives it back if it is still there after `limit`.
pub(crate) async fn for_deletion(
    on: &ClusterReconciler<'_>,
    live: &Live,
    limit: Duration,
) -> Result<Option<Live>, Error> {
    let deadline = tokio::time::Instant::now() + limit.min(on.timeout);
    let mut changes = on.cluster.changes([watch(&live.kind, &live.id)]);
    loop {
        let now = on.cluster.get_again(live).await?.filter(|now| now.metadata.uid == live.metadata.uid);
        if now.is_none() || tokio::time::timeout_at(deadline, changes.next()).await.is_err() {
            return Ok(now);
        }
    }
}
