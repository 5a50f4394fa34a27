//! Gets and lists. Lists can be shared, so that a plan costs one request per kind however many resources it has.

pub mod pages;
pub mod query;
pub mod selection;
pub mod whereabouts;

use serde_json::value::RawValue;

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::discovery::collection::escape;
use super::object::live::garbled;
use super::transport::client::ApiRequest;
use super::{Cluster, Detail, Error, Kind, Listing, Live, ObjectId, Query};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    /// The answer that this process first got to the same query.
    Shared,
    Fresh,
}

pub(super) const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1, application/json";
pub(super) const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1, application/json";

impl Cluster {
    /// The whole object. A kind that is not served has none.
    pub async fn get(&self, kind: &Kind, namespace: Option<&str>, name: &str) -> Result<Option<Live>, Error> {
        let found = async {
            let path = self.collection(kind).await?.object_path(namespace, name);
            whole(kind, &self.send(&ApiRequest::get(path, "get", &kind.name)).await?)
        };
        match found.await {
            Err(error) if error.is_not_found() => Ok(None),
            found => found.map(Some),
        }
    }

    pub async fn get_by_id(&self, kind: &Kind, id: &ObjectId) -> Result<Option<Live>, Error> {
        self.get(kind, id.namespace.as_deref(), &id.name).await
    }

    /// The same object as it is now, whole.
    pub async fn get_again(&self, live: &Live) -> Result<Option<Live>, Error> {
        self.get_by_id(&live.kind, &live.id).await
    }

    pub async fn list(&self, query: &Query, view: View) -> Result<Listing, Error> {
        if view == View::Fresh {
            return self.fetch(query).await;
        }
        self.cache.since.get_or_init(Instant::now);
        let answer = self.cache.lists.lock().await.entry(query.clone()).or_default().clone();
        answer.get_or_init(|| self.fetch(query)).await.clone()
    }

    /// The shared answer to a query, if the process has a good one already. It makes no request.
    pub async fn listed(&self, query: &Query) -> Option<Listing> {
        self.cache.lists.lock().await.get(query)?.get()?.clone().ok()
    }

    /// Whether there are shared answers, and none is older than this.
    pub fn was_listed_within(&self, period: Duration) -> bool {
        self.cache.since.get().is_some_and(|since| since.elapsed() < period)
    }

    /// As [`Cluster::list`], at another version if the query's is not served. A kind served at none has no objects.
    pub async fn list_any_version(&self, query: &Query, view: View) -> Result<Listing, Error> {
        Ok(self.first_served(query, view).await?.map(|(_, listing)| listing).unwrap_or_default())
    }

    /// The version at which a query is served, the query's own for choice, and the answer there.
    pub async fn first_served(&self, query: &Query, view: View) -> Result<Option<(Kind, Listing)>, Error> {
        self.at_first_served(query, view, |query| async move { self.list(&query, view).await }).await
    }

    async fn at_first_served<T, Read: Future<Output = Result<T, Error>>>(
        &self,
        query: &Query,
        view: View,
        read: impl Fn(Query) -> Read,
    ) -> Result<Option<(Kind, T)>, Error> {
        match read(query.clone()).await {
            Err(Error::NotServed(_)) => {}
            answer => return Ok(Some((query.kind.clone(), answer?))),
        }
        for kind in self.other_versions_in(view, &query.kind).await? {
            match read(query.at(kind.clone())).await {
                Err(Error::NotServed(_)) => {}
                answer => return Ok(Some((kind, answer?))),
            }
        }
        Ok(None)
    }

    /// A group that is not there at all is asked for again, since the run may install it.
    async fn other_versions_in(&self, view: View, kind: &Kind) -> Result<Vec<Kind>, Error> {
        if view == View::Fresh {
            return self.other_versions(kind).await;
        }
        if let Some(known) = self.cache.other_versions.lock().await.get(kind) {
            return Ok(known.clone());
        }
        let found = self.other_versions(kind).await?;
        if !found.is_empty() {
            self.cache.other_versions.lock().await.insert(kind.clone(), found.clone());
        }
        Ok(found)
    }

    pub async fn namespaces(&self, view: View) -> Result<Listing, Error> {
        self.list(&Query::new(Kind::namespace(), Detail::Metadata), view).await
    }

    /// What tells this cluster from every other: the UID of `kube-system`.
    pub async fn identity(&self, view: View) -> Result<Option<String>, Error> {
        let namespaces = match self.namespaces(view).await {
            Err(Error::Forbidden { .. }) => {
                self.get(&Kind::namespace(), None, "kube-system").await?.map(Arc::new).into_iter().collect()
            }
            listed => listed?,
        };
        Ok(namespaces.iter().find(|live| live.id.name == "kube-system").map(|live| live.metadata.uid.clone()))
    }

    /// The end of a container's log, or of its last run's.
    pub async fn log_tail(&self, pod: &Live, container: &str, previous: bool) -> Result<String, Error> {
        let pod = self.collection(&pod.kind).await?.object_path(pod.id.namespace.as_deref(), &pod.id.name);
        let path =
            format!("{pod}/log?container={}&tailLines=1000&limitBytes=4194304&previous={previous}", escape(container));
        Ok(String::from_utf8_lossy(&self.send_once(&ApiRequest::get(path, "get", "pods/log")).await?).into_owned())
    }

    async fn fetch(&self, query: &Query) -> Result<Listing, Error> {
        let mut found = Vec::new();
        let keep = |item: Box<RawValue>| found.push(Live::read(&query.kind, &item, query.detail).map(Into::into));
        self.each_item(query, true, keep).await?;
        found.into_iter().collect()
    }
}

pub(super) fn whole(kind: &Kind, body: &[u8]) -> Result<Live, Error> {
    Live::read(kind, serde_json::from_slice(body).map_err(garbled)?, Detail::Full)
}
