//! Seeded Configurations for Kueue 0.19, many of them broken in a small way.
//!
//! It leaves out where the provider differs on purpose: nulls, which delete; CEL, which it does not compile; and what
//! stops the controller only after it has connected, which is leader election and Spark without its gate.

use acceptance::prelude::*;

pub const EMPTY: &str = "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n";

/// Marks a string that is written without quotes.
const PLAIN: &str = "plain:";
const INCREMENTAL: &str = "kueue.x-k8s.io/multikueue-dispatcher-incremental";

struct Dice {
    random: fastrand::Rng,
    /// The chance that a value is drawn from the doubtful ones.
    doubt: f64,
    is_v1beta1: bool,
}

pub fn file(seed: u64, gates: &[String]) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut dice = Dice { doubt: [0.0, 0.05, 0.15, 0.3][random.usize(..4)], is_v1beta1: random.u8(..4) == 0, random };
    let frameworks = json!({"frameworks": dice.frameworks()});
    let mut config = json!({"integrations": frameworks});
    for _ in 0..dice.random.usize(1..4) {
        json_patch::merge(&mut config, &dice.section(gates));
    }
    if dice.random.u8(..6) == 0 {
        dice.damage(&mut config);
    }
    let mut lines: Vec<_> =
        config.as_object().into_iter().flatten().map(|(key, value)| format!("{key}: {}\n", flow(value))).collect();
    if dice.random.u8(..60) == 0 {
        lines.extend(lines.first().cloned());
    }
    dice.random.shuffle(&mut lines);
    EMPTY.replace("v1beta2", if dice.is_v1beta1 { "v1beta1" } else { "v1beta2" }) + &lines.concat()
}

fn flow(value: &Value) -> String {
    let join = |parts: Vec<String>| parts.join(", ");
    match value {
        Value::Array(items) => format!("[{}]", join(items.iter().map(flow).collect())),
        Value::Object(entries) => {
            format!("{{{}}}", join(entries.iter().map(|(key, value)| format!("{key:?}: {}", flow(value))).collect()))
        }
        _ => value.as_str().and_then(|text| text.strip_prefix(PLAIN)).map_or_else(|| value.to_string(), str::to_owned),
    }
}

impl Dice {
    fn doubts(&mut self) -> bool {
        self.random.f64() < self.doubt
    }

    fn any(&mut self, choices: Value) -> Value {
        self.random.choice(choices.items("")).cloned().unwrap_or_default()
    }

    /// One of the sound values, or now and then of those that may or may not be.
    fn pick(&mut self, sound: Value, doubtful: Value) -> Value {
        let choices = if self.doubts() { doubtful } else { sound };
        self.any(choices)
    }

