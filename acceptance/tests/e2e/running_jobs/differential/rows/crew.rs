//! Keeps the world's jobs in place from step to step, and sees what each step did to them.
//!
//! A lane is a queue with room for one job, and a second job behind it. Ending the first shows whether Kueue still follows
//! it, and whether the second can start, which no message of Kueue's tells as surely.

use std::collections::{BTreeMap, BTreeSet};
use std::thread::sleep;

use acceptance::prelude::*;

use super::jobs::{self, Requests};
use crate::common::job::remove_with_pods;
use crate::common::sighting::{Seen, Sighting, finish, settle};

/// After this many looks in which no job got any further, the rest never will. Kueue may hold a job back for ten seconds.
const PATIENCE: usize = 14;
const ATTEMPTS: usize = 4;

/// By job.
pub type Harms = BTreeMap<String, &'static str>;

pub struct Crew<'a> {
    lab: &'a Lab,
    sets: &'a [Value],
    lanes: Vec<Lane<'a>>,
    submitted: u32,
}

struct Lane<'a> {
    job: &'a Value,
    /// The one that runs, and then the one that waits.
    line: Vec<String>,
}

/// The jobs at the start of a step.
pub struct Start {
    sighting: Sighting,
    requests: Requests,
}

impl<'a> Crew<'a> {
    pub fn new(lab: &'a Lab, world: &'a Value) -> Self {
        let lanes = world.items("/lanes").iter().map(|job| Lane { job, line: Vec::new() }).collect();
        Self { lab, sets: world.items("/sets"), lanes, submitted: 0 }
    }

    /// By job of a lane, a name that stays the same from step to step.
    pub fn roles(&self) -> BTreeMap<String, String> {
        let roles = self.lanes.iter().flat_map(|lane| {
            lane.line.iter().cloned().zip(["", "next"].map(|place| format!("{}{place}", lane.job.text("/queue"))))
        });
        roles.collect()
    }

    /// Submits anew each set and lane that is not as the world has it.
    pub fn muster(&mut self) -> Result<Start> {
        let mut astray = Vec::new();
        for _ in 0..ATTEMPTS {
            settle(self.lab)?;
            let now = Sighting::take(self.lab)?;
            astray.clear();
            let mut is_in_place = |job: &str, wave: usize| {
                let is_in_place = [runs, waits][wave](now.of(job));
                astray.extend((!is_in_place).then(|| format!("{job}: {}", now.of(job).describe())));
                is_in_place
            };
            let (kept, stale): (Vec<_>, Vec<_>) = self.sets.iter().partition(|set| {
                (0..2).all(|wave| wave_of(set, wave).iter().all(|job| is_in_place(job.text("/name"), wave)))
            });
            for lane in &mut self.lanes {
                if !lane.line.iter().zip(0..).all(|(job, wave)| is_in_place(job, wave)) {
                    lane.line.clear();
                }
            }
            if stale.is_empty() && self.lanes.iter().all(|lane| lane.line.len() == 2) {
                return Ok(Start { sighting: now, requests: jobs::requests(self.lab)? });
            }
            let kept = kept.into_iter().flat_map(names_of).chain(self.lanes.iter().flat_map(|lane| lane.line.clone()));
            let kept: BTreeSet<_> = kept.collect();
            remove_with_pods(self.lab, |name| !name.is_empty() && !kept.contains(name))?;
            (0..2).try_for_each(|wave| self.submit(&stale, wave))?;
        }
        bail!("these jobs do not run or wait as they should:\n{}", astray.join("\n"))
    }

    fn submit(&mut self, sets: &[&Value], wave: usize) -> Result<()> {
        let mut all: Vec<_> = sets.iter().flat_map(|set| wave_of(set, wave)).cloned().collect();
        for lane in self.lanes.iter_mut().filter(|lane| lane.line.len() == wave) {
            self.submitted += 1;
            let (name, mut job) = (format!("{}{:04}", lane.job.text("/queue"), self.submitted), lane.job.clone());
            job["name"] = json!(name);
            lane.line.push(name);
            all.push(job);
        }
        each_at_once(&all, |job| {
            eventually_some("the job is taken", || jobs::submit(&self.lab["manager"], job).map(Some))
        })?;
        let names = all.iter().map(|job| job.text("/name").to_owned()).collect();
        self.left_behind(names, [runs, waits][wave], || jobs::provision(self.lab)).map(drop)
    }

