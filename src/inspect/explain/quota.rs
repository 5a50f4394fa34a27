//! What one cluster's scheduler does with a job that stands in line.

mod findings;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::answer::{Finding, JobRef, Passage, Reason};
use super::fixes::Obstacle;
use super::scene::{Place, Scene, is_new, record};
use super::text::ending;
use super::{remedies, standing};
use crate::scheduler::admission::{Admission, Inadmissible};
use crate::scheduler::amount::{self, FlavorResource};
use crate::scheduler::preemption::trial::forecast::Prospects;
use crate::scheduler::preemption::{Contest, Outside};
use crate::scheduler::queues::ClusterQueue;
use crate::scheduler::setup::Setup;
use crate::scheduler::workload::Workload;
use crate::snapshot::cohort::Hidden;
use crate::syntax::json::Lookup;

/// A job in a queue that could admit it.
struct Line<'a> {
    scene: &'a Scene,
    place: &'a Place,
    served: &'a Json,
    job: &'a Workload,
    name: &'a str,
    queue: &'a ClusterQueue,
}

/// For a worker, `manager` is what the manager does with the job.
pub fn judge(scene: &Scene, place: &Place, served: &Json, manager: Option<&Finding>) -> Finding {
    let Some(mut job) = record(served) else { return Finding::new(Reason::Unknown, "Its Workload cannot be read.") };
    // An evicted job is judged as it will stand once it has stopped.
    job.reservation = None;
    let (view, setup) = (&place.view, setup_for(place, served));
    let mut admission = Admission::new(&setup, &setup, view.workloads.iter().map(|workload| &**workload));
    let obstacle = |total, cause: &Inadmissible| Obstacle { scene, place, total }.finding(cause);
    let (name, queue) = match admission.line_of(&job) {
        Err(cause @ Inadmissible::Held(_)) => return obstacle(BTreeMap::new(), &cause),
        _ if !view.sees(Hidden::LocalQueue) => return standing::by_kueues_word(place, served),
        Err(Inadmissible::Missing(queue)) if queue.kind == "LocalQueue" => {
            return obstacle(BTreeMap::new(), &Inadmissible::Missing(queue));
        }
        _ if !view.sees(Hidden::Queue) => return standing::by_kueues_word(place, served),
        // A manager needs no Topology, and without its connections the model does not take it for a manager.
        Err(Inadmissible::Inactive { lacks, .. }) if lacks.kind == "Topology" && !view.sees(Hidden::Connections) => {
            return standing::by_kueues_word(place, served);
        }
        Err(cause) => return obstacle(BTreeMap::new(), &cause),
        Ok(line) => line,
    };
    let line = Line { scene, place, served, job: &job, name, queue };
    let finding = match (line.beyond_the_model(), admission.requests(&job, name, queue)) {
        (Some(finding), _) => finding,
        (_, Err(Inadmissible::AboveCeiling { of, ceiling, .. })) if !line.knows_ceiling(&of, ceiling) => {
            standing::by_kueues_word(place, served)
        }
        (_, Err(cause)) => obstacle(admission.total(&job, name, queue), &cause),
        _ if place.is_unable_to_dispatch(&setup, queue) => obstacle(BTreeMap::new(), &Inadmissible::MultiKueueOff),
        _ => line.compete(&setup, manager),
    };
    Finding { queue: Some(name.to_owned()), ..finding }
}

/// Where the namespace's labels cannot be read, its queues are taken to admit it unless Kueue says that they do not.
fn setup_for<'a>(place: &'a Place, served: &Json) -> Cow<'a, Setup> {
    let mut setup = Cow::Borrowed(&place.view.setup);
    if !place.view.sees(Hidden::Namespace)
        && standing::by_kueues_word(place, served).reason != Reason::NamespaceNotSelected
    {
        setup.to_mut().queues.values_mut().for_each(|queue| Arc::make_mut(queue).namespace_selector = json!({}));
    }
    setup
}

impl Place {
    fn is_unable_to_dispatch(&self, setup: &Setup, queue: &ClusterQueue) -> bool {
        queue.checks.keys().any(|check| self.is_multikueue(check))
            && setup.kueue.as_ref().is_some_and(|it| it.multikueue_origin.is_none())
    }
}

