//! One difference between a live object and a desired one.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::cluster::{ObjectId, fields};
use crate::kinds::{self, Defaults};
use crate::syntax::json::Lookup;
use crate::syntax::names::LAST_APPLIED;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    Field(String),
    /// A list's item that has no key, by position.
    Index(usize),
    /// A list's item, by its key fields, or by its value in a list that is a set.
    Item(Json),
}

/// A place in an object, such as `spec.template.spec.containers[manager].image`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct FieldPath(pub Vec<Step>);

/// An entry of `managedFields`, as the last to write a field.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Writer {
    pub manager: String,
    /// When that manager last changed any field of the object, in RFC 3339.
    pub time: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldChange {
    pub path: FieldPath,
    /// `None` where the live object lacks the field. A Secret's values are replaced by [`FieldChange::HIDDEN`].
    pub live: Option<Json>,
    /// `None` where the desired object lacks the field.
    pub desired: Option<Json>,
    /// `None` for a field that the API server filled in, or that is absent from a map that nobody holds whole.
    pub writer: Option<Writer>,
    /// The declared field, at or above `path`, that is missing from our entry of `managedFields`. A field leaves that
    /// entry when someone else changes or removes it.
    pub lost: Option<FieldPath>,
}

impl Step {
    /// The step that a key of a field set stands for. The key `.` stands for none.
    pub fn parse(key: &str) -> Option<Self> {
        key.strip_prefix("f:")
            .map(|name| Self::Field(name.to_owned()))
            .or_else(|| fields::item_key(key).map(Self::Item))
    }

    /// The field's name, the item's first key or its position.
    pub fn label(&self) -> String {
        match self {
            Self::Field(name) => name.clone(),
            Self::Item(key) => {
                let first = key.entries(&[]).next().map_or(key, |(_, value)| value);
                first.as_str().map_or_else(|| first.to_string(), str::to_owned)
            }
            Self::Index(index) => index.to_string(),
        }
    }

    /// The value that this step leads to.
    pub fn within<'a>(&self, json: &'a Json) -> Option<&'a Json> {
        match self {
            Self::Field(name) => json.get(name),
            _ => json.get(self.position_in(json)?),
        }
    }

    fn position_in(&self, list: &Json) -> Option<usize> {
        match self {
            Self::Field(_) => None,
            Self::Item(key) => list.items(&[]).position(|item| fields::is_item(key, item)),
            Self::Index(index) => list.get(index).map(|_| *index),
        }
    }

    /// The part of a field set that is below this step.
    pub(super) fn below<'a>(&self, set: &'a Json) -> Option<&'a Json> {
        match self {
            Self::Field(name) => set.get(format!("f:{name}")),
            Self::Item(key) => set.get(format!("k:{key}")).or_else(|| {
                let keyed = set.entries(&[]).filter_map(|(step, below)| Some((fields::item_key(step)?, below)));
                let matching = keyed.filter(|(held, _)| fields::is_item(held, key));
                matching.max_by_key(|(held, _)| held == key).map(|(_, below)| below)
            }),
            Self::Index(_) => None,
        }
    }
}

