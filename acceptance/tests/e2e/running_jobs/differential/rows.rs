//! Changes made from the provider's own table, over jobs of many kinds: the plan's report against what Kueue then does.
//!
//! Each step changes the manager, and is then taken back, so that every plan is judged by itself.

pub mod coverage;
mod crew;
mod jobs;
mod score;
mod steps;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use acceptance::json::now;
use acceptance::prelude::*;
use crew::Crew;
use jobs::NAMESPACE;
use score::Score;
use steps::{Step, Table, merged, rows_in};

use super::recording::{Recording, Scene};
use super::{entries, remember_all_kinds};
use crate::common::{ask_for_report, report};
use crate::configuration::differential::{gates_of_the_controller, refusal_by_the_controller};

const WORLD: &str = include_str!("rows/world.yaml");
const SAMPLES: &str = include_str!("rows/samples.yaml");

pub fn every_row_of_the_table_keeps_its_word(lab: &Lab) -> Result<()> {
    let (table, world) = (Table::read()?, yaml(WORLD)?);
    let (steps, excuses) = steps_and_excuses(lab, &table, &world["base"])?;
    let tf = lab.terraform("")?;
    ask_for_report(&tf);
    tf.set_provider("disruption", json!({ "allow_lost": true }))?;
    set_up(lab, &tf, &world)?;

    let chosen = chosen_steps(steps.len())?;
    let (mut score, mut recording, mut crew) = (Score::default(), Recording::start()?, Crew::new(lab, &world));
    for (position, step) in steps.iter().enumerate().filter(|(position, _)| chosen.contains(position)) {
        let (clock, name) = (Instant::now(), step.sample.text("/name"));
        println!("step {position} of {}: {name}", steps.len());
        let (start, roles) = (crew.muster()?, crew.roles());
        let scene = || Scene::take(lab)?.with_roles(&roles);
        let before = recording.is_some().then(scene).transpose()?;
        configure(&tf, &world, &step.sample["patch"])?;
        let made = tf.plan_with(&["-refresh=false"]).and_then(|plan| {
            let said = (report(&tf)?, plan.warnings(), now());
            plan.apply().map(|_| said)
        });
        match made {
            Err(error) => score.fault(step, &format!("{error:#}")),
            Ok((report, warnings, planned_at)) => {
                wait_until_kueue_acts(&lab["manager"])?;
                let harms = crew.harms(&start)?;
                print_crashes(&lab["manager"])?;
                let said = score.add(step, &report, &warnings, &harms);
                println!("  {said}, and {} jobs were harmed, in {:.0?}", harms.len(), clock.elapsed());
                if let Some((recording, before)) = recording.as_mut().zip(before) {
                    let harmed: BTreeMap<_, _> =
                        harms.iter().map(|(job, it)| (roles.get(job).unwrap_or(job), it)).collect();
                    let line =
                        json!({ "name": name, "now": planned_at, "harmed": harmed, "silent": step.sample["silent"] });
                    recording.add(line, before, scene()?)?;
                }
            }
        }
        configure(&tf, &world, &json!({}))?;
        tf.apply_with(&["-refresh=false"]).with_context(|| format!("taking back {name}"))?;
        wait_until_kueue_acts(&lab["manager"])?;
    }
    score.verdict(&table, &steps, &excuses)
}

/// `ACCEPTANCE_STEPS` is a list of ranges, as `0..3,7..8`.
fn chosen_steps(count: usize) -> Result<BTreeSet<usize>> {
    let (ranges, mut chosen) = (std::env::var("ACCEPTANCE_STEPS").unwrap_or(format!("0..{count}")), BTreeSet::new());
    for range in ranges.split(',') {
        let (first, end) = range.split_once("..").context("ACCEPTANCE_STEPS is a list of ranges")?;
        chosen.extend(first.parse::<usize>()?..end.parse()?);
    }
    Ok(chosen)
}

/// The steps, and the groups of rows that no step can change.
fn steps_and_excuses(lab: &Lab, table: &Table, base: &Value) -> Result<(Vec<Step>, Vec<Value>)> {
    let (samples, mut gates) = (yaml(SAMPLES)?, gates_of_the_controller(lab)?);
    let mut excuses = samples.items("/not_run").to_vec();
    let listed = table.rows().filter_map(|((subject, gate), _)| (subject == "Gate").then_some(gate));
    let listed: BTreeSet<_> = listed.filter(|gate| !gate.starts_with('(')).collect();
    gates.retain(|gate, _| listed.contains(gate));
    let absent: Vec<_> = listed.iter().filter(|gate| !gates.contains_key(*gate)).collect();
    excuses.push(json!({ "why": "The controller has no such gate.", "rows": { "Gate": absent } }));
    gates.retain(|gate, _| !excuses.iter().flat_map(rows_in).any(|(subject, row)| subject == "Gate" && row == *gate));

    let steps = table.steps(base, samples.items("/samples"), &gates)?;
    let head = json!({ "apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration" });
    let mut refusals = Vec::new();
    for patch in steps.iter().map(|step| &step.sample["patch"]["Configuration"]).filter(|patch| patch.is_object()) {
        let file = merged(&merged(&head, &base["Configuration"]), patch);
        refusals.extend(refusal_by_the_controller(lab, &file.to_string())?);
    }
    ensure!(refusals.is_empty(), "the controller would not start:\n{}", refusals.join("\n"));
    Ok((steps, excuses))
}

