//! The flaws that a run brings into the fleet's design. Each is told once, and only when no resource that could mend it
//! is still to be planned.

use std::collections::{BTreeMap, BTreeSet};

use super::redesign::Redesign;
use super::summary::Impact;
use super::survey::{Edited, Known};
use super::wording::warnings;
use crate::cluster::{Cluster, Detail, Error, Kind, Query, View};
use crate::concurrency::each;
use crate::diagnostic::Diagnostics;
use crate::fleet::{Clusters, Fleet};
use crate::kueue::lifecycle::{self, GROUP};
use crate::kueue::objects::Reference;
use crate::operator::running;
use crate::reconcile::Owner;
use crate::release::KUEUE;
use crate::scheduler::design::{self, ClusterDesign, Flaw, FlawKind, FleetDesign, Hardware};
use crate::scheduler::setup::{Edit, Setup};
use crate::snapshot::reading::Part;

/// Which of the state's resources Terraform plans.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Coverage {
    #[default]
    All,
    /// Those that `-target` names, and what they depend on. `are_reached` is set if every target is of the type that is
    /// being planned.
    Targets { are_reached: bool },
    /// Any may still come, as when Terraform plans one at a time.
    Unknown,
}

#[derive(Default)]
pub struct RunFlaws {
    /// The objects that the run changes.
    edited: BTreeSet<Reference>,
    /// By id, the resources that have been planned, and whether all their values are known.
    planned: BTreeMap<String, bool>,
    coverage: Coverage,
    /// Unset when a change has come since they were found.
    found: Option<Vec<Flaw>>,
    told: BTreeSet<(FlawKind, Reference, String)>,
    /// The clusters on which a check could not run, by what it would have told and by the error.
    unread: BTreeMap<(&'static str, String), BTreeSet<String>>,
    /// Every cluster that has been in `unread`, so that none is warned of twice.
    told_unread: BTreeSet<String>,
    /// By kind, the ids of the fleet's resources that hold each object on some cluster.
    holders: BTreeMap<String, BTreeMap<Reference, BTreeSet<String>>>,
}

impl RunFlaws {
    pub fn note_edits(&mut self, edited: &Edited) {
        for (id, edit) in edited.values().flat_map(|proposed| &proposed.edits) {
            match edit {
                Edit::Kueue(_) => self.edited.extend([design::controller()]),
                _ => self.edited.extend((id.group == GROUP).then(|| Reference::to(id))),
            }
            self.found = None;
        }
    }

    pub fn note_planned(&mut self, id: String, is_known: bool, coverage: Coverage) {
        if self.coverage != Coverage::Unknown {
            self.coverage = coverage;
        }
        self.planned.insert(id, is_known);
    }

    /// An install was refused because Kueue would hold its pods, so no warning need say that again.
    pub fn note_held_install(&mut self) {
        self.told.insert((FlawKind::HoldsSystem, design::controller(), String::new()));
    }

    pub async fn find(&mut self, impact: &Impact, known: &mut BTreeMap<String, Known>, fleet: &Fleet, all: &Clusters) {
        if self.found.is_some() || !impact.setups.values().any(Redesign::is_changed) && impact.unread.is_empty() {
            return;
        }
        let asks_more = |cluster: &&Cluster| {
            let design = impact.setups.get(cluster.name());
            design.is_some_and(|it| it.is_changed() && design::asks_more_of_nodes(&it.before, &it.after))
        };
        let asking: Vec<_> = all.iter().filter(asks_more).collect();
        let reads = asking.iter().map(|cluster| async move {
            let needs_devices = impact.setups.get(cluster.name()).is_some_and(|it| design::needs_devices(&it.after));
            (cluster.nodes().await, if needs_devices { cluster.devices().await.map(Some) } else { Ok(None) })
        });
        let (read, mut hardware) = (each(reads.collect::<Vec<_>>()).await, BTreeMap::new());
        for (name, (nodes, devices)) in asking.into_iter().map(Cluster::name).zip(read) {
            if let Some(error) = nodes.as_ref().err().or(devices.as_ref().err()) {
                self.note_unread("its nodes hold its quota", name, error);
            }
            hardware.extend(nodes.map(|nodes| (name, Hardware { nodes, devices: devices.ok().flatten() })));
        }
        for (name, design) in impact.setups.iter().filter(|(_, it)| it.is_changed() && it.after.kueue.is_none()) {
            if let (Some(cluster), Some(known)) = (all.get(name), known.get_mut(name))
                && design::needs_settings(&design.after)
                && let Err(error) = known.reading.read(cluster, Part::Controller).await
            {
                self.note_unread("Kueue's Configuration suits its queues", name, &error);
            }
        }
        if !self.edited.is_empty() {
            // Where the effect on jobs is unknown, the same failure has been told.
            for (name, error) in impact.unread.iter().filter(|(name, _)| !impact.unknown.contains_key(*name)) {
                self.note_unread("its queues can work together", name, error);
            }
        }
        let designs = |pick: fn(&Redesign) -> &Setup| -> FleetDesign<'_> {
            // A worker that retires is emptied piece by piece, and has no design to judge.
            let staying = impact.setups.iter().filter(|(name, _)| !fleet.is_retiring(name));
            let all = staying.map(|(name, design)| (name.as_str(), pick(design)));
            all.map(|(name, setup)| (name, ClusterDesign { setup, hardware: hardware.get(name).copied() })).collect()
        };
        let manager = fleet.manager().map(|manager| manager.name.as_str());
        self.found = Some(design::brought_about(&designs(|it| &it.before), &designs(|it| &it.after), manager));
    }

