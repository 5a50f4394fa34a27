//! Values and types as bytes: msgpack on the wire, JSON in stored state.

pub mod json;
pub mod msgpack;
pub mod types;

use std::collections::BTreeMap;

use super::{Type, Value};

/// It shows no value, which may be a credential.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is not well formed, or is nested too deeply")]
    Malformed,
    #[error("a value is not of the type {}", types::to_json(.0))]
    Mismatch(Type),
    #[error("`{0}`: {1}")]
    Within(String, Box<Error>),
}

/// Converts the elements of a list, a set or a tuple, each by its own type.
fn each_item<I, O>(of: &Type, items: &[I], convert: impl Fn(&I, &Type) -> Result<O, Error>) -> Result<Vec<O>, Error> {
    match of {
        Type::List(element) | Type::Set(element) => items.iter().map(|item| convert(item, element)).collect(),
        Type::Tuple(types) if types.len() == items.len() => {
            items.iter().zip(types).map(|(item, element)| convert(item, element)).collect()
        }
        _ => Err(Error::Mismatch(of.clone())),
    }
}

/// Converts the entries of a map, or every attribute of an object: one that is absent is taken to be `null`.
fn each_entry<'a, I: 'a, O>(
    of: &'a Type,
    entries: impl IntoIterator<Item = (&'a str, &'a I)>,
    null: &'a I,
    convert: impl Fn(&I, &Type) -> Result<O, Error>,
) -> Result<BTreeMap<String, O>, Error> {
    let entry = |key: &str, value, of| match convert(value, of) {
        Ok(value) => Ok((key.to_owned(), value)),
        Err(cause) => Err(Error::Within(key.to_owned(), Box::new(cause))),
    };
    match of {
        Type::Map(element) => entries.into_iter().map(|(key, value)| entry(key, value, element)).collect(),
        Type::Object(attributes) => {
            let given: BTreeMap<_, _> = entries.into_iter().collect();
            attributes.iter().map(|(name, of)| entry(name, given.get(name.as_str()).unwrap_or(&null), of)).collect()
        }
        _ => Err(Error::Mismatch(of.clone())),
    }
}

/// Core sends a set in an order of its own, which must not look like a change.
fn sequence(of: &Type, mut items: Vec<Value>) -> Value {
    if matches!(of, Type::Set(_)) {
        items.sort();
    }
    Value::List(items)
}

/// Core writes as text the numbers that fit neither an integer nor a float.
fn number(text: &str) -> Result<Value, Error> {
    text.parse::<f64>().map(|_| Value::Number(text.to_owned())).map_err(|_| Error::Mismatch(Type::Number))
}

#[cfg(test)]
mod tests;
