//! Async calls to an API server, by path.

mod store;

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use http::{Method, header};
use reqwest::{Certificate, ClientBuilder, RequestBuilder, Response};
use serde_json::Value;
pub(crate) use store::Store;

use crate::access::{Access, Credential};
use crate::json::Object;

pub const JSON: &str = "application/json";
/// Asks for an object's metadata alone, which spares both sides a CRD's schema.
pub const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
pub const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
pub const MERGE_PATCH: &str = "application/merge-patch+json";
pub const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";
pub const APPLY_PATCH: &str = "application/apply-patch+yaml";

/// An API server's refusal.
#[derive(Debug)]
pub struct Refusal {
    /// The HTTP status.
    pub code: u16,
    pub message: String,
}

impl Refusal {
    /// The HTTP status behind an error, if an API server gave one.
    pub fn code_of(error: &anyhow::Error) -> Option<u16> {
        error.downcast_ref::<Self>().map(|refusal| refusal.code)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.message, self.code)
    }
}

impl std::error::Error for Refusal {}

/// Turns "not found" into `None`.
pub(crate) fn optional<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if Refusal::code_of(&error) == Some(404) => Ok(None),
        other => other.map(Some),
    }
}

/// An HTTP client that trusts one authority and uses no proxy.
pub(crate) fn http_client(ca: &str) -> Result<ClientBuilder> {
    crate::pki::install_crypto();
    let roots = Certificate::from_pem_bundle(ca.as_bytes())?;
    Ok(reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).tls_certs_only(roots))
}

#[derive(Clone)]
pub(crate) struct Api {
    http: reqwest::Client,
    access: Access,
    agent: &'static str,
}

impl Api {
    /// The API server also takes `agent` as the field manager of what is written.
    pub fn new(access: &Access, agent: &'static str) -> Result<Self> {
        let mut builder = http_client(&access.ca)?.connect_timeout(Duration::from_secs(10));
        if let Credential::Certificate(identity) = &access.credential {
            let pem = format!("{}\n{}", identity.certificate, identity.key);
            builder = builder.identity(reqwest::Identity::from_pem(pem.as_bytes())?);
        }
        Ok(Self { http: builder.build()?, access: access.clone(), agent })
    }

    /// The same connection under another field manager.
    pub fn acting_as(&self, agent: &'static str) -> Self {
        Self { agent, ..self.clone() }
    }

    pub fn host(&self) -> &str {
        &self.access.host
    }

    pub fn ca(&self) -> &str {
        &self.access.ca
    }

    /// Opens a watch on a collection, and closes it again.
    pub async fn can_watch(&self, path: &str) -> Result<()> {
        let request = self.request(Method::GET, &format!("{path}?watch=true&resourceVersion=0&labelSelector=nothing"));
        send(request).await.map(drop)
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let url = format!("{}{path}", self.access.host.trim_end_matches('/'));
        let request = self.http.request(method, url).header(header::USER_AGENT, self.agent);
        match &self.access.credential {
            Credential::Token(token) => request.bearer_auth(token),
            Credential::Certificate(_) => request,
        }
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        self.get_as(path, JSON).await
    }

    pub async fn get_as(&self, path: &str, accept: &str) -> Result<Value> {
        json(self.request(Method::GET, path).header(header::ACCEPT, accept)).await
    }

    pub async fn get_text(&self, path: &str) -> Result<String> {
        Ok(send(self.request(Method::GET, path).timeout(LIMIT)).await?.text().await?)
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Value> {
        json(self.request(Method::POST, path).json(body)).await
    }

    pub async fn patch(&self, path: &str, kind: &str, body: &Value) -> Result<Value> {
        json(self.patch_request(path, kind, body)).await
    }

    pub fn patch_request(&self, path: &str, kind: &str, body: &Value) -> RequestBuilder {
        self.request(Method::PATCH, path).header(header::CONTENT_TYPE, kind).body(body.to_string())
    }

    pub async fn delete(&self, path: &str, options: &Value) -> Result<()> {
        send(self.request(Method::DELETE, path).json(options).timeout(LIMIT)).await.map(drop)
    }
}

const LIMIT: Duration = Duration::from_secs(90);

pub(crate) async fn json(request: RequestBuilder) -> Result<Value> {
    Ok(serde_json::from_slice(&send(request.timeout(LIMIT)).await?.bytes().await?)?)
}

async fn send(request: RequestBuilder) -> Result<Response> {
    let response = request.send().await?;
    if response.status().is_success() {
        return Ok(response);
    }
    let code = response.status().as_u16();
    let body = response.text().await?;
    let message = serde_json::from_str::<Value>(&body).map_or(body.clone(), |status| status.text("/message").into());
    Err(Refusal { code, message }.into())
}
