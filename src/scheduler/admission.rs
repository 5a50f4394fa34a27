//! What a waiting job asks of a cluster's quota, and whether the cluster could ever admit it.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::fast::RandomState;

use super::amount::{Amount, Amounts, FlavorResource};
use super::offer::Offer;
use super::queues::{CheckController, ClusterQueue, StopPolicy};
use super::quota::{Tree, Usage};
use super::setup::{Root, Setup};
use super::workload::{FullName, LocalQueueName, Standing, Workload};
use crate::kueue::objects::Reference;
use crate::kueue::selector;

/// Why a waiting job can never be admitted. It holds names of objects, flavors and resources, and nothing from a pod.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Inadmissible {
    Held(Reference),
    Missing(Reference),
    Inactive {
        queue: String,
        lacks: Reference,
    },
    ChecksConflict(String),
    CohortCycle(String),
    NamespaceRefused {
        queue: String,
        namespace: String,
    },
    NotCovered {
        queue: String,
        resource: String,
    },
    OutsideLimitRange {
        range: String,
        resource: String,
    },
    NoFlavor(String),
    AboveCeiling {
        queue: String,
        of: FlavorResource,
        ceiling: Amount,
    },
    BehindHead(String),
    NoWorker(Option<Box<Inadmissible>>),
    KueueUninstalled,
    MultiKueueOff,
    /// Under `blockAdmission`, behind this Workload, which holds quota and will never run.
    Blocked(String),
}

impl Inadmissible {
    /// The object that is at fault, where it is one of Kueue's.
    pub fn object(&self) -> Option<Reference> {
        match self {
            Self::Held(object) | Self::Missing(object) => Some(object.clone()),
            Self::NoWorker(reason) => reason.as_ref()?.object(),
            Self::CohortCycle(cohort) => Some(Reference::new("Cohort", cohort)),
            Self::Inactive { queue, .. } => Some(Reference::queue(queue)),
            _ => None,
        }
    }
}

/// One flavor that would serve a pod set's requests in one resource group.
#[derive(PartialEq, Eq)]
pub struct FlavorChoice {
    pub usage: Usage,
    /// Whether it needs room on the nodes as well as quota.
    pub is_placed: bool,
}

/// For each pod set and resource group, the choices in the queue's order.
pub type QuotaRequest = Vec<Vec<FlavorChoice>>;

/// The requests that a job would settle for: its whole self, and then the smaller ones of partial admission.
pub type QuotaRequests = Rc<[QuotaRequest]>;

/// One cluster's rules of admission, at one time.
pub struct Admission<'a> {
    pub setup: &'a Setup,
    recorded_under: &'a Setup,
    /// The Workloads of elastic jobs that hold quota.
    slices: HashMap<FullName<'a>, &'a Workload>,
    pub members: BTreeMap<Root<'a>, Vec<&'a str>>,
    trees: BTreeMap<Root<'a>, Tree<'a>>,
    /// By queue, by namespace where that has LimitRanges, and by the address of the pod sets, which like Workloads share.
    known: Memo<(&'a str, Option<&'a String>, usize), Result<QuotaRequests, Inadmissible>>,
    lines: RefCell<Memo<LocalQueueName, Line<'a>>>,
    /// By queue and namespace, whether the one admits from the other.
    selected: Memo<(&'a str, Arc<str>), bool>,
}

/// Answers that many jobs share. Each job asks for them, so the hash is a quick one.
type Memo<K, V> = HashMap<K, V, RandomState>;

type Line<'a> = Result<(&'a str, &'a ClusterQueue), Inadmissible>;

impl<'a> Admission<'a> {
    /// `recorded_under` is the setup under which Kueue recorded what the cluster's `workloads` ask for.
    pub fn new(setup: &'a Setup, recorded_under: &'a Setup, workloads: impl Iterator<Item = &'a Workload>) -> Self {
        let is_slice = |it: &&Workload| it.is_elastic && it.reservation.is_some() && setup.gates().elastic_jobs;
        let slices = workloads.filter(is_slice).map(|slice| (slice.full_name(), slice)).collect();
        let (trees, known, lines, selected) = Default::default();
        Self { setup, recorded_under, slices, members: setup.trees(), trees, known, lines, selected }
    }

