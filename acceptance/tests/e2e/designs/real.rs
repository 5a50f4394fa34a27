//! The same jobs under each flawed design and under its cure, on the real Kueue and kube-scheduler.

use acceptance::prelude::*;

use super::{GPU, expect_warnings};
use crate::common::job::{Job, NAME_LABEL};
use crate::common::sighting::{Seen, Sighting, at_rest};

const RACES: usize = 8;

const ONE_AT_A_TIME: &str = r#"multiKueue = {
  dispatcherName              = "kueue.x-k8s.io/multikueue-dispatcher-incremental"
  incrementalDispatcherConfig = { stepSize = 1 }
}"#;

const WARNINGS: [&str; 24] = [
    "A queue admits from no namespace (unselected)",
    "A manager's queue does not dispatch (kept)",
    "No worker has the LocalQueue (ml/lonely)",
    "A flavor matches no node (reserved)",
    "No node of a flavor can take a pod",
    "Quota is above what the nodes hold (small)",
    "A guarantee is taken away (owner)",
    "A queue must borrow, and so cannot reclaim (gpu-owner)",
    "A job within its quota can be preempted on a smaller worker (uneven)",
    "A setting has no effect without fair sharing (heavy)",
    "An exclusion cancels a transformation",
    "A quota has no effect (widgets)",
    "A flavor's toleration cancels its taint (guarded)",
    "Kueue holds the work of system namespaces",
    "The head of a StrictFIFO queue must borrow (strict)",
    "A job can preempt on one worker and run on another",
    "Manager and worker can choose different flavors (mixed)",
    "A quantity looks mistyped",
    "A cohort's name looks mistyped (compnay)",
    "Cohorts form a cycle",
    "A CPU-only pod can be pinned to accelerator nodes (pinning)",
    "Topology-aware and plain flavors are mixed (half-placed)",
    "Two resource groups are topology-aware (twice-placed)",
    "Two resource groups put conflicting node labels on one pod (torn)",
];

/// The jobs that run only once the design is cured.
const FREED: [&str; 21] = [
    "unselected",
    "kept",
    "lonely",
    "reserved",
    "racked",
    "tainted",
    "modest",
    "owner",
    "gpu-owner",
    "heavy",
    "system-job",
    "system-pod",
    "behind",
    "choosy",
    "memory",
    "nested",
    "circular",
    "pinning",
    "half-placed",
    "twice-placed",
    "torn",
];

/// Those that only the flaw lets in.
const LET_IN: [&str; 4] = ["credits-2", "widgets-2", "guarded", "half"];

pub fn each_warning_is_true_and_its_advice_cures_it(lab: &Lab) -> Result<()> {
    each_at_once(lab.clusters(), |cluster| cluster.create_namespace("ml"))?;
    lab["worker1"].create_namespace("tools-system")?;
    for worker in lab.workers() {
        let node = |pool: &str, gpus: u32| MadeUpNode::new(pool).label("pool", pool).capacity(GPU, gpus);
        worker.add_node(&node("big", 1000).capacity("example.com/chip", 9).capacity("example.com/widget", 9))?;
        worker.add_node(&MadeUpNode::new("cpus").label("kind", "cpu"))?;
        worker.add_node(&node("tainted", 16).taint("booked", "", "NoSchedule"))?;
        ["small", "spot", "reserved", "racked"].iter().try_for_each(|pool| worker.add_node(&node(pool, 16)))?;
    }
    let (tf, mut wrong) = (lab.terraform(include_str!("flawed.tf"))?, Vec::new());
    for is_cured in [true, false] {
        tf.var("cured", is_cured)?;
        let plan = tf.plan()?;
        println!("{}", plan.warnings());
        let unrelated = ["will restart"];
        let warned = if is_cured { plan.expect_no_warnings() } else { expect_warnings(&plan, &WARNINGS, &unrelated) };
        wrong.extend(warned.err().map(|error| format!("{error:#}")));
        plan.apply()?;
        lab.clusters().try_for_each(|cluster| cluster.remember("Workload"))?;
        // Where the second worker has room, the gate wins only if that worker answers first.
        let mut races = preempted_in_vain(lab)?;
        println!("cured is {is_cured}: a job was preempted in vain in the races {races:?}");
        races.retain(|race| race % 2 == 0);
        wrong.extend((races.is_empty() != is_cured).then(|| format!("cured is {is_cured}: in vain in {races:?}")));
        wrong.extend(run_the_jobs(lab, is_cured)?.into_iter().map(|what| format!("cured is {is_cured}: {what}")));
        remove_the_jobs(lab)?;
    }
    tf.replace("main.tf", "# dispatcher", ONE_AT_A_TIME)?;
    tf.apply()?;
    let races = preempted_in_vain(lab)?;
    wrong.extend((!races.is_empty()).then(|| format!("one worker at a time: in vain in {races:?}")));
    ensure!(wrong.is_empty(), "{}", wrong.join("\n"));
    Ok(())
}

