//! The Workload that Kueue would make for a job, and the jobs in a file.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value as Json, json};

use crate::cluster::Kind;
use crate::kueue::api::JobObject;
use crate::kueue::api::job::JobStatus;
use crate::kueue::api::workload::{WorkloadObject, WorkloadSpec};
use crate::kueue::frameworks;
use crate::kueue::lifecycle::{self, GROUP, PRIORITY_LABEL, QUEUE_LABEL};
use crate::syntax::json::{Lookup, drop_nulls, set};
use crate::syntax::prose::listed;
use crate::syntax::quantity::Quantity;
use crate::syntax::yaml::{self, Limits};

const POD_GROUP_LABEL: &str = "kueue.x-k8s.io/pod-group-name";

/// Kubeflow's kinds of replica, in the order of their pod sets.
const REPLICAS: [&str; 6] = ["Launcher", "Chief", "Master", "PS", "Worker", "Evaluator"];

/// Each annotation of a pod template, and the field of `topologyRequest` that it becomes.
const TOPOLOGY: [(&str, &str); 4] = [
    ("kueue.x-k8s.io/podset-required-topology", "required"),
    ("kueue.x-k8s.io/podset-preferred-topology", "preferred"),
    ("kueue.x-k8s.io/podset-unconstrained-topology", "unconstrained"),
    ("kueue.x-k8s.io/podset-slice-required-topology", "podSetSliceRequiredTopology"),
];

#[derive(Clone)]
pub struct Draft {
    pub(super) kind: Kind,
    pub(super) name: String,
    pub(super) namespace: Option<String>,
    /// It has no priority yet, unless it is a Workload that gives one.
    pub(super) workload: Json,
    /// Its WorkloadPriorityClass, or else its pods' PriorityClass.
    pub(super) class: Option<(Kind, String)>,
    /// That class, as its kind and name, once it is known not to exist.
    pub(super) missing_class: Option<String>,
    pub(super) is_suspended: bool,
    pub(super) has_ended: bool,
    /// Why its pods cannot be told from the job alone, as a clause.
    pub(super) unreadable: Option<&'static str>,
    pub(super) note: Option<&'static str>,
}

/// Windows PowerShell writes what is redirected as UTF-16.
fn decode(bytes: &[u8]) -> Option<String> {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = rest.as_chunks::<2>();
        if odd.is_empty() { String::from_utf16(&Vec::from_iter(pairs.iter().copied().map(unit))).ok() } else { None }
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok(),
    }
}

fn kind_of(object: &Json) -> Kind {
    Kind::new(object.text(&["apiVersion"]), object.text(&["kind"]))
}

fn is_job(kind: &Kind) -> bool {
    matches!((kind.group(), kind.name.as_str()), (GROUP, "Workload") | ("batch", "CronJob"))
        || frameworks::of_kind(kind.group(), &kind.name).is_some()
}

/// Every job of a file. Other objects are passed over. An error is a clause.
pub fn jobs_in(bytes: &[u8]) -> Result<Vec<Draft>, String> {
    let text = decode(bytes).ok_or("it is not text in UTF-8 or UTF-16")?;
    let documents = yaml::parse_all(&text, Limits::USER).map_err(|cause| cause.to_string())?;
    let (mut drafts, mut others) = (Vec::<Draft>::new(), Vec::new());
    for document in &documents {
        let whole = &document.value;
        let objects = if whole.text(&["kind"]).ends_with("List") {
            whole.items(&["items"])
        } else {
            std::slice::from_ref(whole).iter()
        };
        for object in objects {
            let kind = kind_of(object);
            if kind.name.is_empty() || kind.api_version.is_empty() {
                return Err(format!(
                    "line {}: this is no Kubernetes object, since it lacks `apiVersion` or `kind`",
                    document.line
                ));
            }
            if !is_job(&kind) {
                others.push(kind);
                continue;
            }
            let mut draft = Draft::of(object).map_err(|cause| format!("line {}: {cause}", document.line))?;
            // What `kubectl get` wrote of a job that has ended still describes a job to submit.
            draft.has_ended = false;
            let is_grouped = kind.name == "Pod" && !object.at(&["metadata", "labels", POD_GROUP_LABEL]).is_null();
            let is_group = |known: &&mut Draft| {
                is_grouped && (&known.kind, &known.name, &known.namespace) == (&kind, &draft.name, &draft.namespace)
            };
            match drafts.iter_mut().find(is_group) {
                Some(group) => group.add_pods(&draft),
                None => drafts.push(draft),
            }
        }
    }
    match (drafts.is_empty(), others.is_empty()) {
        (false, _) => Ok(drafts),
        (true, true) => Err("it is empty".to_owned()),
        (true, false) => Err(format!("it holds no job of a kind that Kueue knows, only {}", listed(others, 5))),
    }
}

