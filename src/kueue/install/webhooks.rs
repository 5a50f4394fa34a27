//! Kueue's webhooks, narrowed to what its Configuration manages, so that an outage stops nothing else.

use serde_json::Value as Json;

use super::Install;
use crate::kueue::config::Config;
use crate::kueue::lifecycle::GROUP;
use crate::syntax::json::{Lookup, items_mut, set};

/// Resources that every cluster creates, with their frameworks.
const EVERYDAY: [(&str, &str); 3] = [("pods", "pod"), ("deployments", "deployment"), ("statefulsets", "statefulset")];

impl Install<'_> {
    pub(super) fn follow(&mut self, config: &Config) {
        let narrow = |webhook: &mut Json| {
            if framework_of(webhook).is_some_and(|framework| !config.manages(framework)) {
                set(webhook, &["failurePolicy"], "Ignore");
            }
            if let Some(selector) = selector_for(webhook, config) {
                set(webhook, &["namespaceSelector"], selector);
            }
        };
        self.edit(
            |object| object.id().kind.ends_with("WebhookConfiguration"),
            |configuration| items_mut(configuration, &["webhooks"]).for_each(narrow),
        );
    }
}

/// The framework of a webhook for one of the resources that every cluster creates.
pub(super) fn framework_of(webhook: &Json) -> Option<&'static str> {
    EVERYDAY.into_iter().find(|(resource, _)| covers(webhook, "resources", resource)).map(|(_, framework)| framework)
}

/// The namespaces that the Configuration narrows a webhook to.
pub(super) fn selector_for(webhook: &Json, config: &Config) -> Option<Json> {
    // Without this gate Kueue manages a job that names a queue wherever it is, so it must see every job.
    let jobs_obey_selector = config.gate("ManagedJobsNamespaceSelectorAlwaysRespected");
    let is_narrowed = framework_of(webhook).is_some() || (jobs_obey_selector && !covers(webhook, "apiGroups", GROUP));
    if is_narrowed { config.namespace_selector() } else { None }
}

fn covers(webhook: &Json, list: &str, name: &str) -> bool {
    webhook.items(&["rules"]).flat_map(|rule| rule.items(&[list])).any(|listed| listed == name)
}
