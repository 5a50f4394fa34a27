//! `-replace` on Kueue itself, while jobs run and arrive.

use acceptance::prelude::*;

use crate::common::{KUEUE, flavor, installs, jobset, meanwhile, queues};

pub fn replacing_kueue_restarts_it_and_lets_no_job_in_unqueued(lab: &Lab) -> Result<()> {
    let (cluster, tf) = (&lab["worker1"], lab.terraform(&(installs("") + &flavor("") + &queues("")))?);
    tf.set_provider("disruption", json!({ "max_stopped": 0 }))?;
    tf.apply()?;
    cluster.apply(&jobset("running", 8))?;
    let running = || cluster.get("JobSet", "default/running");
    eventually("the job runs", || Ok(running()?["spec"]["suspend"] == false))?;
    let (pods, generation) = (lab.pods(Kueue)?, running()?["metadata"]["generation"].clone());

    // The API server may refuse a job while the webhook's pods change, which lets nothing in.
    let arrive = |number| {
        _ = cluster.apply(&jobset(&format!("large-{number}"), 100));
        std::thread::sleep(Duration::from_millis(500));
        Ok(())
    };
    meanwhile(arrive, || tf.apply_with(&[&format!("-replace={KUEUE}")]))?;
    assert_eq!(pods.restarted()?, ["worker1"]);
    assert_eq!(running()?["metadata"]["generation"], generation);
    let arrived = Vec::from_iter(cluster.list("JobSet")?.into_iter().filter(|job| job.id().contains("large")));
    assert!(!arrived.is_empty() && arrived.iter().all(|job| job["spec"]["suspend"] == true));
    tf.expect_empty_plan().map(drop)
}
