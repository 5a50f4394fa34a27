//! The prediction, case by case. `cases.yaml` opens with the form of a case.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::Effect;
use super::predict::{Prediction, blocking, predict};
use super::site::{Admissions, Site, Sites, When};
use super::survey::scope::ChangeScope;
use super::survey::usage;
use super::wording::warnings;
use crate::cluster::{Kind, ObjectId};
use crate::kueue::{frameworks, lifecycle};
use crate::scheduler::amount::ONE;
use crate::scheduler::preemption::{Contest, Outside, bound, trial};
use crate::scheduler::queues::Load;
use crate::scheduler::settings::KueueSettings;
use crate::scheduler::setup::{Edit, Loads, Setup};
use crate::scheduler::workload::{Job, Time, Workload};
use crate::snapshot::recorder::{Recorder, running_job};
use crate::syntax::json::{Lookup, remove, set};
use crate::syntax::yaml::{self, Limits};

const GPU: &str = "nvidia.com/gpu";
const NOW: Time = 1_800_000_000;
const MANAGER: &str = "manager";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    #[serde(default)]
    multikueue: bool,
    #[serde(default)]
    objects: BTreeMap<String, Json>,
    /// The oldest first.
    jobs: Vec<JobCase>,
    change: BTreeMap<String, Json>,
    #[serde(default)]
    effects: BTreeMap<String, String>,
    because: Option<String>,
    above_quota: Option<String>,
    reads: Option<String>,
    warns: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct JobCase {
    names: String,
    runs: Option<String>,
    waits: Option<String>,
    reserves: Option<String>,
    gpus: Option<u32>,
    priority: i32,
    class: Option<String>,
    flavor: Option<String>,
    kind: Option<String>,
    on: Option<String>,
    local: bool,
    unqueued: Option<Json>,
    pod: Option<Json>,
    pod_set: Option<Json>,
    pods_ready: Option<bool>,
    workload: Option<Json>,
}

type Objects = BTreeMap<String, Json>;

fn merged(mut base: Json, patch: &Json) -> Json {
    json_patch::merge(&mut base, patch);
    base
}

fn stamp(time: Time) -> String {
    jiff::Timestamp::from_second(time).unwrap().to_string()
}

/// Lays over a cluster's objects those that are for every cluster or for this one.
fn lay(objects: &mut Objects, cluster: &str, patches: &Objects) {
    let own = patches.iter().filter_map(|(key, patch)| Some((key.strip_prefix(cluster)?.strip_prefix(' ')?, patch)));
    let common = patches.iter().filter(|(key, _)| key.starts_with(char::is_uppercase));
    for (key, patch) in common.map(|(key, patch)| (key.as_str(), patch)).chain(own) {
        let spec = objects.entry(key.to_owned()).or_insert(json!({}));
        *spec = if patch.is_null() { Json::Null } else { merged(spec.take(), patch) };
    }
}

