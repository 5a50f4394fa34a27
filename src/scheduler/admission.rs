//! What a waiting job asks of a cluster's quota, and whether the cluster could ever admit it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::amount::{self, Amount, Amounts, FlavorResource, ONE};
use super::pod_set::PodSet;
use super::queues::{CheckController, ClusterQueue, StopPolicy};
use super::quota::{Tree, TreeNode, Usage};
use super::setup::{Root, Setup};
use super::workload::Workload;
use crate::kueue::objects::Reference;
use crate::kueue::selector;

/// Why a waiting job can never be admitted. It holds names of objects, flavors and resources, and nothing from a pod.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Inadmissible {
    Held(Reference),
    Missing(Reference),
    Inactive { queue: String, lacks: Reference },
    ChecksConflict(String),
    CohortCycle(String),
    NamespaceRefused { queue: String, namespace: String },
    NotCovered { queue: String, resource: String },
    NoFlavor(String),
    AboveCeiling { queue: String, of: FlavorResource, ceiling: Amount },
    BehindHead(String),
    NoWorker(Option<Box<Inadmissible>>),
    KueueUninstalled,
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
pub struct FlavorChoice {
    pub usage: Usage,
    /// Whether it needs room on the nodes as well as quota.
    pub is_placed: bool,
}

/// For each pod set and resource group, the choices in the queue's order.
pub type QuotaRequest = Vec<Vec<FlavorChoice>>;

/// The requests that a job would settle for: its whole self, and then the least that partial admission allows.
pub type QuotaRequests = Rc<[QuotaRequest]>;

/// One cluster's rules of admission, at one time.
pub struct Admission<'a> {
    pub setup: &'a Setup,
    keeps_requests: bool,
    pub members: BTreeMap<Root<'a>, Vec<&'a str>>,
    trees: BTreeMap<Root<'a>, Tree<'a>>,
    /// By queue and the address of the pod sets, which like Workloads share.
    known: HashMap<(&'a str, usize), Result<QuotaRequests, Inadmissible>>,
}

impl<'a> Admission<'a> {
    /// `keeps_requests` tells whether the requests that Kueue has recorded for waiting jobs hold under this setup.
    pub fn new(setup: &'a Setup, keeps_requests: bool) -> Self {
        Self { setup, keeps_requests, members: setup.trees(), trees: BTreeMap::new(), known: HashMap::new() }
    }

