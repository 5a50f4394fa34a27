//! The largest job that the real Kueue starts in a queue, on an idle cluster and while every other queue is full.
//!
//! The unit tests of `scheduler::figures` hold `maximum` and `guaranteed` to the record, and this test holds the record
//! to Kueue.

mod design;

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::Duration;

use acceptance::prelude::*;
use acceptance::workspace;
use design::{Design, TOO_MANY, create};
use fastrand::Rng;

use crate::common::job::GPU;

const RECORD: &str = "src/scheduler/figures/recorded.jsonl";

/// Each cluster shares in its own way. The last is the manager.
const CLUSTERS: [(&str, &str); 3] = [("worker1", "classic"), ("worker2", "fair"), ("manager", "fair_by_share")];

/// One design, whose objects' names start with `name`.
struct Trial {
    name: String,
    /// Where the probes are submitted.
    home: &'static str,
    /// The clusters that can run them. Two under MultiKueue.
    sites: Vec<(&'static str, Design)>,
}

impl Trial {
    fn random(seed: u64) -> Self {
        let design = Design::random(&mut Rng::with_seed(seed));
        let (home, sites) =
            match ["worker1", "worker2", "worker1", "manager", "worker1", "worker2", ""][seed as usize % 7] {
                "" => ("manager", vec![("worker2", design.larger()), ("worker1", design)]),
                home => (home, vec![(home, design)]),
            };
        Self { name: format!("d{seed}"), home, sites }
    }

    fn is_dispatched(&self) -> bool {
        self.sites.len() > 1
    }

    fn nominal(&self) -> u32 {
        self.sites[0].1.nominal()
    }

    /// Only a probe through MultiKueue is a Job, since a bare Workload costs far less.
    fn submit_probe(&self, lab: &Lab, gpus: u32, round: u32) -> Result<()> {
        // Kueue writes no verdict on a Workload that is just like one that it has refused, so each round differs.
        let (queue, pod) = (format!("{}-a", self.name), pod(gpus, round + 1));
        let name = format!("probe-{queue}");
        if !self.is_dispatched() {
            return create(&lab[self.home], "Workload", &name, workload(&queue, 0, pod));
        }
        let metadata = json!({ "name": name, "labels": { "kueue.x-k8s.io/queue-name": queue } });
        let job = json!({ "apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": { "template": pod } });
        lab[self.home].apply(&job).map(drop)
    }

