//! What a plan says of jobs, and what `disruption` refuses. The Workloads' statuses are written as Kueue writes them.

mod hard_lists;
mod not_known;

use acceptance::json::now;
use acceptance::prelude::*;

use crate::common::job::GPU;
use crate::common::*;

/// In every pod, and never in the output.
const POD_SECRET: &str = "do-not-show-this";

pub fn tests() -> Vec<Test> {
    vec![
        Test::new(plans_name_the_jobs_and_limits_refuse, Needs::fleet(3).stand_ins().small_release().audit()),
        Test::new(only_the_workloads_within_reach_are_read, Needs::one().upstream().stand_ins().audit()),
        Test::new(not_known::the_effect_of_every_real_file_is_known, Needs::one().corpus().stand_ins().small_release()),
    ]
}

/// Two queues of one cohort. `research` is planned first, and `prod` reclaims.
fn queues(after: &str, attributes: &str) -> String {
    format!(
        r#"
resource "kueue_resource_flavor" "this" {{
  name       = "h100"
  depends_on = [{after}]
}}
resource "kueue_cluster_queue" "research" {{
  name            = "research"
  cohort          = "all"
  resource_groups = [{{ flavors = [{{ name = {FLAVOR}.name, quota = {{ "{GPU}" = 16 }} }}] }}]
  # policy
  {attributes}
}}
resource "kueue_cluster_queue" "prod" {{
  name            = "prod"
  cohort          = kueue_cluster_queue.research.cohort
  preemption      = {{ reclaim_within_cohort = "Any" }}
  resource_groups = [{{ flavors = [{{ name = {FLAVOR}.name, quota = {{ "{GPU}" = 8 }} }}] }}]
  {attributes}
}}
resource "kueue_local_queue" "research" {{
  name          = "research"
  namespace     = "default"
  cluster_queue = kueue_cluster_queue.research.name
}}
resource "kueue_local_queue" "prod" {{
  name          = "prod"
  namespace     = "default"
  cluster_queue = kueue_cluster_queue.prod.name
}}
"#
    )
}

struct Job<'a> {
    name: &'a str,
    queue: &'a str,
    gpus: u32,
}

impl Job<'_> {
    fn id(&self) -> String {
        format!("default/jobset-{}-0a1b2", self.name)
    }

    fn submit(&self, cluster: &Cluster, labels: Value) -> Result<()> {
        // With no such JobSet behind it, the garbage collector would delete a Workload that named its owner by reference.
        let annotations = json!({
            "kueue.x-k8s.io/job-owner-gvk": "jobset.x-k8s.io/v1alpha2, Kind=JobSet",
            "kueue.x-k8s.io/job-owner-name": self.name,
        });
        let container = json!({
            "name": "main", "image": "none", "args": [POD_SECRET], "env": [{ "name": "TOKEN", "value": POD_SECRET }],
            "resources": { "limits": { GPU: "1" } },
        });
        let pod_set =
            json!({ "name": "main", "count": self.gpus, "template": { "spec": { "containers": [container] } } });
        let name = format!("jobset-{}-0a1b2", self.name);
        let workload = json!({
            "apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload",
            "metadata": { "namespace": "default", "name": name, "labels": labels, "annotations": annotations },
            "spec": { "queueName": self.queue, "podSets": [pod_set] },
        });
        cluster.apply(&workload).map(drop)
    }

    fn admit(&self, cluster: &Cluster, mut status: Value) -> Result<()> {
        let condition = |kind| json!({ "type": kind, "status": "True", "reason": kind, "message": "", "lastTransitionTime": now() });
        let assignment = json!({
            "name": "main", "count": self.gpus, "flavors": { GPU: "h100" }, "resourceUsage": { GPU: self.gpus.to_string() },
        });
        let admitted = || anyhow::Ok(cluster.get("ClusterQueue", self.queue)?.at("/status/admittedWorkloads").as_u64());
        let before = admitted()?;
        status["admission"] = json!({ "clusterQueue": self.queue, "podSetAssignments": [assignment] });
        status["conditions"] = json!(["QuotaReserved", "Admitted"].map(condition));
        cluster.patch_status("Workload", &self.id(), status)?;
        eventually("the queue counts the workload", || Ok(admitted()? > before))
    }

    fn run(&self, cluster: &Cluster) -> Result<()> {
        self.submit(cluster, json!({}))?;
        self.admit(cluster, json!({}))
    }

    fn dispatch(&self, lab: &Lab, worker: &str) -> Result<()> {
        let check = json!({ "name": "multikueue", "state": "Ready", "message": "", "lastTransitionTime": now() });
        self.submit(&lab["manager"], json!({}))?;
        self.admit(&lab["manager"], json!({ "clusterName": worker, "admissionChecks": [check] }))?;
        self.submit(&lab[worker], json!({ "kueue.x-k8s.io/multikueue-origin": "multikueue" }))?;
        self.admit(&lab[worker], json!({}))
    }
}

