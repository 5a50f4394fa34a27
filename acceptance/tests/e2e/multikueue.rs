//! Connecting a manager to its workers, and running work across them.

pub mod credentials;
mod retirement;

use acceptance::prelude::*;

use crate::common::*;

const MULTIKUEUE: &str = "kueue_multikueue.this";
const ROLE: &str = "kueue-multikueue-worker";

pub fn tests() -> Vec<Test> {
    vec![
        Test::new(
            workers_get_the_least_privilege_and_tokens_stay_secret,
            Needs::fleet(2).audit().stand_ins().small_release(),
        ),
        Test::new(
            a_jobset_runs_across_the_fleet_through_drain_and_rotation,
            Needs::fleet(2).real_controllers().local(),
        ),
        Test::new(
            retirement::a_busy_worker_is_drained_awaited_retired_and_removed,
            Needs::fleet(2).real_controllers().audit(),
        ),
        Test::new(a_connection_changes_only_when_both_its_ends_can, Needs::fleet(2).stand_ins().small_release()),
        Test::new(impossible_groups_fail_at_plan, Needs::offline()),
    ]
}

fn fleet(frameworks: &str, attributes: &str) -> String {
    let multikueue = format!("resource \"kueue_multikueue\" \"this\" {{\n  depends_on = [{KUEUE}]\n{attributes}\n}}\n");
    installs(&format!("config = \"integrations: {{frameworks: [{frameworks}]}}\""))
        + &multikueue
        + &flavor("")
        + &queues(&format!("multikueue = {MULTIKUEUE}.checks[\"multikueue\"]"))
}

/// What the manager uses to reach a worker.
fn access(lab: &Lab, worker: &str) -> Result<Access> {
    let secret = lab["manager"].get("Secret", &format!("kueue-system/multikueue-{worker}"))?;
    Access::from_kubeconfig(&yaml(&secret.decoded("/data/kubeconfig").context("a kubeconfig")?)?)
}

/// The status with which a cluster refuses to list a kind. `None` if it lists it.
fn refusal(access: &Access, kind: &str) -> Result<Option<u16>> {
    match Client::new(access)?.list(kind) {
        Ok(_) => Ok(None),
        Err(error) => Refusal::code_of(&error).map(Some).ok_or(error),
    }
}

fn is_refused(access: &Access) -> Result<()> {
    eventually("the old token is refused", || Ok(refusal(access, "Workload")? == Some(401)))
}

