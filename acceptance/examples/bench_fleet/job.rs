//! The job on real API servers: each contender's turn on a fresh lab.

use std::collections::BTreeMap;

use acceptance::prelude::*;
use clap::ValueEnum;

use crate::arena::{Arena, Sample};
use crate::contender::{Contender, Entrant};
use crate::kubectl::CONFIG_KEY;
use crate::meter::repeat;
use crate::{Options, machine, report};

pub const ROUND_TRIP: Duration = Duration::from_millis(80);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Step {
    #[value(skip)]
    Install,
    /// A plan with nothing to do
    Plan,
    /// The same, with a round trip of 80 ms to each cluster
    Distant,
    /// An apply that changes one value of Kueue's Configuration
    Change,
    /// A plan after a hand edit of one cluster's Configuration
    Edit,
}

impl Step {
    pub fn title(self) -> &'static str {
        match self {
            Self::Install => "first install",
            Self::Plan => "empty plan",
            Self::Distant => "empty plan, 80 ms away",
            Self::Change => "one config change",
            Self::Edit => "plan after a hand edit",
        }
    }
}

/// A number of clusters, a step and who took it.
pub type Key = (usize, Step, Contender);

#[derive(Default)]
pub struct Results {
    pub samples: BTreeMap<Key, Vec<Sample>>,
    pub failures: Vec<String>,
}

impl Results {
    /// One failure should not cost the rest of a long run.
    pub fn attempt(&mut self, what: &str, work: impl FnOnce(&mut Self) -> Result<()>) {
        if let Err(error) = work(self) {
            println!("- {what} FAILED: {error:#}");
            self.failures.push(what.to_owned());
        }
    }

    fn add(&mut self, key: Key, samples: Vec<Sample>) {
        println!("- {}", report::progress(key, &samples));
        self.samples.entry(key).or_default().extend(samples);
    }
}

pub fn compare(options: &Options, clusters: usize, contenders: &[Contender], steps: &[Step], results: &mut Results) {
    let mut arena = None;
    for contender in contenders.repeat(options.labs) {
        // The floor touches no cluster. It runs beside the last lab, to bear the same idle load.
        if contender != Contender::Floor {
            arena = None;
        }
        results.attempt(&format!("{} on {clusters} clusters", contender.title()), |results| {
            let arena = match &mut arena {
                Some(arena) => arena,
                None => arena.insert(Arena::start(options, Needs::fleet(clusters - 1))?),
            };
            arena.turn(options, contender, steps, results)
        });
    }
}

impl Arena {
    fn turn(&self, options: &Options, contender: Contender, steps: &[Step], results: &mut Results) -> Result<()> {
        let entrant = Entrant::new(contender, self)?;
        let key = |step| (self.targets.len(), step, contender);
        let takes = |step| {
            steps.contains(&step)
                && match contender {
                    Contender::Provider => true,
                    _ if step == Step::Distant => false,
                    Contender::Floor => step == Step::Plan,
                    Contender::Kubectl => step == Step::Change,
                    // Its apply fails: it holds JobSet's certificates to what it planned.
                    Contender::HelmDrift => step != Step::Change,
                    _ => true,
                }
        };

        if contender == Contender::Floor {
            entrant.install("10m")?;
        } else {
            machine::settle(options.settle);
            let install = self.measure(|| entrant.install("10m"))?;
            self.expect_running("10m")?;
            results.add(key(Step::Install), vec![install]);
        }
        if takes(Step::Plan) {
            results.add(key(Step::Plan), repeat(options, |_| self.measure(|| entrant.empty_plan()))?);
        }
        if takes(Step::Distant) {
            self.relays.iter().for_each(|relay| relay.set_round_trip(ROUND_TRIP));
            results.add(key(Step::Distant), repeat(options, |_| self.measure(|| entrant.empty_plan()))?);
            self.relays.iter().for_each(|relay| relay.set_round_trip(Duration::ZERO));
        }
        if takes(Step::Change) {
            let change = |run| {
                let timeout = format!("{}m", 11 + run);
                let sample = self.measure(|| entrant.change(&timeout))?;
                self.expect_running(&timeout).map(|()| sample)
            };
            results.add(key(Step::Change), repeat(options, change)?);
        }
        if takes(Step::Edit) {
            edit_by_hand(self.lab.clusters().last().context("the lab has no cluster")?)?;
            results.add(key(Step::Edit), repeat(options, |_| self.measure(|| entrant.plan()))?);
        }
        Ok(())
    }

    /// Checks that the job was done. An old pod may outlast the command for a moment.
    fn expect_running(&self, timeout: &str) -> Result<()> {
        self.lab.clusters().try_for_each(|cluster| {
            cluster.wait_until_ready(JobSet)?;
            eventually(&format!("Kueue on {} runs with the timeout {timeout}", cluster.name()), || {
                Ok(cluster.loaded_config(Kueue)?.text("/waitForPodsReady/timeout") == timeout)
            })
        })
    }
}

pub fn edit_by_hand(cluster: &Cluster) -> Result<()> {
    let mut configuration = cluster.loaded_config(Kueue)?;
    configuration["waitForPodsReady"]["timeout"] = "1s".into();
    let edit = json!({ "data": { CONFIG_KEY: serde_saphyr::to_string(&configuration)? } });
    cluster.patch("ConfigMap", &Kueue.config_map(), edit).map(drop)
}
