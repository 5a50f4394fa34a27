//! The manager's kubeconfig for a worker. The token goes from one cluster to the other, and nowhere else.

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value as Json, json};

use super::authority;
use crate::cluster::{Cluster, Endpoint, Error, Kind, Live, Object, ObjectId, View};
use crate::fleet::{Clusters, DeferredObject};
use crate::kueue::lifecycle::{self};
use crate::marks::{HASH, WORKER_ANNOTATION};
use crate::multikueue::token::{fleet_secrets, token_secret};
use crate::reconcile::Owner;
use crate::syntax::json::{Lookup, set};
use crate::syntax::yaml::{self, Limits};

pub const AUTHORITY: &str = "certificate-authority-data";

#[derive(Debug)]
pub struct Kubeconfig {
    pub fleet: String,
    pub worker: String,
    /// The name of its placeholder on the worker.
    pub token_secret: String,
    pub token_namespace: String,
    pub host: Option<String>,
    pub authority: Option<String>,
}

pub fn check_host(text: &str) -> Result<(), String> {
    let url = if text.contains("://") { text.parse() } else { format!("https://{text}").parse::<http::Uri>() };
    let is_plain =
        |url: &http::Uri| url.scheme_str() == Some("https") && url.host().is_some_and(|host| !host.is_empty());
    url.ok()
        .filter(|url| is_plain(url) && !text.contains('@'))
        .map(drop)
        .ok_or("It must be an https URL, with no user.".to_owned())
}

pub fn check_authority(text: &str) -> Result<(), String> {
    let problem = "It must be PEM text. Wrap base64 in `base64decode()` and a path in `file()`.";
    if text.contains("-----BEGIN CERTIFICATE-----") { Ok(()) } else { Err(problem.to_owned()) }
}

impl Kubeconfig {
    /// The Secret with, in place of its content, the settings that the content follows from.
    pub fn placeholder(&self, namespace: &str, name: &str) -> Json {
        let settings = json!([self.worker, self.token_secret, self.host, self.authority]).to_string();
        let metadata = json!({"name": name, "namespace": namespace});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"kubeconfig": settings}})
    }

    fn declared_server(&self) -> Option<String> {
        self.host.as_ref().map(|host| if host.contains("://") { host.clone() } else { format!("https://{host}") })
    }

    /// The kubeconfig's `cluster`, with the provider's CA unless one is declared.
    fn cluster(&self, endpoint: &Endpoint, token_secret: &Json) -> Json {
        let server = self.declared_server().unwrap_or_else(|| endpoint.server.to_string().trim_end_matches('/').into());
        let mut cluster = json!({"server": server});
        let declared = self.authority.as_ref().map(String::as_bytes).or(endpoint.authority.as_deref());
        // Kueue refuses a kubeconfig that skips verification, so the cluster's own CA stands in.
        let own = token_secret.at(&["data", "ca.crt"]).as_str().filter(|_| endpoint.insecure).map(str::to_owned);
        if let Some(authority) = declared.map(|pem| BASE64_STANDARD.encode(pem)).or(own) {
            set(&mut cluster, &[AUTHORITY], authority);
        }
        if let Some(name) = endpoint.tls_server_name.as_deref().filter(|_| self.host.is_none()) {
            set(&mut cluster, &["tls-server-name"], name);
        }
        cluster
    }

    /// The same with the CAs that suit a declared `host`, if those are others.
    fn for_host(&self, cluster: &Json, endpoint: &Endpoint, token_secret: &Json) -> Option<Json> {
        let host = self.declared_server().filter(|_| self.authority.is_none())?.parse().ok()?;
        let (providers, own) = (decoded(cluster, &[AUTHORITY]), decoded(token_secret, &["data", "ca.crt"]));
        let suited = authority::for_host(&host, &endpoint.server, providers.as_deref(), own.as_deref());
        let mut cluster = cluster.clone();
        set(&mut cluster, &[AUTHORITY], BASE64_STANDARD.encode(suited.filter(|pem| Some(pem) != providers.as_ref())?));
        Some(cluster)
    }

    /// Whether the manager is connected with just this `cluster` already.
    async fn works(&self, cluster: &Json, secret: &ObjectId, manager: &Cluster, view: View) -> Result<bool, Error> {
        let secrets = fleet_secrets(manager, &self.fleet, view).await?;
        let text = secrets.iter().find(|live| live.id == *secret).and_then(|live| kubeconfig_in(live));
        if text.is_none_or(|text| cluster_in(&text) != *cluster) {
            return Ok(false);
        }
        let query = lifecycle::query("MultiKueueCluster");
        let connections = manager.list_any_version(&query.labelled(Owner::fleet_selector(&self.fleet)), view).await?;
        let mut to_worker = connections.iter().filter(|live| live.annotation(WORKER_ANNOTATION) == Some(&self.worker));
        Ok(to_worker.any(|live| live.json().holds("Active")))
    }
}

