//! Lists of Workloads from an API server that is slow, has just restarted, or compacts its history.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};

use acceptance::prelude::*;

use super::{PROD_QUOTA, RESEARCH_QUOTA};

const NAMED: [&str; 1] = ["ClusterQueue prod: 120 waiting jobs will be stranded"];

/// 120 jobs wait in `prod`, which is more than a first page.
pub fn every_job_is_named_however_the_list_goes(lab: &Lab, tf: &Terraform) -> Result<()> {
    let proxy = lab["worker1"].proxy()?;
    tf.connect("worker1", proxy.access())?;
    tf.replace("main.tf", RESEARCH_QUOTA, "\"nvidia.com/gpu\" = 6")?;
    tf.replace("main.tf", PROD_QUOTA, "\"nvidia.com/gpu\" = 4")?;

    // Any other request would give up before twelve refusals.
    let refused = Arc::new(AtomicUsize::new(0));
    let count = refused.clone();
    proxy.reject(429, move |call| call.path.ends_with("/workloads") && count.fetch_add(1, Relaxed) < 12)?;
    tf.plan_with(&["-refresh=false"])?.expect_warning(&NAMED)?;
    assert!(refused.load(Relaxed) > 12);

    // A list in one answer never comes, and the snapshot of the pages expires once.
    let (hold, held) = mpsc::channel::<()>();
    let held = Mutex::new(held);
    proxy.on_request(move |call| {
        if call.path.ends_with("/workloads") && !call.query.contains("limit=") {
            _ = held.lock().map(|held| held.recv());
        }
    });
    let continued = Arc::new(AtomicUsize::new(0));
    let count = continued.clone();
    proxy.reject(410, move |call| call.query.contains("continue=") && count.fetch_add(1, Relaxed) == 0)?;
    tf.set_provider("request_timeout", json!("4s"))?;
    let plan = tf.plan_with(&["-refresh=false"])?;
    plan.expect_warning(&NAMED)?;
    assert!(!plan.warnings().contains("unknown"), "{}", plan.warnings());
    assert_eq!(continued.load(Relaxed), 2);
    drop(hold);

    proxy.pass()?;
    tf.set_provider("request_timeout", Value::Null)?;
    let audit = lab.mark()?;
    tf.apply()?;
    let is_latest = |uri: &str| uri.contains("/workloads?") && !uri.contains("resourceVersion");
    assert!(audit.requests()?.iter().any(|request| is_latest(&request.uri)), "the apply must not rest on a cache");
    Ok(())
}
