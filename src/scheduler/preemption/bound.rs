//! Every running job of a tree that could be preempted, whatever the order of events.
//!
//! Suppose that every waiting job were admitted, on every flavor that suits it. Kueue takes a queue's jobs in a fixed
//! order. So a job is safe if, once the jobs before it are gone, either nobody who may preempt it is short of what it
//! holds, or its queue no longer borrows. A job that is not safe goes back in line, and may preempt in its turn.

use std::cmp::{Reverse, max_by_key};
use std::collections::{BTreeMap, BTreeSet};

use super::contest::{Contender, Contest, Holder};
use crate::scheduler::amount::Amount;
use crate::scheduler::queues::Policy;
use crate::scheduler::quota::{QuotaSlot, Tree, TreeNode};
use crate::scheduler::workload::{Time, Workload};

struct Crowd<'c, 'a> {
    contest: &'c Contest<'a>,
    /// With all that is held, and all that is asked for.
    tree: Tree<'a>,
    /// For each slot and queue, the job with the most power to preempt.
    claims: BTreeMap<QuotaSlot, BTreeMap<TreeNode, &'c Contender<'a>>>,
    /// Where a job may preempt for room on the nodes, which no arithmetic foretells.
    placed: BTreeSet<QuotaSlot>,
}

/// Each job, and a queue that may preempt it.
pub fn victims<'a>(contest: &Contest<'a>) -> Vec<(&'a Workload, &'a str)> {
    let mut crowd = Crowd { contest, tree: contest.tree.clone(), claims: BTreeMap::new(), placed: BTreeSet::new() };
    contest.waiting.iter().for_each(|waiting| crowd.add(waiting, &[]));
    for holder in contest.holders.iter().filter(|holder| holder.may_leave) {
        holder.requeued.iter().for_each(|requeued| crowd.add(requeued, &holder.usage));
    }
    let mut named = BTreeMap::<usize, &str>::new();
    loop {
        let mut found = Vec::new();
        for run in crowd.runs() {
            for (position, holder) in run.iter().map(|position| (*position, &contest.holders[*position])) {
                if !named.contains_key(&position) {
                    found.extend(crowd.threat_to(holder).map(|queue| (position, queue)));
                }
                crowd.tree.release(holder.node, &holder.usage);
            }
            for holder in run.iter().map(|position| &contest.holders[*position]) {
                crowd.tree.take(holder.node, &holder.usage);
            }
        }
        if found.is_empty() {
            return named.into_iter().map(|(position, queue)| (contest.holders[position].workload, queue)).collect();
        }
        for holder in found.iter().map(|(position, _)| &contest.holders[*position]).filter(|holder| !holder.may_leave) {
            holder.requeued.iter().for_each(|requeued| crowd.add(requeued, &holder.usage));
        }
        named.extend(found);
    }
}

/// Whether no order of events can reach a job that holds quota, which is far cheaper to learn than a trial is.
///
/// That is so if no queue borrows now, and none has a waiting job that outranks one of its holders. Classic preemption
/// takes a queue's latest and lowest jobs first, and stops once the queue no longer borrows.
pub fn spares_all(contest: &Contest<'_>) -> bool {
    let mut strongest = BTreeMap::new();
    for waiting in &contest.waiting {
        if waiting.is_migrating() || waiting.requests.iter().flatten().flatten().any(|choice| choice.is_placed) {
            return false;
        }
        let known = strongest.entry(waiting.node).or_insert(waiting);
        *known = max_by_key(*known, waiting, |it| power(it));
    }
    let is_spared = |holder: &Holder<'_>| {
        let rival = strongest.get(&holder.node);
        !holder.may_leave
            && holder.usage.iter().all(|(slot, _)| !contest.tree.borrows(holder.node, *slot))
            && rival.is_none_or(|rival| rival.priority <= holder.priority && !contest.permits(rival, holder))
    };
    contest.fair_sharing.is_none() && contest.holders.iter().all(|holder| is_spared(holder))
}

fn power(contender: &Contender<'_>) -> (i32, Reverse<Time>) {
    (contender.priority, Reverse(contender.workload.created))
}

