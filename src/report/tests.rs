use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value as Json, json};

use super::model::{Recorded, Report};
use super::outcomes::ResourceProgress;
use super::{Reporter, fields, json, markdown};
use crate::cluster::{Error, FIELD_MANAGER, Live, Object};
use crate::diagnostic::{Diagnostic, PLUGIN_SAYS};
use crate::fleet::{Fleet, Member, Outcome, Role};
use crate::impact::{Affected, Effect, EffectReason, Impact, JobId, QuotaUse, Redesign, Restart, State};
use crate::kueue::lifecycle::MULTIKUEUE_CONTROLLER;
use crate::kueue::objects::Reference;
use crate::reconcile::rollback::{Form, Rollback};
use crate::reconcile::{Failure, ObjectDiff, Options, Owner, Reason};
use crate::release::{KUEUE, Operator};
use crate::scheduler::amount::FlavorResource;
use crate::scheduler::queues::{Check, ClusterQueue, WorkerConnection};
use crate::scheduler::settings::KueueSettings;
use crate::scheduler::setup::Setup;

const NOW: i64 = 1_800_000_000;
const GPU: &str = "nvidia.com/gpu";

/// `kind` is the API version and the kind, and `name` may have a namespace before it.
fn diff(kind: &str, name: &str, live: Option<Json>, desired: Json) -> ObjectDiff {
    let object = |rest: Json| {
        let (version, kind) = kind.split_once(' ').unwrap();
        let (namespace, name) = name.split_once('/').map_or((None, name), |(space, name)| (Some(space), name));
        let mut body = json!({"apiVersion": version, "kind": kind});
        json_patch::merge(&mut body, &json!({"metadata": {"namespace": namespace, "name": name}}));
        json_patch::merge(&mut body, &rest);
        body
    };
    let live = live.map(|live| {
        let mut live = object(live);
        live["metadata"]["managedFields"] =
            json!([{"manager": FIELD_MANAGER, "operation": "Apply", "fieldsV1": {"f:spec": {}, "f:data": {}}}]);
        Arc::new(Live::fake(&live))
    });
    ObjectDiff::new(Arc::new(Object::new(object(desired)).unwrap()), live, &Owner::default(), &Options::default())
}

fn queue(name: &str, before: Json, after: Json) -> ObjectDiff {
    diff("kueue.x-k8s.io/v1beta2 ClusterQueue", name, Some(json!({"spec": before})), json!({"spec": after}))
}

fn quota(gpus: usize) -> Json {
    let flavor = json!({"name": "h100", "resources": [{"name": GPU, "nominalQuota": gpus.to_string()}]});
    json!({"resourceGroups": [{"flavors": [flavor]}]})
}

fn configuration(before: &str, after: &str) -> ObjectDiff {
    let file = |text: &str| json!({"data": {"controller_manager_config.yaml": text}});
    diff("v1 ConfigMap", "kueue-system/kueue-manager-config", Some(file(before)), file(after))
}

/// A queue of the cohort `ml` that reclaims, with 12 CPUs for each GPU.
fn team(gpus: usize) -> Json {
    let resources = [("cpu", gpus * 12), (GPU, gpus)].map(|(name, quota)| json!({"name": name, "nominalQuota": quota}));
    json!({
        "cohortName": "ml", "namespaceSelector": {}, "preemption": {"reclaimWithinCohort": "Any"},
        "resourceGroups": [{"coveredResources": ["cpu", GPU], "flavors": [{"name": "h100", "resources": resources}]}],
    })
}

fn with(mut spec: Json, patch: Json) -> Json {
    json_patch::merge(&mut spec, &patch);
    spec
}

