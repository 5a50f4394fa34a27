//! Whose objects a resource may take without being asked: those of its own failed first applies, and those of another
//! resource in the same state. Any other id is another state's.

use std::collections::{BTreeMap, BTreeSet};

use super::handover::Handover;
use crate::cluster::{Live, ObjectId};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fleet::{FleetReconciler, Search};
use crate::plugin::Change;
use crate::provider::instances::Call;
use crate::provider::managed::ManagedResource;
use crate::provider::record::Private;
use crate::provider::session::Session;
use crate::reconcile::ownership::journal::unfinished_ids;
use crate::reconcile::{Owner, Phase};
use crate::syntax::digest;
use crate::syntax::prose::listed;

pub struct Succession {
    /// The private bytes, with the predecessors and their kinds.
    pub private: Private,
    pub warnings: Diagnostics,
    /// The notes that let an apply take objects from other resources of the state.
    pub handovers: Vec<Handover>,
    /// This process has not seen that some predecessor is in the state, and has only an earlier plan's note for it.
    pub rests_on_note: bool,
}

impl ManagedResource {
    pub async fn find_predecessors(
        &self,
        (session, call, phase): (&Session, &Call<'_>, Phase),
        change: &Change,
        reconciler: &FleetReconciler<'_>,
        is_changing: impl Fn(&str) -> bool,
        mut private: Private,
    ) -> Succession {
        // A cluster that cannot be read is reported by the plan that follows.
        let (all_holders, _) = reconciler.holders(is_changing).await;
        let mut holders = all_holders.clone();
        holders.retain(|id| !session.instances.contains(id));
        // A bundle's earlier objects may have nothing in common with those that it declares now, except their id's prefix.
        let is_new_bundle = self.resource.is_bundle() && (change.prior.is_null() || private.imported);
        let must_search = !holders.is_empty() || is_new_bundle;
        let search = Search::of(reconciler.clusters, reconciler.fleet.name(), |_| must_search);
        let search = reconciler.waiting_out_outages(search).await;
        let prefix = self.id_prefix(&change.next);
        let is_unknown = |id: &&str| *id != private.instance && !session.instances.contains(id);
        let unfinished: BTreeSet<_> =
            search.objects().flat_map(|(_, live)| unfinished_ids(live)).filter(is_unknown).collect();
        let all: BTreeSet<_> =
            search.objects().filter_map(|(_, live)| Owner::instance_of(live)).filter(is_unknown).collect();
        for id in all {
            let holds = holders.contains(id);
            let is_ours = id.starts_with(&prefix) && (holds || is_new_bundle);
            let found = &mut private.predecessors;
            match (unfinished.contains(id), is_ours) {
                (true, true) => _ = found.inherited.insert(id.to_owned()),
                (true, false) if holds => {
                    found.released.insert(id.to_owned());
                    found.former.insert(id.to_owned());
                }
                (false, true) if reconciler.adopt && (holds || private.imported) => {
                    _ = found.former.insert(id.to_owned())
                }
                _ => continue,
            }
            holders.remove(id);
        }
        let (mut warnings, mut handovers, mut rests_on_note) = (Diagnostics::default(), Vec::new(), false);
        holders.extend(all_holders.into_iter().filter(|id| session.instances.contains(id)));
        if !reconciler.adopt && !holders.is_empty() {
            let (proof, successor) = (call.prove(&holders).await, successor(change, reconciler));
            for id in holders {
                let handover = Handover::new(&id, &successor);
                if proof.in_state.contains(&id) {
                    warnings.extend(handover.note().err());
                } else if handover.is_noted() {
                    rests_on_note |= !proof.undecided.contains(&id);
                } else if phase == Phase::Plan && proof.undecided.contains(&id) {
                    // The plan goes on, and the apply takes the objects only if the proof has come by then.
                    session.instances.note_when_seen(&id, Handover::new(&id, &successor));
                } else {
                    continue;
                }
                private.predecessors.released.insert(id);
                handovers.push(handover);
            }
        }
        let found = &private.predecessors;
        private.kinds.extend(search.kinds_of(&(&found.inherited | &found.former)));

        let is_declared = |cluster: &str, live: &Live| {
            let is_it = |id: &ObjectId| {
                let has_namespace = |name| live.id.namespace.as_deref().is_none_or(|namespace| namespace == name);
                id.is(&live.id.group, &live.id.kind)
                    && id.name == live.id.name
                    && has_namespace(id.namespace.as_deref().unwrap_or("default"))
            };
            reconciler.desired_on(cluster).objects.iter().any(|object| is_it(object.id()))
        };
        let is_former = |live: &Live| Owner::instance_of(live).is_some_and(|id| found.former.contains(id));
        warnings.extend(left_behind(
            search.objects().filter(|(cluster, live)| is_former(live) && !is_declared(cluster, live)),
        ));
        warnings.extend(search.errors().filter(|(_, error)| !error.is_unreachable()).map(|(name, error)| {
            let detail = format!(
                "Cluster {name:?} could not be searched for objects that an earlier apply left: {error}\n\nIf a first apply of \
                 this resource has failed before, look for them with `kubectl get KIND -A -l {}`.",
                Owner::fleet_selector(reconciler.fleet.name()),
            );
            Diagnostic::warning(format!("Cluster {name:?} could not be searched"), detail)
        }));
        Succession { private, warnings, handovers, rests_on_note }
    }
}

/// What names a resource both at plan and at apply. One that is being created has no id yet, only its objects.
fn successor(change: &Change, reconciler: &FleetReconciler<'_>) -> String {
    if !change.prior.is_null() {
        return reconciler.owner.instance.clone();
    }
    let hashes: Vec<_> =
        reconciler.desired.iter().map(|(name, desired)| (name, desired.hash(&reconciler.owner.fleet))).collect();
    digest::of_json(&hashes, 32)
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
