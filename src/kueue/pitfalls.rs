//! ClusterQueues that Kueue accepts and that do not do what their author meant.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value as Json;

use super::accelerators;
use super::api::queue::{self, ResourceGroup};
use super::tolerations::{Taint, Toleration};
use crate::syntax::json::Lookup;
use crate::syntax::quantity::Quantity;

/// What a pod without chips asks for.
const ORDINARY: [&str; 4] = ["cpu", "memory", "pods", "ephemeral-storage"];

/// Labels that pick one kind of machine.
const MACHINE_LABELS: [&str; 4] = [
    "cloud.google.com/gke-nodepool",
    "cloud.google.com/gce-machine-type",
    "cloud.google.com/machine-family",
    "node.kubernetes.io/instance-type",
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pitfall {
    pub summary: &'static str,
    pub detail: String,
}

/// The well-known resource that `name` is probably a slip for.
pub fn intended_resource(name: &str) -> Option<&'static str> {
    let known = || accelerators::RESOURCES.into_iter().chain(ORDINARY);
    if known().any(|known| known == name) {
        return None;
    }
    let name = name.to_lowercase();
    let bare = name.strip_suffix('s').unwrap_or(&name);
    let misprefixed = |known: &&str| known.ends_with(&format!("/{bare}")) || bare.ends_with(&format!(".{known}"));
    let near = known()
        .map(|known| (strsim::osa_distance(&name, known), known))
        .filter(|(distance, known)| *distance <= if known.len() < 8 { 1 } else { 2 });
    known().find(misprefixed).or((name == "mem").then_some("memory")).or(near.min().map(|(_, known)| known))
}

/// A taint of the flavor that the flavor's own tolerations lift.
pub fn cancelled_taint(name: &str, flavor: &Json) -> Option<Pitfall> {
    let key = barring_taints(flavor).find(|taint| is_lifted(flavor, taint))?.key;
    let detail = format!(
        "The flavor {name:?} both has and tolerates the taint {key:?}. Kueue counts a flavor's tolerations as the \
         pod's, so the taint keeps no pod off it. Remove the toleration from the flavor, and put it in the pods that \
         need these nodes."
    );
    Some(Pitfall { summary: "A flavor's toleration cancels its taint", detail })
}

/// The pitfalls of a ClusterQueue's spec. `flavors` has specs by name; nothing is assumed of one that it lacks.
pub fn of_queue(spec: &Json, flavors: &BTreeMap<&str, &Json>) -> Vec<Pitfall> {
    let can_borrow = queue::cohort_name(spec).is_some();
    let groups = queue::resource_groups(spec).map(|group| Group::read(group, flavors, can_borrow));
    let (groups, partial): (Vec<_>, Vec<_>) = groups.partition(|group| group.is_whole);
    let all = || groups.iter().flat_map(|group| &group.flavors);
    let is_mixed = all().any(Flavor::is_topology_aware) && !all().all(Flavor::is_topology_aware);

    let mut found: Vec<_> = groups.iter().chain(&partial).filter_map(|group| pins_cpu_pods(group, is_mixed)).collect();
    found.extend(if is_mixed { mixes_topology(&groups) } else { None });
    for (position, first) in groups.iter().enumerate() {
        // No pod asks for two kinds of chip.
        for second in groups.iter().skip(position + 1).filter(|second| !(first.is_chips() && second.is_chips())) {
            found.extend(two_topologies(first, second).or_else(|| conflicting_labels(first, second)));
        }
    }
    found
}

struct Group<'a> {
    resources: Vec<&'a str>,
    /// Those that are known.
    flavors: Vec<Flavor<'a>>,
    is_whole: bool,
}

struct Flavor<'a> {
    name: &'a str,
    spec: &'a Json,
    /// The resources that it has quota for, or may borrow.
    offers: Vec<&'a str>,
    /// Whether it has a quota of chips of its own.
    owns_chips: bool,
}

impl<'a> Group<'a> {
    fn read(group: ResourceGroup<'a>, specs: &BTreeMap<&str, &'a Json>, can_borrow: bool) -> Self {
        let flavors = group.flavors.iter().filter_map(|flavor| {
            let (mut offers, mut owns_chips) = (Vec::new(), false);
            for (resource, quota) in flavor.quotas() {
                let (owns, borrows) = (quota.nominal != Quantity::ZERO, quota.borrowing_limit != Some(Quantity::ZERO));
                offers.extend((owns || (can_borrow && borrows)).then_some(resource));
                owns_chips |= owns && accelerators::is_resource(resource);
            }
            Some(Flavor { name: flavor.name, spec: specs.get(flavor.name)?, offers, owns_chips })
        });
        let flavors: Vec<_> = flavors.collect();
        Self { resources: group.covered, is_whole: flavors.len() == group.flavors.len(), flavors }
    }

    fn is_chips(&self) -> bool {
        self.resources.iter().all(|resource| accelerators::is_resource(resource))
    }

    fn listed(&self) -> String {
        self.resources.join(", ")
    }
}

