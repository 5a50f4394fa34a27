//! What crossing a release of Kueue needs, from its changelogs, and to which clusters each point applies.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use super::accelerators::HOSTNAME_LABEL;
use super::config::Config;
use super::frameworks;
use crate::release::Version;
use crate::syntax::json::Lookup;
use crate::syntax::prose::listed;

/// The kinds whose objects decide whether a note applies.
pub const KINDS_READ: [&str; 4] = ["LocalQueue", "MultiKueueCluster", "Topology", "WorkloadPriorityClass"];

/// What is known of one cluster. A note that depends on something that could not be read is shown.
pub struct Evidence<'a> {
    /// The Configuration after the upgrade.
    pub config: &'a Config,
    /// The controller's.
    pub namespace: &'a str,
    pub crds: Option<BTreeSet<String>>,
    /// By kind.
    pub objects: BTreeMap<&'static str, Vec<Json>>,
}

impl Evidence<'_> {
    /// Whether Kueue manages a framework whose operator is installed.
    fn runs(&self, framework: &str) -> bool {
        let crd = frameworks::named(framework).and_then(frameworks::Framework::crd);
        self.config.manages(framework) && self.crds.as_ref().zip(crd).is_none_or(|(all, crd)| all.contains(&crd))
    }

    fn has(&self, kind: &str, matches: impl Fn(&Json) -> bool) -> bool {
        self.objects.get(kind).is_none_or(|all| all.iter().any(matches))
    }
}

