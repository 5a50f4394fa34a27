//! Taking a worker out of the fleet with `retire`.

use acceptance::prelude::*;

use super::{access, dispatch, finish, fleet, is_refused, running_pods};
use crate::common::*;

/// The manager loses the worker's share of its quota, which waiting jobs may hold.
const OVER_QUOTA: &str = "usage will be above the new quota";

/// Applies the retirement, which may give this one warning, and then removes the worker's entry.
fn retire_and_remove(lab: &Lab, tf: &Terraform, worker: &Cluster, plan: &Plan, warning: &str) -> Result<()> {
    let (name, token, audit) = (worker.name(), access(lab, worker.name())?, lab.mark()?);
    ask_for_report(tf);
    plan.apply()?.expect_no_warnings_but(&[warning])?;
    let report = report(tf)?;
    assert_eq!(report["outcomes"][name]["outcome"], "done", "{report}");

    let writes = audit.writes()?;
    let deleted = |cluster: &str, resource: &str, object: &str| {
        let all = writes.iter().filter(|it| it.verb == "delete" && it.cluster == cluster && it.resource == resource);
        let first = all.filter(|it| it.name.contains(object)).map(|it| it.received).min();
        first.with_context(|| format!("no {resource} {object} was deleted on {cluster}: {writes:#?}"))
    };
    let order = [
        deleted("manager", "multikueueclusters", name)?,
        deleted(name, "secrets", "worker-token")?,
        deleted(name, "clusterqueues", "main")?,
        deleted(name, "resourceflavors", "default")?,
        deleted(name, "deployments", "kueue")?,
        deleted(name, "deployments", "jobset")?,
    ];
    assert!(order.is_sorted(), "{writes:#?}");
    is_refused(&token)?;
    expect_uninstalled(worker)?;
    for kind in ["LocalQueue", "ClusterQueue", "ResourceFlavor"] {
        assert_eq!(worker.ids(kind)?, [""; 0], "{kind}");
    }
    assert!(!lab["manager"].has("Secret", &format!("kueue-system/multikueue-{name}"))?);
    let queue = lab["manager"].get("ClusterQueue", "main")?;
    let quota = queue.at("/spec/resourceGroups/0/flavors/0/resources/0/nominalQuota");
    assert_eq!(quota.to_string().trim_matches('"'), "8");

    tf.expect_empty_plan()?.expect_no_warnings()?;
    tf.remove_cluster(name)?;
    tf.expect_empty_plan()?.expect_no_warnings()
}

/// For a fleet on stand-ins, in which `worker2` has a token.
pub fn a_worker_retires_only_when_idle_and_loses_its_controllers_last(lab: &Lab, tf: &Terraform) -> Result<()> {
    let worker = &lab["worker2"];
    tf.set("worker2", "retire", true)?;
    let (saved, audit) = (tf.plan()?, lab.mark()?);
    worker.admit_workload("default/late", "main")?;
    saved.apply_fails(&["\"worker2\" cannot retire while it has 1 job", "default/late", "drain = true"])?;
    audit.expect_no_writes()?;
    worker.delete("Workload", "default/late")?;

    tf.set("manager", "paused", true)?;
    tf.plan_fails(&["\"worker2\" cannot retire while the manager is paused"])?;
    tf.unset("manager", "paused")?;

    let proxy = worker.proxy()?;
    proxy.refuse()?;
    tf.connect("worker2", proxy.access())?;
    tf.plan_fails(&["\"worker2\" cannot retire while its jobs cannot be read"])?;
    tf.connect("worker2", worker.access())?;

    // A run that ends after the installs leaves them there, and the next plan knows, even if it cannot look.
    tf.apply_with(&[&format!("-target={KUEUE}")])?;
    audit.expect_no_writes()?;
    tf.connect("worker2", proxy.access())?;
    let unseen = tf.plan_with(&[&format!("-target={KUEUE}")])?;
    mentions(unseen.found(KUEUE, "worker2"), &["unreachable"])?;
    assert_eq!(unseen.actions(KUEUE), ["update"]);
    tf.connect("worker2", worker.access())?;
    let plan = tf.plan()?;
    mentions(plan.found(KUEUE, "worker2"), &["drifted"])?;
    plan.expect_warning(&["still needs its controllers", "MultiKueueCluster worker2"])?;
    retire_and_remove(lab, tf, worker, &plan, "still needs its controllers")
}

pub fn a_busy_worker_is_drained_awaited_retired_and_removed(lab: &Lab) -> Result<()> {
    let tf = lab.terraform(&fleet("batch/job", ""))?;
    tf.apply()?;
    let leaves = dispatch(lab, "first")?;
    let name = leaves.name();
    tf.set(name, "retire", true)?;
    tf.plan_fails(&["cannot retire while it has 1 job", "default/JobSet first", "drain = true"])?;

    tf.unset(name, "retire")?;
    tf.set(name, "drain", true)?;
    tf.apply()?;
    let stays = dispatch(lab, "second")?;
    assert_eq!([stays.name() == name, dispatch(lab, "third")?.name() == name], [false; 2]);
    let pods = || anyhow::Ok([running_pods(stays, "second")?, running_pods(stays, "third")?]);
    let started = pods()?;
    // The other worker is full, so this job waits on both.
    lab["manager"].apply(&jobset("fourth", 4))?;
    eventually("the drained worker has a copy", || Ok(leaves.ids("Workload")?.iter().any(|id| id.contains("fourth"))))?;
    let plan = tf.expect_empty_plan()?;
    assert_eq!(plan.warnings().matches("has `drain`, and runs 1 job").count(), 1, "{}", plan.warnings());

    let wait = |timeout: &str| lab.ask(&format!("wait --worker {name} --idle --interval 1s --timeout {timeout}"));
    wait("0")?.exited(1)?;
    std::thread::scope(|scope| {
        let waited = scope.spawn(|| wait("5m"));
        finish(lab, leaves, "first")?;
        waited.join().map_err(|_| anyhow::anyhow!("the wait panicked"))??.exited(0)
    })?;

    tf.set(name, "retire", true)?;
    tf.set_provider("disruption", json!({ "max_stopped": 0 }))?;
    let plan = tf.plan()?;
    plan.expect_no_warnings_but(&[OVER_QUOTA])?;
    retire_and_remove(lab, &tf, leaves, &plan, OVER_QUOTA)?;
    assert_eq!(pods()?, started, "the other worker's jobs ran on");
    finish(lab, stays, "second")?;
    eventually("the job that waited runs", || Ok(running_pods(stays, "fourth")?.len() == 4))?;
    ["third", "fourth"].into_iter().try_for_each(|job| finish(lab, stays, job))
}
