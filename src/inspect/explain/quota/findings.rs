//! The finding for each way in which a job's turn in line can end, with its sentences.

use std::collections::BTreeSet;

use super::Line;
use crate::inspect::explain::answer::{Finding, Passage, Reason};
use crate::inspect::explain::scene::is_new;
use crate::inspect::explain::standing;
use crate::inspect::explain::text::{all_of, ending};
use crate::scheduler::amount::{FlavorResource, ONE};
use crate::scheduler::preemption::Contest;
use crate::scheduler::preemption::trial::forecast::{Forecast, Prospects, Shortage, Start};
use crate::scheduler::queues::Policy;
use crate::scheduler::quota::QuotaSlot;
use crate::scheduler::workload::{FullName, Pods, Workload};
use crate::snapshot::cohort::Hidden;
use crate::syntax::prose::{counted, listed};

impl<'a> Line<'a> {
    pub(super) fn behind(&self, ahead: &[(&Workload, bool)]) -> Finding {
        let jobs = self.jobs(&Vec::from_iter(ahead.iter().map(|(workload, _)| *workload)));
        let never = jobs.iter().zip(ahead).find(|(job, (_, never_fits))| *never_fits || self.scene.never_fits(job));
        let never = never.map(|(job, _)| format!(" {job} can never fit.")).unwrap_or_default();
        let verb = if jobs.len() == 1 { "is" } else { "are" };
        let message = format!("{} is StrictFIFO, and {} {verb} ahead of it.{never}", self.name, all_of(&jobs));
        Finding { jobs: jobs.clone(), ..Finding::new(Reason::BehindHead, message).fixed_by(ending(jobs)) }
    }

    /// With `blockAdmission`, the jobs whose pods must be ready before Kueue admits another.
    pub(super) fn blocked(&self, holders: &[&Workload], leaving: &BTreeSet<FullName<'_>>) -> Option<Finding> {
        let unready = holders.iter().copied().filter(|it| it.pods != Pods::Ready && !leaving.contains(&it.full_name()));
        let jobs =
            if self.place.view.setup.blocks_admission() { self.jobs(&Vec::from_iter(unready)) } else { Vec::new() };
        let message = format!(
            "It has room, but with blockAdmission nothing is admitted until the pods of {} are ready.",
            all_of(&jobs)
        );
        (!jobs.is_empty()).then(|| Finding {
            jobs: jobs.clone(),
            ..Finding::new(Reason::AdmissionBlocked, message).fixed_by(ending(jobs))
        })
    }

    /// The model holds the job's own queue, and none of the others that it shares quota with.
    pub(super) fn without_cohort(&self, start: Option<&Start<'_>>) -> Finding {
        let is_own = start.is_some_and(|start| !start.borrows && start.victims.is_empty() && !start.is_placed);
        if is_new(self.served) && is_own && self.queue.preemption.reclaim == Policy::Any {
            let message =
                format!("It is within the nominal quota of {}, which takes back what it has lent.", self.name);
            return Finding::new(Reason::Fits, message).passing();
        }
        let said = standing::by_kueues_word(self.place, self.served);
        // With no fix, `compete` would blame the jobs that were read, though those in the way may be hidden.
        if said.fixes.is_empty() { said.until("when its cohort has room") } else { said }
    }

