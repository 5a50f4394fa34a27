//! What the calls of one Terraform run share: the one tracker of those calls, and what they announce to each other.
//!
//! Terraform never says what else it will ask, nor how many calls it makes at once. So the tracker may delay a warning,
//! and never decides who owns an object.

mod announced;
mod calls;
mod questions;

use std::sync::{Arc, Mutex, MutexGuard};

pub use announced::{Announced, Deferred};
pub use calls::{Call, CallKind, Waiter};
pub use questions::Questions;

use crate::concurrency::lock;

#[derive(Default)]
pub struct Run {
    counts: Mutex<calls::Counts>,
    announced: Mutex<Announced>,
    /// Whether the objects that were written before what they name have turned Active.
    pub inactive: Questions<Arc<[Deferred]>>,
}

impl Run {
    pub fn announced(&self) -> MutexGuard<'_, Announced> {
        lock(&self.announced)
    }
}

#[cfg(test)]
mod tests;
