//! `explain` on random queues and jobs, against what Kueue then does.
//!
//! A round fills many independent worlds. It asks of some jobs before it submits them, and then takes the waiting jobs
//! of each world in turn and does what the answer says. Its number is its seed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};

use acceptance::prelude::*;
use fastrand::Rng;

use super::number;
use super::render::{configure, objects};
use super::world::{MANAGER, World, one_in, pick};
use crate::common::job::{self, Job, QUEUE_LABEL};
use crate::common::sighting::{Sighting, settle};
use crate::running_jobs::remember_kinds;

struct Case {
    world: World,
    random: Rng,
    /// By name, the jobs that were submitted and not deleted.
    jobs: BTreeMap<String, Value>,
    /// The jobs to ask about before they are submitted.
    late: Vec<Value>,
    asked: BTreeSet<String>,
    /// Whether the jobs that can never fit are left until the others are gone.
    spares_hopeless: bool,
    /// The job that was last asked about, and the answer.
    pending: Option<(String, Value)>,
}

#[derive(Default)]
struct Tally(Mutex<BTreeMap<String, usize>>);

impl Tally {
    fn count(&self, what: impl Into<String>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(what.into()).or_default() += 1;
    }

    fn print(&self, title: &str) {
        println!("\n{title}:");
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .iter()
            .for_each(|(what, count)| println!("{count:5}  {what}"));
    }
}

pub fn doing_what_explain_says_starts_the_job(lab: &Lab) -> Result<()> {
    let tf = lab.terraform("")?;
    configure(&tf, &[], None)?;
    // On a busy machine a controller that loses its lease exits.
    let mut fleet: Value = serde_json::from_str(&tf.read("fleet.tf.json")?)?;
    for install in ["kueue_config", "kueue_jobset_install"] {
        fleet["resource"][install]["this"]["config"] = json!("leaderElection: {leaderElect: false}");
    }
    tf.write("fleet.tf.json", fleet.to_string())?;
    tf.apply()?;
    remember_kinds(lab)?;
    let (first, tally) = (number("ACCEPTANCE_FIRST_ROUND", 0)?, Tally::default());
    for round in first..first + number("ACCEPTANCE_ROUNDS", 1)? {
        play(lab, round, &tally).with_context(|| format!("round {round}"))?;
        tally.print(&format!("after round {round}"));
    }
    let counts = tally.0.into_inner().unwrap_or_else(PoisonError::into_inner);
    ensure!(counts.keys().all(|what| !what.contains("WRONG")), "some answers were wrong");
    ensure!(counts.keys().any(|what| what.ends_with("it started")), "no remedy was tried");
    ensure!(counts.keys().any(|what| what.contains(": right,")), "no answer of `explain -f` could be checked");
    Ok(())
}

fn play(lab: &Lab, round: u64, tally: &Tally) -> Result<()> {
    let mut cases: Vec<_> =
        (0..number("ACCEPTANCE_WORLDS", 24)? as usize).map(|slot| Case::random(round, slot)).collect();
    let check = lab[MANAGER].ids("AdmissionCheck")?.concat();
    each_at_once(&mut cases, |case| case.set_up(lab, &check))?;
    rest(lab, &mut cases, tally)?;
    each_at_once(&cases, |case| case.jobs.values().try_for_each(|job| submit(&lab[case.world.home], job)))?;
    let mut seen = rest(lab, &mut cases, tally)?;
    while cases.iter().any(|case| !case.late.is_empty()) {
        each_at_once(&mut cases, |case| case.ask_and_submit(lab))?;
        let before = std::mem::replace(&mut seen, rest(lab, &mut cases, tally)?);
        cases.iter_mut().for_each(|case| case.judge_forecast(&before, &seen, tally));
    }
    tally.print("with the jobs submitted");
    seen = follow_remedies(lab, &mut cases, seen, tally)?;
    tally.print("with the remedies on a busy fleet");

    let hopeless = each_at_once(&mut cases, |case| case.leave_only_hopeless(lab, &seen))?.concat();
    job::remove(lab, |name| !name.is_empty() && !hopeless.iter().any(|kept| kept == name))?;
    seen = rest(lab, &mut cases, tally)?;
    for name in &hopeless {
        let has_started = seen.of(name).workload().is("Admitted");
        tally.count(format!(
            "can never fit: {} on an idle fleet",
            if has_started { "WRONG, it started" } else { "it waits" }
        ));
    }
    follow_remedies(lab, &mut cases, seen, tally)?;
    job::remove(lab, |_| true)
}

