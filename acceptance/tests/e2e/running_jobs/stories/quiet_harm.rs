//! Changes that look harmless, and jobs of the less common kinds. Each story makes the change, to see Kueue do the harm.

use acceptance::prelude::*;

use super::{DISPATCHED, Fleet, ON_WORKER1, ONLY_JOBS, Story, flavor, job, queue};
use crate::common::job::{GPU, NAME_LABEL, QUEUE_LABEL};
use crate::common::sighting::{Sighting, at_rest, finish, stopped_since};
use crate::common::{KUEUE, NONE, manifests};

/// Each story starts from the Configuration that the one before it leaves.
pub const STORIES: [(&str, Story); 8] = [
    ("a LimitRange", a_limit_range_strands_the_jobs_that_get_its_default),
    ("a pod's priority", a_job_whose_priority_class_is_deleted_gets_no_pods),
    ("a topology's levels", a_topology_without_a_level_strands_the_job_that_names_it),
    ("an elastic job", an_elastic_job_preempts_for_what_it_lacks),
    ("concurrent admission", concurrent_admission_evicts_a_job_to_move_it),
    ("plain pods", a_plain_pod_is_lost_though_deployments_stay_managed),
    ("retention", a_retention_deletes_a_deactivated_job),
    ("a manager's settings", a_new_origin_loses_a_dispatched_job),
];

const WITH_PODS: &str =
    "integrations: {frameworks: [batch/job, pod, deployment]}\nfeatureGates: {ConcurrentAdmission: true}\n";
const WITH_DEPLOYMENTS: &str = "integrations: {frameworks: [batch/job, deployment]}\n";

fn a_limit_range_strands_the_jobs_that_get_its_default(fleet: &Fleet<'_>) -> Result<()> {
    let queues = flavor("h100") + &queue("ranged", &[("h100", 4)], ON_WORKER1, "");
    fleet.apply(&queues)?;
    fleet.start("worker1", [job("first", "ranged", 4)])?;
    fleet.enqueue("worker1", job("second", "ranged", 4))?;

    let range = json!({
        "apiVersion": "v1", "kind": "LimitRange", "metadata": { "namespace": "ml", "name": "defaults" },
        "spec": { "limits": [{ "type": "Container", "default": { "cpu": "1" } }] },
    });
    let ranged = queues.clone() + &manifests("range", &range.to_string(), "");
    fleet.plan(&ranged, &[("stranded", "second")])?.apply()?;
    fleet.finish("first")?;
    assert_eq!(fleet.running(&["second"])?, NONE);
    fleet.plan(&queues, &[])?.apply()?;
    fleet.wait_until_running("second").map(drop)
}

fn a_job_whose_priority_class_is_deleted_gets_no_pods(fleet: &Fleet<'_>) -> Result<()> {
    let queues = flavor("h100") + &queue("classed", &[("h100", 4)], ON_WORKER1, "");
    let class = format!(
        "resource \"kueue_priority_class\" \"urgent\" {{\nname = \"urgent\"\nvalue = 9\ndepends_on = [{KUEUE}]\n}}\n"
    );
    fleet.apply(&(queues.clone() + &class))?;
    fleet.start("worker1", [job("first", "classed", 4)])?;
    fleet.submit(
        "second",
        "classed",
        json!({ "spec": { "template": { "spec": { "priorityClassName": "urgent" } } } }),
    )?;

    fleet.plan(&queues, &[("stranded", "second")])?.apply()?;
    fleet.finish("first")?;
    eventually("it is admitted", || Ok(Sighting::take(fleet.lab)?.of("second").workload().is("Admitted")))?;
    assert_eq!(fleet.running(&["second"])?, NONE);
    Ok(())
}

