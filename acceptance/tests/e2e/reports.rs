//! `report_files`, the workflow of the guide to reviewing, and changes that come from the provider block.

use std::sync::{Arc, OnceLock};

use acceptance::prelude::*;
use acceptance::tools::Tool;

use crate::common::*;

pub fn tests() -> Vec<Test> {
    vec![Test::new(each_run_reports_what_it_does, Needs::workers(2).stand_ins().small_release())]
}

const QUEUE: &str = r#"
resource "kueue_cluster_queue" "this" {
  name       = "research"
  depends_on = [kueue_config.this]
  # policy
}
"#;

fn report(tf: &Terraform) -> Result<Value> {
    Ok(serde_json::from_str(&tf.read("out/report.json")?)?)
}

/// The report must have each diagnostic that the run showed, once.
fn holds_what_was_shown(tf: &Terraform, run: &Run) -> Result<()> {
    let report = report(tf)?;
    ensure!(!run.diagnostics.is_empty() && report["finished"] == true, "{report}");
    for shown in &run.diagnostics {
        let notices = report.items(if shown.is_error { "/error_details" } else { "/warnings" });
        let expected = json!({ "summary": shown.summary, "detail": shown.detail });
        ensure!(
            notices.iter().filter(|notice| **notice == expected).count() == 1,
            "{expected} is not once in {report}"
        );
    }
    Ok(())
}

