# All that Kueue and JobSet read, and what a plan says of a change to it. The classes are model-labelled, from the source
# of Kueue 0.19.2. What is only in other releases was classed from their changelogs and the comments on their gates.
#
#   class        `harmless` says nothing, `modelled` names the jobs, and `unknown` counts the jobs in reach
#   why          the reason; a plan prints it for an `unknown` row
#   rows         by subject, the paths of its settings, with no step for a list's items
#   reaches      what holds of every job in reach, as `Trait` names it; with none, all jobs are in reach
#   kinds        the kinds of job in reach; with none, all are
#   known_to     the new values that are harmless or modelled, where null is unset
#
# Whatever has no row is not known. A row may be in several `unknown` groups, and then reaches the jobs of each. An upgrade
# is judged by the `Release` rows that it crosses, and by each gate and key whose value it changes.

# Harmless

- class: harmless
  why: It decides only what metrics, statuses and the visibility API show, and the scheduler reads none of those.
  rows:
    Configuration:
      - metrics.bindAddress
      - metrics.enableClusterQueueResources
      - metrics.customLabels.name
      - metrics.customLabels.sourceAnnotationKey
      - metrics.customLabels.sourceLabelKey
      - metrics.customLabels.trackedValues
      - metrics.localQueueMetrics.enable
      - metrics.localQueueMetrics.localQueueSelector.matchExpressions.key
      - metrics.localQueueMetrics.localQueueSelector.matchExpressions.operator
      - metrics.localQueueMetrics.localQueueSelector.matchExpressions.values
      - metrics.localQueueMetrics.localQueueSelector.matchLabels
      - pprofBindAddress
      - queueVisibility.clusterQueues.maxCount
      - queueVisibility.updateIntervalSeconds
      - visibilityServer.bindAddress
      - visibilityServer.bindPort
    Gate:
      - CustomMetricLabels
      - ExposeFlavorsInLocalQueue
      - LocalQueueMetrics
      - MetricForWorkloadCreationLatency
      - MetricsForCohorts
      - UnadmittedWorkloadsExplicitStatus
      - UnadmittedWorkloadsObservability
      - VisibilityOnDemand
    JobSetConfiguration: [metrics.bindAddress, metrics.certDir]

- class: harmless
  why: >-
    It sets up the controller's own servers. If they do not come up, the rollout fails and is put back, and no pod of a job
    depends on them.
  rows:
    Configuration:
      - kind
      - health.healthProbeBindAddress
      - health.livenessEndpointName
      - health.readinessEndpointName
      - internalCertManagement.enable
      - internalCertManagement.webhookSecretName
      - internalCertManagement.webhookServiceName
      - tls.cipherSuites
      - tls.curvePreferences
      - tls.minVersion
      - webhook.certDir
      - webhook.host
      - webhook.port
    Gate: [ReservedResourceNameValidation, SparkApplicationIntegration, TLSOptions]
    JobSetConfiguration:
      - apiVersion
      - kind
      - health.healthProbeBindAddress
      - health.livenessEndpointName
      - health.readinessEndpointName
      - internalCertManagement.enable
      - internalCertManagement.webhookSecretName
      - internalCertManagement.webhookServiceName
      - tls.cipherSuites
      - tls.minVersion
      - webhook.certDir
      - webhook.host
      - webhook.port
    JobSetGate: [TLSOptions]

