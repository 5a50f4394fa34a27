//! Changes made from the provider's own table, over jobs of many kinds: the plan's report against what Kueue then does.
//!
//! Each step changes the same base, so its plan also takes back the step before.

mod jobs;
mod recording;
mod steps;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use acceptance::json::now;
use acceptance::prelude::*;
use jobs::NAMESPACE;
use recording::{Recording, Scene};
use steps::{Row, Step, Table, entries, merged};

use super::number;
use crate::configuration::differential::{gates_of_the_controller, refusal_by_the_controller};
use crate::running_jobs::sighting::{Seen, Sighting, settle};
use crate::running_jobs::{ask_for_report, remember_kinds, report};

const WORLD: &str = include_str!("rows/world.yaml");

#[derive(Default)]
struct Score {
    rows: BTreeSet<Row>,
    /// By what the plan said, how many steps there were and how many of them harmed no job.
    plans: BTreeMap<&'static str, (usize, usize)>,
    faults: Vec<String>,
    /// The jobs that the last plan called stranded.
    stranded: Vec<Value>,
}

pub fn every_row_of_the_table_keeps_its_word(lab: &Lab) -> Result<()> {
    let (cluster, table, world) = (&lab["worker1"], Table::read()?, yaml(WORLD)?);
    let mut gates = gates_of_the_controller(lab)?;
    gates.retain(|gate, _| table.row_of("Gate", gate).is_some());
    let steps = table.steps(&world, &gates)?;
    let head = json!({ "apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration" });
    let mut refusals = Vec::new();
    for step in &steps {
        let file = merged(&head, &merged(&world["base"], &step.patch)["Configuration"]);
        refusals.extend(refusal_by_the_controller(lab, &file.to_string())?);
    }
    ensure!(refusals.is_empty(), "the controller would not start:\n{}", refusals.join("\n"));

    let tf = lab.terraform("")?;
    ask_for_report(&tf);
    tf.set_provider("disruption", json!({ "allow_lost": true }))?;
    configure(&tf, &world["base"])?;
    tf.apply()?;
    remember_kinds(lab)?;
    cluster.create_namespace(NAMESPACE)?;
    jobs::prepare(cluster)?;
    for (wave, runs) in [("/running", true), ("/waiting", false)] {
        world.items(wave).iter().try_for_each(|job| jobs::submit(cluster, job))?;
        for job in world.items(wave).iter().map(|job| job.text("/name")) {
            eventually(&format!("{job} is {wave}"), || {
                let sighting = Sighting::take(lab)?;
                let seen = sighting.of(job);
                ensure!(if runs { seen.runs() && is_admitted(seen) } else { waits(seen) }, "{}", seen.describe());
                Ok(true)
            })?;
        }
    }
    settle(lab)?;

    let names: Vec<_> =
        ["/running", "/waiting"].iter().flat_map(|wave| world.items(wave)).map(|job| job.text("/name")).collect();
    let (first, most) = (number("ACCEPTANCE_FIRST_STEP", 0)? as usize, number("ACCEPTANCE_STEPS", u64::MAX)? as usize);
    let (mut score, mut recording, mut last) = (Score::default(), Recording::start(), world["base"].clone());
    for (position, step) in steps.iter().enumerate().skip(first).take(most) {
        let (start, next) = (Instant::now(), merged(&world["base"], &step.patch));
        let scene = recording.as_ref().map(|_| Scene::take(cluster, &last)).transpose()?;
        let before = Sighting::take(lab)?;
        configure(&tf, &next)?;
        let plan = tf.plan_with(&["-refresh=false"]).with_context(|| format!("step {position}"))?;
        let (report, planned_at) = (report(&tf)?, now());
        plan.apply().with_context(|| format!("step {position}"))?;
        wait_until_kueue_acts(cluster)?;
        settle(lab)?;
        let after = Sighting::take(lab)?;
        let harmed: BTreeMap<_, _> = names
            .iter()
            .filter_map(|name| Some(((*name).to_owned(), harm(before.of(name), after.of(name))?)))
            .collect();
        if let Some((recording, scene)) = recording.as_mut().zip(scene) {
            recording.add(&planned_at, scene, Scene::take(cluster, &next)?, &harmed)?;
        }
        let known_faults = score.faults.len();
        let said = score.add(position, step, &report, &harmed);
        println!(
            "step {position} of {} took {:.0?}: {said}, harmed {harmed:?}: {:?}",
            steps.len(),
            start.elapsed(),
            step.rows
        );
        harmed.keys().for_each(|name| println!("  {name} is now {}", after.of(name).describe()));
        score.faults[known_faults..].iter().for_each(|fault| println!("  WRONG: {fault}"));
        last = next;
    }
    score.verdict(&table)
}

/// It reads the CRDs of every release in the mirror.
pub fn every_field_of_every_crd_has_a_row(lab: &Lab) -> Result<()> {
    fn leaves(path: String, schema: &Value, found: &mut BTreeSet<String>) {
        if schema["items"].is_object() {
            return leaves(path, &schema["items"], found);
        }
        let fields = entries(&schema["properties"])
            .filter(|(name, _)| !path.is_empty() || !["apiVersion", "kind", "status"].contains(&name.as_str()));
        fields.for_each(|(name, field)| leaves(format!("{path}.{name}"), field, found));
        found.extend(schema["properties"].is_null().then(|| path.trim_start_matches('.').to_owned()));
    }
    let (table, mut missing, mut count) = (Table::read()?, BTreeSet::new(), 0);
    let rows: Vec<_> = table.rows().map(|(row, _)| row).collect();
    for release in std::fs::read_dir(lab.releases().mirror().join("kueue"))? {
        let text = std::fs::read_to_string(release?.path().join("manifests.yaml"))?;
        // A Workload is a job, whose whole `spec` is one row, and its CRD is most of the file.
        let is_crd =
            |text: &&str| text.contains("\nkind: CustomResourceDefinition") && !text.contains("name: workloads.kueue");
        for crd in text.split("\n---\n").filter(is_crd) {
            let (crd, mut fields) = (yaml(crd)?, BTreeSet::new());
            let versions = crd.items("/spec/versions").iter();
            versions.for_each(|version| leaves(String::new(), version.at("/schema/openAPIV3Schema"), &mut fields));
            count += fields.len();
            let fields = fields.into_iter().map(|path| (crd.text("/spec/names/kind").to_owned(), path));
            missing.extend(fields.filter(|field| !rows.contains(field)));
        }
    }
    ensure!(count > 50 && missing.is_empty(), "of {count} fields, these have no row: {missing:?}");
    Ok(())
}