fn passes_the_policy(lab: &Lab, tf: &Terraform) -> Result<bool> {
    let mut jq = lab.files().command(Tool::Jq.path()?);
    let output =
        jq.args(["--exit-status", "--from-file", "policy.jq", "out/report.json"]).current_dir(tf.dir()).output()?;
    ensure!(output.stderr.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(output.status.success())
}

fn each_run_reports_what_it_does(lab: &Lab) -> Result<()> {
    let main = installs("# settings") + QUEUE;
    let tf = lab.terraform(&main)?;
    tf.set_provider("report_file", "out/report.json")?;
    tf.set_provider("report_files", json!(["out/report.md"]))?;
    tf.write("policy.jq", recipes("reviewing", "jq")?.concat())?;
    tf.apply()?;
    let first = report(&tf)?;
    let done = json!({ "outcome": "done", "resources": {} });
    assert_eq!(json!([first["run"], first["outcomes"]]), json!(["apply", { "worker1": done, "worker2": done }]));
    assert!(first.items("/changes").iter().any(|change| change["name"] == "research" && change["action"] == "create"));

    tf.expect_empty_plan()?;
    let totals = json!({ "stopped": 0, "at_risk": 0, "stranded": 0, "lost": 0, "restarts": 0 });
    let empty = report(&tf)?;
    assert_eq!(
        json!([empty["run"], empty["totals"], empty["changes"], empty["unknown"]]),
        json!(["plan", totals, [], []])
    );

    ensure!(passes_the_policy(lab, &tf)?, "{empty}");

    tf.replace("main.tf", "# settings", &burst(700))?;
    tf.plan()?;
    let restart = report(&tf)?;
    assert_eq!(restart.at("/restarts/0/waves"), &json!([["worker1"], ["worker2"]]), "{restart}");
    let setting = restart.at("/changes/0/fields/0");
    assert_eq!(setting["path"], "data[controller_manager_config.yaml].clientConnection.burst", "{restart}");
    assert_eq!(setting["to"], 700);
    ensure!(!passes_the_policy(lab, &tf)? && restart["unknown"] == json!([]), "a restart is a warning: {restart}");

    // Terraform ends this run before it configures the provider.
    tf.main(&main.replace("# policy", "stop_policy = \"Halt\""))?;
    holds_what_was_shown(&tf, &tf.plan_fails(&["Halt"])?)?;
    tf.main(&main)?;

    a_renamed_fleet_changes_no_field(&tf, first["fleet"].clone())?;
    an_apply_reports_as_it_goes(lab, &tf, &main)?;
    drain_is_readable_in_the_plan(&tf)?;
    what_cannot_be_known_is_said(lab, &tf, &main)?;
    onboarding_shows_who_gains_and_who_loses(lab, &tf, &main)?;
    the_guides_workflow_comments_and_checks_the_policy(lab, &tf)?;
    tf.set_provider("report_file", "main.tf/report.json")?;
    tf.plan_fails(&["The report could not be written", "main.tf/report.json"]).map(drop)
}

fn a_renamed_fleet_changes_no_field(tf: &Terraform, fleet: Value) -> Result<()> {
    tf.set_provider("fleet", "renamed")?;
    tf.plan()?;
    let renamed = report(tf)?;
    let fields: Vec<_> = renamed.items("/changes").iter().flat_map(|change| change.items("/fields")).collect();
    assert!(!renamed.items("/changes").is_empty() && fields.is_empty(), "{}", json!(fields));
    tf.set_provider("fleet", fleet)
}

fn an_apply_reports_as_it_goes(lab: &Lab, tf: &Terraform, main: &str) -> Result<()> {
    let yaml = "
{apiVersion: v1, kind: Namespace, metadata: {name: strict, labels: {pod-security.kubernetes.io/warn: baseline}}}
---
{apiVersion: v1, kind: PodTemplate, metadata: {name: a, namespace: strict}, template: {spec: {
  hostPID: true, containers: [{name: main, image: none}]}}}";
    tf.main(&(main.to_owned() + &manifests("strict", yaml, "")))?;
    // Only the refresh warns of this, and another process of the provider does that.
    lab["worker1"].patch("ClusterQueue", "research", json!({ "spec": { "stopPolicy": "Hold" } }))?;
    let (proxy, midway) = (lab["worker2"].proxy()?, Arc::new(OnceLock::new()));
    tf.connect("worker2", proxy.access())?;
    let (reader, seen) = (tf.clone(), midway.clone());
    proxy.on_request(move |call| {
        let one_is_done = || Ok(report(&reader).ok().filter(|now| now.at("/outcomes/worker1/outcome") == "done"));
        if call.is_write() {
            seen.get_or_init(|| eventually_some("the report has worker1 as done", one_is_done).unwrap_or_default());
        }
    });
    let run = tf.apply()?;
    let midway = midway.get().context("nothing was written to worker2")?;
    let applying = json!({ "outcome": "applying", "resources": { "applying": ["kueue_manifests strict"] } });
    assert_eq!(json!([midway["finished"], midway.at("/outcomes/worker2")]), json!([false, applying]), "{midway}");
    run.expect_warning(&["stopPolicy"])?;
    holds_what_was_shown(tf, &run)?;
    tf.add_cluster(&lab["worker2"])?;
    lab["worker1"].patch("ClusterQueue", "research", json!({ "spec": { "stopPolicy": "None" } }))?;
    run.expect_warning(&["\"worker1\", \"worker2\"", "PodTemplate strict/a", "hostPID=true"])?;
    assert_eq!(run.warnings().matches("would violate PodSecurity").count(), 1, "{}", run.warnings());
    tf.main(main)?;
    tf.apply()?.expect_no_warnings()?;
    assert_eq!(report(tf)?["warnings"], json!([]));
    Ok(())
}

fn drain_is_readable_in_the_plan(tf: &Terraform) -> Result<()> {
    tf.set("worker2", "drain", true)?;
    for flag in ["-refresh=true", "-refresh=false"] {
        let plan = tf.plan_with(&[flag])?;
        assert_eq!(plan.resources(), ["kueue_cluster_queue.this"]);
        mentions(&plan.text()?, &["+ \"clusters.worker2.drain\" = \"true\""])?;
        let change = report(tf)?["changes"][0].clone();
        assert_eq!(json!([change["clusters"], change.at("/fields/0/to")]), json!([["worker2"], "Hold"]), "{change}");
    }
    tf.apply()?;
    tf.unset("worker2", "drain")?;
    let plan = tf.plan()?;
    mentions(&plan.text()?, &["- \"clusters.worker2.drain\" = \"true\""])?;
    plan.apply().map(drop)
}

fn what_cannot_be_known_is_said(lab: &Lab, tf: &Terraform, main: &str) -> Result<()> {
    tf.replace("main.tf", "# policy", "cohort = \"c${length(uuid())}\"")?;
    tf.plan()?.expect_warning(&["kueue_cluster_queue research: the effect on jobs is not known yet", "`cohort`"])?;
    mentions(report(tf)?.text("/unknown/0/reason"), &["kueue_cluster_queue research"])?;

    tf.main(&(main.to_owned() + &flavor("node_labels = { pool = uuid() }")))?;
    tf.plan_with(&["-refresh=false"])?.expect_no_warnings()?;
    ensure!(!passes_the_policy(lab, tf)?, "an unknown effect fails the policy: {}", report(tf)?);

    tf.main(&main.replace("# policy", "cohort = \"all\""))?;
    let proxy = lab["worker2"].proxy()?;
    tf.connect("worker2", proxy.access())?;
    proxy.refuse()?;
    tf.plan()?;
    assert_eq!(report(tf)?.at("/unknown/0/clusters"), &json!(["worker2"]));
    tf.add_cluster(&lab["worker2"])?;
    tf.main(main)
}

const TEAMS: &str = r#"
resource "kueue_cluster_queue" "team" {
  for_each   = { language = 24, speech = 8 }
  name       = each.key
  cohort     = "ml"
  preemption = { reclaim_within_cohort = "Any" }
  resource_groups = [{ flavors = [{
    name  = kueue_resource_flavor.this.name
    quota = { cpu = 12 * each.value, memory = "${64 * each.value}Gi", "nvidia.com/gpu" = each.value }
  }] }]
}
"#;

fn onboarding_shows_who_gains_and_who_loses(lab: &Lab, tf: &Terraform, main: &str) -> Result<()> {
    let node = MadeUpNode::new("large").capacity("nvidia.com/gpu", 40).capacity("cpu", 480).capacity("memory", "4Ti");
    ["worker1", "worker2"].iter().try_for_each(|name| lab[*name].add_node(&node).map(drop))?;
    let before = main.to_owned() + &flavor("") + TEAMS;
    tf.main(&before)?;
    tf.apply()?;
    tf.replace("main.tf", "language = 24", "language = 16, vision = 12")?;
    tf.plan()?.expect_no_warnings()?;
    let text = tf.read("out/report.md")?;
    println!("{text}");
    let expected = [
        ": no job is affected\n",
        "- `language` **loses** `default nvidia.com/gpu` on `worker1`, `worker2`: guaranteed 24 → 16",
        "- `vision` **gains** `default nvidia.com/gpu` on `worker1`, `worker2`: guaranteed none → 12",
        "- `speech` **gains** `default nvidia.com/gpu` on `worker1`, `worker2`: maximum 32 → 36",
    ];
    mentions(&Vec::from_iter(text.lines().take(10)).join("\n"), &expected)?;
    mentions(&text, &["```mermaid"])?;
    tf.main(&before)
}

fn the_guides_workflow_comments_and_checks_the_policy(lab: &Lab, tf: &Terraform) -> Result<()> {
    let guide = recipes("reviewing", "yaml")?.concat();
    // There is no GitHub here, so `gh` prints the comment.
    let gh = lab.files().script("gh", "for last; do :; done; cat \"$last\"")?;
    let folders =
        [tf.launcher()?, Tool::Jq.path()?, gh].map(|program| program.with_file_name("").display().to_string());
    let steps: Vec<_> = guide.lines().filter_map(|line| line.trim().strip_prefix("- run: ")).collect();
    assert_eq!(steps.iter().filter(|step| step.contains("terraform plan")).count(), 1);
    let script = format!("PATH=\"$1:$2:$3:$PATH\"\n{}", steps.join("\n"));
    let workflow = || -> Result<(bool, String)> {
        let mut shell = lab.files().command("bash");
        let output = shell.args(["-ec", &script, "workflow"]).args(&folders).current_dir(tf.dir()).output()?;
        Ok((output.status.success(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()))
    };
    tf.set_provider("report_file", Value::Null)?;
    tf.set_provider("report_files", Value::Null)?;
    tf.replace("main.tf", "# policy", "stop_policy = \"HoldAndDrain\"")?;
    let (passes, output) = workflow()?;
    ensure!(passes && output.contains(": no job is affected"), "{output}");

    lab["worker1"].admit_workload("default/llama", "research")?;
    let (passes, output) = workflow()?;
    ensure!(!passes && output.contains(": 1 job stopped (1 warning)") && output.ends_with("false\n"), "{output}");
    Ok(())
}
