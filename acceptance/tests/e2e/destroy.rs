//! Destroy never hangs, never deletes a workload, and never leaves a cluster unable to create pods.

use acceptance::prelude::*;

use crate::common::*;

pub fn tests() -> Vec<Test> {
    vec![
        Test::new(destroy_passes_what_would_fail_an_apply, Needs::one().stand_ins().small_release().local()),
        Test::new(
            destroy_names_what_blocks_it_and_spares_what_is_not_its_own,
            Needs::one().audit().stand_ins().small_release(),
        ),
        Test::new(what_destroy_leaves_can_be_read_and_deleted, Needs::one().release(Kueue, "0.14.8").upstream()),
    ]
}

/// Kueue 0.14 stores v1beta1, which later releases serve as v1beta2 through their conversion webhook.
fn what_destroy_leaves_can_be_read_and_deleted(lab: &Lab) -> Result<()> {
    let (cluster, tf) = (&lab["worker1"], lab.terraform(&kueue("").replace("0.19.2", "0.14.8"))?);
    tf.apply()?;
    work_by_hand(cluster)?;
    cluster.create_namespace("team")?;
    cluster.admit_workload("team/old", "by-hand")?;
    let finished = json!({
        "type": "Finished", "status": "True", "reason": "Succeeded", "message": "",
        "lastTransitionTime": acceptance::json::now(),
    });
    cluster.patch_status("Workload", "team/old", json!({ "admission": null, "conditions": [finished] }))?;
    cluster.patch(
        "Workload",
        "team/old",
        json!({ "metadata": { "finalizers": ["kueue.x-k8s.io/resource-in-use"] } }),
    )?;
    tf.main(&kueue(""))?;
    tf.apply()?;
    let objects = users_objects(cluster, "v1beta2")?;
    let managed = json!({ "labels": { "kueue.x-k8s.io/managed": "true" }, "finalizers": ["kueue.x-k8s.io/managed"] });
    cluster.create_pod("team/plain")?;
    cluster.patch("Pod", "team/plain", json!({ "metadata": managed }))?;

    tf.set_provider("disruption", json!({ "allow_lost": true }))?;
    tf.destroy()?;
    for version in ["v1beta1", "v1beta2"] {
        assert_eq!(users_objects(cluster, version)?, objects);
    }
    let queue = || cluster.get("kueue.x-k8s.io/v1beta2/ClusterQueue", "by-hand");
    assert_eq!(queue()?.text("/spec/cohortName"), "all", "a field that v1beta2 renames is kept");
    assert!(queue()?.items("/metadata/finalizers").is_empty());
    cluster.delete("Namespace", "team")?;
    cluster.wait_until_gone("Namespace", "team")?;

    tf.apply()?;
    assert_eq!(cluster.get("kueue.x-k8s.io/v1beta1/ClusterQueue", "by-hand")?.text("/spec/cohort"), "all");
    eventually("Kueue holds the queue again", || Ok(!queue()?.items("/metadata/finalizers").is_empty()))?;
    tf.expect_empty_plan().map(drop)
}

