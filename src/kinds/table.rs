//! The table of kinds.

use serde_json::Value as Json;

use super::info::{Deletion, Finalizer, KindInfo, Stage};
use super::meaning::Defaults;
use super::readiness::Readiness;
use super::{defaults, drift};
use crate::cluster::{Live, ObjectId};
use crate::kueue::lifecycle::{GROUP, QUEUE_LABEL};
pub use crate::kueue::objects::normalise;
use crate::kueue::{frameworks, objects};
use crate::release::KUEUE;
use crate::syntax::json::{Lookup, items_mut, remove};

const RBAC: &str = "rbac.authorization.k8s.io";

/// As a row's kind, it stands for every kind of the group that has no row of its own.
const ANY: &str = "*";

/// A custom resource that the provider knows nothing about.
const CUSTOM: KindInfo = KindInfo {
    stage: Stage::Others,
    readiness: Readiness::Written,
    deletion: Deletion::WhenUndeclared,
    finalizer: None,
    immutable: |_| &[],
    immutable_with_default: &[],
    defaults: Defaults::NONE,
    has_known_defaults: |_, _| false,
    renamed: &[],
    synonyms: &[],
    additions_are_drift: false,
    acts_on: drift::is_acted_on,
    listed_in_full: false,
    field_name: |_| None,
    set_by_hand: &[],
    left_to_controller: |_| &[],
    shown: &[],
};

const BUILT_IN: KindInfo = KindInfo { stage: Stage::Definitions, defaults: defaults::OTHER_BUILT_IN, ..CUSTOM };
const RECREATABLE: KindInfo = KindInfo { deletion: Deletion::AlsoToRecreate, ..BUILT_IN };
const BINDING: KindInfo =
    KindInfo { stage: Stage::References, immutable: |_| &["roleRef.kind", "roleRef.name"], ..RECREATABLE };
const REFERRING: KindInfo = KindInfo { stage: Stage::References, ..BUILT_IN };
const ATTACHMENT: KindInfo = KindInfo { stage: Stage::Attachments, ..BUILT_IN };
const DATA: KindInfo = KindInfo {
    immutable: |live| if live.at(&["immutable"]) == true { &["data", "binaryData", "immutable"] } else { &[] },
    ..RECREATABLE
};
const EXTENSION: KindInfo = KindInfo { stage: Stage::Extensions, defaults: defaults::EXTENSIONS, ..BUILT_IN };
const WEBHOOKS: KindInfo = KindInfo { listed_in_full: true, ..EXTENSION };
const JOB: KindInfo = KindInfo { deletion: Deletion::Never, ..CUSTOM };
const BUILT_IN_JOB: KindInfo = KindInfo { defaults: defaults::WORKLOADS, ..JOB };

const CONTROLLER: KindInfo = KindInfo {
    stage: Stage::Controllers,
    immutable: |_| &["spec.selector"],
    defaults: defaults::WORKLOADS,
    ..BUILT_IN
};

const OF_KUEUE: KindInfo = KindInfo {
    stage: Stage::QueueSettings,
    defaults: defaults::KUEUE,
    has_known_defaults: drift::is_known_to_kueue,
    renamed: &objects::RENAMED,
    synonyms: &[["Borrow", "MayStopSearch"], ["Preempt", "MayStopSearch"]],
    additions_are_drift: true,
    field_name: drift::quota_name,
    // Whoever is on call must be able to hold a queue.
    set_by_hand: &["stopPolicy"],
    shown: &["spec", "value"],
    ..CUSTOM
};

const WHILE_LISTED: Option<Finalizer> = Some(Finalizer { operator: &KUEUE, removed_when: "nothing uses it" });

