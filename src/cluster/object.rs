//! An object that should exist, in a normal form whose hash is of its meaning.

pub mod fields;
pub mod kind;
pub mod live;
pub mod metadata;
pub mod text;

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

use super::Kind;
use crate::marks::STAMP_PREFIX;
use crate::syntax::digest;
use crate::syntax::json::{Lookup, drop_nulls};
use crate::syntax::names::LAST_APPLIED;

/// What identifies an object, whichever API version it is read at.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectId {
    pub group: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectId {
    pub fn new(kind: &Kind, namespace: Option<&str>, name: &str) -> Self {
        let namespace = namespace.map(str::to_owned);
        Self { group: kind.group().to_owned(), kind: kind.name.clone(), namespace, name: name.to_owned() }
    }

    /// Of an object as the API server gave it.
    pub fn of_served(kind: &Kind, object: &Json) -> Self {
        Self::new(kind, object.at(&["metadata", "namespace"]).as_str(), object.text(&["metadata", "name"]))
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.group == group && self.kind == kind
    }

    pub fn is_namespace(&self) -> bool {
        self.is("", "Namespace")
    }

    pub fn is_crd(&self) -> bool {
        self.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidObject {
    #[error("it has no `{0}`, which must be a string")]
    Missing(&'static str),
    #[error("its `{0}` is not a valid name")]
    Unusable(&'static str),
    #[error("its `{0}` must be a map of strings; quote numbers and booleans")]
    NotStrings(&'static str),
}

const HELM_PREFIX: &str = "meta.helm.sh/";

/// Whether Helm, `kubectl apply` or the provider keeps this label or annotation for itself.
pub fn is_an_owners_mark(key: &str) -> bool {
    key.starts_with(HELM_PREFIX) || key.starts_with(STAMP_PREFIX) || key == LAST_APPLIED
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Object {
    id: ObjectId,
    kind: Kind,
    hash: String,
    /// The release cache stores this field under the name `outline`.
    #[serde(rename = "outline")]
    manifest: Json,
    /// A CRD's schemas, one for each version. They are most of a release and only a write needs them.
    schemas: Vec<Box<RawValue>>,
}

impl Object {
    pub fn new(mut json: Json) -> Result<Self, InvalidObject> {
        let kind = Kind::new(text(&json, "/apiVersion", "apiVersion")?, text(&json, "/kind", "kind")?);
        let namespace = match json.pointer("/metadata/namespace") {
            None | Some(Json::Null) => None,
            Some(Json::String(namespace)) if namespace.is_empty() => None,
            Some(_) => Some(text(&json, "/metadata/namespace", "metadata.namespace")?),
        };
        let id = ObjectId::new(&kind, namespace, text(&json, "/metadata/name", "metadata.name")?);
        let schemas = if id.is_crd() { lift_schemas(&mut json) } else { Vec::new() };
        normalise(&id, &mut json)?;
        let hash = digest::of_json(&(&json, &schemas), 32);
        Ok(Self { id, kind, hash, manifest: json, schemas })
    }

    /// The object with another [`Object::manifest`]. A CRD keeps its schemas, which are not parsed for that.
    pub fn with_manifest(&self, manifest: Json) -> Result<Self, InvalidObject> {
        let changed = Self::new(manifest)?;
        let hash = digest::of_json(&(&changed.manifest, &self.schemas), 32);
        Ok(Self { hash, schemas: self.schemas.clone(), ..changed })
    }

    pub fn id(&self) -> &ObjectId {
        &self.id
    }

    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    pub fn hash(&self) -> &str {
        &self.hash
    }

    /// The whole object, but for a CRD's schemas.
    pub fn manifest(&self) -> &Json {
        &self.manifest
    }

    /// The whole object.
    pub fn to_json(&self) -> Json {
        let mut json = self.manifest.clone();
        for (version, schema) in versions(&mut json).zip(&self.schemas) {
            if let Ok(schema @ Json::Object(_)) = serde_json::from_str(schema.get()) {
                version.insert("schema".to_owned(), schema);
            }
        }
        json
    }
}

/// Shows no content, which may be a Secret's.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.id, self.hash)
    }
}

fn text<'a>(json: &'a Json, pointer: &str, field: &'static str) -> Result<&'a str, InvalidObject> {
    match json.pointer(pointer).and_then(Json::as_str) {
        None | Some("") => Err(InvalidObject::Missing(field)),
        // These would step out of the object's URL, whatever the escaping.
        Some(text) if text.split('/').any(|part| matches!(part, "" | "." | "..")) => {
            Err(InvalidObject::Unusable(field))
        }
        Some(text) => Ok(text),
    }
}

fn versions(crd: &mut Json) -> impl Iterator<Item = &mut serde_json::Map<String, Json>> {
    crd.pointer_mut("/spec/versions").and_then(Json::as_array_mut).into_iter().flatten().filter_map(Json::as_object_mut)
}

fn lift_schemas(crd: &mut Json) -> Vec<Box<RawValue>> {
    versions(crd).filter_map(|version| serde_json::value::to_raw_value(&version.remove("schema")).ok()).collect()
}

/// Drops what a server or a controller writes, so that an exported object means the same as a clean one.
fn normalise(id: &ObjectId, json: &mut Json) -> Result<(), InvalidObject> {
    drop_nulls(json);
    let Some(object) = json.as_object_mut() else { return Ok(()) };
    object.remove("status");
    if id.is("rbac.authorization.k8s.io", "ClusterRole") && object.contains_key("aggregationRule") {
        object.remove("rules");
    }
    // The server stores `stringData` under `data`, where an edit would not show against it.
    if id.is("", "Secret")
        && let Some(strings) = object.remove("stringData")
    {
        let invalid = || InvalidObject::NotStrings("stringData");
        let data =
            object.entry("data").or_insert(json!({})).as_object_mut().ok_or(InvalidObject::NotStrings("data"))?;
        for (key, text) in strings.as_object().ok_or_else(invalid)? {
            data.insert(key.clone(), BASE64_STANDARD.encode(text.as_str().ok_or_else(invalid)?).into());
        }
    }
    let Some(metadata) = object.get_mut("metadata").and_then(Json::as_object_mut) else { return Ok(()) };
    metadata.retain(|key, _| match key.as_str() {
        "namespace" => id.namespace.is_some(),
        "uid" | "resourceVersion" | "generation" | "creationTimestamp" | "managedFields" | "selfLink" => false,
        _ => true,
    });
    for (key, field) in [("labels", "metadata.labels"), ("annotations", "metadata.annotations")] {
        let Some(entries) = metadata.get_mut(key) else { continue };
        let entries = entries.as_object_mut().filter(|entries| entries.values().all(Json::is_string));
        let entries = entries.ok_or(InvalidObject::NotStrings(field))?;
        // A Namespace has no owner, so it may be made ready for a chart.
        entries.retain(|key, _| !is_an_owners_mark(key) || (id.is_namespace() && key.starts_with(HELM_PREFIX)));
        if entries.is_empty() {
            metadata.remove(key);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exported_object_hashes_as_the_clean_one() {
        let clean = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "stringData": {"k": "v"}});
        let exported = json!({
            "apiVersion": "v1", "kind": "Secret", "data": {"k": "dg=="}, "status": {}, "type": null,
            "metadata": {"name": "a", "uid": "1", "labels": {"kueue.terraform.local/fleet": "other"},
                         "annotations": {"meta.helm.sh/release-name": "former"}},
        });
        assert_eq!(Object::new(clean).unwrap().hash(), Object::new(exported).unwrap().hash());
    }

    #[test]
    fn a_crds_schema_is_in_its_hash_and_body_but_not_its_manifest() {
        let crd = |schema: Json| {
            json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
                   "metadata": {"name": "a.b.c"}, "spec": {"versions": [{"name": "v1", "schema": schema}]}})
        };
        let object = Object::new(crd(json!({"default": null}))).unwrap();
        assert_eq!(object.to_json(), crd(json!({"default": null})));
        assert_eq!(object.manifest()["spec"]["versions"], json!([{"name": "v1"}]));
        assert_ne!(object.hash(), Object::new(crd(json!({}))).unwrap().hash());
    }

    #[test]
    fn refuses_what_cannot_be_addressed() {
        let error = |metadata| Object::new(json!({"apiVersion": "v1", "kind": "A", "metadata": metadata})).unwrap_err();
        assert_eq!(error(json!({})), InvalidObject::Missing("metadata.name"));
        assert_eq!(error(json!({"name": ".."})), InvalidObject::Unusable("metadata.name"));
        assert_eq!(error(json!({"name": "a", "labels": {"n": 1}})), InvalidObject::NotStrings("metadata.labels"));
    }
}
