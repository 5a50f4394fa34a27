//! The ways to make a job start. Each is found by removing one cause after another in the model, until it does.

use std::collections::BTreeSet;

use super::answer::{Action, Finding, JobRef, Passage, Reason, Remedy, Step};
use super::fixes::{self, Licence};
use super::scene::{Route, Scene};
use super::text::{clause_of, deletion, ending};

/// The most jobs that are named as each being enough, on one cluster.
pub const ALTERNATIVES: usize = 3;

const MOST_STEPS: usize = 16;
const MOST_REMEDIES: usize = 8;

/// The most remedies that only wait for jobs to end, so that there is room for those that change something.
const MOST_WAITING: usize = 6;

/// A remedy that ends at most this many jobs is checked for those that need not end.
const MOST_TRIED: usize = 8;

/// How to get at quota that is in use.
#[derive(Clone, Copy)]
enum Tactic {
    /// Wait for jobs to end. Where several sets of jobs would do, the first such step takes the set at this position.
    Outlast(usize),
    Preempt(Licence),
}

/// The ways to the workers, if the job's queue has any. A job that must go to another queue takes that queue's.
fn routes_of(scene: &Scene) -> Option<Vec<Route>> {
    match scene.judge_home().fixes.first().map(|fix| &fix.action) {
        Some(action @ Action::Resubmit(_)) => {
            let mut moved = scene.clone();
            moved.apply(action);
            moved.routes()
        }
        _ => scene.routes(),
    }
}

pub fn of(scene: &Scene) -> Vec<Remedy> {
    let routes = routes_of(scene);
    let routes = routes.as_deref();
    let read = routes.into_iter().flatten().filter_map(|route| match route {
        Route::Read(position) => Some(Some(*position)),
        _ => None,
    });
    let mut ways: Vec<_> = read.collect();
    if ways.is_empty() {
        ways.push(None);
    }
    let dead_end = match routes {
        None => None,
        Some(routes) if routes.iter().any(|route| matches!(route, Route::Unread(_))) => {
            Some("when a worker has room for it")
        }
        Some(_) => Some("when the manager can reach a worker"),
    };
    let search =
        |worker: Option<usize>| Search { scene, worker, dead_end: if worker.is_none() { dead_end } else { None } };
    let plain: Vec<_> =
        ways.into_iter().filter_map(|worker| Some((worker, search(worker).remedy(Tactic::Outlast(0))?))).collect();
    // A worker that needs more changed than another is not worth the advice.
    let least = plain.iter().map(|(_, remedy)| effort(remedy)).min();
    let mut remedies = Vec::<Remedy>::new();
    for (worker, first) in plain.into_iter().filter(|(_, remedy)| Some(effort(remedy)) == least) {
        if first.steps.is_empty() {
            return Vec::new();
        }
        let waits = first.steps.iter().any(|step| step.ending().is_some() || step.action == Action::Other);
        let tactics =
            (1..ALTERNATIVES).map(Tactic::Outlast).chain([Licence::Reclaim, Licence::WithinQueue].map(Tactic::Preempt));
        let others: Vec<_> =
            if waits { tactics.filter_map(|tactic| search(worker).remedy(tactic)).collect() } else { Vec::new() };
        for remedy in [first].into_iter().chain(others) {
            if remedies.iter().all(|known| !asks_the_same(known, &remedy)) {
                remedies.push(remedy);
            }
        }
    }
    let ends = |remedy: &Remedy| remedy.steps.iter().filter_map(Step::ending).map(<[_]>::len).sum::<usize>();
    remedies.sort_by_key(|remedy| (!remedy.certain, effort(remedy).1, ends(remedy)));
    let only_waiting = remedies.iter().take_while(|remedy| effort(remedy).1 == 0).count();
    remedies.drain(only_waiting.min(MOST_WAITING)..only_waiting);
    remedies.truncate(MOST_REMEDIES);
    remedies
}

/// Jobs are compared by name alone, since the same job may run on one worker and wait on another.
fn asks_the_same<'a>(first: &'a Remedy, second: &'a Remedy) -> bool {
    let asked = |remedy: &'a Remedy| {
        let ends: BTreeSet<_> = remedy.steps.iter().filter_map(Step::ending).flatten().map(JobRef::full_name).collect();
        (ends, Vec::from_iter(remedy.steps.iter().filter(|step| step.ending().is_none())))
    };
    asked(first) == asked(second)
}

/// Whether a remedy has a step that the model cannot follow, and how many things somebody must change.
fn effort(remedy: &Remedy) -> (bool, usize) {
    let changes = remedy.steps.iter().filter(|step| matches!(step.action, Action::Patch { .. } | Action::Resubmit(_)));
    (remedy.steps.iter().any(|step| step.action == Action::Other), changes.count())
}

/// The search along one way: where the job was submitted, and then perhaps one worker.
struct Search<'a> {
    scene: &'a Scene,
    worker: Option<usize>,
    /// What is left to happen once a manager has admitted a job whose workers were not read.
    dead_end: Option<&'static str>,
}

