//! Resource groups whose flavors send a pod to the wrong nodes, or to none.

use std::collections::BTreeSet;

use super::{Flaw, FlawKind};
use crate::kueue::accelerators;
use crate::kueue::objects::Reference;
use crate::kueue::resource_names::ORDINARY;
use crate::scheduler::amount::FlavorResource;
use crate::scheduler::pod_set::FlavorSpec;
use crate::scheduler::queues::{ClusterQueue, FlavorGroup};
use crate::scheduler::setup::Setup;
use crate::syntax::prose::listed;

/// Labels that pick one kind of machine.
const MACHINE_LABELS: [&str; 4] = [
    "cloud.google.com/gke-nodepool",
    "cloud.google.com/gce-machine-type",
    "cloud.google.com/machine-family",
    "node.kubernetes.io/instance-type",
];

struct Group<'a> {
    resources: &'a BTreeSet<String>,
    /// Those that are known.
    flavors: Vec<Flavor<'a>>,
    is_whole: bool,
}

struct Flavor<'a> {
    name: &'a str,
    spec: &'a FlavorSpec,
    /// The resources that it has quota for, or may borrow.
    offers: Vec<&'a str>,
    /// Whether it has a quota of chips of its own.
    owns_chips: bool,
}

pub(super) fn check(setup: &Setup) -> Vec<Flaw> {
    let mut found = Vec::new();
    for (name, queue) in &setup.queues {
        let groups = queue.groups.iter().map(|group| Group::new(setup, queue, group));
        let (groups, partial): (Vec<_>, Vec<_>) = groups.partition(|group| group.is_whole);
        let all = || groups.iter().flat_map(|group| &group.flavors);
        let is_mixed = all().any(Flavor::is_topology_aware) && !all().all(Flavor::is_topology_aware);

        let mut own: Vec<_> =
            groups.iter().chain(&partial).filter_map(|it| pins_cpu_pods(name, it, is_mixed)).collect();
        own.extend(if is_mixed { mixes_topology(name, &groups) } else { None });
        for (position, first) in groups.iter().enumerate() {
            // No pod asks for two kinds of chip.
            for second in groups.iter().skip(position + 1).filter(|second| !(first.is_chips() && second.is_chips())) {
                own.extend(two_topologies(name, first, second).or_else(|| conflicting_labels(name, first, second)));
            }
        }
        let flavors = || queue.flavors().map(|flavor| Reference::new("ResourceFlavor", flavor));
        found.extend(own.into_iter().map(|flaw| flaw.with(flavors())));
    }
    found
}

impl<'a> Group<'a> {
    fn new(setup: &'a Setup, queue: &'a ClusterQueue, group: &'a FlavorGroup) -> Self {
        let flavors = group.flavors.iter().filter_map(|name| {
            let (mut offers, mut owns_chips) = (Vec::new(), false);
            for resource in &group.resources {
                let Some(quota) = queue.share.quotas.get(&FlavorResource::new(name, resource)) else { continue };
                let borrows = queue.share.parent.is_some() && quota.borrowing_limit != Some(0);
                offers.extend((quota.nominal > 0 || borrows).then_some(resource.as_str()));
                owns_chips |= quota.nominal > 0 && accelerators::is_resource(resource);
            }
            Some(Flavor { name, spec: setup.flavors.get(name)?, offers, owns_chips })
        });
        let flavors: Vec<_> = flavors.collect();
        Self { resources: &group.resources, is_whole: flavors.len() == group.flavors.len(), flavors }
    }

    fn is_chips(&self) -> bool {
        self.resources.iter().all(|resource| accelerators::is_resource(resource))
    }

    fn listed(&self) -> String {
        listed(self.resources, 8)
    }
}

impl Flavor<'_> {
    fn is_topology_aware(&self) -> bool {
        self.spec.topology_name.is_some()
    }

    fn picks_accelerators(&self) -> bool {
        self.spec.node_labels.keys().any(|key| self.owns_chips || accelerators::resource_of_label(key).is_some())
    }
}