fn a_topology_without_a_level_strands_the_job_that_names_it(fleet: &Fleet<'_>) -> Result<()> {
    let placed = |name: &str, levels: &str| {
        format!(
            r#"resource "kueue_topology" "{name}" {{
  name       = "{name}"
  levels     = {levels}
  depends_on = [{KUEUE}]
}}
resource "kueue_resource_flavor" "{name}" {{
  name          = "{name}"
  node_labels   = {{ pool = "{name}" }}
  topology_name = kueue_topology.{name}.name
}}
"#
        )
    };
    let on = |name| {
        placed("racks", r#"["block", "rack"]"#)
            + &placed("blocks", r#"["block"]"#)
            + &queue("placed", &[(name, 4)], ON_WORKER1, "")
    };
    fleet.apply(&on("racks"))?;
    let annotations = json!({ "kueue.x-k8s.io/podset-required-topology": "rack" });
    fleet.submit(
        "racked",
        "placed",
        json!({ "spec": { "template": { "metadata": { "annotations": annotations } } } }),
    )?;

    fleet.plan(&on("blocks"), &[("stranded", "racked")])?.apply()?;
    eventually("Kueue misses the level", || {
        Ok(Sighting::take(fleet.lab)?.of("racked").describe().contains("requested level"))
    })
}

fn an_elastic_job_preempts_for_what_it_lacks(fleet: &Fleet<'_>) -> Result<()> {
    let preempting = |policy: &str| {
        let class = "resource \"kueue_priority_class\" \"high\" {\nname = \"high\"\nvalue = 9\n}\n";
        let preemption = format!("preemption = {{ within_cluster_queue = {} }}", hcl(policy));
        flavor("h100") + class + &queue("stretchy", &[("h100", 8)], ON_WORKER1, &preemption)
    };
    fleet.apply(&preempting("Never"))?;
    fleet.start("worker1", [job("low", "stretchy", 4)])?;
    let (annotations, labels) =
        (json!({ "kueue.x-k8s.io/elastic-job": "true" }), json!({ "kueue.x-k8s.io/priority-class": "high" }));
    let metadata = json!({ "annotations": annotations, "labels": labels });
    fleet.submit("elastic", "stretchy", json!({ "metadata": metadata, "spec": { "completions": 9 } }))?;
    fleet.wait_until_running("elastic")?;
    fleet.lab["worker1"].patch("Job", "ml/elastic", json!({ "spec": { "parallelism": 2 } }))?;
    let started = at_rest(fleet.lab)?;

    fleet.plan(&preempting("LowerPriority"), &[("at_risk", "low")])?.apply()?;
    assert_eq!(stopped_since(fleet.lab, &started, &["elastic", "low"])?, ["low"]);
    Ok(())
}

fn concurrent_admission_evicts_a_job_to_move_it(fleet: &Fleet<'_>) -> Result<()> {
    let listing = |flavors: &[(&str, u32)]| {
        let policy = r#"concurrent_admission_policy = { migration = { mode = "TryPreferredFlavors" } }"#;
        flavor("h100") + &flavor("best") + &queue("choosy", flavors, ON_WORKER1, policy)
    };
    fleet.tf.write("config.yaml", WITH_PODS)?;
    fleet.apply(&listing(&[("h100", 4)]))?;
    fleet.submit("mover", "choosy", json!({}))?;

    for flavors in [&[("best", 4), ("h100", 4)][..], &[("h100", 4)]] {
        eventually("it runs", || Ok(Sighting::take(fleet.lab)?.of("mover").runs()))?;
        let started = at_rest(fleet.lab)?;
        let plan = fleet.plan(&listing(flavors), &[("stopped", "mover")])?;
        plan.expect_warning(&["1 running job will be stopped", "4 nvidia.com/gpu"])?;
        plan.apply()?;
        eventually("it is stopped", || {
            Ok(Sighting::take(fleet.lab)?.of("mover").was_stopped_since(started.of("mover")))
        })?;
    }
    Ok(())
}

fn a_plain_pod_is_lost_though_deployments_stay_managed(fleet: &Fleet<'_>) -> Result<()> {
    let (queues, worker) = (flavor("h100") + &queue("bare", &[("h100", 8)], ON_WORKER1, ""), &fleet.lab["worker1"]);
    fleet.apply(&queues)?;
    let metadata =
        |name| json!({ "namespace": "ml", "name": name, "labels": { QUEUE_LABEL: "bare", NAME_LABEL: name } });
    worker.apply(&json!({ "apiVersion": "v1", "kind": "Pod", "metadata": metadata("plain"), "spec": pod("Never") }))?;
    let labels = json!({ "app": "served" });
    let spec = json!({ "selector": { "matchLabels": labels }, "template": { "metadata": { "labels": labels }, "spec": pod("Always") } });
    worker.apply(
        &json!({ "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata("served"), "spec": spec }),
    )?;
    let count = |state| Result::<_>::Ok(worker.list("Workload")?.iter().filter(|workload| workload.is(state)).count());
    eventually("both run", || Ok(count("PodsReady")? == 2))?;

    fleet.tf.write("config.yaml", WITH_DEPLOYMENTS)?;
    fleet.lose(&queues, "plain", "stops managing pod")?;
    finish(fleet.lab, |name| name == "plain")?;
    worker.delete("Deployment", "ml/served")?;
    eventually("only the plain pod holds quota", || Ok(count("Admitted")? - count("Finished")? == 1))?;
    at_rest(fleet.lab)?;
    assert_eq!(count("Admitted")? - count("Finished")?, 1, "Kueue never sees the pod end");

    // Workloads of pods bear no label of the lab's, so `job::remove` would leave them.
    for kind in ["Pod", "Workload"] {
        for object in worker.list_in(kind, "ml")? {
            let _ = worker.patch(kind, &object.id(), json!({ "metadata": { "finalizers": null } }));
            let _ = worker.delete(kind, &object.id());
        }
    }
    Ok(())
}

fn a_retention_deletes_a_deactivated_job(fleet: &Fleet<'_>) -> Result<()> {
    let queues = flavor("h100") + &queue("timed", &[("h100", 4)], ON_WORKER1, "");
    fleet.apply(&queues)?;
    fleet.submit(
        "overdue",
        "timed",
        json!({ "metadata": { "labels": { "kueue.x-k8s.io/max-exec-time-seconds": "1" } } }),
    )?;
    eventually("it is deactivated", || {
        Ok(Sighting::take(fleet.lab)?.of("overdue").workload()["spec"]["active"] == false)
    })?;

    let retention = "objectRetentionPolicies: {workloads: {afterDeactivatedByKueue: 1s}}";
    fleet.tf.write("config.yaml", format!("{ONLY_JOBS}{retention}"))?;
    fleet.lose(&queues, "overdue", "Kueue deletes these jobs")?;
    fleet.lab["worker1"].wait_until_gone("Job", "ml/overdue")
}

fn a_new_origin_loses_a_dispatched_job(fleet: &Fleet<'_>) -> Result<()> {
    let queues = flavor("h100") + &queue("sent", &[("h100", 4)], "workers = [\"worker1\"]", DISPATCHED);
    fleet.apply(&queues)?;
    fleet.start("manager", [job("far", "sent", 4)])?;
    fleet.tf.write("config.yaml", format!("{ONLY_JOBS}featureGates: {{MultiKueue: false}}"))?;
    fleet.refused(&queues, &["ml/Job far", "`MultiKueue` goes off"])?;

    fleet.tf.write("config.yaml", format!("{ONLY_JOBS}multiKueue: {{origin: other}}"))?;
    fleet.lose(&queues, "far", "`multiKueue.origin`")?;
    finish(fleet.lab, |name| name == "far")?;
    fleet.lab["worker1"].wait_for("Job", "ml/far", "Complete")?;
    assert!(!at_rest(fleet.lab)?.of("far").workload().is("Finished"), "the manager never sees it end");

    crate::common::job::remove(fleet.lab, |_| true)?;
    fleet.tf.write("config.yaml", ONLY_JOBS)?;
    fleet.plan(&queues, &[])?.apply().map(drop)
}

fn pod(restart_policy: &str) -> Value {
    let container = json!({ "name": "main", "image": "none", "resources": { "limits": { GPU: 4 } } });
    json!({ "restartPolicy": restart_policy, "containers": [container] })
}

impl Fleet<'_> {
    /// Submits to `worker1` a Job of 4 GPUs with this merge patch, and waits until it has a Workload.
    fn submit(&self, name: &str, queue: &str, patch: Value) -> Result<()> {
        let mut job = job(name, queue, 4).manifest();
        json_patch::merge(&mut job, &patch);
        self.lab["worker1"].apply(&job)?;
        eventually(&format!("{name} is in line"), || Ok(!Sighting::take(self.lab)?.of(name).workload().is_null()))
    }

    /// The change must be refused for this job alone. It is then made all the same.
    fn lose(&self, queues: &str, job: &str, reason: &str) -> Result<()> {
        self.refused(queues, &["1 job would be lost", job, reason])?;
        self.tf.set_provider("disruption", json!({ "allow_lost": true }))?;
        self.plan(queues, &[("lost", job)])?.apply()?;
        self.tf.set_provider("disruption", Value::Null)
    }
}