fn workers_get_the_least_privilege_and_tokens_stay_secret(lab: &Lab) -> Result<()> {
    let (manager, worker) = (&lab["manager"], &lab["worker1"]);
    let status = "data \"kueue_fleet\" \"this\" {}\noutput \"fleet\" { value = data.kueue_fleet.this }\n";
    let tf = lab.terraform(&fleet("batch/job", ""))?;
    tf.env("TF_LOG", "trace");
    let mut outputs = tf.apply()?.output();
    let first = access(lab, "worker1")?;
    let client = Client::new(&first)?;
    assert!(client.list("Workload").is_ok() && client.list("JobSet").is_ok());
    assert_eq!([refusal(&first, "Secret")?, refusal(&first, "Pod")?], [Some(403); 2]);

    let token = worker.ids("Secret")?.into_iter().find(|id| id.contains("worker-token")).context("a token Secret")?;
    worker.delete("Secret", &token)?;
    let plan = tf.plan()?;
    mentions(plan.found(MULTIKUEUE, "worker1"), &["drifted", "Secret", "missing"])?;
    outputs += &(plan.output() + &plan.json()?.to_string() + &plan.apply()?.output());
    let second = access(lab, "worker1")?;
    assert!(second != first && Client::new(&second)?.list("Workload").is_ok());

    manager.patch("Secret", "kueue-system/multikueue-worker2", json!({ "stringData": { "kubeconfig": "{}" } }))?;
    let plan = tf.plan()?;
    assert_eq!(plan.clusters(), ["manager"]);
    outputs += &(plan.output() + &plan.json()?.to_string() + &plan.apply()?.output() + &tf.state());
    for access in [&first, &second, worker.access()] {
        let token = access.token()?;
        assert!(!outputs.contains(token) && !outputs.contains(&acceptance::json::encoded(token)));
    }
    tf.unset_env("TF_LOG");

    // The role is widened before the manager restarts, and narrowed after.
    manager.fault(Kueue, Fault::SlowStart(Duration::from_secs(2)), Pods::New)?;
    for (frameworks, is_widened) in [("batch/job, pod", true), ("batch/job", false)] {
        tf.main(&fleet(frameworks, ""))?;
        let audit = lab.mark()?;
        tf.apply()?;
        let writes = audit.writes()?;
        let restart = writes.iter().find(|write| write.cluster == "manager" && write.resource == "deployments");
        let (restart, ready) = (restart.context("the manager restarted")?.received, ready_since(manager)?);
        for worker in lab.workers() {
            let role = writes.iter().rfind(|write| write.cluster == worker.name() && write.name == ROLE);
            let role = role.context("the role was written")?.received;
            assert!(if is_widened { role < restart } else { role >= ready }, "{}: {writes:#?}", worker.name());
        }
        eventually("the role takes effect", || Ok(refusal(&second, "Pod")? == (!is_widened).then_some(403)))?;
    }
    manager.mend()?;

    // A paused worker keeps its connection through a rotation.
    let kept = access(lab, "worker2")?;
    tf.set("worker2", "paused", true)?;
    tf.main(&fleet("batch/job", "rotation = \"second\""))?;
    tf.apply()?;
    assert!(access(lab, "worker2")? == kept && access(lab, "worker1")? != second);
    is_refused(&second)?;
    tf.unset("worker2", "paused")?;
    lab["worker2"].swap_for_empty()?;
    tf.apply()?;
    assert!(Client::new(&access(lab, "worker2")?)?.list("Workload").is_ok());

    tf.write("status.tf", status)?;
    tf.apply()?;
    let seen = tf.output("fleet")?;
    assert_eq!(seen["problems"], json!([]));
    assert_eq!(seen.at("/clusters/worker2/multikueue_connected"), true);
    assert_eq!(seen.text("/clusters/manager/kueue_version"), "0.19.2");
    assert_eq!(seen.text("/clusters/manager/queues/main/quota/default/cpu"), "16");
    worker.patch("Deployment", &JobSet.deployment(), json!({ "spec": { "replicas": 0 } }))?;
    tf.apply_with(&["-refresh-only"])?;
    mentions(&tf.output("fleet")?["problems"].to_string(), &["worker1: JobSet is not ready"])?;
    tf.write("status.tf", "")?;

    a_worker_with_dispatched_work_cannot_leave(lab, &tf)?;
    a_profile_takes_the_place_of_a_token(lab, &tf)?;
    retirement::a_worker_retires_only_when_idle_and_loses_its_controllers_last(lab, &tf)?;
    tf.destroy()?;
    for cluster in lab.clusters() {
        expect_uninstalled(cluster)?;
        for kind in ["ClusterQueue", "AdmissionCheck", "MultiKueueCluster", "ResourceFlavor"] {
            assert!(cluster.ids(kind)?.is_empty(), "{kind}");
        }
    }
    Ok(())
}

fn a_worker_with_dispatched_work_cannot_leave(lab: &Lab, tf: &Terraform) -> Result<()> {
    let manager = &lab["manager"];
    manager.admit_workload("default/far", "main")?;
    let check =
        json!({ "name": "multikueue", "state": "Ready", "message": "", "lastTransitionTime": acceptance::json::now() });
    manager.patch_status("Workload", "default/far", json!({ "clusterName": "worker2", "admissionChecks": [check] }))?;
    tf.main(&fleet("batch/job", "rotation = \"second\"\ngroups = { multikueue = { workers = [\"worker1\"] } }"))?;
    tf.plan_fails(&["worker2", "default/far", "drain = true"])?;
    tf.destroy_fails(&["default/far"])?;

    tf.main(&fleet("batch/job", "rotation = \"second\""))?;
    tf.remove_cluster("worker2")?;
    tf.plan_fails(&["worker2", "default/far", "drain = true", "allow_lost"])?;
    tf.set_provider("disruption", json!({ "allow_lost": true }))?;
    let plan = tf.plan()?;
    plan.expect_warning(&["worker2", "has sent there: 1", "1 job will be lost"])?;
    plan.apply()?;
    assert_eq!(manager.ids("MultiKueueCluster")?, ["worker1"]);
    tf.add_cluster(&lab["worker2"])?;
    manager.delete("Workload", "default/far")
}

fn a_profile_takes_the_place_of_a_token(lab: &Lab, tf: &Terraform) -> Result<()> {
    let (manager, worker) = (&lab["manager"], &lab["worker1"]);
    manager.add_cluster_profile("east", "lab", worker)?;
    let exec = json!({ "apiVersion": "client.authentication.k8s.io/v1", "command": "/plugins/auth", "interactiveMode": "Never" });
    let config = json!({
        "featureGates": { "MultiKueueClusterProfile": true },
        "multiKueue": { "clusterProfile": { "accessProviders": [{ "name": "lab", "execConfig": exec }] } },
    });
    let connections =
        format!("connections = {{ worker1 = {{ cluster_profile = \"east\", user = {} }} }}", hcl(PROFILE_USER));
    let on_manager = format!("role_overrides = {{ manager = {{ config = {} }} }}\n  jobset =", hcl(config.to_string()));
    tf.main(&fleet("batch/job", &connections).replace("jobset =", &on_manager))?;
    tf.apply()?;
    assert!(manager.get("MultiKueueCluster", "worker1")?.is("Active"));
    assert!(
        !manager.has("Secret", "kueue-system/multikueue-worker1")?
            && !worker.has("ServiceAccount", &format!("kueue-system/{ROLE}"))?
    );

    tf.run(&["state", "rm", MULTIKUEUE])?.succeeded()?;
    tf.import(MULTIKUEUE, "lab")?.succeeded()?;
    mentions(&tf.attributes(MULTIKUEUE)?["connections"].to_string(), &["east"])?;
    tf.apply()?;
    tf.expect_empty_plan().map(drop)
}

