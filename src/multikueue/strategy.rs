//! The strategy of `kueue_multikueue`.

use async_trait::async_trait;

use super::{can_work, is_connection, recheck, unavailable};
use crate::cluster::{Error, Kind};
use crate::fleet::guarded::{self, Writes};
use crate::fleet::{Destination, Order, Outcome, Pass, Strategy, Turn, TurnResult};
use crate::reconcile::ownership::adopt::helm;
use crate::reconcile::rollback::safeguard::Safeguard;
use crate::reconcile::write::apply::{self, Write};
use crate::reconcile::write::{transitional, wait};
use crate::reconcile::{ChangeSet, Failure, Full, ObjectDiff, ObjectSet, Options, observe};

pub struct ConnectionsStrategy(Options);

impl Default for ConnectionsStrategy {
    /// The manager's Secrets are made from the workers', so one full list of Secrets serves both purposes.
    fn default() -> Self {
        Self(Options { list_in_full: vec![Kind::secret()], ..Options::default() })
    }
}

#[async_trait]
impl Strategy for ConnectionsStrategy {
    fn options(&self) -> &Options {
        &self.0
    }

    fn order(&self) -> Order<'_> {
        Order::WorkersFirst
    }

    async fn diff(&self, at: &Destination<'_>, set: &ObjectSet<'_>) -> Result<ChangeSet, Error> {
        unavailable::with_broken_kubeconfigs(at, set, observe::diff(&at.on, set).await?).await
    }

    async fn apply(&self, at: &Destination<'_>, changes: &ChangeSet, turn: &Turn<'_>) -> Result<TurnResult, Failure> {
        match turn.pass {
            Pass::BeforeManager => add_credentials(at, changes, turn).await.map(TurnResult::from),
            Pass::Last => converge(at, changes, turn).await.map(TurnResult::from),
        }
    }
}

/// A worker's first turn only adds. Its binding keeps the former subjects, and nothing is pruned.
async fn add_credentials(at: &Destination<'_>, changes: &ChangeSet, turn: &Turn<'_>) -> Result<Outcome, Failure> {
    let changes = &Full::read(&at.on, changes).await?;
    let transitional = |diff: &ObjectDiff| transitional::form(diff.desired(), Some(&diff.live()?.json()));
    apply::in_stages(&at.on, changes, |diff| {
        transitional(diff).map_or_else(|| Write::desired(diff), |body| Write { diff, body })
    })
    .await?;
    let able = changes.objects().iter().filter(|diff| can_work(at.desired, diff.id(), turn));
    wait::for_ready(&at.on, able.collect()).await?;
    if changes.to_write().any(|diff| transitional(diff).is_some()) || !changes.to_prune().is_empty() {
        return Ok(Outcome::AwaitsManager);
    }
    helm::retire_releases(&at.on, changes).await?;
    Ok(Outcome::Done)
}

/// The manager's turn, and a worker's second.
async fn converge(at: &Destination<'_>, changes: &ChangeSet, turn: &Turn<'_>) -> Result<Outcome, Failure> {
    let reduced = unavailable::defer_changes(at, changes, turn).await?;
    let changes = &Full::read(&at.on, reduced.as_ref().unwrap_or(changes)).await?;
    let safeguard =
        &Safeguard::new(&at.on, changes, true, |id| can_work(at.desired, id, turn)).await?.without_records();
    // A connection that takes over from one of another name must work, or the old one is used again.
    let renames = changes.to_prune().iter().any(|live| is_connection(&live.id));
    let around = |writes| with_recheck(at, changes, turn, writes);
    let is_awaited = |diff: &ObjectDiff| can_work(at.desired, diff.id(), turn);
    Ok(match guarded::apply(&at.on, (changes, safeguard), around, is_awaited, renames).await? {
        Outcome::Done if reduced.is_some() => Outcome::AwaitsWorkers,
        outcome => outcome,
    })
}

async fn with_recheck(
    at: &Destination<'_>,
    changes: &ChangeSet,
    turn: &Turn<'_>,
    writes: Writes<'_>,
) -> Result<(), Failure> {
    let rechecked = recheck::request(at, changes, turn).await?;
    writes.await?;
    recheck::wait_for_answers(&at.on, &rechecked).await
}
