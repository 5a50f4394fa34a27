//! The world's jobs, from their short form.

use acceptance::prelude::*;

use super::steps::merged;
use crate::running_jobs::job::{GPU, NAME_IMAGE};

pub const NAMESPACE: &str = "ml";

/// What the jobs need besides the world's objects.
pub fn prepare(cluster: &Cluster) -> Result<()> {
    cluster.add_node(&MadeUpNode::new("host").label("pool", "placed").capacity(GPU, 4))?;
    cluster.apply_yaml(
        "{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {namespace: ml, name: fpga},
          spec: {spec: {devices: {requests: [{name: fpga, exactly: {deviceClassName: fpga.example.com}}]}}}}",
    )
}

/// Each pod asks for one GPU, unless the job gives its own containers. Several bare pods are a group.
pub fn submit(cluster: &Cluster, short: &Value) -> Result<()> {
    let (name, pods) = (short.text("/name"), short["pods"].as_u64().unwrap_or(1));
    let over = |base: Value, key: &str| if short[key].is_null() { base } else { merged(&base, &short[key]) };
    let containers = json!([{ "name": "main", "resources": { "limits": { GPU: 1 } } }]);
    let spec = json!({ "restartPolicy": "Never", "containers": containers });
    let mut pod = over(json!({ "metadata": { "labels": { "app": name } }, "spec": spec }), "pod");
    pod["spec"]["containers"][0]["image"] = json!(format!("{NAME_IMAGE}{name}"));
    let job = json!({ "parallelism": pods, "completions": pods, "template": pod });
    let kind = short["kind"].as_str().unwrap_or("Job");
    let (api_version, spec) = match kind {
        "Job" => ("batch/v1", job),
        "JobSet" => {
            ("jobset.x-k8s.io/v1alpha2", json!({ "replicatedJobs": [{ "name": "main", "template": { "spec": job } }] }))
        }
        "Deployment" => {
            pod["spec"]["restartPolicy"] = json!("Always");
            ("apps/v1", json!({ "selector": { "matchLabels": { "app": name } }, "template": pod }))
        }
        _ => ("v1", pod["spec"].take()),
    };
    let labels = json!({ "kueue.x-k8s.io/queue-name": short["queue"] });
    let metadata = json!({ "namespace": NAMESPACE, "name": name, "labels": labels });
    let object = over(json!({ "apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec }), "job");
    if kind != "Pod" || pods == 1 {
        return cluster.apply(&object).map(drop);
    }
    (0..pods).try_for_each(|index| {
        let member = json!({ "metadata": {
            "name": format!("{name}-{index}"), "labels": { "kueue.x-k8s.io/pod-group-name": name },
            "annotations": { "kueue.x-k8s.io/pod-group-total-count": pods.to_string() },
        } });
        cluster.apply(&merged(&object, &member)).map(drop)
    })
}
