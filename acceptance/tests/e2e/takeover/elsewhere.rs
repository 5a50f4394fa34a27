//! Helm releases with a name and a namespace of their own.

use acceptance::crd;
use acceptance::prelude::*;

use crate::common::*;
use crate::install_settings::{prepare_scraper, scrape};

const IN_PLACE: &str = "namespace = \"ml-platform\"\nadopt = true";
const SERVICE_MONITOR: &str = "monitoring.coreos.com/v1/ServiceMonitor";

fn install(cluster: &Cluster, chart: &str, options: &[&str]) -> Result<()> {
    cluster.helm(&[&["install", "batch", chart, "-n", "ml-platform", "--create-namespace"], options].concat())?;
    cluster.wait_until_ready(Kueue)?;
    eventually("Kueue takes the queues", || cluster.apply_yaml(QUEUES_BY_HAND).map(|()| true))
}

fn expect_only_ours(cluster: &Cluster) -> Result<()> {
    assert_eq!(cluster.ids("Deployment")?, ["ml-platform/kueue-controller-manager"]);
    assert_eq!(cluster.ids("MutatingWebhookConfiguration")?, ["kueue-mutating-webhook-configuration"]);
    assert_eq!(cluster.helm(&["list", "--short", "-A"])?.trim(), "");
    // Both controllers inject their authority into the CRDs, and the new one has the last word once the old has stopped.
    let objects = eventually_some("the conversion webhook answers", || users_objects(cluster, "v1beta1").map(Some))?;
    assert_eq!(objects.keys().filter(|id| id.ends_with("by-hand")).count(), 3);
    Ok(())
}

/// Submits a Job that is far above its queue's quota. It must be taken, and come back suspended.
fn submit(cluster: &Cluster, round: usize) -> Result<Value> {
    std::thread::sleep(Duration::from_millis(150));
    let container = json!({ "name": "main", "image": "none", "resources": { "requests": { "cpu": "100" } } });
    let labels = json!({ "kueue.x-k8s.io/queue-name": "by-hand" });
    cluster.apply(&json!({
        "apiVersion": "batch/v1", "kind": "Job",
        "metadata": { "namespace": "default", "name": format!("large-{round}"), "labels": labels },
        "spec": { "template": { "spec": { "restartPolicy": "Never", "containers": [container] } } },
    }))
}

pub fn a_release_of_any_name_is_taken_over_in_place(lab: &Lab) -> Result<()> {
    let (cluster, tf) = (&lab["worker1"], lab.terraform(&kueue("adopt = true"))?);
    let chart = super::chart(lab, &tf, Kueue)?;
    for template in std::fs::read_dir(format!("{chart}/templates"))? {
        let path = template?.path();
        let text = std::fs::read_to_string(&path)?.replace("kueue-system", "ml-platform");
        std::fs::write(path, text.replace("\"kueue-", "\"batch-kueue-"))?;
    }
    install(cluster, &chart, &[])?;
    cluster.apply(&crd("monitoring.coreos.com", &["v1"], "ServiceMonitor", "Namespaced"))?;
    let labels = json!({ "metadata": { "labels": { "chart": "only" } } });
    let metrics = "batch-kueue-controller-manager-metrics-service";
    cluster.patch("Service", &format!("ml-platform/{metrics}"), labels)?;
    let monitor =
        "{apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, metadata: {namespace: ml-platform, name: own},
        spec: {selector: {matchLabels: {chart: only}}}}";
    eventually("the monitor is taken", || cluster.apply_yaml(monitor).map(|()| true))?;
    tf.plan_fails(&["another namespace", "namespace = \"ml-platform\""])?;

    tf.main(&kueue(IN_PLACE))?;
    let plan = tf.plan()?;
    plan.expect_warning(&["ServiceMonitor ml-platform/own will select no Service", "Set `monitoring`"])?;
    meanwhile(|round| submit(cluster, round).map(drop), || plan.apply())?;
    expect_only_ours(cluster)?;
    tf.expect_empty_plan().map(drop)
}

pub fn no_job_gets_past_the_takeover_of_upstreams_chart(lab: &Lab) -> Result<()> {
    let (cluster, tf) = (&lab["worker1"], lab.terraform(&kueue(IN_PLACE))?);
    let token = prepare_scraper(cluster)?;
    let values = "
enablePrometheus: true
controllerManager:
  imagePullSecrets: [{name: registry}]
  tolerations: [{key: system, operator: Exists}]
  manager:
    priorityClassName: system-cluster-critical
    image: {repository: registry.example.com/kueue, tag: v0.19.2}
    resources: {limits: {memory: 8Gi}}
";
    install(cluster, &std::env::var("KUEUE_CHART")?, &["-f", &tf.write("values.yaml", values)?.to_string_lossy()])?;
    let lost = tf.plan()?;
    println!("{}", lost.warnings());
    lost.expect_warning(&["registry.example.com", "imagePullSecrets", "tolerations", "priorityClassName", "8Gi"])?;
    lost.expect_warning(&["ServiceMonitor ml-platform/batch-kueue-controller-manager-metrics-monitor"])?;

    let kept = r#"
  image_repository    = "registry.example.com/kueue"
  image_pull_secrets  = ["registry"]
  tolerations         = [{ key = "system", operator = "Exists" }]
  priority_class_name = "system-cluster-critical"
  resources           = { limits = { memory = "8Gi" } }
  monitoring          = { scraper = { namespace = "monitoring", service_account = "prometheus" } }
"#;
    tf.main(&kueue(&format!("{IN_PLACE}{kept}")))?;
    let plan = tf.plan()?;
    println!("{}", plan.warnings());
    let step = |round| {
        ensure!(submit(cluster, round)?.at("/spec/suspend") == true, "Job {round} was not suspended");
        Ok(())
    };
    meanwhile(step, || plan.apply())?;
    let jobs = cluster.list("Job")?;
    println!("{} Jobs were submitted during the takeover", jobs.len());
    eventually("each Job is in the queue", || Ok(cluster.list_metadata("Workload")?.len() == jobs.len()))?;
    assert!(cluster.list("Job")?.iter().all(|job| job.at("/status/startTime").is_null()));
    assert!(jobs.len() > 1 && cluster.list_in("Pod", "default")?.is_empty());
    expect_only_ours(cluster)?;
    let monitor = cluster.get(SERVICE_MONITOR, "ml-platform/kueue-controller-manager-metrics-monitor")?;
    mentions(&scrape(cluster, &monitor, &token)?, &["kueue_pending_workloads{"])?;
    tf.expect_empty_plan().map(drop)
}