    /// Whether its probe has started. Nothing while Kueue has not decided.
    fn verdict(&self, seen: &Workloads) -> Option<bool> {
        let queue = format!("{}-a", self.name);
        let probe = |cluster: &str| seen[cluster].iter().find(|it| it.text("/spec/queueName") == queue);
        let refuses = |cluster: &str| probe(cluster).is_some_and(is_refused);
        if probe(self.home)?.is("Admitted") {
            return Some(true);
        }
        (refuses(self.home) || self.sites.iter().all(|(cluster, _)| refuses(cluster))).then_some(false)
    }
}

/// By cluster.
type Workloads = BTreeMap<&'static str, Vec<Value>>;

fn workloads(lab: &Lab) -> Result<Workloads> {
    Ok(each_at_once(CLUSTERS, |(name, _)| Ok((name, lab[name].list("Workload")?)))?.into_iter().collect())
}

fn pod(gpus: u32, cpus: u32) -> Value {
    let amounts = json!({ GPU: gpus, "cpu": cpus });
    let container = json!({ "name": "main", "image": "none", "resources": { "requests": amounts, "limits": amounts } });
    json!({ "spec": { "restartPolicy": "Never", "containers": [container] } })
}

fn workload(queue: &str, priority: u32, pod: Value) -> Value {
    json!({ "queueName": queue, "priority": priority, "podSets": [{ "name": "main", "count": 1, "template": pod }] })
}

fn is_refused(workload: &Value) -> bool {
    let message = workload.condition("QuotaReserved").text("/message");
    !workload.is("QuotaReserved") && message.contains("insufficient") && !message.contains("preemption")
}

pub fn queues_get_their_guarantee_and_no_more_than_their_maximum(lab: &Lab) -> Result<()> {
    let trials: Vec<_> = (0..42).map(Trial::random).collect();
    set_up(lab, &trials)?;
    let (idle, crowded) = (largest_when_idle(lab, &trials)?, largest_when_crowded(lab, &trials)?);
    let found = trials.iter().zip(idle).zip(crowded).map(|((trial, idle), crowded)| {
        let sharing = |cluster: &str| CLUSTERS.into_iter().find(|(name, _)| *name == cluster).map(|(_, it)| it);
        let sites = trial.sites.iter().map(|(cluster, design)| json!([sharing(cluster), design.text()]));
        json!({ "sites": sites.collect::<Value>(), "idle": idle, "crowded": crowded })
    });
    let found: Vec<_> = found.collect();
    // The other tests that record have another format, and their files must not be overwritten.
    if let Some(file) = std::env::var("ACCEPTANCE_RECORD").ok().filter(|file| file.ends_with(RECORD)) {
        std::fs::write(file, found.iter().map(|line| format!("{line}\n")).collect::<String>())?;
    }
    let record = std::fs::read_to_string(workspace::root().join(RECORD))?;
    let record = record.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    ensure!(record.len() == found.len(), "{RECORD} is of other designs");
    for ((trial, found), recorded) in trials.iter().zip(&found).zip(&record) {
        // What a queue wins by its share depends on which of its neighbours came first.
        let by_right = if trial.sites[0].0 == "manager" { 0 } else { trial.sites[trial.sites.len() - 1].1.nominal() };
        let certain = |line: &Value| {
            (line["sites"].clone(), line["idle"].clone(), line["crowded"].as_u64().min(Some(by_right.into())))
        };
        ensure!(certain(found) == certain(recorded), "Kueue did {found}, and the record has {recorded}");
    }
    Ok(())
}

fn set_up(lab: &Lab, trials: &[Trial]) -> Result<()> {
    let overrides = CLUSTERS.map(|(cluster, sharing)| {
        let mut config = json!({ "integrations": { "frameworks": ["batch/job"] } });
        if sharing != "classic" {
            let strategies = ["LessThanOrEqualToFinalShare", "LessThanInitialShare"];
            config["fairSharing"] = json!({ "preemptionStrategies": strategies });
            config["featureGates"] = json!({ "FairSharingPreemptWithinNominal": sharing == "fair" });
        }
        (cluster, json!({ "config": config.to_string() }))
    });
    let tf = lab.terraform("output \"check\" { value = kueue_multikueue.this.checks[\"multikueue\"] }")?;
    let resources = json!({
        "kueue_config": { "this": { "version": Kueue.version(), "cluster_overrides": BTreeMap::from(overrides) } },
        "kueue_multikueue": { "this": { "depends_on": ["kueue_config.this"] } },
    });
    tf.write("fleet.tf.json", json!({ "resource": resources }).to_string())?;
    tf.apply()?;
    let check = tf.output("check")?;
    each_at_once(CLUSTERS, |(name, _)| {
        let cluster = &lab[name];
        let kinds = ["Workload", "ClusterQueue", "LocalQueue", "Cohort"];
        kinds.into_iter().try_for_each(|kind| cluster.remember(kind))?;
        ["f", "g"].into_iter().try_for_each(|flavor| create(cluster, "ResourceFlavor", flavor, json!({})))?;
        for trial in trials {
            if let Some((_, design)) = trial.sites.iter().find(|(site, _)| *site == name) {
                design.create(cluster, &trial.name, None)?;
            } else if trial.home == name {
                trial.sites[1].1.summed().create(cluster, &trial.name, check.as_str())?;
            }
        }
        eventually("the queues are active", || Ok(cluster.list("LocalQueue")?.iter().all(|queue| queue.is("Active"))))
    })
    .map(drop)
}

/// By bisection, which ends with one size that started and the next that did not.
fn largest_when_idle(lab: &Lab, trials: &[Trial]) -> Result<Vec<u32>> {
    let mut largest = vec![0; trials.len()];
    for round in 0..=TOO_MANY.ilog2() {
        let step = TOO_MANY.next_power_of_two() >> (round + 1);
        let probes: Vec<_> = trials.iter().zip(&largest).map(|(trial, size)| (trial, size + step)).collect();
        for (size, started) in largest.iter_mut().zip(probe(lab, &probes, round)?) {
            *size += if started { step } else { 0 };
        }
    }
    Ok(largest)
}

/// From one above the nominal quota downwards, since a probe that does not start changes nothing.
fn largest_when_crowded(lab: &Lab, trials: &[Trial]) -> Result<Vec<u32>> {
    // The nearest neighbours go first, which is the worst order for the probed queue.
    (0..3).try_for_each(|steps| fill(lab, trials, steps))?;
    let mut sizes: Vec<_> = trials.iter().map(|trial| trial.nominal() + 1).collect();
    // The rounds start above all of the idle search's, so that no probe repeats.
    let (mut open, mut round): (Vec<_>, _) = ((0..trials.len()).collect(), TOO_MANY);
    while !open.is_empty() {
        let probes: Vec<_> = open.iter().map(|index| (&trials[*index], sizes[*index])).collect();
        let refused = open.into_iter().zip(probe(lab, &probes, round)?).filter(|(_, started)| !started);
        open = refused.map(|(index, _)| index).collect();
        open.iter().for_each(|index| sizes[*index] -= 1);
        open.retain(|index| sizes[*index] > 0);
        round += 1;
    }
    Ok(sizes)
}

/// Sizes that halve, taken largest first, use up any amount below twice the first.
fn fill(lab: &Lab, trials: &[Trial], steps: usize) -> Result<()> {
    each_at_once(CLUSTERS, |(name, _)| {
        for trial in trials {
            let designs = trial.sites.iter().filter(|(site, _)| *site == name);
            for queue in designs.flat_map(|(_, design)| design.neighbours(steps)) {
                let queue = format!("{}-{queue}", trial.name);
                for gpus in [8, 4, 2, 1] {
                    create(&lab[name], "Workload", &format!("{queue}-{gpus}"), workload(&queue, gpus, pod(gpus, 1)))?;
                }
            }
        }
        eventually("the other queues are full", || {
            sleep(Duration::from_secs(1));
            Ok(lab[name].list("Workload")?.iter().all(|it| it.is("Admitted") || is_refused(it)))
        })
    })
    .map(drop)
}

/// Whether each probe starts. The probes are then removed.
fn probe(lab: &Lab, probes: &[(&Trial, u32)], round: u32) -> Result<Vec<bool>> {
    probes.iter().try_for_each(|(trial, gpus)| trial.submit_probe(lab, *gpus, round))?;
    let mut last = Vec::new();
    let decided = eventually("Kueue has decided on every probe, twice alike", || {
        sleep(Duration::from_secs(1));
        let (seen, mut is_calm) = (workloads(lab)?, true);
        // A bare Workload has no job that would stop, and so give its quota back.
        for (cluster, all) in &seen {
            for evicted in all.iter().filter(|it| it.is("Evicted") && !it.name().contains("probe-")) {
                lab[*cluster].delete("Workload", &evicted.id())?;
                is_calm = false;
            }
        }
        let verdicts: Vec<_> = probes.iter().map(|(trial, _)| trial.verdict(&seen)).collect();
        let before = std::mem::replace(&mut last, verdicts);
        Ok(is_calm && before == last && last.iter().all(Option::is_some))
    });
    let names = probes.iter().map(|(trial, _)| &trial.name);
    decided.with_context(|| format!("round {round}: {:?}", names.zip(&last).collect::<Vec<_>>()))?;
    for (trial, _) in probes {
        let kind = if trial.is_dispatched() { "Job" } else { "Workload" };
        lab[trial.home].delete(kind, &format!("default/probe-{}-a", trial.name))?;
    }
    eventually("the probes are gone", || {
        sleep(Duration::from_millis(500));
        let left = each_at_once(lab.clusters(), |cluster| cluster.list_metadata("Workload"))?;
        Ok(left.iter().flatten().all(|it| !it.name().contains("probe-")))
    })?;
    Ok(last.into_iter().flatten().collect())
}
