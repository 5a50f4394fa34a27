//! Removes a controller from one cluster.

use serde::de::IgnoredAny;

use super::leftovers;
use crate::cluster::{Detail, Query};
use crate::diagnostic::Diagnostic;
use crate::kueue::api::JobObject;
use crate::kueue::api::job::JobStatus;
use crate::reconcile::write::prune;
use crate::reconcile::{ChangeSet, ClusterReconciler, Failure};
use crate::release::Operator;
use crate::syntax::prose::listed;

pub async fn apply(on: &ClusterReconciler<'_>, operator: &Operator, changes: &ChangeSet) -> Result<(), Failure> {
    let (crds, others): (Vec<_>, Vec<_>) = changes.to_prune().iter().cloned().partition(|live| live.id.is_crd());
    // CRDs go last, so that a try which stops halfway is taken up again.
    let definitions = leftovers::convert_stored_objects(on, operator, &crds).await?;
    prune::objects(on, &others).await?;
    leftovers::release(on, operator, &definitions).await?;
    prune::objects(on, &crds).await
}

/// Warns of the jobs that would lose their controller, or that they cannot be listed. Neither stops the destroy.
pub async fn unfinished_jobs(
    on: &ClusterReconciler<'_>,
    operator: &Operator,
    changes: &ChangeSet,
) -> Option<Diagnostic> {
    changes.to_prune().iter().find(|live| live.id == operator.deployment_id())?;
    let (cluster, mut names) = (on.cluster.name(), Vec::new());
    for kind in operator.job_kinds() {
        let visit = |JobObject { metadata, status, .. }: JobObject<IgnoredAny, JobStatus>| {
            // A worker retires only while it runs nothing. What the manager has copied there waits for other workers too.
            let is_spare_copy = on.is_retiring && metadata.labels.origin.is_some();
            if !status.has_ended() && !is_spare_copy {
                names.push(format!("{}/{}", metadata.namespace, metadata.name));
            }
        };
        let query = Query::new(kind.clone(), Detail::Full);
        if let Err(error) = on.cluster.scan(&query, visit).await {
            let detail = format!(
                "On cluster {cluster:?}, {operator} is to be uninstalled, and it is not known whether any {} is \
                 unfinished: {error}\n\nNothing would admit, restart or finish it, so check by hand first.",
                kind.name,
            );
            return Some(Diagnostic::warning(
                format!("Workloads may lose their controller on {cluster:?}: {operator}"),
                detail,
            ));
        }
    }
    let detail = format!(
        "On cluster {cluster:?}, {operator} is to be uninstalled while these workloads are unfinished: {}. They are not \
         deleted, but nothing will admit, restart or finish them.",
        listed(&names, 10),
    );
    let summary = format!("Workloads will lose their controller on {cluster:?}: {operator}");
    (!names.is_empty()).then(|| Diagnostic::warning(summary, detail))
}
