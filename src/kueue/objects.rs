//! Kueue's queue objects as API JSON: what its schemas and webhooks refuse, its defaults, and a normal form.
//!
//! The rules are those of `v1beta2` in Kueue 0.19. They need no cluster, so they hold before any CRD exists.

mod api;
mod quantities;
mod rules;
mod shape;

use serde_json::Value as Json;

pub use api::choices;
pub use quantities::normalise;

pub use super::lifecycle::GROUP;
use crate::cluster::Kind;
use crate::diagnostic::{Path, Severity};

pub const API_VERSION: &str = "kueue.x-k8s.io/v1beta2";

pub fn kind(name: &str) -> Kind {
    Kind::new(API_VERSION, name)
}

/// Something that a cluster would refuse. Places are API fields, such as `spec.resourceGroups[0]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub at: Path,
    /// Whole sentences: the cause and what to do.
    pub text: String,
    /// Fields whose value could lift it. While one of them is unknown, it is not certain.
    pub unless: Vec<Path>,
    /// A warning where the provider only suspects a mistake.
    pub severity: Severity,
}

impl Violation {
    fn new(at: &Path, text: impl Into<String>) -> Self {
        Self { at: at.clone(), text: text.into(), unless: Vec::new(), severity: Severity::Error }
    }

    fn unless(mut self, places: impl IntoIterator<Item = Path>) -> Self {
        self.unless.extend(places);
        self
    }
}

/// Everything that would be refused in an object. Fields that the provider does not know pass.
pub fn check(object: &Json) -> Vec<Violation> {
    let mut found = Vec::new();
    if let Some(fields) = api::of(object) {
        shape::check_fields(fields, object, &Path::default(), &mut found);
    }
    rules::check(object, &mut found);
    found
}

/// Removes the fields that hold what the server would fill in.
pub fn drop_defaults(object: &mut Json) {
    if let Some(fields) = api::of(object) {
        shape::drop_defaults(fields, object);
    }
}

/// The items of a list, and none of anything else.
pub fn items(list: &Json) -> &[Json] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The names of the flavors in a ClusterQueue's or a Cohort's spec.
pub fn flavor_names(spec: &Json) -> impl Iterator<Item = &str> {
    let flavors = items(&spec["resourceGroups"]).iter().flat_map(|group| items(&group["flavors"]));
    flavors.filter_map(|flavor| flavor["name"].as_str())
}

#[cfg(test)]
mod tests;