- class: harmless
  why: It changes how fast or how often the controller acts, and not what it decides.
  rows:
    Configuration:
      - clientConnection.burst
      - clientConnection.qps
      - controller.cacheSyncTimeout
      - controller.groupKindConcurrency
      - leaderElection.leaseDuration
      - leaderElection.renewDeadline
      - leaderElection.retryPeriod
      - multiKueue.incrementalDispatcherConfig.stepSize
      - waitForPodsReady.requeuingStrategy.backoffBaseSeconds
      - waitForPodsReady.requeuingStrategy.backoffMaxSeconds
    Gate:
      - HighMaxParallelismWithinReconcile
      - MultiKueueIncrementalDispatcherConfig
      - MultiKueueReuseClientConnectionConfigForWorkers
      - SchedulerLongRequeueInterval
    JobSetConfiguration:
      - clientConnection.burst
      - clientConnection.qps
      - leaderElection.leaseDuration
      - leaderElection.renewDeadline
      - leaderElection.retryPeriod
    ProvisioningRequestConfig: [spec.retryStrategy.backoffBaseSeconds, spec.retryStrategy.backoffMaxSeconds]

- class: harmless
  why: It is a cache, an encoding or a shortcut, with the same result either way.
  rows:
    Gate:
      - RemoveFinalizersWithStrictPatch
      - SchedulingEquivalenceHashing
      - SchedulingEquivalenceHashingIgnorePodSetName
      - TASAssignmentsEncodingByHostnamePrefix
      - TASCacheNodeMatchResults
      - TASCacheTopologyTree
      - TASCachingRemainingResources
      - VectorizedResourceRequests

- class: harmless
  why: It orders the workers that a waiting job is offered to, and each is still offered it in the end.
  rows:
    Gate: [MultiKueueIncrementalDispatcherRespectConfigOrder]

- class: harmless
  why: >-
    It sets a label, a default or a finalizer on what is being created or started. Kueue matches a job to its Workload by
    counts, containers and tolerations only.
  rows:
    Configuration: [integrations.labelKeysToCopy]
    Gate:
      - AssignQueueLabelsForPods
      - DeploymentJobUIDLabel
      - LocalQueueDefaulting
      - PropagateBatchJobLabelsToWorkload
      - SkipFinalizersForPodsSuspendedByParent
      - WorkloadPriorityClassDefaulting

- class: harmless
  why: It refuses an edit by a user, or a pod template that Kubernetes would refuse too.
  rows:
    Gate:
      - LWSImmutableGroupSize
      - RejectUpdatesToCQWithInvalidOnFlavors
      - ValidateRayAndSparkJobUpdates
      - WorkloadValidateResourcesAreNonNegative
      - WorkloadValidationForPodSetMetadata

- class: harmless
  why: It acts only on what has finished, has been evicted, is being deleted or has lost its owner.
  rows:
    Configuration: [multiKueue.gcInterval, objectRetentionPolicies.workloads.afterFinished]
    Gate:
      - CleanupProvisioningRequestsOnEviction
      - DeferRayServiceFinalizationForRedisCleanup
      - FailureRecoveryPolicy
      - FastQuotaReleaseInPodIntegration
      - FinalizeTerminatingPodGroups
      - FinishOrphanedWorkloads
      - SkipAncestorCheckForDeletedWorkloads

- class: harmless
  why: Only a device mapping's `sources` use it, and Kueue does not start with such a source while the gate is off.
  rows:
    Gate: [KueueDRAIntegrationConsumableCapacity, KueueDRAIntegrationPartitionableDevices]

- class: harmless
  why: It is locked on in every release that has it.
  rows:
    Gate: [ConfigurableResourceTransformations, ManagedJobsNamespaceSelector, ProvisioningACC]

- class: harmless
  why: No code of the controller that admits, evicts or starts a job reads it.
  rows:
    Gate: [(of Kubernetes)]
    JobSetGate: [(of Kubernetes)]
    AdmissionCheck: [metadata, spec.retryDelayMinutes]
    ClusterQueue: [metadata]
    Cohort: [metadata]
    DeviceClass: [metadata]
    LimitRange: [metadata]
    LocalQueue: [metadata]
    MultiKueueCluster: [metadata]
    MultiKueueConfig: [metadata]
    Namespace: [metadata, spec]
    PriorityClass: [metadata, description, preemptionPolicy]
    ProvisioningRequestConfig: [metadata]
    ResourceFlavor: [metadata, spec.nodeTaints.timeAdded]
    RuntimeClass: [metadata]
    Topology: [metadata]
    Workload: [metadata]
    WorkloadPriorityClass: [metadata, description]

