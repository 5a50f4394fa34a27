//! Random changes to random queues with running and waiting jobs: the plan's report against what Kueue then does.
//!
//! A round fills many independent worlds with jobs, and changes them all in one plan. Its number is its seed.

mod change;
pub mod explained;
mod oracle;
mod recording;
mod render;
pub mod rows;
mod tally;
mod world;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use acceptance::json::now;
use acceptance::prelude::*;
use change::{FleetChange, random_change, random_run};
use fastrand::Rng;
use recording::{Recording, Scene};
use render::configure;
use tally::{Extent, Tally, effects};
use world::World;

use super::remember_kinds;
use crate::common::job::{self, Job};
use crate::common::sighting::{Sighting, settle};
use crate::common::{ask_for_report, report};

const WORLDS: usize = 18;

/// The most applies of a run. The last takes all that is left before the cut.
const STAGES: usize = 4;

/// One world's part in a round.
struct Case {
    before: World,
    after: World,
    /// Empty if the world gets the fleet's change instead.
    changes: Vec<&'static str>,
    /// In the two waves in which they are submitted.
    jobs: [Vec<Job>; 2],
}

/// What stays the same from round to round.
struct Session<'a> {
    lab: &'a Lab,
    tf: Terraform,
    /// Whether each world gets a run of several changes, which is cut short.
    has_runs: bool,
    tally: Tally,
    recording: Option<Recording>,
}

pub fn plans_name_the_jobs_that_random_changes_harm(lab: &Lab) -> Result<()> {
    compare(lab, false)
}

pub fn plans_name_the_jobs_that_runs_cut_short_harm(lab: &Lab) -> Result<()> {
    compare(lab, true)
}

fn compare(lab: &Lab, has_runs: bool) -> Result<()> {
    let (changes, first) = (number("ACCEPTANCE_CHANGES", 20)?, number("ACCEPTANCE_FIRST_ROUND", 0)?);
    let tf = lab.terraform("")?;
    ask_for_report(&tf);
    tf.set_provider("disruption", json!({ "allow_lost": true }))?;
    let mut session = Session { lab, tf, has_runs, tally: Tally::default(), recording: Recording::start()? };
    for round in first.. {
        let start = Instant::now();
        play(&mut session, round).with_context(|| format!("round {round}, after\n{}", session.tally))?;
        println!("round {round} took {:.0?}; {} changes so far", start.elapsed(), session.tally.change_count());
        if session.tally.change_count() as u64 >= changes {
            break;
        }
    }
    println!("{}", session.tally);
    session.tally.verdict()
}

fn entries(json: &Value) -> impl Iterator<Item = (&String, &Value)> {
    json.as_object().into_iter().flatten()
}

/// As [`remember_kinds`], with the kinds that a recording holds.
fn remember_all_kinds(lab: &Lab) -> Result<()> {
    remember_kinds(lab)?;
    lab.clusters().try_for_each(|cluster| recording::KINDS.split(' ').try_for_each(|kind| cluster.remember(kind)))
}

fn number(variable: &str, default: u64) -> Result<u64> {
    std::env::var(variable).map_or(Ok(default), |text| text.parse().with_context(|| format!("{variable} is a number")))
}

