//! Mistakes that the plan must find before anything is written, and correct configurations that it must pass.

use acceptance::prelude::*;

use crate::common::*;

const YAML: &str = "apiVersion: kueue.x-k8s.io/v1beta1
kind: ClusterQueue
metadata: {name: yaml}
spec:
  cohort: ml
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [memory]
    flavors: [{name: default, resources: [{name: memory, nominalQuota: 36Gi}]}]
";

/// Nothing refers to anything, so Terraform plans these in any order, and has more of them than it has slots.
const UNORDERED: &str = r#"
resource "kueue_local_queue" "many" {
  count         = 12
  name          = "many-${count.index}"
  namespace     = "default"
  cluster_queue = "late"
}
resource "kueue_cluster_queue" "late" {
  name            = "late"
  resource_groups = [{ flavors = [{ name = "late", quota = { cpu = 1 } }, { name = "undecided", quota = { cpu = 1 } }] }]
}
resource "terraform_data" "pool" {
  input = "a"
}
resource "kueue_resource_flavor" "late" {
  name       = "late"
  depends_on = [kueue_local_queue.this]
}
resource "kueue_resource_flavor" "undecided" {
  name        = "undecided"
  node_labels = { pool = terraform_data.pool.output }
}
resource "terraform_data" "covered" {
  input = [["cpu"], ["memory"]]
}
resource "kueue_cohort" "undecided" {
  name = "ml"
  resource_groups = [for index, flavor in ["late", "undecided"] : {
    covered_resources = terraform_data.covered.output[index]
    flavors           = [{ name = flavor, quota = { cpu = 1 } }]
  }]
}
"#;

pub fn the_plan_finds_mistakes_in_yaml_and_between_objects(lab: &Lab) -> Result<()> {
    let wiring = format!("resource \"kueue_multikueue\" \"this\" {{\n  depends_on = [{KUEUE}]\n}}\n");
    let typed = queues("  cohort = \"ml\"\n  multikueue = \"multikueue\"\n  depends_on = [kueue_multikueue.this]");
    let yaml = manifests("yaml", YAML, &format!("on_manager = false\ndepends_on = [{FLAVOR}]"));
    let main = kueue("") + &wiring + &flavor("") + &typed + &yaml;
    let tf = lab.terraform(&main)?;
    let plan = |from: &str, to: &str| {
        ensure!(main.contains(from), "the configuration has no {from}");
        tf.main(&main.replace(from, to))?;
        tf.run(&["plan", "-json"])
    };
    // No cluster has a CRD yet, so the planned release's own decides.
    plan("cohort: ml", "colour: blue")?.failed_with(&["ClusterQueue yaml (document 1", "`spec.colour`", "CRD"])?;
    tf.main(&main)?;
    // The YAML is at v1beta1, which Kueue has deprecated.
    tf.apply()?.expect_no_warnings_but(&["Kubernetes warns of"])?;

    plan("36Gi", "36GB")?.failed_with(&["ClusterQueue yaml (document 1, line 9)", "not a quantity"])?;
    plan("cohort: ml", "cohrot: ml")?.failed_with(&["`spec.cohrot`", "Did you mean \"cohort\"?"])?;
    for (from, to, words) in [
        ("{name: default", "{name: defualt", ["ResourceFlavor defualt is missing (yaml)", "Did you mean \"default\"?"]),
        (
            "kueue_resource_flavor.this.name",
            "\"defualt\"",
            ["defualt is missing (main)", "on clusters manager, worker1"],
        ),
        (
            "cohort = \"ml\"",
            "cohort = \"m1\"",
            ["A cohort's name looks mistyped", "\"m1\" (ClusterQueue main) and \"ml\""],
        ),
        (
            "namespace     =",
            "workers = []\nnamespace =",
            ["No worker has the LocalQueue (default/main)", "run nowhere"],
        ),
    ] {
        plan(from, to)?.succeeded()?.expect_warning(&words)?;
    }

    tf.main(&(main.clone() + UNORDERED))?;
    tf.plan()?.expect_no_warnings()?;
    tf.replace("main.tf", "cluster_queue = \"late\"", "cluster_queue = \"lost\"")?;
    let warnings = tf.run(&["plan", "-json"])?.succeeded()?.warnings();
    (0..12).try_for_each(|index| mentions(&warnings, &[&format!("ClusterQueue lost is missing (many-{index})")]))?;

    let proxy = lab["worker1"].proxy()?;
    proxy.reject(403, |call| call.path.contains("/topologies"))?;
    tf.connect("worker1", proxy.access())?;
    let run = plan("name = \"default\"", "name = \"default\"\nnode_labels = { a = \"b\" }\ntopology_name = \"racks\"")?;
    run.succeeded()?
        .expect_warning(&["A check could not run on \"worker1\"", "ResourceFlavor default, on cluster manager:"])?;

    tf.main(&(main.clone() + "resource \"kueue_jobset_install\" \"this\" { version = \"0.12.0\" }"))?;
    proxy.reply("/version", json!({ "gitVersion": "v1.31.4-gke.1200" }))?;
    tf.plan_fails(&["Kubernetes is 1.31 on cluster worker1", "jobsets.jobset.x-k8s.io needs 1.32"])?;
    proxy.reject(403, |call| call.path == "/version")?;
    tf.plan()?.expect_warning(&["worker1", "not known whether Kubernetes is new enough"])
}
