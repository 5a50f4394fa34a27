//! Quota that no node stands behind.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::{Examined, Flaw, FlawKind, Hardware, is_device, is_limit, number, so_much};
use crate::cluster::{Devices, NodeSpec, Nodes, Taint};
use crate::kueue::accelerators;
use crate::kueue::objects::Reference;
use crate::scheduler::amount::{Amount, ONE};
use crate::scheduler::pod_set::FlavorSpec;
use crate::scheduler::queues::{CheckController, ClusterQueue, Share, StopPolicy};
use crate::scheduler::setup::Setup;
use crate::syntax::prose::listed;
use crate::syntax::suggest;

/// A quota of CPU or memory that is this many times what the nodes hold is meant to be no limit.
const NO_LIMIT_FROM: Amount = 10;

const IF_AUTOSCALED: &str = "If its nodes come on demand, set `autoscaled = true` on the flavor, or in YAML the \
                             annotation `flavor.terraform.local/autoscaled: \"true\"`.";

/// What is promised of the nodes of one flavor.
#[derive(PartialEq)]
struct Demand<'a> {
    flavor: &'a FlavorSpec,
    levels: Option<&'a BTreeSet<String>>,
    /// By resource, and then by the queue or the cohort that has the quota.
    quotas: BTreeMap<&'a str, BTreeMap<Reference, Amount>>,
}

/// Whether any flaw could depend on the cluster's nodes.
pub fn needs_nodes(setup: &Setup) -> bool {
    !demands(setup).is_empty()
}

/// Whether any flaw could depend on the devices that drivers publish through DRA.
pub fn needs_devices(setup: &Setup) -> bool {
    let Some(kueue) = setup.kueue.as_ref().filter(|kueue| kueue.counts_claims()) else { return false };
    demands(setup).values().any(|demand| demand.quotas.keys().any(|it| kueue.device_classes.contains_key(*it)))
}

/// Whether a change could bring about a flaw that depends on the nodes.
pub fn asks_more_of_nodes(before: &Setup, after: &Setup) -> bool {
    let before = demands(before);
    demands(after).iter().any(|(name, next)| {
        before.get(name).is_none_or(|last| {
            (last.flavor, last.levels) != (next.flavor, next.levels)
                || next.quotas.keys().any(|resource| next.total(resource) > last.total(resource))
        })
    })
}

/// By flavor, for those in use whose nodes should be there.
fn demands(setup: &Setup) -> BTreeMap<&str, Demand<'_>> {
    let (mut shares, mut on_demand) = (BTreeMap::<Reference, (&Share, bool, bool)>::new(), BTreeSet::new());
    for tree in setup.trees().into_values() {
        let queues = || tree.iter().filter_map(|name| setup.queues.get_key_value(*name));
        // A manager's quota stands for its workers' nodes.
        if queues().any(|(_, queue)| setup.multikueue_check(queue).is_some()) {
            continue;
        }
        let has_devices = queues().any(|(_, queue)| queue.share.quotas.keys().any(|of| of.is_device()));
        let is_open = |queue: &ClusterQueue| queue.stop_policy == StopPolicy::None && !queue.is_terminating;
        let has_open_queue = queues().any(|(_, queue)| is_open(queue));
        for (name, queue) in queues() {
            for (check, only) in &queue.checks {
                // A check that is not there yet may turn out to bring nodes.
                if setup.checks.get(check).is_none_or(|it| matches!(it.controller, CheckController::Provisioning(_))) {
                    on_demand.extend(queue.flavors().filter(|flavor| only.is_empty() || only.contains(*flavor)));
                }
            }
            if has_open_queue {
                shares.insert(Reference::queue(name), (&queue.share, has_devices, is_open(queue)));
            }
        }
        if has_open_queue {
            let cohorts = setup.cohorts_around(&tree).into_iter();
            for (name, cohort) in cohorts.filter_map(|name| setup.cohorts.get_key_value(name)) {
                shares.insert(Reference::new("Cohort", name), (cohort, has_devices, true));
            }
        }
    }
    let mut demands = BTreeMap::new();
    for (owner, (share, has_devices, is_open)) in shares {
        for (of, quota) in &share.quotas {
            // A queue that is stopped admits nothing, and goes on lending.
            let usable =
                if is_open { quota.nominal } else { quota.nominal.min(quota.lending_limit.unwrap_or(Amount::MAX)) };
            // Where devices are shared out, the rest is commonly set so high that only they limit a job.
            if !is_limit(usable) || (has_devices && !of.is_device()) || on_demand.contains(of.flavor.as_str()) {
                continue;
            }
            let Some(flavor) = setup.flavors.get(&of.flavor).filter(|flavor| !flavor.is_autoscaled) else { continue };
            let levels = flavor.topology_name.as_ref().and_then(|name| setup.topologies.get(name));
            let demand = demands.entry(&*of.flavor).or_insert(Demand { flavor, levels, quotas: BTreeMap::new() });
            demand.quotas.entry(&of.resource).or_default().insert(owner.clone(), usable);
        }
    }
    demands
}

