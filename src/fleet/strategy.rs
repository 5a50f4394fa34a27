//! What the fleet asks of a resource: how to compare one cluster, how to change it, and in what order the clusters go.

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;

use super::clusters::Clusters;
use super::desired::Desired;
use super::guard::Guard;
use super::members::Fleet;
use super::outcome::Outcome;
use super::waves::{ControllerState, Order};
use crate::cluster::Error;
use crate::diagnostic::Diagnostics;
use crate::reconcile::ownership::adopt::preview::Preview;
use crate::reconcile::rollback::Rollback;
use crate::reconcile::write::dry_run;
use crate::reconcile::{ChangeSet, ClusterReconciler, Failure, ObjectSet, Options, Warning, observe};
use crate::release::Operator;

/// One cluster of the fleet, and what one resource wants there.
pub struct Destination<'a> {
    pub on: ClusterReconciler<'a>,
    pub fleet: &'a Fleet,
    pub clusters: &'a Clusters,
    pub desired: &'a Desired,
    /// The clusters that state shows an earlier apply to have reached.
    pub reached: &'a BTreeSet<String>,
}

/// A worker gets a second turn if something on it must outlast the manager's change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// A worker's first turn in a fleet that has a manager.
    BeforeManager,
    /// Any other turn, after which nothing may be left to do.
    Last,
}

/// Where one cluster's change stands in the rollout.
pub struct Turn<'a> {
    pub pass: Pass,
    /// The clusters that have not had this change: paused, unreachable, failed or not yet reached.
    pub unavailable: BTreeSet<&'a str>,
    /// Whether the rollout would watch this cluster before it keeps the change.
    pub may_soak: bool,
}

/// How far a turn has brought a cluster.
pub enum TurnResult {
    Settled(Outcome),
    /// The change works so far, and can still be put back.
    Soaking(Box<dyn Soak>),
}

impl From<Outcome> for TurnResult {
    fn from(outcome: Outcome) -> Self {
        Self::Settled(outcome)
    }
}

/// A change to one cluster that is watched, and then kept or put back with the rest of its stage.
#[async_trait]
pub trait Soak: Send + Sync {
    /// Returns after `period`, or as soon as something that worked has stopped. `guard` knows what the plan foresaw.
    async fn watch(&self, at: &Destination<'_>, period: Duration, guard: &dyn Guard) -> Result<(), Failure>;

    async fn keep(&self, at: &Destination<'_>) -> Result<Outcome, Failure>;

    async fn put_back(&self, at: &Destination<'_>) -> Rollback;
}

#[async_trait]
pub trait Strategy: Send + Sync {
    fn options(&self) -> &Options;

    fn order(&self) -> Order<'_>;

    /// Compares the cluster with the desired objects. An empty plan costs this and no more.
    async fn diff(&self, at: &Destination<'_>, set: &ObjectSet<'_>) -> Result<ChangeSet, Error> {
        observe::diff(&at.on, set).await
    }

    /// For a cluster that differs: the changes with any more that they bring along, and the strategy's own refusals
    /// and warnings.
    async fn preflight(&self, _at: &Destination<'_>, changes: ChangeSet) -> Result<(ChangeSet, Diagnostics), Error> {
        Ok((changes, Diagnostics::default()))
    }

    /// What a plan says of these changes beyond their fields. Clusters with the same warning share it.
    async fn explain(&self, _at: &Destination<'_>, _changes: &ChangeSet) -> Vec<Warning> {
        Vec::new()
    }

    /// The live settings that taking these objects over would change.
    async fn preview(&self, _at: &Destination<'_>, changes: &ChangeSet) -> Result<Preview, Error> {
        Ok(Preview::of(changes))
    }

    /// The operator that the resource installs.
    fn operator(&self) -> Option<&Operator> {
        None
    }

    /// What the changes mean for what runs on the cluster, by which the rollout picks its canary.
    fn controller(&self, _changes: &ChangeSet) -> ControllerState {
        ControllerState::default()
    }

    /// Asks the cluster whether it would take the writes. It runs on every cluster before the first write to any.
    async fn check_writes(&self, at: &Destination<'_>, changes: &ChangeSet) -> Result<(), Failure> {
        dry_run::check(&at.on, changes, |_| true).await
    }

    /// Changes one cluster. An error is a failure that was not rolled back.
    async fn apply(&self, at: &Destination<'_>, changes: &ChangeSet, turn: &Turn<'_>) -> Result<TurnResult, Failure>;
}
