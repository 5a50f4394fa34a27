//! A report as Markdown for a pull request. The gravest news comes first, and every table has a limit, so that the
//! report of any fleet fits in one comment.

mod changes;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Formatter};

use super::model::Report;
use crate::fleet::Role;
use crate::impact::{Affected, Amount, Effect, JobId, QuotaUse, explanation, figure, in_order, outcome};
use crate::syntax::markdown::{code, prose, table};
use crate::syntax::prose::{counted, listed};

const MOST_JOBS: usize = 10;
const MOST_ROWS: usize = 30;
const MOST_NOTICES: usize = 5;
const MOST_CLUSTERS: usize = 4;

pub struct Markdown<'a>(pub &'a Report<'a>);

impl fmt::Display for Markdown<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.totals(f)?;
        self.notices(f)?;
        self.jobs(f)?;
        self.restarts(f)?;
        self.quotas(f)?;
        self.changes(f)
    }
}

impl Markdown<'_> {
    fn clusters<'n>(&self, names: impl IntoIterator<Item = &'n str>) -> String {
        let names: BTreeSet<_> = names.into_iter().collect();
        let members = self.0.fleet.map_or(&[][..], |fleet| fleet.members());
        let workers = members.iter().filter(|member| member.role == Role::Worker).map(|member| member.name.as_str());
        match names.len() {
            count @ 3.. if count == members.len() => format!("all {count} clusters"),
            count @ 3.. if names == workers.collect() => format!("all {count} workers"),
            _ => listed(names.iter().map(code), MOST_CLUSTERS),
        }
    }

    fn headline(&self) -> String {
        let Report { impact, notes, .. } = self.0;
        let counts = Effect::ALL.map(|effect| (impact.count(effect), effect.name().replace('_', " ")));
        let counts = counts.iter().filter(|(count, _)| *count > 0);
        let effects: Vec<_> = counts.map(|(count, word)| format!("{} {word}", counted(*count, "job"))).collect();
        let effects = effects.join(", ");
        let doubt = match impact.doubts.job_count() {
            0 => None,
            count => Some(format!("the effect on {} is not known", counted(count, "job"))),
        };
        let doubt =
            doubt.or((!self.0.unknown().is_empty()).then(|| "the effect on jobs is not fully known".to_owned()));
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

    fn totals(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Report { fleet, impact, notes, .. } = self.0;
        let fleet = fleet.map(|fleet| format!(" for {}", code(fleet.name()))).unwrap_or_default();
        writeln!(f, "## Kueue {}{fleet}: {}", self.0.run(), self.headline())?;
        if notes.changes.is_empty() {
            return Ok(());
        }
        let stress = |count: usize| if count == 0 { "0".to_owned() } else { format!("**{count}**") };
        let [lost, stopped, at_risk, stranded] = Effect::ALL.map(|effect| stress(impact.count(effect)));
        let clusters: BTreeSet<_> = self.0.changes().flat_map(|(_, variant)| &variant.clusters).collect();
        let changed = format!("{} on {}", counted(notes.changes.len(), "object"), counted(clusters.len(), "cluster"));
        let row = [lost, stopped, at_risk, stranded, stress(impact.restart_count()), changed];
        table(f, ["lost", "stopped", "at risk", "stranded", "restarts", "changed"], [row].into_iter(), 1)
    }

    fn notices(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut list = |title: &str, lines: Vec<String>| {
            lines.iter().take(MOST_NOTICES).try_for_each(|line| writeln!(f, "\n> **{title}:** {line}"))?;
            match lines.len().checked_sub(MOST_NOTICES) {
                Some(more @ 1..) => writeln!(f, "\n> And {more} more."),
                _ => Ok(()),
            }
        };
        list("Error", self.0.notes.errors.iter().map(|summary| prose(summary)).collect())?;
        let unknown = self.0.unknown().into_iter().map(|(reason, clusters)| match clusters.is_empty() {
            true => prose(&reason),
            false => format!("{}. {}", self.clusters(clusters.iter().map(String::as_str)), prose(&reason)),
        });
        list("Not known", unknown.collect())?;
        let paused = Some(self.0.paused()).filter(|names| !names.is_empty());
        list("Paused, and so not checked", paused.map(|names| self.clusters(names)).into_iter().collect())
    }

    fn jobs(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let row = |(id, job): &(&JobId, &Affected)| {
            let queue = job.queue.as_ref().map(code).unwrap_or_default();
            [code(id), code(&job.cluster), queue, prose(&job.size()), job.state.describe(self.0.now)]
        };
        for jobs in in_order(&self.0.impact.jobs).chunk_by(|(_, a), (_, b)| a.effect == b.effect) {
            let Some((_, first)) = jobs.first() else { continue };
            let title = outcome(first.effect, jobs, !self.0.notes.errors.is_empty());
            writeln!(f, "\n### {title}\n\n{}", prose(&explanation(jobs)))?;
            table(f, ["job", "cluster", "queue", "size", "state"], jobs.iter().map(row), MOST_JOBS)?;
        }
        Ok(())
    }

    fn restarts(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (controller, restart) in &self.0.impact.restarts {
            let count = restart.cluster_count();
            writeln!(f, "\n### {} restarts on {}\n", prose(controller), counted(count, "cluster"))?;
            for (position, wave) in restart.waves.iter().enumerate().take(MOST_ROWS) {
                let pace = restart.pace(wave);
                let pace = pace.map(|most| format!(", {most} at a time")).unwrap_or_default();
                writeln!(f, "{}. {}{pace}", position + 1, self.clusters(wave.iter().map(String::as_str)))?;
            }
        }
        Ok(())
    }

    fn quotas(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut rows = Vec::new();
        for ((queue, of), by_cluster) in &self.0.impact.quotas {
            let mut alike = BTreeMap::<_, Vec<&QuotaUse>>::new();
            // Where each worker has a quota of its own, the workers share a row, with ranges.
            let is_varied = by_cluster.values().map(|quota| (quota.before, quota.after)).collect::<BTreeSet<_>>().len()
                > MOST_CLUSTERS;
            for quota in by_cluster.values() {
                let role = self.0.fleet.and_then(|fleet| fleet.member(&quota.cluster)).map(|member| member.role);
                let values = (!is_varied).then_some((quota.before, quota.after));
                alike.entry((role == Some(Role::Manager), values)).or_default().push(quota);
            }
            for quotas in alike.into_values() {
                let span = |of: fn(&QuotaUse) -> Option<Amount>| range(quotas.iter().filter_map(|quota| of(quota)));
                let over = quotas.iter().filter(|quota| quota.is_exceeded()).count();
                let used = match (span(|quota| Some(quota.used)), over) {
                    (used, 0) => used,
                    (used, _) if over == quotas.len() => format!("**{used}, above the quota**"),
                    (used, _) => format!("**{used}, above the quota on {}**", counted(over, "cluster")),
                };
                let (capacity, is_short) = self.capacity(&quotas);
                let row = [
                    code(queue),
                    code(format!("{} {}", of.flavor, of.resource)),
                    self.clusters(quotas.iter().map(|quota| quota.cluster.as_str())),
                    format!("{} → {}", span(|quota| quota.before), span(|quota| quota.after)),
                    used,
                    capacity,
                ];
                rows.push((over == 0 && !is_short, row));
            }
        }
        if rows.is_empty() {
            return Ok(());
        }
        rows.sort_by_key(|(fits, _)| *fits);
        let rows = rows.into_iter().map(|(_, row)| row);
        writeln!(f, "\n### Quota")?;
        table(f, ["queue", "resource", "clusters", "quota", "in use", "nodes hold"], rows, MOST_ROWS)
    }

    /// The cell, and whether some quota is above what the nodes hold. Quota of CPU and memory often is, on purpose.
    fn capacity(&self, quotas: &[&QuotaUse]) -> (String, bool) {
        let held: Option<Vec<_>> = quotas.iter().map(|quota| self.0.allocatable(quota)).collect();
        let Some(held) = held else { return ("not known".to_owned(), false) };
        let is_short =
            |(quota, held): &(&&QuotaUse, &Amount)| quota.of.resource.contains('/') && quota.after > Some(**held);
        match (range(held.iter().copied()), quotas.iter().zip(&held).filter(is_short).count()) {
            (text, 0) => (text, false),
            (text, short) if short == quotas.len() => (format!("**{text}, below the quota**"), true),
            (text, short) => (format!("**{text}, below the quota on {}**", counted(short, "cluster")), true),
        }
    }

    fn changes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let rows = changes::rows(self.0);
        if rows.is_empty() {
            return Ok(());
        }
        let rows = rows.into_iter().map(|row| [row.object, row.change, self.clusters(row.clusters)]);
        writeln!(f, "\n### Changes")?;
        table(f, ["object", "change", "clusters"], rows, MOST_ROWS)
    }
}

fn range(amounts: impl Iterator<Item = Amount> + Clone) -> String {
    match amounts.clone().min().zip(amounts.max()) {
        None => "none".to_owned(),
        Some((least, most)) if least == most => figure(least),
        Some((least, most)) => format!("{}–{}", figure(least), figure(most)),
    }
}
