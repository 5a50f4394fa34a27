//! Harm that depends on the order of a run or on a preemption under way, and changes that only look like it.

use acceptance::prelude::*;

use super::{Fleet, NONE, Story, flavor, job, queue};
use crate::common::job::{self as jobs, GPU, NAME_IMAGE};
use crate::common::sighting::{Sighting, at_rest, stopped_since};
use crate::common::{self, ask_for_report};
use crate::common::{KUEUE, kueue};

const FAIR: &str = "integrations: {frameworks: [batch/job]}
fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]}";
const RECLAIMS: &str = "preemption = { reclaim_within_cohort = \"Any\" }";

pub fn plans_tell_close_calls_from_false_alarms(lab: &Lab) -> Result<()> {
    let tf = lab.terraform(&kueue("config = file(\"config.yaml\")"))?;
    tf.write("config.yaml", FAIR)?;
    ask_for_report(&tf);
    lab["worker1"].create_namespace("ml")?;
    tf.apply()?;
    // `remove` looks for JobSets too.
    lab["worker1"].install_crd("jobset.x-k8s.io/v1alpha2", "JobSet")?;
    crate::running_jobs::remember_kinds(lab)?;
    let fleet = Fleet { lab, tf };
    let stories: [(&str, Story); 4] = [
        ("a hold in the same run", a_hold_in_the_same_run_protects_no_job),
        ("borrowed quota", quota_that_a_sibling_borrows_cannot_move_to_another_flavor),
        ("unread Workloads", a_busy_flavor_is_not_renamed_by_one_who_cannot_see_its_jobs),
        ("a preemption under way", only_a_weight_that_changes_the_order_costs_a_second_victim),
    ];
    let mut faults = Vec::new();
    for (name, story) in stories {
        faults.extend(story(&fleet).err().map(|error| format!("{name}: {error:#}")));
        jobs::remove(lab, |_| true)?;
        at_rest(fleet.lab)?;
    }
    ensure!(faults.is_empty(), "{}", faults.join("\n\n"));
    Ok(())
}

/// It is made once as three resources, of which the hold is never applied, and planned once as a single resource.
fn a_hold_in_the_same_run_protects_no_job(fleet: &Fleet<'_>) -> Result<()> {
    let queues = |moved: u32| {
        let shared = format!("cohort = \"all\"\n{RECLAIMS}");
        let taking = queue("b", &[("h100", 4 + moved)], "", &shared);
        let hold = if moved > 0 { "stop_policy = \"Hold\"\n  namespace" } else { "namespace" };
        flavor("h100") + &queue("a", &[("h100", 4 - moved)], "", &shared) + &taking.replace("namespace", hold)
    };
    fleet.apply(&queues(0))?;
    fleet.start("worker1", [job("giver", "a", 4), job("full", "b", 4)])?;
    fleet.enqueue("worker1", job("taker", "b", 4))?;
    let started = Sighting::take(fleet.lab)?;
    fleet.tf.set_provider("disruption", json!({ "max_stopped": 0 }))?;
    fleet.refused(&queues(4), &["max_stopped", "ml/Job giver"])?;
    fleet.tf.set_provider("disruption", Value::Null)?;
    fleet.tf.apply_with(&["-target=kueue_cluster_queue.a", "-target=kueue_cluster_queue.b"])?;
    ensure!(stopped_since(fleet.lab, &started, &["giver", "full"])? == ["giver"], "Kueue did not reclaim");
    jobs::remove(fleet.lab, |_| true)?;
    at_rest(fleet.lab)?;

    let bundle = |moved: u32| {
        let reclaims = json!({ "reclaimWithinCohort": "Any" });
        let spec = |gpus| json!({ "cohortName": "both", "preemption": reclaims, "resourceGroups": groups(gpus) });
        let hold = if moved > 0 { "Hold" } else { "None" };
        manifests(&[queue_pair("c", spec(4 - moved), "None"), queue_pair("d", spec(4 + moved), hold)].concat())
    };
    fleet.apply(&bundle(0))?;
    fleet.start("worker1", [job("giver", "c", 4), job("full", "d", 4)])?;
    fleet.enqueue("worker1", job("taker", "d", 4))?;
    let plan = fleet.plan(&bundle(4), &[("at_risk", "giver"), ("stranded", "taker")])?;
    plan.expect_warning(&["until LocalQueue ml/d has changed too"])
}

