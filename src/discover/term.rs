//! An HCL expression that is not laid out yet. Text in it is always a value, and never code.

use serde_json::Value as Json;

use crate::schema::Shape;

#[derive(Clone, Debug, PartialEq)]
pub enum Term {
    /// A string, a number or a boolean.
    Literal(Json),
    List(Vec<Term>),
    Map(TermEntries),
    /// Names joined by dots, then perhaps a key in brackets, then more names.
    Reference {
        start: String,
        key: Option<Box<Term>>,
        end: String,
    },
    Call(&'static str, Box<Term>),
    /// The path of a file in the folder, whose name is the provider's own choice.
    Path(String),
}

pub type TermEntries = Vec<(String, Term)>;

impl Term {
    pub fn text(text: &str) -> Self {
        Self::Literal(text.into())
    }

    pub fn variable(names: &str) -> Self {
        Self::Reference { start: names.to_owned(), key: None, end: String::new() }
    }

    /// An object's keys come in the order of the schema.
    pub fn of(shape: Option<&Shape>, json: &Json) -> Self {
        let inner = |key: &str| match shape? {
            Shape::Object(attributes) => attributes.iter().find(|one| one.name == key).map(|one| &one.shape),
            Shape::List(element) | Shape::Set(element) | Shape::Map(element) => Some(&**element),
            _ => None,
        };
        match json {
            Json::Array(items) => Self::List(items.iter().map(|item| Self::of(inner(""), item)).collect()),
            Json::Object(entries) => {
                let mut entries: TermEntries =
                    entries.iter().map(|(key, one)| (key.clone(), Self::of(inner(key), one))).collect();
                if let Some(Shape::Object(attributes)) = shape {
                    entries.sort_by_key(|(key, _)| attributes.iter().position(|one| one.name == key));
                }
                Self::Map(entries)
            }
            scalar => Self::Literal(scalar.clone()),
        }
    }

    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Literal(json) => json.as_str(),
            _ => None,
        }
    }

    pub fn children(&self) -> Vec<&Self> {
        match self {
            Self::List(items) => items.iter().collect(),
            Self::Map(entries) => entries.iter().map(|(_, value)| value).collect(),
            _ => Vec::new(),
        }
    }

    pub fn has_reference(&self) -> bool {
        matches!(self, Self::Reference { .. }) || self.children().into_iter().any(Self::has_reference)
    }

    /// Changes what is at a place, given as keys joined by dots, where `*` stands for every item or entry.
    pub fn edit(&mut self, place: &str, change: &mut dyn FnMut(&mut Self)) {
        match (place.split_once('.').unwrap_or((place, "")), self) {
            (("", _), term) => change(term),
            (("*", rest), Self::List(items)) => items.iter_mut().for_each(|item| item.edit(rest, change)),
            ((key, rest), Self::Map(entries)) => {
                let chosen = entries.iter_mut().filter(|(own, _)| key == "*" || own == key);
                chosen.for_each(|(_, value)| value.edit(rest, change));
            }
            _ => {}
        }
    }
}

/// A name as an identifier, for a resource's label or a key of `each.value`.
pub fn label(name: &str) -> String {
    let label = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if label.starts_with(|c: char| c.is_ascii_alphabetic()) { label } else { format!("_{label}") }
}
