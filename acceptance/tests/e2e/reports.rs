//! `report_file`, the workflow of the guide to reviewing, and changes that come from the provider block.

use acceptance::prelude::*;
use acceptance::tools::Tool;
use acceptance::workspace;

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

fn each_run_reports_what_it_does(lab: &Lab) -> Result<()> {
    let main = installs("# settings") + QUEUE;
    let tf = lab.terraform(&main)?;
    tf.set_provider("report_file", "out/report.json")?;
    tf.apply()?;
    let first = report(&tf)?;
    assert_eq!(first["run"], "apply");
    assert!(first.items("/changes").iter().any(|change| change["name"] == "research" && change["action"] == "create"));

    tf.expect_empty_plan()?;
    let totals = json!({ "stopped": 0, "at_risk": 0, "stranded": 0, "lost": 0, "restarts": 0 });
    let empty = report(&tf)?;
    assert_eq!(
        json!([empty["run"], empty["totals"], empty["changes"], empty["unknown"]]),
        json!(["plan", totals, [], []])
    );

    tf.replace("main.tf", "# settings", &burst(700))?;
    tf.plan()?;
    let restart = report(&tf)?;
    assert_eq!(restart.at("/restarts/0/waves"), &json!([["worker1"], ["worker2"]]), "{restart}");
    let setting = restart.at("/changes/0/fields/0");
    assert_eq!(setting["path"], "data[controller_manager_config.yaml].clientConnection.burst", "{restart}");
    assert_eq!(setting["to"], 700);
    tf.main(&main)?;

    a_renamed_fleet_changes_no_field(&tf)?;
    a_warning_of_two_clusters_is_shown_once(&tf, &main)?;
    drain_is_readable_in_the_plan(&tf)?;
    what_cannot_be_known_is_said(lab, &tf, &main)?;
    the_guides_workflow_comments_and_checks_the_policy(lab, &tf)?;
    tf.set_provider("report_file", "main.tf/report.json")?;
    tf.plan_fails(&["The report could not be written", "main.tf/report.json"]).map(drop)
}

fn a_renamed_fleet_changes_no_field(tf: &Terraform) -> Result<()> {
    let fleet = report(tf)?["fleet"].clone();
    tf.set_provider("fleet", "renamed")?;
    tf.plan()?;
    let renamed = report(tf)?;
    let fields: Vec<_> = renamed.items("/changes").iter().flat_map(|change| change.items("/fields")).collect();
    assert!(!renamed.items("/changes").is_empty() && fields.is_empty(), "{}", json!(fields));
    tf.set_provider("fleet", fleet)
}

fn a_warning_of_two_clusters_is_shown_once(tf: &Terraform, main: &str) -> Result<()> {
    let yaml = "
{apiVersion: v1, kind: Namespace, metadata: {name: strict, labels: {pod-security.kubernetes.io/warn: baseline}}}
---
{apiVersion: v1, kind: PodTemplate, metadata: {name: a, namespace: strict}, template: {spec: {
  hostPID: true, containers: [{name: main, image: none}]}}}";
    tf.main(&(main.to_owned() + &manifests("strict", yaml, "")))?;
    let run = tf.apply()?;
    run.expect_warning(&["\"worker1\", \"worker2\"", "PodTemplate strict/a", "hostPID=true"])?;
    assert_eq!(run.warnings().matches("would violate PodSecurity").count(), 1, "{}", run.warnings());
    tf.main(main)?;
    tf.apply()?.expect_no_warnings()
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

    tf.main(&main.replace("# policy", "cohort = \"all\""))?;
    let proxy = lab["worker2"].proxy()?;
    tf.connect("worker2", proxy.access())?;
    proxy.refuse()?;
    tf.plan()?;
    assert_eq!(report(tf)?.at("/unknown/0/clusters"), &json!(["worker2"]));
    tf.add_cluster(&lab["worker2"])?;
    tf.main(main)
}

fn the_guides_workflow_comments_and_checks_the_policy(lab: &Lab, tf: &Terraform) -> Result<()> {
    let guide = std::fs::read_to_string(workspace::root().join("docs/guides/reviewing.md"))?;
    tf.write("policy.jq", guide.split("```").find_map(|block| block.strip_prefix("jq\n")).context("no policy")?)?;
    // There is no GitHub here, so `gh` prints the comment.
    let gh = lab.files().script("gh", "for last; do :; done; cat \"$last\"")?;
    let folders =
        [tf.launcher()?, Tool::Jq.path()?, gh].map(|program| program.with_file_name("").display().to_string());
    let steps: Vec<_> = guide.lines().filter_map(|line| line.trim().strip_prefix("- run: ")).collect();
    let script = format!("PATH=\"$1:$2:$3:$PATH\"\n{}", steps.join("\n"));
    let workflow = || -> Result<(bool, String)> {
        let mut shell = lab.files().command("bash");
        let output = shell.args(["-ec", &script, "workflow"]).args(&folders).current_dir(tf.dir()).output()?;
        Ok((output.status.success(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()))
    };
    tf.set_provider("report_file", Value::Null)?;
    tf.replace("main.tf", "# policy", "stop_policy = \"HoldAndDrain\"")?;
    let (passes, output) = workflow()?;
    ensure!(passes && output.contains(": no job is affected"), "{output}");

    lab["worker1"].admit_workload("default/llama", "research")?;
    let (passes, output) = workflow()?;
    ensure!(!passes && output.contains(": 1 job stopped") && output.ends_with("false\n"), "{output}");
    Ok(())
}
