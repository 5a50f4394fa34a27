//! The last step of a takeover from Helm.

use std::collections::BTreeMap;

use serde_json::json;

use crate::cluster::{Detail, Kind, Query, View};
use crate::concurrency::at_most;
use crate::reconcile::ownership::{HELM_NAMESPACE, HELM_RELEASE, HelmRelease};
use crate::reconcile::write::prune;
use crate::reconcile::write::wait::retry_while_dependency_missing;
use crate::reconcile::{ChangeSet, ClusterReconciler, Failure};

/// The most patches in flight to one cluster.
const PATCHES_AT_ONCE: usize = 8;

/// Deletes Helm's record of each release that was taken over. Helm's annotations are removed only after that, since
/// they are how an interrupted takeover is found again.
pub async fn retire_releases(on: &ClusterReconciler<'_>, changes: &ChangeSet) -> Result<(), Failure> {
    let annotated: Vec<_> = changes.existing().filter(|live| HelmRelease::of(live).is_some()).collect();
    let all = annotated.iter().copied().chain(changes.previous_install());
    let releases: BTreeMap<_, _> = all.filter_map(|live| Some((HelmRelease::of(live)?, &live.id))).collect();
    for (HelmRelease { namespace, name }, id) in releases {
        let record = Query::new(Kind::secret(), Detail::Metadata).in_namespace(Some(&namespace));
        let record = on.cluster.list(&record.labelled(format!("owner=helm,name={name}")), View::Fresh).await;
        prune::objects(on, &record.map_err(|error| on.failed(id, error))?).await?;
    }
    let patch = &json!({"metadata": {"annotations": {HELM_RELEASE: null, HELM_NAMESPACE: null}}});
    let patches = annotated.into_iter().map(|live| async move {
        let patched = retry_while_dependency_missing(on, || on.cluster.merge(live, patch)).await;
        patched.map_err(|error| on.failed(&live.id, error))
    });
    Failure::gather(at_most(PATCHES_AT_ONCE, patches).await).map(drop)
}
