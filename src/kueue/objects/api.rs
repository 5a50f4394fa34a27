//! The fields of Kueue's kinds, with their limits and defaults.

use serde_json::Value as Json;

use crate::kueue::tolerations;
use crate::schema::Format;
use crate::syntax::names;

/// The values of the API's enumerations.
pub mod choices {
    pub const ADMISSION_MODE: &[&str] = &["UsageBasedAdmissionFairSharing", "NoAdmissionFairSharing"];
    pub const BORROW_WITHIN_COHORT: &[&str] = &["Never", "LowerPriority"];
    pub const FUNGIBILITY: &[&str] = &["MayStopSearch", "TryNextFlavor"];
    pub const FUNGIBILITY_PREFERENCE: &[&str] = &["BorrowingOverPreemption", "PreemptionOverBorrowing"];
    pub const MIGRATION_MODE: &[&str] = &["TryPreferredFlavors", "RetainFirstAdmission"];
    pub const POD_SET_MERGE_POLICY: &[&str] = &["IdenticalPodTemplates", "IdenticalWorkloadSchedulingRequirements"];
    pub const QUEUEING_STRATEGY: &[&str] = &["BestEffortFIFO", "StrictFIFO"];
    pub const RECLAIM_WITHIN_COHORT: &[&str] = &["Never", "LowerPriority", "Any"];
    pub const STOP_POLICY: &[&str] = &["None", "Hold", "HoldAndDrain"];
    pub const TAINT_EFFECT: &[&str] = &["NoSchedule", "PreferNoSchedule", "NoExecute"];
    pub const TOLERATION_OPERATOR: &[&str] = &["Equal", "Exists"];
    pub const WITHIN_CLUSTER_QUEUE: &[&str] = &["Never", "LowerPriority", "LowerOrNewerEqualPriority"];
}

pub enum Content {
    /// Not checked.
    Any,
    Text(Format),
    OneOf(&'static [&'static str]),
    Integer(i64, i64),
    /// Not below zero.
    Quantity,
    /// A quantity of either sign.
    Weight,
    Selector,
    /// The items, the fewest and the most.
    List(&'static Content, usize, usize),
    /// The format of keys, that of values, and the most entries.
    Map(Format, Format, usize),
    Object(&'static [Field]),
}

pub struct Field {
    pub name: &'static str,
    pub content: Content,
    pub required: bool,
    /// As JSON, less any defaults inside it.
    pub default: Option<&'static str>,
}

const fn optional(name: &'static str, content: Content) -> Field {
    Field { name, content, required: false, default: None }
}

const fn required(name: &'static str, content: Content) -> Field {
    Field { name, content, required: true, default: None }
}

const fn defaulted(name: &'static str, content: Content, default: &'static str) -> Field {
    Field { name, content, required: false, default: Some(default) }
}

use Content::{Any, Integer, List, Map, Object, OneOf, Quantity, Selector, Text, Weight};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Version {
    V1beta1,
    V1beta2,
}

impl Version {
    pub fn of(object: &Json) -> Option<Self> {
        match object["apiVersion"].as_str() {
            Some("kueue.x-k8s.io/v1beta1") => Some(Self::V1beta1),
            Some("kueue.x-k8s.io/v1beta2") | None => Some(Self::V1beta2),
            Some(_) => None,
        }
    }
}

/// Fields of `spec` that v1beta1 and v1beta2 name differently.
pub const RENAMED: [[&str; 2]; 3] =
    [["cohort", "cohortName"], ["admissionChecks", "admissionChecksStrategy"], ["kubeConfig", "clusterSource"]];

pub const KINDS: [&str; 11] = [
    "AdmissionCheck",
    "ClusterQueue",
    "Cohort",
    "LocalQueue",
    "MultiKueueCluster",
    "MultiKueueConfig",
    "ProvisioningRequestConfig",
    "ResourceFlavor",
    "Topology",
    "Workload",
    "WorkloadPriorityClass",
];

/// The top-level fields of an object's kind, at its version.
pub fn of(object: &Json) -> Option<&'static [Field]> {
    const fn spec(fields: &'static [Field]) -> Field {
        optional("spec", Object(fields))
    }
    const V1BETA2: &[(&str, &[Field])] = &[
        ("AdmissionCheck", &[spec(&[required("controllerName", Text(sized::<1, 253>)), CHECK_PARAMETERS])]),
        ("ClusterQueue", &[spec(CLUSTER_QUEUE)]),
        ("Cohort", &[spec(&[optional("parentName", NAME), RESOURCE_GROUPS, FAIR_SHARING])]),
        ("LocalQueue", &[spec(&[optional("clusterQueue", NAME), STOP_POLICY, FAIR_SHARING])]),
        ("MultiKueueCluster", &[spec(&[required("clusterSource", Object(CLUSTER_SOURCE))])]),
        ("MultiKueueConfig", &[spec(&[WORKERS, optional("quotaManagement", OneOf(&["Manual", "Automated"]))])]),
        ("ProvisioningRequestConfig", &[spec(PROVISIONING)]),
        ("ResourceFlavor", &[spec(RESOURCE_FLAVOR)]),
        ("Topology", &[spec(&[required("levels", List(&LEVEL, 1, 16))])]),
        ("WorkloadPriorityClass", &[required("value", INT32), optional("description", Text(sized::<0, 2048>))]),
    ];
    /// The kinds that differ.
    const V1BETA1: &[(&str, &[Field])] = &[
        (
            "AdmissionCheck",
            &[spec(&[required("controllerName", Text(any)), optional("retryDelayMinutes", INT64), CHECK_PARAMETERS])],
        ),
        ("ClusterQueue", &[spec(V1BETA1_CLUSTER_QUEUE)]),
        (
            "MultiKueueCluster",
            &[spec(&[
                required("kubeConfig", Object(&[required("location", Text(any)), LOCATION_TYPE])),
                CLUSTER_PROFILE,
            ])],
        ),
        ("MultiKueueConfig", &[spec(&[WORKERS])]),
        ("WorkloadPriorityClass", &[required("value", INT32), optional("description", Text(any))]),
    ];
    let differing = if Version::of(object)? == Version::V1beta1 { V1BETA1 } else { &[] };
    differing.iter().chain(V1BETA2).find(|(kind, _)| object["kind"] == *kind).map(|(_, fields)| *fields)
}

