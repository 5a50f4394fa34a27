//! The rules that span fields: those of the CRDs' CEL and of Kueue's webhooks.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::api::Version;
use super::{Ground, Violation, Written};
use crate::kueue::accelerators::HOSTNAME_LABEL;
use crate::kueue::api::queue::flavor_names;
use crate::kueue::node::Node;
use crate::kueue::tolerations::{self, TolerationFault};
use crate::syntax::json::Lookup;
use crate::syntax::quantity::Quantity;
use crate::syntax::suggest;

const MOST_IN_ALL_GROUPS: usize = 256;
const MOST_QUOTAS_IN_A_GROUP: usize = 512;
const MOST_CONCURRENT_FLAVORS: usize = 16;
const HIGHEST_POD_PRIORITY: i64 = 1_000_000_000;

impl Node<'_> {
    /// One field of every item.
    fn each(&self, field: &str) -> Vec<Self> {
        self.items().map(|item| item.at(field)).collect()
    }

    fn quantity(&self) -> Option<Quantity> {
        Quantity::from_json(self.value).ok()
    }

    fn refuse(&self, text: impl Into<String>) -> Violation {
        Violation::new(&self.place, text)
    }
}

type Found = Vec<Violation>;

pub fn check(object: &Json, written: Written, found: &mut Found) {
    let (version, object) = (Version::of(object), Node::root(object));
    let spec = object.at("spec");
    match object.at("kind").text() {
        "ClusterQueue" => cluster_queue(&spec, written, version == Some(Version::V1beta1), found),
        "Cohort" => {
            resource_groups(&spec, &spec.at("parentName"), written.pick("parent", "parentName"), found);
            fair_sharing(&spec, found);
        }
        "ResourceFlavor" => resource_flavor(&spec, written, found),
        "Topology" => topology(&spec, found),
        "ProvisioningRequestConfig" => {
            unique(spec.at("managedResources").items(), "", found);
            if version == Some(Version::V1beta2) {
                unique(spec.at("podSetUpdates.nodeSelector").each("key"), "", found);
            }
        }
        "MultiKueueConfig" => unique(spec.at("clusters").items(), "", found),
        "MultiKueueCluster" => cluster_source(&spec.at("clusterSource"), found),
        "PriorityClass" => pod_priority_class(&object, found),
        _ => {}
    }
}

fn unique<'a>(nodes: impl IntoIterator<Item = Node<'a>>, reason: &str, found: &mut Found) {
    let mut seen = BTreeSet::new();
    for node in nodes.into_iter().filter(|node| node.value.as_str().is_some_and(|text| !seen.insert(text))) {
        found.push(node.refuse(format!("{} is given twice.{reason} Remove one.", node.value)));
    }
}

fn quotas<'a>(spec: &Node<'a>) -> Vec<Node<'a>> {
    let flavors = spec.at("resourceGroups").each("flavors");
    flavors.iter().flat_map(|flavors| flavors.each("resources")).flat_map(|list| list.items()).collect()
}

/// The rules that a ClusterQueue and a Cohort share. `attribute` is what the user calls `parent`.
fn resource_groups(spec: &Node, parent: &Node, attribute: &str, found: &mut Found) {
    let groups = spec.at("resourceGroups");
    let resources: Vec<_> = groups.each("coveredResources").iter().flat_map(Node::items).collect();
    let flavors: Vec<_> = groups.each("flavors").iter().flat_map(|flavors| flavors.each("name")).collect();
    for (noun, names) in [("resource", resources), ("flavor", flavors)] {
        if names.len() > MOST_IN_ALL_GROUPS {
            let count = names.len();
            found.push(groups.refuse(format!("It has {count} {noun}s, and Kueue allows {MOST_IN_ALL_GROUPS} in all.")));
        }
        let mut repeats = Found::new();
        unique(names, &format!(" A {noun} appears once, in one group."), &mut repeats);
        // Where `coveredResources` is not known yet, a typed resource stands in the keys of the quota for it.
        let lists = groups.each("coveredResources").into_iter().filter(|_| noun == "resource").map(|list| list.place);
        found.extend(repeats.into_iter().map(|repeat| repeat.unless(lists.clone())));
    }
    for group in groups.items() {
        let (covered, lists) = (group.at("coveredResources"), group.at("flavors").each("resources"));
        let count: usize = lists.iter().map(Node::count).sum();
        if count > MOST_QUOTAS_IN_A_GROUP {
            found.push(group.refuse(format!(
                "Its flavors times its resources are {count}, and Kueue allows {MOST_QUOTAS_IN_A_GROUP}. Remove some."
            )));
        }
        for list in lists.iter().filter(|list| !list.value.items(&[]).map(|q| &q["name"]).eq(covered.value.items(&[])))
        {
            found.push(list.refuse(format!("It must list exactly {}, in that order.", covered.value)));
        }
    }
    if !parent.is_set() {
        let limits = quotas(spec).into_iter().flat_map(|quota| [quota.at("borrowingLimit"), quota.at("lendingLimit")]);
        let text = format!("Quota is borrowed and lent only within a cohort. Set `{attribute}`, or remove the limit.");
        found.extend(limits.filter(Node::is_set).map(|limit| limit.refuse(&text).unless([parent.place.clone()])));
    }
}