    /// Whether the scheduler looks at a job while it holds no quota.
    pub fn sees(&self, workload: &Workload) -> bool {
        workload.standing == Standing::InLine
            || (workload.standing == Standing::Gated && !self.setup.gates().admission_gated_by)
    }

    /// A tree with nothing in use.
    pub fn tree(&mut self, root: Root<'a>) -> &Tree<'a> {
        let members = self.members.get(&root).map_or(&[][..], Vec::as_slice);
        self.trees.entry(root).or_insert_with(|| Tree::new(self.setup, members))
    }

    /// The ClusterQueue in which a job stands in line, or why it stands in none that moves.
    pub fn line_of(&self, workload: &Workload) -> Line<'a> {
        let mut lines = self.lines.borrow_mut();
        if let Some(line) = lines.get(&workload.local_queue) {
            return line.clone();
        }
        lines.entry(workload.local_queue.clone()).or_insert(self.find_line(workload)).clone()
    }

    fn find_line(&self, workload: &Workload) -> Line<'a> {
        let setup = self.setup;
        if setup.removed.kueue {
            return Err(Inadmissible::KueueUninstalled);
        }
        let named = || Reference::local_queue(workload.namespace(), &workload.local_queue.1);
        let local = setup.local_queues.get(&workload.local_queue).ok_or_else(|| Inadmissible::Missing(named()))?;
        if local.stop_policy != StopPolicy::None {
            return Err(Inadmissible::Held(named()));
        }
        let name = local.cluster_queue.as_str();
        let queue = setup.queues.get(name).ok_or_else(|| Inadmissible::Missing(Reference::queue(name)))?;
        inactivity(setup, name, queue).map_or(Ok((name, queue)), Err)
    }

    /// What a job that holds no quota asks of its queue, or why the queue can never give it.
    pub fn requests(
        &mut self,
        workload: &Workload,
        name: &'a str,
        queue: &'a ClusterQueue,
    ) -> Result<QuotaRequests, Inadmissible> {
        let selects = || selector::matches(&queue.namespace_selector, &self.setup.labels_of(workload.namespace()));
        if !*self.selected.entry((name, workload.local_queue.0.clone())).or_insert_with(selects) {
            let namespace = workload.namespace().to_owned();
            return Err(Inadmissible::NamespaceRefused { queue: name.to_owned(), namespace });
        }
        let replaced =
            workload.replaces.as_ref().and_then(|old| self.slices.get(&(workload.namespace(), old)).copied());
        if let (Some(slice), None) = (replaced, &workload.reservation) {
            return self.offer(workload, name, queue).growth(slice.usage());
        }
        let mut ranged = [self.setup, self.recorded_under].into_iter();
        let namespace = ranged.find_map(|setup| Some(setup.limit_ranges.get_key_value(workload.namespace())?.0));
        let key = (name, namespace, workload.pod_sets.as_ptr().addr());
        if let Some(known) = self.known.get(&key) {
            return known.clone();
        }
        let requests = self.offer(workload, name, queue).requests(|_| true);
        self.known.insert(key, requests.clone());
        requests
    }

    /// All that a job counts against a queue's quota, whether or not the queue can give it.
    pub fn total(&mut self, workload: &Workload, name: &'a str, queue: &'a ClusterQueue) -> Amounts {
        self.offer(workload, name, queue).total()
    }

    /// What a running job asks for under concurrent admission, to move to a flavor that it prefers.
    pub fn migration(&mut self, workload: &Workload, name: &'a str, queue: &'a ClusterQueue) -> Option<QuotaRequests> {
        let preferred = queue.preferred_to(&workload.usage().first()?.0.flavor);
        if preferred.is_empty() || !workload.is_running() || !self.setup.is_concurrent(queue) {
            return None;
        }
        self.offer(workload, name, queue).requests(|flavor| preferred.contains(&flavor)).ok()
    }

    fn offer<'s>(&'s mut self, workload: &'s Workload, name: &'a str, queue: &'a ClusterQueue) -> Offer<'s> {
        let (setup, recorded_under) = (self.setup, self.recorded_under);
        Offer { setup, recorded_under, tree: self.tree(setup.root_of(name, queue)), name, queue, workload }
    }

    /// Why a job that holds no quota here can never be given any.
    pub fn obstacle(&mut self, workload: &Workload) -> Option<Inadmissible> {
        self.line_of(workload).and_then(|(name, queue)| self.requests(workload, name, queue)).err()
    }

    /// For each of the cluster's waiting jobs, given with its priority, why it can never be admitted.
    pub fn obstacles(&mut self, waiting: &[(&Workload, i32)]) -> Vec<Option<Inadmissible>> {
        let place = |(workload, priority): &(&Workload, i32)| (Reverse(*priority), workload.created);
        // In each StrictFIFO queue, the place of the first job that will never fit.
        let (mut found, mut blocked) = (Vec::new(), BTreeMap::new());
        for job @ (workload, _) in waiting {
            let line = self.line_of(workload);
            let obstacle = match (&line, &workload.reservation) {
                (Err(why), _) => Some(why.clone()),
                // Its pods are made only once it is admitted, and on a worker if it is dispatched.
                (Ok(_), Some(_)) if self.setup.dispatches(workload) => None,
                (Ok((name, queue)), Some(_)) => self.offer(workload, name, queue).outside_limit_range(),
                (Ok((name, queue)), None) => self.requests(workload, name, queue).err(),
            };
            let is_dispatched = line.as_ref().is_ok_and(|(_, queue)| self.setup.multikueue_check(queue).is_some());
            let is_off = is_dispatched && self.setup.kueue.as_ref().is_some_and(|it| it.multikueue_origin.is_none());
            let is_in_line = workload.reservation.is_none() && self.sees(workload);
            let line = line.ok().filter(|(_, queue)| queue.is_strict_fifo && is_in_line);
            // Kueue sets aside a job from a namespace that the queue refuses, even in a StrictFIFO queue.
            let blocks =
                obstacle.as_ref().is_some_and(|reason| !matches!(reason, Inadmissible::NamespaceRefused { .. }));
            if blocks && let Some((name, _)) = line {
                let first = blocked.entry(name).or_insert(place(job));
                *first = place(job).min(*first);
            }
            found.push((obstacle.or(is_off.then_some(Inadmissible::MultiKueueOff)), line.map(|(name, _)| name)));
        }
        let behind_head =
            |queue: &str, job| (*blocked.get(queue)? <= place(job)).then(|| Inadmissible::BehindHead(queue.into()));
        found.into_iter().zip(waiting).map(|((own, line), job)| own.or_else(|| behind_head(line?, job))).collect()
    }
}