fn at_either_version(kind: &str) -> impl Iterator<Item = &'static [Field]> {
    let at = move |version| of(&serde_json::json!({"apiVersion": format!("kueue.x-k8s.io/{version}"), "kind": kind}));
    ["v1beta1", "v1beta2"].into_iter().filter_map(at)
}

/// Whether either version of a kind has a value at these fields. Lists have no step of their own.
pub fn has_field(kind: &str, path: &[&str]) -> bool {
    fn has(content: &Content, path: &[&str]) -> bool {
        match (content, path) {
            (List(item, ..), _) => has(item, path),
            (Object(fields), [name, rest @ ..]) => {
                fields.iter().any(|one| one.name == *name && has(&one.content, rest))
            }
            (Map(..), [_]) | (Selector, _) | (_, []) => true,
            _ => false,
        }
    }
    at_either_version(kind).any(|fields| has(&Object(fields), path))
}

/// The path of every field that either version of a kind has, with no step for a list's items.
#[cfg(test)]
pub fn known_fields(kind: &str) -> Vec<String> {
    fn leaves(path: &str, content: &Content) -> Vec<String> {
        match content {
            List(item, ..) => leaves(path, item),
            Selector => leaves(path, &Object(SELECTOR)),
            Object(fields) => {
                fields.iter().flat_map(|one| leaves(&format!("{path}.{}", one.name), &one.content)).collect()
            }
            _ => vec![path.trim_start_matches('.').to_owned()],
        }
    }
    at_either_version(kind).flat_map(|fields| leaves("", &Object(fields))).collect()
}

/// The top-level fields of every kind.
pub const ENVELOPE: &[Field] = &[
    optional("apiVersion", Any),
    optional("kind", Any),
    optional("status", Any),
    optional("metadata", Object(METADATA)),
];
pub const UNCHECKED_ENVELOPE: &[Field] =
    &[optional("apiVersion", Any), optional("kind", Any), optional("status", Any), optional("metadata", Any)];

const METADATA: &[Field] = &[
    optional("name", NAME),
    optional("namespace", Any),
    optional("labels", Map(names::label_key, names::label_value, usize::MAX)),
    optional("annotations", Map(names::annotation_key, any, usize::MAX)),
    optional("generateName", Any),
    optional("finalizers", Any),
    optional("ownerReferences", Any),
    optional("deletionTimestamp", Any),
    optional("deletionGracePeriodSeconds", Any),
];

