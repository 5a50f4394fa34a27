//! Kinds of object.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A kind at one API version.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Kind {
    pub api_version: String,
    pub name: String,
}

impl Kind {
    pub fn new(api_version: &str, name: &str) -> Self {
        Self { api_version: api_version.to_owned(), name: name.to_owned() }
    }

    /// Empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name, self.api_version)
    }
}
