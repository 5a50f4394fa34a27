//! Objects belong to one resource of one state, and whatever that resource wrote is found again.

use std::sync::atomic::{AtomicBool, Ordering};

use acceptance::prelude::*;

use crate::common::*;

pub fn tests() -> Vec<Test> {
    vec![Test::new(a_state_owns_all_that_it_wrote_and_nothing_else, Needs::one().local())]
}

fn a_state_owns_all_that_it_wrote_and_nothing_else(lab: &Lab) -> Result<()> {
    another_state_with_the_same_fleet_is_refused(lab)?;
    a_replacement_keeps_the_objects_in_either_order(lab)?;
    a_rename_and_a_taint_are_refused_with_the_way_on(lab)?;
    a_failed_first_apply_is_taken_up_and_pruned(lab)?;
    a_killed_update_is_pruned_after_a_revert(lab)?;
    a_search_that_fails_is_reported_and_repeated(lab)?;
    a_twin_that_answers_late_is_not_written_to(lab)?;
    what_a_lost_state_left_is_reported(lab)
}

/// A bundle of objects in `default`, each given as `Kind/name`.
fn bundle(name: &str, objects: &[&str], attributes: &str) -> String {
    let document = |object: &&str| {
        let (kind, name) = object.split_once('/').unwrap_or_default();
        let api_version = if kind == "Role" { "rbac.authorization.k8s.io/v1" } else { "v1" };
        json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": name } }).to_string()
    };
    manifests(name, &objects.iter().map(document).collect::<Vec<_>>().join("\n---\n"), attributes)
}

fn uid(lab: &Lab, name: &str) -> Result<String> {
    Ok(lab["worker1"].get("ConfigMap", &format!("default/{name}"))?.uid().to_owned())
}

fn another_state_with_the_same_fleet_is_refused(lab: &Lab) -> Result<()> {
    let tf = lab.terraform(&note("live", "one", ""))?;
    tf.apply()?;
    let original = lab["worker1"].get("ConfigMap", "default/live")?;
    assert_eq!(
        original["metadata"]["labels"]["kueue.terraform.local/instance"],
        tf.attributes("kueue_manifests.live")?["id"]
    );

    tf.write("main.tftest.hcl", "run \"applies\" {}")?;
    tf.run(&["test", "-no-color"])?.failed_with(&["another Terraform state", "adopt = true"])?;

    // A state that has resources of its own is refused too, until it asks.
    let other = lab.terraform(&note("own", "one", ""))?;
    other.apply()?;
    other.main(&bundle("own", &["ConfigMap/own", "ConfigMap/live"], ""))?;
    other.apply_fails(&["worker1", "another Terraform state", "ConfigMap default/live"])?;
    assert_eq!(lab["worker1"].get("ConfigMap", "default/live")?, original);
    other.main(&bundle("own", &["ConfigMap/own", "ConfigMap/live"], "adopt = true"))?;
    let plan = other.plan()?;
    plan.expect_warning(&["will be taken over", "another Terraform state"])?;
    plan.apply()?;
    tf.main("")?;
    tf.apply()?;
    assert_eq!(uid(lab, "live")?, original.uid());
    other.expect_empty_plan().map(drop)
}

