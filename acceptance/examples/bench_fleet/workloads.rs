//! This provider's plans on one real API server that holds very many Workloads.

use acceptance::json::now;
use acceptance::load;
use acceptance::prelude::*;

use crate::Options;
use crate::arena::Arena;
use crate::goals::Goal;
use crate::goals::Limit::AtMost;
use crate::meter::{self, PLAN, Timing, repeat};
use crate::report::Sheet;

pub const GPU: &str = "nvidia.com/gpu";
pub const GPUS_PER_JOB: usize = 8;

/// One Workload in this many runs, and the others wait.
const RUNNING_ONE_IN: usize = 25;

/// What a plan is of, the edit of `main.tf` that it takes, and whether it must name every Workload.
const CHANGES: [(&str, [&str; 2], bool); 5] = [
    ("nothing", ["# policy", ""], false),
    ("deleting ten idle queues", ["idle = 10", "idle = 0"], false),
    ("`HoldAndDrain` on the busy queue", ["# policy", "stop_policy = \"HoldAndDrain\""], true),
    ("halving the busy queue's quota", ["share = 1", "share = 0.5"], false),
    ("a shorter `waitForPodsReady.timeout`", ["\"10m\"", "\"5m\""], false),
];

const RAW_LIST: &str = "get --raw /apis/kueue.x-k8s.io/v1beta2/workloads?resourceVersion=0";

pub fn run(options: &Options) -> Result<Vec<Goal>> {
    let (arena, count) = (Arena::start(options, Needs::one().much_memory())?, options.workloads);
    let (tf, mut sheet) = (arena.terraform("")?, Sheet::new(format!("One cluster with {count} Workloads")));
    let main = prepare(&arena.lab, &tf, count)?;
    let raw = sheet.add("a raw list from the cache", repeat(options, |_| arena.measure(|| raw_list(&arena)))?);
    tf.env("KUEUE_REPORT_FILE", "report.json");
    let (mut seconds, mut memory) = (0.0, 0.0);
    for (change, [from, to], names_all) in CHANGES {
        tf.main(&main.replace(from, to))?;
        let plans = repeat(options, |_| arena.measure(|| meter::terraform(&tf, PLAN, None)))?;
        let named = jobs_named(&tf)?;
        ensure!(!names_all || named == count, "the plan of {change} names {named} jobs");
        let plan = sheet.add(&format!("plan of {change}, which names {named} jobs"), plans);
        (seconds, memory) = (plan.seconds.max(seconds), plan.memory.max(memory));
    }
    sheet.print();
    Ok(vec![
        (format!("{count} Workloads: the slowest plan, times a raw list"), AtMost(1.5), Some(seconds / raw.seconds)),
        (format!("{count} Workloads: provider memory, MB"), AtMost(100.0), Some(memory / 1e6)),
    ])
}

/// The first cluster's Workloads as the API server's cache has them, which is the least that reading them can take.
pub fn raw_list(arena: &Arena) -> Result<Timing> {
    let list = meter::kubectl(&arena.lab, &arena.targets[0], RAW_LIST)?.saying("WorkloadList")?;
    Ok(Timing { output: String::new(), ..list })
}

/// By the last run's report, which must leave no doubt.
pub fn jobs_named(tf: &Terraform) -> Result<usize> {
    let report: Value = serde_json::from_str(&tf.read("report.json")?)?;
    ensure!(report["unknown"] == json!([]), "the run could not tell: {}", report["unknown"]);
    Ok(report.items("/jobs").len())
}

/// Gives each cluster this many Workloads in the queue `busy`. The text is that of `main.tf`.
pub fn prepare(lab: &Lab, tf: &Terraform, count: usize) -> Result<String> {
    let running = count.div_ceil(RUNNING_ONE_IN);
    let main = load::installs("10m") + &queues(running * GPUS_PER_JOB);
    tf.main(&main)?;
    // The queues come first, since the stand-in could not list this many Workloads to make them Active.
    tf.apply()?;
    for cluster in lab.clusters() {
        let [running_one, waiting_one] = models(cluster)?;
        let copies = (0..count).map(|number| {
            let mut workload = copy(if number % RUNNING_ONE_IN == 0 { &running_one } else { &waiting_one }, number);
            workload["spec"]["priority"] = (number % 7).into();
            workload
        });
        store(cluster, copies)?;
        for queue in cluster.ids("ClusterQueue")? {
            let (running, waiting) = if queue == "busy" { (running, count - running) } else { (0, 0) };
            let counts =
                json!({ "reservingWorkloads": running, "admittedWorkloads": running, "pendingWorkloads": waiting });
            cluster.patch_status("ClusterQueue", &queue, counts)?;
        }
    }
    Ok(main)
}

