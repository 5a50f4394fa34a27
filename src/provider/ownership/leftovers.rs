//! What a refresh learns about applies that state never recorded.

use std::collections::{BTreeMap, BTreeSet};

use super::predecessors::left_behind;
use crate::cluster::{Error, Kind};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fleet::{ClusterStatus, FleetReconciler, Search};
use crate::provider::record::{Entries, Private};
use crate::provider::session::Session;
use crate::reconcile::Owner;
use crate::reconcile::ownership::journal::{Page, UNFINISHED, added_kinds};

/// The kinds that a killed update may have written and that state does not list, and a warning for each cluster that
/// could not be searched for them. The reconciler must have refreshed.
pub async fn unrecorded_kinds(reconciler: &FleetReconciler<'_>, before: &Entries) -> (BTreeSet<Kind>, Diagnostics) {
    let pages = reconciler.journal.pages();
    let annotated = pages.values().flat_map(|page| &page.annotated);
    let mut kinds: BTreeSet<_> = annotated.flat_map(|live| added_kinds(live)).collect();
    // The update may have pruned every object that could name its new kinds.
    let was_emptied = |name: &str| {
        pages.get(name).is_some_and(|page| page.is_emptied)
            && matches!(before.get(name), Some(ClusterStatus::InSync(_)))
    };
    let search = Search::of(reconciler.clusters, reconciler.fleet.name(), was_emptied).await;
    kinds.extend(search.kinds_of(&BTreeSet::from([reconciler.owner.instance.clone()])));
    kinds.retain(|kind| !reconciler.former_kinds.contains(kind));
    (kinds, unsearched(&search, &reconciler.owner.instance))
}

/// A warning for each cluster that may hold objects with this id which the search did not find. It is no error, since
/// the broken webhook of any unrelated kind would then stop every apply and destroy.
pub fn unsearched(search: &Search<'_>, instance: &str) -> Diagnostics {
    let warning = |(name, error): (&str, &Error)| {
        let detail = format!(
            "State does not list every kind that this resource may have written, and cluster {name:?} could not be \
             searched for them: {error}\n\nAn object that is not found is not pruned or destroyed. While the resource \
             is in state, each plan searches again. To look by hand, run `kubectl get KIND -A -l {}`.",
            Owner::instance_selector(instance),
        );
        Diagnostic::warning(format!("Cluster {name:?} could not be searched"), detail)
    };
    search.errors().map(warning).collect()
}

/// While an object says that its resource is in no state, another state could take the resource's objects unasked.
pub fn flag_unfinished(pages: &BTreeMap<String, Page>, found: &mut BTreeMap<&str, ClusterStatus>) {
    for (name, status) in found.iter_mut().filter(|(_, status)| matches!(status, ClusterStatus::InSync(_))) {
        let mut annotated = pages.get(*name).into_iter().flat_map(|page| &page.annotated);
        if let Some(live) = annotated.find(|live| live.annotation(UNFINISHED).is_some()) {
            *status = ClusterStatus::Drifted(format!("{} (still has the annotation {UNFINISHED})", live.id));
        }
    }
}

/// Warns of objects that no resource will prune, and forgets each former owner that has none left.
pub fn report(session: &Session, pages: &BTreeMap<String, Page>, private: &mut Private) -> Diagnostics {
    let objects =
        || pages.iter().flat_map(|(name, page)| page.left_behind.iter().map(move |live| (name.as_str(), &**live)));
    if pages.len() == session.context.fleet.members().len() {
        private.predecessors.former.retain(|id| objects().any(|(_, live)| Owner::instance_of(live) == Some(id)));
    }
    let warnings = left_behind(objects()).into_iter();
    warnings.filter(|warning| session.instances.is_first_report(&warning.detail)).collect()
}
