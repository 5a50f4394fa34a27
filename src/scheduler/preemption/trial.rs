//! Admits the waiting jobs of a tree in several orders, until one of them preempts a running job.

pub mod forecast;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::rc::Rc;

use foldhash::fast::RandomState;

use super::contest::{Contender, Contest, Holder};
use super::victims::{self, Holders, Precision, Victims};
use crate::scheduler::admission::{FlavorChoice, QuotaRequest};
use crate::scheduler::amount::{self, Amount};
use crate::scheduler::queues::Migration;
use crate::scheduler::quota::{QuotaSlot, Tree, TreeNode, Usage};
use crate::scheduler::workload::{FullName, Workload};

/// The most holders that a trial looks at. One that needs more gives up, and takes it that there is a preemption.
const BUDGET: usize = 20_000_000;

/// What a search for victims costs beside the holders that it looks at, counted in holders.
const SEARCH: usize = 16;

/// The most queues that each get a turn at going first, and the most steps in which leaving jobs free their quota.
const VARIANTS: usize = 8;

#[derive(Default)]
pub struct Trial<'a> {
    pub preempts: bool,
    /// The jobs that were admitted in some order. It is incomplete if there is a preemption.
    pub admitted: Vec<&'a Workload>,
    /// The jobs that ask to migrate and found no room in some order.
    pub stayed: HashSet<FullName<'a>>,
    #[cfg(test)]
    pub looked_at: usize,
}

/// A tree part way through admitting.
struct Round<'c, 'a> {
    contest: &'c Contest<'a>,
    tree: Tree<'a>,
    holders: Holders<'a>,
    precision: Precision,
    looked_at: usize,
}

/// A way to admit a job.
struct Fit<'a> {
    usage: Usage,
    victims: Victims<'a>,
    is_placed: bool,
}

/// A running job may be preempted, or the trial has given up.
struct Preempts;

struct Judge<'c, 'a> {
    contest: &'c Contest<'a>,
    baseline: Vec<Round<'c, 'a>>,
    /// By the address of its Workload, each job that waits in the baseline, and its tree's position there.
    waited: BTreeMap<usize, (usize, &'c Contender<'a>)>,
    admitted: BTreeMap<usize, &'a Workload>,
    stayed: HashSet<FullName<'a>>,
    looked_at: usize,
}

/// Each queue's waiting jobs, in order.
type WaitingLines<'c, 'a> = BTreeMap<TreeNode, VecDeque<&'c Contender<'a>>>;

fn address(workload: &Workload) -> usize {
    std::ptr::from_ref(workload).addr()
}

/// Jobs of one class have the same chances, and the first in line has the best.
fn class(contender: &Contender<'_>) -> (TreeNode, usize, i32) {
    (contender.node, contender.requests.as_ptr().addr(), contender.priority)
}

type Classes = HashSet<(TreeNode, usize, i32), RandomState>;

/// `baseline` is how the trees stand on the cluster, where the jobs are known to wait.
pub fn run<'a>(contest: &Contest<'a>, baseline: &[Contest<'a>]) -> Trial<'a> {
    let waited = baseline.iter().enumerate().flat_map(|(position, contest)| {
        contest.waiting.iter().map(move |waiting| (address(waiting.workload), (position, waiting)))
    });
    let baseline = baseline.iter().map(Round::new).collect();
    let (admitted, stayed) = Default::default();
    let mut judge = Judge { contest, baseline, waited: waited.collect(), admitted, stayed, looked_at: 0 };
    let preempts = judge.try_all_orders().is_err();
    Trial {
        preempts,
        admitted: judge.admitted.into_values().collect(),
        stayed: judge.stayed,
        #[cfg(test)]
        looked_at: judge.looked_at,
    }
}

/// The running jobs that would find room on a flavor that they prefer, if each asked first. With each comes whether
/// quota alone decides that.
pub fn migrants<'a>(contest: &Contest<'a>) -> Vec<(&'a Workload, bool)> {
    let mut round = Round::new(contest);
    round.evict(&contest.holders.iter().filter(|holder| holder.may_leave).cloned().collect::<Vec<_>>());
    let asking = contest.waiting.iter().filter(|waiting| waiting.is_migrating());
    asking.filter_map(|it| Some((it.workload, !round.fit(it)?.is_placed))).collect()
}

