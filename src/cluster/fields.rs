//! Field sets, the `fieldsV1` trees in which the API server records who wrote what. Pure.
//!
//! Whoever changes or removes a field takes it out of every other manager's set. So while our set still covers all
//! that we applied, nobody has changed any of it, and metadata alone proves that. Values are compared only where the
//! set has a hole, which leaves server defaults and rewritten quantities out of the question everywhere else.

use serde_json::{Map, Value as Json};

use crate::syntax::json::Lookup;

/// These name an object, and are in no field set.
const IDENTITY: [&str; 4] = ["apiVersion", "kind", "metadata.name", "metadata.namespace"];

/// The first place where an object may not be as `wanted`, given our field set on it. Without the `live` object,
/// that is the first hole in the set.
pub fn first_difference(wanted: &Json, set: &Json, live: Option<&Json>) -> Option<String> {
    fields_differ(wanted, set, live, "")
}

fn fields_differ(wanted: &Json, set: &Json, live: Option<&Json>, path: &str) -> Option<String> {
    wanted.entries(&[]).find_map(|(key, value)| {
        let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
        let (set, live) = (set.at(&[&format!("f:{key}")]), live.map(|live| live.at(&[key])));
        match path.as_str() {
            path if IDENTITY.contains(&path) => None,
            "metadata" => fields_differ(value, set, live, &path),
            _ => differs(value, set, live, path),
        }
    })
}

fn differs(wanted: &Json, set: &Json, live: Option<&Json>, path: String) -> Option<String> {
    let Some(children) = set.as_object() else {
        let same = live.is_some_and(|live| equal(wanted, live) && !(wanted.is_object() && live.is_null()));
        return (!same).then_some(path);
    };
    match wanted {
        // A map without a schema that has lost all its fields looks like one that is held whole.
        Json::Object(_) if children.is_empty() => live.is_some_and(|live| !contains(live, wanted)).then_some(path),
        Json::Object(_) => fields_differ(wanted, set, live, &path),
        Json::Array(items) if !children.is_empty() => items.iter().find_map(|item| {
            let held = children.iter().filter_map(|(step, set)| Some((item_key(step)?, set)));
            let held = held.filter(|(key, _)| is_item(key, item)).max_by_key(|(key, _)| contains(item, key));
            let Some((key, set)) = held else {
                let present = live.is_some_and(|live| live.items(&[]).any(|other| equal(item, other)));
                return (!present).then(|| path.clone());
            };
            let live = live.map(|live| live.items(&[]).find(|other| is_item(&key, other)).unwrap_or(&Json::Null));
            let name = key.entries(&[]).next().map(|(_, value)| value.to_string()).unwrap_or_default();
            differs(item, set, live, format!("{path}[{}]", name.trim_matches('"')))
        }),
        _ => None,
    }
}

/// The key fields of a list's item (`k:`), or the item itself (`v:`).
fn item_key(step: &str) -> Option<Json> {
    serde_json::from_str(step.strip_prefix("k:").or(step.strip_prefix("v:"))?).ok()
}

