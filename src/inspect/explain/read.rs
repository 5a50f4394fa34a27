//! Reads a job's [`Scene`] from the clusters, and has it explained.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::answer::Explanation;
use super::draft::Draft;
use super::find::{Found, JobPath, owners, workload_kind};
use super::scene::{Place, Scene, Stage};
use super::standing::{EVICTION_EVENT, was_evicted_by_worker};
use super::{explain, fixes};
use crate::cluster::{Cluster, Detail, Error, Kind, Query};
use crate::inspect::{Target, read_each};
use crate::role::Role;
use crate::scheduler::workload::Time;
use crate::snapshot::cohort::{CohortView, Hidden};
use crate::snapshot::objects::{get, if_permitted, list};
use crate::syntax::json::{Lookup, set};
use crate::syntax::prose::listed;

/// The labels by which operators mark a pod with its job's name.
const JOB_LABELS: [&str; 6] = [
    "batch.kubernetes.io/job-name",
    "jobset.sigs.k8s.io/jobset-name",
    "kueue.x-k8s.io/pod-group-name",
    "leaderworkerset.sigs.k8s.io/name",
    "training.kubeflow.org/job-name",
    "workload.codeflare.dev/appwrapper",
];

#[derive(Debug, thiserror::Error)]
pub enum Unanswered {
    /// The user has named no job, or more than one.
    #[error("{0}")]
    NoSuchJob(String),
    #[error("{0}")]
    Unreadable(String),
}

fn now() -> Time {
    jiff::Timestamp::now().as_second()
}

/// For standard error. It has what a failed exec plugin printed, which may hold a credential and so is in no answer.
fn cannot_read(target: &Target, error: &Error) -> Unanswered {
    Unanswered::Unreadable(format!("Cannot read {}: {error:#}.", target.cluster.name()))
}

/// Each cluster's name, with a cause that may stand in an answer.
fn for_answer(failures: &[(&Target, Error)]) -> Vec<(String, String)> {
    failures.iter().map(|(target, error)| (target.cluster.name().to_owned(), error.to_string())).collect()
}

/// The clusters to which jobs are submitted, and the workers of the manager among them.
fn homes_and_workers(targets: &[Target]) -> (&[Target], &[Target]) {
    targets.split_at(if targets.first().is_some_and(|first| first.role == Role::Manager) { 1 } else { targets.len() })
}

/// Explains a job that was submitted. `namespace` is for a path that has none.
pub async fn submitted(targets: &[Target], path: &JobPath, namespace: &str) -> Result<Explanation, Unanswered> {
    let (namespace, (homes, workers)) = (path.namespace.as_deref().unwrap_or(namespace), homes_and_workers(targets));
    let (mut failures, mut other_names) = (Vec::new(), BTreeSet::new());
    // A job that is not on the manager may have been submitted to a worker itself.
    for (candidates, workers) in [(homes, workers), (workers, &[][..])] {
        let results = read_each(candidates, |target| path.search(&target.cluster, namespace)).await;
        let mut found = Vec::new();
        for (target, result) in candidates.iter().zip(results) {
            match result {
                Ok(Ok(some)) => found.push((target, some)),
                Ok(Err(absent)) => other_names.extend(absent.others),
                Err(error) => failures.push((target, error)),
            }
        }
        let mut found = found.into_iter();
        let Some((home, first)) = found.next() else { continue };
        let mut scene = Scene { now: now(), failures: for_answer(&failures), ..Scene::default() };
        let others = listed(found.map(|(target, _)| target.cluster.name()), usize::MAX);
        scene.notes.extend((!others.is_empty()).then(|| format!("A job of this name is also on {others}.")));
        let read = match first {
            Found::Workloads(workloads) => scene.read_queued(home, namespace, workloads).await,
            Found::WithoutWorkload(job) => {
                let draft = Draft::of(&job)
                    .map_err(|cause| Unanswered::Unreadable(format!("It has no Workload, and {cause}.")))?;
                scene.read_draft(home, namespace, draft, Stage::WithoutWorkload).await
            }
            Found::Several(kinds) => {
                let choices = listed(kinds.iter().map(|kind| format!("{namespace}/{kind}/{}", path.name)), usize::MAX);
                return Err(Unanswered::NoSuchJob(format!("Several jobs have this name. Write one of {choices}.")));
            }
        };
        read.map_err(|error| cannot_read(home, &error))?;
        scene.read_workers(workers).await;
        scene.read_pods(home, workers).await;
        scene.read_worker_eviction(workers).await;
        return explain(&[scene], &[]).ok_or_else(|| Unanswered::Unreadable("No cluster was read.".to_owned()));
    }
    let answered = targets
        .iter()
        .map(|target| target.cluster.name())
        .filter(|name| failures.iter().all(|(failed, _)| failed.cluster.name() != *name));
    let (answered, kind) = (listed(answered, usize::MAX), path.kind.as_deref().unwrap_or("job or Workload"));
    let absent = (!answered.is_empty()).then(|| {
        format!(
            "There is no {kind} {} in the namespace {namespace} on {answered}.{} Write NAMESPACE/NAME, as `kubectl \
             get workloads --all-namespaces` shows them.",
            path.name,
            path.hint(&other_names)
        )
    });
    let causes = failures.iter().map(|(target, error)| cannot_read(target, error).to_string());
    let message = Vec::from_iter(absent.into_iter().chain(causes)).join(" ");
    Err(if failures.is_empty() { Unanswered::NoSuchJob(message) } else { Unanswered::Unreadable(message) })
}

