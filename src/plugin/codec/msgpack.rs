//! The form in which values travel.

use rmpv::Value as Packed;

use super::{Error, each_entry, each_item, number, sequence, types};
use crate::plugin::{Type, Value};

/// Keeps the reader's recursion well within a thread's stack.
const DEEPEST: usize = 256;

pub fn decode(mut bytes: &[u8], of: &Type) -> Result<Value, Error> {
    unpack(&rmpv::decode::read_value_with_max_depth(&mut bytes, DEEPEST).map_err(|_| Error::Malformed)?, of)
}

pub fn encode(value: &Value, of: &Type) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, &pack(value, of)?).map_err(|_| Error::Malformed)?;
    Ok(bytes)
}

fn unpack(packed: &Packed, of: &Type) -> Result<Value, Error> {
    let text = || packed.as_str().ok_or(Error::Malformed);
    match (packed, of) {
        (Packed::Nil, _) => Ok(Value::Null),
        // An extension may refine the unknown, which is safe to ignore.
        (Packed::Ext(..), _) => Ok(Value::Unknown),
        (Packed::Boolean(flag), Type::Bool) => Ok(Value::Bool(*flag)),
        (Packed::String(_), Type::String) => Ok(Value::String(text()?.to_owned())),
        (Packed::String(_), Type::Number) => number(text()?),
        (Packed::Integer(integer), Type::Number) => Ok(Value::Number(integer.to_string())),
        (Packed::F32(float), Type::Number) => Ok(Value::Number(f64::from(*float).to_string())),
        (Packed::F64(float), Type::Number) => Ok(Value::Number(float.to_string())),
        (Packed::Array(pair), Type::Dynamic) => {
            let [Packed::Binary(actual), value] = pair.as_slice() else { return Err(Error::Malformed) };
            let actual = types::from_json(&serde_json::from_slice(actual).map_err(|_| Error::Malformed)?)
                .ok_or(Error::Malformed)?;
            let value = unpack(value, &actual)?;
            Ok(Value::Dynamic(actual, Box::new(value)))
        }
        (Packed::Array(items), _) => Ok(sequence(of, each_item(of, items, unpack)?)),
        (Packed::Map(entries), _) => {
            let entries: Option<Vec<_>> = entries.iter().map(|(key, value)| Some((key.as_str()?, value))).collect();
            each_entry(of, entries.ok_or(Error::Malformed)?, &Packed::Nil, unpack).map(Value::Map)
        }
        _ => Err(Error::Mismatch(of.clone())),
    }
}

fn pack(value: &Value, of: &Type) -> Result<Packed, Error> {
    match (value, of) {
        (Value::Null, _) => Ok(Packed::Nil),
        (Value::Unknown, _) => Ok(Packed::Ext(0, vec![0])),
        (Value::Bool(flag), Type::Bool) => Ok(Packed::Boolean(*flag)),
        (Value::String(text), Type::String) => Ok(text.as_str().into()),
        (Value::Number(text), Type::Number) => Ok(match (text.parse::<i64>(), text.as_str()) {
            (Ok(integer), _) => integer.into(),
            (_, "inf") => f64::INFINITY.into(),
            (_, "-inf") => f64::NEG_INFINITY.into(),
            // Core compares fractions by their decimal text, so text is the form that always comes back equal.
            (_, text) => text.into(),
        }),
        (Value::Dynamic(actual, value), Type::Dynamic) => {
            Ok(Packed::Array(vec![Packed::Binary(types::to_bytes(actual)), pack(value, actual)?]))
        }
        (Value::List(items), _) => each_item(of, items, pack).map(Packed::Array),
        (Value::Map(entries), _) => {
            let entries = each_entry(of, entries.iter().map(|(key, value)| (key.as_str(), value)), &Value::Null, pack)?;
            Ok(Packed::Map(entries.into_iter().map(|(key, value)| (key.into(), value)).collect()))
        }
        _ => Err(Error::Mismatch(of.clone())),
    }
}
