//! Installing JobSet and Kueue on a fleet, changing them, and catching hand edits.

use acceptance::prelude::*;

use crate::common::*;

const ALL: [&str; 3] = ["manager", "worker1", "worker2"];

pub fn tests() -> Vec<Test> {
    vec![
        Test::new(one_apply_installs_a_fleet_and_every_change_reaches_it, Needs::fleet(2).audit()),
        Test::new(one_apply_installs_a_fleet_and_every_change_reaches_it, Needs::fleet(2).audit().small_release())
            .under_tofu(),
        Test::new(real_files_apply_as_role_overrides_with_a_patch, Needs::fleet(1).corpus().local()),
        Test::new(
            an_apply_waits_out_a_webhook_and_names_one_that_never_answers,
            Needs::one().stand_ins().small_release(),
        ),
        Test::new(a_rejected_write_leaves_only_the_rest_to_do, Needs::workers(3).audit().stand_ins().small_release()),
        Test::new(bad_input_gives_one_error_before_any_write, Needs::one().audit().small_release()),
        Test::named(
            "install::the_same_on_upstreams_release",
            one_apply_installs_a_fleet_and_every_change_reaches_it,
            Needs::fleet(2).audit().upstream().variable("ACCEPTANCE_THOROUGH"),
        )
        .under_tofu(),
    ]
}

fn fleet(attributes: &str) -> String {
    installs(&format!("  config = file(\"kueue.yaml\")\n  lifecycle {{ create_before_destroy = true }}\n{attributes}"))
        + &flavor("")
}

/// One lab for the whole life of a fleet, since installing is most of the cost.
fn one_apply_installs_a_fleet_and_every_change_reaches_it(lab: &Lab) -> Result<()> {
    let tf = lab.terraform(&fleet(""))?;
    tf.write("kueue.yaml", "integrations:\n  frameworks: [batch/job]\n")?;
    installs_in_order(lab, &tf)?;
    a_framework_restarts_every_controller_and_a_comment_none(lab, &tf)?;
    hand_edits_are_named_and_mended(lab, &tf)?;
    overrides_and_triggers_restart_only_what_they_touch(lab, &tf)?;
    workers_leave_and_join_without_disturbing_the_others(lab, &tf)?;

    let pods = lab.pods(Kueue)?;
    tf.apply_with(&[&format!("-replace={KUEUE}")])?;
    assert_eq!(pods.restarted()?.len(), lab.clusters().count(), "a replacement restarts each controller");
    tf.expect_empty_plan()?;

    tf.destroy()?;
    for cluster in lab.clusters() {
        expect_uninstalled(cluster)?;
        assert!(cluster.serves("ClusterQueue")? && cluster.serves("JobSet")?, "the CRDs stay");
        assert_eq!(cluster.ids("ResourceFlavor")?, NONE);
        cluster.create_pod("default/afterwards")?;
    }
    Ok(())
}

fn installs_in_order(lab: &Lab, tf: &Terraform) -> Result<()> {
    let audit = lab.mark()?;
    tf.apply()?.expect_no_warnings()?;
    let writes = audit.writes()?;
    for cluster in lab.clusters() {
        let names: Vec<_> =
            writes.iter().filter(|write| write.cluster == cluster.name()).map(|write| &write.name).collect();
        let last_of_jobset = names.iter().rposition(|name| name.starts_with("jobset")).context("JobSet was written")?;
        assert!(last_of_jobset < names.iter().position(|name| *name == "kueue-system").context("Kueue was written")?);
        assert!(cluster.has("ResourceFlavor", "default")?);
        assert_eq!(
            cluster.loaded_config(Kueue)?["integrations"]["frameworks"],
            json!(["batch/job", "jobset.x-k8s.io/jobset"])
        );
    }
    let audit = lab.mark()?;
    tf.expect_empty_plan()?;
    assert!(audit.dry_runs()?.is_empty());
    audit.expect_no_writes()
}

fn certificates(cluster: &Cluster) -> Result<[Value; 3]> {
    let all = [
        cluster.get("Secret", "kueue-system/kueue-webhook-server-cert")?.at("/data/ca.crt").clone(),
        cluster
            .get("MutatingWebhookConfiguration", "kueue-mutating-webhook-configuration")?
            .at("/webhooks/0/clientConfig/caBundle")
            .clone(),
        cluster
            .get("CustomResourceDefinition", "localqueues.kueue.x-k8s.io")?
            .at("/spec/conversion/webhook/clientConfig/caBundle")
            .clone(),
    ];
    ensure!(all.iter().all(Value::is_string), "a certificate is missing");
    Ok(all)
}