fn quota_that_a_sibling_borrows_cannot_move_to_another_flavor(fleet: &Fleet<'_>) -> Result<()> {
    let queues = |moved: u32| {
        let cohort = "cohort = \"all\"";
        let lender = queue("lender", &[("hopper", moved), ("h100", 8 - moved)], "", cohort);
        flavor("h100") + &flavor("hopper") + &lender + &queue("borrower", &[("h100", 4)], "", cohort)
    };
    fleet.apply(&queues(0))?;
    fleet.start("worker1", [job("wide", "borrower", 8)])?;
    fleet.enqueue("worker1", job("late", "lender", 8))?;
    fleet.refused(&queues(8), &["ml/Job wide", "At most 4 nvidia.com/gpu can move"])?;

    fleet.tf.set_provider("disruption", json!({ "allow_lost": true }))?;
    fleet.plan(&queues(8), &[("lost", "wide")])?.apply()?;
    fleet.tf.set_provider("disruption", Value::Null)?;
    fleet.wait_until_running("late")?;
    ensure!(fleet.running(&["wide", "late"])?.len() == 2, "Kueue did not admit 16 GPUs on 12");
    Ok(())
}

fn a_busy_flavor_is_not_renamed_by_one_who_cannot_see_its_jobs(fleet: &Fleet<'_>) -> Result<()> {
    let (worker, queues) = (&fleet.lab["worker1"], flavor("h100") + &queue("seen", &[("h100", 4)], "", ""));
    fleet.apply(&queues)?;
    fleet.start("worker1", [job("busy", "seen", 4)])?;
    let kinds = "clusterqueues localqueues cohorts resourceflavors topologies admissionchecks workloadpriorityclasses \
                 multikueueconfigs multikueueclusters";
    let groups =
        " apps rbac.authorization.k8s.io apiextensions.k8s.io admissionregistration.k8s.io apiregistration.k8s.io";
    let reader = worker.limited_user(json!([
        { "apiGroups": Vec::from_iter(groups.split(' ')), "resources": ["*"], "verbs": ["get", "list"] },
        { "apiGroups": ["kueue.x-k8s.io"], "resources": Vec::from_iter(kinds.split(' ')), "verbs": ["get", "list"] },
    ]))?;
    fleet.tf.connect("worker1", &reader)?;
    let renamed = flavor("hopper") + &queue("seen", &[("hopper", 4)], "", "");
    let outcome = fleet.refused(&renamed, &["A change of this kind can lose jobs", "worker1"]);
    fleet.tf.add_cluster(worker).and(outcome)
}

