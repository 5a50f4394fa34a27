# One cluster, on which each row of the table is changed. A job's name is in its image, where a Workload keeps it.

# Merged over the release's own. Objects are keyed by kind and name.
base:
  Configuration:
    integrations: {frameworks: [batch/job, jobset.x-k8s.io/jobset, pod, deployment]}
    waitForPodsReady: {timeout: 2h}
    resources: {deviceClassMappings: [{name: example.com/fpga, deviceClassNames: [fpga.example.com]}]}
  JobSetConfiguration: {}
  Namespace ml: {apiVersion: v1, metadata: {labels: {team: ml}}}
  PriorityClass usual: {apiVersion: scheduling.k8s.io/v1, value: 0}
  RuntimeClass sandboxed: {apiVersion: node.k8s.io/v1, handler: runsc}
  DeviceClass fpga.example.com: {apiVersion: resource.k8s.io/v1, spec: {}}
  WorkloadPriorityClass eager: {value: 0}
  Topology hosts: {spec: {levels: [{nodeLabel: kubernetes.io/hostname}]}}
  ResourceFlavor gpu: {spec: {}}
  ResourceFlavor placed: {spec: {topologyName: hosts, nodeLabels: {pool: placed}}}
  ResourceFlavor spare: {spec: {nodeTaints: [{key: spare, effect: NoSchedule}], tolerations: [{key: a, operator: Exists, effect: NoExecute}]}}
  Cohort all: {spec: {}}
  ClusterQueue a:
    spec:
      cohortName: all
      namespaceSelector: {matchLabels: {team: ml}}
      resourceGroups: [{coveredResources: [nvidia.com/gpu], flavors: [{name: gpu, resources: [{name: nvidia.com/gpu, nominalQuota: 6}]}]}]
  ClusterQueue b:
    spec:
      cohortName: all
      namespaceSelector: {}
      preemption: {reclaimWithinCohort: Any, withinClusterQueue: LowerPriority}
      resourceGroups: [{coveredResources: [nvidia.com/gpu], flavors: [{name: gpu, resources: [{name: nvidia.com/gpu, nominalQuota: 4}]}]}]
  ClusterQueue pods:
    spec:
      namespaceSelector: {}
      resourceGroups: [{coveredResources: [nvidia.com/gpu], flavors: [{name: gpu, resources: [{name: nvidia.com/gpu, nominalQuota: 5}]}]}]
  ClusterQueue placed:
    spec:
      namespaceSelector: {}
      resourceGroups: [{coveredResources: [nvidia.com/gpu], flavors: [{name: placed, resources: [{name: nvidia.com/gpu, nominalQuota: 1}]}]}]
  ClusterQueue claims:
    spec:
      namespaceSelector: {}
      resourceGroups: [{coveredResources: [example.com/fpga], flavors: [{name: gpu, resources: [{name: example.com/fpga, nominalQuota: 1}]}]}]
  LocalQueue a: {spec: {clusterQueue: a}}
  LocalQueue b: {spec: {clusterQueue: b}}
  LocalQueue pods: {spec: {clusterQueue: pods}}
  LocalQueue placed: {spec: {clusterQueue: placed}}
  LocalQueue claims: {spec: {clusterQueue: claims}}

# What holds of no job here, so that a change which reaches only such jobs must be silent.
absent: [concurrent, dispatched, fair_sharing, foreign_check, provisioned, unreachable, usage_ordered, RayService, SparkApplication]

# These fill the queues. `job` and `pod` are merged over the job and its pod template.
running:
  - {name: plain, queue: a, pods: 2}
  - {name: set, kind: JobSet, queue: a, pods: 2}
  - {name: partial, queue: a, pods: 2, job: {metadata: {annotations: {kueue.x-k8s.io/job-min-parallelism: "1"}}}}
  - {name: elastic, queue: b, pods: 2, job: {metadata: {annotations: {kueue.x-k8s.io/elastic-job: "true"}}}}
  - {name: victim, queue: b, pods: 2}
  - {name: bare, kind: Pod, queue: pods}
  - {name: group, kind: Pod, queue: pods, pods: 2}
  - {name: serving, kind: Deployment, queue: pods}
  - {name: unready, queue: pods, pod: {spec: {schedulingGates: [{name: example.com/never}]}}}
  - {name: placed, queue: placed, pod: &placed {metadata: {annotations: {kueue.x-k8s.io/podset-required-topology: kubernetes.io/hostname}}}}
  - name: claiming
    queue: claims
    pod: &claiming
      spec:
        resourceClaims: [{name: fpga, resourceClaimTemplateName: fpga}]
        containers: [{name: main, resources: {claims: [{name: fpga}]}}]
