//! Settings that do nothing, or that undo each other.

use super::{Examined, ExaminedFleet, Flaw, FlawKind, controller, is_device, is_limit};
use crate::kueue::objects::Reference;
use crate::scheduler::amount::ONE;
use crate::scheduler::pod_set::FlavorSpec;
use crate::scheduler::settings::KueueSettings;
use crate::scheduler::setup::Setup;

const FAIR_SHARING: &str = "Add `fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare, \
                            LessThanInitialShare]}` to Kueue's Configuration, or remove the weight.";

/// Whether the design has something that only Kueue's Configuration can show to be a flaw.
pub fn needs_settings(setup: &Setup) -> bool {
    weighted(setup).next().is_some()
        || setup
            .queues
            .values()
            .any(|it| it.orders_by_usage || (it.preemption.is_on() && setup.multikueue_check(it).is_some()))
}

fn weighted(setup: &Setup) -> impl Iterator<Item = Reference> {
    let queues = setup.queues.iter().map(|(name, queue)| ("ClusterQueue", name, queue.share.weight));
    let cohorts = setup.cohorts.iter().map(|(name, cohort)| ("Cohort", name, cohort.weight));
    queues.chain(cohorts).filter(|(.., weight)| *weight != ONE).map(|(kind, name, _)| Reference::new(kind, name))
}

pub(super) fn check(fleet: &ExaminedFleet<'_>, cluster: &str, on: &Examined<'_>) -> Vec<Flaw> {
    let mut found: Vec<_> =
        on.setup.flavors.iter().filter_map(|(name, flavor)| cancelled_taint(name, flavor)).collect();
    let Some(kueue) = on.setup.running_kueue() else { return found };
    // One resource writes a setting on the manager and on its workers, and either may be the one that is to use it.
    let is_partner = |name: &str| name == cluster || [Some(name), Some(cluster)].contains(&fleet.manager);
    let lacks = |has: fn(&KueueSettings) -> bool| {
        !fleet.clusters.iter().any(|(name, other)| other.setup.kueue.as_deref().is_some_and(has) && is_partner(name))
    };
    let ignored = |subject: Reference, what: &str, advice: &str| {
        let text = format!("{subject} {what}.");
        Flaw::new(FlawKind::NeedsFairSharing, subject, text, advice).with([controller()])
    };
    if weighted(on.setup).next().is_some() && lacks(|kueue| kueue.fair_sharing.is_some()) {
        found.extend(weighted(on.setup).map(|it| ignored(it, "has a weight, and fair sharing is off", FAIR_SHARING)));
    }
    for (name, _) in on.setup.queues.iter().filter(|(_, queue)| queue.orders_by_usage) {
        if lacks(|kueue| kueue.tracks_usage) {
            let advice =
                "Add `admissionFairSharing` to Kueue's Configuration, or remove the queue's `admission_scope`.";
            let what = "orders its jobs by past usage, and admission fair sharing is off";
            found.push(ignored(Reference::queue(name), what, advice).about("usage"));
        }
    }
    for ((namespace, name), local) in on.setup.local_queues.iter().filter(|(_, local)| local.weight() != ONE) {
        let queue = &local.cluster_queue;
        if on.setup.queues.get(queue).is_some_and(|queue| !queue.orders_by_usage) {
            let what = format!("has a weight, and ClusterQueue {queue} does not order its jobs by past usage");
            let advice = "Set `admission_mode = \"UsageBasedAdmissionFairSharing\"` in that queue's `admission_scope`, or \
                          remove the weight.";
            found.push(ignored(Reference::local_queue(namespace, name), &what, advice).with([Reference::queue(queue)]));
        }
    }
    found.extend(kueue.counting.hidden_operands().into_iter().map(hidden_operand));
    found.extend(uncounted_quotas(on.setup, kueue));
    found
}

fn cancelled_taint(name: &str, flavor: &FlavorSpec) -> Option<Flaw> {
    let key = &flavor.node_taints.iter().find(|taint| taint.bars_pods() && flavor.lifts(taint))?.key;
    let text = format!(
        "The flavor {name} both has and tolerates the taint {key}. Kueue counts a flavor's tolerations as the pod's, so \
         the taint keeps no pod off it."
    );
    let advice = "Remove the toleration from the flavor, and put it in the pods that need these nodes.";
    Some(Flaw::new(FlawKind::CancelledTaint, Reference::new("ResourceFlavor", name), text, advice).about(key))
}

fn hidden_operand((resource, prefix): (&str, &str)) -> Flaw {
    let text = format!(
        "A transformation reads {resource}, and the prefix {prefix} of `excludeResourcePrefixes` drops that first. So \
         jobs are not charged for it, and more run than the quota is meant for."
    );
    let advice = "Take it out of `excludeResourcePrefixes`. `strategy: Replace` keeps an input out of the quota.";
    Flaw::new(FlawKind::HiddenInput, controller(), text, advice).about(resource)
}

fn uncounted_quotas(setup: &Setup, kueue: &KueueSettings) -> Vec<Flaw> {
    let mut found = Vec::new();
    for (name, queue) in &setup.queues {
        let limits = queue.share.quotas.iter().filter(|(_, quota)| is_limit(quota.nominal));
        // Kueue counts pods itself, and adds the devices that a job claims after it has dropped the rest.
        let mut requested = limits.map(|(of, _)| of.resource.as_str()).filter(|it| *it != "pods");
        let is_claimed = |resource: &str| kueue.counts_claims() && is_device(resource);
        if let Some(resource) = requested.find(|it| !is_claimed(it) && kueue.counting.never_counts(it)) {
            let text = format!(
                "ClusterQueue {name} has a quota of {resource}, which Kueue's `resources` exclude or replace. So it limits \
                 no job."
            );
            let advice =
                "Remove the quota, or take the resource out of `excludeResourcePrefixes` or the transformation.";
            let flaw = Flaw::new(FlawKind::UncountedQuota, Reference::queue(name), text, advice);
            found.push(flaw.about(resource).with([controller()]));
        }
    }
    found
}
