# What the cluster holds after every_field.tf.
Topology gke:
  levels:
    - nodeLabel: cloud.google.com/gce-topology-block
    - nodeLabel: cloud.google.com/gce-topology-subblock
    - nodeLabel: cloud.google.com/gce-topology-host
    - nodeLabel: kubernetes.io/hostname
ResourceFlavor v6e:
  topologyName: gke
  nodeLabels: {cloud.google.com/gke-tpu-accelerator: tpu-v6e-slice, cloud.google.com/gke-tpu-topology: 2x4, pool: first}
  nodeTaints: [{key: reserved, effect: NoExecute}, {key: google.com/tpu, value: present, effect: NoSchedule}]
  tolerations: [{key: spot, operator: Equal, value: "true", effect: NoExecute, tolerationSeconds: 30}]
Cohort team:
  parentName: company
  fairSharing: {weight: 500m}
  resourceGroups:
    - coveredResources: [cpu]
      flavors: [{name: cpu, resources: [{name: cpu, nominalQuota: "12", borrowingLimit: 1k, lendingLimit: "20"}]}]
AdmissionCheck custom:
  controllerName: example.com/approval
  parameters: {apiGroup: example.com, kind: Approval, name: strict}
AdmissionCheck provisioning:
  controllerName: kueue.x-k8s.io/provisioning-request
  parameters: {apiGroup: kueue.x-k8s.io, kind: ProvisioningRequestConfig, name: flex}
ProvisioningRequestConfig flex:
  provisioningClassName: queued-provisioning.gke.io
  parameters: {maxRunDurationSeconds: "600"}
  managedResources: [google.com/tpu]
  retryStrategy: {backoffLimitCount: 0, backoffBaseSeconds: 5, backoffMaxSeconds: 50}
  podSetUpdates: {nodeSelector: [{key: request, valueFromProvisioningClassDetail: Name}]}
  podSetMergePolicy: IdenticalPodTemplates
ClusterQueue held:
  cohortName: team
  stopPolicy: Hold
  queueingStrategy: BestEffortFIFO
  fairSharing: {weight: "2"}
  admissionScope: {admissionMode: NoAdmissionFairSharing}
  namespaceSelector: {matchLabels: {team: ci}, matchExpressions: [{key: tier, operator: In, values: [a]}]}
  preemption:
    withinClusterQueue: LowerPriority
    reclaimWithinCohort: Any
    borrowWithinCohort: {policy: LowerPriority, maxPriorityThreshold: 100}
  flavorFungibility: {whenCanBorrow: TryNextFlavor, whenCanPreempt: TryNextFlavor, preference: PreemptionOverBorrowing}
  admissionChecksStrategy: {admissionChecks: [{name: custom}, {name: provisioning, onFlavors: [cpu]}]}
  concurrentAdmissionPolicy: {migration: {mode: TryPreferredFlavors, constraints: {lastAcceptableFlavorName: cpu}}}
  resourceGroups:
    - coveredResources: [memory, cpu]
      flavors:
        - name: cpu
          resources: [{name: memory, nominalQuota: "0"}, {name: cpu, nominalQuota: "4", borrowingLimit: "2", lendingLimit: "1"}]
ClusterQueue open:
  stopPolicy: None
  queueingStrategy: StrictFIFO
  namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [ci, default]}]}
  preemption: {withinClusterQueue: Never, reclaimWithinCohort: Never, borrowWithinCohort: {policy: Never}}
  flavorFungibility: {whenCanBorrow: MayStopSearch, whenCanPreempt: TryNextFlavor}
  resourceGroups:
    - coveredResources: [cpu, google.com/tpu, memory]
      flavors:
        - name: v6e
          resources: [{name: cpu, nominalQuota: "12"}, {name: google.com/tpu, nominalQuota: 10k}, {name: memory, nominalQuota: 1Gi}]
        - name: cpu
          resources: [{name: cpu, nominalQuota: 500m}, {name: google.com/tpu, nominalQuota: "0"}, {name: memory, nominalQuota: 10k}]
LocalQueue ci/main:
  clusterQueue: open
  stopPolicy: None
  fairSharing: {weight: 1500m}
