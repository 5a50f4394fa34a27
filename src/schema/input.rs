//! A configuration that passed its schema.

use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use crate::diagnostic::{Diagnostic, Path, Step};

/// The known part of a configuration as JSON, converted to its schema's types, and the places that are unknown.
///
/// Null and unknown attributes and map entries are absent. A list that has an unknown element is absent whole.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Input {
    pub json: Json,
    pub unknown: Vec<Path>,
}

impl Input {
    pub fn is_known(&self) -> bool {
        self.unknown.is_empty()
    }

    /// Whether everything at and under a place is known. A step of `*` stands for any key or index.
    pub fn knows(&self, place: &[&str]) -> bool {
        let matches = |(step, wanted): (&Step, &&str)| match step {
            Step::Attribute(name) | Step::Key(name) => *wanted == "*" || name == wanted,
            Step::Index(_) => *wanted == "*",
        };
        !self.unknown.iter().any(|path| path.steps().iter().zip(place).all(matches))
    }

    /// A top-level attribute, if it is set and known.
    pub fn get(&self, attribute: &str) -> Option<&Json> {
        self.json.get(attribute)
    }

    /// Reads the known part into a typed spec.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Diagnostic> {
        T::deserialize(&self.json).map_err(|cause| {
            Diagnostic::error(
                "The provider cannot read its own configuration",
                format!("{cause}. This is a fault in the provider; please report it."),
            )
        })
    }
}
