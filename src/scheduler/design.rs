//! Designs that Kueue accepts, and that cannot do what their author meant. They are judged from the queues and the
//! nodes alone, so they hold on an idle cluster. A design that is merely unusual has no flaw.

mod blocking;
mod closed;
mod dispatch;
mod flaw;
mod guarantees;
mod layouts;
mod no_effect;
mod slips;
mod supply;

use std::collections::BTreeMap;

pub use blocking::holds_pods;
pub use closed::kinds_for_admission;
pub use flaw::{Flaw, FlawKind, controller};
pub use no_effect::needs_settings;
pub use supply::{asks_more_of_nodes, needs_devices, needs_nodes};

use super::amount::{Amount, FlavorResource, ONE, is_device, is_unlimited};
use super::quota::Tree;
use super::setup::Setup;
use crate::cluster::{Devices, Nodes};
use crate::kueue::objects::Reference;
use crate::syntax::quantity::Quantity;

/// The most queues of a tree that count as parties to one queue's flaw.
const FEW_NEIGHBOURS: usize = 16;

#[derive(Clone, Copy)]
pub struct ClusterDesign<'a> {
    pub setup: &'a Setup,
    /// Without it, nothing is compared with nodes.
    pub hardware: Option<Hardware<'a>>,
}

#[derive(Clone, Copy)]
pub struct Hardware<'a> {
    pub nodes: &'a Nodes,
    /// Read only where [`needs_devices`].
    pub devices: Option<&'a Devices>,
}

/// By the cluster's name, which for a worker is the one that the manager's connections give.
pub type FleetDesign<'a> = BTreeMap<&'a str, ClusterDesign<'a>>;

/// Every flaw that stands. One that many clusters share is given once.
pub fn flaws(clusters: &FleetDesign<'_>, manager: Option<&str>) -> Vec<Flaw> {
    flaw::fold(ExaminedFleet::new(clusters, manager).flaws())
}

/// The flaws that a change brings about or makes worse, and the guarantees that it takes away.
pub fn brought_about(before: &FleetDesign<'_>, after: &FleetDesign<'_>, manager: Option<&str>) -> Vec<Flaw> {
    let (before, after) = (ExaminedFleet::new(before, manager), ExaminedFleet::new(after, manager));
    let mut found = after.flaws();
    if !found.is_empty() {
        let standing = before.flaws();
        let degrees: BTreeMap<_, _> = standing.iter().map(|(on, flaw)| ((*on, flaw.identity()), flaw.degree)).collect();
        found.retain(|(on, flaw)| degrees.get(&(*on, flaw.identity())).is_none_or(|known| flaw.degree > *known));
    }
    for (name, after) in &after.clusters {
        let Some(before) = before.clusters.get(name).filter(|it| !std::ptr::eq(it.setup, after.setup)) else {
            continue;
        };
        let changes = guarantees::taken_away(before, after).into_iter().chain(slips::left_behind(before, after));
        found.extend(changes.map(|flaw| (*name, flaw)));
    }
    flaw::fold(found)
}

struct ExaminedFleet<'a> {
    clusters: BTreeMap<&'a str, Examined<'a>>,
    manager: Option<&'a str>,
}

/// One cluster, with its cohort trees.
struct Examined<'a> {
    setup: &'a Setup,
    hardware: Option<Hardware<'a>>,
    trees: Vec<(Vec<&'a str>, Tree<'a>)>,
    /// By queue, the position of its tree.
    places: BTreeMap<&'a str, usize>,
}

impl<'a> ExaminedFleet<'a> {
    fn new(clusters: &FleetDesign<'a>, manager: Option<&'a str>) -> Self {
        let running = clusters.iter().filter(|(_, design)| !design.setup.removed.kueue);
        Self { clusters: running.map(|(name, design)| (*name, Examined::new(*design))).collect(), manager }
    }

    fn flaws(&self) -> Vec<(&'a str, Flaw)> {
        let mut found = Vec::new();
        for (name, on) in &self.clusters {
            let own = [
                closed::check(on),
                supply::check(on),
                guarantees::check(on),
                no_effect::check(self, name, on),
                blocking::check(on),
                slips::check(on),
                layouts::check(on.setup),
                dispatch::check(self, on),
            ];
            found.extend(own.into_iter().flatten().map(|flaw| (*name, flaw)));
        }
        found
    }
}

impl<'a> Examined<'a> {
    fn new(ClusterDesign { setup, hardware }: ClusterDesign<'a>) -> Self {
        let (mut trees, mut places) = (Vec::new(), BTreeMap::new());
        for queues in setup.trees().into_values() {
            places.extend(queues.iter().map(|queue| (*queue, trees.len())));
            let tree = Tree::new(setup, &queues);
            trees.push((queues, tree));
        }
        Self { setup, hardware, trees, places }
    }

    fn tree_of(&self, queue: &str) -> Option<&(Vec<&'a str>, Tree<'a>)> {
        self.trees.get(*self.places.get(queue)?)
    }

    /// The queues of a queue's tree, itself among them.
    fn neighbours(&self, queue: &str) -> &[&'a str] {
        self.tree_of(queue).map_or(&[], |(queues, _)| queues)
    }

    /// The most that a queue could hold, whether or not it is stopped.
    fn ceiling(&self, queue: &str, of: &FlavorResource) -> Amount {
        let within = |(_, tree): &(_, Tree<'_>)| Some(tree.ceiling(tree.node(queue)?, tree.slot(of)?));
        self.tree_of(queue).and_then(within).unwrap_or_default()
    }

    /// The objects whose quota and limits decide what a queue can get. In a large tree no single neighbour does.
    fn sharers(&self, queue: &str) -> Vec<Reference> {
        let queues = self
            .neighbours(queue)
            .iter()
            .take(FEW_NEIGHBOURS)
            .filter_map(|name| self.setup.queues.get_key_value(*name));
        let with_cohorts = queues.flat_map(|(name, queue)| {
            let cohorts = self.setup.ancestors(&queue.share).into_iter();
            cohorts.map(|cohort| Reference::new("Cohort", cohort)).chain([Reference::queue(name)])
        });
        with_cohorts.collect()
    }
}

/// Whether a quota gives something, and is not written to mean that there is no limit.
fn is_limit(quota: Amount) -> bool {
    quota > 0 && !is_unlimited(quota)
}

fn is_bytes(resource: &str) -> bool {
    matches!(resource, "memory" | "ephemeral-storage") || resource.starts_with("hugepages-")
}

/// An amount without its resource's name.
fn number(resource: &str, amount: Amount) -> String {
    const GIBI: Amount = ONE << 30;
    match amount {
        GIBI.. if is_bytes(resource) => format!("{}Gi", amount / GIBI),
        _ if amount % ONE == 0 => (amount / ONE).to_string(),
        _ => Quantity::from_thousandths(amount).normal(),
    }
}

/// As `16 nvidia.com/gpu`.
fn so_much(resource: &str, amount: Amount) -> String {
    format!("{} {resource}", number(resource, amount))
}

#[cfg(test)]
mod tests;