impl<'c, 'a> Judge<'c, 'a> {
    fn try_all_orders(&mut self) -> Result<(), Preempts> {
        let contest = self.contest;
        let mut lines = WaitingLines::new();
        contest.waiting.iter().for_each(|waiting| lines.entry(waiting.node).or_default().push_back(waiting));
        let leaving: Vec<_> = contest.holders.iter().filter(|holder| holder.may_leave).cloned().collect();

        let mut round = Round::new(contest);
        let moving = self.try_each_first(&mut round, &lines)?;
        let is_stuck = moving.is_empty();
        for first in [None].into_iter().chain(moving.into_iter().take(VARIANTS).map(Some)) {
            let (mut round, mut lines) = (Round::new(contest), lines.clone());
            if first.is_some() {
                self.admit(&mut round, &mut lines, first)?;
            }
            if !is_stuck {
                self.admit(&mut round, &mut lines, None)?;
            }
            for some in leaving.chunks(leaving.len().div_ceil(VARIANTS).max(1)) {
                round.evict(some);
                self.admit(&mut round, &mut lines, None)?;
            }
            self.stayed
                .extend(lines.values().flatten().filter(|it| it.is_migrating()).map(|it| it.workload.full_name()));
            // An evicted job goes back in line. For a worker's copy that is the manager's line, unless it is under way.
            let returning = contest.holders.iter().filter(|it| it.is_evicted || (it.may_leave && !it.workload.is_copy));
            let returning: Vec<_> = returning.flat_map(|holder| &holder.requeued).collect();
            if !returning.is_empty() {
                returning.into_iter().for_each(|requeued| lines.entry(requeued.node).or_default().push_back(requeued));
                lines.values_mut().for_each(|line| line.make_contiguous().sort_by_key(|contender| contender.order()));
                self.admit(&mut round, &mut lines, None)?;
            }
        }
        if !leaving.is_empty() {
            round.evict(&leaving);
            self.try_each_first(&mut round, &lines)?;
            self.admit(&mut round, &mut lines, None)?;
        }
        Ok(())
    }

    /// Tries each job that could be the first that Kueue looks at. Gives the queues that could admit one.
    fn try_each_first(
        &mut self,
        round: &mut Round<'c, 'a>,
        lines: &WaitingLines<'c, 'a>,
    ) -> Result<BTreeSet<TreeNode>, Preempts> {
        let (mut seen, mut moving) = (Classes::default(), BTreeSet::new());
        for (node, line) in lines {
            let mut is_blocked = false;
            for contender in line {
                if !is_blocked && seen.insert(class(contender)) && self.attempt(round, contender)?.is_some() {
                    moving.insert(*node);
                }
                is_blocked |= round.is_strict(*node) && !contender.is_arriving;
            }
        }
        Ok(moving)
    }

    /// Admits until nothing more fits, from one queue or from all. As in Kueue, each cycle takes the head of every
    /// queue, and first those that need not borrow.
    fn admit(
        &mut self,
        round: &mut Round<'c, 'a>,
        lines: &mut WaitingLines<'c, 'a>,
        only: Option<TreeNode>,
    ) -> Result<(), Preempts> {
        loop {
            let (mut refused, mut left) = (Classes::default(), WaitingLines::new());
            // The jobs that were tried in vain, and how many of them before the last admission.
            let (mut tried, mut outdated) = (Vec::new(), 0);
            loop {
                let open = lines.range_mut(only.unwrap_or(TreeNode::MIN)..=only.unwrap_or(TreeNode::MAX));
                let mut heads: Vec<_> = open.filter_map(|(_, line)| line.pop_front()).collect();
                if heads.is_empty() {
                    break;
                }
                heads.sort_by_cached_key(|head| (round.must_borrow(head), head.order()));
                for head in heads {
                    if !refused.contains(&class(head)) {
                        if let Some(fit) = self.attempt(round, head)? {
                            round.admit(head, fit);
                            self.admitted.insert(address(head.workload), head.workload);
                            outdated = tried.len();
                            continue;
                        }
                        refused.insert(class(head));
                        tried.push(head);
                    }
                    let line = left.entry(head.node).or_default();
                    line.push_back(head);
                    if round.is_strict(head.node) && !head.is_arriving {
                        line.extend(lines.remove(&head.node).into_iter().flatten());
                    }
                }
            }
            lines.extend(left);
            // Another pass would try the same jobs, of which the later ones have seen the tree as it is.
            if tried[..outdated].iter().all(|head| matches!(self.attempt(round, head), Ok(None))) {
                return Ok(());
            }
        }
    }