fn set_up(lab: &Lab, tf: &Terraform, world: &Value) -> Result<()> {
    let manager = &lab["manager"];
    jobs::install_crds(lab)?;
    configure(tf, world, &json!({}))?;
    tf.apply_with(&["-target=kueue_multikueue.this"])?;
    // The world's own connection to the worker has a copy of the credentials that the provider made.
    let secret = manager.get("MultiKueueCluster", "worker1")?;
    let secret =
        manager.get("Secret", &format!("kueue-system/{}", secret.text("/spec/clusterSource/kubeConfig/location")))?;
    let metadata = json!({ "namespace": "kueue-system", "name": "byhand" });
    manager.apply(&json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": secret["data"] }))?;
    tf.apply_with(&["-refresh=false"])?;
    remember_all_kinds(lab)?;
    lab.clusters().try_for_each(|cluster| cluster.create_namespace(NAMESPACE))?;
    jobs::prepare(manager)
}

/// Writes the configuration, with this patch over the manager's part.
fn configure(tf: &Terraform, world: &Value, patch: &Value) -> Result<()> {
    let manager = merged(&world["base"], patch);
    let documents = |objects: &Value| {
        let documents = entries(objects).filter_map(|(key, body)| {
            let (kind, name) = key.split_once(' ')?;
            let namespace = ["LimitRange", "LocalQueue", "Workload"].contains(&kind).then_some(NAMESPACE);
            let head = json!({ "apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind });
            let head = merged(&head, &json!({ "metadata": { "name": name, "namespace": namespace } }));
            Some(format!("---\n{}\n", merged(&head, body)))
        });
        documents.collect::<String>()
    };
    let overrides = |key: &str| json!({ "manager": { "config": manager[key].to_string() }, "worker1": { "config": world["base"][key].to_string() } });
    let wired = ["kueue_multikueue.this"];
    let resources = json!({
        "kueue_jobset_install": { "this": { "version": JobSet.version(), "cluster_overrides": overrides("JobSetConfiguration") } },
        "kueue_config": { "this": {
            "version": Kueue.version(), "cluster_overrides": overrides("Configuration"),
            "timeouts": { "update": "4m" }, "depends_on": ["kueue_jobset_install.this"],
        } },
        "kueue_multikueue": { "this": { "depends_on": ["kueue_config.this"] } },
        "kueue_manifests": {
            "manager": { "name": "manager", "yaml": documents(&manager), "workers": [], "depends_on": wired },
            "worker": { "name": "worker", "yaml": documents(&world["worker"]), "on_manager": false, "depends_on": wired },
        },
    });
    tf.write("world.tf.json", json!({ "resource": resources }).to_string()).map(drop)
}

/// A crash explains harm that no plan could foresee.
fn print_crashes(cluster: &Cluster) -> Result<()> {
    let pods = cluster.controller_pods(Kueue)?;
    for pod in pods.iter().filter(|pod| pod.at("/status/containerStatuses/0/restartCount").as_u64() > Some(0)) {
        let log =
            cluster.get_text(&format!("/api/v1/namespaces/kueue-system/pods/{}/log?previous=true", pod.name()))?;
        let lines: Vec<_> = log.lines().collect();
        println!("  Kueue crashed:\n{}", lines[lines.len().saturating_sub(40)..].join("\n"));
    }
    Ok(())
}

/// A controller that has just started is ready before it leads. One that leads says why a Workload has no queue.
fn wait_until_kueue_acts(cluster: &Cluster) -> Result<()> {
    cluster.apply_yaml(
        "{apiVersion: kueue.x-k8s.io/v1beta2, kind: Workload, metadata: {namespace: default, name: canary},
          spec: {queueName: none, podSets: [{name: main, template: {spec: {containers: [{name: main, image: none}]}}}]}}",
    )?;
    eventually("Kueue leads", || Ok(!cluster.get("Workload", "default/canary")?.condition("QuotaReserved").is_null()))?;
    cluster.delete("Workload", "default/canary")?;
    cluster.wait_until_gone("Workload", "default/canary")
}
