//! Reads objects as they are served, for a user who may lack the right to some of them.

use serde_json::Value as Json;

use crate::cluster::{Cluster, Error, Kind, Query};

/// The kind itself if the cluster serves it, and otherwise its other versions.
pub async fn served(cluster: &Cluster, kind: &Kind) -> Result<Vec<Kind>, Error> {
    if cluster.serves(kind).await? { Ok(vec![kind.clone()]) } else { cluster.other_versions(kind).await }
}

/// An object, at whichever version its kind is served.
pub async fn get(cluster: &Cluster, kind: &Kind, namespace: Option<&str>, name: &str) -> Result<Option<Json>, Error> {
    for kind in served(cluster, kind).await? {
        if let Some(live) = cluster.get(&kind, namespace, name).await? {
            return Ok(Some(live.json()));
        }
    }
    Ok(None)
}

/// Nothing if the request was forbidden.
pub fn if_permitted<T>(outcome: Result<T, Error>) -> Result<Option<T>, Error> {
    match outcome {
        Err(error) if error.is_forbidden() => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Nothing if the list is forbidden.
pub async fn list(cluster: &Cluster, query: Query) -> Result<Option<Vec<Json>>, Error> {
    let mut objects = Vec::new();
    let outcome = cluster.scan(&query, |object| objects.push(object)).await;
    Ok(if_permitted(outcome)?.map(|()| objects))
}