/// Gives what did not go as the warnings say.
fn run_the_jobs(lab: &Lab, is_cured: bool) -> Result<Vec<String>> {
    let (manager, first, second) = (&lab["manager"], &lab["worker1"], &lab["worker2"]);
    let gpus =
        |cluster, name: &str, queue: &str, count: u32| submit(cluster, name, queue, json!({ GPU: count }), json!({}));
    let with_cpu = |name| submit(first, name, name, json!({ GPU: 8, "cpu": 1 }), json!({}));

    for name in ["unselected", "reserved", "racked", "tainted", "guarded", "borrower", "nested", "circular"] {
        gpus(first, name, name, 8)?;
    }
    for (name, queue, count) in
        [("greedy-1", "greedy", 8), ("greedy-2", "greedy", 8), ("lender", "lender", 4), ("half", "half", 1)]
    {
        gpus(first, name, queue, count)?;
    }
    with_cpu("cpu-owner")?;
    submit(first, "memory", "memory", json!({ "memory": "100Mi" }), json!({}))?;
    let counted = |number: u32| {
        submit(first, &format!("credits-{number}"), "credits", json!({ "example.com/chip": 1 }), json!({}))?;
        submit(first, &format!("widgets-{number}"), "widgets", json!({ "example.com/widget": 1 }), json!({}))
    };
    counted(1)?;
    submit(first, "system-job", "", json!({}), json!({ "metadata": { "namespace": "tools-system", "labels": null } }))?;
    let mut pod = template("system-pod", &json!({}));
    json_patch::merge(&mut pod, &json!({ "apiVersion": "v1", "kind": "Pod" }));
    json_patch::merge(&mut pod["metadata"], &json!({ "namespace": "tools-system", "name": "system-pod" }));
    first.apply(&pod)?;
    ["light-1", "light-2"].iter().try_for_each(|name| gpus(second, name, "light", 4))?;
    for name in ["half-placed", "twice-placed", "torn"] {
        submit(second, name, name, json!({ GPU: 1, "example.com/chip": 1 }), json!({}))?;
    }
    submit(second, "pinning", "pinning", json!({ "cpu": 1 }), selecting("kind", "cpu"))?;
    ["kept", "lonely"].iter().try_for_each(|name| gpus(manager, name, name, 4))?;
    // These leave only the second worker for the manager's next jobs.
    gpus(first, "uneven-filler", "uneven", 16)?;
    gpus(first, "even-filler", "even", 8)?;
    gpus(first, "mixed-filler", "mixed", 4)?;
    at_rest(lab)?;

    ["modest", "owner"].iter().try_for_each(|name| gpus(first, name, name, 8))?;
    with_cpu("gpu-owner")?;
    counted(2)?;
    gpus(first, "head", "strict", 8)?;
    gpus(second, "heavy", "heavy", 8)?;
    gpus(manager, "large", "uneven", 16)?;
    gpus(manager, "any", if is_cured { "spot" } else { "mixed" }, 4)?;
    let sent = at_rest(lab)?;

    gpus(first, "behind", "strict", 4)?;
    gpus(second, "reclaiming", "even", 8)?;
    first.kubectl(&["delete", "job", "--namespace=ml", "mixed-filler"])?;
    submit(manager, "choosy", "mixed", json!({ GPU: 4 }), selecting("pool", "big"))?;
    let last = at_rest(lab)?;

    let mut wrong = Vec::new();
    let expected = FREED.map(|name| (name, is_cured)).into_iter().chain(LET_IN.map(|name| (name, !is_cured)));
    for (name, _) in expected.filter(|(name, should_run)| is_on_a_node(last.of(name)) != *should_run) {
        wrong.push(format!("{name}: {}", last.of(name).describe()));
    }
    if last.of("large").was_stopped_since(sent.of("large")) == is_cured {
        wrong.push(format!("large: {}, and then {}", sent.of("large").describe(), last.of("large").describe()));
    }
    Ok(wrong)
}