/// Why a queue admits nothing. The scheduler does not see such a queue, so its jobs cannot be preempted either.
pub fn inactivity(setup: &Setup, name: &str, queue: &ClusterQueue) -> Option<Inadmissible> {
    let lacking = |kind, lacked: &str| {
        Some(Inadmissible::Inactive { queue: name.to_owned(), lacks: Reference::new(kind, lacked) })
    };
    if queue.is_terminating {
        return Some(Inadmissible::Missing(Reference::queue(name)));
    }
    if queue.stop_policy != StopPolicy::None {
        return Some(Inadmissible::Held(Reference::queue(name)));
    }
    if let Root::Cycle(cohort) = setup.root_of(name, queue) {
        return Some(Inadmissible::CohortCycle(cohort.to_owned()));
    }
    let multikueue = setup.multikueue_check(queue);
    for flavor in queue.flavors() {
        let Some(found) = setup.flavors.get(flavor) else { return lacking("ResourceFlavor", flavor) };
        let topology = found.topology_name.as_ref().filter(|_| multikueue.is_none());
        if let Some(topology) = topology.filter(|topology| !setup.topologies.contains_key(*topology)) {
            return lacking("Topology", topology);
        }
    }
    for (check, only) in &queue.checks {
        let Some(found) = setup.checks.get(check) else { return lacking("AdmissionCheck", check) };
        // Whether a MultiKueue check is active follows from its connections, which the same run may change.
        let is_active = match setup.connections_of(check) {
            Some(connections) => connections.iter().any(|connection| setup.has_connection(connection)),
            None => found.is_active,
        };
        let conflicts = match found.controller {
            CheckController::MultiKueue(_) => {
                multikueue != Some(check) || !(only.is_empty() || queue.flavors().all(|flavor| only.contains(flavor)))
            }
            CheckController::Provisioning(_) => multikueue.is_some(),
            CheckController::Other => false,
        };
        if conflicts {
            return Some(Inadmissible::ChecksConflict(name.to_owned()));
        }
        if !is_active {
            return lacking("AdmissionCheck", check);
        }
    }
    None
}