/// Spells out `quota`, which is a number for the flavor `gpu`, or else a map by flavor.
fn with_quota(mut spec: Json, times: u64) -> Json {
    let Some(quota) = remove(&mut spec, &["quota"]) else { return spec };
    let limits: Json = ["borrowingLimit", "lendingLimit"]
        .into_iter()
        .filter_map(|key| Some((key, remove(&mut spec, &[key])?)))
        .collect();
    let quota = if quota.is_object() { quota } else { json!({"gpu": quota}) };
    let flavor = |(name, nominal): (&String, &Json)| {
        let resource = merged(json!({"name": GPU, "nominalQuota": nominal.as_u64().unwrap() * times}), &limits);
        json!({"name": name, "resources": [resource]})
    };
    let flavors: Vec<_> = quota.entries(&[]).map(flavor).collect();
    merged(json!({"resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}]}), &spec)
}

fn edit(cluster: &str, key: &str, spec: &Json) -> Edit {
    let (kind, name) = key.split_once(' ').unwrap_or((key, ""));
    let spec = Some(spec.clone()).filter(|spec| !spec.is_null());
    let (kind, object) = match kind {
        "Kueue" => {
            let settings = |mut json: Json| {
                let version = remove(&mut json, &["version"]).unwrap().text(&[]).parse().unwrap();
                let namespace = remove(&mut json, &["namespace"]).unwrap();
                KueueSettings::read(Some(version), namespace.text(&[]), &json).into()
            };
            return Edit::Kueue(spec.map(settings));
        }
        "JobSet" => {
            let jobs = vec![frameworks::named(frameworks::JOBSET).unwrap().job_kind()];
            return Edit::Uninstalled { operator: key.to_owned(), jobs };
        }
        "Namespace" => (Kind::namespace(), spec.map(|labels| json!({"metadata": {"labels": labels}}))),
        "Secret" => {
            let (namespace, name) = name.split_once('/').unwrap();
            return Edit::of(&ObjectId::new(&Kind::secret(), Some(namespace), name), spec.as_ref()).unwrap();
        }
        "LimitRange" => (Kind::new("v1", kind), spec.map(|spec| json!({"spec": spec}))),
        "PriorityClass" => (Kind::new("scheduling.k8s.io/v1", kind), spec),
        "CRD" => (Kind::crd(), spec),
        "ClusterQueue" | "Cohort" => {
            let spec = spec.map(|spec| merged(json!({"namespaceSelector": {}}), &spec));
            (
                lifecycle::kind(kind),
                spec.map(|spec| json!({"spec": with_quota(spec, if cluster == MANAGER { 2 } else { 1 })})),
            )
        }
        "WorkloadPriorityClass" => (lifecycle::kind(kind), spec),
        _ => (lifecycle::kind(kind), spec.map(|spec| json!({"metadata": {"name": name}, "spec": spec}))),
    };
    Edit::of(
        &ObjectId::new(&kind, ["LocalQueue", "LimitRange"].contains(&&*kind.name).then_some("ml"), name),
        object.as_ref(),
    )
    .unwrap()
}

impl Case {
    fn clusters(&self) -> &'static [&'static str] {
        if self.multikueue { &[MANAGER, "w1", "w2"] } else { &["w1"] }
    }

    fn objects_on(&self, cluster: &str) -> Objects {
        let mut objects = json!({
            "ResourceFlavor gpu": {}, "ClusterQueue a": {"quota": 16}, "Namespace ml": {"team": "ml"},
            "CRD jobsets.jobset.x-k8s.io": {}, "CRD rayjobs.ray.io": {}, "CRD workloads.kueue.x-k8s.io": {},
            "Kueue": {
                "version": "0.19.2", "namespace": "kueue-system", "apiVersion": "config.kueue.x-k8s.io/v1beta2",
                "featureGates": {"DisableWaitForPodsReady": true},
                "integrations": {"frameworks": [frameworks::BATCH_JOB, frameworks::JOBSET]},
            },
        });
        if cluster == MANAGER {
            let connection = |secret| json!({"clusterSource": {"kubeConfig": {"location": secret}}});
            let wiring = json!({
                "AdmissionCheck mk": {"controllerName": lifecycle::MULTIKUEUE_CONTROLLER, "parameters": {"name": "all"}},
                "MultiKueueConfig all": {"clusters": ["w1", "w2"]},
                "MultiKueueCluster w1": connection("w1"), "MultiKueueCluster w2": connection("w2"),
                "ClusterQueue a": {"admissionChecks": ["mk"]},
            });
            objects = merged(objects, &wiring);
        }
        let mut objects = Objects::deserialize(objects).unwrap();
        lay(&mut objects, cluster, &self.objects);
        for queue in objects.clone().keys().filter_map(|key| key.strip_prefix("ClusterQueue ")) {
            let local = objects.entry(format!("LocalQueue {queue}")).or_insert(json!({}));
            if !local.is_null() {
                *local = merged(json!({"clusterQueue": queue}), local);
            }
        }
        objects
    }

    /// Each job with its name and the time at which it was made and admitted, which is over an hour ago.
    fn each_job(&self) -> impl Iterator<Item = (&JobCase, &str, Time)> {
        let all = self.jobs.iter().flat_map(|job| job.names.split(' ').map(move |name| (job, name)));
        all.zip(NOW - 100_000..).map(|((job, name), time)| (job, name, time))
    }

    fn workloads_on(&self, cluster: &str) -> Vec<Arc<Workload>> {
        let mut recorder = Recorder::default();
        let served = self.each_job().filter_map(|(job, name, time)| job.workload(self.multikueue, cluster, name, time));
        served.filter_map(|json| recorder.record(Deserialize::deserialize(json).unwrap())).map(Arc::new).collect()
    }

    fn scope(&self, cluster: &str, workloads: &[Arc<Workload>]) -> ChangeScope {
        let objects = self.objects_on(cluster);
        let mut before = Setup::default();
        objects.iter().for_each(|(key, spec)| before.set(&edit(cluster, key, spec)));
        let load = |name: &String| {
            let count =
                |test: &dyn Fn(&Workload) -> bool| Some(workloads.iter().filter(|one| test(one)).count() as u64);
            let is_here = |workload: &Workload| workload.reserved_in() == Some(name);
            let is_in_line = |workload: &Workload| {
                before.is_open(&workload.local_queue)
                    && before.queue_of(workload).is_some_and(|(queue, _)| queue == name)
            };
            let mut reserved = BTreeMap::new();
            crate::scheduler::amount::add(
                &mut reserved,
                workloads.iter().filter(|one| is_here(one)).flat_map(|one| one.usage().to_vec()),
            );
            let load = Load {
                pending: count(&|workload| workload.reservation.is_none() && is_in_line(workload)),
                reserving: count(&is_here),
                admitted: count(&|workload| is_here(workload) && workload.is_running()),
                reserved: Some(reserved),
            };
            (name.clone(), load)
        };
        let loads: Loads = before.queues.keys().map(load).collect();
        let mut next = objects.clone();
        lay(&mut next, cluster, &self.change);
        let changed = next.iter().filter(|(key, spec)| objects.get(*key) != Some(spec));
        let after = before.edited(&changed.map(|(key, spec)| edit(cluster, key, spec)).collect::<Vec<_>>(), &loads);
        ChangeScope::new(before.clone().into(), &before, after.into(), loads.into())
    }

    /// The sites hold only what a run would read.
    fn survey(&self) -> (Sites, Vec<usage::QuotaUse>) {
        let workloads: BTreeMap<_, _> = self.clusters().iter().map(|name| (*name, self.workloads_on(name))).collect();
        let mut scopes: BTreeMap<_, _> = workloads.iter().map(|(name, all)| (*name, self.scope(name, all))).collect();
        let reached = scopes.values().flat_map(ChangeScope::local_queues).cloned().collect();
        if let Some(manager) = scopes.get_mut(MANAGER) {
            if self.change.keys().any(|key| key.contains("CRD") || key.contains("Kueue ") || key.ends_with("Kueue")) {
                manager.add_dispatched();
            }
            let shared = manager.dispatching(&reached);
            scopes.values_mut().for_each(|scope| _ = scope.link(&shared));
        }
        let workers_preempt = scopes.iter().any(|(name, scope)| *name != MANAGER && scope.has_linked_preemption());
        let mut sites = Sites { manager: self.multikueue.then(|| MANAGER.to_owned()), now: NOW, ..Sites::default() };
        let mut quotas = Vec::new();
        for (name, scope) in scopes {
            let mut needs = scope.needs(workers_preempt && name == MANAGER);
            let jobs = self.each_job().filter_map(|(job, name, time)| job.job(name, time, &scope.job_kinds));
            let jobs: Vec<_> = jobs.map(Arc::new).collect();
            needs.everything |= !jobs.is_empty();
            let workloads: Vec<_> =
                workloads[name].iter().filter(|workload| needs.includes(workload)).cloned().collect();
            quotas.extend(usage::changes(name, &scope, &workloads));
            let site = Site { before: scope.before, after: scope.after, workloads, contested: needs.contested, jobs };
            sites.by_cluster.insert(name.to_owned(), site);
        }
        (sites, quotas)
    }

    /// What differs from the case's expectations.
    fn faults(&self) -> Vec<String> {
        let (sites, quotas) = self.survey();
        let prediction = predict(&sites);
        let words = |names: BTreeSet<&str>| Vec::from_iter(names).join(" ");
        let named = |effect| prediction.iter().filter(move |(_, job)| job.effect == effect).map(|(id, _)| &*id.name);
        let effects = Effect::ALL.into_iter().map(|effect| (effect.name().to_owned(), words(named(effect).collect())));
        let effects: BTreeMap<_, _> = effects.filter(|(_, names)| !names.is_empty()).collect();
        let reasons: BTreeSet<_> = prediction.values().map(|job| job.reason.to_string()).collect();
        let above =
            words(quotas.iter().filter(|quota| quota.is_exceeded()).map(|quota| quota.queue.as_str()).collect());
        let read = sites.by_cluster.values().flat_map(|site| &site.workloads);
        let read = words(read.map(|workload| workload.name.trim_start_matches("workload-")).collect());
        let count: usize = self.effects.values().map(|names| names.split(' ').count()).sum();
        let is_explained = |words: &String| reasons.iter().all(|reason| reason.contains(words));
        let warnings: String = blocking::warnings(&sites).iter().map(|warning| warning.detail.as_str()).collect();
        let faults = [
            self.warns
                .as_ref()
                .map_or(!warnings.is_empty(), |words| !warnings.contains(words))
                .then(|| format!("warns {warnings:?}")),
            (effects != self.effects || prediction.len() != count).then(|| format!("effects {effects:?}")),
            (!self.because.iter().all(is_explained)).then(|| format!("because {reasons:?}")),
            self.above_quota.as_ref().filter(|queues| **queues != above).map(|_| format!("above quota {above:?}")),
            self.reads.as_ref().filter(|names| **names != read).map(|_| format!("reads {read:?}")),
        ];
        faults.into_iter().flatten().collect()
    }
}

impl JobCase {
    fn kind(&self) -> Option<Kind> {
        Some(frameworks::named(self.kind.as_deref().unwrap_or(frameworks::BATCH_JOB))?.job_kind())
    }

    fn template(&self) -> Json {
        let secret = json!([{"name": "TOKEN", "value": "hunter2"}]);
        let container = json!({"env": secret, "args": ["hunter2"], "resources": {"limits": {GPU: 1}}});
        json!({"spec": merged(json!({"containers": [container]}), self.pod.as_ref().unwrap_or(&json!({})))})
    }

    fn workload(&self, has_manager: bool, cluster: &str, name: &str, time: Time) -> Option<Json> {
        let queue = self.runs.as_ref().or(self.reserves.as_ref()).or(self.waits.as_ref())?;
        let (is_dispatched, worker) = (has_manager && !self.local, self.on.as_deref().unwrap_or("w1"));
        let is_copy = is_dispatched && cluster != MANAGER;
        let is_here = if is_dispatched && cluster == MANAGER {
            true
        } else {
            (is_copy && self.reserves.is_some()) || (cluster == worker && (!is_copy || self.runs.is_some()))
        };
        let gpus = self.gpus.unwrap_or(4);
        let pod_set = json!({"name": "main", "count": gpus, "template": self.template()});
        let mut json = json!({
            "metadata": {"name": format!("workload-{name}"), "namespace": "ml", "uid": name, "creationTimestamp": stamp(time)},
            "spec": {
                "queueName": queue, "priority": self.priority,
                "podSets": [merged(pod_set, self.pod_set.as_ref().unwrap_or(&json!({})))],
            },
        });
        if let Some(kind) = self.kind().filter(|_| !is_copy || self.runs.is_some()) {
            let owner = json!({"apiVersion": kind.api_version, "kind": kind.name, "name": name, "controller": true});
            set(&mut json, &["metadata", "ownerReferences"], [owner]);
        }
        if let Some(class) = &self.class {
            set(&mut json, &["spec", "priorityClassRef"], json!({"kind": "WorkloadPriorityClass", "name": class}));
        }
        if is_copy {
            set(&mut json, &["metadata", "labels", "kueue.x-k8s.io/multikueue-origin"], "multikueue");
        } else if is_dispatched {
            json["status"] =
                json!({"admissionChecks": [{"name": "mk"}], "clusterName": self.runs.as_ref().map(|_| worker)});
        }
        if self.runs.is_some() || (self.reserves.is_some() && !is_copy) {
            let flavor = self.flavor.as_deref().unwrap_or("gpu");
            let assignment = json!({"name": "main", "flavors": {GPU: flavor}, "resourceUsage": {GPU: gpus}});
            set(&mut json, &["status", "admission"], json!({"clusterQueue": queue, "podSetAssignments": [assignment]}));
            let states = [
                ("QuotaReserved", Some(true)),
                ("Admitted", Some(self.runs.is_some())),
                ("PodsReady", self.pods_ready),
            ];
            let conditions = states.into_iter().filter_map(|(kind, holds)| {
                Some(json!({"type": kind, "status": if holds? { "True" } else { "False" }, "lastTransitionTime": stamp(time)}))
            });
            set(&mut json, &["status", "conditions"], conditions.collect::<Json>());
        }
        is_here.then(|| merged(json, self.workload.as_ref().unwrap_or(&json!({}))))
    }

    /// The job itself, if the case gives it and a run would read it.
    fn job(&self, name: &str, time: Time, read: &BTreeMap<Kind, bool>) -> Option<Job> {
        let metadata = json!({"name": name, "namespace": "ml", "creationTimestamp": stamp(time)});
        let json =
            merged(json!({"metadata": metadata, "spec": {"template": self.template()}}), self.unqueued.as_ref()?);
        let (kind, names_queue) = read.get_key_value(&self.kind()?)?;
        running_job(kind, Deserialize::deserialize(json).unwrap()).filter(|job| !names_queue || job.queue.is_some())
    }
}

fn parse<T: for<'a> Deserialize<'a>>(text: &str) -> T {
    T::deserialize(yaml::parse_one(text, Limits::USER).unwrap().value).unwrap()
}

fn prediction(case: &str) -> Prediction {
    predict(&parse::<Case>(case).survey().0)
}

#[test]
fn names_the_jobs_that_each_change_affects() {
    let cases: BTreeMap<String, Case> = parse(include_str!("cases.yaml"));
    let faults =
        cases.iter().flat_map(|(name, case)| case.faults().into_iter().map(move |fault| format!("{name}: {fault}")));
    let faults: Vec<_> = faults.collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_warning_lists_the_ten_largest_jobs_and_nothing_from_their_pods() {
    let jobs = prediction(
        "{multikueue: true, change: {ClusterQueue a: {stopPolicy: HoldAndDrain}}, jobs: [
            {names: a b c d e f g h i j, runs: a, gpus: 1},
            {names: llama-70b, runs: a, gpus: 16, kind: jobset.x-k8s.io/jobset, 'on': w2}]}",
    );
    let warning = warnings::jobs("ClusterQueue a", Effect::Stopped, jobs.iter().collect(), NOW, None, None);
    assert_eq!(warning.summary, "ClusterQueue a: 11 running jobs will be stopped");
    let lines: Vec<_> = warning.detail.lines().collect();
    assert_eq!(lines[0], "  w2  ml/JobSet llama-70b  16 nvidia.com/gpu  running for 27 h");
    assert_eq!(lines[1], "  w1  ml/Job a             1 nvidia.com/gpu   running for 27 h");
    assert_eq!(
        lines[10..],
        [
            "  and 1 more",
            "",
            "`stop_policy = \"HoldAndDrain\"` on ClusterQueue a evicts its jobs. `Hold` lets them finish."
        ]
    );
    assert!(!format!("{jobs:?}").contains("hunter2"));
}

#[test]
fn every_refusal_of_a_lost_job_gives_the_safe_way() {
    for (name, case) in parse::<BTreeMap<String, Case>>(include_str!("cases.yaml")) {
        for job in predict(&case.survey().0).values().filter(|job| job.effect == Effect::Lost) {
            assert!(job.reason.advice().is_some(), "{name}");
        }
    }
}

#[test]
fn a_pod_asks_for_what_the_scheduler_would_reserve() {
    let cpu = |amount: &str| json!({"resources": {"requests": {"cpu": amount}}});
    let sidecar = |amount| merged(cpu(amount), &json!({"restartPolicy": "Always"}));
    for (pod, expected) in [
        (json!({"containers": [cpu("1"), cpu("500m")]}), 1500),
        (json!({"containers": [{"resources": {"limits": {"cpu": 2}}}]}), 2000),
        (json!({"containers": [{"resources": {"limits": {"cpu": 2}, "requests": {"cpu": 1}}}]}), 1000),
        (json!({"containers": [cpu("1")], "initContainers": [cpu("3"), cpu("2")]}), 3000),
        (json!({"containers": [cpu("1")], "initContainers": [sidecar("1")]}), 2000),
        (json!({"containers": [cpu("1")], "initContainers": [sidecar("1"), cpu("3")]}), 4000),
        (json!({"containers": [cpu("1")], "resources": {"requests": {"cpu": 8}}, "overhead": {"cpu": "250m"}}), 8250),
    ] {
        let json = json!({"spec": {"podSets": [{"count": 2, "template": {"spec": pod}}]}});
        let workload = Recorder::default().record(Deserialize::deserialize(json).unwrap()).unwrap();
        assert_eq!(workload.requests()["cpu"], 2 * expected, "{pod}");
    }
}

#[test]
fn a_record_counts_only_what_kueue_still_counts() {
    let record = |status: Json| {
        let assignment = json!({"name": "main", "count": 4, "flavors": {"cpu": "f"}, "resourceUsage": {"cpu": "8"}});
        let status = merged(json!({"admission": {"clusterQueue": "a", "podSetAssignments": [assignment]}}), &status);
        let json = json!({"spec": {"podSets": [{"name": "main", "count": 4}]}, "status": status});
        Some(Recorder::default().record(Deserialize::deserialize(json).unwrap())?.requests()["cpu"] / ONE)
    };
    assert_eq!(record(json!({})), Some(8));
    assert_eq!(record(json!({"reclaimablePods": [{"name": "main", "count": 3}]})), Some(2));
    assert_eq!(record(json!({"conditions": [{"type": "Finished", "status": "True"}]})), None);
}

#[test]
fn a_job_that_stands_as_two_workloads_has_its_size_once() {
    let variant =
        "{metadata: {ownerReferences: [{apiVersion: kueue.x-k8s.io/v1beta2, kind: Workload, name: workload-r}]}}";
    let slice = "{metadata: {ownerReferences: [{apiVersion: batch/v1, kind: Job, name: r}],
        annotations: {kueue.x-k8s.io/workload-slice-replacement-for: ml/workload-r}}}";
    for second in [format!("runs: a, workload: {variant}"), format!("waits: a, gpus: 8, workload: {slice}")] {
        let jobs = prediction(&format!(
            "{{change: {{ClusterQueue a: {{stopPolicy: HoldAndDrain}}}}, jobs: [{{names: r, runs: a}}, {{names: b, {second}}}]}}"
        ));
        let jobs: Vec<_> =
            jobs.iter().map(|(id, job)| format!("{id}, {}, {}", job.size(), job.state.describe(NOW))).collect();
        assert_eq!(jobs, ["ml/Job r, 4 nvidia.com/gpu, running for 27 h"], "{second}");
    }
}