impl Draft {
    /// An error is a clause.
    pub(super) fn of(object: &Json) -> Result<Self, String> {
        let mut object = object.clone();
        drop_nulls(&mut object);
        let mut kind = kind_of(&object);
        let names =
            [&["metadata", "labels", POD_GROUP_LABEL][..], &["metadata", "name"], &["metadata", "generateName"]];
        let name = names.iter().find_map(|path| object.at(path).as_str()).unwrap_or("(unnamed)").to_owned();
        let namespace = object.at(&["metadata", "namespace"]).as_str().map(str::to_owned);
        let mut note = match kind.name.as_str() {
            "Deployment" => Some("Kueue admits each pod of a Deployment by itself. This is the first."),
            "LeaderWorkerSet" => Some("Kueue admits each group of a LeaderWorkerSet by itself. This is the first."),
            _ => None,
        };
        if kind.name == "CronJob" {
            (object, kind.name) = (object.at(&["spec", "jobTemplate"]).clone(), "Job".to_owned());
            note = Some("This is the Job that the CronJob would make now.");
        }
        let (spec, labels) = (&object["spec"], object.at(&["metadata", "labels"]));
        let (mut pod_sets, unreadable) = match pod_sets(&kind.name, &object) {
            Ok(pod_sets) if pod_sets.is_empty() => return Err(format!("{} {name} has no pod template", kind.name)),
            Ok(pod_sets) => (pod_sets, None),
            Err(cause) => (Vec::new(), Some(cause)),
        };
        let least = object.text(&["metadata", "annotations", "kueue.x-k8s.io/job-min-parallelism"]).parse::<u32>();
        if let ("Job", [only], Ok(least)) = (kind.name.as_str(), &mut pod_sets[..], least) {
            set(only, &["minCount"], least);
        }
        let of_pods = pod_sets.iter().find_map(|it| it.at(&["template", "spec", "priorityClassName"]).as_str());
        let of_pods = spec.at(&["runPolicy", "schedulingPolicy", "priorityClass"]).as_str().or(of_pods);
        let class = match labels[PRIORITY_LABEL].as_str() {
            Some(name) => Some((lifecycle::kind("WorkloadPriorityClass"), name.to_owned())),
            None => of_pods.map(|name| (Kind::new("scheduling.k8s.io/v1", "PriorityClass"), name.to_owned())),
        };
        let queue = labels.get(QUEUE_LABEL).or(spec.get("queueName")).cloned().unwrap_or(json!(""));
        let mut workload = json!({
            "metadata": {"annotations": object["metadata"].get("annotations").unwrap_or(&json!({}))},
            "spec": {"queueName": queue, "podSets": pod_sets},
        });
        set(&mut workload, &["metadata", "creationTimestamp"], object.text(&["metadata", "creationTimestamp"]));
        if kind.name == "Workload" {
            set(&mut workload, &["spec", "priority"], spec["priority"].as_i64().unwrap_or_default());
        }
        check(&workload).map_err(|cause| format!("{} {name}: {cause}", kind.name))?;
        let status = JobObject::<IgnoredAny, JobStatus>::deserialize(&object).map(|job| job.status).unwrap_or_default();
        let is_suspended = spec["suspend"] == true || spec["runPolicy"]["suspend"] == true;
        Ok(Self {
            kind,
            name,
            namespace,
            workload,
            class,
            missing_class: None,
            is_suspended,
            has_ended: status.has_ended(),
            unreadable,
            note,
        })
    }

    /// The pods of a group that have the same template make one pod set.
    fn add_pods(&mut self, other: &Self) {
        let Some(pod_sets) = self.workload["spec"]["podSets"].as_array_mut() else { return };
        for new in other.workload.items(&["spec", "podSets"]) {
            match pod_sets.iter_mut().find(|known| known["template"] == new["template"]) {
                Some(known) => known["count"] = json!(known["count"].as_u64().unwrap_or_default() + 1),
                None => pod_sets.push(new.clone()),
            }
        }
    }
}

/// What the API server would refuse, and the model would otherwise pass over.
fn check(workload: &Json) -> Result<(), String> {
    WorkloadObject::<WorkloadSpec>::deserialize(workload).map_err(|cause| cause.to_string())?;
    for pod in workload.items(&["spec", "podSets"]).map(|pod_set| pod_set.at(&["template", "spec"])) {
        if pod.items(&["containers"]).len() == 0 {
            return Err("a pod template has no containers".to_owned());
        }
        let holders = pod.items(&["containers"]).chain(pod.items(&["initContainers"])).chain([pod]);
        let lists = holders.flat_map(|it| ["requests", "limits"].map(|list| it.entries(&["resources", list])));
        for (resource, quantity) in lists.flatten() {
            Quantity::from_json(quantity).map_err(|cause| format!("its {resource} is no quantity: {cause}"))?;
        }
    }
    Ok(())
}

fn pod_set(template: &Json, count: Json) -> Json {
    let mut pod_set = json!({"count": count, "template": {"spec": template.get("spec").unwrap_or(&json!({}))}});
    for (annotation, field) in TOPOLOGY {
        if let Some(level) = template.at(&["metadata", "annotations", annotation]).as_str() {
            set(&mut pod_set, &["topologyRequest", field], level);
        }
    }
    pod_set
}

