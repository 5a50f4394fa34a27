//! A cluster's nodes, as compactly as sums by label allow. Pure.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde_json::Value as Json;

use crate::syntax::quantity::Quantity;

/// Thousandths of each resource's unit.
pub type Allocatable = BTreeMap<String, i128>;

/// The little that is decoded of a node.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Node {
    metadata: Metadata,
    spec: NodeSpec,
    status: Status,
}

/// What keeps pods off a node.
#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    pub unschedulable: bool,
    pub taints: Vec<Taint>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

impl Taint {
    /// Whether it keeps out a pod that does not tolerate it.
    pub fn bars_pods(&self) -> bool {
        self.effect != "PreferNoSchedule"
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    name: String,
    labels: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    allocatable: BTreeMap<String, Json>,
}

/// Nodes share most of their labels and amounts, so each is held once and a node is a few numbers.
#[derive(Clone, Default)]
pub struct Nodes {
    /// Each node's position.
    names: HashMap<String, usize>,
    /// By key and value, the positions of the nodes that have the label, in rising order.
    labelled: HashMap<String, HashMap<String, Vec<usize>>>,
    /// By resource, each node's position and its amount.
    amounts: BTreeMap<String, Vec<(usize, i128)>>,
    /// The positions of the nodes that have each spec.
    specs: HashMap<NodeSpec, Vec<usize>>,
    count: usize,
}

/// Some nodes, added up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sum {
    pub nodes: usize,
    pub allocatable: Allocatable,
}

impl Nodes {
    pub fn add(&mut self, node: Node) {
        self.names.insert(node.metadata.name, self.count);
        for (key, value) in node.metadata.labels {
            self.labelled
                .entry(key)
                .or_default()
                .entry(value)
                .or_insert_with(|| Vec::with_capacity(1))
                .push(self.count);
        }
        for (resource, amount) in node.status.allocatable {
            let amount = Quantity::from_json(&amount).map_or(0, Quantity::thousandths);
            self.amounts.entry(resource).or_default().push((self.count, amount));
        }
        self.specs.entry(node.spec).or_default().push(self.count);
        self.count += 1;
    }

    /// Tells by a node's position whether it has all of the labels, and any value for each of the keys.
    fn having(&self, labels: &BTreeMap<String, String>, keys: &[&str]) -> impl Fn(usize) -> bool + use<> {
        let (mut matches, wanted) = (vec![0; self.count], labels.len() + keys.len());
        let exact = labels.iter().filter_map(|(key, value)| self.labelled.get(key)?.get(value));
        let any = keys.iter().filter_map(|key| self.labelled.get(*key)).flat_map(HashMap::values);
        for position in exact.chain(any).flatten() {
            matches.get_mut(*position).into_iter().for_each(|count| *count += 1);
        }
        move |position| matches.get(position) == Some(&wanted)
    }

    /// The nodes that have all of these labels.
    pub fn sum(&self, labels: &BTreeMap<String, String>) -> Sum {
        let is_chosen = self.having(labels, &[]);
        let total = |(resource, amounts): (&String, &Vec<(usize, i128)>)| {
            let chosen = amounts.iter().filter(|(position, _)| is_chosen(*position)).map(|(_, amount)| *amount);
            Some((resource.clone(), chosen.reduce(i128::saturating_add)?))
        };
        Sum {
            nodes: (0..self.count).filter(|one| is_chosen(*one)).count(),
            allocatable: self.amounts.iter().filter_map(total).collect(),
        }
    }

    /// The distinct specs of the nodes that have all of these labels, and any value for each of the keys.
    pub fn specs<'k>(
        &self,
        labels: &BTreeMap<String, String>,
        keys: impl IntoIterator<Item = &'k str>,
    ) -> Vec<&NodeSpec> {
        let is_chosen = self.having(labels, &Vec::from_iter(keys));
        self.specs
            .iter()
            .filter(|(_, positions)| positions.iter().copied().any(&is_chosen))
            .map(|(spec, _)| spec)
            .collect()
    }

    /// The values that a label has on any node.
    pub fn values(&self, key: &str) -> impl Iterator<Item = &str> {
        self.labelled.get(key).into_iter().flat_map(HashMap::keys).map(String::as_str)
    }

    /// Whether there is a node of this name that has all of these labels.
    pub fn picks(&self, name: &str, labels: &BTreeMap<String, String>) -> bool {
        self.names.get(name).is_some_and(|position| {
            let mut having = labels.iter().map(|(key, value)| self.labelled.get(key)?.get(value));
            having.all(|positions| positions.is_some_and(|positions| positions.binary_search(position).is_ok()))
        })
    }

    /// Whether the node of this name can allocate some of a resource.
    pub fn allocates(&self, name: &str, resource: &str) -> bool {
        let (Some(position), Some(amounts)) = (self.names.get(name), self.amounts.get(resource)) else { return false };
        amounts.binary_search_by_key(position, |(position, _)| *position).is_ok_and(|index| amounts[index].1 > 0)
    }
}
