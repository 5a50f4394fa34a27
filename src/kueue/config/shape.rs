//! Keys and types: what Go's strict decoder refuses, and which spellings it reads as one value.

use serde_json::Value as Json;

use super::finding::{ConfigFindings, ConfigVerdict};
use super::tables::fields::{Field, Type};
use super::{Api, Target};
use crate::kueue::node::Node;
use crate::syntax::quantity::Quantity;
use crate::syntax::{duration, suggest};

/// Checks one layer, in which a null deletes. Without an API version, the keys of any will do.
pub fn check(layer: &Json, target: &Target, api: Option<Api>) -> ConfigFindings {
    let mut decoder = Decoder { target, api, found: ConfigFindings::default() };
    decoder.value(&Node::root(layer), target.fields());
    decoder.found
}

struct Decoder<'a> {
    target: &'a Target,
    api: Option<Api>,
    found: ConfigFindings,
}

impl Decoder<'_> {
    fn value(&mut self, node: &Node, expected: Type) {
        match (expected, node.value) {
            (_, Json::Null) | (Type::Bool, Json::Bool(_)) | (Type::Text, Json::String(_)) => {}
            (Type::Float64, Json::Number(_)) => {}
            (Type::Float32, Json::Number(number)) if number.as_f64().is_some_and(|wide| (wide as f32).is_finite()) => {}
            (Type::Int64 | Type::Nanoseconds, Json::Number(number)) if number.is_i64() => {}
            (Type::Int32, Json::Number(number)) if number.as_i64().is_some_and(|wide| i32::try_from(wide).is_ok()) => {}
            (Type::Duration, Json::String(_)) => self.found.format(node, |text| duration::nanoseconds(text).map(drop)),
            (Type::Quantity, Json::String(_) | Json::Number(_)) => {
                if let Err(cause) = quantity(node.value) {
                    self.found.fatal(node, cause);
                }
            }
            (Type::List(item) | Type::Set(item), Json::Array(_)) => {
                node.items().for_each(|node| self.value(&node, *item))
            }
            (Type::Map(entry), Json::Object(_)) => node.entries().for_each(|(_, node)| self.value(&node, *entry)),
            (Type::Struct(fields), Json::Object(_)) => {
                node.entries().for_each(|(key, node)| self.key(key, &node, fields))
            }
            _ => self.found.fatal(node, mistyped(node, expected)),
        }
    }

    fn has(&self, field: &Field) -> bool {
        field.since <= self.target.minor() && field.only.zip(self.api).is_none_or(|(only, api)| only == api)
    }

    fn key(&mut self, key: &str, node: &Node, fields: &[Field]) {
        let advice = match fields.iter().find(|field| field.name == key) {
            Some(field) if self.has(field) => return self.value(node, field.value),
            _ if self.found.is_full(ConfigVerdict::Unknown) => return,
            Some(field) if field.since > self.target.minor() => {
                format!(" It arrived in 0.{}. Remove it, or raise `version`.", field.since)
            }
            Some(Field { only: Some(only), .. }) => other_api(node, *only),
            _ => {
                let names = || fields.iter().filter(|field| self.has(field)).map(|field| field.name);
                match (suggest::nearest(key, names()), home_of(key, self.target.fields())) {
                    (None, Some(home)) => format!(" Did you mean `{home}`? Check the indentation."),
                    _ => Some(suggest::hint(key, names()))
                        .filter(|hint| !hint.is_empty())
                        .unwrap_or(" Remove it.".into()),
                }
            }
        };
        self.found.add(ConfigVerdict::Unknown, node, format!("{} has no such key.{advice}", self.target));
    }
}

fn other_api(node: &Node, only: Api) -> String {
    let fix = match node.place.to_string().as_str() {
        "waitForPodsReady.enable" => format!(
            "In v1beta2 the block alone turns the feature on. Remove the block and set the attribute \
             `wait_for_pods_ready = {{ enabled = {} }}`, which means the same on every version.",
            *node.value != false
        ),
        "fairSharing.enable" => {
            "In v1beta2 the block alone turns fair sharing on. Remove `enable`, or the whole block to turn it off."
                .into()
        }
        "integrations.podOptions" => "Use `managedJobsNamespaceSelector`.".into(),
        _ => "Remove it, or change `apiVersion`.".into(),
    };
    format!(" Only a {only} file has it. {fix}")
}

