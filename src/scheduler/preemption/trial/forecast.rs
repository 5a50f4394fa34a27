//! Whether one waiting job would start, whom it would preempt, and which jobs are in its way.
//!
//! This plays Kueue's cycles. Kueue may learn of ends and arrivals in several orders, and each of those is played.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use super::{BUDGET, Fit, Round, WaitingLines, address, class};
use crate::scheduler::amount::{self, Amount};
use crate::scheduler::preemption::contest::{Contender, Contest, Holder};
use crate::scheduler::preemption::victims::{self, Holders, Precision};
use crate::scheduler::queues::Policy;
use crate::scheduler::quota::{DominantShare, QuotaSlot, TreeNode, Usage};
use crate::scheduler::workload::Workload;

/// The most steps in which ending jobs free their quota.
const STEPS: usize = 32;

/// Fair sharing can preempt in a circle for ever, so a job goes back in line only this often.
const REQUEUES: usize = 2;

/// One waiting job of a contest. The holders that `may_leave` are taken to end, and do not come back.
pub struct Prospects<'c, 'a> {
    contest: &'c Contest<'a>,
    job: &'c Contender<'a>,
    /// Kueue sets aside a job that does not fit, and looks at it again only when its cohort changes.
    has_changed: bool,
    /// By the address of its Workload, what each job asks for when it is in line.
    contenders: HashMap<usize, &'c Contender<'a>>,
}

#[derive(Default)]
pub struct Forecast<'a> {
    /// Set if the job is admitted in some order.
    pub start: Option<Start<'a>>,
    /// In every order it is admitted, and stays so.
    pub always_starts: bool,
    /// The other jobs that are admitted in some order.
    pub admitted: Vec<&'a Workload>,
    /// The jobs that those preempt.
    pub preempted_in_turn: Vec<&'a Workload>,
    /// The heads of `StrictFIFO` queues for which Kueue keeps quota that the job would fit in.
    pub kept_for: Vec<&'a Workload>,
}

pub struct Start<'a> {
    pub usage: Usage,
    pub victims: Vec<&'a Workload>,
    pub borrows: bool,
    /// Whether it needs room on the nodes as well as quota.
    pub is_placed: bool,
}

/// The quota of which a job lacks most, on the flavors that come nearest.
pub struct Shortage {
    pub slot: QuotaSlot,
    pub wanted: Amount,
    pub free: Amount,
}

#[derive(Clone, Copy)]
struct Sequence {
    ends: Ends,
    /// A `StrictFIFO` queue tries its head all the time, while other queues wait about a second to be woken.
    strict_first: bool,
    /// The jobs that are on their way come after all else, and the job itself last of them.
    arrives_late: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ends {
    Together,
    InOrder,
    InReverse,
}

/// A tree part way through one sequence.
struct Play<'p, 'c, 'a> {
    prospects: &'p Prospects<'c, 'a>,
    round: Round<'c, 'a>,
    lines: WaitingLines<'c, 'a>,
    set_aside: Vec<&'c Contender<'a>>,
    evictions: HashMap<usize, usize>,
    /// If set, a job that would take what this one needs is noted here, and ends as soon as it starts.
    rivals: Option<Vec<&'a Workload>>,
    seen: Forecast<'a>,
}

/// The head of a queue, in one cycle.
struct Entry<'c, 'a> {
    head: &'c Contender<'a>,
    /// Unset if it has no room. `usage` is then what it waits for.
    fit: Option<Fit<'a>>,
    usage: Usage,
    borrowing: usize,
    /// Under fair sharing, from the root down, as if it were admitted.
    shares: Vec<(TreeNode, DominantShare)>,
}

fn extend_new<'a>(known: &mut Vec<&'a Workload>, more: Vec<&'a Workload>) {
    let mut seen: HashSet<_> = known.iter().map(|workload| address(workload)).collect();
    known.extend(more.into_iter().filter(|workload| seen.insert(address(workload))));
}