impl Search<'_> {
    /// The findings as far as the first that may stop the job.
    fn findings(&self, scene: &Scene) -> Vec<Finding> {
        let home = scene.judge_home();
        let worker =
            if home.passage == Passage::Always { self.worker.and_then(|it| scene.workers.get(it)) } else { None };
        let worker = worker.map(|place| scene.judge(place, Some(&home)));
        [home].into_iter().chain(worker).collect()
    }

    fn starts(&self, scene: &Scene) -> bool {
        self.findings(scene).iter().all(|finding| finding.passage == Passage::Always)
    }

    /// Nothing if the tactic does not apply, or leads nowhere.
    fn remedy(&self, mut tactic: Tactic) -> Option<Remedy> {
        let (mut scene, mut changes, mut has_licence) = (self.scene.clone(), Vec::new(), false);
        for _ in 0..MOST_STEPS {
            let findings = self.findings(&scene);
            let Some(stop) = findings.last().filter(|finding| finding.passage != Passage::Always) else {
                changes.extend(self.dead_end.map(Step::other));
                let is_spent = matches!(tactic, Tactic::Outlast(0)) || has_licence;
                return is_spent.then(|| self.finish(scene, changes));
            };
            let place = if findings.len() == 1 { &scene.home } else { scene.workers.get(self.worker?)? };
            let Some(fix) = stop.fixes.first() else {
                // What comes after these changes cannot be seen, and they are needed all the same.
                let is_worth_telling = matches!(tactic, Tactic::Outlast(0)) && !changes.is_empty();
                return is_worth_telling.then(|| self.assemble(&scene, changes, false, Vec::new()));
            };
            let is_for_quota = matches!(stop.reason, Reason::QuotaInUse) || fix.ending().is_some();
            let step = match tactic {
                Tactic::Preempt(licence) if is_for_quota => {
                    has_licence = true;
                    fixes::licence(place, stop.queue.as_deref()?, licence)?
                }
                Tactic::Outlast(choice) if stop.fixes.len() > 1 => {
                    tactic = Tactic::Outlast(0);
                    stop.fixes.get(choice)?.clone()
                }
                _ => fix.clone(),
            };
            let is_followed = !changes.contains(&step) && scene.apply(&step.action);
            match step.action {
                Action::JobsEnd { .. } if is_followed => {}
                Action::JobsEnd { .. } => break,
                _ if changes.contains(&step) => break,
                _ => changes.push(step),
            }
            if !is_followed {
                return matches!(tactic, Tactic::Outlast(0)).then(|| self.assemble(&scene, changes, false, Vec::new()));
            }
        }
        changes.push(Step::other("when other jobs end"));
        matches!(tactic, Tactic::Outlast(0)).then(|| self.assemble(&scene, changes, false, Vec::new()))
    }

    fn finish(&self, mut scene: Scene, changes: Vec<Step>) -> Remedy {
        let tried = if (2..=MOST_TRIED).contains(&scene.ending.len()) { scene.ending.len() } else { 0 };
        for position in 0..tried {
            let position = tried - 1 - position;
            let spared = scene.ending.remove(position);
            if !self.starts(&scene) {
                scene.ending.insert(position, spared);
            }
        }
        let findings = self.findings(&scene);
        let is_certain = self.dead_end.is_none() && findings.iter().all(|finding| finding.is_sure);
        let mut preempts = Vec::<JobRef>::new();
        for job in findings.into_iter().filter(|finding| finding.reason == Reason::Preempts).flat_map(|it| it.jobs) {
            if preempts.iter().all(|known| known.full_name() != job.full_name()) {
                preempts.push(job);
            }
        }
        self.assemble(&scene, changes, is_certain, preempts)
    }

    /// The jobs that wait go first, and those that run go last, since others would take quota that is freed too early.
    fn assemble(&self, scene: &Scene, changes: Vec<Step>, certain: bool, preempts: Vec<JobRef>) -> Remedy {
        let mut jobs = scene.ending.clone();
        jobs.sort_by_cached_key(JobRef::to_string);
        let (hopeless, jobs): (Vec<_>, Vec<_>) = jobs.into_iter().partition(|job| self.scene.never_fits(job));
        let hopeless = (!hopeless.is_empty()).then(|| deletion(hopeless));
        let (running, waiting): (Vec<_>, Vec<_>) = jobs.into_iter().partition(|job| job.holds_quota);
        let [running, waiting] = [running, waiting].map(|jobs| (!jobs.is_empty()).then(|| ending(jobs)));
        let steps: Vec<_> = hopeless.into_iter().chain(waiting).chain(changes).chain(running).collect();
        let place = self.worker.and_then(|position| scene.workers.get(position)).unwrap_or(&scene.home);
        Remedy { message: clause_of(&steps, certain), certain, cluster: place.name.clone(), steps, preempts }
    }
}