- class: harmless
  why: Kueue reads a pod's PriorityClass once, when it makes the Workload.
  rows:
    PriorityClass: [(created), globalDefault, value]

- class: harmless
  why: It is passed on to pods that start later, and plays no part in choosing a flavor.
  rows:
    ResourceFlavor: [spec.tolerations.tolerationSeconds]

- class: harmless
  why: Beyond its gates and keys, the release changes nothing for a job that exists.
  rows:
    Release: ["0.15", "0.18"]
    JobSetRelease: ["0.10", "0.11", "0.12", "0.13"]

# Modelled

- class: modelled
  why: It decides who may use how much of what, and who preempts whom.
  rows:
    ClusterQueue:
      - (created)
      - (deleted)
      - spec.admissionScope.admissionMode
      - spec.cohort
      - spec.cohortName
      - spec.concurrentAdmissionPolicy.migration.constraints.lastAcceptableFlavorName
      - spec.concurrentAdmissionPolicy.migration.mode
      - spec.fairSharing.weight
      - spec.flavorFungibility.preference
      - spec.flavorFungibility.whenCanBorrow
      - spec.flavorFungibility.whenCanPreempt
      - spec.namespaceSelector.matchExpressions.key
      - spec.namespaceSelector.matchExpressions.operator
      - spec.namespaceSelector.matchExpressions.values
      - spec.namespaceSelector.matchLabels
      - spec.preemption.borrowWithinCohort.maxPriorityThreshold
      - spec.preemption.borrowWithinCohort.policy
      - spec.preemption.reclaimWithinCohort
      - spec.preemption.withinClusterQueue
      - spec.queueingStrategy
      - spec.resourceGroups.coveredResources
      - spec.resourceGroups.flavors.name
      - spec.resourceGroups.flavors.resources.borrowingLimit
      - spec.resourceGroups.flavors.resources.lendingLimit
      - spec.resourceGroups.flavors.resources.name
      - spec.resourceGroups.flavors.resources.nominalQuota
      - spec.stopPolicy
    Cohort:
      - (created)
      - (deleted)
      - spec.fairSharing.weight
      - spec.parentName
      - spec.resourceGroups.coveredResources
      - spec.resourceGroups.flavors.name
      - spec.resourceGroups.flavors.resources.borrowingLimit
      - spec.resourceGroups.flavors.resources.lendingLimit
      - spec.resourceGroups.flavors.resources.name
      - spec.resourceGroups.flavors.resources.nominalQuota
    Configuration: [fairSharing.enable, fairSharing.preemptionStrategies]
    Gate: [AdmissionGatedBy]
    LocalQueue: [(created), (deleted), spec.clusterQueue, spec.stopPolicy]
    Namespace: [(created), metadata.labels]
    WorkloadPriorityClass: [(created), (deleted), value]

- class: modelled
  why: It decides which flavors suit a job.
  rows:
    ResourceFlavor:
      - (created)
      - (deleted)
      - spec.nodeTaints.effect
      - spec.nodeTaints.key
      - spec.nodeTaints.value
      - spec.topologyName
    Topology: [(created), (deleted), spec.levels.nodeLabel]

- class: modelled
  why: It decides what a waiting job asks for, and whether its pods can be made.
  rows:
    Configuration:
      - resources.excludeResourcePrefixes
      - resources.quotaCheckStrategy
      - resources.transformations.input
      - resources.transformations.multiplyBy
      - resources.transformations.outputs
      - resources.transformations.strategy
    Gate: [QuotaCheckStrategy]
    LimitRange:
      - (created)
      - (deleted)
      - spec.limits.default
      - spec.limits.defaultRequest
      - spec.limits.max
      - spec.limits.maxLimitRequestRatio
      - spec.limits.min
      - spec.limits.type
    PriorityClass: [(deleted)]

