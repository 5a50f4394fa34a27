//! Every kind that a cluster serves, from aggregated discovery.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value as Json;

use crate::cluster::object::live::decode;
use crate::cluster::transport::client::ApiRequest;
use crate::cluster::{Cluster, Error, Kind};
use crate::syntax::json::Lookup;

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList, \
                          application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";

#[derive(Deserialize)]
struct Groups {
    items: Vec<Json>,
}

impl Cluster {
    /// The kinds whose objects can be listed, patched and deleted, each at its preferred version. They are those that
    /// this process first saw.
    pub async fn writable_kinds(&self) -> Result<Vec<Kind>, Error> {
        self.cache.writable_kinds.get_or_try_init(|| self.discover_writable_kinds()).await.cloned()
    }

    async fn discover_writable_kinds(&self) -> Result<Vec<Kind>, Error> {
        let mut kinds = BTreeMap::new();
        let is_writable =
            |one: &&Json| ["list", "patch", "delete"].iter().all(|verb| one.texts(&["verbs"]).any(|has| has == *verb));
        for path in ["/api", "/apis"] {
            let call = ApiRequest { accept: AGGREGATED, ..ApiRequest::get(path.to_owned(), "get", path) };
            for item in decode::<Groups>(&self.send(&call).await?)?.items {
                let group = item.text(&["metadata", "name"]);
                // The preferred version comes first.
                for served in item.items(&["versions"]) {
                    let version = served.text(&["version"]);
                    let api_version = if group.is_empty() { version.to_owned() } else { format!("{group}/{version}") };
                    for resource in served.items(&["resources"]).filter(is_writable) {
                        let kind = Kind::new(&api_version, resource.text(&["responseKind", "kind"]));
                        kinds.entry((group.to_owned(), kind.name.clone())).or_insert(kind);
                    }
                }
            }
        }
        Ok(kinds.into_values().collect())
    }
}
