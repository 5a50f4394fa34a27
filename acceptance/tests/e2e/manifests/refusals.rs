//! What an apply says when a cluster refuses the objects of a file.

use acceptance::prelude::*;

use crate::common::refuse_pods_with;

/// A policy that repeats a value, in a denial or in a warning.
const POLICY: &str = "
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: NAME}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: ['*'], resources: [configmaps]}]},
  validations: [{expression: '!has(object.data) || !has(object.data.NAME)', messageExpression: '\"weak: \" + object.data.NAME'}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: NAME}, spec: {
  policyName: NAME, validationActions: [ACTION]}}";

fn deployment(name: &str, container: &str) -> String {
    format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: {name}}}, spec: {{selector: {{matchLabels: {{app: x}}}},
          template: {{metadata: {{labels: {{app: x}}}}, spec: {{containers: [{{name: main, image: none, {container}}}]}}}}}}}}"
    )
}

fn config_map(data: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: pins}}, data: {{{data}}}}}")
}

/// The configuration names `a.yaml` and `b.yaml`.
pub fn they_come_at_once_and_quote_no_value(cluster: &Cluster, tf: &Terraform) -> Result<()> {
    for (name, action) in [("advised", "Warn"), ("denied", "Deny")] {
        cluster.apply_yaml(&POLICY.replace("NAME", name).replace("ACTION", action))?;
    }
    let probe = ["create", "configmap", "probe", "--dry-run=server", "--from-literal=denied=x"];
    eventually("the policies act", || Ok(cluster.kubectl(&probe).is_err()))?;
    tf.write("a.yaml", config_map("advised: fig-4711"))?;
    tf.write("b.yaml", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: b}}")?;
    let warned = tf.apply()?;
    warned.expect_warning(&["ConfigMap default/pins", "weak: (hidden)"])?;
    let mut seen = warned.output();

    let documents = [
        deployment("number", "env: [{name: PIN, value: 918273}]"),
        deployment("quantity", "resources: {limits: {memory: 1GB}}"),
        deployment("choice", "imagePullPolicy: plum"),
        "{apiVersion: v1, kind: Secret, metadata: {name: plain}, data: {key: open sesame}}".to_owned(),
    ];
    tf.write("b.yaml", documents.join("\n---\n"))?;
    let refused = tf.apply_fails(&[
        "env[name=\"PIN\"].value: expected string",
        "Deployment quantity (b.yaml, document 2, line 4): `spec.template.spec.containers[0].resources.limits.memory`",
        "imagePullPolicy: Unsupported value: \"(hidden)\": supported values: \"Always\"",
        "`data.key` is not base64",
        "Correct the object",
    ])?;
    seen += &refused.output();

    // A lone write has no dry run before it.
    tf.write("b.yaml", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: b}}")?;
    tf.write("a.yaml", config_map("denied: quince"))?;
    seen += &tf.apply_fails(&["weak: (hidden)"])?.output();

    // The status of a rollout that fails quotes its pods' refusal.
    refuse_pods_with(cluster, "PIN")?;
    tf.write("a.yaml", deployment("unready", "env: [{name: PIN, value: medlar}]"))?;
    tf.replace("main.tf", "  files = [", "  wait = true\n  timeouts = { update = \"3s\" }\n  files = [")?;
    seen += &tf.apply_fails(&["Deployment unready (a.yaml", "weak: (hidden)"])?.output();
    seen += &tf.state();
    for value in ["fig-4711", ":918273", "1GB", "plum", "sesame", "quince", "medlar"] {
        assert!(!seen.contains(value), "{value}: {seen}");
    }
    Ok(())
}
