//! The jobs that these tests submit.

use acceptance::prelude::*;

pub const GPU: &str = "nvidia.com/gpu";

/// The label that gives the job's name on its pods, and so in its Workloads on every cluster.
pub const NAME_LABEL: &str = "lab-job";

pub const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";

/// What stands before the name in the image of a job that has no such label. The Workload of a pod keeps no labels.
pub const NAME_IMAGE: &str = "lab-job/";

/// A Job or a JobSet. Its name is unique in the lab.
#[derive(Clone, Debug)]
pub struct Job {
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
    pub local_queue: Option<String>,
    pub priority_class: Option<String>,
    pub pods: u32,
    pub gpus_per_pod: u32,
    pub asks_for_cpu: bool,
    /// Its pods have a scheduling gate that nothing lifts.
    pub is_never_ready: bool,
}

impl Job {
    /// A Job of one pod.
    pub fn new(namespace: &str, name: &str, local_queue: &str, gpus: u32) -> Self {
        Self {
            kind: "Job",
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            local_queue: Some(local_queue.to_owned()),
            priority_class: None,
            pods: 1,
            gpus_per_pod: gpus,
            asks_for_cpu: false,
            is_never_ready: false,
        }
    }

    pub fn submit(&self, cluster: &Cluster) -> Result<()> {
        cluster.apply(&self.manifest()).map(drop)
    }

    /// A Job's manifest, with these limits in place of its GPUs.
    pub fn limited_to(&self, limits: Value) -> Value {
        let mut job = self.manifest();
        job["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] = limits;
        job
    }

    pub fn manifest(&self) -> Value {
        let mut limits = json!({ GPU: self.gpus_per_pod });
        if self.asks_for_cpu {
            limits["cpu"] = json!(1);
        }
        let gates = if self.is_never_ready { json!([{ "name": "example.com/never" }]) } else { json!([]) };
        let containers = json!([{ "name": "main", "image": "none", "resources": { "limits": limits } }]);
        let pod = json!({
            "metadata": { "labels": { NAME_LABEL: self.name } },
            "spec": { "restartPolicy": "Never", "containers": containers, "schedulingGates": gates },
        });
        let job = json!({ "parallelism": self.pods, "completions": self.pods, "template": pod });
        let (api_version, spec) = match self.kind {
            "Job" => ("batch/v1", job),
            _ => (
                "jobset.x-k8s.io/v1alpha2",
                json!({ "replicatedJobs": [{ "name": "main", "template": { "spec": job } }] }),
            ),
        };
        let labels = [("queue-name", &self.local_queue), ("priority-class", &self.priority_class)];
        let labels: serde_json::Map<_, _> = labels
            .into_iter()
            .filter_map(|(key, value)| Some((format!("kueue.x-k8s.io/{key}"), json!(value.as_ref()?))))
            .collect();
        let metadata = json!({ "namespace": self.namespace, "name": self.name, "labels": labels });
        json!({ "apiVersion": api_version, "kind": self.kind, "metadata": metadata, "spec": spec })
    }
}

/// Each kind that stands for a job, and where it has a pod template.
const KINDS: [(&str, &str); 3] = [
    ("JobSet", "/spec/replicatedJobs/0/template/spec/template"),
    ("Job", "/spec/template"),
    ("Workload", "/spec/podSets/0/template"),
];

/// Removes the chosen jobs and their Workloads from every cluster, also where Kueue has lost track of them.
pub fn remove(lab: &Lab, is_chosen: impl Fn(&str) -> bool) -> Result<()> {
    remove_of(lab, &KINDS, is_chosen)
}

/// As [`remove`], and also the jobs that are pods. The controllers have an empty name, which `is_chosen` must refuse.
pub fn remove_with_pods(lab: &Lab, is_chosen: impl Fn(&str) -> bool) -> Result<()> {
    let parents = [("Deployment", "/spec/template"), ("ReplicaSet", "/spec/template")];
    remove_of(lab, &[&parents[..], &KINDS[..], &[("Pod", "")]].concat(), is_chosen)
}

fn remove_of(lab: &Lab, kinds: &[(&str, &str)], is_chosen: impl Fn(&str) -> bool) -> Result<()> {
    eventually("the jobs are gone", || {
        let mut are_gone = true;
        // The manager sorts first, so it cannot make a worker's copy again.
        for cluster in lab.clusters() {
            for (kind, template) in kinds {
                for object in cluster.list(kind)?.iter().filter(|object| is_chosen(name_in(object.at(template)))) {
                    are_gone = false;
                    // An object may go by itself meanwhile. One that stays is found in the next pass.
                    let _ = if object.is_terminating() {
                        cluster.patch(kind, &object.id(), json!({ "metadata": { "finalizers": null } })).map(drop)
                    } else {
                        cluster.delete(kind, &object.id())
                    };
                }
            }
        }
        Ok(are_gone)
    })
}

/// The job that a pod or a pod template belongs to.
pub fn name_in(pod: &Value) -> &str {
    let in_image = pod.text("/spec/containers/0/image").strip_prefix(NAME_IMAGE);
    pod["metadata"]["labels"][NAME_LABEL].as_str().or(in_image).unwrap_or_default()
}
