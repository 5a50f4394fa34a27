//! Keeps the labels that a Helm chart adds to its Deployment's selector. Pure.
//!
//! A selector is immutable. So the pods go on bearing those labels, and the Deployment need not be made again.

use std::sync::Arc;

use serde_json::Value as Json;

use crate::cluster::Object;
use crate::reconcile::{ChangeSet, ClusterReconciler, ObjectDiff};
use crate::release::Operator;
use crate::syntax::json::{Lookup, set};

const CHART_LABELS: [&str; 2] = ["app.kubernetes.io/name", "app.kubernetes.io/instance"];

/// The changes, with the controller's Deployment desired with the selector that it has, where that is possible.
pub fn keep(on: &ClusterReconciler<'_>, operator: &Operator, changes: ChangeSet) -> ChangeSet {
    let id = operator.deployment_id();
    let kept = changes.object(&id).filter(|diff| diff.needs_write()).and_then(|diff| {
        let live = diff.live().filter(|live| !live.is_terminating())?;
        let desired = Object::new(with_selector_of(&live.json(), diff.desired().manifest())?).ok()?;
        Some(ObjectDiff::new(Arc::new(desired), Some(Arc::clone(live)), on.owner, on.options))
    });
    let Some(kept) = kept else { return changes };
    changes.with_objects(changes.objects().iter().map(|diff| if *diff.id() == id { &kept } else { diff }).cloned())
}

/// Nothing unless the selectors differ by a chart's labels alone, and the pods can bear those.
fn with_selector_of(live: &Json, desired: &Json) -> Option<Json> {
    let (selector, mut kept) = (["spec", "selector"], desired.clone());
    for key in CHART_LABELS {
        let Some(value) = live.at(&selector).at(&["matchLabels", key]).as_str() else { continue };
        let on_pods = ["spec", "template", "metadata", "labels", key];
        if desired.at(&on_pods).as_str().is_some_and(|ours| ours != value) {
            return None;
        }
        set(&mut kept, &on_pods, value);
        set(&mut kept, &["spec", "selector", "matchLabels", key], value);
    }
    (kept.at(&selector) == live.at(&selector) && kept != *desired).then_some(kept)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_selector_is_kept_only_if_it_adds_a_charts_labels_that_the_pods_can_bear() {
        let [name, instance] = CHART_LABELS;
        let deployment = |selector: &Json, labels: &Json| json!({"spec": {"selector": {"matchLabels": selector}, "template": {"metadata": {"labels": labels}}}});
        let desired = deployment(&json!({"app": "a"}), &json!({"app": "a", name: "kueue"}));
        for (selector, is_kept) in [
            (json!({"app": "a", name: "kueue", instance: "batch"}), true),
            (json!({"app": "a"}), false),
            (json!({"app": "a", name: "other", instance: "batch"}), false),
            (json!({"app": "a", instance: "batch", "more": "b"}), false),
            (json!({name: "kueue", instance: "batch"}), false),
        ] {
            let live = deployment(&selector, &selector);
            assert_eq!(with_selector_of(&live, &desired).as_ref(), is_kept.then_some(&live), "{selector}");
        }
    }
}
