//! A local copy of one collection, kept current by a watch.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, bail};
use http::{Method, header};
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Api, JSON, METADATA, METADATA_LIST, send};
use crate::json::Object;
use crate::runtime::{lock, spawn};

type Objects = BTreeMap<String, Arc<Value>>;

#[derive(Clone)]
pub(crate) struct Store {
    /// `None` until the first list.
    objects: Arc<Mutex<Option<Objects>>>,
    changed: watch::Sender<()>,
}

impl Store {
    /// Follows the collection at `path` until `stop`, and signals `changed` after each change.
    pub fn follow(api: &Api, path: &str, changed: &watch::Sender<()>, stop: &CancellationToken) -> Self {
        Self::start(api, path, [JSON, JSON], changed, stop)
    }

    /// As [`Store::follow`], for metadata alone.
    pub fn follow_metadata(api: &Api, path: &str, changed: &watch::Sender<()>, stop: &CancellationToken) -> Self {
        Self::start(api, path, [METADATA_LIST, METADATA], changed, stop)
    }

    fn start(
        api: &Api,
        path: &str,
        accept: [&'static str; 2],
        changed: &watch::Sender<()>,
        stop: &CancellationToken,
    ) -> Self {
        let store = Self { objects: Arc::default(), changed: changed.clone() };
        let (follower, api, path) = (store.clone(), api.clone(), path.to_owned());
        spawn(stop, async move {
            loop {
                // A collection comes and goes with its CRD, so every failure is worth another try.
                let _ = follower.list_and_watch(&api, &path, accept).await;
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        });
        store
    }

    pub fn is_synced(&self) -> bool {
        lock(&self.objects).is_some()
    }

    pub fn all(&self) -> Vec<Arc<Value>> {
        lock(&self.objects).iter().flat_map(BTreeMap::values).cloned().collect()
    }

    /// The object with this `namespace/name` or `name`.
    pub fn get(&self, id: &str) -> Option<Arc<Value>> {
        lock(&self.objects).as_ref()?.get(id).cloned()
    }

    async fn list_and_watch(&self, api: &Api, path: &str, [list_as, watch_as]: [&str; 2]) -> Result<()> {
        let list = api.get_as(path, list_as).await?;
        *lock(&self.objects) = Some(list.items("/items").iter().map(|item| (item.id(), item.clone().into())).collect());
        self.changed.send_replace(());

        let separator = if path.contains('?') { '&' } else { '?' };
        let path = format!("{path}{separator}watch=true&resourceVersion={}", list.text("/metadata/resourceVersion"));
        let mut response = send(api.request(Method::GET, &path).header(header::ACCEPT, watch_as)).await?;
        let mut line = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            for part in chunk.split_inclusive(|byte| *byte == b'\n') {
                line.extend_from_slice(part);
                if line.ends_with(b"\n") {
                    self.record(serde_json::from_slice(&std::mem::take(&mut line))?)?;
                }
            }
        }
        Ok(())
    }

    fn record(&self, mut event: Value) -> Result<()> {
        let object = event["object"].take();
        let mut objects = lock(&self.objects);
        let objects = objects.get_or_insert_default();
        match event.text("/type") {
            "ADDED" | "MODIFIED" => objects.insert(object.id(), object.into()),
            "DELETED" => objects.remove(&object.id()),
            _ => bail!("the watch ended: {}", object.text("/message")),
        };
        self.changed.send_replace(());
        Ok(())
    }
}
