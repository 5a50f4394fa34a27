//! An apply across the fleet: refuse what must be refused, then change the clusters wave by wave.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::batch::Batch;
use super::outcome::{FleetOutcome, Outcome};
use super::reconciler::{FleetPlan, FleetReconciler};
use super::strategy::Pass;
use super::turn::{End, Start};
use super::waves::{self, CLUSTERS_AT_ONCE, Candidate, Order};
use super::{deferred, holds, warnings};
use crate::cluster::Cluster;
use crate::concurrency::{at_most, lock};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::reconcile::write::{dependencies, migrate};
use crate::reconcile::{ChangeSet, Phase};
use crate::role::Role;
use crate::run::Deferred;
use crate::syntax::prose::listed;

/// How long a comparison may stand in for the one at a cluster's turn, while no other cluster has had a turn.
const FRESH_FOR: Duration = Duration::from_secs(5);

/// Applies to the chosen clusters, among those that may be contacted. `outdated` names the clusters that state does not
/// show to hold what is desired. Those are waited for even if there is nothing to write to them.
pub async fn apply(
    reconciler: &FleetReconciler<'_>,
    is_chosen: impl Fn(&str) -> bool,
    outdated: &BTreeSet<&str>,
    report: &Mutex<FleetOutcome>,
) {
    let order = match reconciler.strategy.order() {
        Order::WorkersFirst if reconciler.desired.is_empty() => Order::ManagerFirst,
        order => order,
    };
    let (just_planned, started) = (just_planned(reconciler), Instant::now());
    let run = FleetApply { reconciler, order, outdated, report, batch: Batch::default(), started, just_planned };
    let plans = reconciler.plan(Phase::Apply, is_chosen, &run.just_planned).await;
    let Some(work) = run.triage(plans) else { return };
    if !run.passes_guard(work.iter().map(|(name, changes)| (*name, changes)).collect()).await {
        return;
    }
    if work.iter().any(|(name, changes)| run.has_work(name, changes)) {
        let Some(work) = run.check_writes(work).await else { return };
        let mut deferred = run.deferred(&work);
        run.waves(run.hold_back(work)).await;
        run.finish_workers().await;
        deferred.retain(|object| matches!(run.report().outcomes.get(&object.cluster), Some(Outcome::Done)));
        let late = deferred::wait(reconciler, deferred.into()).await;
        run.report().diagnostics.extend(late);
        let relayed = reconciler.relayed.take();
        run.report()
            .diagnostics
            .extend(warnings::fold(relayed.iter().map(|(name, warning)| (&**name, warning.clone()))));
    } else {
        run.report().outcomes.extend(work.into_keys().map(|name| (name.to_owned(), Outcome::Done)));
    }
}

/// Terraform plans a resource again just before it applies it. In a staged rollout most clusters are compared once more
/// at their turn in any case, so the look at the whole fleet before the first write can go by that plan's lists.
fn just_planned<'a>(reconciler: &FleetReconciler<'a>) -> BTreeSet<&'a str> {
    let is_staged = matches!(reconciler.strategy.order(), Order::Staged(_)) && reconciler.desired.len() > 1;
    let is_just_planned = |cluster: &&Cluster| {
        is_staged
            && reconciler.reached.contains(cluster.name())
            && cluster.was_listed_within(FRESH_FOR)
            && !cluster.is_being_changed()
    };
    reconciler.clusters.iter().filter(is_just_planned).map(Cluster::name).collect()
}

pub(super) struct FleetApply<'a> {
    pub reconciler: &'a FleetReconciler<'a>,
    order: Order<'a>,
    outdated: &'a BTreeSet<&'a str>,
    report: &'a Mutex<FleetOutcome>,
    /// Each cluster's name and changes, on their way to the guard.
    pub batch: Batch<(String, ChangeSet)>,
    started: Instant,
    /// The clusters whose first comparison went by the plan's lists, and so never stands in for the one at their turn.
    just_planned: BTreeSet<&'a str>,
}

/// The clusters that get a turn, by name.
type Work<'a> = BTreeMap<&'a str, ChangeSet>;