#[test]
fn a_job_is_marked_if_the_model_cannot_tell_what_it_asks_for() {
    let claims =
        json!({"spec": {"podSets": [{"name": "main", "template": {"spec": {"resourceClaims": [{"name": "gpu"}]}}}]}});
    let with_status = |status| merged(claims.clone(), &json!({"status": status}));
    let assignment = json!({"name": "main", "resourceUsage": {"gpu": 2}});
    for (workload, is_marked) in [
        (json!({}), false),
        (claims.clone(), true),
        (with_status(json!({"resourceRequests": [{"name": "main", "resources": {"gpu": 2}}]})), false),
        (with_status(json!({"admission": {"podSetAssignments": [assignment]}})), false),
        (json!({"metadata": {"annotations": {"kueue.x-k8s.io/priority-boost": "5"}}}), true),
    ] {
        let record = Recorder::default().record(Deserialize::deserialize(&workload).unwrap()).unwrap();
        assert_eq!(record.unrepresented.is_some(), is_marked, "{workload}");
    }
}

#[test]
fn a_warning_says_that_a_stopped_pod_is_deleted() {
    for (kind, is_deleted) in [("pod", true), ("batch/job", false)] {
        let jobs = prediction(&format!(
            "{{change: {{ClusterQueue a: {{stopPolicy: HoldAndDrain}}}}, jobs: [{{names: r, runs: a, kind: {kind}}}]}}"
        ));
        let warning = warnings::jobs("ClusterQueue a", Effect::Stopped, jobs.iter().collect(), NOW, None, None);
        assert_eq!(warning.detail.contains("by deleting it"), is_deleted, "{kind}");
    }
}

