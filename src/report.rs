//! `report_files`: all that one run does to the fleet, as JSON for a policy check or as Markdown for a reviewer.
//!
//! A [`Reporter`] takes notes while Terraform plans or applies. Those notes and the run's `Impact` make a `Report`, from
//! which both formats are written.

mod fields;
mod json;
mod markdown;
mod model;
mod outcomes;
mod queues;
mod reporter;

pub use model::Notice;
pub use reporter::Reporter;

#[cfg(test)]
mod tests;