- class: modelled
  why: It decides which jobs Kueue manages, and for how long it keeps them.
  rows:
    Configuration:
      - integrations.frameworks
      - manageJobsWithoutQueueName
      - managedJobsNamespaceSelector.matchExpressions.key
      - managedJobsNamespaceSelector.matchExpressions.operator
      - managedJobsNamespaceSelector.matchExpressions.values
      - managedJobsNamespaceSelector.matchLabels
      - objectRetentionPolicies.workloads.afterDeactivatedByKueue
    Gate: [ManagedJobsNamespaceSelectorAlwaysRespected, ObjectRetentionPolicies]

- class: modelled
  why: It decides what becomes of a job whose pods are not ready, or is a release that changes that or what a job asks for.
  rows:
    Configuration:
      - apiVersion
      - waitForPodsReady.blockAdmission
      - waitForPodsReady.enable
      - waitForPodsReady.recoveryTimeout
      - waitForPodsReady.timeout
    Gate: [DisableWaitForPodsReady]
    Release: ["0.16", "0.19"]

- class: modelled
  why: It decides which checks a job must pass, and which workers the manager sends it to and follows it on.
  rows:
    AdmissionCheck: [(created), (deleted)]
    ClusterQueue:
      - spec.admissionChecks
      - spec.admissionChecksStrategy.admissionChecks.name
      - spec.admissionChecksStrategy.admissionChecks.onFlavors
    Configuration: [multiKueue.externalFrameworks.name, multiKueue.origin, namespace]
    Gate: [MultiKueue, MultiKueueAdaptersForCustomJobs]
    MultiKueueCluster: [(created), (deleted)]
    MultiKueueConfig: [(created), (deleted), spec.clusters]
    ProvisioningRequestConfig:
      - (created)
      - (deleted)
      - spec.managedResources
      - spec.parameters
      - spec.provisioningClassName

# Not known

- class: unknown
  why: It changes which waiting job is tried first, on which flavor, or whom it preempts.
  reaches: [contested]
  rows:
    Gate:
      - FlavorFungibility
      - FlavorFungibilityImplicitPreferenceDefault
      - FlavorFungibilityPreserveScanProgress
      - PrioritizePreemptorWorkloads
      - PrioritySortingWithinCohort
      - RecomputeAssignmentUponPreemptionTargetsOverlap
      - SchedulerTimestampPreemptionBuffer

- class: unknown
  why: It changes how old a job counts as, or how much it holds, and so whether another may preempt.
  reaches: [rival]
  rows:
    Configuration: [waitForPodsReady.requeuingStrategy.timestamp]
    Gate: [ReclaimablePods]

- class: unknown
  why: It changes the priority of a job that has a boost.
  reaches: [unrepresented]
  rows:
    Gate: [PriorityBoost]

- class: unknown
  why: It changes whom fair sharing admits first.
  reaches: [contested, fair_sharing]
  rows:
    Gate: [FairSharingPrioritizeNonBorrowing]

- class: unknown
  why: It changes whom fair sharing preempts.
  reaches: [rival, fair_sharing]
  rows:
    Gate:
      - FairSharingPreemptWithinNominal
      - FairSharingReevaluatePreemptionCandidates
      - FairSharingRefill

- class: unknown
  why: It reorders waiting jobs by their past usage, which the API does not show in full, and the new first one may preempt.
  reaches: [contested, usage_ordered]
  rows:
    Configuration:
      - admissionFairSharing.resourceWeights
      - admissionFairSharing.usageHalfLifeTime
      - admissionFairSharing.usageSamplingInterval
    Gate: [AdmissionFairSharing, AdmissionFairSharingAnchorAtQuotaReservation]
    LocalQueue: [spec.fairSharing.weight]

