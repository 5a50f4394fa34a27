//! The commands `status` and `wait`.

use std::process::Stdio;

use acceptance::prelude::*;
use acceptance::tools::Tool;
use acceptance::{Answer, workspace};

use crate::common::job::{GPU, Job};
use crate::common::*;

const FLEET: &str = "--manager manager --worker worker1 --worker worker2";

pub fn tests() -> Vec<Test> {
    vec![
        Test::new(
            status_shows_what_it_can_read_and_wait_sees_the_last_job_end,
            Needs::one().small_release().stand_ins().audit(),
        ),
        Test::new(status_reads_an_older_kueue_in_another_namespace, Needs::one().release(Kueue, "0.14.8").stand_ins()),
        Test::new(status_follows_real_jobs_through_a_rollout_and_a_drain, Needs::fleet(2).real_controllers().local()),
    ]
}

/// `research` and `batch` share a cohort, and only `research` lends its quota.
fn teams(attributes: &str) -> String {
    format!(
        r#"
        resource "kueue_resource_flavor" "this" {{
          name       = "h100"
          depends_on = [{KUEUE}]
        }}
        resource "kueue_cluster_queue" "this" {{
          for_each        = {{ research = null, batch = {{ "{GPU}" = 0 }} }}
          name            = each.key
          cohort          = "ml"
          resource_groups = [{{ flavors = [{{ name = {FLAVOR}.name, quota = {{ "{GPU}" = 32 }}, lending_limit = each.value }}] }}]
          {attributes}
        }}
        resource "kueue_local_queue" "this" {{
          for_each      = kueue_cluster_queue.this
          name          = each.key
          namespace     = "default"
          cluster_queue = each.value.name
        }}
        "#
    )
}

/// Writes a kubeconfig, and gives the flags that name its one context.
fn flags_for(lab: &Lab, context: &str, access: &Access) -> Result<String> {
    lab.files().write(context, access.kubeconfig(context))?;
    Ok(format!("--kubeconfig {context} --worker {context}"))
}

/// Asks until the JSON passes a test, and shows the last answer if it never does.
fn until(lab: &Lab, flags: &str, what: &str, passes: impl Fn(&Value) -> bool) -> Result<Value> {
    let mut last = Value::Null;
    let outcome = eventually(what, || {
        last = lab.ask(format!("status -o json {flags}").trim_end())?.json()?;
        Ok(passes(&last))
    });
    outcome.with_context(|| format!("{last:#}")).map(|()| last)
}

fn restart_kueue(cluster: &Cluster, mark: &str) -> Result<()> {
    let edit = json!({ "spec": { "template": { "metadata": { "annotations": { "restarted": mark } } } } });
    cluster.patch("Deployment", &Kueue.deployment(), edit).map(drop)
}