const RESEARCH_QUOTA: &str = "\"nvidia.com/gpu\" = 16";
const PROD_QUOTA: &str = "\"nvidia.com/gpu\" = 8";
const DRAIN: (&str, &str) = ("# policy", "stop_policy = \"HoldAndDrain\"");

/// Runs a check with some texts of `main.tf` replaced.
fn edited<T>(tf: &Terraform, edits: &[(&str, &str)], check: impl FnOnce() -> Result<T>) -> Result<T> {
    let main = tf.read("main.tf")?;
    edits.iter().try_for_each(|(from, to)| tf.replace("main.tf", from, to))?;
    let outcome = check()?;
    tf.main(&main)?;
    Ok(outcome)
}

fn plans_name_the_jobs_and_limits_refuse(lab: &Lab) -> Result<()> {
    let wiring = format!("resource \"kueue_multikueue\" \"this\" {{\n  depends_on = [{KUEUE}]\n}}\n");
    let queues = queues(KUEUE, "multikueue = kueue_multikueue.this.checks[\"multikueue\"]");
    let tf = lab.terraform(&(installs("# settings") + &wiring + &queues))?;
    tf.remove_cluster("worker3")?;
    let (first, in_vain) = (tf.apply()?, ["A job can preempt on one worker and run on another (prod)"]);
    first.expect_warning(&in_vain).and(first.expect_no_warnings_but(&in_vain))?;
    Job { name: "llama-70b", queue: "research", gpus: 16 }.dispatch(lab, "worker1")?;

    a_limit_holds_at_plan_and_again_before_the_write(lab, &tf)?;
    let audit = lab.mark()?;
    tf.expect_empty_plan()?.expect_no_warnings()?;
    assert!(audit.requests()?.iter().all(|request| request.resource != "workloads"));
    edited(&tf, &[(RESEARCH_QUOTA, "\"nvidia.com/gpu\" = 32")], || tf.plan())?.expect_no_warnings()?;

    changes_of_one_run_add_up(lab, &tf)?;
    drift_repairs_and_drain_count(lab, &tf)?;
    a_lost_job_is_refused_with_the_safe_way(&tf)?;
    let restart = edited(&tf, &[("# settings", &burst(700))], || tf.plan())?;
    restart.expect_warning(&["Kueue will restart on 3 clusters", "1. worker1 2. worker2 3. manager"])?;
    not_known::a_change_that_is_not_known_says_so(lab, &tf)?;
    unreadable_workloads_are_no_pass(lab, &tf)?;
    a_busy_workers_name_stays_with_its_cluster(lab, &tf)?;
    a_worker_that_nobody_reaches_may_leave(lab, &tf)
}

fn a_limit_holds_at_plan_and_again_before_the_write(lab: &Lab, tf: &Terraform) -> Result<()> {
    tf.set_provider("disruption", json!({ "max_stopped": 1 }))?;
    edited(tf, &[DRAIN], || {
        let plan = tf.plan()?;
        let line = "worker1 default/JobSet llama-70b 16 nvidia.com/gpu running for";
        plan.expect_warning(&[
            "ClusterQueue research: 1 running job will be stopped",
            line,
            "`Hold` lets them finish",
        ])?;
        assert!(!plan.output().contains(POD_SECRET));

        Job { name: "eval-412", queue: "research", gpus: 8 }.dispatch(lab, "worker2")?;
        let audit = lab.mark()?;
        let refusal =
            ["2 running jobs would be stopped", "worker2 default/JobSet eval-412", "`disruption.max_stopped` is 1"];
        plan.apply_fails(&refusal)?;
        audit.expect_no_writes()?;
        tf.plan_fails(&refusal)
    })?;
    tf.set_provider("disruption", Value::Null)
}

