//! Waiting for a change. A watch only wakes the waiter, who then reads afresh, so a lost event or a broken watch
//! costs a moment and never the truth.

pub mod follow;

use std::future::ready;
use std::time::Duration;

use futures::future::join_all;
use futures::stream::{BoxStream, SelectAll};
use futures::{FutureExt, StreamExt, TryStreamExt};
use http_body_util::BodyDataStream;
use serde_json::Value as Json;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use super::read::METADATA;
use super::transport::client::ApiRequest;
use super::{Cluster, Query};

/// The longest that a waiter goes without looking.
const LOOK_ANYWAY: Duration = Duration::from_secs(2);

/// The same for a waiter who knows its events, while all its watches are open.
const LOOK_ANYWAY_IF_SIFTED: Duration = Duration::from_secs(10);

/// Events come in bursts, and one look serves a whole burst.
const SETTLE: Duration = Duration::from_millis(15);

/// No object that etcd takes is this large as JSON.
const LONGEST_EVENT: usize = 16 << 20;

/// Whether an event, with its whole object, is worth a look.
type Sieve = fn(&Json) -> bool;

/// The watches open at the first wait, so a condition that already holds costs none.
pub struct Changes<'a> {
    cluster: &'a Cluster,
    queries: Vec<Query>,
    sieve: Option<Sieve>,
    events: Option<SelectAll<BoxStream<'static, String>>>,
}

impl Changes<'_> {
    /// Wakes only for the events that `sieve` picks, and seldom for no reason.
    pub fn sifted(self, sieve: Sieve) -> Self {
        Self { sieve: Some(sieve), ..self }
    }

    /// Returns when something may have changed.
    pub async fn next(&mut self) {
        let events = match &mut self.events {
            Some(events) => events,
            None => {
                // Opening takes the cluster's locks, so it must never be left half done while the waiter reads.
                let opening = join_all(self.queries.iter().map(|query| self.cluster.watch(query, self.sieve)));
                let Ok(opened) = tokio::time::timeout(LOOK_ANYWAY, opening).await else { return };
                self.events.insert(opened.into_iter().flatten().collect())
            }
        };
        let is_complete = self.sieve.is_some() && events.len() == self.queries.len();
        match tokio::time::timeout(if is_complete { LOOK_ANYWAY_IF_SIFTED } else { LOOK_ANYWAY }, events.next()).await {
            Ok(Some(_)) => tokio::time::sleep(SETTLE).await,
            Ok(None) => tokio::time::sleep(LOOK_ANYWAY / 8).await,
            Err(_) => {}
        }
        while let Some(Some(_)) = events.next().now_or_never() {}
    }
}

impl Cluster {
    pub fn changes(&self, queries: impl IntoIterator<Item = Query>) -> Changes<'_> {
        Changes { cluster: self, queries: queries.into_iter().collect(), sieve: None, events: None }
    }

    async fn watch(&self, query: &Query, sieve: Option<Sieve>) -> Option<BoxStream<'static, String>> {
        // Version 0 replays what is there, which covers any change since the waiter last looked.
        let path = format!("{}watch=true&resourceVersion=0", query.path(&self.collection(&query.kind).await.ok()?));
        let call = ApiRequest::get(path, "watch", &query.kind.name);
        let Some(sieve) = sieve else { return self.events(&ApiRequest { accept: METADATA, ..call }).await };
        let is_picked = move |event: &String| ready(serde_json::from_str(event).map_or(true, |event| sieve(&event)));
        Some(self.events(&call).await?.filter(is_picked).boxed())
    }

    /// The text of each event of a watch, until it ends or breaks.
    pub(super) async fn events(&self, call: &ApiRequest<'_>) -> Option<BoxStream<'static, String>> {
        let (lease, body) = self.stream(call).await.ok()?;
        let bytes = StreamReader::new(BodyDataStream::new(body).map_err(std::io::Error::other));
        let lines = FramedRead::new(bytes, LinesCodec::new_with_max_length(LONGEST_EVENT));
        Some(lines.scan(lease, |_, line| ready(line.ok())).boxed())
    }
}
