//! The random changes: those of one world, and those that reach a whole cluster.

use fastrand::Rng;

use super::world::{MANAGER, QUEUES, Queue, Quota, World, pick};

/// An edit of a world. It is also given the index of a queue that has jobs.
type Edit = fn(&mut World, usize, &mut Rng);

/// Each kind of change with its weight. The edits that can lead to preemption weigh most, since few of them do.
const EDITS: [(&str, usize, Edit); 27] = [
    ("cut a quota", 5, |world, at, random| first_quota(world, at).nominal /= random.u32(2..=5)),
    ("raise a quota", 3, |world, at, random| first_quota(world, at).nominal += random.u32(1..=4)),
    ("move quota", 5, |world, at, random| {
        let taken = std::mem::take(&mut first_quota(world, at).nominal);
        first_quota(world, (at + random.usize(1..3)) % 3).nominal += taken;
    }),
    ("set a borrowing limit", 2, |world, at, random| {
        first_quota(world, at).borrowing = pick(random, [None, Some(0), Some(1)])
    }),
    ("set a lending limit", 2, |world, _, random| {
        first_quota(world, random.usize(..3)).lending = pick(random, [None, Some(0)])
    }),
    ("change a queue's cohort", 3, |world, at, random| {
        world.queues[at].cohort = pick(random, [None, Some("top"), Some("sub")])
    }),
    ("change a cohort's quota", 1, |world, _, random| {
        world.cohorts[random.usize(..2)].quota.nominal = pick(random, [0, 4])
    }),
    ("change a cohort's parent", 1, |world, _, _| world.cohorts[1].parent = world.cohorts[1].parent.xor(Some("top"))),
    ("delete a cohort", 1, |world, _, random| _ = world.cohorts.remove(random.usize(..2))),
    ("widen one queue's preemption", 5, |world, at, random| widen(&mut world.queues[at], random)),
    ("widen all preemption", 4, |world, _, random| world.queues.iter_mut().for_each(|queue| widen(queue, random))),
    ("change a weight", 2, |world, at, random| world.queues[at].weight = pick(random, [0, 10])),
    ("change a priority", 4, |world, _, random| world.classes[random.usize(..2)].1 = pick(random, [0, 5, 30])),
    ("delete a priority class", 1, |world, _, random| _ = world.classes.remove(random.usize(..2))),
    ("change the queueing strategy", 1, |world, at, random| {
        world.queues[at].strategy = pick(random, ["StrictFIFO", "BestEffortFIFO"])
    }),
    ("stop a ClusterQueue", 4, |world, at, random| {
        world.queues[at].stop = pick(random, ["Hold", "HoldAndDrain", "HoldAndDrain"])
    }),
    ("stop a LocalQueue", 3, |world, at, random| {
        world.local_queues[at].stop = pick(random, ["Hold", "HoldAndDrain", "HoldAndDrain"])
    }),
    ("lift a hold", 8, |world, _, _| world.queues.iter_mut().for_each(|queue| queue.stop = "None")),
    ("delete a LocalQueue", 2, |world, at, _| _ = world.local_queues.remove(at)),
    ("point a LocalQueue elsewhere", 2, |world, at, random| world.local_queues[at].queue = pick(random, QUEUES)),
    ("delete an idle ClusterQueue", 5, |world, _, _| {
        world.queues.retain(|queue| world.idle != Some(queue.name));
        world.local_queues.retain(|local| world.idle != Some(local.queue));
    }),
    ("take a flavor from a queue", 5, |world, at, random| {
        if world.queues[at].quotas.len() > 1 {
            world.queues[at].quotas.remove(random.usize(..2));
        }
    }),
    ("rename a flavor", 3, |world, _, _| world.flavors[0].name = "renamed"),
    ("taint a flavor", 1, |world, _, _| world.flavors[0].is_tainted = true),
    ("narrow a queue's namespaces", 1, |world, at, _| world.queues[at].admits_namespace = false),
    ("take a resource from a queue", 1, |world, at, _| world.queues[at].covers_cpu = false),
    ("add or remove the MultiKueue check", 8, |world, at, _| world.queues[at].dispatches ^= world.home == MANAGER),
];

fn first_quota(world: &mut World, queue: usize) -> &mut Quota {
    &mut world.queues[queue].quotas[0]
}

fn widen(queue: &mut Queue, random: &mut Rng) {
    match random.u32(..3) {
        0 => queue.within = pick(random, ["LowerPriority", "LowerOrNewerEqualPriority"]),
        1 => queue.reclaim = "Any",
        _ => (queue.reclaim, queue.borrow) = (pick(random, ["LowerPriority", "Any"]), "LowerPriority"),
    }
}

/// A changed world, and the name of the change.
pub fn random_change(world: &World, random: &mut Rng) -> (&'static str, World) {
    let weighted: Vec<_> = EDITS.iter().flat_map(|edit| std::iter::repeat_n(edit, edit.1)).collect();
    loop {
        let (name, _, edit) = weighted[random.usize(..weighted.len())];
        let mut changed = world.clone();
        edit(&mut changed, random.usize(..QUEUES.len() - usize::from(world.idle.is_some())), random);
        changed.make_valid();
        if changed != *world {
            return (name, changed);
        }
    }
}

/// A world after two to four changes, and their names. Only the last may delete, since the others pick by position.
pub fn random_run(world: &World, random: &mut Rng) -> (Vec<&'static str>, World) {
    let size = |world: &World| world.cohorts.len() + world.classes.len() + world.local_queues.len();
    let (length, mut names, mut changed) = (random.usize(2..=4), Vec::new(), world.clone());
    while names.len() < length {
        let (name, next) = random_change(&changed, random);
        if size(&next) == size(world) || names.len() + 1 == length {
            names.push(name);
            changed = next;
        }
    }
    (names, changed)
}

/// A change of the provider block, of MultiKueue or of a cluster's Configuration.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FleetChange {
    Drain,
    ToggleFairSharing,
    RemoveJobSetFramework,
    ManageJobsWithoutQueueName,
    NarrowManagedNamespaces,
    ShortenPodsReadyTimeout,
    LeaveMultiKueueGroup,
}

impl FleetChange {
    /// The round's change and its cluster, if it has one. They take turns, since a run has too few rounds for chance.
    pub fn of_round(round: u64) -> Option<(Self, &'static str)> {
        const TURNS: [Option<(FleetChange, &str)>; 15] = [
            None,
            Some((FleetChange::Drain, "worker1")),
            Some((FleetChange::ToggleFairSharing, "worker1")),
            None,
            Some((FleetChange::RemoveJobSetFramework, MANAGER)),
            Some((FleetChange::ManageJobsWithoutQueueName, "worker2")),
            None,
            Some((FleetChange::LeaveMultiKueueGroup, "worker2")),
            Some((FleetChange::NarrowManagedNamespaces, "worker1")),
            None,
            Some((FleetChange::ShortenPodsReadyTimeout, "worker2")),
            Some((FleetChange::Drain, "worker2")),
            None,
            Some((FleetChange::ToggleFairSharing, "worker2")),
            None,
        ];
        TURNS[round as usize % TURNS.len()]
    }

    /// Whether the change, made on this cluster, can reach a world's jobs.
    pub fn reaches(self, cluster: &str, world: &World) -> bool {
        world.is_on(if self == Self::LeaveMultiKueueGroup { MANAGER } else { cluster })
    }
}