- class: unknown
  why: It changes how much a queue can have, or whom it may preempt.
  reaches: [waiting]
  rows:
    Gate: [ConfigurablePreemptions, DynamicQuotaOrchestration, HierarchicalCohorts, LendingLimit]

- class: unknown
  why: It changes where a job fits on the nodes, and the provider does not model placement on nodes.
  reaches: [topology, waiting]
  rows:
    Gate:
      - SchedulerLibraryIntegration
      - TASBalancedPlacement
      - TASGroupedPodSetSlicing
      - TASHandleOverlappingFlavors
      - TASLeaderPodSetFeasibility
      - TASNodeFeasibilityForAllLevels
      - TASPartialSlices
      - TASProfileLeastFreeCapacity
      - TASProfileMixed
      - TASRespectNodeAffinityPreferred
      - TASTopologySpreading
    # Without a topology these are modelled.
    ResourceFlavor:
      - spec.nodeLabels
      - spec.tolerations.effect
      - spec.tolerations.key
      - spec.tolerations.operator
      - spec.tolerations.value

- class: unknown
  why: It changes whether a job on a failed or tainted node is moved or evicted, and the provider does not model placement on nodes.
  reaches: [topology, running]
  rows:
    Gate:
      - TASFailedNodeReplacement
      - TASFailedNodeReplacementFailFast
      - TASReplaceMultipleFailedNodes
      - TASReplaceNodeOnNodeTaints
      - TASReplaceNodeOnPodTermination

- class: unknown
  why: It moves or evicts a job whose node has not been ready for a while, and the provider does not model placement on nodes.
  reaches: [topology, running]
  known_to: [false]
  rows:
    Gate: [TASReplaceNodeDueToNotReadyOverFixedTime]

- class: unknown
  why: It changes whether a lone pod on a failed node is given another, and the provider does not model placement on nodes.
  reaches: [topology, running]
  kinds: &pods [Deployment, LeaderWorkerSet, Pod, StatefulSet]
  rows:
    Gate: [SkipReassignmentForPodOwnedWorkloads]

- class: unknown
  why: It changes whether a job that loses its nodes to another is placed again at once, and so which is tried first.
  reaches: [contested, topology]
  rows:
    Gate: [TASRecomputeAssignmentWithinSchedulingCycle]

- class: unknown
  why: Without it Kueue refuses a job that asks for slices at several levels, also in its own updates of that job.
  reaches: [sliced]
  known_to: [true]
  rows:
    Gate: [TASMultiLayerTopology]

- class: unknown
  why: It refuses some sizes of slice, also in Kueue's own updates of the jobs that have asked for them.
  reaches: [sliced]
  known_to: [false]
  rows:
    Gate: [TASValidateWorkloadSliceSize]

- class: unknown
  why: It refuses some requests for a topology, also in Kueue's own updates of the jobs that have made them.
  reaches: [topology]
  known_to: [false]
  rows:
    Gate: [TASRejectFalseUnconstrainedTopology]

- class: unknown
  why: It drops support for topology-aware jobs that were submitted under Kueue 0.13 or earlier.
  reaches: [topology]
  rows:
    Release: ["0.17"]

- class: unknown
  why: >-
    From 0.19, Kueue crashes each time that it lifts a pod's scheduling gate if a custom label comes from ClusterQueues, as
    one with no `sourceKind` does. Give each label another `sourceKind`.
  reaches: [beside_gated]
  rows:
    # It differs only where a change brings that about, be it by the gate, the labels or the release.
    Configuration: [metrics.customLabels.sourceKind]

