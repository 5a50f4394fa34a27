//! Reading JSON that may have any shape. What is not there reads as null, empty text or an empty list.

use serde_json::{Map, Value as Json};

pub trait Lookup {
    fn at(&self, path: &[&str]) -> &Json;

    fn text(&self, path: &[&str]) -> &str {
        self.at(path).as_str().unwrap_or_default()
    }

    fn items<'a>(&'a self, path: &[&str]) -> std::slice::Iter<'a, Json> {
        self.at(path).as_array().map(|items| items.iter()).unwrap_or_default()
    }

    fn texts<'a>(&'a self, path: &[&str]) -> impl Iterator<Item = &'a str> + use<'a, Self> {
        self.items(path).filter_map(Json::as_str)
    }

    fn entries<'a>(&'a self, path: &[&str]) -> std::iter::Flatten<std::option::IntoIter<&'a Map<String, Json>>> {
        self.at(path).as_object().into_iter().flatten()
    }

    /// An entry of `status.conditions`.
    fn condition(&self, kind: &str) -> Option<&Json> {
        self.items(&["status", "conditions"]).find(|condition| condition.text(&["type"]) == kind)
    }

    fn holds(&self, condition: &str) -> bool {
        self.condition(condition).is_some_and(|condition| condition.text(&["status"]) == "True")
    }
}

impl Lookup for Json {
    fn at(&self, path: &[&str]) -> &Json {
        path.iter().try_fold(self, |json, key| json.get(key)).unwrap_or(&Json::Null)
    }
}

/// Sets a value, making the maps on the way to it.
pub fn set(json: &mut Json, path: &[&str], value: impl Into<Json>) {
    let Some((key, rest)) = path.split_first() else { return *json = value.into() };
    if !json.is_object() {
        *json = Map::new().into();
    }
    if let Some(entries) = json.as_object_mut() {
        set(entries.entry(*key).or_insert(Json::Null), rest, value);
    }
}

/// The items of the list at a path, to change them.
pub fn items_mut<'a>(json: &'a mut Json, path: &[&str]) -> std::slice::IterMut<'a, Json> {
    let list = path.iter().try_fold(json, |json, key| json.get_mut(key)).and_then(Json::as_array_mut);
    list.map(|items| items.iter_mut()).unwrap_or_default()
}

/// Takes a value out.
pub fn remove(json: &mut Json, path: &[&str]) -> Option<Json> {
    let (last, parents) = path.split_last()?;
    parents.iter().try_fold(json, |json, key| json.get_mut(key))?.as_object_mut()?.remove(*last)
}

/// Removes every entry whose value is null, at any depth.
pub fn drop_nulls(json: &mut Json) {
    match json {
        Json::Object(entries) => {
            entries.retain(|_, value| !value.is_null());
            entries.values_mut().for_each(drop_nulls);
        }
        Json::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// The merge patch from one value to another, if they differ.
pub fn difference(from: &Json, to: &Json) -> Option<Json> {
    let (Json::Object(old), Json::Object(new)) = (from, to) else { return (from != to).then(|| to.clone()) };
    let changed = old.keys().chain(new.keys()).filter_map(|key| Some((key.clone(), difference(&from[key], &to[key])?)));
    (from != to).then(|| Json::Object(changed.collect()))
}
