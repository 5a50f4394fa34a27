//! The sentences that open and close an answer, and its layout on a terminal.

use std::fmt::Display;

use console::measure_text_width;

use super::answer::{Action, ClusterAnswer, Explanation, JobRef, JobState, Passage, Reason, Step};
use super::scene::{Scene, record, renewed};
use super::standing::{changed_at, stopped_at};
use crate::impact::headline;
use crate::inspect::terminal::{Terminal, Tone, safe};
use crate::kueue::api::time;
use crate::scheduler::amount::{self, Amount, Amounts};
use crate::syntax::json::Lookup;
use crate::syntax::prose::{listed, span};

const MOST_NAMED: usize = 4;
const MOST_CLAUSES: usize = 3;

pub const WITH_QUOTA: &str = "with a nominal quota of ";

fn joined(all: &[impl Display], word: &str) -> String {
    match all.split_last() {
        Some((last, rest)) if (1..MOST_NAMED).contains(&rest.len()) => {
            format!("{} {word} {last}", listed(rest, MOST_NAMED))
        }
        _ => listed(all, MOST_NAMED - 1),
    }
}

/// As `a, b and c`.
pub fn all_of(all: &[impl Display]) -> String {
    joined(all, "and")
}

pub fn ending(jobs: Vec<JobRef>) -> Step {
    let message = match (jobs.iter().any(|job| job.holds_quota), jobs.len()) {
        (true, 1) => format!("when {} ends", all_of(&jobs)),
        (true, _) => format!("when {} have ended", all_of(&jobs)),
        (false, 1) => format!("after {} has gone first and ended", all_of(&jobs)),
        (false, _) => format!("after {} have gone first and ended", all_of(&jobs)),
    };
    Step { action: Action::JobsEnd { jobs }, message }
}

pub fn deletion(jobs: Vec<JobRef>) -> Step {
    let verb = if jobs.len() == 1 { "is" } else { "are" };
    let message = format!("when {}, which can never fit, {verb} deleted", all_of(&jobs));
    Step { action: Action::JobsEnd { jobs }, message }
}

/// A remedy's steps as one clause that follows "It starts".
pub fn clause_of(steps: &[Step], is_certain: bool) -> String {
    let (ends, changes): (Vec<_>, Vec<_>) = steps.iter().partition(|step| step.ending().is_some());
    let mut changes: Vec<_> = changes.into_iter().map(|step| step.message.as_str()).collect();
    // A manager and its worker may need the same setting.
    changes.dedup();
    for position in (1..changes.len()).rev() {
        if changes[position - 1].starts_with(WITH_QUOTA) {
            changes[position] = changes[position].trim_start_matches(WITH_QUOTA);
        }
    }
    let is_instant = is_certain && steps.iter().all(|step| matches!(step.action, Action::Patch { .. }));
    let changes = format!("{}{}", if is_instant { "at once " } else { "" }, changes.join(" and "));
    let parts = [changes.as_str()].into_iter().chain(ends.into_iter().rev().map(|step| step.message.as_str()));
    listed(parts.filter(|part| !part.is_empty()), usize::MAX)
}

fn ordinal(number: usize) -> String {
    match (number, number % 100, number % 10) {
        (1, ..) => "first".to_owned(),
        (2, ..) => "second".to_owned(),
        (3, ..) => "third".to_owned(),
        (_, 11..=13, _) | (.., 0 | 4..) => format!("{number}th"),
        (.., 1) => format!("{number}st"),
        (.., 2) => format!("{number}nd"),
        _ => format!("{number}rd"),
    }
}

impl Scene {
    fn requests(&self) -> Amounts {
        let job = record(&self.home.workload).or_else(|| record(&renewed(&self.home.workload, self.now)));
        job.map(|job| job.requests()).unwrap_or_default()
    }

    /// Whether the answer's first line gives the job's size in this resource.
    pub fn is_headline(&self, resource: &str) -> bool {
        headline(&self.requests()).is_some_and(|(own, _)| own == resource)
    }

    /// With its resource, unless the first line has named that.
    pub fn amount(&self, resource: &str, amount: Amount) -> String {
        if self.is_headline(resource) { amount::text(amount) } else { format!("{} {resource}", amount::text(amount)) }
    }
}

