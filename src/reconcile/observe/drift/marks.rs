//! What a write leaves on an object so that later plans can judge it. Later releases must go on reading these.
//!
//! Each is an annotation that holds a JSON list, and is absent when the list is empty.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::cluster::Live;
use crate::reconcile::observe::diff::{FieldPath, Writer};

/// A field that was written with somebody else's value, because `ignore_drift` matched it.
#[derive(Deserialize, Serialize)]
pub struct Kept {
    pub path: FieldPath,
    pub writer: Option<Writer>,
}

/// A value that admission changed as it was written.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Serialize)]
pub struct Rewrite {
    pub path: FieldPath,
    /// The field and both of its values in words, with no credential among them.
    pub text: String,
}

/// A mark that cannot be read counts as absent, since anybody may edit an annotation.
pub fn read<T: DeserializeOwned>(live: &Live, key: &str) -> Vec<T> {
    live.annotation(key).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

pub fn text<T: Serialize>(entries: &[T]) -> Option<String> {
    serde_json::to_string(entries).ok().filter(|_| !entries.is_empty())
}