pub(super) fn check(on: &Examined<'_>) -> Vec<Flaw> {
    let Some(Hardware { nodes, devices }) = on.hardware else { return Vec::new() };
    let everything = nodes.sum(&BTreeMap::new());
    // A cluster that runs Kueue has nodes, so an empty list means that they are hidden.
    if everything.nodes == 0 {
        return Vec::new();
    }
    let (mut found, mut served) = (Vec::new(), Vec::new());
    for (name, demand) in demands(on.setup) {
        match demand.no_node(name, nodes).or_else(|| demand.no_usable_node(name, nodes)) {
            Some(flaw) => found.push(flaw.with(demand.owners())),
            None => served.push((name, demand)),
        }
    }
    // The nodes of a flavor include those of each flavor that has its labels and more, so those are judged first.
    served.sort_by_key(|(_, demand)| Reverse(demand.flavor.node_labels.len()));
    let mut exceeded = BTreeSet::new();
    for (name, demand) in &served {
        let allocatable = nodes.sum(&demand.flavor.node_labels).allocatable;
        let within: Vec<_> = served.iter().filter(|(_, other)| demand.includes(other)).collect();
        for resource in demand.quotas.keys().copied() {
            let own = allocatable.get(resource).copied().unwrap_or_default();
            let held = match on.setup.kueue.as_ref().and_then(|kueue| kueue.device_classes.get(resource)) {
                Some(classes) => {
                    let claimable = claimable(devices, classes.as_deref(), nodes, demand.flavor, resource);
                    // A driver that has published nothing may only be starting.
                    claimable.map(|claimable| own + claimable).filter(|held| *held > 0)
                }
                // What no node lists is made up by a transformation, and its count is not known.
                None => (everything.allocatable.get(resource) > Some(&0)).then_some(own),
            };
            if let Some(held) = held
                && !within.iter().any(|(flavor, _)| exceeded.contains(&(*flavor, resource)))
                && let Some(flaw) = above_nodes(name, &within, resource, held)
            {
                exceeded.insert((*name, resource));
                found.push(flaw);
            }
        }
    }
    found
}

/// The devices of these classes on a flavor's nodes, unless they cannot be counted.
fn claimable(
    devices: Option<&Devices>,
    classes: Option<&[String]>,
    nodes: &Nodes,
    flavor: &FlavorSpec,
    resource: &str,
) -> Option<Amount> {
    let classes: Vec<_> = classes?.iter().map(String::as_str).collect();
    Some(devices?.count(&classes, nodes, &flavor.node_labels, resource).ok()? as Amount * ONE)
}

