//! Kueue's queue objects as API JSON: what its schemas and webhooks refuse, its defaults, and a normal form.
//!
//! The rules are those of `v1beta1` and `v1beta2` in Kueue 0.19. They need no cluster, so they hold before any CRD exists.

mod api;
mod crd;
mod quantities;
mod references;
mod rules;
mod shape;
mod violation;

use serde_json::Value as Json;

#[cfg(test)]
pub use api::known_fields;
pub use api::{KINDS, RENAMED, choices, has_field};
pub use crd::{crd_name, declares, is_of_a_strict_release, refused_transitions};
pub use quantities::normalise;
pub use references::{LINKS, Reference, links, references};
pub use violation::{Ground, Violation, Written};

pub use super::lifecycle::{API_VERSION, GROUP};
use crate::diagnostic::Path;
use crate::syntax::json::Lookup;
use crate::syntax::suggest;

/// Everything that would be refused in an object. One of an API version that the provider does not know passes.
pub fn check(object: &Json, written: Written) -> Vec<Violation> {
    let mut found = Vec::new();
    if api::Version::of(object).is_none() && object.text(&["apiVersion"]).starts_with(GROUP) {
        return found;
    }
    if let Some(fields) = api::of(object) {
        // A typed resource checks its metadata as attributes.
        let envelope = if written == Written::AsYaml { api::ENVELOPE } else { api::UNCHECKED_ENVELOPE };
        shape::check_fields(fields.iter().chain(envelope), object, &Path::default(), &mut found);
    }
    rules::check(object, written, &mut found);
    found
}

/// The kind of Kueue's that `kind` is probably a misspelling of.
pub fn intended_kind(kind: &str) -> Option<&'static str> {
    suggest::nearest(kind, api::KINDS).filter(|meant| *meant != kind)
}

/// Removes the fields that hold what the server would fill in.
pub fn drop_defaults(object: &mut Json) {
    if let Some(fields) = api::of(object) {
        shape::drop_defaults(fields, object);
    }
}

#[cfg(test)]
mod tests;