/// Explains what would become of a job if it were submitted now. `namespace` is for a job that names none.
pub async fn drafted(targets: &[Target], draft: &Draft, namespace: &str) -> Result<Explanation, Unanswered> {
    let (namespace, (homes, workers)) = (draft.namespace.as_deref().unwrap_or(namespace), homes_and_workers(targets));
    let results = read_each(homes, |home| async move {
        let mut scene = Scene { now: now(), ..Scene::default() };
        workload_kind(&home.cluster).await?;
        scene.read_draft(home, namespace, draft.clone(), Stage::Draft).await.map(|()| scene)
    });
    let (mut scenes, mut failures) = (Vec::new(), Vec::new());
    for (home, result) in homes.iter().zip(results.await) {
        match result {
            Ok(scene) => scenes.push(scene),
            Err(error) => failures.push((home, error)),
        }
    }
    for scene in &mut scenes {
        scene.read_workers(workers).await;
    }
    explain(&scenes, &for_answer(&failures)).ok_or_else(|| {
        let messages = failures.iter().map(|(home, error)| cannot_read(home, error).to_string());
        Unanswered::Unreadable(Vec::from_iter(messages).join(" "))
    })
}

/// The value of a job's class, or of the cluster's default one.
enum Priority {
    Known(i64),
    Missing,
    Hidden,
}

async fn priority(cluster: &Cluster, class: Option<&(Kind, String)>) -> Result<Priority, Error> {
    let value = |class: &Json| class["value"].as_i64().unwrap_or_default();
    let Some((kind, name)) = class else {
        // Few clusters have a default class, so a user who may not list them is not told of it.
        let all = list(cluster, Query::new(Kind::new("scheduling.k8s.io/v1", "PriorityClass"), Detail::Full)).await?;
        return Ok(Priority::Known(
            all.iter().flatten().filter(|class| class["globalDefault"] == true).map(value).min().unwrap_or_default(),
        ));
    };
    Ok(match if_permitted(get(cluster, kind, None, name).await)? {
        Some(Some(class)) => Priority::Known(value(&class)),
        Some(None) => Priority::Missing,
        None => Priority::Hidden,
    })
}

impl Scene {
    /// A job may have several Workloads. It explains a waiting one if there is any, else a running one, else a finished one.
    async fn read_queued(&mut self, home: &Target, namespace: &str, mut workloads: Vec<Json>) -> Result<(), Error> {
        let is_variant = |it: &Json| owners(it).any(|owner| owner["kind"] == "Workload");
        let is_open = |it: &&Json| !it.holds("Finished") && !is_variant(it);
        let (open, waiting) = (
            workloads.iter().filter(is_open).count(),
            workloads.iter().filter(is_open).filter(|it| !it.holds("Admitted")).count(),
        );
        workloads.sort_by_key(|it| {
            (
                !is_variant(it),
                !it.holds("Finished"),
                !it.holds("Admitted"),
                it.text(&["metadata", "creationTimestamp"]).to_owned(),
            )
        });
        let workload = workloads.pop().unwrap_or_default();
        self.set_workload(home.cluster.name(), workload);
        if open > 1 {
            self.notes
                .push(format!("It has {open} Workloads, and {waiting} of them wait. This is {}.", self.job.workload));
        }
        let workload = &self.home.workload;
        if !workload.holds("Finished") && (!workload.holds("Admitted") || workload.holds("Evicted")) {
            self.home.view = self.read_view(home, namespace).await?;
        }
        Ok(())
    }

    async fn read_view(&self, home: &Target, namespace: &str) -> Result<CohortView, Error> {
        let named = self.home.local_queue();
        let wanted = if named.is_empty() { "default" } else { named };
        CohortView::read(&home.cluster, namespace, wanted, |setup| fixes::likely_queue(setup, namespace, named)).await
    }

    async fn read_draft(
        &mut self,
        home: &Target,
        namespace: &str,
        mut draft: Draft,
        stage: Stage,
    ) -> Result<(), Error> {
        if draft.workload["spec"]["priority"].is_null() {
            let class = draft.class.as_ref().map(|(kind, name)| format!("{} {name}", kind.name));
            match priority(&home.cluster, draft.class.as_ref()).await? {
                Priority::Known(value) => set(&mut draft.workload, &["spec", "priority"], value),
                Priority::Missing => draft.missing_class = class,
                Priority::Hidden => self
                    .notes
                    .extend(class.map(|class| format!("{class} could not be read, so its priority is taken to be 0."))),
            }
        }
        self.set_draft(home.cluster.name(), namespace, draft, stage);
        self.home.view = self.read_view(home, namespace).await?;
        self.default_queue();
        Ok(())
    }

