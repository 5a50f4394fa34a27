//! What a waiting job asks of a cluster's quota, and whether the cluster could ever admit it.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::amount::{self, Amount, Amounts, FlavorResource, ONE};
use super::pod_set::PodSet;
use super::queues::{ClusterQueue, Controller, StopPolicy};
use super::quota::{Node, Tree, Usage};
use super::setup::{Root, Setup};
use super::workload::Workload;
use crate::impact::effect::{Named, Reason};
use crate::impact::site::{Site, When};
use crate::kueue::selector;

/// One flavor that would serve a pod set's requests in one resource group.
pub struct Choice {
    pub usage: Usage,
    /// Whether it needs room on the nodes as well as quota.
    pub is_placed: bool,
}

/// For each pod set and resource group, the choices in the queue's order.
pub type Request = Vec<Vec<Choice>>;

/// The requests that a job would settle for: its whole self, and then the least that partial admission allows.
pub type Requests = Rc<[Request]>;

/// One cluster's rules of admission, at one time.
pub struct Admission<'a> {
    pub setup: &'a Setup,
    keeps_requests: bool,
    pub members: BTreeMap<Root<'a>, Vec<&'a str>>,
    trees: BTreeMap<Root<'a>, Tree<'a>>,
    /// By queue and the address of the pod sets, which like Workloads share.
    known: HashMap<(&'a str, usize), Result<Requests, Reason>>,
}

impl<'a> Admission<'a> {
    pub fn new(site: &'a Site, when: When) -> Self {
        let (setup, keeps_requests) = (site.setup(when), site.keeps_requests(when));
        Self { setup, keeps_requests, members: setup.trees(), trees: BTreeMap::new(), known: HashMap::new() }
    }

    /// A tree with nothing in use.
    pub fn tree(&mut self, root: Root<'a>) -> &Tree<'a> {
        let members = self.members.get(&root).map_or(&[][..], Vec::as_slice);
        self.trees.entry(root).or_insert_with(|| Tree::new(self.setup, members))
    }

    /// The ClusterQueue in which a job stands in line, or why it stands in none that moves.
    pub fn line_of(&self, workload: &Workload) -> Result<(&'a str, &'a ClusterQueue), Reason> {
        let setup = self.setup;
        if setup.removed.kueue {
            return Err(Reason::KueueUninstalled);
        }
        let named = || Named::local_queue(&workload.local_queue);
        let local = setup.local_queues.get(&workload.local_queue).ok_or_else(|| Reason::Missing(named()))?;
        if local.stop_policy != StopPolicy::None {
            return Err(Reason::Held(named()));
        }
        let name = local.cluster_queue.as_str();
        let queue = setup.queues.get(name).ok_or_else(|| Reason::Missing(Named::queue(name)))?;
        inactivity(setup, name, queue).map_or(Ok((name, queue)), Err)
    }

    /// What a job that holds no quota asks of its queue, or why the queue can never give it.
    pub fn requests(
        &mut self,
        workload: &Workload,
        name: &'a str,
        queue: &'a ClusterQueue,
    ) -> Result<Requests, Reason> {
        if !selector::matches(&queue.namespace_selector, &self.setup.labels_of(workload.namespace())) {
            let namespace = workload.namespace().to_owned();
            return Err(Reason::NamespaceRefused { queue: name.to_owned(), namespace });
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
    pub fn obstacle(&mut self, workload: &Workload) -> Option<Reason> {
        self.line_of(workload).and_then(|(name, queue)| self.requests(workload, name, queue)).err()
    }
}

/// Why a queue admits nothing. The scheduler does not see such a queue, so its jobs cannot be preempted either.
pub fn inactivity(setup: &Setup, name: &str, queue: &ClusterQueue) -> Option<Reason> {
    let lacking =
        |kind, lacked: &str| Some(Reason::Inactive { queue: name.to_owned(), lacks: Named::new(kind, lacked) });
    if queue.is_terminating {
        return Some(Reason::Missing(Named::queue(name)));
    }
    if queue.stop_policy != StopPolicy::None {
        return Some(Reason::Held(Named::queue(name)));
    }
    if let Root::Cycle(cohort) = setup.root_of(name, queue) {
        return Some(Reason::CohortCycle(cohort.to_owned()));
    }
    let multikueue = setup.multikueue_check(queue);
    for flavor in queue.flavors() {
        let Some(found) = setup.flavors.get(flavor) else { return lacking("ResourceFlavor", flavor) };
        let topology = found.topology_name.as_ref().filter(|_| multikueue.is_none());
        if let Some(topology) = topology.filter(|topology| !setup.topologies.contains(*topology)) {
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
            Controller::MultiKueue(_) => {
                multikueue != Some(check) || !(only.is_empty() || queue.flavors().all(|flavor| only.contains(flavor)))
            }
            Controller::Provisioning => multikueue.is_some(),
            Controller::Other => false,
        };
        if conflicts {
            return Some(Reason::ChecksConflict(name.to_owned()));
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
    node: Node,
}

impl Offer<'_> {
    fn request(&self, pod_sets: &[PodSet], count: impl Fn(&PodSet) -> u32) -> Result<Request, Reason> {
        // What earlier pod sets took, each on the first flavor that could hold it.
        let mut taken = BTreeMap::new();
        let mut request = Request::new();
        for pod_set in pod_sets {
            let asked = self.amounts(pod_set, count(pod_set))?;
            for group in &self.queue.groups {
                let part: Vec<_> = asked.iter().filter(|(resource, _)| group.resources.contains(*resource)).collect();
                if part.is_empty() {
                    continue;
                }
                let (mut choices, mut first, mut refusal) = (Vec::new(), None, Reason::NoFlavor(self.name.to_owned()));
                for (flavor, is_placed) in group.flavors.iter().filter_map(|flavor| self.suits(pod_set, flavor)) {
                    let wanted =
                        part.iter().map(|(resource, amount)| (FlavorResource::new(flavor, resource), **amount));
                    let wanted: Vec<_> = wanted.collect();
                    if self.excess(&wanted, &BTreeMap::new()).is_none() {
                        let usage = wanted.iter().filter_map(|(of, amount)| Some((self.tree.slot(of)?, *amount)));
                        choices.push(Choice { usage: usage.collect(), is_placed });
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
    fn amounts(&self, pod_set: &PodSet, count: u32) -> Result<Amounts, Reason> {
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
                return Err(Reason::NotCovered { queue: self.name.to_owned(), resource });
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

    fn excess(&self, wanted: &[(FlavorResource, Amount)], taken: &BTreeMap<FlavorResource, Amount>) -> Option<Reason> {
        wanted.iter().find_map(|(of, amount)| {
            let ceiling = self.tree.slot(of).map_or(0, |slot| self.tree.ceiling(self.node, slot));
            let exceeds = amount + taken.get(of).copied().unwrap_or_default() > ceiling;
            exceeds.then(|| Reason::AboveCeiling { queue: self.name.to_owned(), of: of.clone(), ceiling })
        })
    }
}
