//! The queues of vLLM's TPU CI, which keeps one YAML file for its manager and one for its worker.

use std::collections::BTreeSet;

use acceptance::prelude::*;

use super::{API_VERSION, KINDS, expect_no_queue_objects};

pub fn one_declaration_gives_a_real_fleets_manager_and_worker(lab: &Lab) -> Result<()> {
    let (manager, worker) = (&lab["manager"], &lab["worker1"]);
    manager.add_cluster_profile("tpu-ci-southamerica-west1-a-global", "lab", worker)?;
    let tf = lab.terraform(include_str!("ci_infra.tf"))?;
    tf.apply()?.expect_no_warnings()?;
    holds_the_file(lab, manager, "corpus/queues/ci-infra-manager.yaml")?;
    holds_the_file(lab, worker, "corpus/queues/ci-infra-worker.yaml")?;
    tf.expect_empty_plan()?;

    tf.add_cluster_as("ungrouped", worker)?;
    tf.set("ungrouped", "paused", true)?;
    tf.plan()?.expect_warning(&["outside its MultiKueue group", "on cluster ungrouped", "v6e-multikueue-dispatch"])?;
    tf.remove_cluster("ungrouped")?;

    tf.destroy()?;
    assert!(manager.ids("MultiKueueCluster")?.is_empty() && manager.ids("MultiKueueConfig")?.is_empty());
    lab.clusters().try_for_each(expect_no_queue_objects)
}

/// The cluster has the file's Kueue objects and no others, with the specs that the server would give them.
fn holds_the_file(lab: &Lab, cluster: &Cluster, path: &str) -> Result<()> {
    let mut objects = documents(&std::fs::read_to_string(lab.shared(path)?)?)?;
    objects.retain(|object| object["apiVersion"] == API_VERSION);
    let listed: BTreeSet<_> = objects.iter().map(|object| (object.text("/kind"), object.id())).collect();
    let mut held = BTreeSet::new();
    for kind in KINDS.into_iter().chain(["MultiKueueCluster", "MultiKueueConfig"]) {
        held.extend(cluster.ids(kind)?.into_iter().map(|id| (kind, id)));
    }
    assert_eq!(held, listed, "{}", cluster.name());

    let copies = objects.iter().cloned().map(|mut object| {
        object["metadata"]["name"] = format!("{}-copy", object.name()).into();
        object
    });
    let list = json!({ "apiVersion": "v1", "kind": "List", "items": copies.collect::<Vec<_>>() });
    let file = lab.files().write("copies.json", list.to_string())?;
    let dry_run = ["create", "--dry-run=server", "--validate=false", "-o=json", "-f", &file.to_string_lossy()];
    let admitted = cluster.kubectl(&dry_run)?;
    let admitted = serde_json::Deserializer::from_str(&admitted).into_iter().collect::<Result<Vec<Value>, _>>()?;
    assert_eq!(admitted.len(), objects.len());
    for (object, admitted) in objects.iter().zip(&admitted) {
        let live = cluster.get(object.text("/kind"), &object.id())?;
        assert_eq!(plain(&live), plain(admitted), "{} on {}", object.id(), cluster.name());
    }
    Ok(())
}

/// The spec, with the files' quantities as Go writes them: only the real webhook rewrites those.
fn plain(object: &Value) -> String {
    let spec = object.get("spec").map_or("{}".to_owned(), Value::to_string);
    let rewritten = [("2", r#""2""#), ("8", r#""8""#), (r#""10000""#, r#""10k""#)];
    rewritten.iter().fold(spec, |spec, (from, to)| spec.replace(&format!(":{from}}}"), &format!(":{to}}}")))
}