fn changes_of_one_run_add_up(lab: &Lab, tf: &Terraform) -> Result<()> {
    let (worker, urgent) = (&lab["worker1"], Job { name: "urgent", queue: "prod", gpus: 12 });
    urgent.submit(worker, json!({}))?;
    let (cut, raise) = ((RESEARCH_QUOTA, "\"nvidia.com/gpu\" = 12"), (PROD_QUOTA, "\"nvidia.com/gpu\" = 12"));

    // Neither change lets `urgent` preempt by itself.
    let alone = edited(tf, &[cut], || tf.plan())?;
    alone.expect_warning(&["ClusterQueue research: usage will be above the new quota", "16 in use quota 16 -> 12"])?;
    assert!(!alone.warnings().contains("at risk"), "{}", alone.warnings());
    edited(tf, &[raise], || tf.plan())?.expect_no_warnings()?;
    let both = edited(tf, &[cut, raise], || tf.plan())?;
    both.expect_warning(&["1 running job is at risk", "llama-70b", "waits in ClusterQueue prod"])?;

    // A hold that is planned first protects nobody, since its apply may fail.
    let hold = ("cluster_queue = kueue_cluster_queue.prod.name", "cluster_queue = \"prod\"\nstop_policy = \"Hold\"");
    let held = edited(tf, &[cut, raise, hold, ("# policy", "depends_on = [kueue_local_queue.prod]")], || tf.plan())?;
    held.expect_warning(&["1 running job is at risk", "llama-70b", "until LocalQueue default/prod has changed too"])?;
    worker.delete("Workload", &urgent.id())
}

fn drift_repairs_and_drain_count(lab: &Lab, tf: &Terraform) -> Result<()> {
    let (worker, large) = (&lab["worker1"], Job { name: "large", queue: "research", gpus: 32 });
    let mut groups = worker.get("ClusterQueue", "research")?.at("/spec/resourceGroups").clone();
    groups[0]["flavors"][0]["resources"][0]["nominalQuota"] = json!("32");
    worker.patch("ClusterQueue", "research", json!({ "spec": { "resourceGroups": groups } }))?;
    large.submit(worker, json!({}))?;
    let repair = tf.plan()?;
    repair.expect_warning(&["ClusterQueue research: 1 waiting job will be stranded", "JobSet large", "than the 24"])?;
    repair.apply()?;
    worker.delete("Workload", &large.id())?;

    let local = Job { name: "local", queue: "research", gpus: 12 };
    local.submit(worker, json!({}))?;
    tf.set("worker1", "drain", true)?;
    tf.plan()?.expect_warning(&["1 waiting job will be stranded", "worker1 default/JobSet local", "`drain`"])?;
    tf.unset("worker1", "drain")?;
    worker.delete("Workload", &local.id())
}

fn a_lost_job_is_refused_with_the_safe_way(tf: &Terraform) -> Result<()> {
    let jobs = ["2 jobs would be lost", "llama-70b", "eval-412", "allow_lost"];
    let rename = edited(tf, &[("\"h100\"", "\"h100-v2\"")], || tf.plan_fails(&jobs))?;
    mentions(&rename.errors(), &["ClusterQueue research", "To replace a flavor, keep h100"])?;
    let rename = edited(tf, &[("name            = \"research\"", "name = \"science\"")], || tf.plan_fails(&jobs))?;
    mentions(&rename.errors(), &["ClusterQueue science does not count", "To rename a queue"])?;
    let no_jobset = ("jobset = kueue_jobset_install.this.version", "");
    let retire = edited(tf, &[no_jobset], || tf.plan_fails(&jobs))?;
    mentions(&retire.errors(), &["stops managing jobset.x-k8s.io/jobset", "To retire a framework"])
}

fn unreadable_workloads_are_no_pass(lab: &Lab, tf: &Terraform) -> Result<()> {
    let kinds = "clusterqueues localqueues cohorts resourceflavors topologies admissionchecks workloadpriorityclasses \
                 multikueueconfigs multikueueclusters";
    let groups = [
        "",
        "apps",
        "rbac.authorization.k8s.io",
        "apiextensions.k8s.io",
        "admissionregistration.k8s.io",
        "apiregistration.k8s.io",
    ];
    let reader = lab["worker1"].limited_user(json!([
        { "apiGroups": groups, "resources": ["*"], "verbs": ["get", "list"] },
        { "apiGroups": ["kueue.x-k8s.io"], "resources": Vec::from_iter(kinds.split(' ')), "verbs": ["get", "list"] },
    ]))?;
    tf.connect("worker1", &reader)?;
    edited(tf, &[("\"h100\"", "\"h100-v2\"")], || tf.plan_fails(&["A change of this kind can lose jobs", "worker1"]))?;
    edited(tf, &[DRAIN], || {
        let unknown =
            ["ClusterQueue research: the effect on jobs is unknown", "worker1", "not permitted to list Workload"];
        tf.plan()?.expect_warning(&unknown)?;
        tf.set_provider("disruption", json!({ "max_stopped": 100 }))?;
        tf.plan_fails(&unknown)
    })?;
    tf.set_provider("disruption", Value::Null)?;

    let other = lab.terraform("resource \"kueue_resource_flavor\" \"other\" {\n  name = \"other\"\n}\n")?;
    let only_kueue = json!([{ "apiGroups": ["kueue.x-k8s.io"], "resources": ["*"], "verbs": ["get", "list"] }]);
    other.remove_cluster("worker3")?;
    other.connect("worker1", &lab["worker1"].limited_user(only_kueue)?)?;
    other.plan()?.expect_warning(&["The clusters could not be told apart", "`kube-system` on \"worker1\""])?;
    tf.add_cluster(&lab["worker1"])
}

