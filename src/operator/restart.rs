//! When a controller must restart. It reads its configuration file once, at start.

use std::sync::Arc;

use serde_json::Value as Json;

use crate::cluster::{FIELD_MANAGER, Live, ObjectId, rollout};
use crate::marks::REVISION;
use crate::reconcile::ownership::random_id;
use crate::reconcile::{ChangeSet, ClusterReconciler, Drift, Failure, ObjectDiff, Owner};
use crate::release::Operator;
use crate::syntax::json::{Lookup, set};

const ON_CONFIG_MAP: [&str; 3] = ["metadata", "annotations", REVISION];
pub const ON_PODS: [&str; 5] = ["spec", "template", "metadata", "annotations", REVISION];

/// The ConfigMap's revision, if nobody else has written the configuration file since we did. An edit that was undone by
/// hand leaves the right text, but a pod may have started in between.
pub fn untouched_revision<'a>(operator: &Operator, config_map: &'a Live) -> Option<&'a str> {
    let ours = config_map.applied_by(FIELD_MANAGER)?.field_set();
    ours.get("f:data")?.get(format!("f:{}", operator.config_file.as_ref()?.key))?;
    config_map.annotation(REVISION)
}

fn config_map<'a>(operator: &Operator, changes: &'a ChangeSet) -> Option<&'a ObjectDiff> {
    changes.object(&operator.config_map_id()?)
}

/// Whether writing this object restarts the controller.
pub fn restarts_controller(operator: &Operator, id: &ObjectId) -> bool {
    *id == operator.deployment_id() || operator.config_map_id().as_ref() == Some(id)
}

/// Whether the changes give the controller new pods. A new label or count of replicas does not.
pub fn replaces_pods(operator: &Operator, changes: &ChangeSet) -> bool {
    let Some(deployment) = changes.object(&operator.deployment_id()) else { return false };
    let was_edited = |live: &Arc<Live>| untouched_revision(operator, live).is_none();
    if config_map(operator, changes).is_some_and(|diff| diff.live().is_none_or(was_edited)) {
        return true;
    }
    let Some(live) = deployment.live().filter(|live| live.is_full()) else { return true };
    // The list of fields leaves out the provider's own annotations, and one of those stands for the configuration.
    let (live, annotations) = (live.json(), ["spec", "template", "metadata", "annotations"]);
    let mut declared = deployment.desired().manifest().entries(&annotations);
    matches!(deployment.drift(), Some(Drift::NeedsRestart))
        || declared.any(|(key, value)| live.at(&annotations).get(key) != Some(value))
        || deployment.fields().iter().any(|field| field.path.starts_with(&["spec", "template"]))
}

/// Adds the drift that only a controller has: pods that may run another configuration, that are not ready, or
/// whose resource is being replaced.
pub fn with_controller_drift(operator: &Operator, owner: &Owner, changes: &ChangeSet) -> ChangeSet {
    let (config_map_id, deployment_id) = (operator.config_map_id(), operator.deployment_id());
    let revision = config_map(operator, changes).and_then(|diff| untouched_revision(operator, diff.live()?));
    changes.with_objects(changes.objects().iter().map(|diff| match diff.live() {
        Some(live) if live.id == deployment_id && owner.replaces(live) => diff.with_drift(Some(Drift::NeedsRestart)),
        _ if diff.drift().is_some() => diff.clone(),
        Some(live) if Some(&live.id) == config_map_id.as_ref() && revision.is_none() && !diff.is_partly_ignored() => {
            diff.with_drift(Some(Drift::Outdated))
        }
        Some(live) if live.id == deployment_id => {
            let deployment = live.json();
            diff.with_drift(match revision {
                Some(revision) if deployment.at(&ON_PODS) != revision => Some(Drift::NeedsRestart),
                _ => rollout::unfinished(&deployment).map(Drift::NotReady),
            })
        }
        _ => diff.clone(),
    }))
}

/// The revision to write, which is new if the pods must restart, and the changes with the writes that this takes.
pub async fn choose_revision(
    on: &ClusterReconciler<'_>,
    operator: &Operator,
    changes: &ChangeSet,
) -> Result<(String, ChangeSet), Failure> {
    let deployment_id = operator.deployment_id();
    // A pod that crashes for a cause since mended would wait out a back-off of minutes, so it is restarted.
    let is_stuck = match changes.object(&deployment_id).and_then(ObjectDiff::drift) {
        Some(Drift::NotReady(_)) => {
            let progress = rollout::progress(on.cluster, &deployment_id).await;
            progress.map_err(|error| on.failed(&deployment_id, error))?.is_stuck()
        }
        _ => false,
    };
    let is_replaced =
        changes.object(&deployment_id).and_then(ObjectDiff::live).is_some_and(|live| on.owner.replaces(live));
    if !is_stuck
        && !is_replaced
        && let Some(revision) = current_revision(operator, changes)
    {
        return Ok((revision, changes.clone()));
    }
    let restarting = changes.objects().iter().map(|diff| {
        let must_write = restarts_controller(operator, diff.id()) && !diff.needs_write();
        if must_write { diff.with_drift(Some(Drift::NeedsRestart)) } else { diff.clone() }
    });
    Ok((random_id(), changes.with_objects(restarting)))
}

/// The revision in use, if the change leaves the configuration file as the pods loaded it.
fn current_revision(operator: &Operator, changes: &ChangeSet) -> Option<String> {
    let Some(file) = &operator.config_file else {
        let deployment = changes.object(&operator.deployment_id())?.live()?.json();
        return deployment.at(&ON_PODS).as_str().map(str::to_owned);
    };
    let diff = config_map(operator, changes)?;
    let (live, path) = (diff.live()?, ["data", &file.key]);
    let keeps_its_text = diff.drift().is_none() || live.json().at(&path) == diff.desired().manifest().at(&path);
    untouched_revision(operator, live).filter(|_| keeps_its_text).map(str::to_owned)
}

/// Puts the revision into the body of the ConfigMap or the Deployment, and leaves any other object as it is.
pub fn set_revision(operator: &Operator, id: &ObjectId, body: &mut Json, revision: &str) {
    if *id == operator.deployment_id() {
        set(body, &ON_PODS, revision);
    } else if restarts_controller(operator, id) {
        set(body, &ON_CONFIG_MAP, revision);
    }
}
