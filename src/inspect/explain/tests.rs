//! The answer, case by case. `tests/cases.yaml` opens with the form of a case.

mod files;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::draft::Draft;
use super::scene::{Place, Scene, Stage, record, stamp};
use super::{Explanation, explain};
use crate::cluster::Kind;
use crate::inspect::terminal::{self, Terminal};
use crate::kueue::lifecycle::{self, MULTIKUEUE_CONTROLLER, QUEUE_LABEL};
use crate::scheduler::settings::KueueSettings;
use crate::scheduler::workload::Time;
use crate::snapshot::cohort::{CohortView, Hidden};
use crate::syntax::json::{Lookup, remove, set};
use crate::syntax::yaml::{self, Limits};

const GPU: &str = "nvidia.com/gpu";
const NOW: Time = 1_800_000_000;
const MANAGER: &str = "mgr";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    #[serde(default)]
    multikueue: bool,
    #[serde(default)]
    objects: BTreeMap<String, Json>,
    #[serde(default)]
    jobs: Vec<JobCase>,
    job: JobCase,
    #[serde(default)]
    hidden: Vec<String>,
    #[serde(default)]
    unread: Vec<String>,
    #[serde(default)]
    renamed: bool,
    /// The state, and then each cluster's reason.
    answer: String,
    #[serde(default)]
    says: Vec<String>,
    text: Option<String>,
    json: Option<Json>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct JobCase {
    names: Option<String>,
    namespace: Option<String>,
    runs: Option<String>,
    waits: Option<String>,
    reserves: Option<String>,
    drafts: Option<String>,
    unqueued: Option<Json>,
    gpus: Option<u32>,
    priority: i32,
    flavor: Option<String>,
    on: Option<String>,
    pod: Option<Json>,
    said: Option<String>,
    condition: Option<Json>,
    workload: Option<Json>,
    missing_class: Option<String>,
    pending_pod: Option<String>,
    worker_event: Option<Json>,
    /// The conditions that hold for its copy on `eu`.
    copy_holds: Vec<String>,
}

fn merged(mut base: Json, patch: Option<&Json>) -> Json {
    patch.into_iter().for_each(|patch| json_patch::merge(&mut base, patch));
    base
}

