//! One file per resource: its schema, and the objects that it wants on each cluster.

pub mod attributes;
pub mod notes;
mod resource;

pub use resource::{Computed, Context, Rendering, Resource, Review};

/// Every resource that the provider serves.
pub fn all() -> Vec<Box<dyn Resource>> {
    vec![]
}
