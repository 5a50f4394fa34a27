//! The plainest strategy: write the objects, and put them back if that breaks something that worked.

use async_trait::async_trait;

use super::guarded;
use super::strategy::{Destination, Strategy, Turn, TurnResult};
use super::waves::{ControllerState, Order};
use crate::cluster::Error;
use crate::diagnostic::Diagnostics;
use crate::reconcile::rollback::safeguard::{self, Safeguard};
use crate::reconcile::write::{dependencies, dry_run, wait};
use crate::reconcile::{ChangeSet, ClusterReconciler, Failure, Full, ObjectDiff, Options, Phase, preflight};

#[derive(Default)]
pub struct Objects {
    pub options: Options,
    /// Whether each object's status must say that it works. Otherwise only CRDs are waited for, until established.
    pub waits: bool,
}

impl Objects {
    /// Whether an apply waits for this object to work.
    pub fn awaits(&self, on: &ClusterReconciler<'_>, diff: &ObjectDiff) -> bool {
        self.waits && !wait::is_taken_over_inactive(on, diff) && !dependencies::is_deferred(on, diff)
    }
}

#[async_trait]
impl Strategy for Objects {
    fn options(&self) -> &Options {
        &self.options
    }

    fn order(&self) -> Order<'_> {
        Order::Together
    }

    async fn preflight(&self, at: &Destination<'_>, changes: ChangeSet) -> Result<(ChangeSet, Diagnostics), Error> {
        let warnings = match at.on.phase {
            Phase::Plan => preflight::unanswered_conversions(&at.on, &changes).await?,
            Phase::Apply => Diagnostics::default(),
        };
        Ok((changes, warnings))
    }

    fn controller(&self, changes: &ChangeSet) -> ControllerState {
        ControllerState { is_at_risk: safeguard::is_risky(changes, self.waits), ..ControllerState::default() }
    }

    async fn check_writes(&self, at: &Destination<'_>, changes: &ChangeSet) -> Result<(), Failure> {
        let role = at.fleet.role_of(at.on.cluster.name());
        dry_run::check(&at.on, changes, |_| true).await?;
        dependencies::check(&at.on, changes, role, self.waits).await
    }

    async fn apply(&self, at: &Destination<'_>, changes: &ChangeSet, _turn: &Turn<'_>) -> Result<TurnResult, Failure> {
        let on = &at.on;
        let changes = &Full::read(on, changes).await?;
        let safeguard = &Safeguard::new(on, changes, self.waits, |_| true).await?;
        let is_awaited = |diff: &ObjectDiff| self.awaits(on, diff);
        guarded::apply(on, (changes, safeguard), |writes| writes, is_awaited, false).await.map(TurnResult::from)
    }
}
