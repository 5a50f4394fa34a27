# `design` is one worker's, unless it has `clusters`: then each of those is a merge patch of the rest, and `m` is the
# manager, whose check `mk` dispatches to the others. Each of `cures` is a merge patch after which no flaw is left.
#
# A resource group is its flavors, joined by `|`, each with `resource=nominal/borrowing limit/lending limit`. A flavor
# that is not written has no labels, a queue selects every namespace, and `LocalQueue ml/q` leads to the queue `q`.
# A node's `dra` is how many devices a driver publishes for it.

- name: a queue with no selector
  design: {ClusterQueue a: {groups: [f cpu=1], namespaceSelector: none}}
  flaws: [NoNamespace a]
  cures: [{ClusterQueue a: {namespaceSelector: null}}, {ClusterQueue a: {groups: []}}]
- name: a selector that leaves out every LocalQueue
  design:
    ClusterQueue a: {namespaceSelector: {matchLabels: {team: a}}}
    LocalQueue ml/a: {}
    Namespace ml: {team: b}
  flaws: [NoNamespace a]
  says: leaves out ml
  cures: [{Namespace ml: {team: a}}, {Namespace ml: null}, {LocalQueue x/a: {}, Namespace x: {team: a}}]
- name: a namespace that Kueue does not manage
  design:
    config: {managedJobsNamespaceSelector: {matchLabels: {managed: "yes"}}}
    ClusterQueue a: {}
    LocalQueue ml/a: {}
    Namespace ml: {}
  flaws: [NoNamespace a]
  says: run without quota
  cures: [{Namespace ml: {managed: "yes"}}, {config: null}]
- name: cohorts that are each other's parents
  design: {Cohort x: {parentName: z}, Cohort z: {parentName: x}, ClusterQueue a: {cohortName: z}}
  flaws: [CohortCycle x]
  cures: [{Cohort x: {parentName: null}}]
- name: a manager's queue without the check of its cohort
  design:
    ClusterQueue a: {cohortName: ml, groups: [f gpu=8/-/0]}
    ClusterQueue b: {cohortName: ml, groups: [f gpu=8]}
    clusters: {m: {ClusterQueue a: {admissionChecks: [mk]}, nodes: [{gpu: 1}]}, w: {}}
  flaws: [NotDispatched b]
  cures:
    - clusters: {m: {ClusterQueue b: {admissionChecks: [mk]}}}
    - ClusterQueue b: {groups: [local cpu=8]}
- name: a LocalQueue that no worker has
  design:
    ClusterQueue a: {}
    clusters: {m: {ClusterQueue a: {admissionChecks: [mk]}, LocalQueue ml/a: {}}, v: {}, w: {LocalQueue ml/a: {clusterQueue: gone}}}
  flaws: [NoWorker a]
  says: dispatches to v, w
  cures: [{clusters: {v: {LocalQueue ml/a: {}}}}, {clusters: {v: {unread: true}}}]

- name: queues and cohorts that have more than the nodes
  design:
    nodes: [{pool: a, gpu: 8}, {pool: a, gpu: 8}, {pool: b, gpu: 8}]
    ResourceFlavor f: {nodeLabels: {pool: a}}
    ClusterQueue a: {groups: [f gpu=8, c cpu=900]}
    ClusterQueue b: {groups: [f gpu=8], cohortName: ml}
    Cohort ml: {groups: [f gpu=8]}
  flaws: [AboveNodes f]
  says: "24 nvidia.com/gpu, and its nodes hold 16: ClusterQueue a has 8, ClusterQueue b has 8, Cohort ml has 8"
  cures:
    - Cohort ml: {groups: [f gpu=0]}
    - ResourceFlavor f: {autoscaled: true}
    - ClusterQueue a: {stopPolicy: Hold}
    - {ClusterQueue a: {admissionChecks: [p]}, AdmissionCheck p: {controllerName: kueue.x-k8s.io/provisioning-request}}
    - nodes: [{pool: a}]
    - nodes: []
