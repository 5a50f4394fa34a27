//! A live object's metadata. The parts that are the same on every cluster are held once.

use std::collections::BTreeMap;
use std::ops::Deref;

use internment::ArcIntern;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

use crate::cluster::{Kind, ObjectId};

pub struct Metadata {
    pub uid: String,
    pub resource_version: String,
    pub deletion_timestamp: Option<String>,
    pub owner_references: Vec<OwnerReference>,
    pub managed_fields: Box<[FieldOwner]>,
    marks: ArcIntern<Marks>,
}

#[derive(PartialEq, Eq, Hash)]
pub struct Marks {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
}

impl Deref for Metadata {
    type Target = Marks;

    fn deref(&self) -> &Marks {
        &self.marks
    }
}

#[derive(Deserialize)]
pub struct OwnerReference {
    pub uid: String,
    #[serde(default)]
    pub controller: bool,
}

/// One entry of `metadata.managedFields`.
pub struct FieldOwner {
    pub time: Option<String>,
    claim: ArcIntern<Claim>,
}

/// All of such an entry but its time.
#[derive(PartialEq, Eq, Hash)]
pub struct Claim {
    pub manager: String,
    pub operation: String,
    pub api_version: String,
    pub subresource: String,
    /// The text of `fieldsV1`.
    pub fields: Option<String>,
}

impl Deref for FieldOwner {
    type Target = Claim;

    fn deref(&self) -> &Claim {
        &self.claim
    }
}

impl FieldOwner {
    pub fn is_apply_by(&self, manager: &str) -> bool {
        self.manager == manager && self.operation == "Apply" && self.subresource.is_empty()
    }

    pub fn field_set(&self) -> Json {
        self.fields.as_ref().and_then(|fields| serde_json::from_str(fields).ok()).unwrap_or_default()
    }

    /// The entry as the API server takes it, with another field set.
    pub fn to_json_with(&self, set: Json) -> Json {
        let mut entry = json!({
            "manager": self.manager, "operation": self.operation, "apiVersion": self.api_version, "time": self.time,
            "fieldsType": "FieldsV1", "fieldsV1": set,
        });
        if !self.subresource.is_empty() {
            entry["subresource"] = self.subresource.as_str().into();
        }
        entry
    }
}

/// Metadata as the API server sends it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Sent<'a> {
    name: String,
    namespace: Option<String>,
    uid: String,
    resource_version: String,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    deletion_timestamp: Option<String>,
    finalizers: Vec<String>,
    owner_references: Vec<OwnerReference>,
    #[serde(borrow)]
    managed_fields: Vec<SentOwner<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SentOwner<'a> {
    manager: String,
    operation: String,
    api_version: String,
    subresource: String,
    time: Option<String>,
    #[serde(borrow)]
    fields_v1: Option<&'a RawValue>,
}

impl Sent<'_> {
    pub fn id(&self, kind: &Kind) -> ObjectId {
        ObjectId::new(kind, self.namespace.as_deref(), &self.name)
    }
}

impl From<Sent<'_>> for Metadata {
    fn from(sent: Sent<'_>) -> Self {
        let Sent {
            uid, resource_version, deletion_timestamp, owner_references, labels, annotations, finalizers, ..
        } = sent;
        let owner = |SentOwner { manager, operation, api_version, subresource, time, fields_v1 }| {
            let fields = fields_v1.map(|fields| fields.get().to_owned());
            FieldOwner { time, claim: Claim { manager, operation, api_version, subresource, fields }.into() }
        };
        // Collecting would keep the larger list's room.
        let mut managed_fields = Vec::with_capacity(sent.managed_fields.len());
        managed_fields.extend(sent.managed_fields.into_iter().map(owner));
        let marks = Marks { labels, annotations, finalizers }.into();
        Self {
            uid,
            resource_version,
            deletion_timestamp,
            owner_references,
            managed_fields: managed_fields.into(),
            marks,
        }
    }
}