impl<'a> FleetApply<'a> {
    pub fn report(&self) -> MutexGuard<'_, FleetOutcome> {
        lock(self.report)
    }

    fn role(&self, name: &str) -> Role {
        self.reconciler.fleet.role_of(name)
    }

    fn has_work(&self, name: &str, changes: &ChangeSet) -> bool {
        !changes.is_in_sync() || self.outdated.contains(name)
    }

    /// Whether what the cluster should hold is known only once the workers are done.
    fn follows_workers(&self, name: &str) -> bool {
        matches!(self.order, Order::WorkersFirst)
            && self.role(name) == Role::Manager
            && !self.reconciler.desired_on(name).is_empty()
    }

    /// Records the clusters that need no turn, and gives the rest. `None` if any of them refuses the change.
    fn triage(&self, plans: FleetPlan<'a>) -> Option<Work<'a>> {
        let (mut work, mut refusals, mut report) = (Work::new(), Diagnostics::default(), self.report());
        for (name, plan) in plans {
            report.owners.extend(plan.as_ref().ok().map(|plan| (name.to_owned(), plan.changes.owners().clone())));
            match plan {
                Ok(plan) if self.has_work(name, &plan.changes) || self.follows_workers(name) => {
                    // The warnings are left out, since the plan has shown them.
                    refusals.extend(plan.refusals());
                    work.insert(name, plan.changes);
                }
                Ok(_) => _ = report.outcomes.insert(name.to_owned(), Outcome::Done),
                Err(error) => _ = report.outcomes.insert(name.to_owned(), Outcome::Unreachable(error)),
            }
        }
        let work = refusals.is_empty().then_some(work);
        report.diagnostics.extend(refusals);
        work
    }

    async fn passes_guard(&self, changes: BTreeMap<&str, &ChangeSet>) -> bool {
        let found = self.reconciler.guard(Phase::Apply, changes).await;
        let passes = !found.has_errors();
        self.report().diagnostics.extend(found);
        passes
    }

    /// The clusters that are still reachable. `None` if any cluster would refuse one of its writes.
    async fn check_writes(&self, mut work: Work<'a>) -> Option<Work<'a>> {
        let checks = work.iter().filter_map(|(name, changes)| {
            let cluster = self.reconciler.clusters.get(name)?;
            Some(async move {
                let at = self.reconciler.destination(cluster, Phase::Apply);
                let checked = at.on.waiting_out_outages(self.reconciler.strategy.check_writes(&at, changes)).await;
                Some((*name, checked.err()?))
            })
        });
        let failures = at_most(CLUSTERS_AT_ONCE, checks).await;
        let (mut report, mut is_refused) = (self.report(), false);
        for (name, failure) in failures.into_iter().flatten() {
            if let Some(error) = failure.outage() {
                work.remove(name);
                report.outcomes.insert(name.to_owned(), Outcome::Unreachable(error.clone()));
            } else {
                let detail = format!(
                    "On cluster {name:?}, {failure}\n\nNothing was written to any cluster. {}",
                    failure.advice()
                );
                report.diagnostics.push(Diagnostic::error(format!("Cluster {name:?} cannot take this change"), detail));
                is_refused = true;
            }
        }
        (!is_refused).then_some(work)
    }

    fn deferred(&self, work: &Work<'a>) -> Vec<Deferred> {
        let mut all = Vec::new();
        for (cluster, changes) in work.iter().filter_map(|(name, it)| Some((self.reconciler.clusters.get(name)?, it))) {
            let on = self.reconciler.destination(cluster, Phase::Apply).on;
            all.extend(changes.to_write().filter(|diff| dependencies::is_deferred(&on, diff)).map(|diff| Deferred {
                cluster: cluster.name().to_owned(),
                id: diff.id().clone(),
                kind: diff.desired().kind().clone(),
            }));
        }
        all
    }

    /// The clusters that need not wait for one that cannot take its turn.
    fn hold_back(&self, mut work: Work<'a>) -> Work<'a> {
        let mut report = self.report();
        let is_absent =
            |name: &&str| !work.contains_key(name) && !matches!(report.outcomes.get(*name), Some(Outcome::Done));
        let lacking = self.outdated.iter().copied().filter(is_absent).collect();
        let Some(hold) = holds::of(self.reconciler, &self.candidates(&work), &lacking) else { return work };
        report.diagnostics.push(hold.error());
        hold.held().into_iter().for_each(|name| _ = work.remove(name));
        work
    }

    fn candidates(&self, work: &Work<'a>) -> Vec<Candidate<'a>> {
        let candidate = |(name, changes): (&&'a str, &ChangeSet)| {
            let mut candidate = self.reconciler.candidate(name, changes);
            candidate.controller.is_stuck &= self.outdated.contains(name);
            candidate
        };
        work.iter().map(candidate).collect()
    }

    async fn waves(&self, mut work: Work<'a>) {
        let planned = waves::plan(&self.candidates(&work), self.order);
        let soak = match self.order {
            Order::Staged(rollout) => rollout.soak(),
            _ => None,
        };
        let (halted, mut untouched) = (&AtomicBool::new(false), Vec::new());
        for (number, wave) in planned.waves.into_iter().enumerate() {
            let turns = wave.into_iter().map(|name| {
                let changes = work.remove(name);
                let migrations = changes.as_ref().map(migrate::needed).unwrap_or_default();
                let may_stand = number == 0 && !self.follows_workers(name) && !self.just_planned.contains(name);
                let changes = if may_stand { changes } else { None };
                let is_worker = self.role(name) == Role::Worker;
                let pass = if is_worker && self.reconciler.fleet.manager().is_some() {
                    Pass::BeforeManager
                } else {
                    Pass::Last
                };
                let stops_the_rest =
                    planned.max_parallel.is_some() || (matches!(self.order, Order::ManagerFirst) && !is_worker);
                async move {
                    if halted.load(Ordering::Relaxed) {
                        return (name, None);
                    }
                    // A cluster that holds none of the objects has nothing that someone could have edited meanwhile.
                    let is_fresh = |changes: &ChangeSet| {
                        self.started.elapsed() < FRESH_FOR || changes.changes().all(|change| change.live.is_none())
                    };
                    let start = Start { changes: changes.filter(is_fresh), migrations, pass, may_soak: soak.is_some() };
                    let end = self.take_turn(name, start).await;
                    halted.fetch_or(matches!(end, End::Failed) && stops_the_rest, Ordering::Relaxed);
                    (name, Some(end))
                }
            });
            let (mut soaking, mut failed) = (Vec::new(), None);
            for (name, end) in at_most(planned.max_parallel.unwrap_or(CLUSTERS_AT_ONCE), turns).await {
                match end {
                    None => untouched.push(name),
                    Some(End::Soaking(cluster)) => soaking.push((name, cluster)),
                    Some(End::Failed) => failed = Some(name),
                    Some(End::Done) => {}
                }
            }
            if let Some(period) = soak {
                let passes = self.soak(&soaking, period, failed).await;
                halted.fetch_or(!passes, Ordering::Relaxed);
            }
        }
        if !untouched.is_empty() {
            let detail = format!("These clusters were not touched: {}.", listed(untouched, 20));
            self.report().diagnostics.push(Diagnostic::warning("The rollout stopped at the first failure", detail));
        }
    }

    /// Gives the workers their second turn, to remove the permissions and tokens that the manager has stopped using.
    async fn finish_workers(&self) {
        let waiting: Vec<_> = {
            let outcomes = &self.report().outcomes;
            let manager = self.reconciler.fleet.manager().and_then(|manager| outcomes.get(&manager.name));
            let has_moved_on = matches!(manager, Some(Outcome::Done | Outcome::AwaitsWorkers));
            let waiting =
                outcomes.iter().filter(|(_, outcome)| has_moved_on && matches!(outcome, Outcome::AwaitsManager));
            waiting.map(|(name, _)| name.clone()).collect()
        };
        let start = || Start { changes: None, migrations: Vec::new(), pass: Pass::Last, may_soak: false };
        at_most(CLUSTERS_AT_ONCE, waiting.iter().map(|name| self.take_turn(name, start()))).await;
    }
}
