//! The text of the plan's warnings and refusals. Terraform folds diagnostics that share a summary, so each summary
//! names its object.

use std::collections::{BTreeMap, BTreeSet};

use super::{explanation, outcome};
use crate::cluster::Error;
use crate::diagnostic::Diagnostic;
use crate::impact::effect::Effect;
use crate::impact::flaws::Coverage;
use crate::impact::orders::Absent;
use crate::impact::predict::{Affected, JobId};
use crate::impact::summary::{Restart, in_order};
use crate::impact::survey::usage::QuotaUse;
use crate::kueue::objects::Reference;
use crate::scheduler::amount;
use crate::scheduler::design::Flaw;
use crate::scheduler::workload::{Time, Workload};
use crate::syntax::prose::listed;

/// The most jobs, quotas or clusters that one diagnostic lists.
const MOST_LISTED: usize = 10;
const MOST_CAUSES: usize = 3;
const MOST_FLAWS: usize = 8;

/// Rows in aligned columns, indented so that Terraform does not wrap them, and how many of `total` are left out.
fn table<const N: usize>(rows: impl Iterator<Item = [String; N]>, total: usize) -> String {
    let rows: Vec<_> = rows.take(MOST_LISTED).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default();
    let line = |row: &[String; N]| {
        let cells = row.iter().enumerate().map(|(column, cell)| format!("  {cell:<0$}", width(column)));
        cells.collect::<String>().trim_end().to_owned()
    };
    let more = (total > rows.len()).then(|| format!("  and {} more", total - rows.len()));
    rows.iter().map(line).chain(more).collect::<Vec<_>>().join("\n")
}

/// Jobs that one object's change has one effect on. `refusal` says why that is an error, and `first` has the changes
/// that would spare the jobs if they were made before this one.
pub fn jobs(
    subject: &str,
    effect: Effect,
    jobs: Vec<(&JobId, &Affected)>,
    now: Time,
    refusal: Option<&str>,
    first: Option<&Absent>,
) -> Diagnostic {
    let jobs = in_order(jobs);
    let row = |(id, job): &(&JobId, &Affected)| {
        [job.cluster.to_string(), id.to_string(), job.size(), job.state.describe(now)]
    };
    let summary = format!("{subject}: {}", outcome(effect, &jobs, refusal.is_some()));
    let mut detail = format!("{}\n\n{}", table(jobs.iter().map(row), jobs.len()), explanation(&jobs));
    if let Some(first) = first {
        detail += &format!(
            "\n\nThat is so only until {} has changed too, and Terraform may come to that later, or fail there. To avoid it, \
             apply that change first, by itself.",
            listed(first, 5)
        );
    }
    match refusal {
        Some(refusal) => Diagnostic::error(summary, format!("{detail}\n\n{refusal}")),
        None => Diagnostic::warning(summary, detail),
    }
}

pub const LOST_IS_REFUSED: &str =
    "To accept the loss instead, set `disruption = { allow_lost = true }` on the provider.";

pub fn over_the_limit(disrupted: usize, limit: usize) -> String {
    format!(
        "`disruption.max_stopped` is {limit}, and the jobs that this run stops or puts at risk come to {disrupted}. Wait \
         for them to finish, or raise the limit."
    )
}

/// One for each queue.
pub fn exceeded_quotas(quotas: &[&QuotaUse]) -> Vec<Diagnostic> {
    let mut by_queue = BTreeMap::<_, Vec<_>>::new();
    quotas.iter().for_each(|quota| by_queue.entry(&quota.queue).or_default().push(*quota));
    let row = |quota: &&QuotaUse| {
        let [before, after] =
            [quota.before, quota.after].map(|nominal| nominal.map_or("none".to_owned(), amount::text));
        let change = if before == after { format!("quota {after}") } else { format!("quota {before} -> {after}") };
        let most = quota.ceiling.filter(|most| Some(*most) != quota.after);
        let most = most.map(|most| format!(", at most {} with borrowing", amount::text(most))).unwrap_or_default();
        let of = format!("{} {}", quota.of.flavor, quota.of.resource);
        [quota.cluster.clone(), of, format!("{} in use", amount::text(quota.used)), change + &most]
    };
    let warning = |(queue, quotas): (_, Vec<_>)| {
        let detail = format!(
            "{}\n\nThat stops no running job, and new jobs wait until they fit. In a cohort the excess \
             counts as borrowed, so a queue that reclaims can preempt it whenever that queue has jobs waiting.",
            table(quotas.iter().map(row), quotas.len()),
        );
        let limit = if quotas.iter().all(|it| it.before == it.after) { "what it can borrow" } else { "the new quota" };
        Diagnostic::warning(format!("ClusterQueue {queue}: usage will be above {limit}"), detail)
    };
    by_queue.into_iter().map(warning).collect()
}

