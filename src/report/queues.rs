//! What each queue is promised before the run and after it. Pure.

use std::collections::BTreeMap;

use crate::impact::Impact;
use crate::scheduler::amount::{Amount, FlavorResource, is_unlimited};
use crate::scheduler::figures::{self, Figures};
use crate::scheduler::setup::Setup;

/// The one that says the most about a queue comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    Guaranteed,
    Nominal,
    Maximum,
}

impl Measure {
    pub const ALL: [Self; 3] = [Self::Guaranteed, Self::Nominal, Self::Maximum];

    pub fn name(self) -> &'static str {
        match self {
            Self::Guaranteed => "guaranteed",
            Self::Nominal => "nominal",
            Self::Maximum => "maximum",
        }
    }
}

/// One queue's figures for one resource of one flavor. They are unset while the queue does not list it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shift {
    pub from: Option<Figures>,
    pub to: Option<Figures>,
}

impl Shift {
    pub fn is_change(&self) -> bool {
        self.from != self.to
    }

    /// Before and after.
    pub fn of(&self, measure: Measure) -> [Option<Amount>; 2] {
        let pick = |figures: Figures| match measure {
            Measure::Guaranteed => figures.guaranteed,
            Measure::Nominal => figures.nominal,
            Measure::Maximum => figures.maximum,
        };
        [self.from.map(pick), self.to.map(pick)]
    }

    /// It is negative for a loss, and zero where there never is a limit.
    pub fn gain(&self, measure: Measure) -> Amount {
        if self.of(measure).into_iter().flatten().all(is_unlimited) {
            return 0;
        }
        let [from, to] = self.of(measure).map(Option::unwrap_or_default);
        to.saturating_sub(from)
    }
}

pub type Shifts = BTreeMap<FlavorResource, Shift>;

/// Every queue of a cluster that changes, since one queue's change moves the figures of others.
pub struct ClusterQueues<'a> {
    pub before: &'a Setup,
    pub after: &'a Setup,
    pub queues: BTreeMap<&'a str, Shifts>,
    /// Statuses stand in for the quotas of the specs, so nothing follows from those.
    has_effective_quotas: bool,
    knows_guarantees: bool,
}

impl<'a> ClusterQueues<'a> {
    fn new(before: &'a Setup, after: &'a Setup) -> Self {
        let mut queues = BTreeMap::<_, Shifts>::new();
        for (queue, all) in figures::of_cluster(before) {
            queues
                .insert(queue, all.into_iter().map(|(of, from)| (of, Shift { from: Some(from), to: None })).collect());
        }
        for (queue, all) in figures::of_cluster(after) {
            let shifts = queues.entry(queue).or_default();
            all.into_iter().for_each(|(of, to)| shifts.entry(of).or_default().to = Some(to));
        }
        let has_effective_quotas = before.has_effective_quotas();
        let knows_guarantees = after.queues.values().all(|queue| figures::knows_guarantee(after, queue));
        Self { before, after, queues, has_effective_quotas, knows_guarantees }
    }

    pub fn knows(&self, measure: Measure) -> bool {
        match measure {
            Measure::Nominal => true,
            Measure::Guaranteed => !self.has_effective_quotas && self.knows_guarantees,
            Measure::Maximum => !self.has_effective_quotas,
        }
    }

    /// Whether the queue hands its jobs to MultiKueue's workers.
    pub fn dispatches(&self, queue: &str) -> bool {
        self.before.queue_dispatches(queue) || self.after.queue_dispatches(queue)
    }
}

/// By cluster.
pub fn of(impact: &Impact) -> BTreeMap<&str, ClusterQueues<'_>> {
    let changed = impact.setups.iter().filter(|(_, setups)| setups.is_changed());
    changed.map(|(cluster, setups)| (cluster.as_str(), ClusterQueues::new(&setups.before, &setups.after))).collect()
}
