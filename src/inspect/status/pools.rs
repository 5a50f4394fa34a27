//! One resource of one flavor on one cluster, as a tree of the cohorts and queues that share it. Pure.

use std::collections::{BTreeMap, BTreeSet};

use super::NOT_KNOWN;
use super::cluster::{QueueState, QueueView, QuotaView};
use crate::scheduler::amount::{self, Amount, FlavorResource, ONE};
use crate::scheduler::queues::Share;
use crate::scheduler::setup::Setup;

/// The headings of [`Pool::figures`].
pub const FIGURES: [&str; 6] = ["nominal", "guaranteed", "used", "borrowed", "idle", "waiting"];

pub struct Pool {
    pub of: FlavorResource,
    pub nominal: Amount,
    pub used: Amount,
    /// Each cohort comes before its members.
    pub rows: Vec<PoolRow>,
}

/// A queue, or a cohort with the sums of all that is in it.
pub struct PoolRow {
    pub name: String,
    /// Unset for a cohort.
    pub state: Option<QueueState>,
    pub depth: usize,
    /// The lines that join it to its cohort, as in `│ ├ `.
    pub branches: String,
    pub quota: QuotaView,
    pub waiting: u64,
}

/// Cohorts sort before the queues beside them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step<'a> {
    Cohort(&'a str),
    Queue(&'a str),
}

/// By the way to each row from the top of its tree.
type Rows<'a> = BTreeMap<Vec<Step<'a>>, PoolRow>;

pub fn of_cluster(setup: &Setup, queues: &BTreeMap<String, QueueView>) -> Vec<Pool> {
    let mut pools = BTreeMap::<&FlavorResource, Rows<'_>>::new();
    for (name, cohort) in &setup.cohorts {
        let path = path_to(setup, Step::Cohort(name), cohort);
        for (of, quota) in &cohort.quotas {
            let quota = QuotaView { nominal: quota.nominal, guaranteed: Some(0), ..QuotaView::default() };
            add(pools.entry(of).or_default(), &path, quota, None);
        }
    }
    for (name, view) in queues {
        let Some(queue) = setup.queues.get(name) else { continue };
        let path = path_to(setup, Step::Queue(name), &queue.share);
        for (of, quota) in &view.quotas {
            add(pools.entry(of).or_default(), &path, *quota, Some(view));
        }
    }
    without_unlimited(pools.into_iter().map(|(of, rows)| Pool::new(of, rows)).collect())
}

/// What is in or under a cycle of cohorts shares nothing, and stands alone.
fn path_to<'a>(setup: &'a Setup, last: Step<'a>, share: &'a Share) -> Vec<Step<'a>> {
    let mut above = setup.ancestors(share);
    if above.last().and_then(|top| setup.cohorts.get(*top)).is_some_and(|top| top.parent.is_some()) {
        above.clear();
    }
    above.into_iter().rev().map(Step::Cohort).chain([last]).collect()
}

/// Adds a quota to its own row, and to that of each cohort above.
fn add<'a>(rows: &mut Rows<'a>, path: &[Step<'a>], quota: QuotaView, queue: Option<&QueueView>) {
    for (depth, step) in path.iter().enumerate() {
        let row = rows.entry(path[..=depth].to_vec()).or_insert_with(|| {
            let (Step::Cohort(name) | Step::Queue(name)) = step;
            let quota = QuotaView { guaranteed: Some(0), ..QuotaView::default() };
            PoolRow { name: (*name).to_owned(), state: None, depth, branches: String::new(), quota, waiting: 0 }
        });
        row.waiting = row.waiting.saturating_add(queue.map_or(0, |queue| queue.jobs.waiting));
        if let Step::Queue(_) = step {
            (row.quota, row.state) = (quota, queue.map(|queue| queue.state));
            continue;
        }
        let sum = &mut row.quota;
        sum.is_dispatched |= quota.is_dispatched;
        sum.guaranteed = sum.guaranteed.zip(quota.guaranteed).map(|(sum, more)| sum + more);
        (sum.nominal, sum.used) = (sum.nominal + quota.nominal, sum.used + quota.used);
        sum.idle = (sum.nominal - sum.used).max(0);
        sum.borrowed = if depth == 0 { 0 } else { (sum.used - sum.nominal).max(0) };
    }
}

/// CPU or memory with no limit tells nothing, so its pool is kept only for a queue that has no other.
fn without_unlimited(pools: Vec<Pool>) -> Vec<Pool> {
    let (mut kept, unlimited): (Vec<_>, Vec<_>) =
        pools.into_iter().partition(|pool| pool.is_of_devices() || !amount::is_unlimited(pool.nominal));
    let mut shown: BTreeSet<_> = kept.iter().flat_map(Pool::queues).map(|row| row.name.clone()).collect();
    for pool in unlimited {
        let before = shown.len();
        shown.extend(pool.queues().map(|row| row.name.clone()));
        if shown.len() > before {
            kept.push(pool);
        }
    }
    kept
}

