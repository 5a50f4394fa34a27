# The values that the table's rows are changed to. Each sample is a step.
#
#   patch    a merge patch of the world's `base`
#   silent   it reaches no job of the world, so its plan must say nothing of jobs

samples:
  # The harmless gates join this one.
  - name: harmless settings
    silent: true
    patch:
      Configuration:
        clientConnection: {qps: 77, burst: 177}
        controller: {cacheSyncTimeout: 180000000000, groupKindConcurrency: {Job.batch: 2}}
        featureGates: {CustomMetricLabels: true, WatchList: false}
        integrations: {labelKeysToCopy: [team]}
        leaderElection: &lease {leaderElect: true, leaseDuration: 60s, renewDeadline: 50s, retryPeriod: 3s}
        metrics:
          enableClusterQueueResources: true
          customLabels:
            - {name: team, sourceLabelKey: team, sourceKind: Workload, trackedValues: [ml]}
            - {name: site, sourceAnnotationKey: site, sourceKind: LocalQueue}
          localQueueMetrics:
            enable: true
            localQueueSelector: {matchLabels: {team: ml}, matchExpressions: [{key: tier, operator: In, values: [a]}]}
        multiKueue: {gcInterval: 2m}
        objectRetentionPolicies: {workloads: {afterFinished: 1h}}
        tls: {minVersion: VersionTLS12, cipherSuites: [TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256], curvePreferences: [23]}
        waitForPodsReady: {requeuingStrategy: {backoffBaseSeconds: 5, backoffMaxSeconds: 50}}
      JobSetConfiguration:
        clientConnection: {qps: 77, burst: 177}
        leaderElection: *lease
        tls: {minVersion: VersionTLS12, cipherSuites: [TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256]}
        featureGates: {TLSOptions: false, WatchList: false}
      AdmissionCheck nodes: &noted {metadata: {annotations: {note: changed}}}
      ClusterQueue a: *noted
      Cohort all: *noted
      DeviceClass fpga.example.com: *noted
      LimitRange storage: *noted
      LocalQueue a: *noted
      MultiKueueCluster byhand: *noted
      MultiKueueConfig sent: *noted
      Namespace ml: *noted
      RuntimeClass sandboxed: *noted
      Topology hosts: *noted
      Workload spare: *noted
      PriorityClass usual: {metadata: {annotations: {note: changed}}, description: changed}
      PriorityClass new: {apiVersion: scheduling.k8s.io/v1, value: 5}
      PriorityClass spare: {globalDefault: true}
      ProvisioningRequestConfig nodes:
        metadata: {annotations: {note: changed}}
        spec: {retryStrategy: {backoffBaseSeconds: 5, backoffMaxSeconds: 50}}
      WorkloadPriorityClass eager: {metadata: {annotations: {note: changed}}, description: changed}
      ResourceFlavor spare:
        metadata: {annotations: {note: changed}}
        spec:
          nodeTaints: [{key: spare, effect: NoSchedule, timeAdded: "2026-01-01T00:00:00Z"}]
          tolerations: [{key: a, operator: Exists, effect: NoExecute, tolerationSeconds: 5}]

  - name: settings whose reach holds no job, or whose new value is known
    silent: true
    patch:
      Configuration:
        admissionFairSharing: {usageHalfLifeTime: 1h, usageSamplingInterval: 5m, resourceWeights: {cpu: 2}}
        featureGates:
          ElasticJobsViaWorkloadSlicesWithTAS: true
          FairSharingPreemptWithinNominal: false
          FlavorFungibility: false
          FlavorFungibilityPreserveScanProgress: false
          MultiKueueClusterProfile: true
          MultiKueueKubeConfigPathValidation: true
          MultiKueueOrchestratedPreemption: true
          MultiKueueRemoteSpecSync: false
          PrioritizePreemptorWorkloads: true
          PriorityBoost: true
          PrioritySortingWithinCohort: false
          RecomputeAssignmentUponPreemptionTargetsOverlap: true
          SchedulerTimestampPreemptionBuffer: true
          SkipReassignmentForPodOwnedWorkloads: false
          TASMultiLayerTopology: false
          TASRecomputeAssignmentWithinSchedulingCycle: false
          TASValidateWorkloadSliceSize: false
          WorkloadRequestUseMergePatch: true
        multiKueue:
          workerLostTimeout: 1m
          dispatcherName: kueue.x-k8s.io/multikueue-dispatcher-incremental
          incrementalDispatcherConfig: {stepSize: 2}
          clusterProfile:
            accessProviders: &providers
              - name: example
                execConfig:
                  apiVersion: client.authentication.k8s.io/v1
                  command: /auth/plugin
                  args: [a]
                  env: [{name: A, value: a}]
                  installHint: none
                  interactiveMode: Never
                  provideClusterInfo: true
      LocalQueue b: {spec: {fairSharing: {weight: "2"}}}

  - name: modelled settings that change nothing for these jobs
    silent: true
    patch:
      Configuration:
        fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]}
        featureGates:
          AdmissionFairSharing: false
          AdmissionGatedBy: false
          DisableWaitForPodsReady: true
          FairSharingPrioritizeNonBorrowing: false
        multiKueue: {clusterProfile: {credentialsProviders: *providers}, externalFrameworks: [{name: Pipeline.v1.example.com}]}
        objectRetentionPolicies: {workloads: {afterDeactivatedByKueue: 1h}}
        resources: {quotaCheckStrategy: IgnoreUndeclared}

  - name: objects that no job uses
    silent: true
    patch:
      AdmissionCheck new: {spec: {controllerName: example.com/a}}
      AdmissionCheck spare: {spec: {parameters: {apiGroup: example.org, kind: B, name: b}}}
      ClusterQueue new: {spec: {}}
      Cohort new: {spec: {}}
      Cohort spare:
        spec:
          resourceGroups:
            - coveredResources: [cpu]
              flavors: [{name: best, resources: [{name: cpu, nominalQuota: 2, borrowingLimit: 1, lendingLimit: 1}]}]
      LimitRange new: {apiVersion: v1, spec: {limits: [{type: PersistentVolumeClaim, max: {storage: 2Ti}}]}}
      LocalQueue new: {spec: {clusterQueue: new}}
      MultiKueueCluster new: {spec: {clusterSource: {kubeConfig: {locationType: Secret, location: new}}}}
      MultiKueueCluster spare: {spec: {clusterSource: {clusterProfileRef: {name: b}}}}
      MultiKueueConfig new: {spec: {clusters: [new]}}
      MultiKueueConfig spare: {spec: {quotaManagement: Automated}}
      Namespace new: {apiVersion: v1}
      ProvisioningRequestConfig new: {spec: {provisioningClassName: example.com}}
      ResourceFlavor new: {spec: {}}
      ResourceFlavor spare:
        spec:
          nodeLabels: {pool: spare}
          tolerations: [{key: b, operator: Equal, value: b, effect: NoSchedule}]
      RuntimeClass new: {apiVersion: node.k8s.io/v1, handler: runsc}
      RuntimeClass spare: {scheduling: {nodeSelector: {pool: a}, tolerations: [{key: a, operator: Exists}]}}
      Topology new: {spec: {levels: [{nodeLabel: rack}]}}
      WorkloadPriorityClass new: {value: 1}
      AdmissionCheck doomed: null
      ClusterQueue doomed: null
      Cohort doomed: null
      LimitRange doomed: null
      MultiKueueConfig doomed: null
      ProvisioningRequestConfig doomed: null
      ResourceFlavor doomed: null
      Topology doomed: null
      WorkloadPriorityClass doomed: null

  - name: immutable fields and fields of v1beta1 that no job uses, and policies that spare every job
    silent: true
    patch:
      PriorityClass spare: {value: 1, preemptionPolicy: Never}
      RuntimeClass spare: {handler: kata}
      ClusterQueue old: {spec: {cohort: b, admissionChecks: [nodes]}}
      MultiKueueCluster old: {spec: {kubeConfig: {locationType: Path, location: /absent}}}
      MultiKueueCluster spare: {spec: {clusterSource: {clusterProfileRef: null, kubeConfig: {locationType: Secret, location: b}}}}
      ClusterQueue a:
        spec: {queueingStrategy: StrictFIFO, fairSharing: {weight: "3"}}
      ClusterQueue b:
        spec:
          admissionScope: {admissionMode: NoAdmissionFairSharing}
          flavorFungibility: {whenCanBorrow: TryNextFlavor, whenCanPreempt: TryNextFlavor, preference: PreemptionOverBorrowing}
          preemption: {reclaimWithinCohort: LowerPriority, withinClusterQueue: LowerOrNewerEqualPriority, borrowWithinCohort: {policy: LowerPriority, maxPriorityThreshold: 5}}
      ClusterQueue set: {spec: {cohortName: alone}}
      Cohort all: {spec: {parentName: above, fairSharing: {weight: "2"}}}

  # Modelled. Changes that harm different jobs share a step.

  - name: a priority, provisioning, the ways to a worker, and namespaces
    patch:
      WorkloadPriorityClass eager: {value: 10}
      ProvisioningRequestConfig nodes:
        spec: {provisioningClassName: example.org, parameters: {zone: b}, managedResources: [nvidia.com/gpu]}
      ClusterQueue job: {spec: {admissionChecksStrategy: {admissionChecks: [{name: nodes, onFlavors: [gpu]}]}}}
      MultiKueueConfig sent: {spec: {clusters: [byhand]}}
      MultiKueueCluster spare: null
      Namespace ml: {metadata: {labels: {team: other}}}
      ClusterQueue set: {spec: {namespaceSelector: {matchLabels: {team: ml}}}}
      ClusterQueue bare: {spec: {namespaceSelector: {matchExpressions: [{key: team, operator: In, values: [ml]}]}}}
  - name: quota and its limits
    patch:
      ClusterQueue a:
        spec:
          resourceGroups:
            - coveredResources: [nvidia.com/gpu]
              flavors: [{name: gpu, resources: [{name: nvidia.com/gpu, nominalQuota: 1, borrowingLimit: 0, lendingLimit: 1}]}]
      ClusterQueue b:
        spec:
          resourceGroups: [{coveredResources: [nvidia.com/gpu], flavors: [{name: gpu, resources: [{name: nvidia.com/gpu, nominalQuota: 3}]}]}]
      ClusterQueue job:
        spec:
          resourceGroups: [{coveredResources: [cpu], flavors: [{name: gpu, resources: [{name: cpu, nominalQuota: 1}]}]}]
      ClusterQueue choosy:
        spec:
          resourceGroups: [{coveredResources: [nvidia.com/gpu], flavors: [{name: best, resources: [{name: nvidia.com/gpu, nominalQuota: 1}]}]}]
  - name: holds, drains, deletions and taints
    patch:
      ClusterQueue a: {spec: {stopPolicy: HoldAndDrain}}
      ClusterQueue sent: {spec: {stopPolicy: HoldAndDrain}}
      LocalQueue bare: {spec: {stopPolicy: HoldAndDrain}}
      LocalQueue elastic: {spec: {stopPolicy: Hold}}
      LocalQueue job: null
      LocalQueue set: {spec: {clusterQueue: claiming}}
      PriorityClass usual: null
      ResourceFlavor placed: {spec: {nodeTaints: [{key: reserved, value: "yes", effect: NoSchedule}]}}
  - name: a LimitRange
    patch:
      LimitRange storage:
        spec:
          limits:
            - type: Container
              default: {memory: 2Gi}
              defaultRequest: {memory: 1Gi}
              min: {memory: 1Mi}
              max: {memory: 4Gi}
              maxLimitRequestRatio: {memory: "4"}

  - name: how requests are counted, which jobs are managed, and timeouts of readiness
    patch:
      Configuration:
        featureGates: {QuotaCheckStrategy: false}
        resources:
          excludeResourcePrefixes: [ephemeral-storage]
          transformations: [{input: nvidia.com/gpu, strategy: Retain, multiplyBy: cpu, outputs: {example.com/credits: "2"}}]
        integrations: {externalFrameworks: []}
        manageJobsWithoutQueueName: true
        managedJobsNamespaceSelector: {matchLabels: {team: ml}, matchExpressions: [{key: team, operator: In, values: [ml]}]}
        waitForPodsReady: {timeout: 30s, recoveryTimeout: 30s}
  - name: frameworks, and the manager's origin
    patch: {Configuration: {integrations: {frameworks: [batch/job, deployment]}, multiKueue: {origin: other}}}
  - name: MultiKueue goes off, and admission blocks
    patch:
      Configuration:
        featureGates: {MultiKueue: false, MultiKueueAdaptersForCustomJobs: false}
        waitForPodsReady: {blockAdmission: true}

  # Not known. Changes that reach different jobs share a step.

  - name: an overhead, DeviceClasses, and what a provisioned job is told
    patch:
      RuntimeClass sandboxed: {overhead: {podFixed: {memory: 1Gi}}}
      DeviceClass fpga.example.com: {spec: {extendedResourceName: example.com/card}}
      DeviceClass spare:
        spec:
          selectors: [{cel: {expression: device.driver == "example.com"}}]
          config: [{opaque: {driver: example.com, parameters: {a: b}}}]
      DeviceClass new: {apiVersion: resource.k8s.io/v1, spec: {}}
      DeviceClass doomed: null
      ProvisioningRequestConfig nodes:
        spec:
          podSetMergePolicy: IdenticalPodTemplates
          podSetUpdates: {nodeSelector: [{key: pool, valueFromProvisioningClassDetail: pool}]}
          retryStrategy: {backoffLimitCount: 0}
  - name: Pod Security, and a RuntimeClass goes
    patch:
      Namespace ml: {metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}}
      RuntimeClass sandboxed: null
  - name: a Configuration of v1beta1, with rules of requeuing, device mappings and another dispatcher
    patch:
      Configuration:
        apiVersion: config.kueue.x-k8s.io/v1beta1
        fairSharing: {enable: true, preemptionStrategies: [LessThanOrEqualToFinalShare]}
        featureGates: {MultiKueueManagerQuotaAutomation: true}
        integrations:
          podOptions:
            namespaceSelector: &selector {matchLabels: {team: ml}, matchExpressions: [{key: team, operator: In, values: [ml]}]}
            podSelector: *selector
        multiKueue: {dispatcherName: example.com/mine}
        queueVisibility: {clusterQueues: {maxCount: 5}, updateIntervalSeconds: 10}
        resources: {deviceClassMappings: [{name: example.com/other, deviceClassNames: [other.example.com]}]}
        waitForPodsReady: {enable: true, blockAdmission: false, requeuingStrategy: {timestamp: Creation, backoffLimitCount: 0}}
  - name: DRA and topology go off
    patch:
      Configuration:
        featureGates:
          KueueDRAIntegration: false
          KueueDRAIntegrationExtendedResource: false
          KueueDRAIntegrationPartitionableDevices: false
          TopologyAwareScheduling: false
          TASFailedNodeReplacement: false
          TASFailedNodeReplacementFailFast: false
          TASHandleOverlappingFlavors: false
          TASMultiLayerTopology: false
          TASProfileMixed: false
          TASRecomputeAssignmentWithinSchedulingCycle: false
          TASReplaceNodeOnNodeTaints: false
          TASReplaceNodeOnPodTermination: false
  - name: a custom label from ClusterQueues
    patch: {Configuration: {featureGates: {CustomMetricLabels: true}, metrics: {customLabels: [{name: team}]}}}
  - name: what reaches every job or every JobSet, and sources of devices
    patch:
      Configuration:
        featureGates: {KueueDRAIntegrationConsumableCapacity: true, WorkloadIdentifierAnnotations: false}
        resources:
          deviceClassMappings:
            - name: example.com/counted
              deviceClassNames: [counted.example.com]
              sources: [{counter: &source {name: memory, driver: example.com, deviceSelector: {cel: {expression: device.driver == "example.com"}}}}]
            - {name: example.com/shared, deviceClassNames: [shared.example.com], sources: [{capacity: *source}]}
        leaderElection: {leaderElect: true, resourceName: other, resourceNamespace: kueue-system}
      JobSetConfiguration:
        featureGates: {ElasticJobSet: true, InPlaceRestart: true, RestartJob: true}
        leaderElection: {leaderElect: true, resourceName: other, resourceNamespace: jobset-system}
      Workload spare: {spec: {active: false}}
      Workload new:
        spec: {queueName: none, podSets: [{name: main, template: {spec: {containers: [{name: main, image: none}]}}}]}

