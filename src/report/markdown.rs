//! A report as Markdown for a pull request. The gravest news comes first, and every list has a limit, so that the report
//! of any fleet fits in one comment.

mod changes;
mod queues;
mod tree;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Formatter};

use super::model::{Notice, Report};
use super::outcomes::Progress;
use crate::fleet::Role;
use crate::impact::{Affected, Effect, JobId, explanation, in_order, outcome};
use crate::syntax::markdown::{clipped, code, folded, prose, table};
use crate::syntax::prose::{counted, listed};

/// GitHub takes 65,536 characters. This counts bytes, and leaves room for a line of the workflow's own.
pub const LONGEST: usize = 65_000;

const MOST_JOBS: usize = 10;
const MOST_ROWS: usize = 30;
const MOST_NOTICES: usize = 40;
const MOST_UNKNOWN: usize = 5;
const MOST_CLUSTERS: usize = 4;
const MOST_RESOURCES: usize = 3;
/// In characters, of one diagnostic's detail or one paragraph.
const LONGEST_TEXT: usize = 4000;

pub fn of(report: &Report<'_>) -> String {
    let mut texts = [1, 2, 4, 8, 16].into_iter().map(|squeeze| Markdown { report, squeeze }.to_string());
    texts.find(|text| text.len() <= LONGEST).unwrap_or_else(|| {
        format!(
            "{}\n\nThe rest is too long for a comment. The JSON has it all.\n",
            Markdown { report, squeeze: 1 }.heading()
        )
    })
}

struct Markdown<'a> {
    report: &'a Report<'a>,
    /// What every limit is divided by.
    squeeze: usize,
}

impl fmt::Display for Markdown<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (notes, queues) = (self.report.notes, queues::changed(self.report));
        let (forecasts, warnings): (Vec<_>, _) =
            notes.warnings.iter().partition(|it| notes.errors.contains(&it.summary));
        writeln!(f, "{}", self.heading())?;
        self.gains_and_losses(f, &queues)?;
        self.notices(f, "Errors", notes.error_details.iter().chain(forecasts).collect(), true)?;
        self.unknown(f)?;
        self.outcomes(f)?;
        self.jobs(f)?;
        self.notices(f, "Warnings", warnings, false)?;
        self.queues(f, &queues)?;
        self.trees(f)?;
        self.restarts(f)?;
        self.changes(f)
    }
}

