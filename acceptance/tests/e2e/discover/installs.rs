//! A manager and a worker that were installed and wired by hand.

use acceptance::Component;
use acceptance::prelude::*;

use super::{empty_folder, expect_adoption, expect_running, run, start_job, written};
use crate::common::job::Job;
use crate::common::*;
use crate::takeover::{chart, helm_install};

const CREDENTIAL: &str = "never-written-down";

#[derive(Clone, Copy, PartialEq)]
pub enum By {
    Chart,
    Manifests,
}

fn install(lab: &Lab, cluster: &Cluster, component: Component, by: By) -> Result<()> {
    let mut objects = documents(&std::fs::read_to_string(lab.releases().manifest(component, component.version()))?)?;
    let file = objects
        .iter_mut()
        .find_map(|object| object.pointer_mut(&format!("/data/{CONFIG_KEY}")))
        .context("a Configuration")?;
    let mut config = yaml(file.text(""))?;
    if component == Kueue {
        config["integrations"]["frameworks"] = json!(["batch/job", "jobset.x-k8s.io/jobset"]);
        let namespaces =
            json!({ "key": "kubernetes.io/metadata.name", "operator": "In", "values": ["vision", "default"] });
        config["managedJobsNamespaceSelector"] = json!({ "matchExpressions": [namespaces] });
        config["waitForPodsReady"] = json!({ "timeout": if cluster.name() == "manager" { "45m" } else { "20m" } });
    }
    *file = config.to_string().into();
    if by == By::Manifests {
        // As the chart does, in the order in which the namespaces were written.
        let webhooks = objects.iter_mut().filter_map(|object| object.get_mut("webhooks")?.as_array_mut()).flatten();
        for webhook in webhooks.filter(|one| component == Kueue && one.text("/rules/0/apiGroups/0") != "kueue.x-k8s.io")
        {
            webhook["namespaceSelector"] = config["managedJobsNamespaceSelector"].clone();
        }
        let file = lab.files().write(
            format!("{}-{}.json", cluster.name(), component.name()),
            json!({ "apiVersion": "v1", "kind": "List", "items": objects }).to_string(),
        )?;
        cluster.kubectl(&["apply", "--server-side", "--validate=false", "-f", &file.to_string_lossy()])?;
        return cluster.wait_until_ready(component);
    }
    let tag = format!("v{}", component.version());
    let values = match component {
        Kueue => json!({
            "managerConfig": { "controllerManagerConfigYaml": config.to_string() },
            "controllerManager": {
                "featureGates": [{ "name": "PartialAdmission", "enabled": false }],
                "tolerations": [{ "key": "system", "operator": "Exists" }],
                "manager": { "image": { "repository": "registry.example.com/kueue", "tag": tag }, "resources": { "limits": { "memory": "8Gi" } } },
            },
        }),
        _ => json!({ "image": { "tag": tag } }),
    };
    let scratch = lab.terraform("")?;
    let values = scratch.write("values.json", values.to_string())?;
    let chart = match lab.controllers() {
        Controllers::Real => std::env::var(format!("{}_CHART", component.name().to_uppercase()))?,
        _ => chart(lab, &scratch, component)?,
    };
    helm_install(cluster, component, &chart, &["-f", &values.to_string_lossy()])
}

