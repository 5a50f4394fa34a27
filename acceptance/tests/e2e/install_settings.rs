//! The settings that add objects to an install: `high_availability`, `monitoring` and `cert_manager`.

mod cert_manager;

use acceptance::crd;
use acceptance::prelude::*;

use crate::common::*;

const SCRAPER: &str = r#"scraper = { namespace = "monitoring", service_account = "prometheus" }"#;
const SERVICE_MONITOR: &str = "monitoring.coreos.com/v1/ServiceMonitor";
const POD_MONITORING: &str = "monitoring.googleapis.com/v1/PodMonitoring";

pub fn tests() -> Vec<Test> {
    vec![
        Test::new(every_setting_applies_and_can_be_taken_back, Needs::one().upstream().limited_priority()),
        Test::new(
            a_scraper_reads_the_real_controllers_metrics,
            Needs::one().real_controllers().local().variable("MONITOR_CRDS"),
        ),
    ]
}

/// The same settings on both installs.
fn both(settings: &str) -> String {
    installs(settings).replace("version = \"0.12.0\"", &format!("version = \"0.12.0\"\n{settings}"))
}

fn every_setting_applies_and_can_be_taken_back(lab: &Lab) -> Result<()> {
    let settings = format!(
        "priority_class_name = \"system-cluster-critical\"\nlog_level = 4\nhigh_availability = true\ncert_manager = {{}}\n\
         monitoring = {{ labels = {{ release = \"prometheus\" }}, {SCRAPER} }}"
    );
    let (cluster, tf) = (&lab["worker1"], lab.terraform(&both(&settings))?);
    tf.plan()?.expect_warning(&["Missing CRD certificates.cert-manager.io", "Install cert-manager first"])?;
    cluster.apply(&crd("monitoring.coreos.com", &["v1"], "ServiceMonitor", "Namespaced"))?;
    cert_manager::imitate(lab, cluster, || {
        tf.apply()?.expect_no_warnings()?;
        tf.expect_empty_plan()?;
        for of in [JobSet, Kueue] {
            let pods = cluster.controller_pods(of)?;
            assert_eq!(pods.len(), 2);
            assert_eq!(pods[0].text("/spec/priorityClassName"), "system-cluster-critical");
            assert_eq!(pods[0].items("/spec/topologySpreadConstraints").len(), 2);
            assert!(pods[0].items("/spec/containers/0/args").contains(&json!("--zap-log-level=4")));
            assert_eq!(*cluster.get("PodDisruptionBudget", &of.deployment())?.at("/spec/maxUnavailable"), 1);
            assert_eq!(*cluster.loaded_config(of)?.at("/internalCertManagement/enable"), false);
        }
        let monitors = cluster.list(SERVICE_MONITOR)?;
        assert_eq!(Vec::from_iter(monitors.iter().map(|one| one.text("/metadata/labels/release"))), ["prometheus"; 2]);
        cluster.kubectl(&["auth", "can-i", "get", "/metrics", "--as=system:serviceaccount:monitoring:prometheus"])?;
        assert!(monitors.iter().all(|one| one.text("/spec/endpoints/0/bearerTokenFile").is_empty()));
        assert_eq!(cluster.list("v1/ResourceQuota")?.len(), 2, "the class needs a quota in each namespace");
        a_new_deployment_owns_the_quota_of_the_last(cluster, &tf)?;
        cluster.apply_yaml(QUEUES_BY_HAND)?;

        for (settings, certificates) in [("", 0), ("cert_manager = {}", 4)] {
            tf.main(&both(settings))?;
            tf.apply().with_context(|| format!("changing to {settings:?}"))?;
            assert_eq!(cluster.list("cert-manager.io/v1/Certificate")?.len(), certificates);
            assert_eq!(users_objects(cluster, "v1beta1")?.len(), 3, "the conversion webhook answers");
            tf.expect_empty_plan()?;
        }
        assert!(cluster.list(SERVICE_MONITOR)?.is_empty() && cluster.list("PodDisruptionBudget")?.is_empty());
        assert!(cluster.list("v1/ResourceQuota")?.is_empty());
        the_migration_guides_patch_applies(cluster, &tf)?;
        cluster_profiles_must_be_served_as_the_release_reads_them(cluster, &tf)?;
        a_monitor_with_a_token_file_stays_until_the_next_change(cluster, &tf)
    })
}