- class: unknown
  why: It changes what a job's devices count as, or whether they count.
  reaches: [devices, waiting]
  rows:
    Configuration:
      - resources.deviceClassMappings.deviceClassNames
      - resources.deviceClassMappings.name
      - resources.deviceClassMappings.sources.capacity.deviceSelector.cel.expression
      - resources.deviceClassMappings.sources.capacity.driver
      - resources.deviceClassMappings.sources.capacity.name
      - resources.deviceClassMappings.sources.counter.deviceSelector.cel.expression
      - resources.deviceClassMappings.sources.counter.driver
      - resources.deviceClassMappings.sources.counter.name
    DeviceClass: [(created), (deleted), spec.config, spec.extendedResourceName, spec.selectors]
    Gate:
      - DRAExtendedResources
      - DynamicResourceAllocation
      - KueueDRADeviceFeasibility
      - KueueDRAIntegration
      - KueueDRAIntegrationDeviceTaints
      - KueueDRAIntegrationExtendedResource
      - KueueDRAIntegrationPrioritizedList
      - KueueDRARejectWorkloadsWhenDRADisabled
    Release: ["0.20"]

- class: unknown
  why: It changes what the pods of that class count against quota.
  reaches: [runtime_class, waiting]
  rows:
    RuntimeClass: [(created), overhead.podFixed]

- class: unknown
  why: It changes where the pods of that class may run, or whether they can be made.
  reaches: [runtime_class]
  rows:
    RuntimeClass: [(deleted), handler, scheduling.nodeSelector, scheduling.tolerations]

- class: unknown
  why: Kubernetes may refuse the pods of a job that Kueue admits, and those that a running job has yet to make.
  known_to: [null, privileged]
  rows:
    Namespace: [metadata.labels.pod-security.kubernetes.io/enforce]

- class: unknown
  why: It changes when a job whose pods are not ready is evicted or deactivated.
  reaches: [unready]
  known_to: [null]
  rows:
    Configuration:
      - waitForPodsReady.maxTimeoutOnWorkload
      - waitForPodsReady.requeuingStrategy.backoffLimitCount
      - waitForPodsReady.unscheduledTimeout
    Gate: [WaitForPodsReadyMaxNotReady, WaitForPodsReadyUnscheduledTimeout, WorkloadLevelWaitForPodsReady]

- class: unknown
  why: It changes when a job that awaits new nodes is given up, or what its pods are told.
  reaches: [provisioned, waiting]
  rows:
    Gate: [EnforceProvisioningPodTemplateContents]
    ProvisioningRequestConfig:
      - spec.podSetMergePolicy
      - spec.podSetUpdates.nodeSelector.key
      - spec.podSetUpdates.nodeSelector.valueFromProvisioningClassDetail
      - spec.retryStrategy.backoffLimitCount

- class: unknown
  why: A controller that the provider does not know reads it, and may reject or evict jobs.
  reaches: [foreign_check]
  rows:
    # For Kueue's own two controllers it is modelled.
    AdmissionCheck: [spec.parameters.name]

- class: unknown
  why: It changes who answers for the check, and that controller may reject or evict jobs.
  rows:
    AdmissionCheck: [spec.controllerName, spec.parameters.apiGroup, spec.parameters.kind]

- class: unknown
  why: A dispatcher that is not one of Kueue's own may never choose a worker.
  reaches: [dispatched, waiting]
  known_to: [null, kueue.x-k8s.io/multikueue-dispatcher-all-at-once, kueue.x-k8s.io/multikueue-dispatcher-incremental]
  rows:
    Configuration: [multiKueue.dispatcherName]

- class: unknown
  why: It lets Kueue rewrite the manager's quota from that of the workers.
  reaches: [dispatched, waiting]
  known_to: [null, false, Manual]
  rows:
    Gate: [MultiKueueManagerQuotaAutomation]
    MultiKueueConfig: [spec.quotaManagement]

- class: unknown
  why: It decides how long the manager waits for a worker that it cannot reach, before it starts the job elsewhere.
  reaches: [unreachable]
  rows:
    Configuration: [multiKueue.workerLostTimeout]

