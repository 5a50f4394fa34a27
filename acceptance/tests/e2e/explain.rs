//! The command `explain`. Random fleets are in `running_jobs/differential/explained.rs`.

use std::fs::File;

use acceptance::Answer;
use acceptance::json::now;
use acceptance::prelude::*;

use crate::common::job::{GPU, Job};
use crate::common::*;

pub fn tests() -> Vec<Test> {
    vec![
        Test::new(
            explain_reads_one_cohort_and_serves_the_user_of_one_namespace,
            Needs::one().upstream().stand_ins().audit(),
        ),
        Test::new(explain_follows_real_jobs_of_each_kind, Needs::one().real_controllers().local()),
    ]
}

/// `research` and `batch` share a cohort, and `apart` is in none. Each has 16 GPUs, and a namespace of its name.
fn install(lab: &Lab, main: &str) -> Result<()> {
    let (cluster, api_version) = (&lab["worker1"], "kueue.x-k8s.io/v1beta2");
    lab.terraform(main)?.apply()?;
    cluster.apply(&json!({ "apiVersion": api_version, "kind": "ResourceFlavor", "metadata": { "name": "h100" } }))?;
    for (name, cohort) in [("research", Some("ml")), ("batch", Some("ml")), ("apart", None)] {
        let flavor = json!({ "name": "h100", "resources": [{ "name": GPU, "nominalQuota": 16 }] });
        let mut spec =
            json!({ "namespaceSelector": {}, "resourceGroups": [{ "coveredResources": [GPU], "flavors": [flavor] }] });
        cohort.into_iter().for_each(|cohort| spec["cohortName"] = json!(cohort));
        cluster.create_namespace(name)?;
        cluster.apply(
            &json!({ "apiVersion": api_version, "kind": "ClusterQueue", "metadata": { "name": name }, "spec": spec }),
        )?;
        let (metadata, spec) = (json!({ "namespace": name, "name": "main" }), json!({ "clusterQueue": name }));
        cluster
            .apply(&json!({ "apiVersion": api_version, "kind": "LocalQueue", "metadata": metadata, "spec": spec }))?;
        cluster.wait_for("LocalQueue", &format!("{name}/main"), "Active")?;
    }
    Ok(())
}

/// Gives the flags of a user who reads the jobs and LocalQueues of `research`, and what these rules allow besides.
fn member(lab: &Lab, rules: Value) -> Result<&'static str> {
    lab["worker1"].apply_yaml(
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: member, namespace: research}, rules: [
  {apiGroups: [kueue.x-k8s.io, batch], resources: [workloads, localqueues, jobs], verbs: [get, list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: member, namespace: research},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: member}, subjects: [{kind: User, name: limited}]}",
    )?;
    lab.files().write("member", lab["worker1"].limited_user(rules)?.kubeconfig("worker1"))?;
    Ok("--kubeconfig member --context worker1")
}

/// Asks until the text has all of these parts, and shows it.
fn until(lab: &Lab, arguments: &str, parts: &[&str]) -> Result<Answer> {
    let mut last = String::new();
    let answer = eventually_some(arguments, || {
        let answer = lab.ask(&format!("explain {arguments}"))?;
        last = format!("{}{}", answer.stdout, answer.stderr);
        Ok(mentions(&last, parts).is_ok().then_some(answer))
    });
    println!("$ explain {arguments}\n{last}");
    answer.with_context(|| format!("wanted {parts:?} in:\n{last}"))
}

/// A Job and its Workload, as Kueue writes them. With no message it is admitted, in the queue of its namespace.
fn stand_in(cluster: &Cluster, namespace: &str, name: &str, gpus: u32, message: Option<&str>) -> Result<()> {
    let mut job = Job::new(namespace, name, "main", gpus).manifest();
    job["spec"]["suspend"] = json!(true);
    let job = cluster.apply(&job)?;
    let owner = json!({ "apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": job.uid(), "controller": true });
    let labels = json!({ "kueue.x-k8s.io/job-uid": job.uid() });
    let workload = cluster.apply(&json!({
        "apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload",
        "metadata": { "namespace": namespace, "name": format!("job-{name}"), "labels": labels, "ownerReferences": [owner] },
        "spec": { "queueName": "main", "podSets": [{ "name": "main", "count": 1, "template": { "spec": job.at("/spec/template/spec") } }] },
    }))?;
    let condition = |kind, status, message| json!({ "type": kind, "status": status, "reason": kind, "message": message, "lastTransitionTime": now() });
    let assignment =
        json!({ "name": "main", "count": 1, "flavors": { GPU: "h100" }, "resourceUsage": { GPU: gpus.to_string() } });
    let status = match message {
        Some(message) => json!({ "conditions": [condition("QuotaReserved", "False", message)] }),
        None => json!({
            "admission": { "clusterQueue": namespace, "podSetAssignments": [assignment] },
            "conditions": [condition("QuotaReserved", "True", ""), condition("Admitted", "True", "")],
        }),
    };
    cluster.patch_status("Workload", &workload.id(), status).map(drop)
}

