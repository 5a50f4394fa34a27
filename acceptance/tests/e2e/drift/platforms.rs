//! Imitations of what managed platforms and admission policies do.

use acceptance::prelude::*;

use crate::common::*;

const WEBHOOKS: [(&str, &str); 4] = [
    ("MutatingWebhookConfiguration", "kueue-mutating-webhook-configuration"),
    ("ValidatingWebhookConfiguration", "kueue-validating-webhook-configuration"),
    ("MutatingWebhookConfiguration", "jobset-mutating-webhook-configuration"),
    ("ValidatingWebhookConfiguration", "jobset-validating-webhook-configuration"),
];

/// A strategic merge patch as a field manager.
pub fn patch_as(cluster: &Cluster, manager: &str, kind: &str, id: &str, patch: Value) -> Result<()> {
    let (namespace, name) = id.split_once('/').unwrap_or(("default", id));
    cluster
        .kubectl(&["patch", kind, name, "-n", namespace, "--field-manager", manager, "-p", &patch.to_string()])
        .map(drop)
}

fn term(key: &str, values: &[&str]) -> Value {
    json!({ "key": key, "operator": "NotIn", "values": values })
}

/// Adds the terms that are missing to the `namespaceSelector` of each webhook.
fn add_terms(cluster: &Cluster, manager: &str, (kind, name): (&str, &str), terms: &[Value]) -> Result<()> {
    let with_terms = |hook: &Value| {
        let held = hook.items("/namespaceSelector/matchExpressions");
        let all: Vec<_> = held.iter().chain(terms.iter().filter(|term| !held.contains(term))).collect();
        json!({ "name": hook["name"], "namespaceSelector": { "matchExpressions": all } })
    };
    let hooks: Value = cluster.get(kind, name)?.items("/webhooks").iter().map(with_terms).collect();
    patch_as(cluster, manager, kind, name, json!({ "webhooks": hooks }))
}

