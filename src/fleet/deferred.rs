//! The wait for objects that were written before what they name, which a later resource of the run may make.

use std::sync::Arc;
use std::time::Instant;

use super::outcome::{FleetOutcome, Outcome};
use super::reconciler::FleetReconciler;
use super::warnings;
use crate::concurrency::each;
use crate::reconcile::write::wait::{self, FOR_BLOCKED_STATUS};
use crate::reconcile::{Failure, Reason, Warning};
use crate::run::Deferred;

const ADVICE: &str = "If a later resource of this run makes what it lacks, it turns Active by itself, and a reference to \
                      that resource spares this message. Otherwise correct the name, and apply again.";

/// One that is still inactive draws a warning, since nothing tells whether Terraform has more resources to come. Only
/// the resource's own timeout makes it a failure.
pub async fn wait(reconciler: &FleetReconciler<'_>, own: Arc<[Deferred]>) -> FleetOutcome {
    let (started, mut found) = (Instant::now(), FleetOutcome::default());
    if inactive(reconciler, &own).await.is_empty() {
        return found;
    }
    let is_open = |objects: Arc<[Deferred]>| async move { !inactive(reconciler, &objects).await.is_empty() };
    let (call, limits) = (reconciler.call, (FOR_BLOCKED_STATUS, reconciler.timeout));
    let Some(others) = call.run.inactive.wait(call, own.clone(), limits, is_open).await else { return found };
    let mut told = Vec::new();
    for (position, objects) in [&own].into_iter().chain(&others).enumerate() {
        for (Deferred { cluster, id, .. }, status) in inactive(reconciler, objects).await {
            if position == 0 && started.elapsed() >= reconciler.timeout {
                let reason = Reason::NotReady { status, timeout: Some(reconciler.timeout), advice: ADVICE };
                found.outcomes.insert(cluster.clone(), Outcome::from(Failure::new(Some(id), None, reason)));
            } else {
                let (summary, detail) = (format!("{id} is not Active yet"), format!("{status}\n\n{ADVICE}"));
                told.push((cluster.as_str(), Warning { summary, detail }));
            }
        }
    }
    found.diagnostics = warnings::fold(told);
    found
}

async fn inactive<'a>(reconciler: &FleetReconciler<'_>, objects: &'a [Deferred]) -> Vec<(&'a Deferred, String)> {
    let looks = objects.iter().map(|object| async move {
        Some((object, wait::why_not_ready(reconciler.clusters.get(&object.cluster)?, &object.kind, &object.id).await?))
    });
    each(looks.collect::<Vec<_>>()).await.into_iter().flatten().collect()
}
