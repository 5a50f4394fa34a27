//! `kueue_operator_install`, with each operator's own release.

use acceptance::Component::{self, AppWrapper, KubeRay, Lws, MpiOperator, Trainer};
use acceptance::prelude::*;

use crate::common::*;

const OPERATORS: [Component; 4] = [Lws, AppWrapper, MpiOperator, KubeRay];
const LWS: &str = "kueue_operator_install.lws";

pub fn tests() -> Vec<Test> {
    let with_lws = || Needs::one().release(Lws, "0.9.0").release(Lws, "0.10.0");
    // KubeRay has no download, so only a mirror has it.
    let all = OPERATORS.into_iter().fold(with_lws().shared("releases"), |needs, of| needs.release(of, of.version()));
    vec![
        Test::new(each_release_installs_shows_a_hand_edit_and_goes, all.upstream().stand_ins()),
        Test::new(any_rendered_file_is_an_operator, Needs::one().small_release()),
        Test::new(
            a_leader_worker_set_runs_through_an_upgrade,
            with_lws().real_controllers().local().variable("LWS_BIN").variable("LWS_NEXT_BIN"),
        ),
        Test::new(
            the_guides_trainer_queues_and_runs_a_train_job,
            Needs::one().real_controllers().local().helm().variable("TRAINER_BIN").variable("TRAINER_CHART"),
        ),
    ]
}

fn operator(name: &str, attributes: &str) -> String {
    format!("resource \"kueue_operator_install\" \"{name}\" {{\n  operator = \"{name}\"\n{attributes}\n}}\n")
}

fn release(of: Component) -> String {
    operator(of.name(), &format!("  version = \"{}\"", of.version()))
}

/// Kueue with Jobs, and the frameworks of these operators.
fn kueue_for(operators: &[Component]) -> String {
    let lists: Vec<_> = operators.iter().map(|of| format!("kueue_operator_install.{}.frameworks", of.name())).collect();
    kueue(&format!(
        "config = \"integrations: {{frameworks: [batch/job]}}\"\nextra_frameworks = concat({})",
        lists.join(", ")
    ))
}

fn upgrade_lws(cluster: &Cluster, tf: &Terraform) -> Result<()> {
    tf.replace("main.tf", "\"0.9.0\"", "\"0.10.0\"")?;
    let shown = tf.run(&["plan", "-no-color", "-out=upgrade.tfplan"])?.succeeded()?.stdout;
    let lines = shown.lines().filter(|line| !line.contains("Refreshing state")).count();
    ensure!(lines < 60 && shown.contains("LeaderWorkerSet moves from 0.9.0 to 0.10.0"), "{lines} lines:\n{shown}");
    println!("the plan of the upgrade has {lines} lines");
    tf.apply_with(&["upgrade.tfplan"])?;
    let pods = cluster.controller_pods(Lws)?;
    assert!(pods.len() == 2 && pods.iter().all(|pod| pod.text("/spec/containers/0/image").ends_with(":v0.10.0")));
    tf.expect_empty_plan().map(drop)
}

