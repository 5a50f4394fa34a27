//! What one queue has to give one job: the flavors that suit each of its pod sets, and what it would take of them.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::admission::{FlavorChoice, Inadmissible, QuotaRequest, QuotaRequests};
use super::amount::{self, Amount, Amounts, FlavorResource, ONE};
use super::pod_set::{PodSet, PodSize};
use super::queues::{ClusterQueue, FlavorGroup};
use super::quota::Tree;
use super::setup::Setup;
use super::workload::Workload;

/// The most sizes below its own that a job is tried at. Kueue takes the largest that fits, even by preemption.
const PARTIAL_SIZES: u64 = 64;

type Wanted = Vec<(FlavorResource, Amount)>;

pub struct Offer<'a> {
    pub setup: &'a Setup,
    pub recorded_under: &'a Setup,
    pub tree: &'a Tree<'a>,
    pub name: &'a str,
    pub queue: &'a ClusterQueue,
    pub workload: &'a Workload,
}

/// Of two flavors that are too small for one resource, whether the first has at least as much as the second.
fn is_nearer(one: &Inadmissible, other: &Inadmissible) -> bool {
    use Inadmissible::AboveCeiling;
    let (AboveCeiling { of, ceiling, .. }, AboveCeiling { of: theirs, ceiling: less, .. }) = (one, other) else {
        return false;
    };
    of.resource == theirs.resource && ceiling >= less
}