fn fair_sharing(spec: &Node, found: &mut Found) {
    let weight = spec.at("fairSharing.weight");
    if let Some(negative) = weight.quantity().filter(|weight| *weight < Quantity::ZERO) {
        found.push(weight.refuse(format!("{negative} is negative. Use 0 or more.")));
    }
    if weight.quantity() == Some(Quantity::SMALLEST) {
        found.push(weight.refuse("It is too small. Use 0, or more than 0.000000001."));
    }
}

fn cluster_queue(spec: &Node, written: Written, is_v1beta1: bool, found: &mut Found) {
    let cohort = if is_v1beta1 { "cohort" } else { "cohortName" };
    resource_groups(spec, &spec.at(cohort), written.pick("cohort", cohort), found);
    fair_sharing(spec, found);
    for quota in quotas(spec) {
        let (limit, nominal) = (quota.at("lendingLimit"), quota.at("nominalQuota"));
        if let Some((lent, owned)) = limit.quantity().zip(nominal.quantity()).filter(|(lent, owned)| lent > owned) {
            let text =
                format!("A queue cannot lend {lent} out of a quota of {owned}. Lower the limit or raise the quota.");
            found.push(limit.refuse(text).unless([nominal.place, limit.place.clone()]));
        }
    }

    let is_unset_or = |node: &Node, default: &str| node.value.as_str().is_none_or(|text| text == default);
    let preemption = spec.at("preemption");
    let (reclaim, borrow) = (preemption.at("reclaimWithinCohort"), preemption.at("borrowWithinCohort.policy"));
    if is_unset_or(&reclaim, "Never") && !is_unset_or(&borrow, "Never") {
        let needed = written.pick("reclaim_within_cohort", "reclaimWithinCohort");
        let text = format!("Preempting to borrow needs `{needed}`. Set that to \"LowerPriority\" or \"Any\".");
        found.push(borrow.refuse(text).unless([reclaim.place]));
    }

    let fungibility = spec.at("flavorFungibility");
    let (borrow, preempt) = (fungibility.at("whenCanBorrow"), fungibility.at("whenCanPreempt"));
    let tries_next = borrow.text() == "TryNextFlavor" && is_unset_or(&preempt, "TryNextFlavor");
    if fungibility.at("preference").is_set() && !tries_next {
        let both = written.pick("`when_can_borrow` and `when_can_preempt`", "`whenCanBorrow` and `whenCanPreempt`");
        let text = format!("It needs both {both} to be \"TryNextFlavor\".");
        found.push(fungibility.at("preference").refuse(text).unless([borrow.place, preempt.place]));
    }

    let checks = spec.at("admissionChecksStrategy.admissionChecks");
    let lists = checks.each("onFlavors");
    if !is_v1beta1 {
        unique(checks.each("name"), "", found);
        lists.iter().for_each(|flavors| unique(flavors.items(), "", found));
    }
    let (mut foreign, mut gated) = (Found::new(), Found::new());
    lists.iter().flat_map(Node::items).for_each(|flavor| own_flavor(spec, &flavor, &mut foreign));
    concurrent_admission(spec, &mut gated);
    found.extend(foreign.into_iter().map(|violation| violation.on(Ground::WhenNew)));
    found.extend(gated.into_iter().map(|violation| violation.on(Ground::WithGate)));
}

fn own_flavor(spec: &Node, flavor: &Node, found: &mut Found) {
    let Some(name) = flavor.value.as_str().filter(|name| flavor_names(spec.value).all(|own| own != *name)) else {
        return;
    };
    let groups = spec.at("resourceGroups");
    let lists = groups.each("flavors");
    let names: Vec<_> = lists.iter().flat_map(|list| list.each("name")).collect();
    let gaps = [groups].into_iter().chain(lists).chain(names).filter(|node| !node.is_set()).map(|node| node.place);
    let hint = suggest::hint(name, flavor_names(spec.value));
    found.push(flavor.refuse(format!("{name:?} is not one of this queue's flavors.{hint}")).unless(gaps));
}