pub fn restart(controller: &str, restart: &Restart) -> Diagnostic {
    let row = |(position, wave): (usize, &Vec<String>)| {
        let pace = restart.pace(wave).map(|most| format!(" ({most} at a time)"));
        [format!("{}.", position + 1), listed(wave, MOST_LISTED) + &pace.unwrap_or_default()]
    };
    let count = restart.cluster_count();
    let detail = format!(
        "{}\n\nA restart stops no running job. On each cluster, new jobs may wait or be refused for a moment.",
        table(restart.waves.iter().enumerate().map(row), restart.waves.len()),
    );
    let clusters = if count == 1 { "1 cluster".to_owned() } else { format!("{count} clusters, in this order") };
    Diagnostic::warning(format!("{controller} will restart on {clusters}"), detail)
}

/// `refusal` says why that is an error.
pub fn unknown(subject: &str, clusters: &BTreeMap<String, Error>, refusal: Option<&str>) -> Diagnostic {
    let causes = clusters.iter().take(MOST_CAUSES).map(|(name, error)| format!("On cluster {name:?}: {error}\n\n"));
    let detail = format!(
        "The queues and workloads could not be read on: {}.\n\n{}Let the provider list Kueue's objects, Workloads \
         included, and the jobs of its frameworks, or try again when the cluster answers.",
        listed(clusters.keys(), MOST_LISTED),
        causes.collect::<String>(),
    );
    let summary = format!("{subject}: the effect on jobs is unknown");
    match refusal {
        Some(refusal) => Diagnostic::error(summary, format!("{detail} {refusal}")),
        None => Diagnostic::warning(summary, detail),
    }
}

fn names(workloads: &[&Workload]) -> String {
    listed(workloads.iter().map(|workload| workload.job_name()), MOST_LISTED)
}

pub fn busy_queue(cluster: &str, queue: &str, workloads: &[&Workload]) -> Diagnostic {
    let is_admitted = |workload: &&Workload| workload.reservation.as_ref().is_some_and(|held| held.admitted.is_some());
    let (admitted, waiting): (Vec<_>, Vec<_>) = workloads.iter().copied().partition(is_admitted);
    let mut detail =
        format!("On cluster {cluster:?}, ClusterQueue {queue} would be deleted while jobs hold its quota.");
    if !admitted.is_empty() {
        detail += &format!(" These are admitted, and must finish first: {}.", names(&admitted));
    }
    if !waiting.is_empty() {
        detail += &format!(
            " These wait for a worker or an admission check, and give the quota back once this queue is held: {}.",
            names(&waiting)
        );
    }
    detail += &format!(
        "\n\nTo drain this queue alone, keep it and apply `stop_policy = \"Hold\"` on it, or on its team in `kueue_teams`. \
         For all queues there, set `drain = true` on {cluster:?}. Then try again."
    );
    Diagnostic::error("A ClusterQueue's quota is in use", detail)
}

pub fn renamed_queue(queue: &str, clusters: &[&str], workloads: &[&Workload]) -> Diagnostic {
    let detail = format!(
        "These jobs keep running in it, on {}: {}. It goes when they finish.\n\nThe new queue does not count them. If \
         both have the same nodes, give it only the quota that they leave free.",
        listed(clusters, MOST_LISTED),
        names(workloads),
    );
    Diagnostic::warning(format!("ClusterQueue {queue} is renamed while it has admitted workloads"), detail)
}

/// As `cluster a` or `clusters a, b`.
pub fn named_clusters<'a>(names: impl IntoIterator<Item = &'a String, IntoIter: ExactSizeIterator>) -> String {
    let names = names.into_iter();
    format!("cluster{} {}", if names.len() == 1 { "" } else { "s" }, listed(names, 5))
}

/// One warning for flaws of one kind.
pub fn flaws(flaws: &[Flaw], coverage: Coverage) -> Option<Diagnostic> {
    let name = |it: &Reference| format!("{}/{}", it.namespace, it.name).trim_start_matches('/').to_owned();
    // Terraform shows only the first of the warnings that share a summary.
    let subjects: BTreeSet<_> = flaws.iter().map(|flaw| name(&flaw.subject)).collect();
    let summary = format!("{} ({})", flaws.first()?.kind.summary(), listed(subjects, 3));
    let (shown, mut paragraphs) = (flaws.get(..MOST_FLAWS).unwrap_or(flaws), Vec::new());
    for alike in shown.chunk_by(|a, b| a.advice == b.advice) {
        paragraphs.extend(alike.iter().map(|flaw| format!("On {}: {}", named_clusters(&flaw.clusters), flaw.text)));
        paragraphs.extend(alike.first().map(|flaw| flaw.advice.clone()));
    }
    let more = flaws.len() - shown.len();
    paragraphs.extend((more > 0).then(|| format!("There are {more} more like these.")));
    if matches!(coverage, Coverage::Targets { .. }) {
        paragraphs
            .push("This plan is of some resources only. Those that it has not reached count as they are now.".into());
    }
    Some(Diagnostic::warning(summary, paragraphs.join("\n\n")))
}

/// A check of the design that could not run. `whether` is what it would have told, as a clause.
pub fn unchecked_design(whether: &str, cause: &str, clusters: &BTreeSet<String>) -> Diagnostic {
    let detail = format!(
        "On {}, it is not known whether {whether}: {cause}\n\nMend that and plan again, or check it by hand.",
        named_clusters(clusters)
    );
    Diagnostic::warning(format!("The design could not be checked on {}", listed(clusters, 1)), detail)
}
