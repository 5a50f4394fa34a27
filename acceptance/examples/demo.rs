//! `cargo demo`: installs the quickstart on three local clusters, changes it, mends a hand edit, plans with a job
//! running, and asks the fleet about its jobs.

use std::time::Instant;

use acceptance::json::now;
use acceptance::prelude::*;
use acceptance::release_clusters;
use acceptance::runtime::block_on;
use clap::Parser;

const TIMEOUT: &str = "/waitForPodsReady/timeout";

const QUEUE: &str = r#"resource "kueue_cluster_queue" "research" {
  name = "research"
  # stop_policy = "HoldAndDrain"
  resource_groups = [{ flavors = [{ name = kueue_resource_flavor.default.name, quota = { cpu = 64 } }] }]
}
resource "kueue_local_queue" "research" {
  name          = "research"
  namespace     = "default"
  cluster_queue = kueue_cluster_queue.research.name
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

    println!("\n5. Add a queue with a job in it, and plan to drain the queue");
    plan_with_a_job(&lab, &tf)?;

    println!("\n6. Give worker1 two jobs that do not fit together, and ask about them");
    ask_about_jobs(&lab)?;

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

fn plan_with_a_job(lab: &Lab, tf: &Terraform) -> Result<()> {
    tf.write("queue.tf", QUEUE)?;
    tf.apply()?;
    lab["worker1"].admit_workload("default/llama-70b", "research")?;
    println!("   The job is a stand-in: the demo wrote a Workload's status as Kueue does, and no pod runs.");
    tf.replace("queue.tf", "# ", "")?;
    let plan = tf.plan()?;
    plan.expect_warning(&["1 running job will be stopped", "llama-70b"])?;
    for warning in &plan.diagnostics {
        println!("\n   Warning: {}\n", warning.summary);
        warning.detail.lines().for_each(|line| println!("   {line}"));
    }
    println!("\n   That plan is not applied.");
    tf.write("queue.tf", QUEUE)?;
    lab["worker1"].delete("Workload", "default/llama-70b")
}

fn ask_about_jobs(lab: &Lab) -> Result<()> {
    let (worker, jobs) = (&lab["worker1"], [("pretrain", "48"), ("eval", "32")]);
    for (name, cpus) in jobs {
        let container = json!({ "name": "main", "image": "none", "resources": { "requests": { "cpu": cpus } } });
        let pod_set = json!({ "name": "main", "count": 1, "template": { "spec": { "containers": [container] } } });
        worker.apply(&json!({
            "apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload",
            "metadata": { "namespace": "default", "name": name },
            "spec": { "queueName": "research", "podSets": [pod_set] },
        }))?;
    }
    let report = |cpus: &str, pending: u32| {
        let reserved = json!([{ "name": "default", "resources": [{ "name": "cpu", "total": cpus }] }]);
        let status = json!({ "pendingWorkloads": pending, "flavorsReservation": reserved });
        worker.patch_status("ClusterQueue", "research", status).map(drop)
    };
    let is_by_hand = lab.controllers() != Controllers::Real;
    if is_by_hand {
        println!("   The stand-in controller admits nothing, so the demo writes the statuses as Kueue does.");
        let holds = |kind| json!({ "type": kind, "status": "True", "reason": kind, "message": "", "lastTransitionTime": now() });
        let assignment =
            json!({ "name": "main", "count": 1, "flavors": { "cpu": "default" }, "resourceUsage": { "cpu": "48" } });
        let admission = json!({ "clusterQueue": "research", "podSetAssignments": [assignment] });
        let status = json!({ "admission": admission, "conditions": (["QuotaReserved", "Admitted"].map(holds)) });
        worker.patch_status("Workload", "default/pretrain", status)?;
        report("48", 1)?;
    }
    eventually("the queue counts both jobs", || {
        let queue = worker.get("ClusterQueue", "research")?;
        Ok(queue.at("/status/admittedWorkloads") == 1 && queue.at("/status/pendingWorkloads") == 1)
    })?;
    let questions = [
        ("status --manager manager --worker worker1 --worker worker2", "48 of 64 in use"),
        ("explain default/eval --context worker1", "pretrain"),
    ];
    for (question, expected) in questions {
        let answer = lab.ask(question)?;
        println!("\n   $ terraform-provider-kueue {question}");
        answer.stdout.lines().for_each(|line| println!("   {line}"));
        mentions(&(answer.stdout + &answer.stderr), &[expected])?;
    }
    jobs.iter().try_for_each(|(name, _)| worker.delete("Workload", &format!("default/{name}")))?;
    if is_by_hand { report("0", 0) } else { Ok(()) }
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
