//! Writes. Each is safe to repeat, since one whose answer was lost is sent again.

pub mod empty_maps;
mod undecodable;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::Method;
use serde_json::{Value as Json, json};

use super::discovery::collection::escape;
use super::error::blank_out;
use super::read::{METADATA, whole};
use super::transport::client::{Answer, ApiRequest};
use super::{Cluster, Error, Kind, Live, ObjectId};
use crate::syntax::json::Lookup;

pub const FIELD_MANAGER: &str = "terraform-provider-kueue";

/// What becomes of a deleted object's children.
#[derive(Clone, Copy, Debug)]
pub enum Propagation {
    Background,
    Orphan,
}

/// An object as the API server has stored it, and the warnings that came with the answer.
pub struct Written {
    pub live: Live,
    pub warnings: Vec<String>,
}

impl Written {
    fn of(kind: &Kind, body: &Json, answer: Answer) -> Result<Self, Error> {
        let mut warnings = answer.warnings;
        warnings.iter_mut().for_each(|text| blank_out(text, &credentials(kind, body)));
        Ok(Self { live: whole(kind, &answer.body)?, warnings })
    }
}

fn call<'a>(
    method: Method,
    verb: &'static str,
    kind: &'a Kind,
    path: String,
    body: (&'static str, &Json),
) -> ApiRequest<'a> {
    // A CRD's answer would be as large as its schema, and nobody reads it.
    let accept = if *kind == Kind::crd() { METADATA } else { "application/json" };
    let body = Some((body.0, Bytes::from(body.1.to_string())));
    ApiRequest { method, accept, body, ..ApiRequest::get(path, verb, &kind.name) }
}

impl Cluster {
    /// Server-side apply, taking any field that another manager holds.
    pub async fn apply(&self, kind: &Kind, id: &ObjectId, body: &Json, manager: &str) -> Result<Written, Error> {
        let parameters = format!("fieldManager={}", escape(manager));
        let refusal = match self.send_apply(kind, id, body, &parameters).await {
            Ok(applied) => return Written::of(kind, body, applied),
            Err(error) => error,
        };
        let Some(without_empty_maps) = empty_maps::without_refused(body, &refusal) else { return Err(refusal) };
        self.send_apply(kind, id, &without_empty_maps, &parameters).await?;
        Written::of(kind, body, self.send_apply(kind, id, body, &parameters).await?)
    }

    async fn send_apply(&self, kind: &Kind, id: &ObjectId, body: &Json, parameters: &str) -> Result<Answer, Error> {
        let path = self.path(kind, id).await?;
        // An apply refuses unknown fields in any case. `Strict` parses the body once more, to find repeated keys that
        // ours cannot have, and for a CRD that is dear.
        let validation = if id.is_crd() { "Ignore" } else { "Strict" };
        let path = format!("{path}?{parameters}&force=true&fieldValidation={validation}");
        let applied =
            self.answer_to(&call(Method::PATCH, "patch", kind, path, ("application/apply-patch+yaml", body))).await;
        applied.map_err(|error| match error {
            error if error.is_not_found() && !error.is_namespace_missing() => Error::NotServed(kind.clone()),
            error => fit_to_show(error, kind, body),
        })
    }

    /// A JSON merge patch. With `metadata.resourceVersion` in it, a changed object gives a conflict.
    pub async fn merge(&self, live: &Live, patch: &Json) -> Result<Live, Error> {
        self.merge_as(FIELD_MANAGER, live, patch).await
    }

    /// As [`Self::merge`], with the fields recorded as another manager's.
    pub async fn merge_as(&self, manager: &str, live: &Live, patch: &Json) -> Result<Live, Error> {
        let path = format!("{}?fieldManager={}", self.path(&live.kind, &live.id).await?, escape(manager));
        let patch = ("application/merge-patch+json", patch);
        whole(&live.kind, &self.send(&call(Method::PATCH, "patch", &live.kind, path, patch)).await?)
    }

    /// A JSON merge patch of the status, unless the object has changed since it was read.
    pub async fn merge_status(&self, live: &Live, status: Json) -> Result<(), Error> {
        let path = format!("{}/status?fieldManager={FIELD_MANAGER}", self.path(&live.kind, &live.id).await?);
        let patch = json!({"metadata": {"resourceVersion": live.metadata.resource_version}, "status": status});
        self.send(&call(Method::PATCH, "patch", &live.kind, path, ("application/merge-patch+json", &patch)))
            .await
            .map(drop)
    }

