//! What a design promises each queue, from the queues alone.
//!
//! A figure is about one resource of one flavor on one cluster, and takes a job's other requests to find room. On a
//! MultiKueue manager it is about the manager's own quota, and a job must also fit on one worker. Every other queue
//! counts as one that admits jobs, since a queue that is held keeps those that it has.

use std::collections::BTreeMap;

use super::admission::{self, Inadmissible};
use super::amount::{Amount, FlavorResource};
use super::queues::{ClusterQueue, Policy};
use super::quota::{QuotaSlot, Tree, TreeNode};
use super::setup::Setup;

/// What a job asks for beside anything else.
const BASIC_RESOURCES: [&str; 3] = ["cpu", "memory", "pods"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Figures {
    pub nominal: Amount,
    /// How much of `nominal` the queue can get without waiting for another queue's job to end.
    pub guaranteed: Amount,
    /// The most that the queue can hold while every other queue is idle.
    pub maximum: Amount,
}

pub type QueueFigures = BTreeMap<FlavorResource, Figures>;

/// Why a queue is guaranteed less than its nominal quota.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shortfall {
    /// It is held or inactive, so its maximum is zero too.
    Inactive(Inadmissible),
    /// It has no `namespaceSelector`, so its maximum is zero too.
    SelectsNoNamespace,
    NeverReclaims,
    /// It cannot reclaim from a job of the same priority or a higher one.
    ReclaimsByPriority,
    /// Its jobs need this too, of which it has no quota, and a job that borrows has no right to reclaim.
    MustBorrow(FlavorResource),
    /// Without the gate `FairSharingPreemptWithinNominal`, what its neighbours borrow counts against it.
    ReclaimsByShare,
}

/// `queues` are those of one entry of [`Setup::trees`].
pub fn of_tree<'a>(setup: &'a Setup, queues: &[&'a str]) -> BTreeMap<&'a str, QueueFigures> {
    let crowd = CrowdedTree::new(setup, queues);
    let of_queue = |member: &TreeMember<'a>| {
        member.queue.share.quotas.keys().map(|of| (of.clone(), crowd.promise(member, of).0)).collect()
    };
    crowd.members.iter().map(|member| (member.name, of_queue(member))).collect()
}

pub fn of_cluster(setup: &Setup) -> BTreeMap<&str, QueueFigures> {
    setup.trees().values().flat_map(|queues| of_tree(setup, queues)).collect()
}

/// Whether a queue gets its quota back depends on Kueue's settings for fair sharing, which not everyone may read.
pub fn knows_guarantee(setup: &Setup, queue: &ClusterQueue) -> bool {
    setup.kueue.is_some() || queue.share.parent.is_none() || queue.preemption.reclaim == Policy::Never
}

/// For the queues of one tree, the cause of each guarantee that is below its nominal quota.
pub fn shortfalls<'a>(setup: &'a Setup, queues: &[&'a str]) -> BTreeMap<&'a str, BTreeMap<FlavorResource, Shortfall>> {
    let crowd = CrowdedTree::new(setup, queues);
    let of_queue = |member: &TreeMember<'a>| {
        member.queue.share.quotas.keys().filter_map(|of| Some((of.clone(), crowd.promise(member, of).1?))).collect()
    };
    crowd.members.iter().map(|member| (member.name, of_queue(member))).collect()
}

struct TreeMember<'a> {
    name: &'a str,
    queue: &'a ClusterQueue,
    node: TreeNode,
    /// Why it admits nothing.
    closed: Option<Shortfall>,
}

/// A tree in which every queue wants all that it could get.
struct CrowdedTree<'a> {
    setup: &'a Setup,
    /// With nothing in use.
    tree: Tree<'a>,
    members: Vec<TreeMember<'a>>,
    /// What a queue wants, or what the children of a cohort want of it.
    wanted: BTreeMap<(TreeNode, QuotaSlot), Amount>,
    /// How many queues are at or below each node.
    sizes: BTreeMap<TreeNode, usize>,
}