fn a_busy_workers_name_stays_with_its_cluster(lab: &Lab, tf: &Terraform) -> Result<()> {
    tf.connect("worker1", lab["worker3"].access())?;
    tf.plan_fails(&["MultiKueueCluster worker1: 1 job would be lost", "llama-70b", "To replace a worker"])?;
    tf.add_cluster(&lab["worker1"])
}

fn a_worker_that_nobody_reaches_may_leave(lab: &Lab, tf: &Terraform) -> Result<()> {
    let manager = &lab["manager"];
    tf.remove_cluster("worker2")?;
    tf.plan_fails(&["1 job would be lost", "worker2 default/JobSet eval-412", "drain = true"])?;

    lab["worker2"].delete("ClusterRoleBinding", "kueue-multikueue-worker")?;
    manager.patch("Secret", "kueue-system/multikueue-worker2", json!({ "data": { "kubeconfig": "" } }))?;
    eventually("the manager loses the worker", || Ok(!manager.get("MultiKueueCluster", "worker2")?.is("Active")))?;
    tf.apply()?.expect_warning(&["1 job will be lost", "eval-412"])?;
    assert_eq!(manager.ids("MultiKueueCluster")?, ["worker1"]);
    Ok(())
}

fn only_the_workloads_within_reach_are_read(lab: &Lab) -> Result<()> {
    let apart = "
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: apart}, spec: {namespaceSelector: {}}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: apart, namespace: default}, spec: {clusterQueue: apart}}
";
    let bundle = manifests("apart", apart, &format!("depends_on = [{KUEUE}]"));
    let (cluster, tf) = (&lab["worker1"], lab.terraform(&(kueue("") + &queues(KUEUE, "") + &bundle))?);
    tf.apply()?;
    Job { name: "llama-70b", queue: "research", gpus: 16 }.run(cluster)?;
    Job { name: "by-yaml", queue: "apart", gpus: 1 }.run(cluster)?;
    let pending = |queue, count| cluster.patch_status("ClusterQueue", queue, json!({ "pendingWorkloads": count }));
    ["research", "prod", "apart"].into_iter().try_for_each(|queue| pending(queue, 0).map(drop))?;
    let lists = |edits: &[(&str, &str)]| {
        let audit = lab.mark()?;
        let plan = edited(&tf, edits, || tf.plan())?;
        let lists = audit.requests()?.into_iter().filter(|request| request.resource == "workloads");
        anyhow::Ok((plan, lists.map(|request| request.uri).collect::<Vec<_>>()))
    };

    let (plan, uris) = lists(&[(PROD_QUOTA, "\"nvidia.com/gpu\" = 4")])?;
    plan.expect_no_warnings()?;
    assert!(uris.is_empty(), "an idle queue's status tells all: {uris:?}");

    let (plan, uris) = lists(&[("spec: {namespaceSelector", "spec: {stopPolicy: HoldAndDrain, namespaceSelector")])?;
    plan.expect_warning(&["ClusterQueue apart: 1 running job will be stopped", "by-yaml"])?;
    assert!(matches!(&uris[..], [only] if only.contains("clusterQueue%3Dapart&")), "{uris:?}");

    // More than a first page. Both queues' changes need them, and they are read once.
    for number in 0..120 {
        Job { name: &format!("sweep-{number}"), queue: "prod", gpus: 12 }.submit(cluster, json!({}))?;
    }
    pending("prod", 120)?;
    let (plan, uris) = lists(&[(RESEARCH_QUOTA, "\"nvidia.com/gpu\" = 6"), (PROD_QUOTA, "\"nvidia.com/gpu\" = 4")])?;
    plan.expect_warning(&["ClusterQueue prod: 120 waiting jobs will be stranded", "and 110 more"])?;
    assert_eq!(uris.iter().filter(|uri| uri.contains("clusterQueue%3D&")).count(), 1, "{uris:?}");
    assert!(uris.iter().all(|uri| !uri.contains("apart") && !uri.contains("limit=")), "{uris:?}");
    // The first list is the cache's, and no later one is older.
    assert!(uris[0].contains("resourceVersion=0") && uris[1..].iter().all(|uri| uri.contains("NotOlderThan")));
    hard_lists::every_job_is_named_however_the_list_goes(lab, &tf)
}
