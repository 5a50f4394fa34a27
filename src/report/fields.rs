//! The fields that one write changes, without any value that may be a credential. Pure.

use serde::Serialize;
use serde_json::Value as Json;

use crate::cluster::ObjectId;
use crate::kinds::{self, Defaults};
use crate::kueue::lifecycle::GROUP;
use crate::operator::running::{configuration_in, meaning};
use crate::reconcile::observe::diff::{self, FieldChange, FieldPath};
use crate::reconcile::{Action, ObjectDiff, may_show};
use crate::release::Operator;

/// The fields below which an object describes pods.
const POD_TEMPLATES: [&str; 4] = ["template", "jobTemplate", "containers", "initContainers"];

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Field {
    pub path: String,
    pub from: Json,
    pub to: Json,
    /// A shorter name for people, such as `quota h100 nvidia.com/gpu`.
    #[serde(skip)]
    pub label: String,
}

/// Whether [`of`] can tell more from the full live object than from its metadata. A CRD's schema would drown the rest.
pub fn needs_live_body(diff: &ObjectDiff) -> bool {
    !diff.id().is_crd() && diff.live().is_some_and(|live| !live.is_full())
}

/// `operator` is the one that the resource installs. Of new objects, only Kueue's own have their fields listed.
pub fn of(diff: &ObjectDiff, operator: Option<&Operator>) -> Vec<Field> {
    let id = diff.id();
    let changes = match diff.action() {
        _ if id.is_crd() => Vec::new(),
        Some(Action::Create) if id.group == GROUP => {
            under(&["spec"], diff::values(&Json::Null, &diff.desired().manifest()["spec"]))
        }
        _ => {
            let live = diff.live().map(|live| live.json()).unwrap_or_default();
            diff::of_meaning(diff.fields(), &live, diff.desired().manifest(), kinds::of(id).defaults)
        }
    };
    let settings = operator.and_then(|operator| settings(diff, operator));
    let others = changes.iter().filter(|change| settings.is_none() || !change.path.starts_with(&["data"]));
    let others = others.map(|change| {
        let is_in_pod = operator.is_none() && change.path.fields().any(|name| POD_TEMPLATES.contains(&name));
        Field { label: change.path.name_in(id), ..shown(id, change, is_in_pod) }
    });
    let mut all: Vec<_> = others.collect();
    all.extend(settings.into_iter().flatten());
    all
}

/// A controller's configuration file is one string in its ConfigMap, so its settings are compared one by one.
fn settings(diff: &ObjectDiff, operator: &Operator) -> Option<Vec<Field>> {
    let file = operator.config_file.as_ref().filter(|_| operator.config_map_id().as_ref() == Some(diff.id()))?;
    let before = configuration_in(operator, &diff.live()?.json())?;
    let after = configuration_in(operator, diff.desired().manifest())?;
    let (old, new) = (meaning(operator, before.clone()), meaning(operator, after.clone()));
    let mut changes = diff::of_meaning(diff::values(&before, &after), &before, &after, Defaults::NONE);
    // A duration has several spellings.
    changes.retain(|change| change.path.within(&old).is_none_or(|value| change.path.within(&new) != Some(value)));
    let in_file = |change: &FieldChange| {
        let field = shown(diff.id(), change, false);
        Field { path: format!("data[{}].{}", file.key, field.path), ..field }
    };
    Some(changes.iter().map(in_file).collect())
}

fn under(parents: &[&str], changes: Vec<FieldChange>) -> Vec<FieldChange> {
    let moved = |change: FieldChange| FieldChange {
        path: FieldPath([FieldPath::of(parents).0, change.path.0].concat()),
        ..change
    };
    changes.into_iter().map(moved).collect()
}

fn shown(id: &ObjectId, change: &FieldChange, is_in_pod: bool) -> Field {
    let value = |value: &Option<Json>| match value {
        None => Json::Null,
        Some(value) if !is_in_pod && may_show(id, &change.path, value) => value.clone(),
        Some(_) => FieldChange::HIDDEN.into(),
    };
    let path = change.path.to_string();
    Field { label: path.clone(), path, from: value(&change.live), to: value(&change.desired) }
}
