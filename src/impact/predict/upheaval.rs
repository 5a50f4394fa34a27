//! The preemptions and admissions that a change may set off in one cluster.

use std::collections::HashSet;

use crate::impact::effect::Effect;
use crate::impact::site::{Admissions, Site, When};
use crate::scheduler::preemption::{Contest, Outside, bound, trial};
use crate::scheduler::settings::FairSharing;
use crate::scheduler::workload::Workload;

#[derive(Default)]
pub struct Upheaval<'a> {
    /// Each job that may be preempted, and the queue that may preempt it.
    pub victims: Vec<(&'a Workload, &'a str)>,
    /// The jobs that hold no quota now and may get some. It is complete only for a cluster that dispatches them.
    pub admitted: Vec<&'a Workload>,
    /// The running jobs that concurrent admission will move to another flavor, or may.
    pub migrants: Vec<(&'a Workload, Effect)>,
}

pub fn of<'a>(
    cluster: &'a str,
    site: &'a Site,
    dispatches: bool,
    outside: &Outside<'a>,
    admissions: &mut Admissions<'a>,
) -> Upheaval<'a> {
    let mut upheaval = Upheaval::default();
    let mut contests = |when, mode, outside: &Outside<'a>| {
        let ranked = site.workloads.iter().map(|workload| (&**workload, site.priority(workload, when)));
        Contest::all(ranked, &site.contested, admissions.of(cluster, site, when), mode, outside)
    };
    // Where the Configuration could not be read, either kind of preemption may be in use.
    let modes = match &site.after.kueue {
        Some(kueue) => vec![(site.before.kueue.as_ref().unwrap_or(kueue).fair_sharing, kueue.fair_sharing)],
        None => [None, Some(FairSharing::Both)].map(|mode| (mode, mode)).into(),
    };
    for (last_mode, mode) in modes {
        let mut baseline = None;
        for contest in contests(When::After, mode, outside) {
            if !dispatches && bound::spares_all(&contest) {
                continue;
            }
            // How things stand now matters only if some job may be preempted or may move.
            if !contest.waiting.iter().any(|waiting| waiting.is_migrating()) {
                let trial = trial::run(&contest, &[]);
                if !trial.preempts {
                    upheaval.admitted.extend(trial.admitted);
                    continue;
                }
            }
            let (before, kept_back) = &*baseline.get_or_insert_with(|| {
                let before = contests(When::Before, last_mode, &Outside::default());
                // A job that had room to move before, and has not moved, is kept back by something that the change leaves alone.
                let kept_back: HashSet<_> =
                    before.iter().flat_map(trial::migrants).map(|(it, _)| it.full_name()).collect();
                (before, kept_back)
            });
            let trial = trial::run(&contest, before);
            if before.iter().any(|earlier| contest.is_like(earlier)) {
                // Whatever is under way here is not the change's doing.
                upheaval.admitted.extend(trial.admitted);
                continue;
            }
            let mut migrants = trial::migrants(&contest);
            if trial.preempts {
                upheaval.victims.extend(bound::victims(&contest));
                upheaval.admitted.extend(contest.waiting.iter().map(|waiting| waiting.workload));
                migrants =
                    contest.waiting.iter().filter(|it| it.is_migrating()).map(|it| (it.workload, false)).collect();
            } else {
                upheaval.admitted.extend(trial.admitted);
            }
            migrants.retain(|(workload, _)| !kept_back.contains(&workload.full_name()));
            let all_move = migrants.iter().all(|(it, is_sure)| *is_sure && !trial.stayed.contains(&it.full_name()));
            let effect = if all_move { Effect::Stopped } else { Effect::AtRisk };
            upheaval.migrants.extend(migrants.into_iter().map(|(workload, _)| (workload, effect)));
        }
    }
    upheaval
}