impl<'c, 'a> Crowd<'c, 'a> {
    /// `held` is what the job holds now, which is counted already.
    fn add(&mut self, contender: &'c Contender<'a>, held: &[(QuotaSlot, Amount)]) {
        let mut asked = BTreeMap::<QuotaSlot, Amount>::new();
        for request in contender.requests.iter() {
            let mut sums = BTreeMap::<QuotaSlot, Amount>::new();
            for choice in request.iter().flatten() {
                choice.usage.iter().for_each(|(slot, amount)| *sums.entry(*slot).or_default() += amount);
                self.placed.extend(choice.usage.iter().map(|(slot, _)| *slot).filter(|_| choice.is_placed));
            }
            sums.into_iter().for_each(|(slot, sum)| _ = asked.entry(slot).or_insert(sum));
        }
        for (slot, amount) in asked {
            let counted = held.iter().find(|(held, _)| *held == slot).map_or(0, |(_, amount)| *amount);
            // A job that can shrink may take any size up to the queue's ceiling.
            let most = if contender.requests.len() > 1 { self.tree.ceiling(contender.node, slot) } else { amount };
            self.tree.take(contender.node, &[(slot, (most - counted).max(0))]);
            let claim = self.claims.entry(slot).or_default().entry(contender.node).or_insert(contender);
            if power(contender) > power(claim) {
                *claim = contender;
            }
        }
    }

    /// The positions of the holders, in runs of which Kueue takes no job before the ones ahead of it.
    fn runs(&self) -> Vec<Vec<usize>> {
        let contest = self.contest;
        let reordered: BTreeSet<_> =
            contest.holders.iter().filter(|holder| holder.changes_priority).map(|holder| holder.node).collect();
        let mut runs = BTreeMap::<_, Vec<_>>::new();
        for (position, holder) in contest.holders.iter().enumerate() {
            let Some((_, queue)) = contest.queues.get(&holder.node) else { continue };
            let has_order = !queue.orders_by_usage && !reordered.contains(&holder.node);
            // Fair sharing passes over a job that is too large, so only jobs of one size keep their order.
            let size = contest.fair_sharing.map(|_| &holder.usage);
            // This policy passes over a job that is older than the preemptor, whenever it was admitted.
            let by_age = queue.preemption.within_queue == Policy::LowerOrNewerEqualPriority;
            let alone = (!has_order || by_age).then_some(position);
            runs.entry((holder.node, size, alone)).or_default().push(position);
        }
        runs.into_values().collect()
    }

    fn threat_to(&self, holder: &Holder<'_>) -> Option<&'a str> {
        holder.usage.iter().find_map(|(slot, _)| {
            let threatens = |(node, claim): &(&TreeNode, &&Contender<'_>)| {
                self.contest.permits(claim, holder)
                    && self.is_short(**node, *slot, holder.node)
                    && (**node == holder.node || self.is_borrower(holder.node, **node))
            };
            // A queue that has quota of its own left is the likeliest to preempt, so it is the one to name.
            let has_own = |(node, _): &(&TreeNode, _)| !self.contest.tree.borrows_with(**node, *slot, 1);
            let claims = self.claims.get(slot)?.iter();
            let (node, _) = claims.clone().filter(has_own).chain(claims.filter(|it| !has_own(it))).find(threatens)?;
            Some(self.contest.queues.get(node)?.0)
        })
    }

    /// A queue that reclaims may also preempt to get back within its own quota, since only then may it take from others.
    fn is_short(&self, node: TreeNode, slot: QuotaSlot, victim: TreeNode) -> bool {
        let reclaims =
            self.contest.queues.get(&node).is_some_and(|(_, queue)| queue.preemption.reclaim != Policy::Never);
        let sheds = node == victim && reclaims && self.contest.fair_sharing.is_none();
        self.tree.available(node, slot) < 0 || self.placed.contains(&slot) || (sheds && self.tree.borrows(node, slot))
    }

    /// Whether a queue, and each cohort between it and the other queue, borrows something that the other asks for.
    fn is_borrower(&self, node: TreeNode, other: TreeNode) -> bool {
        let asked = || self.claims.iter().filter(|(_, claims)| claims.contains_key(&other)).map(|(slot, _)| *slot);
        let borrows = |node| {
            let by_share =
                self.contest.fair_sharing.is_some() && self.tree.slots_of(node).any(|slot| self.borrows(node, slot));
            by_share || asked().any(|slot| self.borrows(node, slot) || self.placed.contains(&slot))
        };
        self.tree.branch(node, other).all(borrows)
    }

    /// However many of its jobs wait, a node whose ceiling is its own quota borrows only what it holds above that now.
    fn borrows(&self, node: TreeNode, slot: QuotaSlot) -> bool {
        let now = &self.contest.tree;
        self.tree.borrows(node, slot) && (now.borrows(node, slot) || now.ceiling(node, slot) > now.quota(node, slot))
    }
}
