//! Configurations and objects that several subjects use.

pub mod job;
pub mod sighting;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use acceptance::prelude::*;

pub const KUEUE: &str = "kueue_config.this";
pub const JOBSET: &str = "kueue_jobset_install.this";
pub const FLAVOR: &str = "kueue_resource_flavor.this";

pub const NONE: [&str; 0] = [];

pub const CONFIG_KEY: &str = "controller_manager_config.yaml";

/// `kueue_fleet`, as the output `fleet`.
pub const FLEET_STATUS: &str = "data \"kueue_fleet\" \"this\" {}\noutput \"fleet\" { value = data.kueue_fleet.this }\n";

/// Kueue alone, with more attributes.
pub fn kueue(attributes: &str) -> String {
    format!("resource \"kueue_config\" \"this\" {{\n  version = \"0.19.2\"\n{attributes}\n}}\n")
}

/// JobSet, and Kueue with more attributes.
pub fn installs(attributes: &str) -> String {
    let kueue = kueue(&format!("  jobset = kueue_jobset_install.this.version\n{attributes}"));
    format!("resource \"kueue_jobset_install\" \"this\" {{\n  version = \"0.12.0\"\n}}\n{kueue}")
}

/// A flavor named `default`, after Kueue.
pub fn flavor(attributes: &str) -> String {
    format!(
        "resource \"kueue_resource_flavor\" \"this\" {{\n  name = \"default\"\n  depends_on = [{KUEUE}]\n{attributes}\n}}\n"
    )
}

/// A ClusterQueue `main` on that flavor, and a LocalQueue `default/main`.
pub fn queues(attributes: &str) -> String {
    format!(
        r#"
resource "kueue_cluster_queue" "this" {{
  name            = "main"
  resource_groups = [{{ flavors = [{{ name = {FLAVOR}.name, quota = {{ cpu = 8 }} }}] }}]
{attributes}
}}
resource "kueue_local_queue" "this" {{
  name          = "main"
  namespace     = "default"
  cluster_queue = kueue_cluster_queue.this.name
}}
"#
    )
}

/// A setting that is valid on every release, and easy to tell apart once a controller has loaded it.
pub fn burst(value: u64) -> String {
    format!("  config = \"clientConnection: {{burst: {value}}}\"")
}

pub fn loaded_burst(cluster: &Cluster) -> Result<Option<u64>> {
    Ok(cluster.loaded_config(Kueue)?["clientConnection"]["burst"].as_u64())
}

/// A ConfigMap through `kueue_manifests`: the cheapest resource there is, since it needs no install.
pub fn note(name: &str, text: &str, attributes: &str) -> String {
    let object =
        json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": name }, "data": { "text": text } });
    manifests(name, &object.to_string(), attributes)
}

pub fn manifests(name: &str, yaml: &str, attributes: &str) -> String {
    format!(
        "resource \"kueue_manifests\" \"{name}\" {{\n  name = \"{name}\"\n  yaml = {}\n{attributes}\n}}\n",
        hcl(yaml)
    )
}

pub fn note_on(cluster: &Cluster, name: &str) -> Result<String> {
    Ok(cluster.get("ConfigMap", &format!("default/{name}"))?.text("/data/text").to_owned())
}

/// One job of `pods` pods that ask for a CPU each, for the LocalQueue `main`.
pub fn jobset(name: &str, pods: u32) -> Value {
    let container = json!({ "name": "main", "image": "none", "resources": { "requests": { "cpu": "1" } } });
    let job =
        json!({ "parallelism": pods, "completions": pods, "template": { "spec": { "containers": [container] } } });
    json!({
        "apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet",
        "metadata": { "namespace": "default", "name": name, "labels": { "kueue.x-k8s.io/queue-name": "main" } },
        "spec": { "replicatedJobs": [{ "name": "job", "template": { "spec": job } }] },
    })
}

/// A flavor, a ClusterQueue and a LocalQueue named `by-hand`, at the version that every release serves.
pub const QUEUES_BY_HAND: &str = "
{apiVersion: kueue.x-k8s.io/v1beta1, kind: ResourceFlavor, metadata: {name: by-hand}}
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: ClusterQueue
metadata: {name: by-hand}
spec:
  cohort: all
  namespaceSelector: {}
  resourceGroups: [{coveredResources: [cpu], flavors: [{name: by-hand, resources: [{name: cpu, nominalQuota: '4'}]}]}]
---
{apiVersion: kueue.x-k8s.io/v1beta1, kind: LocalQueue, metadata: {namespace: default, name: by-hand}, spec: {clusterQueue: by-hand}}
";

/// Makes those, with an admitted workload.
pub fn work_by_hand(cluster: &Cluster) -> Result<()> {
    eventually("Kueue takes the queues", || cluster.apply_yaml(QUEUES_BY_HAND).map(|()| true))?;
    cluster.admit_workload("default/training", "by-hand").map(drop)
}