    /// Has the API server store an object again, at its CRD's storage version, by a patch that changes nothing. Through
    /// the status, not even a mutating webhook can change the spec.
    pub async fn store_again(&self, kind: &Kind, id: &ObjectId, through_status: bool) -> Result<(), Error> {
        let subresource = if through_status { "/status" } else { "" };
        let path = format!("{}{subresource}?fieldManager={FIELD_MANAGER}", self.path(kind, id).await?);
        let patch = call(Method::PATCH, "patch", kind, path, ("application/merge-patch+json", &json!({})));
        match self.send(&ApiRequest { accept: METADATA, ..patch }).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn replace(&self, live: &Live, body: &Json) -> Result<Live, Error> {
        let path = format!("{}?fieldManager={FIELD_MANAGER}", self.path(&live.kind, &live.id).await?);
        let replaced = self.send(&call(Method::PUT, "update", &live.kind, path, ("application/json", body))).await;
        whole(&live.kind, &replaced.map_err(|error| fit_to_show(error, &live.kind, body))?)
    }

    /// Makes the object unless one of its name is there.
    pub async fn create(&self, kind: &Kind, namespace: Option<&str>, body: &Json) -> Result<(), Error> {
        self.send_create(kind, namespace, body, "").await
    }

    /// Tells whether the object would be accepted as a new one. The API server looks for an object of the same name
    /// last, after validation and admission, so this works while the old object is still there.
    pub async fn dry_run_create(&self, kind: &Kind, id: &ObjectId, body: &Json) -> Result<(), Error> {
        let namespace = id.namespace.as_deref().or(Some("default"));
        self.send_create(kind, namespace, body, "&dryRun=All&fieldValidation=Strict").await
    }

    async fn send_create(&self, kind: &Kind, namespace: Option<&str>, body: &Json, more: &str) -> Result<(), Error> {
        let path = format!("{}?fieldManager={FIELD_MANAGER}{more}", self.collection(kind).await?.path(namespace));
        match self.send(&call(Method::POST, "create", kind, path, ("application/json", body))).await {
            Err(error) if error.status().is_some_and(|status| status.reason == "AlreadyExists") => Ok(()),
            created => created.map(drop).map_err(|error| fit_to_show(error, kind, body)),
        }
    }

    /// Passes the object through admission, and stores nothing. It is an apply, since the API server holds a create
    /// for two seconds while its CRD is new.
    pub async fn dry_run(&self, kind: &Kind, id: &ObjectId, body: &Json) -> Result<(), Error> {
        let parameters = format!("fieldManager={FIELD_MANAGER}&dryRun=All");
        let Err(refusal) = self.send_apply(kind, id, body, &parameters).await else { return Ok(()) };
        let Some(without_empty_maps) = empty_maps::without_refused(body, &refusal) else { return Err(refusal) };
        self.send_apply(kind, id, &without_empty_maps, &parameters).await.map(drop)
    }

    /// Requests the deletion of exactly this object, as it was read. One that has changed since gives a conflict.
    pub async fn delete(&self, live: &Live, propagation: Propagation) -> Result<(), Error> {
        let options = json!({
            "apiVersion": "v1",
            "kind": "DeleteOptions",
            "propagationPolicy": format!("{propagation:?}"),
            "preconditions": {"uid": live.metadata.uid, "resourceVersion": live.metadata.resource_version},
        });
        let path = self.path(&live.kind, &live.id).await?;
        match self.send(&call(Method::DELETE, "delete", &live.kind, path, ("application/json", &options))).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    async fn path(&self, kind: &Kind, id: &ObjectId) -> Result<String, Error> {
        Ok(self.collection(kind).await?.object_path(id.namespace.as_deref(), &id.name))
    }
}

fn fit_to_show(error: Error, kind: &Kind, body: &Json) -> Error {
    undecodable::explained(error, body).without(&credentials(kind, body))
}

/// The values of a body that are likely to be credentials.
fn credentials(kind: &Kind, body: &Json) -> Vec<String> {
    secret_values(kind, body).into_iter().chain(container_values(body).into_iter().map(str::to_owned)).collect()
}

/// Every container's variables and arguments. The API server quotes a whole pod template when it refuses to change one.
fn container_values(json: &Json) -> Vec<&str> {
    match json {
        Json::Object(entries) => {
            let words = json.items(&["args"]).chain(json.items(&["command"]));
            let own = json.items(&["env"]).map(|variable| &variable["value"]).chain(words).filter_map(Json::as_str);
            own.chain(entries.values().flat_map(container_values)).collect()
        }
        Json::Array(items) => items.iter().flat_map(container_values).collect(),
        _ => Vec::new(),
    }
}

/// A Secret's values, as sent and decoded.
fn secret_values(kind: &Kind, body: &Json) -> Vec<String> {
    let data = body.get("data").and_then(Json::as_object).filter(|_| *kind == Kind::secret());
    let sent =
        data.into_iter().flatten().map(|(_, value)| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    sent.flat_map(|text| {
        [BASE64_STANDARD.decode(&text).ok().and_then(|bytes| String::from_utf8(bytes).ok()), Some(text)]
    })
    .flatten()
    .collect()
}
