//! Whether a job that does not fit could be made to, by the rules of classic or fair preemption.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;

use super::contest::{Contender, Contest, Holder};
use crate::scheduler::amount::Amount;
use crate::scheduler::queues::{Policy, Preemption};
use crate::scheduler::quota::{QuotaSlot, Tree, TreeNode, Usage};
use crate::scheduler::settings::FairSharing;

pub type Victims<'a> = Vec<Rc<Holder<'a>>>;

/// One job's search for room. It leaves the tree as it found it.
struct VictimSearch<'s, 'a> {
    contest: &'s Contest<'a>,
    tree: &'s mut Tree<'a>,
    contender: &'s Contender<'a>,
    usage: &'s [(QuotaSlot, Amount)],
    /// Where it does not fit.
    short: Vec<QuotaSlot>,
    taken: Victims<'a>,
}

/// The holders that Kueue would go through before the job fits. It then spares those that it turns out not to need.
pub fn find<'a>(
    contest: &Contest<'a>,
    tree: &mut Tree<'a>,
    holders: &[Rc<Holder<'a>>],
    contender: &Contender<'a>,
    usage: &[(QuotaSlot, Amount)],
) -> Option<Victims<'a>> {
    let preemption = contest.queues.get(&contender.node)?.1.preemption;
    let short = usage.iter().filter(|(slot, amount)| *amount > tree.available(contender.node, *slot));
    let short = short.map(|(slot, _)| *slot).collect();
    let mut search = VictimSearch { contest, tree, contender, usage, short, taken: Vec::new() };
    if !preemption.is_on() || !search.may_try(preemption) {
        return None;
    }
    let is_candidate = |holder: &&Rc<Holder<'a>>| {
        holder.usage.iter().any(|(slot, _)| search.short.contains(slot))
            && contest.permits(contender, holder)
            && (holder.node == contender.node || search.is_borrower(holder.node))
    };
    let (own, others): (Vec<_>, Vec<_>) =
        holders.iter().filter(is_candidate).partition(|holder| holder.node == contender.node);
    match contest.fair_sharing {
        None => search.classic(preemption, &own, &others),
        Some(rules) if own.iter().chain(&others).any(|holder| holder.is_evicted) => {
            search.by_share(rules, own.iter().chain(&others).copied()).or_else(|| search.fair(rules, &own, &others))
        }
        Some(rules) => search.fair(rules, &own, &others),
    }
}

