//! What a group of like pods asks for, and which flavors it can run on. Nothing else of a pod is ever decoded.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value as Json;

use super::amount::{self, Amount, Amounts};
use crate::kueue::tolerations::{Taint, Toleration};

/// A Kubernetes `ResourceList`.
pub type ResourceList = BTreeMap<String, Json>;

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
    terms: Box<[Term]>,
    tolerations: Box<[Toleration]>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Template {
    spec: PodSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    containers: Option<Vec<Container>>,
    init_containers: Vec<Container>,
    resources: Resources,
    overhead: ResourceList,
    node_selector: BTreeMap<String, String>,
    affinity: Affinity,
    tolerations: Vec<Toleration>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    resources: Resources,
    restart_policy: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    requests: ResourceList,
    limits: ResourceList,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: NodeAffinity,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeAffinity {
    required_during_scheduling_ignored_during_execution: NodeSelector,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeSelector {
    node_selector_terms: Option<Vec<Term>>,
}

#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Term {
    match_expressions: Vec<Requirement>,
}

#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
struct Requirement {
    key: String,
    operator: String,
    values: Vec<String>,
}

/// A ResourceFlavor's spec.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Flavor {
    pub node_labels: BTreeMap<String, String>,
    node_taints: Vec<Taint>,
    tolerations: Vec<Toleration>,
    pub topology_name: Option<String>,
}

pub fn amounts(list: &ResourceList) -> impl Iterator<Item = (String, Amount)> {
    list.iter().filter_map(|(resource, quantity)| Some((resource.clone(), amount::read(quantity)?)))
}

impl PodSet {
    pub fn new(template: Template, count: u32) -> Self {
        let spec = template.spec;
        let per_pod = spec.requests().into_iter().collect();
        let terms = spec.affinity.node_affinity.required_during_scheduling_ignored_during_execution.node_selector_terms;
        Self {
            count,
            min_count: count,
            per_pod,
            recorded: None,
            wants_topology: false,
            node_selector: spec.node_selector.into_iter().collect(),
            terms: terms.unwrap_or_default().into(),
            tolerations: spec.tolerations.into(),
        }
    }

    pub fn total(&self) -> impl Iterator<Item = (String, Amount)> {
        self.per_pod.iter().map(|(resource, amount)| (resource.clone(), amount.saturating_mul(self.count.into())))
    }

    /// Whether the pods tolerate the flavor's taints and accept its labels. Kueue ignores what the pods ask of labels
    /// that the flavor does not set.
    pub fn accepts(&self, flavor: &Flavor) -> bool {
        let labels = &flavor.node_labels;
        let is_tolerated = |taint: &Taint| {
            !taint.bars_pods()
                || self.tolerations.iter().chain(&flavor.tolerations).any(|toleration| toleration.tolerates(taint))
        };
        let holds = |term: &Term| {
            term.match_expressions.iter().all(|wanted| labels.get(&wanted.key).is_none_or(|value| wanted.admits(value)))
        };
        flavor.node_taints.iter().all(is_tolerated)
            && self.node_selector.iter().all(|(key, wanted)| labels.get(key).is_none_or(|value| value == wanted))
            && (self.terms.is_empty() || self.terms.iter().any(holds))
    }
}

impl Flavor {
    /// Whether one node could belong to both.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.node_labels.iter().all(|(key, value)| other.node_labels.get(key).is_none_or(|theirs| theirs == value))
    }
}

impl PodSpec {
    /// As kube-scheduler sums them: sidecars run beside everything after them, and other init containers run alone.
    fn requests(&self) -> Amounts {
        let (mut running, mut starting) = (Amounts::new(), Amounts::new());
        for container in &self.init_containers {
            let mut together = running.clone();
            amount::add(&mut together, container.resources.effective());
            if container.restart_policy == "Always" {
                running.clone_from(&together);
            }
            raise(&mut starting, together);
        }
        for container in self.containers.iter().flatten() {
            amount::add(&mut running, container.resources.effective());
        }
        raise(&mut running, starting);
        running.extend(amounts(&self.resources.requests));
        amount::add(&mut running, amounts(&self.overhead));
        running
    }
}

fn raise(peak: &mut Amounts, other: Amounts) {
    for (resource, amount) in other {
        let most = peak.entry(resource).or_default();
        *most = amount.max(*most);
    }
}

impl Resources {
    /// A limit stands in for a request that is not given.
    fn effective(&self) -> Amounts {
        amounts(&self.limits).chain(amounts(&self.requests)).collect()
    }
}

impl Requirement {
    fn admits(&self, value: &str) -> bool {
        let numbers = || Some((value.parse::<i64>().ok()?, self.values.first()?.parse::<i64>().ok()?));
        match self.operator.as_str() {
            "In" => self.values.iter().any(|listed| listed == value),
            "NotIn" => self.values.iter().all(|listed| listed != value),
            "Exists" => true,
            "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
            "Lt" => numbers().is_some_and(|(value, bound)| value < bound),
            _ => false,
        }
    }
}