fn a_new_deployment_owns_the_quota_of_the_last(cluster: &Cluster, tf: &Terraform) -> Result<()> {
    cluster.kubectl(&[
        "delete",
        "deployment",
        "-n",
        "jobset-system",
        "jobset-controller-manager",
        "--cascade=orphan",
    ])?;
    tf.apply()?;
    let quota = cluster.get("v1/ResourceQuota", &format!("{}-critical-pods", JobSet.deployment()))?;
    assert_eq!(quota.text("/metadata/ownerReferences/0/uid"), cluster.get("Deployment", &JobSet.deployment())?.uid());
    Ok(())
}

fn cluster_profiles_must_be_served_as_the_release_reads_them(cluster: &Cluster, tf: &Terraform) -> Result<()> {
    cluster.install_crd("multicluster.x-k8s.io/v1alpha2", "ClusterProfile")?;
    let main = tf.read("main.tf")?;
    tf.replace("main.tf", "jobset = ", "config = \"featureGates: {MultiKueueClusterProfile: true}\"\njobset = ")?;
    tf.plan_fails(&["ClusterProfile v1alpha1 is not served", "worker1"])?;
    tf.main(&main)
}

/// The patches give the objects that release 0.2.0 wrote for `monitoring = {}`.
fn a_monitor_with_a_token_file_stays_until_the_next_change(cluster: &Cluster, tf: &Terraform) -> Result<()> {
    let name = "kueue-controller-manager-metrics-monitor";
    let secret = json!({ "name": "kueue-metrics-server-cert", "key": "ca.crt" });
    let endpoint = json!({
        "path": "/metrics", "port": "https", "scheme": "https",
        "tlsConfig": { "serverName": "kueue-controller-manager-metrics-service.kueue-system.svc", "ca": { "secret": secret } },
        "bearerTokenFile": "/var/run/secrets/kubernetes.io/serviceaccount/token",
    });
    let mut patches =
        vec![json!({ "kind": "ServiceMonitor", "metadata": { "name": name }, "spec": { "endpoints": [endpoint] } })];
    for kind in ["ServiceAccount", "Secret", "ClusterRole", "ClusterRoleBinding"] {
        patches.push(json!({ "kind": kind, "metadata": { "name": "kueue-metrics-scraper" }, "$patch": "delete" }));
    }
    let earlier = format!("patches = {}", hcl(Vec::from_iter(patches.iter().map(Value::to_string))));
    for (more, has_file) in [(earlier.as_str(), true), ("", true), ("replicas = 2", false)] {
        tf.main(&both("cert_manager = {}").replace("jobset = ", &format!("monitoring = {{}}\n{more}\njobset = ")))?;
        tf.apply()?;
        let live = cluster.get(SERVICE_MONITOR, &format!("kueue-system/{name}"))?;
        assert_eq!(live.at("/spec/endpoints/0/bearerTokenFile").is_string(), has_file, "{more}");
        tf.expect_empty_plan()?;
    }
    Ok(())
}

fn the_migration_guides_patch_applies(cluster: &Cluster, tf: &Terraform) -> Result<()> {
    tf.replace(
        "main.tf",
        "jobset = ",
        &format!("patches = [{}]\njobset = ", hcl(recipes("migrating", "yaml")?.concat())),
    )?;
    tf.apply()?;
    assert_eq!(controller_container(cluster)?.text("/imagePullPolicy"), "IfNotPresent");
    assert!(!cluster.ids("RoleBinding")?.iter().any(|id| id.ends_with("kueue-visibility-server-auth-reader")));
    tf.expect_empty_plan().map(drop)
}

/// Reads the metrics of the Services that a ServiceMonitor selects, as a Prometheus with this token would.
pub fn scrape(cluster: &Cluster, monitor: &Value, token: &str) -> Result<String> {
    let labels = monitor.at("/spec/selector/matchLabels").as_object().context("a selector")?;
    let selector = labels.iter().map(|(key, value)| format!("{key}={}", value.text(""))).collect::<Vec<_>>().join(",");
    let listing = ["get", "services", "-n", monitor.namespace(), "-l", &selector, "-o=json", "--token", token];
    let services: Value = serde_json::from_str(&cluster.kubectl(&listing)?)?;
    let endpoint = monitor.at("/spec/endpoints/0");
    let mut ports =
        services.items("/items").iter().flat_map(|one| one.items("/spec/ports").iter().map(move |port| (one, port)));
    let (service, port) = ports.find(|(_, port)| port["name"] == endpoint["port"]).context("it selects no port")?;
    let secret = format!("{}/{}", monitor.namespace(), endpoint.text("/authorization/credentials/name"));
    let lent = cluster.get("Secret", &secret)?.decoded("/data/token").context("a token")?;
    fetch(cluster, service, port["port"].as_u64().unwrap_or_default(), endpoint, &lent)
}