impl<'c, 'a> Prospects<'c, 'a> {
    /// Nothing if the job does not wait in this contest.
    pub fn new(contest: &'c Contest<'a>, workload: &Workload, has_changed: bool) -> Option<Self> {
        let requeued = contest.holders.iter().filter(|holder| !holder.may_leave).flat_map(|holder| &holder.requeued);
        let contenders: HashMap<_, _> =
            contest.waiting.iter().chain(requeued).map(|it| (address(it.workload), it)).collect();
        Some(Self { contest, job: contenders.get(&address(workload)).copied()?, has_changed, contenders })
    }

    pub fn node(&self) -> TreeNode {
        self.job.node
    }

    pub fn forecast(&self) -> Forecast<'a> {
        let mut all = Forecast { always_starts: true, ..Forecast::default() };
        for sequence in self.sequences() {
            let one = self.play(sequence, None).seen;
            all.always_starts &= one.always_starts;
            extend_new(&mut all.admitted, one.admitted);
            extend_new(&mut all.preempted_in_turn, one.preempted_in_turn);
            extend_new(&mut all.kept_for, one.kept_for);
            match (&mut all.start, one.start) {
                (Some(known), Some(start)) => extend_new(&mut known.victims, start.victims),
                (known @ None, start) => *known = start,
                _ => {}
            }
        }
        all
    }

    /// Sets of jobs, any of which would clear the job's way by ending. At most `most` sets, and none if none is found.
    ///
    /// They are holders while it has no room. After that they are the jobs that would take the room first.
    pub fn in_the_way(&self, most: usize) -> Vec<Vec<&'a Workload>> {
        let mut round = self.after_ends();
        if round.fit(self.job).is_some() {
            let mut rivals = Vec::new();
            for sequence in self.sequences() {
                let play = self.play(sequence, Some(Vec::new()));
                extend_new(&mut rivals, play.rivals.unwrap_or_default());
                extend_new(&mut rivals, play.seen.kept_for);
            }
            return Vec::from_iter((!rivals.is_empty()).then_some(rivals));
        }
        let mut holders: Vec<_> =
            round.holders.all().iter().filter(|holder| self.competes(&holder.usage)).cloned().collect();
        // The oldest job is the likeliest to end next.
        holders.sort_by_key(|holder| (holder.since, &holder.workload.name));
        let mut known = HashMap::new();
        let suffices = |holder: &&Rc<Holder<'a>>| {
            *known.entry((holder.node, holder.priority, holder.usage.clone())).or_insert_with(|| {
                let mut round = self.after_ends();
                round.evict(std::slice::from_ref(*holder));
                round.fit(self.job).is_some()
            })
        };
        let singles: Vec<_> = holders.iter().filter(suffices).take(most).map(|holder| vec![holder.workload]).collect();
        if singles.is_empty() { Vec::from_iter(self.fewest(round, holders)) } else { singles }
    }

    /// Nothing if the job has room without preempting.
    pub fn shortage(&self) -> Option<Shortage> {
        let (round, mut total) = (self.after_ends(), BTreeMap::<QuotaSlot, Amount>::new());
        let lack = |it: &Shortage| (it.wanted - it.free) as f64 / it.wanted as f64;
        for choices in self.job.requests.last()? {
            let worst = |usage: &Usage| {
                let all = usage.iter().map(|(slot, amount)| Shortage {
                    slot: *slot,
                    wanted: amount + total.get(slot).copied().unwrap_or_default(),
                    free: round.tree.available(self.job.node, *slot).max(0),
                });
                all.filter(|it| it.wanted > it.free).max_by(|a, b| lack(a).total_cmp(&lack(b)))
            };
            let judged = choices.iter().map(|choice| (worst(&choice.usage), choice));
            let rank = |shortage: &Option<Shortage>| shortage.as_ref().map_or(0.0, lack);
            match judged.min_by(|a, b| rank(&a.0).total_cmp(&rank(&b.0)))? {
                (None, choice) => amount::add(&mut total, choice.usage.iter().copied()),
                (shortage, _) => return shortage,
            }
        }
        None
    }

    /// Takes the largest holders until the job has room, and then spares those that it does not need.
    fn fewest(&self, mut round: Round<'c, 'a>, mut holders: Vec<Rc<Holder<'a>>>) -> Option<Vec<&'a Workload>> {
        let short = self.shortage().map(|shortage| shortage.slot);
        let size = |holder: &Holder<'_>| holder.usage.iter().find(|(slot, _)| Some(*slot) == short).map(|it| it.1);
        holders.sort_by_key(|holder| Reverse(size(holder)));
        // With no holder to preempt, each try is arithmetic alone.
        round.holders = Holders::new(&[]);
        let last = holders.iter().position(|holder| {
            round.tree.release(holder.node, &holder.usage);
            round.fit(self.job).is_some()
        })?;
        let is_needed = |holder: &&Rc<Holder<'a>>| {
            round.tree.take(holder.node, &holder.usage);
            let is_needed = round.fit(self.job).is_none();
            if is_needed {
                round.tree.release(holder.node, &holder.usage);
            }
            is_needed
        };
        Some(holders.iter().take(last + 1).rev().filter(is_needed).map(|holder| holder.workload).collect())
    }

    fn competes(&self, usage: &Usage) -> bool {
        let mut wanted = self.job.requests.iter().flatten().flatten().flat_map(|choice| &choice.usage);
        wanted.any(|(slot, _)| usage.iter().any(|(held, _)| held == slot))
    }

    fn ending(&self) -> Vec<Rc<Holder<'a>>> {
        self.contest.holders.iter().filter(|holder| holder.may_leave).cloned().collect()
    }

    fn round(&self) -> Round<'c, 'a> {
        Round { precision: Precision::Exact, ..Round::new(self.contest) }
    }

    fn after_ends(&self) -> Round<'c, 'a> {
        let mut round = self.round();
        round.evict(&self.ending());
        round
    }

    fn sequences(&self) -> Vec<Sequence> {
        let (ending, round) = (self.ending().len(), self.round());
        let either = |matters: bool| [false, true].into_iter().take(1 + usize::from(matters));
        let has_strict = self.contest.waiting.iter().any(|waiting| round.is_strict(waiting.node));
        let is_stirred = ending > 0 || self.has_changed;
        let arrivals = self.contest.waiting.iter().filter(|waiting| waiting.is_arriving).count();
        let mut all = Vec::new();
        for ends in [Ends::Together, Ends::InOrder, Ends::InReverse].into_iter().take(if ending > 1 { 3 } else { 1 }) {
            for strict_first in either(has_strict) {
                let lateness = either(arrivals > 1 || (arrivals > 0 && is_stirred));
                all.extend(lateness.map(|arrives_late| Sequence { ends, strict_first, arrives_late }));
            }
        }
        all
    }

    fn play(&self, sequence: Sequence, rivals: Option<Vec<&'a Workload>>) -> Play<'_, 'c, 'a> {
        let (lines, set_aside, evictions, seen) = Default::default();
        let mut play = Play { prospects: self, round: self.round(), lines, set_aside, evictions, rivals, seen };
        let (late, present): (Vec<_>, Vec<_>) =
            self.contest.waiting.iter().partition(|waiting| waiting.is_arriving && sequence.arrives_late);
        let is_awake = |it: &&Contender<'a>| {
            self.has_changed || it.is_arriving || self.is_the_job(it.workload) || play.round.is_strict(it.node)
        };
        let (awake, asleep): (Vec<_>, Vec<_>) = present.into_iter().partition(is_awake);
        play.set_aside = asleep;
        play.join(awake);
        let mut ending = self.ending();
        if sequence.ends == Ends::InReverse {
            ending.reverse();
        }
        if self.has_changed || ending.is_empty() {
            play.settle(false);
        }
        let steps = if sequence.ends == Ends::Together { 1 } else { STEPS };
        for some in ending.chunks(ending.len().div_ceil(steps).max(1)) {
            play.round.evict(some);
            if sequence.strict_first {
                play.settle(true);
            }
            play.wake();
            play.settle(false);
        }
        let (job, others): (Vec<_>, Vec<_>) = late.into_iter().partition(|it| self.is_the_job(it.workload));
        for arrivals in [others, job].into_iter().filter(|arrivals| !arrivals.is_empty()) {
            play.join(arrivals);
            play.settle(false);
        }
        play
    }

    fn is_the_job(&self, workload: &Workload) -> bool {
        std::ptr::eq(workload, self.job.workload)
    }
}