fn pins_cpu_pods(queue: &str, group: &Group, is_mixed: bool) -> Option<Flaw> {
    let (resource, position, name) = ORDINARY.into_iter().find_map(|resource| {
        let is_open = |flavor: &&Flavor| {
            flavor.offers.contains(&resource)
                && flavor.spec.guards().next().is_none()
                && !(is_mixed && flavor.is_topology_aware())
        };
        let mut open = group.flavors.iter().filter(is_open).enumerate();
        open.find(|(_, flavor)| flavor.picks_accelerators()).map(|(position, flavor)| (resource, position, flavor.name))
    })?;
    let when = if position == 0 { "" } else { " when the flavors before it are full" };
    let text = format!(
        "In ClusterQueue {queue}, a pod that asks for {resource} and no chips gets the flavor {name}{when}, and its node \
         labels pin the pod to accelerator nodes."
    );
    let advice = format!(
        "Set `dedicated = true` on that flavor and have another for CPU pods, or move {resource} to a resource group of \
         its own, on a flavor with no node labels."
    );
    Some(Flaw::new(FlawKind::PinsCpuPods, Reference::queue(queue), text, advice).about(resource))
}

fn mixes_topology(queue: &str, groups: &[Group]) -> Option<Flaw> {
    let (aware, resource) = groups.iter().find_map(|group| {
        group.resources.iter().find_map(|resource| {
            let mut offering = group.flavors.iter().filter(|flavor| flavor.offers.contains(&resource.as_str()));
            let first = offering.next().filter(|flavor| flavor.is_topology_aware())?;
            offering.all(Flavor::is_topology_aware).then_some((first.name, resource))
        })
    })?;
    let plain = groups.iter().flat_map(|group| &group.flavors).find(|flavor| !flavor.is_topology_aware())?.name;
    let plain_group = groups.iter().find(|group| !group.flavors.iter().any(Flavor::is_topology_aware));
    let annotated =
        plain_group.map(|group| format!(" Nor is one with an annotation, if it asks for {}.", group.listed()));
    let text = format!(
        "In ClusterQueue {queue}, the flavor {aware} has a topology and {plain} has none. So a pod that asks for \
         {resource} with no topology annotation is never admitted.{}",
        annotated.unwrap_or_default()
    );
    let advice = "Give every flavor of the queue a `topology_name` and keep them in one resource group, or move the plain \
                  flavors to a queue of their own.";
    Some(Flaw::new(FlawKind::MixedTopology, Reference::queue(queue), text, advice))
}

fn two_topologies(queue: &str, first: &Group, second: &Group) -> Option<Flaw> {
    first.flavors.iter().chain(&second.flavors).all(Flavor::is_topology_aware).then(|| {
        let text = format!(
            "A pod gets one topology-aware flavor at most. So ClusterQueue {queue} never admits one that asks for both \
             ({}) and ({}).",
            first.listed(),
            second.listed()
        );
        Flaw::new(FlawKind::TwoTopologies, Reference::queue(queue), text, "Cover these resources in one group.")
    })
}

fn conflicting_labels(queue: &str, first: &Group, second: &Group) -> Option<Flaw> {
    let mut pairs = first.flavors.iter().flat_map(|a| second.flavors.iter().map(move |b| (a, b)));
    let (a, b, clash) = pairs.find_map(|(a, b)| {
        let differing = a.spec.node_labels.iter().find_map(|(key, value)| {
            let other = b.spec.node_labels.get(key).filter(|other| *other != value)?;
            Some(format!("set {key} to {value:?} and to {other:?}"))
        });
        Some((a.name, b.name, differing.or_else(|| other_machine(a, b)).or_else(|| other_machine(b, a))?))
    })?;
    let text = format!(
        "In ClusterQueue {queue}, a pod that asks for both ({}) and ({}) can get the flavors {a} and {b}, which {clash}. \
         It would be admitted and fit no node.",
        first.listed(),
        second.listed()
    );
    let advice = "Take the node labels off one of them, or cover these resources in one group.";
    Some(Flaw::new(FlawKind::ConflictingLabels, Reference::queue(queue), text, advice))
}

fn other_machine(chips: &Flavor, plain: &Flavor) -> Option<String> {
    let mut machines = plain.spec.node_labels.iter().filter(|(key, _)| MACHINE_LABELS.contains(&key.as_str()));
    let (key, value) = machines.find(|(key, value)| chips.spec.node_labels.get(*key) != Some(value))?;
    (chips.picks_accelerators() && !plain.picks_accelerators())
        .then(|| format!("pin it both to accelerator nodes and to {key} = {value:?}"))
}
