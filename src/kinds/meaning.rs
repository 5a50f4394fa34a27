//! When two values mean the same: a default stands for no value, a set has no order, and a quantity has many spellings.

use serde_json::{Value as Json, json};

use crate::syntax::json::Lookup;
use crate::syntax::quantity::{self, Quantity};

/// In place of a default's value: the API server or an injector picks one, and an apply without the field keeps it.
pub(super) const CHOSEN: &str = "";

/// The lists whose order has no effect, by the last fields of their paths.
const SETS: [&str; 31] = [
    "accessModes",
    "admissionChecks",
    "apiGroups",
    "apiVersions",
    "capabilities.add",
    "capabilities.drop",
    "clusterRoleSelectors",
    "coveredResources",
    "excludeResourcePrefixes",
    "flavors.resources",
    "imagePullSecrets",
    "integrations.externalFrameworks",
    "integrations.frameworks",
    "integrations.labelKeysToCopy",
    "managedResources",
    "matchExpressions",
    "matchExpressions.values",
    "nodeSelectorTerms",
    "nodeTaints",
    "nonResourceURLs",
    "onFlavors",
    "operations",
    "policyTypes",
    "resourceGroups",
    "resourceNames",
    "resourceRules",
    "resourceRules.resources",
    "rules.resources",
    "tolerations",
    "verbs",
    "webhooks.rules",
];

/// A kind's defaults: the last fields of a path, joined by dots, and the value there as JSON.
#[derive(Clone, Copy)]
pub struct Defaults(pub(super) &'static [(&'static str, &'static str)]);

impl Defaults {
    pub const NONE: Self = Self(&[]);

    /// Whether the API server may have filled in this value at the end of these fields.
    pub fn has(self, fields: &[&str], value: &Json) -> bool {
        self.at(fields).any(|default| default == CHOSEN || spells(default, fields, value))
    }

    fn at(self, fields: &[&str]) -> impl Iterator<Item = &'static str> {
        let is_free_text =
            fields.iter().rev().nth(1).is_some_and(|map| ["data", "labels", "annotations"].contains(map));
        self.0.iter().filter(move |(ending, _)| !is_free_text && ends_with(fields, ending)).map(|(_, default)| *default)
    }

    /// Whether the field keeps its live value when the desired object leaves it out.
    pub fn is_chosen(self, fields: &[&str]) -> bool {
        self.at(fields).any(|default| default == CHOSEN)
    }

    /// The value without its defaults and its empty lists. Items keep their positions.
    pub fn taken_from(self, json: &Json) -> Json {
        self.taken_below(&[], json)
    }

    fn taken_below(self, fields: &[&str], json: &Json) -> Json {
        match json {
            Json::Array(items) => items.iter().map(|item| self.taken_below(fields, item)).collect(),
            Json::Object(entries) => {
                let kept = entries.iter().filter_map(|(key, value)| {
                    let fields = [fields, &[key]].concat();
                    let value = self.taken_below(&fields, value);
                    let is_default = match by_siblings(&fields, json) {
                        Some(default) => value == default,
                        None => self.at(&fields).any(|default| spells(default, &fields, &value)),
                    };
                    (!is_default && !value.is_null() && value != json!([])).then(|| (key.clone(), value))
                });
                Json::Object(kept.collect())
            }
            _ => json.clone(),
        }
    }
}

/// The defaults that depend on another field of the same map.
fn by_siblings(fields: &[&str], map: &Json) -> Option<Json> {
    match fields {
        [.., "containers" | "initContainers", "imagePullPolicy"] => {
            let name = map.text(&["image"]).rsplit('/').next().unwrap_or_default();
            Some(if name.ends_with(":latest") || !name.contains(':') { "Always" } else { "IfNotPresent" }.into())
        }
        ["spec", "ports", "targetPort"] => map.get("port").cloned(),
        _ => None,
    }
}

fn spells(default: &str, fields: &[&str], value: &Json) -> bool {
    serde_json::from_str(default).is_ok_and(|default| mean_the_same(fields, &default, value))
}

fn ends_with(fields: &[&str], ending: &str) -> bool {
    let mut fields = fields.iter().rev();
    ending.rsplit('.').all(|name| fields.next() == Some(&name))
}

/// Whether two values at the end of these fields differ at most in the order of sets and the spelling of quantities.
pub fn mean_the_same(fields: &[&str], one: &Json, other: &Json) -> bool {
    let is_same = |one: &Json, other: &Json| mean_the_same(fields, one, other);
    match (one, other) {
        _ if one == other => true,
        (Json::Object(these), Json::Object(those)) => {
            these.len() == those.len()
                && these.iter().all(|(key, value)| {
                    those.get(key).is_some_and(|that| mean_the_same(&[fields, &[key]].concat(), value, that))
                })
        }
        // A role's rules and a binding's subjects are sets, unlike the lists of those names in other kinds' specs.
        (Json::Array(these), Json::Array(those))
            if matches!(fields, ["rules" | "subjects"]) || SETS.iter().any(|ending| ends_with(fields, ending)) =>
        {
            let covers = |all: &[Json], part: &[Json]| part.iter().all(|item| all.iter().any(|own| is_same(own, item)));
            covers(these, those) && covers(those, these)
        }
        (Json::Array(these), Json::Array(those)) => {
            these.len() == those.len() && these.iter().zip(those).all(|(one, other)| is_same(one, other))
        }
        _ => {
            let of_kueue = matches!(
                fields,
                [.., "nominalQuota" | "borrowingLimit" | "lendingLimit"] | [.., "fairSharing", "weight"]
            );
            (of_kueue || quantity::is_held_by(fields))
                && matches!([one, other].map(Quantity::from_json), [Ok(one), Ok(other)] if one == other)
        }
    }
}
