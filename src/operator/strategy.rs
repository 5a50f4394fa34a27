//! The strategy of a resource that installs an operator.

use async_trait::async_trait;

use super::kueue::{connections, upgrade, workers};
use super::placement::{self, placed};
use super::rollback::record;
use super::takeover::{chart_labels, previous, selectors};
use super::{install, pods, relocation, restart, uninstall};
use crate::cluster::{Error, Kind};
use crate::diagnostic::Diagnostics;
use crate::fleet::{ControllerState, Destination, Order, Outcome, Rollout, Strategy, Turn, TurnResult};
use crate::reconcile::ownership::adopt::preview::Preview;
use crate::reconcile::write::dry_run;
use crate::reconcile::{ChangeSet, Drift, Failure, ObjectDiff, ObjectSet, Options, Phase, Warning, observe, preflight};
use crate::release::Operator;

pub struct InstallStrategy {
    operator: Operator,
    rollout: Rollout,
    options: Options,
}

impl InstallStrategy {
    pub fn new(operator: Operator, rollout: Rollout, options: Options) -> Self {
        Self { operator, rollout, options: Options { keep_pods_on_recreate: true, ..options } }
    }

    async fn compare(&self, at: &Destination<'_>, set: &ObjectSet<'_>) -> Result<ChangeSet, Error> {
        // An apply that was cut short leaves its record in a Secret, whether or not the release has Secrets.
        let former_kinds = &set.former_kinds.iter().cloned().chain([Kind::secret()]).collect();
        let set = &ObjectSet { former_kinds, ..*set };
        let (changes, mut orphaned) = match placement::among(&self.operator, set.objects.iter().map(|object| &**object))
        {
            Some(operator) => {
                futures::try_join!(observe::diff(&at.on, set), pods::orphaned_replica_sets(&at.on, &operator))?
            }
            None => {
                let changes = observe::diff(&at.on, set).await?;
                let orphaned = pods::orphaned_replica_sets(&at.on, &placed(&self.operator, &changes)).await?;
                (changes, orphaned)
            }
        };
        // With nothing of ours on the cluster, those ReplicaSets are somebody else's.
        if changes.objects().iter().all(|diff| diff.live().is_none()) && changes.to_prune().is_empty() {
            orphaned.clear();
        }
        let unused = changes.to_prune().iter().filter(|live| !pods::is_mounted(set.objects, &live.id));
        let changes = changes.with_to_prune(unused.cloned().chain(orphaned));
        let operator = &placed(&self.operator, &changes);
        Ok(restart::with_controller_drift(operator, at.on.owner, &chart_labels::keep(&at.on, operator, changes)))
    }
}

#[async_trait]
impl Strategy for InstallStrategy {
    fn options(&self) -> &Options {
        &self.options
    }

    fn order(&self) -> Order<'_> {
        Order::Staged(&self.rollout)
    }

    async fn diff(&self, at: &Destination<'_>, set: &ObjectSet<'_>) -> Result<ChangeSet, Error> {
        let changes = self.compare(at, set).await?;
        // A cluster that holds what an earlier provider wrote for this configuration keeps it until its next change.
        if let Some(objects) = at.desired.hashed_as.as_ref().filter(|_| !changes.is_in_sync()) {
            let earlier = Box::pin(self.compare(at, &ObjectSet { objects, ..*set })).await?;
            if earlier.is_in_sync() {
                return Ok(earlier);
            }
        }
        Ok(changes)
    }

    async fn preflight(&self, at: &Destination<'_>, mut changes: ChangeSet) -> Result<(ChangeSet, Diagnostics), Error> {
        let (mut found, operator) = (Diagnostics::default(), &placed(&self.operator, &changes));
        if !changes.objects().is_empty() {
            // The comparison did not see another installer's Deployment.
            changes = chart_labels::keep(&at.on, operator, changes);
            let previous = found.take(previous::find(&at.on, operator, &changes).await?);
            changes = changes.with_previous_install(previous.unwrap_or_default());
        }
        // The controller would have to read objects at a version that its release no longer supports.
        found.extend(preflight::stranded_objects(at.on.cluster.name(), &changes, |migration| !migration.is_dropped));
        found.extend(relocation::refusals(&at.on, operator, &changes).await?);
        if at.on.phase == Phase::Plan {
            found.extend(uninstall::unfinished_jobs(&at.on, operator, &changes).await);
        }
        Ok((changes, found))
    }

    async fn explain(&self, at: &Destination<'_>, changes: &ChangeSet) -> Vec<Warning> {
        let operator = &placed(&self.operator, changes);
        upgrade::warning(&at.on, operator, changes)
            .await
            .into_iter()
            .chain(relocation::warning(operator, changes))
            .collect()
    }

    async fn preview(&self, at: &Destination<'_>, changes: &ChangeSet) -> Result<Preview, Error> {
        let operator = &placed(&self.operator, changes);
        let mut preview = previous::preview(&at.on, operator, changes).await?;
        selectors::add_broken(&at.on, operator, changes, &mut preview).await;
        Ok(preview)
    }

    fn operator(&self) -> Option<&Operator> {
        Some(&self.operator)
    }

    fn controller(&self, changes: &ChangeSet) -> ControllerState {
        let operator = &placed(&self.operator, changes);
        let drift = changes.object(&operator.deployment_id()).and_then(ObjectDiff::drift);
        ControllerState {
            is_running: previous::running_controller(operator, changes).is_some(),
            restarts: restart::replaces_pods(operator, changes),
            is_stuck: matches!(drift, Some(Drift::NotReady(_))) || record::left_over(operator, changes).is_some(),
            is_at_risk: false,
            needs_workers: workers::role_widens(operator, changes),
        }
    }

    /// A first install has nothing to break, and a release's CRDs are large and not the user's, so neither is sent twice.
    async fn check_writes(&self, at: &Destination<'_>, changes: &ChangeSet) -> Result<(), Failure> {
        let operator = &placed(&self.operator, changes);
        let is_running = previous::running_controller(operator, changes).is_some();
        dry_run::check(&at.on, changes, |id| is_running && !id.is_crd()).await?;
        connections::check(at, operator, changes).await
    }

    async fn apply(&self, at: &Destination<'_>, changes: &ChangeSet, turn: &Turn<'_>) -> Result<TurnResult, Failure> {
        let operator = &placed(&self.operator, changes);
        if changes.objects().is_empty() {
            return uninstall::apply(&at.on, operator, changes).await.map(|()| Outcome::Done.into());
        }
        install::apply(at, operator, &self.rollout, changes, turn).await
    }
}