impl Line<'_> {
    fn beyond_the_model(&self) -> Option<Finding> {
        let (name, view) = (self.name, &self.place.view);
        if let Some(active) =
            view.object("ClusterQueue", name)?.condition("Active").filter(|it| it["status"] == "False")
        {
            let finding = Finding::new(
                Reason::QueueInactive,
                format!("ClusterQueue {name} is inactive. {}", active.text(&["message"])),
            );
            return Some(finding.until(format!("when ClusterQueue {name} is active")));
        }
        let cause = match self.job.unrepresented {
            None if self.queue.share.has_effective_quotas => "its queue has effective quotas",
            None if view.setup.is_concurrent(self.queue) => "its queue tries every flavor at once",
            cause => cause?,
        };
        let said = standing::by_kueues_word(self.place, self.served);
        let unknown =
            || Finding::new(Reason::Unknown, format!("What Kueue does with it cannot be worked out: {cause}."));
        Some(if said.reason == Reason::Unknown { unknown() } else { said })
    }

    /// Without the other queues of its cohort, only a borrowing limit bounds what a queue may hold.
    fn knows_ceiling(&self, of: &FlavorResource, ceiling: amount::Amount) -> bool {
        let limit = self.queue.share.quotas.get(of).and_then(|quota| Some(quota.nominal + quota.borrowing_limit?));
        self.place.view.sees(Hidden::Cohort) || limit == Some(ceiling)
    }

    fn is_sure(&self) -> bool {
        let view = &self.place.view;
        // Fair sharing changes whom a job may preempt, and which queue goes first.
        let is_modelled =
            view.setup.kueue.as_ref().is_some_and(|it| it.fair_sharing.is_none() || it.reclaims_within_nominal);
        let knows_rules = is_modelled || self.queue.share.parent.is_none();
        let knows_size = view.sees(Hidden::LimitRanges) || !is_new(self.served);
        knows_rules
            && knows_size
            && !self.queue.orders_by_usage
            && [Hidden::Namespace, Hidden::Cohort, Hidden::Workloads].iter().all(|it| view.sees(*it))
    }

    fn jobs(&self, workloads: &[&Workload]) -> Vec<JobRef> {
        self.scene.jobs_of(self.place, workloads)
    }

    /// Runs the scheduler on the job's cohort tree. The jobs that a remedy ends or the manager preempts leave, and those
    /// that the manager dispatches arrive.
    fn compete(&self, setup: &Setup, manager: Option<&Finding>) -> Finding {
        let (view, job) = (&self.place.view, self.job);
        let preempted = manager.filter(|manager| manager.reason == Reason::Preempts).map_or(&[][..], |it| &it.jobs[..]);
        let leaving: BTreeSet<_> = self.scene.ending.iter().chain(preempted).map(JobRef::full_name).collect();
        let is_left = |it: &&Workload| {
            it.full_name() != job.full_name() && (it.reservation.is_some() || !leaving.contains(&it.full_name()))
        };
        let (holders, present): (Vec<_>, Vec<_>) =
            view.workloads.iter().map(|it| &**it).filter(is_left).partition(|it| it.reservation.is_some());
        let staying: HashSet<_> =
            holders.iter().chain(&present).map(|it| it.full_name()).filter(|it| !leaving.contains(it)).collect();
        let arriving =
            manager.iter().flat_map(|manager| &manager.dispatched).filter(|it| !staying.contains(&it.full_name()));
        let waiting: Vec<_> = present.iter().copied().chain(arriving).map(|it| (it, it.priority)).collect();

        let mut admission = Admission::new(setup, setup, holders.iter().copied());
        let obstacles = admission.obstacles(&waiting);
        let ahead = self.ahead(&admission, &waiting, &obstacles);
        let (mut queued, mut outside) =
            (Vec::from_iter(holders.iter().map(|it| (*it, it.priority))), Outside { arriving: Vec::new(), leaving });
        for (position, entry) in waiting.iter().enumerate().filter(|(position, _)| obstacles[*position].is_none()) {
            if position < present.len() { queued.push(*entry) } else { outside.arriving.push(*entry) }
        }
        // As an arrival, the job may come after all the others have had their turns. Kueue goes on admitting them between
        // two changes of a remedy, and while it spends a cycle on each job ahead that can never fit.
        if is_new(self.served) || self.scene.changes > 1 || ahead.iter().any(|(_, never_fits)| *never_fits) {
            outside.arriving.push((job, job.priority))
        } else {
            queued.push((job, job.priority))
        }
        let (contested, fair_sharing) =
            (BTreeSet::from([self.name.to_owned()]), setup.kueue.as_ref().and_then(|it| it.fair_sharing));
        let mut contests = Contest::all(queued.into_iter(), &contested, &mut admission, fair_sharing, &outside);
        contests.iter_mut().for_each(|contest| self.add_hidden_usage(contest));
        let Some((contest, prospects)) =
            contests.first().and_then(|it| Some((it, Prospects::new(it, job, self.scene.changes > 0)?)))
        else {
            return Finding::new(Reason::Unknown, "Kueue's scheduler does not look at it.");
        };
        let forecast = prospects.forecast();

        // Kueue has tried the first in line and left it waiting, so it blocks the line even if the model would start it.
        let is_stuck = |(workload, never_fits): &(&Workload, bool)| {
            *never_fits || (self.scene.is_as_read() && present.iter().any(|it| std::ptr::eq(*it, *workload)))
        };
        let is_behind =
            self.queue.is_strict_fifo && !ahead.is_empty() && (!forecast.always_starts || ahead.iter().any(is_stuck));
        let mut finding = match &forecast.start {
            _ if is_behind => self.behind(&ahead),
            _ if !view.sees(Hidden::Cohort) => self.without_cohort(forecast.start.as_ref()),
            Some(start) => {
                self.blocked(&holders, &outside.leaving).unwrap_or_else(|| self.starting(contest, &forecast, start))
            }
            None => self.short(contest, &prospects, &forecast),
        };
        if finding.fixes.is_empty() && finding.passage != Passage::Always && finding.reason != Reason::Unknown {
            let sets = prospects.in_the_way(remedies::ALTERNATIVES).into_iter().map(|set| self.jobs(&set));
            finding.fixes = sets.map(ending).collect();
        }
        if finding.reason == Reason::QuotaInUse {
            finding.jobs = finding.fixes.iter().filter_map(|fix| fix.ending()).flatten().cloned().collect();
        }
        if finding.fixes.is_empty() && finding.reason == Reason::QuotaInUse {
            finding = finding.until("when other jobs end");
        }
        let is_dispatched =
            |it: &&Workload| setup.queue_of(it).is_some_and(|(_, queue)| setup.multikueue_check(queue).is_some());
        let copy = |it: &Workload| Workload { reservation: None, created: self.scene.now, is_copy: true, ..it.clone() };
        finding.dispatched = forecast.admitted.iter().copied().filter(is_dispatched).map(copy).collect();
        let counts = |(_, never_fits): &&(&Workload, bool)| self.queue.is_strict_fifo || !never_fits;
        finding.position = (view.sees(Hidden::Workloads) && !self.queue.orders_by_usage)
            .then(|| ahead.iter().filter(counts).count() + 1);
        finding.is_sure &= self.is_sure();
        finding
    }

    /// The jobs before this one in its queue's line, each with whether it can never fit.
    fn ahead<'w>(
        &self,
        admission: &Admission<'_>,
        waiting: &[(&'w Workload, i32)],
        obstacles: &[Option<Inadmissible>],
    ) -> Vec<(&'w Workload, bool)> {
        let place = |it: &Workload| (Reverse(it.priority), it.created, it.uid.clone());
        let is_in_line =
            |it: &Workload| admission.sees(it) && admission.line_of(it).is_ok_and(|(name, _)| name == self.name);
        let ahead = waiting.iter().zip(obstacles).filter_map(|((other, _), obstacle)| match obstacle {
            _ if place(other) >= place(self.job) || !is_in_line(other) => None,
            // Kueue sets aside a job from a namespace that the queue refuses.
            Some(Inadmissible::NamespaceRefused { .. }) => None,
            None | Some(Inadmissible::BehindHead(_)) => Some((*other, false)),
            Some(_) => Some((*other, true)),
        });
        let mut ahead: Vec<_> = ahead.collect();
        ahead.sort_by_cached_key(|(other, _)| place(other));
        ahead
    }

    /// What the queues' statuses show in use beyond the Workloads that could be read.
    fn add_hidden_usage(&self, contest: &mut Contest<'_>) {
        let view = &self.place.view;
        let members = if view.sees(Hidden::Workloads) { Vec::new() } else { view.members(self.name) };
        for name in members {
            let (Some(node), Some(load)) = (contest.tree.node(name), view.loads.get(name)) else { continue };
            for (of, reserved) in load.reserved.iter().flatten() {
                let Some(slot) = contest.tree.slot(of) else { continue };
                contest.tree.take(node, &[(slot, (reserved - contest.tree.used(node, slot)).max(0))]);
            }
        }
    }
}
