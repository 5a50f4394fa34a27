//! A watch whose events are read, for changes that are over before the next list would see them.

use std::convert::Infallible;
use std::time::Duration;

use futures::StreamExt;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::cluster::discovery::collection::escape;
use crate::cluster::transport::client::ApiRequest;
use crate::cluster::{Cluster, Kind};

const RECONNECT_AFTER: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
struct Event<T> {
    object: T,
}

impl Cluster {
    /// Visits each form that an object of the kind takes after `resource_version`, until the future is dropped.
    ///
    /// A watch that ends starts again with the objects as they then are. It can so miss a change, and it reports no
    /// error, so the caller must also list.
    pub async fn follow<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        resource_version: &str,
        mut visit: impl FnMut(T),
    ) -> Infallible {
        let mut since = resource_version;
        loop {
            self.read_events(kind, since, &mut visit).await;
            since = "0";
            tokio::time::sleep(RECONNECT_AFTER).await;
        }
    }

    async fn read_events<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        since: &str,
        visit: &mut impl FnMut(T),
    ) -> Option<()> {
        let path = self.collection(kind).await.ok()?.path(None);
        let path = format!("{path}?watch=true&resourceVersion={}", escape(since));
        let mut events = self.events(&ApiRequest::get(path, "watch", &kind.name)).await?;
        loop {
            visit(serde_json::from_str::<Event<T>>(&events.next().await?).ok()?.object);
        }
    }
}
