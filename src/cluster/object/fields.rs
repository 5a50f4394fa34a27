//! Field sets, the `fieldsV1` trees in which the API server records who wrote what. Pure.
//!
//! Whoever changes or removes a field takes it out of every other manager's set. So while our set still covers all
//! that we applied, nobody has changed any of it, and metadata alone proves that. Values are compared only where the
//! set has a hole, which leaves server defaults and rewritten quantities out of the question everywhere else.

use serde_json::{Map, Value as Json};

use crate::syntax::json::Lookup;

/// Whether a field set holds every field of a desired object, which proves that nobody else has changed any of them.
pub fn covers(set: &Json, desired: &Json) -> bool {
    // The fields that identify an object are in no field set.
    let holds_all = |set: &Json, fields: &Json, identity: &[&str]| {
        let mut fields = fields.entries(&[]).filter(|(name, _)| !identity.contains(&name.as_str()));
        fields.all(|(name, value)| holds(set.at(&[&format!("f:{name}")]), value))
    };
    holds_all(set, desired, &["apiVersion", "kind", "metadata"])
        && holds_all(set.at(&["f:metadata"]), desired.at(&["metadata"]), &["name", "namespace"])
}

fn holds(set: &Json, desired: &Json) -> bool {
    let Some(children) = set.as_object() else { return false };
    match desired {
        _ if children.is_empty() => true,
        Json::Object(fields) => fields.iter().all(|(name, value)| holds(set.at(&[&format!("f:{name}")]), value)),
        Json::Array(items) => items.iter().all(|item| {
            let held = children.iter().filter_map(|(step, set)| Some((item_key(step)?, set)));
            let held = held.filter(|(key, _)| is_item(key, item)).max_by_key(|(key, _)| contains(item, key));
            held.is_some_and(|(_, set)| holds(set, item))
        }),
        _ => true,
    }
}

/// The key fields of a list's item (`k:`), or the item itself (`v:`).
pub fn item_key(step: &str) -> Option<Json> {
    serde_json::from_str(step.strip_prefix("k:").or(step.strip_prefix("v:"))?).ok()
}

/// A key field that the item leaves out, such as a port's protocol, has been defaulted.
pub fn is_item(key: &Json, item: &Json) -> bool {
    match key.as_object() {
        Some(fields) => fields
            .iter()
            .all(|(name, value)| item.get(name).map_or(name != "protocol" || value == "TCP", |own| own == value)),
        None => key == item,
    }
}

/// What a server leaves out when it writes an object back.
fn is_zero(json: &Json) -> bool {
    match json {
        Json::Null | Json::Bool(false) => true,
        Json::String(text) => text.is_empty(),
        Json::Array(items) => items.is_empty(),
        Json::Object(entries) => entries.is_empty(),
        Json::Bool(true) | Json::Number(_) => false,
    }
}

/// Whether `whole` has all that `part` has, and perhaps defaults besides.
pub fn contains(whole: &Json, part: &Json) -> bool {
    match (whole, part) {
        (Json::Object(_), Json::Object(entries)) => {
            entries.iter().all(|(key, value)| contains(whole.at(&[key]), value))
        }
        (Json::Array(all), Json::Array(items)) => {
            all.len() == items.len() && all.iter().zip(items).all(|(whole, part)| contains(whole, part))
        }
        (Json::Null, _) => is_zero(part),
        _ => whole == part,
    }
}

pub fn unite(set: &mut Json, other: &Json) {
    if !set.is_object() {
        *set = Map::new().into();
    }
    if let Some(children) = set.as_object_mut() {
        other.entries(&[]).for_each(|(step, below)| unite(children.entry(step).or_insert(Json::Null), below));
    }
}

/// A parent that is left with no children goes too, since a bare `{}` would claim it whole.
pub fn subtract(set: &mut Json, part: &Json) {
    if let Some(children) = set.as_object_mut() {
        children.retain(|step, below| match part.get(step) {
            Some(gone) => {
                subtract(below, gone);
                !is_zero(below)
            }
            None => true,
        });
    }
}

/// The set without every step that `drop` picks, at any depth.
pub fn without(set: &Json, drop: &impl Fn(&str) -> bool) -> Json {
    let kept = set.entries(&[]).filter(|(step, _)| !drop(step)).filter_map(|(step, below)| {
        let rest = without(below, drop);
        (is_zero(below) || !is_zero(&rest)).then(|| (step.clone(), rest))
    });
    Json::Object(kept.collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(image: &str) -> Json {
        json!({"kind": "Pod", "metadata": {"name": "p"}, "spec": {
            "containers": [{"name": "main", "image": image, "args": ["-v"], "ports": [{"containerPort": 80}]}],
        }})
    }

    fn held(container: Json) -> Json {
        let mut fields = json!({".": {}, "f:name": {}, "f:ports": {
            r#"k:{"containerPort":80,"protocol":"TCP"}"#: {".": {}, "f:containerPort": {}},
        }});
        unite(&mut fields, &container);
        json!({"f:spec": {"f:containers": {r#"k:{"name":"main"}"#: fields}}})
    }

    #[test]
    fn a_field_set_without_holes_proves_an_object_unchanged() {
        assert!(covers(&held(json!({"f:image": {}, "f:args": {}})), &pod("a")));
        assert!(!covers(&held(json!({"f:args": {}})), &pod("a")));
    }

    #[test]
    fn subtracting_drops_a_parent_that_is_left_empty() {
        let mut set = json!({".": {}, "f:a": {"f:x": {}, "f:y": {}}, "f:b": {"f:z": {}}});
        subtract(&mut set, &json!({"f:a": {"f:y": {}}, "f:b": {"f:z": {}}}));
        assert_eq!(set, json!({".": {}, "f:a": {"f:x": {}}}));
    }

    #[test]
    fn a_port_without_a_protocol_is_the_tcp_one() {
        let is_match = |protocol| is_item(&json!({"port": 53, "protocol": protocol}), &json!({"port": 53}));
        assert!(is_match("TCP") && !is_match("UDP"));
    }
}
