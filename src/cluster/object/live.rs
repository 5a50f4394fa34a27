//! An object as a cluster holds it. The body stays as text until someone needs it, since most are never opened.

use std::ops::Deref;

use internment::ArcIntern;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::metadata::{FieldOwner, Metadata, Sent};
use super::text::{self, Pattern, Values};
use crate::cluster::{Error, Kind, Object, ObjectId};

/// How much of an object is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Detail {
    Metadata,
    Full,
}

pub struct Live {
    name: ArcIntern<Name>,
    pub metadata: Metadata,
    pattern: Pattern,
    /// `None` if only the metadata was read.
    values: Option<Values>,
}

/// What a live object is called. A fleet holds this once for all its clusters.
#[derive(PartialEq, Eq, Hash)]
pub struct Name {
    pub id: ObjectId,
    /// The version that it was read at.
    pub kind: Kind,
}

impl Deref for Live {
    type Target = Name;

    fn deref(&self) -> &Name {
        &self.name
    }
}

/// Equal for two objects that differ only in their status and in their clusters' own values, such as UIDs and times.
#[derive(PartialEq, Eq, Hash)]
pub struct Likeness(ArcIntern<Name>, Pattern, Detail);

impl Likeness {
    /// Whether a likeness leaves out none of the values that an object declares.
    pub fn covers(desired: &Object) -> bool {
        text::gaps(&desired.manifest().to_string(), None).is_empty()
    }
}

impl Live {
    pub(crate) fn read(kind: &Kind, raw: &RawValue, detail: Detail) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Head<'a> {
            #[serde(borrow)]
            metadata: Sent<'a>,
            status: Option<&'a RawValue>,
        }
        let whole = raw.get();
        let Head { metadata, status } = serde_json::from_str(whole).map_err(garbled)?;
        let status = status.map(RawValue::get).and_then(|status| {
            let start = status.as_ptr().addr().checked_sub(whole.as_ptr().addr())?;
            Some(start..start + status.len())
        });
        let gaps = text::gaps(whole, status);
        Ok(Self {
            name: Name { id: metadata.id(kind), kind: kind.clone() }.into(),
            metadata: metadata.into(),
            pattern: Pattern::new(whole, &gaps),
            values: (detail == Detail::Full).then(|| Values::new(whole, &gaps)),
        })
    }

    pub fn likeness(&self) -> Likeness {
        Likeness(self.name.clone(), self.pattern.clone(), if self.is_full() { Detail::Full } else { Detail::Metadata })
    }

    /// An object that was read in full at some earlier time. `None` if it is no object.
    pub fn of(kind: &Kind, json: &Json) -> Option<Self> {
        Self::read(kind, &serde_json::value::to_raw_value(json).ok()?, Detail::Full).ok()
    }

    pub fn is_full(&self) -> bool {
        self.values.is_some()
    }

    /// The whole object, or null if only its metadata was asked for.
    pub fn json(&self) -> Json {
        let text = self.values.as_ref().map(|values| self.pattern.fill(values));
        let mut json: Json = text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
        // The items of a built-in kind's list do not repeat their kind.
        if let Some(object) = json.as_object_mut() {
            object.insert("apiVersion".to_owned(), self.kind.api_version.as_str().into());
            object.insert("kind".to_owned(), self.kind.name.as_str().into());
        }
        json
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.get(key).map(String::as_str)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.get(key).map(String::as_str)
    }

    pub fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Whether a controller made it, and may have copied its owner's labels onto it.
    pub fn is_controlled(&self) -> bool {
        self.metadata.owner_references.iter().any(|owner| owner.controller)
    }

    pub fn is_child_of(&self, parent: &Self) -> bool {
        self.metadata.owner_references.iter().any(|owner| owner.uid == parent.metadata.uid)
    }

    pub fn applied_by(&self, manager: &str) -> Option<&FieldOwner> {
        self.metadata.managed_fields.iter().find(|owner| owner.is_apply_by(manager))
    }

    #[cfg(test)]
    pub fn without_body(self) -> Self {
        Self { values: None, ..self }
    }

    #[cfg(test)]
    pub fn fake(json: &Json) -> Self {
        let kind = Kind::new(json["apiVersion"].as_str().unwrap(), json["kind"].as_str().unwrap());
        Self::read(&kind, &serde_json::value::to_raw_value(json).unwrap(), Detail::Full).unwrap()
    }
}

/// Serde's own message may quote the value, which may be a Secret's.
pub(crate) fn garbled(error: serde_json::Error) -> Error {
    Error::Garbled(format!("unexpected content at line {}, column {}", error.line(), error.column()))
}

pub(crate) fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(body).map_err(garbled)
}