fn above_nodes(name: &str, within: &[&(&str, Demand<'_>)], resource: &str, held: Amount) -> Option<Flaw> {
    let (mut flavors, mut owners) = (Vec::new(), BTreeMap::<&Reference, Amount>::new());
    for (flavor, demand) in within {
        let limits = demand.quotas.get(resource).into_iter().flatten();
        // With a topology, Kueue admits only what it can place, so a quota of devices too is often written as no limit.
        let always_counts = held == 0 || (is_device(resource) && demand.flavor.topology_name.is_none());
        for (owner, quota) in limits.filter(|(_, it)| always_counts || **it / NO_LIMIT_FROM < held) {
            *owners.entry(owner).or_default() += quota;
            flavors.push(*flavor);
        }
    }
    flavors.dedup();
    let total: Amount = owners.values().sum();
    if total <= held {
        return None;
    }
    let others: Vec<_> = flavors.iter().filter(|flavor| **flavor != name).collect();
    let sharing =
        if others.is_empty() { String::new() } else { format!(", with {} on the same nodes,", listed(others, 3)) };
    let text = format!(
        "The flavor {name}{sharing} has quota for {}, and its nodes hold {}: {}. A job within its quota can find no node.",
        so_much(resource, total),
        number(resource, held),
        listed(owners.iter().map(|(owner, quota)| format!("{owner} has {}", number(resource, *quota))), 5),
    );
    let advice = format!("Lower the quota, or add nodes. {IF_AUTOSCALED}");
    let flaw = Flaw::new(FlawKind::AboveNodes, flavor(name), text, advice).about(resource).of_degree(total - held);
    Some(flaw.with(owners.into_keys().cloned()).with(flavors.into_iter().map(flavor)))
}

fn flavor(name: &str) -> Reference {
    Reference::new("ResourceFlavor", name)
}

impl Demand<'_> {
    fn total(&self, resource: &str) -> Amount {
        self.quotas.get(resource).into_iter().flat_map(BTreeMap::values).sum()
    }

    fn owners(&self) -> impl Iterator<Item = Reference> {
        self.quotas.values().flat_map(BTreeMap::keys).cloned()
    }

    fn includes(&self, other: &Self) -> bool {
        self.flavor.node_labels.iter().all(|(key, value)| other.flavor.node_labels.get(key) == Some(value))
    }

    fn no_node(&self, name: &str, nodes: &Nodes) -> Option<Flaw> {
        let labels = &self.flavor.node_labels;
        if !nodes.specs(labels, []).is_empty() {
            return None;
        }
        let absent = labels.iter().filter(|(key, value)| nodes.values(key).all(|other| other != *value));
        let mut near = absent.filter_map(|(key, value)| Some((key, suggest::nearest(value, nodes.values(key))?)));
        let hint = near.next().map(|(key, value)| format!(" Some have {key}={value}.")).unwrap_or_default();
        let picked = listed(labels.iter().map(|(key, value)| format!("{key}={value}")), 5);
        let text =
            format!("The flavor {name} has quota, and no node has its labels {picked}, so its jobs cannot run.{hint}");
        let advice = format!("Correct the labels, or give it no quota on that cluster. {IF_AUTOSCALED}");
        Some(Flaw::new(FlawKind::NoNode, flavor(name), text, advice).about(&picked))
    }

    fn no_usable_node(&self, name: &str, nodes: &Nodes) -> Option<Flaw> {
        let (labels, levels) = (&self.flavor.node_labels, || self.levels.into_iter().flatten().map(String::as_str));
        let placed = nodes.specs(labels, levels());
        let open: Vec<&NodeSpec> = placed.iter().copied().filter(|node| !node.unschedulable).collect();
        let (cause, advice) = if placed.is_empty() {
            let lacking: Vec<_> = levels().filter(|level| nodes.specs(labels, [*level]).is_empty()).collect();
            let levels = if lacking.is_empty() { listed(levels(), 8) } else { listed(lacking, 8) };
            let cause = format!("lacks a label of its Topology ({levels}). Kueue places pods only on nodes with all");
            (cause, "Label the nodes, or give the flavor a Topology whose levels they have.")
        } else if open.is_empty() {
            ("is cordoned".to_owned(), "Uncordon them, or give the flavor no quota on that cluster.")
        } else {
            let bars = open.iter().map(|node| node.taints.iter().find(|taint| self.is_surprised_by(taint)));
            let keys: BTreeSet<_> = bars.map(|taint| Some(&taint?.key)).collect::<Option<_>>()?;
            let cause = format!(
                "has a taint that the flavor neither has nor tolerates ({}). A job that does not tolerate it never runs",
                listed(keys, 3)
            );
            (cause, "Add it to the flavor's `tolerations`, or to its `node_taints` if only some jobs may go there.")
        };
        let text = format!("The flavor {name} has quota, and each of its nodes {cause}.");
        let topology = self.flavor.topology_name.iter().map(|name| Reference::new("Topology", name));
        Some(Flaw::new(FlawKind::NoUsableNode, flavor(name), text, advice).with(topology))
    }

    /// Kubernetes sets its own taints and lifts them, and gives a pod the toleration for each device that it asks for.
    fn is_surprised_by(&self, taint: &Taint) -> bool {
        let is_expected = taint.key.split('/').next().is_some_and(|domain| domain.ends_with("kubernetes.io"))
            || self.quotas.contains_key(taint.key.as_str())
            || accelerators::is_resource(&taint.key);
        let is_declared = self.flavor.node_taints.iter().any(|own| own.key == taint.key);
        taint.bars_pods() && !is_expected && !is_declared && !self.flavor.lifts(taint)
    }
}
