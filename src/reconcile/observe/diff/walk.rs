//! Walks a live object and a desired one side by side.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use super::field::{FieldChange, FieldPath, Step, Writer};
use super::holders::Holders;
use crate::cluster::{FIELD_MANAGER, Live, Object, fields};
use crate::kinds;
use crate::syntax::json::{Lookup, remove};

/// The differences between two values that are not whole objects, such as two configuration files.
pub fn values(live: &Json, desired: &Json) -> Vec<FieldChange> {
    let mut walk = Walk::default();
    walk.value(Some(live), Some(desired), &[], Ours::Whole);
    walk.found
}

/// The differences between an object that was read in full and its desired form, leaving out status and the metadata
/// that the API server keeps.
pub fn objects(live: &Live, desired: &Object) -> Vec<FieldChange> {
    unmasked(live.json(), desired, &Holders::of(live)).into_iter().map(|change| change.masked(&live.id)).collect()
}

/// As [`objects`], for a body that the caller has parsed, and with a Secret's values.
pub fn unmasked(mut body: Json, desired: &Object, holders: &Holders<'_>) -> Vec<FieldChange> {
    let mut desired_body = desired.to_json();
    kinds::normalise(&mut body);
    for identity in [&["apiVersion"][..], &["kind"], &["metadata", "name"], &["metadata", "namespace"], &["status"]] {
        remove(&mut body, identity);
        remove(&mut desired_body, identity);
    }
    if let Some(metadata) = body.get_mut("metadata").and_then(Json::as_object_mut) {
        let is_declared = |key: &str| !desired_body.at(&["metadata", key]).is_null();
        metadata.retain(|key, _| ["labels", "annotations"].contains(&key.as_str()) || is_declared(key));
    }
    let sets: Vec<_> = holders.all().map(|(_, set)| set).collect();
    let mut walk = Walk::default();
    walk.value(Some(&body), Some(&desired_body), &sets, Ours::Part(holders.ours()));
    for change in &mut walk.found {
        // Whoever holds a list or a map whole has removed what is missing from it, unless that holder is us.
        let is_shown = |writer: &Writer| change.live.is_some() || writer.manager != FIELD_MANAGER;
        change.writer = holders.writer(&change.path).filter(is_shown);
    }
    walk.found
}

/// What our entry of `managedFields` says of the place that the walk has reached.
#[derive(Clone, Copy)]
enum Ours<'a> {
    /// The part of our field set that is below this place.
    Part(&'a Json),
    /// The place is inside a list that we hold whole, or it is not declared.
    Whole,
    /// The place is inside a map for which our set has no children, after this many steps. A map that we hold whole
    /// looks the same as one whose fields have all been taken, so only its values can tell.
    Unsure(usize),
    /// Our set lacks the declared field that this many steps lead to.
    Lost(usize),
}

impl Ours<'_> {
    fn descend(self, step: &Step, depth: usize, is_declared: bool) -> Self {
        let Self::Part(set) = self else { return self };
        let is_field = matches!(step, Step::Field(_));
        match step.below(set) {
            Some(below) => Self::Part(below),
            None if depth > 0 && set.entries(&[]).next().is_none() => {
                if is_field {
                    Self::Unsure(depth)
                } else {
                    Self::Whole
                }
            }
            None if !is_declared => Self::Whole,
            // Every object has metadata, so that is never lost as a whole.
            None if depth == 0 && *step == Step::Field("metadata".to_owned()) => Self::Part(&Json::Null),
            None => Self::Lost(depth + usize::from(is_field)),
        }
    }
}

#[derive(Default)]
struct Walk {
    path: Vec<Step>,
    found: Vec<FieldChange>,
}

impl Walk {
    /// `sets` has every manager's field set below this place, from which the keys of lists are learnt.
    fn value(&mut self, live: Option<&Json>, desired: Option<&Json>, sets: &[&Json], ours: Ours<'_>) {
        let (live, desired) = (live.filter(|json| !json.is_null()), desired.filter(|json| !json.is_null()));
        if live == desired {
            return;
        }
        let both = || live.into_iter().chain(desired);
        let keys: BTreeSet<_> = both().flat_map(|json| json.entries(&[])).map(|(key, _)| key).collect();
        if both().all(Json::is_array) {
            self.list(live, desired, sets, ours);
        } else if both().all(Json::is_object) && !keys.is_empty() {
            for key in keys {
                let (live, desired) = (live.and_then(|json| json.get(key)), desired.and_then(|json| json.get(key)));
                self.step(Step::Field(key.clone()), live, desired, sets, ours);
            }
        } else if !(desired.is_none() && live == Some(&json!({})) && !self.is_at_selector()) {
            self.report(live, desired, ours);
        }
    }