/// The one place where a key belongs, if there is just one.
fn home_of(key: &str, root: Type) -> Option<String> {
    fn homes(key: &str, within: Type) -> Vec<String> {
        let Type::Struct(fields) = within else { return Vec::new() };
        let under = |field: &Field| {
            let deeper = homes(key, field.value).into_iter().map(|home| format!("{}.{home}", field.name));
            deeper.chain((field.name == key).then(|| key.to_owned())).collect::<Vec<_>>()
        };
        fields.iter().flat_map(under).collect()
    }
    <[String; 1]>::try_from(homes(key, root)).ok().map(|[home]| home)
}

/// Names the kind of value and not the value, which may be a credential plugin's secret.
fn mistyped(node: &Node, expected: Type) -> String {
    let found = match node.value {
        Json::Null | Json::Object(_) => "a map",
        Json::Array(_) => "a list",
        Json::Bool(_) => "a boolean",
        Json::Number(_) => "this number",
        Json::String(_) => "a string",
    };
    let wanted = match expected {
        Type::Bool => "true or false, without quotes".to_owned(),
        Type::Text => "a string, in quotes if it looks like a number or like `yes`".to_owned(),
        Type::Int32 => "a whole number of 32 bits, without quotes".to_owned(),
        Type::Int64 => "a whole number, without quotes".to_owned(),
        Type::Float32 | Type::Float64 => "a number, without quotes".to_owned(),
        Type::Duration => "a duration with its unit, as in `30s` or `1h30m`".to_owned(),
        Type::Nanoseconds => match node.nanoseconds() {
            0 => "a whole number of nanoseconds".to_owned(),
            nanoseconds => format!("a whole number of nanoseconds: {nanoseconds}"),
        },
        Type::Quantity => "a quantity, as in `2` or `5Gi`".to_owned(),
        Type::List(_) | Type::Set(_) => "a list".to_owned(),
        Type::Map(_) | Type::Struct(_) => "a map of keys to values".to_owned(),
    };
    format!("It cannot be {found}. Write {wanted}.")
}

fn quantity(value: &Json) -> Result<Quantity, String> {
    let parsed = value.as_str().map_or_else(|| Quantity::from_json(value), |text| text.trim().parse());
    parsed.map_err(|cause| cause.to_string())
}

/// One spelling for each meaning. What does not fit its type is left as it is.
pub fn canonical(value: Json, expected: Type) -> Json {
    match (expected, value) {
        (Type::Duration, Json::String(text)) => duration::nanoseconds(&text).map_or(text, duration::text).into(),
        (Type::Quantity, value) => quantity(&value).map_or(value, |quantity| quantity.normal().into()),
        (Type::List(item) | Type::Set(item), Json::Array(items)) => {
            let mut items: Vec<_> = items.into_iter().map(|value| canonical(value, *item)).collect();
            if matches!(expected, Type::Set(_)) {
                items.sort_by_cached_key(Json::to_string);
            }
            items.into()
        }
        (Type::Map(entry), Json::Object(entries)) => {
            entries.into_iter().map(|(key, value)| (key, canonical(value, *entry))).collect()
        }
        (Type::Struct(fields), Json::Object(entries)) => {
            let entry = |(key, value): (String, Json)| {
                let Some(field) = fields.iter().find(|field| field.name == key) else { return Some((key, value)) };
                // An empty list or map is the same as none. An empty struct is not: its presence can be a switch.
                let is_collection = matches!(field.value, Type::List(_) | Type::Set(_) | Type::Map(_));
                (!is_collection || Node::root(&value).has_content()).then(|| (key, canonical(value, field.value)))
            };
            entries.into_iter().filter_map(entry).collect()
        }
        (_, value) => value,
    }
}
