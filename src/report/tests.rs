use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::markdown::Markdown;
use super::model::{Recorded, Report};
use super::{Reporter, fields, json};
use crate::cluster::{FIELD_MANAGER, Live, Object};
use crate::fleet::{Fleet, Member, Role};
use crate::impact::{Affected, Effect, EffectReason, FlavorResource, Impact, JobId, QuotaUse, Restart, State};
use crate::kueue::objects::Reference;
use crate::reconcile::{ObjectDiff, Options, Owner};
use crate::release::{KUEUE, Operator};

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
        Self { fleet, notes: Recorded::default(), impact: Impact::default() }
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
        Report { fleet: Some(&self.fleet), notes: &self.notes, impact: &self.impact, now: NOW }
    }

    fn markdown(&self) -> String {
        Markdown(&self.report()).to_string()
    }

    fn json(&self) -> Json {
        let mut bytes = Vec::new();
        json::write(&self.report(), &mut bytes).unwrap();
        serde_json::from_slice(&bytes).unwrap()
    }
}

#[test]
fn the_guide_quotes_a_true_report() {
    let quoted: String = Sample::busy(2, |_| 16)
        .markdown()
        .lines()
        .map(|line| format!("> {line}").trim_end().to_owned() + "\n")
        .collect();
    assert!(include_str!("../../docs/guides/reviewing.md").contains(&quoted), "the guide should quote:\n{quoted}");
}

#[test]
fn a_hundred_clusters_fold_into_one_screen() {
    let alike = Sample::busy(99, |_| 16).markdown();
    let varied = Sample::busy(99, |number| 16 + 8 * (number % 9)).markdown();
    for expected in
        ["99 jobs stopped", "And 89 more.", "| all 100 clusters |", "| all 99 workers | 16 → 8 |", "10 at a time"]
    {
        assert!(alike.contains(expected), "{expected}:\n{alike}");
    }
    for expected in ["| 16–80 → 8–40 |", "10 different changes, such as"] {
        assert!(varied.contains(expected), "{expected}:\n{varied}");
    }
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
    let cases: [(Prepare, &str); 8] = [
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
    sample.notes.errors.insert("Cluster \"<b>*x*</b> @team [a](b)\" lacks `a|b`".to_owned());
    let text = sample.markdown();
    let row = "| ClusterQueue `a` | `spec.cohortName`: unset → `` `<img src=x>`\\|[a](b) `` | `` a\\|b` # c `` |";
    let error = "Cluster \"\\<b\\>\\*x\\*\\</b\\> @\u{2060}team \\[a\\](b)\" lacks `a|b`";
    assert!(text.contains(row) && text.contains(error), "{text}");
}

#[test]
fn the_file_is_replaced_and_its_name_picks_the_format() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str| Reporter::new(folder.path().join(name)).write(None, &Impact::default());
    for (name, start) in [("a.md", "## Kueue plan"), ("a.MD", "## Kueue plan"), ("new/a.txt", "{\n  \"format\": 1")] {
        write(name).and_then(|()| write(name)).unwrap();
        assert!(std::fs::read_to_string(folder.path().join(name)).unwrap().starts_with(start), "{name}");
    }
    assert_eq!(std::fs::read_dir(folder.path().join("new")).unwrap().count(), 1);
    assert!(write("new").unwrap_err().detail.contains("it is not a regular file"));
    assert!(write("a.md/b").unwrap_err().is_error());
}
