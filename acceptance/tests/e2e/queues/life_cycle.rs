//! Every typed resource on one cluster, from its first apply to its destroy.

use acceptance::prelude::*;

use super::{API_VERSION, any_order, expect_no_queue_objects, install_by_kubectl, spec};
use crate::common::manifests;

pub fn queues_with_every_field_apply_drift_change_and_go(lab: &Lab) -> Result<()> {
    let cluster = &lab["worker1"];
    install_by_kubectl(lab)?;
    let tf = lab.terraform(include_str!("every_field.tf"))?;
    every_field_arrives_and_quantities_compare_by_value(cluster, &tf)?;
    legal_and_wrong_layouts_draw_warnings(lab)?;
    an_added_field_is_drift_and_a_stop_by_hand_is_not(cluster, &tf)?;
    what_nothing_holds_is_made_again_for_an_immutable_field(cluster, &tf)?;
    a_flavor_in_use_is_renamed_and_dropped_in_one_apply_each(cluster, &tf)?;
    a_listed_flavor_that_a_bundle_drops_is_not_forgotten(lab)?;
    an_inactive_queue_gives_kueues_reason(&tf)?;

    tf.destroy()?;
    expect_no_queue_objects(cluster)?;
    assert!(!cluster.has("PriorityClass", "high")? && !cluster.get("Namespace", "ci")?.is_terminating());
    any_order::runs_do_not_depend_on_the_order_of_calls(lab)
}

fn every_field_arrives_and_quantities_compare_by_value(cluster: &Cluster, tf: &Terraform) -> Result<()> {
    // The lab has none of the flavors' nodes, and one figure is there to be compared by value.
    tf.apply()?.expect_no_warnings_but(&["matches no node", "without fair sharing", "A quantity looks mistyped"])?;
    for (object, expected) in yaml(include_str!("every_field.yaml"))?.as_object().context("not a map")? {
        let (kind, id) = object.split_once(' ').context("no id")?;
        assert_eq!(spec(cluster, kind, id)?, *expected, "{object}");
    }
    let flavor = cluster.get("ResourceFlavor", "v6e")?;
    assert_eq!(flavor.text("/metadata/labels/team"), "ci");
    assert_eq!(flavor.text("/metadata/annotations/example.com~1note"), "${kept} as: text");
    for kind in ["WorkloadPriorityClass", "PriorityClass"] {
        let class = cluster.get(kind, "high")?;
        assert_eq!((&class["value"], class.text("/description")), (&json!(750), "Release jobs."));
    }
    assert_eq!(cluster.get("PriorityClass", "high")?["preemptionPolicy"], "Never");
    assert!(cluster.get("LocalQueue", "ci/main")?.is("Active"));
    tf.expect_empty_plan()?.expect_no_warnings()
}

fn legal_and_wrong_layouts_draw_warnings(lab: &Lab) -> Result<()> {
    let cluster = &lab["worker1"];
    cluster.apply(&json!({
        "apiVersion": API_VERSION, "kind": "ResourceFlavor", "metadata": { "name": "by-hand" },
        "spec": { "nodeLabels": { "pool": "other" } },
    }))?;
    lab.terraform(include_str!("pitfalls.tf"))?.run(&["plan", "-json"])?.succeeded()?.expect_warning(&[
        "A flavor's toleration cancels its taint (tolerant)",
        "A CPU-only pod can be pinned to accelerator nodes (pinned): On cluster worker1: In ClusterQueue pinned",
        "Topology-aware and plain flavors are mixed (split)",
        r#"which set pool to "first" and to "other""#,
    ])?;
    cluster.delete("ResourceFlavor", "by-hand")
}

fn an_added_field_is_drift_and_a_stop_by_hand_is_not(cluster: &Cluster, tf: &Terraform) -> Result<()> {
    cluster.patch("ClusterQueue", "open", json!({ "spec": { "stopPolicy": "Hold" } }))?;
    tf.expect_empty_plan()?;

    cluster.patch("ClusterQueue", "open", json!({ "spec": { "cohortName": "sneaked" } }))?;
    let plan = tf.plan()?;
    assert_eq!(plan.resources(), ["kueue_cluster_queue.open"]);
    mentions(plan.found("kueue_cluster_queue.open", "worker1"), &["drifted", "ClusterQueue open"])?;
    plan.apply()?;
    let mended = spec(cluster, "ClusterQueue", "open")?;
    assert_eq!((&mended["cohortName"], mended.text("/stopPolicy")), (&Value::Null, "Hold"));
    cluster.patch("ClusterQueue", "open", json!({ "spec": { "stopPolicy": "None" } })).map(drop)
}

