//! What a refresh learns about applies that state never recorded.

use std::collections::{BTreeMap, BTreeSet};

use crate::cluster::{Error, Kind, Live, ObjectId};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fleet::{ClusterStatus, FleetReconciler, Observation, Search};
use crate::marks::UNFINISHED;
use crate::provider::record::{Entries, Private};
use crate::provider::session::Session;
use crate::reconcile::Owner;
use crate::reconcile::ownership::journal::added_kinds;
use crate::syntax::prose::listed;

/// The kinds that a killed update may have written and that state does not list, and a warning for each cluster that
/// could not be searched for them.
pub async fn unrecorded_kinds(
    reconciler: &FleetReconciler<'_>,
    observed: &Observation,
    before: &Entries,
) -> (BTreeSet<Kind>, Diagnostics) {
    let annotated = observed.owners.values().flat_map(|owners| &owners.annotated);
    let mut kinds: BTreeSet<_> = annotated.flat_map(|live| added_kinds(live)).collect();
    // The update may have pruned every object that could name its new kinds.
    let was_emptied = |name: &str| {
        observed.owners.get(name).is_some_and(|owners| owners.is_emptied)
            && matches!(before.get(name), Some(ClusterStatus::InSync(_)))
    };
    let search = Search::of(reconciler.clusters, reconciler.fleet.name(), was_emptied).await;
    kinds.extend(search.kinds_of(&BTreeSet::from([reconciler.owner.instance.clone()])));
    kinds.retain(|kind| !reconciler.former_kinds.contains(kind));
    (kinds, unsearched(search.errors(), &Owner::instance_selector(&reconciler.owner.instance)))
}

/// A warning for each cluster that may hold objects of this resource which the search did not find. It is no error, since
/// the broken webhook of any unrelated kind would then stop every apply and destroy.
pub fn unsearched<'a>(errors: impl Iterator<Item = (&'a str, &'a Error)>, selector: &str) -> Diagnostics {
    let warning = |(name, error): (&str, &Error)| {
        let detail = format!(
            "State does not list every kind that this resource may have written, and cluster {name:?} could not be \
             searched for them: {error}\n\nAn object that is not found is not pruned or destroyed. To look by hand, \
             run `kubectl get KIND -A -l {selector}`."
        );
        Diagnostic::warning(format!("Cluster {name:?} could not be searched"), detail)
    };
    errors.map(warning).collect()
}

/// While an object says that its resource is in no state, another state could take the resource's objects unasked.
pub fn flag_unfinished(observed: &mut Observation) {
    for (name, status) in observed.statuses.iter_mut().filter(|(_, status)| matches!(status, ClusterStatus::InSync(_)))
    {
        let mut annotated = observed.owners.get(name).into_iter().flat_map(|owners| &owners.annotated);
        if let Some(live) = annotated.find(|live| live.annotation(UNFINISHED).is_some()) {
            *status = ClusterStatus::Drifted(format!("{} (still has the annotation {UNFINISHED})", live.id));
        }
    }
}

/// Warns of objects that no resource will prune, and forgets each former owner that has none left.
pub fn report(session: &Session, observed: &Observation, private: &mut Private) -> Diagnostics {
    let objects = || {
        observed
            .owners
            .iter()
            .flat_map(|(name, owners)| owners.left_behind.iter().map(move |live| (name.as_str(), &**live)))
    };
    if observed.owners.len() == session.context.fleet.members().len() {
        private.predecessors.former.retain(|id| objects().any(|(_, live)| Owner::instance_of(live) == Some(id)));
    }
    left_behind(objects())
}

/// A warning for each id whose objects no resource of this state will ever prune. Each object comes with its cluster.
pub fn left_behind<'a>(objects: impl Iterator<Item = (&'a str, &'a Live)>) -> Diagnostics {
    let mut by_id = BTreeMap::<_, (BTreeSet<_>, BTreeSet<_>)>::new();
    for (cluster, live) in objects {
        let (clusters, ids) = by_id.entry(Owner::instance_of(live).unwrap_or_default()).or_default();
        clusters.insert(cluster);
        ids.insert(&live.id);
    }
    let warning = |(id, (clusters, objects)): (&str, (BTreeSet<&str>, BTreeSet<&ObjectId>))| {
        let detail = format!(
            "These objects on {} were written by a first apply that did not finish, or by a state that this one took \
             over from: {}.\n\nThe retry of a first apply takes over its objects by itself. Otherwise, declare them with \
             `adopt = true`, or delete them by hand: all bear the label `{}`.",
            listed(clusters, 5),
            listed(&objects, 20),
            Owner::instance_selector(id),
        );
        Diagnostic::warning(format!("Objects are left behind: {}", listed(objects, 1)), detail)
    };
    by_id.into_iter().map(warning).collect()
}
