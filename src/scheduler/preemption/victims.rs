//! Whether a job that does not fit could be made to, by the rules of classic or fair preemption.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;

use super::contest::{Contender, Contest, Holder};
use crate::scheduler::amount::Amount;
use crate::scheduler::queues::{Policy, Preemption};
use crate::scheduler::quota::{QuotaSlot, Tree, TreeNode};
use crate::scheduler::settings::FairSharing;

pub type Victims<'a> = Vec<Rc<Holder<'a>>>;

/// Which victims a search gives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Precision {
    /// Every holder that Kueue would go through before the job fits.
    Bound,
    /// Those that Kueue would evict, once it has spared the ones that it turns out not to need.
    Exact,
}

/// The jobs that hold quota while a tree admits.
pub struct Holders<'a> {
    /// In the order in which Kueue picks victims.
    all: Vec<Rc<Holder<'a>>>,
    /// By queue, and then in that order. Most searches need look no further than the job's own queue.
    by_queue: Vec<Rc<Holder<'a>>>,
}

impl<'a> Holders<'a> {
    pub fn new(all: &[Rc<Holder<'a>>]) -> Self {
        let mut by_queue = all.to_vec();
        by_queue.sort_by_key(|holder| holder.node);
        Self { all: all.to_vec(), by_queue }
    }

    pub fn all(&self) -> &[Rc<Holder<'a>>] {
        &self.all
    }

    fn of(&self, node: TreeNode) -> impl Iterator<Item = &Rc<Holder<'a>>> {
        let first = self.by_queue.partition_point(|holder| holder.node < node);
        self.by_queue[first..].iter().take_while(move |holder| holder.node == node)
    }

    pub fn insert(&mut self, holder: Rc<Holder<'a>>) {
        let (node, order) = (holder.node, holder.order());
        let position = self.by_queue.partition_point(|other| (other.node, other.order()) < (node, order));
        self.by_queue.insert(position, holder.clone());
        self.all.insert(self.all.partition_point(|other| other.order() < order), holder);
    }

    /// Gives those that were there.
    pub fn remove(&mut self, some: &[Rc<Holder<'a>>]) -> Victims<'a> {
        let going: BTreeSet<_> = some.iter().map(Rc::as_ptr).collect();
        self.by_queue.retain(|holder| !going.contains(&Rc::as_ptr(holder)));
        self.all.extract_if(.., |holder| going.contains(&Rc::as_ptr(holder))).collect()
    }
}

/// One job's search for room. It leaves the tree as it found it.
struct VictimSearch<'s, 'a> {
    tree: &'s mut Tree<'a>,
    contender: &'s Contender<'a>,
    usage: &'s [(QuotaSlot, Amount)],
    /// Where it does not fit.
    short: Vec<QuotaSlot>,
    taken: Victims<'a>,
}

/// A job that asks for more than its queue's own quota may preempt only with a licence to do so while it borrows, or
/// where a cohort below the root has the quota.
pub fn may_try(contest: &Contest<'_>, tree: &Tree<'_>, node: TreeNode, usage: &[(QuotaSlot, Amount)]) -> bool {
    let is_licensed = contest.queues.get(&node).is_some_and(|(_, queue)| {
        queue.preemption.while_borrowing.is_some()
            || (contest.fair_sharing.is_some() && queue.preemption.reclaim != Policy::Never)
    });
    let is_entitled = |(slot, amount): &(QuotaSlot, Amount)| {
        *amount <= tree.available(node, *slot).max(tree.quota(node, *slot))
            || tree.lowest_holding(node, &[(*slot, *amount)]).is_some_and(|holding| tree.parent(holding).is_some())
    };
    is_licensed || usage.iter().all(is_entitled)
}

/// The holders whose eviction would make room for this usage. `looked_at` grows by those that it goes through.
pub fn find<'a>(
    contest: &Contest<'a>,
    tree: &mut Tree<'a>,
    (holders, looked_at): (&Holders<'a>, &mut usize),
    contender: &Contender<'a>,
    usage: &[(QuotaSlot, Amount)],
    precision: Precision,
) -> Option<Victims<'a>> {
    let preemption = contest.queues.get(&contender.node)?.1.preemption;
    if !preemption.is_on() || !may_try(contest, tree, contender.node, usage) {
        return None;
    }
    let short = usage.iter().filter(|(slot, amount)| *amount > tree.available(contender.node, *slot));
    let short = short.map(|(slot, _)| *slot).collect();
    let mut search = VictimSearch { tree, contender, usage, short, taken: Vec::new() };
    let is_candidate = |holder: &&Rc<Holder<'a>>| {
        holder.usage.iter().any(|(slot, _)| search.short.contains(slot)) && contest.permits(contender, holder)
    };
    let own: Vec<_> = holders.of(contender.node).inspect(|_| *looked_at += 1).filter(is_candidate).collect();
    let mut others = Vec::new();
    if preemption.reclaim != Policy::Never && (contest.fair_sharing.is_some() || search.may_reclaim(preemption, &own)) {
        *looked_at += holders.all.len();
        let borrowers = holders.all.iter().filter(|it| it.node != contender.node && search.is_borrower(it.node));
        others.extend(borrowers.filter(is_candidate));
    }
    if own.is_empty() && others.is_empty() {
        return None;
    }
    match contest.fair_sharing {
        None => search.classic(preemption, &own, &others, precision),
        Some(rules) if precision == Precision::Exact => search.by_share(rules, own.iter().chain(&others).copied()),
        Some(rules) if own.iter().chain(&others).any(|holder| holder.is_evicted) => {
            search.by_share(rules, own.iter().chain(&others).copied()).or_else(|| search.fair(rules, &own, &others))
        }
        Some(rules) => search.fair(rules, &own, &others),
    }
}

