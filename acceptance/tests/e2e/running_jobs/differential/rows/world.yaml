# A manager that also runs jobs itself, and one worker. A job's name is in its image, where a Workload keeps it.

# The manager. The Configurations are merged over the release's own, and the worker has them too. Objects are keyed by kind
# and name. No job uses those that are called `spare`, `old` or `doomed`.
base:
  Configuration:
    admissionFairSharing: {usageHalfLifeTime: 2h, usageSamplingInterval: 10m}
    featureGates: {ConcurrentAdmission: true}
    integrations: {frameworks: [batch/job, jobset.x-k8s.io/jobset, pod, deployment], externalFrameworks: [Pipeline.v1.example.com]}
    # Each new controller would have to wait for the last one's lease to end.
    leaderElection: {leaderElect: false}
    resources: {deviceClassMappings: [{name: example.com/fpga, deviceClassNames: [fpga.example.com]}]}
    waitForPodsReady: {timeout: 2h}
  JobSetConfiguration:
    leaderElection: {leaderElect: false}

  Namespace ml: {apiVersion: v1, metadata: {labels: {team: ml}}}
  LimitRange storage: &storage {apiVersion: v1, spec: {limits: [{type: PersistentVolumeClaim, max: {storage: 1Ti}}]}}
  PriorityClass usual: &usual {apiVersion: scheduling.k8s.io/v1, value: 0}
  RuntimeClass sandboxed: &sandboxed {apiVersion: node.k8s.io/v1, handler: runsc}
  DeviceClass fpga.example.com: &devices {apiVersion: resource.k8s.io/v1, spec: {}}
  WorkloadPriorityClass eager: {value: 0}
  Topology hosts: &hosts {spec: {levels: [{nodeLabel: kubernetes.io/hostname}]}}
  ResourceFlavor gpu: {spec: {}}
  ResourceFlavor best: {spec: {}}
  ResourceFlavor placed: {spec: {topologyName: hosts, nodeLabels: {pool: placed}}}
  ProvisioningRequestConfig nodes: &nodes {spec: {provisioningClassName: example.com, parameters: {zone: a}}}
  AdmissionCheck nodes:
    spec:
      controllerName: kueue.x-k8s.io/provisioning-request
      parameters: {apiGroup: kueue.x-k8s.io, kind: ProvisioningRequestConfig, name: nodes}
  # `worker1` is the provider's connection, and `byhand` leads to the same cluster.
  MultiKueueCluster byhand: {spec: {clusterSource: {kubeConfig: {locationType: Secret, location: byhand}}}}
  MultiKueueConfig sent: {spec: {clusters: [worker1]}}
  MultiKueueConfig direct: {spec: {clusters: [byhand]}}
  AdmissionCheck sent:
    spec: {controllerName: kueue.x-k8s.io/multikueue, parameters: {apiGroup: kueue.x-k8s.io, kind: MultiKueueConfig, name: sent}}
  AdmissionCheck direct:
    spec: {controllerName: kueue.x-k8s.io/multikueue, parameters: {apiGroup: kueue.x-k8s.io, kind: MultiKueueConfig, name: direct}}

  Cohort all: {spec: {}}
  ClusterQueue a:
    spec:
      cohortName: all
      namespaceSelector: {matchLabels: {team: ml}}
      resourceGroups: &two [{coveredResources: [nvidia.com/gpu], flavors: [{name: gpu, resources: [{name: nvidia.com/gpu, nominalQuota: 2}]}]}]
  ClusterQueue b:
    spec:
      admissionScope: {admissionMode: UsageBasedAdmissionFairSharing}
      cohortName: all
      namespaceSelector: {}
      preemption: {reclaimWithinCohort: Any, withinClusterQueue: LowerPriority}
      resourceGroups: *two
  ClusterQueue standing:
    spec:
      namespaceSelector: {}
      resourceGroups: [{coveredResources: [nvidia.com/gpu], flavors: [{name: gpu, resources: [{name: nvidia.com/gpu, nominalQuota: 3}]}]}]
  ClusterQueue job: &plain
    spec:
      namespaceSelector: {}
      resourceGroups: &one [{coveredResources: [nvidia.com/gpu], flavors: [{name: gpu, resources: [{name: nvidia.com/gpu, nominalQuota: 1}]}]}]
  ClusterQueue set: *plain
  ClusterQueue bare: *plain
  ClusterQueue partial: *plain
  ClusterQueue elastic: *plain
  ClusterQueue sandboxed: *plain
  ClusterQueue group: {spec: {namespaceSelector: {}, resourceGroups: *two}}
  ClusterQueue placed:
    spec:
      namespaceSelector: {}
      resourceGroups: [{coveredResources: [nvidia.com/gpu], flavors: [{name: placed, resources: [{name: nvidia.com/gpu, nominalQuota: 1}]}]}]
  ClusterQueue claiming:
    spec:
      namespaceSelector: {}
      resourceGroups: [{coveredResources: [example.com/fpga], flavors: [{name: gpu, resources: [{name: example.com/fpga, nominalQuota: 1}]}]}]
  ClusterQueue boxed: &boxed
    spec: {namespaceSelector: {}, resourceGroups: *one, admissionChecksStrategy: {admissionChecks: [{name: nodes}]}}
  ClusterQueue unprovisioned: *boxed
  ClusterQueue choosy:
    spec:
      concurrentAdmissionPolicy: {migration: {mode: TryPreferredFlavors}}
      namespaceSelector: {}
      resourceGroups:
        - coveredResources: [nvidia.com/gpu]
          flavors:
            - {name: best, resources: [{name: nvidia.com/gpu, nominalQuota: 0}]}
            - {name: gpu, resources: [{name: nvidia.com/gpu, nominalQuota: 1}]}
  # The second job of `sent` waits on the worker, and that of `direct` on the manager.
  ClusterQueue sent:
    spec: {namespaceSelector: {}, resourceGroups: *two, admissionChecksStrategy: {admissionChecks: [{name: sent}]}}
  ClusterQueue direct:
    spec: {namespaceSelector: {}, resourceGroups: *one, admissionChecksStrategy: {admissionChecks: [{name: direct}]}}
  LocalQueue a: {spec: {clusterQueue: a}}
  LocalQueue b: {spec: {clusterQueue: b}}
  LocalQueue standing: {spec: {clusterQueue: standing}}
  LocalQueue unprovisioned: {spec: {clusterQueue: unprovisioned}}
  LocalQueue job: {spec: {clusterQueue: job}}
  LocalQueue set: {spec: {clusterQueue: set}}
  LocalQueue bare: {spec: {clusterQueue: bare}}
  LocalQueue group: {spec: {clusterQueue: group}}
  LocalQueue partial: {spec: {clusterQueue: partial}}
  LocalQueue elastic: {spec: {clusterQueue: elastic}}
  LocalQueue placed: {spec: {clusterQueue: placed}}
  LocalQueue claiming: {spec: {clusterQueue: claiming}}
  LocalQueue sandboxed: {spec: {clusterQueue: sandboxed}}
  LocalQueue boxed: {spec: {clusterQueue: boxed}}
  LocalQueue choosy: {spec: {clusterQueue: choosy}}
  LocalQueue sent: {spec: {clusterQueue: sent}}
  LocalQueue direct: {spec: {clusterQueue: direct}}

  AdmissionCheck spare: &foreign {spec: {controllerName: example.com/a, parameters: {apiGroup: example.com, kind: A, name: a}}}
  ClusterQueue spare: {spec: {resourceGroups: *one, concurrentAdmissionPolicy: {migration: {mode: RetainFirstAdmission}}}}
  Cohort spare: {spec: {parentName: top, resourceGroups: *one}}
  DeviceClass spare: *devices
  LocalQueue spare: {spec: {clusterQueue: spare}}
  MultiKueueCluster spare: &profiled {spec: {clusterSource: {clusterProfileRef: {name: a}}}}
  MultiKueueConfig spare: &spare {spec: {clusters: [spare]}}
  PriorityClass spare: *usual
  ResourceFlavor spare:
    spec: {nodeTaints: [{key: spare, effect: NoSchedule}], tolerations: [{key: a, operator: Exists, effect: NoExecute}]}
  RuntimeClass spare: *sandboxed
  Topology spare: *hosts
  Workload spare:
    spec: {queueName: none, podSets: [{name: main, template: {spec: {containers: [{name: main, image: none}]}}}]}

  ClusterQueue old: {apiVersion: kueue.x-k8s.io/v1beta1, spec: {cohort: a}}
  MultiKueueCluster old: {apiVersion: kueue.x-k8s.io/v1beta1, spec: {kubeConfig: {locationType: Secret, location: a}}}

  AdmissionCheck doomed: *foreign
  ClusterQueue doomed: {spec: {}}
  Cohort doomed: {spec: {}}
  DeviceClass doomed: *devices
  LimitRange doomed: *storage
  MultiKueueConfig doomed: *spare
  ProvisioningRequestConfig doomed: *nodes
  ResourceFlavor doomed: {spec: {}}
  Topology doomed: *hosts
  WorkloadPriorityClass doomed: {value: 0}

