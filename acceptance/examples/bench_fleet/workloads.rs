//! This provider's plans on one real API server that holds very many Workloads.

use acceptance::json::now;
use acceptance::load;
use acceptance::prelude::*;

use crate::meter::{self, PLAN, Timing, median, repeat};
use crate::{Options, report};

const GPU: &str = "nvidia.com/gpu";
const GPUS_PER_JOB: usize = 8;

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

pub struct Row {
    change: &'static str,
    plans: Vec<Timing>,
    named: usize,
}

pub fn run(options: &Options, rows: &mut Vec<Row>) -> Result<()> {
    let lab = Lab::start(Needs::one().upstream().stand_ins())?;
    let (tf, main) = prepare(&lab, options.workloads)?;
    tf.env("KUEUE_REPORT_FILE", "report.json");
    for (change, [from, to], names_all) in CHANGES {
        tf.main(&main.replace(from, to))?;
        let plans = repeat(options, |_| meter::terraform(&tf, PLAN, None))?;
        let report: Value = serde_json::from_str(&tf.read("report.json")?)?;
        let named = report["jobs"].as_array().map_or(0, Vec::len);
        ensure!(report["unknown"] == json!([]), "the plan of {change} could not tell: {}", report["unknown"]);
        ensure!(!names_all || named == options.workloads, "the plan of {change} names {named} jobs");
        let row = Row { change, plans, named };
        println!("- {} Workloads: {}", options.workloads, cells(&row).join(", "));
        rows.push(row);
    }
    Ok(())
}

/// Gives each cluster this many Workloads in the queue `busy`. The text is that of `main.tf`.
pub fn prepare(lab: &Lab, count: usize) -> Result<(Terraform, String)> {
    let running = count.div_ceil(RUNNING_ONE_IN);
    let main = load::installs("10m") + &queues(running * GPUS_PER_JOB);
    let tf = lab.terraform(&main)?;
    // The queues come first, since the stand-in could not list this many Workloads to make them Active.
    tf.apply()?;
    for cluster in lab.clusters() {
        cluster.remember("Workload")?;
        cluster.remember("kueue.x-k8s.io/v1beta2/Workload")?;
        fill(cluster, count)?;
        for queue in cluster.ids("ClusterQueue")? {
            let (running, waiting) = if queue == "busy" { (running, count - running) } else { (0, 0) };
            let counts =
                json!({ "reservingWorkloads": running, "admittedWorkloads": running, "pendingWorkloads": waiting });
            cluster.patch_status("ClusterQueue", &queue, counts)?;
        }
    }
    Ok((tf, main))
}

/// The API server takes some 50 ms over each Workload, so it makes one that runs and one that waits, and the rest are copies.
fn fill(cluster: &Cluster, count: usize) -> Result<()> {
    let [running, waiting] = [submit(cluster, 0)?, submit(cluster, 1)?];
    let copy = |&number: &usize| {
        let mut workload = if number.is_multiple_of(RUNNING_ONE_IN) { &running } else { &waiting }.clone();
        workload["spec"]["priority"] = (number % 7).into();
        let metadata = &mut workload["metadata"];
        metadata["annotations"]["kueue.x-k8s.io/job-owner-name"] = format!("train-{number}").into();
        metadata["name"] = name(number).into();
        metadata["uid"] = format!("00000000-0000-4000-8000-{number:012}").into();
        metadata["resourceVersion"] = "".into();
        workload
    };
    for numbers in Vec::from_iter(2..count).chunks(100) {
        let copies = Vec::from_iter(numbers.iter().map(copy));
        cluster.store("kueue.x-k8s.io/workloads", &copies)?;
        // Version 0 asks the API server's cache, which must keep up, or every list waits for it.
        let last = copies.last().map(Object::name).unwrap_or_default();
        let path = format!("/apis/kueue.x-k8s.io/v1beta2/namespaces/default/workloads/{last}?resourceVersion=0");
        eventually("the API server has them", || cluster.get_text(&path).map(|_| true))?;
    }
    Ok(())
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

/// The most memory that any of the plans took, in bytes.
pub fn peak_memory(rows: &[Row]) -> Option<f64> {
    rows.iter().flat_map(|row| &row.plans).map(|plan| plan.memory).max_by(f64::total_cmp)
}

fn cells(row: &Row) -> Vec<String> {
    let figure = |of: fn(&Timing) -> f64| median(&row.plans, of).unwrap_or_default();
    vec![
        row.change.to_owned(),
        row.named.to_string(),
        format!("{:.2}", figure(|plan| plan.seconds)),
        row.plans.len().to_string(),
        format!("{:.2}", figure(|plan| plan.provider_cpu)),
        format!("{:.0}", figure(|plan| plan.memory / 1e6)),
    ]
}

pub fn print(options: &Options, rows: &[Row]) {
    if !rows.is_empty() {
        println!("\n## One cluster with {} Workloads\n", options.workloads);
        let header = ["plan of", "jobs named", "seconds", "runs", "CPU s: provider", "provider memory, MB"];
        report::table(&header, rows.iter().map(cells));
    }
}
