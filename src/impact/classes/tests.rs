mod replay;

use std::collections::BTreeSet;

use serde_json::json;

use super::*;
use crate::cluster::{Kind, ObjectId};
use crate::kueue::config::{Config, Target};
use crate::kueue::{lifecycle, objects};
use crate::reconcile::observe::diff;
use crate::release::{Image, JOBSET, KUEUE, Operator, Version};
use crate::scheduler::queues::Load;
use crate::scheduler::setup::{Edit, Loads, Setup};
use crate::scheduler::workload::Workload;
use crate::snapshot::recorder::Recorder;
use crate::syntax::json::Lookup;

fn parse(text: &str) -> Json {
    yaml::parse_one(text, Limits::USER).unwrap().value
}

fn merged(mut base: Json, patch: &Json) -> Json {
    json_patch::merge(&mut base, patch);
    base
}

fn rows(subject: &str) -> BTreeSet<String> {
    rows_of(subject).map(|(row, _)| row.to_owned()).collect()
}

fn assert_same(subject: &str, expected: impl IntoIterator<Item = String>) {
    let (rows, expected) = (rows(subject), expected.into_iter().collect::<BTreeSet<_>>());
    let (missing, spare) = (&expected - &rows, &rows - &expected);
    assert!(missing.is_empty() && spare.is_empty(), "{subject} has no row for {missing:?}, and needless {spare:?}");
}

#[test]
fn every_key_gate_and_minor_of_a_known_release_has_a_row() {
    let table: Result<Vec<RowGroup>, _> = Deserialize::deserialize(parse(include_str!("table.yaml")));
    table.unwrap();
    for (prefix, operator) in [("", &KUEUE), ("JobSet", &JOBSET)] {
        let target = |minor| Target { operator: operator.clone(), version: Version::new(0, minor, 0) };
        let config = Config::loaded(target(0), json!({}));
        assert_same(
            &format!("{prefix}Configuration"),
            config.known_keys().into_iter().filter(|key| key != "featureGates"),
        );
        assert_same(
            &format!("{prefix}Gate"),
            config.features().into_keys().chain(["(of Kubernetes)"]).map(str::to_owned),
        );
        let minors = (0..100).filter(|minor| target(*minor).is_known()).map(|minor| format!("0.{minor}"));
        assert_same(&format!("{prefix}Release"), minors.chain(["(downgrade)".to_owned()]));
    }
}

#[test]
fn every_field_of_kueues_kinds_has_a_row() {
    for kind in objects::KINDS {
        let own = if kind == "Workload" { vec!["spec".to_owned()] } else { objects::known_fields(kind) };
        assert_same(kind, own.into_iter().chain(["(created)", "(deleted)", "metadata"].map(str::to_owned)));
    }
}

#[test]
fn a_row_has_one_class_and_only_an_unknown_one_has_a_reach() {
    for group in TABLE.iter() {
        let is_limited = !(group.reaches.is_empty() && group.kinds.is_empty() && group.known_to.is_empty());
        assert!(group.why.ends_with('.') && (group.class == Class::Unknown || !is_limited), "{group:?}");
        for (subject, row) in group.rows.iter().flat_map(|(subject, rows)| rows.iter().map(move |row| (subject, row))) {
            let classes: Vec<_> = rows_of(subject).filter(|(other, _)| other == row).map(|(_, of)| of.class).collect();
            assert!(classes.len() == 1 || classes.iter().all(|class| *class == Class::Unknown), "{subject} {row}");
        }
    }
}

/// `version` or `image` in a Configuration stands for the controller's image.
fn installed(operator: &Operator, mut configuration: Json) -> Installed {
    let mut take = |key| crate::syntax::json::remove(&mut configuration, &[key]);
    let version = take("version").unwrap_or(json!(if operator.is_kueue() { "0.19.2" } else { "0.12.0" }));
    let image = take("image").unwrap_or(json!(format!("example.com/controller:v{}", version.text(&[]))));
    Installed { image: Image(image.text(&[]).to_owned()), configuration }
}

fn id_of(key: &str) -> ObjectId {
    let (kind, name) = key.split_once(' ').unwrap();
    let namespace = ["LimitRange", "LocalQueue"].contains(&kind).then_some("ml");
    let api_version = match kind {
        "LimitRange" | "Namespace" => "v1",
        "DeviceClass" => "resource.k8s.io/v1",
        "PriorityClass" => "scheduling.k8s.io/v1",
        "RuntimeClass" => "node.k8s.io/v1",
        _ => lifecycle::API_VERSION,
    };
    ObjectId::new(&Kind::new(api_version, kind), namespace, name)
}

/// `key` is `Kueue`, `JobSet`, or a kind and a name. Null stands for an object that is not there.
fn differences(key: &str, before: &Json, after: &Json) -> Vec<Difference> {
    if let Some(operator) = [&KUEUE, &JOBSET].into_iter().find(|operator| operator.to_string() == key) {
        return of_controller(operator, &installed(operator, before.clone()), &installed(operator, after.clone()));
    }
    let fields = (!before.is_null()).then(|| diff::values(before, after));
    of_object(&id_of(key), Some(after).filter(|after| !after.is_null()), fields.as_deref())
}

fn loads_of(setup: &Setup, workloads: &[&Workload]) -> Loads {
    let load = |queue: &String| {
        let reserving = workloads.iter().filter(|one| one.reserved_in() == Some(queue)).count();
        (queue.clone(), Load { reserving: Some(reserving as u64), ..Load::default() })
    };
    setup.queues.keys().map(load).collect()
}

