//! Whose objects a resource has and may take: its id, the ids before it, and what they left.

pub mod handover;
pub mod identity;
pub mod joining;
pub mod leftovers;
mod succession;
