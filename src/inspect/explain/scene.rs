//! All that was read of one job and its clusters, and how the steps of a remedy change it.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::answer::{Action, ClusterAnswer, Finding, JobRef, Reason, Resubmission};
use super::draft::Draft;
use super::{quota, standing};
use crate::cluster::Kind;
use crate::kueue::lifecycle::{self, MULTIKUEUE_CONTROLLER};
use crate::scheduler::admission::{Admission, Inadmissible};
use crate::scheduler::workload::{Time, Workload};
use crate::snapshot::cohort::{CohortView, Hidden};
use crate::snapshot::recorder::Recorder;
use crate::syntax::json::{Lookup, items_mut, remove, set};
use crate::syntax::prose::listed;

#[derive(Clone, Default)]
pub struct Scene {
    pub now: Time,
    pub job: JobRef,
    pub stage: Stage,
    /// The job itself, if it has no Workload.
    pub draft: Option<Draft>,
    /// Where it was submitted. Its Workload is drafted if Kueue has made none.
    pub home: Place,
    pub workers: Vec<Place>,
    /// Each cluster that did not answer, and why.
    pub failures: Vec<(String, String)>,
    /// For each pod of an admitted job that has not started, its name and what Kubernetes says of it.
    pub pending_pods: Vec<(String, String)>,
    pub are_pods_unread: bool,
    /// The worker that has evicted the job, and its Event of that.
    pub worker_eviction: Option<(String, Json)>,
    pub notes: Vec<String>,
    /// The jobs that a remedy takes to have ended.
    pub ending: Vec<JobRef>,
    /// How many steps a remedy has made, not counting those that end jobs.
    pub changes: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    /// It is not submitted yet.
    Draft,
    WithoutWorkload,
    #[default]
    WithWorkload,
}

/// One cluster.
#[derive(Clone, Default)]
pub struct Place {
    pub name: String,
    pub view: CohortView,
    /// The job's Workload here, or null.
    pub workload: Json,
}

/// A way from a manager to a worker.
pub enum Route {
    /// With its position among the scene's workers.
    Read(usize),
    Down(String),
    Unread(String),
}

/// Nothing for a Workload that has finished or was deactivated.
pub fn record(workload: &Json) -> Option<Workload> {
    Recorder::default().record(Deserialize::deserialize(workload).ok()?)
}

pub fn stamp(time: Time) -> String {
    jiff::Timestamp::from_second(time).unwrap_or_default().to_string()
}

/// A Workload as it would be if it were made now.
pub fn renewed(workload: &Json, now: Time) -> Json {
    let mut renewed = workload.clone();
    for path in [&["status"][..], &["metadata", "uid"], &["spec", "active"]] {
        remove(&mut renewed, path);
    }
    set(&mut renewed, &["metadata", "creationTimestamp"], stamp(now + 1));
    renewed
}

/// The sentence for a cluster's name and the cause of its failure.
pub fn cannot_read((name, cause): &(String, String)) -> String {
    format!("Cannot read {name}: {cause}.")
}

pub fn is_new(workload: &Json) -> bool {
    workload.at(&["metadata", "uid"]).is_null()
}

impl JobRef {
    pub fn of(workload: &Workload, cluster: &str) -> Self {
        let (kind, name) = workload.owner.as_ref().map_or(("Workload", &*workload.name), |it| (&*it.kind, &*it.name));
        Self {
            namespace: workload.namespace().to_owned(),
            name: name.to_owned(),
            kind: kind.to_owned(),
            cluster: cluster.to_owned(),
            workload: workload.name.to_string(),
            holds_quota: workload.reservation.is_some(),
        }
    }
}

impl Place {
    pub fn local_queue(&self) -> &str {
        self.workload.text(&["spec", "queueName"])
    }

    /// The ClusterQueue of the job's LocalQueue.
    pub fn queue(&self) -> Option<&str> {
        Some(self.view.object("LocalQueue", self.local_queue())?.text(&["spec", "clusterQueue"]))
    }

    pub fn is_multikueue(&self, check: &str) -> bool {
        self.view
            .object("AdmissionCheck", check)
            .is_some_and(|it| it["spec"]["controllerName"] == MULTIKUEUE_CONTROLLER)
    }

