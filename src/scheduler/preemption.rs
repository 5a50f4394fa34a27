//! Which running jobs of a cohort tree the waiting jobs can preempt.
//!
//! What Kueue does depends on the order in which it happens to see things, so this goes in two steps. [`trial`] admits
//! the waiting jobs in several orders, to learn whether any of them comes to preempt at all. Only then does [`bound`]
//! name every job that could be taken, in any order.

pub mod bound;
mod contest;
pub mod trial;
mod victims;

pub use contest::{Contest, Outside};