fn concurrent_admission(spec: &Node, found: &mut Found) {
    let (policy, groups) = (spec.at("concurrentAdmissionPolicy"), spec.at("resourceGroups"));
    if !policy.is_set() {
        return;
    }
    if groups.count() != 1 || flavor_names(spec.value).count() > MOST_CONCURRENT_FLAVORS {
        let text = format!("It needs exactly one resource group, of {MOST_CONCURRENT_FLAVORS} flavors at most.");
        found.push(policy.refuse(text).unless((!groups.is_set()).then_some(groups.place)));
    }
    if spec.at("queueingStrategy").value == "StrictFIFO" {
        found
            .push(policy.refuse("It does not work with \"StrictFIFO\". Use the queueing strategy \"BestEffortFIFO\"."));
    }
    let migration = policy.at("migration");
    let constraints = migration.at("constraints");
    if constraints.is_set() && migration.at("mode").value == "RetainFirstAdmission" {
        found.push(constraints.refuse("They need the mode \"TryPreferredFlavors\". Set that, or remove them."));
    }
    own_flavor(spec, &constraints.at("lastAcceptableFlavorName"), found);
}

fn resource_flavor(spec: &Node, written: Written, found: &mut Found) {
    let (topology, labels) = (spec.at("topologyName"), spec.at("nodeLabels"));
    if topology.is_set() && labels.value.as_object().is_none_or(serde_json::Map::is_empty) {
        let remedy = written.pick("`node_labels` or `accelerator`", "`nodeLabels`");
        let text = format!("A flavor with a topology needs a node label. Set {remedy}.");
        found.push(topology.refuse(text).unless([labels.place]));
    }
    let mut seen = BTreeSet::new();
    for taint in spec.at("nodeTaints").items() {
        let identity = taint.value["key"].as_str().zip(taint.value["effect"].as_str());
        if identity.is_some_and(|identity| !seen.insert(identity)) {
            found.push(taint.refuse("An earlier taint has the same key and effect. Remove one."));
        }
    }
    for toleration in spec.at("tolerations").items() {
        let at = |field| toleration.at(field).place;
        found.extend(tolerations::faults(toleration.value, |field| !field.is_null()).map(|fault| {
            match fault {
                TolerationFault::NoKeyWithoutExists => toleration
                    .refuse("With no `key`, it needs the operator \"Exists\".")
                    .unless([at("key"), at("operator")]),
                TolerationFault::ValueWithExists => {
                    toleration.at("value").refuse("The operator \"Exists\" takes no value. Remove it.")
                }
                TolerationFault::SecondsWithoutNoExecute => toleration
                    .at("tolerationSeconds")
                    .refuse("It needs the effect \"NoExecute\".")
                    .unless([at("effect")]),
            }
        }));
    }
}

fn cluster_source(source: &Node, found: &mut Found) {
    if source.at("kubeConfig").is_set() && source.at("clusterProfileRef").is_set() {
        found.push(source.refuse("It has both `kubeConfig` and `clusterProfileRef`. Keep one."));
    }
    if source.value.as_object().is_some_and(serde_json::Map::is_empty) {
        found.push(source.refuse("It is empty. Set `kubeConfig` or `clusterProfileRef`."));
    }
}

fn topology(spec: &Node, found: &mut Found) {
    let levels = spec.at("levels").each("nodeLabel");
    for level in levels.iter().rev().skip(1).filter(|level| level.value == HOSTNAME_LABEL) {
        found.push(level.refuse(format!("{HOSTNAME_LABEL:?} is the narrowest level. Put it last.")));
    }
    unique(levels, "", found);
}

/// Kubernetes keeps these names and values for itself.
fn pod_priority_class(object: &Node, found: &mut Found) {
    let (name, value) = (object.at("metadata.name"), object.at("value"));
    let way_out = "or set `pod_priority = false`";
    if name.text().starts_with("system-") {
        found.push(
            name.refuse(format!("A PriorityClass's name must not start with \"system-\". Rename it, {way_out}.")),
        );
    }
    if value.value.as_i64().is_some_and(|value| value > HIGHEST_POD_PRIORITY) {
        found.push(value.refuse(format!("A PriorityClass goes up to {HIGHEST_POD_PRIORITY}. Lower it, {way_out}.")));
    }
}
