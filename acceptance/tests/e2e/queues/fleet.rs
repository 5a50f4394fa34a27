//! Queues across a manager and two workers: import, the manager's sum, drain, and leaving.

use acceptance::prelude::*;

use super::{API_VERSION, KINDS, expect_no_queue_objects, install_by_kubectl, spec};
use crate::common::note;

const PROVISIONING: &str = "
apiVersion: kueue.x-k8s.io/v1beta2
kind: ProvisioningRequestConfig
metadata: {name: flex-config}
spec: {provisioningClassName: queued-provisioning.gke.io, retryStrategy: {backoffLimitCount: 1}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata: {name: flex}
spec:
  controllerName: kueue.x-k8s.io/provisioning-request
  parameters: {apiGroup: kueue.x-k8s.io, kind: ProvisioningRequestConfig, name: flex-config}
";

const IMPORTS: [(&str, &str); 8] = [
    ("kueue_topology.this", "racks"),
    ("kueue_resource_flavor.this", "gpu"),
    ("kueue_cohort.this", "team"),
    ("kueue_admission_check.approval", "approval"),
    ("kueue_admission_check.flex", "flex"),
    ("kueue_cluster_queue.this", "gpu"),
    ("kueue_local_queue.this", "default/main"),
    ("kueue_priority_class.this", "high"),
];

const SUMMED: &str = r#"
resource "kueue_cluster_queue" "summed" {
  name    = "summed"
  workers = ["worker1", "worker2"]
  resource_groups = [{ flavors = [{
    name          = kueue_resource_flavor.this.name
    quota         = { "nvidia.com/gpu" = 8 }
    cluster_quota = { worker1 = { "nvidia.com/gpu" = 64 } }
  }] }]
}
"#;

pub fn an_imported_fleet_keeps_its_specs_and_its_manager_follows_the_workers(lab: &Lab) -> Result<()> {
    install_by_kubectl(lab)?;
    let tf = a_generated_configuration_changes_no_spec(lab)?;
    a_worker_that_comes_back_is_searched_and_a_swap_is_refused(lab)?;
    a_drained_worker_is_held_and_still_counts(lab, &tf)?;
    a_worker_that_leaves_loses_the_queue_and_the_manager_its_share(lab, &tf)?;

    tf.replace("summed.tf", "cluster_quota = {", r#"cluster_quota = { manager = { "nvidia.com/gpu" = 65 },"#)?;
    tf.plan()?.expect_warning(&["above the sum", "65 nvidia.com/gpu", "workers have 64", "fit on no worker"])?;

    tf.destroy()?;
    lab["worker2"].delete("WorkloadPriorityClass", "high").context("what the import left out must survive")?;
    lab.clusters().try_for_each(expect_no_queue_objects)
}

fn a_generated_configuration_changes_no_spec(lab: &Lab) -> Result<Terraform> {
    let dispatch = "{admissionChecks: [{name: approval}]}";
    let figures = [("manager", "24", "4", dispatch), ("worker1", "8", "2", "null"), ("worker2", "16", "2", "null")];
    each_at_once(figures, |(name, chips, lent, checks)| {
        let objects =
            include_str!("by_hand.yaml").replace("CHIPS", chips).replace("LENT", lent).replace("CHECKS", checks);
        let objects = objects.replace("  admissionChecksStrategy: null\n", "");
        let objects = if name == "worker2" { format!("{objects}---{PROVISIONING}") } else { objects };
        let file = lab.files().write(format!("{name}.yaml"), objects)?;
        lab[name].kubectl(&["apply", "--validate=false", "-f", &file.to_string_lossy()])?;
        let active = json!({
            "type": "Active", "status": "True", "reason": "Active", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z",
        });
        lab[name].patch_status("AdmissionCheck", "approval", json!({ "conditions": [active] })).map(drop)
    })?;
    lab["worker2"].patch("WorkloadPriorityClass", "high", json!({ "value": 1 }))?;
    let before = contents(lab)?;

    let blocks = IMPORTS.map(|(to, id)| format!("import {{\n to = {to}\n id = {id:?}\n}}\n"));
    let tf = lab.terraform(&blocks.concat())?;
    let plan = tf.plan_with(&["-generate-config-out=generated.tf"])?;
    let queue = plan.after("kueue_cluster_queue.this");
    let flavor = json!({
        "name": "gpu", "quota": { "nvidia.com/gpu": "8" }, "lending_limit": { "nvidia.com/gpu": "2" },
        "cluster_quota": { "worker2": { "nvidia.com/gpu": "16" } },
    });
    assert_eq!(queue["resource_groups"], json!([{ "flavors": [flavor] }]), "{}", tf.read("generated.tf")?);
    assert_eq!(queue["preemption"], json!({ "within_cluster_queue": "LowerPriority" }));
    assert_eq!((queue.text("/multikueue"), &queue["spec_patch"]), ("approval", &Value::Null));
    assert_eq!(plan.after("kueue_admission_check.flex")["workers"], json!(["worker2"]));
    mentions(plan.after("kueue_resource_flavor.this").text("/spec_patch"), &["timeAdded"])?;
    plan.expect_warning(&["WorkloadPriorityClass high differs on cluster worker2"])?;

    tf.apply()?;
    assert_eq!(contents(lab)?, before);
    tf.expect_empty_plan()?;
    Ok(tf)
}

/// Each object's identity and content.
fn contents(lab: &Lab) -> Result<Vec<Value>> {
    let mut all = Vec::new();
    for (cluster, kind) in
        lab.clusters().flat_map(|cluster| KINDS.iter().chain(&["PriorityClass"]).map(move |kind| (cluster, kind)))
    {
        let content = |object: &Value| json!([cluster.name(), kind, object.uid(), object["spec"], object["value"]]);
        all.extend(cluster.list(kind)?.iter().map(content));
    }
    Ok(all)
}

/// The chips and the stop policy of the queue `summed`.
fn summed(cluster: &Cluster) -> Result<String> {
    let spec = spec(cluster, "ClusterQueue", "summed")?;
    Ok(format!("{} {}", spec.text("/resourceGroups/0/flavors/0/resources/0/nominalQuota"), spec.text("/stopPolicy")))
}

fn a_worker_that_comes_back_is_searched_and_a_swap_is_refused(lab: &Lab) -> Result<()> {
    let kept = note("kept", "one", "") + &note("also", "one", "");
    let tf = lab.terraform(&(kept.clone() + "resource \"kueue_cluster_queue\" \"dead\" { name = \"dead\" }"))?;
    tf.apply()?;
    tf.connect("worker1", lab["worker2"].access())?;
    tf.connect("worker2", lab["worker1"].access())?;
    tf.plan_fails(&["`clusters[\"worker1\"]` now leads to the cluster that was \"worker2\""])?;
    tf.connect("worker1", lab["worker1"].access())?;

    tf.remove_cluster("worker2")?;
    tf.main(&kept)?;
    let plan = tf.plan()?;
    assert_eq!((plan.warnings().matches("is left behind:").count(), plan.warnings().contains("drain")), (1, false));
    plan.apply()?;
    tf.add_cluster(&lab["worker2"])?;
    let plan = tf.plan()?;
    plan.expect_warning(&["joins with objects that may be left behind", "ClusterQueue dead on \"worker2\""])?;
    assert_eq!(plan.warnings().matches("ClusterQueue dead").count(), 1);
    plan.apply()?;
    lab["worker2"].delete("ClusterQueue", "dead")?;
    tf.destroy().map(drop)
}

fn a_drained_worker_is_held_and_still_counts(lab: &Lab, tf: &Terraform) -> Result<()> {
    tf.write("summed.tf", SUMMED)?;
    tf.set("worker1", "drain", true)?;
    let plan = tf.plan()?;
    assert_eq!(plan.after("kueue_cluster_queue.summed")["effective_quota"]["manager"]["gpu"]["nvidia.com/gpu"], "72");
    assert_eq!(plan.clusters_of("kueue_cluster_queue.this"), ["worker1"]);
    plan.apply()?;
    assert_eq!(lab.clusters().map(summed).collect::<Result<Vec<_>>>()?, ["72 None", "64 Hold", "8 None"]);
    assert_eq!(spec(&lab["worker1"], "ClusterQueue", "gpu")?["stopPolicy"], "Hold");
    lab["worker1"]
        .apply(&json!({ "apiVersion": API_VERSION, "kind": "ClusterQueue", "metadata": { "name": "theirs" } }))?;
    tf.expect_empty_plan()?
        .expect_warning(&["\"worker1\" has `drain`, and runs 0 jobs", "still admit jobs there: theirs."])?;
    lab["worker1"].delete("ClusterQueue", "theirs")?;
    tf.unset("worker1", "drain")
}

fn a_worker_that_leaves_loses_the_queue_and_the_manager_its_share(lab: &Lab, tf: &Terraform) -> Result<()> {
    tf.replace("summed.tf", r#", "worker2"]"#, "]")?;
    tf.apply()?;
    lab["worker2"].wait_until_gone("ClusterQueue", "summed")?;
    assert_eq!([summed(&lab["manager"])?, summed(&lab["worker1"])?], ["64 None", "64 None"]);
    assert!(lab["worker1"].get("ClusterQueue", "gpu")?.is("Active"));
    Ok(())
}
