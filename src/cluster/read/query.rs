//! What a list asks for, and the answers that a process shares.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use tokio::sync::{Mutex, OnceCell};

use crate::cluster::discovery::collection::{Collection, escape};
use crate::cluster::{Detail, Devices, Error, Kind, Live, Nodes};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Query {
    pub kind: Kind,
    pub detail: Detail,
    namespace: Option<String>,
    labels: Option<String>,
    name: Option<String>,
}

impl Query {
    /// Every object of a kind, in every namespace.
    pub fn new(kind: Kind, detail: Detail) -> Self {
        Self { kind, detail, namespace: None, labels: None, name: None }
    }

    /// The same objects at another API version.
    pub(crate) fn at(&self, kind: Kind) -> Self {
        Self { kind, ..self.clone() }
    }

    /// Every object of the same kind.
    pub(crate) fn widest(&self) -> Self {
        Self::new(self.kind.clone(), self.detail)
    }

    pub fn in_namespace(self, namespace: Option<&str>) -> Self {
        Self { namespace: namespace.map(str::to_owned), ..self }
    }

    pub fn labelled(self, selector: String) -> Self {
        Self { labels: Some(selector), ..self }
    }

    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..self }
    }

    /// The URL, ready for one more parameter.
    pub(crate) fn path(&self, collection: &Collection) -> String {
        let collection = collection.path(self.namespace.as_deref());
        let labels = self.labels.iter().map(|selector| format!("labelSelector={}&", escape(selector)));
        // A role's name may hold the characters that a field selector is parsed by.
        let literal = |name: &str| name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
        let name = self.name.iter().map(|name| format!("fieldSelector=metadata.name%3D{}&", escape(&literal(name))));
        format!("{collection}?{}", labels.chain(name).collect::<String>())
    }
}

pub type Listing = Arc<[Arc<Live>]>;

type Answer = Arc<OnceCell<Result<Listing, Error>>>;

#[derive(Default)]
pub(crate) struct SharedLists {
    pub lists: Mutex<HashMap<Query, Answer>>,
    /// When the first of them was asked for.
    pub since: OnceLock<Instant>,
    /// By kind that is not served, its group's other versions.
    pub other_versions: Mutex<HashMap<Kind, Vec<Kind>>>,
    pub writable_kinds: OnceCell<Vec<Kind>>,
    pub nodes: OnceCell<Result<Nodes, Error>>,
    pub devices: OnceCell<Result<Devices, Error>>,
}