fn a_framework_restarts_every_controller_and_a_comment_none(lab: &Lab, tf: &Terraform) -> Result<()> {
    let (kueue, jobset, issued) = (lab.pods(Kueue)?, lab.pods(JobSet)?, certificates(&lab["worker1"])?);
    tf.write("kueue.yaml", "integrations:\n  frameworks: [batch/job, pod]\n")?;
    let plan = tf.plan()?;
    assert_eq!((plan.resources(), plan.clusters()), (vec![KUEUE], ALL.to_vec()));
    plan.apply()?;
    assert_eq!(kueue.restarted()?, ALL);
    assert_eq!(jobset.restarted()?, NONE);
    for cluster in lab.clusters() {
        assert!(cluster.loaded_config(Kueue)?.items("/integrations/frameworks").contains(&json!("pod")));
        assert_eq!(cluster.list_in("ReplicaSet", "kueue-system")?.len(), 2, "it restarted once");
    }
    assert_eq!(certificates(&lab["worker1"])?, issued);

    let audit = lab.mark()?;
    tf.write("kueue.yaml", "# Pods too.\nintegrations:\n  frameworks: [batch/job, pod]\n")?;
    let plan = tf.plan()?;
    assert_eq!(plan.clusters(), NONE);
    plan.apply()?;
    audit.expect_no_writes()
}

fn hand_edits_are_named_and_mended(lab: &Lab, tf: &Terraform) -> Result<()> {
    let (worker, other) = (&lab["worker1"], &lab["worker2"]);
    let (config, image) =
        (worker.get("ConfigMap", &Kueue.config_map())?, controller_container(worker)?["image"].clone());
    let edited = json!({ "data": { CONFIG_KEY: format!("{}pprofBindAddress: \"\"\n", config["data"][CONFIG_KEY].as_str().unwrap_or_default()) } });
    worker.patch("ConfigMap", &Kueue.config_map(), edited.clone())?;
    let containers = json!([{ "name": "manager", "image": "example.test/kueue:v0.19.2" }]);
    worker.patch_strategic(
        "Deployment",
        &Kueue.deployment(),
        json!({ "spec": { "template": { "spec": { "containers": containers } } } }),
    )?;
    other.patch("Deployment", &Kueue.deployment(), json!({ "metadata": { "labels": { "team": "theirs" } } }))?;
    other.kubectl(&["rollout", "restart", "-n", "kueue-system", "deployment/kueue-controller-manager"])?;
    for cluster in [worker, other] {
        cluster.kubectl(&["rollout", "status", "-n", "kueue-system", "deployment/kueue-controller-manager"])?;
    }
    let pods = lab.pods(Kueue)?;
    let plan = tf.plan()?;
    assert_eq!(plan.clusters(), ["worker1"], "another's label and a restart are not drift");
    mentions(
        plan.found(KUEUE, "worker1"),
        &["drifted: ConfigMap kueue-system/kueue-manager-config", "Deployment", "image"],
    )?;
    plan.apply()?;
    assert_eq!(pods.restarted()?, ["worker1"]);
    assert_eq!(worker.get("ConfigMap", &Kueue.config_map())?["data"], config["data"]);
    assert_eq!(controller_container(worker)?["image"], image);

    // A pod may have started between the edit and its undoing.
    other.patch("ConfigMap", &Kueue.config_map(), edited)?;
    other.patch("ConfigMap", &Kueue.config_map(), json!({ "data": config["data"] }))?;
    worker.delete("ClusterRoleBinding", "jobset-manager-rolebinding")?;
    let pods = lab.pods(Kueue)?;
    let plan = tf.plan()?;
    assert_eq!((plan.clusters_of(KUEUE), plan.clusters_of(JOBSET)), (vec!["worker2"], vec!["worker1"]));
    plan.apply()?;
    assert_eq!(pods.restarted()?, ["worker2"]);
    assert!(worker.has("ClusterRoleBinding", "jobset-manager-rolebinding")?);
    Ok(())
}