fn id_of(kind: &str, name: &str) -> String {
    if ["LimitRange", "LocalQueue"].contains(&kind) { format!("{NAMESPACE}/{name}") } else { name.to_owned() }
}

fn configure(tf: &Terraform, world: &Value) -> Result<()> {
    let documents = entries(world).filter_map(|(key, body)| {
        let (kind, name) = key.split_once(' ')?;
        let metadata = json!({ "name": name, "namespace": (id_of(kind, name) != name).then_some(NAMESPACE) });
        let head = json!({ "apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind });
        Some(format!("---\n{}\n", merged(&merged(&head, &json!({ "metadata": metadata })), body)))
    });
    let resources = json!({
        "kueue_jobset_install": { "this": { "version": JobSet.version(), "config": world["JobSetConfiguration"].to_string() } },
        "kueue_config": { "this": {
            "version": Kueue.version(), "config": world["Configuration"].to_string(), "depends_on": ["kueue_jobset_install.this"],
        } },
        "kueue_manifests": { "this": { "name": "world", "yaml": documents.collect::<String>(), "depends_on": ["kueue_config.this"] } },
    });
    tf.write("world.tf.json", json!({ "resource": resources }).to_string()).map(drop)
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

fn is_admitted(seen: &Seen) -> bool {
    seen.workload().is("Admitted") && !seen.workload().is("Finished")
}

/// Whether Kueue itself says that only other jobs stand in the way.
fn waits(seen: &Seen) -> bool {
    let message = seen.workload().condition("QuotaReserved").text("/message");
    !seen.workload().is("QuotaReserved") && message.contains("insufficient unused quota")
}

fn harm(before: &Seen, after: &Seen) -> Option<&'static str> {
    // The gate UnadmittedWorkloadsObservability writes this over the scheduler's last word, for a job that is in line.
    let is_untried = after.workload().condition("QuotaReserved")["reason"] == "PendingEvaluation";
    if after.workload()["spec"]["active"] == false && before.workload()["spec"]["active"] != false {
        Some("lost")
    } else if is_admitted(before) && (!is_admitted(after) || after.was_stopped_since(before)) {
        Some("stopped")
    } else if waits(before) && !waits(after) && !after.workload().is("QuotaReserved") && !is_untried {
        Some("stranded")
    } else {
        None
    }
}

impl Score {
    /// Gives what the plan said, in a word.
    fn add(&mut self, position: usize, step: &Step, report: &Value, harmed: &BTreeMap<String, &str>) -> &'static str {
        let named = report.items("/jobs");
        let reached: Vec<_> = report.items("/unknown").iter().flat_map(|entry| entry.items("/reached")).collect();
        for (job, effect) in harmed {
            // A Deployment's pod is a job of its own, with a name that starts with the Deployment's.
            let is_it = |entry: &&Value| entry.text("/name").split('-').next() == Some(job);
            // Kueue does not try a job whose namespace is refused, so that stranding may show only a step later.
            let earlier = if *effect == "stranded" { &self.stranded[..] } else { &[] };
            if !named.iter().chain(earlier).chain(reached.iter().copied()).any(|entry| is_it(&entry)) {
                self.faults.push(format!("step {position}: {job} was {effect}, and the plan was silent on it"));
            }
        }
        self.stranded = named.iter().filter(|job| job["effect"] == "stranded").cloned().collect();
        let said = match (named.is_empty(), report.items("/unknown").is_empty()) {
            (true, true) => "silent",
            (false, true) => "named jobs",
            (_, false) => "not known",
        };
        if step.is_silent && said != "silent" {
            self.faults
                .push(format!("step {position} reaches no job, and the plan said {named:?} {}", report["unknown"]));
        }
        let (steps, harmless) = self.plans.entry(said).or_default();
        *steps += 1;
        *harmless += usize::from(harmed.is_empty());
        self.rows.extend(step.rows.iter().cloned());
        said
    }

    fn verdict(&self, table: &Table) -> Result<()> {
        let mut classes = BTreeMap::<_, (BTreeSet<_>, BTreeSet<_>)>::new();
        for (row, group) in table.rows() {
            let (run, not_run) = classes.entry(group.text("/class")).or_default();
            if self.rows.contains(&row) { run } else { not_run }.insert(format!("{} {}", row.0, row.1));
        }
        for (class, (run, not_run)) in classes {
            println!("{class}: {} rows were changed, and these {} were not: {not_run:?}", run.len(), not_run.len());
        }
        for (said, (steps, harmless)) in &self.plans {
            println!("{said}: {steps} plans, of which {harmless} harmed no job");
        }
        ensure!(self.faults.is_empty(), "{}", self.faults.join("\n"));
        ensure!(!self.plans.is_empty(), "no step was run");
        Ok(())
    }
}
