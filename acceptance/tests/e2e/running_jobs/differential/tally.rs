//! Compares what plans named with what happened, and keeps the counts.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use acceptance::prelude::*;

use super::oracle::Harm;
use crate::common::job::Job;

/// Fewer changes than this are too few for every effect to occur, or for a share to mean much.
const ENOUGH_FOR_SHARES: usize = 100;

/// How much of what was planned for a world was applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    OneChange,
    WholeRun,
    CutShort,
}

#[derive(Default)]
pub struct Tally {
    /// How many worlds were changed, and how far.
    extents: BTreeMap<Extent, usize>,
    /// Of the worlds that got all that was planned, those of which the plan named a job, and those of them with no harm.
    warnings: (usize, usize),
    /// By kind of change.
    pub changes: BTreeMap<String, usize>,
    /// The worlds that were left out, since their jobs preempted each other before any change.
    pub restless: usize,
    jobs: usize,
    /// By effect, the jobs that plans named.
    named: BTreeMap<String, usize>,
    /// By effect, the jobs that it befell.
    seen: BTreeMap<&'static str, usize>,
    /// The `at_risk` jobs of the worlds where one of them was evicted.
    at_risk_with_cause: usize,
    /// Jobs called `stranded` or `lost` that ran to their end. A plan may be too careful, so this fails nothing.
    false_alarms: usize,
    disagreements: usize,
}

impl Tally {
    pub fn change_count(&self) -> usize {
        self.changes.values().sum()
    }

    /// Counts one world's jobs, and returns a line for each on which the report was wrong or too careful.
    pub fn compare(&mut self, jobs: &[Job], report: &Value, harm: &Harm, extent: Extent) -> Vec<String> {
        let (mut remarks, mut at_risk, mut preempted) = (Vec::new(), 0, false);
        let is_whole = extent != Extent::CutShort;
        *self.extents.entry(extent).or_default() += 1;
        if is_whole && jobs.iter().any(|job| !effects(report, &job.name).is_empty()) {
            self.warnings.0 += 1;
            self.warnings.1 += usize::from(jobs.iter().all(|job| harm.gravest(&job.name, extent).is_none()));
        }
        for Job { name, .. } in jobs {
            let named = effects(report, name);
            named.iter().for_each(|effect| *self.named.entry((*effect).to_owned()).or_default() += 1);
            let is_stopped = harm.stopped.contains(name);
            let outcomes = [
                ("stopped", is_stopped, &["stopped", "at_risk", "lost"][..]),
                ("stranded", is_whole && harm.stranded.contains(name), &["stranded", "lost"]),
                ("lost", harm.lost.contains_key(name), &["lost"]),
            ];
            let mut faults = Vec::new();
            for (effect, _, covered_by) in outcomes.into_iter().filter(|(_, occurred, _)| *occurred) {
                *self.seen.entry(effect).or_default() += 1;
                if !covered_by.iter().any(|effect| named.contains(effect)) {
                    let way = harm.lost.get(name).map(|way| format!(" ({way})")).unwrap_or_default();
                    faults.push(format!("WRONG: {name} was {effect}{way}, and the plan said {named:?}"));
                }
            }
            // Of a run, the plan also names what only another order would do.
            if named.contains("stopped") && !is_stopped && extent == Extent::OneChange {
                faults.push(format!("WRONG: {name} was called stopped, and ran on"));
            }
            self.disagreements += faults.len();
            remarks.extend(faults);
            if is_whole && (named.contains("stranded") || named.contains("lost")) && harm.finished.contains(name) {
                self.false_alarms += 1;
                remarks.push(format!("too careful: {name} was called {named:?}, and ran to its end"));
            }
            at_risk += usize::from(named.contains("at_risk"));
            preempted |= named.contains("at_risk") && is_stopped;
        }
        if preempted {
            self.at_risk_with_cause += at_risk;
        } else if at_risk > 0 && is_whole {
            remarks.push(format!("too careful: {at_risk} were called at_risk, and none was evicted"));
        }
        self.jobs += jobs.len();
        remarks
    }

    pub fn verdict(&self) -> Result<()> {
        ensure!(
            self.disagreements == 0,
            "the plans were wrong {} times; each case is printed above",
            self.disagreements
        );
        ensure!(!self.seen.is_empty(), "no job came to harm, so nothing was tested");
        if self.extents.get(&Extent::OneChange) >= Some(&ENOUGH_FOR_SHARES) {
            ensure!(self.seen.len() == 3 && self.at_risk_with_cause > 0, "an effect never occurred");
            ensure!(
                2 * self.at_risk_with_cause >= self.at_risk(),
                "fewer than half of the jobs at risk had cause to be"
            );
        }
        Ok(())
    }

    fn at_risk(&self) -> usize {
        self.named.get("at_risk").copied().unwrap_or_default()
    }
}

/// The effects that a report gives a job.
pub fn effects<'a>(report: &'a Value, job: &str) -> BTreeSet<&'a str> {
    report.items("/jobs").iter().filter(|entry| entry["name"] == job).map(|entry| entry.text("/effect")).collect()
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} changes over {} jobs: {:?}", self.change_count(), self.jobs, self.changes)?;
        writeln!(f, "worlds changed: {:?}", self.extents)?;
        writeln!(f, "applied whole and warned of: {}, of which {} harmed no job", self.warnings.0, self.warnings.1)?;
        writeln!(f, "worlds left out, as they never came to rest: {}", self.restless)?;
        writeln!(f, "jobs named: {:?}\njobs harmed: {:?}", self.named, self.seen)?;
        writeln!(
            f,
            "at risk, in a change that evicted one of them: {} of {}",
            self.at_risk_with_cause,
            self.at_risk()
        )?;
        writeln!(f, "called stranded or lost, and ran to their end: {}", self.false_alarms)?;
        write!(f, "disagreements: {}", self.disagreements)
    }
}