fn status_shows_what_it_can_read_and_wait_sees_the_last_job_end(lab: &Lab) -> Result<()> {
    let cluster = &lab["worker1"];
    mentions(&lab.ask("status")?.exited(1)?.stdout, &["worker1: Kueue is not installed"])?;
    mentions(&lab.ask("wait --idle")?.exited(3)?.stdout, &["does not serve", "ClusterQueue"])?;

    lab.terraform(&(kueue("") + &teams("")))?.apply()?;
    cluster.admit_workload("default/sweep", "batch")?;
    for (queue, used, pending) in [("research", "16", 1), ("batch", "40", 12)] {
        let reserved = json!([{ "name": "h100", "resources": [{ "name": GPU, "total": used }] }]);
        cluster.patch_status(
            "ClusterQueue",
            queue,
            json!({ "pendingWorkloads": pending, "flavorsReservation": reserved }),
        )?;
    }
    let audit = lab.mark()?;
    let status = lab.ask("status -o json")?.exited(0)?.json()?;
    let quota = json!({ "flavor": "h100", "resource": GPU, "nominal": "32", "guaranteed": "32", "maximum": "64",
                        "used": "40", "borrowed": "8", "idle": "0" });
    assert_eq!([status.at("/queues/0/quotas/0"), status.at("/queues/1/quotas/0/guaranteed")], [&quota, &json!("0")]);
    assert_eq!(status["verdict"], "All is well on worker1. Jobs: 1 running, 13 waiting.");
    for format in ["text", "markdown", "html"] {
        let shown = lab.ask(&format!("status -o {format}"))?.exited(0)?;
        mentions(&shown.stdout, &["56 of 64 in use", "research", "0.19.2"])?;
        assert!(!shown.stdout.contains('\u{1b}') && shown.stderr.is_empty(), "{shown:?}");
    }
    let requests = audit.requests()?;
    assert!(!requests.is_empty() && requests.iter().all(|it| it.resource != "workloads" && !it.is_write()));

    cluster.add_node(&MadeUpNode::new("large").capacity(GPU, 40))?;
    mentions(&lab.ask("status")?.exited(1)?.stdout, &["1 problem.", "worker1: The flavor h100", "nodes hold 40"])?;
    cluster.add_node(&MadeUpNode::new("small").capacity(GPU, 24))?;

    it_is_a_plugin_of_kubectl(lab)?;
    a_cluster_that_is_down_hides_no_other_and_is_seen_to_return(lab)?;

    let rules = json!([{ "apiGroups": ["kueue.x-k8s.io"], "resources": ["clusterqueues"], "verbs": ["list"] }]);
    let limited = flags_for(lab, "limited", &cluster.limited_user(rules)?)?;
    until(lab, &limited, "the role takes effect", |status| status.at("/clusters/0/waiting") == 13)?;
    let shown = lab.ask(&format!("status {limited}"))?.exited(3)?.stdout;
    mentions(&shown, &["not permitted to read Deployments, LocalQueues, Cohorts", "56 of 64 in use"])?;

    // A stopped queue's status leaves out waiting jobs, so its Workloads are counted.
    cluster.admit_workload("default/parked", "batch")?;
    cluster.patch_status("Workload", "default/parked", json!({ "admission": null, "conditions": [] }))?;
    cluster.patch("Workload", "default/parked", json!({ "spec": { "queueName": "batch" } }))?;
    for queue in ["research", "batch"] {
        cluster.patch("ClusterQueue", queue, json!({ "spec": { "stopPolicy": "Hold" } }))?;
    }
    let status = until(lab, "", "both are held", |status| {
        status["problems"] == json!([]) && status.at("/clusters/0/drained") == true
    })?;
    assert_eq!([status.at("/queues/0/running"), status.at("/queues/0/waiting")], [1, 1]);
    mentions(
        &lab.ask("wait --idle --timeout 300ms")?.exited(1)?.stdout,
        &["worker1 is not idle", "1 job holding quota"],
    )?;
    let audit = lab.mark()?;
    let waiter = lab.question("wait --idle --interval 100ms --timeout 1m")?.stdout(Stdio::piped()).spawn()?;
    eventually("it has looked, and looks again", || {
        Ok(audit.requests()?.iter().filter(|it| it.resource == "clusterqueues").count() > 1)
    })?;
    cluster.delete("Workload", "default/sweep")?;
    let waited = waiter.wait_with_output()?;
    assert!(waited.status.success(), "{waited:?}");
    mentions(&String::from_utf8(waited.stdout)?, &["worker1 is idle, but has 1 job of its own"])?;
    mentions(&lab.ask(&format!("wait --idle {limited}"))?.exited(3)?.stdout, &["not permitted to list Workload"])?;

    cluster.fault(Kueue, Fault::NeverReady, Pods::New)?;
    restart_kueue(cluster, "slowly")?;
    mentions(&lab.ask("status")?.exited(0)?.stdout, &["A rollout is under way", "Kueue 0.19.2 is rolling out"])?;
    cluster.fault(Kueue, Fault::ImagePull, Pods::New)?;
    restart_kueue(cluster, "never")?;
    until(lab, "", "it is stuck", |status| status.text("/problems/0").contains("Kueue is not ready"))?;
    Ok(())
}

/// It runs the guide's own lines.
fn it_is_a_plugin_of_kubectl(lab: &Lab) -> Result<()> {
    let recipe = recipes("asking", "sh")?.into_iter().find(|recipe| recipe.contains("ln -s")).context("a recipe")?;
    let folder = lab.files().dir().join(".local/bin");
    std::fs::create_dir_all(&folder)?;
    std::os::unix::fs::symlink(workspace::provider_binary()?, folder.join("terraform-provider-kueue"))?;
    std::os::unix::fs::symlink(Tool::Kubectl.path()?, folder.join("kubectl"))?;
    let mut shell = lab.files().command("/bin/sh");
    shell.env("PATH", format!("{}:/usr/bin:/bin", folder.display())).env("KUBECONFIG", lab["worker1"].kubeconfig());
    mentions(&Answer::of(shell.args(["-ec", &recipe]))?.exited(0)?.stdout, &["56 of 64 in use"])
}

fn a_cluster_that_is_down_hides_no_other_and_is_seen_to_return(lab: &Lab) -> Result<()> {
    let proxy = lab["worker1"].proxy()?;
    let (far, near) = (flags_for(lab, "far", proxy.access())?, flags_for(lab, "near", lab["worker1"].access())?);
    proxy.hang()?;
    let shown = lab.ask(&format!("status {far} {near} --request-timeout 3s"))?.exited(3)?.stdout;
    mentions(&shown, &["Could not read far", "far: unreachable", "near  h100"])?;
    assert!(proxy.requests() <= 2, "only the first two requests, which go together, wait for it");

    proxy.answer(401)?;
    mentions(&lab.ask(&format!("wait --idle {far}"))?.exited(3)?.stdout, &["far cannot be read", "401"])?;
    let mut watch =
        lab.question(&format!("status {far} -o json --watch --interval 100ms"))?.stdout(Stdio::piped()).spawn()?;
    let mut answers =
        serde_json::Deserializer::from_reader(watch.stdout.take().context("a pipe")?).into_iter::<Value>();
    assert_eq!(answers.next().context("an answer")??.at("/clusters/0/reachable"), false);
    proxy.pass()?;
    assert!(answers.map_while(Result::ok).take(600).any(|answer| answer.at("/clusters/0/waiting") == 13));
    watch.kill()?;
    Ok(watch.wait().map(drop)?)
}