impl Explanation {
    pub(super) fn summarise(&self, scene: &Scene) -> String {
        let (job, workload, requests) =
            (format!("{} {}", self.job.kind, self.job), &scene.witness().workload, scene.requests());
        let size = headline(&requests).map(|(resource, amount)| format!("{} {resource}", amount::text(amount)));
        let [with, r#for] =
            ["with", "for"].map(|word| size.as_ref().map(|size| format!(" {word} {size}")).unwrap_or_default());
        let created = time(workload.at(&["metadata", "creationTimestamp"]).as_str());
        let since = |condition: &str| {
            span(scene.now - if workload.holds(condition) { changed_at(workload, condition) } else { created })
        };
        // A job that a manager has admitted stands in one line on each worker.
        let is_dispatched = self.clusters.first().is_some_and(|row| row.name != scene.home.name);
        let lines = self.clusters.iter().take(if is_dispatched { usize::MAX } else { 1 }).map(|row| &row.finding);
        let best = lines.filter_map(|it| Some((it.position?, it.queue.as_ref()?))).min();
        let place = best.map(|(position, queue)| format!("{} in {queue}.", ordinal(position)));
        let stands = |verb| place.as_ref().map(|place| format!(" It {verb} {place}")).unwrap_or_default();
        match self.state {
            JobState::Finished if workload.holds("Finished") => format!("{job} finished {} ago.", since("Finished")),
            JobState::Finished => format!("{job} has finished."),
            JobState::Running => format!("{job} has run for {}{with}.", since("Admitted")),
            JobState::Waiting if workload.holds("Admitted") && !workload.holds("Evicted") => {
                format!("{job} was admitted {} ago{with}, and its pods are not ready.", since("Admitted"))
            }
            JobState::Waiting => {
                let waited = span(scene.now - stopped_at(workload).unwrap_or(created));
                format!("{job} has waited {waited}{for}.{}", stands("is"))
            }
            JobState::WouldWait if self.is_unknown() => format!("Whether {job} would start{with} is not known."),
            JobState::WouldWait => format!("{job} would wait{for}.{}", stands("would be")),
            JobState::WouldStart => {
                let dispatches = |row: &ClusterAnswer| {
                    row.name == scene.home.name
                        && scene.home.multikueue_check().is_some()
                        && row.finding.reason != Reason::NotManaged
                };
                let starting =
                    self.clusters.iter().filter(|row| row.finding.passage != Passage::Stopped && !dispatches(row));
                let clusters: Vec<_> = starting.map(|row| &row.name).collect();
                format!(
                    "{job} {} start on {}{with}.",
                    if self.certain { "would" } else { "should" },
                    joined(&clusters, "or")
                )
            }
        }
    }

    pub(super) fn conclude(&self) -> String {
        let is_preempting = |row: &&ClusterAnswer| row.finding.reason == Reason::Preempts;
        let passes = self.clusters.iter().any(|row| matches!(row.finding.reason, Reason::Fits | Reason::Preempts));
        let Some(first) = self.remedies.first() else {
            let mut victims: Vec<_> = self
                .clusters
                .iter()
                .filter(is_preempting)
                .flat_map(|row| &row.finding.jobs)
                .map(JobRef::to_string)
                .collect();
            victims.sort();
            victims.dedup();
            let has_choice = self.clusters.iter().filter(|row| row.finding.passage != Passage::Stopped).count() > 1;
            return match self.state {
                JobState::WouldStart if self.clusters.iter().all(|row| !is_preempting(&row)) && self.certain => {
                    "It would preempt no job.".to_owned()
                }
                JobState::WouldStart if victims.is_empty() => String::new(),
                JobState::WouldStart => format!(
                    "It {} preempt {}.",
                    if has_choice || !self.certain { "may" } else { "would" },
                    all_of(&victims)
                ),
                JobState::Waiting if passes => "It should start when Kueue next looks at its queue.".to_owned(),
                JobState::Waiting | JobState::WouldWait => "What would make it start is not known.".to_owned(),
                JobState::Running | JobState::Finished => String::new(),
            };
        };
        let (mut singles, mut clauses) = (Vec::new(), Vec::new());
        for remedy in self.remedies.iter().filter(|remedy| remedy.certain == first.certain) {
            match &remedy.steps[..] {
                [only] if let Some([job]) = only.ending().filter(|jobs| jobs.iter().all(|job| job.holds_quota)) => {
                    singles.push(job)
                }
                _ if clauses.contains(&remedy.message) => {}
                _ => clauses.push(remedy.message.clone()),
            }
        }
        singles.truncate(MOST_NAMED);
        // If the end of a single job is enough, the remedies that wait for several are left out.
        if !singles.is_empty() {
            clauses.retain(|clause| !clause.starts_with("when ") && !clause.starts_with("after "));
            clauses.insert(0, format!("when {} ends", joined(&singles, "or")));
        }
        // A remedy that needs no waiting is moved up, so that it is not cut off.
        if let Some(instant) = clauses.iter().position(|clause| clause.starts_with("at once")) {
            clauses.swap(instant, instant.min(MOST_CLAUSES - 1));
        }
        clauses.truncate(MOST_CLAUSES);
        let verb = match self.state {
            _ if !first.certain => "may start",
            JobState::WouldWait => "would start",
            _ => "starts",
        };
        let caution = match first.message.contains(WITH_QUOTA) {
            true => " The nodes must hold that much. Otherwise, ask for less.",
            false => "",
        };
        format!("It {verb} {}.{caution}", clauses.join(", or "))
    }

    pub fn text(&self, terminal: Terminal) -> String {
        let mut text = terminal.paragraph("", Tone::Strong, &self.summary);
        let width = |name: &str| measure_text_width(&safe(name));
        let widest = self.clusters.iter().map(|row| width(&row.name)).max().unwrap_or_default();
        for row in &self.clusters {
            let tone = match row.finding.reason {
                Reason::Fits | Reason::Admitted | Reason::Finished => Tone::Good,
                reason if reason.is_lasting() => Tone::Bad,
                _ => Tone::Warning,
            };
            let lead = format!("  {}{:gap$}", terminal.paint(tone, &row.name), "", gap = widest - width(&row.name) + 2);
            text += &terminal.paragraph(&lead, Tone::Plain, &row.finding.message);
            if let Some(said) = &row.kueue_message {
                text += &terminal.paragraph(&" ".repeat(widest + 4), Tone::Faint, format!("Kueue: {said}"));
            }
        }
        if let Some(eviction) = &self.evicted {
            text += &terminal.paragraph("", Tone::Plain, &eviction.message);
            if !eviction.kueue_message.is_empty()
                && self.clusters.iter().all(|row| row.kueue_message.as_ref() != Some(&eviction.kueue_message))
            {
                text += &terminal.paragraph("  ", Tone::Faint, format!("Kueue: {}", eviction.kueue_message));
            }
        }
        text.extend(self.notes.iter().chain(&self.unread).map(|line| terminal.paragraph("", Tone::Faint, line)));
        if !self.conclusion.is_empty() {
            text += &terminal.paragraph("", Tone::Strong, &self.conclusion);
        }
        text
    }
}
