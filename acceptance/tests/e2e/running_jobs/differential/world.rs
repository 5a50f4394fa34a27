//! A random set of queues and jobs that shares nothing with the others, so that many can be changed in one plan.

use fastrand::Rng;

use crate::common::job::Job;

pub const MANAGER: &str = "manager";
pub const QUEUES: [&str; 3] = ["a", "b", "c"];
pub const COHORTS: [&str; 2] = ["top", "sub"];
pub const CLASSES: [&str; 2] = ["mid", "high"];

/// Names inside a world are short. [`World::full`] gives the name on the clusters.
#[derive(Clone, Debug, PartialEq)]
pub struct World {
    /// Also its namespace.
    pub name: String,
    /// Where its jobs are submitted. A world on the manager is on both workers too.
    pub home: &'static str,
    pub is_yaml: bool,
    pub flavors: Vec<Flavor>,
    pub classes: Vec<(&'static str, u32)>,
    pub cohorts: Vec<Cohort>,
    pub queues: Vec<Queue>,
    pub local_queues: Vec<LocalQueue>,
    /// A queue that gets no jobs. The provider deletes no other.
    pub idle: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Flavor {
    pub name: &'static str,
    pub pool: &'static str,
    pub is_tainted: bool,
}

/// GPUs of one flavor, on each worker.
#[derive(Clone, Debug, PartialEq)]
pub struct Quota {
    /// An index into [`World::flavors`].
    pub flavor: usize,
    pub nominal: u32,
    pub more_on_worker2: u32,
    pub borrowing: Option<u32>,
    pub lending: Option<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cohort {
    pub name: &'static str,
    pub parent: Option<&'static str>,
    pub quota: Quota,
    pub weight: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Queue {
    pub name: &'static str,
    pub cohort: Option<&'static str>,
    pub quotas: Vec<Quota>,
    pub within: &'static str,
    pub reclaim: &'static str,
    pub borrow: &'static str,
    pub strategy: &'static str,
    pub weight: u32,
    pub stop: &'static str,
    pub covers_cpu: bool,
    pub admits_namespace: bool,
    /// Whether it has the MultiKueue check on the manager.
    pub dispatches: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LocalQueue {
    pub name: &'static str,
    pub queue: &'static str,
    pub stop: &'static str,
}

pub fn pick<T: Copy, const N: usize>(random: &mut Rng, choices: [T; N]) -> T {
    choices[random.usize(..N)]
}

pub fn one_in(random: &mut Rng, count: u32) -> bool {
    random.u32(..count) == 0
}

impl World {
    /// The place and the form follow from the slot, so that the next world in a slot is an update of the last.
    pub fn random(slot: usize, random: &mut Rng) -> Self {
        let home = [MANAGER, "worker1", "worker2"][slot % 3];
        let (has_cohorts, dispatches) = (!one_in(random, 6), home == MANAGER && !one_in(random, 6));
        let quota = |random: &mut Rng, flavor, nominal| Quota {
            flavor,
            nominal,
            more_on_worker2: if home == MANAGER { pick(random, [0, 0, 2]) } else { 0 },
            borrowing: one_in(random, 4).then(|| random.u32(0..=4)),
            lending: one_in(random, 5).then(|| random.u32(0..=3)),
        };
        let cohorts = COHORTS.map(|name| {
            let nominal = pick(random, [0, 0, 0, 2]);
            let parent = (name == "sub" && !one_in(random, 5)).then_some("top");
            Cohort { name, parent, quota: Quota { more_on_worker2: 0, ..quota(random, 0, nominal) }, weight: 1 }
        });
        let queues = QUEUES.map(|name| {
            let nominal = if home == MANAGER { pick(random, [0, 2, 2, 3]) } else { pick(random, [0, 2, 4, 4, 6]) };
            let mut quotas = vec![quota(random, 0, nominal)];
            quotas.extend(one_in(random, 4).then(|| quota(random, 1, 2)));
            Queue {
                name,
                cohort: has_cohorts.then(|| pick(random, ["top", "top", "sub"])),
                quotas,
                within: pick(
                    random,
                    ["Never", "Never", "Never", "LowerPriority", "LowerPriority", "LowerOrNewerEqualPriority"],
                ),
                reclaim: pick(random, ["Never", "Never", "LowerPriority", "Any", "Any"]),
                borrow: pick(random, ["Never", "Never", "LowerPriority"]),
                strategy: if one_in(random, 6) { "StrictFIFO" } else { "BestEffortFIFO" },
                weight: pick(random, [1, 1, 2]),
                stop: if one_in(random, 12) { "Hold" } else { "None" },
                covers_cpu: true,
                admits_namespace: true,
                dispatches,
            }
        });
        let mut world = Self {
            name: format!("w{slot}"),
            home,
            is_yaml: home != MANAGER && slot / 3 % 2 == 1,
            flavors: ["x", "y"].map(|name| Flavor { name, pool: name, is_tainted: false }).into(),
            classes: CLASSES.into_iter().zip([10, 20]).collect(),
            cohorts: cohorts.into(),
            queues: queues.into(),
            local_queues: QUEUES.map(|name| LocalQueue { name, queue: name, stop: "None" }).into(),
            idle: one_in(random, 4).then_some("c"),
        };
        world.make_valid();
        world
    }

    /// Drops the settings that Kueue refuses beside the others.
    pub fn make_valid(&mut self) {
        let of_cohorts = self.cohorts.iter_mut().map(|cohort| (cohort.parent, std::slice::from_mut(&mut cohort.quota)));
        let of_queues = self.queues.iter_mut().map(|queue| (queue.cohort, queue.quotas.as_mut_slice()));
        for (parent, quotas) in of_cohorts.chain(of_queues) {
            for quota in quotas {
                quota.borrowing = parent.and(quota.borrowing);
                quota.lending = parent.and(quota.lending).map(|limit| limit.min(quota.nominal));
            }
        }
        self.queues.iter_mut().filter(|queue| queue.reclaim == "Never").for_each(|queue| queue.borrow = "Never");
    }

    pub fn full(&self, name: &str) -> String {
        format!("{}-{name}", self.name)
    }

    pub fn is_on(&self, cluster: &str) -> bool {
        self.home == MANAGER || self.home == cluster
    }

    /// Jobs that take most of the quota, then more urgent ones that want it.
    pub fn random_jobs(&self, round: u64, random: &mut Rng) -> [Vec<Job>; 2] {
        let queues: Vec<_> = QUEUES.into_iter().filter(|name| self.idle != Some(name)).collect();
        let waves = [
            ("early", 4, [None, None, Some("mid"), Some("high")]),
            ("late", 3, [None, Some("mid"), Some("high"), Some("high")]),
        ];
        waves.map(|(wave, count, classes)| {
            // One queue gets most of a wave, so that it borrows.
            let busy = queues[random.usize(..queues.len())];
            let job = |index| {
                let queue = if random.bool() { busy } else { queues[random.usize(..queues.len())] };
                let (pods, gpus) =
                    pick(random, [(1, 1), (1, 2), (1, 2), (1, 2), (2, 1), (1, 3), (1, 3), (1, 4), (2, 2)]);
                Job {
                    kind: pick(random, ["Job", "Job", "Job", "JobSet"]),
                    priority_class: pick(random, classes).map(|class| self.full(class)),
                    pods,
                    asks_for_cpu: one_in(random, 3),
                    ..Job::new(&self.name, &self.full(&format!("r{round}-{wave}{index}")), queue, gpus)
                }
            };
            (0..count).map(job).collect()
        })
    }
}
