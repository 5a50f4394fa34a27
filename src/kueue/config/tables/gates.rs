//! Feature gates, by patch release.

use Stage::{Absent, Alpha, Beta, BetaOff, LockedOff, LockedOn, Off};

/// A gate's default, and what else can set it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Absent,
    /// Off, and follows `AllAlpha`.
    Alpha,
    /// On, and follows `AllBeta`.
    Beta,
    /// Off, and follows `AllBeta`.
    BetaOff,
    Off,
    LockedOn,
    LockedOff,
}

/// Steps of minor, patch and the value from that release on. A backport is gone again at the next minor's start.
pub type History<T> = &'static [(u32, u32, T)];

pub const JOBSET: &[(&str, History<Stage>)] = &[
    ("ElasticJobSet", &[(12, 0, Alpha)]),
    ("InPlaceRestart", &[(11, 0, Alpha)]),
    ("RestartJob", &[(12, 0, Alpha)]),
    ("TLSOptions", &[(12, 0, Beta)]),
];

#[rustfmt::skip]
pub const KUEUE: &[(&str, History<Stage>)] = &[
    ("AdmissionFairSharing", &[(14, 0, Alpha), (15, 0, Beta)]),
    ("AdmissionGatedBy", &[(17, 0, Alpha), (19, 0, Beta)]),
    ("AssignQueueLabelsForPods", &[(17, 0, Beta)]),
    ("CleanupProvisioningRequestsOnEviction", &[(17, 7, Beta), (18, 0, Absent), (18, 3, Beta)]),
    ("ConcurrentAdmission", &[(18, 0, Alpha)]),
    ("ConfigurableResourceTransformations", &[(14, 0, LockedOn), (16, 0, Absent)]),
    ("CustomMetricLabels", &[(17, 0, Alpha)]),
    ("DRAExtendedResources", &[(17, 0, Alpha), (18, 0, LockedOff), (19, 0, Absent)]),
    ("DeferRayServiceFinalizationForRedisCleanup", &[(17, 7, Beta), (18, 0, Absent), (18, 3, Beta)]),
    ("DisableWaitForPodsReady", &[(19, 0, Alpha)]),
    ("DynamicResourceAllocation", &[(14, 0, Alpha), (18, 0, LockedOff), (19, 0, Absent)]),
    ("ElasticJobsViaWorkloadSlices", &[(14, 0, Alpha), (18, 0, Beta)]),
    ("ElasticJobsViaWorkloadSlicesWithTAS", &[(17, 0, Alpha)]),
    ("ExposeFlavorsInLocalQueue", &[(14, 0, Beta), (15, 0, Absent)]),
    ("FailureRecoveryPolicy", &[(15, 0, Alpha)]),
    ("FairSharingPreemptWithinNominal", &[(15, 6, Beta), (16, 0, Absent), (16, 3, Beta)]),
    ("FairSharingPrioritizeNonBorrowing", &[(15, 5, Beta), (16, 0, Absent), (16, 2, Beta)]),
    ("FastQuotaReleaseInPodIntegration", &[(17, 0, Alpha)]),
    ("FinishOrphanedWorkloads", &[(16, 6, Beta), (16, 8, Alpha), (17, 0, Absent), (17, 1, Beta), (17, 3, Alpha), (18, 0, Beta)]),
    ("FlavorFungibility", &[(14, 0, Beta)]),
    ("FlavorFungibilityImplicitPreferenceDefault", &[(14, 0, Alpha), (15, 0, Off), (16, 0, Absent), (16, 4, Off), (17, 0, Absent)]),
    ("FlavorFungibilityPreserveScanProgress", &[(18, 5, Beta), (19, 0, Absent), (19, 1, Beta)]),
    ("HierarchicalCohorts", &[(14, 0, Beta), (17, 0, LockedOn)]),
    ("KueueDRAIntegration", &[(18, 0, Beta)]),
    ("KueueDRAIntegrationConsumableCapacity", &[(19, 0, Alpha)]),
    ("KueueDRAIntegrationExtendedResource", &[(18, 0, Alpha), (19, 0, Beta)]),
    ("KueueDRAIntegrationPartitionableDevices", &[(18, 0, Alpha), (19, 0, Beta)]),
    ("KueueDRARejectWorkloadsWhenDRADisabled", &[(18, 0, Beta)]),
    ("LWSImmutableGroupSize", &[(18, 5, Beta), (19, 0, Absent), (19, 1, Beta)]),
    ("LendingLimit", &[(14, 0, Beta), (17, 0, LockedOn), (19, 0, Absent)]),
    ("LocalQueueDefaulting", &[(14, 0, Beta), (17, 0, LockedOn), (19, 0, Absent)]),
    ("LocalQueueMetrics", &[(14, 0, Alpha), (17, 0, Beta)]),
    ("ManagedJobsNamespaceSelector", &[(14, 0, LockedOn), (15, 0, Absent)]),
    ("ManagedJobsNamespaceSelectorAlwaysRespected", &[(14, 0, Alpha), (15, 0, Beta), (19, 0, LockedOn)]),
    ("MetricForWorkloadCreationLatency", &[(18, 0, Beta)]),
    ("MetricsForCohorts", &[(18, 0, Beta)]),
    ("MultiKueue", &[(14, 0, Beta)]),
    ("MultiKueueAdaptersForCustomJobs", &[(14, 0, Alpha), (15, 0, Beta)]),
    ("MultiKueueAllowInsecureKubeconfigs", &[(14, 3, Alpha), (17, 0, Off), (19, 0, LockedOff)]),
    ("MultiKueueBatchJobWithManagedBy", &[(14, 0, Alpha), (15, 0, Beta), (17, 0, LockedOn), (19, 0, Absent)]),
    ("MultiKueueClusterProfile", &[(15, 0, Alpha)]),
    ("MultiKueueIncrementalDispatcherConfig", &[(19, 0, Beta)]),
    ("MultiKueueIncrementalDispatcherRespectConfigOrder", &[(19, 0, Beta)]),
    ("MultiKueueKubeConfigPathValidation", &[(19, 0, Alpha)]),
    ("MultiKueueManagerQuotaAutomation", &[(18, 0, Alpha)]),
    ("MultiKueueOrchestratedPreemption", &[(17, 0, Alpha)]),
    ("MultiKueueRedoAdmissionOnEvictionInWorker", &[(16, 0, Beta), (18, 0, LockedOn)]),
    ("MultiKueueRemoteSpecSync", &[(18, 5, Beta), (19, 0, Absent), (19, 1, Beta)]),
    ("MultiKueueWaitForWorkloadAdmitted", &[(14, 8, Beta), (15, 0, Absent), (15, 3, Beta), (18, 0, LockedOn)]),
    ("ObjectRetentionPolicies", &[(14, 0, Beta), (17, 0, LockedOn)]),
    ("PartialAdmission", &[(14, 0, Beta)]),
    ("PodIntegrationValidateGroupOwner", &[(18, 6, Beta), (19, 0, Absent), (19, 2, Beta)]),
    ("PrioritizePreemptorWorkloads", &[(18, 6, Alpha), (19, 0, Absent), (19, 2, Alpha)]),
    ("PriorityBoost", &[(17, 0, Alpha)]),
    ("PrioritySortingWithinCohort", &[(14, 0, Beta)]),
    ("PropagateBatchJobLabelsToWorkload", &[(14, 5, Beta), (17, 0, LockedOn)]),
    ("ProvisioningACC", &[(14, 0, LockedOn), (15, 0, Absent)]),
    ("QuotaCheckStrategy", &[(18, 0, Alpha), (19, 0, Beta)]),
    ("ReclaimablePods", &[(14, 4, Beta)]),
    ("RecomputeAssignmentUponPreemptionTargetsOverlap", &[(18, 5, Alpha), (19, 0, Absent), (19, 1, Alpha)]),
    ("RejectUpdatesToCQWithInvalidOnFlavors", &[(16, 6, Alpha), (17, 0, Absent), (17, 1, Alpha)]),
    ("RemoveFinalizersWithStrictPatch", &[(15, 4, Beta), (16, 0, Absent), (16, 1, Beta)]),
    ("SanitizePodSets", &[(14, 3, Beta), (17, 0, LockedOn), (19, 0, Absent)]),
    ("SchedulerLibraryIntegration", &[(19, 0, Alpha)]),
    ("SchedulerLongRequeueInterval", &[(15, 6, Alpha), (16, 0, Absent), (16, 3, Alpha)]),
    ("SchedulerTimestampPreemptionBuffer", &[(15, 6, Alpha), (16, 0, Absent), (16, 3, Alpha)]),
    ("SchedulingEquivalenceHashing", &[(15, 6, Beta), (15, 7, BetaOff), (16, 0, Absent), (16, 3, Beta), (16, 4, BetaOff), (18, 0, Beta)]),
    ("ShortWorkloadNames", &[(15, 8, Alpha), (16, 0, Absent), (16, 5, Alpha)]),
    ("SkipAncestorCheckForDeletedWorkloads", &[(18, 5, Beta), (19, 0, Absent), (19, 1, Beta)]),
    ("SkipFinalizersForPodsSuspendedByParent", &[(14, 8, Beta), (15, 0, Absent), (15, 3, Beta), (18, 0, LockedOn)]),
    ("SkipReassignmentForPodOwnedWorkloads", &[(17, 8, Alpha), (18, 0, Absent), (18, 4, Alpha), (19, 0, Beta)]),
    ("SparkApplicationIntegration", &[(17, 0, Alpha)]),
    ("TASAssignmentsEncodingByHostnamePrefix", &[(19, 0, Beta)]),
    ("TASBalancedPlacement", &[(15, 0, Alpha)]),
    ("TASCacheNodeMatchResults", &[(17, 8, Beta), (18, 0, Absent), (18, 4, Beta)]),
    ("TASCacheTopologyTree", &[(18, 6, Alpha), (19, 0, Absent), (19, 2, Alpha)]),
    ("TASCachingRemainingResources", &[(17, 8, Beta), (18, 0, Absent), (18, 4, Beta)]),
    ("TASFailedNodeReplacement", &[(14, 0, Beta)]),
    ("TASFailedNodeReplacementFailFast", &[(14, 0, Beta)]),
    ("TASHandleOverlappingFlavors", &[(16, 9, Alpha), (17, 0, Absent), (17, 4, Alpha), (18, 0, Beta)]),
    ("TASMultiLayerTopology", &[(17, 0, Alpha), (19, 0, Beta)]),
    ("TASProfileLeastFreeCapacity", &[(14, 0, Off), (17, 0, Absent)]),
    ("TASProfileMixed", &[(14, 0, Off), (15, 0, Beta)]),
    ("TASRecomputeAssignmentWithinSchedulingCycle", &[(17, 6, Beta), (18, 0, Absent), (18, 2, Beta)]),
    ("TASReplaceNodeDueToNotReadyOverFixedTime", &[(17, 8, Beta), (18, 0, Absent), (18, 4, Beta), (19, 0, Off)]),
    ("TASReplaceNodeOnNodeTaints", &[(15, 5, Alpha), (16, 0, Absent), (16, 2, Alpha), (17, 0, Beta)]),
    ("TASReplaceNodeOnPodTermination", &[(14, 0, Beta)]),
    ("TASRespectNodeAffinityPreferred", &[(18, 0, Alpha)]),
    ("TASValidateWorkloadSliceSize", &[(18, 5, Beta), (19, 0, Absent), (19, 1, Beta)]),
    ("TLSOptions", &[(16, 0, Beta)]),
    ("TopologyAwareScheduling", &[(14, 0, Beta)]),
    ("UnadmittedWorkloadsExplicitStatus", &[(18, 5, Alpha), (19, 0, BetaOff)]),
    ("UnadmittedWorkloadsObservability", &[(18, 5, Alpha), (19, 0, BetaOff)]),
    ("ValidateRayAndSparkJobUpdates", &[(18, 6, Beta), (19, 0, Absent), (19, 2, Beta)]),
    ("VectorizedResourceRequests", &[(17, 8, Beta), (18, 0, Absent), (18, 4, Beta)]),
    ("VisibilityOnDemand", &[(14, 0, Beta)]),
    ("WorkloadIdentifierAnnotations", &[(17, 4, Alpha), (18, 0, Beta)]),
    ("WorkloadPriorityClassDefaulting", &[(18, 0, Alpha)]),
    ("WorkloadRequestUseMergePatch", &[(14, 0, Alpha)]),
    ("WorkloadValidateResourcesAreNonNegative", &[(18, 5, Beta), (19, 0, Absent), (19, 1, Beta)]),
    ("WorkloadValidationForPodSetMetadata", &[(18, 5, Beta), (19, 0, Absent), (19, 1, Beta)]),
];