fn destroy_names_what_blocks_it_and_spares_what_is_not_its_own(lab: &Lab) -> Result<()> {
    let (cluster, tf) = (&lab["worker1"], lab.terraform(&(installs("") + &flavor("") + &queues("")))?);
    tf.apply()?;
    work_by_hand(cluster)?;
    cluster.apply(&jobset("by-hand", 1))?;

    tf.destroy_fails(&["1 job would be lost", "default/training", "allow_lost"])?;
    tf.set_provider("disruption", json!({ "allow_lost": true }))?;

    // Refused at plan, and again at apply when the workload came in between.
    let plan = tf.plan_with(&["-destroy"])?;
    plan.expect_warning(&["lose their controller", "default/training", "default/by-hand"])?;
    cluster.admit_workload("default/busy", "main")?;
    let audit = lab.mark()?;
    tf.destroy_fails(&["worker1", "ClusterQueue main", "default/busy"])?;
    audit.expect_no_writes()?;
    plan.apply_fails(&["ClusterQueue main", "default/busy"])?;
    assert!(!cluster.get("ClusterQueue", "main")?.is_terminating() && cluster.pod_ids(Kueue)?.len() == 1);
    cluster.delete("Workload", "default/busy")?;

    dropping_a_busy_queue_from_a_bundle_is_no_rename(lab)?;

    cluster.fault(Kueue, Fault::Crash, Pods::All)?;
    eventually("Kueue is down", || Ok(cluster.controller_pods(Kueue)?.iter().all(|pod| !pod.is("Ready"))))?;
    tf.destroy()?.expect_warning(&["ClusterQueue main", "finalizer"])?;
    expect_uninstalled(cluster)?;
    cluster.create_pod("default/afterwards")?;
    assert_eq!(cluster.ids("ClusterQueue")?, ["by-hand"]);
    assert_eq!(cluster.ids("ResourceFlavor")?, ["by-hand"]);
    assert!(cluster.has("Workload", "default/training")? && cluster.has("JobSet", "default/by-hand")?);

    cluster.mend()?;
    tf.main(&(kueue("delete_crds = true") + &flavor("")))?;
    tf.apply()?;
    tf.destroy_fails(&["delete_crds", "ClusterQueue by-hand", "Workload default/training"])?;
    for (kind, id) in [
        ("Workload", "default/training"),
        ("LocalQueue", "default/by-hand"),
        ("ClusterQueue", "by-hand"),
        ("ResourceFlavor", "by-hand"),
    ] {
        cluster.delete(kind, id)?;
    }
    tf.destroy()?;
    assert!(cluster.list_metadata("CustomResourceDefinition")?.iter().all(|crd| !crd.name().contains("kueue")));
    Ok(())
}

fn dropping_a_busy_queue_from_a_bundle_is_no_rename(lab: &Lab) -> Result<()> {
    let queue =
        |name| format!("{{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {{name: {name}}}}}\n---\n");
    let (cluster, tf) = (&lab["worker1"], lab.terraform(&manifests("queues", &(queue("idle") + &queue("busy")), ""))?);
    tf.apply()?;
    cluster.admit_workload("default/bundled", "busy")?;
    tf.main(&manifests("queues", &queue("idle"), ""))?;
    tf.plan_fails(&["ClusterQueue busy", "default/bundled"])?;
    cluster.delete("Workload", "default/bundled")?;
    tf.destroy().map(drop)
}

/// Terraform begins a destroy with an ordinary plan.
fn destroy_passes_what_would_fail_an_apply(lab: &Lab) -> Result<()> {
    let others = r#"
    resource "kueue_cluster_queue" "this" {
      name       = "main"
      depends_on = [kueue_config.this]
    }
    resource "kueue_topology_selector" "this" {
      name = "selector"
    }"#;
    let (cluster, tf) = (&lab["worker1"], lab.terraform(&(kueue("") + others))?);
    tf.apply()?;

    // The stand-in's webhook lets an immutable field be edited.
    let policy = json!({ "migration": { "mode": "TryPreferredFlavors" } });
    cluster.patch("ClusterQueue", "main", json!({ "spec": { "concurrentAdmissionPolicy": policy } }))?;
    let proxy = cluster.proxy()?;
    proxy.reject(404, |call| call.path.contains("mutatingadmissionpolic"))?;
    tf.connect("worker1", proxy.access())?;
    tf.set_provider("release_mirror", tf.dir().join("gone").to_string_lossy())?;
    let plan = tf.plan()?;
    plan.expect_warning(&[
        "An immutable field would change, so an apply will fail",
        "The cluster has no admission policies, so an apply will fail",
        "Unknown release, so an apply will fail",
    ])?;
    assert!(plan.resources().contains(&KUEUE));
    plan.apply_fails(&["Unknown release"])?;
    proxy.reject(403, |call| call.path.ends_with("/workloads"))?;
    tf.plan_with(&["-destroy"])?
        .expect_warning(&["may lose their controller", "whether any Workload is unfinished"])?;
    proxy.reject(404, |call| call.path.contains("mutatingadmissionpolic"))?;
    tf.destroy()?;
    expect_uninstalled(cluster)
}