/// Twelve teams, each with a flavor, a ClusterQueue and a LocalQueue. Flux applies the flavors, and Argo CD the rest.
fn queues(is_manager: bool) -> String {
    let checks = if is_manager { "admissionChecksStrategy: {admissionChecks: [{name: dispatch}]}," } else { "" };
    let team = |number: usize| {
        format!(
            "---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {{name: pool-{number}, labels: {{kustomize.toolkit.fluxcd.io/name: flavors, kustomize.toolkit.fluxcd.io/namespace: flux}}}}
spec: {{nodeLabels: {{example.com/pool: pool-{number}}}}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {{name: team-{number}, annotations: {{argocd.argoproj.io/tracking-id: 'queues:kueue.x-k8s.io/ClusterQueue:/team-{number}'}}}}
spec: {{
  {checks} cohortName: all, namespaceSelector: {{}}, preemption: {{withinClusterQueue: LowerPriority}},
  resourceGroups: [{{coveredResources: [nvidia.com/gpu], flavors: [{{name: pool-{number}, resources: [{{name: nvidia.com/gpu, nominalQuota: '{}'}}]}}]}}]}}
---
{{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {{namespace: default, name: team-{number}}}, spec: {{clusterQueue: team-{number}}}}}
",
            8 * number
        )
    };
    (1..=12).map(team).collect()
}

/// None of these names is the worker's, so only the kubeconfig tells where the connection leads.
const WIRING: &str = "
{apiVersion: kueue.x-k8s.io/v1beta2, kind: MultiKueueCluster, metadata: {name: east}, spec: {clusterSource: {kubeConfig: {locationType: Secret, location: east-secret}}}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: MultiKueueConfig, metadata: {name: regions}, spec: {clusters: [east]}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata: {name: dispatch}
spec: {controllerName: kueue.x-k8s.io/multikueue, parameters: {apiGroup: kueue.x-k8s.io, kind: MultiKueueConfig, name: regions}}
";

/// A queue that is inactive already, which must not hold up the takeover.
const INACTIVE: &str = "
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {namespace: default, name: left}, spec: {clusterQueue: gone}}
";

/// What the controller runs with. The gates are left out, since they move from the flag to the Configuration.
fn settings(cluster: &Cluster, component: Component) -> Result<Value> {
    let pods = cluster.controller_pods(component)?;
    let (pod, config) = (pods.first().context("a pod")?.at("/spec"), cluster.loaded_config(component)?);
    let container = ["image", "imagePullPolicy", "resources", "securityContext", "livenessProbe", "env"]
        .map(|key| &pod["containers"][0][key]);
    let mut frameworks = config.items("/integrations/frameworks").to_vec();
    frameworks.sort_by_key(Value::to_string);
    let of_config = ["waitForPodsReady", "clientConnection", "leaderElection"].map(|key| &config[key]);
    Ok(json!([pod["tolerations"], pod["nodeSelector"], pod["securityContext"], container, frameworks, of_config]))
}

/// `by` is for the manager, and then for the worker.
pub fn adopt(lab: &Lab, by: [By; 2]) -> Result<()> {
    let (manager, worker) = (&lab["manager"], &lab["worker1"]);
    each_at_once(lab.clusters().zip(by), |(cluster, by)| {
        [JobSet, Kueue].into_iter().try_for_each(|component| install(lab, cluster, component, by))?;
        eventually("Kueue takes the queues", || cluster.apply_yaml(&queues(cluster.name() == "manager")).map(|()| true))
    })?;
    let variables = json!([{ "name": "API_TOKEN", "value": CREDENTIAL }, { "name": "GOMAXPROCS", "value": "2" }]);
    let patch =
        json!({ "spec": { "template": { "spec": { "containers": [{ "name": "manager", "env": variables }] } } } });
    worker.kubectl(&[
        "patch",
        "-n",
        "kueue-system",
        "deployment/kueue-controller-manager",
        "-p",
        &patch.to_string(),
    ])?;
    worker.kubectl(&["rollout", "status", "-n", "kueue-system", "deployment/kueue-controller-manager"])?;
    let kubeconfig = format!("--from-file=kubeconfig={}", worker.kubeconfig().display());
    manager.kubectl(&["create", "secret", "generic", "-n", "kueue-system", "east-secret", &kubeconfig])?;
    manager.apply_yaml(WIRING)?;
    manager.wait_for("MultiKueueCluster", "east", "Active")?;
    worker.apply_yaml(INACTIVE)?;
    eventually("Kueue calls the queue inactive", || {
        Ok(worker.get("LocalQueue", "default/left")?.condition("Active")["status"] == "False")
    })?;
    let job = Job { kind: "JobSet", ..Job::new("default", "training", "team-1", 8) };
    let started = (lab.controllers() == Controllers::Real).then(|| start_job(lab, manager, &job)).transpose()?;
    let all_settings =
        || each_at_once(lab.clusters(), |cluster| Ok([settings(cluster, JobSet)?, settings(cluster, Kueue)?]));
    let before = all_settings()?;

    let (tf, is_manager) = (empty_folder(lab)?, |cluster: &Cluster| cluster.name() == "manager");
    a_cluster_that_cannot_be_read_is_named(lab, &tf)?;
    let audit = lab.mark()?;
    let said = run(lab, &tf, is_manager, &[])?;
    audit.expect_no_writes()?;
    mentions(
        &said,
        &["Argo CD's Application queues", "--cascade=false", "Flux's Kustomization flux/flavors", "`API_TOKEN`"],
    )?;
    let written = written(&tf)?;
    println!("{said}\n{written}");
    let secrets = [CREDENTIAL, worker.access().token()?];
    assert!(
        secrets.iter().all(|secret| !written.contains(secret) && !said.contains(secret)) && !written.contains("= null")
    );
    assert!(!written.contains("namespaceSelector"), "the webhooks follow the Configuration");
    assert!(!written.contains("internalCertManagement"), "a default is no setting");
    mentions(&written, &["kueue_multikueue.this.checks[\"dispatch\"]", "secret_name", "for_each", "GOMAXPROCS"])?;
    let lines: usize = ["main.tf", "queues.tf", "imports.tf"]
        .iter()
        .flat_map(|name| tf.read(name))
        .map(|text| text.lines().count())
        .sum();
    assert!(lines < 200, "{lines} lines");
    mentions(
        &format!("{:#}", run(lab, &tf, is_manager, &[]).err().context("it overwrote its files")?),
        &["main.tf", "overwritten"],
    )?;

    expect_adoption(lab, &tf)?;
    assert_eq!(all_settings()?, before);
    for (cluster, _) in lab.clusters().zip(by).filter(|(_, by)| *by == By::Chart) {
        assert_eq!(*cluster.loaded_config(Kueue)?.at("/featureGates/PartialAdmission"), false);
    }
    manager.wait_for("MultiKueueCluster", "east", "Active")?;
    started.iter().try_for_each(|started| expect_running(lab, &job, started))?;
    std::fs::remove_file(tf.dir().join("imports.tf"))?;
    tf.expect_empty_plan().map(drop)
}

fn a_cluster_that_cannot_be_read_is_named(lab: &Lab, tf: &Terraform) -> Result<()> {
    let stranger = lab["worker1"].access().with(Credential::Token("wrong".to_owned()));
    let kubeconfig = lab.files().write("stranger.kubeconfig", stranger.kubeconfig("locked"))?;
    let failure = run(lab, tf, |_| false, &["--kubeconfig", &kubeconfig.to_string_lossy(), "--worker", "locked"]);
    mentions(
        &format!("{:#}", failure.err().context("it passed over a cluster")?),
        &["Cluster \"locked\" cannot be read"],
    )?;
    ensure!(std::fs::read_dir(tf.dir())?.next().is_none(), "it wrote a file");
    Ok(())
}
