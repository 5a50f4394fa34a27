//! This provider's plan on fleets too large to run: one real worker's answers and state, repeated for each cluster.

use std::sync::Arc;

use acceptance::prelude::*;
use acceptance::{SOURCE, Simulator, load};
use sha2::{Digest, Sha256};

use crate::meter::{self, PLAN, Timing, repeat};
use crate::{Options, job, machine, report};

pub const LATENCY: Duration = Duration::from_millis(50);
pub const OPEN_FILES: usize = 1024;
pub const RESOURCES: usize = 50;

/// The runs on one size of fleet.
pub struct Fleet {
    pub clusters: usize,
    pub plans: Vec<Timing>,
    pub requests_per_cluster: f64,
    pub state_bytes: f64,
    /// Seconds for each plan, on the cores that Terraform and the provider use too.
    pub simulator_cpu: f64,
    /// Whether the plan after a hand edit on one cluster changes that cluster, and no other.
    pub sees_edit: bool,
}

pub fn run(options: &Options, fleets: &mut Vec<Fleet>) -> Result<()> {
    let lab = Lab::start(Needs::one().upstream().stand_ins())?;
    let tf = lab.terraform(&(load::installs("10m") + &load::queues((RESOURCES - 2) / load::PER_SET)))?;
    tf.install_binary()?;
    tf.apply()?;
    let state: Value = serde_json::from_str(&tf.state())?;
    let record = |expected: &[&str]| {
        lab["worker1"].record(|access| {
            tf.connect("worker1", access)?;
            let plan = tf.plan()?;
            ensure!(plan.resources() == expected, "the plan to record should change {expected:?}:\n{}", plan.text()?);
            Ok(())
        })
    };
    let simulator = Simulator::start(record(&[])?, LATENCY)?;
    job::edit_by_hand(&lab["worker1"])?;
    let edited = Arc::new(record(&["kueue_config.this"])?);
    drop(lab);

    for &clusters in &options.simulated {
        tf.write("lab.tf", provider_block(&simulator, clusters))?;
        let state = serde_json::to_string_pretty(&widened(state.clone(), clusters)?)?;
        tf.write("terraform.tfstate", &state)?;
        let plan = || meter::terraform(&tf, PLAN, Some(OPEN_FILES));
        let own_cpu = || machine::process(std::process::id()).map_or(0.0, |process| process.cpu);

        let (requests, cpu) = (simulator.requests()?, own_cpu());
        let plans = repeat(options, |_| plan()?.empty());
        let (requests, cpu) = (simulator.requests()? - requests, own_cpu() - cpu);
        let plans = plans?;

        let odd_one = clusters / 2;
        simulator.replay_on(odd_one, Some(edited.clone()));
        let after_edit = plan()?;
        simulator.replay_on(odd_one, None);
        let drifted: Vec<_> = after_edit.output.lines().filter(|line| line.contains("\"drifted: ")).collect();

        let fleet = Fleet {
            clusters,
            requests_per_cluster: requests as f64 / (plans.len() * clusters) as f64,
            state_bytes: state.len() as f64,
            simulator_cpu: cpu / plans.len() as f64,
            sees_edit: after_edit.has_changes && matches!(drifted[..], [line] if line.contains(&name(odd_one))),
            plans,
        };
        println!("- {}", report::simulated_progress(&fleet));
        let sees_edit = fleet.sees_edit;
        fleets.push(fleet);
        ensure!(sees_edit, "the plan should find drift on {} alone, and found {drifted:#?}", name(odd_one));
    }
    Ok(())
}

fn name(number: usize) -> String {
    format!("worker-{number:05}")
}

fn provider_block(simulator: &Simulator, clusters: usize) -> String {
    let entry = |number| (name(number), simulator.access(number).attributes());
    let clusters = hcl((0..clusters).map(entry).collect::<Value>());
    format!(
        r#"
        terraform {{
          required_providers {{
            kueue = {{ source = "{SOURCE}" }}
          }}
        }}

        provider "kueue" {{
          fleet    = "lab"
          clusters = {clusters}
        }}
        "#
    )
}

/// The state that the same apply leaves on this many workers. If it were any other, the plan would not be empty.
fn widened(mut state: Value, clusters: usize) -> Result<Value> {
    let resources = state["resources"].as_array_mut().context("the state has no resources")?;
    let instances = resources.iter_mut().filter_map(|resource| resource["instances"].as_array_mut()).flatten();
    let mut count = 0;
    for instance in instances {
        let attributes = &mut instance["attributes"];
        for value in attributes.as_object_mut().into_iter().flat_map(|all| all.values_mut()) {
            if let Some(entry) = value.get("worker1").cloned() {
                *value = (0..clusters).map(|number| (name(number), entry.clone())).collect();
            }
        }
        let digest = Sha256::digest(attributes["applied"].to_string());
        attributes["content_hash"] = digest.iter().take(6).map(|byte| format!("{byte:02x}")).collect::<String>().into();
        count += 1;
    }
    ensure!(count == RESOURCES, "the state has {count} resources, not {RESOURCES}");
    Ok(state)
}
