//! Random changes to random queues with running and waiting jobs: the plan's report against what Kueue then does.
//!
//! A round fills many independent worlds with jobs, and changes them all in one plan. Its number is its seed.

mod change;
pub mod explained;
mod oracle;
mod render;
pub mod rows;
mod tally;
mod world;

use std::time::Instant;

use acceptance::prelude::*;
use change::{FleetChange, random_change};
use fastrand::Rng;
use render::configure;
use tally::{Tally, effects};
use world::World;

use super::job::{self, Job};
use super::sighting::{Sighting, settle};
use super::{ask_for_report, remember_kinds, report};

const WORLDS: usize = 18;

/// One world's part in a round.
struct Case {
    before: World,
    after: World,
    /// `None` where the fleet's change reaches the world, which then has none of its own.
    change: Option<&'static str>,
    /// In the two waves in which they are submitted.
    jobs: [Vec<Job>; 2],
}

pub fn plans_name_the_jobs_that_random_changes_harm(lab: &Lab) -> Result<()> {
    let (changes, first) = (number("ACCEPTANCE_CHANGES", 20)?, number("ACCEPTANCE_FIRST_ROUND", 0)?);
    let tf = lab.terraform("")?;
    ask_for_report(&tf);
    tf.set_provider("disruption", json!({ "allow_lost": true }))?;
    let mut tally = Tally::default();
    for round in first.. {
        let start = Instant::now();
        play(lab, &tf, round, &mut tally).with_context(|| format!("round {round}, after\n{tally}"))?;
        println!("round {round} took {:.0?}; {} changes so far", start.elapsed(), tally.change_count());
        if tally.change_count() as u64 >= changes {
            break;
        }
    }
    println!("{tally}");
    tally.verdict()
}

fn number(variable: &str, default: u64) -> Result<u64> {
    std::env::var(variable).map_or(Ok(default), |text| text.parse().with_context(|| format!("{variable} is a number")))
}

fn play(lab: &Lab, tf: &Terraform, round: u64, tally: &mut Tally) -> Result<()> {
    let fleet_change = FleetChange::of_round(round);
    let mut cases: Vec<_> = (0..WORLDS).map(|slot| Case::random(round, slot, fleet_change)).collect();
    let (old, new): (Vec<_>, Vec<_>) = cases.iter().map(|case| (case.before.clone(), case.after.clone())).unzip();
    let set_up = || {
        configure(tf, &old, None)?;
        tf.apply_with(&["-refresh=false", "-parallelism=30"]).map(drop)
    };
    each_at_once(lab.clusters(), |cluster| old.iter().try_for_each(|world| cluster.create_namespace(&world.name)))?;
    set_up().context("making the queues")?;
    remember_kinds(lab)?;
    for wave in 0..2 {
        each_at_once(&cases, |case| case.jobs[wave].iter().try_for_each(|job| job.submit(&lab[case.before.home])))?;
        tally.restless += leave_out_restless(lab, &mut cases)?;
    }
    let jobs: Vec<_> = cases.iter().flat_map(|case| case.jobs.concat()).collect();
    let before = Sighting::take(lab)?;

    configure(tf, &new, fleet_change)?;
    tf.run(&["plan", "-json", "-out=change.tfplan"])?.succeeded()?;
    let report = report(tf)?;
    ensure!(report["unknown"] == json!([]), "everyday changes are called not known: {}", report["unknown"]);
    tf.apply_with(&["change.tfplan"])?;
    settle(lab)?;
    let after = Sighting::take(lab)?;
    let harm = oracle::judge(lab, &jobs, &before, &after, || set_up().context("reverting"))?;

    let fleet_change = fleet_change.map(|(change, cluster)| format!("{change:?} on {cluster}"));
    let own_changes = cases.iter().filter_map(|case| case.change.map(str::to_owned));
    own_changes.chain(fleet_change.clone()).for_each(|change| *tally.changes.entry(change).or_default() += 1);
    for case in &cases {
        let remarks = tally.compare(&case.jobs.concat(), &report, &harm);
        if !remarks.is_empty() {
            let change = case.change.or(fleet_change.as_deref()).unwrap_or_default();
            println!("\nround {round}, {} on {}: {change}\n{}", case.before.name, case.before.home, remarks.join("\n"));
            case.print(&report, &before, &after);
        }
    }
    job::remove(lab, |_| true)
}

/// Waits for the jobs to come to rest. Where they never do, no eviction could be laid to a change, so those worlds go.
fn leave_out_restless(lab: &Lab, cases: &mut Vec<Case>) -> Result<usize> {
    let restless = settle(lab)?;
    let left_out: Vec<_> = cases.extract_if(.., |case| restless.contains(&case.before.name)).collect();
    if !left_out.is_empty() {
        job::remove(lab, |name| {
            left_out.iter().flat_map(|case| case.jobs.iter().flatten()).any(|job| job.name == name)
        })?;
        ensure!(settle(lab)?.is_empty(), "the clusters do not come to rest");
    }
    Ok(left_out.len())
}

impl Case {
    fn random(round: u64, slot: usize, fleet_change: Option<(FleetChange, &str)>) -> Self {
        let random = &mut Rng::with_seed(round * 1000 + slot as u64);
        let before = World::random(slot, random);
        let mut jobs = before.random_jobs(round, random);
        let Some((change, _)) = fleet_change.filter(|(change, cluster)| change.reaches(cluster, &before)) else {
            let (change, after) = random_change(&before, random);
            return Self { before, after, change: Some(change), jobs };
        };
        match change {
            FleetChange::ManageJobsWithoutQueueName => jobs[0][0].local_queue = None,
            FleetChange::ShortenPodsReadyTimeout => jobs[0][0].is_never_ready = true,
            _ => {}
        }
        // The many worlds that one change reaches add time, and no change to the count.
        if slot >= WORLDS / 2 {
            jobs = Default::default();
        }
        Self { after: before.clone(), before, change: None, jobs }
    }

    /// The queues, with `+` before what the change brings, and each job's story.
    fn print(&self, report: &Value, before: &Sighting, after: &Sighting) {
        let lines = |world: &World| {
            let whole = format!("{:?} {:?} {:?}", world.flavors, world.classes, world.local_queues);
            let cohorts = world.cohorts.iter().map(|cohort| format!("{cohort:?}"));
            cohorts.chain(world.queues.iter().map(|queue| format!("{queue:?}"))).chain([whole]).collect::<Vec<_>>()
        };
        let (old, new) = (lines(&self.before), lines(&self.after));
        old.iter().for_each(|line| println!("  {} {line}", if new.contains(line) { ' ' } else { '-' }));
        new.iter().filter(|line| !old.contains(line)).for_each(|line| println!("  + {line}"));
        for Job { name, kind, local_queue, priority_class, pods, gpus_per_pod, .. } in self.jobs.iter().flatten() {
            let (queue, class) =
                (local_queue.as_deref().unwrap_or("no queue"), priority_class.as_deref().unwrap_or("no class"));
            println!("    {kind} {name}, {queue}, {class}, {} GPUs: {:?}", pods * gpus_per_pod, effects(report, name));
            let (old, new) = (before.of(name).describe(), after.of(name).describe());
            println!("      was {old}");
            if new != old {
                println!("      now {new}");
            }
        }
    }
}
