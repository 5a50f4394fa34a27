//! Puts a controller back in its last working form when a change to it does not come up.

pub mod record;
pub mod unproven;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::pods::{Restarts, orphaned_replica_sets, restarts};
use super::probe::Probe;
use super::relocation;
use super::restart::set_revision;
use super::takeover::previous::{former_controller, running_controller};
use crate::cluster::{Kind, ObjectId, rollout};
use crate::reconcile::ownership::random_id;
use crate::reconcile::preflight::crds_changing_storage;
use crate::reconcile::rollback::{self, Form, Rollback, Snapshot};
use crate::reconcile::write::{prune, wait};
use crate::reconcile::{ChangeSet, ClusterReconciler, Failure, Full};
use crate::release::Operator;

/// The form of an install that a failed change goes back to.
pub struct InstallSnapshot {
    saved: SavedController,
    form: Form,
    deployment: ObjectId,
    /// The Deployment in that form.
    manifest: Json,
    /// Whether the cluster holds a record of it, which must go once the change is proven or undone.
    pub is_recorded: bool,
}

/// What the record holds. Later releases must go on reading this.
#[derive(Deserialize, Serialize)]
struct SavedController {
    objects: Snapshot,
    pods: Restarts,
}

impl InstallSnapshot {
    /// Also records it on the cluster. `None` where there is no controller to go back to, or no way back.
    pub async fn take(
        on: &ClusterReconciler<'_>,
        operator: &Operator,
        changes: &Full<ChangeSet>,
        probe: &Probe,
    ) -> Result<Option<Self>, Failure> {
        if !crds_changing_storage(changes).is_empty() {
            return Ok(None);
        }
        let objects = Snapshot::of(changes);
        let (writes, ours) = (!objects.is_empty(), operator.deployment_id());
        let running = running_controller(operator, changes).map(|live| (live.id.clone(), live.json()));
        let (saved, form, (deployment, manifest)) =
            match (record::read::<SavedController>(on, operator, changes).await?, running) {
                (Some(earlier), running) => {
                    let objects = objects.after(earlier.objects, changes);
                    // A takeover that was cut short may have made our Deployment beside the one that worked.
                    let former = former_controller(operator, changes);
                    let recorded = objects.before(&ours).map(|before| (ours, before.clone()));
                    let Some(controller) = former.map(|live| (live.id.clone(), live.json())).or(recorded).or(running)
                    else {
                        return Ok(None);
                    };
                    (SavedController { objects, pods: earlier.pods }, Form::LastWorking, controller)
                }
                (None, Some((id, manifest))) => {
                    let pods = restarts(on, &manifest).await.map_err(|error| on.failed(&id, error))?;
                    let works = rollout::unfinished(&manifest).is_none() && !probe.was_down();
                    (SavedController { objects, pods }, if works { Form::Before } else { Form::Broken }, (id, manifest))
                }
                (None, None) => return Ok(None),
            };
        let is_stored = writes && form != Form::Broken && record::write(on, operator, &saved).await?;
        Ok(Some(Self { saved, form, deployment, manifest, is_recorded: is_stored || form == Form::LastWorking }))
    }

    pub async fn roll_back(&self, on: &ClusterReconciler<'_>, operator: &Operator, probe: &Probe) -> Rollback {
        let on = &on.with_new_deadline();
        let restored = on.waiting_out_outages(self.restore(on, operator, probe)).await;
        restored.map_or_else(Rollback::Failed, |except| Rollback::Done { to: self.form, except })
    }

    async fn restore(
        &self,
        on: &ClusterReconciler<'_>,
        operator: &Operator,
        probe: &Probe,
    ) -> Result<Vec<String>, Failure> {
        let failed = |error| on.failed(&self.deployment, error);
        let has_moved = self.deployment.namespace.as_deref() != Some(&operator.namespace);
        if has_moved {
            relocation::stop(on, &operator.deployment_id()).await?;
        }
        let except = rollback::restore(on, &self.saved.objects).await?;
        if has_moved {
            let replicas = self.manifest["spec"]["replicas"].as_u64().unwrap_or_default().max(1);
            relocation::scale(on, &self.deployment, replicas).await?;
        }
        // A pod of the old form that started meanwhile may have loaded the new configuration file, so it must restart.
        if let Some(config_map) = operator.config_map_id().filter(|id| self.saved.objects.before(id).is_some())
            && restarts(on, &self.manifest).await.map_err(failed)? != self.saved.pods
        {
            let revision = random_id();
            for (kind, id) in [(Kind::config_map(), &config_map), (Kind::deployment(), &self.deployment)] {
                let mut patch = json!({});
                set_revision(operator, id, &mut patch, &revision);
                if let Some(live) = on.cluster.get_by_id(&kind, id).await.map_err(failed)? {
                    on.cluster.merge(&live, &patch).await.map_err(failed)?;
                }
            }
        }
        if self.form != Form::Broken {
            wait::for_rollout(on, &self.deployment, &self.manifest).await?;
            prune::objects(on, &orphaned_replica_sets(on, operator).await.map_err(failed)?).await?;
            probe.wait_for_webhook(on).await?;
        }
        if self.is_recorded {
            record::delete(on, operator).await?;
        }
        Ok(except)
    }
}
