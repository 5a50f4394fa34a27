//! A change to a controller between its writes and the decision to keep it or to put it back.

use super::{InstallSnapshot, record};
use crate::fleet::Outcome;
use crate::operator::kueue::api_services;
use crate::operator::probe::Probe;
use crate::operator::takeover::services;
use crate::operator::{critical, pods};
use crate::reconcile::ownership::adopt::helm;
use crate::reconcile::rollback::Rollback;
use crate::reconcile::{ChangeSet, ClusterReconciler, Failure};
use crate::release::Operator;

pub struct Unproven {
    pub operator: Operator,
    pub changes: ChangeSet,
    pub revision: String,
    /// `None` where there is no way back.
    pub snapshot: Option<InstallSnapshot>,
    /// The cluster holds a record with no form, which must go once the change is kept.
    pub is_marked: bool,
    pub probe: Probe,
    /// What the turn comes to if the change is kept.
    pub outcome: Outcome,
}

impl Unproven {
    pub async fn put_back(&self, on: &ClusterReconciler<'_>) -> Rollback {
        match &self.snapshot {
            Some(snapshot) => snapshot.roll_back(on, &self.operator, &self.probe).await,
            None => Rollback::NotTried,
        }
    }

    /// Deletes what the change makes needless. That could not be put back, so no rollback follows.
    pub async fn keep(&self, on: &ClusterReconciler<'_>) -> Result<Outcome, Failure> {
        if self.is_marked || self.snapshot.as_ref().is_some_and(|snapshot| snapshot.is_recorded) {
            record::delete(on, &self.operator).await?;
        }
        pods::remove_former(on, &self.operator, self.changes.to_delete(), &self.revision).await?;
        services::widen(on, &self.changes).await?;
        critical::remove_needless(on, &self.changes).await?;
        helm::retire_releases(on, &self.changes).await?;
        api_services::warn_of_unavailable(on, &self.changes).await;
        Ok(self.outcome.clone())
    }

    /// Stops any former controller, which would stay the leader while the new one is watched. Another installer's
    /// cannot be brought back, so that change is kept at once.
    pub async fn run_alone(&mut self, on: &ClusterReconciler<'_>) -> Result<(), Failure> {
        if self.changes.previous_install().is_empty() {
            return pods::remove_former(on, &self.operator, [].iter(), &self.revision).await;
        }
        (self.snapshot, self.is_marked) = (None, true);
        self.keep(on).await?;
        self.changes = self.changes.with_to_prune([]).with_previous_install(Vec::new());
        self.is_marked = record::mark(on, &self.operator).await?;
        Ok(())
    }
}