    /// The check by which the job's queue sends it to workers.
    pub fn multikueue_check(&self) -> Option<&str> {
        let queue = self.view.setup.queues.get(self.queue()?)?;
        queue.checks.keys().map(String::as_str).find(|check| self.is_multikueue(check))
    }
}

impl Scene {
    pub fn set_workload(&mut self, cluster: &str, workload: Json) {
        self.job = record(&renewed(&workload, self.now)).map(|it| JobRef::of(&it, cluster)).unwrap_or_default();
        (self.home.name, self.home.workload) = (cluster.to_owned(), workload);
    }

    pub fn set_draft(&mut self, cluster: &str, namespace: &str, draft: Draft, stage: Stage) {
        let mut workload =
            if stage == Stage::Draft { renewed(&draft.workload, self.now) } else { draft.workload.clone() };
        set(&mut workload, &["metadata", "namespace"], namespace);
        let (name, kind) = (draft.name.clone(), draft.kind.name.clone());
        self.job =
            JobRef { namespace: namespace.to_owned(), name, kind, cluster: cluster.to_owned(), ..JobRef::default() };
        (self.home.name, self.home.workload, self.stage, self.draft) =
            (cluster.to_owned(), workload, stage, Some(draft));
    }

    /// Kueue gives a new job that names no queue its namespace's LocalQueue `default`.
    pub fn default_queue(&mut self) {
        if self.stage == Stage::Draft
            && self.home.local_queue().is_empty()
            && self.home.view.object("LocalQueue", "default").is_some()
        {
            set(&mut self.home.workload, &["spec", "queueName"], "default");
        }
    }

    pub fn is_as_read(&self) -> bool {
        self.changes == 0 && self.ending.is_empty()
    }

