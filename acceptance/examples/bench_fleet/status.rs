//! The command `status` on three real API servers with many Workloads, beside `kubectl get` of those Workloads.

use acceptance::prelude::*;
use acceptance::tools::Tool;

use crate::meter::{Timing, at_once, median, repeat};
use crate::{Options, report, workloads};

const STATUS: &str = "status -o json --worker worker1 --worker worker2 --worker worker3 --request-timeout 2m";

/// The goals: this many times faster than `kubectl`, in fewer megabytes than this.
const TIMES_FASTER: f64 = 2.0;
const MEGABYTES: f64 = 100.0;

pub fn run(options: &Options) -> Result<()> {
    let (lab, count) = (Lab::start(Needs::workers(3).upstream().stand_ins().much_memory())?, options.status_workloads);
    workloads::prepare(&lab, &lab.terraform("")?, count)?;
    let get = |cluster: &Cluster| {
        let mut command = lab.files().command(Tool::Kubectl.path()?);
        command.env("KUBECONFIG", cluster.kubeconfig()).args(["get", "workloads", "--all-namespaces", "--no-headers"]);
        Ok(command)
    };
    let kubectl = repeat(options, |_| {
        let timing = at_once(&lab, lab.clusters().map(get).collect::<Result<_>>()?)?;
        ensure!(timing.output.lines().count() == 3 * count, "kubectl did not list them all");
        Ok(timing)
    })?;
    let status = |_| {
        let timing = at_once(&lab, vec![lab.question(STATUS)?])?;
        let answer: Value = serde_json::from_str(&timing.output)?;
        let jobs = answer.items("/clusters").iter().flat_map(|one| [&one["running"], &one["waiting"]]);
        let jobs: u64 = jobs.filter_map(Value::as_u64).sum();
        ensure!(
            answer["complete"] == true && jobs == 3 * count as u64,
            "it counts {jobs} jobs: {}",
            answer["problems"]
        );
        Ok(timing)
    };
    let from_statuses = repeat(options, status)?;
    for cluster in lab.clusters() {
        cluster.patch("LocalQueue", "default/busy", json!({ "spec": { "stopPolicy": "Hold" } }))?;
    }
    let from_workloads = repeat(options, status)?;

    let seconds = |runs: &[Timing]| median(runs, |run| run.seconds).unwrap_or_default();
    let row = |what: &str, runs: &[Timing], has_goal: bool| {
        let (faster, memory) =
            (seconds(&kubectl) / seconds(runs), runs.iter().map(|run| run.memory / 1e6).fold(0.0, f64::max));
        let result = if faster >= TIMES_FASTER && memory < MEGABYTES { "met" } else { "missed" };
        vec![
            what.to_owned(),
            format!("{:.2}", seconds(runs)),
            runs.len().to_string(),
            format!("{faster:.1}"),
            format!("{memory:.0}"),
            if has_goal { result } else { "" }.to_owned(),
        ]
    };
    println!("\n## Three clusters with {count} Workloads each\n");
    let goal = format!("{TIMES_FASTER} times faster, under {MEGABYTES} MB");
    let rows = [
        row("`kubectl get workloads`, on all at once", &kubectl, false),
        row("`status`", &from_statuses, true),
        row("`status`, with the jobs' LocalQueue held, so that it lists them", &from_workloads, true),
    ];
    report::table(&["command", "seconds", "runs", "times faster", "peak memory, MB", &goal], rows);
    Ok(())
}
