//! The differ: every field in which a live object and a desired one differ, and who wrote it. Pure.
//!
//! It reports all differences of value. Drift, a takeover's preview and a planned update each select from those.

mod field;
mod holders;
mod meaning;
mod walk;

pub use field::{FieldChange, FieldPath, Step, Writer};
pub use holders::Holders;
pub use meaning::of_meaning;
pub(crate) use walk::unmasked;
pub use walk::{objects, values};