/// Each setting that is not known, with the jobs in its reach.
fn in_reach<'w>(
    key: &str,
    [before, after]: [&Json; 2],
    setups: [&Setup; 2],
    workloads: &[&'w Workload],
) -> Vec<(String, Vec<&'w Workload>)> {
    let (id, loads) = (key.contains(' ').then(|| id_of(key)), loads_of(setups[0], workloads));
    let differences = differences(key, before, after);
    let backed = differences.iter().filter_map(Difference::device_resource);
    let backed = backed.chain(before["spec"]["extendedResourceName"].as_str()).map(str::to_owned).collect();
    let around = Surroundings { setups, loads: &loads, object: id.as_ref(), device_resources: Some(&backed) };
    let of_one = |difference: Difference| {
        let jobs = difference.doubts().into_iter().flat_map(|doubt| doubt.reach.jobs(&around, workloads));
        (difference.to_string(), jobs.collect())
    };
    differences.into_iter().map(of_one).collect()
}

#[test]
fn names_the_jobs_in_reach_of_each_change_that_is_not_known() {
    let file = parse(include_str!("tests/cases.yaml"));
    let mut faults = Vec::new();
    for (name, case) in file.entries(&["cases"]) {
        let before = merged(file["objects"].clone(), case.get("objects").unwrap_or(&json!({})));
        let after = merged(before.clone(), &case["change"]);
        let [old, new] = [&before, &after].map(|objects| {
            let mut setup = Setup::default();
            let objects = objects.entries(&[]).filter(|(key, _)| key.contains(' '));
            objects.filter_map(|(key, object)| Edit::of(&id_of(key), Some(object))).for_each(|edit| setup.set(&edit));
            setup
        });
        let jobs = merged(file["jobs"].clone(), case.get("jobs").unwrap_or(&json!({})));
        let workloads: Vec<_> = jobs.entries(&[]).map(|(name, job)| workload(name, job)).collect();
        let (mut reached, mut settings, all) = (BTreeSet::new(), BTreeSet::new(), Vec::from_iter(&workloads));
        for (key, _) in case.entries(&["change"]) {
            for (setting, jobs) in in_reach(key, [&before[key], &after[key]], [&old, &new], &all) {
                settings.extend((!jobs.is_empty()).then_some(setting));
                reached.extend(jobs.into_iter().map(|job| &*job.name));
            }
        }
        let expected: BTreeSet<_> = match case.text(&["reaches"]) {
            "all" => workloads.iter().map(|job| &*job.name).collect(),
            names => names.split_whitespace().collect(),
        };
        let settings = Vec::from_iter(settings).join(", ");
        if reached != expected || case["by"].as_str().is_some_and(|by| by != settings) {
            faults.push(format!("{name}: reaches {reached:?} by {settings}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn workload(name: &str, job: &Json) -> Workload {
    let queue = job.get("runs").or(job.get("waits"));
    let kind = job["kind"].as_str().unwrap_or("Job");
    let owner = json!({"apiVersion": "v1", "kind": kind, "name": name, "controller": true});
    let pod = json!({"containers": [{"resources": {"limits": {"nvidia.com/gpu": 1}}}]});
    let pod = merged(pod, job.get("pod").unwrap_or(&json!({})));
    let pod_set = json!({"name": "main", "count": 1, "template": {"spec": pod}});
    let pod_set = merged(pod_set, job.get("pod_set").unwrap_or(&json!({})));
    let mut json = json!({
        "metadata": {"name": name, "namespace": "ml", "ownerReferences": [owner]},
        "spec": {"queueName": queue, "podSets": [pod_set]},
    });
    if job.get("runs").is_some() {
        let conditions = ["QuotaReserved", "Admitted"].map(|kind| json!({"type": kind, "status": "True"}));
        let held =
            json!({"name": "main", "flavors": {"nvidia.com/gpu": "gpu"}, "resourceUsage": {"nvidia.com/gpu": 1}});
        let admission = json!({"clusterQueue": queue, "podSetAssignments": [held]});
        json["status"] = json!({"admission": admission, "conditions": conditions});
    }
    let json = merged(json, job.get("workload").unwrap_or(&json!({})));
    Recorder::default().record(Deserialize::deserialize(json).unwrap()).unwrap()
}

#[test]
fn no_object_that_a_cluster_accepts_has_a_field_without_a_row() {
    let accepted = parse(include_str!("../../kueue/objects/accepted.yaml"));
    let known = accepted.items(&[]).filter(|object| objects::KINDS.contains(&object.text(&["kind"])));
    let known: Vec<_> = known.collect();
    assert!(known.len() > 5);
    for object in known {
        let found = of_object(&id_of(&format!("{} new", object.text(&["kind"]))), Some(object), None);
        assert!(found.iter().all(|difference| !difference.groups().is_empty()), "{found:?}");
    }
}

#[test]
fn a_gate_on_the_command_line_counts_as_one_in_the_file() {
    let container = json!({"args": ["--config=x", "--feature-gates=PartialAdmission=false"]});
    let deployment = json!({"spec": {"template": {"spec": {"containers": [container]}}}});
    let flagged = crate::operator::running::with_gate_flag(&deployment, json!({}));
    let found: Vec<_> = differences("Kueue", &json!({}), &flagged).iter().map(Difference::to_string).collect();
    assert_eq!(found, ["the gate PartialAdmission"]);
    assert_eq!(differences("Kueue", &flagged, &json!({"featureGates": {"PartialAdmission": false}})), []);
}