impl<'c, 'a> Play<'_, 'c, 'a> {
    fn join(&mut self, contenders: Vec<&'c Contender<'a>>) {
        contenders.into_iter().for_each(|contender| self.lines.entry(contender.node).or_default().push_back(contender));
        for line in self.lines.values_mut() {
            line.make_contiguous()
                .sort_by_key(|it| (Reverse(it.priority), it.is_arriving, it.order(), &it.workload.uid));
        }
    }

    fn wake(&mut self) {
        let set_aside = std::mem::take(&mut self.set_aside);
        self.join(set_aside);
    }

    /// Runs cycles until one changes nothing, over every queue or over the `StrictFIFO` ones.
    fn settle(&mut self, only_strict: bool) {
        let mut refused = HashSet::new();
        while self.round.looked_at <= BUDGET {
            let mut heads = Vec::new();
            for (node, line) in self.lines.iter_mut().filter(|(node, _)| !only_strict || self.round.is_strict(**node)) {
                let like_refused = line.iter().take_while(|it| refused.contains(&class(it))).count();
                self.set_aside.extend(line.drain(..if self.round.is_strict(*node) { 0 } else { like_refused }));
                heads.extend(line.front().copied());
            }
            self.round.looked_at += heads.len() * heads.len();
            let entries: Vec<_> = heads.into_iter().map(|head| self.nominate(head)).collect();
            let unfit = entries.iter().filter(|entry| entry.fit.is_none() && !self.round.is_strict(entry.head.node));
            let unfit: Vec<_> = unfit.map(|entry| class(entry.head)).collect();
            let (has_admitted, evicted) = self.cycle(entries);
            if !has_admitted && unfit.is_empty() {
                return;
            }
            refused.extend(unfit);
            if !evicted.is_empty() {
                refused.clear();
                evicted.into_iter().for_each(|workload| self.requeue(workload));
                self.wake();
            }
        }
    }

    fn nominate(&mut self, head: &'c Contender<'a>) -> Entry<'c, 'a> {
        let fit = self.round.fit(head);
        let usage = fit.as_ref().map_or_else(|| self.awaited(head), |fit| fit.usage.clone());
        let victims = fit.as_ref().map_or(&[][..], |fit| fit.victims.as_slice());
        let borrowing = self.round.without(victims, |round| round.borrowing(head.node, &usage));
        let mut shares = Vec::new();
        if self.round.contest.fair_sharing.is_some() {
            let tree = &mut self.round.tree;
            tree.take(head.node, &usage);
            shares.extend(tree.path(head.node).map(|node| (node, tree.dominant_share(node))));
            shares.reverse();
            tree.release(head.node, &usage);
        }
        Entry { head, fit, usage, borrowing, shares }
    }

    /// The quota that a head with no room would have if it found jobs to preempt.
    fn awaited(&self, head: &Contender<'a>) -> Usage {
        let (round, mut total) = (&self.round, BTreeMap::new());
        for choices in head.requests.first().into_iter().flatten() {
            let open = choices.iter().filter(|it| victims::may_try(round.contest, &round.tree, head.node, &it.usage));
            let Some(choice) = open.min_by_key(|choice| round.borrowing(head.node, &choice.usage)) else {
                return Usage::new();
            };
            amount::add(&mut total, choice.usage.iter().copied());
        }
        total.into_iter().collect()
    }

    /// The job itself loses a tie, since Kueue may break it either way.
    fn precedence(&self, a: &Entry<'c, 'a>, b: &Entry<'c, 'a>) -> Ordering {
        let by_quota = match a.shares.iter().zip(&b.shares).find(|(a, b)| a.0 != b.0) {
            Some((a, b)) => a.1.partial_cmp(&b.1).unwrap_or(Ordering::Equal),
            None => a.borrowing.cmp(&b.borrowing),
        };
        let place = |it: &Contender<'a>| {
            (Reverse(it.priority), it.is_arriving, it.order(), self.prospects.is_the_job(it.workload))
        };
        by_quota.then(place(a.head).cmp(&place(b.head)))
    }

    /// Whether any head left its line to run, and the jobs that were preempted.
    fn cycle(&mut self, mut entries: Vec<Entry<'c, 'a>>) -> (bool, Vec<&'a Workload>) {
        let (mut kept, mut evicted, mut has_admitted) = (Vec::new(), Vec::new(), false);
        while let Some(first) = (0..entries.len()).min_by(|a, b| self.precedence(&entries[*a], &entries[*b])) {
            let Entry { head, fit, usage, .. } = entries.swap_remove(first);
            let Some(fit) = fit else {
                kept.extend(self.keep(head, usage).map(|usage| (head, usage)));
                continue;
            };
            let is_there =
                |victim: &Rc<Holder<'a>>| self.round.holders.all().iter().any(|holder| Rc::ptr_eq(holder, victim));
            let has_room = |round: &Round<'c, 'a>| {
                usage.iter().all(|(slot, amount)| *amount <= round.tree.available(head.node, *slot))
            };
            if fit.victims.iter().all(is_there) && self.round.without(&fit.victims, has_room) {
                self.lines.entry(head.node).or_default().pop_front();
                evicted.extend(self.admit(head, fit));
                has_admitted = true;
            } else if self.prospects.is_the_job(head.workload) && !has_admitted {
                let lasting =
                    kept.iter().filter(|(it, usage)| self.round.is_strict(it.node) && self.prospects.competes(usage));
                extend_new(&mut self.seen.kept_for, lasting.map(|(it, _)| it.workload).collect());
            }
        }
        kept.iter().for_each(|(head, usage)| self.round.tree.release(head.node, usage));
        (has_admitted, evicted)
    }

    /// For the rest of a cycle, Kueue keeps what a head waits for, unless its queue could take that back from anybody.
    fn keep(&mut self, head: &Contender<'a>, mut usage: Usage) -> Option<Usage> {
        let (node, tree) = (head.node, &mut self.round.tree);
        self.round.contest.queues.get(&node).filter(|(_, queue)| queue.preemption.reclaim != Policy::Any)?;
        for (slot, amount) in &mut usage {
            *amount = (*amount).min(tree.ceiling(node, *slot) - tree.used(node, *slot)).max(0);
        }
        tree.take(node, &usage);
        Some(usage)
    }

    /// Gives the jobs that it preempts.
    fn admit(&mut self, head: &'c Contender<'a>, fit: Fit<'a>) -> Vec<&'a Workload> {
        let prospects = self.prospects;
        let victims: Vec<_> =
            fit.victims.iter().filter(|it| !it.may_leave || it.is_evicted).map(|it| it.workload).collect();
        let displaces = victims.iter().any(|victim| prospects.is_the_job(victim));
        if prospects.is_the_job(head.workload) {
            let borrows = self.round.without(&fit.victims, |round| round.borrows(head.node, &fit.usage));
            let start = Start { usage: fit.usage.clone(), victims: victims.clone(), borrows, is_placed: fit.is_placed };
            self.seen.always_starts = self.seen.start.is_none();
            self.seen.start.get_or_insert(start);
        } else if let Some(rivals) = &mut self.rivals
            && (displaces || (self.seen.start.is_none() && prospects.competes(&fit.usage)))
        {
            rivals.push(head.workload);
            return Vec::new();
        } else {
            self.seen.always_starts &= !displaces;
            self.seen.admitted.push(head.workload);
            self.seen.preempted_in_turn.extend(victims.iter().filter(|victim| victim.reservation.is_some()));
        }
        self.round.admit(head, fit);
        victims
    }

    fn requeue(&mut self, workload: &Workload) {
        let evictions = self.evictions.entry(address(workload)).or_default();
        *evictions += 1;
        if *evictions <= REQUEUES {
            self.set_aside.extend(self.prospects.contenders.get(&address(workload)).copied());
        }
    }
}