fn what_nothing_holds_is_made_again_for_an_immutable_field(cluster: &Cluster, tf: &Terraform) -> Result<()> {
    tf.replace("main.tf", "= kueue_cluster_queue.open.name", "= kueue_cluster_queue.held.name")?;
    tf.replace("main.tf", "= 750", "= 800")?;
    tf.apply()?;
    assert_eq!(spec(cluster, "LocalQueue", "ci/main")?["clusterQueue"], "held");
    assert_eq!(cluster.get("PriorityClass", "high")?["value"], 800);
    assert_eq!(cluster.get("WorkloadPriorityClass", "high")?["value"], 800);
    Ok(())
}

fn a_flavor_in_use_is_renamed_and_dropped_in_one_apply_each(cluster: &Cluster, tf: &Terraform) -> Result<()> {
    tf.replace("main.tf", r#"pool = "first""#, r#"pool = "second""#)?;
    tf.plan_fails(&["ResourceFlavor v6e", "nodeLabels", "`name`"])?;

    // A run that stops before the queue leaves the old flavor whole, so it can go on or go back.
    tf.replace("main.tf", r#"= "v6e""#, r#"= "v6e-second""#)?;
    tf.apply_with(&["-target=kueue_resource_flavor.tpu"])?
        .expect_warning(&["ResourceFlavor v6e", "no longer names it"])?;
    assert!(!cluster.get("ResourceFlavor", "v6e")?.is_terminating());
    tf.apply()?;
    cluster.wait_until_gone("ResourceFlavor", "v6e")?;
    assert_eq!(spec(cluster, "ResourceFlavor", "v6e-second")?["nodeLabels"]["pool"], "second");
    assert!(cluster.get("ClusterQueue", "open")?.is("Active"));

    let main = tf.read("main.tf")?;
    let blocks = main.split("\n\n").filter(|block| !block.starts_with(r#"resource "kueue_resource_flavor" "tpu""#));
    let lines = blocks.flat_map(str::lines).filter(|line| !line.contains("kueue_resource_flavor.tpu"));
    tf.main(&lines.collect::<Vec<_>>().join("\n"))?;
    tf.apply()?;
    cluster.wait_until_gone("ResourceFlavor", "v6e-second")?;
    tf.expect_empty_plan().map(drop)
}

fn a_listed_flavor_that_a_bundle_drops_is_not_forgotten(lab: &Lab) -> Result<()> {
    let kept = "{apiVersion: v1, kind: ConfigMap, metadata: {name: beside}}";
    let both = format!("{kept}\n---\n{{apiVersion: {API_VERSION}, kind: ResourceFlavor, metadata: {{name: dropped}}}}");
    let queue = r#"resource "kueue_cluster_queue" "lists" {
      name            = "lists"
      resource_groups = [{ flavors = [{ name = "dropped", quota = { cpu = 1 } }] }]
      depends_on      = [kueue_manifests.both]
    }"#;
    let tf = lab.terraform(&(manifests("both", &both, "") + queue))?;
    tf.apply()?;
    tf.main(&(manifests("both", kept, "") + queue))?;
    tf.apply()?.expect_warning(&["ResourceFlavor dropped goes when ClusterQueue lists no longer names it"])?;
    mentions(tf.plan()?.found("kueue_manifests.both", "worker1"), &["ResourceFlavor dropped (not wanted)"])?;
    tf.destroy()?;
    lab["worker1"].wait_until_gone("ResourceFlavor", "dropped")
}

fn an_inactive_queue_gives_kueues_reason(tf: &Terraform) -> Result<()> {
    let queue = r#"resource "kueue_cluster_queue" "orphan" {
      name            = "orphan"
      resource_groups = [{ flavors = [{ name = "missing", quota = { cpu = 1 } }] }]
      timeouts        = { create = "3s" }
    }"#;
    tf.write("orphan.tf", queue)?;
    tf.apply_fails(&["worker1", "ClusterQueue orphan", "FlavorNotFound", "missing"])?;
    tf.replace("orphan.tf", r#"timeouts        = { create = "3s" }"#, r#"stop_policy = "HoldAndDrain""#)?;
    tf.apply().map(drop)
}
