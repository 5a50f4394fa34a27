//! What the provider knows of Kueue, JobSet and accelerators. Pure.

pub mod accelerators;
pub mod api;
pub mod config;
pub mod frameworks;
pub mod install;
pub mod lifecycle;
mod node;
pub mod objects;
pub mod resource_names;
pub mod selector;
pub mod tolerations;
pub mod upgrade;
pub mod worker_role;