waiting:
  - {name: large, queue: a, pods: 4, pod: {spec: {priorityClassName: usual, runtimeClassName: sandboxed}}}
  - {name: rival, queue: b, pods: 2, job: {metadata: {labels: {kueue.x-k8s.io/priority-class: eager}}}}
  - {name: gated, kind: Pod, queue: pods}
  - {name: unplaced, queue: placed, pod: *placed}
  - {name: unclaimed, queue: claims, pod: *claiming}

# Merge patches of `base`. Those whose rows are of one class and reach share a step, unless they are `alone`. Each gate
# that none of them sets is turned over.
samples:
  - patch:
      Configuration:
        clientConnection: {qps: 77, burst: 177}
        controller: {cacheSyncTimeout: 180000000000, groupKindConcurrency: {Job.batch: 2}}
        integrations: {labelKeysToCopy: [team]}
        leaderElection: {leaseDuration: 20s, renewDeadline: 14s, retryPeriod: 1s}
        metrics:
          enableClusterQueueResources: true
          customLabels:
            - {name: team, sourceLabelKey: team, sourceKind: Workload, trackedValues: [ml]}
            - {name: site, sourceAnnotationKey: site}
          localQueueMetrics:
            enable: true
            localQueueSelector: {matchLabels: {team: ml}, matchExpressions: [{key: tier, operator: In, values: [a]}]}
        multiKueue: {gcInterval: 2m}
        objectRetentionPolicies: {workloads: {afterFinished: 1h}}
        tls: {minVersion: VersionTLS12, cipherSuites: [TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256], curvePreferences: [23]}
        waitForPodsReady: {requeuingStrategy: {backoffBaseSeconds: 5, backoffMaxSeconds: 50}}
      JobSetConfiguration:
        clientConnection: {qps: 77, burst: 177}
        leaderElection: {leaseDuration: 20s, renewDeadline: 14s, retryPeriod: 1s}
        tls: {minVersion: VersionTLS12, cipherSuites: [TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256]}
        featureGates: {TLSOptions: false}
      ClusterQueue a: &noted {metadata: {annotations: {note: changed}}}
      Cohort all: *noted
      DeviceClass fpga.example.com: *noted
      LocalQueue a: *noted
      Namespace ml: *noted
      RuntimeClass sandboxed: *noted
      Topology hosts: *noted
      PriorityClass usual: {metadata: {annotations: {note: changed}}, description: changed, globalDefault: true}
      PriorityClass new: {apiVersion: scheduling.k8s.io/v1, value: 5}
      WorkloadPriorityClass eager: {metadata: {annotations: {note: changed}}, description: changed}
      ResourceFlavor spare:
        metadata: {annotations: {note: changed}}
        spec:
          nodeTaints: [{key: spare, effect: NoSchedule, timeAdded: "2026-01-01T00:00:00Z"}]
          tolerations: [{key: a, operator: Exists, effect: NoExecute, tolerationSeconds: 5}]

  - patch:
      Configuration:
        admissionFairSharing: {usageHalfLifeTime: 1h, usageSamplingInterval: 5m, resourceWeights: {cpu: 2}}
        multiKueue: {workerLostTimeout: 1m, dispatcherName: kueue.x-k8s.io/multikueue-dispatcher-incremental, incrementalDispatcherConfig: {stepSize: 2}}
      LocalQueue b: {spec: {fairSharing: {weight: "2"}}}

  - patch: {WorkloadPriorityClass eager: {value: 10}}
  - patch:
      ClusterQueue a:
        spec:
          resourceGroups:
            - coveredResources: [nvidia.com/gpu]
              flavors: [{name: gpu, resources: [{name: nvidia.com/gpu, nominalQuota: 2, borrowingLimit: 1, lendingLimit: 2}]}]
      ClusterQueue b:
        spec:
          resourceGroups: [{coveredResources: [nvidia.com/gpu], flavors: [{name: gpu, resources: [{name: nvidia.com/gpu, nominalQuota: 8}]}]}]
  - patch:
      ClusterQueue a: {spec: {queueingStrategy: StrictFIFO, fairSharing: {weight: "3"}}}
      ClusterQueue b:
        spec:
          flavorFungibility: {whenCanBorrow: TryNextFlavor, whenCanPreempt: TryNextFlavor, preference: PreemptionOverBorrowing}
          preemption: {reclaimWithinCohort: LowerPriority, withinClusterQueue: LowerOrNewerEqualPriority, borrowWithinCohort: {policy: LowerPriority, maxPriorityThreshold: 5}}
      Cohort all: {spec: {parentName: top, fairSharing: {weight: "2"}}}
      Cohort top:
        spec:
          resourceGroups: [{coveredResources: [cpu], flavors: [{name: gpu, resources: [{name: cpu, nominalQuota: 1}]}]}]
  - patch: {ClusterQueue a: {spec: {stopPolicy: HoldAndDrain}}, LocalQueue placed: {spec: {stopPolicy: Hold}}}
  - patch:
      Namespace ml: {metadata: {labels: {team: other}}}
      ClusterQueue pods: {spec: {namespaceSelector: {matchExpressions: [{key: team, operator: In, values: [ml]}]}}}
      LocalQueue b: {spec: {clusterQueue: claims}}
  - patch: {ResourceFlavor gpu: {spec: {nodeTaints: [{key: reserved, value: "yes", effect: NoSchedule}]}}}
  - patch:
      LimitRange defaults: {apiVersion: v1, spec: {limits: [{type: Container, default: {memory: 1Gi}, defaultRequest: {memory: 1Gi}}]}}
  - patch: {RuntimeClass sandboxed: {overhead: {podFixed: {memory: 1Gi}}}}
  - patch: {DeviceClass fpga.example.com: {spec: {extendedResourceName: nvidia.com/gpu}}}

  - patch:
      Configuration:
        fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]}
        objectRetentionPolicies: {workloads: {afterDeactivatedByKueue: 1h}}
        resources:
          excludeResourcePrefixes: [ephemeral-storage]
          transformations: [{input: nvidia.com/gpu, strategy: Retain, outputs: {example.com/credits: "2"}}]
  - patch: {Configuration: {waitForPodsReady: {timeout: 10s, recoveryTimeout: 10s}}}
  - patch: {Configuration: {waitForPodsReady: {requeuingStrategy: {timestamp: Creation}}}}
  - patch: {Configuration: {waitForPodsReady: {requeuingStrategy: {backoffLimitCount: 0}}}}
  - patch: {Configuration: {resources: {deviceClassMappings: [{name: example.com/other, deviceClassNames: [other.example.com]}]}}}
  - alone: true
    patch:
      Configuration:
        featureGates: {KueueDRAIntegration: false, KueueDRAIntegrationExtendedResource: false, KueueDRAIntegrationPartitionableDevices: false}
  - alone: true
    patch: {Configuration: {featureGates: {ElasticJobsViaWorkloadSlices: false}}}
  - alone: true
    patch:
      Configuration:
        featureGates:
          TopologyAwareScheduling: false
          TASFailedNodeReplacement: false
          TASFailedNodeReplacementFailFast: false
          TASHandleOverlappingFlavors: false
          TASMultiLayerTopology: false
          TASProfileMixed: false
          TASRecomputeAssignmentWithinSchedulingCycle: false
          TASReplaceNodeOnNodeTaints: false
          TASReplaceNodeOnPodTermination: false

# The first needs a CRD that is not here, and the rest are locked.
fixed_gates:
  - MultiKueueClusterProfile
  - HierarchicalCohorts
  - ManagedJobsNamespaceSelectorAlwaysRespected
  - MultiKueueAllowInsecureKubeconfigs
  - MultiKueueRedoAdmissionOnEvictionInWorker
  - MultiKueueWaitForWorkloadAdmitted
  - ObjectRetentionPolicies
  - PropagateBatchJobLabelsToWorkload
  - SkipFinalizersForPodsSuspendedByParent
