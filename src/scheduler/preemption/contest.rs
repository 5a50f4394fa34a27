//! The jobs that compete for one cohort tree's quota.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use crate::scheduler::admission::{Admission, QuotaRequests, inactivity};
use crate::scheduler::queues::{ClusterQueue, Policy};
use crate::scheduler::quota::{Tree, TreeNode, Usage};
use crate::scheduler::settings::FairSharing;
use crate::scheduler::setup::Root;
use crate::scheduler::workload::{FullName, Standing, Time, Workload};

/// What reaches a cluster's queues from beyond its own scheduler.
#[derive(Default)]
pub struct Outside<'a> {
    /// Jobs that a manager may send here, each with its priority there.
    pub arriving: Vec<(&'a Workload, i32)>,
    /// The Workloads that may be evicted for another cause, and so free their quota.
    pub leaving: BTreeSet<FullName<'a>>,
}

pub struct Contest<'a> {
    /// With every holder's usage.
    pub tree: Tree<'a>,
    /// The queues that the scheduler sees.
    pub queues: BTreeMap<TreeNode, (&'a str, &'a ClusterQueue)>,
    pub fair_sharing: Option<FairSharing>,
    /// In the order in which Kueue picks victims.
    pub holders: Vec<Rc<Holder<'a>>>,
    /// In the order in which each queue admits.
    pub waiting: Vec<Contender<'a>>,
}

/// A job that holds quota.
pub struct Holder<'a> {
    pub workload: &'a Workload,
    pub node: TreeNode,
    /// Kueue gives a class's Workloads their new priority one by one, so this is the lower of the old and the new.
    pub priority: i32,
    pub changes_priority: bool,
    pub since: Time,
    pub usage: Usage,
    pub is_running: bool,
    /// It has been told to stop, and has not stopped yet.
    pub is_evicted: bool,
    pub may_leave: bool,
    /// What it would ask for if it were evicted.
    pub requeued: Option<Contender<'a>>,
}

/// A job that asks for quota.
pub struct Contender<'a> {
    pub workload: &'a Workload,
    pub node: TreeNode,
    /// The higher of the old and the new.
    pub priority: i32,
    /// The new priority, which gives it its place in line.
    rank: i32,
    pub requests: QuotaRequests,
    /// It comes from a manager, at a time and in an order that cannot be foreseen.
    pub is_arriving: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Asks {
    InLine,
    OnArrival,
    ToMigrate,
}

impl<'a> Holder<'a> {
    /// Those that are stopping already, then the lowest priority, and of those the latest to be given quota.
    pub fn order(&self) -> (bool, i32, Reverse<Time>, &'a str) {
        (!self.is_evicted, self.priority, Reverse(self.since), &self.workload.uid)
    }
}

impl<'a> Contender<'a> {
    pub fn order(&self) -> (Reverse<i32>, Time) {
        (Reverse(self.rank), self.workload.created)
    }

    /// Whether it runs already, and asks for a flavor that it prefers.
    pub fn is_migrating(&self) -> bool {
        self.workload.is_running() && !self.is_arriving
    }

    fn is_like(&self, other: &Self) -> bool {
        std::ptr::eq(self.workload, other.workload)
            && (self.node, self.priority, self.rank) == (other.node, other.priority, other.rank)
            && self.requests == other.requests
    }

    pub fn admitted(&self, usage: Usage) -> Holder<'a> {
        Holder {
            workload: self.workload,
            node: self.node,
            priority: self.rank,
            changes_priority: false,
            since: Time::MAX,
            usage,
            is_running: false,
            is_evicted: false,
            may_leave: false,
            requeued: None,
        }
    }
}