/// Waits for the jobs to come to rest, and leaves out the worlds where they never do.
fn rest(lab: &Lab, cases: &mut Vec<Case>, tally: &Tally) -> Result<Sighting> {
    let restless = settle(lab)?;
    for case in cases.extract_if(.., |case| restless.contains(&case.world.name)) {
        tally.count("worlds left out, since Kueue never came to rest");
        job::remove(lab, |name| case.jobs.contains_key(name))?;
    }
    Sighting::take(lab)
}

/// Goes on until every job that still waits has been asked about.
fn follow_remedies(lab: &Lab, cases: &mut Vec<Case>, mut seen: Sighting, tally: &Tally) -> Result<Sighting> {
    loop {
        each_at_once(&mut *cases, |case| case.follow_a_remedy(lab, &seen, tally))?;
        if cases.iter().all(|case| case.pending.is_none()) {
            return Ok(seen);
        }
        let before = std::mem::replace(&mut seen, rest(lab, cases, tally)?);
        cases.iter_mut().for_each(|case| case.judge_remedy(&before, &seen, tally));
    }
}

/// A busy webhook may miss its deadline.
fn submit(cluster: &Cluster, job: &Value) -> Result<()> {
    eventually("the job is taken", || cluster.apply(job).map(|_| true))
}