fn a_replacement_keeps_the_objects_in_either_order(lab: &Lab) -> Result<()> {
    const REPLACE: [&str; 1] = ["-replace=kueue_manifests.kept"];
    let (cluster, proxy) = (&lab["worker1"], lab["worker1"].proxy()?);
    let tf = lab.terraform(&note("kept", "one", "lifecycle { create_before_destroy = true }"))?;
    tf.connect("worker1", proxy.access())?;
    tf.apply()?;
    let (original, notes) = (uid(lab, "kept")?, tf.dir().join(".terraform/kueue-handovers"));
    let replacement = tf.plan_with(&REPLACE)?;
    mentions(&replacement.text()?, &["create_before_destroy", ".terraform"])?;
    // That plan has left a note for its apply, which must be of no use to the test's empty state.
    tf.write("main.tftest.hcl", "run \"applies\" {}")?;
    let before = cluster.get("ConfigMap", "default/kept")?;
    tf.run(&["test", "-no-color"])?.failed_with(&["inconsistent final plan", "kueue_manifests.kept", ".id"])?;
    assert_eq!(cluster.get("ConfigMap", "default/kept")?, before);
    replacement.apply()?;
    let replacement = tf.plan_with(&REPLACE)?;
    std::fs::remove_dir_all(&notes)?;
    replacement.apply_fails(&["has lost the note of its plan"])?;
    tf.main(&note("kept", "one", "adopt = true\nlifecycle { create_before_destroy = true }"))?;
    tf.apply()?;

    // Where the destroy comes first, a saved plan needs no note. What is no longer declared is pruned.
    tf.main(&bundle("kept", &["ConfigMap/kept", "Role/kept"], ""))?;
    tf.apply()?;
    tf.main(&note("kept", "two", ""))?;
    let replacement = tf.plan_with(&REPLACE)?;
    std::fs::remove_dir_all(&notes)?;
    replacement.apply()?;
    assert!(!cluster.has("Role", "default/kept")?);
    tf.expect_empty_plan()?.expect_no_warnings()?;

    // A create half that fails leaves the objects in no state, and the retry inherits them.
    let replacement = tf.plan_with(&REPLACE)?;
    proxy.reject(400, |call| call.query.contains("force=true"))?;
    replacement.apply_fails(&["ConfigMap kept"])?;
    proxy.pass()?;
    tf.apply()?;
    assert_eq!(uid(lab, "kept")?, original);
    assert!(!cluster.get("ConfigMap", "default/kept")?.to_string().contains("unfinished"));
    tf.expect_empty_plan()?.expect_no_warnings()?;
    tf.destroy()?;
    assert!(!cluster.has("ConfigMap", "default/kept")?, "a destroy after a replacement deletes");
    Ok(())
}

fn a_rename_and_a_taint_are_refused_with_the_way_on(lab: &Lab) -> Result<()> {
    let (first, renamed) = (note("old", "one", ""), |more| note("old", "one", more).replacen("\"old\"", "\"new\"", 1));
    let tf = lab.terraform(&first)?;
    tf.apply()?;
    let original = uid(lab, "old")?;
    tf.main(&renamed(""))?;
    tf.plan_fails(&["ConfigMap default/old", "add a `moved` block"])?;
    tf.write("moved.tf", "moved {\n  from = kueue_manifests.old\n  to = kueue_manifests.new\n}")?;
    tf.apply()?;
    tf.run(&["taint", "kueue_manifests.new"])?.succeeded()?;
    tf.plan_fails(&["ConfigMap default/old", "terraform untaint"])?;
    tf.main(&renamed("adopt = true"))?;
    tf.apply()?;
    assert_eq!(uid(lab, "old")?, original);
    tf.expect_empty_plan()?.expect_no_warnings()
}

fn a_failed_first_apply_is_taken_up_and_pruned(lab: &Lab) -> Result<()> {
    let (cluster, proxy) = (&lab["worker1"], lab["worker1"].proxy()?);
    let tf = lab.terraform(&bundle("retried", &["ServiceAccount/first", "Role/first", "Secret/refused"], ""))?;
    tf.set("worker1", "host", proxy.host())?;
    proxy.reject(400, |call| call.is_write() && call.path.contains("/secrets/") && !call.query.contains("dryRun"))?;
    tf.apply_fails(&["Secret refused"])?;
    assert!(cluster.has("ServiceAccount", "default/first")? && cluster.has("Role", "default/first")?);
    tf.main(&bundle("retried", &["ServiceAccount/first", "ServiceAccount/second", "Secret/refused"], ""))?;
    tf.apply_fails(&["Secret refused"])?;

    // The corrected configuration has not one kind in common with the tries before it.
    tf.main(&bundle("retried", &["ConfigMap/third"], ""))?;
    tf.apply()?;
    for (kind, name) in [("ServiceAccount", "first"), ("Role", "first"), ("ServiceAccount", "second")] {
        assert!(!cluster.has(kind, &format!("default/{name}"))?, "{kind} {name} is left");
    }
    assert!(!cluster.get("ConfigMap", "default/third")?.to_string().contains("unfinished"));
    tf.expect_empty_plan()?.expect_no_warnings()
}

