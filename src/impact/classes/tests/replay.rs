//! Holds the model and the table to what the real Kueue 0.19.2 did. `docs/testing.md` says how the recordings are made.

use std::sync::Arc;

use super::*;
use crate::impact::Effect;
use crate::impact::predict::{blocking, predict};
use crate::impact::site::{Site, Sites};
use crate::kueue::frameworks;
use crate::scheduler::settings::KueueSettings;
use crate::snapshot::recorder::running_job;

const CONFIGURATION: &str = "Configuration";

/// What a plan would say, by the names that a recording gives the jobs.
#[derive(Debug, Default)]
struct Said {
    named: BTreeMap<String, Effect>,
    reached: BTreeSet<String>,
    blocks_admission: bool,
}

fn recording(name: &str) -> String {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/src/impact/classes/tests/recorded");
    std::fs::read_to_string(format!("{folder}/{name}.jsonl")).unwrap()
}

/// All of a recording is in one namespace.
fn own_key(key: &str) -> String {
    if key == CONFIGURATION { "Kueue".to_owned() } else { key.replace(" ml/", " ") }
}

fn edit(key: &str, object: &Json) -> Option<Edit> {
    if key == CONFIGURATION {
        let settings = KueueSettings::read(Some(Version::new(0, 19, 2)), "kueue-system", object);
        return Some(Edit::Kueue(Some(settings.into())));
    }
    Edit::of(&id_of(&own_key(key)), Some(object).filter(|object| !object.is_null()))
}

/// The recording names a pod of a Deployment by the Deployment.
fn short(name: &str) -> String {
    name.split('-').next().unwrap().to_owned()
}

/// One cluster, and the jobs in reach of what is not known of its change.
fn site(objects: &Json, change: &Json) -> (Site, BTreeSet<String>) {
    let of_kind = |kind: &'static str| objects.entries(&[]).filter(move |(key, _)| key.split(' ').next() == Some(kind));
    let mut recorder = Recorder::default();
    let records = of_kind("Workload").filter_map(|(_, json)| recorder.record(Deserialize::deserialize(json).unwrap()));
    let workloads: Vec<_> = records.map(Arc::new).collect();
    let kind = frameworks::named(frameworks::BATCH_JOB).unwrap().job_kind();
    let jobs = of_kind("Job").filter_map(|(_, json)| running_job(&kind, Deserialize::deserialize(json).unwrap()));
    let all: Vec<_> = workloads.iter().map(Arc::as_ref).collect();
    let mut before = Setup::default();
    objects.entries(&[]).filter_map(|(key, object)| edit(key, object)).for_each(|edit| before.set(&edit));

    let changed = change.entries(&[]).map(|(key, patch)| (key, merged(objects[key].clone(), patch)));
    let changed: Vec<_> = changed.collect();
    let edits: Vec<_> = changed.iter().filter_map(|(key, next)| edit(key, next)).collect();
    let after = before.edited(&edits, &loads_of(&before, &all));
    let doubted =
        changed.iter().flat_map(|(key, to)| in_reach(&own_key(key), [&objects[key], to], [&before, &after], &all));
    let reached = doubted.flat_map(|(_, jobs)| jobs).map(|job| short(&job.name)).collect();
    let (contested, jobs) = (before.queues.keys().cloned().collect(), jobs.map(Arc::new).collect());
    (Site { before: before.into(), after: after.into(), workloads, contested, jobs }, reached)
}

fn said(scene: &Json, change: &Json, now: &str) -> Said {
    let now = now.parse::<jiff::Timestamp>().unwrap().as_second();
    let mut sites = Sites { manager: Some("manager".to_owned()), now, ..Sites::default() };
    let mut said = Said::default();
    for (cluster, objects) in scene.entries(&[]) {
        let (site, reached) = site(objects, &change[cluster]);
        sites.by_cluster.insert(cluster.clone(), site);
        said.reached.extend(reached);
    }
    said.named = predict(&sites).iter().map(|(id, job)| (short(&id.name), job.effect)).collect();
    said.blocks_admission = blocking::warnings(&sites).iter().next().is_some();
    said
}

/// The change without each part of the objects that are there already.
fn parts(scene: &Json, change: &Json) -> Vec<Json> {
    let existing = change.entries(&[]).flat_map(|(cluster, objects)| {
        objects.entries(&[]).map(|(key, _)| key).filter(move |key| !scene[cluster][key].is_null())
    });
    let mut parts = vec![change.clone()];
    for key in existing.collect::<BTreeSet<_>>() {
        for mut part in parts.clone() {
            change.entries(&[]).for_each(|(cluster, _)| _ = crate::syntax::json::remove(&mut part, &[cluster, key]));
            parts.push(part);
        }
    }
    parts.split_off(1)
}