struct Note {
    /// The minor and patch release that brought it.
    since: (u32, u32),
    applies: fn(&Evidence<'_>) -> bool,
    text: &'static str,
}

const NOTES: &[Note] = &[
    Note {
        since: (15, 0),
        applies: |found| found.has("MultiKueueCluster", |_| true),
        text: "A worker's kubeconfig is refused if it skips TLS verification or names a file. Mend any that you wrote.",
    },
    Note {
        since: (15, 0),
        applies: |found| found.config.sets("resources.deviceClassMappings"),
        text: "Quota for dynamic resources needs Kubernetes 1.34.",
    },
    Note { since: (16, 0), applies: |_| true, text: "`kubectl get wl` stops working. The short name is now `kwl`." },
    Note {
        since: (17, 0),
        applies: |found| found.has("Topology", |_| true),
        text: "Let topology-aware jobs that were submitted under Kueue 0.13 or earlier finish first.",
    },
    Note {
        since: (18, 0),
        applies: |found| {
            let is_system =
                |queue: &Json| ["kube-system", found.namespace].contains(&queue.text(&["metadata", "namespace"]));
            found.has("LocalQueue", is_system)
        },
        text: "Jobs in `kube-system` and in Kueue's own namespace are no longer queued. Move their LocalQueues elsewhere.",
    },
    Note {
        since: (18, 0),
        applies: |_| true,
        text: "In the metric `kueue_evicted_workloads_once_total`, the label `detailed_reason` becomes `underlying_cause`.",
    },
    Note {
        since: (19, 0),
        applies: |found| found.runs("ray.io/raycluster") || found.runs("ray.io/rayjob"),
        text: "Ray's autoscaler and submitter sidecars count against quota: 500m CPU each, and 512Mi or 200Mi of memory \
               for each head pod. Leave room for them.",
    },
    Note {
        since: (19, 1),
        applies: |found| found.runs(frameworks::LEADER_WORKER_SET) && found.config.gate("LWSImmutableGroupSize"),
        text: "A queued LeaderWorkerSet's `size` can no longer change. Create it again to resize its groups.",
    },
    Note {
        since: (19, 1),
        applies: |found| found.has("Topology", |_| true),
        text: "A job that asks for topology slices must give both their level and a size above 0.",
    },
    Note {
        since: (20, 0),
        applies: |found| {
            found.config.sets("admissionFairSharing")
                && found.config.gate("AdmissionFairSharingAnchorAtQuotaReservation")
        },
        text: "Admission fair sharing counts a LocalQueue's usage from the reservation of quota, and not from admission.",
    },
    Note {
        since: (20, 0),
        applies: |found| found.config.sets("resources.deviceClassMappings"),
        text: "Pod overhead, sidecars and transformations now add to a mapped device's quota. Check that it covers the sum.",
    },
    Note {
        since: (20, 0),
        applies: |found| {
            let is_elsewhere = |cluster: &Json| {
                let file = cluster.at(&["spec", "clusterSource", "kubeConfig"]);
                file.text(&["locationType"]) == "Path"
                    && !file.text(&["location"]).starts_with("/etc/multikueue/kubeconfigs/")
            };
            found.config.gate("MultiKueueKubeConfigPathValidation") && found.has("MultiKueueCluster", is_elsewhere)
        },
        text: "A worker whose kubeconfig file is outside /etc/multikueue/kubeconfigs is disconnected. Move the file first.",
    },
    Note {
        since: (20, 0),
        applies: |found| {
            found.config.gate("WorkloadPriorityClassDefaulting")
                && found.has("WorkloadPriorityClass", |class| class.text(&["metadata", "name"]) == "default")
        },
        text: "New jobs that name no priority class get the WorkloadPriorityClass `default`.",
    },
    Note {
        since: (20, 0),
        applies: |found| {
            let lowest =
                |topology: &Json| topology.items(&["spec", "levels"]).last().map(|level| level["nodeLabel"].clone());
            found.config.gate("TASNodeFeasibilityForAllLevels")
                && found.has("Topology", |topology| lowest(topology) != Some(HOSTNAME_LABEL.into()))
        },
        text: "Under a Topology that does not end in the hostname, each pod must now fit a single node to be admitted.",
    },
    Note {
        since: (20, 0),
        applies: |found| found.runs("trainer.kubeflow.org/trainjob"),
        text: "TrainJobs need Kubeflow Trainer 2.3, whose API differs from that of 2.2. Upgrade Trainer too.",
    },
    Note {
        since: (20, 0),
        applies: |found| found.runs("ray.io/rayservice") && found.config.gate("RayServiceValidateUpgradeStrategy"),
        text: "A queued RayService must be an elastic job, or else set `spec.upgradeStrategy.type` to `None`.",
    },
    Note {
        since: (20, 0),
        applies: |found| found.runs("sparkoperator.k8s.io/sparkapplication"),
        text: "Each Spark pod reserves its `cores` and at least 384Mi more memory, so raise their quota. Memory must be \
               written as Spark reads it, such as `512m`.",
    },
    Note {
        since: (21, 0),
        applies: |found| found.runs("ray.io/rayservice"),
        text: "RayServices need KubeRay 1.7. With an older one, turn off the gate `KubeRayServiceUsingTopLevelSuspend`.",
    },
    Note {
        since: (21, 0),
        applies: |found| found.config.gate("MultiKueueClusterProfile"),
        text: "ClusterProfiles are read as v1alpha2. Whatever publishes them must fill in `status.accessProviders`.",
    },
];

/// What the releases after `from`, up to `to`, need on this cluster.
pub fn notes(from: Version, to: Version, evidence: &Evidence<'_>) -> Vec<String> {
    let crossed = NOTES.iter().map(|note| (Version::new(0, note.since.0, note.since.1), note));
    let applying = crossed.filter(|(since, note)| from < *since && *since <= to && (note.applies)(evidence));
    applying.map(|(since, note)| format!("From {since}: {}", note.text)).collect()
}

/// The feature gates that come on, go off or cease to exist.
pub fn gates(old: &Config, new: &Config) -> Vec<String> {
    let (old, new) = (old.gates(), new.gates());
    let of_new = |is_on: bool| {
        let changed =
            new.iter().filter(|(name, now)| **now == is_on && old.get(*name).copied().unwrap_or(false) != is_on);
        changed.map(|(name, _)| *name).collect::<Vec<_>>()
    };
    let removed = old.keys().copied().filter(|name| !new.contains_key(name)).collect();
    let groups =
        [("Gates that come on", of_new(true)), ("Gates that go off", of_new(false)), ("Gates removed", removed)];
    let filled = groups.into_iter().filter(|(_, names)| !names.is_empty());
    filled.map(|(title, names)| format!("{title}: {}.", listed(names, 30))).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kueue::config::Target;
    use crate::release::KUEUE;

    fn config(version: &str, json: Json) -> Config {
        Config::loaded(Target { operator: KUEUE.clone(), version: version.parse().unwrap() }, json)
    }

    #[test]
    fn a_note_shows_only_where_its_release_is_crossed_and_it_applies() {
        let config = &config("0.20.0", json!({"integrations": {"frameworks": ["trainer.kubeflow.org/trainjob"]}}));
        let said = |from: &str, crds: Option<&[&str]>, class: &str| {
            let mut objects = BTreeMap::from(KINDS_READ.map(|kind| (kind, Vec::new())));
            objects.insert("WorkloadPriorityClass", vec![json!({"metadata": {"name": class}})]);
            let crds = crds.map(|names| names.iter().map(|name| (*name).to_owned()).collect());
            notes(
                from.parse().unwrap(),
                Version::new(0, 20, 0),
                &Evidence { config, namespace: "kueue-system", crds, objects },
            )
            .join("\n")
        };
        assert_eq!(said("0.19.2", Some(&[]), "high"), "");
        assert_eq!(said("0.20.0", None, "default"), "");
        for (text, words) in [
            (said("0.19.2", Some(&["trainjobs.trainer.kubeflow.org"]), "high"), "From 0.20.0: TrainJobs need"),
            (said("0.19.2", None, "high"), "Trainer 2.3"),
            (said("0.19.2", Some(&[]), "default"), "WorkloadPriorityClass `default`"),
            (said("0.17.8", Some(&[]), "high"), "From 0.18.0: In the metric"),
        ] {
            assert!(text.contains(words) && text.lines().count() == 1, "{text}");
        }
    }

    #[test]
    fn a_release_that_is_newer_than_the_tables_still_has_its_notes() {
        let said = |json| {
            let config = &config("0.21.0", json);
            let evidence = Evidence { config, namespace: "kueue-system", crds: None, objects: BTreeMap::new() };
            notes(Version::new(0, 20, 0), Version::new(0, 21, 0), &evidence).concat()
        };
        assert_eq!(said(json!({})), "");
        assert!(said(json!({"integrations": {"frameworks": ["ray.io/rayservice"]}})).contains("KubeRay 1.7"));
        assert!(said(json!({"featureGates": {"MultiKueueClusterProfile": true}})).contains("v1alpha2"));
    }

    #[test]
    fn a_gate_that_the_file_sets_does_not_change() {
        let file = json!({"featureGates": {"WorkloadPriorityClassDefaulting": false}});
        let lines = gates(&config("0.19.2", file.clone()), &config("0.20.0", file));
        let expected =
            ["MultiKueueOrchestratedPreemption", "DeferRayServiceFinalizationForRedisCleanup", "HierarchicalCohorts"];
        assert!(lines.len() == 3 && lines.iter().zip(expected).all(|(line, gate)| line.contains(gate)), "{lines:?}");
        assert!(!lines.concat().contains("WorkloadPriorityClassDefaulting"));
    }
}