type Specs<'a> = &'a [(&'a str, Json)];

/// A cluster with these queues and their flavors. A manager's queues dispatch.
fn setup(specs: Specs<'_>, is_manager: bool) -> Arc<Setup> {
    let kueue = KueueSettings::read(None, "kueue-system", &json!({}));
    let mut setup = Setup { kueue: Some(kueue.into()), ..Setup::default() };
    for (name, spec) in specs {
        let mut queue = ClusterQueue::read(&json!({"spec": spec}));
        queue.checks.extend(is_manager.then(|| ("multikueue".to_owned(), [].into())));
        setup.flavors.extend(queue.flavors().map(|flavor| (flavor.to_owned(), Arc::default())));
        setup.queues.insert((*name).to_owned(), queue.into());
    }
    let check = json!({"spec": {"controllerName": MULTIKUEUE_CONTROLLER, "parameters": {"name": "all"}}});
    setup.checks.insert("multikueue".to_owned(), Check::read(&check));
    setup.groups.insert("all".to_owned(), vec!["worker1".to_owned()]);
    setup.connections.insert("worker1".to_owned(), WorkerConnection::read(&json!({})));
    setup.into()
}

struct Sample {
    fleet: Fleet,
    notes: Recorded,
    impact: Impact,
}

impl Sample {
    fn empty(workers: usize) -> Self {
        let worker = |number| Member { name: format!("worker{number}"), ..Member::default() };
        let manager = Member { name: "manager".to_owned(), role: Role::Manager, ..Member::default() };
        let fleet = Fleet::new("training", (1..=workers).map(worker).chain([manager]).collect());
        Self { fleet, notes: Recorded { is_finished: true, ..Recorded::default() }, impact: Impact::default() }
    }

    /// Drains `research`, halves the quota of `batch` and edits the Configuration. `gpus` is each worker's quota.
    fn busy(workers: usize, gpus: fn(usize) -> usize) -> Self {
        let mut sample = Self::empty(workers);
        let of_workers = (1..=workers).map(|number| (format!("worker{number}"), gpus(number), 4 + 8 * (number % 2)));
        let mut clusters: Vec<_> = of_workers.collect();
        let (total, used) = clusters.iter().fold((0, 0), |sum, one| (sum.0 + one.1, sum.1 + one.2));
        clusters.push(("manager".to_owned(), total, used));
        let names: Vec<_> = clusters.iter().map(|one| one.0.clone()).collect();
        for (cluster, before, used) in clusters {
            sample.change(&cluster, &queue("research", json!({}), json!({"stopPolicy": "HoldAndDrain"})));
            sample.change(&cluster, &queue("batch", quota(before), quota(before / 2)));
            sample.change(
                &cluster,
                &configuration("waitForPodsReady: {timeout: 10m}", "waitForPodsReady: {timeout: 30m}"),
            );
            let batch = |gpus| [("batch", with(quota(gpus), json!({"namespaceSelector": {}})))];
            sample.redesign(&cluster, &batch(before), &batch(before / 2));
            let [before, after, used] = [before, before / 2, used].map(|gpus| gpus as i128 * 1000);
            let (queue, of) = ("batch".to_owned(), FlavorResource::new("h100", GPU));
            sample.impact.capacity.insert(cluster.clone(), Some([(of.clone(), before)].into()));
            let quotas = sample.impact.quotas.entry((queue.clone(), of.clone())).or_default();
            let (before, after) = (Some(before), Some(after));
            quotas.insert(cluster.clone(), QuotaUse { cluster, queue, of, before, after, ceiling: None, used });
        }
        let waves = [&names[..1], &names[1..workers], &names[workers..]].map(<[String]>::to_vec).into();
        sample.impact.restarts.insert("Kueue".to_owned(), Restart { waves, max_parallel: Some(10) });
        sample.stop("worker1", "JobSet", "llama-70b", 16, 31 * 3600);
        sample.stop("worker2", "Job", "eval-412", 8, 12 * 60);
        (3..=workers)
            .for_each(|number| sample.stop(&format!("worker{number}"), "Job", &format!("sweep-{number}"), 4, 5000));
        sample
    }

    /// `research` gives 8 of its GPUs on each worker to the new queue `vision`. `batch` stays as it is.
    fn onboarding(workers: usize) -> Self {
        let mut sample = Self::empty(workers);
        for Member { name: cluster, role, .. } in sample.fleet.members().to_vec() {
            let times = if role == Role::Manager { workers } else { 1 };
            let [old, new, vision, batch] = [24, 16, 8, 8].map(|gpus| team(gpus * times));
            let created = diff("kueue.x-k8s.io/v1beta2 ClusterQueue", "vision", None, json!({"spec": vision}));
            sample.change(&cluster, &created);
            sample.change(&cluster, &queue("research", old.clone(), new.clone()));
            let before = [("research", old), ("batch", batch.clone())];
            sample.redesign(&cluster, &before, &[("research", new), ("vision", vision), ("batch", batch)]);
            let (of, scale) = (FlavorResource::new("h100", GPU), 1000 * times as i128);
            sample.impact.capacity.insert(cluster.clone(), Some([(of.clone(), 32 * scale)].into()));
            for (queue, before, after, used) in [("research", Some(24), 16, 12), ("vision", None, 8, 0)] {
                let (cluster, queue, of) = (cluster.clone(), queue.to_owned(), of.clone());
                let (before, after, used) = (before.map(|gpus| gpus * scale), Some(after * scale), used * scale);
                let quotas = sample.impact.quotas.entry((queue.clone(), of.clone())).or_default();
                quotas.insert(cluster.clone(), QuotaUse { cluster, queue, of, before, after, ceiling: None, used });
            }
        }
        sample
    }

    fn redesign(&mut self, cluster: &str, before: Specs<'_>, after: Specs<'_>) {
        let [before, after] = [before, after].map(|specs| setup(specs, cluster == "manager"));
        self.impact.setups.insert(cluster.to_owned(), Redesign { before, after });
    }

    fn change(&mut self, cluster: &str, diff: &ObjectDiff) {
        let operator = Some(&KUEUE).filter(|_| diff.id().kind == "ConfigMap");
        self.notes.change(diff.id(), cluster, diff.action().unwrap(), fields::of(diff, operator));
    }

    fn stop(&mut self, cluster: &str, kind: &str, name: &str, gpus: i128, age: i64) {
        let id = JobId { home: "manager".into(), namespace: "ml".into(), kind: kind.into(), name: name.into() };
        let (reason, state) = (EffectReason::Drained(Reference::queue("research")), State::RunningSince(NOW - age));
        let job = Affected::fake(Effect::Stopped, reason, (cluster, "research"), state, (GPU, gpus * 1000));
        self.impact.jobs.insert(id, job);
    }

    fn report(&self) -> Report<'_> {
        Report::new(Some(&self.fleet), &self.notes, &self.impact, NOW)
    }

    fn markdown(&self) -> String {
        markdown::of(&self.report())
    }

    fn json(&self) -> Json {
        let mut bytes = Vec::new();
        json::write(&self.report(), &mut bytes).unwrap();
        serde_json::from_slice(&bytes).unwrap()
    }
}

#[test]
fn the_guide_quotes_a_true_report() {
    let text = Sample::onboarding(2).markdown();
    let lines = text.lines().take_while(|line| !line.starts_with("<details>"));
    let quoted = Vec::from_iter(lines.map(|line| format!("> {line}").trim_end().to_owned())).join("\n");
    let quoted = quoted.trim_end_matches("\n>");
    assert!(include_str!("../../docs/guides/reviewing.md").contains(quoted), "the guide should quote:\n{quoted}");
}

#[test]
fn the_first_ten_lines_say_who_gains_and_who_loses() {
    let mut sample = Sample::onboarding(50);
    sample.stop("worker1", "Job", "a", 1, 1);
    sample.notes.diagnostic(&Diagnostic::error("Refused", "Why."));
    let text = sample.markdown();
    let expected = [
        "- `research` **loses** `h100 nvidia.com/gpu` on all 50 workers: guaranteed 24 → 16",
        "- `vision` **gains** `h100 nvidia.com/gpu` on all 50 workers: guaranteed none → 8",
        "",
    ];
    assert_eq!(Vec::from_iter(text.lines().skip(2).take(3)), expected);
    assert_eq!(text.matches("\n| `research` |").count(), 1, "{text}");
    assert!(
        !text.contains("`quota ") && text.contains("n2[\"research<br>nominal 24 → 16<br>guaranteed 24 → 16"),
        "{text}"
    );
    assert!(text.contains("- `research` on all 50 workers: `h100 cpu` nominal 288 → 192\n"), "{text}");
    assert!(text.ends_with("---|\n| ClusterQueue `vision` | created | all 51 clusters |\n"), "{text}");
    assert!(text.contains("n0 == joins === n3") && text.matches("```mermaid").count() == 1, "{text}");
}

#[test]
fn many_losses_do_not_crowd_out_a_gain() {
    let names = Vec::from_iter((1..=20).map(|number| format!("team{number}")));
    let specs =
        |less: usize| Vec::from_iter(names.iter().zip(2usize..).map(|(name, gpus)| (name.as_str(), team(gpus - less))));
    let mut sample = Sample::empty(1);
    sample.redesign("worker1", &specs(0), &[specs(1), vec![("vision", team(20))]].concat());
    let text = sample.markdown();
    let top = Vec::from_iter(text.lines().take(10));
    assert!(top[3].starts_with("- `vision` **gains**") && top[9] == "- And 14 more.", "{text}");
    assert!(!text.contains("mermaid"), "the cohort is too large to draw");
}

#[test]
fn a_queue_is_listed_if_its_figures_move() {
    let timid = |gpus| with(team(gpus), json!({"preemption": null}));
    let mut cpus = team(8);
    cpus["resourceGroups"][0]["flavors"][0]["resources"][0]["nominalQuota"] = json!(50);
    let cases: [(Specs<'_>, &[&str]); 4] = [
        (
            &[("a", timid(8)), ("b", timid(8))],
            &["- `a`, `b` **lose** `h100 nvidia.com/gpu` on `worker1`: guaranteed 8 → 0"],
        ),
        (&[("a", team(8)), ("b", team(16))], &["| `a` | `worker1` | `h100 nvidia.com/gpu` | 8 | 8 | 16 → 24 |"]),
        (&[("a", team(8))], &["guaranteed 8 → none", "-. leaves .-"]),
        (&[("a", team(8)), ("b", cpus)], &["| `b` | `worker1` | `h100 cpu` | 96 → 50 | 96 → 50 | 192 → 146 |"]),
    ];
    for (after, expected) in cases {
        let mut sample = Sample::empty(1);
        sample.redesign("worker1", &[("a", team(8)), ("b", team(8))], after);
        let text = sample.markdown();
        assert!(expected.iter().all(|part| text.contains(part)), "{expected:?}:\n{text}");
    }
    let mut sample = Sample::empty(1);
    sample.redesign("worker1", &[("a", team(8)), ("b", team(8))], &[("a", team(8)), ("b", team(16))]);
    let expected = json!({
        "cluster": "worker1", "queue": "a", "flavor": "h100", "resource": GPU, "nominal": {"from": "8", "to": "8"},
        "guaranteed": {"from": "8", "to": "8"}, "maximum": {"from": "16", "to": "24"},
    });
    assert_eq!(sample.json()["queues"][1], expected);
}

#[test]
fn a_manager_has_a_row_only_where_it_does_not_follow_its_workers() {
    const UNLIMITED: usize = 1_000_000_000_000_000;
    for (gpus, has_row) in [(16, false), (40, true), (UNLIMITED, false)] {
        let mut sample = Sample::empty(2);
        for (cluster, gpus) in [("worker1", 8), ("worker2", 8), ("manager", gpus)] {
            sample.redesign(cluster, &[], &[("a", team(gpus))]);
        }
        let text = sample.markdown();
        assert_eq!(text.contains("`manager`"), has_row, "{text}");
        assert_eq!(text.contains("| none → 40 | on each worker |"), has_row, "{text}");
    }
}

#[test]
fn each_diagnostic_is_kept_once_and_without_a_plugins_words() {
    let mut sample = Sample::empty(1);
    let error = Diagnostic::error("Down", format!("It failed\n{PLUGIN_SAYS}swordfish\n\nLog in."));
    let warning = Diagnostic::warning("Odd", "Look.");
    for found in [&error, &warning, &error, &warning, &Diagnostic::error("Taken", "Adopt.").into_forecast()] {
        sample.notes.diagnostic(found);
    }
    let (report, text, forecast) = (sample.json(), sample.markdown(), "Taken, so an apply will fail");
    assert_eq!(report["errors"], json!(["Down", forecast]));
    assert_eq!(report["error_details"], json!([{"summary": "Down", "detail": "It failed\n\nLog in."}]));
    assert_eq!(
        report["warnings"],
        json!([{"summary": "Odd", "detail": "Look."}, {"summary": forecast, "detail": "Adopt."}])
    );
    assert!(["Log in.", "Look.", "Adopt."].iter().all(|part| text.matches(part).count() == 1), "{text}");
}

#[test]
fn a_cluster_has_the_gravest_outcome_of_its_resources() {
    let failure = Failure::new(None, None, Reason::Refused { why: "broken".to_owned(), advice: "" });
    let failed = |rollback| Some(Outcome::Failed { failure: failure.clone(), rollback });
    let cases = [
        (None, false, "waiting"),
        (None, true, "not_applied"),
        (Some(Outcome::Interrupted), false, "applying"),
        (Some(Outcome::Interrupted), true, "interrupted"),
        (Some(Outcome::AwaitsManager), true, "partly_done"),
        (Some(Outcome::Unreachable(Error::Connect("refused".to_owned()))), true, "unreachable"),
        (failed(Rollback::NotNeeded), true, "not_applied"),
        (failed(Rollback::Done { to: Form::Before, except: Vec::new() }), true, "rolled_back"),
        (failed(Rollback::Done { to: Form::Before, except: vec!["a".to_owned()] }), true, "failed"),
    ];
    for (outcome, is_over, word) in cases {
        let mut sample = Sample::empty(1);
        for (position, (resource, outcome)) in [("a", outcome), ("b", Some(Outcome::Done))].into_iter().enumerate() {
            let mut outcomes = BTreeMap::from([("manager".to_owned(), Outcome::Done)]);
            outcomes.extend(outcome.map(|outcome| ("worker1".to_owned(), outcome)));
            sample.notes.applies.insert(position, ResourceProgress::new(resource, &sample.fleet, &outcomes, is_over));
        }
        let expected = json!({"manager": {"outcome": "done", "resources": {}}, "worker1": {"outcome": word, "resources": {word: ["a"]}}});
        assert_eq!(sample.json()["outcomes"], expected);
        assert!(sample.markdown().contains(" | `a` |\n| `manager` | done |  |\n"), "{}", sample.markdown());
    }
}

#[test]
fn a_report_of_any_size_fits_in_a_comment() {
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..12 {
        let letters = Vec::from_iter(["a ", "a|`<@&\n ", "𝒳@<|"][round % 3].chars());
        let (size, workers) = (random.usize(1..=[8, 120][round % 2]), random.usize(2..8));
        let mut text =
            |most| String::from_iter((0..random.usize(1..most)).map(|_| letters[random.usize(..letters.len())]));
        let mut sample = Sample::busy(workers, |number| 8 * number);
        let names = Vec::from_iter((0..size).map(|_| text(300)));
        for name in &names {
            sample.notes.diagnostic(&Diagnostic::warning(text(400), text(9000)));
            sample.notes.diagnostic(&Diagnostic::error(text(400), text(3000)));
            sample.notes.unknown.insert(text(5000), [text(300)].into());
            sample.stop(&text(300), "Job", name, 1, 1);
            sample.change(&text(300), &queue("a", json!({}), json!({"cohortName": text(300)})));
        }
        let cohorts = [text(300), text(300), text(300)];
        let spec = |gpus: usize| with(team(gpus), json!({"cohortName": cohorts[gpus % 3]}));
        let specs = Vec::from_iter(names.iter().zip(1..).map(|(name, gpus)| (name.as_str(), spec(gpus))));
        (0..3).for_each(|_| sample.redesign(&text(300), &[], &specs));
        let text = sample.markdown();
        assert!(text.len() < 65_536, "round {round}: {}", text.len());
        let titles = ["Errors", "Warnings", "Queues", "Changes"];
        assert!(titles.iter().all(|title| text.contains(&format!("\n### {title}\n"))), "round {round}:\n{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_apply_writes_less_often_as_its_report_grows() {
    const STEP: Duration = Duration::from_millis(20);
    let (reporter, noted, writes) = (Reporter::default(), Mutex::new(0), Mutex::new(Vec::new()));
    // On this paused clock, each resource makes every later write take a millisecond longer.
    let write = || async {
        let size = *noted.lock().unwrap();
        writes.lock().unwrap().push(size);
        Duration::from_millis(size)
    };
    let apply = async {
        for _ in 0..1000 {
            *noted.lock().unwrap() += 1;
            reporter.note_unknown(None, String::new());
            tokio::time::sleep(STEP).await;
        }
        tokio::time::sleep(Duration::from_secs(3600)).await;
    };
    tokio::select! { () = reporter.keep_up(write) => (), () = apply => () }
    let writes = writes.into_inner().unwrap();
    let (last, earlier) = writes.split_last().unwrap();
    assert!(*last == 1000 && Duration::from_millis(earlier.iter().sum()) < STEP * 1000 / 5, "{writes:?}");
}

#[test]
fn a_hundred_clusters_fold_into_one_screen() {
    let alike = Sample::busy(99, |_| 16).markdown();
    let varied = Sample::busy(99, |number| 16 + 8 * (number % 9)).markdown();
    for expected in [
        "99 jobs stopped",
        "And 89 more.",
        "| all 100 clusters |",
        "| all 99 workers | `h100 nvidia.com/gpu` | 16 → 8 |",
        "10 at a time",
    ] {
        assert!(alike.contains(expected), "{expected}:\n{alike}");
    }
    assert!(varied.contains("| 16–80 → 8–40 |"), "{varied}");
    assert!([&alike, &varied].iter().all(|text| text.lines().count() < 50), "{alike}\n{varied}");
}

#[test]
fn the_json_has_every_job_and_folds_like_clusters() {
    let report = Sample::busy(12, |_| 16).json();
    assert_eq!(report["totals"], json!({"stopped": 12, "at_risk": 0, "stranded": 0, "lost": 0, "restarts": 13}));
    let (first, jobs) = (&report["jobs"][0], report["jobs"].as_array().unwrap());
    let found = json!(["effect", "cluster", "namespace", "kind", "name", "queue", "requests"].map(|key| &first[key]));
    assert_eq!(
        (found, jobs.len()),
        (json!(["stopped", "worker1", "ml", "JobSet", "llama-70b", "research", {GPU: "16"}]), 12)
    );
    let changes = report["changes"].as_array().unwrap();
    let sizes = changes.iter().map(|change| json!([change["name"], change["clusters"].as_array().unwrap().len()]));
    assert_eq!(
        Json::from_iter(sizes),
        json!([["kueue-manager-config", 13], ["batch", 12], ["batch", 1], ["research", 13]])
    );
    assert_eq!(changes[3]["fields"], json!([{"path": "spec.stopPolicy", "from": null, "to": "HoldAndDrain"}]));
}

#[test]
fn the_heading_never_calls_a_run_harmless_that_may_not_be() {
    let edit = |sample: &mut Sample| sample.change("worker1", &queue("a", quota(1), quota(2)));
    type Prepare = fn(&mut Sample);
    fn doubt(sample: &mut Sample) {
        let job = JobId { home: "worker1".into(), namespace: "ml".into(), kind: "Job".into(), name: "b".into() };
        sample.impact.doubts.note("Kueue", "x".to_owned(), "worker1", [job]);
    }
    let cases: [(Prepare, &str); 11] = [
        (|sample| sample.notes.is_finished = false, "it has not finished"),
        (|sample| sample.notes.diagnostic(&Diagnostic::warning("a", "b")), "no changes (1 warning)"),
        (
            |sample| drop(sample.impact.unread.insert("a".into(), Error::Connect("x".into()))),
            "the effect on jobs is not fully known",
        ),
        (doubt, "the effect on 1 job is not known"),
        (
            |sample| {
                sample.stop("worker1", "Job", "a", 1, 1);
                doubt(sample);
            },
            "1 job stopped, and the effect on 1 job is not known",
        ),
        (|_| (), "no changes"),
        (edit, "no job is affected"),
        (|sample| drop(sample.notes.unknown.insert("x".into(), [].into())), "the effect on jobs is not fully known"),
        (|sample| drop(sample.impact.unknown.insert("a".into(), "x".into())), "the effect on jobs is not fully known"),
        (|sample| _ = sample.notes.errors.insert("x".into()), "it fails"),
        (|sample| sample.stop("worker1", "Job", "a", 1, 1), "1 job stopped"),
    ];
    for (prepare, heading) in cases {
        let mut sample = Sample::empty(1);
        prepare(&mut sample);
        assert_eq!(sample.markdown().lines().next().unwrap(), format!("## Kueue plan for `training`: {heading}"));
    }
}

#[test]
fn a_cluster_that_is_compared_again_keeps_the_later_change() {
    let mut sample = Sample::empty(2);
    for (cluster, gpus) in [("worker1", 1), ("worker2", 2), ("worker1", 2), ("worker2", 2)] {
        sample.change(cluster, &queue("a", quota(gpus), quota(8)));
    }
    assert!(
        matches!(&sample.json()["changes"].as_array().unwrap()[..], [only] if only["clusters"] == json!(["worker1", "worker2"]))
    );
}

#[test]
fn no_value_that_may_be_a_credential_is_listed() {
    let pod = |text: &str| {
        let container = json!({"name": "main", "image": text, "args": [text], "env": [{"name": "A", "value": text}]});
        json!({"spec": {"template": {"spec": {"containers": [container]}}}})
    };
    let plugin = |text: &str| format!("multiKueue: {{providers: [{{name: a, execConfig: {{args: [{text}]}}}}]}}");
    let edited = |kind: &str, body: &dyn Fn(&str) -> Json| diff(kind, "a/b", Some(body("hunter21")), body("hunter22"));
    let cases: [(ObjectDiff, Option<&Operator>); 7] = [
        (edited("v1 Secret", &|text| json!({"data": {"a": text}})), None),
        (edited("v1 ConfigMap", &|text| json!({"data": {"a": text}})), None),
        (edited("v1 Service", &|text| json!({"metadata": {"annotations": {"a": text}}})), None),
        (edited("example.com/v1 Database", &|text| json!({"spec": {"login": text}})), None),
        (edited("apps/v1 Deployment", &pod), None),
        (configuration(&plugin("hunter21"), &plugin("hunter22")), Some(&KUEUE)),
        (configuration("{}", &plugin("hunter22")), Some(&KUEUE)),
    ];
    for (diff, operator) in cases {
        let listed = json!(fields::of(&diff, operator)).to_string();
        assert!(listed.contains("(sensitive value)") && !listed.contains("hunter2"), "{}: {listed}", diff.id());
    }
}

#[test]
fn names_and_values_stay_text_in_markdown() {
    let mut sample = Sample::empty(1);
    sample.change("a|b`\n# c", &queue("a", json!({}), json!({"cohortName": "`<img src=x>`|[a](b)"})));
    sample.notes.diagnostic(&Diagnostic::error("<b>", "Cluster \"<b>*x*</b> @team [a](b)\" lacks `a|b`"));
    let names = ["a\"]\nclick n0 \"x\"", "<b>*x*</b>", "`**y**`", "1. z", "www.a.test", "fa:fa-car $$x$$ #35;"];
    let specs = names.map(|name| (name, with(team(8), json!({"cohortName": "```\n<i>end</i>"}))));
    sample.redesign("a\\|b", &[], &specs);
    let text = sample.markdown();
    let row = "| ClusterQueue `a` | `spec.cohortName`: unset → `` `<img src=x>`\\|[a](b) `` | `` a\\|b` # c `` |";
    let error = "Cluster \"\\<b\\>\\*x\\*\\</b\\> @\u{2060}team \\[a\\](b)\" lacks `a|b`";
    assert!(text.contains(row) && text.contains(error), "{text}");
    assert!(
        text.contains("[\"a#34;#93;#32;click#32;n0#32;#34;x#34;<br>") && text.matches("\n```").count() == 2,
        "{text}"
    );
}

#[test]
fn each_file_is_replaced_and_its_name_picks_the_format() {
    let (folder, reporter) = (tempfile::tempdir().unwrap(), Reporter::default());
    let read = |name: &str| std::fs::read_to_string(folder.path().join(name)).unwrap();
    reporter.set_files(["a.md", "b.MD", "new/a.txt"].map(|name| folder.path().join(name)).into());
    reporter.write(None, &Impact::default());
    assert!(
        read("a.md").starts_with("## Kueue plan: it has not finished")
            && read("new/a.txt").contains("\"finished\": false")
    );
    reporter.write_last(None, &Impact::default());
    assert!(read("b.MD") == "## Kueue plan: no changes\n" && read("new/a.txt").starts_with("{\n  \"format\": 1"));
    assert_eq!(std::fs::read_dir(folder.path().join("new")).unwrap().count(), 1);
    assert!(reporter.take_failures().is_empty());

    reporter.set_files(["new", "a.md/b", "z.md"].map(|name| folder.path().join(name)).into());
    reporter.write_last(None, &Impact::default());
    let failures = reporter.take_failures();
    assert!(
        failures.iter().count() == 2 && failures.has_errors() && failures.to_string().contains("not a regular file")
    );
    assert!(!read("z.md").is_empty());
}
