//! Every kind that a cluster serves, from aggregated discovery.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::cluster::object::live::decode;
use crate::cluster::transport::client::ApiRequest;
use crate::cluster::{Cluster, Error, Kind};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList, \
                          application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";

#[derive(Deserialize)]
struct Groups {
    items: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: Name,
    /// The preferred version comes first.
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Name {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: String,
    resources: Vec<Resource>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Resource {
    response_kind: ResponseKind,
    verbs: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseKind {
    kind: String,
}

impl Cluster {
    /// The kinds whose objects can be listed, patched and deleted, each at its preferred version.
    pub async fn writable_kinds(&self) -> Result<Vec<Kind>, Error> {
        let mut kinds = BTreeMap::new();
        for path in ["/api", "/apis"] {
            let call = ApiRequest { accept: AGGREGATED, ..ApiRequest::get(path.to_owned(), "get", path) };
            for Group { metadata: Name { name: group }, versions } in decode::<Groups>(&self.send(&call).await?)?.items
            {
                for Version { version, resources } in versions {
                    let api_version = if group.is_empty() { version } else { format!("{group}/{version}") };
                    let is_writable = |one: &&Resource| {
                        ["list", "patch", "delete"].iter().all(|verb| one.verbs.iter().any(|has| has == verb))
                    };
                    for kind in resources.iter().filter(is_writable).map(|resource| &resource.response_kind.kind) {
                        kinds.entry((group.clone(), kind.clone())).or_insert_with(|| Kind::new(&api_version, kind));
                    }
                }
            }
        }
        Ok(kinds.into_values().collect())
    }
}
