//! Reading Kubernetes objects held as JSON.

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

/// Shorthand for the parts of an object. What is absent reads as empty.
pub trait Object {
    /// The value at a JSON pointer, or null.
    fn at(&self, pointer: &str) -> &Value;

    /// The string at a JSON pointer.
    fn text(&self, pointer: &str) -> &str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    /// The list at a JSON pointer.
    fn items(&self, pointer: &str) -> &[Value] {
        self.at(pointer).as_array().map_or(&[], Vec::as_slice)
    }

    /// The base64 text at a JSON pointer, decoded.
    fn decoded(&self, pointer: &str) -> Option<String> {
        String::from_utf8(STANDARD.decode(self.at(pointer).as_str()?).ok()?).ok()
    }

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    /// `namespace/name`, or `name` for an object without a namespace.
    fn id(&self) -> String {
        match self.namespace() {
            "" => self.name().to_owned(),
            namespace => format!("{namespace}/{}", self.name()),
        }
    }

    /// Whether its deletion has been requested.
    fn is_terminating(&self) -> bool {
        !self.at("/metadata/deletionTimestamp").is_null()
    }

    /// The status condition of this type, or null.
    fn condition(&self, kind: &str) -> &Value {
        self.items("/status/conditions").iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
    }

    /// Whether the status condition of this type is true.
    fn is(&self, kind: &str) -> bool {
        self.condition(kind)["status"] == "True"
    }
}

impl Object for Value {
    fn at(&self, pointer: &str) -> &Value {
        self.pointer(pointer).unwrap_or(&Value::Null)
    }
}

/// The documents of a YAML text, without the empty ones.
pub fn documents(yaml: &str) -> Result<Vec<Value>> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(yaml).context("parsing YAML")?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}

/// One YAML document.
pub fn yaml(text: &str) -> Result<Value> {
    serde_saphyr::from_str(text).context("parsing YAML")
}

/// Base64, as Secrets and kubeconfigs hold it.
pub fn encoded(text: &str) -> String {
    STANDARD.encode(text)
}

/// The present, as Kubernetes writes times.
pub fn now() -> String {
    jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}