#[test]
fn the_refusal_of_a_move_between_flavors_says_how_much_can_move() {
    let jobs = prediction(
        "{objects: {ResourceFlavor new: {}, ClusterQueue a: {cohortName: c}, ClusterQueue b: {cohortName: c, quota: 16}},
          jobs: [{names: r, runs: b, gpus: 26}], change: {ClusterQueue a: {quota: {gpu: 0, new: 16}}}}",
    );
    let advice: Vec<_> = jobs.values().filter_map(|job| job.reason.advice()).collect();
    assert!(advice.concat().starts_with("At most 6 nvidia.com/gpu can move from gpu to new now."), "{advice:?}");
}

#[test]
fn the_work_of_a_trial_in_a_full_cohort_grows_only_with_its_jobs() {
    let work = |queues: usize| {
        let (mut objects, mut jobs) = (json!({}), Vec::new());
        for queue in (0..queues).map(|number| format!("q{number}")) {
            let preemption = json!({"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"});
            objects[format!("ClusterQueue {queue}")] = json!({"cohortName": "c", "quota": 8, "preemption": preemption});
            jobs.push(json!({"names": format!("{queue}-r {queue}-s"), "runs": queue, "priority": 9}));
            jobs.extend(
                [1, 2, 4].map(|gpus| json!({"names": format!("{queue}-{gpus}"), "waits": queue, "gpus": gpus})),
            );
        }
        let case = json!({"objects": objects, "jobs": jobs, "change": {"ClusterQueue q0": {"quota": 12}}});
        with_contests(&case, |contests| {
            let trial = trial::run(&contests[0], &[]);
            assert!(!trial.preempts && !trial.admitted.is_empty());
            trial.looked_at
        })
    };
    let (few, many) = (work(10), work(80));
    assert!(many < 9 * few, "{few} for 10 queues, and {many} for 80");
}

