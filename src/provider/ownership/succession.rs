//! Whose objects a resource takes without being asked: those of a first apply that failed, and those of the instance
//! that it replaces. It follows from the configuration, the private bytes and the objects, and nothing is waited for.

use std::collections::BTreeSet;

use super::handover::FINISHING;
use super::leftovers::{left_behind, unsearched};
use crate::cluster::{Live, ObjectId};
use crate::diagnostic::Diagnostics;
use crate::fleet::{FleetReconciler, Search};
use crate::plugin::Change;
use crate::provider::managed::{ManagedResource, successor_key};
use crate::provider::note::Note;
use crate::provider::record::Private;
use crate::reconcile::Owner;
use crate::reconcile::ownership::Predecessors;
use crate::reconcile::ownership::journal::unfinished_ids;
use crate::resources::Rendering;

/// The resource that wants the objects.
#[derive(Default)]
struct Claimant<'a> {
    /// The start of each id that it has had.
    prefix: &'a str,
    /// Its earlier objects may have nothing in common with those that it declares now, except their id's prefix.
    is_new_bundle: bool,
    adopts: bool,
    is_imported: bool,
}

/// What is known of another id of the fleet.
#[derive(Clone, Copy, Debug, Default)]
struct Other<'a> {
    id: &'a str,
    /// It is on an object that the claimant declares.
    holds: bool,
    /// No state records it.
    is_unfinished: bool,
    is_replaced_by_claimant: bool,
}

/// An id that this leaves out is refused, unless the claimant adopts.
fn succession<'a>(claimant: &Claimant<'_>, others: impl Iterator<Item = Other<'a>>) -> Predecessors {
    let mut found = Predecessors::default();
    for Other { id, holds, is_unfinished, is_replaced_by_claimant } in others {
        let is_same_resource = id.starts_with(claimant.prefix) && (holds || claimant.is_new_bundle);
        let sets = match (is_unfinished, is_same_resource) {
            _ if is_replaced_by_claimant => vec![&mut found.inherited, &mut found.replaced],
            (true, true) => vec![&mut found.inherited],
            (true, false) if holds => vec![&mut found.released, &mut found.former],
            (false, true) if claimant.adopts && (holds || claimant.is_imported) => vec![&mut found.former],
            _ => continue,
        };
        sets.into_iter().for_each(|set| _ = set.insert(id.to_owned()));
    }
    found
}

pub struct Inheritance {
    pub warnings: Diagnostics,
    /// Whether a declared object is taken from the instance that is replaced.
    pub takes_from_replaced: bool,
    /// Whether nothing but an earlier plan's note says so.
    pub rests_on_note: bool,
}