    /// Reads each worker's copy of the Workload, and its queues unless the job is admitted already.
    async fn read_workers(&mut self, workers: &[Target]) {
        let (view, workload, namespace) = (&self.home.view, &self.home.workload, self.job.namespace.as_str());
        let is_admitted = workload.holds("Admitted") && !workload.holds("Evicted");
        let has_checks = workload.items(&["status", "admissionChecks"]).len() > 0;
        let may_dispatch = has_checks
            || !view.sees(Hidden::Queue)
            || view.objects.keys().any(|(kind, name)| kind == "AdmissionCheck" && self.home.is_multikueue(name));
        if workload.holds("Finished") || !may_dispatch {
            return;
        }
        let queue = &fixes::likely_queue(&view.setup, namespace, self.home.local_queue())
            .unwrap_or_else(|| self.home.local_queue().to_owned());
        let name = self.job.workload.as_str();
        let results = read_each(workers, |Target { cluster, .. }| async move {
            let kind = workload_kind(cluster).await?;
            let copy = if name.is_empty() {
                None
            } else {
                if_permitted(get(cluster, &kind, Some(namespace), name).await)?.flatten()
            };
            let view = if is_admitted {
                CohortView::default()
            } else {
                CohortView::read(cluster, namespace, queue, |_| Some(queue.clone())).await?
            };
            Ok::<_, Error>(Place { name: cluster.name().to_owned(), view, workload: copy.unwrap_or_default() })
        });
        let results = results.await;
        for (worker, result) in workers.iter().zip(results) {
            match result {
                Ok(place) => self.workers.push(place),
                Err(error) => self.failures.push((worker.cluster.name().to_owned(), error.to_string())),
            }
        }
    }

    /// A manager deletes the copy that a worker has evicted, so only that worker's Events tell why, for an hour or so.
    async fn read_worker_eviction(&mut self, workers: &[Target]) {
        if !was_evicted_by_worker(&self.home.workload) {
            return;
        }
        let job = &self.job;
        let found = read_each(workers, |Target { cluster, .. }| async move {
            let mut own = Vec::new();
            let keep = |event: Json| {
                if event["involvedObject"]["name"] == job.workload
                    && event.text(&["reason"]).starts_with(EVICTION_EVENT)
                {
                    own.push((cluster.name().to_owned(), event));
                }
            };
            let query = Query::new(Kind::new("v1", "Event"), Detail::Full).in_namespace(Some(&job.namespace));
            cluster.scan(&query, keep).await.map(|()| own)
        });
        let events = found.await.into_iter().flatten().flatten();
        self.worker_eviction =
            events.max_by_key(|(_, event)| event.text(&["metadata", "creationTimestamp"]).to_owned());
    }

    /// The pods of an admitted job that have not started, on the cluster that runs it.
    async fn read_pods(&mut self, home: &Target, workers: &[Target]) {
        let workload = &self.home.workload;
        if !workload.holds("Admitted") || workload.holds("Finished") || workload.holds("PodsReady") {
            return;
        }
        let running = self.workers.iter().find(|worker| worker.workload.holds("Admitted"));
        let cluster = &running
            .and_then(|place| workers.iter().find(|it| it.cluster.name() == place.name))
            .unwrap_or(home)
            .cluster;
        let (job, mut pending) = (&self.job, Vec::new());
        let keep = |pod: Json| {
            let (metadata, status) = (&pod["metadata"], &pod["status"]);
            let is_own = (job.kind == "Pod" && metadata["name"] == job.name)
                || metadata["annotations"]["kueue.x-k8s.io/workload"] == job.workload
                || JOB_LABELS.iter().any(|label| metadata["labels"][label] == job.name)
                || owners(&pod).any(|owner| owner["kind"] == job.kind && owner["name"] == job.name);
            if is_own && status["phase"] == "Pending" {
                let unplaced = pod.condition("PodScheduled").and_then(|condition| condition["message"].as_str());
                let waiting =
                    status.items(&["containerStatuses"]).find_map(|it| it["state"]["waiting"]["reason"].as_str());
                pending
                    .push((metadata.text(&["name"]).to_owned(), unplaced.or(waiting).unwrap_or_default().to_owned()));
            }
        };
        let query = Query::new(Kind::pod(), Detail::Full).in_namespace(Some(&job.namespace));
        if let Err(error) = cluster.scan(&query, keep).await {
            self.are_pods_unread = true;
            self.failures.push((format!("its pods on {}", cluster.name()), error.to_string()));
        }
        self.pending_pods = pending;
    }
}
