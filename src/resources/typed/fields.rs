//! Between attributes, in snake case, and the API's fields, in camel case.

use serde_json::{Map, Value as Json};

use super::Typed;
use crate::diagnostic::{Path, Step};
use crate::schema::{Attribute, Shape};
use crate::syntax::json::{self, Lookup};

/// An attribute's value as the API's.
pub fn to_api(shape: &Shape, value: &Json) -> Json {
    convert(shape, value, &|name| (name.to_owned(), camel(name)))
}

/// The API's value as an attribute's, less the fields that the shape lacks.
pub fn from_api(shape: &Shape, value: &Json) -> Json {
    convert(shape, value, &|name| (camel(name), name.to_owned()))
}

/// `keys` gives the key to read and the key to write for an attribute.
fn convert(shape: &Shape, value: &Json, keys: &dyn Fn(&str) -> (String, String)) -> Json {
    match (shape, value) {
        (Shape::Object(attributes), Json::Object(entries)) => {
            let entry = |attribute: &Attribute| {
                let (from, to) = keys(attribute.name);
                let value = entries.get(&from).filter(|value| !is_omitted(&attribute.shape, value))?;
                Some((to, convert(&attribute.shape, value, keys)))
            };
            Json::Object(attributes.iter().filter_map(entry).collect())
        }
        (Shape::List(item) | Shape::Set(item), Json::Array(items)) => {
            items.iter().map(|value| convert(item, value, keys)).collect()
        }
        _ => value.clone(),
    }
}

/// Go drops these when it rewrites an object, which would then differ from what was applied.
fn is_omitted(shape: &Shape, value: &Json) -> bool {
    match value {
        Json::Null => true,
        Json::String(text) => text.is_empty(),
        Json::Array(items) => items.is_empty(),
        Json::Object(entries) => entries.is_empty() && matches!(shape, Shape::Map(_)),
        _ => false,
    }
}

fn camel(name: &str) -> String {
    let mut words = name.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |mut joined, word| {
        let mut letters = word.chars();
        joined.extend(letters.next().map(|initial| initial.to_ascii_uppercase()).into_iter().chain(letters));
        joined
    })
}

/// The API field, with dots between its steps, that a top-level attribute is copied to.
fn field_of<T: Typed>(attribute: &str) -> String {
    let listed = T::SOURCES.iter().find(|(_, source)| *source == attribute);
    listed.map_or_else(|| camel(attribute), |(field, _)| (*field).to_owned())
}

pub fn copy_to_spec<T: Typed>(attributes: &Json) -> Json {
    let mut spec = Json::Object(Map::new());
    for Attribute { name, shape, .. } in T::fields() {
        if !is_omitted(&shape, &attributes[name]) {
            let field = field_of::<T>(name);
            json::set(&mut spec, &field.split('.').collect::<Vec<_>>(), to_api(&shape, &attributes[name]));
        }
    }
    spec
}

pub fn copy_from_spec<T: Typed>(spec: &Json) -> Json {
    let copy = |Attribute { name, shape, .. }| {
        let value = spec.at(&field_of::<T>(name).split('.').collect::<Vec<_>>());
        (!is_omitted(&shape, value)).then(|| (name.to_owned(), from_api(&shape, value)))
    };
    Json::Object(T::fields().into_iter().filter_map(copy).collect())
}

/// The attributes that a field of the spec may come from.
pub fn sources<T: Typed>(schema: &Shape, steps: &[Step]) -> Vec<Path> {
    let listed = T::SOURCES.iter().filter_map(|(field, attribute)| {
        let field: Vec<_> = field.split('.').map(|step| Step::Attribute(step.to_owned())).collect();
        Some(within(schema, attribute, steps.strip_prefix(field.as_slice())?))
    });
    let listed: Vec<_> = listed.collect();
    if listed.is_empty() { vec![follow(schema, Path::default(), steps)] } else { listed }
}

/// The place under a top-level attribute that API steps lead to.
pub fn within(schema: &Shape, attribute: &str, steps: &[Step]) -> Path {
    follow(schema, Path::default(), &[&[Step::Attribute(camel(attribute))], steps].concat())
}

/// Goes as far as the shape has the steps.
fn follow(shape: &Shape, path: Path, steps: &[Step]) -> Path {
    let Some((step, rest)) = steps.split_first() else { return path };
    match (shape, step) {
        (Shape::Object(attributes), Step::Attribute(field)) => {
            match attributes.iter().find(|attribute| camel(attribute.name) == *field) {
                Some(attribute) => follow(&attribute.shape, path.attribute(attribute.name), rest),
                None => path,
            }
        }
        (Shape::List(item), Step::Index(index)) => follow(item, path.index(*index), rest),
        (Shape::Map(entry), Step::Key(key)) => follow(entry, path.key(key), rest),
        _ => path,
    }
}
