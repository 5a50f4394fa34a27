//! The form in which Terraform stores state.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::{Error, each_entry, each_item, number, sequence, types};
use crate::plugin::{Type, Value};

const DEEPEST: usize = 160;

/// A number that a float would round is kept as a string, or state would differ from its configuration for ever.
pub fn parse(bytes: &[u8]) -> Result<Json, Error> {
    exact(serde_json::from_slice(bytes).map_err(|_| Error::Malformed)?, DEEPEST)
}

/// An attribute that is absent is null, and one that the type lacks is dropped.
pub fn decode(json: &Json, of: &Type) -> Result<Value, Error> {
    match (json, of) {
        (Json::Null, _) => Ok(Value::Null),
        (Json::Bool(flag), Type::Bool) => Ok(Value::Bool(*flag)),
        (Json::String(text), Type::String) => Ok(Value::String(text.clone())),
        (Json::String(text), Type::Number) => number(text),
        (Json::Number(number), Type::Number) => Ok(Value::Number(decimal(number))),
        (Json::Object(_), Type::Dynamic) => {
            let actual = types::from_json(&json["type"]).ok_or(Error::Malformed)?;
            let value = decode(&json["value"], &actual)?;
            Ok(Value::Dynamic(actual, Box::new(value)))
        }
        (Json::Array(items), _) => Ok(sequence(of, each_item(of, items, decode)?)),
        (Json::Object(entries), _) => {
            each_entry(of, entries.iter().map(|(key, value)| (key.as_str(), value)), &Json::Null, decode)
                .map(Value::Map)
        }
        _ => Err(Error::Mismatch(of.clone())),
    }
}

fn exact(raw: &RawValue, depth: usize) -> Result<Json, Error> {
    let depth = depth.checked_sub(1).ok_or(Error::Malformed)?;
    match raw.get().bytes().next() {
        Some(b'[') => read::<Vec<_>>(raw)?.into_iter().map(|item| exact(item, depth)).collect(),
        Some(b'{') => {
            let entries = read::<BTreeMap<String, _>>(raw)?;
            entries.into_iter().map(|(key, value)| Ok((key, exact(value, depth)?))).collect()
        }
        Some(b'-' | b'0'..=b'9') => {
            let number = read(raw).ok().filter(|number| decimal(number) == raw.get());
            Ok(number.map_or_else(|| raw.get().into(), Json::Number))
        }
        _ => read(raw),
    }
}

fn read<'a, T: Deserialize<'a>>(raw: &'a RawValue) -> Result<T, Error> {
    serde_json::from_str(raw.get()).map_err(|_| Error::Malformed)
}

/// Never with an exponent, as core writes it.
fn decimal(number: &serde_json::Number) -> String {
    number.as_f64().filter(|_| number.is_f64()).map_or_else(|| number.to_string(), |float| float.to_string())
}
