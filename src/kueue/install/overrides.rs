//! Warns of a patch that fixes a field which would follow Kueue's Configuration.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::webhooks::{framework_of, selector_for};
use super::{Install, Patch};
use crate::diagnostic::Diagnostic;
use crate::kueue::config::Config;
use crate::kueue::lifecycle::GROUP;
use crate::kueue::{frameworks, worker_role};
use crate::syntax::json::Lookup;
use crate::syntax::prose::listed;

impl Install<'_> {
    /// `before` is the object as it was until this patch.
    pub(super) fn warn_of_override(&mut self, patch: &Patch, before: &Json, config: &Config) {
        let Some(after) = self.find(&patch.kind, &patch.name) else { return };
        let (mut selectors, mut policies) = (Vec::new(), Vec::new());
        for webhook in before.items(&["webhooks"]) {
            let is_same = |other: &&Json| other["name"] == webhook["name"];
            let Some(patched) = after.items(&["webhooks"]).find(is_same) else { continue };
            let differs = |field: &str| patched[field] != webhook[field];
            // A selector that is right today stays behind when the Configuration's changes.
            let is_pinned =
                patch.body.items(&["webhooks"]).filter(is_same).any(|one| one["namespaceSelector"].is_object());
            if (is_pinned || differs("namespaceSelector")) && selector_for(webhook, config).is_some() {
                selectors.push(webhook.text(&["name"]));
            }
            if differs("failurePolicy") && framework_of(webhook).is_some() {
                policies.push(webhook.text(&["name"]));
            }
        }
        let mut causes = Vec::new();
        if !selectors.is_empty() {
            causes.push(format!(
                "It sets the `namespaceSelector` of {}, which follows `managedJobsNamespaceSelector`. A job in a \
                 namespace that only the Configuration selects would start without being admitted. Take the selector \
                 out of the patch.",
                listed(selectors, 3)
            ));
        }
        if !policies.is_empty() {
            causes.push(format!(
                "It changes the `failurePolicy` of {}, which follows `integrations.frameworks`. While Kueue is down, \
                 `Ignore` lets its jobs start unqueued, and `Fail` blocks what it does not manage. Take the policy out \
                 of the patch.",
                listed(policies, 3)
            ));
        }
        if patch.name == worker_role::NAME {
            let granted: BTreeSet<_> = after.items(&["rules"]).flat_map(grants).collect();
            let is_granted = |(group, resource, verb): &Grant| {
                let covers = |own: &str, wanted: &str| own == "*" || own == wanted;
                granted.iter().any(|own| covers(own.0, group) && covers(own.1, resource) && covers(own.2, verb))
            };
            // A patch is the way to correct the resource of an external framework.
            let is_built_in = |group: &str| {
                frameworks::ALL.iter().any(|one| frameworks::resource(one.kind).is_some_and(|own| own.0 == group))
            };
            let lost = before.items(&["rules"]).flat_map(grants).filter(|grant| !is_granted(grant));
            let lost: BTreeSet<_> =
                lost.filter(|(group, ..)| *group == GROUP || is_built_in(group)).map(|grant| grant.1).collect();
            if !lost.is_empty() {
                causes.push(format!(
                    "It replaces the `rules`, which follow the manager's frameworks, and lacks rights on {}. The manager \
                     cannot use a worker without them. Add them to the patch.",
                    listed(lost, 5)
                ));
            }
        }
        for cause in causes {
            let warning =
                Diagnostic::warning("A patch overrides the Configuration", format!("{}: {cause}", patch.place()));
            self.problems.push(warning.at(patch.path.clone()));
        }
    }
}

/// An API group, a resource and a verb.
type Grant<'a> = (&'a str, &'a str, &'a str);

/// All that one rule of a role allows.
pub fn grants(rule: &Json) -> Vec<Grant<'_>> {
    let all = |list| rule.texts(&[list]);
    let resources = all("apiGroups").flat_map(|group| all("resources").map(move |resource| (group, resource)));
    resources.flat_map(|(group, resource)| all("verbs").map(move |verb| (group, resource, verb))).collect()
}
