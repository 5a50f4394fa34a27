//! Keeps out of generated files every value that is not known to be harmless, and puts it back for a write. Pure.
//!
//! A list of suspicious names always misses one, so a text is withheld unless some list allows it. Names and keys are
//! not values, and stay.

mod command_line;
pub mod harmless;

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::json::Lookup;

/// Stands for the value that each cluster has in its place. It is valid wherever free text is, and in a label too.
pub const WITHHELD: &str = "KEPT_FROM_CLUSTER";

/// Each as `` `TOKEN` in `env` ``.
pub type Places = BTreeSet<String>;

/// Whether a text is harmless, given the fields that lead to it. Lists have no step of their own.
pub type IsKnown<'a> = &'a dyn Fn(&[&str], &str) -> bool;

/// Puts [`WITHHELD`] in place of every other text. `is_known` is not asked about metadata, variables or command lines.
pub fn withhold(json: &mut Json, is_known: IsKnown) -> Places {
    let mut places = Places::new();
    hide(json, &[], "", is_known, &mut places);
    places
}

/// `item` is the `name` in the map that holds this value.
fn hide(json: &mut Json, fields: &[&str], item: &str, is_known: IsKnown, places: &mut Places) {
    match json {
        Json::Array(words) if is_command_line(fields) => {
            places.extend(command_line::withhold(words).iter().map(|name| within(name, fields)));
        }
        Json::Array(items) => items.iter_mut().for_each(|one| hide(one, fields, "", is_known, places)),
        Json::Object(entries) => {
            let item = entries.get("name").and_then(Json::as_str).unwrap_or_default().to_owned();
            for (key, value) in entries {
                hide(value, &[fields, &[key.as_str()]].concat(), &item, is_known, places);
            }
        }
        Json::String(text) => {
            let is_harmless = match fields {
                _ if harmless::is_switch(text) => true,
                [.., map, key] if map.ends_with("annotations") => harmless::annotation(key, text),
                [.., "labels", key] => harmless::label(key, text),
                [.., "env", "value"] => harmless::variable(item, text),
                _ => is_known(fields, text),
            };
            if !is_harmless {
                WITHHELD.clone_into(text);
                places.insert(place(fields, item));
            }
        }
        _ => {}
    }
}

/// Whether [`restore`] has anything to do.
pub fn is_in(json: &Json) -> bool {
    json.as_str().is_some_and(|text| text.contains(WITHHELD))
        || json.items(&[]).any(is_in)
        || json.entries(&[]).any(|(_, value)| is_in(value))
}

/// Gives each [`WITHHELD`] the value that `live` has there. The places where it has none are returned.
pub fn restore(json: &mut Json, live: &Json) -> Places {
    let mut missing = Places::new();
    fill(json, live, &[], "", &mut missing);
    missing
}

fn fill(json: &mut Json, live: &Json, fields: &[&str], item: &str, missing: &mut Places) {
    match json {
        Json::Array(words) if is_command_line(fields) => {
            missing.extend(command_line::restore(words, live).iter().map(|name| within(name, fields)));
        }
        Json::Array(items) => {
            let mut rest: Vec<_> = live.items(&[]).collect();
            for one in items {
                let same = rest.iter().position(|other| other["name"] == one["name"]);
                fill(one, same.map_or(&Json::Null, |position| rest.remove(position)), fields, "", missing);
            }
        }
        Json::Object(entries) => {
            let item = entries.get("name").and_then(Json::as_str).unwrap_or_default().to_owned();
            for (key, value) in entries {
                fill(value, &live[key], &[fields, &[key.as_str()]].concat(), &item, missing);
            }
        }
        Json::String(text) if text == WITHHELD => match live.as_str() {
            Some(value) => value.clone_into(text),
            None => drop(missing.insert(place(fields, item))),
        },
        _ => {}
    }
}

fn is_command_line(fields: &[&str]) -> bool {
    matches!(fields.last(), Some(&"args" | &"command"))
}

fn place(fields: &[&str], item: &str) -> String {
    match fields.split_last() {
        Some((&"value", parents)) if !item.is_empty() => within(&format!("`{item}`"), parents),
        Some((last, parents)) => within(&format!("`{last}`"), parents),
        None => String::new(),
    }
}

fn within(name: &str, parents: &[&str]) -> String {
    parents.last().map_or_else(|| name.to_owned(), |parent| format!("{name} in `{parent}`"))
}

#[cfg(test)]
mod tests;