    /// A tree with nothing in use.
    pub fn tree(&mut self, root: Root<'a>) -> &Tree<'a> {
        let members = self.members.get(&root).map_or(&[][..], Vec::as_slice);
        self.trees.entry(root).or_insert_with(|| Tree::new(self.setup, members))
    }

    /// The ClusterQueue in which a job stands in line, or why it stands in none that moves.
    pub fn line_of(&self, workload: &Workload) -> Result<(&'a str, &'a ClusterQueue), Inadmissible> {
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
        if !selector::matches(&queue.namespace_selector, &self.setup.labels_of(workload.namespace())) {
            let namespace = workload.namespace().to_owned();
            return Err(Inadmissible::NamespaceRefused { queue: name.to_owned(), namespace });
        }
        let key = (name, workload.pod_sets.as_ptr().addr());
        if let Some(known) = self.known.get(&key) {
            return known.clone();
        }
        let (setup, keeps_requests) = (self.setup, self.keeps_requests);
        let tree = self.tree(setup.root_of(name, queue));
        let offer = Offer { setup, keeps_requests, tree, name, queue, node: tree.node(name).unwrap_or_default() };
        let whole = offer.request(&workload.pod_sets, |pod_set| pod_set.count);
        let can_shrink = workload.pod_sets.iter().any(|pod_set| pod_set.min_count < pod_set.count);
        let requests = match can_shrink {
            true => offer
                .request(&workload.pod_sets, |pod_set| pod_set.min_count)
                .map(|least| whole.into_iter().chain([least]).collect()),
            false => whole.map(|whole| Rc::from([whole])),
        };
        self.known.insert(key, requests.clone());
        requests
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
            let obstacle = if workload.reservation.is_some() { line.clone().err() } else { self.obstacle(workload) };
            let line = line.ok().filter(|(_, queue)| queue.is_strict_fifo && workload.reservation.is_none());
            // Kueue sets aside a job from a namespace that the queue refuses, even in a StrictFIFO queue.
            let blocks =
                obstacle.as_ref().is_some_and(|reason| !matches!(reason, Inadmissible::NamespaceRefused { .. }));
            if blocks && let Some((name, _)) = line {
                let first = blocked.entry(name).or_insert(place(job));
                *first = place(job).min(*first);
            }
            found.push((obstacle, line.map(|(name, _)| name)));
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
            CheckController::Provisioning => multikueue.is_some(),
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

/// What one queue has to give.
struct Offer<'a> {
    setup: &'a Setup,
    keeps_requests: bool,
    tree: &'a Tree<'a>,
    name: &'a str,
    queue: &'a ClusterQueue,
    node: TreeNode,
}

impl Offer<'_> {
    fn request(&self, pod_sets: &[PodSet], count: impl Fn(&PodSet) -> u32) -> Result<QuotaRequest, Inadmissible> {
        // What earlier pod sets took, each on the first flavor that could hold it.
        let mut taken = BTreeMap::new();
        let mut request = QuotaRequest::new();
        for pod_set in pod_sets {
            let asked = self.amounts(pod_set, count(pod_set))?;
            for group in &self.queue.groups {
                let part: Vec<_> = asked.iter().filter(|(resource, _)| group.resources.contains(*resource)).collect();
                if part.is_empty() {
                    continue;
                }
                let (mut choices, mut first, mut refusal) =
                    (Vec::new(), None, Inadmissible::NoFlavor(self.name.to_owned()));
                for (flavor, is_placed) in group.flavors.iter().filter_map(|flavor| self.suits(pod_set, flavor)) {
                    let wanted =
                        part.iter().map(|(resource, amount)| (FlavorResource::new(flavor, resource), **amount));
                    let wanted: Vec<_> = wanted.collect();
                    if self.excess(&wanted, &BTreeMap::new()).is_none() {
                        let usage = wanted.iter().filter_map(|(of, amount)| Some((self.tree.slot(of)?, *amount)));
                        choices.push(FlavorChoice { usage: usage.collect(), is_placed });
                    }
                    match self.excess(&wanted, &taken) {
                        Some(excess) => refusal = excess,
                        None => first = first.or(Some(wanted)),
                    }
                }
                amount::add(&mut taken, first.ok_or(refusal)?);
                request.push(choices);
            }
        }
        Ok(request)
    }

    /// What so many pods of a set count against quota.
    fn amounts(&self, pod_set: &PodSet, count: u32) -> Result<Amounts, Inadmissible> {
        let counting = self.setup.kueue.as_ref().map(|kueue| &kueue.counting);
        let per_pod = match pod_set.recorded.as_ref().filter(|_| self.keeps_requests && pod_set.count > 0) {
            Some(total) => {
                total.iter().map(|(name, total)| (name.clone(), total / Amount::from(pod_set.count))).collect()
            }
            None => counting.cloned().unwrap_or_default().count(&pod_set.per_pod),
        };
        let is_covered = |resource: &str| self.queue.groups.iter().any(|group| group.resources.contains(resource));
        let mut asked = Amounts::new();
        for (resource, amount) in per_pod.into_iter().chain(is_covered("pods").then(|| ("pods".to_owned(), ONE))) {
            let total =
                amount::rounded(&resource, amount).saturating_mul(count.into()).min(Amount::from(u64::MAX) * ONE);
            if is_covered(&resource) {
                asked.insert(resource, total);
            } else if total > 0 && !counting.is_some_and(|counting| counting.ignores_undeclared) {
                return Err(Inadmissible::NotCovered { queue: self.name.to_owned(), resource });
            }
        }
        Ok(asked)
    }

    /// The flavor, if the pods can run on it, and whether Kueue would place them on its nodes here.
    fn suits<'f>(&self, pod_set: &PodSet, name: &'f str) -> Option<(&'f str, bool)> {
        let has_topology =
            |name: &str| self.setup.flavors.get(name).is_some_and(|flavor| flavor.topology_name.is_some());
        let agrees = match (pod_set.wants_topology, has_topology(name)) {
            (true, offered) => offered,
            // Topology is implied only in a queue whose flavors all have one.
            (false, true) => self.queue.flavors().all(has_topology),
            (false, false) => true,
        };
        let is_placed = has_topology(name) && self.setup.multikueue_check(self.queue).is_none();
        (agrees && pod_set.accepts(self.setup.flavors.get(name)?)).then_some((name, is_placed))
    }

    fn excess(
        &self,
        wanted: &[(FlavorResource, Amount)],
        taken: &BTreeMap<FlavorResource, Amount>,
    ) -> Option<Inadmissible> {
        wanted.iter().find_map(|(of, amount)| {
            let ceiling = self.tree.slot(of).map_or(0, |slot| self.tree.ceiling(self.node, slot));
            let exceeds = amount + taken.get(of).copied().unwrap_or_default() > ceiling;
            exceeds.then(|| Inadmissible::AboveCeiling { queue: self.name.to_owned(), of: of.clone(), ceiling })
        })
    }
}
