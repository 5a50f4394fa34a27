//! The pages of a list. Each object is handed over as its page arrives, and the page is then dropped.

use bytes::Bytes;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;
use tokio::sync::{Mutex, Semaphore};

use super::METADATA_LIST;
use crate::cluster::discovery::collection::escape;
use crate::cluster::discovery::unserved;
use crate::cluster::object::live::decode;
use crate::cluster::transport::client::ApiRequest;
use crate::cluster::{Cluster, Detail, Error, Kind, Live, Nodes, Query, View};

/// The objects in the first page. Their size decides how many each later page holds.
const FIRST_PAGE: usize = 100;
const PAGE_BYTES: usize = 2 << 20;
const HELD_PAGE: usize = 1000;

/// Bounds the pages in flight, however many clusters are read at once. A list's first page takes one permit, since a
/// fleet has thousands of short lists. A long first page is small too until it is decoded, as the server compresses it.
pub(super) static IN_FLIGHT: Semaphore = Semaphore::const_new(256);

/// The permits that a page of [`PAGE_BYTES`] takes.
const FULL_PAGE: u32 = 16;

/// How often a list begins again because its snapshot has expired.
const NEW_STARTS: u32 = 3;

#[derive(Deserialize)]
struct Page<T> {
    metadata: ListMeta,
    items: Option<Vec<T>>,
}

#[derive(Deserialize)]
struct Named {
    metadata: Name,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Name {
    namespace: String,
    name: String,
}

/// What the server sorts a page's objects by.
fn keys(body: &[u8]) -> Result<impl DoubleEndedIterator<Item = String> + use<>, Error> {
    let items = decode::<Page<Named>>(body)?.items.unwrap_or_default();
    Ok(items.into_iter().map(|Named { metadata }| format!("{}/{}", metadata.namespace, metadata.name)))
}

/// How many objects a kind has, and the moment of the count.
pub struct Census {
    pub count: usize,
    pub resource_version: String,
}

impl Cluster {
    /// Takes one request, however many objects there are.
    pub async fn census(&self, kind: &Kind) -> Result<Census, Error> {
        let path = format!("{}?limit=1", self.collection(kind).await?.path(None));
        let call = ApiRequest { accept: METADATA_LIST, ..ApiRequest::get(path, "list", &kind.name) };
        let body = self.send(&call).await.map_err(|error| unserved(error, kind))?;
        let Page { metadata, items } = decode::<Page<IgnoredAny>>(&body)?;
        let remaining = metadata.remaining_item_count.and_then(|count| usize::try_from(count).ok()).unwrap_or(0);
        let count = remaining.saturating_add(items.unwrap_or_default().len());
        Ok(Census { count, resource_version: metadata.resource_version.unwrap_or_default() })
    }

    /// Visits every object that the query picks, once. Only the fields that `T` names are decoded.
    ///
    /// The kind is read at another version if the query's is not served. A kind served at none has no objects.
    pub async fn scan<T: DeserializeOwned>(&self, query: &Query, visit: impl FnMut(T)) -> Result<(), Error> {
        self.scan_if_served(query, visit).await.map(drop)
    }

    /// As [`Cluster::scan`], and tells whether the kind is served.
    pub async fn scan_if_served<T: DeserializeOwned>(
        &self,
        query: &Query,
        visit: impl FnMut(T),
    ) -> Result<bool, Error> {
        let visit = &Mutex::new(visit);
        let read = |query| async move { self.each_item(&query, false, &mut *visit.lock().await).await };
        Ok(self.at_first_served(query, View::Fresh, read).await?.is_some())
    }

    /// The nodes as this process first saw them, so that all uses share one reading.
    pub async fn nodes(&self) -> Result<&Nodes, Error> {
        self.cache.nodes.get_or_init(|| self.fresh_nodes()).await.as_ref().map_err(Clone::clone)
    }

    pub async fn fresh_nodes(&self) -> Result<Nodes, Error> {
        let mut nodes = Nodes::default();
        self.scan(&Query::new(Kind::new("v1", "Node"), Detail::Full), |node| nodes.add(node)).await?;
        Ok(nodes)
    }

    /// As [`Cluster::scan`], with each object as a [`Live`].
    pub async fn scan_live(&self, query: &Query, mut visit: impl FnMut(Live)) -> Result<(), Error> {
        let mut garbled = None;
        let read = |raw: Box<RawValue>| match Live::read(&query.kind, &raw, query.detail) {
            Ok(live) => visit(live),
            Err(error) => garbled = Some(error),
        };
        self.scan(query, read).await?;
        garbled.map_or(Ok(()), Err)
    }

    /// A list that the caller holds whole comes in large pages, which need no permit.
    pub(super) async fn each_item<T: DeserializeOwned>(
        &self,
        query: &Query,
        is_held: bool,
        mut visit: impl FnMut(T),
    ) -> Result<(), Error> {
        let path = query.path(&self.collection(&query.kind).await?);
        let (limit, mut permits) = if is_held { (HELD_PAGE, 0) } else { (FIRST_PAGE, 1) };
        let first = format!("{path}limit={limit}");
        let mut call = ApiRequest::get(first.clone(), "list", &query.kind.name);
        if query.detail == Detail::Metadata {
            call.accept = METADATA_LIST;
        }
        // After a new start, the objects up to this key have been visited.
        let (mut visited, mut last_page, mut starts) = (None, None::<Bytes>, 0);
        loop {
            let _turn = IN_FLIGHT.acquire_many(permits).await;
            let body = match (self.send(&call).await, last_page.take()) {
                (Err(error), Some(page)) if error.is_expired() && starts < NEW_STARTS => {
                    (visited, starts) = (keys(&page)?.next_back().max(visited), starts + 1);
                    call.path.clone_from(&first);
                    continue;
                }
                (body, _) => body.map_err(|error| unserved(error, &query.kind))?,
            };
            let Page { metadata, items } = decode::<Page<T>>(&body)?;
            let items = items.unwrap_or_default();
            let fitting = (PAGE_BYTES * items.len() / body.len().max(1)).clamp(10, 2000);
            let seen = match &visited {
                Some(visited) => keys(&body)?.take_while(|key| key <= visited).count(),
                None => 0,
            };
            items.into_iter().skip(seen).for_each(&mut visit);
            let Some(next) = metadata.continue_.filter(|next| !next.is_empty()) else { return Ok(()) };
            let limit;
            (limit, permits) = if is_held { (HELD_PAGE, 0) } else { (fitting, FULL_PAGE) };
            (call.path, last_page) = (format!("{path}limit={limit}&continue={}", escape(&next)), Some(body));
        }
    }
}
