//! The ports, paths and names that the objects around a controller expect its Configuration to use.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::Config;
use super::finding::ConfigFindings;
use crate::kueue::node::Node;
use crate::release::Operator;

const CERTIFICATE_FOLDER: &str = "/tmp/k8s-webhook-server/serving-certs";
pub const METRICS_CERTIFICATE_FOLDER: &str = "/etc/kueue/metrics/certs";
const WEBHOOK_PORT: i64 = 9443;
const METRICS_PORT: i64 = 8443;
const VISIBILITY_PORT: i64 = 8082;
const PROBE_PORT: i64 = 8081;

/// What an install does not have is not checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wiring {
    webhook_port: Option<i64>,
    metrics_port: Option<i64>,
    visibility_port: Option<i64>,
    readiness: Option<(i64, String)>,
    liveness: Option<(i64, String)>,
    /// By folder, with the name of the Secret if the volume is one.
    mounts: BTreeMap<String, Option<String>>,
}

impl Wiring {
    /// Of a release without patches.
    pub fn shipped(operator: &Operator) -> Self {
        Self {
            webhook_port: Some(WEBHOOK_PORT),
            metrics_port: Some(METRICS_PORT),
            visibility_port: operator.is_kueue().then_some(VISIBILITY_PORT),
            readiness: Some((PROBE_PORT, "/readyz".to_owned())),
            liveness: Some((PROBE_PORT, "/healthz".to_owned())),
            mounts: BTreeMap::from([(CERTIFICATE_FOLDER.to_owned(), Some(operator.certificate_secret()))]),
        }
    }

    /// Of an install's Deployment and its Services, which `service` finds by name.
    pub fn of<'a>(operator: &Operator, deployment: &Json, service: impl Fn(&str) -> Option<&'a Json>) -> Self {
        fn named<'a>(list: &Node<'a>, name: &str) -> Node<'a> {
            list.items().find(|item| item.at("name").text() == name).unwrap_or(Node::root(&Json::Null))
        }
        let pod = Node::root(deployment).at("spec.template.spec");
        let container = named(&pod.at("containers"), &operator.container);
        let number = |port: Node| {
            port.value.as_i64().or(named(&container.at("ports"), port.text()).at("containerPort").value.as_i64())
        };
        let target = |name: &str| number(Node::root(service(name)?).at("spec.ports").items().next()?.at("targetPort"));
        let probe = |key: &str| {
            let request = container.child(key).at("httpGet");
            Some((number(request.at("port"))?, request.at("path").text().to_owned()))
        };
        // JobSet's flags win over its file.
        let lacks = |flag: &str| {
            !container.at("args").texts().any(|argument| argument.trim_start_matches('-').starts_with(flag))
        };
        let mounts = container.at("volumeMounts").items().map(|mount| {
            let secret = named(&pod.at("volumes"), mount.at("name").text()).at("secret.secretName").value.as_str();
            (mount.at("mountPath").text().trim_end_matches('/').to_owned(), secret.map(str::to_owned))
        });
        Self {
            webhook_port: operator.webhook.as_ref().and_then(|webhook| target(&webhook.service)),
            metrics_port: target(&operator.metrics_service()).filter(|_| lacks("metrics-bind-address")),
            visibility_port: target(&format!("{}-visibility-server", operator.name))
                .filter(|_| lacks("visibility-server-port")),
            readiness: probe("readinessProbe").filter(|_| lacks("health-probe-bind-address")),
            liveness: probe("livenessProbe").filter(|_| lacks("health-probe-bind-address")),
            mounts: mounts.collect(),
        }
    }

    pub(super) fn check(&self, config: &Config, found: &mut ConfigFindings) {
        self.check_ports(config, found);
        self.check_certificates(config, found);
        let (namespace, installed) = (config.root().at("namespace"), &config.target.operator.namespace);
        if namespace.is_set() && namespace.text() != installed {
            let text = format!(
                "The controller is installed in {installed}, and keeps its Secrets there. Remove this key, or set the attribute `namespace`."
            );
            found.misfit(&namespace, text);
        }
    }

    fn check_ports(&self, config: &Config, found: &mut ConfigFindings) {
        let root = config.root();
        let mut expect = |keys: &str, default: i64, user: &str, expected: Option<i64>| {
            let node = root.at(keys);
            let port = match node.value {
                Json::String(address) if !address.is_empty() => {
                    address.rsplit_once(':').and_then(|(_, port)| port.parse().ok())
                }
                value => value.as_i64().or(Some(default)),
            };
            if let Some(expected) = expected.filter(|expected| port != Some(*expected)) {
                let text = format!(
                    "The install has {user} on port {expected}. Listen on that port, or change {user} with `patches`."
                );
                found.misfit(&node, text);
            }
        };
        let metrics = self.metrics_port.filter(|_| root.at("metrics.bindAddress").text() != "0");
        let visibility = self.visibility_port.filter(|_| config.gate("VisibilityOnDemand"));
        expect("webhook.port", WEBHOOK_PORT, "the webhook Service", self.webhook_port);
        expect("metrics.bindAddress", METRICS_PORT, "the metrics Service", metrics);
        expect("visibilityServer.bindPort", VISIBILITY_PORT, "the visibility Service", visibility);
        for (port, _) in [&self.readiness, &self.liveness].into_iter().flatten() {
            expect("health.healthProbeBindAddress", PROBE_PORT, "the probes", Some(*port));
        }
        for (key, default, probe) in [
            ("readinessEndpointName", "/readyz", &self.readiness),
            ("livenessEndpointName", "/healthz", &self.liveness),
        ] {
            let node = root.at("health").at(key);
            if let Some((_, path)) = probe.as_ref().filter(|(_, path)| path != node.text_or(default)) {
                found.misfit(
                    &node,
                    format!("The probe asks for {path}. Write that, or change the probe with `patches`."),
                );
            }
        }
    }

    fn check_certificates(&self, config: &Config, found: &mut ConfigFindings) {
        let (root, operator) = (config.root(), &config.target.operator);
        let is_mounted =
            |folder: &str| self.mounts.keys().any(|mount| folder.starts_with(mount) || mount.starts_with(folder));
        let folder = root.at("webhook.certDir");
        let folder_name = folder.text_or(CERTIFICATE_FOLDER).trim_end_matches('/');
        if folder.is_set() && !is_mounted(folder_name) {
            found.misfit(&folder, "No certificate is mounted there. Remove this key, or mount one with `patches`.");
        }
        let block = root.at("internalCertManagement");
        if *block.at("enable").value == false {
            if operator.is_kueue() && !is_mounted(METRICS_CERTIFICATE_FOLDER) {
                let text = format!(
                    "Without its own certificates, Kueue exits unless some are mounted at {METRICS_CERTIFICATE_FOLDER}. Remove \
                     this key, set `cert_manager`, or mount them and give the webhooks their CA with `patches`."
                );
                found.misfit(&block.at("enable"), text);
            }
            return;
        }
        let service = block.at("webhookServiceName");
        if let Some(webhook) =
            operator.webhook.as_ref().filter(|webhook| service.is_set() && service.text() != webhook.service)
        {
            found.misfit(&service, format!("The webhooks call the Service {}. Remove this key.", webhook.service));
        }
        let secret = block.at("webhookSecretName");
        if let Some(Some(mounted)) = self.mounts.get(folder_name)
            && mounted != secret.text_or(&operator.certificate_secret())
        {
            found.misfit(
                &secret,
                format!("The pod mounts the Secret {mounted}. Write that name, or change the volume with `patches`."),
            );
        }
    }
}
