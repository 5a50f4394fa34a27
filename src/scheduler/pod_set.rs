//! What a group of like pods asks for, and which flavors it can run on.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value as Json;

use super::amount::{self, Amount, Amounts};
use super::limit_range::LimitRange;
use super::queues::or_default;
use crate::cluster::Taint;
use crate::kueue::api::pod::{Container, NodeSelectorTerm, PodResources, PodSpec};
use crate::kueue::tolerations::Toleration;
use crate::marks::AUTOSCALED;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct PodSet {
    pub count: u32,
    /// The fewest pods that partial admission may shrink it to.
    pub min_count: u32,
    /// Whether it has a `minCount` at all, which finished pods may have brought `count` down to.
    pub is_partial: bool,
    pub pod: PodSize,
    /// The whole set's requests as Kueue recorded them, which includes what its RuntimeClass and device claims add.
    pub recorded: Option<Box<[(String, Amount)]>>,
    /// The levels that it names, if it asks for a topology.
    pub topology: Option<Box<[String]>>,
    pub is_sliced: bool,
    /// The sets of one group are given the same flavors.
    pub group: Option<String>,
    pub has_claims: bool,
    pub runtime_class: Option<String>,
    /// The pods' PriorityClass, or nothing.
    pub priority_class: String,
    node_selector: Box<[(String, String)]>,
    /// Required node affinity. Any one term will do.
    terms: Box<[NodeSelectorTerm]>,
    tolerations: Box<[Toleration]>,
}

/// The resources of a pod and of each of its containers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodSize {
    /// In the order in which they start.
    pub containers: Vec<(Lifetime, Bounds)>,
    pub whole: Bounds,
    overhead: Amounts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lifetime {
    /// An init container that ends before the next one starts.
    Alone,
    /// A sidecar, or one of the main containers.
    Stays,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Bounds {
    pub requests: Amounts,
    pub limits: Amounts,
}

/// A ResourceFlavor's spec.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FlavorSpec {
    pub node_labels: BTreeMap<String, String>,
    pub node_taints: Vec<Taint>,
    tolerations: Vec<Toleration>,
    pub topology_name: Option<String>,
    /// Its nodes come on demand. An annotation says so.
    #[serde(skip)]
    pub is_autoscaled: bool,
}

impl PodSet {
    pub fn new(spec: PodSpec, count: u32) -> Self {
        Self {
            count,
            min_count: count,
            is_partial: false,
            pod: PodSize::new(&spec),
            recorded: None,
            topology: None,
            is_sliced: false,
            group: None,
            has_claims: !spec.resource_claims.is_empty(),
            terms: spec.required_terms().into(),
            node_selector: spec.node_selector.into_iter().collect(),
            tolerations: spec.tolerations.into(),
            runtime_class: spec.runtime_class_name,
            priority_class: spec.priority_class_name,
        }
    }

    /// Its RuntimeClass, unless the pods have its overhead already.
    pub fn awaited_overhead(&self) -> Option<&str> {
        if self.pod.overhead.is_empty() { self.runtime_class.as_deref() } else { None }
    }

    /// What the whole set asks for. Only Kueue's own record has the devices that it claims.
    pub fn total(&self) -> Amounts {
        match &self.recorded {
            Some(recorded) if self.has_claims => recorded.iter().cloned().collect(),
            _ => self
                .pod
                .requests()
                .into_iter()
                .map(|(name, one)| (name, one.saturating_mul(self.count.into())))
                .collect(),
        }
    }

    /// Whether the pods tolerate the flavor's taints and accept its labels. Kueue ignores what the pods ask of labels
    /// that the flavor does not set.
    pub fn accepts(&self, flavor: &FlavorSpec) -> bool {
        let labels = &flavor.node_labels;
        let is_tolerated = |taint: &Taint| self.tolerations.iter().any(|toleration| toleration.tolerates(taint));
        let holds = |term: &NodeSelectorTerm| term.match_expressions.iter().all(|wanted| wanted.allows(labels));
        flavor.guards().all(is_tolerated)
            && self.node_selector.iter().all(|(key, wanted)| labels.get(key).is_none_or(|value| value == wanted))
            && (self.terms.is_empty() || self.terms.iter().any(holds))
    }
}

impl FlavorSpec {
    pub fn read(object: &Json) -> Self {
        Self { is_autoscaled: object["metadata"]["annotations"][AUTOSCALED] == "true", ..or_default(&object["spec"]) }
    }

    /// Whether its own tolerations, which count as every pod's, lift a taint.
    pub fn lifts(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.tolerates(taint))
    }

    /// The taints that keep off it the pods that do not tolerate them.
    pub fn guards(&self) -> impl Iterator<Item = &Taint> {
        self.node_taints.iter().filter(|taint| taint.bars_pods() && !self.lifts(taint))
    }

    /// Whether one node could belong to both.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.node_labels.iter().all(|(key, value)| other.node_labels.get(key).is_none_or(|theirs| theirs == value))
    }
}

impl PodSize {
    fn new(spec: &PodSpec) -> Self {
        let bounds = |of: &PodResources| Bounds {
            requests: amount::all(&of.requests).collect(),
            limits: amount::all(&of.limits).collect(),
        };
        let lifetime = |it: &Container| if it.restart_policy == "Always" { Lifetime::Stays } else { Lifetime::Alone };
        let first = spec.init_containers.iter().map(|it| (lifetime(it), bounds(&it.resources)));
        let main = spec.containers.iter().flatten().map(|it| (Lifetime::Stays, bounds(&it.resources)));
        let overhead = amount::all(&spec.overhead).collect();
        Self { containers: first.chain(main).collect(), whole: bounds(&spec.resources), overhead }
    }

    /// With the defaults of its namespace's LimitRanges. Of two defaults for one resource, the first counts.
    pub fn under<'r>(&self, ranges: impl Iterator<Item = &'r LimitRange>) -> Self {
        let mut pod = self.clone();
        ranges.for_each(|range| pod.containers.iter_mut().for_each(|(_, bounds)| range.fill(bounds)));
        pod
    }

    /// As kube-scheduler sums them: sidecars run beside everything after them, and other init containers run alone.
    pub fn requests(&self) -> Amounts {
        let (mut running, mut peak) = (Amounts::new(), Amounts::new());
        for (lifetime, bounds) in &self.containers {
            let mut together = running.clone();
            amount::add(&mut together, bounds.effective());
            if *lifetime == Lifetime::Stays {
                running.clone_from(&together);
            }
            raise(&mut peak, together);
        }
        peak.extend(self.whole.effective());
        amount::add(&mut peak, self.overhead.clone());
        peak
    }
}

impl Bounds {
    /// A limit stands in for a request that is not given.
    pub fn effective(&self) -> Amounts {
        self.limits.clone().into_iter().chain(self.requests.clone()).collect()
    }
}

fn raise(peak: &mut Amounts, other: Amounts) {
    for (resource, amount) in other {
        let most = peak.entry(resource).or_default();
        *most = amount.max(*most);
    }
}