const TAS: &str = "TopologyAwareScheduling";
const REPLACEMENT: &str = "TASFailedNodeReplacement";
const DRA: &str = "KueueDRAIntegration";

/// When Kueue checks what a gate needs. Earlier releases look before they set the gates, and so find nothing.
pub const NEEDS_CHECKED: History<bool> = &[(16, 9, true), (17, 0, false), (17, 4, true)];

/// A gate of Kueue's, and those that must be on while it is.
pub const NEEDS: &[(&str, &[&str])] = &[
    ("DRAExtendedResources", &["DynamicResourceAllocation"]),
    ("ElasticJobsViaWorkloadSlicesWithTAS", &["ElasticJobsViaWorkloadSlices", TAS]),
    ("KueueDRAIntegrationConsumableCapacity", &[DRA]),
    ("KueueDRAIntegrationExtendedResource", &[DRA]),
    ("KueueDRAIntegrationPartitionableDevices", &[DRA]),
    ("TASBalancedPlacement", &[TAS]),
    (REPLACEMENT, &[TAS]),
    ("TASFailedNodeReplacementFailFast", &[TAS, REPLACEMENT]),
    ("TASHandleOverlappingFlavors", &[TAS]),
    ("TASMultiLayerTopology", &[TAS]),
    ("TASProfileLeastFreeCapacity", &[TAS]),
    ("TASProfileMixed", &[TAS]),
    ("TASReplaceNodeDueToNotReadyOverFixedTime", &[TAS, REPLACEMENT]),
    ("TASReplaceNodeOnNodeTaints", &[TAS]),
    ("TASReplaceNodeOnPodTermination", &[TAS, REPLACEMENT]),
    ("TASRespectNodeAffinityPreferred", &[TAS]),
    ("UnadmittedWorkloadsExplicitStatus", &["UnadmittedWorkloadsObservability"]),
];

/// Needs that Kueue began to check later than the gate arrived.
pub const LATE_NEEDS: &[(&str, &[&str], History<bool>)] =
    &[("TASRecomputeAssignmentWithinSchedulingCycle", &[TAS], &[(18, 5, true), (19, 0, false), (19, 1, true)])];

/// Keys that do nothing while a gate is off.
pub const GUARDED: &[(&str, &str)] = &[
    ("admissionFairSharing", "AdmissionFairSharing"),
    ("metrics.customLabels", "CustomMetricLabels"),
    ("metrics.localQueueMetrics", "LocalQueueMetrics"),
    ("multiKueue.clusterProfile", "MultiKueueClusterProfile"),
    ("multiKueue.externalFrameworks", "MultiKueueAdaptersForCustomJobs"),
    ("multiKueue.incrementalDispatcherConfig", "MultiKueueIncrementalDispatcherConfig"),
    ("objectRetentionPolicies", "ObjectRetentionPolicies"),
    ("resources.deviceClassMappings", "DynamicResourceAllocation"),
    ("resources.deviceClassMappings", DRA),
    ("resources.quotaCheckStrategy", "QuotaCheckStrategy"),
    ("tls", "TLSOptions"),
];
