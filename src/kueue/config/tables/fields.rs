//! The keys of a Configuration, by API version and minor release.

use Type::{Bool, Duration, Float32, Float64, Int32, Int64, List, Map, Nanoseconds, Quantity, Set, Struct, Text};

use crate::kueue::config::Api::{self, V1beta1, V1beta2};

#[derive(Clone, Copy)]
pub enum Type {
    Bool,
    Text,
    Int32,
    Int64,
    Float32,
    Float64,
    Duration,
    Nanoseconds,
    Quantity,
    List(&'static Type),
    /// A list whose order means nothing.
    Set(&'static Type),
    Map(&'static Type),
    Struct(&'static [Field]),
}

#[derive(Clone, Copy)]
pub struct Field {
    pub name: &'static str,
    pub value: Type,
    /// The first minor release that has it.
    pub since: u32,
    pub only: Option<Api>,
}

const fn key(name: &'static str, value: Type) -> Field {
    Field { name, value, since: 0, only: None }
}

impl Field {
    const fn since(self, since: u32) -> Self {
        Self { since, ..self }
    }

    const fn only(self, api: Api) -> Self {
        Self { only: Some(api), ..self }
    }
}

#[cfg(test)]
impl Type {
    pub fn leaves(self) -> Vec<String> {
        let below = |field: &Field| {
            let name = field.name;
            field.value.leaves().into_iter().map(move |rest| format!("{name}.{rest}").trim_end_matches('.').to_owned())
        };
        match self {
            List(item) | Set(item) => item.leaves(),
            Struct(fields) => fields.iter().flat_map(below).collect(),
            _ => vec![String::new()],
        }
    }
}

pub const JOBSET: Type = Struct(&[
    key("apiVersion", Text),
    key("kind", Text),
    key("clientConnection", CLIENT_CONNECTION),
    key("featureGates", Map(&Bool)).since(11),
    key("health", HEALTH),
    key("internalCertManagement", CERTIFICATES),
    key("leaderElection", LEADER_ELECTION),
    key("metrics", Struct(&[key("bindAddress", Text), key("certDir", Text)])),
    key("tls", Struct(&[key("minVersion", Text), key("cipherSuites", List(&Text))])).since(12),
    key("webhook", WEBHOOK),
]);

pub const KUEUE: Type = Struct(&[
    key("apiVersion", Text),
    key("kind", Text),
    key("admissionFairSharing", ADMISSION_FAIR_SHARING),
    key("clientConnection", CLIENT_CONNECTION),
    key("controller", Struct(&[key("groupKindConcurrency", Map(&Int64)), key("cacheSyncTimeout", Nanoseconds)])),
    key("fairSharing", Struct(&[key("enable", Bool).only(V1beta1), key("preemptionStrategies", List(&Text))])),
    key("featureGates", Map(&Bool)),
    key("health", HEALTH),
    key("integrations", INTEGRATIONS),
    key("internalCertManagement", CERTIFICATES),
    key("leaderElection", LEADER_ELECTION),
    key("manageJobsWithoutQueueName", Bool),
    key("managedJobsNamespaceSelector", SELECTOR),
    key("metrics", METRICS),
    key("multiKueue", MULTIKUEUE),
    key("namespace", Text),
    key("objectRetentionPolicies", Struct(&[key("workloads", RETENTION)])),
    key("pprofBindAddress", Text),
    key("queueVisibility", QUEUE_VISIBILITY).only(V1beta1),
    key("resources", RESOURCES),
    key("tls", TLS).since(16),
    key("visibilityServer", Struct(&[key("bindAddress", Text), key("bindPort", Int32)])).since(17).only(V1beta2),
    key("waitForPodsReady", WAIT_FOR_PODS_READY),
    key("webhook", WEBHOOK),
]);

const ADMISSION_FAIR_SHARING: Type = Struct(&[
    key("usageHalfLifeTime", Duration),
    key("usageSamplingInterval", Duration),
    key("resourceWeights", Map(&Float64)),
]);

const CERTIFICATES: Type =
    Struct(&[key("enable", Bool), key("webhookServiceName", Text), key("webhookSecretName", Text)]);

const CLIENT_CONNECTION: Type = Struct(&[key("qps", Float32), key("burst", Int32)]);

const HEALTH: Type = Struct(&[
    key("healthProbeBindAddress", Text),
    key("readinessEndpointName", Text),
    key("livenessEndpointName", Text),
]);

const INTEGRATIONS: Type = Struct(&[
    key("frameworks", Set(&Text)),
    key("externalFrameworks", Set(&Text)),
    key("labelKeysToCopy", Set(&Text)),
    key("podOptions", Struct(&[key("namespaceSelector", SELECTOR), key("podSelector", SELECTOR)])).only(V1beta1),
]);

const LEADER_ELECTION: Type = Struct(&[
    key("leaderElect", Bool),
    key("leaseDuration", Duration),
    key("renewDeadline", Duration),
    key("retryPeriod", Duration),
    key("resourceLock", Text),
    key("resourceName", Text),
    key("resourceNamespace", Text),
]);

const METRICS: Type = Struct(&[
    key("bindAddress", Text),
    key("enableClusterQueueResources", Bool),
    key("customLabels", List(&CUSTOM_LABEL)).since(17),
    key("localQueueMetrics", Struct(&[key("enable", Bool), key("localQueueSelector", SELECTOR)])).since(17),
]);

const CUSTOM_LABEL: Type = Struct(&[
    key("name", Text),
    key("sourceLabelKey", Text),
    key("sourceAnnotationKey", Text),
    key("sourceKind", Text).since(19).only(V1beta2),
    key("trackedValues", List(&Text)).since(19).only(V1beta2),
]);

const MULTIKUEUE: Type = Struct(&[
    key("gcInterval", Duration),
    key("origin", Text),
    key("workerLostTimeout", Duration),
    key("dispatcherName", Text),
    key("externalFrameworks", Set(&Struct(&[key("name", Text)]))),
    key("clusterProfile", CLUSTER_PROFILE).only(V1beta2),
    key("incrementalDispatcherConfig", Struct(&[key("stepSize", Int32)])).since(19).only(V1beta2),
]);

const CLUSTER_PROFILE: Type =
    Struct(&[key("credentialsProviders", PROVIDERS), key("accessProviders", PROVIDERS).since(19)]);

const PROVIDERS: Type = List(&Struct(&[key("name", Text), key("execConfig", EXEC_CONFIG)]));

const EXEC_CONFIG: Type = Struct(&[
    key("command", Text),
    key("args", List(&Text)),
    key("env", List(&Struct(&[key("name", Text), key("value", Text)]))),
    key("apiVersion", Text),
    key("installHint", Text),
    key("provideClusterInfo", Bool),
    key("interactiveMode", Text),
]);

const QUEUE_VISIBILITY: Type =
    Struct(&[key("clusterQueues", Struct(&[key("maxCount", Int32)])), key("updateIntervalSeconds", Int32)]);

const RESOURCES: Type = Struct(&[
    key("excludeResourcePrefixes", Set(&Text)),
    key("quotaCheckStrategy", Text).since(18).only(V1beta2),
    key("transformations", List(&TRANSFORMATION)),
    key("deviceClassMappings", List(&DEVICE_CLASS_MAPPING)),
]);

const TRANSFORMATION: Type = Struct(&[
    key("input", Text),
    key("strategy", Text),
    key("outputs", Map(&Quantity)),
    key("multiplyBy", Text).since(16),
]);

const DEVICE_CLASS_MAPPING: Type = Struct(&[
    key("name", Text),
    key("deviceClassNames", Set(&Text)),
    key("sources", List(&Struct(&[key("counter", SOURCE), key("capacity", SOURCE).since(19)]))).since(18).only(V1beta2),
]);

const SOURCE: Type = Struct(&[
    key("name", Text),
    key("driver", Text),
    key("deviceSelector", Struct(&[key("cel", Struct(&[key("expression", Text)]))])),
]);

const RETENTION: Type = Struct(&[key("afterFinished", Duration), key("afterDeactivatedByKueue", Duration)]);

const SELECTOR: Type = Struct(&[
    key("matchLabels", Map(&Text)),
    key("matchExpressions", Set(&Struct(&[key("key", Text), key("operator", Text), key("values", Set(&Text))]))),
]);

const TLS: Type = Struct(&[
    key("minVersion", Text),
    key("cipherSuites", List(&Text)),
    key("curvePreferences", List(&Int32)).since(19),
]);

const WAIT_FOR_PODS_READY: Type = Struct(&[
    key("enable", Bool).only(V1beta1),
    key("timeout", Duration),
    key("blockAdmission", Bool),
    key("recoveryTimeout", Duration),
    key("requeuingStrategy", REQUEUING_STRATEGY),
    key("unscheduledTimeout", Duration).since(20),
    key("maxTimeoutOnWorkload", Duration).since(20),
]);

const REQUEUING_STRATEGY: Type = Struct(&[
    key("timestamp", Text),
    key("backoffLimitCount", Int32),
    key("backoffBaseSeconds", Int32),
    key("backoffMaxSeconds", Int32),
]);

const WEBHOOK: Type = Struct(&[key("port", Int64), key("host", Text), key("certDir", Text)]);