/// Sends jobs that can preempt on the first worker, and in the even races must on either. Gives the races in which a job
/// was preempted for one that ran elsewhere.
fn preempted_in_vain(lab: &Lab) -> Result<Vec<usize>> {
    let submit = |cluster: &str, race: usize, patch: Value| {
        submit(&lab[cluster], &format!("{cluster}-{race}"), &format!("race-{race}"), json!({ GPU: 4 }), patch)
    };
    (0..RACES).try_for_each(|race| submit("worker1", race, json!({})))?;
    (0..RACES).step_by(2).try_for_each(|race| submit("worker2", race, json!({})))?;
    let filled = at_rest(lab)?;
    for race in 0..RACES {
        submit("manager", race, json!({ "metadata": { "labels": { "kueue.x-k8s.io/priority-class": "high" } } }))?;
        eventually("the job runs", || Ok(Sighting::take(lab)?.of(&format!("manager-{race}")).runs()))?;
    }
    let last = at_rest(lab)?;
    let is_in_vain = |race: &usize| {
        let places = last.of(&format!("manager-{race}")).clusters();
        ["worker1", "worker2"].into_iter().filter(|worker| !places.contains(worker)).any(|worker| {
            let victim = format!("{worker}-{race}");
            last.of(&victim).was_stopped_since(filled.of(&victim))
        })
    };
    let races = (0..RACES).filter(is_in_vain).collect();
    remove_the_jobs(lab)?;
    Ok(races)
}

fn is_on_a_node(job: &Seen) -> bool {
    job.pods.iter().any(|(_, pod)| !pod.text("/spec/nodeName").is_empty())
}

fn selecting(label: &str, value: &str) -> Value {
    json!({ "spec": { "template": { "spec": { "nodeSelector": { label: value } } } } })
}

fn template(name: &str, limits: &Value) -> Value {
    let container = json!({ "name": "main", "image": "none", "resources": { "limits": limits } });
    json!({ "metadata": { "labels": { NAME_LABEL: name } }, "spec": { "restartPolicy": "Never", "containers": [container] } })
}

fn submit(cluster: &Cluster, name: &str, queue: &str, limits: Value, patch: Value) -> Result<()> {
    let mut job = Job::new("ml", name, queue, 0).limited_to(limits);
    json_patch::merge(&mut job, &patch);
    cluster.apply(&job).map(drop)
}

fn remove_the_jobs(lab: &Lab) -> Result<()> {
    // The manager sorts first, so it cannot make a worker's copy again.
    for cluster in lab.clusters() {
        cluster.kubectl(&["delete", "jobs", "--all", "--all-namespaces", "--wait=false"])?;
    }
    lab["worker1"].kubectl(&["delete", "pods", "--all", "--namespace=tools-system", "--wait=false"])?;
    // The next plan goes by the queues' statuses, which follow a moment later.
    let is_idle = |queue: &Value| queue.at("/status/reservingWorkloads").as_u64().unwrap_or(0) == 0;
    lab.clusters().try_for_each(|cluster| {
        eventually("the jobs are gone", || {
            Ok(cluster.ids("Workload")?.is_empty() && cluster.list("ClusterQueue")?.iter().all(is_idle))
        })
    })
}