fn each_release_installs_shows_a_hand_edit_and_goes(lab: &Lab) -> Result<()> {
    let cluster = &lab["worker1"];
    let tf = lab.terraform(&(OPERATORS.map(release).concat() + &kueue_for(&OPERATORS)))?;
    tf.apply()?.expect_no_warnings()?;
    tf.expect_empty_plan()?.expect_no_warnings()?;
    let frameworks = cluster.loaded_config(Kueue)?.at("/integrations/frameworks").to_string();
    let named = ["leaderworkerset", "appwrapper", "mpijob", "raycluster", "rayjob", "rayservice"];
    mentions(&frameworks, &named)?;

    let elsewhere = json!({ "spec": { "template": { "spec": { "nodeSelector": { "pool": "other" } } } } });
    for of in OPERATORS {
        cluster.patch("Deployment", &of.deployment(), elsewhere.clone())?;
    }
    let plan = tf.plan()?;
    for of in OPERATORS {
        mentions(plan.found(&format!("kueue_operator_install.{}", of.name()), "worker1"), &[&of.deployment()])?;
    }
    plan.apply()?;
    for of in OPERATORS {
        assert!(cluster.get("Deployment", &of.deployment())?.at("/spec/template/spec/nodeSelector/pool").is_null());
    }
    upgrade_lws(cluster, &tf)?;

    let file = lab.releases().manifest(MpiOperator, MpiOperator.version());
    tf.write("twice.tf", operator("training", &format!("manifest_file = {}", hcl(file.to_string_lossy()))))?;
    tf.plan_fails(&["Two installs claim one CRD", "mpijobs.kubeflow.org"])?;
    tf.write("twice.tf", "")?;

    tf.destroy()?;
    assert_eq!(cluster.ids("Deployment")?, [""; 0]);
    assert_eq!(cluster.ids("ValidatingWebhookConfiguration")?, [""; 0]);
    Ok(())
}

/// As `helm template` gives it without `--namespace`.
const RENDERED: &str = "
{apiVersion: v1, kind: ServiceAccount, metadata: {name: spark}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: spark}, data: {workers: '10'}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: spark-operator}
spec:
  selector: {matchLabels: {app: spark}}
  template:
    metadata: {labels: {app: spark}}
    spec: {serviceAccountName: spark, containers: [{name: main, image: 'example.com/spark:v2.1.0'}]}
";

fn any_rendered_file_is_an_operator(lab: &Lab) -> Result<()> {
    let attributes = "manifest_file = \"spark.yaml\"\nnamespace = \"data\"\nframeworks = [\"kubeflow.org/tfjob\"]";
    let (cluster, tf) = (&lab["worker1"], lab.terraform(&operator("spark", attributes))?);
    tf.plan_fails(&["spark.yaml"])?;
    tf.write("spark.yaml", RENDERED)?;
    tf.apply()?;
    tf.expect_empty_plan()?;
    assert_eq!(tf.attributes("kueue_operator_install.spark")?["frameworks"], json!(["kubeflow.org/tfjob"]));

    let pods = cluster.ids("Pod")?;
    tf.replace("spark.yaml", "'10'", "'20'")?;
    tf.apply()?;
    assert_eq!(cluster.get("ConfigMap", "data/spark")?.text("/data/workers"), "20");
    assert_ne!(cluster.ids("Pod")?, pods, "the controller may read that ConfigMap");

    std::fs::remove_file(tf.dir().join("spark.yaml"))?;
    tf.plan()?.expect_warning(&["an apply will fail", "spark.yaml"])?;
    tf.apply_fails(&["spark.yaml"])?;
    tf.destroy()?;
    assert_eq!(cluster.ids("Deployment")?, [""; 0]);
    Ok(())
}

fn a_leader_worker_set_runs_through_an_upgrade(lab: &Lab) -> Result<()> {
    let queues = flavor("") + &queues("");
    let (cluster, tf) = (&lab["worker1"], lab.terraform(&(release(Lws) + &kueue_for(&[Lws]) + &queues))?);
    tf.apply()?;
    let container = json!({ "name": "main", "image": "none", "resources": { "requests": { "cpu": "2" } } });
    let group = json!({ "size": 3, "workerTemplate": { "spec": { "containers": [container] } } });
    cluster.apply(&json!({
        "apiVersion": "leaderworkerset.x-k8s.io/v1", "kind": "LeaderWorkerSet",
        "metadata": { "namespace": "default", "name": "server", "labels": { "kueue.x-k8s.io/queue-name": "main" } },
        "spec": { "replicas": 1, "leaderWorkerTemplate": group },
    }))?;
    let running = || {
        let pods = cluster.list_in("Pod", "default")?;
        anyhow::Ok(Vec::from_iter(pods.iter().filter(|pod| pod.is("Ready")).map(|pod| pod.uid().to_owned())))
    };
    let pods = eventually_some("its three pods run", || Ok(Some(running()?).filter(|pods| pods.len() == 3)))?;
    assert!(matches!(&cluster.list("Workload")?[..], [workload] if workload.is("Admitted")));

    upgrade_lws(cluster, &tf)?;
    assert_eq!(running()?, pods);

    let listed = "config = \"integrations: {frameworks: [batch/job, leaderworkerset.x-k8s.io/leaderworkerset]}\"";
    tf.main(&(kueue(listed) + &queues))?;
    let refusal = tf.plan_fails(&["default/LeaderWorkerSet server"])?;
    println!("{}", refusal.errors());
    tf.set_provider("disruption", json!({ "allow_lost": true }))?;
    assert_eq!(tf.plan()?.actions(LWS), ["delete"]);
    Ok(())
}

