//! Finds what one resource's change does that the model cannot foresee, and the jobs that this could reach.

mod changed;
mod notice;
mod overhead;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value as Json;

pub use changed::Changed;
pub use notice::Doubts;

use super::classes::{Doubt, Reach, Surroundings};
use super::predict::JobId;
use super::site::{Site, Sites};
use super::survey::{Known, with_known};
use crate::cluster::{Cluster, Detail, Error, Kind, Query, View};
use crate::concurrency::each;
use crate::fleet::Clusters;
use crate::kueue::frameworks::{self, Framework};
use crate::kueue::lifecycle::GROUP;
use crate::scheduler::queues::Load;
use crate::scheduler::setup::Setup;
use crate::scheduler::workload::{JobName, Workload};
use crate::snapshot::reading::{Needs, Part, Reading};
use crate::syntax::json::Lookup;
use changed::Subject;

const EFFECTIVE_QUOTAS: &str =
    "Kueue takes quota from `status.effectiveQuotas` on this cluster, which another controller writes.";
const PREEMPTION_CONFIG: &str =
    "This cluster has a PreemptionConfig, which lets Kueue preempt jobs beyond a queue's policy.";

/// What the change of one object or controller leaves in doubt, with the settings that cause each doubt.
struct Question<'a> {
    subject: &'a Subject,
    doubts: BTreeMap<Doubt, BTreeSet<String>>,
}

/// The doubts that reach a job, and the clusters on which that could not be told. `sites` is what the model has read.
pub async fn find(
    changed: Changed,
    clusters: &Clusters,
    known: &mut BTreeMap<String, Known>,
    sites: &Sites,
) -> (Doubts, BTreeMap<String, Error>) {
    let (mut doubts, mut unread) = (Doubts::default(), changed.unread.clone());
    let mut awaiting = Vec::new();
    let reaches_a_worker = changed.in_doubt().any(|cluster| !sites.is_manager(cluster));
    if let Some(manager) = sites.manager.as_deref().filter(|_| reaches_a_worker).and_then(|name| clusters.get(name)) {
        match awaiting_dispatch(manager, &mut known.entry(manager.name().to_owned()).or_default().reading).await {
            Ok(workloads) => awaiting = workloads,
            Err(error) => _ = unread.insert(manager.name().to_owned(), error),
        }
    }
    let mut reads = Vec::new();
    for (cluster, known) in with_known(clusters, known, &changed.by_cluster.keys().map(String::as_str).collect()) {
        let Some((name, subjects)) = changed.by_cluster.get_key_value(cluster.name()) else { continue };
        let awaiting = if sites.is_manager(name) { &[] } else { &awaiting[..] };
        reads.push(async move { (name, on_cluster(cluster, &mut known.reading, subjects, sites, awaiting).await) });
    }
    for (name, found) in each(reads).await {
        match found {
            Ok(found) => _ = doubts.add(found),
            Err(error) => _ = unread.insert(name.clone(), error),
        }
    }
    if let Some(subject) = changed.by_cluster.values().flatten().next() {
        for (cluster, site) in &sites.by_cluster {
            for (workload, why) in site.workloads.iter().filter_map(|one| Some((one, one.unrepresented?))) {
                let cause = format!("The provider cannot follow what Kueue does with such a job: {why}.");
                doubts.note(&subject.name, cause, cluster, [job_of(workload, cluster, sites)]);
            }
        }
        for (cluster, workload) in overhead::unseen(clusters, sites).await {
            doubts.note(&subject.name, overhead::CAUSE.to_owned(), cluster, [job_of(workload, cluster, sites)]);
        }
    }
    (doubts, unread)
}

fn job_of(workload: &Workload, cluster: &str, sites: &Sites) -> JobId {
    JobId {
        home: sites.home(cluster, workload.is_copy).into(),
        namespace: workload.local_queue.0.clone(),
        kind: workload.owner.as_ref().map_or_else(|| "Workload".into(), |owner| owner.kind.clone()),
        name: workload.owner.as_ref().map_or(&workload.name, |owner| &owner.name).clone(),
    }
}