/// A key field that the item leaves out, such as a port's protocol, has been defaulted.
fn is_item(key: &Json, item: &Json) -> bool {
    match key.as_object() {
        Some(fields) => fields.iter().all(|(name, value)| item.get(name).is_none_or(|own| own == value)),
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

fn equal(wanted: &Json, live: &Json) -> bool {
    match (wanted, live) {
        (Json::Object(ours), Json::Object(theirs)) => {
            ours.iter().all(|(key, value)| equal(value, live.at(&[key])))
                && theirs.keys().all(|key| ours.contains_key(key))
        }
        (Json::Array(ours), Json::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(ours, theirs)| equal(ours, theirs))
        }
        (Json::Array(ours), Json::Null) => ours.is_empty(),
        _ => wanted == live,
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

/// The part of a field set that `wanted` does not have. Empty values that a typed client wrote back are passed over,
/// but not an empty selector, which selects everything.
pub fn beyond(set: &Json, wanted: &Json, live: &Json) -> Map<String, Json> {
    let mut extra = Map::new();
    for (step, below) in set.entries(&[]) {
        let (wanted, live) = match (step.strip_prefix("f:"), item_key(step)) {
            (Some(field), _) => (wanted.get(field), live.get(field)),
            (None, Some(key)) => {
                (wanted.items(&[]).find(|item| is_item(&key, item)), live.items(&[]).find(|item| is_item(&key, item)))
            }
            (None, None) => continue,
        };
        let is_filler = live.is_some_and(|live| {
            (live.is_null() || live.is_object() || live.is_array()) && is_zero(live) && !step.ends_with("Selector")
        });
        match wanted {
            Some(wanted) => {
                let deeper = beyond(below, wanted, live.unwrap_or(&Json::Null));
                extra.extend((!deeper.is_empty()).then(|| (step.clone(), deeper.into())));
            }
            None if is_filler => {}
            None => extra.extend([(step.clone(), below.clone())]),
        }
    }
    extra
}

/// The name of a set's first field, as in `preemption.withinClusterQueue`.
pub fn first_path(set: &Json) -> String {
    let first = |set: &Json| {
        set.entries(&[]).find_map(|(step, below)| Some((step.strip_prefix("f:")?.to_owned(), below.clone())))
    };
    let steps = std::iter::successors(first(set), |(_, below)| first(below));
    steps.map(|(name, _)| name).collect::<Vec<_>>().join(".")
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
    fn a_whole_field_set_proves_an_object_unchanged_without_its_body() {
        assert_eq!(first_difference(&pod("a"), &held(json!({"f:image": {}, "f:args": {}})), None), None);
    }

    #[test]
    fn a_hole_is_settled_by_value() {
        let (set, image) = (held(json!({"f:args": {}})), Some("spec.containers[main].image".to_owned()));
        assert_eq!(first_difference(&pod("a"), &set, None), image);
        assert_eq!(first_difference(&pod("a"), &set, Some(&pod("b"))), image);
        assert_eq!(first_difference(&pod("a"), &set, Some(&pod("a"))), None);
    }

    #[test]
    fn a_field_added_inside_a_list_that_is_held_whole_differs() {
        let queue = |quota: Json| json!({"spec": {"groups": [quota], "other": 1}});
        let set = json!({"f:spec": {"f:other": {}}});
        let found = first_difference(&queue(json!({"n": 1})), &set, Some(&queue(json!({"n": 1, "limit": 0}))));
        assert_eq!(found.as_deref(), Some("spec.groups"));
    }

    #[test]
    fn a_removed_empty_selector_differs() {
        let (wanted, set) = (json!({"spec": {"selector": {}, "a": 1}}), json!({"f:spec": {"f:a": {}}}));
        assert!(first_difference(&wanted, &set, Some(&json!({"spec": {"a": 1}}))).is_some());
    }

    #[test]
    fn a_map_without_a_schema_that_lost_its_only_field_differs() {
        let found =
            first_difference(&json!({"spec": {"a": 1}}), &json!({"f:spec": {}}), Some(&json!({"spec": {"a": 2}})));
        assert_eq!(found.as_deref(), Some("spec"));
    }

    #[test]
    fn added_fields_are_found_and_fillers_are_not() {
        let set = json!({".": {}, "f:a": {"f:x": {}, "f:y": {}}, "f:filler": {}, "f:podSelector": {}});
        let live = json!({"a": {"x": 1, "y": 2}, "filler": {}, "podSelector": {}});
        let extra = Json::Object(beyond(&set, &json!({"a": {"x": 1}}), &live));
        assert_eq!(extra, json!({"f:a": {"f:y": {}}, "f:podSelector": {}}));
        assert_eq!(first_path(&extra), "a.y");

        let mut rest = set;
        subtract(&mut rest, &extra);
        assert_eq!(rest, json!({".": {}, "f:a": {"f:x": {}}, "f:filler": {}}));
    }
}