fn explain_reads_one_cohort_and_serves_the_user_of_one_namespace(lab: &Lab) -> Result<()> {
    let cluster = &lab["worker1"];
    install(lab, &kueue(""))?;
    for (namespace, name, gpus) in [("batch", "sweep-7", 12), ("batch", "sweep-9", 12), ("apart", "other", 16)] {
        stand_in(cluster, namespace, name, gpus, None)?;
    }
    stand_in(cluster, "apart", "next", 16, Some(""))?;
    stand_in(cluster, "research", "llama", 16, Some("insufficient unused quota for GPUs \u{1b}[2J"))?;
    let whole = [
        "Job research/llama has waited",
        "for 16 nvidia.com/gpu. It is first in research.",
        "worker1  8 are free. batch has borrowed 8 of research's, and research does not reclaim.",
        r"Kueue: insufficient unused quota for GPUs \u{1b}[2J",
        "It starts when batch/sweep-7 or batch/sweep-9 ends, or at once with reclaim_within_cohort = \"Any\".",
    ];
    until(lab, "research/llama", &whole)?.exited(1)?;

    let mark = lab.mark()?;
    let answer = lab.ask("explain research/llama -o json")?.exited(1)?.json()?;
    let requests = mark.requests()?;
    let lists: Vec<_> = requests.iter().filter(|it| it.resource == "workloads" && it.verb == "list").collect();
    let is_narrow = |uri: &str| {
        ["/namespaces/research/", "/namespaces/batch/", "%3Dresearch", "%3Dbatch"].iter().any(|it| uri.contains(it))
    };
    ensure!(lists.len() <= 5 && lists.iter().all(|it| is_narrow(&it.uri)), "it lists other Workloads: {lists:#?}");
    ensure!(
        (1..=24).contains(&requests.len()) && requests.iter().all(|it| !it.uri.contains("apart")),
        "it reads too much: {requests:#?}"
    );
    println!("{} requests", requests.len());
    mark.expect_no_writes()?;
    assert_eq!((answer.text("/state"), answer.text("/clusters/0/reason")), ("waiting", "quota_in_use"));
    assert_eq!(answer.text("/clusters/0/jobs/0/name"), "sweep-7");
    until(lab, "job-llama -n research", &whole)?;
    until(lab, "batch/Job/sweep-7", &["has run for", "It holds quota in batch, on h100."])?.exited(0)?;
    until(lab, "research/lama", &["There is no job or Workload lama in the namespace research on worker1."])?
        .exited(2)?;

    let flags = member(lab, json!([]))?;
    until(
        lab,
        &format!("research/llama {flags}"),
        &["By Kueue's message, the quota that it needs is in use.", "Not seen on worker1", "the ClusterQueue"],
    )?;
    until(lab, &format!("batch/sweep-7 {flags}"), &["Cannot read worker1: not permitted to list Workload"])?
        .exited(3)?;
    let job = Job::new("research", "new", "main", 8).manifest();
    let file =
        lab.files().write("job.yaml", format!("\u{feff}{{apiVersion: v1, kind: ConfigMap}}\r\n---\r\n{job}\r\n"))?;
    until(lab, &format!("-f job.yaml {flags}"), &["Whether Job research/new would start"])?.exited(3)?;
    let by_name = json!({ "apiGroups": ["kueue.x-k8s.io"], "resources": ["*"], "resourceNames": ["research", "h100"], "verbs": ["get"] });
    member(lab, json!([by_name]))?;
    until(lab, &format!("research/llama {flags}"), &["By Kueue's message", "the other queues of its cohort"])?
        .exited(1)?;

    let piped = Answer::of(lab.question("explain -f -")?.stdin(File::open(file)?))?.exited(0)?;
    mentions(
        &piped.stdout,
        &["Job research/new would start on worker1 with 8 nvidia.com/gpu.", "It would preempt no job."],
    )?;
    until(lab, "-f absent.yaml", &["Cannot read absent.yaml"])?.exited(2)?;

    // The guide's recipe for a remedy's patch.
    let step = answer.at("/remedies/2/steps/0");
    cluster.kubectl(&[
        "patch",
        step.text("/kind"),
        step.text("/name"),
        "--type=json",
        "-p",
        &step["patch"].to_string(),
    ])?;
    until(lab, "research/llama", &["once it has preempted batch/sweep-"]).map(drop)
}

