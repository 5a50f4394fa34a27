//! This provider's plans and applies on simulated fleets.

mod fleet;

use acceptance::load;
use acceptance::prelude::*;
use fleet::{SimulatedFleet, name};

use crate::meter::{self, APPLY, PLAN, Timing, repeat};
use crate::{Options, job, machine, report};

pub const LATENCY: Duration = Duration::from_millis(50);
pub const OPEN_FILES: usize = 1024;
pub const RESOURCES: usize = 50;

/// How long a simulated controller takes to restart.
pub const RESTART: Duration = Duration::from_secs(10);

/// The default of `rollout.max_parallel`.
const MAX_PARALLEL: usize = 16;

/// A larger fleet is only planned, since the restarts of one config change would take over ten minutes.
const MOST_CHANGED: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Plan,
    QuotaChange,
    ConfigChange,
    TeamsPlan,
    GuaranteeMove,
}

impl Step {
    pub fn title(self) -> &'static str {
        match self {
            Self::Plan => "empty plan",
            Self::QuotaChange => "one quota change",
            Self::ConfigChange => "one config change",
            Self::TeamsPlan => "200 teams: empty plan",
            Self::GuaranteeMove => "200 teams: one guarantee moves",
        }
    }
}

/// The runs of one step on one size of fleet.
pub struct Row {
    pub clusters: usize,
    pub step: Step,
    pub runs: Vec<Timing>,
    pub requests_per_cluster: f64,
    pub state_bytes: f64,
    /// Seconds for each run, on the cores that Terraform and the provider use too.
    pub simulator_cpu: f64,
}

/// The restarts that a config change must wait for in a row: the canary, the other workers in batches, and the manager.
pub fn least_wait(clusters: usize) -> Duration {
    RESTART * (2 + clusters.saturating_sub(2).div_ceil(MAX_PARALLEL)) as u32
}

pub fn run(options: &Options, clusters: usize, rows: &mut Vec<Row>) -> Result<()> {
    let fleet = SimulatedFleet::start(clusters, &load::queues((RESOURCES - 2) / load::PER_SET))?;
    let tf = &fleet.tf;
    if clusters <= MOST_CHANGED {
        let queues = tf.read("queues.tf")?;
        tf.write("queues.tf", queues.replace("cpu = 100", "cpu = count.index == 0 ? 120 : 100"))?;
        rows.push(measure(options, &fleet, clusters, Step::QuotaChange)?);
        tf.replace("main.tf", "10m", "11m")?;
        rows.push(measure(options, &fleet, clusters, Step::ConfigChange)?);
    }
    rows.push(measure(options, &fleet, clusters, Step::Plan)?);

    let odd_one = clusters / 2;
    job::edit_by_hand(&fleet.lab["worker1"])?;
    fleet.workers.rehearse_apart(odd_one);
    let after_edit = meter::terraform(tf, PLAN, Some(OPEN_FILES))?;
    let drifted: Vec<_> = after_edit.output.lines().filter(|line| line.contains("\"drifted: ")).collect();
    ensure!(
        after_edit.has_changes && matches!(drifted[..], [line] if line.contains(&name(odd_one))),
        "the plan should find drift on {} alone, and found {drifted:#?}",
        name(odd_one)
    );
    Ok(())
}

/// One `kueue_teams` in place of the queue resources.
pub fn run_teams(options: &Options, clusters: usize, rows: &mut Vec<Row>) -> Result<()> {
    let fleet = SimulatedFleet::start(clusters, TEAMS)?;
    rows.push(measure(options, &fleet, clusters, Step::TeamsPlan)?);
    fleet.tf.replace("queues.tf", "loan = 0", "loan = 2")?;
    rows.push(measure(options, &fleet, clusters, Step::GuaranteeMove)?);
    Ok(())
}

/// The manager's queues dispatch through the first group, since a group holds 20 workers at most.
const TEAMS: &str = r#"
locals {
  loan = 0
}

resource "kueue_resource_flavor" "pool" {
  for_each    = toset(["reserved", "spot"])
  name        = each.key
  node_labels = { "example.com/pool" = each.key }
  depends_on  = [kueue_config.this]
}

resource "kueue_teams" "all" {
  name        = "all"
  multikueue  = kueue_multikueue.this.checks["group-0"]
  pools       = [for flavor in kueue_resource_flavor.pool : { flavor = flavor.name, resource = "nvidia.com/gpu", capacity = 1024 }]
  departments = { for number in range(10) : "department-${number}" => {} }
  teams = {
    for number in range(200) : "team-${number}" => {
      department = "department-${number % 10}"
      guaranteed = { reserved = 4 + lookup({ 0 = local.loan, 1 = -local.loan }, number, 0) }
      groups     = ["team-${number}@example.com"]
    }
  }
}
"#;

/// Rehearses a step, and then runs it again and again from the same state.
fn measure(options: &Options, fleet: &SimulatedFleet, clusters: usize, step: Step) -> Result<Row> {
    let state = fleet.tf.state();
    let once = || {
        fleet.tf.write("terraform.tfstate", &state)?;
        if matches!(step, Step::Plan | Step::TeamsPlan) {
            return meter::terraform(&fleet.tf, PLAN, Some(OPEN_FILES))?.empty();
        }
        let timing = meter::terraform(&fleet.tf, APPLY, Some(OPEN_FILES))?;
        mentions(&timing.output, &["0 added, 1 changed, 0 destroyed"]).map(|()| timing)
    };
    fleet.rehearse();
    once()?;

    let own_cpu = || machine::process(std::process::id()).map_or(0.0, |process| process.cpu);
    let (requests, cpu) = (fleet.requests()?, own_cpu());
    let runs = repeat(options, |_| {
        fleet.replay(RESTART);
        once()
    });
    let (requests, cpu) = (fleet.requests()? - requests, own_cpu() - cpu);
    let runs = runs?;
    let row = Row {
        clusters,
        step,
        requests_per_cluster: requests as f64 / (runs.len() * clusters) as f64,
        state_bytes: state.len() as f64,
        simulator_cpu: cpu / runs.len() as f64,
        runs,
    };
    println!("- {}", report::simulated_progress(&row));
    Ok(row)
}
