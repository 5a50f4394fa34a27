//! Changes whose effect on jobs is not known, and those that must never be called so.

use acceptance::prelude::*;

use super::{Job, RESEARCH_QUOTA, edited, queues};
use crate::common::*;

const NOT_KNOWN: &str = "the effect on jobs is not known";
const RAISE: (&str, &str) = (RESEARCH_QUOTA, "\"nvidia.com/gpu\" = 32");

/// Two jobs run in `research`, one on each worker.
pub fn a_change_that_is_not_known_says_so(lab: &Lab, tf: &Terraform) -> Result<()> {
    tf.env("KUEUE_REPORT_FILE", "report.md");
    tf.set_provider("disruption", json!({ "max_stopped": 0 }))?;
    let everyday = "replicas = 2\nlog_level = 4\nresources = { limits = { memory = \"8Gi\" } }";
    edited(tf, &[("# settings", everyday), RAISE], || tf.plan_with(&["-refresh=false"]))?;
    mentions(&tf.read("report.md")?, &["no job is affected"])?;

    edited(tf, &[("# settings", "config = \"featureGates: {WorkloadIdentifierAnnotations: false}\"")], || {
        let said = [&format!("Kueue: {NOT_KNOWN}, and could reach 2 jobs"), "the gate WorkloadIdentifier", "llama-70b"];
        mentions(&tf.plan_fails(&said)?.errors(), &["`allow_unknown = true`"])?;
        tf.set_provider("disruption", json!({ "max_stopped": 0, "allow_unknown": true }))?;
        tf.plan_with(&["-refresh=false"])?.expect_warning(&said)?;
        mentions(&tf.read("report.md")?, &["`: the effect on 2 jobs is not known (", "WorkloadIdentifierAnnotations"])
    })?;
    tf.set_provider("disruption", Value::Null)?;
    tf.unset_env("KUEUE_REPORT_FILE");

    let owner =
        json!({ "apiVersion": "example.com/v1", "kind": "Pipeline", "name": "a", "uid": "a", "controller": true });
    let pod = json!({ "restartPolicy": "Never", "containers": [{ "name": "main", "image": "none" }] });
    lab["worker1"].apply(&json!({
        "apiVersion": "batch/v1", "kind": "Job", "spec": { "template": { "spec": pod } },
        "metadata": { "namespace": "default", "name": "child", "ownerReferences": [owner] },
    }))?;
    let external = "config = \"integrations: {externalFrameworks: [Pipeline.v1.example.com]}\"";
    let plan = edited(tf, &[("# settings", external)], || tf.plan_with(&["-refresh=false"]))?;
    plan.expect_warning(&[NOT_KNOWN, "could reach 1 job", "default/Job child"])?;
    lab["worker1"].patch("Job", "default/child", json!({ "spec": { "suspend": true } }))?;

    let (first, second) = (&lab["worker1"], &lab["worker2"]);
    let boost = |value: Value| {
        let metadata = json!({ "metadata": { "annotations": { "kueue.x-k8s.io/priority-boost": value } } });
        first.patch("Workload", &Job { name: "llama-70b", queue: "research", gpus: 16 }.id(), metadata)
    };
    boost(json!("5"))?;
    let plan = edited(tf, &[RAISE], || tf.plan_with(&["-refresh=false"]))?;
    plan.expect_warning(&[NOT_KNOWN, "could reach 1 job", "llama-70b", "it has a priority boost"])?;
    boost(Value::Null)?;

    first.patch_status("ClusterQueue", "prod", json!({ "effectiveQuotas": { "resourceGroups": [] } }))?;
    second.install_crd("kueue.x-k8s.io/v1alpha1", "PreemptionConfig")?;
    second.apply_yaml(
        "{apiVersion: kueue.x-k8s.io/v1alpha1, kind: PreemptionConfig, metadata: {namespace: default, name: any}}",
    )?;
    let plan = edited(tf, &[RAISE], || tf.plan_with(&["-refresh=false"]))?;
    plan.expect_warning(&[NOT_KNOWN, "could reach 2 jobs", "`status.effectiveQuotas`", "has a PreemptionConfig"])?;
    first.patch_status("ClusterQueue", "prod", json!({ "effectiveQuotas": null }))?;
    second.delete("PreemptionConfig", "default/any")
}

pub fn the_effect_of_every_real_file_is_known(lab: &Lab) -> Result<()> {
    let main = kueue("# settings") + &queues(KUEUE, "") + "# more";
    let (cluster, tf) = (&lab["worker1"], lab.terraform(&main)?);
    tf.apply()?;
    Job { name: "llama-70b", queue: "research", gpus: 16 }.run(cluster)?;
    Job { name: "next", queue: "research", gpus: 16 }.submit(cluster, json!({}))?;
    let mut judged = 0;
    for folder in ["config", "queues"] {
        for file in std::fs::read_dir(lab.shared(&format!("corpus/{folder}"))?)? {
            let path = file?.path();
            let text = std::fs::read_to_string(&path)?;
            let values = yaml(&text).unwrap_or_default();
            tf.write("real.yaml", values["managerConfig"]["controllerManagerConfigYaml"].as_str().unwrap_or(&text))?;
            let edit = match folder {
                "config" => ("# settings", "config = file(\"real.yaml\")"),
                _ => (
                    "# more",
                    "resource \"kueue_manifests\" \"real\" {\nname = \"real\"\nyaml = file(\"real.yaml\")\n}",
                ),
            };
            let run = edited(&tf, &[edit], || tf.run(&["plan", "-refresh=false", "-json"]))?;
            ensure!(!run.output().contains(NOT_KNOWN), "{path:?}: {}", run.warnings());
            // Some files are refused for faults of their own, or for the jobs that they would lose.
            judged += usize::from(run.code == Some(0) || run.errors().contains("would be lost"));
        }
    }
    println!("{judged} files were judged");
    ensure!(judged >= 15, "only {judged} files got as far as a verdict on jobs");
    Ok(())
}
