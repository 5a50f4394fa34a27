//! How to reach a cluster as one user, and the kubeconfig that says the same.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::json::{Object, encoded};
use crate::pki::Identity;

/// An API server, and a credential for it.
#[derive(Clone, PartialEq, Eq)]
pub struct Access {
    /// The server's URL.
    pub host: String,
    /// The authority behind the server's certificate, as PEM.
    pub ca: String,
    pub credential: Credential,
}

/// What proves who a user is.
#[derive(Clone, PartialEq, Eq)]
pub enum Credential {
    Token(String),
    Certificate(Identity),
}

impl Access {
    /// The same server with another credential.
    pub fn with(&self, credential: Credential) -> Self {
        Self { credential, ..self.clone() }
    }

    /// The bearer token.
    pub fn token(&self) -> Result<&str> {
        match &self.credential {
            Credential::Token(token) => Ok(token),
            Credential::Certificate(_) => Err(crate::NotServed::error("a user who has a token")),
        }
    }

    /// A kubeconfig with one context of this name.
    pub fn kubeconfig(&self, context: &str) -> String {
        let user = match &self.credential {
            Credential::Token(token) => json!({ "token": token }),
            Credential::Certificate(identity) => json!({
                "client-certificate-data": encoded(&identity.certificate),
                "client-key-data": encoded(&identity.key),
            }),
        };
        let cluster = json!({ "server": self.host, "certificate-authority-data": encoded(&self.ca) });
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": context,
            "clusters": [{ "name": context, "cluster": cluster }],
            "users": [{ "name": context, "user": user }],
            "contexts": [{ "name": context, "context": { "cluster": context, "user": context } }],
        });
        format!("{kubeconfig:#}\n")
    }

    /// The current context of a kubeconfig that holds its authority and credential inline.
    pub fn from_kubeconfig(kubeconfig: &Value) -> Result<Self> {
        let entry = |list: &str, name: &Value| {
            let found = kubeconfig.items(&format!("/{list}s")).iter().find(|entry| entry["name"] == *name);
            found.map(|entry| &entry[list]).with_context(|| format!("the kubeconfig has no {list} {name}"))
        };
        let context = entry("context", &kubeconfig["current-context"])?;
        let (cluster, user) = (entry("cluster", &context["cluster"])?, entry("user", &context["user"])?);
        let credential = match (user.decoded("/client-certificate-data"), user.decoded("/client-key-data")) {
            (Some(certificate), Some(key)) => Credential::Certificate(Identity { certificate, key }),
            _ => Credential::Token(
                user["token"].as_str().context("the kubeconfig has no inline token or client certificate")?.to_owned(),
            ),
        };
        Ok(Self {
            host: cluster["server"].as_str().context("the kubeconfig has no server")?.to_owned(),
            ca: cluster.decoded("/certificate-authority-data").context("the kubeconfig has no inline authority")?,
            credential,
        })
    }

    /// The attributes that say this in the provider's `clusters` map.
    pub fn attributes(&self) -> Value {
        let mut attributes = json!({ "host": self.host, "cluster_ca_certificate": self.ca });
        match &self.credential {
            Credential::Token(token) => attributes["token"] = json!(token),
            Credential::Certificate(identity) => {
                attributes["client_certificate"] = json!(identity.certificate);
                attributes["client_key"] = json!(identity.key);
            }
        }
        attributes
    }
}
