//! Terraform's types and values.

use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Type {
    String,
    Number,
    Bool,
    Dynamic,
    List(Box<Type>),
    Set(Box<Type>),
    Map(Box<Type>),
    Object(BTreeMap<String, Type>),
    Tuple(Vec<Type>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    #[default]
    Null,
    Unknown,
    Bool(bool),
    /// Decimal text, so that no digit is lost. Equal numbers have equal text.
    Number(String),
    String(String),
    /// A list, a set or a tuple. A set is sorted, so that equal sets compare equal.
    List(Vec<Value>),
    /// A map or an object.
    Map(BTreeMap<String, Value>),
    /// A value in a `dynamic` place, with the type that it came with and must go back with.
    Dynamic(Type, Box<Value>),
}

impl Value {
    /// The value itself, without the type that a `dynamic` place adds.
    pub fn plain(&self) -> &Self {
        match self {
            Self::Dynamic(_, value) => value.plain(),
            value => value,
        }
    }

    /// An attribute or a map entry; null if there is none.
    pub fn get(&self, key: &str) -> &Self {
        self.as_map().and_then(|entries| entries.get(key)).unwrap_or(&Self::Null)
    }

    pub fn as_str(&self) -> Option<&str> {
        match self.plain() {
            Self::String(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_map(&self) -> Option<&BTreeMap<String, Self>> {
        match self.plain() {
            Self::Map(entries) => Some(entries),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.plain(), Self::Null)
    }

    /// Whether nothing in it is unknown, at any depth.
    pub fn is_known(&self) -> bool {
        match self.plain() {
            Self::Unknown => false,
            Self::List(items) => items.iter().all(Self::is_known),
            Self::Map(entries) => entries.values().all(Self::is_known),
            _ => true,
        }
    }

    /// The string `"?"` stands for an unknown value.
    #[cfg(test)]
    pub fn fake(json: &serde_json::Value) -> Self {
        use serde_json::Value as Json;
        match json {
            Json::Null => Self::Null,
            Json::Bool(flag) => Self::Bool(*flag),
            Json::Number(number) => Self::Number(number.to_string()),
            Json::String(text) if text == "?" => Self::Unknown,
            Json::String(text) => Self::String(text.clone()),
            Json::Array(items) => Self::List(items.iter().map(Self::fake).collect()),
            Json::Object(entries) => Self::Map(entries.iter().map(|(key, it)| (key.clone(), Self::fake(it))).collect()),
        }
    }
}