    /// The map with some of its keys.
    fn some(&mut self, map: Value) -> Value {
        map.as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null() && self.random.u8(..3) > 0)
            .map(|(key, value)| (key, value.clone()))
            .collect()
    }

    /// The map with, as a rule, all of its keys.
    fn all(&mut self, map: Value) -> Value {
        if self.doubts() { self.some(map) } else { map }
    }

    /// A short list, or now and then one at or over its limit, or with an item made twice.
    fn several(&mut self, most: usize, item: impl Fn(&mut Self, usize) -> Value) -> Value {
        let count = if self.doubts() { self.random.usize(most..most + 2) } else { self.random.usize(1..3) };
        let repeated = self.doubts().then(|| self.random.usize(..count));
        (0..count).map(|index| item(self, if Some(index) == repeated { 0 } else { index })).collect()
    }

    /// The value if the file is of that API version, and now and then if it is not. Else null.
    fn only(&mut self, in_v1beta1: bool, value: Value) -> Value {
        if self.is_v1beta1 == in_v1beta1 || self.doubts() { value } else { Value::Null }
    }

    fn flag(&mut self) -> Value {
        self.pick(json!([true, false, "plain:yes", "plain:Off", "plain:y"]), json!(["true", 1, "plain:tRue"]))
    }

    fn duration(&mut self) -> Value {
        self.pick(
            json!(["30s", "1h30m", "1.5h", "10us", "+.5m"]),
            json!(["0", "0s", "-1s", "7d", "30", 30, "", "1h 5m", "2562048h"]),
        )
    }

    fn count(&mut self) -> Value {
        self.pick(
            json!([1, 60, "plain:0x10", "plain:1_000", "plain:017", "plain:2.0", "plain:1e3"]),
            json!([0, -1, 1.5, "1", 65536, 2_147_483_648u32]),
        )
    }

    fn label_key(&mut self) -> Value {
        self.pick(
            json!(["team", "example.com/a_b.C"]),
            json!(["", "a/b/c", "Example.com/a", "a b", "-a", "a".repeat(63), "a".repeat(64)]),
        )
    }

    fn dns_name(&mut self) -> Value {
        self.pick(json!(["own", "a-1"]), json!(["", "1a", "a.b", "A", "a_b", "a-", "a".repeat(63), "a".repeat(64)]))
    }

    fn frameworks(&mut self) -> Value {
        let mut names = vec![
            "batch/job",
            "jobset.x-k8s.io/jobset",
            "kubeflow.org/jaxjob",
            "kubeflow.org/mpijob",
            "ray.io/rayjob",
            "ray.io/rayservice",
            "pod",
            "deployment",
            "statefulset",
            "trainer.kubeflow.org/trainjob",
            "leaderworkerset.x-k8s.io/leaderworkerset",
            "workload.codeflare.dev/appwrapper",
        ];
        self.random.shuffle(&mut names);
        names.truncate(self.random.usize(..9));
        if self.doubts() {
            names.extend(self.random.choice(["pod", "batch/job", "jobset", "kubeflow.org/mxjob", "ray.io/raycluster"]));
        }
        json!(names)
    }

    fn kind(&mut self, index: usize) -> Value {
        let built_in = json!([
            "Job.v1.batch",
            "Pod.v1.",
            "Deployment.v1.apps",
            "StatefulSet.v1.apps",
            "JobSet.v1alpha2.jobset.x-k8s.io",
            "MPIJob.v2beta1.kubeflow.org",
            "RayJob.v1.ray.io",
            "TrainJob.v1alpha1.trainer.kubeflow.org",
            "AppWrapper.v1beta2.workload.codeflare.dev",
            "LeaderWorkerSet.v1.leaderworkerset.x-k8s.io",
            "Job.batch",
            "",
            "..",
        ]);
        self.pick(json!([format!("Run{index}.v1.example.com")]), built_in)
    }

    fn selector(&mut self) -> Value {
        let name = "kubernetes.io/metadata.name";
        let requirement = json!({
            "key": if self.random.bool() { json!(name) } else { self.label_key() },
            "operator": self.pick(json!(["In", "NotIn"]), json!(["Exists", "DoesNotExist", "in", ""])),
            "values": self.pick(json!([["kube-system", "kueue-system", "own"], ["ci"]]), json!([[], ["kube-system"], ["a b"], [""]])),
        });
        let selector = json!({"matchExpressions": [self.all(requirement)], "matchLabels": self.pick(json!([{"queued": "true"}]), json!([{}, {name: "kube-system"}, {"a": "-"}]))});
        self.some(selector)
    }

    fn gates(&mut self, known: &[String]) -> Value {
        let entangled = json!([
            "TopologyAwareScheduling",
            "TASFailedNodeReplacement",
            "KueueDRAIntegration",
            "ElasticJobsViaWorkloadSlices",
            "ElasticJobsViaWorkloadSlicesWithTAS",
            "UnadmittedWorkloadsExplicitStatus",
            "AllAlpha",
            "AllBeta",
            "MultiQueue",
            "LendingLimit",
            "DynamicResourceAllocation",
            "multiKueue",
        ]);
        let gate = |dice: &mut Self| {
            let name = if dice.random.u8(..4) == 0 { dice.any(entangled.clone()) } else { dice.any(json!(known)) };
            (name.text("").to_owned(), dice.flag())
        };
        (0..self.random.usize(1..5)).map(|_| gate(self)).collect()
    }

    fn section(&mut self, gates: &[String]) -> Value {
        match self.random.u8(..16) {
            0..=2 => json!({"featureGates": self.gates(gates)}),
            3 | 4 => self.pods_ready(),
            5 | 6 => self.multikueue(),
            7 | 8 => self.devices(),
            9 => self.resources(),
            10 => self.metrics(),
            11 => self.sharing(),
            12 => self.jobs(),
            13 => self.security(),
            _ => self.process(),
        }
    }

    fn pods_ready(&mut self) -> Value {
        let strategy = json!({
            "timestamp": self.pick(json!(["Creation", "Eviction"]), json!(["", "eviction"])),
            "backoffLimitCount": self.count(), "backoffBaseSeconds": self.count(), "backoffMaxSeconds": self.count(),
        });
        let enable = self.flag();
        let block = json!({
            "enable": self.only(true, enable), "timeout": self.duration(), "recoveryTimeout": self.duration(),
            "blockAdmission": self.flag(), "requeuingStrategy": self.some(strategy),
        });
        json!({"waitForPodsReady": self.some(block), "featureGates": {"DisableWaitForPodsReady": self.random.u8(..5) == 0}})
    }

    fn multikueue(&mut self) -> Value {
        let providers = self.several(2, |dice, _| {
            let variable = dice.all(json!({"name": "A", "value": "b"}));
            let mode = dice.pick(json!(["Never", "IfAvailable", "Always"]), json!(["never", ""]));
            let exec = dice.all(json!({"command": "c", "apiVersion": "v", "interactiveMode": mode, "args": ["a"], "env": [variable], "installHint": "", "provideClusterInfo": true}));
            dice.all(json!({"name": "p", "execConfig": exec}))
        });
        let profile = self.pick(
            json!([{"accessProviders": providers}, {"credentialsProviders": providers}]),
            json!([{"accessProviders": providers, "credentialsProviders": providers}, {"accessProviders": [], "credentialsProviders": providers}]),
        );
        let step = json!({"stepSize": self.count()});
        let block = json!({
            "gcInterval": self.duration(), "workerLostTimeout": self.duration(),
            "origin": self.pick(json!(["a", "A_b.c", ""]), json!(["a/b", "-", "a".repeat(64)])),
            "externalFrameworks": self.several(2, |dice, index| json!({"name": dice.kind(index)})),
            "clusterProfile": self.only(false, profile), "incrementalDispatcherConfig": self.only(false, step),
        });
        let mut block = self.some(block);
        block["dispatcherName"] = self.pick(json!([INCREMENTAL]), json!(["example.com/own", "incremental", ""]));
        json!({"multiKueue": block})
    }

    fn devices(&mut self) -> Value {
        let is_counter = self.random.bool();
        let source = |dice: &mut Self, index: usize| {
            let is_counter = is_counter != dice.doubts();
            let name = match is_counter {
                true => dice.pick(json!([format!("c{index}"), "memory"]), json!(["", "A", "a.b"])),
                false => dice.pick(
                    json!(["memory", "Example.com/_a1"]),
                    json!(["", "1a", "a-b", "/a", "a/", "a/b/c", "a".repeat(33)]),
                ),
            };
            let body = json!({"name": name, "driver": dice.dns_name(), "deviceSelector": {"cel": {"expression": "device.driver == 'a'"}}});
            let body = dice.all(body);
            dice.pick(
                json!([{(if is_counter { "counter" } else { "capacity" }): body}]),
                json!([{}, {"counter": body, "capacity": body}]),
            )
        };
        let mappings = self.several(16, |dice, index| {
            let owner = if dice.random.u8(..5) == 0 { 0 } else { index };
            let classes = dice.several(8, |dice, own| {
                if dice.random.u8(..9) == 0 { dice.label_key() } else { json!(format!("d{owner}.c{own}")) }
            });
            let mut mapping = dice.all(json!({"name": format!("example.com/r{index}"), "deviceClassNames": classes}));
            if index < 2 && dice.random.u8(..4) > 0 {
                let sources = dice.several(2, source);
                json_patch::merge(&mut mapping, &json!({"sources": dice.only(false, sources)}));
            }
            mapping
        });
        let gates = self.all(json!({"KueueDRAIntegrationConsumableCapacity": true}));
        json!({"resources": {"deviceClassMappings": mappings}, "featureGates": gates})
    }

    fn resources(&mut self) -> Value {
        let transformations = self.several(2, |dice, index| {
            let amount = dice.pick(json!([1, 0.5, "5Gi", "1e3", "-1", " 2 ", "100Ei"]), json!(["1GB", "", "1.2.3", true, "1 Gi", "1ki"]));
            let strategy = dice.pick(json!(["Retain", "Replace", ""]), json!(["retain", "Keep"]));
            dice.some(json!({"input": format!("r{index}"), "strategy": strategy, "outputs": {"a": amount}, "multiplyBy": "b"}))
        });
        let strategy = self.pick(json!(["BlockUndeclared", "IgnoreUndeclared"]), json!(["", "Ignore"]));
        let block = json!({"transformations": transformations, "quotaCheckStrategy": self.only(false, strategy), "excludeResourcePrefixes": self.any(json!([[], ["a"]]))});
        json!({"resources": self.some(block), "featureGates": {"QuotaCheckStrategy": self.random.u8(..4) > 0}})
    }

    fn metrics(&mut self) -> Value {
        let labels = self.several(6, |dice, index| {
            let kind = dice.pick(
                json!(["ClusterQueue", "ClusterQueue", "LocalQueue", "Cohort", "Workload"]),
                json!(["Workload", "Workload", "Pod", ""]),
            );
            let most = if dice.random.bool() { 12 } else { 16 };
            let values = dice.several(most, |_, value| json!(format!("v{value}")));
            let (label, annotation) = (dice.label_key(), dice.label_key());
            let mut entry = dice.pick(
                json!([{}, {"sourceLabelKey": label}, {"sourceAnnotationKey": annotation}]),
                json!([{"sourceLabelKey": "a", "sourceAnnotationKey": annotation}]),
            );
            let rest = json!({"sourceKind": dice.only(false, kind), "trackedValues": dice.only(false, values)});
            json_patch::merge(&mut entry, &dice.some(rest));
            entry["name"] = dice.pick(json!([format!("n{index}")]), json!(["a_", "1a", "a-b", "", "A_1"]));
            entry
        });
        let queues = json!({"enable": self.flag(), "localQueueSelector": self.selector()});
        let block = json!({"customLabels": labels, "enableClusterQueueResources": self.flag(), "localQueueMetrics": self.some(queues), "bindAddress": ":8080"});
        json!({"metrics": self.some(block)})
    }

    fn sharing(&mut self) -> Value {
        let (last, first) = ("LessThanOrEqualToFinalShare", "LessThanInitialShare");
        let enable = self.flag();
        let mut fair = json!({"preemptionStrategies": self.pick(json!([[last], [first], [last, first]]), json!([[], [first, last], [last, last], ["x"]]))});
        json_patch::merge(&mut fair, &json!({"enable": self.only(true, enable)}));
        let weight = self.pick(json!([0, 0.5, 100]), json!([-0.1, "1"]));
        let admission = json!({"usageHalfLifeTime": self.duration(), "usageSamplingInterval": self.duration(), "resourceWeights": {"cpu": weight}});
        json!({"fairSharing": self.all(fair), "admissionFairSharing": self.some(admission)})
    }

    fn jobs(&mut self) -> Value {
        let pods = json!({"namespaceSelector": self.selector(), "podSelector": self.selector()});
        let integrations = json!({"externalFrameworks": self.several(2, Self::kind), "labelKeysToCopy": [self.label_key()], "podOptions": self.only(true, pods)});
        let block = json!({
            "managedJobsNamespaceSelector": self.selector(), "manageJobsWithoutQueueName": self.flag(),
            "namespace": self.any(json!(["kueue-system", "own", "ci", ""])), "integrations": self.some(integrations),
        });
        self.some(block)
    }

    fn security(&mut self) -> Value {
        let cipher = self.pick(
            json!(["TLS_AES_128_GCM_SHA256", "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305", "TLS_RSA_WITH_RC4_128_SHA"]),
            json!(["TLS_RSA", ""]),
        );
        let tls = json!({
            "minVersion": self.pick(json!(["VersionTLS12", "VersionTLS13", ""]), json!(["VersionTLS11", "1.2"])),
            "cipherSuites": self.any(json!([[], [cipher], [cipher, cipher]])),
            "curvePreferences": self.pick(json!([[23, 29], [24, 25, 4588]]), json!([[23, 23], [0], [30], [65559], ["X25519"]])),
        });
        let certificates =
            json!({"enable": self.flag(), "webhookServiceName": self.dns_name(), "webhookSecretName": self.dns_name()});
        json!({"tls": self.some(tls), "internalCertManagement": self.some(certificates)})
    }

    fn process(&mut self) -> Value {
        let address = self.pick(
            json!(["0.0.0.0", "::1", "::ffff:1.2.3.4"]),
            json!(["", "localhost", "1.2.3.4:80", "01.2.3.4", "fe80::1%a"]),
        );
        let visibility = json!({"bindAddress": address, "bindPort": self.count()});
        let retention = json!({"afterFinished": self.duration(), "afterDeactivatedByKueue": self.duration()});
        let timeout = self.pick(json!([120_000_000_000u64, -1]), json!(["2m", 1e19]));
        let old_visibility =
            json!({"updateIntervalSeconds": self.count(), "clusterQueues": {"maxCount": self.count()}});
        let block = json!({
            "visibilityServer": self.only(false, visibility), "queueVisibility": self.only(true, old_visibility),
            "objectRetentionPolicies": {"workloads": self.some(retention)},
            "controller": {"cacheSyncTimeout": timeout, "groupKindConcurrency": {"Job.batch": self.count()}},
            "clientConnection": {"qps": self.pick(json!([50, 0.5, -1]), json!([1e39, "50"])), "burst": self.count()},
            "leaderElection": {"leaderElect": self.flag(), "leaseDuration": self.pick(json!(["1m"]), json!([60, "1d"])), "resourceName": "a"},
            "webhook": {"port": self.count(), "host": "", "certDir": "/certs"},
            "health": {"healthProbeBindAddress": ":8081", "livenessEndpointName": "/healthz"}, "pprofBindAddress": "",
        });
        let block = self.some(block);
        self.some(block)
    }

    /// Misspells one key, or gives one value another type.
    fn damage(&mut self, value: &mut Value) {
        match value {
            Value::Object(entries) if !entries.is_empty() => {
                let Some(key) = self.random.choice(entries.keys()).cloned() else { return };
                let mut child = entries.remove(&key).unwrap_or_default();
                match self.random.u8(..8) {
                    0 => entries.insert(format!("{key}s"), child),
                    1 => entries.insert(key.to_uppercase(), child),
                    2 => entries.insert(key, self.any(json!([[], {}, 1, true, [1], {"a": 1}]))),
                    _ => {
                        self.damage(&mut child);
                        entries.insert(key, child)
                    }
                };
            }
            Value::Array(items) if !items.is_empty() => {
                let index = self.random.usize(..items.len());
                self.damage(&mut items[index]);
            }
            _ => *value = self.any(json!([[], {}, 1, true, 1.5])),
        }
    }
}