/// The group, the kind, and what is known of it. The first row that matches counts.
static ROWS: &[(&str, &str, KindInfo)] = &[
    ("", "Namespace", KindInfo { stage: Stage::Namespaces, ..BUILT_IN }),
    ("", "ConfigMap", DATA),
    (
        "",
        "Service",
        KindInfo {
            immutable_with_default: &[("spec.clusterIP", ""), ("spec.loadBalancerClass", "")],
            acts_on: drift::steers_traffic,
            defaults: defaults::SERVICE,
            ..RECREATABLE
        },
    ),
    (
        "",
        "Secret",
        KindInfo {
            stage: Stage::References,
            readiness: Readiness::Token,
            immutable_with_default: &[("type", "Opaque")],
            ..DATA
        },
    ),
    ("", "PersistentVolumeClaim", REFERRING),
    ("", "ReplicationController", KindInfo { stage: Stage::Controllers, ..BUILT_IN }),
    ("flowcontrol.apiserver.k8s.io", "FlowSchema", REFERRING),
    ("networking.k8s.io", "Ingress", REFERRING),
    ("resource.k8s.io", "ResourceClaim", REFERRING),
    ("resource.k8s.io", "ResourceClaimTemplate", REFERRING),
    ("autoscaling", "HorizontalPodAutoscaler", ATTACHMENT),
    ("admissionregistration.k8s.io", "MutatingAdmissionPolicyBinding", ATTACHMENT),
    ("admissionregistration.k8s.io", "ValidatingAdmissionPolicyBinding", ATTACHMENT),
    ("", "ServiceAccount", KindInfo { listed_in_full: true, ..BUILT_IN }),
    ("", "Pod", BUILT_IN_JOB),
    ("batch", ANY, BUILT_IN_JOB),
    (RBAC, "ClusterRole", KindInfo { acts_on: drift::aggregates_rules, ..BUILT_IN }),
    (RBAC, "RoleBinding", BINDING),
    (RBAC, "ClusterRoleBinding", BINDING),
    ("node.k8s.io", "RuntimeClass", KindInfo { immutable: |_| &["handler"], ..RECREATABLE }),
    (
        "storage.k8s.io",
        "StorageClass",
        KindInfo {
            immutable: |_| &["provisioner", "parameters"],
            immutable_with_default: &[("reclaimPolicy", "Delete"), ("volumeBindingMode", "Immediate")],
            ..RECREATABLE
        },
    ),
    (
        "scheduling.k8s.io",
        "PriorityClass",
        KindInfo {
            immutable: |_| &["value"],
            immutable_with_default: &[("preemptionPolicy", "PreemptLowerPriority")],
            shown: &["value"],
            ..RECREATABLE
        },
    ),
    (
        "apps",
        "Deployment",
        KindInfo { readiness: Readiness::Rollout, deletion: Deletion::AlsoToRecreate, ..CONTROLLER },
    ),
    (
        "apps",
        "DaemonSet",
        KindInfo { readiness: Readiness::Replicas, deletion: Deletion::AlsoToRecreate, ..CONTROLLER },
    ),
    ("apps", "StatefulSet", KindInfo { readiness: Readiness::Replicas, ..CONTROLLER }),
    ("apps", ANY, CONTROLLER),
    ("admissionregistration.k8s.io", "MutatingWebhookConfiguration", WEBHOOKS),
    ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration", WEBHOOKS),
    ("admissionregistration.k8s.io", ANY, EXTENSION),
    ("apiregistration.k8s.io", ANY, KindInfo { deletion: Deletion::AlsoToRecreate, ..EXTENSION }),
    (GROUP, "Topology", KindInfo { finalizer: WHILE_LISTED, ..OF_KUEUE }),
    (GROUP, "MultiKueueCluster", KindInfo { readiness: Readiness::Active, ..OF_KUEUE }),
    (GROUP, "Cohort", KindInfo { stage: Stage::FlavorsAndChecks, ..OF_KUEUE }),
    (GROUP, "ResourceFlavor", KindInfo { stage: Stage::FlavorsAndChecks, finalizer: WHILE_LISTED, ..OF_KUEUE }),
    (
        GROUP,
        "AdmissionCheck",
        KindInfo {
            stage: Stage::FlavorsAndChecks,
            readiness: Readiness::ActiveIfMultiKueue,
            finalizer: WHILE_LISTED,
            ..OF_KUEUE
        },
    ),
    (
        GROUP,
        "ClusterQueue",
        KindInfo {
            stage: Stage::ClusterQueues,
            readiness: Readiness::ActiveAtGeneration,
            finalizer: Some(Finalizer { operator: &KUEUE, removed_when: "its workloads finish" }),
            // The webhook refuses this. What a CRD's own rules refuse is read from the CRD.
            immutable: |_| &["spec.concurrentAdmissionPolicy"],
            left_to_controller: drift::automated_quota,
            ..OF_KUEUE
        },
    ),
    (
        GROUP,
        "LocalQueue",
        KindInfo {
            stage: Stage::LocalQueues,
            readiness: Readiness::ActiveAtGeneration,
            deletion: Deletion::AlsoToRecreate,
            immutable: |_| &["spec.clusterQueue"],
            ..OF_KUEUE
        },
    ),
    (
        GROUP,
        "Workload",
        KindInfo { stage: Stage::Others, deletion: Deletion::Never, has_known_defaults: |_, _| false, ..OF_KUEUE },
    ),
    (GROUP, ANY, OF_KUEUE),
];

/// What is known of an object's kind.
pub fn of(id: &ObjectId) -> &'static KindInfo {
    match ROWS.iter().find(|(group, kind, _)| *group == id.group && (*kind == ANY || *kind == id.kind)) {
        Some((.., info)) => info,
        None if is_built_in(&id.group) => &BUILT_IN,
        None if frameworks::of_kind(&id.group, &id.kind).is_some() => &JOB,
        None => &CUSTOM,
    }
}

/// Whether Kubernetes itself serves this group, and not a CRD.
pub fn is_built_in(group: &str) -> bool {
    const OF_CRDS: [&str; 3] = ["gateway.networking.k8s.io", "snapshot.storage.k8s.io", "autoscaling.k8s.io"];
    !group.contains('.') || (group.ends_with(".k8s.io") && !OF_CRDS.contains(&group))
}

