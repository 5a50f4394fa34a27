//! The texts of Kubernetes's own objects that are known to hold no credential.

use crate::marks::{AUTOSCALED, WORKER_ANNOTATION};
use crate::syntax::duration;
use crate::syntax::names::suggests_a_secret;

const ANNOTATIONS: [&str; 11] = [
    AUTOSCALED,
    "azure.workload.identity/client-id",
    "azure.workload.identity/tenant-id",
    "eks.amazonaws.com/audience",
    "eks.amazonaws.com/role-arn",
    "eks.amazonaws.com/token-expiration",
    "iam.gke.io/gcp-service-account",
    WORKER_ANNOTATION,
    "prometheus.io/path",
    "prometheus.io/port",
    "prometheus.io/scheme",
];

/// The last part of a label's key, where that is known to say what an object is or whose.
const LABELS: [&str; 20] = [
    "accelerator",
    "app",
    "chart",
    "chip",
    "cluster",
    "component",
    "control-plane",
    "cost-center",
    "department",
    "env",
    "environment",
    "owner",
    "pool",
    "project",
    "prometheus",
    "region",
    "release",
    "team",
    "tier",
    "zone",
];

const VARIABLES: [&str; 14] = [
    "AWS_DEFAULT_REGION",
    "AWS_REGION",
    "GODEBUG",
    "GOGC",
    "GOMAXPROCS",
    "GOMEMLIMIT",
    "KUBERNETES_CLUSTER_DOMAIN",
    "LOG_LEVEL",
    "NAMESPACE",
    "NO_PROXY",
    "POD_NAMESPACE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "TZ",
];

const FLAGS: [&str; 18] = [
    "alsologtostderr",
    "config",
    "feature-gates",
    "health-probe-bind-address",
    "kube-api-burst",
    "kube-api-qps",
    "leader-election-namespace",
    "lock-namespace",
    "logtostderr",
    "metrics-addr",
    "metrics-bind-address",
    "metrics-cert-path",
    "v",
    "zap-devel",
    "zap-encoder",
    "zap-log-level",
    "zap-stacktrace-level",
    "zap-time-encoding",
];

/// The fields of a pod that hold nothing but names, selectors, amounts and choices, at any depth.
const OF_POD: [&str; 16] = [
    "affinity",
    "dnsConfig",
    "dnsPolicy",
    "hostAliases",
    "imagePullSecrets",
    "nodeName",
    "nodeSelector",
    "preemptionPolicy",
    "priorityClassName",
    "resources",
    "restartPolicy",
    "runtimeClassName",
    "schedulerName",
    "securityContext",
    "tolerations",
    "topologySpreadConstraints",
];

const OF_CONTAINER: [&str; 14] = [
    "$patch",
    "envFrom",
    "image",
    "imagePullPolicy",
    "name",
    "ports",
    "resizePolicy",
    "resources",
    "restartPolicy",
    "securityContext",
    "terminationMessagePath",
    "terminationMessagePolicy",
    "volumeMounts",
    "workingDir",
];

const OF_VOLUME: [&str; 10] = [
    "$patch",
    "configMap",
    "downwardAPI",
    "emptyDir",
    "hostPath",
    "image",
    "name",
    "persistentVolumeClaim",
    "projected",
    "secret",
];

pub fn is_switch(text: &str) -> bool {
    ["", "true", "false"].contains(&text)
}

/// One name, number, path or address, or a list of them. A URL and a login are none of these.
pub fn is_setting(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.,:/=*[]".contains(c)) && !text.contains("://")
}

/// Made of words and of short codes such as `h100`, which no generated key is.
pub fn is_words(text: &str) -> bool {
    let is_word = |run: &str| match run.chars().count() {
        0..=5 => true,
        6..=16 => run.starts_with(char::is_alphabetic) && run.chars().skip(1).all(char::is_lowercase),
        _ => false,
    };
    text.split(|c: char| !c.is_alphanumeric()).all(is_word)
}

/// Sentences that were written for people to read.
pub fn is_prose(text: &str) -> bool {
    is_words(text) && !text.contains(['@', '=']) && !text.contains("://") && !suggests_a_secret(text)
}

/// For a field that no table has: a duration, or one of an API's choices such as `BestEffort`.
pub fn is_choice(field: &str, text: &str) -> bool {
    let words: String = text.chars().flat_map(|c| c.is_uppercase().then_some(' ').into_iter().chain([c])).collect();
    let is_camel_case = text.chars().all(|c| c.is_ascii_alphabetic())
        && words.starts_with(' ')
        && words.split_whitespace().count() <= 4
        && words.split_whitespace().all(|word| (3..=12).contains(&word.len()));
    (is_camel_case || duration::check_positive(text).is_ok()) && !suggests_a_secret(field)
}

pub fn label(key: &str, text: &str) -> bool {
    let (domain, name) = key.rsplit_once('/').unwrap_or(("", key));
    let is_of_kubernetes = ["kubernetes.io", "k8s.io"].iter().any(|own| domain.ends_with(own));
    (is_of_kubernetes && !suggests_a_secret(name) || LABELS.contains(&name)) && is_prose(text)
}

pub fn annotation(key: &str, text: &str) -> bool {
    // A Google service account is an e-mail address.
    let is_account = |(name, domain): (&str, &str)| is_setting(name) && domain.ends_with(".gserviceaccount.com");
    ANNOTATIONS.contains(&key) && (is_setting(text) || text.split_once('@').is_some_and(is_account))
}

pub fn variable(name: &str, text: &str) -> bool {
    match name.to_uppercase().as_str() {
        "HTTP_PROXY" | "HTTPS_PROXY" => {
            let host = text.split_once("://").map_or(text, |(_, host)| host).trim_end_matches('/');
            is_setting(host) && !host.contains(['/', '='])
        }
        name => VARIABLES.contains(&name) && is_setting(text),
    }
}

pub fn flag(flag: &str, text: &str) -> bool {
    FLAGS.contains(&flag.trim_start_matches('-')) && is_setting(text)
}

/// `fields` start below a pod's `spec`.
pub fn in_pod(fields: &[&str], text: &str) -> bool {
    match fields {
        ["containers" | "initContainers", container @ ..] => match container {
            ["env", "name" | "valueFrom" | "$patch", ..] => true,
            [.., "httpGet" | "tcpSocket", "port" | "scheme"] | [.., "httpHeaders", "name"] => true,
            [.., "httpGet", "path"] => ["/", "/healthz", "/livez", "/metrics", "/readyz"].contains(&text),
            [first, ..] => OF_CONTAINER.contains(first),
            [] => false,
        },
        ["volumes", "csi", "driver" | "fsType" | "nodePublishSecretRef", ..] => true,
        ["volumes", "csi", "volumeAttributes", key] => *key == "secretProviderClass",
        ["volumes", first, ..] => OF_VOLUME.contains(first),
        [first, ..] => OF_POD.contains(first),
        [] => false,
    }
}
