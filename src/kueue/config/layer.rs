//! One `config` attribute, however the file was saved.

use serde_json::Value as Json;

use crate::diagnostic::{Diagnostic, Path, Step};
use crate::release::{OPERATORS, Operator};
use crate::syntax::yaml::{self, Document, Limits, YamlFault};

/// Top-level keys of the charts' values that no Configuration has.
const CHART_KEYS: &[&str] = &[
    "certManager",
    "controllerManager",
    "enableCertManager",
    "enablePrometheus",
    "fullnameOverride",
    "image",
    "managerConfig",
    "nameOverride",
];
const CHART_CONFIG_KEY: &str = "controllerManagerConfigYaml";

#[derive(Debug)]
pub struct Layer {
    pub(super) path: Path,
    document: Document,
    source: Source,
}

/// Where the Configuration's text sits in the attribute's.
#[derive(Clone, Debug)]
enum Source {
    /// Line for line, after this many others.
    After(usize),
    /// In a ConfigMap's quoted string, under this key.
    Quoted(String),
}

impl Source {
    fn describe(&self, path: &Path, line: usize) -> String {
        match self {
            _ if line == 0 => format!("`{path}`"),
            Self::After(lines) => format!("`{path}`, line {}", lines + line),
            Self::Quoted(key) => format!("`{path}`, line {line} of its {key}"),
        }
    }
}

impl Layer {
    /// Reads a Configuration, whole or in part, or a ConfigMap that holds one.
    pub fn read(operator: &Operator, path: Path, text: &str) -> Result<Self, Diagnostic> {
        let refuse =
            |detail: String| Diagnostic::error(format!("Unreadable {operator} configuration"), detail).at(path.clone());
        let Some(file) = &operator.config_file else {
            return Err(refuse(format!("{operator} has no configuration file. Remove `{path}`.")));
        };
        let parse = |text: &str, source: &Source| {
            yaml::parse_one(text, Limits::USER).map_err(|error| {
                let cause = match (error.cause, source) {
                    (YamlFault::RepeatedKey { key, first_line }, source) => {
                        let first_line = first_line + if let Source::After(lines) = source { *lines } else { 0 };
                        format!("the key `{key}` repeats the one on line {first_line}; keep one of them")
                    }
                    (cause, _) => cause.to_string(),
                };
                refuse(format!("{}: {cause}.", source.describe(&path, error.line)))
            })
        };
        let mut source = Source::After(0);
        let mut document = parse(text, &source)?;
        if document.value.get("kind").is_some_and(|kind| kind == "ConfigMap") {
            let key = &*file.key;
            let Some(inner) = document.value.get("data").and_then(|data| data.get(key)?.as_str()) else {
                return Err(refuse(format!(
                    "`{path}` is a ConfigMap with no `{key}` in its `data`. Put the Configuration there."
                )));
            };
            let line = document.line_of(&["data", key]);
            let header = text.lines().nth(line.saturating_sub(1)).and_then(|header| header.split_once(':'));
            let is_literal = header.is_some_and(|(_, value)| value.trim_start().starts_with('|'));
            source = if is_literal { Source::After(line) } else { Source::Quoted(key.to_owned()) };
            document = parse(inner, &source)?;
        }
        match unusable(operator, &document.value) {
            Some(problem) => Err(refuse(format!("`{path}` {problem}"))),
            None => Ok(Self { path, document, source }),
        }
    }

    /// A map, or null for a text with nothing in it.
    pub(super) fn value(&self) -> &Json {
        &self.document.value
    }

    /// The attribute and the line of a place in the Configuration.
    pub(super) fn locate(&self, place: &Path) -> String {
        self.source.describe(&self.path, self.document.line_of(&place.keys()))
    }

    /// How many steps of the way to a place this layer writes. All of them, if it replaces or deletes a parent.
    pub(super) fn reach(&self, place: &Path) -> usize {
        let mut value = self.value();
        for (taken, step) in place.steps().iter().enumerate() {
            let (Step::Attribute(key) | Step::Key(key)) = step else { break };
            match value.get(key) {
                Some(child @ Json::Object(_)) => value = child,
                Some(_) => break,
                None => return taken,
            }
        }
        place.steps().len()
    }
}

fn unusable(operator: &Operator, value: &Json) -> Option<String> {
    let entries = match value {
        Json::Null => return None,
        Json::Object(entries) => entries,
        Json::String(_) => {
            return Some("is one string, not a map of settings. To pass a file, write `file(\"config.yaml\")`.".into());
        }
        _ => return Some("is not a map of settings. Pass the controller's Configuration, whole or in part.".into()),
    };
    let group = entries.get("apiVersion").and_then(Json::as_str).unwrap_or_default();
    let mut others = OPERATORS.iter().filter(|other| other.name != operator.name);
    if let Some(other) = others.find(|other| group.starts_with(&format!("config.{}.", other.name))) {
        return Some(format!(
            "is {other}'s Configuration, not {operator}'s. Pass it to the resource that installs {other}."
        ));
    }
    match entries.get("kind").and_then(Json::as_str) {
        Some("Configuration") => None,
        Some(kind) => Some(format!(
            "is of kind {kind:?}. Pass a `kind: Configuration` of {operator}'s, or a ConfigMap that holds one; changes to other \
             objects go in `patches`."
        )),
        None if operator.config_tables.is_none() => None,
        None => match chart_config(value) {
            Some(keys) => Some(format!(
                "is a Helm values file. Pass only its `{keys}`, as in `yamldecode(file(\"values.yaml\")).{keys}`. The other \
                 values have attributes of their own, or go in `patches`."
            )),
            None => CHART_KEYS.iter().find(|key| entries.contains_key(**key)).map(|key| {
                format!(
                    "has `{key}`, as a Helm values file does. Pass only the controller's Configuration, which Kueue's chart \
                     keeps in `managerConfig.{CHART_CONFIG_KEY}`. The other values have attributes of their own, or go in \
                     `patches`."
                )
            }),
        },
    }
}

/// The keys down to the Configuration in a values file, which may be a parent chart's.
fn chart_config(value: &Json) -> Option<String> {
    value.as_object()?.iter().find_map(|(key, child)| match key.as_str() {
        CHART_CONFIG_KEY => Some(key.clone()),
        _ => Some(format!("{key}.{}", chart_config(child)?)),
    })
}