fn the_guides_trainer_queues_and_runs_a_train_job(lab: &Lab) -> Result<()> {
    let recipe = recipes("operators", "terraform")?.into_iter().find(|block| block.contains("trainer.yaml"));
    let jobset = "resource \"kueue_jobset_install\" \"this\" {\n  version = \"0.12.0\"\n}\n";
    let main = recipe.context("the recipe")? + jobset + &flavor("") + &queues("");
    let (cluster, tf, chart) = (&lab["worker1"], lab.terraform(&main)?, std::env::var("TRAINER_CHART")?);
    for line in recipes("operators", "sh")?.concat().lines() {
        let (command, file) = line.split_once(" > ").context("a command that writes a file")?;
        let words = command.split(' ').skip(1).map(|word| if word == "\"$CHART\"" { &chart } else { word });
        tf.write(file, cluster.helm(&Vec::from_iter(words))?)?;
    }
    tf.apply()?.expect_no_warnings()?;
    tf.expect_empty_plan()?.expect_no_warnings()?;

    for name in ["first", "second"] {
        cluster.apply(&json!({
            "apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": "TrainJob",
            "metadata": { "namespace": "default", "name": name, "labels": { "kueue.x-k8s.io/queue-name": "main" } },
            "spec": {
                "runtimeRef": { "name": "torch-distributed" },
                "trainer": { "numNodes": 2, "resourcesPerNode": { "requests": { "cpu": "3" } } },
            },
        }))?;
    }
    let running = || {
        let pods = cluster.list_in("Pod", "default")?;
        anyhow::Ok(Vec::from_iter(pods.iter().filter(|pod| pod.is("Ready")).map(|pod| pod.uid().to_owned())))
    };
    let pods = eventually_some("one job's two pods run", || Ok(Some(running()?).filter(|pods| pods.len() == 2)))?;
    eventually(
        "the other job waits",
        || Ok(*cluster.get("ClusterQueue", "main")?.at("/status/pendingWorkloads") == 1),
    )?;

    // The chart gives the certificate's keys empty values, which must not replace the controller's.
    let certificate =
        || anyhow::Ok(cluster.get("Secret", "kubeflow-system/kubeflow-trainer-webhook-cert")?["data"].clone());
    let (issued, controllers) = (certificate()?, cluster.pod_ids(Trainer)?);
    tf.replace("main.tf", "\"trainer.yaml\"", "\"trainer.yaml\"\ntriggers = { again = 1 }")?;
    tf.apply()?;
    tf.expect_empty_plan()?;
    assert_ne!(cluster.pod_ids(Trainer)?, controllers);
    assert!(certificate()? == issued, "the certificate has changed");
    assert_eq!(running()?, pods);

    tf.replace("main.tf", "resource_groups", "stop_policy = \"HoldAndDrain\"\nresource_groups")?;
    tf.plan()?.expect_warning(&["1 running job will be stopped", "default/TrainJob", "6 cpu"]).map(drop)
}
