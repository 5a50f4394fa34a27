//! Settles the violations that depend on the release: each cluster's CRD, planned or live, has the last word. Pure.

use std::collections::BTreeMap;

use serde_json::json;

use super::facts::{Existence, Facts};
use super::finding::{Finding, Findings, Subject};
use crate::cluster::Object;
use crate::kueue::lifecycle::GROUP;
use crate::kueue::objects::{self, Ground, Reference, Violation, Written};

pub fn check(subject: &Subject, facts: &Facts, found: &mut Findings) {
    let mut by_hash = BTreeMap::<_, (&Object, Vec<&str>)>::new();
    for (cluster, object) in subject.objects() {
        if object.id().group == GROUP && subject.changed.contains(cluster) {
            by_hash.entry(object.hash()).or_insert((object, Vec::new())).1.push(cluster);
        }
    }
    for (object, clusters) in by_hash.into_values() {
        for violation in objects::check(object.manifest(), Written::AsYaml) {
            for (cluster, cause) in refusals(object, &violation, &clusters, facts) {
                let finding = Finding {
                    summary: format!("Invalid {}", object.id().kind),
                    object: format!("{}, `{}`", subject.describe(cluster, object), violation.at),
                    detail: format!("{}{cause}", violation.text),
                    attributes: &[],
                    is_error: true,
                    // An upgrade of Kueue that is planned later may bring the field.
                    may_be_lifted: !facts.has_planned_crd(cluster, &objects::crd_name(&object.id().kind)),
                };
                found.add(cluster, finding);
            }
        }
    }
}

/// The clusters that would refuse the object, each with a sentence to add to the violation's.
fn refusals<'a>(
    object: &Object,
    violation: &Violation,
    clusters: &[&'a str],
    facts: &Facts,
) -> Vec<(&'a str, &'static str)> {
    let (clusters, crd) = (clusters.iter().copied(), objects::crd_name(&object.id().kind));
    match violation.ground {
        // Validation has reported these.
        Ground::Always | Ground::WithGate => return Vec::new(),
        Ground::WhenNew => {
            let is_refused = |cluster: &&str| {
                facts.crd(cluster, &crd).known().is_some_and(objects::is_of_a_strict_release)
                    && is_new(object, violation, cluster, facts)
            };
            return clusters.filter(is_refused).map(|cluster| (cluster, "")).collect();
        }
        Ground::UnknownChoice(_) | Ground::MisspeltField | Ground::UnknownField => {}
    }
    let verdict = |cluster| match facts.crd(cluster, &crd) {
        Existence::Present(crd) => Some((cluster, objects::declares(crd, &object.kind().api_version, violation))),
        Existence::Absent => Some((cluster, None)),
        Existence::Unknown => None,
    };
    let verdicts: Vec<_> = clusters.filter_map(verdict).collect();
    // Where no CRD can say, a likely mistake counts as one, unless another cluster's CRD shows that it is not.
    let is_likely_mistake =
        violation.ground != Ground::UnknownField && verdicts.iter().all(|(_, declares)| *declares != Some(true));
    let refusal = |(cluster, declares)| match declares {
        Some(false) => {
            Some((cluster, " Kueue's CRD there does not have it either. Correct it, or upgrade Kueue first."))
        }
        None if is_likely_mistake => Some((cluster, "")),
        _ => None,
    };
    verdicts.into_iter().filter_map(refusal).collect()
}

fn is_new(object: &Object, violation: &Violation, cluster: &str, facts: &Facts) -> bool {
    match facts.live_spec(cluster, &Reference::to(object.id())) {
        Existence::Present(spec) => {
            let live = objects::check(&json!({"kind": object.id().kind, "spec": spec}), Written::AsYaml);
            live.iter().all(|other| other.text != violation.text)
        }
        presence => presence == Existence::Absent,
    }
}