    /// A typed client writes empty maps back, which mean nothing. But an empty selector selects everything.
    fn is_at_selector(&self) -> bool {
        matches!(self.path.last(), Some(Step::Field(name)) if name.ends_with("Selector"))
    }

    fn step(&mut self, step: Step, live: Option<&Json>, desired: Option<&Json>, sets: &[&Json], ours: Ours<'_>) {
        let sets: Vec<_> = sets.iter().filter_map(|set| step.below(set)).collect();
        let ours = ours.descend(&step, self.path.len(), desired.is_some());
        let is_whole_item = matches!(step, Step::Item(_)) && (live.is_none() || desired.is_none());
        self.path.push(step);
        if is_whole_item {
            self.report(live, desired, ours)
        } else {
            self.value(live, desired, &sets, ours)
        }
        self.path.pop();
    }

    fn list(&mut self, live: Option<&Json>, desired: Option<&Json>, sets: &[&Json], ours: Ours<'_>) {
        let items = |list: Option<&'_ Json>| list.map_or(0, |list| list.items(&[]).len());
        let (old, new) = (live.unwrap_or(&Json::Null), desired.unwrap_or(&Json::Null));
        let server_key = sets.iter().flat_map(|set| set.entries(&[])).find_map(|(step, _)| fields::item_key(step));
        let is_named = |list: &Json| {
            let names: BTreeSet<_> = list.items(&[]).filter_map(|item| item.get("name")?.as_str()).collect();
            names.len() == list.items(&[]).len()
        };
        if let Some(key) = &server_key {
            self.keyed_items(old, new, key, sets, ours);
        } else if is_named(old) && is_named(new) {
            self.keyed_items(old, new, &json!({"name": ""}), sets, ours);
            self.order(old, new, ours);
        } else if items(live) == items(desired) && old.items(&[]).chain(new.items(&[])).all(Json::is_object) {
            for (index, (live, desired)) in old.items(&[]).zip(new.items(&[])).enumerate() {
                self.step(Step::Index(index), Some(live), Some(desired), sets, ours);
            }
        } else {
            self.report(live, desired, ours);
        }
    }

    /// `sample` is any item's key, for the names of the key fields.
    fn keyed_items(&mut self, live: &Json, desired: &Json, sample: &Json, sets: &[&Json], ours: Ours<'_>) {
        let key_of = |item: &Json| match sample.as_object() {
            Some(names) => {
                Json::Object(names.keys().filter_map(|name| Some((name.clone(), item.get(name)?.clone()))).collect())
            }
            None => item.clone(),
        };
        let mut unmatched: Vec<_> = live.items(&[]).map(|item| (key_of(item), item)).collect();
        let declared: Vec<_> = desired.items(&[]).map(|item| (key_of(item), item)).collect();
        for (key, item) in &declared {
            // An item may leave out a key field that has a default, such as a port's protocol.
            let is_match = |live: &Json| {
                live == key || (fields::is_item(live, item) && declared.iter().all(|(other, _)| other != live))
            };
            match unmatched.iter().position(|(live, _)| is_match(live)).map(|position| unmatched.remove(position)) {
                Some((key, live)) => self.step(Step::Item(key), Some(live), Some(item), sets, ours),
                None => self.step(Step::Item(key.clone()), None, Some(item), sets, ours),
            }
        }
        for (key, item) in unmatched {
            self.step(Step::Item(key), Some(item), None, sets, ours);
        }
    }

    /// The order of a list that the API server holds whole may matter, as that of a queue's flavors does. Such a change
    /// has the items' names as its values.
    fn order(&mut self, live: &Json, desired: &Json, ours: Ours<'_>) {
        let common = |list: &Json, other: &Json| {
            let theirs: BTreeSet<_> = other.items(&[]).map(|item| item.text(&["name"])).collect();
            list.items(&[]).map(|item| item.text(&["name"])).filter(|name| theirs.contains(name)).collect::<Json>()
        };
        let (live, desired) = (common(live, desired), common(desired, live));
        if live != desired {
            self.report(Some(&live), Some(&desired), ours);
        }
    }