/// Such a job could not have been admitted before the change either, whatever happened while it was being reverted.
fn was_held(scene: &Json, job: &str) -> bool {
    scene.entries(&[]).any(|(_, objects)| {
        let local = objects.text(&[&format!("Workload {job}"), "spec", "queueName"]);
        let queue = objects.text(&[&format!("LocalQueue ml/{local}"), "spec", "clusterQueue"]);
        objects.text(&[&format!("ClusterQueue {queue}"), "spec", "stopPolicy"]) == "Hold"
    })
}

/// Gives the harms that the recording shows. `scene` has what the recording leaves out.
fn replay(recording: &str, mut scene: Json) -> BTreeSet<String> {
    let (mut faults, mut harms) = (Vec::new(), BTreeSet::new());
    for line in recording.lines() {
        let step: Json = serde_json::from_str(line).unwrap();
        scene = merged(scene, &step["scene"]);
        let (name, now, is_run) = (step.text(&["name"]), step.text(&["now"]), step["in_any_order"] == true);
        let mut whole = said(&scene, &step["change"], now);
        for part in if is_run { parts(&scene, &step["change"]) } else { Vec::new() } {
            for (job, effect) in said(&scene, &part, now).named.into_iter().filter(|(_, it)| *it != Effect::Stranded) {
                whole.named.entry(job).and_modify(|known| *known = effect.min(*known)).or_insert(effect);
            }
        }
        for (job, harm) in step.entries(&["harmed"]).map(|(job, harm)| (job, harm.text(&[]))) {
            harms.insert(harm.to_owned());
            let mildest = match harm {
                "lost" => Effect::Lost,
                "stranded" => Effect::Stranded,
                _ => Effect::AtRisk,
            };
            let is_told = whole.named.get(job).is_some_and(|effect| *effect <= mildest)
                || whole.reached.contains(job)
                || (harm == "stranded" && (whole.blocks_admission || was_held(&scene, job)));
            faults.extend((!is_told).then(|| format!("{name}: {job} was {harm}, and the plan says {whole:?}")));
        }
        let stopped =
            whole.named.iter().filter(|(job, effect)| **effect == Effect::Stopped && step["harmed"][job].is_null());
        if !is_run {
            faults.extend(stopped.map(|(job, _)| format!("{name}: {job} is called stopped, and ran on")));
        }
        if step["silent"] == true && !(whole.named.is_empty() && whole.reached.is_empty()) {
            faults.push(format!("{name}: it harmed no job, and the plan says {whole:?}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    harms
}

#[test]
fn no_job_that_a_change_from_the_table_harmed_is_passed_over() {
    let harms = &replay(&recording("rows"), json!({})) | &replay(&recording("more_rows"), json!({}));
    assert_eq!(Vec::from_iter(harms), ["at_risk", "lost", "stopped", "stranded"]);
}

#[test]
fn no_job_that_a_run_harmed_is_passed_over() {
    // A line has one set's own objects, and all sets share these.
    let wiring = json!({"manager": {
        "AdmissionCheck multikueue":
            {"spec": {"controllerName": lifecycle::MULTIKUEUE_CONTROLLER, "parameters": {"name": "multikueue"}}},
        "MultiKueueConfig multikueue": {"spec": {"clusters": ["worker1", "worker2"]}},
        "MultiKueueCluster worker1": {"metadata": {"name": "worker1"}},
        "MultiKueueCluster worker2": {"metadata": {"name": "worker2"}},
    }});
    assert_eq!(Vec::from_iter(replay(&recording("runs"), wiring)), ["lost", "stopped", "stranded"]);
}

#[test]
fn the_examples_and_everyday_changes_are_known_with_jobs_of_every_kind() {
    let first: Json = serde_json::from_str(recording("rows").lines().next().unwrap()).unwrap();
    let objects = &first["scene"]["manager"];
    let files = [
        include_str!("../../../../examples/quickstart/kueue.yaml"),
        include_str!("../../../../examples/blueprints/tpu-ci-fleet/manager.yaml"),
        "integrations: {frameworks: [batch/job, leaderworkerset.x-k8s.io/leaderworkerset]}",
    ];
    let mut changes = Vec::from(files.map(|file| json!({CONFIGURATION: parse(file)})));
    // The examples make the rest from the queue resources, and so of these objects.
    let accepted = parse(include_str!("../../../kueue/objects/accepted.yaml"));
    let is_made = |kind: &str| kind != "Workload" && objects::KINDS.contains(&kind);
    let made = accepted.items(&[]).filter(|object| is_made(object.text(&["kind"])));
    changes.extend(made.map(|object| json!({format!("{} new", object.text(&["kind"])): object})));
    for (key, queue) in objects.entries(&[]).filter(|(key, _)| key.starts_with("ClusterQueue ")) {
        let quota = queue.to_string().replace("\"nominalQuota\":\"", "\"nominalQuota\":\"1");
        changes.push(json!({key: serde_json::from_str::<Json>(&quota).unwrap()}));
    }
    assert!(site(objects, &json!({})).0.workloads.len() > 30 && changes.len() > 25);
    for change in changes {
        assert_eq!(site(objects, &change).1, BTreeSet::new(), "{change}");
    }
}