/// The trees of one worker after the change, under classic preemption.
fn with_contests<T>(case: &Json, look: impl FnOnce(&[Contest<'_>]) -> T) -> T {
    let (sites, mut admissions) = (Case::deserialize(case).unwrap().survey().0, Admissions::default());
    let site = &sites.by_cluster["w1"];
    let ranked = site.workloads.iter().map(|workload| (&**workload, workload.priority));
    look(&Contest::all(ranked, &site.contested, admissions.of("w1", site, When::After), None, &Outside::default()))
}

#[test]
fn no_trial_preempts_in_a_tree_that_spares_all() {
    let (mut random, mut spared, mut preempted) = (fastrand::Rng::with_seed(7), 0, 0);
    for _ in 0..600 {
        let (mut objects, mut jobs) = (json!({"Cohort c": {}, "Cohort d": {"parentName": "c"}}), Vec::new());
        for queue in ["a", "b", "e"] {
            let preemption = json!({
                "withinClusterQueue": random.choice(["Never", "LowerPriority", "LowerOrNewerEqualPriority"]),
                "reclaimWithinCohort": random.choice(["LowerPriority", "Any"]),
                "borrowWithinCohort": {"policy": random.choice(["Never", "LowerPriority"])},
            });
            objects[format!("ClusterQueue {queue}")] =
                json!({"cohortName": random.choice(["c", "d"]), "quota": 8, "preemption": preemption});
            for (state, count, priorities) in [("runs", 2, 1..4), ("waits", 3, 0..3)] {
                for number in 0..random.usize(..=count) {
                    let (gpus, priority) = (random.u32(1..7), random.i32(priorities.clone()));
                    let name = format!("{queue}-{state}-{number}");
                    jobs.push(json!({"names": name, state: queue, "gpus": gpus, "priority": priority}));
                }
            }
        }
        random.shuffle(&mut jobs);
        let case = json!({"objects": objects, "jobs": jobs, "change": {"ClusterQueue a": {"quota": random.u32(2..8)}}});
        with_contests(&case, |contests| {
            for contest in contests {
                let (spares_all, preempts) = (bound::spares_all(contest), trial::run(contest, &[]).preempts);
                assert!(!(spares_all && preempts), "{case}");
                spared += usize::from(spares_all);
                preempted += usize::from(preempts);
            }
        });
    }
    assert!(spared > 50 && preempted > 50, "{spared} spared, and {preempted} preempted");
}