    fn quota_at(&self, contest: &Contest<'_>, slot: QuotaSlot) -> Option<&'a FlavorResource> {
        self.queue.share.quotas.keys().find(|of| contest.tree.slot(of) == Some(slot))
    }

    pub(super) fn starting(&self, contest: &Contest<'_>, forecast: &Forecast<'_>, start: &Start<'_>) -> Finding {
        let usage =
            start.usage.iter().filter_map(|(slot, amount)| Some((self.quota_at(contest, *slot)?.clone(), *amount)));
        let usage: Vec<_> = usage.collect();
        let is_preempting = standing::by_kueues_word(self.place, self.served).reason == Reason::Preempts;
        let stopping =
            contest.holders.iter().filter(|holder| is_preempting && holder.is_evicted).map(|holder| holder.workload);
        let jobs = self.jobs(&if start.victims.is_empty() { stopping.collect() } else { start.victims.clone() });
        let flavors = listed(BTreeSet::from_iter(usage.iter().map(|(of, _)| &of.flavor)), usize::MAX);
        let on = if flavors.is_empty() { flavors } else { format!(" on {flavors}") };
        let by = if start.borrows { ", by borrowing" } else { "" };
        let (reason, mut message) = match jobs.is_empty() {
            true => (Reason::Fits, format!("It fits in {}{on}{by}.", self.name)),
            false => (
                Reason::Preempts,
                format!("It fits in {}{on}{by}, once it has preempted {}.", self.name, all_of(&jobs)),
            ),
        };
        let is_further =
            |it: &&Workload| !start.victims.is_empty() && start.victims.iter().all(|own| !std::ptr::eq(*own, *it));
        let preempted_in_turn =
            self.jobs(&Vec::from_iter(forecast.preempted_in_turn.iter().copied().filter(is_further)));
        if !preempted_in_turn.is_empty() {
            message += &format!(" In turn, {} may be preempted.", all_of(&preempted_in_turn));
        }
        if !forecast.always_starts {
            message += " Another job may take that quota from it.";
        }
        let checks: Vec<_> = self.queue.checks_for(&usage).filter(|check| !self.place.is_multikueue(check)).collect();
        if start.is_placed && !is_new(self.served) && self.scene.is_as_read() {
            let message =
                "Its quota is free, so it waits for room on the nodes. Placement on nodes is not worked out here.";
            return Finding::new(Reason::Unknown, message).until("when the nodes have room for its pods");
        }
        if start.is_placed {
            message += " Whether the nodes have room for it is not known.";
        }
        if !checks.is_empty() {
            let checks = listed(checks, usize::MAX);
            let finding = Finding::new(
                Reason::AdmissionCheck,
                format!("{message} It must then pass the AdmissionCheck {checks}."),
            );
            return Finding { jobs, ..finding.until(format!("when the AdmissionCheck {checks} passes")) };
        }
        let passage = if forecast.always_starts { Passage::Always } else { Passage::Sometimes };
        Finding {
            jobs,
            preempted_in_turn,
            passage,
            is_sure: forecast.always_starts && !start.is_placed,
            ..Finding::new(reason, message)
        }
    }

    pub(super) fn short(
        &self,
        contest: &Contest<'_>,
        prospects: &Prospects<'_, '_>,
        forecast: &Forecast<'_>,
    ) -> Finding {
        if !forecast.kept_for.is_empty() {
            let jobs = self.jobs(&forecast.kept_for);
            let message = format!(
                "Kueue keeps the quota that it needs for {}, first in a StrictFIFO queue of its cohort.",
                all_of(&jobs)
            );
            return Finding { jobs, ..Finding::new(Reason::BehindHead, message) };
        }
        let shortage = prospects.shortage().and_then(|it| Some((self.quota_at(contest, it.slot)?, it)));
        let Some((of, Shortage { slot, wanted, free })) = shortage else {
            return Finding::new(Reason::QuotaInUse, "Other waiting jobs take the free quota first.");
        };
        let (tree, node, name) = (&contest.tree, prospects.node(), self.name);
        let amount = |amount| self.scene.amount(&of.resource, amount);
        let flavor = if self.queue.flavors().count() > 1 { format!(" on {}", of.flavor) } else { String::new() };
        let needed = if self.scene.is_headline(&of.resource) {
            String::new()
        } else {
            format!(", and it needs {}", amount(wanted))
        };
        let free_now = match free {
            0 if needed.is_empty() => format!("None is free{flavor}."),
            _ => format!("{} {} free{flavor}{needed}.", amount(free), if free == ONE { "is" } else { "are" }),
        };
        let (used, nominal) = (tree.used(node, slot), tree.quota(node, slot));
        let borrowers = self.place.view.members(name).into_iter().filter(|other| *other != name);
        let borrowers: Vec<_> =
            borrowers.filter(|other| tree.node(other).is_some_and(|other| tree.borrows(other, slot))).collect();
        let who = match borrowers[..] {
            [one] => format!("{one} has"),
            [_, _] | [_, _, _] => format!("{} have", all_of(&borrowers)),
            _ => format!("{} have", counted(borrowers.len(), "queue")),
        };
        let lent = format!("{who} borrowed {} of {name}'s", amount((nominal - used - free).max(0)));
        let cause = match self.queue.preemption.reclaim {
            _ if borrowers.is_empty() => {
                format!("{name} uses {}, and its nominal quota is {}.", amount(used), amount(nominal))
            }
            _ if nominal - used <= free => {
                format!(
                    "{name} uses {}, and its nominal quota is {}. {who} borrowed from the cohort.",
                    amount(used),
                    amount(nominal)
                )
            }
            Policy::Never => format!("{lent}, and {name} does not reclaim."),
            _ if used + wanted > nominal => {
                format!("{lent}, and this job cannot reclaim them, since it would have to borrow too.")
            }
            // The borrowers' jobs could not be read, so the model had none to preempt.
            Policy::Any if !self.place.view.sees(Hidden::Workloads) && is_new(self.served) => {
                return Finding::new(Reason::Preempts, format!("{lent}, and it would preempt to take them back."))
                    .passing();
            }
            Policy::Any => format!("{lent}, and Kueue finds no job there that it may preempt."),
            _ => format!("{lent}, and {name} reclaims only from jobs of a lower priority."),
        };
        Finding::new(Reason::QuotaInUse, format!("{free_now} {cause}"))
    }
}
