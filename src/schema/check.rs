//! Checks a value against its schema, and converts it as Terraform would have.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::{Attribute, Input, Presence, Schema, Shape};
use crate::diagnostic::{Diagnostic, Diagnostics, Path};
use crate::plugin::Value;
use crate::syntax::suggest;

/// The longest text that a message repeats.
const LONGEST_QUOTE: usize = 80;
/// Above this, a float no longer tells neighbouring whole numbers apart.
const EXACT_FLOATS: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

impl Schema {
    /// Checks a configuration, a planned state or a state. Attributes that only the provider sets are passed over.
    pub fn check(&self, value: &Value) -> Result<Input, Diagnostics> {
        let mut checker = Checker::default();
        let root = Place { path: Path::default(), sensitive: false };
        let json = match value.plain() {
            Value::Map(entries) => checker.object(&self.attributes, entries, &root),
            Value::Null => checker.object(&self.attributes, &BTreeMap::new(), &root),
            _ => {
                checker.unknown.push(root.path);
                Json::Object(serde_json::Map::new())
            }
        };
        if checker.problems.is_empty() {
            Ok(Input { json, unknown: checker.unknown })
        } else {
            Err(self.conceal(value, checker.problems))
        }
    }
}

struct Place {
    path: Path,
    sensitive: bool,
}

impl Place {
    fn within(&self, path: Path) -> Self {
        Self { path, sensitive: self.sensitive }
    }

    /// Text that stands where the user's value does in a message.
    fn quote(&self, text: &str) -> String {
        if self.sensitive || text.len() > LONGEST_QUOTE { "the value given".to_owned() } else { format!("{text:?}") }
    }
}

#[derive(Default)]
struct Checker {
    problems: Diagnostics,
    unknown: Vec<Path>,
}

impl Checker {
    /// Nothing for a value that is null, unknown or wrong.
    fn value(&mut self, shape: &Shape, value: &Value, place: &Place) -> Option<Json> {
        let problem = match (shape, value.plain()) {
            (_, Value::Null) => return None,
            (_, Value::Unknown) => {
                self.unknown.push(place.path.clone());
                return None;
            }
            (Shape::Object(attributes), Value::Map(entries)) => return Some(self.object(attributes, entries, place)),
            (Shape::Map(element), Value::Map(entries)) => return Some(self.map(element, entries, place)),
            (Shape::List(element), Value::List(items)) => return self.list(element, items, place),
            (Shape::Set(element), Value::List(items)) => return self.set(element, items, place),
            (_, value) => match scalar(shape, value, place) {
                Ok(json) => return Some(json),
                Err(problem) => problem,
            },
        };
        self.report("Invalid attribute value", format!("`{}` {problem}", place.path), &place.path);
        None
    }

    fn object(&mut self, attributes: &[Attribute], entries: &BTreeMap<String, Value>, place: &Place) -> Json {
        let settable = || attributes.iter().filter(|attribute| attribute.presence != Presence::Computed);
        let names = || settable().map(|attribute| attribute.name);
        let mut misspelt = Vec::new();
        for key in entries.keys().filter(|key| attributes.iter().all(|attribute| attribute.name != *key)) {
            let path = place.path.attribute(key);
            let detail = format!("`{path}` is not an attribute.{}", suggest::hint(key, names()));
            self.report("Unsupported attribute", detail, &path);
            misspelt.extend(suggest::nearest(key, names()));
        }
        let mut json = serde_json::Map::new();
        for attribute in settable() {
            let path = place.path.attribute(attribute.name);
            let value = entries.get(attribute.name).unwrap_or(&Value::Null);
            if value.is_null() && attribute.presence == Presence::Required && !misspelt.contains(&attribute.name) {
                let detail = format!("`{path}` is required. Set it to {}.", expected(&attribute.shape));
                self.report("Missing required attribute", detail, &path);
            }
            let place = Place { path, sensitive: place.sensitive || attribute.sensitive };
            json.extend(self.value(&attribute.shape, value, &place).map(|value| (attribute.name.to_owned(), value)));
        }
        Json::Object(json)
    }

    fn map(&mut self, element: &Shape, entries: &BTreeMap<String, Value>, place: &Place) -> Json {
        let entry = |(key, value): (&String, &Value)| {
            Some((key.clone(), self.value(element, value, &place.within(place.path.key(key)))?))
        };
        Json::Object(entries.iter().filter_map(entry).collect())
    }

    fn list(&mut self, element: &Shape, items: &[Value], place: &Place) -> Option<Json> {
        let unknown_before = self.unknown.len();
        let checked = self.elements(element, items, |index| place.within(place.path.index(index)));
        if items.iter().any(|item| *item.plain() == Value::Unknown) {
            return self.wholly_unknown(unknown_before, place);
        }
        Some(Json::Array(checked))
    }