    /// What a change did to the jobs. The lanes move on by one.
    pub fn harms(&mut self, start: &Start) -> Result<Harms> {
        settle(self.lab)?;
        let (now, requests) = (Sighting::take(self.lab)?, jobs::requests(self.lab)?);
        let standing: Vec<_> = self.sets.iter().flat_map(names_of).collect();
        let mut harms = Harms::new();
        for job in standing.iter().chain(self.lanes.iter().flat_map(|lane| &lane.line)) {
            let (before, after) = (start.sighting.of(job), now.of(job));
            let outcomes = [
                ("lost", after.workload()["spec"]["active"] == false),
                ("stopped", runs(before) && (!runs(after) || after.was_stopped_since(before))),
                ("at_risk", start.requests.get(job).is_some_and(|uid| requests.get(job) != Some(uid))),
                ("stranded", standing.contains(job) && lacks_quota(before) && is_refused(after)),
            ];
            if let Some((harm, _)) = outcomes.into_iter().find(|(_, holds)| *holds) {
                println!("  {job} was {harm}: {}", after.describe());
                harms.insert(job.clone(), harm);
            }
        }

        let (first, second): (BTreeSet<_>, BTreeSet<_>) =
            self.lanes.iter().map(|lane| (lane.line[0].clone(), lane.line[1].clone())).unzip();
        let ending: BTreeSet<_> = first.iter().filter(|job| has_started(now.of(job))).cloned().collect();
        let end = || finish(self.lab, |name| ending.contains(name));
        let lost = self.left_behind(ending.clone(), |seen| seen.workload().is("Finished"), end)?;
        remove_with_pods(self.lab, |name| first.contains(name))?;
        let stranded = self.left_behind(second, has_started, || jobs::provision(self.lab))?;
        harms.extend(lost.into_iter().map(|job| (job, "lost")));
        stranded.into_iter().for_each(|job| _ = harms.entry(job).or_insert("stranded"));
        for lane in &mut self.lanes {
            let gone = if lane.line.iter().any(|job| harms.contains_key(job)) { 2 } else { 1 };
            lane.line.drain(..gone);
        }
        Ok(harms)
    }

    /// Those of the jobs that never get so far, though `help` is called all the while.
    fn left_behind(
        &self,
        mut jobs: BTreeSet<String>,
        is_there: fn(&Seen) -> bool,
        help: impl Fn() -> Result<()>,
    ) -> Result<BTreeSet<String>> {
        let mut idle = 0;
        while !jobs.is_empty() {
            help()?;
            sleep(Duration::from_secs(1));
            let (now, count) = (Sighting::take(self.lab)?, jobs.len());
            jobs.retain(|job| !is_there(now.of(job)));
            idle = if jobs.len() < count { 0 } else { idle + 1 };
            if idle == PATIENCE {
                jobs.iter().for_each(|job| println!("  {job} got no further: {}", now.of(job).describe()));
                break;
            }
        }
        Ok(jobs)
    }
}

fn wave_of(set: &Value, wave: usize) -> &[Value] {
    set.items(["/running", "/waiting"][wave])
}

fn names_of(set: &Value) -> impl Iterator<Item = String> {
    (0..2).flat_map(move |wave| wave_of(set, wave)).map(|job| job.text("/name").to_owned())
}

/// A job that names no queue has no Workload.
fn runs(seen: &Seen) -> bool {
    let workload = seen.workload();
    seen.runs() && (workload.is_null() || (workload.is("Admitted") && !workload.is("Finished")))
}

fn has_started(seen: &Seen) -> bool {
    runs(seen) && seen.pods.iter().all(|(_, pod)| pod.text("/status/phase") == "Running")
}

fn waits(seen: &Seen) -> bool {
    !seen.workload().is_null() && !seen.workload().is("Admitted") && !seen.workload().is("Finished")
}

/// Whether Kueue itself says that only other jobs stand in the way.
fn lacks_quota(seen: &Seen) -> bool {
    seen.workload().condition("QuotaReserved").text("/message").contains("insufficient unused quota")
}

fn is_refused(seen: &Seen) -> bool {
    // The gate UnadmittedWorkloadsObservability writes this over the scheduler's last word, for a job that is in line.
    let is_untried = seen.workload().condition("QuotaReserved")["reason"] == "PendingEvaluation";
    !(seen.workload().is("QuotaReserved") || lacks_quota(seen) || is_untried)
}
