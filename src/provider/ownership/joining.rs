//! The objects that a cluster brings along when it joins the fleet, or returns to it.

use std::collections::{BTreeMap, BTreeSet};

use super::leftovers::unsearched;
use crate::cluster::{Detail, Live, Query, View};
use crate::concurrency::each;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fleet::{FleetReconciler, Search};
use crate::reconcile::Owner;
use crate::syntax::prose::listed;

/// Searches the clusters that join, and gives the reconciler the kinds that its resource has there.
pub async fn search<'a>(reconciler: &mut FleetReconciler<'a>, joined: &BTreeSet<String>) -> Search<'a> {
    let search = Search::of(reconciler.clusters, reconciler.fleet.name(), |name| joined.contains(name)).await;
    reconciler.former_kinds.extend(search.kinds_of(&BTreeSet::from([reconciler.owner.instance.clone()])));
    search
}

/// Warns of each other resource that has objects only on the clusters that join. It was probably destroyed while they
/// were away.
pub async fn left_behind(
    reconciler: &FleetReconciler<'_>,
    joined: &BTreeSet<String>,
    search: &Search<'_>,
) -> Diagnostics {
    if joined.is_empty() {
        return Diagnostics::default();
    }
    let (fleet, ours) = (reconciler.fleet.name(), &reconciler.owner.instance);
    let mut by_id = BTreeMap::<_, Vec<_>>::new();
    for (cluster, live) in search.objects() {
        by_id.entry(Owner::instance_of(live).unwrap_or_default()).or_default().push((cluster, live));
    }
    by_id.retain(|id, _| *id != ours && !reconciler.call.run.announced().created.contains(*id));
    let others: Vec<_> = reconciler.clusters.iter().filter(|cluster| !joined.contains(cluster.name())).collect();
    // One cluster usually accounts for nearly all of them.
    let (first, rest) = others.split_at(others.len().min(1));
    for clusters in [first, rest] {
        let kinds: BTreeSet<_> = by_id.values().flatten().map(|(_, live)| &live.kind).collect();
        let mut lists = Vec::new();
        for cluster in clusters {
            for kind in &kinds {
                let query = Query::new((*kind).clone(), Detail::Metadata).labelled(Owner::fleet_selector(fleet));
                lists.push(async move { cluster.list_any_version(&query, View::Shared).await.unwrap_or_default() });
            }
        }
        for listing in each(lists).await {
            listing.iter().filter_map(|live| Owner::instance_of(live)).for_each(|id| _ = by_id.remove(id));
        }
    }
    let warning = |(id, objects): (&str, Vec<(&str, &Live)>)| {
        let objects = listed(objects.iter().map(|(cluster, live)| format!("{} on {cluster:?}", live.id)), 20);
        let detail = format!(
            "The resource that wrote {objects} has no object on any other cluster that could be read. Its `id` is {id}.\n\nIf this \
             or another state still has that resource, all is well. If it was removed while that cluster was out of `clusters`, \
             nothing will delete them, and a queue among them still admits jobs and lends its quota. Then delete them by hand, \
             or declare them with `adopt = true`: all bear the label `{}`.",
            Owner::instance_selector(id)
        );
        Diagnostic::warning(format!("A cluster joins with objects that may be left behind ({id})"), detail)
    };
    let errors = search.errors().filter(|(_, error)| !error.is_unreachable());
    by_id.into_iter().map(warning).chain(unsearched(errors, &Owner::fleet_selector(fleet))).collect()
}
