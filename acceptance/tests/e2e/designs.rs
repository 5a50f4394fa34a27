//! The warnings of designs that cannot work, on idle clusters.

mod real;

use acceptance::prelude::*;

use crate::common::job::GPU;
use crate::common::*;

const ABOVE: &str = "Quota is above what the nodes hold (default)";

pub fn tests() -> Vec<Test> {
    vec![
        Test::new(a_plan_warns_once_of_how_its_run_ends, Needs::one().stand_ins().small_release()),
        Test::new(
            real::each_warning_is_true_and_its_advice_cures_it,
            Needs::fleet(2).real_controllers().scheduler().local(),
        ),
    ]
}

/// Fails unless each summary is there, and no other but the unrelated. No two warnings may share one.
fn expect_warnings(run: &Run, summaries: &[&str], unrelated: &[&str]) -> Result<()> {
    run.expect_warning(summaries)?;
    run.expect_no_warnings_but(&[summaries, unrelated].concat())?;
    let is_repeated =
        |own: &acceptance::Diagnostic| run.diagnostics.iter().filter(|it| it.summary == own.summary).count() > 1;
    ensure!(!run.diagnostics.iter().any(is_repeated), "a warning is given twice:\n{}", run.warnings());
    Ok(())
}

fn queue(name: &str, flavor: &str, gpus: u32, more: &str) -> String {
    format!(
        r#"resource "kueue_cluster_queue" "{name}" {{
  name            = "{name}"
  resource_groups = [{{ flavors = [{{ name = {flavor}, quota = {{ "{GPU}" = {gpus} }} }}] }}]
  {more}
}}
"#
    )
}

fn a_plan_warns_once_of_how_its_run_ends(lab: &Lab) -> Result<()> {
    let cluster = &lab["worker1"];
    cluster.add_node(&MadeUpNode::new("gpus").label("pool", "reserved").capacity(GPU, 16))?;
    // Terraform plans `second` only when it is done with `first`.
    let design = |first: u32, second: u32| {
        let (name, shared) =
            (format!("{FLAVOR}.name"), "cohort = \"ml\"\npreemption = { reclaim_within_cohort = \"Any\" }");
        installs("# settings")
            + &flavor("node_labels = { pool = \"reserved\" }")
            + &queue("first", &name, first, shared)
            + &queue("second", &name, second, &format!("{shared}\ndepends_on = [kueue_cluster_queue.first]"))
    };
    let tf = lab.terraform(&design(8, 8))?;
    tf.apply()?.expect_no_warnings()?;
    let plan = |main: &str| {
        tf.main(main)?;
        tf.run(&["plan", "-json"])
    };

    tf.main(&design(12, 4))?;
    tf.apply()?.expect_no_warnings().context("quota that moves")?;
    let more = plan(&design(16, 8))?.succeeded()?;
    expect_warnings(&more, &[ABOVE], &[])?;
    more.expect_warning(&["On cluster worker1", "24 nvidia.com/gpu, and its nodes hold 16"])?;
    let targeted = tf.run(&["plan", "-json", "-target=kueue_cluster_queue.first"])?.succeeded()?;
    targeted.expect_warning(&[ABOVE, "20 nvidia.com/gpu", "some resources only"])?;
    // With one slot and no reference, the flavor may be planned last. That does not make `second` another state's.
    tf.main(&design(14, 2).replace(&format!("{FLAVOR}.name"), "\"default\""))?;
    tf.run(&["plan", "-json", "-parallelism=1"])?.succeeded()?.expect_no_warnings().context("one slot")?;
    let unfair = design(12, 4).replace("\"Any\"", "\"Never\"").replace("\"reserved\"", "\"reserverd\"");
    let summaries = ["A guarantee is taken away (first, second)", "A flavor matches no node (default)"];
    expect_warnings(&plan(&unfair)?.succeeded()?, &summaries, &[])?;

    let held = "config = \"{manageJobsWithoutQueueName: true, integrations: {frameworks: [pod, deployment]}}\"";
    let refused = plan(&design(12, 4).replace("# settings", held))?;
    refused.failed_with(&["Kueue would block the provider's own rollout", "jobset-system"])?;

    let unselected = format!(
        "{{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {{name: yaml}}, spec: {{resourceGroups: [{{
          coveredResources: [{GPU}], flavors: [{{name: default, resources: [{{name: {GPU}, nominalQuota: 1}}]}}]}}]}}}}"
    );
    let other = lab.terraform(&manifests("other", &unselected, ""))?;
    let added = other.plan()?;
    expect_warnings(&added, &[ABOVE, "A queue admits from no namespace (yaml)"], &[]).context("another state")?;
    added.apply()?;

    let late = design(13, 4).replace("= 13", "= terraform_data.late.output");
    tf.main(&(late + "resource \"terraform_data\" \"late\" { input = 13 }\n"))?;
    let applied = tf.run(&["apply", "-json", "-auto-approve"])?.succeeded()?;
    expect_warnings(&applied, &[ABOVE], &["is not known yet"]).context("a quota that only the apply knows")?;

    tf.main(&(design(32, 8).replace("node_labels", "autoscaled = true\nnode_labels") + FLEET_STATUS))?;
    tf.apply()?.expect_no_warnings().context("flaws that stand, and nodes that come on demand")?;
    mentions(&tf.output("fleet")?["problems"].to_string(), &["worker1: ClusterQueue yaml has no `namespaceSelector`"])
}
