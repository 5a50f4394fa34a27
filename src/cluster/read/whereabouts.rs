//! Lists for a user whose rights end at some namespaces.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};

use crate::cluster::{Cluster, Error, Listing, ObjectId, Query, View};

/// The namespaces in which some objects are, by the name of their kind.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Whereabouts(BTreeMap<String, BTreeSet<String>>);

impl Whereabouts {
    /// An object that names no namespace is in `default`, if its kind has namespaces at all.
    pub fn of<'a>(ids: impl IntoIterator<Item = &'a ObjectId>) -> Self {
        let places: BTreeSet<_> =
            ids.into_iter().map(|id| (&id.kind, id.namespace.as_deref().unwrap_or("default"))).collect();
        let mut all = Self::default();
        for (kind, namespace) in places {
            all.0.entry(kind.clone()).or_default().insert(namespace.to_owned());
        }
        all
    }

    pub fn add(&mut self, other: &Self) {
        for (kind, namespaces) in &other.0 {
            self.0.entry(kind.clone()).or_default().extend(namespaces.iter().cloned());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Cluster {
    /// As [`Cluster::list_any_version`]. If the user may not list the whole cluster, the kind's whereabouts are listed.
    pub async fn list_permitted(&self, query: &Query, whereabouts: &Whereabouts, view: View) -> Result<Listing, Error> {
        let namespaces = match (self.list_any_version(query, view).await, whereabouts.0.get(&query.kind.name)) {
            (Err(Error::Forbidden { .. }), Some(namespaces)) => namespaces,
            (listed, _) => return listed,
        };
        let queries: Vec<_> = namespaces.iter().map(|name| query.clone().in_namespace(Some(name))).collect();
        let lists: Vec<_> = queries.iter().map(|query| self.list_any_version(query, view)).collect();
        Ok(try_join_all(lists).await?.iter().flat_map(|listing| listing.iter().cloned()).collect())
    }
}
