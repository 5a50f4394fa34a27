//! A release, a text, and the one thing that is said of it.

use super::{V1BETA1, check};

/// `v1beta1 ` before a text stands for that `apiVersion`.
fn report(version: &str, text: &str) -> Vec<(bool, String)> {
    let found = check(version, &text.replace("v1beta1 ", V1BETA1));
    found.into_iter().map(|found| (found.is_error(), found.detail)).collect()
}

fn assert_each(is_error: bool, cases: &[(&str, &str, &str)]) {
    for (version, text, expected) in cases {
        let found = report(version, text);
        let is_right =
            matches!(found.as_slice(), [(severity, detail)] if *severity == is_error && detail.contains(expected));
        assert!(is_right, "{version} {text}: {found:?}");
    }
}

#[test]
#[rustfmt::skip]
fn what_would_stop_the_controller_is_an_error() {
    assert_each(true, &[
        ("0.19.2", "ManageJobsWithoutQueueName: true", r#"Did you mean "manageJobsWithoutQueueName"?"#),
        ("0.19.2", "frameworks: [pod]", "Did you mean `integrations.frameworks`?"),
        ("0.19.2", "integrations: {framework: null}", r#"Did you mean "frameworks"?"#),
        ("0.19.2", "webhook: {}\nwebhook: {}", "line 2: the key `webhook` repeats the one on line 1"),
        ("0.19.2", "manageJobsWithoutQueueName: 'true'", "without quotes"),
        ("0.19.2", "controller: {cacheSyncTimeout: 2m}", "nanoseconds: 120000000000"),
        ("0.19.2", "clientConnection: {burst: 2147483648}", "32 bits"),
        ("0.19.2", "waitForPodsReady: {timeout: 300}", "a duration with its unit"),
        ("0.19.2", "waitForPodsReady: {enable: false}", "`wait_for_pods_ready = { enabled = false }`"),
        ("0.18.6", "waitForPodsReady: {blockAdmission: true}", "needs a timeout above zero"),
        ("0.19.2", "v1beta1 waitForPodsReady: {enable: true, timeout: 0s}", "needs a timeout above zero"),
        ("0.19.2", "v1beta1 visibilityServer: {}", "Only a v1beta2 file"),
        ("0.15.8", "tls: {}", "It arrived in 0.16"),
        ("0.14.8", "apiVersion: config.kueue.x-k8s.io/v1beta2", "Write config.kueue.x-k8s.io/v1beta1."),
        ("0.19.2", "featureGates: {MultiQueue: true}", r#"Did you mean "MultiKueue"?"#),
        ("0.19.0", "featureGates: {LWSImmutableGroupSize: true}", "It arrives in 0.19.1"),
        ("0.19.2", "featureGates: {LendingLimit: true}", "Only earlier releases"),
        ("0.17.8", "featureGates: {LendingLimit: false}", "locks this gate to true"),
        ("0.19.2", "featureGates: {DynamicResourceAllocation: false}", "Kubernetes's, and locked to true"),
        ("0.19.2", "featureGates: {TopologyAwareScheduling: false}", "these to false: TASFailedNodeReplacement, "),
        ("0.17.4", "featureGates: {TASFailedNodeReplacement: false}", "TASReplaceNodeOnPodTermination"),
        ("0.16.9", "featureGates: {TASProfileLeastFreeCapacity: true}", "Only one TAS profile"),
        ("0.19.2", "integrations: {frameworks: [jobset]}", r#"Did you mean "jobset.x-k8s.io/jobset"?"#),
        ("0.19.2", "integrations: {frameworks: [kubeflow.org/mxjob]}", "Remove it, or choose from: batch/job, "),
        ("0.16.9", "integrations: {frameworks: [ray.io/rayservice]}", "It arrived in 0.17"),
        ("0.14.8", "integrations: {frameworks: [deployment]}", r#"needs "pod""#),
        ("0.19.2", "integrations: {frameworks: [sparkoperator.k8s.io/sparkapplication]}", "needs its gate"),
        ("0.19.2", "integrations: {frameworks: [pod, pod]}", "`integrations.frameworks[1]`: \"pod\" is listed twice"),
        ("0.19.2", "integrations: {externalFrameworks: [RayJob.v1.ray.io]}", "is the built-in framework"),
        ("0.19.2", "managedJobsNamespaceSelector: {}", "must not match kube-system or kueue-system"),
        ("0.19.2", "multiKueue: {externalFrameworks: [{name: runs.example}]}", "Kind.version.group"),
        ("0.19.2", "multiKueue: {incrementalDispatcherConfig: {}}", "It needs `dispatcherName"),
        ("0.19.2", "fairSharing: {}", "the two in that order"),
        ("0.14.8", "fairSharing: {enable: false, preemptionStrategies: [x]}", "the two in that order"),
        ("0.19.2", "admissionFairSharing: {resourceWeights: {a.b/c: -1}}", r#"resourceWeights["a.b/c"]`: It is negative"#),
        ("0.19.2", "resources: {transformations: [{input: a, outputs: {b: 1GB}}]}", "not a quantity"),
        ("0.19.2", "resources: {quotaCheckStrategy: IgnoreUndeclared, excludeResourcePrefixes: [a]}", "cannot go with"),
        ("0.19.2", "resources: {deviceClassMappings: [{name: a, deviceClassNames: [c]}, {name: b, deviceClassNames: [c]}]}", "already mapped"),
        ("0.19.2", "tls: {minVersion: VersionTLS11}", "VersionTLS12 or VersionTLS13"),
        ("0.19.2", "leaderElection: {leaseDuration: 5s}", "longer than `renewDeadline`"),
        ("0.19.2", "visibilityServer: {bindPort: 0}", "not a port"),
        ("0.19.2", "metrics: {bindAddress: ':8080'}", "the metrics Service on port 8443"),
        ("0.19.2", "health: {healthProbeBindAddress: ':9090'}", "the probes on port 8081"),
        ("0.19.2", "health: {readinessEndpointName: readyz}", "The probe asks for /readyz"),
        ("0.19.2", "internalCertManagement: {webhookSecretName: own}", "mounts the Secret kueue-webhook-server-cert"),
        ("0.19.2", "internalCertManagement: {enable: false}", "/etc/kueue/metrics/certs"),
        ("0.19.2", "namespace: other", "installed in kueue-system"),
        ("0.19.2", "kueue: {managerConfig: {controllerManagerConfigYaml: x}}", "only its `kueue.managerConfig.controllerManagerConfigYaml`"),
        ("0.19.2", "kueue/config.yaml", "write `file("),
        ("0.19.2", "kind: ClusterQueue", r#"is of kind "ClusterQueue""#),
        ("0.20.0", "featureGates: {AdmissionFairSharing: false}", "these to false: AdmissionFairSharingAnchorAtQuotaReservation."),
        ("0.20.0", "featureGates: {MultiKueue: false}", "these to false: MultiKueueReuseClientConnectionConfigForWorkers."),
        ("0.20.0", "featureGates: {FlavorFungibility: false}", "these to false: FlavorFungibilityPreserveScanProgress."),
        ("0.20.0", "featureGates: {SchedulingEquivalenceHashing: false}", "SchedulingEquivalenceHashingIgnorePodSetName."),
        ("0.20.0", "featureGates: {TopologyAwareScheduling: false}", "TASPartialSlices"),
        ("0.20.0", "featureGates: {TopologyAwareScheduling: false}", "TASRecomputeAssignmentWithinSchedulingCycle"),
        ("0.20.0", "featureGates: {TopologyAwareScheduling: false, SchedulerLibraryIntegration: true}", "SchedulerLibraryIntegration"),
        ("0.20.0", "featureGates: {KueueDRAIntegrationDeviceTaints: true}", "KueueDRADeviceFeasibility is off"),
        ("0.20.0", "featureGates: {TLSOptions: false}", "locks this gate to true"),
        ("0.20.0", "featureGates: {HierarchicalCohorts: true}", "Only earlier releases"),
        ("0.20.0", "featureGates: {DisableWaitForPodsReady: true, WorkloadLevelWaitForPodsReady: true}", "while waitForPodsReady is off"),
        ("0.19.2", "featureGates: {AdmissionFairSharingAnchorAtQuotaReservation: false}", "It arrives in 0.20.0"),
        ("0.20.0", "v1beta1 ", "Write config.kueue.x-k8s.io/v1beta2."),
        ("0.20.1", "v1beta1 ", "Write config.kueue.x-k8s.io/v1beta2."),
        ("0.20.0", "resources: {transformations: [{input: pods}]}", "keeps the name `pods`"),
        ("0.20.0", "resources: {transformations: [{input: a, multiplyBy: pods}]}", "keeps the name `pods`"),
        ("0.20.0", "resources: {transformations: [{input: a, outputs: {pods: 1}}]}", "keeps the name `pods`"),
        ("0.20.0", "resources: {deviceClassMappings: [{name: pods, deviceClassNames: [c]}]}", "keeps the name `pods`"),
        ("0.20.0", "{featureGates: {KueueDRAIntegrationConsumableCapacity: true}, resources: {deviceClassMappings: [{name: a, deviceClassNames: [c], sources: [{capacity: {name: a/b/c, driver: d, deviceSelector: {cel: {expression: e}}}}]}]}}", "more than one slash"),
        ("0.20.0", "metrics: {localQueueMetrics: {enable: true, localQueueSelector: {matchExpressions: [{key: a, operator: In}]}}}", "localQueueSelector"),
        ("0.20.0", "waitForPodsReady: {unscheduledTimeout: 0s}", "needs its gate"),
        ("0.20.0", "{waitForPodsReady: {unscheduledTimeout: 31m}, featureGates: {WaitForPodsReadyUnscheduledTimeout: true}}", "at most 30m"),
        ("0.19.2", "waitForPodsReady: {unscheduledTimeout: 1m}", "It arrived in 0.20"),
        ("0.10.1", "featureGates: {}", "It arrived in 0.11"),
        ("0.13.0", "featureGates: {TLSOptions: false}", "locks this gate to true"),
        ("0.12.0", "featureGates: {ExecutionAttemptsTracking: true}", "It arrives in 0.13.0"),
        ("0.11.1", "featureGates: {RestartJob: true}", "It arrives in 0.12.0"),
        ("0.12.0", "integrations: {}", "JobSet 0.12.0 has no such key"),
        ("0.12.0", "internalCertManagement: {webhookServiceName: own}", "jobset-webhook-service"),
    ]);
}

#[test]
#[rustfmt::skip]
fn what_it_would_ignore_or_a_newer_release_might_know_is_a_warning() {
    assert_each(false, &[
        ("0.19.2", "v1beta1 waitForPodsReady: {timeout: 1h}", "does nothing without `enable: true`"),
        ("0.19.2", "v1beta1 fairSharing: {preemptionStrategies: [x]}", "does nothing without `enable: true`"),
        ("0.19.2", "{waitForPodsReady: {timeout: -1h}, featureGates: {DisableWaitForPodsReady: true}}", "does nothing while"),
        ("0.15.8", "v1beta1 integrations: {podOptions: {podSelector: {}}}", "ignores it"),
        ("0.19.2", "multiKueue: {dispatcherName: incremental}", "multikueue-dispatcher-incremental\"?"),
        ("0.19.2", "multiKueue: {dispatcherName: kueue.x-k8s.io/multikueue-dispatcher-all-at-onc}", "all-at-once\"?"),
        ("0.18.6", "resources: {quotaCheckStrategy: x}", "while the gate QuotaCheckStrategy is off"),
        ("0.19.2", "multiKueue: {clusterProfile: {accessProviders: [{name: a, execConfig: {command: b, apiVersion: c, interactiveMode: Never}}]}}", "MultiKueueClusterProfile"),
        ("0.19.2", "featureGates: {DynamicResourceAllocation: true}", "this gate is Kubernetes's"),
        ("0.19.3", "featureGates: {Newer: true}", "does not know this release"),
        ("0.20.0", "waitForPodsReady: {maxTimeoutOnWorkload: 4h}", "WorkloadLevelWaitForPodsReady is off"),
        ("0.21.0", "newer: 1", "does not know this release"),
        ("1.0.0", "apiVersion: config.kueue.x-k8s.io/v1", "does not know this release"),
    ]);
}

#[test]
fn a_valid_file_draws_nothing() {
    for version in ["0.10.0", "0.11.1", "0.12.0", "0.14.0", "0.15.8", "0.16.9", "0.17.8", "0.18.6", "0.19.2", "0.20.0"]
    {
        assert_eq!(report(version, "# nothing but this"), []);
    }
    for (version, text) in [
        ("0.19.2", "waitForPodsReady: {}"),
        ("0.19.2", "v1beta1 waitForPodsReady: {enable: false, timeout: -1s}"),
        ("0.19.2", "multiKueue: {dispatcherName: example.com/incremental}"),
        ("0.19.2", "metrics: {bindAddress: '0'}"),
        ("0.19.2", "featureGates: {AllBeta: false}"),
        ("0.20.0", "featureGates: {AllBeta: false}"),
        ("0.20.0", "featureGates: {AdmissionFairSharing: false, AdmissionFairSharingAnchorAtQuotaReservation: false}"),
        ("0.19.2", "featureGates: {AdmissionFairSharing: false, FlavorFungibility: false}"),
        ("0.19.2", "resources: {transformations: [{input: pods}]}"),
        (
            "0.20.0",
            "{resources: {transformations: [{input: pods}]}, featureGates: {ReservedResourceNameValidation: false}}",
        ),
        (
            "0.20.0",
            "{waitForPodsReady: {unscheduledTimeout: 5m}, featureGates: {WaitForPodsReadyUnscheduledTimeout: true}}",
        ),
        ("0.18.6", "featureGates: {LWSImmutableGroupSize: false, LendingLimit: true}"),
        ("0.17.3", "featureGates: {TopologyAwareScheduling: false}"),
        ("0.15.8", "integrations: {frameworks: [deployment]}"),
        ("0.13.0", "featureGates: {JobSetActiveDeadlineSeconds: true, JobSetWorkloadAwareSchedulingAPI: true}"),
        ("0.12.0", "{tls: {minVersion: VersionTLS13}, featureGates: {RestartJob: yes}}"),
    ] {
        assert_eq!(report(version, text), [], "{text}");
    }
}