/// Installs a policy that changes one resource at admission, and waits until a dry run on `probe` shows `sign`.
fn mutate(cluster: &Cluster, name: &str, resource: [&str; 2], change: &str, probe: &str, sign: &str) -> Result<()> {
    let rule = json!({ "apiGroups": [resource[0]], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": [resource[1]] });
    let policy = json!({
        "matchConstraints": { "resourceRules": [rule] }, "failurePolicy": "Fail", "reinvocationPolicy": "Never",
        "matchConditions": [{ "name": "kueue", "expression": "object.metadata.name.startsWith('kueue-')" }],
        "mutations": [{ "patchType": "JSONPatch", "jsonPatch": { "expression": change } }],
    });
    for (kind, spec) in
        [("MutatingAdmissionPolicy", policy), ("MutatingAdmissionPolicyBinding", json!({ "policyName": name }))]
    {
        let version = "admissionregistration.k8s.io/v1beta1";
        cluster.apply(&json!({ "apiVersion": version, "kind": kind, "metadata": { "name": name }, "spec": spec }))?;
    }
    eventually("the policy acts", || Ok(dry_run(cluster, probe, "{}")?.contains(sign)))
}

fn dry_run(cluster: &Cluster, object: &str, patch: &str) -> Result<String> {
    let kind = if object.contains("x-k8s.io") { "--type=merge" } else { "--type=strategic" };
    cluster.kubectl(&["patch", object, "-n", "kueue-system", kind, "--dry-run=server", "-o", "json", "-p", patch])
}

const CONTROLLER: &str = "deployment/kueue-controller-manager";

pub fn their_changes_need_no_setting(lab: &Lab, tf: &Terraform) -> Result<()> {
    let cluster = &lab["worker1"];
    let requests = || {
        let audit = lab.mark()?;
        tf.expect_empty_plan()?.expect_no_warnings()?;
        audit.expect_no_writes()?;
        anyhow::Ok(audit.requests()?.len())
    };
    let on_a_plain_cluster = requests()?;

    // AKS.
    let aks = [term("control-plane", &["true"]), term("kubernetes.azure.com/managedby", &["aks"])];
    let enforce = || WEBHOOKS.iter().try_for_each(|hooks| add_terms(cluster, "admissionsenforcer", *hooks, &aks));
    enforce()?;
    // GKE and its Autopilot.
    let system = term("kubernetes.io/metadata.name", &["kube-system", "gke-gmp-system", "gke-managed-cim"]);
    add_terms(cluster, "gke", WEBHOOKS[2], &[system])?;
    let annotated = |key: &str| json!({ "metadata": { "annotations": { key: "x" } } });
    patch_as(cluster, "glbc", "Service", "kueue-system/kueue-webhook-service", annotated("cloud.google.com/neg"))?;
    let autopilot = r#"[
        JSONPatch{op: "add", path: "/spec/template/spec/containers/0/resources/requests/ephemeral-storage", value: "1Gi"},
        JSONPatch{op: "add", path: "/spec/template/spec/tolerations", value: [
            {"key": "kubernetes.io/arch", "operator": "Equal", "value": "amd64", "effect": "NoSchedule"}]}]"#;
    mutate(cluster, "autopilot", ["apps", "deployments"], autopilot, CONTROLLER, "ephemeral-storage")?;
    // EKS's CloudWatch add-on, and Rancher's dashboard when it redeploys.
    let on_pods = |key: &str| json!({ "spec": { "template": annotated(key) } });
    patch_as(
        cluster,
        "manager",
        "Deployment",
        &Kueue.deployment(),
        on_pods("cloudwatch.aws.amazon.com/auto-annotate-java"),
    )?;
    patch_as(cluster, "rancher", "Deployment", &JobSet.deployment(), on_pods("cattle.io/timestamp"))?;
    patch_as(cluster, "rancher", "Namespace", "kueue-system", annotated("field.cattle.io/projectId"))?;
    // OpenShift.
    for name in ["kueue", "jobset"] {
        let secret = json!([{ "name": format!("{name}-controller-manager-dockercfg-x7k2p") }]);
        let (account, manager) = (format!("{name}-system/{name}-controller-manager"), "openshift-controller-manager");
        patch_as(
            cluster,
            manager,
            "ServiceAccount",
            &account,
            json!({ "imagePullSecrets": secret, "secrets": secret }),
        )?;
        cluster.kubectl(&[
            "rollout",
            "status",
            "-n",
            &format!("{name}-system"),
            &format!("deployment/{name}-controller-manager"),
        ])?;
    }
    let labels = json!({ "metadata": { "labels": { "pod-security.kubernetes.io/warn": "restricted" } } });
    patch_as(cluster, "pod-security-admission-label-synchronization-controller", "Namespace", "kueue-system", labels)?;
    assert_eq!(requests()?, on_a_plain_cluster);
    assert!(on_a_plain_cluster <= 20, "{on_a_plain_cluster}");

    // The enforcer makes itself the writer of a selector that a person has just edited.
    let selectors = |(kind, name)| {
        anyhow::Ok(
            cluster
                .get(kind, name)?
                .items("/webhooks")
                .iter()
                .map(|hook| hook["namespaceSelector"].clone())
                .collect::<Value>(),
        )
    };
    let before = [selectors(WEBHOOKS[0])?, selectors(WEBHOOKS[1])?];
    add_terms(cluster, "kubectl-edit", WEBHOOKS[0], &[term("team", &["a"])])?;
    let replaced = json!({ "name": "vjob.kb.io", "namespaceSelector": { "matchExpressions": [term("team", &["b"])] } });
    patch_as(cluster, "kubectl-edit", WEBHOOKS[1].0, WEBHOOKS[1].1, json!({ "webhooks": [replaced] }))?;
    enforce()?;
    let plan = tf.plan()?;
    mentions(plan.found(KUEUE, "worker1"), &[WEBHOOKS[0].1, "webhooks[vjob.kb.io].namespaceSelector"])?;
    plan.apply()?.expect_no_warnings()?;
    assert_eq!(selectors(WEBHOOKS[1])?, before[1], "the apply keeps the platform's terms");
    enforce()?;
    assert_eq!(selectors(WEBHOOKS[0])?, before[0]);
    assert_eq!(requests()?, on_a_plain_cluster);
    Ok(())
}

pub fn a_value_rewritten_at_admission_is_warned_of(cluster: &Cluster, tf: &Terraform) -> Result<()> {
    let cap =
        r#"[JSONPatch{op: "add", path: "/spec/template/spec/containers/0/resources/limits/memory", value: "600Mi"}]"#;
    mutate(cluster, "cap", ["apps", "deployments"], cap, CONTROLLER, "600Mi")?;
    // A plan reads only a Service's metadata.
    let (service, port) = (
        "service/kueue-controller-manager-metrics-service",
        r#"[JSONPatch{op: "add", path: "/spec/ports/0/targetPort", value: 9999}]"#,
    );
    let only_metrics = format!("object.metadata.name.contains('metrics') ? {port} : []");
    mutate(cluster, "port", ["", "services"], &only_metrics, service, "9999")?;
    cluster.delete("Service", "kueue-system/kueue-controller-manager-metrics-service")?;
    tf.main(&installs(r#"resources = { limits = { memory = "8Gi" } }"#))?;
    let (applied, plan) = (tf.apply()?, tf.expect_empty_plan()?);
    for run in [&applied, &plan] {
        run.expect_warning(&["worker1", "resources.limits.memory is 600Mi, not 8Gi"])?;
        run.expect_warning(&["worker1", "targetPort is 9999, not 8443"])?;
    }

    for name in ["cap", "port"] {
        cluster.delete("MutatingAdmissionPolicyBinding", name)?;
    }
    let limit = json!({ "spec": { "template": { "spec": { "containers": [{ "name": "manager", "resources": { "limits": { "memory": "1Gi" } } }] } } } });
    eventually("the policies are gone", || {
        let port = dry_run(cluster, service, r#"{"spec":{"ports":[{"port":8443,"targetPort":1}]}}"#)?;
        Ok(dry_run(cluster, CONTROLLER, &limit.to_string())?.contains("\"1Gi\"") && !port.contains(": 9999"))
    })?;
    let lines = plan.diagnostics.iter().flat_map(|warning| warning.detail.lines());
    for command in lines.filter_map(|line| line.trim().strip_prefix("kubectl ")) {
        cluster.kubectl(&command.split(' ').collect::<Vec<_>>())?;
    }
    tf.apply()?;
    assert_eq!(controller_container(cluster)?.text("/resources/limits/memory"), "8Gi");
    tf.expect_empty_plan()?.expect_no_warnings()
}

pub fn a_field_that_admission_adds_to_a_queue_is_warned_of(cluster: &Cluster, tf: &Terraform) -> Result<()> {
    let queue = |name: &str| {
        format!("resource \"kueue_cluster_queue\" \"{name}\" {{\nname = \"kueue-{name}\"\ndepends_on = [{KUEUE}]\n}}\n")
    };
    let main = tf.read("main.tf")?;
    let probe = json!({ "apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "ClusterQueue", "metadata": { "name": "kueue-probe" }, "spec": {} });
    cluster.apply(&probe)?;
    let join = r#"[JSONPatch{op: "add", path: "/spec/cohortName", value: "everyone"}]"#;
    let object = "clusterqueues.v1beta2.kueue.x-k8s.io/kueue-probe";
    mutate(cluster, "join", ["kueue.x-k8s.io", "clusterqueues"], join, object, "everyone")?;
    tf.main(&(main.clone() + &queue("joined")))?;
    for run in [&tf.apply()?, &*tf.expect_empty_plan()?] {
        run.expect_warning(&["worker1", "ClusterQueue kueue-joined", "spec.cohortName was added as everyone"])?;
    }
    cluster.delete("MutatingAdmissionPolicyBinding", "join")?;
    tf.main(&main)?;
    tf.apply().map(drop)
}
