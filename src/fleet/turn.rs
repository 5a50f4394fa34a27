//! One cluster's turn in a rollout, and the soak that may follow it.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::try_join_all;

use super::outcome::Outcome;
use super::rollout::FleetApply;
use super::strategy::{Destination, Pass, Soak, Turn, TurnResult};
use super::waves::CLUSTERS_AT_ONCE;
use crate::cluster::Cluster;
use crate::concurrency::at_most;
use crate::reconcile::ownership::annotate;
use crate::reconcile::rollback::Rollback;
use crate::reconcile::write::mend;
use crate::reconcile::write::migrate::{self, Migration};
use crate::reconcile::{ChangeSet, Failure, Phase, Reason};

/// What a turn starts from.
pub struct Start {
    /// Without them, the cluster is compared again first.
    pub changes: Option<ChangeSet>,
    pub migrations: Vec<Migration>,
    pub pass: Pass,
    pub may_soak: bool,
}

pub enum End {
    Done,
    Failed,
    /// The report has the cluster as interrupted until [`FleetApply::soak`] has settled it.
    Soaking(Box<dyn Soak>),
}

impl<'a> FleetApply<'a> {
    /// Changes one cluster.
    pub async fn take_turn(&self, name: &str, Start { mut changes, migrations, pass, may_soak }: Start) -> End {
        let Some(cluster) = self.reconciler.clusters.get(name) else { return End::Failed };
        let is_first_turn = self.report().outcomes.insert(name.to_owned(), Outcome::Interrupted).is_none();
        let rollback = || if is_first_turn { Rollback::NotNeeded } else { Rollback::NotTried };
        // This comes before the cluster's timeout starts, since it takes as long as there are objects.
        for migration in migrations.iter().filter(|migration| migration.is_possible) {
            let at = self.reconciler.destination(cluster, Phase::Apply);
            changes = None;
            if let Err(failure) = migrate::stored_objects(&at.on, &migration.crd).await {
                return self.settle(at, failure.into());
            }
        }
        let turn = Turn { pass, unavailable: self.unavailable(name), may_soak };
        let at = self.reconciler.destination(cluster, Phase::Apply);
        at.on.log("applying");
        let applied = async {
            let changes = match changes {
                Some(changes) => changes,
                None => match self.compare_again(cluster).await {
                    Ok(changes) => changes,
                    Err(reason) => {
                        return Ok(
                            Outcome::Failed { failure: Failure::new(None, None, reason), rollback: rollback() }.into()
                        );
                    }
                },
            };
            annotate::with_new_kinds(&at.on, &changes).await?;
            let applied = self.reconciler.strategy.apply(&at, &changes, &turn).await;
            if matches!(applied, Ok(TurnResult::Settled(Outcome::Done) | TurnResult::Soaking(_))) {
                mend::warn_of_returns(&at.on, &changes).await;
            }
            applied
        };
        match at.on.waiting_out_outages(applied).await.unwrap_or_else(|failure| Outcome::from(failure).into()) {
            TurnResult::Settled(outcome) => self.settle(at, outcome),
            TurnResult::Soaking(soak) => {
                self.report().diagnostics.extend(at.on.into_warnings());
                End::Soaking(soak)
            }
        }
    }

    /// The cluster may have changed, and objects that have only now been resolved have not been checked.
    async fn compare_again(&self, cluster: &Cluster) -> Result<ChangeSet, Reason> {
        let plan = self.reconciler.plan_cluster(cluster, Phase::Apply, false).await.map_err(Reason::Api)?;
        let guard = |all: Vec<(String, ChangeSet)>| async move {
            self.reconciler.guard(Phase::Apply, all.iter().map(|(name, changes)| (&**name, changes)).collect()).await
        };
        let errors = self.batch.errors((cluster.name().to_owned(), plan.changes.clone()), guard).await;
        let refusal = plan.refusals().chain(errors).next();
        match refusal {
            Some(refusal) => Err(Reason::Refused { why: refusal.detail, advice: "Mend the cause and apply again." }),
            None => Ok(plan.changes),
        }
    }

    /// Watches a stage, and then keeps or puts back all of it. `failed` names a cluster of the stage that did not come
    /// up. Tells whether the rollout may go on.
    pub async fn soak(&self, stage: &[(&str, Box<dyn Soak>)], period: Duration, failed: Option<&str>) -> bool {
        let stage: Vec<_> =
            stage.iter().filter_map(|(name, soak)| Some((self.reconciler.clusters.get(name)?, &**soak))).collect();
        let mut watches = Vec::new();
        for (cluster, soak) in stage.iter().copied().filter(|_| failed.is_none()) {
            watches.push(async move {
                let at = self.reconciler.destination(cluster, Phase::Apply);
                at.on.log(&format!("soaking for {period:?}"));
                soak.watch(&at, period, self.reconciler.guard).await.map_err(|failure| (cluster.name(), failure))
            });
        }
        let fault = &try_join_all(watches).await.err();
        let culprit = failed.or(fault.as_ref().map(|(name, _)| *name));
        let mut ends = Vec::new();
        for (cluster, soak) in stage {
            ends.push(async move {
                let at = self.reconciler.destination(cluster, Phase::Apply);
                let failure = match (culprit, fault) {
                    (None, _) => {
                        let kept = at.on.waiting_out_outages(soak.keep(&at)).await;
                        return self.settle(at, kept.unwrap_or_else(Outcome::from));
                    }
                    (_, Some((name, failure))) if *name == cluster.name() => failure.clone(),
                    (Some(culprit), _) => {
                        let why = format!("the change is not kept, since {culprit:?} of the same stage failed");
                        Failure::new(None, None, Reason::Refused { why, advice: "See the error for that cluster." })
                    }
                };
                let rollback = soak.put_back(&at).await;
                self.settle(at, Outcome::Failed { failure, rollback })
            });
        }
        at_most(CLUSTERS_AT_ONCE, ends).await.iter().all(|end| matches!(end, End::Done))
    }

    fn settle(&self, at: Destination<'_>, outcome: Outcome) -> End {
        let has_failed = matches!(outcome, Outcome::Failed { .. });
        at.on.log(if has_failed { "failed" } else { "done" });
        let mut report = self.report();
        report.outcomes.insert(at.on.cluster.name().to_owned(), outcome);
        report.diagnostics.extend(at.on.into_warnings());
        if has_failed { End::Failed } else { End::Done }
    }

    /// Empty unless the cluster relies on others, which spares a large fleet a walk over all members at each turn.
    fn unavailable(&self, name: &str) -> BTreeSet<&'a str> {
        if self.reconciler.desired_on(name).relies_on.is_empty() {
            return BTreeSet::new();
        }
        let outcomes = &self.report().outcomes;
        let names = self.reconciler.fleet.members().iter().map(|member| member.name.as_str());
        names.filter(|name| !matches!(outcomes.get(*name), Some(Outcome::Done | Outcome::AwaitsManager))).collect()
    }
}
