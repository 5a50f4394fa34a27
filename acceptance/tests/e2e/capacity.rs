//! Quota from nodes: `kueue_capacity`, the module's `from_nodes`, and the report's column.

use acceptance::prelude::*;
use acceptance::workspace;

use crate::common::job::GPU;
use crate::common::*;

const TYPE: &str = "cloud.google.com/gke-accelerator";

pub fn tests() -> Vec<Test> {
    vec![Test::new(quota_follows_what_the_nodes_hold, Needs::fleet(2).audit().stand_ins().small_release().all_apis())]
}

fn quota_follows_what_the_nodes_hold(lab: &Lab) -> Result<()> {
    let worker = &lab["worker1"];
    for number in 0..7 {
        let kind = if number < 6 { "nvidia-h100-80gb" } else { "nvidia-l4" };
        worker.add_node(&MadeUpNode::new(&format!("gpu-{number}")).label(TYPE, kind).capacity(GPU, 8))?;
    }
    worker.patch("Node", "gpu-0", json!({ "spec": { "unschedulable": true } }))?;
    worker.patch_status("Node", "gpu-1", json!({ "conditions": [{ "type": "Ready", "status": "False" }] }))?;
    lab.terraform(&recipes("sharing", "terraform")?.concat())?.apply()?;
    assert!(worker.loaded_config(Kueue)?["fairSharing"].is_object(), "the sharing guide turns fair sharing on");

    let tf = lab.terraform(&recipes("queues", "terraform")?.concat())?;
    tf.write(
        "more.tf",
        r#"
        data "kueue_capacity" "all" { node_labels = {} }
        output "all" { value = data.kueue_capacity.all }
        output "quota" { value = kueue_cluster_queue.research.effective_quota }
        "#,
    )?;
    tf.env("KUEUE_REPORT_FILES", "report.md:report.json");
    let audit = lab.mark()?;
    let plan = tf.plan()?;
    let lists =
        audit.requests()?.into_iter().filter(|request| request.resource == "nodes" && request.cluster == "worker1");
    assert_eq!(lists.count(), 1, "two data sources and the report share one reading");
    mentions(&tf.read("report.md")?, &["`worker1` | `h100 nvidia.com/gpu` | none → 16 |", "| 0 | 48 |"])?;
    let report = report(&tf)?;
    let of_manager = report.items("/quotas").iter().find(|it| it["cluster"] == "manager" && it["resource"] == GPU);
    assert_eq!(of_manager.context("the manager has no quota")?["allocatable"], "48");
    plan.apply()?;
    let quota = tf.output("quota")?;
    assert_eq!(["worker1", "worker2", "manager"].map(|name| &quota[name]["h100"][GPU]), ["16", "0", "16"]);
    let all = tf.output("all")?;
    assert_eq!(all["clusters"]["worker1"]["allocatable"], json!({ GPU: 56 }));
    assert_eq!(
        all.at("/pools/1"),
        &json!({ "type": "nvidia-l4", "topology": null, "node_labels": { TYPE: "nvidia-l4" }, "nodes": { "worker1": 1 } })
    );
    tf.expect_empty_plan()?;

    std::fs::remove_file(tf.dir().join("more.tf"))?;
    tf.set("worker1", "paused", true)?;
    tf.plan_fails(&["worker1", "it is paused", "`fallback`"])?;
    tf.replace("main.tf", "  share ", &format!("  fallback = {{ worker1 = {{ \"{GPU}\" = 48 }} }}\n  share "))?;
    let plan = tf.plan()?;
    plan.expect_warning(&["`fallback` stands in for \"worker1\""])?;
    assert!(plan.actions("kueue_cluster_queue.research").is_empty(), "the quota stays as it is");
    tf.unset("worker1", "paused")?;

    tf.replace("main.tf", "data.kueue_capacity.h100.quota", &format!("{{ worker1 = {{ \"{GPU}\" = 1600 }} }}"))?;
    tf.plan()?;
    mentions(&tf.read("report.md")?, &["`worker1` | `h100 nvidia.com/gpu` | 16 → 1600 |", "| 0 | 48 |"])?;
    teams_share_whole_nodes(lab)?;
    devices_of_dra_are_counted_or_not_known(lab)
}

fn devices_of_dra_are_counted_or_not_known(lab: &Lab) -> Result<()> {
    let (worker, api_version, driver) = (&lab["worker2"], "resource.k8s.io/v1", "gpu.nvidia.com");
    for (node, kind) in [("dra-0", "nvidia-b200"), ("dra-1", "nvidia-b200"), ("dra-2", "nvidia-gb200")] {
        worker.add_node(&MadeUpNode::new(node).label(TYPE, kind))?;
        let device = |(number, kind): (usize, &str)| json!({ "name": format!("gpu-{number}"), "attributes": { "type": { "string": kind } } });
        let devices: Value = ["gpu", "gpu", "gpu", "mig"].into_iter().enumerate().map(device).collect();
        let pool = json!({ "name": node, "generation": 1, "resourceSliceCount": 1 });
        let spec = json!({ "driver": driver, "nodeName": node, "pool": pool, "devices": devices });
        worker.apply(
            &json!({ "apiVersion": api_version, "kind": "ResourceSlice", "metadata": { "name": node }, "spec": spec }),
        )?;
    }
    let tf = lab.terraform(
        r#"
        data "kueue_capacity" "b200" {
          accelerator = { type = "nvidia-b200" }
        }
        output "quota" { value = data.kueue_capacity.b200.quota }
        "#,
    )?;
    tf.plan_fails(&["worker2", "through DRA", "device_classes"])?;
    tf.replace("main.tf", "accelerator =", &format!("device_classes = {{ {GPU:?} = {driver:?} }}\naccelerator ="))?;
    tf.plan_fails(&["worker2", "no DeviceClass gpu.nvidia.com"])?;
    let expression = format!("device.driver == '{driver}' && device.attributes['{driver}'].type == 'gpu'");
    let spec = json!({ "selectors": [{ "cel": { "expression": expression } }] });
    worker.apply(
        &json!({ "apiVersion": api_version, "kind": "DeviceClass", "metadata": { "name": driver }, "spec": spec }),
    )?;
    tf.apply()?;
    assert_eq!(tf.output("quota")?, json!({ "worker1": { GPU: "0" }, "worker2": { GPU: "6" } }));
    Ok(())
}

fn teams_share_whole_nodes(lab: &Lab) -> Result<()> {
    let source = hcl(workspace::root().join("examples/modules/accelerator-queue").to_string_lossy());
    let tf = lab.terraform(&format!(
        r#"
        module "teams" {{
          source       = {source}
          name         = "teams"
          queues       = {{ a = 3, b = 1 }}
          accelerators = {{ h100 = {{ type = "nvidia-h100-80gb", gpus_per_node = 8, from_nodes = true, cluster_counts = {{ worker2 = 4 }} }} }}
        }}
        output "quota" {{ value = module.teams.quota }}
        "#
    ))?;
    tf.apply()?;
    let quota = tf.output("quota")?;
    let owned = [("a", "worker1"), ("b", "worker1"), ("a", "worker2"), ("a", "manager")];
    assert_eq!(owned.map(|(team, cluster)| &quota[team][cluster]["teams-h100"][GPU]), ["32", "8", "24", "56"]);
    tf.expect_empty_plan().map(drop)
}
