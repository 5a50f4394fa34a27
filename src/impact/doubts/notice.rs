//! The doubts that reach a job, as data and in words.

use std::collections::{BTreeMap, BTreeSet};

use crate::diagnostic::Diagnostic;
use crate::impact::classes::Doubt;
use crate::impact::predict::JobId;
use crate::syntax::prose::{counted, indented, listed};

const MOST_LISTED: usize = 10;
const MOST_CAUSES: usize = 5;

/// By the object or controller that changes, and then by the cause in words.
#[derive(Clone, Debug, Default)]
pub struct Doubts(BTreeMap<String, BTreeMap<String, Reached>>);

#[derive(Clone, Debug, Default)]
pub struct Reached {
    pub clusters: BTreeSet<String>,
    pub jobs: BTreeSet<JobId>,
}

pub(super) fn cause(doubt: &Doubt, settings: &BTreeSet<String>) -> String {
    if settings.is_empty() {
        return doubt.why.to_owned();
    }
    format!("The provider cannot foresee the effect of {}. {}", listed(settings, MOST_LISTED), doubt.why)
}

impl Doubts {
    /// Where no job is in reach, nothing is unknown.
    pub fn note(&mut self, subject: &str, cause: String, cluster: &str, jobs: impl IntoIterator<Item = JobId>) {
        let mut jobs = jobs.into_iter().peekable();
        if jobs.peek().is_some() {
            let reached = self.0.entry(subject.to_owned()).or_default().entry(cause).or_default();
            reached.clusters.insert(cluster.to_owned());
            reached.jobs.extend(jobs);
        }
    }

    /// Adds one resource's doubts to the run's. A refusal is given every time, and a warning only if it has news.
    pub fn admit(&mut self, other: Self, is_refused: bool) -> Vec<Diagnostic> {
        let found = other.diagnostics(is_refused).collect();
        if self.add(other) || is_refused { found } else { Vec::new() }
    }

    /// Tells whether any job is new to its doubt.
    pub(super) fn add(&mut self, other: Self) -> bool {
        let mut has_grown = false;
        for (subject, causes) in other.0 {
            for (cause, Reached { clusters, jobs }) in causes {
                let known = self.0.entry(subject.clone()).or_default().entry(cause).or_default();
                has_grown |= !jobs.is_subset(&known.jobs);
                known.clusters.extend(clusters);
                known.jobs.extend(jobs);
            }
        }
        has_grown
    }

    /// Each doubt as a paragraph, with what it could reach.
    pub fn iter(&self) -> impl Iterator<Item = (String, &Reached)> {
        self.0.iter().flat_map(|(subject, causes)| {
            causes.iter().map(move |(cause, reached)| {
                (format!("{subject} could reach {}. {cause}", counted(reached.jobs.len(), "job")), reached)
            })
        })
    }

    /// Each job counts once, however many doubts reach it.
    pub fn job_count(&self) -> usize {
        self.0.values().flat_map(BTreeMap::values).flat_map(|reached| &reached.jobs).collect::<BTreeSet<_>>().len()
    }

    /// One for each object or controller.
    fn diagnostics(&self, is_refused: bool) -> impl Iterator<Item = Diagnostic> {
        self.0.iter().map(move |(subject, causes)| {
            let jobs: BTreeSet<_> = causes.values().flat_map(|reached| &reached.jobs).collect();
            let clusters: BTreeSet<_> = causes.values().flat_map(|reached| &reached.clusters).collect();
            let mut paragraphs: Vec<_> = causes.keys().take(MOST_CAUSES).cloned().collect();
            let left_out = causes.len() - paragraphs.len();
            paragraphs.extend((left_out > 0).then(|| format!("The report has {} more.", counted(left_out, "reason"))));
            let summary =
                format!("{subject}: the effect on jobs is not known, and could reach {}", counted(jobs.len(), "job"));
            let detail = format!(
                "In reach on {}:{}\n\n{}\n\nTry the change on one cluster first, or make it when these jobs have finished.",
                listed(clusters, MOST_LISTED),
                indented(jobs, MOST_LISTED),
                paragraphs.join("\n\n"),
            );
            if !is_refused {
                return Diagnostic::warning(summary, detail);
            }
            let refusal = "`disruption` sets a limit, which this change cannot be held to. To make it all the same, set \
                           `allow_unknown = true` there.";
            Diagnostic::error(summary, format!("{detail} {refusal}"))
        })
    }
}