fn overrides_and_triggers_restart_only_what_they_touch(lab: &Lab, tf: &Terraform) -> Result<()> {
    let mut attributes = String::new();
    for (attribute, restarts) in [
        (r#"role_overrides = { manager = { config = "clientConnection: {burst: 700}" } }"#, &["manager"][..]),
        (r#"cluster_overrides = { worker2 = { resources = { limits = { memory = "8Gi" } } } }"#, &["worker2"]),
        (r#"resources = { limits = { memory = "2Gi" } }"#, &["manager", "worker1"]),
        (r#"triggers = { reason = "new certificate" }"#, &ALL),
    ] {
        attributes += &format!("  {attribute}\n");
        tf.main(&fleet(&attributes))?;
        let pods = lab.pods(Kueue)?;
        tf.apply()?;
        assert_eq!(pods.restarted()?, restarts, "{attribute}");
    }
    assert_eq!(loaded_burst(&lab["manager"])?, Some(700));
    assert_eq!(controller_container(&lab["worker1"])?.text("/resources/limits/memory"), "2Gi");
    assert_eq!(controller_container(&lab["worker2"])?.text("/resources/limits/memory"), "8Gi");
    Ok(())
}

fn workers_leave_and_join_without_disturbing_the_others(lab: &Lab, tf: &Terraform) -> Result<()> {
    let audit = lab.mark()?;
    tf.remove_cluster("worker1")?;
    let plan = tf.plan()?;
    assert_eq!(plan.clusters(), ["worker1"]);
    plan.expect_warning(&["worker1", "left behind", "has sent there: 0"])?;
    plan.apply()?;
    audit.expect_no_writes()?;

    // It comes back bare, as a new worker would.
    lab["worker1"].delete("Deployment", &Kueue.deployment())?;
    lab["worker1"].delete("ResourceFlavor", "default")?;
    tf.add_cluster(&lab["worker1"])?;
    tf.apply()?;
    assert_eq!(audit.written_clusters()?, ["worker1"]);
    assert!(!lab["worker1"].get("ResourceFlavor", "default")?.is_terminating());
    Ok(())
}

fn real_files_apply_as_role_overrides_with_a_patch(lab: &Lab) -> Result<()> {
    let tf = lab.terraform(&installs(
        r#"role_overrides = {
    manager = { config = file("manager.yaml"), patches = [file("plugin.yaml")] }
    worker  = { config = file("worker.yaml") }
  }"#,
    ))?;
    for role in ["manager", "worker"] {
        tf.write(&format!("{role}.yaml"), std::fs::read(lab.shared(&format!("corpus/config/ci-infra-{role}.yaml"))?)?)?;
    }
    let mount = json!([{ "name": "plugins", "mountPath": "/plugins" }]);
    let pod = json!({
        "initContainers": [{ "name": "add-plugin", "image": "example.test/plugin", "volumeMounts": mount }],
        "containers": [{ "name": "manager", "volumeMounts": mount }],
        "volumes": [{ "name": "plugins", "emptyDir": {} }],
    });
    let metadata = json!({ "name": "kueue-controller-manager" });
    tf.write(
        "plugin.yaml",
        json!({ "kind": "Deployment", "metadata": metadata, "spec": { "template": { "spec": pod } } }).to_string(),
    )?;
    lab["manager"].install_cluster_profile_crd()?;
    tf.apply()?;
    tf.expect_empty_plan()?;

    let pod =
        |name: &str| anyhow::Ok(lab[name].get("Deployment", &Kueue.deployment())?.at("/spec/template/spec").clone());
    assert_eq!(pod("manager")?.text("/initContainers/0/name"), "add-plugin");
    assert_eq!(pod("manager")?.items("/volumes").len(), pod("worker1")?.items("/volumes").len() + 1);
    assert!(pod("worker1")?.items("/initContainers").is_empty());
    assert_eq!(
        lab["manager"].loaded_config(Kueue)?.text("/multiKueue/clusterProfile/accessProviders/0/name"),
        "google"
    );
    assert!(lab["worker1"].loaded_config(Kueue)?["multiKueue"].is_null());
    Ok(())
}

fn an_apply_waits_out_a_webhook_and_names_one_that_never_answers(lab: &Lab) -> Result<()> {
    let cluster = &lab["worker1"];
    cluster.fault(Kueue, Fault::RefuseWebhooks, Pods::All)?;
    let tf = lab.terraform(&(kueue(r#"timeouts = { create = "6s" }"#) + &flavor("")))?;
    tf.apply_fails(&["worker1", "kueue-webhook-service", "failed calling webhook"])?;
    assert!(!tf.state().contains("kueue_config"), "a failed first apply leaves nothing to taint");

    cluster.mend()?;
    cluster.fault(Kueue, Fault::RefuseWebhooksFor(Duration::from_secs(30)), Pods::All)?;
    // With no `depends_on` either.
    tf.main(&(kueue("") + r#"resource "kueue_resource_flavor" "this" { name = "default" }"#))?;
    tf.apply()?;
    assert!(cluster.has("ResourceFlavor", "default")?);
    tf.expect_empty_plan().map(drop)
}

fn a_rejected_write_leaves_only_the_rest_to_do(lab: &Lab) -> Result<()> {
    let tf = lab.terraform(&(kueue("") + &flavor("")))?;
    let proxy = lab["worker2"].proxy()?;
    tf.set("worker2", "host", proxy.host())?;
    tf.apply()?;

    proxy.reject(422, |call| call.is_write())?;
    tf.main(&(kueue("") + &flavor(r#"node_labels = { pool = "a" }"#)))?;
    tf.apply_fails(&["worker2", "ResourceFlavor default"])?;
    assert_eq!(tf.plan()?.clusters(), ["worker2"]);

    proxy.reject(422, |call| call.is_write() && call.path.contains("/deployments/"))?;
    tf.main(&(kueue(&burst(600)) + &flavor(r#"node_labels = { pool = "a" }"#)))?;
    tf.apply_fails(&["worker2", "Deployment kueue-system/kueue-controller-manager"])?;
    proxy.pass()?;
    let mut lacking = Vec::new();
    for cluster in lab.clusters() {
        lacking.extend((loaded_burst(cluster)? != Some(600)).then(|| cluster.name()));
    }
    let (plan, audit) = (tf.plan()?, lab.mark()?);
    assert!(lacking.contains(&"worker2") && !lacking.contains(&"worker1"));
    assert_eq!(plan.clusters_of(KUEUE), lacking);
    plan.apply()?;
    assert_eq!(audit.written_clusters()?, lacking);
    tf.expect_empty_plan().map(drop)
}

fn bad_input_gives_one_error_before_any_write(lab: &Lab) -> Result<()> {
    let audit = lab.mark()?;
    let refuses = |main: String, change: &dyn Fn(&Terraform) -> Result<()>, texts: &[&str]| {
        let tf = lab.terraform(&main)?;
        change(&tf)?;
        let run = tf.apply_fails(texts)?;
        ensure!(run.diagnostics.iter().filter(|found| found.is_error).count() == 1, "{}", run.errors());
        anyhow::Ok(())
    };
    let unchanged = |_: &Terraform| Ok(());
    let truncated = |tf: &Terraform| {
        let whole = std::fs::read_to_string(lab.releases().manifest(Kueue, "0.19.2"))?;
        tf.write("mirror/kueue/v0.19.2/manifests.yaml", whole.get(..whole.len() / 2).unwrap_or_default())?;
        tf.set_provider("release_mirror", "mirror")
    };
    let failing = |tf: &Terraform| {
        tf.set_provider("release_mirror", format!("http://127.0.0.1:{}", acceptance::Port::claim()?.number()))
    };
    let two_managers = |tf: &Terraform| {
        tf.add_cluster_as("manager", &lab["worker1"])?;
        tf.set("worker1", "role", "manager")
    };
    refuses(kueue("").replace("0.19.2", "0.19.99"), &unchanged, &["0.19.99"])?;
    refuses(kueue(""), &truncated, &["manifests.yaml"])?;
    refuses(kueue(""), &failing, &["127.0.0.1"])?;
    refuses(kueue(&format!("manifest_sha256 = \"{}\"", "0".repeat(64))), &unchanged, &["manifest_sha256"])?;
    refuses(kueue(r#"config = "a: [b""#), &unchanged, &["config", "line 1"])?;
    refuses(
        kueue("cluster_overrides = { workr1 = { replicas = 2 } }"),
        &unchanged,
        &["workr1", "Did you mean \"worker1\""],
    )?;
    refuses(kueue(""), &|tf| tf.set("worker1", "config_path", "nowhere.yaml"), &["worker1", "nowhere.yaml"])?;
    refuses(kueue(""), &|tf| tf.set("worker1", "config_context", "other"), &["worker1", "no context \"other\""])?;
    refuses(
        kueue(""),
        &|tf| tf.set("worker1", "exec", json!({ "api_version": "v", "command": "c", "arg": [] })),
        &["arg", "\"args\""],
    )?;
    refuses(kueue(""), &two_managers, &["More than one manager"])?;
    refuses(kueue(""), &|tf| tf.add_cluster_as("twin", &lab["worker1"]), &["twin", "worker1", "same cluster"])?;
    audit.expect_no_writes()
}