fn explain_follows_real_jobs_of_each_kind(lab: &Lab) -> Result<()> {
    let cluster = &lab["worker1"];
    let config = "waitForPodsReady: {timeout: 20s, requeuingStrategy: {backoffBaseSeconds: 600}}";
    install(lab, &installs(&format!("  config = {}", hcl(config))))?;
    let job = |namespace: &str, name: &str, gpus| Job::new(namespace, name, "main", gpus);
    Job { is_never_ready: true, ..job("apart", "stuck", 1) }.submit(cluster)?;
    until(lab, "apart/stuck", &["was admitted", "it has 1 pod pending"])?.exited(1)?;
    for name in ["sweep-7", "sweep-9"] {
        Job { kind: "JobSet", ..job("batch", name, 12) }.submit(cluster)?;
        until(lab, &format!("batch/{name}"), &["has run for"])?.exited(0)?;
    }
    let pod = cluster.list_in("Pod", "batch")?.pop().context("a pod")?;
    until(lab, &pod.id(), &["JobSet batch/sweep-", "has run for"])?;
    Job { kind: "JobSet", pods: 2, ..job("research", "llama-70b", 8) }.submit(cluster)?;
    until(
        lab,
        "research/llama-70b",
        &["Kueue: couldn't assign flavors", "It starts when batch/sweep-7 or batch/sweep-9 ends"],
    )?;

    let flags = member(lab, json!([]))?;
    job("research", "huge", 99).submit(cluster)?;
    Job { asks_for_cpu: true, ..job("research", "cpu", 1) }.submit(cluster)?;
    for (name, words) in [("llama-70b", "is in use"), ("huge", "it can never fit"), ("cpu", "lacks a resource")] {
        until(lab, &format!("research/{name} {flags}"), &["By Kueue's message", words])?;
    }
    let queues = json!({ "apiGroups": ["kueue.x-k8s.io"], "resources": ["clusterqueues", "cohorts", "resourceflavors"], "verbs": ["get", "list"] });
    member(lab, json!([queues]))?;
    until(
        lab,
        &format!("research/llama-70b {flags}"),
        &["8 are free. batch has borrowed 8", "the jobs of other namespaces"],
    )?;

    let template = json!({
        "metadata": { "labels": { "app": "serve" } },
        "spec": { "containers": [{ "name": "main", "image": "none", "resources": { "limits": { GPU: 10 } } }] },
    });
    let metadata =
        |name: &str| json!({ "namespace": "apart", "name": name, "labels": { "kueue.x-k8s.io/queue-name": "main" } });
    let spec = json!({ "replicas": 2, "selector": { "matchLabels": { "app": "serve" } }, "template": template });
    for (kind, name, before, after) in [
        ("Deployment", "serve", "would start", "It has 2 Workloads, and 1 of them wait"),
        ("StatefulSet", "shards", "It can never fit", "It can never fit"),
        ("Pod", "alone", "would wait", "Pod apart/alone has waited"),
    ] {
        let (api_version, spec) = if kind == "Pod" { ("v1", &template["spec"]) } else { ("apps/v1", &spec) };
        let object = json!({ "apiVersion": api_version, "kind": kind, "metadata": metadata(name), "spec": spec });
        lab.files().write(name, object.to_string())?;
        until(lab, &format!("-f {name}"), &[before])?;
        cluster.apply(&object)?;
        until(lab, &format!("apart/{name}"), &[after])?;
    }
    Job { local_queue: None, ..job("apart", "free", 0) }.submit(cluster)?;
    until(lab, "apart/free", &["Kueue does not manage it"])?.exited(0)?;
    Job { priority_class: Some("absent".to_owned()), ..job("apart", "classless", 1) }.submit(cluster)?;
    until(lab, "apart/classless", &["WorkloadPriorityClass absent, which does not exist"])?.exited(1)?;

    cluster.patch("ClusterQueue", "research", json!({ "spec": { "preemption": { "reclaimWithinCohort": "Any" } } }))?;
    until(lab, "research/llama-70b", &["has run for"])?;
    until(lab, "batch/sweep-9", &["It was evicted", "ago, to make room for research/llama-70b."])?;
    until(lab, "apart/stuck", &["since its pods were not ready in time", "when its backoff ends"])?;
    let workload = lab.ask("explain batch/sweep-7 -o json")?.json()?.text("/job/workload").to_owned();
    cluster.patch("Workload", &format!("batch/{workload}"), json!({ "spec": { "active": false } }))?;
    until(lab, "batch/sweep-7", &["It is deactivated", "since it was deactivated", "spec.active = true"])?;
    cluster.finish_pods("research/llama")?;
    until(lab, "research/llama-70b", &["finished", "It succeeded."])?.exited(0).map(drop)
}
