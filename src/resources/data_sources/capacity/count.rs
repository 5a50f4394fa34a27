//! From the workers' nodes to the attributes of `kueue_capacity`. Pure.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::cluster::{Allocatable, Nodes};
use crate::diagnostic::{Diagnostic, Path};
use crate::kueue::accelerators::{self, TPU_LABEL, TPU_TOPOLOGY_LABEL, TYPE_LABELS};
use crate::resources::queues::preset::Preset;
use crate::scheduler::amount::{self, ONE};
use crate::syntax::json::set;
use crate::syntax::quantity::Quantity;

type Labels = BTreeMap<String, String>;
type Figures = BTreeMap<String, Quantity>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Spec {
    node_labels: Labels,
    accelerator: Preset,
    resources: Option<BTreeSet<String>>,
    pub device_classes: BTreeMap<String, String>,
    share: Option<String>,
    workers: Option<BTreeSet<String>>,
    pub fallback: BTreeMap<String, Figures>,
}

pub enum Source<'a> {
    /// With what the matching nodes have through DRA.
    Nodes(&'a Nodes, Allocatable),
    Fallback(&'a Figures),
}

pub fn share(text: &str) -> Result<f64, String> {
    let fraction = text.parse().ok().filter(|fraction| (0.0..=1.0).contains(fraction));
    fraction.ok_or_else(|| format!("{text} is not a fraction from 0 to 1. Write a quarter as 0.25."))
}

/// Rounded down to whole units, or for CPU to thousandths.
fn part(resource: &str, amount: i128, fraction: f64) -> Quantity {
    let unit = if resource == "cpu" { 1 } else { ONE };
    // A third is a little less than a third as a float, and a third of 48 must still be 16.
    let units = ((amount / unit) as f64 * fraction * (1.0 + 4.0 * f64::EPSILON)) as i128;
    Quantity::from_thousandths(units.min(amount / unit) * unit)
}

impl Spec {
    pub fn labels(&self) -> Result<Labels, Diagnostic> {
        Ok(self.node_labels.clone().into_iter().chain(self.accelerator.labels()?).collect())
    }

    pub fn counts_accelerators(&self) -> bool {
        self.resources.as_ref().is_none_or(|named| named.iter().any(|name| accelerators::is_resource(name)))
    }

    pub fn is_for(&self, worker: &str) -> bool {
        self.workers.as_ref().is_none_or(|named| named.contains(worker))
    }

    /// Each with the attribute that names it.
    pub fn named_workers(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let named = self.workers.iter().flatten().map(|name| ("workers", name));
        named.chain(self.fallback.keys().map(|name| ("fallback", name)))
    }

    pub fn count(&self, sources: &BTreeMap<&str, Source>) -> Result<Json, Diagnostic> {
        let labels = self.labels()?;
        let sum = |source: &Source| match source {
            Source::Nodes(nodes, published) => {
                let mut sum = nodes.sum(&labels);
                amount::add(&mut sum.allocatable, published.clone());
                (Some(sum.nodes), sum.allocatable)
            }
            Source::Fallback(figures) => {
                (None, figures.iter().map(|(name, one)| (name.clone(), one.thousandths())).collect())
            }
        };
        let sums: BTreeMap<_, (_, Allocatable)> = sources.iter().map(|(name, source)| (*name, sum(source))).collect();
        let resources = self.resources.clone().unwrap_or_else(|| {
            let held = sums
                .values()
                .flat_map(|(_, all)| all)
                .filter(|(name, amount)| **amount > 0 && accelerators::is_resource(name));
            let meant = labels.keys().filter_map(|key| accelerators::resource_of_label(key));
            held.map(|(name, _)| name.as_str())
                .chain(meant)
                .map(str::to_owned)
                .chain(self.device_classes.keys().cloned())
                .collect()
        });
        if resources.is_empty() {
            let detail = "No matching node has an accelerator, and the labels stand for none. Check the labels, or set `resources`.";
            return Err(Diagnostic::error("Nothing to count", detail).at(Path::root("resources")));
        }
        let fraction = self.share.as_deref().and_then(|text| share(text).ok()).unwrap_or(1.0);
        let mut result = json!({"quota": {}, "clusters": {}, "pools": pools(&labels, sources)});
        for (worker, (nodes, allocatable)) in &sums {
            set(&mut result, &["clusters", worker, "nodes"], *nodes);
            for resource in &resources {
                let amount = allocatable.get(resource).copied().or(nodes.map(|_| 0)).ok_or_else(|| {
                    let path = Path::root("fallback").key(worker);
                    Diagnostic::error(
                        "Incomplete fallback",
                        format!("`{path}` lacks {resource}. Add it, as 0 if need be."),
                    )
                    .at(path)
                })?;
                set(&mut result, &["quota", worker, resource], part(resource, amount, fraction).normal());
                let whole = i64::try_from(amount / ONE).unwrap_or(i64::MAX);
                set(&mut result, &["clusters", worker, "allocatable", resource], whole);
            }
        }
        Ok(result)
    }
}

fn pools(labels: &Labels, sources: &BTreeMap<&str, Source>) -> Vec<Json> {
    let mut found = BTreeMap::<_, BTreeMap<&str, usize>>::new();
    for (worker, source) in sources {
        let Source::Nodes(nodes, _) = source else { continue };
        for (key, kind) in TYPE_LABELS.into_iter().flat_map(|key| nodes.values(key).map(move |kind| (key, kind))) {
            let topologies: Vec<_> = nodes.values(TPU_TOPOLOGY_LABEL).filter(|_| key == TPU_LABEL).map(Some).collect();
            for topology in if topologies.is_empty() { vec![None] } else { topologies } {
                let own = [(key, kind)].into_iter().chain(topology.map(|shape| (TPU_TOPOLOGY_LABEL, shape)));
                let own: Labels = own.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
                let agrees = own.iter().all(|(key, value)| labels.get(key).is_none_or(|asked| asked == value));
                let count = nodes.sum(&labels.clone().into_iter().chain(own.clone()).collect()).nodes;
                if agrees && count > 0 {
                    found.entry((kind, topology, own)).or_default().insert(worker, count);
                }
            }
        }
    }
    let pools = found.into_iter().map(|((kind, topology, labels), nodes)| {
        json!({"type": kind, "topology": topology, "node_labels": labels, "nodes": nodes})
    });
    pools.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_rounded_down_to_whole_devices_and_no_further() {
        for (resource, held, fraction, expected) in [
            ("nvidia.com/gpu", "48", "0.33333333333333333333333333", "16"),
            ("nvidia.com/gpu", "100", "0.29", "29"),
            ("nvidia.com/gpu", "7", "0.5", "3"),
            ("nvidia.com/gpu", "7", "0", "0"),
            ("cpu", "7", "0.5", "3500m"),
            ("memory", "30Pi", "1", "30Pi"),
        ] {
            let amount = held.parse::<Quantity>().unwrap().thousandths();
            assert_eq!(
                part(resource, amount, share(fraction).unwrap()),
                expected.parse().unwrap(),
                "{fraction} of {held}"
            );
        }
        assert!(["1.5", "-0.1", "NaN", "half"].iter().all(|text| share(text).is_err()));
    }
}