impl<'a> VictimSearch<'_, 'a> {
    fn is_borrower(&self, node: TreeNode) -> bool {
        self.short.iter().any(|slot| self.tree.borrows(node, *slot))
    }

    /// Whether classic preemption can get anywhere by taking from another queue. A job that must borrow even without
    /// these of its own queue needs a licence for that, or a cohort below the root that holds it.
    fn may_reclaim(&self, preemption: Preemption, own: &[&Rc<Holder<'a>>]) -> bool {
        let (tree, node) = (&*self.tree, self.contender.node);
        let freed = |slot: QuotaSlot| -> Amount {
            own.iter().flat_map(|holder| &holder.usage).filter(|(held, _)| *held == slot).map(|(_, it)| it).sum()
        };
        preemption.while_borrowing.is_some()
            || self.usage.iter().all(|(slot, amount)| !tree.borrows_with(node, *slot, amount - freed(*slot)))
            || tree.lowest_holding(node, self.usage).is_some_and(|holding| tree.parent(holding).is_some())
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

    /// Puts back, the latest first, each taken holder beside which the job still fits.
    fn spare(&mut self, may_borrow: bool) {
        for position in (0..self.taken.len().saturating_sub(1)).rev() {
            let spared = self.taken.remove(position);
            self.tree.take(spared.node, &spared.usage);
            if !self.fits(may_borrow) {
                self.take(&spared);
            }
        }
    }

    /// Kueue tries once with leave to borrow and once without. Which comes first varies, so a bound has the victims of both.
    fn classic(
        &mut self,
        preemption: Preemption,
        own: &[&Rc<Holder<'a>>],
        others: &[&Rc<Holder<'a>>],
        precision: Precision,
    ) -> Option<Victims<'a>> {
        let node = self.contender.node;
        let holding = self.tree.lowest_holding(node, self.usage);
        // The job has a right to the quota of a subtree that holds it, against any borrower outside that subtree.
        let has_right = |holder: &&Rc<Holder<'a>>| self.tree.branch(node, holder.node).any(|own| Some(own) == holding);
        let (by_right, by_priority): (Vec<_>, Vec<_>) = others.iter().copied().partition(has_right);
        let priority = self.contender.priority;
        let yields_to_borrower = |holder: &Holder<'_>| {
            holder.priority < priority
                && preemption.while_borrowing.is_some_and(|most| i64::from(holder.priority) <= most)
        };
        let mut found: Option<Victims<'a>> = None;
        let must_stay_within = precision == Precision::Exact && preemption.while_borrowing.is_none();
        let is_full = self.short.iter().any(|slot| self.tree.used(node, *slot) >= self.tree.quota(node, *slot));
        let attempts: &[bool] = if others.is_empty() || (must_stay_within && is_full) {
            &[true]
        } else if must_stay_within && by_right.is_empty() {
            &[false, true]
        } else {
            &[true, false]
        };
        for &may_borrow in attempts {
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
            if fits && precision == Precision::Exact {
                self.spare(may_borrow);
                return Some(self.put_back());
            }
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
        // Kueue decides this once, before it has taken any job of the preemptor's own queue.
        let is_within_quota = self.is_within_quota();
        for (pass, rule) in rules.iter().enumerate() {
            let mut lines = BTreeMap::<_, VecDeque<_>>::new();
            passed_over.drain(..).for_each(|holder| lines.entry(holder.node).or_default().push_back(holder));
            while !fits && let Some(holder) = self.next_by_share(&mut lines) {
                let is_fair = self.is_lent_to(holder) && (is_within_quota || self.has_greater_share(*rule, holder));
                if holder.node == self.contender.node || is_fair {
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
        if fits {
            self.spare(true);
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

    fn is_fair(&mut self, rule: Rule, holder: &Holder<'_>) -> bool {
        self.is_lent_to(holder) && (self.is_within_quota() || self.has_greater_share(rule, holder))
    }

    /// Whether a holder is in another queue, and that queue and each cohort between the two borrows.
    fn is_lent_to(&self, holder: &Holder<'_>) -> bool {
        let node = self.contender.node;
        holder.node != node && self.tree.branch(holder.node, node).all(|theirs| self.tree.borrows_anything(theirs))
    }

    /// Whether the job would borrow none of what it is short of.
    fn is_within_quota(&self) -> bool {
        let mut short = self.usage.iter().filter(|(slot, _)| self.short.contains(slot));
        !short.any(|(slot, amount)| self.tree.borrows_with(self.contender.node, *slot, *amount))
    }

    /// Shares are compared just below the lowest cohort that both queues are in, as if the job were admitted.
    fn has_greater_share(&mut self, rule: Rule, holder: &Holder<'_>) -> bool {
        let node = self.contender.node;
        let (Some(ours), Some(theirs)) =
            (self.tree.branch(node, holder.node).last(), self.tree.branch(holder.node, node).last())
        else {
            return false;
        };
        self.tree.take(node, self.usage);
        let our_share = self.tree.dominant_share(ours);
        self.tree.release(node, self.usage);
        match rule {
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
