//! Kueue's arithmetic of quota in one cohort tree.
//!
//! Each queue and cohort keeps for itself what its lending limit withholds, and pools the rest in its parent. Usage
//! beyond what it keeps counts against the parent.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::amount::{Amount, FlavorResource, ONE};
use super::queues::Share;
use super::setup::Setup;
use crate::kueue::api::queue::ResourceQuota;

/// The position of a queue or a cohort in its tree.
pub type TreeNode = usize;

/// The position of a [`FlavorResource`] among those that the tree has quota for.
pub type QuotaSlot = usize;

pub type Usage = Vec<(QuotaSlot, Amount)>;

#[derive(Clone)]
pub struct Tree<'a> {
    shape: Rc<TreeShape<'a>>,
    /// By node.
    usage: Vec<BTreeMap<QuotaSlot, Amount>>,
}

#[derive(Default)]
struct TreeShape<'a> {
    nodes: Vec<NodeLimits>,
    queues: BTreeMap<&'a str, TreeNode>,
    slots: BTreeMap<&'a FlavorResource, QuotaSlot>,
    /// By slot.
    resources: Vec<&'a str>,
}

struct NodeLimits {
    parent: Option<TreeNode>,
    weight: Amount,
    cells: BTreeMap<QuotaSlot, Cell>,
}

/// Its `nominal` is a node's own quota, and what its children lend.
type Cell = ResourceQuota<Amount>;

/// How much of its cohort's resources a node borrows, for its weight. Fair sharing preempts from the highest. Any
/// borrowing at a weight of zero is above all other.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct DominantShare {
    is_weightless: bool,
    ratio: f64,
}

impl Cell {
    fn kept(self) -> Amount {
        self.lending_limit.map_or(0, |limit| (self.nominal - limit).max(0))
    }
}

impl<'a> TreeShape<'a> {
    fn add(&mut self, share: Option<&'a Share>, parent: Option<TreeNode>) -> TreeNode {
        let mut cells = BTreeMap::new();
        for (of, quota) in share.iter().flat_map(|share| &share.quotas) {
            let slot = *self.slots.entry(of).or_insert_with(|| {
                self.resources.push(&of.resource);
                self.resources.len() - 1
            });
            cells.insert(slot, *quota);
        }
        self.nodes.push(NodeLimits { parent, weight: share.map_or(ONE, |share| share.weight), cells });
        self.nodes.len() - 1
    }
}

