//! From one resource's changes on a cluster, to edits of the model.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value as Json, json};

use crate::cluster::{Live, ObjectId};
use crate::kueue::lifecycle::GROUP;
use crate::kueue::worker_role;
use crate::operator::{placed, running};
use crate::reconcile::observe::diff::FieldPath;
use crate::reconcile::{Action, ChangeSet, ObjectDiff, Options};
use crate::release::Operator;
use crate::scheduler::settings::KueueSettings;
use crate::scheduler::setup::Edit;
use crate::syntax::json::{Lookup, set};

pub type Edits = BTreeMap<ObjectId, Edit>;

/// `operator` is the one that the resource installs.
pub fn of(changes: &ChangeSet, operator: Option<&Operator>, options: &Options) -> Edits {
    let operator = operator.map(|operator| placed(operator, changes));
    let operator = operator.as_ref();
    let edits = changes.changes().filter_map(|change| {
        let after = match (change.action, change.diff) {
            (Action::Abandon, _) => return None,
            (_, None) => None,
            (_, Some(diff)) if change.id.is_crd() => Some(json!(diff.id().name)),
            (_, Some(diff)) if change.id.is_namespace() => Some(namespace_after(diff, options)),
            (_, Some(diff)) if change.id.group == GROUP || change.id.is("", "LimitRange") => Some(object_after(diff)),
            _ => return None,
        };
        Some((change.id.clone(), Edit::of(change.id, after.as_ref())?))
    });
    // An install's own Namespace and Secrets have no bearing on anybody's jobs.
    let mut edits: Edits = edits.filter(|(id, _)| operator.is_none() || id.is_crd()).collect();
    edits.extend(operator.and_then(|operator| Some((operator.deployment_id(), controller(changes, operator)?))));
    edits
}

/// Whether the changes make the manager's account, as on a worker that has never been connected.
pub fn connects_anew(changes: &ChangeSet) -> bool {
    let mut created = changes.changes().filter(|change| change.action == Action::Create);
    created.any(|change| change.id.is("", "ServiceAccount") && change.id.name == worker_role::NAME)
}

/// An apply leaves alone the status, and the undeclared fields that are not drift, such as a `stopPolicy` set by hand.
fn object_after(diff: &ObjectDiff) -> Json {
    let mut after = diff.with_ignored_fields();
    let Some(live) = diff.live().filter(|_| diff.action() == Some(Action::Update)).map(|live| live.json()) else {
        return after;
    };
    let fields = diff.fields();
    for (key, value) in live.entries(&["spec"]) {
        if after.at(&["spec", key]).is_null() && !fields.iter().any(|field| field.path.starts_with(&["spec", key])) {
            set(&mut after, &["spec", key], value.clone());
        }
    }
    for path in [&["status"][..], &["metadata", "uid"]] {
        set(&mut after, path, live.at(path).clone());
    }
    after
}

/// A Namespace keeps the labels that this resource did not write.
fn namespace_after(diff: &ObjectDiff, options: &Options) -> Json {
    let others = |live: &Arc<Live>| {
        let ours = live.applied_by(&options.namespace_manager()).map(|owner| owner.field_set()).unwrap_or_default();
        let mut labels = live.metadata.labels.clone();
        labels.retain(|key, _| !FieldPath::of(&["metadata", "labels", key]).is_member_of(&ours));
        labels
    };
    let mut after = json!({"metadata": {"labels": diff.live().map(others).unwrap_or_default()}});
    json_patch::merge(&mut after, diff.desired().manifest());
    after
}

fn controller(changes: &ChangeSet, operator: &Operator) -> Option<Edit> {
    let deployment = operator.deployment_id();
    if changes.to_prune().iter().any(|live| live.id == deployment) {
        let jobs = operator.job_kinds().collect();
        let uninstalled = Edit::Uninstalled { operator: operator.to_string(), jobs };
        return Some(if operator.is_kueue() { Edit::Kueue(None) } else { uninstalled });
    }
    let (deployment, config_map) = (changes.object(&deployment)?, changes.object(&operator.config_map_id()?)?);
    if !operator.is_kueue() || !(deployment.needs_write() || config_map.needs_write()) {
        return None;
    }
    let version = operator.version_in(deployment.desired().manifest());
    let configuration = running::configuration_in(operator, config_map.desired().manifest())?;
    let configuration = running::with_gate_flag(deployment.desired().manifest(), configuration);
    let settings = KueueSettings::read(version, &operator.namespace, &configuration);
    Some(Edit::Kueue(Some(settings.into())))
}