    /// A set's elements have no position, so they are reported at the set.
    fn set(&mut self, element: &Shape, items: &[Value], place: &Place) -> Option<Json> {
        let unknown_before = self.unknown.len();
        let mut checked = self.elements(element, items, |_| place.within(place.path.clone()));
        if self.unknown.len() > unknown_before {
            return self.wholly_unknown(unknown_before, place);
        }
        checked.sort_by_cached_key(|item| (item.as_i64(), item.as_str().map_or_else(|| item.to_string(), Into::into)));
        checked.dedup();
        Some(Json::Array(checked))
    }

    fn elements(&mut self, element: &Shape, items: &[Value], place: impl Fn(usize) -> Place) -> Vec<Json> {
        let mut checked = Vec::new();
        for (index, item) in items.iter().enumerate() {
            let place = place(index);
            if item.is_null() {
                let detail = format!("`{}`: an element must not be null. Leave it out.", place.path);
                self.report("Invalid attribute value", detail, &place.path);
            }
            checked.extend(self.value(element, item, &place));
        }
        checked
    }

    /// Replaces the unknown places found inside a collection with the collection's own.
    fn wholly_unknown(&mut self, unknown_before: usize, place: &Place) -> Option<Json> {
        self.unknown.truncate(unknown_before);
        self.unknown.push(place.path.clone());
        None
    }

    fn report(&mut self, summary: &str, detail: String, path: &Path) {
        self.problems.push(Diagnostic::error(summary, detail).at(path.clone()));
    }
}

/// The error continues a sentence that starts with the attribute's path.
fn scalar(shape: &Shape, value: &Value, place: &Place) -> Result<Json, String> {
    let instead = |found: &str| format!("must be {}, not {found}.", expected(shape));
    let (text, noun) = match value {
        Value::String(text) => (text.as_str(), "a string"),
        Value::Number(text) => (text.as_str(), "a number"),
        Value::Bool(flag) => (if *flag { "true" } else { "false" }, "a bool"),
        Value::List(_) => return Err(instead("a list")),
        _ => return Err(instead("an object")),
    };
    match (shape, value) {
        (Shape::String, _) => Ok(text.into()),
        (Shape::Formatted(format), _) => match format(text) {
            Ok(()) => Ok(text.into()),
            // A format's own words quote the value.
            Err(_) if place.sensitive => Err("is not in the form that the reference describes.".to_owned()),
            Err(cause) => Err(format!("is not valid: {cause}")),
        },
        (Shape::OneOf(choices), _) if choices.contains(&text) => Ok(text.into()),
        (Shape::OneOf(choices), _) => {
            let nearest = suggest::nearest(text, choices.iter().copied()).filter(|_| !place.sensitive);
            let hint = nearest.map(|choice| format!(" Did you mean {choice:?}?")).unwrap_or_default();
            Err(instead(&place.quote(text)) + &hint)
        }
        (Shape::Bool, Value::Bool(_) | Value::String(_)) => match text {
            "true" | "1" => Ok(true.into()),
            "false" | "0" => Ok(false.into()),
            _ => Err(instead(&place.quote(text))),
        },
        (Shape::Integer(least, most), Value::Number(_) | Value::String(_)) => whole_number(text)
            .filter(|number| (least..=most).contains(&number))
            .map(Json::from)
            .ok_or_else(|| instead(&place.quote(text))),
        _ => Err(instead(noun)),
    }
}

/// Terraform reads `"8.0"` and `"1e3"` as numbers too.
fn whole_number(text: &str) -> Option<i64> {
    let digits = text.split_once('.').filter(|(_, fraction)| fraction.bytes().all(|digit| digit == b'0'));
    digits.map_or(text, |(whole, _)| whole).parse().ok().or_else(|| {
        let float: f64 = text.parse().ok().filter(|_| text.contains(['e', 'E']))?;
        (float.fract() == 0.0 && float.abs() < EXACT_FLOATS).then_some(float as i64)
    })
}

fn expected(shape: &Shape) -> String {
    match shape {
        Shape::Bool => "true or false".to_owned(),
        Shape::Integer(i64::MIN, i64::MAX) => "a whole number".to_owned(),
        Shape::Integer(least, i64::MAX) => format!("a whole number of at least {least}"),
        Shape::Integer(least, most) => format!("a whole number from {least} to {most}"),
        Shape::String | Shape::Formatted(_) => "a string".to_owned(),
        Shape::OneOf(choices) => {
            format!("one of {}", choices.iter().map(|choice| format!("{choice:?}")).collect::<Vec<_>>().join(", "))
        }
        Shape::List(_) | Shape::Set(_) => "a list, as in `[...]`".to_owned(),
        Shape::Map(_) => "a map, as in `{ key = ... }`".to_owned(),
        Shape::Object(_) => "an object, as in `{ ... }`".to_owned(),
    }
}

#[cfg(test)]
mod tests;