fn status_reads_an_older_kueue_in_another_namespace(lab: &Lab) -> Result<()> {
    lab.terraform(&kueue("namespace = \"queues\"").replace("0.19.2", "0.14.8"))?.apply()?;
    work_by_hand(&lab["worker1"])?;
    let status = until(lab, "", "all is well", |status| status["problems"] == json!([]))?;
    assert_eq!([status.text("/clusters/0/kueue_version"), status.text("/queues/0/cohort")], ["0.14.8", "all"]);
    assert_eq!([status.at("/queues/0/running"), status.at("/queues/0/quotas/0/maximum")], [&json!(1), &json!("4")]);
    lab.ask("wait --idle --timeout 0")?.exited(1).map(drop)
}

fn status_follows_real_jobs_through_a_rollout_and_a_drain(lab: &Lab) -> Result<()> {
    let multikueue = format!("resource \"kueue_multikueue\" \"this\" {{\n  depends_on = [{KUEUE}]\n}}\n");
    let main = |attributes| {
        installs(attributes) + &multikueue + &teams("multikueue = kueue_multikueue.this.checks[\"multikueue\"]")
    };
    let tf = lab.terraform(&main(""))?;
    tf.apply()?;
    let show = |flags: &str, code| {
        let shown = lab.ask(&format!("status {flags}"))?.exited(code)?.stdout;
        println!("{shown}");
        anyhow::Ok(shown)
    };
    let jobs_on = |status: &Value, cluster: usize| {
        ["running", "waiting"].map(|count| status["clusters"][cluster][count].as_u64())
    };
    let submit = |name, queue, gpus| Job::new("default", name, queue, gpus).submit(&lab["manager"]);

    // A worker holds 64, so these two go to one each, and `batch` borrows on both.
    submit("sweep-1", "batch", 40)?;
    submit("sweep-2", "batch", 40)?;
    until(lab, FLEET, "two jobs run", |status| (1..3).all(|worker| jobs_on(status, worker) == [Some(1), Some(0)]))?;
    submit("llama", "research", 32)?;
    submit("sweep-3", "batch", 60)?;
    let status = until(lab, FLEET, "two jobs wait", |status| {
        jobs_on(status, 0) == [Some(2), Some(2)]
            && jobs_on(status, 1) == [Some(1), Some(1)]
            && status.at("/queues/1/awaiting_checks") == 1
    })?;
    assert_eq!(
        [status.at("/queues/0/quotas/0/guaranteed"), status.at("/queues/2/quotas/0/guaranteed")],
        [&Value::Null, &json!("32")]
    );
    let said = lab["worker1"].get("ClusterQueue", "batch")?;
    let (ours, kueues) = (status.at("/queues/2/quotas/0"), said.at("/status/flavorsReservation/0/resources/0"));
    assert_eq!([&ours["used"], &ours["borrowed"], &ours["idle"]], [&kueues["total"], &kueues["borrowed"], &json!("0")]);
    mentions(&show(FLEET, 0)?, &["All is well on 3 clusters", "2/2 connected", "40 of 64 in use"])?;

    tf.set("worker2", "drain", true)?;
    tf.apply()?;
    mentions(&show(FLEET, 0)?, &["draining", "(held)"])?;
    let dead = lab["worker1"].proxy()?;
    dead.hang()?;
    let each = [("manager", lab["manager"].access()), ("worker1", dead.access()), ("worker2", lab["worker2"].access())];
    let flags = each.map(|(name, access)| flags_for(lab, name, access)).into_iter().collect::<Result<Vec<_>>>()?;
    mentions(&show(&flags.join(" "), 3)?, &["Could not read worker1", "Jobs on manager: 2 running, 2 waiting"])?;

    lab.ask("wait --worker worker2 --idle --timeout 1s")?.exited(1)?;
    let waiter =
        lab.question("wait --worker worker2 --idle --interval 500ms --timeout 2m")?.stdout(Stdio::piped()).spawn()?;
    eventually("the job's pod succeeds", || Ok(lab["worker2"].finish_pods("default/sweep")? > 0))?;
    let waited = waiter.wait_with_output()?;
    assert!(waited.status.success() && waited.stdout == b"worker2 is idle.\n", "{waited:?}");

    tf.main(&main(&format!("{}\nrollout = {{ canary = [\"worker2\"], soak = \"20s\" }}", burst(77))))?;
    let apply = tf.spawn_apply()?;
    for stage in ["Kueue 0.19.2", "An apply is watching it"] {
        until(lab, FLEET, stage, |status| status.text("/clusters/2/rollouts/0").contains(stage))?;
        println!("{}", lab.ask(&format!("status {FLEET}"))?.stdout);
    }
    apply.wait()?.succeeded()?;
    until(lab, FLEET, "the rollout is over", |status| status.text("/verdict").starts_with("All is well"))?;
    mentions(&show(FLEET, 0)?, &["drained"])
}