impl Flavor<'_> {
    fn labels(&self) -> impl Iterator<Item = (&String, &Json)> {
        self.spec.entries(&["nodeLabels"])
    }

    fn is_topology_aware(&self) -> bool {
        !self.spec["topologyName"].is_null()
    }

    fn picks_accelerators(&self) -> bool {
        self.labels().any(|(key, _)| self.owns_chips || accelerators::resource_of_label(key).is_some())
    }

    fn is_guarded(&self) -> bool {
        barring_taints(self.spec).any(|taint| !is_lifted(self.spec, &taint))
    }
}

fn barring_taints(flavor: &Json) -> impl Iterator<Item = Taint> {
    flavor.items(&["nodeTaints"]).filter_map(|taint| Taint::deserialize(taint).ok()).filter(Taint::bars_pods)
}

fn is_lifted(flavor: &Json, taint: &Taint) -> bool {
    flavor
        .items(&["tolerations"])
        .any(|toleration| Toleration::deserialize(toleration).is_ok_and(|own| own.tolerates(taint)))
}

fn pins_cpu_pods(group: &Group, is_mixed: bool) -> Option<Pitfall> {
    let mut ordinary = ORDINARY.into_iter().filter(|resource| group.resources.contains(resource));
    let (resource, position, name) = ordinary.find_map(|resource| {
        let is_open = |flavor: &&Flavor| {
            flavor.offers.contains(&resource) && !flavor.is_guarded() && !(is_mixed && flavor.is_topology_aware())
        };
        let mut open = group.flavors.iter().filter(is_open).enumerate();
        open.find(|(_, flavor)| flavor.picks_accelerators()).map(|(position, flavor)| (resource, position, flavor.name))
    })?;
    let when = if position == 0 { "" } else { " when the flavors before it are full" };
    let detail = format!(
        "A pod that asks for {resource} and no chips gets the flavor {name:?}{when}, and its node labels pin the pod to \
         accelerator nodes. Set `dedicated = true` on that flavor and have another for CPU pods, or move {resource} to \
         a resource group of its own, on a flavor with no node labels."
    );
    Some(Pitfall { summary: "A CPU-only pod can be pinned to accelerator nodes", detail })
}

fn mixes_topology(groups: &[Group]) -> Option<Pitfall> {
    let (aware, resource) = groups.iter().find_map(|group| {
        group.resources.iter().find_map(|resource| {
            let mut offering = group.flavors.iter().filter(|flavor| flavor.offers.contains(resource));
            let first = offering.next().filter(|flavor| flavor.is_topology_aware())?;
            offering.all(Flavor::is_topology_aware).then_some((first.name, resource))
        })
    })?;
    let plain = groups.iter().flat_map(|group| &group.flavors).find(|flavor| !flavor.is_topology_aware())?.name;
    let plain_group = groups.iter().find(|group| !group.flavors.iter().any(Flavor::is_topology_aware));
    let annotated =
        plain_group.map(|group| format!(" Nor is one with an annotation, if it asks for {}.", group.listed()));
    let detail = format!(
        "The flavor {aware:?} has a topology and {plain:?} has none. So a pod that asks for {resource} with no topology \
         annotation is never admitted.{} Give every flavor of the queue a `topology_name` and keep them in one \
         resource group, or move the plain flavors to a queue of their own.",
        annotated.unwrap_or_default()
    );
    Some(Pitfall { summary: "Topology-aware and plain flavors are mixed", detail })
}

fn two_topologies(first: &Group, second: &Group) -> Option<Pitfall> {
    first.flavors.iter().chain(&second.flavors).all(Flavor::is_topology_aware).then(|| Pitfall {
        summary: "Two resource groups are topology-aware",
        detail: format!(
            "A pod gets one topology-aware flavor at most. So one that asks for both ({}) and ({}) is never admitted. \
             Cover these resources in one group.",
            first.listed(),
            second.listed()
        ),
    })
}

fn conflicting_labels(first: &Group, second: &Group) -> Option<Pitfall> {
    let mut pairs = first.flavors.iter().flat_map(|a| second.flavors.iter().map(move |b| (a, b)));
    let (a, b, clash) = pairs.find_map(|(a, b)| {
        let differing = a.labels().find_map(|(key, value)| {
            let other = b.spec["nodeLabels"].get(key).filter(|other| *other != value)?;
            Some(format!("set {key} to {value} and to {other}"))
        });
        Some((a.name, b.name, differing.or_else(|| other_machine(a, b)).or_else(|| other_machine(b, a))?))
    })?;
    let detail = format!(
        "A pod that asks for both ({}) and ({}) can get the flavors {a:?} and {b:?}, which {clash}. It would be \
         admitted and fit no node. Take the node labels off one of them, or cover these resources in one group.",
        first.listed(),
        second.listed()
    );
    Some(Pitfall { summary: "Two resource groups put conflicting node labels on one pod", detail })
}

fn other_machine(chips: &Flavor, plain: &Flavor) -> Option<String> {
    let mut machines = plain.labels().filter(|(key, _)| MACHINE_LABELS.contains(&key.as_str()));
    let (key, value) = machines.find(|(key, value)| chips.spec["nodeLabels"].get(key) != Some(value))?;
    (chips.picks_accelerators() && !plain.picks_accelerators())
        .then(|| format!("pin it both to accelerator nodes and to {key} = {value}"))
}

#[cfg(test)]
mod tests;