- name: a held queue that still lends
  design:
    nodes: [{gpu: 12}]
    ClusterQueue a: {cohortName: ml, groups: [f gpu=8], stopPolicy: Hold}
    ClusterQueue b: {cohortName: ml, groups: [f gpu=8], preemption: {reclaimWithinCohort: Any}}
  flaws: [AboveNodes f]
  cures: [{ClusterQueue a: {groups: [f gpu=8/-/4]}}, {ClusterQueue b: {stopPolicy: Hold}}]
- name: two flavors on the same nodes
  design:
    nodes: [{pool: a, zone: z, gpu: 8}]
    ResourceFlavor f: {nodeLabels: {pool: a}}
    ResourceFlavor g: {nodeLabels: {pool: a, zone: z}}
    ClusterQueue a: {groups: [f gpu=8 | g gpu=4]}
  flaws: [AboveNodes f]
  says: with g on the same nodes
  cures: [{ClusterQueue a: {groups: [f gpu=4 | g gpu=4]}}]
- name: more CPU than the nodes, where it is the limit
  design: {nodes: [{cpu: 64}], ClusterQueue a: {groups: [f cpu=96]}}
  flaws: [AboveNodes f]
  cures: [{ClusterQueue a: {groups: [f cpu=10000]}}, {ClusterQueue a: {groups: [f cpu=96, g gpu=1]}}]
- name: more devices than the nodes, where Kueue places the pods
  design:
    nodes: [{pool: a, gpu: 8}]
    Topology t: {levels: [{nodeLabel: pool}]}
    ResourceFlavor f: {nodeLabels: {pool: a}, topologyName: t}
    ClusterQueue a: {groups: [f gpu=16]}
  flaws: [AboveNodes f]
  cures: [{ClusterQueue a: {groups: [f gpu=999999]}}]
- name: a flavor whose nodes lack the device
  design:
    nodes: [{pool: a}, {pool: b, gpu: 8}]
    ResourceFlavor f: {nodeLabels: {pool: a}}
    ClusterQueue a: {groups: [f gpu=8]}
  flaws: [AboveNodes f]
  cures: [{config: {resources: {deviceClassMappings: [{name: nvidia.com/gpu, deviceClassNames: [gpu.nvidia.com]}]}}}]
- name: more devices than a plugin and a DRA driver have together
  design:
    config: {resources: {deviceClassMappings: [{name: nvidia.com/gpu, deviceClassNames: [gpu.nvidia.com]}]}}
    nodes: [{name: a, pool: a, dra: 8}, {name: b, pool: a, gpu: 4}, {name: c, pool: c, dra: 8}]
    ResourceFlavor f: {nodeLabels: {pool: a}}
    ClusterQueue a: {groups: [f gpu=16]}
  flaws: [AboveNodes f]
  says: 16 nvidia.com/gpu, and its nodes hold 12
  cures:
    - ClusterQueue a: {groups: [f gpu=12]}
    - config: {resources: {deviceClassMappings: [{name: nvidia.com/gpu, deviceClassNames: [gpu.nvidia.com], sources: [{}]}]}}
- name: a mistyped node label
  design:
    nodes: [{pool: reserved, gpu: 8}]
    ResourceFlavor f: {nodeLabels: {pool: reserverd}}
    ClusterQueue a: {groups: [f gpu=8]}
  flaws: [NoNode f]
  says: Some have pool=reserved.
  cures: [{ResourceFlavor f: {nodeLabels: {pool: reserved}}}, {ClusterQueue a: {groups: [f gpu=0]}}, {ClusterQueue a: null}]
- name: nodes without a level of the topology
  design:
    nodes: [{pool: a, block: b, gpu: 8}]
    Topology t: {levels: [{nodeLabel: block}, {nodeLabel: rack}]}
    ResourceFlavor f: {nodeLabels: {pool: a}, topologyName: t}
    ClusterQueue a: {groups: [f gpu=8]}
  flaws: [NoUsableNode f]
  says: (rack)
  cures: [{nodes: [{pool: a, block: b, rack: r, gpu: 8}]}]