/// The UID of every queue and workload that is not being deleted.
pub fn users_objects(cluster: &Cluster, version: &str) -> Result<BTreeMap<String, String>> {
    let mut uids = BTreeMap::new();
    for kind in ["ResourceFlavor", "ClusterQueue", "LocalQueue", "Workload"] {
        let objects = cluster.list(&format!("kueue.x-k8s.io/{version}/{kind}"))?;
        let living = objects.iter().filter(|object| !object.is_terminating());
        uids.extend(living.map(|object| (format!("{kind} {}", object.id()), object.uid().to_owned())));
    }
    Ok(uids)
}

pub fn controller_container(cluster: &Cluster) -> Result<Value> {
    Ok(cluster.get("Deployment", &Kueue.deployment())?.at("/spec/template/spec/containers/0").clone())
}

/// When the last of Kueue's present pods turned ready, rounded down to the second.
pub fn ready_since(cluster: &Cluster) -> Result<jiff::Timestamp> {
    let pods = cluster.controller_pods(Kueue)?;
    ensure!(pods.iter().all(|pod| pod.is("Ready")), "a pod on {} is not ready", cluster.name());
    let times = pods.iter().map(|pod| pod.condition("Ready").text("/lastTransitionTime"));
    Ok(times.max().context("Kueue has no pod")?.parse()?)
}

/// Has the cluster refuse each new pod whose first container has a variable of this name, and repeat its value.
pub fn refuse_pods_with(cluster: &Cluster, variable: &str) -> Result<()> {
    let (api_version, metadata) = ("admissionregistration.k8s.io/v1", json!({ "name": "no-variable" }));
    let pods = json!({ "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"] });
    let found = format!("object.spec.containers[0].?env.orValue([]).filter(it, it.name == '{variable}')");
    let rule = json!({ "expression": format!("size({found}) == 0"), "messageExpression": format!("'weak: ' + {found}[0].value") });
    let policy = json!({ "matchConstraints": { "resourceRules": [pods] }, "validations": [rule] });
    let binding = json!({ "policyName": "no-variable", "validationActions": ["Deny"] });
    for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)] {
        cluster.apply(&json!({ "apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec }))?;
    }
    let probe = ["run", "probe", "--image=none", "--dry-run=server", &format!("--env={variable}=x")];
    eventually("the policy acts", || {
        Ok(cluster.kubectl(&probe).is_err_and(|error| format!("{error:#}").contains("weak: x")))
    })
}

/// Makes each run write its report as JSON, for [`report`].
pub fn ask_for_report(tf: &Terraform) {
    tf.env("KUEUE_REPORT_FILE", "report.json");
}

/// The last run's report.
pub fn report(tf: &Terraform) -> Result<Value> {
    serde_json::from_str(&tf.read("report.json")?).context("reading the report")
}

/// The fenced blocks of a guide that are in this language.
pub fn recipes(guide: &str, language: &str) -> Result<Vec<String>> {
    let text = std::fs::read_to_string(acceptance::workspace::root().join(format!("docs/guides/{guide}.md")))?;
    let start = format!("{language}\n");
    let found = Vec::from_iter(text.split("```").filter_map(|block| block.strip_prefix(&start)).map(str::to_owned));
    ensure!(!found.is_empty(), "the guide {guide} has no block of {language}");
    Ok(found)
}

/// Starts an apply, and returns once the provider has logged this text.
pub fn apply_until(tf: &Terraform, logged: &str) -> Result<acceptance::Running> {
    tf.write("provider.log", "")?;
    tf.env("TF_LOG_PROVIDER", "info");
    tf.env("TF_LOG_PATH", "provider.log");
    let apply = tf.spawn_apply()?;
    ["TF_LOG_PROVIDER", "TF_LOG_PATH"].into_iter().for_each(|name| tf.unset_env(name));
    eventually(&format!("the provider logs {logged:?}"), || Ok(tf.read("provider.log")?.contains(logged)))?;
    Ok(apply)
}

/// Runs `work`, and `step` again and again beside it, with the number of its round. A step that fails is the last.
pub fn meanwhile<T>(step: impl FnMut(usize) -> Result<()> + Send, work: impl FnOnce() -> Result<T>) -> Result<T> {
    /// Ends the steps even if an assertion in `work` panics.
    struct End<'a>(&'a AtomicBool);
    impl Drop for End<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let end = End(&done);
        let steps = scope.spawn(|| (1..).take_while(|_| !done.load(Ordering::Relaxed)).try_for_each(step));
        let outcome = work();
        drop(end);
        steps.join().map_err(|_| anyhow::anyhow!("a step panicked"))?.and(outcome)
    })
}

pub fn expect_uninstalled(cluster: &Cluster) -> Result<()> {
    for kind in
        ["Deployment", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "APIService", "ClusterRole"]
    {
        // The API server registers each CRD's group by itself.
        let is_ours = |id: &String| {
            (id.contains("kueue") || id.contains("jobset")) && (kind != "APIService" || id.contains("visibility"))
        };
        let left: Vec<_> = cluster.ids(kind)?.into_iter().filter(is_ours).collect();
        ensure!(left.is_empty(), "{} still has the {kind}s {left:?}", cluster.name());
    }
    Ok(())
}
