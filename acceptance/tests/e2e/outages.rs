//! Clusters that are down, paused, new or replaced, and runs that are cut short.

use std::sync::{Arc, Mutex};

use acceptance::prelude::*;

use crate::common::*;

const FIRST: &str = "kueue_manifests.first";

pub fn tests() -> Vec<Test> {
    vec![
        Test::new(a_cluster_that_is_down_or_paused_is_named_and_kept, Needs::workers(2).audit()),
        Test::new(a_new_or_replaced_cluster_is_installed_by_one_apply, Needs::workers(2).audit().small_release()),
        Test::new(saved_targeted_and_unrefreshed_plans_behave, Needs::one().audit()),
        Test::new(a_killed_update_still_prunes_what_it_replaced, Needs::one().local()),
        Test::new(an_interrupted_apply_is_finished_by_the_next, Needs::one().stand_ins().small_release()),
    ]
}

/// The second resource depends on the first, and has a kind of its own.
fn notes(first: &str, second: &str) -> String {
    let account = json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": { "name": second } });
    note("first", first, "") + &manifests("second", &account.to_string(), &format!("depends_on = [{FIRST}]"))
}

fn a_cluster_that_is_down_or_paused_is_named_and_kept(lab: &Lab) -> Result<()> {
    let tf = lab.terraform(&notes("one", "a"))?;
    let proxy = lab["worker1"].proxy()?;
    tf.set("worker1", "host", proxy.host())?;
    tf.apply()?;
    let held = tf.attributes(FIRST)?["applied"].clone();

    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = asked.clone();
    proxy.on_request(move |call| log.lock().into_iter().for_each(|mut log| log.push(call.path.clone())));
    proxy.hang()?;
    tf.set_provider("request_timeout", "3s")?;
    let plan = tf.plan()?;
    mentions(plan.found(FIRST, "worker1"), &["unreachable: no answer within 3s"])?;
    let asked_again = asked.lock().is_ok_and(|asked| asked.iter().any(|path| path.contains("serviceaccounts")));
    assert!(!asked_again, "one timeout serves every resource");
    tf.set_provider("request_timeout", "30s")?;

    for (status, reason) in [(401, "401"), (500, "500")] {
        proxy.answer(status)?;
        let plan = tf.plan()?;
        assert_eq!(plan.clusters(), ["worker1"]);
        plan.expect_warning(&["worker1", "unreachable", reason])?;
    }

    // With nothing new for it, it only draws a warning, and what depends on that resource still runs.
    proxy.refuse()?;
    tf.main(&(notes("one", "a") + &note("third", "new", &format!("workers = [\"worker2\"]\ndepends_on = [{FIRST}]"))))?;
    tf.apply()?.expect_warning(&["worker1", "connection refused", "nothing new"])?;
    assert_eq!(note_on(&lab["worker2"], "third")?, "new");
    proxy.pass()?;
    assert_eq!(tf.expect_empty_plan()?.warnings(), "");

    proxy.refuse()?;
    tf.main(&notes("two", "a"))?;
    tf.apply_fails(&["worker1", "paused"])?;
    assert_eq!((note_on(&lab["worker1"], "first")?, note_on(&lab["worker2"], "first")?), ("one".into(), "two".into()));
    proxy.pass()?;
    tf.apply()?;
    assert_ne!(tf.attributes(FIRST)?["applied"]["worker1"], held["worker1"]);

    tf.set("worker1", "paused", true)?;
    tf.main(&notes("three", "a"))?;
    let audit = lab["worker1"].mark()?;
    tf.apply()?;
    tf.expect_empty_plan()?.expect_warning(&["worker1", "paused"])?;
    let kept = tf.attributes(FIRST)?["applied"]["worker1"].clone();
    tf.write("later.tf", r#"resource "terraform_data" "later" { input = false }"#)?;
    tf.set_expression("worker2", "drain", "terraform_data.later.output")?;
    tf.apply()?;
    assert_eq!(tf.attributes(FIRST)?["applied"]["worker1"], kept, "it outlasts a plan that cannot see the fleet");
    tf.unset("worker2", "drain")?;
    tf.destroy_fails(&["worker1", "paused"])?;
    assert!(audit.requests()?.is_empty());
    tf.unset("worker1", "paused")?;
    tf.apply()?;
    assert_eq!(note_on(&lab["worker1"], "first")?, "three");

    proxy.refuse()?;
    tf.destroy_fails(&["worker1", "unreachable"])?;
    proxy.pass()?;
    tf.destroy()?;
    for cluster in lab.clusters() {
        assert!(!cluster.has("ConfigMap", "default/first")? && !cluster.has("ServiceAccount", "default/a")?);
    }
    Ok(())
}

fn a_new_or_replaced_cluster_is_installed_by_one_apply(lab: &Lab) -> Result<()> {
    let cluster = r#"
variable "access" { sensitive = true }
variable "generation" {}
resource "terraform_data" "cluster" {
  input            = var.access
  triggers_replace = var.generation
}
"#;
    let (worker, tf) = (&lab["worker2"], lab.terraform(&(kueue("") + &flavor("") + cluster))?);
    tf.var("access", worker.access().attributes())?;
    tf.var("generation", 1)?;
    tf.connect("worker2", worker.access())?;
    for attribute in ["host", "cluster_ca_certificate", "token"] {
        tf.set_expression("worker2", attribute, &format!("terraform_data.cluster.output.{attribute}"))?;
    }
    let audit = worker.mark()?;
    let plan = tf.plan()?;
    assert!(audit.requests()?.is_empty());
    plan.apply()?;
    assert!(worker.has("ResourceFlavor", "default")?);

    // Replaced by this same run, and then behind Terraform's back.
    for (generation, found) in [(2, "pending"), (2, "drifted")] {
        worker.swap_for_empty()?;
        tf.var("generation", generation)?;
        let (plan, audit) = (tf.plan()?, lab["worker1"].mark()?);
        assert_eq!(plan.clusters(), ["worker2"]);
        mentions(plan.found(KUEUE, "worker2"), &[found])?;
        plan.apply()?;
        audit.expect_no_writes()?;
        assert!(worker.has("ResourceFlavor", "default")? && worker.pod_ids(Kueue)?.len() == 1);
    }
    tf.expect_empty_plan().map(drop)
}

fn saved_targeted_and_unrefreshed_plans_behave(lab: &Lab) -> Result<()> {
    let (cluster, tf) = (&lab["worker1"], lab.terraform(&notes("one", "a"))?);
    let edit = || cluster.patch("ConfigMap", "default/first", json!({ "data": { "text": "edited" } }));
    tf.apply()?;

    edit()?;
    let audit = lab.mark()?;
    assert!(tf.plan_with(&["-refresh=false"])?.is_empty());
    assert!(audit.requests()?.is_empty());
    tf.apply_with(&["-refresh-only"])?;
    audit.expect_no_writes()?;
    let plan = tf.plan_with(&["-refresh=false"])?;
    mentions(plan.found(FIRST, "worker1"), &["drifted"])?;
    plan.apply()?;
    assert_eq!(note_on(cluster, "first")?, "one");

    // The cluster moves on between the plan and its apply.
    tf.main(&notes("two", "b"))?;
    let plan = tf.plan_with(&[&format!("-target={FIRST}")])?;
    cluster.delete("ConfigMap", "default/first")?;
    plan.apply()?;
    assert_eq!(note_on(cluster, "first")?, "two");
    assert_eq!(tf.plan()?.resources(), ["kueue_manifests.second"]);

    // A tainted resource is planned without its private state, and must still clean up after itself.
    tf.run(&["taint", "kueue_manifests.second"])?.succeeded()?;
    tf.apply()?;
    assert!(cluster.has("ServiceAccount", "default/b")? && !cluster.has("ServiceAccount", "default/a")?);

    tf.set_provider("fleet", "renamed")?;
    tf.apply()?;
    assert_eq!(
        cluster.get("ConfigMap", "default/first")?["metadata"]["labels"]["kueue.terraform.local/fleet"],
        "renamed"
    );
    tf.expect_empty_plan().map(drop)
}

fn an_interrupted_apply_is_finished_by_the_next(lab: &Lab) -> Result<()> {
    let (cluster, tf) = (&lab["worker1"], lab.terraform("")?);
    for (value, pods) in [(600, 1), (700, 2)] {
        tf.main(&kueue(&burst(value)))?;
        cluster.fault(Kueue, Fault::NeverReady, Pods::New)?;
        let running = tf.spawn_apply()?;
        eventually("the new pod is there", || Ok(cluster.pod_ids(Kueue)?.len() == pods))?;
        // Until its own pod is up, a first install must not stand in the way of other pods.
        cluster.create_pod(&format!("default/meanwhile-{value}"))?;
        running.interrupt()?;
        let run = running.wait()?;
        ensure!(run.code == Some(1), "Terraform ends by itself");
        assert_eq!(
            run.output().contains("kueue.terraform.local/instance="),
            pods == 1,
            "only a first apply is unrecorded"
        );
        cluster.mend()?;
        assert!(!tf.plan()?.is_empty());
        tf.apply()?;
        assert_eq!(loaded_burst(cluster)?, Some(value));
    }

    let proxy = cluster.proxy()?;
    proxy.hang()?;
    tf.set("worker1", "host", proxy.host())?;
    tf.set_provider("request_timeout", "1h")?;
    let running = tf.spawn_apply()?;
    eventually("the refresh hangs", || Ok(proxy.requests() > 0))?;
    running.interrupt().and_then(|()| tf.interrupt_provider())?;
    ensure!(running.wait()?.code == Some(1), "Terraform ends by itself");
    proxy.pass()?;
    tf.expect_empty_plan().map(drop)
}

/// Terraform drops a resource's private bytes, and so its id, if the provider dies in the middle of an update.
fn a_killed_update_still_prunes_what_it_replaced(lab: &Lab) -> Result<()> {
    let (cluster, tf) = (&lab["worker1"], lab.terraform(&notes("one", "old"))?);
    let proxy = cluster.proxy()?;
    tf.set("worker1", "host", proxy.host())?;
    tf.apply()?;
    for (name, options) in [("new", &[][..]), ("newer", &["-refresh=false"])] {
        tf.main(&notes("one", name))?;
        let provider = tf.clone();
        proxy.on_request(move |call| drop(call.is_write().then(|| provider.kill_provider())));
        ensure!(tf.spawn_apply()?.wait()?.code != Some(0), "the apply was not killed");
        proxy.forget_hooks();
        tf.apply_with(options)?;
        let mut accounts: Vec<_> = cluster.list_in("ServiceAccount", "default")?.iter().map(Object::id).collect();
        accounts.retain(|id| id != "default/default");
        assert_eq!(accounts, [format!("default/{name}")]);
    }
    Ok(())
}
