//! What a controller refuses in a file that it could decode, and what it takes but ignores.
//!
//! A rule applies from the release that has its keys, unless it says otherwise.

mod jobs;
mod multikueue;
mod resources;
mod serving;

use super::finding::ConfigFindings;
use super::tables::gates::GUARDED;
use super::{Api, Config};

pub fn check(config: &Config, found: &mut ConfigFindings) {
    let root = config.root();
    serving::certificates(&root.at("internalCertManagement"), found);
    serving::tls(&root.at("tls"), found);
    serving::leader_election(&root.at("leaderElection"), found);
    if config.target.operator.is_kueue() {
        config.check_pods_ready(found);
        jobs::integrations(config, found);
        jobs::namespace_selectors(config, found);
        multikueue::check(config, found);
        resources::check(config, found);
        serving::visibility(&root.at("visibilityServer"), found);
        serving::custom_labels(config, found);
        serving::local_queue_metrics(config, found);
        fair_sharing(config, found);
        for key in ["afterFinished", "afterDeactivatedByKueue"] {
            found.not_negative(&root.at("objectRetentionPolicies.workloads").at(key));
        }
        dropped(config, found);
    }
    guarded(config, found);
}

fn fair_sharing(config: &Config, found: &mut ConfigFindings) {
    const FINAL: &str = "LessThanOrEqualToFinalShare";
    const INITIAL: &str = "LessThanInitialShare";
    let block = config.root().at("fairSharing");
    let strategies = block.at("preemptionStrategies");
    let is_v1beta1 = config.api == Some(Api::V1beta1);
    // Conversion to v1beta2 drops a block that is not enabled before anything looks at it.
    let is_checked = block.is_set() && (!is_v1beta1 || block.at("enable").is_true() || config.target.minor() < 15);
    let is_valid = match strategies.items().map(|item| item.text()).collect::<Vec<_>>().as_slice() {
        [] => is_v1beta1,
        listed => matches!(listed, [FINAL] | [INITIAL] | [FINAL, INITIAL]),
    };
    if is_checked && !is_valid {
        found.fatal(&strategies, format!("It must be [{FINAL}], [{INITIAL}], or the two in that order."));
    }
    if is_v1beta1 && block.is_set() && !block.at("enable").is_set() {
        found.surprising(
            &block,
            "In a v1beta1 file the block does nothing without `enable: true`. Add that, or remove the block.",
        );
    }
    let admission = config.root().at("admissionFairSharing");
    found.not_negative(&admission.at("usageHalfLifeTime"));
    found.not_negative(&admission.at("usageSamplingInterval"));
    admission.at("resourceWeights").entries().for_each(|(_, weight)| found.not_negative(&weight));
}

/// Keys that v1beta1 still decodes, and that conversion to v1beta2 drops.
fn dropped(config: &Config, found: &mut ConfigFindings) {
    for (keys, fix) in
        [("integrations.podOptions", "Use `managedJobsNamespaceSelector`."), ("queueVisibility", "Remove it.")]
    {
        let node = config.root().at(keys);
        if node.has_content() && config.target.minor() >= 15 {
            found.surprising(&node, format!("{} ignores it. {fix}", config.target));
        }
    }
}

/// Warns of keys that do nothing because their gate is off.
fn guarded(config: &Config, found: &mut ConfigFindings) {
    for (keys, gate) in GUARDED {
        let node = config.root().at(keys);
        if node.has_content() && config.gates.is_switched_off(gate) {
            let text =
                format!("It does nothing while the gate {gate} is off. Set `featureGates.{gate}: true`, or remove it.");
            found.surprising(&node, text);
        }
    }
}