    /// The plan itself tells of a cluster that it cannot reach.
    fn note_unread(&mut self, whether: &'static str, cluster: &str, error: &Error) {
        if !error.is_unreachable() && self.told_unread.insert(cluster.to_owned()) {
            self.unread.entry((whether, error.to_string())).or_default().insert(cluster.to_owned());
        }
    }

    pub fn untold(&self) -> Vec<Flaw> {
        self.found.iter().flatten().filter(|flaw| !self.told.contains(&flaw.identity())).cloned().collect()
    }

    /// The flaws not told yet, but for those that one of this state's resources may still mend.
    pub async fn due(&mut self, impact: &Impact, fleet: &Fleet, all: &Clusters) -> Vec<Flaw> {
        let mut untold = self.untold();
        if untold.is_empty() {
            return untold;
        }
        let edited_queues = self.edited.iter().filter(|edited| edited.kind == "ClusterQueue");
        let queues = edited_queues.flat_map(|it| impact.setups.values().filter_map(|on| on.after.queues.get(&it.name)));
        let flavors: BTreeSet<_> = queues.flat_map(|queue| queue.flavors()).collect();
        let flavors: Vec<_> = flavors.into_iter().map(|name| Reference::new("ResourceFlavor", name)).collect();
        let parties = untold.iter().flat_map(|flaw| &flaw.parties).chain(&flavors);
        let kinds: BTreeSet<_> = parties.map(|party| party.kind.clone()).collect();
        for kind in kinds {
            if !self.holders.contains_key(&kind) {
                let clusters = all.iter().filter(|cluster| impact.setups.contains_key(cluster.name()));
                let found = each(clusters.map(|cluster| holders(cluster, fleet.name(), &kind))).await;
                let holders = self.holders.entry(kind).or_default();
                found.into_iter().flatten().for_each(|(object, id)| _ = holders.entry(object).or_default().insert(id));
            }
        }
        let resources_of = |object: &Reference| {
            let ids = self.holders.get(&object.kind).and_then(|holders| holders.get(object));
            let ids = if self.edited.contains(object) { None } else { ids };
            ids.into_iter().flatten().map(|id| self.planned.get(id).copied()).collect::<Vec<_>>()
        };
        // The install and a queue's flavors are planned before that queue, or beside it. A flavor that has not been
        // planned belongs to another state with the same fleet name, whose resources this run will never plan.
        let is_name_shared = flavors.iter().any(|flavor| resources_of(flavor).contains(&None));
        let has_come = |ids: &BTreeSet<String>| ids.iter().any(|id| self.planned.contains_key(id));
        let come = self.holders.iter().filter(|(_, holders)| holders.values().any(has_come)).map(|(kind, _)| kind);
        let reached = come.chain(self.edited.iter().map(|edited| &edited.kind)).map(|kind| stage(kind)).max();
        let is_settled = |party: &Reference| {
            let never_comes = match self.coverage {
                Coverage::All => is_name_shared || *party == design::controller(),
                Coverage::Targets { are_reached } => are_reached || Some(stage(&party.kind)) <= reached,
                Coverage::Unknown => false,
            };
            resources_of(party).into_iter().all(|is_known| is_known.unwrap_or(never_comes))
        };
        untold.retain(|flaw| flaw.parties.iter().all(is_settled));
        untold
    }

    /// One warning for each kind among these flaws, and for each check that could not run.
    pub fn tell(&mut self, flaws: &[Flaw]) -> Diagnostics {
        self.told.extend(flaws.iter().map(Flaw::identity));
        let unread = std::mem::take(&mut self.unread).into_iter();
        let unread = unread.map(|((whether, cause), clusters)| warnings::unchecked_design(whether, &cause, &clusters));
        let of_kinds = flaws.chunk_by(|a, b| a.kind == b.kind);
        of_kinds.filter_map(|flaws| warnings::flaws(flaws, self.coverage)).chain(unread).collect()
    }
}

/// Terraform plans a resource after those that it refers to, which are of an earlier stage.
fn stage(kind: &str) -> u8 {
    match kind {
        "Configuration" => 0,
        "Topology" => 1,
        "ClusterQueue" => 3,
        "LocalQueue" => 4,
        _ => 2,
    }
}

/// The fleet's objects of a kind, each with its resource's id. The refresh has made these lists already. If a list
/// fails, no flaw waits for those resources.
async fn holders(cluster: &Cluster, fleet: &str, kind: &str) -> Vec<(Reference, String)> {
    let is_controller = kind == design::controller().kind;
    let query = if is_controller { Query::new(Kind::deployment(), Detail::Full) } else { lifecycle::query(kind) };
    let query = query.labelled(Owner::fleet_selector(fleet));
    let listing = cluster.list_any_version(&query, View::Shared).await.unwrap_or_default();
    let objects: Vec<_> = match is_controller {
        true => running::among(&listing, &KUEUE).into_iter().map(|it| (design::controller(), it.deployment)).collect(),
        false => listing.iter().map(|live| (Reference::to(&live.id), live.clone())).collect(),
    };
    objects.into_iter().filter_map(|(object, live)| Some((object, Owner::instance_of(&live)?.to_owned()))).collect()
}