    fn report(&mut self, live: Option<&Json>, desired: Option<&Json>, ours: Ours<'_>) {
        let lost_at = match ours {
            Ours::Lost(depth) => Some(depth),
            Ours::Unsure(depth)
                if desired.is_some_and(|value| !fields::contains(live.unwrap_or(&Json::Null), value)) =>
            {
                Some(depth)
            }
            _ => None,
        };
        self.found.push(FieldChange {
            path: FieldPath(self.path.clone()),
            live: live.cloned(),
            desired: desired.cloned(),
            writer: None,
            lost: lost_at.map(|depth| FieldPath(self.path.iter().take(depth).cloned().collect())),
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each change as `path: live -> desired`, with its writer and the field that we have lost.
    fn changes(kind: &str, live: Json, desired: Json, ours: Json, theirs: Json) -> Vec<String> {
        let object = |mut body: Json, managed: Json| {
            json_patch::merge(
                &mut body,
                &json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "n", "managedFields": managed}}),
            );
            body
        };
        let managed = json!([
            {"manager": FIELD_MANAGER, "operation": "Apply", "fieldsV1": ours},
            {"manager": "kubectl", "operation": "Update", "time": "noon", "fieldsV1": theirs},
        ]);
        let found = objects(&Live::fake(&object(live, managed)), &Object::new(object(desired, Json::Null)).unwrap());
        let line = |change: FieldChange| {
            let writer =
                change.writer.map(|writer| format!(" by {} at {}", writer.manager, writer.time.unwrap_or_default()));
            let lost = change.lost.map(|lost| format!(", lost {lost}"));
            format!(
                "{}: {} -> {}{}{}",
                change.path,
                json!(change.live),
                json!(change.desired),
                writer.unwrap_or_default(),
                lost.unwrap_or_default()
            )
        };
        found.into_iter().map(line).collect()
    }

    #[test]
    fn names_each_field_with_its_values_and_writer() {
        let pod = |image: &str, port: Json| json!({"spec": {"containers": [{"name": "main", "image": image, "ports": [port]}]}});
        let in_container = |set: Json| json!({"f:spec": {"f:containers": {r#"k:{"name":"main"}"#: set}}});
        let ours = in_container(
            json!({"f:name": {}, "f:ports": {r#"k:{"containerPort":80,"protocol":"TCP"}"#: {"f:containerPort": {}}}}),
        );
        let (live, desired) =
            (pod("b", json!({"containerPort": 80, "protocol": "TCP"})), pod("a", json!({"containerPort": 80})));
        let expected = [
            r#"spec.containers[main].image: "b" -> "a" by kubectl at noon, lost spec.containers[main].image"#,
            r#"spec.containers[main].ports[80].protocol: "TCP" -> null"#,
        ];
        assert_eq!(changes("Pod", live, desired, ours, in_container(json!({"f:image": {}}))), expected);
    }

    #[test]
    fn looks_inside_what_the_server_holds_whole() {
        let (ours, theirs) = (json!({"f:spec": {"f:other": {}}}), json!({"f:spec": {"f:groups": {}}}));
        let cases = [
            (json!([{"n": 1, "limit": 0}]), json!([{"n": 1}]), "spec.groups[0].limit: 0 -> null by kubectl at noon"),
            (
                json!([{"name": "b"}, {"name": "a"}]),
                json!([{"name": "a"}, {"name": "b"}]),
                r#"spec.groups: ["b","a"] -> ["a","b"] by kubectl at noon"#,
            ),
            (json!([]), json!([{"name": "a"}]), r#"spec.groups[a]: null -> {"name":"a"} by kubectl at noon"#),
            (json!([1, 2]), json!([1]), "spec.groups: [1,2] -> [1] by kubectl at noon"),
            (Json::Null, json!({}), "spec.groups: null -> {} by kubectl at noon"),
        ];
        for (live, desired, expected) in cases {
            let found = changes(
                "Queue",
                json!({"spec": {"groups": live}}),
                json!({"spec": {"groups": desired}}),
                ours.clone(),
                theirs.clone(),
            );
            assert_eq!(found, [format!("{expected}, lost spec.groups")]);
        }
    }

    #[test]
    fn a_map_without_a_schema_that_lost_its_only_field_differs() {
        let found = changes(
            "Thing",
            json!({"spec": {"a": 2}}),
            json!({"spec": {"a": 1}}),
            json!({"f:spec": {}}),
            json!({"f:spec": {"f:a": {}}}),
        );
        assert_eq!(found, ["spec.a: 2 -> 1 by kubectl at noon, lost spec"]);
    }

    #[test]
    fn hides_a_secrets_values() {
        let found =
            changes("Secret", json!({"data": {"k": "b25l"}}), json!({"data": {"k": "dHdv"}}), json!({}), json!({}));
        assert_eq!(found, [r#"data.k: "(sensitive value)" -> "(sensitive value)", lost data"#]);
    }
}