fn fetch(cluster: &Cluster, service: &Value, port: u64, endpoint: &Value, token: &str) -> Result<String> {
    let server = format!("--server={}://{}", endpoint.text("/scheme"), cluster.address_behind(service, port)?);
    cluster.kubectl(&["get", "--raw", endpoint.text("/path"), &server, "--insecure-skip-tls-verify", "--token", token])
}

/// Installs the monitors' own CRDs, and gives the token of the account `monitoring/prometheus`.
pub fn prepare_scraper(cluster: &Cluster) -> Result<String> {
    cluster.kubectl(&["apply", "--server-side", "-f", &std::env::var("MONITOR_CRDS")?])?;
    cluster.create_namespace("monitoring")?;
    cluster.kubectl(&["create", "serviceaccount", "-n", "monitoring", "prometheus"])?;
    Ok(cluster.kubectl(&["create", "token", "-n", "monitoring", "prometheus"])?.trim().to_owned())
}

fn the_guides_alerts_use_real_metrics(cluster: &Cluster, scrape: impl Fn() -> Result<String>) -> Result<()> {
    // A counter appears with its first event.
    cluster.apply(&jobset("evicted", 1))?;
    eventually("the job is admitted", || Ok(cluster.list("Workload")?.iter().any(|one| one.is("Admitted"))))?;
    cluster.patch("Workload", &cluster.ids("Workload")?[0], json!({ "spec": { "active": false } }))?;
    eventually("the eviction is counted", || Ok(scrape()?.contains("kueue_evicted_workloads_total{")))?;
    let rules = recipes("monitoring", "yaml")?.concat();
    let words = rules.split(|c: char| !c.is_alphanumeric() && c != '_');
    let used = Vec::from_iter(words.filter(|word| word.starts_with("kueue_")).map(|name| format!("\n{name}{{")));
    assert!(used.len() > 3);
    mentions(&scrape()?, &Vec::from_iter(used.iter().map(String::as_str).chain(["status=\"active\"", "reason=\""])))
}

fn a_scraper_reads_the_real_controllers_metrics(lab: &Lab) -> Result<()> {
    let cluster = &lab["worker1"];
    let token = prepare_scraper(cluster)?;
    let tf = lab.terraform(&(both(&format!("monitoring = {{ {SCRAPER} }}")) + &flavor("") + &queues("")))?;
    tf.apply()?.expect_no_warnings()?;
    // A field that the CRD does not have would be dropped, and show as drift.
    tf.expect_empty_plan()?;
    let monitor = |of: acceptance::Component, kind| cluster.get(kind, &format!("{}-metrics-monitor", of.deployment()));
    mentions(&scrape(cluster, &monitor(JobSet, SERVICE_MONITOR)?, &token)?, &["controller_runtime_reconcile_total"])?;
    the_guides_alerts_use_real_metrics(cluster, || scrape(cluster, &monitor(Kueue, SERVICE_MONITOR)?, &token))?;

    tf.replace("main.tf", SCRAPER, &format!("kind = \"PodMonitoring\", {SCRAPER}"))?;
    tf.apply()?.expect_no_warnings()?;
    tf.expect_empty_plan()?;
    let endpoint = monitor(Kueue, POD_MONITORING)?.at("/spec/endpoints/0").clone();
    let secret = endpoint.text("/authorization/credentials/secret/name");
    let secret = cluster.kubectl(&["get", "secret", "-n", "kueue-system", secret, "-o=json", "--token", &token])?;
    let lent = serde_json::from_str::<Value>(&secret)?.decoded("/data/token").context("a token")?;
    let service = cluster.get("Service", &format!("{}-metrics-service", Kueue.deployment()))?;
    let port = endpoint["port"].as_u64().context("a port")?;
    mentions(&fetch(cluster, &service, port, &endpoint, &lent)?, &["kueue_cluster_queue_status"])?;
    let stranger = cluster.kubectl(&["create", "token", "-n", "monitoring", "default"])?;
    let refusal =
        fetch(cluster, &service, port, &endpoint, stranger.trim()).err().context("a stranger may read them")?;
    mentions(&format!("{refusal:#}"), &["Forbidden", "system:serviceaccount:monitoring:default"])
}
