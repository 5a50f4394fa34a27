//! All that the engine needs to know about a kind of object, in one table. Pure.
//!
//! [`of`] gives a kind's row. To teach the engine a kind, add a row to `kinds/table.rs`.

mod defaults;
mod drift;
mod info;
mod meaning;
mod readiness;
mod references;
mod table;

pub use info::{Deletion, Finalizer, KindInfo, Stage, staged};
pub use meaning::{Defaults, mean_the_same};
pub use readiness::{Health, Readiness, Wait};
pub use references::{Dependency, dependencies, is_stopped, named_by, names, wiring};
pub use table::{governs_admission, is_built_in, is_job, is_known, normalise, of, without_claims};
