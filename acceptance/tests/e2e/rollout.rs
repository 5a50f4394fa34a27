//! Changes to running controllers go out in waves, and stop at the first cluster that does not come up.

use acceptance::prelude::*;

use crate::common::*;

pub fn tests() -> Vec<Test> {
    vec![Test::new(
        a_bad_change_stops_at_the_canary_which_is_put_back,
        Needs::fleet(2).stand_ins().audit().small_release(),
    )]
}

fn a_bad_change_stops_at_the_canary_which_is_put_back(lab: &Lab) -> Result<()> {
    let tf = lab.terraform(&kueue(&burst(600)))?;
    tf.apply()?;
    let canary = &lab["worker1"];
    let config = canary.get("ConfigMap", &Kueue.config_map())?["data"].clone();

    // The plain failures get the default ten minutes, which the test would never sit out.
    for (fault, timeouts, texts) in [
        (Fault::Crash, "", &["CrashLoopBackOff", Fault::CRASH_LOG][..]),
        (Fault::ImagePull, "", &["ImagePullBackOff"]),
        (
            Fault::NeverReady,
            r#"timeouts = { update = "5s" }"#,
            &["not ready after 5s", "pod kueue-controller-manager-"],
        ),
    ] {
        canary.mend()?;
        canary.fault(Kueue, fault, Pods::WithConfig("666"))?;
        tf.main(&kueue(&format!("{}\n{timeouts}", burst(666))))?;
        let (pods, audit) = (lab.pods(Kueue)?, lab.mark()?);
        let run = tf.apply_fails(&[texts, &["worker1", "rolled back"]].concat())?;
        run.expect_warning(&["not touched", "worker2", "manager"])?;
        assert_eq!(audit.written_clusters()?, ["worker1"]);
        assert!(pods.restarted()?.is_empty(), "the old pod served throughout");
        assert_eq!(canary.get("ConfigMap", &Kueue.config_map())?["data"], config);
    }
    assert_eq!(tf.plan()?.clusters(), ["manager", "worker1", "worker2"]);
    tf.main(&kueue(&burst(600)))?;
    tf.expect_empty_plan().context("it is exactly as it was")?;

    lab["worker2"].fault(Kueue, Fault::Crash, Pods::WithConfig("666"))?;
    tf.main(&kueue(&format!("{}\nrollout = {{ canary = [\"worker2\"], rollback = false }}", burst(666))))?;
    let audit = lab.mark()?;
    tf.apply_fails(&["worker2", "CrashLoopBackOff"])?;
    assert_eq!(audit.written_clusters()?, ["worker2"]);
    mentions(
        lab["worker2"].get("ConfigMap", &Kueue.config_map())?["data"][CONFIG_KEY].as_str().unwrap_or_default(),
        &["666"],
    )?;
    tf.main(&kueue(&format!("{}\nrollout = {{ rollback = false }}", burst(666))))?;
    let audit = lab.mark()?;
    tf.apply_fails(&["worker2", "CrashLoopBackOff"])?;
    assert_eq!(audit.written_clusters()?, ["worker2"], "trying again breaks no second cluster");

    tf.main(&kueue(&format!("{}\nrollout = {{ canary = [\"worker2\"] }}", burst(700))))?;
    // Slow pods would let a wave that does not wait for the one before it start too early.
    lab.workers().try_for_each(|worker| worker.fault(Kueue, Fault::SlowStart(Duration::from_secs(2)), Pods::New))?;
    let audit = lab.mark()?;
    tf.apply()?;
    assert_eq!(audit.write_order()?, ["worker2", "worker1", "manager"]);
    for (earlier, later) in [("worker2", "worker1"), ("worker1", "manager")] {
        let first_write = audit.writes()?.into_iter().find(|write| write.cluster == later).context("a write")?;
        assert!(ready_since(&lab[earlier])? <= first_write.received, "{later} did not wait for {earlier}");
    }
    lab.workers().try_for_each(Cluster::mend)?;

    canary.fault(Kueue, Fault::NeverReady, Pods::All)?;
    eventually("the plan shows a controller that is not ready", || {
        Ok(tf.plan()?.found(KUEUE, "worker1").contains("not ready"))
    })?;
    canary.mend()?;
    tf.apply()?;
    tf.expect_empty_plan()?;
    no_more_clusters_than_max_parallel_change_at_once(lab, &tf)
}

/// Both workers are in the first wave, and the change breaks each that it reaches.
fn no_more_clusters_than_max_parallel_change_at_once(lab: &Lab, tf: &Terraform) -> Result<()> {
    lab.workers().try_for_each(|worker| worker.fault(Kueue, Fault::Crash, Pods::WithConfig("666")))?;
    for max_parallel in [1, 2] {
        let rollout = format!(r#"rollout = {{ canary = ["worker1", "worker2"], max_parallel = {max_parallel} }}"#);
        tf.main(&kueue(&format!("{}\n{rollout}", burst(666))))?;
        let audit = lab.mark()?;
        tf.apply_fails(&["CrashLoopBackOff"])?;
        assert_eq!(audit.written_clusters()?, ["worker1", "worker2"][..max_parallel]);
    }
    Ok(())
}
