//! The world's jobs, from their short form. The test plays the autoscaler, and the controller of an external framework.

use std::collections::BTreeMap;

use acceptance::json::now;
use acceptance::prelude::*;

use super::steps::merged;
use crate::common::job::{GPU, NAME_IMAGE, QUEUE_LABEL, name_in};

pub const NAMESPACE: &str = "ml";

/// The job for which no nodes ever come.
const UNPROVISIONED: &str = "unprovisioned";

/// By job, the uid of its ProvisioningRequest.
pub type Requests = BTreeMap<String, String>;

/// Kueue looks for these only when it starts.
pub fn install_crds(lab: &Lab) -> Result<()> {
    let cluster = &lab["manager"];
    cluster.install_cluster_profile_crd()?;
    cluster.install_crd("autoscaling.x-k8s.io/v1", "ProvisioningRequest")?;
    lab.clusters().try_for_each(|cluster| cluster.install_crd("example.com/v1", "Pipeline"))?;
    cluster.apply_yaml(
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: pipelines},
          rules: [{apiGroups: [example.com], resources: [pipelines], verbs: [get, list, watch]}]}",
    )?;
    cluster.apply_yaml(
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: pipelines},
          roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: pipelines},
          subjects: [{kind: ServiceAccount, namespace: kueue-system, name: kueue-controller-manager}]}",
    )
}

pub fn requests(lab: &Lab) -> Result<Requests> {
    let (cluster, mut requests) = (&lab["manager"], Requests::new());
    for request in cluster.list("ProvisioningRequest")? {
        let owner = format!("{NAMESPACE}/{}", request.text("/metadata/ownerReferences/0/name"));
        if let Some(workload) = cluster.find("Workload", &owner)? {
            requests.insert(name_in(workload.at("/spec/podSets/0/template")).to_owned(), request.uid().to_owned());
        }
    }
    Ok(requests)
}

/// Answers the open ProvisioningRequests.
pub fn provision(lab: &Lab) -> Result<()> {
    let cluster = &lab["manager"];
    let condition = json!({ "type": "Provisioned", "status": "True", "reason": "Done", "message": "", "lastTransitionTime": now() });
    let requests = cluster.list("ProvisioningRequest")?;
    for request in requests.iter().filter(|one| !one.is("Provisioned") && !one.name().contains(UNPROVISIONED)) {
        match cluster.patch_status("ProvisioningRequest", &request.id(), json!({ "conditions": [condition] })) {
            Err(error) if Refusal::code_of(&error) != Some(404) => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

/// What the jobs need besides the world's objects.
pub fn prepare(cluster: &Cluster) -> Result<()> {
    cluster.remember("ProvisioningRequest")?;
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
        "Job" | "Pipeline" => ("batch/v1", job),
        "JobSet" => {
            ("jobset.x-k8s.io/v1alpha2", json!({ "replicatedJobs": [{ "name": "main", "template": { "spec": job } }] }))
        }
        "Deployment" => {
            pod["spec"]["restartPolicy"] = json!("Always");
            ("apps/v1", json!({ "selector": { "matchLabels": { "app": name } }, "template": pod }))
        }
        _ => ("v1", pod["spec"].take()),
    };
    let labels = merged(&json!({}), &json!({ QUEUE_LABEL: short["queue"] }));
    let metadata = json!({ "namespace": NAMESPACE, "name": name, "labels": labels });
    let object = over(json!({ "apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec }), "job");
    if kind == "Pipeline" {
        return submit_under_pipeline(cluster, &object);
    }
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

/// As an external framework's controller does: it makes a Workload for its own object, and a Job once that is admitted.
fn submit_under_pipeline(cluster: &Cluster, job: &Value) -> Result<()> {
    let head = json!({ "apiVersion": "example.com/v1", "kind": "Pipeline" });
    let parent = cluster.apply(&merged(&head, &json!({ "metadata": job["metadata"] })))?;
    let owners = [merged(&head, &json!({ "name": parent.name(), "uid": parent.uid(), "controller": true }))];
    let pod_set = json!({ "name": "main", "count": 1, "template": job["spec"]["template"] });
    cluster.apply(&json!({
        "apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload",
        "metadata": { "namespace": NAMESPACE, "name": job.name(), "ownerReferences": owners },
        "spec": { "queueName": job["metadata"]["labels"][QUEUE_LABEL], "podSets": [pod_set] },
    }))?;
    cluster.wait_for("Workload", &job.id(), "Admitted")?;
    cluster.apply(&merged(job, &json!({ "kind": "Job", "metadata": { "ownerReferences": owners } }))).map(drop)
}
