//! Keeps Terraform from quoting source text that may hold a credential.

use super::{Attribute, Schema, Shape};
use crate::diagnostic::{Diagnostic, Diagnostics, Step};
use crate::plugin::Value;
use crate::syntax::suggest;

impl Schema {
    /// Terraform prints the whole expression that a diagnostic points at, with any token that is written in it. So
    /// a diagnostic about an attribute that holds something sensitive points at the block; its text has the path.
    pub fn conceal(&self, config: &Value, diagnostics: Diagnostics) -> Diagnostics {
        let exposes = |found: &Diagnostic| match found.path.as_ref().and_then(|path| path.steps().first()) {
            Some(Step::Attribute(name)) => entry_is_sensitive(&self.attributes, name, config.get(name)),
            _ => false,
        };
        diagnostics
            .into_iter()
            .map(|found| if exposes(&found) { Diagnostic { path: None, ..found } } else { found })
            .collect()
    }
}

/// A misspelt key counts as the attribute that was meant, and an unknown one as any of them.
fn entry_is_sensitive(attributes: &[Attribute], key: &str, value: &Value) -> bool {
    let name = suggest::nearest(key, attributes.iter().map(|attribute| attribute.name));
    let Some(attribute) = attributes.iter().find(|attribute| Some(attribute.name) == name) else {
        return has_sensitive(attributes);
    };
    let is_set = !matches!(value.plain(), Value::Null | Value::Unknown);
    is_set && (attribute.sensitive || holds_sensitive(&attribute.shape, value))
}

fn holds_sensitive(shape: &Shape, value: &Value) -> bool {
    match (shape, value.plain()) {
        (Shape::Object(attributes), Value::Map(entries)) => {
            entries.iter().any(|(key, value)| entry_is_sensitive(attributes, key, value))
        }
        (Shape::Map(element), Value::Map(entries)) => entries.values().any(|value| holds_sensitive(element, value)),
        (Shape::List(element) | Shape::Set(element), Value::List(items)) => {
            items.iter().any(|item| holds_sensitive(element, item))
        }
        (Shape::Object(attributes), Value::String(_)) => has_sensitive(attributes),
        _ => false,
    }
}

fn has_sensitive(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| attribute.sensitive)
}
