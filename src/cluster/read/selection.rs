//! A list in one answer, for a few objects among many. The API server takes it from its cache, where a selector saves
//! work. A page would come from etcd, which is scanned until the page is full.

use std::fmt;
use std::io::{BufReader, Read};
use std::marker::PhantomData;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use tokio::sync::Mutex;

use super::pages::IN_FLIGHT;
use crate::cluster::discovery::collection::escape;
use crate::cluster::discovery::unserved;
use crate::cluster::object::live::garbled;
use crate::cluster::transport::client::ApiRequest;
use crate::cluster::transport::gzip;
use crate::cluster::{Cluster, Error, Query, View};

/// How recent a list must be.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Recency {
    /// It has every write so far. Before Kubernetes 1.31, or with an old etcd, that too takes a scan of etcd.
    #[default]
    Latest,
    /// As the API server's cache has it, and no older than this resource version if there is one.
    Cached(Option<String>),
}

impl Recency {
    fn parameters(&self) -> String {
        match self {
            Self::Latest => String::new(),
            Self::Cached(None) => "resourceVersion=0".to_owned(),
            Self::Cached(Some(version)) => {
                format!("resourceVersion={}&resourceVersionMatch=NotOlderThan", escape(version))
            }
        }
    }
}

/// What [`Cluster::select_at_least`] has visited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Selection,
    WholeKind,
}

impl Cluster {
    /// As [`Cluster::select`]. Where the server cannot select so, or one answer is too much, it visits every object of
    /// the kind instead, and some of them perhaps twice.
    pub async fn select_at_least<T: DeserializeOwned>(
        &self,
        query: &Query,
        fields: Option<&str>,
        recency: &mut Recency,
        mut visit: impl FnMut(T),
    ) -> Result<Extent, Error> {
        let whole = query.widest();
        let extent = if fields.is_none() && *query == whole { Extent::WholeKind } else { Extent::Selection };
        let selected = match self.select(query, fields, recency, &mut visit).await {
            // An older CRD or Kubernetes cannot select by that field.
            Err(error) if fields.is_some() && error.status().is_some_and(|status| status.code == 400) => {
                self.select(&whole, None, recency, &mut visit).await.map(|()| Extent::WholeKind)
            }
            selected => selected.map(|()| extent),
        };
        match selected {
            // With no selector, each page takes the server a short time, however many objects there are.
            Err(error) if error.is_too_much() => self.scan(&whole, visit).await.map(|()| Extent::WholeKind),
            selected => selected,
        }
    }

    /// As [`Cluster::scan`]. `recency` moves on, so that the next list of this kind is no older than this one.
    pub async fn select<T: DeserializeOwned>(
        &self,
        query: &Query,
        fields: Option<&str>,
        recency: &mut Recency,
        visit: impl FnMut(T),
    ) -> Result<(), Error> {
        let selector = fields.map(|fields| format!("fieldSelector={}&", escape(fields))).unwrap_or_default();
        let (parameters, visit) = (&(selector + &recency.parameters()), &Mutex::new(visit));
        let read = |query: Query| async move {
            let path = query.path(&self.collection(&query.kind).await?) + parameters;
            let call = ApiRequest { is_long: true, ..ApiRequest::get(path, "list", &query.kind.name) };
            let _turn = IN_FLIGHT.acquire_many(2).await;
            let answer = self.answer_to(&call).await.map_err(|error| unserved(error, &query.kind))?;
            let mut visit = visit.lock().await;
            each_item(gzip::reader(&answer.body, answer.is_compressed), &mut *visit)
        };
        let version = self.at_first_served(query, View::Fresh, read).await?.and_then(|(_, list)| list.resource_version);
        if let (Recency::Cached(last), Some(version)) = (recency, version.filter(|version| !version.is_empty())) {
            *last = Some(version);
        }
        Ok(())
    }
}

/// Decodes one object at a time, so that only the compressed answer is ever held whole.
fn each_item<T: DeserializeOwned>(body: impl Read, visit: &mut impl FnMut(T)) -> Result<ListMeta, Error> {
    let mut json = serde_json::Deserializer::from_reader(BufReader::with_capacity(64 << 10, body));
    let metadata = json.deserialize_map(List(Items(visit, PhantomData))).map_err(garbled)?;
    json.end().map_err(garbled)?;
    Ok(metadata)
}

struct List<I>(I);

struct Items<'a, T, F>(&'a mut F, PhantomData<T>);

impl<'de, T: DeserializeOwned, F: FnMut(T)> Visitor<'de> for List<Items<'_, T, F>> {
    type Value = ListMeta;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<ListMeta, A::Error> {
        let mut metadata = None;
        while let Some(key) = fields.next_key::<String>()? {
            match key.as_str() {
                "items" => fields.next_value_seed(&mut self.0)?,
                "metadata" => metadata = Some(fields.next_value()?),
                _ => _ = fields.next_value::<IgnoredAny>()?,
            }
        }
        metadata.ok_or_else(|| serde::de::Error::missing_field("metadata"))
    }
}

impl<'de, T: DeserializeOwned, F: FnMut(T)> DeserializeSeed<'de> for &mut Items<'_, T, F> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, items: D) -> Result<(), D::Error> {
        items.deserialize_any(self)
    }
}

impl<'de, T: DeserializeOwned, F: FnMut(T)> Visitor<'de> for &mut Items<'_, T, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list's items")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            (self.0)(item);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_list_passes_for_one() {
        for (body, expected) in [
            (r#"{"items":[1,2],"kind":"List","metadata":{"resourceVersion":"7"}}"#, Some(vec![1, 2])),
            (r#"{"metadata":{},"items":null}"#, Some(vec![])),
            (r#"{"metadata":{},"items":[1,2"#, None),
            (r#"{"metadata":{},"items":[1]}{"#, None),
            ("{}", None),
            ("<html>", None),
        ] {
            let mut items = Vec::<u8>::new();
            let read = each_item(body.as_bytes(), &mut |item| items.push(item));
            assert_eq!(read.ok().map(|_| items), expected, "{body}");
        }
    }
}
