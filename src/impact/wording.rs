//! The words for jobs that warnings and reports share.

pub mod reasons;
pub mod warnings;

use super::effect::Effect;
use super::predict::{Affected, JobId, State};
use super::summary::headline;
use crate::scheduler::amount;
use crate::scheduler::workload::Time;
use crate::syntax::prose::span;

const MOST_REASONS: usize = 3;

impl Affected {
    /// As `16 nvidia.com/gpu`.
    pub fn size(&self) -> String {
        let requests = self.requests();
        headline(&requests).map(|(resource, amount)| format!("{} {resource}", amount::text(amount))).unwrap_or_default()
    }
}

impl State {
    /// `running` or `waiting`, and since when.
    pub fn word_and_time(self) -> (&'static str, Time) {
        match self {
            Self::RunningSince(since) => ("running", since),
            Self::WaitingSince(since) => ("waiting", since),
        }
    }

    /// As `running for 31 h`.
    pub fn describe(self, now: Time) -> String {
        let (verb, since) = self.word_and_time();
        format!("{verb} for {}", span(now.saturating_sub(since)))
    }
}

/// As `2 running jobs will be stopped`.
pub fn outcome(effect: Effect, jobs: &[(&JobId, &Affected)], is_refused: bool) -> String {
    let (count, all_run) = (jobs.len(), jobs.iter().all(|(_, job)| matches!(job.state, State::RunningSince(_))));
    let will = if is_refused { "would" } else { "will" };
    let (noun, are) = if count == 1 { ("job", "is") } else { ("jobs", "are") };
    match effect {
        Effect::Lost => format!("{count} {noun} {will} be lost"),
        Effect::Stopped => format!("{count} running {noun} {will} be stopped"),
        Effect::AtRisk if all_run => format!("{count} running {noun} {are} at risk"),
        Effect::AtRisk => format!("{count} {noun} {are} at risk"),
        Effect::Stranded => format!("{count} waiting {noun} {will} be stranded"),
    }
}

/// The first few reasons among these jobs, and then the advice for them.
pub fn explanation(jobs: &[(&JobId, &Affected)]) -> String {
    let mut reasons = Vec::new();
    for reason in jobs.iter().map(|(_, job)| &job.reason) {
        if reasons.len() < MOST_REASONS && !reasons.contains(&reason) {
            reasons.push(reason);
        }
    }
    let mut sentences: Vec<_> = reasons.iter().map(|reason| reason.to_string()).collect();
    if jobs.iter().any(|(id, job)| &*id.kind == "Pod" && matches!(job.effect, Effect::Stopped | Effect::AtRisk)) {
        sentences.push("Kueue stops a Pod by deleting it, and does not make it again.".to_owned());
    }
    for advice in reasons.iter().filter_map(|reason| reason.advice()) {
        if !sentences.contains(&advice) {
            sentences.push(advice);
        }
    }
    sentences.join(" ")
}
