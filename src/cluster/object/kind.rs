//! Kinds of object.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::syntax::json::Lookup;

/// A kind at one API version.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Kind {
    pub api_version: String,
    pub name: String,
}

pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

impl Kind {
    pub fn new(api_version: &str, name: &str) -> Self {
        Self { api_version: api_version.to_owned(), name: name.to_owned() }
    }

    pub fn namespace() -> Self {
        Self::new("v1", "Namespace")
    }

    pub fn secret() -> Self {
        Self::new("v1", "Secret")
    }

    pub fn config_map() -> Self {
        Self::new("v1", "ConfigMap")
    }

    pub fn pod() -> Self {
        Self::new("v1", "Pod")
    }

    pub fn deployment() -> Self {
        Self::new("apps/v1", "Deployment")
    }

    pub fn replica_set() -> Self {
        Self::new("apps/v1", "ReplicaSet")
    }

    pub fn crd() -> Self {
        Self::new("apiextensions.k8s.io/v1", "CustomResourceDefinition")
    }

    /// The kind that a CRD defines, at one of its versions.
    pub fn of_crd(crd: &Json, version: &str) -> Self {
        Self::new(&format!("{}/{version}", crd.text(&["spec", "group"])), crd.text(&["spec", "names", "kind"]))
    }

    /// Empty for the core group.
    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }
}

/// The version at which a CRD's objects are stored.
pub fn storage_version(crd: &Json) -> Option<&str> {
    crd.items(&["spec", "versions"])
        .find(|version| version.at(&["storage"]) == true)
        .map(|version| version.text(&["name"]))
}

/// The versions at which a CRD's objects can be read and written.
pub fn served_versions(crd: &Json) -> impl Iterator<Item = &str> {
    let served = crd.items(&["spec", "versions"]).filter(|version| version.at(&["served"]) == true);
    served.map(|version| version.text(&["name"]))
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name, self.api_version)
    }
}