impl<'a> VictimSearch<'_, 'a> {
    /// A job that asks for more than its queue's own quota may preempt only with a licence to do so while it borrows,
    /// or where a cohort below the root has the quota.
    fn may_try(&self, preemption: Preemption) -> bool {
        let is_licensed = preemption.while_borrowing.is_some()
            || (self.contest.fair_sharing.is_some() && preemption.reclaim != Policy::Never);
        let is_entitled = |(slot, amount): &(QuotaSlot, Amount)| {
            let holding = self.lowest_holding(&[(*slot, *amount)]);
            *amount <= self.tree.quota(self.contender.node, *slot)
                || holding.is_some_and(|node| self.tree.parent(node).is_some())
        };
        is_licensed || self.usage.iter().filter(|(slot, _)| self.short.contains(slot)).all(is_entitled)
    }

    /// The lowest of the queue and its cohorts that would stay within its own quota with this usage added.
    fn lowest_holding(&self, usage: &[(QuotaSlot, Amount)]) -> Option<TreeNode> {
        let mut rest: Usage = usage.to_vec();
        self.tree.path(self.contender.node).find(|node| {
            let holds = rest.iter().all(|(slot, amount)| !self.tree.borrows_with(*node, *slot, *amount));
            rest.iter_mut().for_each(|(slot, amount)| *amount = (*amount - self.tree.kept_free(*node, *slot)).max(0));
            holds
        })
    }

    fn is_borrower(&self, node: TreeNode) -> bool {
        self.short.iter().any(|slot| self.tree.borrows(node, *slot))
    }

    fn fits(&self, may_borrow: bool) -> bool {
        let node = self.contender.node;
        self.usage.iter().all(|(slot, amount)| {
            *amount <= self.tree.available(node, *slot) && (may_borrow || !self.tree.borrows_with(node, *slot, *amount))
        })
    }

    fn take(&mut self, holder: &Rc<Holder<'a>>) {
        self.tree.release(holder.node, &holder.usage);
        self.taken.push(holder.clone());
    }

    fn put_back(&mut self) -> Victims<'a> {
        self.taken.iter().for_each(|holder| self.tree.take(holder.node, &holder.usage));
        std::mem::take(&mut self.taken)
    }

    /// Kueue tries once with leave to borrow and once without. Which comes first varies, so this gives the victims of both.
    fn classic(
        &mut self,
        preemption: Preemption,
        own: &[&Rc<Holder<'a>>],
        others: &[&Rc<Holder<'a>>],
    ) -> Option<Victims<'a>> {
        let (node, holding) = (self.contender.node, self.lowest_holding(self.usage));
        // The job has a right to the quota of a subtree that holds it, against any borrower outside that subtree.
        let has_right = |holder: &&Rc<Holder<'a>>| self.tree.branch(node, holder.node).any(|own| Some(own) == holding);
        let (by_right, by_priority): (Vec<_>, Vec<_>) = others.iter().copied().partition(has_right);
        let priority = self.contender.priority;
        let yields_to_borrower = |holder: &Holder<'_>| {
            holder.priority < priority
                && preemption.while_borrowing.is_some_and(|most| i64::from(holder.priority) <= most)
        };
        let mut found: Option<Victims<'a>> = None;
        for may_borrow in [true, false].into_iter().take(if others.is_empty() { 1 } else { 2 }) {
            let by_priority = by_priority.iter().filter(|holder| !may_borrow || yields_to_borrower(holder));
            let mut candidates: Vec<_> = by_right.iter().chain(by_priority).chain(own).collect();
            candidates.sort_by_key(|holder| !holder.is_evicted);
            let fits = candidates.into_iter().any(|holder| {
                let is_fair_game = self.tree.branch(holder.node, node).all(|theirs| self.is_borrower(theirs));
                is_fair_game && {
                    self.take(holder);
                    self.fits(may_borrow)
                }
            });
            let taken = self.put_back();
            if fits {
                found.get_or_insert_default().extend(taken);
            }
        }
        found
    }

    /// The very jobs that Kueue would pick. While a preemption is under way it picks anew in each cycle, and so evicts
    /// one more job if the shares have changed places.
    fn by_share<'h>(&mut self, rules: FairSharing, all: impl Iterator<Item = &'h Rc<Holder<'a>>>) -> Option<Victims<'a>>
    where
        'a: 'h,
    {
        let rules: &[_] = match rules {
            FairSharing::FinalShare => &[Rule::FinalShare],
            FairSharing::InitialShare => &[Rule::InitialShare],
            FairSharing::Both => &[Rule::FinalShare, Rule::InitialShare],
        };
        let (mut passed_over, mut fits): (Vec<_>, _) = (all.collect(), false);
        for (pass, rule) in rules.iter().enumerate() {
            let mut lines = BTreeMap::<_, VecDeque<_>>::new();
            passed_over.drain(..).for_each(|holder| lines.entry(holder.node).or_default().push_back(holder));
            while !fits && let Some(holder) = self.next_by_share(&mut lines) {
                if holder.node == self.contender.node || self.is_fair(*rule, holder) {
                    self.take(holder);
                    fits = self.fits(true);
                } else {
                    passed_over.push(holder);
                }
                // The second rule looks at one job of each queue.
                if pass > 0 {
                    lines.remove(&holder.node);
                }
            }
        }
        for position in (0..if fits { self.taken.len().saturating_sub(1) } else { 0 }).rev() {
            let spared = self.taken.remove(position);
            self.tree.take(spared.node, &spared.usage);
            if !self.fits(true) {
                self.take(&spared);
            }
        }
        let victims = self.put_back();
        fits.then_some(victims)
    }

    /// From the root down, Kueue goes to the child with the highest share, as if the job were admitted.
    fn next_by_share<'h>(
        &mut self,
        lines: &mut BTreeMap<TreeNode, VecDeque<&'h Rc<Holder<'a>>>>,
    ) -> Option<&'h Rc<Holder<'a>>> {
        let own = self.contender.node;
        self.tree.take(own, self.usage);
        let ranked = lines.iter().filter_map(|(node, line)| {
            let mut shares: Vec<_> = self.tree.path(*node).map(|node| self.tree.dominant_share(node)).collect();
            shares.reverse();
            let head = line.front()?;
            Some((shares, head.is_evicted, *node != own, Reverse(head.order()), *node))
        });
        let highest = ranked.max_by(|a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal));
        self.tree.release(own, self.usage);
        lines.get_mut(&highest?.4)?.pop_front()
    }

    /// Kueue takes from the queue with the highest share first. This takes from the job's own queue first, which is
    /// the order most likely to succeed.
    fn fair(&mut self, rules: FairSharing, own: &[&Rc<Holder<'a>>], others: &[&Rc<Holder<'a>>]) -> Option<Victims<'a>> {
        let mut fits = own.iter().any(|holder| {
            self.take(holder);
            self.fits(true)
        });
        let mut passed_over = Vec::new();
        let first = if rules == FairSharing::InitialShare { Rule::InitialShare } else { Rule::FinalShare };
        for holder in others {
            if !fits && self.is_fair(first, holder) {
                self.take(holder);
                fits = self.fits(true);
            } else {
                passed_over.push(holder);
            }
        }
        // The second rule takes at most one job from each queue.
        let mut asked = BTreeSet::new();
        for holder in passed_over.into_iter().filter(|_| rules == FairSharing::Both) {
            if !fits && asked.insert(holder.node) && self.is_fair(Rule::InitialShare, holder) {
                self.take(holder);
                fits = self.fits(true);
            }
        }
        let mut victims = self.put_back();
        // In Kueue's own order, the job's room may come from another queue while its own queue is left alone.
        if fits && victims.iter().all(|holder| !holder.is_running) {
            let running = others.iter().find(|holder| holder.is_running && self.is_fair(Rule::InitialShare, holder));
            victims.extend(running.copied().cloned());
        }
        fits.then_some(victims)
    }

    /// Shares are compared just below the lowest cohort that both queues are in, as if the job were admitted.
    fn is_fair(&mut self, rule: Rule, holder: &Holder<'_>) -> bool {
        let node = self.contender.node;
        let (Some(ours), Some(theirs)) =
            (self.tree.branch(node, holder.node).last(), self.tree.branch(holder.node, node).last())
        else {
            return false;
        };
        if !self.tree.branch(holder.node, node).all(|theirs| self.tree.borrows_anything(theirs)) {
            return false;
        }
        self.tree.take(node, self.usage);
        let (is_within_quota, our_share) = (!self.is_borrower(node), self.tree.dominant_share(ours));
        self.tree.release(node, self.usage);
        is_within_quota
            || match rule {
                Rule::InitialShare => our_share < self.tree.dominant_share(theirs),
                Rule::FinalShare => {
                    self.tree.release(holder.node, &holder.usage);
                    let their_share = self.tree.dominant_share(theirs);
                    self.tree.take(holder.node, &holder.usage);
                    our_share <= their_share
                }
            }
    }
}

#[derive(Clone, Copy)]
enum Rule {
    FinalShare,
    InitialShare,
}