- name: nodes with a taint that the flavor does not know
  design: {nodes: [{gpu: 8, taint: reserved}], ClusterQueue a: {groups: [f gpu=8]}}
  flaws: [NoUsableNode f]
  cures:
    - ResourceFlavor f: {tolerations: [{key: reserved, operator: Exists}]}
    - ResourceFlavor f: {nodeTaints: [{key: reserved, effect: NoSchedule}]}
    - nodes: [{gpu: 8, taint: nvidia.com/gpu}]
    - nodes: [{gpu: 8, taint: node.kubernetes.io/not-ready}]
    - nodes: [{gpu: 8, taint: reserved}, {gpu: 8}]
- name: nodes that are all cordoned
  design: {nodes: [{gpu: 8, cordoned: true}], ClusterQueue a: {groups: [f gpu=8]}}
  flaws: [NoUsableNode f]
  cures: [{nodes: [{gpu: 8, cordoned: true}, {gpu: 8}]}]

- name: a queue that lends and stops reclaiming
  design:
    ClusterQueue a: {cohortName: ml, groups: [f gpu=8, c cpu=9]}
    ClusterQueue b: {cohortName: ml, groups: [f gpu=8, c cpu=9], preemption: {reclaimWithinCohort: Any}}
  falls: [GuaranteeFalls a]
  says: falls from 8 to 0 of its 8 nvidia.com/gpu in the flavor f. Others
  cures:
    - ClusterQueue a: {preemption: {reclaimWithinCohort: Any}}
    - ClusterQueue a: {groups: [f gpu=8/-/0, c cpu=9/-/0]}
    - ClusterQueue b: null
    - ClusterQueue b: {groups: [f gpu=8/0, c cpu=9/0]}
- name: a queue that must borrow CPU
  design:
    ClusterQueue a: {cohortName: ml, groups: [f gpu=8 cpu=0], preemption: {reclaimWithinCohort: Any}}
    ClusterQueue b: {cohortName: ml, groups: [f gpu=0 cpu=9], preemption: {reclaimWithinCohort: Any}}
  flaws: [MustBorrow a]
  cures: [{ClusterQueue a: {groups: [f gpu=8 cpu=9]}}]
- name: a job that is within the sum and borrows on a worker
  design:
    config: {featureGates: {MultiKueueOrchestratedPreemption: true}}
    ClusterQueue a: {cohortName: ml, groups: [f gpu=16], preemption: {reclaimWithinCohort: Any}}
    ClusterQueue b: {cohortName: ml, groups: [f gpu=8], preemption: {reclaimWithinCohort: Any}}
    clusters:
      m: {ClusterQueue a: {admissionChecks: [mk], groups: [f gpu=24]}, ClusterQueue b: {admissionChecks: [mk]}}
      east: {}
      west: {ClusterQueue a: {groups: [f gpu=8]}}
  flaws: [BorrowsOnWorker a]
  says: 16 nvidia.com/gpu of the flavor f on east, and 8 on west
  cures:
    - clusters: {west: {ClusterQueue a: {groups: [f gpu=8/0]}}}
    - clusters: {west: {ClusterQueue a: null}}
    - clusters: {m: {ClusterQueue a: {groups: [f gpu=1E]}}}

- name: weights without fair sharing
  design: {config: {}, ClusterQueue a: {cohortName: ml, fairSharing: {weight: 2}}, Cohort ml: {fairSharing: {weight: 0}}}
  flaws: [NeedsFairSharing a, NeedsFairSharing ml]
  cures: [{config: {fairSharing: {preemptionStrategies: [LessThanInitialShare]}}}, {config: null}]
- name: a weight that only the manager ignores
  design: {config: {}, ClusterQueue a: {fairSharing: {weight: 2}}, clusters: {m: {}, w: {}}}
  flaws: [NeedsFairSharing a]
  says: "m, w: "
  cures: [{clusters: {w: {config: {fairSharing: {preemptionStrategies: [LessThanInitialShare]}}}}}]
- name: an order by usage that nothing tracks
  design: {config: {}, ClusterQueue a: {admissionScope: {admissionMode: UsageBasedAdmissionFairSharing}}}
  flaws: [NeedsFairSharing a]
  cures: [{config: {admissionFairSharing: {usageHalfLifeTime: 1h}}}]
