//! Tells the differences that have an effect from those of form.

use serde_json::Value as Json;

use super::field::FieldChange;
use crate::kinds::{Defaults, mean_the_same};

/// The changes between `live` and `desired` that are more than a default, a set's order or a quantity's spelling.
pub fn of_meaning(mut changes: Vec<FieldChange>, live: &Json, desired: &Json, defaults: Defaults) -> Vec<FieldChange> {
    let (live, desired) = (defaults.taken_from(live), defaults.taken_from(desired));
    changes.retain(|change| {
        // Items that have no key are compared by position, so a set in another order differs inside its items.
        let mut places = (1..=change.path.0.len()).map(|steps| change.path.first(steps));
        !places.any(|place| match (place.within(&live), place.within(&desired)) {
            (Some(live), Some(desired)) => mean_the_same(&place.names(), live, desired),
            (Some(_), None) => defaults.is_chosen(&place.names()),
            (None, desired) => desired.is_none(),
        })
    });
    changes
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::{Kind, ObjectId};
    use crate::kinds;
    use crate::reconcile::observe::diff::values;

    #[test]
    fn only_a_change_of_meaning_is_kept() {
        let hook = |fields: Json| json!({"webhooks": [fields]});
        let rules = |scope: Json| hook(json!({"name": "w", "rules": [{"operations": ["CREATE"], "scope": scope}]}));
        let term = |key, values: Json| json!({"key": key, "operator": "In", "values": values});
        let terms = |terms: Json| hook(json!({"name": "w", "namespaceSelector": {"matchExpressions": terms}}));
        let container = |fields: Json| json!({"containers": [fields]});
        let pull = |image, policy: Json| container(json!({"name": "m", "image": image, "imagePullPolicy": policy}));
        let flavors = |names: [&str; 2]| json!({"spec": {"resourceGroups": [{"flavors": names.map(|name| json!({"name": name}))}]}});
        let spec = |fields: Json| json!({"spec": fields});
        let (webhooks, queue) =
            ("admissionregistration.k8s.io/v1 ValidatingWebhookConfiguration", "kueue.x-k8s.io/v1beta2 ClusterQueue");
        let (deployment, role) = ("apps/v1 Deployment", "rbac.authorization.k8s.io/v1 Role");
        let cases = [
            (webhooks, rules("*".into()), rules(Json::Null), ""),
            (webhooks, rules("Cluster".into()), rules(Json::Null), "webhooks[w].rules[0].scope"),
            (webhooks, rules("*".into()), rules("Cluster".into()), "webhooks[w].rules[0].scope"),
            (
                webhooks,
                terms(json!([term("a", json!(["x", "y"])), term("b", json!(["z"]))])),
                terms(json!([term("b", json!(["z"])), term("a", json!(["y", "x"]))])),
                "",
            ),
            (role, json!({"rules": [{"verbs": ["get", "list"]}]}), json!({"rules": [{"verbs": ["list", "get"]}]}), ""),
            (
                role,
                json!({"rules": [{"verbs": ["get", "list"]}]}),
                json!({"rules": [{"verbs": ["get"]}]}),
                "rules[0].verbs",
            ),
            (
                deployment,
                json!({"dnsPolicy": "ClusterFirst", "securityContext": {}}),
                json!({"hostNetwork": false}),
                "",
            ),
            (deployment, json!({"dnsPolicy": "Default", "replicas": 1}), json!({"replicas": 1}), "dnsPolicy"),
            (deployment, pull("a", "Always".into()), pull("a", Json::Null), ""),
            (deployment, pull("a:1", "Always".into()), pull("a:1", Json::Null), "containers[m].imagePullPolicy"),
            (deployment, json!({"args": ["a", "b"]}), json!({"args": ["b", "a"]}), "args"),
            (queue, flavors(["a", "b"]), flavors(["b", "a"]), "spec.resourceGroups[0].flavors"),
            (
                queue,
                spec(json!({"fairSharing": {"weight": 1}, "stopPolicy": "None"})),
                spec(json!({"preemption": {}})),
                "",
            ),
            (queue, spec(json!({"namespaceSelector": {}})), spec(json!({})), "spec.namespaceSelector"),
            ("v1 Service", spec(json!({"clusterIP": "10.0.0.1", "type": "ClusterIP"})), spec(json!({})), ""),
            (
                "v1 Service",
                spec(json!({"clusterIP": "10.0.0.1"})),
                spec(json!({"clusterIP": "None"})),
                "spec.clusterIP",
            ),
            ("v1 ResourceQuota", spec(json!({"hard": {"cpu": "1"}})), spec(json!({"hard": {"cpu": "1000m"}})), ""),
            (
                "v1 ConfigMap",
                json!({"data": {"a": "1", "type": "Opaque"}}),
                json!({"data": {"a": "1.0"}}),
                "data.a data.type",
            ),
            ("a.b/v1 Route", spec(json!({"rules": [1, 2]})), spec(json!({"rules": [2, 1]})), "spec.rules"),
        ];
        for (kind, live, desired, expected) in cases {
            let (version, name) = kind.split_once(' ').unwrap();
            let defaults = kinds::of(&ObjectId::new(&Kind::new(version, name), None, "n")).defaults;
            let kept = of_meaning(values(&live, &desired), &live, &desired, defaults);
            let paths: Vec<_> = kept.iter().map(|change| change.path.to_string()).collect();
            assert_eq!(paths.join(" "), expected, "{live} to {desired}");
        }
    }
}