impl FieldPath {
    /// The path through these fields, with no list on the way.
    pub fn of(fields: &[&str]) -> Self {
        Self(fields.iter().map(|name| Step::Field((*name).to_owned())).collect())
    }

    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|step| match step {
            Step::Field(name) => Some(name.as_str()),
            Step::Item(_) | Step::Index(_) => None,
        })
    }

    /// The fields along the path, without the items between them.
    pub fn names(&self) -> Vec<&str> {
        self.fields().collect()
    }

    pub fn starts_with(&self, fields: &[&str]) -> bool {
        self.fields().take(fields.len()).eq(fields.iter().copied())
    }

    pub fn ends_in_item(&self) -> bool {
        matches!(self.0.last(), Some(Step::Item(_)))
    }

    /// What users call this field of the object, such as `quota h100 nvidia.com/gpu`, or else the path itself.
    pub fn name_in(&self, id: &ObjectId) -> String {
        let labels: Vec<_> = self.0.iter().map(Step::label).collect();
        (kinds::of(id).field_name)(&labels).unwrap_or_else(|| self.to_string())
    }

    pub fn join(&self, step: Step) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }

    /// The value at this path.
    pub fn within<'a>(&self, json: &'a Json) -> Option<&'a Json> {
        self.0.iter().try_fold(json, |json, step| step.within(json))
    }

    /// Sets the value at this path, or removes it. Nothing is set inside an item that is not there.
    pub fn put(&self, json: &mut Json, value: Option<Json>) {
        let is_reachable =
            |end: usize| matches!(self.0.get(end - 1), Some(Step::Field(_))) || self.first(end).within(json).is_some();
        if (1..self.0.len()).all(is_reachable) && (value.is_some() || self.within(json).is_some()) {
            put(&self.0, json, value);
        }
    }

    /// Removes the empty maps and lists along this path, innermost first, but for those that `model` has.
    pub fn drop_empty(&self, json: &mut Json, model: &Json) {
        for path in (1..=self.0.len()).rev().map(|end| self.first(end)) {
            let is_empty = path.within(json).is_some_and(|value| *value == json!({}) || *value == json!([]));
            if is_empty && path.within(model).is_none() {
                path.put(json, None);
            }
        }
    }

    pub fn first(&self, steps: usize) -> Self {
        Self(self.0.iter().take(steps).cloned().collect())
    }

    /// The part of a field set that is below this path.
    pub fn part_of<'a>(&self, set: &'a Json) -> Option<&'a Json> {
        self.0.iter().try_fold(set, |set, step| step.below(set))
    }

    /// Whether a field set holds this very field or item, and not only something inside it.
    pub fn is_member_of(&self, set: &Json) -> bool {
        self.part_of(set).is_some_and(|part| part.get(".").is_some() || part.entries(&[]).next().is_none())
    }

    /// How many steps of this path a field set spells out, if it holds the path or something whole above it.
    /// `renamed` pairs the names of a field under `spec`, for a set that was written at another API version.
    pub fn depth_in(&self, set: &Json, renamed: &[[&str; 2]]) -> Option<usize> {
        let mut set = set;
        for (depth, step) in self.0.iter().enumerate() {
            if depth > 0 && set.entries(&[]).next().is_none() {
                return Some(depth);
            }
            let Some(below) = step.below(set) else {
                let names = renamed.iter().find(|names| names.iter().any(|name| self.starts_with(&["spec", name])))?;
                return (depth == 1 && names.iter().any(|name| set.get(format!("f:{name}")).is_some())).then_some(2);
            };
            set = below;
        }
        Some(self.0.len())
    }
}

fn put(steps: &[Step], json: &mut Json, value: Option<Json>) {
    let Some((step, rest)) = steps.split_first() else { return *json = value.unwrap_or_default() };
    if json.is_null() {
        *json = if matches!(step, Step::Field(_)) { json!({}) } else { json!([]) };
    }
    let (is_removal, position) = (rest.is_empty() && value.is_none(), step.position_in(json));
    match (step, json, position) {
        (Step::Field(name), Json::Object(entries), _) if is_removal => drop(entries.remove(name)),
        (Step::Field(name), Json::Object(entries), _) => put(rest, entries.entry(name).or_insert(Json::Null), value),
        (_, Json::Array(items), Some(position)) if is_removal => drop(items.remove(position)),
        (_, Json::Array(items), Some(position)) => {
            if let Some(item) = items.get_mut(position) {
                put(rest, item, value);
            }
        }
        (Step::Item(_), Json::Array(items), None) => items.extend(value),
        _ => {}
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, step)| match step {
            Step::Field(name) if position == 0 => f.write_str(name),
            Step::Field(name) => write!(f, ".{name}"),
            Step::Item(_) | Step::Index(_) => write!(f, "[{}]", step.label()),
        })
    }
}

impl FieldChange {
    pub const HIDDEN: &str = "(sensitive value)";

    /// The field manager that last wrote the field.
    pub fn manager(&self) -> Option<&str> {
        self.writer.as_ref().map(|writer| writer.manager.as_str())
    }

    /// The same change without its values, if they are a Secret's.
    pub fn masked(mut self, id: &ObjectId) -> Self {
        let holds_data =
            self.path.starts_with(&["data"]) || self.path.starts_with(&["metadata", "annotations", LAST_APPLIED]);
        if id.is("", "Secret") && holds_data {
            self.live.iter_mut().chain(&mut self.desired).for_each(|value| *value = Self::HIDDEN.into());
        }
        self
    }

    /// Whether the field is undeclared and the API server would fill it in again, so that an apply changes nothing.
    pub fn is_default(&self, defaults: Defaults) -> bool {
        self.desired.is_none() && self.live.as_ref().is_some_and(|live| defaults.has(&self.path.names(), live))
    }
}
