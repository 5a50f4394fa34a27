//! A controller's certificate: kept in the Secret that it mounts, and injected wherever its Services are called.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use http::header;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::api::{self, Api, MERGE_PATCH, METADATA, STRATEGIC_PATCH, Store};
use crate::component::Component;
use crate::json::{Object, encoded};
use crate::node::{Container, Node, selects};
use crate::pki::{Authority, Identity};

const WEBHOOK_CONFIGURATIONS: [&str; 2] = [
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
];

pub(crate) struct Injector {
    webhooks: [Store; 2],
    /// By CRD UID. Only CRDs' metadata is watched.
    injected: Mutex<HashMap<String, Injection>>,
}

/// The bundle last written to a CRD.
struct Injection {
    bundle: String,
    /// The CRD's generation after the write, or 0 while there is no answer.
    generation: u64,
    /// Whether another bundle was written before. A controller that has stopped may still have such a write on its way.
    is_contested: bool,
}

impl Injector {
    pub fn new(follow: impl Fn(&'static str) -> Store) -> Self {
        Self { webhooks: WEBHOOK_CONFIGURATIONS.map(follow), injected: Mutex::default() }
    }

    /// Brings everything up to date. Returns the certificate to serve, or `None` if the pod mounts no Secret for one.
    pub async fn reconcile(&self, node: &Node, container: &Container, config: &Value) -> Result<Option<Identity>> {
        let Some(name) = secret_name(container) else { return Ok(None) };
        let api = node.api.acting_as(container.component.name());
        let id = format!("{}/{name}", container.pod.namespace());
        let mut secret = node.secrets.get(&id).context("the certificate's Secret is missing")?;
        if config.at("/internalCertManagement/enable") == false {
            return identity(&secret).context("nobody has issued the certificate").map(Some);
        }
        if identity(&secret).is_none() {
            secret = issue(&api, &secret).await?.into();
        }
        let bundle = secret.text("/data/ca.crt");
        self.inject_webhooks(&api, node, container, bundle).await?;
        if container.component == Component::Kueue {
            self.inject_crds(&api, node, bundle).await?;
        }
        Ok(identity(&secret))
    }

    async fn inject_webhooks(&self, api: &Api, node: &Node, container: &Container, bundle: &str) -> Result<()> {
        let is_stale = |webhook: &&Value| {
            let target = webhook.at("/clientConfig/service");
            let service = node.services.get(&format!("{}/{}", target.text("/namespace"), target.text("/name")));
            webhook.text("/clientConfig/caBundle") != bundle
                && service.is_some_and(|service| selects(&service, &container.pod))
        };
        for (store, path) in self.webhooks.iter().zip(WEBHOOK_CONFIGURATIONS) {
            ensure!(store.is_synced(), "the webhook configurations are not listed yet");
            for configuration in store.all() {
                let stale = configuration.items("/webhooks").iter().filter(is_stale);
                let webhooks: Vec<_> = stale
                    .map(|webhook| json!({ "name": webhook["name"], "clientConfig": { "caBundle": bundle } }))
                    .collect();
                if !webhooks.is_empty() {
                    let patch = json!({ "metadata": unchanged(&configuration), "webhooks": webhooks });
                    api.patch(&format!("{path}/{}", configuration.name()), STRATEGIC_PATCH, &patch).await?;
                }
            }
        }
        Ok(())
    }

    async fn inject_crds(&self, api: &Api, node: &Node, bundle: &str) -> Result<()> {
        let mut injected = self.injected.lock().await;
        let generation = |crd: &Value| crd.at("/metadata/generation").as_u64().unwrap_or_default();
        for crd in node.crds.all().iter().filter(|crd| crd.name().ends_with(".kueue.x-k8s.io")) {
            let owners = crd.items("/metadata/managedFields");
            let webhook = "/fieldsV1/f:spec/f:conversion/f:webhook";
            let converts = owners.iter().any(|owner| !owner.at(webhook).is_null());
            // Whoever changes or removes the bundle also takes it out of this manager's fields.
            let still_ours = owners.iter().any(|owner| {
                owner["manager"] == Component::Kueue.name()
                    && !owner.at(webhook).at("/f:clientConfig/f:caBundle").is_null()
            });
            let last = injected.get(crd.uid());
            let is_contested = last.is_some_and(|last| last.is_contested || last.bundle != bundle);
            let current = last.is_some_and(|last| {
                last.bundle == bundle && ((still_ours && !is_contested) || last.generation >= generation(crd))
            });
            if converts && !current {
                let injection = |generation| Injection { bundle: bundle.to_owned(), generation, is_contested };
                injected.insert(crd.uid().to_owned(), injection(0));
                let path = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}", crd.name());
                let patch =
                    json!({ "spec": { "conversion": { "webhook": { "clientConfig": { "caBundle": bundle } } } } });
                let request = api.patch_request(&path, MERGE_PATCH, &patch).header(header::ACCEPT, METADATA);
                injected.insert(crd.uid().to_owned(), injection(generation(&api::json(request).await?)));
            }
        }
        Ok(())
    }
}

fn secret_name(container: &Container) -> Option<&str> {
    let mounts = container.spec.items("/volumeMounts");
    let mount = mounts.iter().find(|mount| mount.text("/mountPath").contains("serving-certs"))?;
    let volume = container.pod.items("/spec/volumes").iter().find(|volume| volume["name"] == mount["name"])?;
    volume.at("/secret/secretName").as_str()
}

fn identity(secret: &Value) -> Option<Identity> {
    let part = |key| secret.decoded(&format!("/data/{key}")).filter(|pem| pem.contains("-----BEGIN"));
    part("ca.crt").and(Some(Identity { certificate: part("tls.crt")?, key: part("tls.key")? }))
}

/// Fills an empty Secret from a new authority, so a test can tell that it was wiped.
async fn issue(api: &Api, secret: &Value) -> Result<Value> {
    let authority = Authority::new("stand-in")?;
    let identity = authority.server(&[&format!("*.{}.svc", secret.namespace())])?;
    let data = json!({
        "ca.crt": encoded(&authority.certificate()), "ca.key": encoded(&authority.key()),
        "tls.crt": encoded(&identity.certificate), "tls.key": encoded(&identity.key),
    });
    let path = format!("/api/v1/namespaces/{}/secrets/{}", secret.namespace(), secret.name());
    api.patch(&path, MERGE_PATCH, &json!({ "metadata": unchanged(secret), "data": data })).await
}

/// Metadata that makes a patch fail if the object has changed since it was read.
pub(super) fn unchanged(object: &Value) -> Value {
    json!({ "resourceVersion": object.at("/metadata/resourceVersion") })
}