/// Only the keys, since `kueue::selector` checks the values.
pub const SELECTOR: &[Field] =
    &[optional("matchLabels", Any), optional("matchExpressions", List(&REQUIREMENT, 0, usize::MAX))];
const REQUIREMENT: Content = Object(&[optional("key", Any), optional("operator", Any), optional("values", Any)]);

const INT64: Content = Integer(i64::MIN, i64::MAX);
const NAME: Content = Text(names::dns_subdomain);
const KEY: Content = Text(names::label_key);
const INT32: Content = Integer(i32::MIN as i64, i32::MAX as i64);
const LEVEL: Content = Object(&[required("nodeLabel", KEY)]);
const STOP_POLICY: Field = defaulted("stopPolicy", OneOf(choices::STOP_POLICY), r#""None""#);
const FAIR_SHARING: Field = optional("fairSharing", Object(&[defaulted("weight", Weight, r#""1""#)]));
const RESOURCE_GROUPS: Field = optional("resourceGroups", List(&RESOURCE_GROUP, 0, 16));

const RESOURCE_GROUP: Content =
    Object(&[required("coveredResources", List(&KEY, 1, 64)), required("flavors", List(&FLAVOR_QUOTAS, 1, 64))]);

// The rules hold `resources` to `coveredResources`, so its own limits would only say the same again.
const FLAVOR_QUOTAS: Content = Object(&[required("name", NAME), optional("resources", List(&QUOTA, 0, usize::MAX))]);

const QUOTA: Content = Object(&[
    required("name", Text(any)),
    required("nominalQuota", Quantity),
    optional("borrowingLimit", Quantity),
    optional("lendingLimit", Quantity),
]);

const CLUSTER_QUEUE: &[Field] = &[
    RESOURCE_GROUPS,
    STOP_POLICY,
    FAIR_SHARING,
    optional("cohortName", NAME),
    optional("namespaceSelector", Selector),
    defaulted("queueingStrategy", OneOf(choices::QUEUEING_STRATEGY), r#""BestEffortFIFO""#),
    defaulted("flavorFungibility", Object(FLAVOR_FUNGIBILITY), "{}"),
    defaulted("preemption", Object(PREEMPTION), "{}"),
    optional("admissionChecksStrategy", Object(&[required("admissionChecks", List(&CHECK_RULE, 1, 64))])),
    optional("admissionScope", Object(&[required("admissionMode", OneOf(choices::ADMISSION_MODE))])),
    optional("concurrentAdmissionPolicy", Object(&[required("migration", Object(MIGRATION))])),
];

const V1BETA1_CLUSTER_QUEUE: &[Field] = &[
    RESOURCE_GROUPS,
    STOP_POLICY,
    FAIR_SHARING,
    optional("cohort", NAME),
    optional("namespaceSelector", Selector),
    optional("queueingStrategy", OneOf(choices::QUEUEING_STRATEGY)),
    optional("flavorFungibility", Object(V1BETA1_FLAVOR_FUNGIBILITY)),
    optional("preemption", Object(PREEMPTION)),
    optional("admissionChecks", List(&Text(sized::<0, 316>), 0, usize::MAX)),
    optional("admissionChecksStrategy", Object(&[optional("admissionChecks", List(&CHECK_RULE, 0, usize::MAX))])),
    optional("admissionScope", Object(&[required("admissionMode", Text(any))])),
];

const V1BETA1_FLAVOR_FUNGIBILITY: &[Field] = &[
    optional("whenCanBorrow", OneOf(&["MayStopSearch", "TryNextFlavor", "Borrow"])),
    optional("whenCanPreempt", OneOf(&["MayStopSearch", "TryNextFlavor", "Preempt"])),
    optional("preference", OneOf(choices::FUNGIBILITY_PREFERENCE)),
];

const FLAVOR_FUNGIBILITY: &[Field] = &[
    defaulted("whenCanBorrow", OneOf(choices::FUNGIBILITY), r#""MayStopSearch""#),
    defaulted("whenCanPreempt", OneOf(choices::FUNGIBILITY), r#""TryNextFlavor""#),
    optional("preference", OneOf(choices::FUNGIBILITY_PREFERENCE)),
];

const PREEMPTION: &[Field] = &[
    defaulted("reclaimWithinCohort", OneOf(choices::RECLAIM_WITHIN_COHORT), r#""Never""#),
    defaulted("withinClusterQueue", OneOf(choices::WITHIN_CLUSTER_QUEUE), r#""Never""#),
    defaulted("borrowWithinCohort", Object(BORROW_WITHIN_COHORT), "{}"),
];

const BORROW_WITHIN_COHORT: &[Field] =
    &[defaulted("policy", OneOf(choices::BORROW_WITHIN_COHORT), r#""Never""#), optional("maxPriorityThreshold", INT32)];

const CHECK_RULE: Content =
    Object(&[required("name", Text(sized::<1, 316>)), optional("onFlavors", List(&NAME, 0, 64))]);

const MIGRATION: &[Field] = &[
    required("mode", OneOf(choices::MIGRATION_MODE)),
    optional("constraints", Object(&[optional("lastAcceptableFlavorName", NAME)])),
];

const RESOURCE_FLAVOR: &[Field] = &[
    optional("nodeLabels", Map(names::label_key, names::label_value, 8)),
    optional("nodeTaints", List(&TAINT, 0, 8)),
    optional("tolerations", List(&TOLERATION, 0, 8)),
    optional("topologyName", NAME),
];

const TAINT: Content = Object(&[
    required("key", KEY),
    optional("value", Text(names::label_value)),
    required("effect", OneOf(choices::TAINT_EFFECT)),
    optional("timeAdded", Text(any)),
]);

const TOLERATION: Content = Object(&[
    optional("key", Text(tolerations::check_key)),
    optional("operator", OneOf(choices::TOLERATION_OPERATOR)),
    optional("value", Text(any)),
    optional("effect", OneOf(choices::TAINT_EFFECT)),
    optional("tolerationSeconds", INT64),
]);

const CHECK_PARAMETERS: Field = optional(
    "parameters",
    Object(&[required("apiGroup", NAME), required("kind", Text(kind)), required("name", Text(names::dns_label))]),
);

const WORKERS: Field = required("clusters", List(&Text(any), 1, 20));
const LOCATION_TYPE: Field = optional("locationType", OneOf(&["Secret", "Path"]));
const CLUSTER_PROFILE: Field = optional("clusterProfileRef", Object(&[required("name", Text(sized::<1, 256>))]));
const CLUSTER_SOURCE: &[Field] =
    &[optional("kubeConfig", Object(&[required("location", Text(sized::<1, 256>)), LOCATION_TYPE])), CLUSTER_PROFILE];

const PROVISIONING: &[Field] = &[
    required("provisioningClassName", NAME),
    optional("parameters", Map(any, sized::<0, 255>, 100)),
    optional("managedResources", List(&Text(any), 0, 100)),
    defaulted("retryStrategy", Object(RETRY_STRATEGY), "{}"),
    optional("podSetUpdates", Object(&[optional("nodeSelector", List(&NODE_SELECTOR_UPDATE, 0, 8))])),
    optional("podSetMergePolicy", OneOf(choices::POD_SET_MERGE_POLICY)),
];

const RETRY_STRATEGY: &[Field] = &[
    defaulted("backoffLimitCount", INT32, "3"),
    defaulted("backoffBaseSeconds", INT32, "60"),
    defaulted("backoffMaxSeconds", INT32, "1800"),
];

const NODE_SELECTOR_UPDATE: Content =
    Object(&[required("key", KEY), required("valueFromProvisioningClassDetail", Text(sized::<1, 32768>))]);

fn any(_: &str) -> Result<(), String> {
    Ok(())
}

fn sized<const LEAST: usize, const MOST: usize>(text: &str) -> Result<(), String> {
    match text.chars().count() {
        length if (LEAST..=MOST).contains(&length) => Ok(()),
        length => Err(format!("It has {length} characters. Use {LEAST} to {MOST}.")),
    }
}

fn kind(text: &str) -> Result<(), String> {
    names::dns_1035_label(&text.to_ascii_lowercase())
        .map_err(|_| format!("{text:?} is not a kind. Use up to 63 letters, digits and '-', starting with a letter."))
}