- class: unknown
  why: It may disconnect a worker whose credentials are in a file or a ClusterProfile.
  reaches: [dispatched, secretless]
  rows:
    Configuration:
      - multiKueue.clusterProfile.accessProviders.execConfig.apiVersion
      - multiKueue.clusterProfile.accessProviders.execConfig.args
      - multiKueue.clusterProfile.accessProviders.execConfig.command
      - multiKueue.clusterProfile.accessProviders.execConfig.env.name
      - multiKueue.clusterProfile.accessProviders.execConfig.env.value
      - multiKueue.clusterProfile.accessProviders.execConfig.installHint
      - multiKueue.clusterProfile.accessProviders.execConfig.interactiveMode
      - multiKueue.clusterProfile.accessProviders.execConfig.provideClusterInfo
      - multiKueue.clusterProfile.accessProviders.name
      - multiKueue.clusterProfile.credentialsProviders.execConfig.apiVersion
      - multiKueue.clusterProfile.credentialsProviders.execConfig.args
      - multiKueue.clusterProfile.credentialsProviders.execConfig.command
      - multiKueue.clusterProfile.credentialsProviders.execConfig.env.name
      - multiKueue.clusterProfile.credentialsProviders.execConfig.env.value
      - multiKueue.clusterProfile.credentialsProviders.execConfig.installHint
      - multiKueue.clusterProfile.credentialsProviders.execConfig.interactiveMode
      - multiKueue.clusterProfile.credentialsProviders.execConfig.provideClusterInfo
      - multiKueue.clusterProfile.credentialsProviders.name
    Gate: [MultiKueueClusterProfile, MultiKueueKubeConfigPathValidation]

- class: unknown
  why: The new credentials may lead to another cluster, or to none.
  reaches: [dispatched]
  rows:
    MultiKueueCluster:
      - spec.clusterProfileRef.name
      - spec.clusterSource.clusterProfileRef.name
      - spec.clusterSource.kubeConfig.location
      - spec.clusterSource.kubeConfig.locationType
      - spec.kubeConfig.location
      - spec.kubeConfig.locationType

- class: unknown
  why: Without it the manager may stop following, or stop releasing, a job that it has sent to a worker.
  reaches: [dispatched]
  known_to: [true]
  rows:
    Gate:
      - MultiKueueAllowInsecureKubeconfigs
      - MultiKueueOrchestratedPreemption
      - MultiKueueRedoAdmissionOnEvictionInWorker
      - MultiKueueWaitForWorkloadAdmitted

- class: unknown
  why: It changes how the manager makes and follows a worker's copy of a Job.
  reaches: [dispatched]
  kinds: [Job]
  rows:
    Gate: [MultiKueueBatchJobClearingTTLSecondsAfterFinishedOnWorkerCluster, MultiKueueBatchJobWithManagedBy]

- class: unknown
  why: It changes which edits of a RayService reach the worker, or are refused.
  kinds: [RayService]
  rows:
    Gate: [MultiKueueRemoteSpecSync, RayServiceValidateUpgradeStrategy]

- class: unknown
  why: It counts Spark's pods differently, and needs Kubeflow Trainer 2.3.
  kinds: [SparkApplication, TrainJob]
  rows:
    Release: ["0.20"]

- class: unknown
  why: It changes how Kueue finds the Workload of a pod or a group of pods, or whether it manages them.
  kinds: *pods
  rows:
    Configuration:
      - integrations.podOptions.namespaceSelector.matchExpressions.key
      - integrations.podOptions.namespaceSelector.matchExpressions.operator
      - integrations.podOptions.namespaceSelector.matchExpressions.values
      - integrations.podOptions.namespaceSelector.matchLabels
      - integrations.podOptions.podSelector.matchExpressions.key
      - integrations.podOptions.podSelector.matchExpressions.operator
      - integrations.podOptions.podSelector.matchExpressions.values
      - integrations.podOptions.podSelector.matchLabels
    Gate: [PodGroupSchedulingShapeOrdering, PodIntegrationValidateGroupOwner, ShortWorkloadNames]