/// Spells out `quota`, which is a number for the flavor `h100`, or else a map by flavor.
fn with_quota(mut spec: Json, times: u64) -> Json {
    let Some(quota) = remove(&mut spec, &["quota"]) else { return spec };
    let limit = remove(&mut spec, &["borrowingLimit"]).map(|limit| json!({"borrowingLimit": limit}));
    let quota = if quota.is_object() { quota } else { json!({"h100": quota}) };
    let flavor = |(name, nominal): (&String, &Json)| {
        let resource = json!({"name": GPU, "nominalQuota": nominal.as_u64().unwrap() * times});
        json!({"name": name, "resources": [merged(resource, limit.as_ref())]})
    };
    let flavors: Vec<_> = quota.entries(&[]).map(flavor).collect();
    merged(
        json!({"namespaceSelector": {}, "resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}]}),
        Some(&spec),
    )
}

impl JobCase {
    fn template(&self) -> Json {
        let container = json!({"env": [{"name": "TOKEN", "value": "hunter2"}], "resources": {"limits": {GPU: 1}}});
        json!({"spec": merged(json!({"containers": [container]}), self.pod.as_ref())})
    }

    fn workload(&self, has_manager: bool, cluster: &str, name: &str, time: Time) -> Option<Json> {
        let queue = self.runs.as_ref().or(self.reserves.as_ref()).or(self.waits.as_ref())?;
        let (is_copy, worker) = (has_manager && cluster != MANAGER, self.on.as_deref().unwrap_or("us"));
        if is_copy && self.reserves.is_none() && (self.runs.is_none() || cluster != worker) {
            return None;
        }
        let gpus = self.gpus.unwrap_or(8);
        let mut json = json!({
            "metadata": {
                "name": format!("jobset-{name}"), "namespace": self.namespace.as_deref().unwrap_or("ml"), "uid": name,
                "creationTimestamp": stamp(time),
                "ownerReferences": [{"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "name": name, "controller": true}],
            },
            "spec": {"queueName": queue, "priority": self.priority, "podSets": [{"name": "main", "count": gpus, "template": self.template()}]},
        });
        let holding = |kind| json!({"type": kind, "status": "True", "lastTransitionTime": stamp(time)});
        let mut conditions = Vec::from_iter(self.condition.iter().map(|own| merged(holding(""), Some(own))));
        if is_copy {
            set(&mut json, &["metadata", "labels", "kueue.x-k8s.io/multikueue-origin"], "multikueue");
            remove(&mut json, &["metadata", "ownerReferences"]);
        } else if has_manager {
            let check = json!({"name": "mk", "state": if self.runs.is_some() { "Ready" } else { "Pending" }});
            json["status"] = json!({"admissionChecks": [check], "clusterName": self.runs.as_ref().map(|_| worker)});
        }
        if self.runs.is_some() || (self.reserves.is_some() && !is_copy) {
            let flavor = self.flavor.as_deref().unwrap_or("h100");
            let assignment = json!({"name": "main", "flavors": {GPU: flavor}, "resourceUsage": {GPU: gpus}});
            set(&mut json, &["status", "admission"], json!({"clusterQueue": queue, "podSetAssignments": [assignment]}));
            conditions
                .extend([holding("QuotaReserved")].into_iter().chain(self.runs.as_ref().map(|_| holding("Admitted"))));
        } else if let Some(said) = &self.said {
            conditions.push(json!({"type": "QuotaReserved", "status": "False", "message": said}));
        }
        conditions.extend(self.copy_holds.iter().filter(|_| cluster == "eu").map(|kind| holding(kind)));
        set(&mut json, &["status", "conditions"], conditions);
        Some(merged(json, self.workload.as_ref()))
    }
}

impl Case {
    fn objects_on(&self, cluster: &str) -> Json {
        let mut objects = json!({
            "ResourceFlavor h100": {}, "Namespace ml": {}, "Namespace batch": {},
            "ClusterQueue research": {"quota": 16, "cohortName": "ml"}, "ClusterQueue batch": {"quota": 16, "cohortName": "ml"},
            "LocalQueue ml/research": {"clusterQueue": "research"}, "LocalQueue ml/batch": {"clusterQueue": "batch"},
            "LocalQueue batch/batch": {"clusterQueue": "batch"},
            "Kueue": {
                "apiVersion": "config.kueue.x-k8s.io/v1beta2",
                "integrations": {"frameworks": ["batch/job", "jobset.x-k8s.io/jobset"]},
            },
        });
        if cluster == MANAGER {
            let wiring = json!({
                "AdmissionCheck mk": {"controllerName": MULTIKUEUE_CONTROLLER, "parameters": {"name": "all"}},
                "MultiKueueConfig all": {"clusters": ["us", "eu"]}, "MultiKueueCluster us": {}, "MultiKueueCluster eu": {},
                "ClusterQueue research": {"admissionChecks": ["mk"]}, "ClusterQueue batch": {"admissionChecks": ["mk"]},
            });
            objects = merged(objects, Some(&wiring));
        }
        let common = self
            .objects
            .iter()
            .filter(|(key, _)| key.starts_with(char::is_uppercase))
            .map(|(key, spec)| (key.as_str(), spec));
        let own = self.objects.iter().filter_map(|(key, spec)| Some((key.strip_prefix(cluster)?.trim_start(), spec)));
        common.chain(own).fold(objects, |objects, (key, spec)| merged(objects, Some(&json!({key: spec}))))
    }

    /// The job itself is the newest, and was made three hours ago.
    fn workloads_on(&self, cluster: &str) -> Vec<Json> {
        let all = self.jobs.iter().flat_map(|job| job.names.as_ref().unwrap().split(' ').map(move |name| (job, name)));
        let all = all
            .zip(NOW - 20_000..)
            .filter_map(|((job, name), time)| job.workload(self.multikueue, cluster, name, time));
        all.collect()
    }

    fn place(&self, cluster: &str) -> Place {
        let parts = [Hidden::Namespace, Hidden::Queue, Hidden::Cohort, Hidden::Workloads, Hidden::Configuration];
        let hidden = parts.into_iter().filter(|part| self.hidden.contains(&format!("{part:?}"))).collect();
        let mut view = CohortView { hidden, ..CohortView::default() };
        let all: Vec<_> = self.workloads_on(cluster).iter().filter_map(record).map(Arc::new).collect();
        for (key, spec) in self.objects_on(cluster).entries(&[]) {
            let (kind, id) = key.split_once(' ').unwrap_or((key, ""));
            let (namespace, name) = id.split_once('/').map_or((None, id), |(namespace, name)| (Some(namespace), name));
            let mut spec = spec.clone();
            let mut status = remove(&mut spec, &["status"]).unwrap_or(json!({}));
            let is_hidden = match kind {
                "Kueue" => !view.sees(Hidden::Configuration),
                "Namespace" => !view.sees(Hidden::Namespace),
                "ClusterQueue" => !view.sees(Hidden::Queue) || (name != "research" && !view.sees(Hidden::Cohort)),
                _ => false,
            };
            match kind {
                _ if is_hidden => {}
                "Kueue" => {
                    view.setup.kueue = Some(KueueSettings::read("0.19.2".parse().ok(), "kueue-system", &spec).into())
                }
                "Namespace" => view.set(&Kind::namespace(), json!({"metadata": {"name": name, "labels": spec}}), true),
                _ => {
                    let held = all
                        .iter()
                        .filter(|it| it.reserved_in() == Some(name))
                        .map(|it| it.usage()[0].1 / 1000)
                        .sum::<i128>();
                    status["flavorsReservation"] =
                        json!([{"name": "h100", "resources": [{"name": GPU, "total": held.to_string()}]}]);
                    let spec = with_quota(spec, if cluster == MANAGER { 2 } else { 1 });
                    let kind = if kind == "LimitRange" { Kind::new("v1", kind) } else { lifecycle::kind(kind) };
                    let metadata = json!({"name": name, "namespace": namespace, "labels": spec["labels"]});
                    let object = json!({"metadata": metadata, "spec": spec, "status": status});
                    view.set(&kind, object, namespace.is_none_or(|namespace| namespace == "ml"));
                }
            }
        }
        view.workloads = all.into_iter().filter(|it| view.sees(Hidden::Workloads) || it.namespace() == "ml").collect();
        let workload = self.job.workload(self.multikueue, cluster, self.name(), NOW - 3 * 3600);
        view.workloads.extend(workload.as_ref().and_then(record).map(Arc::new));
        Place { name: cluster.to_owned(), view, workload: workload.unwrap_or_default() }
    }

    fn name(&self) -> &str {
        self.job.names.as_deref().unwrap_or("llama")
    }

    fn explanation(&self) -> Explanation {
        let (job, home) = (&self.job, if self.multikueue { MANAGER } else { "us" });
        let mut scene = Scene { now: NOW, home: self.place(home), ..Scene::default() };
        let workers =
            ["us", "eu"].into_iter().filter(|name| self.multikueue && !self.unread.iter().any(|it| it == name));
        scene.workers = workers.map(|name| self.place(name)).collect();
        scene.workers.iter_mut().filter(|_| self.renamed).for_each(|worker| worker.name.insert_str(0, "my-"));
        scene.pending_pods.extend(job.pending_pod.iter().map(|said| ("llama-0".to_owned(), said.clone())));
        scene.worker_eviction = job.worker_event.clone().map(|event| ("us".to_owned(), event));
        if job.drafts.is_none() && job.unqueued.is_none() {
            scene.set_workload(home, scene.home.workload.clone());
            return explain(&[scene], &[]).unwrap();
        }
        let labels = json!({QUEUE_LABEL: job.drafts.as_ref().filter(|name| !name.is_empty())});
        let spec = json!({"parallelism": job.gpus.unwrap_or(8), "template": job.template()});
        let object = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": self.name(), "labels": labels}, "spec": spec});
        let mut draft = Draft::of(&merged(object, job.unqueued.as_ref())).unwrap();
        set(&mut draft.workload, &["spec", "priority"], job.priority);
        (draft.missing_class, draft.workload) =
            (job.missing_class.clone(), merged(draft.workload.take(), job.workload.as_ref()));
        scene.set_draft(home, "ml", draft, if job.unqueued.is_some() { Stage::WithoutWorkload } else { Stage::Draft });
        scene.default_queue();
        let silent = self.unread.iter().filter(|name| !self.multikueue && *name != home);
        explain(&[scene], &Vec::from_iter(silent.map(|name| (name.clone(), "no answer".to_owned())))).unwrap()
    }

    fn faults(&self) -> Vec<String> {
        let explanation = self.explanation();
        let (text, json) = (explanation.text(Terminal::default()), json!(explanation));
        let reasons =
            json.items(&["clusters"]).map(|row| format!(", {} {}", row.text(&["name"]), row.text(&["reason"])));
        let answer = json.text(&["state"]).to_owned() + &reasons.collect::<String>();
        let mut faults = Vec::from_iter((answer != self.answer).then(|| format!("the answer is {answer}")));
        faults.extend(
            self.says.iter().filter(|words| !text.contains(*words)).map(|words| format!("it does not say {words:?}")),
        );
        faults.extend(self.text.iter().filter(|wanted| **wanted != text).map(|_| "the text differs".to_owned()));
        for (pointer, wanted) in self.json.iter().flat_map(|wanted| wanted.entries(&[])) {
            let found = json.pointer(pointer).unwrap_or(&Json::Null);
            faults.extend((found != wanted).then(|| format!("{pointer} is {found}")));
        }
        let both = text.clone() + &terminal::json(&explanation);
        faults.extend(
            (both.contains("hunter2") || both.contains('\u{1b}')).then(|| "it shows a secret or an escape".to_owned()),
        );
        let is_waiting = ["waiting", "would_wait"].contains(&json.text(&["state"]));
        let conclusion = json.text(&["conclusion"]);
        faults.extend(
            (is_waiting && (conclusion.is_empty() || !text.ends_with(&format!("{}\n", terminal::safe(conclusion)))))
                .then(|| "it does not end with the remedy".to_owned()),
        );
        if !faults.is_empty() {
            faults.push(format!("\n{text}"));
        }
        faults
    }
}

fn cases() -> BTreeMap<String, Case> {
    Deserialize::deserialize(yaml::parse_one(include_str!("tests/cases.yaml"), Limits::USER).unwrap().value).unwrap()
}

#[test]
fn each_case_gets_its_answer() {
    let faults = cases().into_iter().map(|(name, case)| (name, case.faults())).filter(|(_, faults)| !faults.is_empty());
    let faults: Vec<_> = faults.map(|(name, faults)| format!("{name}: {}", faults.join("; "))).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn each_reason_that_the_guide_lists_has_a_case() {
    let guide = include_str!("../../../docs/reference/json.md");
    let table = guide.split_once("| `reason` |").unwrap().1.split("\n\n").next().unwrap();
    let cells = table.lines().skip(2).map(|row| row.split('|').nth(1).unwrap());
    let listed: BTreeSet<_> = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    let cases = cases();
    let rows = cases.values().flat_map(|case| case.answer.split(", ").skip(1));
    assert_eq!(listed, rows.map(|row| row.split_once(' ').unwrap().1).collect());
}
