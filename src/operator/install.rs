//! Installs or changes a controller on one cluster, so that a ready pod serves its webhooks throughout.

use futures::future::OptionFuture;

use super::critical;
use super::probe::Probe;
use super::relocation;
use super::restart::{self, set_revision};
use super::rollback::unproven::Unproven;
use super::rollback::{InstallSnapshot, record};
use super::soak::{self, Baseline, Soaking};
use super::takeover::services;
use crate::cluster::{Kind, ObjectId};
use crate::fleet::{Destination, Outcome, Pass, Rollout, Turn, TurnResult};
use crate::kinds::{self, Stage, staged};
use crate::kueue::worker_role;
use crate::reconcile::rollback::Rollback;
use crate::reconcile::write::apply::{self, Write};
use crate::reconcile::write::{transitional, wait};
use crate::reconcile::{ChangeSet, ClusterReconciler, Failure, Full};
use crate::release::Operator;
use crate::syntax::json::Lookup;

pub async fn apply(
    at: &Destination<'_>,
    operator: &Operator,
    rollout: &Rollout,
    changes: &ChangeSet,
    turn: &Turn<'_>,
) -> Result<TurnResult, Failure> {
    let on = &at.on;
    for name in &at.desired.required_crds {
        wait_for_required_crd(on, name).await?;
    }
    let changes = Full::read(on, changes).await?;
    let (revision, changes) = restart::choose_revision(on, operator, &changes).await?;
    let changes = &Full::read(on, &changes).await?;
    let probe = match Probe::before_change(on, operator, changes).await {
        Ok(probe) => probe,
        Err(failure) => return Ok(Outcome::Failed { failure, rollback: Rollback::NotNeeded }.into()),
    };
    let is_watched = turn.may_soak && soak::is_worthwhile(operator, changes);
    let baseline = match OptionFuture::from(is_watched.then(|| Baseline::take(at))).await.transpose() {
        Ok(baseline) => baseline,
        Err(failure) => return Ok(Outcome::Failed { failure, rollback: Rollback::NotNeeded }.into()),
    };
    // The record of the last working form goes in the controller's namespace.
    apply::missing_namespaces(on, changes).await?;
    let snapshot = if rollout.rollback { InstallSnapshot::take(on, operator, changes, &probe).await? } else { None };
    let needs_mark = is_watched && !snapshot.as_ref().is_some_and(|snapshot| snapshot.is_recorded);
    let is_marked = needs_mark && record::mark(on, operator).await?;
    if snapshot.is_none() && !is_marked && record::left_over(operator, changes).is_some() {
        // A change with no way back makes an earlier record useless.
        record::delete(on, operator).await?;
    }

    let writes = Writes::of(operator, changes, &revision, turn.pass);
    let outcome = if writes.awaits_manager { Outcome::AwaitsManager } else { Outcome::Done };
    let started = bring_up(on, operator, changes, writes, (&probe, &revision)).await;
    let change = Unproven {
        operator: operator.clone(),
        changes: ChangeSet::clone(changes),
        revision,
        snapshot,
        is_marked,
        probe,
        outcome,
    };
    if let Err(failure) = started {
        return Ok(Outcome::Failed { failure, rollback: change.put_back(on).await }.into());
    }
    let Some(baseline) = baseline else { return change.keep(on).await.map(TurnResult::from) };
    Ok(Soaking::begin(on, change, baseline).await)
}

/// An install's writes, split by whether the new pods must be ready first.
#[derive(Default)]
struct Writes<'a> {
    before_rollout: Vec<Write<'a>>,
    after_rollout: Vec<Write<'a>>,
    /// The manager's role keeps its transitional form, since a manager that may no longer watch a kind drops the worker.
    awaits_manager: bool,
}

impl<'a> Writes<'a> {
    fn of(operator: &Operator, changes: &'a ChangeSet, revision: &str, pass: Pass) -> Self {
        let mut writes = Self::default();
        for diff in changes.to_write() {
            let live = diff.live().filter(|live| !live.id.is_crd()).map(|live| live.json());
            let mut desired = Write::desired(diff);
            set_revision(operator, diff.id(), &mut desired.body, revision);
            match transitional::form(diff.desired(), live.as_ref()) {
                Some(body) => {
                    writes.before_rollout.push(Write { diff, body });
                    if pass == Pass::BeforeManager && diff.id().name == worker_role::NAME {
                        writes.awaits_manager = true;
                    } else {
                        writes.after_rollout.push(desired);
                    }
                }
                None if diff.id().kind == "APIService" => writes.after_rollout.push(desired),
                None => writes.before_rollout.push(desired),
            }
        }
        writes
    }
}

async fn bring_up(
    on: &ClusterReconciler<'_>,
    operator: &Operator,
    changes: &ChangeSet,
    mut writes: Writes<'_>,
    (probe, revision): (&Probe, &str),
) -> Result<(), Failure> {
    if let Some(old) = relocation::left_behind(operator, changes) {
        relocation::stop(on, &old.id).await?;
    }
    let written: Vec<_> = changes.to_write().collect();
    on.log(&format!("writing {} objects", written.len()));
    // Webhooks that fail open can come before the pod, which then finds them and injects its CA as it starts.
    let stage_of = |write: &Write<'_>| match kinds::of(write.diff.id()).stage {
        Stage::Extensions => Stage::References,
        other => other,
    };
    for stage in staged(writes.before_rollout, stage_of) {
        if stage.iter().any(|write| stage_of(write) == Stage::Controllers) {
            wait::for_crds(on, &written).await?;
        }
        apply::together(on, stage).await?;
    }
    wait::for_crds(on, &written).await?;
    for deployment in changes.objects().iter().filter(|diff| *diff.desired().kind() == Kind::deployment()) {
        critical::roll_out(on, deployment.desired()).await?;
    }
    services::narrow(on, operator, changes, revision).await?;
    writes.after_rollout.retain(|write| !services::selects_former(on, changes, write.diff));
    apply::together(on, writes.after_rollout).await?;
    probe.wait_for_webhook(on).await
}

async fn wait_for_required_crd(on: &ClusterReconciler<'_>, name: &str) -> Result<(), Failure> {
    let id = ObjectId::new(&Kind::crd(), None, name);
    let advice = "The controller exits without it. Install it, or turn off the feature gate that needs it.";
    let check = || async {
        let crd = on.cluster.get(&Kind::crd(), None, name).await?;
        let is_established = crd.is_some_and(|live| live.json().holds("Established"));
        Ok(wait::waiting_for((!is_established).then(|| "it is not installed".to_owned())))
    };
    wait::for_condition(on, &id, vec![wait::watch(&Kind::crd(), &id)], advice, check).await
}