- name: a LocalQueue's weight in a queue that ignores usage
  design: {config: {admissionFairSharing: {usageHalfLifeTime: 1h}}, ClusterQueue a: {}, LocalQueue ml/a: {fairSharing: {weight: 2}}}
  flaws: [NeedsFairSharing a]
  cures: [{ClusterQueue a: {admissionScope: {admissionMode: UsageBasedAdmissionFairSharing}}}]
- name: an exclusion of what a transformation reads
  design:
    config:
      resources:
        excludeResourcePrefixes: [nvidia.com/]
        transformations:
          - {input: nvidia.com/mig-1g.5gb, strategy: Replace, outputs: {example.com/credit: 1}}
          - {input: example.com/memory, multiplyBy: nvidia.com/vgpu, outputs: {example.com/credit: 1}}
    ClusterQueue a: {groups: [f example.com/credit=1]}
  flaws: [HiddenInput Kueue, HiddenInput Kueue]
  cures: [{config: {resources: {excludeResourcePrefixes: [other.com/]}}}]
- name: a quota of what is excluded or replaced
  design:
    config: {resources: {excludeResourcePrefixes: [cpu], transformations: [{input: nvidia.com/gpu, strategy: Replace, outputs: {credit: 1}}]}}
    ClusterQueue a: {groups: [f cpu=4]}
    ClusterQueue b: {groups: [f gpu=4 credit=4]}
  flaws: [UncountedQuota a, UncountedQuota b]
  cures: [{config: {resources: {excludeResourcePrefixes: [credit], transformations: [{input: nvidia.com/gpu, outputs: {credit: 1}}]}}}]
- name: a toleration that cancels a taint
  design: {ResourceFlavor f: {nodeTaints: [{key: k, value: v, effect: NoSchedule}], tolerations: [{key: k, value: v}]}}
  flaws: [CancelledTaint f]
  cures: [{ResourceFlavor f: {tolerations: [{key: k}]}}, {ResourceFlavor f: {tolerations: [{operator: Exists, effect: NoExecute}]}}]

- name: jobs without a queue in system namespaces
  design: {config: {manageJobsWithoutQueueName: true}, Namespace jobset-system: {}, Namespace kube-system: {}, Namespace ml: {}}
  flaws: [HoldsSystem Kueue]
  says: each new job in jobset-system, where
  cures:
    - config: {managedJobsNamespaceSelector: {matchLabels: {team: a}}}
    - config: {manageJobsWithoutQueueName: false}
    - LocalQueue jobset-system/default: {}
- name: pods without a queue in system namespaces
  design: {config: {manageJobsWithoutQueueName: true, integrations: {frameworks: [deployment]}}, Namespace cert-manager: {}}
  flaws: [HoldsSystem Kueue]
  says: each new pod and job in cert-manager
  cures: [{Namespace cert-manager: null}]
- name: a strict queue that owns none of what it uses
  design:
    ClusterQueue a: {cohortName: ml, groups: [f gpu=0], queueingStrategy: StrictFIFO}
    ClusterQueue b: {cohortName: ml, groups: [f gpu=8], preemption: {reclaimWithinCohort: Any}}
  flaws: [HeadMustBorrow a]
  cures: [{ClusterQueue a: {queueingStrategy: BestEffortFIFO}}, {ClusterQueue a: {groups: [f gpu=0 | g gpu=1/-/0]}}]

- name: preemption on workers that are offered the same job
  design:
    config: {}
    ClusterQueue a: {groups: [f gpu=8], preemption: {withinClusterQueue: LowerPriority}}
    clusters: {m: {ClusterQueue a: {admissionChecks: [mk]}}, v: {}, w: {}}
  flaws: [PreemptsInVain a]
  says: preempts on v, w
  cures:
    - config: {featureGates: {MultiKueueOrchestratedPreemption: true}}
    - config: {multiKueue: {dispatcherName: kueue.x-k8s.io/multikueue-dispatcher-incremental, incrementalDispatcherConfig: {stepSize: 1}}}
    - ClusterQueue a: {preemption: {withinClusterQueue: Never, reclaimWithinCohort: Any}}
    - clusters: {w: {ClusterQueue a: {groups: [f gpu=0]}}}
    - clusters: {w: null}