impl<'a> Contest<'a> {
    /// One for each cohort tree that has a contested queue. `workloads` are all of those trees', each with its priority.
    pub fn all(
        workloads: impl Iterator<Item = (&'a Workload, i32)>,
        contested: &BTreeSet<String>,
        admission: &mut Admission<'a>,
        fair_sharing: Option<FairSharing>,
        outside: &Outside<'a>,
    ) -> Vec<Self> {
        let setup = admission.setup;
        let (mut contests, mut places) = (Vec::new(), BTreeMap::new());
        for (root, members) in admission.members.clone() {
            if matches!(root, Root::Cycle(_)) || !members.iter().any(|name| contested.contains(*name)) {
                continue;
            }
            let (tree, mut queues) = (admission.tree(root).clone(), BTreeMap::new());
            for name in members {
                let (Some(node), Some(queue)) = (tree.node(name), setup.queues.get(name)) else { continue };
                places.insert(name, (contests.len(), node));
                if inactivity(setup, name, queue).is_none() {
                    queues.insert(node, (name, &**queue));
                }
            }
            contests.push(Self { tree, queues, fair_sharing, holders: Vec::new(), waiting: Vec::new() });
        }
        let mut contender = |workload: &'a Workload, rank: i32, asks: Asks| {
            let (name, queue) = admission.line_of(workload).ok()?;
            let (contest, node) = *places.get(name)?;
            let requests = match asks {
                _ if !admission.sees(workload) => None,
                Asks::ToMigrate => admission.migration(workload, name, queue),
                _ => admission.requests(workload, name, queue).ok(),
            }?;
            let (priority, is_arriving) = (rank.max(workload.priority), asks == Asks::OnArrival);
            Some((contest, Contender { workload, node, priority, rank, requests, is_arriving }))
        };
        for (workload, priority) in workloads {
            let asking = contender(workload, priority, Asks::InLine);
            let Some(reservation) = &workload.reservation else {
                asking.into_iter().for_each(|(contest, waiting)| contests[contest].waiting.push(waiting));
                continue;
            };
            let Some(&(position, node)) = places.get(&*reservation.queue) else { continue };
            let contest = &mut contests[position];
            let usage = workload.usage().iter().filter_map(|(of, amount)| Some((contest.tree.slot(of)?, *amount)));
            let usage: Usage = usage.collect();
            contest.tree.take(node, &usage);
            // Stopping a queue takes back the quota of its jobs that are not admitted yet.
            let is_cancelled =
                reservation.admitted.is_none() && asking.is_none() && workload.standing == Standing::InLine;
            let may_leave = reservation.is_evicted || is_cancelled || outside.leaving.contains(&workload.full_name());
            let is_here = |(contest, contender)| (contest == position).then_some(contender);
            let migrating = contender(workload, priority, Asks::ToMigrate).and_then(is_here);
            // A job that leaves for a flavor that it prefers asks only once.
            let requeued = if may_leave && migrating.is_some() { None } else { asking.and_then(is_here) };
            contest.waiting.extend(migrating);
            contest.holders.push(Rc::new(Holder {
                workload,
                node,
                priority: priority.min(workload.priority),
                changes_priority: priority != workload.priority,
                since: reservation.since,
                usage,
                is_running: workload.is_running(),
                is_evicted: reservation.is_evicted,
                may_leave,
                requeued,
            }));
        }
        for (contest, arriving) in
            outside.arriving.iter().filter_map(|(workload, rank)| contender(workload, *rank, Asks::OnArrival))
        {
            contests[contest].waiting.push(arriving);
        }
        for contest in &mut contests {
            contest.holders.sort_by_key(|holder| holder.order());
            contest.waiting.sort_by_key(Contender::order);
        }
        contests
    }

    /// Whether the scheduler cannot tell the two apart, so that all that happens in one would happen in the other.
    pub fn is_like(&self, other: &Self) -> bool {
        let rules = |(node, (_, it)): (&TreeNode, &(&str, &ClusterQueue))| {
            (*node, it.preemption, it.fungibility, it.is_strict_fifo, it.orders_by_usage)
        };
        let holds_alike = |(a, b): (&Rc<Holder<'a>>, &Rc<Holder<'a>>)| {
            std::ptr::eq(a.workload, b.workload)
                && (a.priority, a.changes_priority, a.may_leave) == (b.priority, b.changes_priority, b.may_leave)
                && a.requeued.as_ref().zip(b.requeued.as_ref()).is_none_or(|(a, b)| a.is_like(b))
                && a.requeued.is_some() == b.requeued.is_some()
        };
        let busy = self.holders.iter().map(|it| it.node).chain(self.waiting.iter().map(|it| it.node));
        let busy = busy.flat_map(|node| self.tree.path(node));
        (self.fair_sharing, self.holders.len(), self.waiting.len())
            == (other.fair_sharing, other.holders.len(), other.waiting.len())
            && self.tree.has_quotas_of(&other.tree)
            && (self.fair_sharing.is_none() || self.tree.weighs_like(&other.tree, busy))
            && self.queues.iter().map(rules).eq(other.queues.iter().map(rules))
            && self.holders.iter().zip(&other.holders).all(holds_alike)
            && self.waiting.iter().zip(&other.waiting).all(|(a, b)| a.is_like(b))
    }

    /// The policy by which a job in one queue may preempt a job in another, or in the same.
    pub fn policy(&self, preemptor: TreeNode, victim: TreeNode) -> Policy {
        match self.queues.get(&preemptor).filter(|_| self.queues.contains_key(&victim)) {
            None => Policy::Never,
            Some((_, queue)) if preemptor == victim => queue.preemption.within_queue,
            Some((_, queue)) => queue.preemption.reclaim,
        }
    }

    /// Whether the queues' policies and the jobs' priorities let one job preempt the other.
    pub fn permits(&self, contender: &Contender<'_>, holder: &Holder<'_>) -> bool {
        let outranks = contender.priority > holder.priority;
        match self.policy(contender.node, holder.node) {
            _ if std::ptr::eq(contender.workload, holder.workload) => false,
            Policy::Never => false,
            Policy::LowerPriority => outranks,
            Policy::LowerOrNewerEqualPriority => {
                outranks
                    || (contender.priority == holder.priority && contender.workload.created < holder.workload.created)
            }
            Policy::Any => true,
        }
    }
}
