//! A report as JSON. Keys may be added within a format, and none is removed or given another meaning.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::{Map, Value as Json, json};

use super::model::{Notice, Report};
use super::outcomes::ClusterOutcome;
use super::queues::{ClusterQueues, Measure, Shift};
use crate::impact::{Affected, Effect, JobId, QuotaUse, in_order};
use crate::scheduler::amount::{self, FlavorResource};

const FORMAT: u8 = 1;

/// A list that is written item by item, since a change may name tens of thousands of jobs.
struct Streamed<I>(I);

impl<I: Iterator<Item = Json> + Clone> Serialize for Streamed<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

#[derive(Serialize)]
struct Document<'a, Jobs, Quotas, Queues, Changes> {
    format: u8,
    run: &'a str,
    finished: bool,
    fleet: Option<&'a str>,
    totals: Map<String, Json>,
    errors: Vec<&'a String>,
    error_details: &'a BTreeSet<Notice>,
    warnings: &'a BTreeSet<Notice>,
    unknown: Vec<Json>,
    paused: Vec<&'a str>,
    outcomes: BTreeMap<&'a str, ClusterOutcome<'a>>,
    jobs: Jobs,
    restarts: Vec<Json>,
    quotas: Quotas,
    queues: Queues,
    changes: Changes,
}

pub fn write(report: &Report<'_>, mut to: impl Write) -> io::Result<()> {
    let impact = report.impact;
    let counts = Effect::ALL.map(|effect| (effect.name(), impact.count(effect)));
    let totals = counts.into_iter().chain([("restarts", impact.restart_count())]);
    let restarts = impact.restarts.iter().map(|(controller, restart)| {
        json!({"controller": controller, "waves": restart.waves, "max_parallel": restart.max_parallel})
    });
    let changes = report.changes().map(|(id, variant)| {
        json!({
            "clusters": variant.clusters, "group": id.group, "kind": id.kind, "namespace": id.namespace, "name": id.name,
            "action": variant.action, "fields": variant.fields,
        })
    });
    let doubts: BTreeMap<_, _> = impact.doubts.iter().collect();
    let unknown = report.unknown().into_iter().map(|(reason, clusters)| match doubts.get(&reason) {
        None => json!({"clusters": clusters, "reason": reason}),
        Some(reached) => {
            let names = reached.jobs.iter().map(|id| json!({"namespace": id.namespace, "kind": id.kind, "name": id.name}));
            json!({"clusters": clusters, "reason": reason, "jobs": reached.jobs.len(), "reached": names.collect::<Json>()})
        }
    });
    let queues = report.queues.iter().flat_map(|(cluster, all)| {
        all.queues.iter().flat_map(move |(name, shifts)| {
            let changed = shifts.iter().filter(|(_, shift)| shift.is_change());
            changed.map(move |(of, shift)| queue((cluster, name, of), shift, all))
        })
    });
    let jobs = in_order(&impact.jobs);
    let document = Document {
        format: FORMAT,
        run: report.run(),
        finished: report.notes.is_finished,
        fleet: report.fleet.map(|fleet| fleet.name()),
        totals: totals.map(|(name, count)| (name.to_owned(), count.into())).collect(),
        errors: report.notes.errors.iter().collect(),
        error_details: &report.notes.error_details,
        warnings: &report.notes.warnings,
        unknown: unknown.collect(),
        paused: report.paused(),
        outcomes: report.outcomes(),
        jobs: Streamed(jobs.iter().map(|(id, affected)| job(id, affected))),
        restarts: restarts.collect(),
        quotas: Streamed(
            impact.quotas.values().flat_map(|by_cluster| by_cluster.values()).map(|one| quota(one, report)),
        ),
        queues: Streamed(queues),
        changes: Streamed(changes),
    };
    serde_json::to_writer_pretty(&mut to, &document)?;
    writeln!(to)
}

fn job(id: &JobId, job: &Affected) -> Json {
    let requests: Map<_, _> =
        job.requests().into_iter().map(|(name, amount)| (name, amount::text(amount).into())).collect();
    let (state, since) = job.state.word_and_time();
    json!({
        "effect": job.effect.name(), "cluster": job.cluster, "namespace": id.namespace, "kind": id.kind, "name": id.name,
        "queue": job.queue, "requests": requests, "reason": job.reason.to_string(), "advice": job.reason.advice(),
        "state": state, "since": jiff::Timestamp::from_second(since).ok().map(|time| time.to_string()),
    })
}

fn quota(quota: &QuotaUse, report: &Report<'_>) -> Json {
    json!({
        "cluster": quota.cluster, "queue": quota.queue, "flavor": quota.of.flavor, "resource": quota.of.resource,
        "from": quota.before.map(amount::text), "to": quota.after.map(amount::text), "used": amount::text(quota.used),
        "exceeded": quota.is_exceeded(), "allocatable": report.allocatable(quota).map(amount::text),
    })
}

fn queue((cluster, name, of): (&str, &str, &FlavorResource), shift: &Shift, all: &ClusterQueues<'_>) -> Json {
    let [guaranteed, nominal, maximum] = Measure::ALL.map(|measure| {
        let [from, to] = shift.of(measure).map(|amount| amount.map(amount::text));
        all.knows(measure).then(|| json!({"from": from, "to": to}))
    });
    json!({
        "cluster": cluster, "queue": name, "flavor": of.flavor, "resource": of.resource,
        "nominal": nominal, "guaranteed": guaranteed, "maximum": maximum,
    })
}
