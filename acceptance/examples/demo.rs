//! `cargo demo`: installs the quickstart on three local clusters, changes it, mends a hand edit, divides GPUs
//! among teams, asks the fleet about their jobs, and plans with a job running.

use std::time::Instant;

use acceptance::json::now;
use acceptance::prelude::*;
use acceptance::release_clusters;
use acceptance::runtime::block_on;
use clap::Parser;

const TIMEOUT: &str = "/waitForPodsReady/timeout";

const GPU: &str = "nvidia.com/gpu";

const TEAMS: &str = r#"resource "kueue_resource_flavor" "h100" {
  name        = "h100"
  accelerator = { type = "nvidia-h100-80gb" }
  autoscaled  = true
  depends_on  = [kueue_config.this]
}
resource "kueue_teams" "acme" {
  name  = "acme"
  pools = [{ flavor = kueue_resource_flavor.h100.name, resource = "nvidia.com/gpu", capacity = 32 }]
  teams = {
    nlp    = { guaranteed = { h100 = 16 } }
    vision = { guaranteed = { h100 = 16 } }
  }
}
"#;

/// Shows the provider at work on a manager and two workers.
#[derive(Parser)]
#[command(name = "cargo demo")]
struct Arguments {
    /// Leave the lab up until Ctrl-C, and print how to use it
    #[arg(long)]
    keep: bool,
    /// As --keep, but install nothing, to follow a guide on empty clusters
    #[arg(long)]
    empty: bool,
    /// Use tofu in place of terraform
    #[arg(long)]
    tofu: bool,
}

fn main() -> Result<()> {
    let outcome = demo(&Arguments::parse());
    release_clusters().and(outcome)
}

fn demo(arguments: &Arguments) -> Result<()> {
    println!("Building the provider");
    acceptance::workspace::provider_binary()?;

    println!("\n1. Start a manager and two workers");
    let start = Instant::now();
    let lab = Lab::start(if arguments.tofu { Needs::fleet(2).tofu() } else { Needs::fleet(2) })?;
    println!("   Three real API servers were ready in {:.1?}.", start.elapsed());
    println!("   They run {}, from {}.", lab.controllers(), lab.releases());

    if arguments.empty {
        let tf = lab.terraform("")?;
        tf.init()?;
        return keep(&lab, &tf);
    }

    println!("\n2. Apply examples/quickstart");
    let tf = lab.example("quickstart")?;
    println!("   JobSet, Kueue and a flavor were installed everywhere in {:.1?}.", tf.apply()?.elapsed);
    println!("   The next plan found no changes in {:.1?}.", tf.expect_empty_plan()?.elapsed);
    show_timeouts(&lab, "10m")?;

    println!("\n3. Raise the timeout in kueue.yaml, and apply");
    let pods = lab.pods(Kueue)?;
    tf.replace("kueue.yaml", "timeout: 10m", "timeout: 3h")?;
    apply_and_show(&tf, &pods, &["manager", "worker1", "worker2"])?;
    show_timeouts(&lab, "3h")?;

    println!("\n4. Edit worker1's ConfigMap by hand, and apply");
    let (pods, key) = (lab.pods(Kueue)?, "controller_manager_config.yaml");
    let map = lab["worker1"].get("ConfigMap", &Kueue.config_map())?;
    let edited = map.text(&format!("/data/{key}")).replace("3h", "1s");
    lab["worker1"].patch("ConfigMap", &Kueue.config_map(), json!({ "data": { key: edited } }))?;
    apply_and_show(&tf, &pods, &["worker1"])?;
    show_timeouts(&lab, "3h")?;
    println!("   The next plan found no changes in {:.1?}.", tf.expect_empty_plan()?.elapsed);

    println!("\n5. Divide each worker's 32 GPUs between two teams\n");
    TEAMS.lines().for_each(|line| println!("   {line}"));
    tf.write("teams.tf", TEAMS)?;
    println!("\n   Each team had its namespace and queues after {:.1?}.", tf.apply()?.elapsed);

    println!("\n6. Give nlp two jobs on worker1 that do not fit together, and ask about them");
    submit_jobs(&lab)?;
    ask_about_jobs(&lab)?;

    println!("\n7. Plan to drain nlp");
    plan_with_a_job(&tf)?;

    if arguments.keep { keep(&lab, &tf) } else { Ok(()) }
}

/// Prints what a plan changes, applies it, and checks where Kueue restarted.
fn apply_and_show(tf: &Terraform, pods: &acceptance::PodSnapshot<'_>, expected: &[&str]) -> Result<()> {
    let plan = tf.plan()?;
    let text = plan.text()?;
    let changes = text.lines().filter(|line| ["~ ", "+ ", "- "].iter().any(|sign| line.trim_start().starts_with(sign)));
    // In a text's diff, an unchanged list item also starts with a dash; it is indented further than any sign.
    let changes =
        changes.skip_while(|line| !line.contains("resource \"")).filter(|line| !line.starts_with(&" ".repeat(16)));
    changes.for_each(|line| println!("   {line}"));
    let elapsed = plan.apply()?.elapsed;
    let restarted = pods.restarted()?;
    ensure!(restarted == expected, "Kueue should have restarted on {expected:?}, and did on {restarted:?}");
    println!("   Applied in {elapsed:.1?}. Kueue restarted on {}.", restarted.join(", "));
    Ok(())
}