/// Works out a count from fields that are 1 where they are absent. One that is no number is kept, for [`check`] to refuse.
fn count<const N: usize>(fields: [&Json; N], combine: impl FnOnce([u64; N]) -> u64) -> Json {
    match fields.iter().find(|field| !field.is_null() && !field.is_u64()) {
        Some(wrong) => (*wrong).clone(),
        None => json!(combine(fields.map(|field| field.as_u64().unwrap_or(1)))),
    }
}

fn of_job(spec: &Json, replicas: &Json) -> Json {
    let completions = spec.get("completions").unwrap_or(&spec["parallelism"]);
    pod_set(
        &spec["template"],
        count([&spec["parallelism"], completions, replicas], |[at_once, all, jobs]| {
            at_once.min(all).saturating_mul(jobs)
        }),
    )
}

/// An error is the reason why the job alone does not tell, as a clause.
fn pod_sets(kind: &str, object: &Json) -> Result<Vec<Json>, &'static str> {
    let (spec, one) = (&object["spec"], || json!(1));
    let replicated = |holder: &Json| pod_set(&holder["template"], count([&holder["replicas"]], |[replicas]| replicas));
    Ok(match kind {
        "Workload" => spec.items(&["podSets"]).cloned().collect(),
        "Pod" => vec![pod_set(object, one())],
        "Job" => vec![of_job(spec, &Json::Null)],
        "JobSet" => {
            spec.items(&["replicatedJobs"]).map(|job| of_job(&job["template"]["spec"], &job["replicas"])).collect()
        }
        "Deployment" => vec![pod_set(&spec["template"], one())],
        "StatefulSet" => vec![replicated(spec)],
        "LeaderWorkerSet" => {
            let group = &spec["leaderWorkerTemplate"];
            let leader = group.get("leaderTemplate").map(|template| pod_set(template, one()));
            let workers = count([&group["size"]], |[size]| size.saturating_sub(leader.is_some().into()));
            leader.into_iter().chain([pod_set(&group["workerTemplate"], workers)]).collect()
        }
        "RayCluster" => of_ray(spec),
        "RayService" => of_ray(&spec["rayClusterConfig"]),
        "RayJob" if spec["rayClusterSpec"].is_null() => return Err("it runs on a RayCluster that exists"),
        "RayJob" => of_ray_job(spec),
        "AppWrapper" => {
            let parts = spec
                .items(&["components"])
                .map(|component| &component["template"])
                .filter(|part| is_job(&kind_of(part)));
            let parts = parts.map(|part| match part.text(&["kind"]) {
                "Deployment" => Ok(vec![replicated(&part["spec"])]),
                kind => pod_sets(kind, part),
            });
            let pod_sets = parts.collect::<Result<Vec<_>, _>>()?.concat();
            return if pod_sets.is_empty() {
                Err("its components are of kinds that are not known")
            } else {
                Ok(pod_sets)
            };
        }
        "TrainJob" => return Err("its pods are described by its training runtime"),
        "SparkApplication" => return Err("its pods are described by Spark's settings"),
        _ => {
            let specs = spec
                .entries(&[])
                .find(|(key, _)| key.ends_with("ReplicaSpecs"))
                .map_or(&Json::Null, |(_, specs)| specs);
            REPLICAS.iter().filter_map(|role| specs.get(role)).map(replicated).collect()
        }
    })
}

/// A container that KubeRay adds, with the requests that it has by default.
fn ray_container(memory: &str) -> Json {
    json!({"resources": {"requests": {"cpu": "500m", "memory": memory}}})
}

fn add_container(pod_set: &mut Json, container: Json) {
    let path = ["template", "spec", "containers"];
    let all: Json = pod_set.items(&path).cloned().chain([container]).collect();
    set(pod_set, &path, all);
}

fn of_ray(cluster: &Json) -> Vec<Json> {
    let mut head = pod_set(&cluster["headGroupSpec"]["template"], json!(1));
    if cluster["enableInTreeAutoscaling"] == true {
        let own = cluster["autoscalerOptions"].get("resources").map(|resources| json!({"resources": resources}));
        add_container(&mut head, own.unwrap_or_else(|| ray_container("512Mi")));
    }
    let workers = cluster.items(&["workerGroupSpecs"]).map(|group| {
        pod_set(
            &group["template"],
            count([&group["replicas"], &group["numOfHosts"]], |[replicas, hosts]| {
                replicas.saturating_mul(hosts.max(1))
            }),
        )
    });
    [head].into_iter().chain(workers).collect()
}

fn of_ray_job(spec: &Json) -> Vec<Json> {
    let mut pod_sets = of_ray(&spec["rayClusterSpec"]);
    match (spec.text(&["submissionMode"]), pod_sets.first_mut()) {
        ("SidecarMode", Some(head)) => add_container(head, ray_container("200Mi")),
        ("" | "K8sJobMode", _) => {
            let default = json!({"spec": {"containers": [ray_container("200Mi")]}});
            pod_sets.push(pod_set(spec.get("submitterPodTemplate").unwrap_or(&default), json!(1)));
        }
        _ => {}
    }
    pod_sets
}