/// The manager's jobs that no worker runs yet, each as a worker would have it.
async fn awaiting_dispatch(manager: &Cluster, reading: &mut Reading) -> Result<Vec<Workload>, Error> {
    reading.read(manager, Part::Queues).await?;
    let has_waiting = |load: &Load| load.may_have_pending() || load.may_await_checks();
    if !reading.loads.values().any(has_waiting) {
        return Ok(Vec::new());
    }
    reading.read(manager, Part::Objects).await?;
    let (setup, loads) = (reading.setup.clone(), reading.loads.clone());
    let around = Surroundings { setups: [&setup; 2], loads: &loads, object: None, device_resources: None };
    let dispatching = setup
        .queues
        .iter()
        .filter(|(name, queue)| setup.multikueue_check(queue).is_some() && loads.get(*name).is_none_or(has_waiting));
    let dispatching = dispatching.map(|(name, _)| name.as_str()).collect();
    let workloads = reading.workloads(manager, &needs(&around, &dispatching)).await?;
    let waiting = workloads.iter().filter(|workload| !workload.is_running());
    Ok(waiting.map(|workload| Workload { is_copy: true, reservation: None, ..Workload::clone(workload) }).collect())
}

/// The jobs of these queues and their cohort trees. A queue's count of waiting jobs is not trusted, since Kueue can leave
/// out those that claim devices after it restarts.
fn needs(around: &Surroundings<'_>, queues: &BTreeSet<&str>) -> Needs {
    let tree = around.trees_of(queues);
    let busy = tree.iter().filter(|name| around.loads.get(**name).is_none_or(Load::may_have_reserving));
    let reserved_in = busy.map(|name| (*name).to_owned()).collect();
    Needs { reserved_in, waiting_in: around.local_queues(&tree), ..Needs::default() }
}

async fn on_cluster(
    cluster: &Cluster,
    reading: &mut Reading,
    subjects: &[Subject],
    sites: &Sites,
    awaiting: &[Workload],
) -> Result<Doubts, Error> {
    let site = sites.by_cluster.get(cluster.name());
    let mut questions: Vec<_> = subjects.iter().map(|subject| Question { subject, doubts: subject.doubts() }).collect();
    if site.is_none() && questions.iter().all(|question| question.doubts.is_empty()) {
        return Ok(Doubts::default());
    }
    let mut found = Doubts::default();
    for Question { subject, doubts } in &questions {
        if let Some((doubt, settings)) = doubts.iter().find(|(doubt, _)| doubt.reach.is_of_newly_controlled_jobs()) {
            let jobs = newly_controlled(cluster, reading, sites).await?;
            found.note(&subject.name, notice::cause(doubt, settings), cluster.name(), jobs);
        }
    }
    reading.read(cluster, Part::Queues).await?;
    let mut reaches = questions.iter().flat_map(|question| question.doubts.keys()).map(|doubt| &doubt.reach);
    let is_about_devices = reaches.any(Reach::depends_on_device_classes);
    if reading.loads.values().all(Load::is_idle) && awaiting.is_empty() && !is_about_devices {
        return Ok(found);
    }
    reading.read(cluster, Part::Objects).await?;
    if let Some(why) = beyond_the_model(cluster, site).await? {
        for question in &mut questions {
            question.doubts.insert(Doubt { why, reach: Reach::default() }, BTreeSet::new());
        }
    }
    let mut devices = if is_about_devices { device_resources(cluster).await } else { None };
    if let Some(devices) = &mut devices {
        devices.extend(subjects.iter().flat_map(Subject::device_resources).map(str::to_owned));
    }

    let (before, loads) = (reading.setup.clone(), reading.loads.clone());
    let setups: [&Setup; 2] = [&before, site.map_or(&before, |site| &site.after)];
    let whole = Surroundings { setups, loads: &loads, object: None, device_resources: devices.as_ref() };
    let asked = questions.iter().flat_map(|Question { subject, doubts }| {
        let around = Surroundings { object: subject.object.as_ref(), ..whole };
        doubts.iter().map(move |(doubt, settings)| (&subject.name, around, doubt, settings))
    });
    let asked: Vec<_> = asked.collect();
    let queues: BTreeSet<_> = asked.iter().flat_map(|(_, around, doubt, _)| doubt.reach.queues(around)).collect();
    if queues.is_empty() {
        return Ok(found);
    }
    let own = reading.workloads(cluster, &needs(&whole, &queues)).await?;
    // A worker's copy has no owner while it waits, so the manager's record stands for it.
    let on_manager: BTreeSet<_> = awaiting.iter().map(Workload::full_name).collect();
    let own = own.iter().map(Arc::as_ref).filter(|one| !(one.is_copy && on_manager.contains(&one.full_name())));
    let workloads: Vec<_> = own.chain(awaiting).collect();
    for (subject, around, doubt, settings) in asked {
        let jobs = doubt.reach.jobs(&around, &workloads).into_iter().map(|one| job_of(one, cluster.name(), sites));
        found.note(subject, notice::cause(doubt, settings), cluster.name(), jobs);
    }
    Ok(found)
}