impl Markdown<'_> {
    fn most(&self, limit: usize) -> usize {
        limit.div_ceil(self.squeeze)
    }

    fn text(&self, text: &str) -> String {
        prose(&clipped(text, self.most(LONGEST_TEXT)))
    }

    fn clusters<'n>(&self, names: impl IntoIterator<Item = &'n str>) -> String {
        let names: BTreeSet<_> = names.into_iter().collect();
        let members = self.report.fleet.map_or(&[][..], |fleet| fleet.members());
        let workers = members.iter().filter(|member| member.role == Role::Worker).map(|member| member.name.as_str());
        match names.len() {
            count @ 3.. if count == members.len() => format!("all {count} clusters"),
            count @ 3.. if names == workers.collect() => format!("all {count} workers"),
            _ => listed(names.iter().map(code), MOST_CLUSTERS),
        }
    }

    fn heading(&self) -> String {
        let fleet = self.report.fleet.map(|fleet| format!(" for {}", code(fleet.name()))).unwrap_or_default();
        let warnings = match self.report.notes.warnings.len() {
            0 => String::new(),
            count => format!(" ({})", counted(count, "warning")),
        };
        format!("## Kueue {}{fleet}: {}{warnings}", self.report.run(), self.verdict())
    }

    fn verdict(&self) -> String {
        let Report { impact, notes, .. } = self.report;
        let counts = Effect::ALL.map(|effect| (impact.count(effect), effect.name().replace('_', " ")));
        let counts = counts.iter().filter(|(count, _)| *count > 0);
        let effects: Vec<_> = counts.map(|(count, word)| format!("{} {word}", counted(*count, "job"))).collect();
        let effects = effects.join(", ");
        let doubt = match impact.doubts.job_count() {
            _ if !notes.is_finished => Some("it has not finished".to_owned()),
            0 if self.report.unknown().is_empty() => None,
            0 => Some("the effect on jobs is not fully known".to_owned()),
            count => Some(format!("the effect on {} is not known", counted(count, "job"))),
        };
        match doubt {
            _ if !notes.errors.is_empty() && effects.is_empty() => "it fails".to_owned(),
            _ if !notes.errors.is_empty() => format!("it fails, and would leave {effects}"),
            Some(doubt) if effects.is_empty() => doubt,
            Some(doubt) => format!("{effects}, and {doubt}"),
            None if !effects.is_empty() => effects,
            None if notes.changes.is_empty() => "no changes".to_owned(),
            None => "no job is affected".to_owned(),
        }
    }

    fn notices(&self, f: &mut Formatter<'_>, title: &str, all: Vec<&Notice>, is_open: bool) -> fmt::Result {
        if all.is_empty() {
            return Ok(());
        }
        writeln!(f, "\n### {title}")?;
        let (most, longest) = (self.most(MOST_NOTICES), self.most(LONGEST_TEXT));
        for Notice { summary, detail } in all.iter().take(most) {
            writeln!(f, "\n{}", folded(&clipped(summary, longest), &clipped(detail, longest), is_open))?;
        }
        more(f, all.len(), most)
    }

    fn unknown(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (unknown, most) = (self.report.unknown(), self.most(MOST_UNKNOWN));
        for (reason, clusters) in unknown.iter().take(most) {
            let clusters = self.clusters(clusters.iter().map(String::as_str));
            let stop = if clusters.is_empty() { "" } else { ". " };
            writeln!(f, "\n> **Not known:** {clusters}{stop}{}", self.text(reason))?;
        }
        more(f, unknown.len(), most)?;
        match self.report.paused() {
            paused if paused.is_empty() => Ok(()),
            paused => writeln!(f, "\n> **Paused, and so not checked:** {}", self.clusters(paused)),
        }
    }

    fn outcomes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for (cluster, mut found) in self.report.outcomes() {
            let resources = found.resources.remove(&found.outcome).unwrap_or_default();
            alike.entry((found.outcome, resources)).or_default().push(cluster);
        }
        if alike.is_empty() {
            return Ok(());
        }
        let rows = alike.into_iter().map(|((outcome, resources), clusters)| {
            let stress = if outcome <= Progress::NotApplied { "**" } else { "" };
            let resources = listed(resources.into_iter().map(code), MOST_RESOURCES);
            [self.clusters(clusters), format!("{stress}{}{stress}", outcome.words()), resources]
        });
        writeln!(f, "\n### Clusters")?;
        table(f, ["clusters", "outcome", "resources"], rows, self.most(MOST_ROWS))
    }

    fn jobs(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let row = |(id, job): &(&JobId, &Affected)| {
            let queue = job.queue.as_ref().map(code).unwrap_or_default();
            [code(id), code(&job.cluster), queue, prose(&job.size()), job.state.describe(self.report.now)]
        };
        for jobs in in_order(&self.report.impact.jobs).chunk_by(|(_, a), (_, b)| a.effect == b.effect) {
            let Some((_, first)) = jobs.first() else { continue };
            let title = outcome(first.effect, jobs, !self.report.notes.errors.is_empty());
            writeln!(f, "\n### {title}\n\n{}", self.text(&explanation(jobs)))?;
            table(f, ["job", "cluster", "queue", "size", "state"], jobs.iter().map(row), self.most(MOST_JOBS))?;
        }
        Ok(())
    }

    fn restarts(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (controller, restart) in self.report.impact.restarts.iter().take(self.most(MOST_ROWS)) {
            let count = restart.cluster_count();
            writeln!(f, "\n### {} restarts on {}\n", prose(controller), counted(count, "cluster"))?;
            for (position, wave) in restart.waves.iter().enumerate().take(self.most(MOST_ROWS)) {
                let pace = restart.pace(wave);
                let pace = pace.map(|most| format!(", {most} at a time")).unwrap_or_default();
                writeln!(f, "{}. {}{pace}", position + 1, self.clusters(wave.iter().map(String::as_str)))?;
            }
        }
        Ok(())
    }

    fn changes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let rows = changes::rows(self.report);
        if rows.is_empty() {
            return Ok(());
        }
        let rows = rows.into_iter().map(|row| [row.object, row.change, self.clusters(row.clusters)]);
        writeln!(f, "\n### Changes")?;
        table(f, ["object", "change", "clusters"], rows, self.most(MOST_ROWS))
    }
}

fn more(f: &mut Formatter<'_>, total: usize, shown: usize) -> fmt::Result {
    if total > shown { writeln!(f, "\nAnd {} more.", total - shown) } else { Ok(()) }
}