# The rows that no step changes, besides the gates that the controller lacks. The test fails for any other.
not_run:
  - why: The controller has locked the gate.
    rows:
      Gate:
        - HierarchicalCohorts
        - ManagedJobsNamespaceSelectorAlwaysRespected
        - MultiKueueAllowInsecureKubeconfigs
        - MultiKueueRedoAdmissionOnEvictionInWorker
        - MultiKueueWaitForWorkloadAdmitted
        - ObjectRetentionPolicies
        - PropagateBatchJobLabelsToWorkload
        - SkipFinalizersForPodsSuspendedByParent
  - why: It is another release, or only another release has it.
    rows:
      Configuration: [waitForPodsReady.maxTimeoutOnWorkload, waitForPodsReady.unscheduledTimeout]
      JobSetGate: [ExecutionAttemptsTracking, JobSetActiveDeadlineSeconds, JobSetWorkloadAwareSchedulingAPI]
      JobSetRelease: ["0.10", "0.11", "0.12", "0.13", (downgrade)]
      Release: ["0.14", "0.15", "0.16", "0.17", "0.18", "0.19", "0.20", (downgrade)]
  - why: The lab moves every listener to loopback, so the controller would not see the value.
    rows:
      Configuration:
        - health.healthProbeBindAddress
        - metrics.bindAddress
        - pprofBindAddress
        - visibilityServer.bindAddress
        - visibilityServer.bindPort
        - webhook.host
        - webhook.port
      JobSetConfiguration: [health.healthProbeBindAddress, metrics.bindAddress, webhook.host, webhook.port]
  - why: It must agree with the install's probes, volumes, Services or namespace, so it cannot change by itself.
    rows:
      Configuration:
        - health.livenessEndpointName
        - health.readinessEndpointName
        - internalCertManagement.enable
        - internalCertManagement.webhookSecretName
        - internalCertManagement.webhookServiceName
        - namespace
        - webhook.certDir
      JobSetConfiguration:
        - health.livenessEndpointName
        - health.readinessEndpointName
        - internalCertManagement.enable
        - internalCertManagement.webhookSecretName
        - internalCertManagement.webhookServiceName
        - metrics.certDir
        - webhook.certDir
  - why: It has only one value, or the provider never makes the change.
    rows:
      Configuration: [kind, leaderElection.resourceLock]
      JobSetConfiguration: [apiVersion, kind, leaderElection.resourceLock]
      Namespace: [(deleted), spec]
      Workload: [(deleted)]
  - why: It is immutable once it is set, and the provider refuses to make such an object again.
    rows:
      AdmissionCheck: [spec.controllerName]
      ClusterQueue: [spec.concurrentAdmissionPolicy.migration.constraints.lastAcceptableFlavorName, spec.concurrentAdmissionPolicy.migration.mode]
      ResourceFlavor: [spec.topologyName]
      Topology: [spec.levels.nodeLabel]
  - why: Only v1beta1 has it, and the API server cannot convert an object that is applied with it.
    rows:
      AdmissionCheck: [spec.retryDelayMinutes]
      MultiKueueCluster: [spec.clusterProfileRef.name]
