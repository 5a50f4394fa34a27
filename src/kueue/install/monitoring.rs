//! The attribute `monitoring`: a monitor for the controller's metrics, and the rights that its scraper needs.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::Install;
use crate::syntax::json::{Lookup, set};

const RBAC: &str = "rbac.authorization.k8s.io";

/// Where Google's managed Prometheus runs its collectors, on GKE Standard and on Autopilot.
const GOOGLES_COLLECTORS: [&str; 2] = ["gmp-system", "gke-gmp-system"];

#[derive(Debug, Deserialize)]
pub struct Monitoring {
    kind: Option<String>,
    #[serde(default)]
    labels: BTreeMap<String, String>,
    scraper: Option<Scraper>,
    /// The form that release 0.2.0 wrote, in which Prometheus sends its own token.
    #[serde(skip)]
    pub(super) has_token_file: bool,
}

#[derive(Debug, Deserialize)]
struct Scraper {
    namespace: String,
    service_account: String,
}

fn account(namespace: &str, name: &str) -> Json {
    json!({"kind": "ServiceAccount", "namespace": namespace, "name": name})
}

impl Install<'_> {
    pub(super) fn monitor(&mut self, wanted: &Monitoring, uses_cert_manager: bool) {
        let Some((service, port)) = self.metrics_service() else {
            return self.refuse("monitoring", "its release has no Service for metrics. Remove it.");
        };
        let host = format!("{}.{}.svc", service.text(&["metadata", "name"]), self.operator.namespace);
        let (name, is_secured) = (format!("{}-metrics-scraper", self.operator.name), port["name"] == "https");
        let mut readers =
            Vec::from_iter(wanted.scraper.iter().map(|one| account(&one.namespace, &one.service_account)));
        let mut endpoint = json!({"path": "/metrics", "scheme": if is_secured { "https" } else { "http" }});
        let (api_version, kind, selector) = if wanted.kind.as_deref() == Some("PodMonitoring") {
            set(&mut endpoint, &["port"], port.get("targetPort").unwrap_or(&port["port"]).clone());
            set(&mut endpoint, &["interval"], "30s");
            if is_secured {
                if readers.is_empty() {
                    readers.extend(GOOGLES_COLLECTORS.map(|namespace| account(namespace, "collector")));
                }
                // Google's collector needs a role to read the Secret. For Prometheus, its operator reads it.
                let rule = json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": [name], "verbs": ["get", "list", "watch"]});
                self.grant("Role", &name, json!([rule]), &readers);
                let token = self.lend_token(&name, &mut readers);
                set(&mut endpoint, &["authorization"], json!({"type": "Bearer", "credentials": {"secret": token}}));
                set(&mut endpoint, &["tls", "insecureSkipVerify"], true);
            }
            ("monitoring.googleapis.com/v1", "PodMonitoring", self.pod_selector())
        } else {
            set(&mut endpoint, &["port"], port["name"].clone());
            let rule = |group, resources: &[&str]| json!({"apiGroups": [group], "resources": resources, "verbs": ["get", "list", "watch"]});
            let rules = [rule("", &["services", "endpoints", "pods"]), rule("discovery.k8s.io", &["endpointslices"])];
            self.grant("Role", &name, json!(rules), &readers);
            if is_secured {
                if wanted.has_token_file {
                    set(&mut endpoint, &["bearerTokenFile"], "/var/run/secrets/kubernetes.io/serviceaccount/token");
                } else {
                    let token = self.lend_token(&name, &mut readers);
                    set(&mut endpoint, &["authorization"], json!({"type": "Bearer", "credentials": token}));
                }
                let verified =
                    json!({"serverName": host, "ca": {"secret": {"name": self.metrics_secret(), "key": "ca.crt"}}});
                // Any other certificate is one that the controller makes up at each start.
                let is_known = uses_cert_manager && self.operator.is_kueue();
                set(
                    &mut endpoint,
                    &["tlsConfig"],
                    if is_known { verified } else { json!({"insecureSkipVerify": true}) },
                );
            }
            ("monitoring.coreos.com/v1", "ServiceMonitor", json!({"matchLabels": service.at(&["metadata", "labels"])}))
        };
        if is_secured {
            self.grant("ClusterRole", &name, json!([{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]), &readers);
        }
        let monitor =
            json!({"metadata": {"labels": wanted.labels}, "spec": {"selector": selector, "endpoints": [endpoint]}});
        self.add(api_version, kind, &format!("{}-metrics-monitor", self.operator.deployment), &monitor);
    }

    /// The Service for metrics, and its port.
    fn metrics_service(&self) -> Option<(Json, Json)> {
        let services = self.objects.iter().filter(|object| object.id().is("", "Service"));
        let ports = services.flat_map(|one| one.manifest().items(&["spec", "ports"]).map(move |port| (one, port)));
        let mut named = ports.filter(|(_, port)| port["name"].is_string());
        let own = named.clone().find(|(service, _)| service.id().name.contains("metrics"));
        let (service, port) =
            own.or_else(|| named.find(|(_, port)| port["name"] == "metrics" || port["name"] == "http"))?;
        Some((service.manifest().clone(), port.clone()))
    }

    /// Google's collector sends no token of its own, and a Prometheus may refuse a monitor that asks for its own. Both
    /// take one from a Secret beside the monitor. This makes that Secret, and its account a reader of the metrics.
    fn lend_token(&mut self, name: &str, readers: &mut Vec<Json>) -> Json {
        self.add("v1", "ServiceAccount", name, &json!({}));
        let metadata = json!({"annotations": {"kubernetes.io/service-account.name": name}});
        self.add("v1", "Secret", name, &json!({"type": "kubernetes.io/service-account-token", "metadata": metadata}));
        readers.push(account(&self.operator.namespace, name));
        json!({"name": name, "key": "token"})
    }

    fn grant(&mut self, kind: &str, name: &str, rules: Json, subjects: &[Json]) {
        if !subjects.is_empty() {
            let binding = json!({"roleRef": {"apiGroup": RBAC, "kind": kind, "name": name}, "subjects": subjects});
            self.add(&format!("{RBAC}/v1"), kind, name, &json!({"rules": rules}));
            self.add(&format!("{RBAC}/v1"), &format!("{kind}Binding"), name, &binding);
        }
    }
}
