//! An object's earlier form, with the edits that other people have made since. Pure.
//!
//! `managedFields` tell whose a field is. One that differs from the earlier form and that only others hold is their edit.

use serde_json::{Map, Value as Json, json};

use crate::cluster::{fields, rollout};
use crate::marks::INSTANCE;
use crate::reconcile::ownership::HELM_RELEASE;
use crate::syntax::json::{Lookup, remove, set};

/// What to write to undo our changes to an object.
pub struct Undone {
    /// As [`content`] gives it.
    pub content: Json,
    /// The `managedFields` that say who holds each of its fields.
    pub writers: Vec<Json>,
}

/// `our_managers` are the field managers whose changes are undone.
pub fn undo(before: &Json, now: &Json, our_managers: &[&str]) -> Undone {
    let is_ours = |entry: &Json| our_managers.contains(&entry.text(&["manager"]));
    let theirs = |object: &Json| {
        let (mut ours, mut theirs) = (json!({}), json!({}));
        for entry in writers(object).filter(|entry| !is_status(entry)) {
            fields::unite(if is_ours(entry) { &mut ours } else { &mut theirs }, entry.at(&["fieldsV1"]));
        }
        fields::subtract(&mut theirs, &ours);
        theirs
    };
    let mut body = content(before);
    let edited = Json::Object(copy(&theirs(now), &content(now), &mut body));
    // A takeover removes the former owner's fields itself, and a repair of drift may remove any but these.
    if before.at(&["metadata", "labels", INSTANCE]).is_string()
        && before.at(&["metadata", "annotations", HELM_RELEASE]).is_null()
    {
        let held = theirs(before);
        let removable =
            json!({"f:metadata": held["f:metadata"], "f:spec": {"f:stopPolicy": held["f:spec"]["f:stopPolicy"]}});
        drop_removed(&removable, now, &mut body);
    }

    let mut entries: Vec<_> = writers(before).filter(|entry| !is_status(entry)).cloned().collect();
    entries.iter_mut().filter_map(|entry| entry.get_mut("fieldsV1")).for_each(|set| fields::subtract(set, &edited));
    for entry in writers(now).filter(|entry| is_status(entry) || !is_ours(entry)) {
        match entries.iter_mut().find(|earlier| identity(earlier) == identity(entry)) {
            Some(earlier) => {
                let mut held = entry.at(&["fieldsV1"]).clone();
                fields::unite(&mut held, earlier.at(&["fieldsV1"]));
                *earlier = entry.clone();
                set(earlier, &["fieldsV1"], held);
            }
            None => entries.push(entry.clone()),
        }
    }
    entries.retain(|entry| entry.entries(&["fieldsV1"]).next().is_some());
    Undone { content: content(&body), writers: entries }
}

impl Undone {
    /// Whether an object's `managedFields` are these already, whatever their order and times.
    pub fn has_writers_of(&self, object: &Json) -> bool {
        let is_same = |a: &Json, b: &Json| identity(a) == identity(b) && a.get("fieldsV1") == b.get("fieldsV1");
        let (mut wanted, mut found) = (self.writers.iter(), writers(object));
        wanted.all(|entry| is_status(entry) || writers(object).any(|other| is_same(entry, other)))
            && found.all(|entry| is_status(entry) || self.writers.iter().any(|other| is_same(entry, other)))
    }
}

/// An object without what the API server and the object's controller keep track of.
pub fn content(object: &Json) -> Json {
    let mut body = object.clone();
    remove(&mut body, &["status"]);
    for key in ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"] {
        remove(&mut body, &["metadata", key]);
    }
    remove(&mut body, &["metadata", "annotations", rollout::REVISION]);
    for key in ["labels", "annotations", "finalizers"] {
        if [json!({}), json!([])].contains(body.at(&["metadata", key])) {
            remove(&mut body, &["metadata", key]);
        }
    }
    body
}

fn writers(object: &Json) -> impl Iterator<Item = &Json> {
    object.items(&["metadata", "managedFields"])
}

fn is_status(entry: &Json) -> bool {
    entry.text(&["subresource"]) == "status"
}

fn identity(entry: &Json) -> [&str; 4] {
    ["manager", "operation", "subresource", "apiVersion"].map(|key| entry.text(&[key]))
}

/// Where in a list the item is that a step of a field set names.
fn position(list: &Json, step: &str) -> Option<usize> {
    let key = fields::item_key(step)?;
    list.items(&[]).position(|item| fields::is_item(&key, item))
}

fn child<'a>(parent: &'a Json, step: &str) -> Option<&'a Json> {
    match step.strip_prefix("f:") {
        Some(name) => parent.get(name),
        None => parent.get(position(parent, step)?),
    }
}

/// Sets or removes what a step names.
fn put(parent: &mut Json, step: &str, value: Option<Json>) {
    match (step.strip_prefix("f:"), value) {
        (Some(name), Some(value)) => set(parent, &[name], value),
        (Some(name), None) => drop(remove(parent, &[name])),
        (None, value) => {
            let mut items: Vec<_> = parent.items(&[]).cloned().collect();
            let place = position(parent, step).map_or(items.len()..items.len(), |at| at..at + 1);
            items.splice(place, value);
            *parent = items.into();
        }
    }
}

