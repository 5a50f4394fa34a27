//! What a group of like pods asks for, and which flavors it can run on.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::amount::{self, Amount, Amounts};
use crate::kueue::api::pod::{NodeSelectorTerm, PodResources, PodSpec};
use crate::kueue::tolerations::{Taint, Toleration};

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct PodSet {
    pub count: u32,
    /// The fewest pods that partial admission may shrink it to.
    pub min_count: u32,
    pub per_pod: Box<[(String, Amount)]>,
    /// The whole set's requests as Kueue recorded them, which includes what LimitRanges and device claims add.
    pub recorded: Option<Box<[(String, Amount)]>>,
    pub wants_topology: bool,
    node_selector: Box<[(String, String)]>,
    /// Required node affinity. Any one term will do.
    terms: Box<[NodeSelectorTerm]>,
    tolerations: Box<[Toleration]>,
}

/// A ResourceFlavor's spec.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FlavorSpec {
    pub node_labels: BTreeMap<String, String>,
    node_taints: Vec<Taint>,
    tolerations: Vec<Toleration>,
    pub topology_name: Option<String>,
}

impl PodSet {
    pub fn new(spec: PodSpec, count: u32) -> Self {
        Self {
            count,
            min_count: count,
            per_pod: requests(&spec).into_iter().collect(),
            recorded: None,
            wants_topology: false,
            terms: spec.required_terms().into(),
            node_selector: spec.node_selector.into_iter().collect(),
            tolerations: spec.tolerations.into(),
        }
    }

    pub fn total(&self) -> impl Iterator<Item = (String, Amount)> {
        self.per_pod.iter().map(|(resource, amount)| (resource.clone(), amount.saturating_mul(self.count.into())))
    }

    /// Whether the pods tolerate the flavor's taints and accept its labels. Kueue ignores what the pods ask of labels
    /// that the flavor does not set.
    pub fn accepts(&self, flavor: &FlavorSpec) -> bool {
        let labels = &flavor.node_labels;
        let is_tolerated = |taint: &Taint| {
            !taint.bars_pods()
                || self.tolerations.iter().chain(&flavor.tolerations).any(|toleration| toleration.tolerates(taint))
        };
        let holds = |term: &NodeSelectorTerm| term.match_expressions.iter().all(|wanted| wanted.allows(labels));
        flavor.node_taints.iter().all(is_tolerated)
            && self.node_selector.iter().all(|(key, wanted)| labels.get(key).is_none_or(|value| value == wanted))
            && (self.terms.is_empty() || self.terms.iter().any(holds))
    }
}

impl FlavorSpec {
    /// Whether one node could belong to both.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.node_labels.iter().all(|(key, value)| other.node_labels.get(key).is_none_or(|theirs| theirs == value))
    }
}

/// As kube-scheduler sums them: sidecars run beside everything after them, and other init containers run alone.
fn requests(spec: &PodSpec) -> Amounts {
    // A limit stands in for a request that is not given.
    let effective = |of: &PodResources| amount::all(&of.limits).chain(amount::all(&of.requests)).collect::<Amounts>();
    let (mut running, mut starting) = (Amounts::new(), Amounts::new());
    for container in &spec.init_containers {
        let mut together = running.clone();
        amount::add(&mut together, effective(&container.resources));
        if container.restart_policy == "Always" {
            running.clone_from(&together);
        }
        raise(&mut starting, together);
    }
    for container in spec.containers.iter().flatten() {
        amount::add(&mut running, effective(&container.resources));
    }
    raise(&mut running, starting);
    running.extend(amount::all(&spec.resources.requests));
    amount::add(&mut running, amount::all(&spec.overhead));
    running
}

fn raise(peak: &mut Amounts, other: Amounts) {
    for (resource, amount) in other {
        let most = peak.entry(resource).or_default();
        *most = amount.max(*most);
    }
}