/// A Workload that runs and one that waits, as the API server made them. It takes some 50 ms over each, so all the
/// benchmark's Workloads are copies of these.
pub fn models(cluster: &Cluster) -> Result<[Value; 2]> {
    cluster.remember("Workload")?;
    cluster.remember("kueue.x-k8s.io/v1beta2/Workload")?;
    let models = [submit(cluster, 0)?, submit(cluster, 1)?];
    models.iter().try_for_each(|model| cluster.delete("Workload", &model.id()))?;
    Ok(models)
}

pub fn copy(model: &Value, number: usize) -> Value {
    let mut workload = model.clone();
    let metadata = &mut workload["metadata"];
    metadata["annotations"]["kueue.x-k8s.io/job-owner-name"] = format!("train-{number}").into();
    metadata["name"] = name(number).into();
    metadata["uid"] = format!("00000000-0000-4000-8000-{number:012}").into();
    metadata["resourceVersion"] = "".into();
    workload
}

/// Puts Workloads straight into etcd.
pub fn store(cluster: &Cluster, mut workloads: impl Iterator<Item = Value>) -> Result<()> {
    loop {
        let some = Vec::from_iter(workloads.by_ref().take(100));
        let Some(last) = some.last() else { return Ok(()) };
        cluster.store("kueue.x-k8s.io/workloads", &some)?;
        // Version 0 asks the API server's cache, which must keep up, or every list waits for it.
        let (namespace, name) = (last.text("/metadata/namespace"), last.name());
        let path = format!("/apis/kueue.x-k8s.io/v1beta2/namespaces/{namespace}/workloads/{name}?resourceVersion=0");
        eventually("the API server has them", || cluster.get_text(&path).map(|_| true))?;
    }
}

fn name(number: usize) -> String {
    format!("jobset-train-{number}-0a1b2")
}

/// A Workload of about 3 kB, as one of a training job is.
fn submit(cluster: &Client, number: usize) -> Result<Value> {
    let name = name(number);
    let env: Vec<_> = (0..20).map(|n| json!({ "name": format!("SETTING_{n}"), "value": "x".repeat(40) })).collect();
    let container = json!({ "name": "main", "image": "none", "env": env, "resources": { "limits": { GPU: "1" } } });
    let annotations = json!({
        "kueue.x-k8s.io/job-owner-gvk": "jobset.x-k8s.io/v1alpha2, Kind=JobSet",
        "kueue.x-k8s.io/job-owner-name": format!("train-{number}"),
    });
    let pod_set =
        json!({ "name": "main", "count": GPUS_PER_JOB, "template": { "spec": { "containers": [container] } } });
    let workload = cluster.apply(&json!({
        "apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload",
        "metadata": { "namespace": "default", "name": name, "annotations": annotations },
        "spec": { "queueName": "busy", "priority": number % 7, "podSets": [pod_set] },
    }))?;
    if !number.is_multiple_of(RUNNING_ONE_IN) {
        return Ok(workload);
    }
    let holds =
        |kind| json!({ "type": kind, "status": "True", "reason": kind, "message": "", "lastTransitionTime": now() });
    let assignment = json!({
        "name": "main", "count": GPUS_PER_JOB, "flavors": { GPU: "h100" }, "resourceUsage": { GPU: GPUS_PER_JOB.to_string() },
    });
    let admission = json!({ "clusterQueue": "busy", "podSetAssignments": [assignment] });
    let status =
        json!({ "admission": admission, "conditions": (["QuotaReserved", "Admitted", "PodsReady"].map(holds)) });
    cluster.patch_status("Workload", &format!("default/{name}"), status)
}

fn queues(quota: usize) -> String {
    format!(
        r#"
        locals {{
          idle = 10
          share = 1
        }}
        resource "kueue_resource_flavor" "this" {{
          name       = "h100"
          depends_on = [kueue_config.this]
        }}
        resource "kueue_cluster_queue" "busy" {{
          name            = "busy"
          cohort          = "all"
          resource_groups = [{{ flavors = [{{ name = kueue_resource_flavor.this.name, quota = {{ "{GPU}" = {quota} * local.share }} }}] }}]
          # policy
        }}
        resource "kueue_local_queue" "busy" {{
          name          = "busy"
          namespace     = "default"
          cluster_queue = kueue_cluster_queue.busy.name
        }}
        resource "kueue_cluster_queue" "idle" {{
          count           = local.idle
          name            = "idle-${{count.index}}"
          resource_groups = [{{ flavors = [{{ name = kueue_resource_flavor.this.name, quota = {{ "{GPU}" = 8 }} }}] }}]
        }}
        "#
    )
}