    /// The way to admit a job without harm to one that runs, if there is one.
    fn attempt(&mut self, round: &mut Round<'c, 'a>, contender: &Contender<'a>) -> Result<Option<Fit<'a>>, Preempts> {
        let fit = round.fit(contender);
        let threatened = fit.as_ref().map(|fit| round.threatened(contender, fit)).unwrap_or_default();
        self.looked_at += std::mem::take(&mut round.looked_at);
        if self.looked_at > BUDGET {
            return Err(Preempts);
        }
        if threatened.is_empty() {
            return Ok(fit);
        }
        // A job that can preempt these in the baseline, and has not, is kept back by something outside the model.
        let earlier = self.waited.get(&address(contender.workload)).and_then(|(position, waited)| {
            let round = &mut self.baseline[*position];
            let fit = round.fit(waited)?;
            // One that waits for its victims to stop is not kept back, and under fair sharing it may come to pick others.
            let is_under_way =
                round.contest.fair_sharing.is_some() && fit.victims.iter().any(|victim| victim.is_evicted);
            (!is_under_way).then(|| round.threatened(waited, &fit))
        });
        if earlier.is_some_and(|earlier| threatened.is_subset(&earlier)) { Ok(None) } else { Err(Preempts) }
    }
}

impl<'c, 'a> Round<'c, 'a> {
    fn new(contest: &'c Contest<'a>) -> Self {
        let (tree, holders) = (contest.tree.clone(), Holders::new(&contest.holders));
        Self { contest, tree, holders, precision: Precision::Bound, looked_at: 0 }
    }

    fn is_strict(&self, node: TreeNode) -> bool {
        self.contest.queues.get(&node).is_some_and(|(_, queue)| queue.is_strict_fifo && !queue.orders_by_usage)
    }

    fn borrows(&self, node: TreeNode, usage: &Usage) -> bool {
        usage.iter().any(|(slot, amount)| self.tree.borrows_with(node, *slot, *amount))
    }

    fn must_borrow(&self, contender: &Contender<'_>) -> bool {
        let borrows =
            |choices: &Vec<FlavorChoice>| choices.iter().all(|choice| self.borrows(contender.node, &choice.usage));
        contender.requests.first().is_some_and(|request| request.iter().any(borrows))
    }

    /// From how far up the tree this usage would be borrowed. It is 0 within the queue's own quota.
    fn borrowing(&self, node: TreeNode, usage: &Usage) -> usize {
        let depth = |holding| self.tree.path(holding).count();
        match self.tree.lowest_holding(node, usage) {
            Some(holding) if holding == node => 0,
            _ if self.tree.parent(node).is_none() => 0,
            holding => usize::MAX - holding.map_or(1, depth),
        }
    }

    /// How a flavor ranks by what it preempts and by what it borrows. Kueue would rather reclaim from another queue
    /// than preempt in the job's own.
    fn cost(&mut self, node: TreeNode, usage: &Usage, victims: &Victims<'a>) -> (usize, usize) {
        let preempts = !victims.is_empty();
        if self.precision == Precision::Bound {
            return (preempts.into(), (!preempts && self.borrows(node, usage)).into());
        }
        let harm = usize::from(preempts) + usize::from(victims.iter().any(|victim| victim.node == node));
        (harm, self.without(victims, |round| round.borrowing(node, usage)))
    }

