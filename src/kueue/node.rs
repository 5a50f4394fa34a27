//! A value in a Configuration or an object that knows its place, and reads as Go's zero value when it is absent or mistyped.

use serde_json::Value as Json;

use crate::diagnostic::Path;
use crate::syntax::duration;
use crate::syntax::json::Lookup;

#[derive(Clone)]
pub struct Node<'a> {
    pub value: &'a Json,
    pub place: Path,
}

impl<'a> Node<'a> {
    pub fn root(value: &'a Json) -> Self {
        Self { value, place: Path::default() }
    }

    /// Follows keys joined by dots.
    pub fn at(&self, keys: &str) -> Self {
        keys.split('.').fold(self.clone(), |node, key| node.child(key))
    }

    pub fn child(&self, key: &str) -> Self {
        let is_word = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let place = if is_word { self.place.attribute(key) } else { self.place.key(key) };
        Self { value: self.value.get(key).unwrap_or(&Json::Null), place }
    }

    pub fn items(&self) -> impl Iterator<Item = Self> + use<'a> {
        let place = self.place.clone();
        let items = self.value.items(&[]).enumerate();
        items.map(move |(index, value)| Self { value, place: place.index(index) })
    }

    pub fn entries(&self) -> impl Iterator<Item = (&'a str, Self)> + use<'a> {
        let parent = self.clone();
        self.value.entries(&[]).map(move |(key, _)| (key.as_str(), parent.child(key)))
    }

    pub fn texts(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.value.texts(&[])
    }

    /// How many items it has.
    pub fn count(&self) -> usize {
        self.value.as_array().map_or(0, Vec::len)
    }

    pub fn is_set(&self) -> bool {
        !self.value.is_null()
    }

    /// Whether it is set to more than an empty list or map.
    pub fn has_content(&self) -> bool {
        match self.value {
            Json::Array(items) => !items.is_empty(),
            Json::Object(entries) => !entries.is_empty(),
            _ => self.is_set(),
        }
    }

    pub fn is_true(&self) -> bool {
        *self.value == true
    }

    pub fn text(&self) -> &'a str {
        self.value.as_str().unwrap_or_default()
    }

    pub fn text_or(&self, default: &'a str) -> &'a str {
        if self.text().is_empty() { default } else { self.text() }
    }

    pub fn nanoseconds(&self) -> i64 {
        duration::nanoseconds(self.text()).unwrap_or(0)
    }

    /// Whether it is a number or a duration below zero.
    pub fn is_negative(&self) -> bool {
        self.value.as_f64().map_or_else(|| self.nanoseconds() < 0, |number| number < 0.0)
    }
}