    /// The job's Workload on a cluster, or the copy that it would get there.
    fn workload_on<'a>(&self, place: &'a Place) -> Cow<'a, Json> {
        if place.workload.is_null() {
            Cow::Owned(renewed(&self.home.workload, self.now))
        } else {
            Cow::Borrowed(&place.workload)
        }
    }

    /// The jobs of some Workloads of a cluster. A worker's copy stands for the manager's job.
    pub fn jobs_of(&self, place: &Place, workloads: &[&Workload]) -> Vec<JobRef> {
        let has_copy = workloads.iter().any(|workload| workload.is_copy);
        let originals = if has_copy { &self.home.view.workloads[..] } else { &[] };
        let originals: HashMap<_, _> = originals.iter().map(|it| (it.full_name(), &**it)).collect();
        let job = |workload: &&Workload| match originals.get(&workload.full_name()) {
            Some(original) if workload.is_copy => {
                JobRef { holds_quota: workload.reservation.is_some(), ..JobRef::of(original, &self.home.name) }
            }
            _ => JobRef::of(workload, if workload.is_copy { &self.home.name } else { &place.name }),
        };
        workloads.iter().map(job).collect()
    }

    /// Whether another job waits, and would wait even on an idle fleet.
    pub fn never_fits(&self, job: &JobRef) -> bool {
        let mut places = [&self.home].into_iter().chain(&self.workers);
        let Some((place, workload)) = places
            .find_map(|place| Some((place, place.view.workloads.iter().find(|it| it.full_name() == job.full_name())?)))
        else {
            return false;
        };
        let waiting = Workload { reservation: None, ..(**workload).clone() };
        let refuses = |Place { view, .. }: &Place| {
            use Inadmissible::{AboveCeiling, NoFlavor, NotCovered};
            let obstacle = Admission::new(&view.setup, &view.setup, std::iter::empty()).obstacle(&waiting);
            view.sees(Hidden::Cohort) && matches!(obstacle, Some(AboveCeiling { .. } | NoFlavor(_) | NotCovered { .. }))
        };
        let is_refused_by_all = || {
            let (setup, routes) = (&place.view.setup, self.routes().unwrap_or_default());
            setup.queue_of(workload).is_some_and(|(_, queue)| setup.multikueue_check(queue).is_some())
                && !routes.is_empty()
                && routes.iter().all(|it| matches!(it, Route::Read(worker) if refuses(&self.workers[*worker])))
        };
        !workload.is_running() && (workload.reservation.is_none() && refuses(place) || is_refused_by_all())
    }

    /// Nothing if the job's queue sends no job to a worker.
    pub fn routes(&self) -> Option<Vec<Route>> {
        let (setup, check) = (&self.home.view.setup, self.home.multikueue_check());
        let has_copy = |worker: &Place| !worker.workload.is_null();
        if check.is_none() && !self.workers.iter().any(has_copy) {
            return None;
        }
        let Some(connections) = check.and_then(|check| setup.connections_of(check)) else {
            let failed = self.failures.iter().map(|(name, _)| Route::Unread(name.clone()));
            let named: Vec<_> = (0..self.workers.len()).map(Route::Read).chain(failed).collect();
            return Some(if named.is_empty() { vec![Route::Unread("workers".to_owned())] } else { named });
        };
        let route = |name: &String| {
            let connection = setup.connections.get(name);
            let worker = connection.map_or(name, |connection| &connection.worker);
            match self.workers.iter().position(|place| place.name == *worker || place.name == *name) {
                _ if connection.is_none_or(|connection| connection.is_down) => Route::Down(worker.clone()),
                Some(position) => Route::Read(position),
                None => Route::Unread(worker.clone()),
            }
        };
        let mut routes: Vec<_> = connections.iter().map(route).collect();
        // A worker may be named otherwise on the command line than on the manager. Its copy shows that it is one.
        let is_listed = |position: usize, worker: &Place| {
            routes.iter().any(|route| match route {
                Route::Read(listed) => *listed == position,
                Route::Down(name) | Route::Unread(name) => *name == worker.name,
            })
        };
        let unlisted = self.workers.iter().enumerate().filter(|(at, it)| has_copy(it) && !is_listed(*at, it));
        let unlisted: Vec<_> = unlisted.map(|(position, _)| Route::Read(position)).collect();
        // If there is one for each connection that is left, every worker was read. With fewer, any may be missing.
        if unlisted.len() == routes.iter().filter(|route| !matches!(route, Route::Read(_))).count() {
            routes.retain(|route| !matches!(route, Route::Unread(_)));
        }
        routes.extend(unlisted);
        Some(routes)
    }

    /// The worker that has admitted a job which its manager shows as waiting. That mostly lasts a moment. But if a worker
    /// evicts a job and admits it again before the manager has deleted the copy, Kueue 0.19.2 never catches up.
    pub fn ahead_of_manager(&self) -> Option<&Place> {
        let is_admitted = |it: &Json| it.holds("Admitted") && !it.holds("Evicted") && !it.holds("Finished");
        let home = &self.home.workload;
        let admitting = self.workers.iter().filter(|worker| is_admitted(&worker.workload));
        let is_behind = home.holds("QuotaReserved") && !home.holds("Admitted") && !home.holds("Evicted");
        admitting.max_by_key(|worker| worker.workload.holds("PodsReady")).filter(|_| is_behind)
    }

    /// The cluster whose Workload tells whether the job runs. A worker may admit a copy that never gets pods.
    pub fn witness(&self) -> &Place {
        self.ahead_of_manager().filter(|worker| worker.workload.holds("PodsReady")).unwrap_or(&self.home)
    }

    pub fn judge_home(&self) -> Finding {
        standing::intake(self).unwrap_or_else(|| self.judge(self.witness(), None))
    }

    /// For a worker, `manager` is what the manager does with the job.
    pub fn judge(&self, place: &Place, manager: Option<&Finding>) -> Finding {
        let workload = self.workload_on(place);
        standing::of_status(self, place, &workload).unwrap_or_else(|| quota::judge(self, place, &workload, manager))
    }

    pub fn judge_route(&self, route: &Route, manager: &Finding) -> ClusterAnswer {
        match route {
            Route::Read(position) => {
                let place = &self.workers[*position];
                let kueue_message = standing::kueue_message(&place.workload);
                ClusterAnswer { kueue_message, ..ClusterAnswer::new(&place.name, self.judge(place, Some(manager))) }
            }
            Route::Down(name) => {
                ClusterAnswer::new(name, Finding::new(Reason::NoWorker, "The manager cannot reach it."))
            }
            Route::Unread(name) if self.failures.iter().any(|(failed, _)| failed == name) => {
                ClusterAnswer::unreadable(name)
            }
            Route::Unread(name) => {
                let flag = if self.home.view.sees(Hidden::Connections) { name } else { "NAME" };
                let message = format!("It was not read. Name it with --worker {flag}=CONTEXT, beside --manager.");
                ClusterAnswer::new(name, Finding::new(Reason::Unknown, message))
            }
        }
    }

    /// An admitted job is shown on the worker that runs it.
    pub fn answer_at_home(&self, finding: Finding) -> ClusterAnswer {
        let running = self.ahead_of_manager().or(self.workers.iter().find(|worker| worker.workload.holds("Admitted")));
        let running = running.map(|it| it.name.as_str());
        let worker = running.or(self.home.workload.at(&["status", "clusterName"]).as_str());
        let name =
            if finding.reason.is_after_admission() { worker.unwrap_or(&self.home.name) } else { &self.home.name };
        ClusterAnswer { name: name.to_owned(), finding, kueue_message: standing::kueue_message(&self.home.workload) }
    }

    /// For each cluster, a sentence on what could not be read there.
    pub fn unread(&self) -> Vec<String> {
        let hidden = [&self.home].into_iter().chain(&self.workers).filter(|place| !place.view.hidden.is_empty());
        let hidden = hidden.map(|place| {
            let parts = place.view.hidden.iter().map(|part| match part {
                Hidden::LocalQueue => "the LocalQueue",
                Hidden::Namespace => "the namespace's labels",
                Hidden::Queue => "the ClusterQueue with its flavors and checks",
                Hidden::Cohort => "the other queues of its cohort",
                Hidden::Workloads => "the jobs of other namespaces",
                Hidden::Connections => "the manager's connections",
                Hidden::LimitRanges => "the namespace's LimitRanges",
                Hidden::Configuration => "Kueue's Configuration",
            });
            format!("Not seen on {}: {}.", place.name, listed(parts, usize::MAX))
        });
        hidden.chain(self.failures.iter().map(cannot_read)).collect()
    }

    /// Makes a step in the model. False if the model cannot follow it.
    pub fn apply(&mut self, action: &Action) -> bool {
        self.changes += usize::from(!matches!(action, Action::JobsEnd { .. }));
        match action {
            Action::Other => return false,
            Action::JobsEnd { jobs } => {
                let known: BTreeSet<_> = self.ending.iter().map(JobRef::full_name).collect();
                let new: Vec<_> = jobs.iter().filter(|job| !known.contains(&job.full_name())).cloned().collect();
                self.ending.extend_from_slice(&new);
                return !new.is_empty();
            }
            Action::Wait { .. } => {
                self.places().for_each(|place| _ = remove(&mut place.workload, &["status", "requeueState"]))
            }
            Action::Patch { cluster, kind, name, patch, .. } => {
                return self
                    .places()
                    .find(|place| place.name == *cluster)
                    .and_then(|it| patched(it, kind, name, patch))
                    .is_some();
            }
            Action::Resubmit(change) => self.resubmit(change),
        }
        true
    }

    fn places(&mut self) -> impl Iterator<Item = &mut Place> {
        [&mut self.home].into_iter().chain(&mut self.workers)
    }

    fn resubmit(&mut self, Resubmission { local_queue, tolerations, node_selector }: &Resubmission) {
        let mut workload = renewed(&self.home.workload, self.now);
        local_queue.iter().for_each(|name| set(&mut workload, &["spec", "queueName"], name.as_str()));
        for pod_set in items_mut(&mut workload, &["spec", "podSets"]) {
            let path = ["template", "spec", "tolerations"];
            let all: Json = pod_set.items(&path).chain(tolerations).cloned().collect();
            set(pod_set, &path, all);
            for (key, value) in node_selector {
                set(pod_set, &["template", "spec", "nodeSelector", key], value.as_str());
            }
        }
        (self.home.workload, self.stage) = (workload, Stage::Draft);
        self.workers.iter_mut().for_each(|worker| worker.workload = Json::Null);
    }
}

fn patched(place: &mut Place, kind: &str, name: &str, patch: &[Json]) -> Option<()> {
    let patch = json_patch::Patch::deserialize(json!(patch)).ok()?;
    if kind == "Workload" {
        return json_patch::patch(&mut place.workload, &patch).ok();
    }
    let mut object = place.view.object(kind, name)?.clone();
    json_patch::patch(&mut object, &patch).ok()?;
    // Kueue would look at the object again, and its old conditions would no longer hold.
    remove(&mut object, &["status", "conditions"]);
    place.view.set(&if kind == "Namespace" { Kind::namespace() } else { lifecycle::kind(kind) }, object, true);
    Some(())
}