- name: a gate that one worker lacks, and a dispatcher that takes three at a time
  design:
    config: {featureGates: {MultiKueueOrchestratedPreemption: true}, multiKueue: {dispatcherName: kueue.x-k8s.io/multikueue-dispatcher-incremental}}
    ClusterQueue a: {groups: [f gpu=8], preemption: {withinClusterQueue: LowerPriority}}
    clusters: {m: {ClusterQueue a: {admissionChecks: [mk]}}, v: {}, w: {config: {featureGates: null}}}
  flaws: [PreemptsInVain a]
  says: preempts on w even
  cures: [{config: {multiKueue: {dispatcherName: example.com/own}}}]
- name: flavors that suit the same pod
  design:
    ClusterQueue a: {groups: [f gpu=8 | g gpu=8]}
    ResourceFlavor g: {nodeTaints: [{key: spot, effect: NoSchedule}]}
    clusters: {m: {ClusterQueue a: {admissionChecks: [mk]}}, v: {}, w: {}}
  flaws: [FlavorsDiffer a]
  cures:
    - ResourceFlavor f: {nodeTaints: [{key: reserved, effect: NoSchedule}]}
    - clusters: {w: null}
    - clusters: {m: {ClusterQueue a: {groups: [f gpu=16]}}}
    - clusters: {m: {ClusterQueue a: {groups: [f gpu=1E | g gpu=1E]}}}
    - ResourceFlavor f: {nodeLabels: {cloud.google.com/gke-tpu-accelerator: v6e, cloud.google.com/gke-tpu-topology: 2x2}}
      ResourceFlavor g: {nodeLabels: {cloud.google.com/gke-tpu-accelerator: v6e, cloud.google.com/gke-tpu-topology: 4x4}}
- name: flavors in another order on the only worker
  design:
    ClusterQueue a: {groups: [f gpu=8 | g gpu=8]}
    clusters: {m: {ClusterQueue a: {admissionChecks: [mk]}}, w: {ClusterQueue a: {groups: [g gpu=8 | f gpu=8]}}}
  flaws: [FlavorsDiffer a]
  cures: [{clusters: {w: {ClusterQueue a: null}}}]

- name: thousandths of a byte
  design: {ClusterQueue a: {groups: [f memory=512m]}}
  flaws: [OddQuantity a]
  says: the figure 512m for memory in the flavor f. That is 1 B
  cures: [{ClusterQueue a: {groups: [f memory=512Mi]}}, {ClusterQueue a: {groups: [f memory=1.1Gi cpu=500m]}}]
- name: a limit without its unit, and half a device
  design: {Cohort x: {parentName: all, groups: [f memory=1Gi/64 gpu=0.5]}}
  flaws: [OddQuantity x, OddQuantity x]
  says: rounds that up to 1
  cures: [{Cohort x: {groups: [f memory=1Gi/0 gpu=2]}}]
- name: a parent one letter from another cohort
  design: {Cohort company: {}, Cohort x: {parentName: compnay}, Cohort y: {parentName: compnay}}
  flaws: [OddCohort compnay]
  says: Did you mean "company"?
  cures: [{Cohort compnay: {}}, {Cohort company: null}]
- name: two cohorts that nothing declares
  design: {ClusterQueue a: {cohortName: ml}, ClusterQueue b: {cohortName: m1}}
  flaws: [OddCohort m1]
  cures:
    - {ClusterQueue a: {cohortName: team-a}, ClusterQueue b: {cohortName: team-b}}
    - {ClusterQueue a: {cohortName: v5e}, ClusterQueue b: {cohortName: v6e}}
    - {ClusterQueue a: {cohortName: gpu-pool}, ClusterQueue b: {cohortName: tpu-pool}}
    - {ClusterQueue a: {cohortName: research}, ClusterQueue b: {cohortName: research2}}
    - {ClusterQueue a: {cohortName: research}, ClusterQueue b: {cohortName: research-b}}
- name: a queue that leaves its cohort for an empty one
  design: {ClusterQueue a: {cohortName: ml}, ClusterQueue b: {cohortName: research}}
  falls: [OddCohort b]
  cures: [{ClusterQueue b: {cohortName: ml}}]