impl<'a> CrowdedTree<'a> {
    fn new(setup: &'a Setup, queues: &[&'a str]) -> Self {
        let tree = Tree::new(setup, queues);
        let mut crowd = Self { setup, tree, members: Vec::new(), wanted: BTreeMap::new(), sizes: BTreeMap::new() };
        let mut open = BTreeMap::new();
        for &name in queues {
            let (Some(queue), Some(node)) = (setup.queues.get(name), crowd.tree.node(name)) else { continue };
            let slots = queue.share.quotas.keys().filter_map(|of| crowd.tree.slot(of));
            open.extend(slots.map(|slot| ((node, slot), crowd.tree.ceiling(node, slot))));
            crowd.tree.path(node).for_each(|above| *crowd.sizes.entry(above).or_default() += 1);
            let closed = admission::inactivity(setup, name, queue).map(Shortfall::Inactive);
            let closed = closed.or(queue.namespace_selector.is_null().then_some(Shortfall::SelectsNoNamespace));
            crowd.members.push(TreeMember { name, queue, node, closed });
        }
        // A parent comes before its children, so the last entry has all that its children want of it.
        while let Some(((node, slot), wanted)) = open.pop_last() {
            if let Some(parent) = crowd.tree.parent(node) {
                *open.entry((parent, slot)).or_default() += crowd.passed_up(node, slot, wanted);
            }
            crowd.wanted.insert((node, slot), wanted);
        }
        crowd
    }

    /// What a node asks of its parent when so much is wanted of it.
    fn passed_up(&self, node: TreeNode, slot: QuotaSlot, wanted: Amount) -> Amount {
        (wanted.min(self.tree.ceiling(node, slot)) - self.tree.kept_free(node, slot)).max(0)
    }

    fn promise(&self, member: &TreeMember<'_>, of: &FlavorResource) -> (Figures, Option<Shortfall>) {
        let nominal = member.queue.share.nominal(of);
        let (figures, cause) = match (&member.closed, self.tree.slot(of)) {
            (None, Some(slot)) => {
                let (right, cause) = self.right_to_reclaim(member, of);
                let guaranteed = self.left_for(member.node, slot, right).min(nominal);
                (Figures { nominal, guaranteed, maximum: self.tree.ceiling(member.node, slot) }, cause)
            }
            (closed, _) => (Figures { nominal, ..Figures::default() }, closed.clone()),
        };
        (figures, if figures.guaranteed < nominal { cause } else { None })
    }

    /// What a queue can get when all others have taken what they can. From the node `right` upwards, it takes back
    /// whatever is borrowed from outside that node.
    fn left_for(&self, queue: TreeNode, slot: QuotaSlot, right: Option<TreeNode>) -> Amount {
        let wanted = |node| self.wanted.get(&(node, slot)).copied().unwrap_or_default();
        let by_others = std::iter::successors(Some((queue, 0)), |&(node, taken)| {
            let parent = self.tree.parent(node)?;
            let by_siblings = wanted(parent) - self.passed_up(node, slot, wanted(node));
            Some((parent, by_siblings + self.passed_up(node, slot, taken)))
        });
        by_others.collect::<Vec<_>>().into_iter().rev().fold(0, |above: Amount, (node, taken)| {
            let kept = (self.tree.kept_free(node, slot) - taken).max(0);
            let free = (kept + above).min(self.tree.ceiling(node, slot) - taken);
            let has_quota = self.tree.parent(node).is_none() || right.is_some_and(|lowest| node <= lowest);
            free.max(if has_quota { self.tree.quota(node, slot) - taken } else { 0 }).max(0)
        })
    }

    /// The lowest of a queue and its cohorts whose quota it can take back from any job, and why that is not the queue.
    fn right_to_reclaim(&self, member: &TreeMember<'_>, of: &FlavorResource) -> (Option<TreeNode>, Option<Shortfall>) {
        match member.queue.preemption.reclaim {
            Policy::Never => return (None, Some(Shortfall::NeverReclaims)),
            Policy::LowerPriority | Policy::LowerOrNewerEqualPriority => {
                return (None, Some(Shortfall::ReclaimsByPriority));
            }
            Policy::Any => {}
        }
        let fair = self.setup.kueue.as_ref().filter(|kueue| kueue.fair_sharing.is_some());
        if fair.is_some_and(|kueue| kueue.reclaims_within_nominal) {
            return (Some(member.node), None);
        }
        let borrowed = self.borrowed_with(member, of);
        let cause = borrowed.first().map(|(of, _)| Shortfall::MustBorrow(of.clone()));
        if fair.is_none() {
            let holds_all = |node: &TreeNode| borrowed.iter().all(|(_, slot)| self.tree.quota(*node, *slot) > 0);
            return (self.tree.path(member.node).find(holds_all), cause);
        }
        // Shares are compared just below the cohort that two queues have in common, and only a share of zero must win.
        let mut below_root = self.tree.path(member.node).filter(|node| self.tree.parent(*node).is_some());
        let has_neighbours = below_root.any(|node| self.sizes.get(&node) > Some(&1));
        let cause = cause.or(has_neighbours.then_some(Shortfall::ReclaimsByShare));
        (cause.is_none().then_some(member.node), cause)
    }

    /// The basic resources that a job which uses `of` can only borrow.
    fn borrowed_with(&self, member: &TreeMember<'_>, of: &FlavorResource) -> Vec<(FlavorResource, QuotaSlot)> {
        let queue = member.queue;
        let borrowed = |resource: &str| {
            let group = queue.groups.iter().find(|group| group.resources.contains(resource))?;
            let is_tied = group.resources.contains(&of.resource);
            let flavors = group.flavors.iter().filter(|flavor| !is_tied || **flavor == of.flavor);
            let usable = flavors.filter_map(|flavor| {
                let basic = FlavorResource::new(flavor, resource);
                let slot = self.tree.slot(&basic)?;
                (self.tree.ceiling(member.node, slot) > 0).then_some((basic, slot))
            });
            let tried: Vec<_> =
                usable.take(if queue.fungibility.stops_at_borrowing { 1 } else { usize::MAX }).collect();
            let has_own = tried.iter().any(|(basic, _)| queue.share.nominal(basic) > 0);
            if has_own { None } else { tried.into_iter().next() }
        };
        BASIC_RESOURCES.into_iter().filter(|resource| *resource != of.resource).filter_map(borrowed).collect()
    }
}

#[cfg(test)]
mod tests;
