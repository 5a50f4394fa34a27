//! What a change does to the fleet's jobs.
//!
//! Each resource's changes become `edits` to the `scheduler`'s model of its clusters. The queues that those edits can
//! reach decide what is read (`survey`). From the model before and after, and those Workloads, `predict` names the jobs
//! affected, with no I/O. A setting that `classes` calls neither harmless nor modelled becomes one of the `doubts`, with
//! the jobs that it could reach. An [`Assessor`] does this for every resource of a run, adds the results up in one
//! [`Impact`], and holds them to the provider's [`Disruption`].

mod assessor;
mod classes;
mod doubts;
mod edits;
mod effect;
mod flaws;
mod installs;
mod orders;
mod predict;
mod redesign;
mod site;
mod summary;
mod survey;
mod verdict;
mod wording;

pub use assessor::Assessor;
pub use effect::{Effect, EffectReason};
pub use flaws::Coverage;
pub use predict::{Affected, JobId, State};
pub use redesign::Redesign;
pub use summary::{Impact, Restart, headline, in_order};
pub use survey::usage::QuotaUse;
pub use verdict::Disruption;
pub use wording::{explanation, outcome};

#[cfg(test)]
mod tests;