/// Copies the fields of a field set from `source` to `target`, and gives the set of those that differed. A field in a
/// list item that `target` lacks is left out, unless the item itself is in the set.
fn copy(set: &Json, source: &Json, target: &mut Json) -> Map<String, Json> {
    let mut differed = Map::new();
    for (step, below) in set.entries(&[]) {
        let Some(value) = child(source, step) else { continue };
        let old = child(target, step);
        let is_new_item = old.is_none() && !step.starts_with("f:");
        if *below == json!({}) || (is_new_item && below.get(".").is_some()) {
            if old != Some(value) {
                put(target, step, Some(value.clone()));
                differed.insert(step.clone(), below.clone());
            }
        } else if !is_new_item {
            let mut inner = old.cloned().unwrap_or_default();
            let deeper = copy(below, value, &mut inner);
            if !deeper.is_empty() {
                put(target, step, Some(inner));
                differed.insert(step.clone(), deeper.into());
            }
        }
    }
    differed
}

/// Removes from `target` the fields of a field set that `source` lacks.
fn drop_removed(set: &Json, source: &Json, target: &mut Json) {
    for (step, below) in set.entries(&[]).filter(|(_, below)| below.is_object()) {
        let Some(mut inner) = child(target, step).cloned() else { continue };
        let value = child(source, step);
        drop_removed(below, value.unwrap_or(&Json::Null), &mut inner);
        let is_item = !step.starts_with("f:");
        put(target, step, (value.is_some() || (*below != json!({}) && !is_item)).then_some(inner));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAIN: &str = r#"k:{"name":"main"}"#;
    const SIDE: &str = r#"k:{"name":"side"}"#;

    /// An object of ours, from its annotations, its containers, and the containers' fields that we and they hold.
    fn object(annotations: Json, containers: Json, ours: Json, theirs: Json) -> Json {
        let held: Map<_, _> = annotations.entries(&[]).map(|(key, _)| (format!("f:{key}"), json!({}))).collect();
        let entries = json!([
            {"manager": "us", "operation": "Apply", "fieldsV1": {"f:spec": {"f:containers": ours}}},
            {"manager": "them", "operation": "Update", "fieldsV1": {"f:metadata": {"f:annotations": held}, "f:spec": {"f:containers": theirs}}},
        ]);
        let metadata = json!({"labels": {INSTANCE: "i"}, "annotations": annotations, "managedFields": entries});
        json!({"metadata": metadata, "spec": {"containers": containers}})
    }

    #[test]
    fn undoes_our_change_and_keeps_other_peoples() {
        let all = || json!({MAIN: {".": {}, "f:name": {}, "f:image": {}, "f:tty": {}}});
        let main = |image: &str, tty: bool| json!({"name": "main", "image": image, "tty": tty});
        let side = json!({"name": "side", "image": "theirs"});
        let other = || json!({r#"k:{"name":"other"}"#: {"f:x": {}}});
        let before = object(json!({"kept": "1", "gone": "1"}), json!([main("good", false)]), all(), other());
        let now = object(
            json!({"kept": "2", "new": "1"}),
            json!([main("bad", true), side]),
            json!({MAIN: {".": {}, "f:name": {}, "f:image": {}}}),
            json!({MAIN: {"f:tty": {}}, SIDE: {".": {}, "f:name": {}, "f:image": {}}}),
        );
        let undone = undo(&before, &now, &["us"]);
        assert_eq!(undone.content["metadata"]["annotations"], json!({"kept": "2", "new": "1"}));
        assert_eq!(undone.content["spec"]["containers"], json!([main("good", true), side]));
        let ours = &undone.writers[0]["fieldsV1"]["f:spec"]["f:containers"][MAIN];
        assert_eq!(*ours, json!({".": {}, "f:name": {}, "f:image": {}}), "their edit still shows as drift");

        let untouched = undo(&before, &before, &["us"]);
        assert!(untouched.content == content(&before) && untouched.has_writers_of(&before));
    }

    #[test]
    fn an_edit_inside_an_item_that_we_added_goes_with_the_item() {
        let (main, ours) = (json!({"name": "main"}), json!({MAIN: {".": {}}, SIDE: {".": {}}}));
        let before = object(json!({"a": "1"}), json!([main]), json!({MAIN: {".": {}}}), json!({}));
        let now =
            object(json!({"a": "1"}), json!([main, {"name": "side", "ca": "x"}]), ours, json!({SIDE: {"f:ca": {}}}));
        assert_eq!(undo(&before, &now, &["us"]).content["spec"]["containers"], json!([main]));
    }

    #[test]
    fn a_hand_edit_that_we_overwrote_comes_back() {
        let image = || json!({MAIN: {"f:image": {}}});
        let pod = |image: &str| json!([{"name": "main", "image": image}]);
        let before = object(json!({"a": "1"}), pod("hotfix"), json!({MAIN: {"f:name": {}}}), image());
        let now = object(json!({"a": "1"}), pod("bad"), image(), json!({}));
        let undone = undo(&before, &now, &["us"]);
        assert!(undone.content == content(&before) && undone.has_writers_of(&before));
    }
}
