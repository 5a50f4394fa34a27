//! The provider's own schema, which checks configurations and generates the reference docs.
//!
//! Terraform drops a misspelt key from a typed nested attribute without a word. So structured attributes are
//! `dynamic` on the wire, and are checked and converted here.

mod check;
mod conceal;
mod input;
mod wire;

pub use input::Input;

pub use crate::plugin::Presence;

/// Checks a string, and says what is wrong and what would be right.
pub type Format = fn(&str) -> Result<(), String>;

#[derive(Clone, Debug)]
pub enum Shape {
    Bool,
    /// A whole number within bounds.
    Integer(i64, i64),
    String,
    /// A string with a syntax of its own, such as a duration or a quantity.
    Formatted(Format),
    OneOf(&'static [&'static str]),
    List(Box<Shape>),
    /// Arrives sorted and without repeats.
    Set(Box<Shape>),
    Map(Box<Shape>),
    Object(Vec<Attribute>),
}

impl Shape {
    pub fn list(element: Self) -> Self {
        Self::List(Box::new(element))
    }

    pub fn set(element: Self) -> Self {
        Self::Set(Box::new(element))
    }

    pub fn map(element: Self) -> Self {
        Self::Map(Box::new(element))
    }
}

#[derive(Clone, Debug)]
pub struct Attribute {
    pub name: &'static str,
    pub shape: Shape,
    pub presence: Presence,
    /// Markdown, for the reference docs.
    pub description: &'static str,
    /// Its value is never quoted in a diagnostic.
    pub sensitive: bool,
}

impl Attribute {
    pub fn required(name: &'static str, shape: Shape, description: &'static str) -> Self {
        Self { name, shape, presence: Presence::Required, description, sensitive: false }
    }

    pub fn optional(name: &'static str, shape: Shape, description: &'static str) -> Self {
        Self { presence: Presence::Optional, ..Self::required(name, shape, description) }
    }

    pub fn computed(name: &'static str, shape: Shape, description: &'static str) -> Self {
        Self { presence: Presence::Computed, ..Self::required(name, shape, description) }
    }

    pub fn optional_computed(name: &'static str, shape: Shape, description: &'static str) -> Self {
        Self { presence: Presence::OptionalComputed, ..Self::required(name, shape, description) }
    }

    pub fn sensitive(self) -> Self {
        Self { sensitive: true, ..self }
    }
}

/// The provider block, a resource or a data source.
#[derive(Clone, Debug)]
pub struct Schema {
    pub name: &'static str,
    /// Markdown, for the reference docs. The first sentence is the summary.
    pub description: &'static str,
    pub attributes: Vec<Attribute>,
}