- class: unknown
  why: Without it a group with a finished pod counts as not ready, and may be evicted.
  reaches: [running]
  kinds: *pods
  known_to: [true]
  rows:
    Gate: [PodIntegrationCountSucceededPodsAsReady]

- class: unknown
  why: Kueue suspends a job that one of a newly listed kind controls, unless that one has been admitted.
  reaches: [newly_controlled]
  rows:
    # Taking a kind off the list is modelled.
    Configuration: [integrations.externalFrameworks]

- class: unknown
  why: It changes how an elastic job grows, or whether Kueue still knows its slices.
  reaches: [elastic]
  rows:
    Gate:
      - ElasticJobsViaWorkloadSlices
      - ElasticJobsViaWorkloadSlicesFlavorChangeFromZero
      - ElasticJobsViaWorkloadSlicesWithPartialReplicaScaleUp
      - MultiKueueRayInTreeAutoscaling

- class: unknown
  why: It changes how an elastic job grows on the nodes of a Topology.
  reaches: [elastic, topology]
  rows:
    Gate: [ElasticJobsViaWorkloadSlicesWithTAS]

- class: unknown
  why: It changes how an elastic job asks for new nodes.
  reaches: [elastic, provisioned]
  rows:
    Gate: [ElasticJobsViaWorkloadSlicesForProvisioningRequests]

- class: unknown
  why: It starts or stops the controller that moves a job between flavors.
  reaches: [concurrent]
  rows:
    Gate: [ConcurrentAdmission]

- class: unknown
  why: It changes the pod sets that Kueue expects of a job, and a job whose Workload no longer matches is suspended.
  rows:
    Gate: [SanitizePodSets]

- class: unknown
  why: Without it a job that may shrink no longer matches its Workload, and is suspended.
  reaches: [partial]
  known_to: [true]
  rows:
    Gate: [PartialAdmission]

- class: unknown
  why: With it a Job that may shrink no longer matches its Workload, which does not show that, and is suspended.
  kinds: [Job]
  known_to: [false]
  rows:
    Gate: [PartialAdmission]

- class: unknown
  why: Without it Kueue may not find a job's Workload, may fail to update one, or may suspend a job that another controls.
  known_to: [true]
  rows:
    Gate: [SkipChildJobSuspension, WorkloadIdentifierAnnotations, WorkloadRequestUseMergePatch]

- class: unknown
  why: It starts or stops the controller that places pods on nodes.
  reaches: [topology]
  rows:
    Gate: [TopologyAwareScheduling]

- class: unknown
  why: Two controllers may act at once, and give out the same quota twice.
  reaches: [waiting]
  known_to: [true]
  rows:
    Configuration:
      - leaderElection.leaderElect
      - leaderElection.resourceLock
      - leaderElection.resourceName
      - leaderElection.resourceNamespace

- class: unknown
  why: Two controllers may act at once, or a JobSet may rely on the feature.
  known_to: [true]
  rows:
    JobSetConfiguration:
      - leaderElection.leaderElect
      - leaderElection.resourceLock
      - leaderElection.resourceName
      - leaderElection.resourceNamespace
    JobSetGate: [ElasticJobSet, InPlaceRestart, RestartJob]

- class: unknown
  why: It changes how JobSet runs, restarts or ends the JobSets that use the feature.
  rows:
    JobSetGate: [ExecutionAttemptsTracking, JobSetActiveDeadlineSeconds, JobSetWorkloadAwareSchedulingAPI]

- class: unknown
  why: The provider does not know what the earlier release makes of what is on the cluster.
  rows:
    Release: [(downgrade)]
    JobSetRelease: [(downgrade)]

- class: unknown
  why: The provider does not know the releases before it.
  rows:
    Release: ["0.14"]

- class: unknown
  why: It acts on jobs directly.
  rows:
    Namespace: [(deleted)]
    Workload: [(created), (deleted), spec]
