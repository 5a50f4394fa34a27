//! The wait for objects that were written before what they name, which a later resource of the run may make.

use std::sync::Arc;

use super::reconciler::FleetReconciler;
use super::warnings;
use crate::concurrency::each;
use crate::diagnostic::Diagnostics;
use crate::reconcile::Warning;
use crate::reconcile::write::wait::{self, FOR_BLOCKED_STATUS};
use crate::run::Deferred;

const ADVICE: &str = "If a later resource of this run makes what it lacks, it turns Active by itself, and a reference to \
                      that resource spares this message. Otherwise correct the name, and apply again.";

/// An object that stays inactive only draws a warning, since nothing tells whether Terraform has more resources to come.
pub async fn wait(reconciler: &FleetReconciler<'_>, own: Arc<[Deferred]>) -> Diagnostics {
    let is_open = |objects: Arc<[Deferred]>| async move { !inactive(reconciler, &objects).await.is_empty() };
    let (call, limits, mut told) = (reconciler.call, (FOR_BLOCKED_STATUS, reconciler.timeout), Vec::new());
    if is_open(own.clone()).await
        && let Some(others) = call.run.inactive.wait(call, own.clone(), limits, is_open).await
    {
        for objects in [&own].into_iter().chain(&others) {
            told.extend(inactive(reconciler, objects).await);
        }
    }
    warnings::fold(told)
}

async fn inactive<'a>(reconciler: &FleetReconciler<'a>, objects: &[Deferred]) -> Vec<(&'a str, Warning)> {
    let looks = objects.iter().map(|Deferred { cluster, id, kind }| async move {
        let cluster = reconciler.clusters.get(cluster)?;
        let detail = format!("{}\n\n{ADVICE}", wait::why_not_ready(cluster, kind, id).await?);
        Some((cluster.name(), Warning { summary: format!("{id} is not Active yet"), detail }))
    });
    each(looks.collect::<Vec<_>>()).await.into_iter().flatten().collect()
}
