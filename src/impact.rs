//! What a change does to the fleet's jobs.
//!
//! Each resource's changes become edits (`edits`) to a model of its clusters (`setup`). The queues that those edits can
//! reach (`scope`) decide which Workloads are read (`reading`, `survey`). From the model before and after, and those
//! Workloads, `predict` names the jobs affected, with no I/O. An [`Assessor`] does this for every resource of a run,
//! adds the results up in one [`Impact`], and holds them to the provider's [`Disruption`].

mod assessor;
pub(crate) mod edits;
pub(crate) mod effect;
mod predict;
pub(crate) mod site;
mod summary;
pub(crate) mod survey;
mod verdict;
mod wording;

pub use crate::scheduler::amount::{Amount, Amounts, FlavorResource, quantity};
pub use assessor::Assessor;
pub use effect::{Effect, Named, Reason};
pub use predict::{Affected, JobId, State};
pub use summary::{Impact, Restart};
pub use survey::usage::QuotaUse;
pub use verdict::Disruption;
pub use wording::{explanation, figure, outcome};

#[cfg(test)]
mod tests;