    /// Looks at the tree as it would be once these holders had freed their quota.
    fn without<T>(&mut self, gone: &[Rc<Holder<'a>>], look: impl FnOnce(&Self) -> T) -> T {
        gone.iter().for_each(|holder| self.tree.release(holder.node, &holder.usage));
        let seen = look(self);
        gone.iter().for_each(|holder| self.tree.take(holder.node, &holder.usage));
        seen
    }

    /// The victims that would make room for this usage, which are none if there is room.
    fn room(&mut self, contender: &Contender<'a>, usage: &Usage) -> Option<Victims<'a>> {
        if usage.iter().all(|(slot, amount)| *amount <= self.tree.available(contender.node, *slot)) {
            return Some(Victims::new());
        }
        if !self.contest.queues.get(&contender.node)?.1.preemption.is_on() {
            return None;
        }
        self.looked_at += SEARCH;
        let holders = (&self.holders, &mut self.looked_at);
        victims::find(self.contest, &mut self.tree, holders, contender, usage, self.precision)
    }

    fn fit(&mut self, contender: &Contender<'a>) -> Option<Fit<'a>> {
        contender.requests.iter().find_map(|request| self.fit_request(contender, request))
    }

    /// Picks a flavor for each part of the request, by the queue's `flavorFungibility`.
    fn fit_request(&mut self, contender: &Contender<'a>, request: &QuotaRequest) -> Option<Fit<'a>> {
        let (_, queue) = self.contest.queues.get(&contender.node)?;
        let mut fungibility = queue.fungibility;
        // A job that migrates preempts for a flavor that it prefers, even once it runs on another.
        fungibility.stops_at_preemption |= matches!(queue.concurrent, Some(Migration::ToPreferred(_)));
        let (mut total, mut is_placed) = (BTreeMap::new(), false);
        for choices in request {
            let mut best = None;
            for choice in choices {
                let with_earlier =
                    |(slot, amount): &(QuotaSlot, Amount)| (*slot, amount + total.get(slot).copied().unwrap_or(0));
                let usage: Cow<'_, Usage> = match total.is_empty() {
                    true => Cow::Borrowed(&choice.usage),
                    false => Cow::Owned(choice.usage.iter().map(with_earlier).collect()),
                };
                let Some(victims) = self.room(contender, &usage) else { continue };
                let (preempts, borrows) = self.cost(contender.node, &usage, &victims);
                let cost = if fungibility.prefers_preemption { (borrows, preempts) } else { (preempts, borrows) };
                let stops = (preempts == 0 || fungibility.stops_at_preemption)
                    && (borrows == 0 || fungibility.stops_at_borrowing);
                if stops || best.is_none_or(|(least, _)| cost < least) {
                    best = Some((cost, choice));
                }
                if stops {
                    break;
                }
            }
            let (_, choice) = best?;
            amount::add(&mut total, choice.usage.iter().copied());
            is_placed |= choice.is_placed;
        }
        let usage = total.into_iter().collect();
        Some(Fit { victims: self.room(contender, &usage)?, usage, is_placed })
    }

    /// The addresses of the running jobs that an admission may cost. Nodes are not read, so a job that needs a place on
    /// them may have to preempt for it though its quota is free.
    fn threatened(&mut self, contender: &Contender<'a>, fit: &Fit<'a>) -> BTreeSet<usize> {
        let may_preempt = self.contest.queues.get(&contender.node).is_some_and(|(_, queue)| queue.preemption.is_on());
        let neighbours = if fit.is_placed && may_preempt { self.holders.all() } else { &[] };
        self.looked_at += neighbours.len();
        let is_in_the_way = |holder: &&Rc<Holder<'a>>| {
            let mut shared = holder.usage.iter().filter(|(slot, _)| fit.usage.iter().any(|(wanted, _)| wanted == slot));
            self.contest.permits(contender, holder)
                && shared.any(|(slot, _)| holder.node == contender.node || self.tree.borrows(holder.node, *slot))
        };
        let all = fit.victims.iter().chain(neighbours.iter().filter(is_in_the_way));
        all.filter(|holder| holder.is_running).map(|holder| address(holder.workload)).collect()
    }

    fn evict(&mut self, some: &[Rc<Holder<'a>>]) {
        if some.is_empty() {
            return;
        }
        self.looked_at += self.holders.all().len();
        for holder in self.holders.remove(some) {
            self.tree.release(holder.node, &holder.usage);
        }
    }

    fn admit(&mut self, contender: &Contender<'a>, fit: Fit<'a>) {
        self.evict(&fit.victims);
        self.tree.take(contender.node, &fit.usage);
        self.holders.insert(Rc::new(contender.admitted(fit.usage)));
    }
}