pub fn decoded(json: &Json, path: &[&str]) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(json.at(path).as_str()?).ok()?).ok()
}

pub fn kubeconfig_in(secret: &Live) -> Option<String> {
    decoded(&secret.json(), &["data", "kubeconfig"])
}

pub fn cluster_in(kubeconfig: &str) -> Json {
    let config = yaml::parse_one(kubeconfig, Limits::USER).unwrap_or_default().value;
    config.items(&["clusters"]).next().map(|entry| entry.at(&["cluster"]).clone()).unwrap_or_default()
}

fn with_kubeconfig(placeholder: &Object, text: &str) -> Option<Object> {
    let mut body = placeholder.to_json();
    set(&mut body, &["stringData", "kubeconfig"], text);
    Object::new(body).ok()
}

#[async_trait]
impl DeferredObject for Kubeconfig {
    async fn resolve(
        &self,
        placeholder: &Object,
        manager: &Cluster,
        all: &Clusters,
        view: View,
    ) -> Result<Option<Object>, Error> {
        let Some(worker) = all.get(&self.worker) else { return Ok(None) };
        // The worker's own entry in `applied` reports this failure, which must not pass for the manager's.
        let Ok(secrets) = fleet_secrets(worker, &self.fleet, view).await else { return Ok(None) };
        let id = ObjectId::new(&Kind::secret(), Some(&self.token_namespace), &self.token_secret);
        let secret = token_secret(&secrets, &id).map(|live| live.json()).unwrap_or_default();
        let Some(token) = decoded(&secret, &["data", "token"]) else { return Ok(None) };

        let mut cluster = self.cluster(worker.endpoint(), &secret);
        // The manager's pod may trust CAs of which the provider knows nothing, so CAs that work are left as they are.
        if let Some(suited) = self.for_host(&cluster, worker.endpoint(), &secret)
            && !self.works(&cluster, placeholder.id(), manager, view).await?
        {
            cluster = suited;
        }
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "worker", "cluster": cluster}],
            "users": [{"name": "manager", "user": {"token": token}}],
            "contexts": [{"name": "worker", "context": {"cluster": "worker", "user": "manager"}}],
            "current-context": "worker",
        });
        Ok(with_kubeconfig(placeholder, &yaml::to_string(&config)))
    }

    /// Its content is still what the provider wrote, and has the host and the CA that are declared.
    fn may_be_right(&self, placeholder: &Object, live: &Live) -> bool {
        let text = kubeconfig_in(live).unwrap_or_default();
        let cluster = cluster_in(&text);
        with_kubeconfig(placeholder, &text).is_some_and(|written| live.annotation(HASH) == Some(written.hash()))
            && self.declared_server().is_none_or(|server| cluster.text(&["server"]) == server)
            && (self.authority.is_none() || decoded(&cluster, &[AUTHORITY]) == self.authority)
    }
}