fn a_connection_changes_only_when_both_its_ends_can(lab: &Lab) -> Result<()> {
    let main = |attributes: &str| {
        let lifecycle = "lifecycle { create_before_destroy = true }";
        kueue("")
            + &format!(
                "resource \"kueue_multikueue\" \"this\" {{\ndepends_on = [{KUEUE}]\n{lifecycle}\n{attributes}\n}}\n"
            )
    };
    let theirs = |worker| format!(r#"connections = {{ {worker} = {{ secret_name = "theirs", user = "manager" }} }}"#);
    let works = |access: &Access| Client::new(access).and_then(|client| client.list("Workload")).is_ok();
    let (manager, tf) = (&lab["manager"], lab.terraform(r#"resource "kueue_multikueue" "this" {}"#)?);
    tf.plan()?.expect_warning(&[ROLE, "worker1", "kueue_config"])?;
    tf.main(&(main("") + &flavor("") + &queues(&format!("multikueue = \"multikeue\"\ndepends_on = [{MULTIKUEUE}]"))))?;
    tf.plan()?.expect_warning(&["Did you mean \"multikueue\"?"])?;
    tf.main(&main(""))?;
    tf.apply()?;
    let (first, second) = (access(lab, "worker1")?, access(lab, "worker2")?);

    tf.set("worker2", "paused", true)?;
    let source = manager.get("MultiKueueCluster", "worker2")?["spec"].clone();
    tf.main(&main(r#"connections = { worker2 = { name = "renamed" } }"#))?;
    tf.apply_fails(&["MultiKueueCluster worker2", "cannot be renamed"])?;
    tf.main(&main(&format!("rotation = \"1\"\n{}", theirs("worker2"))))?;
    tf.apply()?.expect_warning(&["manager", "keeps its present connection"])?;
    is_refused(&first)?;
    assert_eq!(manager.get("MultiKueueCluster", "worker2")?["spec"], source);
    assert_eq!(tf.plan()?.clusters(), ["manager"]);
    tf.main(&main(""))?;
    tf.apply_with(&[&format!("-replace={MULTIKUEUE}")])?;
    assert!(access(lab, "worker2")? == second, "the old half of a replacement leaves it alone");
    tf.unset("worker2", "paused")?;
    tf.apply()?;

    let first = access(lab, "worker1")?;

    // The manager still calls the old connection Active when the new one is written.
    let stranger = format!("connections = {{ worker1 = {{ host = {} }} }}", hcl(&*lab["worker2"].access().host));
    tf.main(&main(&format!("{stranger}\nrotation = \"2\"\ntimeouts = {{ update = \"5s\" }}")))?;
    tf.apply_fails(&["MultiKueueCluster worker1", "not Active", "rolled back to how it was"])?;
    assert!(access(lab, "worker1")? == first && manager.get("MultiKueueCluster", "worker1")?.is("Active"));
    assert!(works(&first), "no token is revoked");
    tf.main(&main(""))?;
    tf.apply()?;

    tf.set("manager", "paused", true)?;
    let smaller = r#"groups = { multikueue = { workers = ["worker1"] } }"#;
    tf.main(&main(&format!("{smaller}\n{}", theirs("worker1"))))?;
    tf.apply()?.expect_warning(&["worker2", "keeps the permissions and tokens"])?;
    tf.destroy_fails(&["manager", "paused"])?;
    assert!(works(&first) && works(&second));
    tf.unset("manager", "paused")?;
    tf.main(&main(smaller))?;
    tf.apply()?;
    is_refused(&second)?;
    tf.expect_empty_plan().map(drop)
}

fn running_pods(cluster: &Cluster, jobset: &str) -> Result<Vec<String>> {
    let pods = cluster.list_in("Pod", "default")?;
    let running = pods.iter().filter(|pod| pod.name().starts_with(jobset) && pod.is("Ready") && !pod.is_terminating());
    Ok(running.map(|pod| pod.uid().to_owned()).collect())
}

/// Submits four pods to the manager, and gives the worker that runs them once the manager has heard so.
fn dispatch<'a>(lab: &'a Lab, name: &str) -> Result<&'a Cluster> {
    lab["manager"].apply(&jobset(name, 4))?;
    let worker = eventually_some("it runs on a worker", || {
        Ok(lab.workers().find(|worker| running_pods(worker, name).is_ok_and(|pods| pods.len() == 4)))
    })?;
    eventually("its status comes back", || {
        Ok(lab["manager"].get("JobSet", &format!("default/{name}"))?.at("/status/replicatedJobsStatus/0/ready") == 1)
    })?;
    ensure!(running_pods(&lab["manager"], name)?.is_empty(), "it ran on the manager");
    Ok(worker)
}

fn finish(lab: &Lab, worker: &Cluster, name: &str) -> Result<()> {
    assert_eq!(worker.finish_pods(&format!("default/{name}-"))?, 4);
    lab["manager"].wait_for("JobSet", &format!("default/{name}"), "Completed").map(drop)
}

fn a_jobset_runs_across_the_fleet_through_drain_and_rotation(lab: &Lab) -> Result<()> {
    let tf = lab.terraform(&fleet("batch/job", ""))?;
    tf.apply()?;
    tf.expect_empty_plan()?;
    let drained = dispatch(lab, "first")?;
    let pods = running_pods(drained, "first")?;

    tf.set(drained.name(), "drain", true)?;
    tf.apply()?;
    let other = dispatch(lab, "second")?;
    assert_ne!(other.name(), drained.name());
    finish(lab, other, "second")?;

    let connected_since = || {
        let clusters = lab["manager"].list("MultiKueueCluster")?;
        anyhow::Ok(clusters.iter().map(|cluster| cluster.condition("Active").clone()).collect::<Vec<_>>())
    };
    let connections = connected_since()?;
    tf.main(&fleet("batch/job, pod", ""))?;
    tf.apply()?;
    finish(lab, dispatch(lab, "third")?, "third")?;
    assert_eq!(connected_since()?, connections, "no worker was disconnected");

    let old = access(lab, other.name())?;
    tf.main(&fleet("batch/job, pod", "rotation = \"2\""))?;
    tf.apply()?;
    is_refused(&old)?;
    finish(lab, dispatch(lab, "fourth")?, "fourth")?;
    assert_eq!(running_pods(drained, "first")?, pods, "the first ran on through it all");
    tf.expect_empty_plan()?;

    // Kueue calls the connection Active for as long as it waits for an answer at the new address.
    let (silent, working) = (other.proxy()?, access(lab, other.name())?);
    silent.hang()?;
    let moved = format!("connections = {{ {} = {{ host = {} }} }}", other.name(), hcl(silent.host()));
    tf.main(&fleet("batch/job, pod", &format!("rotation = \"3\"\n{moved}\ntimeouts = {{ update = \"6s\" }}")))?;
    tf.apply_fails(&[&format!("MultiKueueCluster {}", other.name())])?;
    tf.apply_fails(&[&format!("MultiKueueCluster {}", other.name())])?;
    assert!(Client::new(&working)?.list("Workload").is_ok(), "its token is not revoked");
    drop(silent);
    tf.main(&fleet("batch/job, pod", "rotation = \"3\""))?;
    tf.apply()?;

    tf.destroy_fails(&["default/JobSet first", "drain"])?;
    finish(lab, drained, "first")?;
    eventually("the destroy is allowed", || tf.plan_with(&["-destroy"]).map(|_| true))?;
    tf.destroy()?;
    lab.clusters().try_for_each(expect_uninstalled)
}

fn impossible_groups_fail_at_plan(lab: &Lab) -> Result<()> {
    let tf = lab.terraform("")?;
    tf.own_provider_block()?;
    let fleet = |role: &str, attributes: &str| {
        format!(
            r#"provider "kueue" {{
  fleet    = "large"
  clusters = {{ for n in range(22) : "c${{n}}" => {{ paused = true, role = n == 0 ? "{role}" : "worker" }} }}
}}
resource "kueue_multikueue" "this" {{
  {attributes}
}}"#
        )
    };
    for (role, attributes, text) in [
        ("manager", "", "has 21 workers, and this Kueue allows 20"),
        ("worker", "", "no manager"),
        ("manager", r#"groups = { a = { workers = ["c0"] } }"#, "is the manager"),
        ("manager", r#"connections = { c1 = { secret_name = "a", cluster_profile = "b" } }"#, "not both"),
    ] {
        tf.main(&fleet(role, attributes))?;
        tf.plan_fails(&[text])?;
    }
    tf.main(&fleet("manager", "").replace("paused = true", "paused = true, retire = n < 2"))?;
    tf.plan_fails(&["\"c0\"]`: it is the manager", "\"c1\"]`: it is `paused`"]).map(drop)
}
