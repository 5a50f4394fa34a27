//! Holds the model and the table to what the real Kueue 0.19.2 did. `docs/testing.md` says how `recorded.jsonl` is made.

use std::sync::Arc;

use super::*;
use crate::impact::Effect;
use crate::impact::predict::predict;
use crate::impact::site::{Site, Sites};
use crate::scheduler::settings::KueueSettings;

const CONFIGURATION: &str = "Configuration";

fn edit(key: &str, object: &Json) -> Option<Edit> {
    if key == CONFIGURATION {
        return Some(Edit::Kueue(Some(
            KueueSettings::read(Some(Version::new(0, 19, 2)), "kueue-system", object).into(),
        )));
    }
    Edit::of(&id_of(key), Some(object).filter(|object| !object.is_null()))
}

/// The recording names a pod of a Deployment by the Deployment.
fn short(name: &str) -> String {
    name.split('-').next().unwrap().to_owned()
}

#[test]
fn no_job_that_the_real_kueue_harmed_is_passed_over() {
    let (mut scene, mut faults, mut effects) = (json!({}), Vec::new(), BTreeSet::new());
    let mut named_last = BTreeMap::new();
    for (position, line) in include_str!("recorded.jsonl").lines().enumerate() {
        let step: Json = serde_json::from_str(line).unwrap();
        scene = merged(scene, &step["scene"]);
        let next = merged(scene.clone(), &step["change"]);
        let (workloads, objects): (Vec<_>, Vec<_>) =
            scene.entries(&[]).partition(|(key, _)| key.starts_with("Workload "));
        let mut recorder = Recorder::default();
        let records =
            workloads.iter().filter_map(|(_, json)| recorder.record(Deserialize::deserialize(*json).unwrap()));
        let workloads: Vec<_> = records.map(Arc::new).collect();
        let all: Vec<_> = workloads.iter().map(Arc::as_ref).collect();
        let mut before = Setup::default();
        objects.iter().filter_map(|(key, object)| edit(key, object)).for_each(|edit| before.set(&edit));
        let loads = loads_of(&before, &all);
        let edits: Vec<_> = step.entries(&["change"]).filter_map(|(key, _)| edit(key, &next[key])).collect();
        let after = before.edited(&edits, &loads);

        let mut reached = BTreeSet::new();
        for (key, _) in step.entries(&["change"]) {
            let (key, [from, to]) = (if key == CONFIGURATION { "Kueue" } else { key }, [&scene[key], &next[key]]);
            let jobs = in_reach(key, [from, to], [&before, &after], &all).into_iter().flat_map(|(_, jobs)| jobs);
            reached.extend(jobs.map(|job| short(&job.owner.as_ref().unwrap().name)));
        }
        let contested = before.queues.keys().cloned().collect();
        let site = Site { before: before.into(), after: after.into(), workloads, contested, ..Site::default() };
        let now = step.text(&["now"]).parse::<jiff::Timestamp>().unwrap().as_second();
        let sites = Sites { by_cluster: [("worker".to_owned(), site)].into(), now, ..Sites::default() };
        let named: BTreeMap<_, _> = predict(&sites).iter().map(|(id, job)| (short(&id.name), job.effect)).collect();

        for (job, harm) in step.entries(&["harmed"]) {
            effects.insert(harm.text(&[]).to_owned());
            let is_named = named.get(job).is_some_and(|effect| *effect != Effect::Stranded || harm == "stranded");
            // Kueue does not try a job whose namespace is refused, so that stranding may show only a step later.
            let was_named = harm == "stranded" && named_last.get(job) == Some(&Effect::Stranded);
            if !is_named && !was_named && !reached.contains(job) {
                faults.push(format!("step {position}: {job} was {harm}, and the plan names {named:?}"));
            }
        }
        let stopped = named.iter().filter(|(job, effect)| **effect == Effect::Stopped && step["harmed"][job].is_null());
        faults.extend(stopped.map(|(job, _)| format!("step {position}: {job} is called stopped, and ran on")));
        named_last = named;
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(effects.contains("stopped") && effects.contains("stranded"), "the recording shows only {effects:?}");
}
