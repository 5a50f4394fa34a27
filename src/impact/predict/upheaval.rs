//! The preemptions and admissions that a change may set off in one cluster.

use crate::impact::site::{Site, When};
use crate::scheduler::preemption::{Contest, Outside, bound, trial};
use crate::scheduler::settings::FairSharing;
use crate::scheduler::workload::Workload;

#[derive(Default)]
pub struct Upheaval<'a> {
    /// Each job that may be preempted, and the queue that may preempt it.
    pub victims: Vec<(&'a Workload, &'a str)>,
    /// The jobs that hold no quota now and may get some.
    pub admitted: Vec<&'a Workload>,
}

pub fn of<'a>(site: &'a Site, outside: &Outside<'a>) -> Upheaval<'a> {
    let mut upheaval = Upheaval::default();
    let (mut earlier, mut admission) = (site.admission(When::Before), site.admission(When::After));
    let ranked = |when| site.workloads.iter().map(move |workload| (&**workload, site.priority(workload, when)));
    // Where the Configuration could not be read, either kind of preemption may be in use.
    let modes = match &site.after.kueue {
        Some(kueue) => vec![(site.before.kueue.as_ref().unwrap_or(kueue).fair_sharing, kueue.fair_sharing)],
        None => [None, Some(FairSharing::Both)].map(|mode| (mode, mode)).into(),
    };
    for (last_mode, mode) in modes {
        let before = Contest::all(ranked(When::Before), &site.contested, &mut earlier, last_mode, &Outside::default());
        for contest in Contest::all(ranked(When::After), &site.contested, &mut admission, mode, outside) {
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