impl Pool {
    fn new(of: &FlavorResource, rows: Rows<'_>) -> Self {
        let mut rows: Vec<_> = rows.into_values().collect();
        // From the bottom up: at each depth, whether a later row of the same cohort has been passed.
        let mut has_more = Vec::new();
        for row in rows.iter_mut().rev() {
            has_more.resize(row.depth + 1, false);
            let branch = |depth: usize| match (depth == row.depth, has_more[depth]) {
                (true, true) => "├ ",
                (true, false) => "└ ",
                (false, true) => "│ ",
                (false, false) => "  ",
            };
            row.branches = (1..=row.depth).map(branch).collect();
            has_more[row.depth] = true;
        }
        // A cohort has no more idle quota than its parent, since its neighbours may have borrowed what it does not use.
        let mut idle_above = Vec::<Amount>::new();
        for row in rows.iter_mut().filter(|row| row.state.is_none()) {
            idle_above.truncate(row.depth);
            row.quota.idle = idle_above.last().map_or(row.quota.idle, |above| row.quota.idle.min(*above));
            idle_above.push(row.quota.idle);
        }
        let tops = || rows.iter().filter(|row| row.depth == 0).map(|row| row.quota);
        let (nominal, used) = (tops().map(|top| top.nominal).sum(), tops().map(|top| top.used).sum());
        Self { of: of.clone(), nominal, used, rows }
    }

    pub fn is_of_devices(&self) -> bool {
        amount::rank(&self.of.resource) > amount::rank("cpu")
    }

    pub fn queues(&self) -> impl Iterator<Item = &PoolRow> {
        self.rows.iter().filter(|row| row.state.is_some())
    }

    /// As in `56 of 64 in use`.
    pub fn summary(&self) -> String {
        match amount::is_unlimited(self.nominal) {
            true => format!("{} in use, no limit", self.amount(self.used)),
            false => format!("{} of {} in use", self.amount(self.used), self.amount(self.nominal)),
        }
    }

    /// The cells under [`FIGURES`].
    pub fn figures(&self, row: &PoolRow) -> [String; 6] {
        let QuotaView { nominal, guaranteed, used, borrowed, idle, .. } = row.quota;
        let share = |part: Amount| match amount::is_unlimited(nominal) && part > 0 {
            true => "∞".to_owned(),
            false => self.amount(part),
        };
        let guaranteed =
            guaranteed.map_or_else(|| if row.quota.is_dispatched { "-" } else { NOT_KNOWN }.to_owned(), share);
        [share(nominal), guaranteed, self.amount(used), self.amount(borrowed), share(idle), row.waiting.to_string()]
    }

    /// The amount that a whole bar stands for. It is the same for every queue, so that their bars can be compared.
    pub fn scale(&self) -> Amount {
        self.queues().map(|row| row.bar().iter().sum()).max().unwrap_or(0).max(1)
    }

    /// Short and rounded, where JSON is exact.
    fn amount(&self, amount: Amount) -> String {
        let resource = self.of.resource.as_str();
        let counts_bytes =
            resource.ends_with("memory") || resource.ends_with("storage") || resource.starts_with("hugepages-");
        let (base, units) = match counts_bytes {
            true => (1024.0, ["", "Ki", "Mi", "Gi", "Ti", "Pi"]),
            false if amount < 1_000_000 * ONE => return (amount as f64 / ONE as f64).to_string(),
            false => (1000.0, ["", "k", "M", "G", "T", "P"]),
        };
        let (mut number, mut unit) = (amount as f64 / ONE as f64, 0);
        while number >= base && unit + 1 < units.len() {
            (number, unit) = (number / base, unit + 1);
        }
        format!("{}{}", (number * 10.0).round() / 10.0, units[unit])
    }
}

impl PoolRow {
    /// What it uses of its own quota, what it uses beyond that, and what it leaves unused.
    pub fn bar(&self) -> [Amount; 3] {
        let QuotaView { nominal, used, .. } = self.quota;
        let unused = if amount::is_unlimited(nominal) { 0 } else { (nominal - used).max(0) };
        [used.min(nominal), (used - nominal).max(0), unused]
    }

    /// A word for a queue that admits nothing.
    pub fn remark(&self) -> Option<&'static str> {
        match self.state? {
            QueueState::Active => None,
            QueueState::Held => Some("held"),
            QueueState::Inactive => Some("inactive"),
        }
    }
}