fn play(session: &mut Session<'_>, round: u64) -> Result<()> {
    let Session { lab, ref tf, has_runs, ref mut tally, ref mut recording } = *session;
    let fleet_change = if has_runs { None } else { FleetChange::of_round(round) };
    let mut cases: Vec<_> = (0..WORLDS).map(|slot| Case::random(round, slot, fleet_change, has_runs)).collect();
    // A recording is smaller if each world stands where the last one stood.
    cases.sort_by_key(|case| case.before.home);
    let (old, new): (Vec<_>, Vec<_>) = cases.iter().map(|case| (case.before.clone(), case.after.clone())).unzip();
    let set_up = || {
        configure(tf, &old, None)?;
        tf.apply_with(&["-refresh=false", "-parallelism=30"]).map(drop)
    };
    each_at_once(lab.clusters(), |cluster| old.iter().try_for_each(|world| cluster.create_namespace(&world.name)))?;
    set_up().context("making the queues")?;
    remember_all_kinds(lab)?;
    for wave in 0..2 {
        each_at_once(&cases, |case| case.jobs[wave].iter().try_for_each(|job| job.submit(&lab[case.before.home])))?;
        tally.restless += leave_out_restless(lab, &mut cases)?;
    }
    let jobs: Vec<_> = cases.iter().flat_map(|case| case.jobs.concat()).collect();
    let before = Sighting::take(lab)?;
    let scene = || recording.is_some().then(|| Scene::take(lab)).transpose();
    let first_scene = scene()?;

    configure(tf, &new, fleet_change)?;
    let (plan, report, planned_at) = (tf.plan()?, report(tf)?, now());
    ensure!(report["unknown"] == json!([]), "everyday changes are called not known: {}", report["unknown"]);
    let cut_short =
        if has_runs { apply_in_part(lab, tf, &plan, round)? } else { plan.apply().map(|_| BTreeSet::new())? };
    settle(lab)?;
    let (after, scenes) = (Sighting::take(lab)?, first_scene.zip(scene()?));
    let harm = oracle::judge(lab, &jobs, &before, &after, || set_up().context("reverting"))?;

    let fleet_change = fleet_change.map(|(change, cluster)| format!("{change:?} on {cluster}"));
    let own_changes = cases.iter().flat_map(|case| &case.changes).map(|change| (*change).to_owned());
    own_changes.chain(fleet_change.clone()).for_each(|change| *tally.changes.entry(change).or_default() += 1);
    for case in &cases {
        let (world, jobs) = (&case.before.name, case.jobs.concat());
        let whole = if has_runs { Extent::WholeRun } else { Extent::OneChange };
        let extent = if cut_short.contains(world) { Extent::CutShort } else { whole };
        let change =
            if case.changes.is_empty() { fleet_change.clone().unwrap_or_default() } else { case.changes.join(", ") };
        let remarks = tally.compare(&jobs, &report, &harm, extent);
        if !remarks.is_empty() {
            println!("\nround {round}, {world} on {}, {extent:?}: {change}\n{}", case.before.home, remarks.join("\n"));
            case.print(&report, &before, &after);
        }
        let harmed =
            jobs.iter().filter_map(|job| Some((job.name.rsplit('-').next()?, harm.gravest(&job.name, extent)?)));
        let harmed: BTreeMap<_, _> = harmed.collect();
        if let (Some(recording), Some((first, last)), false) = (recording.as_mut(), &scenes, harmed.is_empty()) {
            let own = |scene: &Scene| scene.clone().of_world(world, &format!("r{round}"));
            let line = json!({ "name": format!("round {round}, {world}: {change}"), "now": planned_at, "harmed": harmed, "in_any_order": has_runs });
            recording.add(line, own(first)?, own(last)?)?;
        }
    }
    job::remove(lab, |_| true)
}

/// Applies each world's resources in a random order, as far as their references allow, and stops at a random point.
/// Kueue has time to act on each. Gives the worlds that did not get all.
fn apply_in_part(lab: &Lab, tf: &Terraform, plan: &Plan, round: u64) -> Result<BTreeSet<String>> {
    let mut by_world = BTreeMap::<_, Vec<_>>::new();
    for address in plan.resources() {
        by_world.entry(address.split(['.', '-']).nth(1).unwrap_or_default()).or_default().push(address);
    }
    let (mut random, mut cut_short, mut stages) = (Rng::with_seed(round), BTreeSet::new(), vec![Vec::new(); STAGES]);
    for (world, addresses) in &mut by_world {
        addresses.sort_unstable();
        random.shuffle(addresses);
        let cut = random.usize(1..=addresses.len());
        println!("round {round} applies {:?}, and not {:?}", &addresses[..cut], &addresses[cut..]);
        cut_short.extend((cut < addresses.len()).then(|| (*world).to_owned()));
        for (position, address) in addresses[..cut].iter().enumerate() {
            stages[position.min(STAGES - 1)].push(format!("-target={address}"));
        }
    }
    for targets in stages.iter().filter(|targets| !targets.is_empty()) {
        let targets = targets.iter().map(String::as_str);
        let run =
            tf.run(&Vec::from_iter(["apply", "-json", "-auto-approve", "-refresh=false"].into_iter().chain(targets)))?;
        // A refusal halfway is one more point at which a run may stop.
        if run.code != Some(0) {
            let errors = run.errors();
            println!("round {round} was refused in part: {errors}");
            let is_named =
                |world: &str| errors.split(|letter: char| !letter.is_alphanumeric()).any(|word| word == world);
            cut_short.extend(by_world.keys().filter(|world| is_named(world)).map(|world| (*world).to_owned()));
        }
        settle(lab)?;
    }
    Ok(cut_short)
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
    fn random(round: u64, slot: usize, fleet_change: Option<(FleetChange, &str)>, has_run: bool) -> Self {
        let random = &mut Rng::with_seed(round * 1000 + slot as u64);
        let before = World::random(slot, random);
        let mut jobs = before.random_jobs(round, random);
        let Some((change, _)) = fleet_change.filter(|(change, cluster)| change.reaches(cluster, &before)) else {
            let (changes, after) = if has_run {
                random_run(&before, random)
            } else {
                let (change, after) = random_change(&before, random);
                (vec![change], after)
            };
            return Self { before, after, changes, jobs };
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
        Self { after: before.clone(), before, changes: Vec::new(), jobs }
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