/// Terraform is killed too, so state is exactly as it was before the update.
fn a_killed_update_is_pruned_after_a_revert(lab: &Lab) -> Result<()> {
    let (cluster, original) = (&lab["worker1"], bundle("reverted", &["ConfigMap/reverted"], ""));
    let tf = lab.terraform(&original)?;
    tf.apply()?;
    for update in [&["ConfigMap/reverted", "Role/unrecorded"][..], &["Role/unrecorded"]] {
        let state = tf.state();
        tf.main(&bundle("reverted", update, ""))?;
        tf.apply()?;
        tf.write("terraform.tfstate", state)?;
        tf.main(&original)?;
        let plan = tf.plan()?;
        mentions(plan.found("kueue_manifests.reverted", "worker1"), &["Role default/unrecorded"])?;
        plan.apply()?;
        assert!(!cluster.has("Role", "default/unrecorded")?);
    }
    tf.expect_empty_plan().map(drop)
}

/// Only a search of every kind finds what the unrecorded update wrote.
fn a_search_that_fails_is_reported_and_repeated(lab: &Lab) -> Result<()> {
    let (cluster, original) = (&lab["worker1"], bundle("sought", &["ConfigMap/sought"], ""));
    let (tf, proxy) = (lab.terraform(&original)?, cluster.proxy()?);
    tf.connect("worker1", proxy.access())?;
    tf.apply()?;
    let state = tf.state();
    tf.main(&bundle("sought", &["Role/sought"], ""))?;
    tf.apply()?;
    tf.write("terraform.tfstate", state)?;
    tf.main(&original)?;
    proxy.reject(400, |call| call.path.ends_with("/roles"))?;
    tf.apply()?.expect_warning(&["worker1", "could not be searched"])?;
    tf.plan()?.expect_warning(&["worker1", "could not be searched"])?;
    proxy.pass()?;
    tf.apply()?;
    assert!(!cluster.has("Role", "default/sought")?);
    tf.expect_empty_plan()?.expect_no_warnings()
}

fn a_twin_that_answers_late_is_not_written_to(lab: &Lab) -> Result<()> {
    let (cluster, proxy) = (&lab["worker1"], lab["worker1"].proxy()?);
    let tf = lab.terraform(&note("twin", "one", "workers = [\"twin\"]"))?;
    tf.add_cluster_as("twin", cluster)?;
    tf.connect("twin", proxy.access())?;
    let is_identity = |call: &acceptance::Call| call.path == "/api/v1/namespaces";
    proxy.reject(400, is_identity)?;
    tf.apply_fails(&["\"twin\" did not get this change"])?;

    let (plan, was_asked) = (tf.plan()?, AtomicBool::new(false));
    proxy.reject(400, move |call| is_identity(call) && !was_asked.swap(true, Ordering::Relaxed))?;
    plan.apply_fails(&["same cluster as \"worker1\""])?;
    assert!(!cluster.has("ConfigMap", "default/twin")?);
    Ok(())
}

fn what_a_lost_state_left_is_reported(lab: &Lab) -> Result<()> {
    lab.terraform(&bundle("lost", &["ConfigMap/lost", "Role/lost"], ""))?.apply()?;
    let tf = lab.terraform(&bundle("lost", &["ConfigMap/lost"], ""))?;
    tf.import("kueue_manifests.lost", "lost")?.succeeded()?;
    tf.apply()?.expect_warning(&["left behind", "Role default/lost"])?;
    tf.expect_empty_plan()?.expect_warning(&["left behind", "Role default/lost", "worker1"])?;
    lab["worker1"].delete("Role", "default/lost")?;
    tf.expect_empty_plan()?.expect_no_warnings()
}
