//! Reads one cluster for `status`. It lists Workloads only where the queues' statuses leave them out.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::ClusterView;
use crate::cluster::rollout::{self, Progress};
use crate::cluster::{Cluster, Error, Recency};
use crate::operator::running;
use crate::scheduler::design;
use crate::scheduler::queues::Load;
use crate::snapshot::health::{ClusterHealth, RunningController};
use crate::snapshot::reading::{Needs, Reading};
use crate::syntax::json::Lookup;

pub const KINDS: [&str; 9] = [
    "ClusterQueue",
    "LocalQueue",
    "Cohort",
    "ResourceFlavor",
    "Topology",
    "AdmissionCheck",
    "MultiKueueConfig",
    "MultiKueueCluster",
    "Namespace",
];

/// The API server checks an aggregated API every 30 seconds, and so finds a new pod late.
const FOR_VISIBILITY: SignedDuration = SignedDuration::from_secs(45);

/// Fails only if the cluster does not answer.
pub async fn read(cluster: &Cluster) -> Result<ClusterView, Error> {
    let mut health = ClusterHealth::default();
    match health.read_controllers(cluster).await {
        Err(error) if health.kubernetes.is_none() && !error.is_forbidden() => return Err(error),
        controllers => health.checked("its Deployments", controllers)?,
    };
    health.read_objects(cluster, &KINDS).await?;
    if health.setup.has_provisioning_check() {
        health.read_objects(cluster, &["ProvisioningRequestConfig"]).await?;
    }
    note_what_is_not_installed(&mut health);

    let mut rollouts = Vec::new();
    for controller in health.kueue.iter_mut().chain(&mut health.jobset) {
        rollouts.extend(rollout_of(cluster, controller).await);
    }
    if health.kueue.as_ref().is_some_and(has_just_restarted) && health.visibility_fault.take().is_some() {
        rollouts.push("Kueue has just restarted, and its visibility API does not answer yet".to_owned());
    }
    let waiting = waiting_where_uncounted(cluster, &health).await;
    let waiting = health.checked("its Workloads", waiting)?.unwrap_or_default();
    let nodes = match health.has_read(&KINDS) && design::needs_nodes(&health.setup) {
        true => health.checked("its Nodes", cluster.fresh_nodes().await)?,
        false => None,
    };
    let devices = match nodes.is_some() && design::needs_devices(&health.setup) {
        true => health.checked("its ResourceSlices", cluster.fresh_devices().await)?,
        false => None,
    };
    Ok(ClusterView { nodes, devices, ..ClusterView::new(health, rollouts, &waiting) })
}

/// An older Kueue lacks some kinds, and that is no fault.
fn note_what_is_not_installed(health: &mut ClusterHealth) {
    let is_about_queues = |error: &Error| matches!(error, Error::NotServed(kind) if kind.name == "ClusterQueue");
    if health.unread.iter().any(|unread| is_about_queues(&unread.error)) {
        health.faults.push("Kueue is not installed".to_owned());
    } else if health.kueue.is_none() && health.has_read(&["Deployment"]) {
        health.faults.push("no Deployment runs Kueue, so the figures of its queues may be out of date".to_owned());
    }
    health.unread.retain(|unread| !matches!(unread.error, Error::NotServed(_)));
}

fn has_just_restarted(controller: &RunningController) -> bool {
    let deployment = controller.deployment.json();
    let ended = deployment.condition("Progressing").and_then(|it| it.text(&["lastUpdateTime"]).parse().ok());
    ended.is_some_and(|ended| Timestamp::now().duration_since(ended).abs() < FOR_VISIBILITY)
}

/// How far a rollout has got. A rollout that is going well is no longer the controller's `trouble`.
async fn rollout_of(cluster: &Cluster, controller: &mut RunningController) -> Option<String> {
    let (title, deployment) = (format!("{} {}", controller.operator, controller.version), &controller.deployment);
    let Some(trouble) = controller.trouble.clone() else {
        // The record is a Secret, which few users may list, and it shows only that a ready controller is being watched.
        let is_unproven = running::is_unproven(cluster, deployment).await.unwrap_or(false);
        return is_unproven.then(|| format!("{title} has changed. An apply is watching it, or was cut short"));
    };
    let json = deployment.json();
    if json["spec"]["replicas"] == 0 {
        return None;
    }
    let progress = rollout::progress(cluster, &deployment.id).await.unwrap_or(Progress::Waiting(trouble.into()));
    let is_going_well = !progress.is_stuck() && rollout::is_under_way(&json);
    let reason = match progress {
        Progress::Done => None,
        Progress::Waiting(obstacle) | Progress::Failed(obstacle) => Some(obstacle.reason),
    };
    controller.trouble = reason;
    controller.trouble.take_if(|_| is_going_well).map(|reason| format!("{title} is rolling out: {reason}"))
}

/// For each ClusterQueue whose status may leave out some waiting jobs, how many there are.
///
/// A status misses those behind a stopped LocalQueue, those that a stopped or inactive queue has turned away, and after
/// a restart of Kueue those that claim devices.
async fn waiting_where_uncounted(cluster: &Cluster, health: &ClusterHealth) -> Result<BTreeMap<String, u64>, Error> {
    let setup = &health.setup;
    let counts_claims = setup.kueue.as_ref().is_some_and(|kueue| kueue.counts_claims());
    let has_count = |queue: &serde_json::Value| queue.holds("Active") && Load::read(queue).pending.is_some();
    let uncounted = health.queues.iter().filter(|queue| counts_claims || !has_count(&queue.json()));
    let behind_stopped = setup.local_queues.iter().filter(|(name, _)| !setup.is_open(name));
    let uncounted: BTreeSet<_> =
        uncounted.map(|queue| &queue.id.name).chain(behind_stopped.map(|(_, local)| &local.cluster_queue)).collect();
    let local_queues = setup.local_queues.iter().filter(|(_, local)| uncounted.contains(&local.cluster_queue));
    let needs = Needs { waiting_in: local_queues.map(|(name, _)| name.clone()).collect(), ..Needs::default() };
    let (mut reading, mut waiting) = (Reading::default(), BTreeMap::new());
    reading.recency = Recency::Cached(None);
    for workload in reading.workloads(cluster, &needs).await? {
        if let Some((queue, _)) = setup.queue_of(&workload) {
            *waiting.entry(queue.to_owned()).or_default() += 1;
        }
    }
    Ok(waiting)
}