/// The running Jobs and JobSets under an object whose kind `integrations.externalFrameworks` gains.
async fn newly_controlled(cluster: &Cluster, reading: &mut Reading, sites: &Sites) -> Result<Vec<JobId>, Error> {
    let settings = sites.by_cluster.get(cluster.name()).and_then(Site::settings);
    let Some((last, next)) = settings.filter(|(last, next)| next.jobs.drops_external(&last.jobs)) else {
        return Ok(Vec::new());
    };
    let is_new = |parent: &JobName| {
        next.jobs.has_external(&parent.group, &parent.kind) && !last.jobs.has_external(&parent.group, &parent.kind)
    };
    let mut found = Vec::new();
    let children = [frameworks::BATCH_JOB, frameworks::JOBSET].into_iter().filter_map(frameworks::named);
    for kind in children.filter(|framework| next.jobs.has(framework)).map(Framework::job_kind).collect::<Vec<_>>() {
        let jobs = reading.jobs(cluster, &kind, false).await?;
        let controlled = jobs.iter().filter(|job| job.parent.as_ref().is_some_and(is_new));
        found.extend(controlled.map(|job| JobId::of(job, cluster.name(), sites)));
    }
    Ok(found)
}

/// Why the model does not hold on a cluster for which it was asked.
async fn beyond_the_model(cluster: &Cluster, site: Option<&Site>) -> Result<Option<&'static str>, Error> {
    let Some(Site { before, .. }) = site else { return Ok(None) };
    if before.has_effective_quotas() {
        return Ok(Some(EFFECTIVE_QUOTAS));
    }
    let query = Query::new(Kind::new(&format!("{GROUP}/v1alpha1"), "PreemptionConfig"), Detail::Metadata);
    Ok((!cluster.list_any_version(&query, View::Shared).await?.is_empty()).then_some(PREEMPTION_CONFIG))
}

/// Unset if the DeviceClasses cannot be read, and any extended resource may then have one behind it.
async fn device_resources(cluster: &Cluster) -> Option<BTreeSet<String>> {
    let query = Query::new(Kind::new("resource.k8s.io/v1", "DeviceClass"), Detail::Full);
    let name = |class: Json| Some(class.at(&["spec", "extendedResourceName"]).as_str()?.to_owned());
    Some(
        cluster
            .list_any_version(&query, View::Shared)
            .await
            .ok()?
            .iter()
            .filter_map(|live| name(live.json()))
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::ObjectId;
    use crate::kueue::lifecycle;
    use crate::scheduler::setup::Edit;

    #[test]
    fn waiting_jobs_are_read_though_the_queues_status_counts_none() {
        let mut setup = Setup::default();
        for (kind, namespace) in [("ClusterQueue", None), ("LocalQueue", Some("ml"))] {
            let id = ObjectId::new(&lifecycle::kind(kind), namespace, "a");
            setup.set(&Edit::of(&id, Some(&json!({"spec": {"clusterQueue": "a"}}))).unwrap());
        }
        let loads = [("a".to_owned(), Load { pending: Some(0), reserving: Some(0), ..Load::default() })].into();
        let around = Surroundings { setups: [&setup; 2], loads: &loads, object: None, device_resources: None };
        let needs = needs(&around, &["a"].into());
        assert_eq!((needs.waiting_in.len(), needs.reserved_in.len()), (1, 0));
    }
}