impl<'a> Tree<'a> {
    /// The tree of these queues, with nothing in use.
    pub fn new(setup: &'a Setup, queues: &[&'a str]) -> Self {
        let (mut shape, mut cohorts) = (TreeShape::default(), BTreeMap::new());
        let mut add_cohorts = |shape: &mut TreeShape<'a>, upwards: Vec<&'a str>| {
            upwards.into_iter().rev().fold(None, |parent, cohort| {
                let share = setup.cohorts.get(cohort).map(|share| &**share);
                Some(*cohorts.entry(cohort).or_insert_with(|| shape.add(share, parent)))
            })
        };
        for (name, queue) in queues.iter().filter_map(|name| Some((*name, setup.queues.get(*name)?))) {
            let parent = add_cohorts(&mut shape, setup.ancestors(&queue.share));
            let node = shape.add(Some(&queue.share), parent);
            shape.queues.insert(name, node);
        }
        for name in setup.cohorts_around(queues) {
            if let Some(cohort) = setup.cohorts.get(name).filter(|cohort| !cohort.quotas.is_empty()) {
                add_cohorts(&mut shape, [name].into_iter().chain(setup.ancestors(cohort)).collect());
            }
        }
        // A parent comes before its children, so in reverse each node is complete before it lends.
        for node in (0..shape.nodes.len()).rev() {
            let Some(parent) = shape.nodes[node].parent else { continue };
            for (slot, cell) in shape.nodes[node].cells.clone() {
                shape.nodes[parent].cells.entry(slot).or_default().nominal += cell.nominal - cell.kept();
            }
        }
        Self { usage: vec![BTreeMap::new(); shape.nodes.len()], shape: Rc::new(shape) }
    }

    /// Whether both have the same queues and cohorts in the same places, with the same quotas. Weights may differ.
    pub fn has_quotas_of(&self, other: &Self) -> bool {
        let (ours, theirs) = (&*self.shape, &*other.shape);
        let is_same = |(a, b): (&NodeLimits, &NodeLimits)| a.parent == b.parent && a.cells == b.cells;
        (&ours.queues, &ours.slots, ours.nodes.len()) == (&theirs.queues, &theirs.slots, theirs.nodes.len())
            && ours.nodes.iter().zip(&theirs.nodes).all(is_same)
    }

    /// For trees of one shape, whether the siblings among these nodes have weights in the same proportion in both.
    /// Fair sharing only ever compares siblings.
    pub fn weighs_like(&self, other: &Self, nodes: impl IntoIterator<Item = TreeNode>) -> bool {
        let mut first_children = BTreeMap::new();
        nodes.into_iter().all(|node| match (self.shape.nodes[node].weight, other.shape.nodes[node].weight) {
            (ours @ 0, theirs) | (ours, theirs @ 0) => ours == theirs,
            (ours, theirs) => {
                let (our_first, their_first) = *first_children.entry(self.parent(node)).or_insert((ours, theirs));
                ours.checked_mul(their_first).is_some_and(|product| Some(product) == theirs.checked_mul(our_first))
            }
        })
    }

    pub fn node(&self, queue: &str) -> Option<TreeNode> {
        self.shape.queues.get(queue).copied()
    }

    pub fn slot(&self, of: &FlavorResource) -> Option<QuotaSlot> {
        self.shape.slots.get(of).copied()
    }

    pub fn parent(&self, node: TreeNode) -> Option<TreeNode> {
        self.shape.nodes[node].parent
    }

    /// The node and then its ancestors.
    pub fn path(&self, node: TreeNode) -> impl Iterator<Item = TreeNode> {
        std::iter::successors(Some(node), |node| self.parent(*node))
    }

    /// The node and its ancestors, as far as they are not above the other node too.
    pub fn branch(&self, node: TreeNode, other: TreeNode) -> impl Iterator<Item = TreeNode> {
        self.path(node).take_while(move |node| self.path(other).all(|above| above != *node))
    }

    fn cell(&self, node: TreeNode, slot: QuotaSlot) -> Cell {
        self.shape.nodes[node].cells.get(&slot).copied().unwrap_or_default()
    }

    pub fn quota(&self, node: TreeNode, slot: QuotaSlot) -> Amount {
        self.cell(node, slot).nominal
    }

    pub fn used(&self, node: TreeNode, slot: QuotaSlot) -> Amount {
        self.usage[node].get(&slot).copied().unwrap_or_default()
    }

    pub fn take(&mut self, node: TreeNode, usage: &[(QuotaSlot, Amount)]) {
        usage.iter().for_each(|(slot, amount)| self.change(node, *slot, *amount));
    }

    pub fn release(&mut self, node: TreeNode, usage: &[(QuotaSlot, Amount)]) {
        usage.iter().for_each(|(slot, amount)| self.change(node, *slot, -amount));
    }

    fn change(&mut self, node: TreeNode, slot: QuotaSlot, by: Amount) {
        let kept = self.cell(node, slot).kept();
        let used = self.usage[node].entry(slot).or_default();
        let pooled = (*used + by - kept).max(0) - (*used - kept).max(0);
        *used += by;
        if let Some(parent) = self.parent(node).filter(|_| pooled != 0) {
            self.change(parent, slot, pooled);
        }
    }

    /// What is left of the quota that the node keeps for itself.
    pub fn kept_free(&self, node: TreeNode, slot: QuotaSlot) -> Amount {
        (self.cell(node, slot).kept() - self.used(node, slot)).max(0)
    }

    /// What the node can take now. It is below zero where usage stands above the quota.
    pub fn available(&self, node: TreeNode, slot: QuotaSlot) -> Amount {
        let (cell, used) = (self.cell(node, slot), self.used(node, slot));
        let Some(parent) = self.parent(node) else { return cell.nominal - used };
        let most = cell.borrowing_limit.map_or(Amount::MAX, |limit| cell.nominal + limit - used.max(cell.kept()));
        self.kept_free(node, slot) + self.available(parent, slot).min(most)
    }

    /// What the node could take if nothing ran.
    pub fn ceiling(&self, node: TreeNode, slot: QuotaSlot) -> Amount {
        let cell = self.cell(node, slot);
        let Some(parent) = self.parent(node) else { return cell.nominal };
        let most = cell.borrowing_limit.map_or(Amount::MAX, |limit| cell.nominal + limit);
        (cell.kept() + self.ceiling(parent, slot)).min(most)
    }

    /// The lowest of a queue and its cohorts that would stay within its own quota with this usage added.
    pub fn lowest_holding(&self, node: TreeNode, usage: &[(QuotaSlot, Amount)]) -> Option<TreeNode> {
        self.path(node).find(|holding| {
            usage.iter().all(|(slot, amount)| {
                let below = self.path(node).take_while(|below| below != holding);
                let rest = below.fold(*amount, |rest, below| (rest - self.kept_free(below, *slot)).max(0));
                !self.borrows_with(*holding, *slot, rest)
            })
        })
    }

    pub fn borrows_with(&self, node: TreeNode, slot: QuotaSlot, more: Amount) -> bool {
        self.used(node, slot) + more > self.quota(node, slot)
    }

    pub fn borrows(&self, node: TreeNode, slot: QuotaSlot) -> bool {
        self.borrows_with(node, slot, 0)
    }

    pub fn slots_of(&self, node: TreeNode) -> impl Iterator<Item = QuotaSlot> {
        self.shape.nodes[node].cells.keys().copied()
    }

    pub fn borrows_anything(&self, node: TreeNode) -> bool {
        self.slots_of(node).any(|slot| self.borrows(node, slot))
    }

    pub fn dominant_share(&self, node: TreeNode) -> DominantShare {
        let limits = &self.shape.nodes[node];
        let mut borrowed = BTreeMap::<&str, Amount>::new();
        for slot in limits.cells.keys().copied().filter(|slot| self.borrows(node, *slot)) {
            *borrowed.entry(self.shape.resources[slot]).or_default() += self.used(node, slot) - self.quota(node, slot);
        }
        let ratio_of = |(resource, borrowed): (&str, Amount)| {
            let parent = limits.parent?;
            let slots = self.shape.resources.iter().enumerate().filter(|(_, name)| **name == resource);
            let lendable: Amount = slots.map(|(slot, _)| self.ceiling(parent, slot)).sum();
            (lendable > 0).then(|| borrowed as f64 * 1000.0 / lendable as f64)
        };
        let ratio = borrowed.into_iter().filter_map(ratio_of).fold(0.0, f64::max);
        match limits.weight {
            0 => DominantShare { is_weightless: ratio > 0.0, ratio },
            weight => DominantShare { is_weightless: false, ratio: ratio / (weight as f64 / ONE as f64) },
        }
    }
}
