//! From a kind to its URL. Common kinds are known, and others are asked of their own group, so that a broken
//! aggregated API never gets in the way.

pub mod catalog;
pub mod collection;

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIGroup;
use serde::Deserialize;

use self::collection::{Collection, Served, escape, known};
use super::object::live::decode;
use super::transport::client::ApiRequest;
use super::{Cluster, Error, Kind};

impl Cluster {
    pub(super) async fn collection(&self, kind: &Kind) -> Result<Collection, Error> {
        let prefix = match kind.api_version.split_once('/') {
            Some((group, version)) => format!("/apis/{}/{}", escape(group), escape(version)),
            None => format!("/api/{}", escape(&kind.api_version)),
        };
        if let Some(served) = known(kind) {
            return Ok(Collection { prefix, served });
        }
        let find = |all: &[Served]| all.iter().find(|one| one.kind == kind.name && !one.name.contains('/')).cloned();
        let mut discovered = self.discovery.by_api_version.lock().await;
        // A miss is asked again, since its CRD may have come since.
        if let Some(served) = discovered.get(&kind.api_version).and_then(|all| find(all)) {
            return Ok(Collection { prefix, served });
        }
        #[derive(Deserialize)]
        struct Resources {
            resources: Arc<[Served]>,
        }
        let answer = self.send(&ApiRequest::get(prefix.clone(), "discover", &kind.name)).await;
        let Resources { resources } = decode(&answer.map_err(|error| unserved(error, kind))?)?;
        let served = find(&resources).ok_or_else(|| Error::NotServed(kind.clone()));
        discovered.insert(kind.api_version.clone(), resources);
        Ok(Collection { prefix, served: served? })
    }

    /// Whether a custom kind's CRD is established.
    pub async fn serves(&self, kind: &Kind) -> Result<bool, Error> {
        match self.collection(kind).await {
            Err(Error::NotServed(_)) => Ok(false),
            found => found.map(|_| true),
        }
    }

    /// The kinds that discovery has shown at a kind's API version, each with its plural. It makes no request, and
    /// is complete once the kind has been found missing.
    pub async fn kinds_beside(&self, kind: &Kind) -> Vec<(String, String)> {
        let discovered = self.discovery.by_api_version.lock().await;
        let all = discovered.get(&kind.api_version).into_iter().flat_map(|all| all.iter());
        all.filter(|one| !one.name.contains('/')).map(|one| (one.kind.clone(), one.name.clone())).collect()
    }

    /// The kind at every other version of its group, the server's preferred one first.
    pub async fn other_versions(&self, kind: &Kind) -> Result<Vec<Kind>, Error> {
        if kind.group().is_empty() {
            return Ok(Vec::new());
        }
        match self.send(&ApiRequest::get(format!("/apis/{}", escape(kind.group())), "discover", &kind.name)).await {
            Ok(body) => {
                let versions = decode::<APIGroup>(&body)?.versions.into_iter();
                Ok(versions.map(|one| Kind::new(&one.group_version, &kind.name)).filter(|one| one != kind).collect())
            }
            Err(error) if error.is_not_found() => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }

    /// The API server's own version, such as `v1.34.3`.
    pub async fn version(&self) -> Result<String, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Build {
            git_version: String,
        }
        Ok(decode::<Build>(&self.send(&ApiRequest::get("/version".to_owned(), "get", "/version")).await?)?.git_version)
    }
}

/// A 404 for a whole collection means that its kind is not there.
pub(super) fn unserved(error: Error, kind: &Kind) -> Error {
    if error.is_not_found() { Error::NotServed(kind.clone()) } else { error }
}
