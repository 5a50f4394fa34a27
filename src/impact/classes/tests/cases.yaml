# Each case lays its `objects` and `jobs` over these, and then its `change` over the objects, all as merge patches.
#
#   reaches   the jobs on which the effect is not known, or `all`; with none, the plan is sure of its word
#   by        the settings that reach them

objects:
  Kueue: {apiVersion: config.kueue.x-k8s.io/v1beta2}
  JobSet: {}
  Namespace ml: {metadata: {labels: {team: ml}}}
  ResourceFlavor gpu: {spec: {}}
  ClusterQueue a: &queue
    spec: {cohortName: c, resourceGroups: [{flavors: [{name: gpu, resources: [{name: nvidia.com/gpu, nominalQuota: 4}]}]}]}
  ClusterQueue b: *queue
  ClusterQueue alone: {spec: {}}
  LocalQueue a: {spec: {clusterQueue: a}}
  LocalQueue b: {spec: {clusterQueue: b}}
  LocalQueue alone: {spec: {clusterQueue: alone}}
jobs:
  ra: {runs: a}
  rb: {runs: b, kind: JobSet}
  wa: {waits: a}
  apart: {runs: alone}

cases:
  # Everyday changes

  quota, limits, preemption and labels are known:
    change:
      ClusterQueue a:
        metadata: {labels: {team: x}}
        spec:
          preemption: {reclaimWithinCohort: Any}
          resourceGroups:
            - flavors:
                - {name: gpu, resources: [{name: nvidia.com/gpu, nominalQuota: 8, borrowingLimit: 1}]}
                - {name: new, resources: [{name: nvidia.com/gpu, nominalQuota: 8}]}
      ResourceFlavor gpu: {spec: {nodeLabels: {example.com/pool: x}}}
      ResourceFlavor new: {spec: {nodeLabels: {pool: y}}}
      Namespace ml: {metadata: {labels: {team: other}}}
      LocalQueue b: null
  the usual tuning of the controller is known:
    change:
      Kueue:
        clientConnection: {qps: 500}
        controller: {groupKindConcurrency: {Job.batch: 10}}
        leaderElection: {leaderElect: true, resourceName: c1f6bfd2.kueue.x-k8s.io}
        metrics: {enableClusterQueueResources: true}
        fairSharing: {}
        multiKueue: {}
        waitForPodsReady: {timeout: 1h, requeuingStrategy: {timestamp: Creation, backoffLimitCount: 3}}
        featureGates: {LocalQueueMetrics: false, WatchList: true, PartialAdmission: true}
  so is the Configuration of the blueprint that has one:
    objects: &manager
      AdmissionCheck mk: {spec: {controllerName: kueue.x-k8s.io/multikueue, parameters: {name: all}}}
      ClusterQueue a: {spec: {admissionChecks: [mk]}}
      MultiKueueConfig all: {spec: {clusters: [w]}}
      MultiKueueCluster w: {spec: {clusterSource: {kubeConfig: {location: w}}}}
    change:
      Kueue:
        featureGates: {MultiKueueClusterProfile: true}
        multiKueue: {clusterProfile: {accessProviders: [{name: google, execConfig: {command: /auth/plugin, args: [a]}}]}}
  another registry is the same release:
    change: {Kueue: {image: "mirror.example.com/kueue:v0.19.2"}}

  # Releases

  a newer patch of a known minor is judged as that minor:
    change: {Kueue: {version: 0.19.9}, JobSet: {version: 0.12.7}}
  an upgrade through the known minors is known for plain jobs:
    objects: {Kueue: {version: 0.15.8}}
    change: {Kueue: {version: 0.20.8}}
  an upgrade reaches the jobs that its defaults act on:
    objects: {ResourceFlavor gpu: {spec: {topologyName: t}}}
    jobs: {spark: {runs: alone, kind: SparkApplication}}
    change: {Kueue: {version: 0.20.0}}
    reaches: spark wa
  a minor that is newer than the table is not known:
    change: {Kueue: {version: 0.21.0}}
    reaches: all
  nor is a patch of one:
    objects: {Kueue: {version: 0.21.0}}
    change: {Kueue: {version: 0.21.1}}
    reaches: all
    by: the release 0.21
  nor is a downgrade:
    change: {Kueue: {version: 0.18.6}}
    reaches: all
  nor is an image that names no release:
    change: {Kueue: {image: "example.com/kueue:main"}}
    reaches: all
  a newer JobSet reaches only JobSets:
    change: {JobSet: {version: 0.14.0}}
    reaches: rb
  a gate that graduates is no change:
    objects: {Kueue: {version: 0.18.6}}
    change: {Kueue: {version: 0.19.2}}
  a gate that was held off and then graduates is one:
    objects: {Kueue: {version: 0.16.9, featureGates: {LendingLimit: false}}}
    change: {Kueue: {version: 0.19.2, featureGates: null}}
    reaches: wa
    by: the gate LendingLimit

  # What has no row

  a newer key is not known, even beside harmless ones:
    change: {Kueue: {metrics: {evictIdleJobs: true}}}
    reaches: all
    by: "`metrics.evictIdleJobs`"
  nor is a newer gate:
    change: {Kueue: {featureGates: {Brandnew: false}}}
    reaches: all
    by: the gate Brandnew
  a newer field of a queue reaches its cohort:
    change: {ClusterQueue a: {spec: {preemption: {afterIdling: 1h}}}}
    reaches: ra rb wa
    by: "`spec.preemption.afterIdling`"
  so does an annotation of Kueue's:
    change: {ClusterQueue a: {metadata: {annotations: {kueue.x-k8s.io/preemption-config-name: x}}}}
    reaches: ra rb wa
  so does a new queue that has one:
    change: {ClusterQueue new: {spec: {cohortName: c, brandnew: 1}}}
    reaches: ra rb wa
  a newer kind reaches every job:
    change: {PreemptionConfig x: {spec: {rules: []}}}
    reaches: all
    by: its creation
  where no job is in reach, nothing is unknown:
    change: {ClusterQueue new: {spec: {brandnew: 1}}, ResourceFlavor new: {spec: {brandnew: 1}}}

  # Reach

  a gate of preemption reaches nobody while no queue preempts:
    change: {Kueue: {featureGates: {ReclaimablePods: false}}}
  it reaches a rival and the jobs of its queue:
    objects: {ClusterQueue a: {spec: {preemption: {withinClusterQueue: LowerPriority}}}}
    change: {Kueue: {featureGates: {ReclaimablePods: false}}}
    reaches: ra wa
  and those of the cohort, if the queue reclaims:
    objects: {ClusterQueue a: {spec: {preemption: {reclaimWithinCohort: Any}}}}
    change: {Kueue: {featureGates: {ReclaimablePods: false}}}
    reaches: ra rb wa
  a gate of order reaches nobody while no waiting job could move:
    objects: &full
      ClusterQueue a:
        spec:
          cohortName: null
          namespaceSelector: {}
          preemption: {withinClusterQueue: LowerPriority}
          resourceGroups: [{coveredResources: [nvidia.com/gpu], flavors: [{name: gpu, resources: [{name: nvidia.com/gpu, nominalQuota: 1}]}]}]
    change: {Kueue: {featureGates: {PrioritizePreemptorWorkloads: true}}}
  it reaches a job that could preempt, and its victims:
    objects: *full
    jobs: {wa: {workload: {spec: {priority: 9}}}}
    change: {Kueue: {featureGates: {PrioritizePreemptorWorkloads: true}}}
    reaches: ra wa
  a boost reaches only from the jobs that have one:
    jobs: {rb: {workload: {metadata: {annotations: {kueue.x-k8s.io/priority-boost: "-5"}}}}}
    change: {Kueue: {featureGates: {PriorityBoost: true}}}
    reaches: rb
  partial admission goes off for the jobs that may shrink:
    jobs: {ra: {pod_set: {minCount: 1}}}
    change: {Kueue: {featureGates: {PartialAdmission: false}}}
    reaches: ra
  and comes on for any Job:
    objects: {Kueue: {featureGates: {PartialAdmission: false}}}
    change: {Kueue: {featureGates: null}}
    reaches: apart ra wa
  an upgrade to 0.19 reaches only the pods among the running jobs of a Topology:
    objects: {Kueue: {version: 0.18.6}, ResourceFlavor gpu: {spec: {topologyName: t}}}
    jobs: {wa: null, bare: {runs: a, kind: Pod}}
    change: {Kueue: {version: 0.19.2}}
    reaches: bare
  a gate of slices reaches the jobs that ask for them:
    jobs: {sliced: {runs: a, pod_set: {topologyRequest: {podSetSliceSize: 2}}}}
    change: {Kueue: {featureGates: {TASMultiLayerTopology: false}}}
    reaches: sliced
  a custom label from ClusterQueues is known while no gated pod waits:
    change: {Kueue: &labelled {featureGates: {CustomMetricLabels: true}, metrics: {customLabels: [{name: team}]}}}
  it reaches every job once one does, since Kueue then crashes:
    jobs: &gated {bare: {waits: alone, kind: Pod}}
    change: {Kueue: *labelled}
    reaches: all
    by: "`metrics.customLabels.sourceKind`"
  so does the upgrade that brings the crash:
    objects: {Kueue: {<<: *labelled, version: 0.18.6}}
    jobs: *gated
    change: {Kueue: {version: 0.19.2}}
    reaches: all
  a label from Workloads does not:
    jobs: *gated
    change: {Kueue: {<<: *labelled, metrics: {customLabels: [{name: team, sourceKind: Workload}]}}}
  a new DeviceClass reaches the jobs that ask for its extended resource:
    change: {DeviceClass gpu: {spec: {extendedResourceName: nvidia.com/gpu}}}
    reaches: wa
  one that stands behind another resource goes unnoticed:
    objects: {DeviceClass nic: {spec: {extendedResourceName: example.com/nic}}}
    change: {DeviceClass nic: null}
  AllAlpha is each gate that it turns on:
    change: {Kueue: {featureGates: {AllAlpha: true}}}
    jobs: {bare: {runs: alone, kind: Pod}}
    reaches: bare
    by: the gate ShortWorkloadNames
  a gate may be harmless one way:
    change: {Kueue: {featureGates: {WorkloadRequestUseMergePatch: true}}}
  and not the other:
    objects: {Kueue: {featureGates: {WorkloadRequestUseMergePatch: true}}}
    change: {Kueue: {featureGates: null}}
    reaches: all
  a mapping of devices reaches a waiting claim, and those behind it in a strict line:
    objects: {ClusterQueue a: {spec: {queueingStrategy: StrictFIFO}}}
    jobs: {claim: {waits: a, pod: {resourceClaims: [{name: x}]}}, other: {waits: b}}
    change: {Kueue: {resources: {deviceClassMappings: [{name: x, deviceClassNames: [y]}]}}}
    reaches: claim wa
  a RuntimeClass reaches the jobs that name it:
    objects: {RuntimeClass kata: {handler: kata}}
    jobs: {own: {waits: b, pod: {runtimeClassName: kata}}, other: {waits: b, pod: {runtimeClassName: gvisor}}}
    change: {RuntimeClass kata: {overhead: {podFixed: {cpu: 1}}}}
    reaches: own
  a stricter Pod Security level reaches the namespace's jobs, since a running one may need more pods:
    jobs: {elsewhere: {waits: a, workload: {metadata: {namespace: other}}}}
    change: {Namespace ml: {metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}}}
    reaches: apart ra rb wa
  a flavor's labels are not known under a Topology:
    objects: {ResourceFlavor gpu: {spec: {topologyName: t}}}
    change: {ResourceFlavor gpu: {spec: {nodeLabels: {pool: x}}}}
    reaches: wa
  an external dispatcher reaches the jobs that await a worker:
    objects: *manager
    change: {Kueue: {multiKueue: {dispatcherName: example.com/mine, workerLostTimeout: 1m}}}
    reaches: wa
    by: "`multiKueue.dispatcherName`"
  Kueue's own dispatchers are known:
    objects: *manager
    change: {Kueue: {multiKueue: {dispatcherName: kueue.x-k8s.io/multikueue-dispatcher-incremental}}}
  other credentials for a worker are not known:
    objects: *manager
    change: {MultiKueueCluster w: {spec: {clusterSource: {kubeConfig: {location: other}}}}}
    reaches: ra wa
  they reach no job of a queue that leads elsewhere:
    objects: {<<: *manager, MultiKueueCluster idle: {spec: {clusterSource: {kubeConfig: {location: idle}}}}}
    change: {MultiKueueCluster idle: {spec: {clusterSource: {kubeConfig: {location: other}}}}}
  nor any if the provider makes them:
    objects: *manager
    change:
      MultiKueueCluster w:
        metadata: {annotations: {multikueue.terraform.local/worker: w}}
        spec: {clusterSource: {kubeConfig: {location: other}}}
