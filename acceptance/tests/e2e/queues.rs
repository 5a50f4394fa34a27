//! The typed queue resources. A cluster costs more than a step, so each test takes one lab through several.

mod any_order;
mod ci_infra;
mod empty_blocks;
mod fleet;
mod life_cycle;
mod mistakes;

use acceptance::prelude::*;
use acceptance::workspace;

const API_VERSION: &str = "kueue.x-k8s.io/v1beta2";

const KINDS: [&str; 8] = [
    "AdmissionCheck",
    "ClusterQueue",
    "Cohort",
    "LocalQueue",
    "ProvisioningRequestConfig",
    "ResourceFlavor",
    "Topology",
    "WorkloadPriorityClass",
];

pub fn tests() -> Vec<Test> {
    vec![
        Test::new(tpu_slice_counts_hosts_and_lists_the_nearest_topologies, Needs::offline()),
        Test::new(tpu_slice_counts_hosts_and_lists_the_nearest_topologies, Needs::offline()).under_tofu(),
        Test::new(what_kueue_would_refuse_fails_at_validate, Needs::offline()),
        Test::new(kueue_and_the_provider_refuse_the_same_objects, Needs::one().real_controllers()),
        Test::new(life_cycle::queues_with_every_field_apply_drift_change_and_go, Needs::one().upstream()),
        Test::new(
            fleet::an_imported_fleet_keeps_its_specs_and_its_manager_follows_the_workers,
            Needs::fleet(2).upstream(),
        ),
        Test::new(mistakes::the_plan_finds_mistakes_in_yaml_and_between_objects, Needs::fleet(1).upstream().local()),
        Test::new(empty_blocks::empty_blocks_and_generated_configuration_apply, Needs::one().upstream()),
        Test::new(ci_infra::one_declaration_gives_a_real_fleets_manager_and_worker, Needs::fleet(1).corpus().local()),
    ]
}

fn tpu_slice_counts_hosts_and_lists_the_nearest_topologies(lab: &Lab) -> Result<()> {
    let tf = offline(
        lab,
        r#"
        output "default" { value = provider::kueue::tpu_slice("tpu-v6e", "2x4", null) }
        output "large" { value = provider::kueue::tpu_slice("tpu-v6e", "2x4", "ct6e-standard-8t").hosts }
        "#,
    )?;
    tf.apply()?;
    let expected = json!({
        "hosts": 2, "chips": 8, "chips_per_host": 4, "machine_type": "ct6e-standard-4t", "resource_name": "google.com/tpu",
        "node_labels": { "cloud.google.com/gke-tpu-accelerator": "tpu-v6e-slice", "cloud.google.com/gke-tpu-topology": "2x4" },
    });
    assert_eq!((tf.output("default")?, tf.output("large")?), (expected, json!(1)));

    tf.main(r#"output "bad" { value = provider::kueue::tpu_slice("tpu-v6e", "3x3") }"#)?;
    tf.plan_fails(&["topology", "nearest valid ones are 2x4, 4x4"]).map(drop)
}

fn what_kueue_would_refuse_fails_at_validate(lab: &Lab) -> Result<()> {
    let tf = offline(
        lab,
        r#"
        resource "kueue_resource_flavor" "this" {
          name = "plain"
        }
        resource "kueue_resource_flavor" "unlabelled" {
          name          = "unlabelled"
          topology_name = "racks"
        }
        resource "kueue_cluster_queue" "this" {
          name       = "team"
          spec_patch = "queueingStrategy: LIFO"
          resource_groups = [{ flavors = [{
            name            = kueue_resource_flavor.this.name
            quota           = { cpu = 1, "google.com/tpus" = 1 }
            borrowing_limit = { cpu = 1 }
          }] }]
        }
        resource "kueue_topology" "this" {
          name   = "racks"
          levels = ["kubernetes.io/hostname", "rack"]
        }
        "#,
    )?;
    let run = tf.validate_fails(&[
        "`topology_name`: A flavor with a topology needs a node label",
        "`spec_patch`, at `spec.queueingStrategy`",
        r#"`resource_groups[0].flavors[0].borrowing_limit["cpu"]`"#,
        "`levels[0]`",
    ])?;
    run.expect_warning(&[r#"Did you mean "google.com/tpu"?"#])
}

/// The provider's unit tests hold it to the same lists.
fn kueue_and_the_provider_refuse_the_same_objects(lab: &Lab) -> Result<()> {
    let cluster = &lab["worker1"];
    let config = r#"resource "kueue_config" "this" {
      version = "0.19.2"
      config  = "featureGates: {ConcurrentAdmission: true}"
    }"#;
    lab.terraform(config)?.apply()?;
    let cases = |file: &str| -> Result<Vec<Value>> {
        let listed = yaml(&std::fs::read_to_string(workspace::root().join("src/kueue/objects").join(file))?)?;
        let mut cases = listed.as_array().context("not a list")?.clone();
        for (index, case) in cases.iter_mut().enumerate() {
            case["apiVersion"] = case["apiVersion"].as_str().unwrap_or(API_VERSION).into();
            case["metadata"] = json!({ "name": format!("{file}-{index}"), "namespace": (case["kind"] == "LocalQueue").then_some("default") });
        }
        Ok(cases)
    };
    for case in cases("accepted.yaml")? {
        cluster.apply(&case).with_context(|| format!("Kueue refuses {case}"))?;
    }
    for mut case in cases("refused.yaml")? {
        let at = case.as_object_mut().and_then(|case| case.remove("at")).context("no field at fault")?;
        let refusal = cluster.apply(&case).err().with_context(|| format!("Kueue accepts {case}"))?;
        let top_field = at.text("").trim_start_matches("spec.").split(['.', '[']).next().unwrap_or_default();
        let text = format!("{refusal:#}");
        // A rule in CEL is reported on the whole spec, and a quantity that Go cannot decode on no field.
        ensure!(
            text.to_lowercase().contains(&top_field.to_lowercase())
                || ["spec: Invalid value", "quantities must match"].iter().any(|words| text.contains(words)),
            "{at} is refused for another reason: {text}"
        );
    }
    Ok(())
}

/// A fleet of one paused cluster, which is never contacted.
fn offline(lab: &Lab, main: &str) -> Result<Terraform> {
    let tf = lab.terraform(main)?;
    tf.own_provider_block()?;
    let provider = r#"provider "kueue" {
      fleet    = "lab"
      clusters = { idle = { host = "https://127.0.0.1:1", paused = true } }
    }"#;
    tf.write("provider.tf", provider)?;
    Ok(tf)
}

/// Installs Kueue as someone else would have.
fn install_by_kubectl(lab: &Lab) -> Result<()> {
    let probe = json!({ "apiVersion": API_VERSION, "kind": "Cohort", "metadata": { "name": "probe" } });
    each_at_once(lab.clusters(), |cluster| {
        crate::lab::install(lab, cluster, Kueue)?;
        eventually("the webhook answers", || cluster.apply(&probe).map(|_| true))?;
        cluster.delete("Cohort", "probe")
    })
    .map(drop)
}

fn spec(cluster: &Cluster, kind: &str, id: &str) -> Result<Value> {
    Ok(cluster.get(kind, id)?["spec"].take())
}

fn expect_no_queue_objects(cluster: &Cluster) -> Result<()> {
    KINDS.iter().try_for_each(|kind| eventually(&format!("every {kind} is gone"), || Ok(cluster.ids(kind)?.is_empty())))
}
