//! Transitional forms of objects, which suit a controller's old pods and its new ones while both run. Pure.
//!
//! Without them, a change of selector, account or permissions would cut off the old pod before the new one is ready,
//! and a first install would stop all pod creation until its own pod is up.

use serde_json::Value as Json;

use crate::cluster::{Object, fields};
use crate::syntax::json::{Lookup, remove, set};

/// `None` if the desired form already suits both.
pub fn form(object: &Object, live: Option<&Json>) -> Option<Json> {
    let desired = object.manifest();
    let mut body = desired.clone();
    match (object.id().kind.as_str(), live) {
        ("MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration", live) => {
            set(&mut body, &["webhooks"], webhooks(desired, live.unwrap_or(&Json::Null)));
        }
        ("Role" | "ClusterRole", Some(live)) if desired.get("aggregationRule").is_none() => {
            widen(&mut body, live, "rules")
        }
        ("RoleBinding" | "ClusterRoleBinding", Some(live)) if live.get("roleRef") == desired.get("roleRef") => {
            widen(&mut body, live, "subjects");
        }
        ("Service", Some(live)) if desired.at(&["spec", "selector"]).is_object() => {
            let old = live.at(&["spec", "selector"]);
            let common = desired.entries(&["spec", "selector"]).filter(|(key, value)| old.get(key) == Some(value));
            let common: serde_json::Map<_, _> = common.map(|(key, value)| (key.clone(), value.clone())).collect();
            set(&mut body, &["spec", "selector"], if common.is_empty() { old.clone() } else { common.into() });
        }
        _ => return None,
    }
    (body != *desired).then_some(body)
}

fn widen(body: &mut Json, live: &Json, list: &str) {
    let mut all: Vec<_> = body.items(&[list]).cloned().collect();
    let dropped: Vec<_> = live.items(&[list]).filter(|old| !all.iter().any(|new| allows(new, old))).cloned().collect();
    if !dropped.is_empty() {
        all.extend(dropped);
        set(body, &[list], all);
    }
}

/// Whether the new subject is the same as the old, or the new rule grants all that the old rule did.
fn allows(new: &Json, old: &Json) -> bool {
    if new.get("verbs").is_none() {
        return fields::contains(old, new);
    }
    let has_all = |list: &&str| old.items(&[list]).all(|item| new.items(&[list]).any(|other| other == item));
    ["apiGroups", "resources", "verbs", "nonResourceURLs"].iter().all(has_all)
        && new.get("resourceNames") == old.get("resourceNames")
}

/// The old webhooks stay. A new webhook fails open, since the old pods may not serve it.
fn webhooks(desired: &Json, live: &Json) -> Vec<Json> {
    let named = |all: &Json, hook: &Json| all.items(&["webhooks"]).any(|other| other.get("name") == hook.get("name"));
    let new = desired.items(&["webhooks"]).map(|hook| {
        let mut hook = hook.clone();
        if !named(live, &hook) {
            set(&mut hook, &["failurePolicy"], "Ignore");
        }
        hook
    });
    let old = live.items(&["webhooks"]).filter(|hook| !named(desired, hook)).map(|hook| {
        let mut hook = hook.clone();
        remove(&mut hook, &["clientConfig", "caBundle"]);
        hook
    });
    new.chain(old).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn transitional(kind: &str, desired: Json, live: Option<Json>) -> Option<Json> {
        let mut body = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "n"}});
        json_patch::merge(&mut body, &desired);
        form(&Object::new(body).unwrap(), live.as_ref())
    }

    #[test]
    fn a_role_keeps_what_it_loses_and_needs_no_transition_to_gain() {
        let role = |resources| json!({"rules": [{"apiGroups": [""], "resources": resources, "verbs": ["get"]}]});
        assert_eq!(transitional("Role", role(json!(["a", "b"])), Some(role(json!(["a"])))), None);
        let narrowed = transitional("Role", role(json!(["a"])), Some(role(json!(["a", "b"])))).unwrap();
        assert_eq!(narrowed["rules"][1]["resources"], json!(["a", "b"]));
    }

    #[test]
    fn a_service_selects_old_and_new_pods() {
        let service = |selector| json!({"spec": {"selector": selector}});
        let both =
            transitional("Service", service(json!({"a": "1", "b": "2"})), Some(service(json!({"a": "1", "c": "3"}))));
        assert_eq!(both.unwrap()["spec"]["selector"], json!({"a": "1"}));
    }

    #[test]
    fn only_a_new_webhook_fails_open() {
        let hook = |name| json!({"name": name, "failurePolicy": "Fail"});
        let (desired, live) =
            (json!({"webhooks": [hook("kept"), hook("new")]}), json!({"webhooks": [hook("kept"), hook("old")]}));
        let expected = json!([hook("kept"), {"name": "new", "failurePolicy": "Ignore"}, hook("old")]);
        assert_eq!(transitional("MutatingWebhookConfiguration", desired, Some(live)).unwrap()["webhooks"], expected);
    }
}