worker:
  Namespace ml: {apiVersion: v1}
  ResourceFlavor gpu: {spec: {}}
  ClusterQueue sent: *plain
  ClusterQueue direct: *plain
  LocalQueue sent: {spec: {clusterQueue: sent}}
  LocalQueue direct: {spec: {clusterQueue: direct}}

# Jobs that stay from step to step. `job` and `pod` are merged over the job and its pod template.
sets:
  - running: [{name: plain, queue: a}, {name: twin, queue: a}, {name: victim, queue: b}, {name: other, queue: b}]
    waiting:
      - {name: large, queue: a, pods: 2}
      - {name: rival, queue: b, job: {metadata: {labels: {kueue.x-k8s.io/priority-class: eager}}}}
  - running: [{name: serving, kind: Deployment, queue: standing}]
  - running: [{name: unready, queue: standing, pod: {spec: {schedulingGates: [{name: example.com/never}]}}}]
  - running: [{name: piped, kind: Pipeline, queue: standing}]
  - running: [{name: free}]
  - waiting: [{name: unprovisioned, queue: unprovisioned}]

# Each has one such job that runs, and one that waits.
lanes:
  - {queue: job}
  - {queue: set, kind: JobSet}
  - {queue: bare, kind: Pod}
  - {queue: group, kind: Pod, pods: 2}
  - {queue: partial, pods: 2, job: {metadata: {annotations: {kueue.x-k8s.io/job-min-parallelism: "1"}}}}
  - {queue: elastic, job: {metadata: {annotations: {kueue.x-k8s.io/elastic-job: "true"}}}}
  - {queue: placed, pod: {metadata: {annotations: {kueue.x-k8s.io/podset-required-topology: kubernetes.io/hostname}}}}
  - queue: claiming
    pod:
      spec:
        resourceClaims: [{name: fpga, resourceClaimTemplateName: fpga}]
        containers: [{name: main, resources: {claims: [{name: fpga}]}}]
  - {queue: sandboxed, pod: {spec: {priorityClassName: usual, runtimeClassName: sandboxed}}}
  - {queue: boxed}
  - {queue: choosy}
  - {queue: sent}
  - {queue: direct}