/// The jobs are bare Workloads, which nobody stops, so that the first victim is still stopping when the change comes.
fn only_a_weight_that_changes_the_order_costs_a_second_victim(fleet: &Fleet<'_>) -> Result<()> {
    let queues = |of_e: u32, of_cohorts: u32, class: &str| {
        let weight = |weight: u32| json!({ "weight": weight.to_string() });
        let borrower = |own| json!({ "cohortName": "left", "fairSharing": weight(own), "resourceGroups": groups(0) });
        let reclaims = json!({ "reclaimWithinCohort": "Any" });
        let owner = json!({ "cohortName": "right", "preemption": reclaims, "resourceGroups": groups(4) });
        let side = json!({ "parentName": "root", "fairSharing": weight(of_cohorts) });
        let mut objects = [
            queue_pair("e", borrower(of_e), "None"),
            queue_pair("f", borrower(1), "None"),
            queue_pair("g", owner, "None"),
        ]
        .concat();
        objects.extend([
            json!({ "kind": "Cohort", "metadata": { "name": "left" }, "spec": side }),
            json!({ "kind": "Cohort", "metadata": { "name": "right" }, "spec": side }),
            json!({ "kind": "Cohort", "metadata": { "name": "root" }, "spec": { "resourceGroups": groups(16) } }),
            json!({ "kind": "WorkloadPriorityClass", "metadata": { "name": class }, "value": 0 }),
        ]);
        manifests(&objects)
    };
    let (worker, holders) = (&fleet.lab["worker1"], ["e1", "e2", "f1", "f2", "e3"]);
    let evicted = || {
        let now = at_rest(fleet.lab)?;
        anyhow::Ok(Vec::from_iter(holders.into_iter().filter(|name| now.of(name).workload().is("Evicted"))))
    };
    fleet.apply(&queues(1, 1, "usual"))?;
    for name in holders {
        worker.apply(&bare_workload(name))?;
        worker.wait_for("Workload", &format!("ml/{name}"), "Admitted")?;
    }
    ensure!(evicted()? == NONE, "a job was evicted with no rival");
    worker.apply(&bare_workload("g1"))?;
    let first = evicted()?;
    ensure!(first.len() == 1, "{first:?} were evicted");

    fleet.plan(&queues(1, 2, "renamed"), &[])?.apply()?;
    ensure!(evicted()? == first, "weights in the same proportion cost a job");
    fleet.propose(&queues(4, 2, "renamed"))?;
    let (plan, named) = (fleet.tf.plan()?, fleet.named()?);
    plan.apply()?;
    let more: Vec<_> = evicted()?.into_iter().filter(|name| !first.contains(name)).collect();
    let is_named = |name: &&str| named.contains(&("at_risk".to_owned(), (*name).to_owned()));
    ensure!(more.len() == 1 && more.iter().all(is_named), "{more:?} were evicted, and the plan named {named:?}");
    Ok(())
}

/// Of 4 GPUs, in the queue that is the first letter of its name.
fn bare_workload(name: &str) -> Value {
    let container =
        json!({ "name": "main", "image": format!("{NAME_IMAGE}{name}"), "resources": { "limits": { GPU: 4 } } });
    let class = json!({ "group": "kueue.x-k8s.io", "kind": "WorkloadPriorityClass", "name": "usual" });
    json!({
        "apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload", "metadata": { "namespace": "ml", "name": name },
        "spec": {
            "queueName": &name[..1], "priority": 0, "priorityClassRef": class,
            "podSets": [{ "name": "main", "template": { "spec": { "containers": [container] } } }],
        },
    })
}

fn groups(gpus: u32) -> Value {
    json!([{ "coveredResources": [GPU], "flavors": [{ "name": "h100", "resources": [{ "name": GPU, "nominalQuota": gpus }] }] }])
}

/// A ClusterQueue, and a LocalQueue of the same name with this stop policy.
fn queue_pair(name: &str, mut spec: Value, stop_policy: &str) -> [Value; 2] {
    spec["namespaceSelector"] = json!({});
    let local = json!({ "clusterQueue": name, "stopPolicy": stop_policy });
    [
        json!({ "kind": "ClusterQueue", "metadata": { "name": name }, "spec": spec }),
        json!({ "kind": "LocalQueue", "metadata": { "namespace": "ml", "name": name }, "spec": local }),
    ]
}

/// The flavor, and one resource with these objects of Kueue's.
fn manifests(objects: &[Value]) -> String {
    let documents = objects.iter().cloned().map(|mut object| {
        object["apiVersion"] = json!("kueue.x-k8s.io/v1beta2");
        format!("---\n{object}\n")
    });
    flavor("h100") + &common::manifests("all", &documents.collect::<String>(), &format!("depends_on = [{KUEUE}]"))
}