impl Offer<'_> {
    /// All that the job counts against quota, whether or not the queue covers it.
    pub fn total(&self) -> Amounts {
        let mut total = Amounts::new();
        for pod_set in self.workload.pod_sets.iter() {
            let one = self.per_pod(pod_set).into_iter().chain([("pods".to_owned(), ONE)]);
            let all = one.map(|(it, one)| (amount::rounded(&it, one).saturating_mul(pod_set.count.into()), it));
            amount::add(&mut total, all.map(|(amount, resource)| (resource, amount)));
        }
        total
    }

    /// The job's requests on the flavors that `is_allowed` picks, the largest first.
    pub fn requests(&self, is_allowed: impl Fn(&str) -> bool) -> Result<QuotaRequests, Inadmissible> {
        if let Some(refusal) = self.outside_limit_range() {
            return Err(refusal);
        }
        let spare = |pod_set: &PodSet| u64::from(pod_set.count - pod_set.min_count);
        let all_spare: u64 = self.workload.pod_sets.iter().map(spare).sum();
        let steps = if self.setup.gates().partial_admission { all_spare.min(PARTIAL_SIZES) } else { 0 };
        let per_pod: Vec<_> = self.workload.pod_sets.iter().map(|pod_set| self.per_pod(pod_set)).collect();
        let at = |step: u64| {
            let count = |pod_set: &PodSet| u64::from(pod_set.count) - spare(pod_set) * step / steps.max(1);
            self.request(&per_pod, count, &is_allowed)
        };
        let least = at(steps)?;
        Ok((0..steps).flat_map(at).chain([least]).collect())
    }

    /// An elastic job grows on the flavors that it holds, and asks only for what it lacks.
    pub fn growth(&self, held: &[(FlavorResource, Amount)]) -> Result<QuotaRequests, Inadmissible> {
        let mut requests = self.requests(|flavor| held.is_empty() || held.iter().any(|(of, _)| of.flavor == flavor))?;
        for request in Rc::get_mut(&mut requests).into_iter().flatten() {
            let mut left: BTreeMap<_, _> =
                held.iter().filter_map(|(of, it)| Some((self.tree.slot(of)?, *it))).collect();
            for (slot, amount) in request.iter_mut().flatten().flat_map(|choice| &mut choice.usage) {
                let left = left.entry(*slot).or_default();
                let covered = (*left).min(*amount);
                (*amount, *left) = (*amount - covered, *left - covered);
            }
        }
        Ok(requests)
    }

    pub fn outside_limit_range(&self) -> Option<Inadmissible> {
        let (range, resource) = self.setup.refusing_limit_range(self.workload)?;
        Some(Inadmissible::OutsideLimitRange { range, resource })
    }

    fn pod(&self, setup: &Setup, pod_set: &PodSet) -> PodSize {
        pod_set.pod.under(setup.limit_ranges_of(self.workload.namespace()).map(|(_, range)| range))
    }

    /// What one pod counts against quota. Kueue's own record also has devices and overhead, so it stands for every
    /// resource that is counted as it was when the record was made.
    fn per_pod(&self, pod_set: &PodSet) -> Amounts {
        let counted = |setup: &Setup| {
            let requests = self.pod(setup, pod_set).requests();
            match &setup.kueue {
                Some(kueue) => kueue.counting.count(requests),
                None => requests,
            }
        };
        let mut now = counted(self.setup);
        let (Some(recorded), 1..) = (&pod_set.recorded, pod_set.count) else { return now };
        let then = counted(self.recorded_under);
        let standing = recorded.iter().filter(|(resource, _)| then.get(resource) == now.get(resource));
        let standing: Vec<_> = standing.map(|(it, total)| (it.clone(), total / Amount::from(pod_set.count))).collect();
        now.retain(|resource, amount| then.get(resource) != Some(amount));
        now.extend(standing);
        now
    }

    fn request(
        &self,
        per_pod: &[Amounts],
        count: impl Fn(&PodSet) -> u64,
        is_allowed: impl Fn(&str) -> bool,
    ) -> Result<QuotaRequest, Inadmissible> {
        let no_flavor = || Inadmissible::NoFlavor(self.name.to_owned());
        let places = self.setup.multikueue_check(self.queue).is_none();
        // What earlier pod sets took, each on the first flavor that could hold it.
        let mut taken = BTreeMap::new();
        let mut request = QuotaRequest::new();
        // The pod sets of one `podSetGroupName` ask together, for flavors that suit them all.
        let mut bundles = Vec::<(Vec<&PodSet>, Amounts)>::new();
        for (pod_set, per_pod) in self.workload.pod_sets.iter().zip(per_pod) {
            let asked = self.amounts(per_pod, count(pod_set))?;
            let is_its = |other: &&PodSet| pod_set.group.is_some() && other.group == pod_set.group;
            match bundles.iter_mut().find(|(pod_sets, _)| pod_sets.iter().any(is_its)) {
                Some((pod_sets, total)) => {
                    pod_sets.push(pod_set);
                    amount::add(total, asked);
                }
                None => bundles.push((vec![pod_set], asked)),
            }
        }
        for (pod_sets, asked) in bundles {
            let mut has_place = pod_sets.iter().all(|it| it.topology.is_none() || it.count == 0);
            for group in &self.queue.groups {
                let part: Vec<_> = asked.iter().filter(|(resource, _)| group.resources.contains(*resource)).collect();
                if part.is_empty() {
                    continue;
                }
                let (mut choices, mut first, mut refusal) = (Vec::new(), None, no_flavor());
                let suits = |flavor: &str| pod_sets.iter().all(|pod_set| self.suits(pod_set, group, flavor));
                for flavor in group.flavors.iter().filter(|it| is_allowed(it) && suits(it)) {
                    let wanted: Wanted =
                        part.iter().map(|(it, amount)| (FlavorResource::new(flavor, it), **amount)).collect();
                    if self.excess(&wanted, &BTreeMap::new()).is_none() {
                        let usage = wanted.iter().filter_map(|(of, amount)| Some((self.tree.slot(of)?, *amount)));
                        let has_topology = self.topology_of(flavor).is_some();
                        choices.push(FlavorChoice { usage: usage.collect(), is_placed: places && has_topology });
                        has_place |= has_topology;
                    }
                    match self.excess(&wanted, &taken) {
                        Some(excess) if is_nearer(&refusal, &excess) => {}
                        Some(excess) => refusal = excess,
                        None => first = first.or(Some(wanted)),
                    }
                }
                amount::add(&mut taken, first.ok_or(refusal)?);
                request.push(choices);
            }
            if !has_place {
                return Err(no_flavor());
            }
        }
        Ok(request)
    }

    /// What so many pods count against quota.
    fn amounts(&self, per_pod: &Amounts, count: u64) -> Result<Amounts, Inadmissible> {
        let ignores_undeclared = self.setup.kueue.as_ref().is_some_and(|kueue| kueue.counting.ignores_undeclared);
        let is_covered = |resource: &str| self.queue.groups.iter().any(|group| group.resources.contains(resource));
        let mut asked = Amounts::new();
        let per_pod = per_pod.iter().map(|(resource, amount)| (resource.as_str(), *amount));
        for (resource, amount) in per_pod.chain(is_covered("pods").then_some(("pods", ONE))) {
            let total =
                amount::rounded(resource, amount).saturating_mul(count.into()).min(Amount::from(u64::MAX) * ONE);
            if is_covered(resource) {
                asked.insert(resource.to_owned(), total);
            } else if total > 0 && !ignores_undeclared {
                return Err(Inadmissible::NotCovered { queue: self.name.to_owned(), resource: resource.to_owned() });
            }
        }
        Ok(asked)
    }

    fn topology_of(&self, flavor: &str) -> Option<&String> {
        self.setup.flavors.get(flavor)?.topology_name.as_ref()
    }

    /// Whether the pods can run on a flavor of this group.
    fn suits(&self, pod_set: &PodSet, group: &FlavorGroup, flavor: &str) -> bool {
        let agrees = match (&pod_set.topology, self.topology_of(flavor)) {
            // A manager need not have the Topology.
            (Some(wanted), Some(topology)) => {
                self.setup.topologies.get(topology).is_none_or(|levels| wanted.iter().all(|it| levels.contains(it)))
            }
            // A flavor with no topology may still give what is only counted, such as a transformation's output.
            (Some(_), None) => !pod_set.pod.requests().keys().any(|resource| group.resources.contains(resource)),
            // Topology is implied only in a queue whose flavors all have one.
            (None, Some(_)) => self.queue.flavors().all(|flavor| self.topology_of(flavor).is_some()),
            (None, None) => true,
        };
        agrees && self.setup.flavors.get(flavor).is_some_and(|flavor| pod_set.accepts(flavor))
    }

    fn excess(&self, wanted: &Wanted, taken: &BTreeMap<FlavorResource, Amount>) -> Option<Inadmissible> {
        let node = self.tree.node(self.name).unwrap_or_default();
        wanted.iter().find_map(|(of, amount)| {
            let ceiling = self.tree.slot(of).map_or(0, |slot| self.tree.ceiling(node, slot));
            let exceeds = amount + taken.get(of).copied().unwrap_or_default() > ceiling;
            exceeds.then(|| Inadmissible::AboveCeiling { queue: self.name.to_owned(), of: of.clone(), ceiling })
        })
    }
}