impl ManagedResource {
    /// Gives the reconciler its predecessors, and their kinds.
    pub async fn inherit(
        &self,
        reconciler: &mut FleetReconciler<'_>,
        (change, private): (&Change, &Private),
        rendering: &Rendering,
        is_changing: impl Fn(&str) -> bool,
    ) -> Inheritance {
        let (prefix, is_create) = (&self.id_prefix(&change.next), change.prior.is_null());
        let is_new_bundle = self.resource.is_bundle() && (is_create || private.imported);
        // A cluster that cannot be read is reported by the plan that follows.
        let observed = reconciler.observe(is_changing).await;
        let holders = observed.holders();
        let (mut replaced, mut noted) = (BTreeSet::new(), BTreeSet::new());
        if is_create {
            let old = Private::decode(&change.private).unwrap_or_default();
            reconciler.whereabouts.add(&old.whereabouts);
            replaced.extend(old.ids());
            let (key, announced) = (successor_key(rendering, reconciler.fleet), reconciler.call.run.announced());
            let is_ours = |id: &String, its_key: &str| its_key == key || holders.contains(id) && id.starts_with(prefix);
            replaced.extend(announced.replaced.iter().filter(|(id, key)| is_ours(id, key)).map(|(id, _)| id.clone()));
            // A note may be from a plan that was never applied. One who adopts needs none, and must not prune by it.
            noted
                .extend((&holders - &replaced).into_iter().filter(|id| !reconciler.adopt && Note::of(id).says(prefix)));
        }
        let must_search = !holders.is_empty() || !replaced.is_empty() || is_new_bundle && !observed.statuses.is_empty();
        let search =
            Search::near(&reconciler.whereabouts, reconciler.clusters, reconciler.fleet.name(), |_| must_search);
        let search = reconciler.waiting_out_outages(search).await;

        let unfinished: BTreeSet<_> = search.objects().flat_map(|(_, live)| unfinished_ids(live)).collect();
        let mut ids: BTreeSet<_> = search.objects().filter_map(|(_, live)| Owner::instance_of(live)).collect();
        ids.extend(replaced.iter().chain(&noted).map(String::as_str));
        ids.remove(private.instance.as_str());
        let claimant = Claimant { prefix, is_new_bundle, adopts: reconciler.adopt, is_imported: private.imported };
        let found = {
            let announced = reconciler.call.run.announced();
            let other = |id| Other {
                id,
                holds: holders.contains(id),
                // The objects of this run's other creates and replacements bear the annotation too.
                is_unfinished: (unfinished.contains(id) || Note::of(id).says(FINISHING))
                    && !announced.created.contains(id)
                    && !announced.replaced.contains_key(id),
                is_replaced_by_claimant: replaced.contains(id) || noted.contains(id),
            };
            succession(&claimant, ids.into_iter().map(other))
        };
        let predecessors = &mut reconciler.owner.predecessors;
        predecessors.inherited.extend(found.inherited);
        predecessors.former.extend(found.former);
        (predecessors.released, predecessors.replaced) = (found.released, found.replaced);
        reconciler.former_kinds.extend(search.kinds_of(&(&predecessors.inherited | &predecessors.former)));

        let former = &reconciler.owner.predecessors.former;
        let is_left = |(cluster, live): &(&str, &Live)| {
            Owner::instance_of(live).is_some_and(|id| former.contains(id))
                && !reconciler.desired_on(cluster).objects.iter().any(|object| declares(object.id(), live))
        };
        let mut warnings = left_behind(search.objects().filter(is_left));
        let errors = search.errors().filter(|(_, error)| !error.is_unreachable());
        warnings.extend(unsearched(errors, &Owner::fleet_selector(reconciler.fleet.name())));
        let rests_on_note = !noted.is_empty();
        Inheritance { warnings, takes_from_replaced: rests_on_note || !holders.is_disjoint(&replaced), rests_on_note }
    }
}

fn declares(id: &ObjectId, live: &Live) -> bool {
    let namespace = id.namespace.as_deref().unwrap_or("default");
    id.is(&live.id.group, &live.id.kind)
        && id.name == live.id.name
        && live.id.namespace.as_deref().is_none_or(|its| its == namespace)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_replacement_or_a_failed_first_apply_is_taken_unasked() {
        let plain = || Claimant { prefix: "same", ..Claimant::default() };
        let holder = |id| Other { id, holds: true, ..Other::default() };
        let failed = |id, holds| Other { id, holds, is_unfinished: true, ..Other::default() };
        for (claimant, other, expected) in [
            (plain(), holder("same1"), ""),
            (Claimant { is_new_bundle: true, ..plain() }, holder("same1"), ""),
            (plain(), Other { id: "other1", is_replaced_by_claimant: true, ..Other::default() }, "inherited replaced"),
            (plain(), failed("same1", true), "inherited"),
            (plain(), failed("same1", false), ""),
            (Claimant { is_new_bundle: true, ..plain() }, failed("same1", false), "inherited"),
            (plain(), failed("other1", true), "released former"),
            (Claimant { adopts: true, ..plain() }, holder("same1"), "former"),
            (Claimant { adopts: true, ..plain() }, holder("other1"), ""),
        ] {
            let Predecessors { inherited, replaced, released, former } = succession(&claimant, [other].into_iter());
            let sets = [("inherited", inherited), ("replaced", replaced), ("released", released), ("former", former)];
            let names: Vec<_> = sets.iter().filter(|(_, ids)| ids.contains(other.id)).map(|(name, _)| *name).collect();
            assert_eq!(names.join(" "), expected, "{other:?}");
        }
    }
}
