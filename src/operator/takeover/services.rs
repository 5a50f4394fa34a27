//! Keeps another installer's pods out of our new Services during a takeover.
//!
//! A Helm release of another name has Services and certificates of its own. Our selectors match its pods too, and those
//! would answer our webhooks with the wrong certificate.

use crate::cluster::{Kind, View, rollout};
use crate::marks::REVISION;
use crate::reconcile::ownership::HelmRelease;
use crate::reconcile::write::apply::{self, Write};
use crate::reconcile::{ChangeSet, ClusterReconciler, Failure, ObjectDiff};
use crate::release::Operator;
use crate::syntax::json::{Lookup, set};

const TEMPLATE_HASH: &str = "pod-template-hash";

/// Whether this is a Service of ours that the former controller has no use for, and that would select its pods.
pub fn selects_former(on: &ClusterReconciler<'_>, changes: &ChangeSet, diff: &ObjectDiff) -> bool {
    let selector = diff.desired().manifest().at(&["spec", "selector"]);
    let mut formers = changes.previous_install().iter().filter(|live| live.kind == Kind::deployment());
    diff.id().is("", "Service")
        && diff.live().is_none_or(|live| on.owner.owns(live) && HelmRelease::of(live).is_none())
        && formers.any(|former| {
            let former = former.json();
            let labels = former.at(&["spec", "template", "metadata", "labels"]);
            selector.is_object() && selector.entries(&[]).all(|(key, value)| labels.get(key) == Some(value))
        })
}

/// Points those Services at the pods of this revision alone.
pub async fn narrow(
    on: &ClusterReconciler<'_>,
    operator: &Operator,
    changes: &ChangeSet,
    revision: &str,
) -> Result<(), Failure> {
    let services: Vec<_> = changes.to_write().filter(|diff| selects_former(on, changes, diff)).collect();
    let Some(deployment) = changes.object(&operator.deployment_id()).filter(|_| !services.is_empty()) else {
        return Ok(());
    };
    let pods = on.cluster.list(&rollout::pods_of(deployment.desired().manifest()), View::Fresh).await;
    let pods = pods.map_err(|error| on.failed(deployment.id(), error))?;
    let ours = pods.iter().find(|pod| pod.annotation(REVISION) == Some(revision));
    let Some(hash) = ours.and_then(|pod| pod.label(TEMPLATE_HASH)) else { return Ok(()) };
    let mut writes = Vec::new();
    for diff in services {
        let mut body = diff.desired().to_json();
        set(&mut body, &["spec", "selector", TEMPLATE_HASH], hash);
        writes.push(Write { diff, body });
    }
    apply::together(on, writes).await
}

/// Gives those Services their desired form, once the former controller is gone.
pub async fn widen(on: &ClusterReconciler<'_>, changes: &ChangeSet) -> Result<(), Failure> {
    let writes: Vec<_> =
        changes.to_write().filter(|diff| selects_former(on, changes, diff)).map(Write::desired).collect();
    if writes.is_empty() { Ok(()) } else { apply::together(on, writes).await }
}
