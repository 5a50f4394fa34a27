//! The patches that keep what no attribute can say of one cluster's install. Pure.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Map, Value as Json, json};

use super::deployment::{self, controller};
use crate::cluster::Object;
use crate::kueue::install::grants;
use crate::release::{Operator, patch};
use crate::resources::install::seen::Seen;
use crate::syntax::json::{Lookup, drop_nulls, set};

/// The settings of a webhook, each with what the API server fills in.
const WEBHOOK_SETTINGS: [(&str, &str); 6] = [
    ("failurePolicy", r#""Fail""#),
    ("matchConditions", "null"),
    ("namespaceSelector", "{}"),
    ("objectSelector", "{}"),
    ("reinvocationPolicy", r#""Never""#),
    ("timeoutSeconds", "10"),
];

/// `shipped` is the release with no settings, and `rendered` is it with the attributes found so far.
pub fn of(operator: &Operator, seen: &Seen, shipped: &[Arc<Object>], rendered: &[Arc<Object>]) -> Vec<Json> {
    let patch = |object: &Arc<Object>| {
        let (id, ours) = (object.id(), object.manifest());
        let mut patch = match id.kind.as_str() {
            "Deployment" if id.name == operator.deployment => {
                let (from, to) = deployment::comparable(operator, ours, &seen.deployment);
                patch::between("Deployment", &from, &to)?
            }
            "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => {
                let usual = shipped.iter().find(|usual| usual.id() == id)?;
                let configured = seen.configuration.as_ref().and_then(|file| file.get("managedJobsNamespaceSelector"));
                webhooks([ours, usual.manifest(), seen.counterpart(ours)?], configured)?
            }
            "ClusterRole" if ours.get("aggregationRule").is_none() => rules(ours, seen.counterpart(ours)?)?,
            "Service" => service(ours, seen.counterpart(ours)?, controller(operator, &seen.deployment))?,
            "PodDisruptionBudget" => budget(ours, seen.budget(operator)?)?,
            _ => return None,
        };
        set(&mut patch, &["kind"], id.kind.as_str());
        set(&mut patch, &["metadata", "name"], id.name.as_str());
        Some(patch)
    };
    rendered.iter().filter_map(patch).collect()
}

/// A remark if the patch holds something that the next release would have changed.
pub fn pinned(patch: &Json) -> Option<String> {
    let containers = patch.items(&["spec", "template", "spec", "containers"]);
    let holders: Vec<_> = containers.chain([patch]).collect();
    let field =
        ["rules", "image", "args"].into_iter().find(|field| holders.iter().any(|one| one.get(field).is_some()))?;
    Some(format!(
        "the patch of {} {} replaces the release's `{field}`. Review it whenever you change `version`.",
        patch.text(&["kind"]),
        patch.text(&["metadata", "name"]),
    ))
}

/// A setting that is as shipped, or as `managedJobsNamespaceSelector` has it, gets no patch, so that it can follow the
/// Configuration.
fn webhooks([ours, shipped, live]: [&Json; 3], configured: Option<&Json>) -> Option<Json> {
    let changed = ours.items(&["webhooks"]).filter_map(|webhook| {
        let [usual, live] =
            [shipped, live].map(|all| all.items(&["webhooks"]).find(|one| one["name"] == webhook["name"]));
        let (usual, live, mut changes) = (usual?, live?, Map::new());
        for (field, default) in WEBHOOK_SETTINGS {
            let meaning = |value: Option<&Json>| match value {
                _ if field.ends_with("Selector") => format!("{:?}", terms(value.unwrap_or(&Json::Null))),
                Some(value) => value.to_string(),
                None => default.to_owned(),
            };
            let [ours, usual, theirs] = [webhook, usual, live].map(|one| meaning(one.get(field)));
            let is_configured = field == "namespaceSelector" && configured.is_some() && meaning(configured) == theirs;
            if theirs != ours && theirs != usual && !is_configured {
                changes
                    .extend(patch::between("", &webhook[field], &live[field]).map(|value| (field.to_owned(), value)));
            }
        }
        (!changes.is_empty())
            .then(|| Json::from_iter(changes.into_iter().chain([("name".to_owned(), webhook["name"].clone())])))
    });
    let changed: Vec<_> = changed.collect();
    (!changed.is_empty()).then(|| json!({"webhooks": changed}))
}

/// Equal for selectors that differ only in order, in repeats, or in having a label in place of a term.
fn terms(selector: &Json) -> BTreeSet<(&str, &str, BTreeSet<&str>)> {
    let labels = selector.entries(&["matchLabels"]).map(|(key, value)| (key.as_str(), "In", [value.text(&[])].into()));
    let terms = selector.items(&["matchExpressions"]).map(|term| {
        (term.text(&["key"]), term.text(&["operator"]), term.items(&["values"]).filter_map(Json::as_str).collect())
    });
    labels.chain(terms).collect()
}

/// Keeps the rules that grant more than the release's do.
fn rules(ours: &Json, live: &Json) -> Option<Json> {
    let granted: BTreeSet<_> = ours.items(&["rules"]).flat_map(grants).collect();
    let is_more = |rule: &&Json| grants(rule).iter().any(|grant| !granted.contains(grant));
    let more: Vec<_> = live.items(&["rules"]).filter(is_more).collect();
    (!more.is_empty()).then(|| json!({"rules": ours.items(&["rules"]).chain(more).collect::<Vec<_>>()}))
}

fn service(ours: &Json, live: &Json, container: &Json) -> Option<Json> {
    let target = |port: &Json| {
        let named = container.items(&["ports"]).find(|one| one["name"] == port["targetPort"]);
        named.map_or(&port["targetPort"], |named| &named["containerPort"]).as_u64()
    };
    let moved = ours.items(&["spec", "ports"]).filter_map(|port| {
        let theirs = target(live.items(&["spec", "ports"]).find(|one| one["port"] == port["port"])?)?;
        (port["targetPort"].as_u64()? != theirs).then(|| json!({"port": port["port"], "targetPort": theirs}))
    });
    let mut spec = json!({
        "ports": Some(moved.collect::<Vec<_>>()).filter(|moved| !moved.is_empty()),
        "type": Some(&live["spec"]["type"]).filter(|own| *own != "ClusterIP" && **own != ours["spec"]["type"]),
    });
    drop_nulls(&mut spec);
    (spec != json!({})).then(|| json!({"spec": spec}))
}

fn budget(ours: &Json, live: &Json) -> Option<Json> {
    let [from, to] = [ours, live].map(|budget| {
        let spec = &budget["spec"];
        json!({"spec": {"minAvailable": spec["minAvailable"], "maxUnavailable": spec["maxUnavailable"]}})
    });
    patch::between("PodDisruptionBudget", &from, &to)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_is_patched_only_where_it_means_something_else() {
        let among = |values: &[&str]| json!({"matchExpressions": [{"key": "k", "operator": "In", "values": values}]});
        let hooks = |selector: &Json| json!({"webhooks": [{"name": "job", "namespaceSelector": selector}]});
        let (none, sorted, unsorted) = (json!({}), among(&["speech", "vision"]), among(&["vision", "speech"]));
        // The rendered selector, the live one, the Configuration's, and whether a patch is needed.
        let cases = [
            (&sorted, &unsorted, None, false),
            (&sorted, &among(&["speech", "vision", "speech"]), None, false),
            (&among(&["a"]), &json!({"matchLabels": {"k": "a"}}), None, false),
            (&none, &unsorted, Some(&sorted), false),
            (&none, &unsorted, None, true),
            (&sorted, &among(&["speech"]), Some(&sorted), true),
        ];
        for (ours, live, configured, is_patched) in cases {
            let patch = webhooks([&hooks(ours), &hooks(&none), &hooks(live)], configured);
            assert_eq!(patch.is_some(), is_patched, "{live}");
        }
    }
}
