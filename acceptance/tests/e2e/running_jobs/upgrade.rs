//! A fleet with jobs running through the manager goes from Kueue 0.19.2 to 0.20, with the real controllers of both.

use acceptance::prelude::*;

use crate::common::job::Job;
use crate::common::sighting::{Sighting, at_rest, finish};
use crate::common::*;

const JOBS: [&str; 2] = ["first", "second"];

const QUEUES: &str = r#"
resource "kueue_multikueue" "this" {
  groups     = { multikueue = { quota_management = "Automated" } }
  depends_on = [kueue_config.this]
}
resource "kueue_resource_flavor" "this" {
  name       = "h100"
  depends_on = [kueue_config.this]
}
resource "kueue_cluster_queue" "this" {
  name       = "main"
  cohort     = "all"
  multikueue = kueue_multikueue.this.checks["multikueue"]
  resource_groups = [{ flavors = [{
    name            = kueue_resource_flavor.this.name
    quota           = { "nvidia.com/gpu" = 8 }
    borrowing_limit = { "nvidia.com/gpu" = 0 }
  }] }]
}
resource "kueue_local_queue" "this" {
  name          = "main"
  namespace     = "default"
  cluster_queue = kueue_cluster_queue.this.name
}
"#;

fn configure(tf: &Terraform, version: &str, attributes: &str) -> Result<()> {
    let config = r#"config = "{integrations: {frameworks: [batch/job]}, featureGates: {MultiKueueManagerQuotaAutomation: true}}""#;
    tf.main(&(installs(&format!("{config}\n{attributes}")).replace("\"0.19.2\"", &hcl(version)) + QUEUES))
}

fn versions(lab: &Lab) -> Result<Vec<String>> {
    let of = |cluster: &Cluster| {
        let pods = cluster.controller_pods(Kueue)?;
        ensure!(matches!(&pods[..], [pod] if pod.is("Ready")), "{} has not one ready controller", cluster.name());
        Ok(pods[0].text("/spec/containers/0/image").rsplit(":v").next().unwrap_or_default().to_owned())
    };
    lab.clusters().map(of).collect()
}

pub fn a_busy_fleet_moves_to_the_next_release_in_stages(lab: &Lab) -> Result<()> {
    let tf = lab.terraform("")?;
    configure(&tf, "0.19.2", "")?;
    tf.apply()?;
    kueue_keeps_the_managers_sum_without_a_fight(lab, &tf)?;
    for name in JOBS {
        Job { kind: "JobSet", ..Job::new("default", name, "main", 8) }.submit(&lab["manager"])?;
        wait_until_running(lab, name)?;
    }
    let started = Sighting::take(lab)?;
    assert_ne!(started.of("first").clusters(), started.of("second").clusters());

    configure(&tf, "0.19.2", r#"cluster_overrides = { worker1 = { version = "0.20.0" } }"#)?;
    let plan = tf.plan()?;
    println!("{}", plan.warnings());
    plan.expect_warning(&["Kueue moves from 0.19.2 to 0.20.0", "\"worker1\""])?;
    plan.apply()?;
    assert_eq!(versions(lab)?, ["0.19.2", "0.20.0", "0.19.2"]);
    tf.expect_empty_plan()?;

    let rollout = |soak: &str| format!(r#"rollout = {{ stages = [["worker1"], ["worker2"]], soak = "{soak}" }}"#);
    let marked = format!("cluster_overrides = {{ worker2 = {{ {} }} }}", burst(666));
    configure(&tf, "0.20.0", &format!("{}\n{marked}", rollout("1h")))?;
    let audit = lab.mark()?;
    let apply = apply_until(&tf, "worker2: soaking")?;
    lab["worker2"].fault(Kueue, Fault::Crash, Pods::WithConfig("666"))?;
    let run = apply.wait()?.failed_with(&["worker2", "during the soak, the controller restarted", "rolled back"])?;
    println!("{}", run.errors());
    assert_eq!(versions(lab)?, ["0.19.2", "0.20.0", "0.19.2"]);
    assert!(!audit.written_clusters()?.contains(&"manager".to_owned()));

    configure(&tf, "0.20.0", &rollout("25s"))?;
    let audit = lab.mark()?;
    tf.apply()?;
    assert_eq!(audit.write_order()?[..2], ["worker2", "manager"]);
    assert_eq!(versions(lab)?, ["0.20.0"; 3]);
    tf.expect_empty_plan()?;

    let now = at_rest(lab)?;
    for name in JOBS {
        ensure!(
            now.of(name).runs() && !now.of(name).was_stopped_since(started.of(name)),
            "{name}: {}",
            now.of(name).describe()
        );
    }
    Job::new("default", "third", "main", 8).submit(&lab["manager"])?;
    finish(lab, |name| name == "first")?;
    wait_until_running(lab, "third")
}

fn wait_until_running(lab: &Lab, job: &str) -> Result<()> {
    eventually(&format!("{job} runs"), || Ok(Sighting::take(lab)?.of(job).workload().is("PodsReady")))
}

/// Kueue drops the borrowing limit from the manager's queue, and follows a worker's quota by itself.
fn kueue_keeps_the_managers_sum_without_a_fight(lab: &Lab, tf: &Terraform) -> Result<()> {
    for (from, to, sum) in [("= 8 }", "= 9 }", "18"), ("= 9 }", "= 8 }", "16")] {
        tf.replace("main.tf", from, to)?;
        tf.apply()?;
        eventually("Kueue has summed the quota", || {
            let queue = lab["manager"].get("ClusterQueue", "main")?;
            Ok(*queue.at("/spec/resourceGroups/0/flavors/0/resources/0")
                == json!({ "name": "nvidia.com/gpu", "nominalQuota": sum }))
        })?;
        tf.expect_empty_plan()?.expect_no_warnings()?;
    }
    Ok(())
}
