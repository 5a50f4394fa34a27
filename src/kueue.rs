//! What the provider knows of Kueue, JobSet and accelerators. Pure.

pub mod accelerators;
pub mod selector;
