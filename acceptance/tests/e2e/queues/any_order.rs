//! Runs that must pass or fail alike, whatever the order of Terraform's calls and however many it makes at once.

use acceptance::prelude::*;

use super::API_VERSION;
use crate::common::{manifests, users_objects};

const FLAVOR: &str = r#"resource "kueue_resource_flavor" "shared" { name = "shared" }"#;

/// The flavor comes last, as it may by chance where nothing refers to it.
const BACKWARDS: &str = r#"
resource "kueue_cluster_queue" "early" {
  name            = "early"
  resource_groups = [{ flavors = [{ name = "late", quota = { cpu = 1 } }] }]
}
resource "kueue_local_queue" "early" {
  name          = "early"
  namespace     = "default"
  cluster_queue = kueue_cluster_queue.early.name
}
resource "kueue_resource_flavor" "late" {
  name       = "late"
  depends_on = [kueue_local_queue.early]
}
"#;

/// ClusterQueues, and LocalQueues that name them by a literal, as the reference does.
fn queues(count: usize) -> String {
    format!(
        r#"{FLAVOR}
resource "kueue_cluster_queue" "team" {{
  count           = {count}
  name            = "team-${{count.index}}"
  resource_groups = [{{ flavors = [{{ name = kueue_resource_flavor.shared.name, quota = {{ cpu = 1 }} }}] }}]
}}
resource "kueue_local_queue" "team" {{
  count         = {count}
  name          = "team-${{count.index}}"
  namespace     = "default"
  cluster_queue = "team-${{count.index}}"
}}
"#
    )
}

pub fn runs_do_not_depend_on_the_order_of_calls(lab: &Lab) -> Result<()> {
    let (cluster, tf) = (&lab["worker1"], lab.terraform(&queues(12))?);
    tf.apply()?.expect_no_warnings()?;
    tf.main(&(queues(14) + BACKWARDS))?;
    tf.apply_with(&["-parallelism=1"])?.expect_warning(&["ClusterQueue early is not Active yet", "FlavorNotFound"])?;
    eventually("every LocalQueue is Active", || {
        Ok(cluster.list("LocalQueue")?.iter().all(|queue| queue.is("Active")))
    })?;

    let uids = users_objects(cluster, "v1beta2")?;
    let replacement =
        tf.plan_with(&["-replace=kueue_resource_flavor.shared", "-replace=kueue_cluster_queue.team[0]"])?;
    replacement.apply()?.expect_no_warnings()?;
    assert_eq!(users_objects(cluster, "v1beta2")?, uids, "a replacement deletes nothing");
    tf.expect_empty_plan()?.expect_no_warnings()?;

    tf.replace("main.tf", r#""kueue_local_queue" "team""#, r#""kueue_local_queue" "renamed""#)?;
    tf.plan_fails(&["LocalQueue default/team-0", "add a `moved` block"])?;

    let typo = "resource \"kueue_local_queue\" \"typo\" {\nname = \"typo\"\nnamespace = \"default\"\ncluster_queue = \"typo\"\n}";
    let refused = lab
        .terraform(&format!("{FLAVOR}\n{typo}"))?
        .plan_fails(&["another Terraform state", "ResourceFlavor shared"])?;
    refused.expect_warning(&["ClusterQueue typo is missing"])?;
    tf.main("")?;
    tf.apply()?;
    flavors_move_out_of_a_bundle(lab, &tf)
}

fn flavors_move_out_of_a_bundle(lab: &Lab, tf: &Terraform) -> Result<()> {
    let flavor = |number| json!({"apiVersion": API_VERSION, "kind": "ResourceFlavor", "metadata": {"name": format!("moving-{number}")}});
    let bundle =
        manifests("flavors", &(0..30).map(|number| flavor(number).to_string()).collect::<Vec<_>>().join("\n---\n"), "");
    let typed = "resource \"kueue_resource_flavor\" \"moving\" {\ncount = 30\nname = \"moving-${count.index}\"\nadopt = true\n}";
    tf.main(&bundle)?;
    tf.apply()?;
    let uids = || {
        anyhow::Ok(Vec::from_iter(
            users_objects(&lab["worker1"], "v1beta2")?.into_iter().filter(|(id, _)| id.contains("moving")),
        ))
    };
    let before = uids()?;
    tf.main(&(bundle + typed))?;
    tf.plan_with(&["-parallelism=1", "-target=kueue_resource_flavor.moving"])?.apply()?;
    tf.main(typed)?;
    tf.apply()?;
    assert_eq!((before.len(), uids()?), (30, before));
    tf.expect_empty_plan()?.expect_no_warnings()?;
    tf.destroy().map(drop)
}