/// Whether the provider knows which of this kind's fields hold free text.
pub fn is_known(id: &ObjectId) -> bool {
    is_built_in(&id.group) || id.group == GROUP
}

/// Whether an object is somebody's job, which the provider never deletes.
pub fn is_job(live: &Live) -> bool {
    of(&live.id).deletion == Deletion::Never || live.label(QUEUE_LABEL).is_some()
}

/// Whether writing this object may change which other objects the API server admits.
pub fn governs_admission(id: &ObjectId) -> bool {
    const KINDS: [&str; 6] =
        ["Namespace", "ServiceAccount", "ResourceQuota", "LimitRange", "PriorityClass", "RuntimeClass"];
    id.group == RBAC
        || of(id).stage == Stage::Extensions
        || (is_built_in(&id.group) && KINDS.contains(&id.kind.as_str()))
}

/// A replacement without what only one object can hold and the live object still does, so that a dry run can pass.
pub fn without_claims(live: &Live, replacement: &Json) -> Json {
    let (old, mut new) = (live.json(), replacement.clone());
    let mut release = |path: &[&str]| drop((old.at(path) == new.at(path)).then(|| remove(&mut new, path)));
    if live.id.is("scheduling.k8s.io", "PriorityClass") {
        release(&["globalDefault"]);
    } else if live.id.is("", "Service") {
        release(&["spec", "healthCheckNodePort"]);
        for port in items_mut(&mut new, &["spec", "ports"]) {
            if old.items(&["spec", "ports"]).any(|held| held.get("nodePort") == port.get("nodePort")) {
                remove(port, &["nodePort"]);
            }
        }
    }
    new
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::Kind;
    use crate::kinds::staged;

    #[test]
    fn a_field_that_the_server_fills_in_changes_only_if_its_value_does() {
        let ip = |ip: &str| json!({"spec": {"clusterIP": ip}});
        let frozen = |text: &str| json!({"immutable": true, "data": {"k": text}});
        for (kind, live, desired, expected) in [
            ("Secret", json!({"type": "Opaque"}), json!({}), None),
            ("Secret", json!({"type": "kubernetes.io/tls"}), json!({}), Some("type")),
            ("Service", ip("10.0.0.1"), json!({}), None),
            ("Service", ip("10.0.0.1"), ip("None"), Some("spec.clusterIP")),
            ("ConfigMap", json!({"data": {"k": "a"}}), frozen("b"), None),
            ("ConfigMap", frozen("a"), frozen("a"), None),
            ("ConfigMap", frozen("a"), frozen("b"), Some("data")),
        ] {
            let info = of(&ObjectId::new(&Kind::new("v1", kind), None, "n"));
            assert_eq!(info.immutable_change(&live, &desired), expected, "{live} to {desired}");
        }
    }

    #[test]
    fn an_object_is_written_after_what_it_names() {
        let stages: [&[&str]; 11] = [
            &["v1 Namespace"],
            &[
                "apiextensions.k8s.io/v1 CustomResourceDefinition",
                "v1 ConfigMap",
                "v1 Service",
                "v1 ServiceAccount",
                "flowcontrol.apiserver.k8s.io/v1 PriorityLevelConfiguration",
                "storage.k8s.io/v1 StorageClass",
            ],
            &[
                "v1 Secret",
                "rbac.authorization.k8s.io/v1 RoleBinding",
                "flowcontrol.apiserver.k8s.io/v1 FlowSchema",
                "v1 PersistentVolumeClaim",
            ],
            &["apps/v1 Deployment", "apps/v1 DaemonSet"],
            &["admissionregistration.k8s.io/v1 MutatingWebhookConfiguration", "apiregistration.k8s.io/v1 APIService"],
            &[
                "admissionregistration.k8s.io/v1 ValidatingAdmissionPolicyBinding",
                "autoscaling/v2 HorizontalPodAutoscaler",
            ],
            &["kueue.x-k8s.io/v1beta2 Topology", "kueue.x-k8s.io/v1beta2 MultiKueueCluster"],
            &[
                "kueue.x-k8s.io/v1beta2 ResourceFlavor",
                "kueue.x-k8s.io/v1beta1 AdmissionCheck",
                "kueue.x-k8s.io/v1beta2 Cohort",
            ],
            &["kueue.x-k8s.io/v1beta2 ClusterQueue"],
            &["kueue.x-k8s.io/v1beta2 LocalQueue"],
            &["batch/v1 Job", "v1 Pod", "gateway.networking.k8s.io/v1 Gateway", "example.com/v1 ClusterQueue"],
        ];
        let stage_of = |text: &&str| {
            let (version, kind) = text.split_once(' ').unwrap();
            of(&ObjectId::new(&Kind::new(version, kind), None, "n")).stage
        };
        assert_eq!(staged(stages.iter().rev().copied().flatten().copied(), stage_of), stages);
    }
}
