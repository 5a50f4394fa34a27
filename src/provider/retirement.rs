//! A worker with `retire`. No resource wants anything there, so each one's next apply deletes what it has there.

mod installs;
mod readiness;

use std::collections::BTreeSet;

pub use installs::{LeavingInstall, held_back, put_off, uninstall};
pub use readiness::refusals;

use super::record::Entries;
use crate::fleet::Fleet;

/// What a run knows of the workers that retire.
#[derive(Default)]
pub struct Retirements {
    job_checks: readiness::JobChecks,
    installs: installs::LeavingInstalls,
}

/// The retiring workers on which a resource with these entries still has something.
pub fn leaving<'a>(fleet: &'a Fleet, before: &Entries) -> BTreeSet<&'a str> {
    fleet.retiring().filter(|name| before.contains_key(*name)).collect()
}