fn submit_jobs(lab: &Lab) -> Result<()> {
    let worker = &lab["worker1"];
    let submit = |name: &str, gpus: u32| {
        let container = json!({ "name": "main", "image": "none", "resources": { "requests": { GPU: gpus } } });
        let pod_set = json!({ "name": "main", "count": 1, "template": { "spec": { "containers": [container] } } });
        worker.apply(&json!({
            "apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload",
            "metadata": { "namespace": "nlp", "name": name },
            "spec": { "queueName": "default", "podSets": [pod_set] },
        }))
    };
    let counts = |field: &str| {
        eventually("the queue counts the job", || Ok(worker.get("ClusterQueue", "nlp")?["status"][field] == 1))
    };
    submit("llama-70b", 24)?;
    if lab.controllers() != Controllers::Real {
        println!("   The stand-in controller admits nothing, so the demo writes the statuses as Kueue does.");
        let holds = |kind| json!({ "type": kind, "status": "True", "reason": kind, "message": "", "lastTransitionTime": now() });
        let assignment =
            json!({ "name": "main", "count": 1, "flavors": { GPU: "h100" }, "resourceUsage": { GPU: "24" } });
        let admission = json!({ "clusterQueue": "nlp", "podSetAssignments": [assignment] });
        let status = json!({ "admission": admission, "conditions": (["QuotaReserved", "Admitted"].map(holds)) });
        worker.patch_status("Workload", "nlp/llama-70b", status)?;
        let reserved = json!([{ "name": "h100", "resources": [{ "name": GPU, "total": "24" }] }]);
        worker.patch_status("ClusterQueue", "nlp", json!({ "pendingWorkloads": 1, "flavorsReservation": reserved }))?;
    }
    counts("admittedWorkloads")?;
    submit("eval", 16)?;
    counts("pendingWorkloads")
}

fn ask_about_jobs(lab: &Lab) -> Result<()> {
    let questions = [
        ("status --manager manager --worker worker1 --worker worker2", "24 of 32 in use"),
        ("explain nlp/eval --context worker1", "llama-70b"),
    ];
    for (question, expected) in questions {
        let answer = lab.ask(question)?;
        println!("\n   $ terraform-provider-kueue {question}");
        answer.stdout.lines().for_each(|line| println!("   {line}"));
        mentions(&(answer.stdout + &answer.stderr), &[expected])?;
    }
    Ok(())
}

fn plan_with_a_job(tf: &Terraform) -> Result<()> {
    tf.replace("teams.tf", "nlp    = { ", "nlp    = { stop_policy = \"HoldAndDrain\", ")?;
    let plan = tf.plan()?;
    plan.expect_warning(&["1 running job will be stopped", "llama-70b", "24 nvidia.com/gpu"])?;
    for warning in &plan.diagnostics {
        println!("\n   Warning: {}\n", warning.summary);
        warning.detail.lines().for_each(|line| println!("   {line}"));
    }
    println!("\n   That plan is not applied.");
    tf.write("teams.tf", TEAMS).map(drop)
}

fn show_timeouts(lab: &Lab, expected: &str) -> Result<()> {
    for cluster in lab.clusters() {
        let config = cluster.loaded_config(Kueue)?;
        println!("   Kueue on {} runs with waitForPodsReady.timeout = {}", cluster.name(), config.text(TIMEOUT));
        ensure!(config.text(TIMEOUT) == expected, "it should be {expected}");
    }
    Ok(())
}

fn keep(lab: &Lab, tf: &Terraform) -> Result<()> {
    println!("\nThe lab stays up until Ctrl-C. Look at a cluster:\n");
    let kubectl = acceptance::tools::Tool::Kubectl.path()?;
    for cluster in lab.clusters() {
        println!("   {} --kubeconfig {} get pods -A", kubectl.display(), cluster.kubeconfig().display());
    }
    println!("\nEdit the files in {}, and plan or apply them:\n", tf.dir().display());
    println!("   {} plan", tf.launcher()?.display());
    println!("\nRun the tests on these clusters, which removes Kueue and JobSet from them:\n");
    let kubeconfigs = std::env::join_paths(lab.clusters().map(Cluster::kubeconfig))?;
    println!("   ACCEPTANCE_BACKEND=kubeconfigs ACCEPTANCE_WIPE=1 \\");
    println!("   ACCEPTANCE_KUBECONFIGS={} \\\n   cargo test --test e2e", kubeconfigs.display());
    Ok(block_on(tokio::signal::ctrl_c())?)
}
