//! One file per resource: its schema, and the objects that it wants on each cluster.

pub mod attributes;
mod context;
mod install;
mod jobset_install;
mod kueue_config;
pub mod notes;
mod resource;

pub use context::{Context, Notes};
pub use resource::{Computed, Rendering, Resource, Review};

/// Every resource that the provider serves.
pub fn all() -> Vec<Box<dyn Resource>> {
    vec![Box::new(jobset_install::JOBSET_INSTALL), Box::new(kueue_config::KUEUE_CONFIG)]
}
