//! Which running jobs of a cohort tree a change lets waiting jobs preempt.
//!
//! What Kueue does depends on the order in which it happens to see things, so this goes in two steps. [`trial`] admits
//! the waiting jobs in several orders, to learn whether any of them comes to preempt at all. Only then does [`bound`]
//! name every job that could be taken, in any order.

mod bound;
mod contest;
mod trial;
mod victims;

pub use contest::Outside;

use self::contest::Contest;
use super::admission::Admission;
use super::settings::FairSharing;
use super::workload::Workload;
use crate::impact::site::{Site, When};

/// What a change may set off in one cluster.
#[derive(Default)]
pub struct Upheaval<'a> {
    /// Each job that may be preempted, and the queue that may preempt it.
    pub victims: Vec<(&'a Workload, &'a str)>,
    /// The jobs that hold no quota now and may get some.
    pub admitted: Vec<&'a Workload>,
}

pub fn upheaval<'a>(site: &'a Site, outside: &Outside<'a>) -> Upheaval<'a> {
    let mut upheaval = Upheaval::default();
    let (mut earlier, mut admission) = (Admission::new(site, When::Before), Admission::new(site, When::After));
    // Where the Configuration could not be read, either kind of preemption may be in use.
    let modes = match &site.after.kueue {
        Some(kueue) => vec![(site.before.kueue.as_ref().unwrap_or(kueue).fair_sharing, kueue.fair_sharing)],
        None => [None, Some(FairSharing::Both)].map(|mode| (mode, mode)).into(),
    };
    for (mode_before, mode) in modes {
        let before = Contest::all(site, When::Before, &mut earlier, mode_before, &Outside::default());
        for contest in Contest::all(site, When::After, &mut admission, mode, outside) {
            let trial = trial::run(&contest, &before);
            if trial.preempts {
                upheaval.victims.extend(bound::victims(&contest));
                upheaval.admitted.extend(contest.waiting.iter().map(|waiting| waiting.workload));
            } else {
                upheaval.admitted.extend(trial.admitted);
            }
        }
    }
    upheaval
}