fn pod_spec(job: &mut Value) -> &mut Value {
    match job["kind"] == "Job" {
        true => &mut job["spec"]["template"]["spec"],
        false => &mut job["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]["spec"],
    }
}

fn is_hopeless(answer: &Value) -> bool {
    let never = |row: &Value| row.text("/message").starts_with("It can never fit");
    answer.items("/clusters").first().is_some_and(|first| {
        let others = &answer.items("/clusters")[1..];
        never(first) && first["name"] == answer["job"]["cluster"]
            || (first["reason"] == "no_worker" && others.iter().all(never))
    })
}

fn names(jobs: &[Value]) -> impl Iterator<Item = &str> {
    jobs.iter().map(|job| job.text("/name"))
}

impl Case {
    fn random(round: u64, slot: usize) -> Self {
        let mut random = Rng::with_seed(round * 1000 + slot as u64);
        let mut world = World { name: format!("r{round}w{slot}"), ..World::random(slot, &mut random) };
        world.flavors[0].is_tainted = one_in(&mut random, 4);
        for (queue, local) in world.queues.iter_mut().zip(&mut world.local_queues) {
            (queue.covers_cpu, queue.admits_namespace) = (!one_in(&mut random, 10), !one_in(&mut random, 20));
            local.stop = if one_in(&mut random, 20) { "Hold" } else { "None" };
        }
        let [early, late] = world.random_jobs(round, &mut random).map(|wave| {
            let vary = |mut job: Job| {
                if one_in(&mut random, 12) {
                    job.gpus_per_pod = pick(&mut random, [7, 11, 30]);
                }
                if one_in(&mut random, 25) {
                    job.local_queue = job.local_queue.map(|name| name + "x");
                }
                let mut manifest = job.manifest();
                if !one_in(&mut random, 5) {
                    pod_spec(&mut manifest)["tolerations"] = json!([{ "key": "reserved", "operator": "Exists" }]);
                }
                manifest
            };
            wave.into_iter().map(vary).collect::<Vec<_>>()
        });
        let jobs = early.into_iter().map(|job| (job.name().to_owned(), job)).collect();
        Self {
            world,
            random,
            jobs,
            late,
            asked: BTreeSet::new(),
            spares_hopeless: (slot / 3).is_multiple_of(2),
            pending: None,
        }
    }

    /// A manager has the sum of its workers' quota. Now and then one worker is drained.
    fn set_up(&mut self, lab: &Lab, check: &str) -> Result<()> {
        let is_drained = self.world.home == MANAGER && one_in(&mut self.random, 6);
        for cluster in lab.clusters().filter(|cluster| self.world.is_on(cluster.name())) {
            let (mut world, is_manager) = (self.world.clone(), cluster.name() == MANAGER);
            let dispatches = world.queues[0].dispatches;
            let of_queues = world.queues.iter_mut().flat_map(|queue| &mut queue.quotas);
            for quota in of_queues.chain(world.cohorts.iter_mut().map(|cohort| &mut cohort.quota)) {
                let times = if is_manager { 2 } else { 1 };
                quota.nominal =
                    quota.nominal * times + if cluster.name() == "worker1" { 0 } else { quota.more_on_worker2 };
                (quota.borrowing, quota.lending) =
                    (quota.borrowing.map(|it| it * times), quota.lending.map(|it| it * times));
            }
            if is_drained && cluster.name() == "worker1" {
                world.queues.iter_mut().for_each(|queue| queue.stop = "Hold");
            }
            cluster.create_namespace(&world.name)?;
            for mut object in objects(&world) {
                if is_manager && dispatches && object["kind"] == "ClusterQueue" {
                    object["spec"]["admissionChecksStrategy"] = json!({ "admissionChecks": [{ "name": check }] });
                }
                cluster.apply(&object)?;
            }
        }
        Ok(())
    }

    fn explain(&self, lab: &Lab, subject: &str) -> Result<Value> {
        let clusters = match self.world.home {
            MANAGER => "--manager manager --worker worker1 --worker worker2".to_owned(),
            alone => format!("--context {alone}"),
        };
        lab.ask(&format!("explain {subject} -o json --request-timeout 2m {clusters}"))?.json()
    }

    fn place(&self) -> &'static str {
        if self.world.home == MANAGER && self.world.queues[0].dispatches { "MultiKueue" } else { "one cluster" }
    }

    fn ask_and_submit(&mut self, lab: &Lab) -> Result<()> {
        let Some(job) = self.late.pop() else { return Ok(()) };
        let name = job.name().to_owned();
        lab.files().write(&name, job.to_string())?;
        self.pending = Some((name.clone(), self.explain(lab, &format!("-f {name}"))?));
        submit(&lab[self.world.home], &job)?;
        self.jobs.insert(name, job);
        Ok(())
    }

    fn judge_forecast(&mut self, before: &Sighting, after: &Sighting, tally: &Tally) {
        let Some((name, answer)) = self.pending.take() else { return };
        let (seen, rows) = (after.of(&name), answer.items("/clusters"));
        let preempting = || rows.iter().filter(|row| row["reason"] == "preempts");
        let named: BTreeSet<_> = preempting().flat_map(|row| names(row.items("/jobs"))).collect();
        let in_turn: BTreeSet<_> = preempting().flat_map(|row| names(row.items("/preempted_in_turn"))).collect();
        let evicted = self
            .jobs
            .keys()
            .filter(|other| **other != name && after.of(other).evictions() > before.of(other).evictions());
        let evicted: BTreeSet<_> = evicted.map(String::as_str).collect();
        let is_exact =
            named.is_subset(&evicted) && evicted.iter().all(|job| named.contains(job) || in_turn.contains(job));
        let was_evicted = seen.evictions() > 0;
        let outcome = match (answer["state"] == "would_start", seen.workload().is("Admitted")) {
            _ if rows.iter().any(|row| row["reason"] == "unknown") => "unknown",
            (foreseen, happened) if foreseen != happened && answer["certain"] == false => {
                "called uncertain, and went the other way"
            }
            (true, false) if was_evicted => "WRONG, it was evicted again",
            (foreseen, happened) if foreseen != happened => "WRONG",
            _ if is_exact && named.is_empty() => "right, and nobody was preempted",
            _ if is_exact => "right, with the jobs that it preempted",
            // Each worker that can admit the job races the others.
            _ if self.place() == "MultiKueue"
                && evicted.iter().all(|job| named.contains(job) || in_turn.contains(job)) =>
            {
                "right, and it preempted some of the jobs that it might"
            }
            _ if answer["certain"] == false => "right, and called uncertain whom it preempts",
            _ => "WRONG in whom it preempted",
        };
        tally.count(format!("-f, {}, {}: {outcome}", self.place(), answer.text("/state")));
        if !outcome.starts_with("right,") || outcome.contains("uncertain") {
            self.print(&format!("-f {name}: {outcome}; evicted {evicted:?}"), &answer, before, after);
        }
    }

    fn waiting(&self, seen: &Sighting) -> Vec<String> {
        self.jobs.keys().filter(|name| !seen.of(name).workload().is("Admitted")).cloned().collect()
    }

    fn follow_a_remedy(&mut self, lab: &Lab, seen: &Sighting, tally: &Tally) -> Result<()> {
        let mut waiting = self.waiting(seen);
        self.random.shuffle(&mut waiting);
        for name in waiting {
            if !self.asked.insert(name.clone()) {
                continue;
            }
            let mut answer = self.explain(lab, &format!("{}/{name}", self.world.name))?;
            if self.spares_hopeless && is_hopeless(&answer) {
                continue;
            }
            let reasons: BTreeSet<_> = answer.items("/clusters").iter().map(|row| row.text("/reason")).collect();
            reasons.iter().for_each(|reason| tally.count(format!("waiting jobs with the reason {reason}")));
            let certain = answer.items("/remedies").iter().filter(|remedy| remedy["certain"] == true).cloned();
            let Some(remedy) = self.random.choice(certain.collect::<Vec<_>>()) else {
                tally.count(format!("remedy, {}: none was certain", self.place()));
                self.print(&format!("{name}: no certain remedy"), &answer, seen, seen);
                continue;
            };
            for step in remedy.items("/steps") {
                tally.count(format!("steps: {}", step.text("/action")));
                self.make(lab, &answer["job"], step).with_context(|| format!("making {step}"))?;
            }
            answer["remedies"] = json!([remedy]);
            self.pending = Some((name, answer));
            break;
        }
        Ok(())
    }

    /// Does what a step says, from its JSON alone.
    fn make(&mut self, lab: &Lab, subject: &Value, step: &Value) -> Result<()> {
        let delete = |jobs: &[Value]| {
            let id = |job: &Value, name| format!("{}/{}", job.text("/namespace"), job.text(name));
            jobs.iter().try_for_each(|job| lab[job.text("/cluster")].delete(job.text("/kind"), &id(job, "/name")))?;
            let clusters = || lab.clusters().filter(|cluster| self.world.is_on(cluster.name()));
            jobs.iter()
                .try_for_each(|job| clusters().try_for_each(|it| it.wait_until_gone("Workload", &id(job, "/workload"))))
        };
        match step.text("/action") {
            "jobs_end" => {
                delete(step.items("/jobs"))?;
                names(step.items("/jobs")).for_each(|name| _ = self.jobs.remove(name));
            }
            "patch" => {
                let (namespace, patch) = (step["namespace"].as_str().unwrap_or("default"), step["patch"].to_string());
                let arguments =
                    ["patch", step.text("/kind"), step.text("/name"), "-n", namespace, "--type=json", "-p", &patch];
                lab[step.text("/cluster")].kubectl(&arguments)?;
            }
            "resubmit" => {
                let job = self.jobs.get(subject.text("/name")).context("the job is known")?;
                let (mut job, home) = (job.clone(), &lab[self.world.home]);
                delete(std::slice::from_ref(subject))?;
                if let Some(queue) = step.get("local_queue") {
                    job["metadata"]["labels"][QUEUE_LABEL] = queue.clone();
                }
                let pod = pod_spec(&mut job);
                pod["tolerations"] = [pod.items("/tolerations"), step.items("/tolerations")].concat().into();
                submit(home, &job)?;
                self.jobs.insert(job.name().to_owned(), job);
            }
            other => bail!("a certain remedy has the action {other}"),
        }
        Ok(())
    }

    fn judge_remedy(&mut self, before: &Sighting, after: &Sighting, tally: &Tally) {
        let Some((name, answer)) = self.pending.take() else { return };
        let has_started = after.of(&name).workload().is("Admitted");
        tally.count(format!("remedy, {}: {}", self.place(), if has_started { "it started" } else { "WRONG" }));
        if !has_started {
            self.print(&format!("{name}: WRONG remedy"), &answer, before, after);
        }
    }

    /// Gives the jobs that are said never to fit, and forgets the others.
    fn leave_only_hopeless(&mut self, lab: &Lab, seen: &Sighting) -> Result<Vec<String>> {
        let mut hopeless = Vec::new();
        for name in self.waiting(seen) {
            hopeless.extend(is_hopeless(&self.explain(lab, &format!("{}/{name}", self.world.name))?).then_some(name));
        }
        self.jobs.retain(|name, _| hopeless.contains(name));
        (self.asked, self.spares_hopeless) = (BTreeSet::new(), false);
        Ok(hopeless)
    }

    fn print(&self, title: &str, answer: &Value, before: &Sighting, after: &Sighting) {
        let mut lines = vec![format!("\n{title}, on {}", self.world.home), answer.text("/summary").to_owned()];
        lines.extend(
            answer.items("/clusters").iter().map(|row| format!("  {} {}", row.text("/name"), row.text("/message"))),
        );
        lines.extend(
            answer
                .items("/remedies")
                .iter()
                .map(|it| format!("  remedy on {}: {}", it.text("/cluster"), it.text("/message"))),
        );
        lines.extend(self.world.cohorts.iter().map(|cohort| format!("  {cohort:?}")));
        lines.extend(self.world.queues.iter().map(|queue| format!("  {queue:?}")));
        let known = self
            .jobs
            .keys()
            .map(String::as_str)
            .chain(answer.items("/remedies/0/steps").iter().flat_map(|it| names(it.items("/jobs"))));
        for name in known.collect::<BTreeSet<_>>() {
            let (old, new) = (before.of(name), after.of(name));
            let workload = if new.workloads.is_empty() { old.workload() } else { new.workload() };
            let (spec, pods) = (&workload["spec"], workload.at("/spec/podSets/0"));
            let limits = pods.at("/template/spec/containers/0/resources/limits");
            lines.push(format!(
                "    {name} in {}, priority {}, {} of {limits}",
                spec["queueName"], spec["priority"], pods["count"]
            ));
            lines.push(format!("      was {}\n      now {}", old.describe(), new.describe()));
        }
        println!("{}", lines.join("\n"));
    }
}
