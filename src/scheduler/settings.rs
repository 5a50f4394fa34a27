//! Kueue's Configuration, reduced to what decides a job's fate.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value as Json, json};

use super::amount::{self, Amount, Amounts, ONE};
use super::workload::Time;
use crate::kueue::config::{Config, PodsReady, Target};
use crate::kueue::frameworks::{self, Framework};
use crate::kueue::selector::{self, NAMESPACE_NAME};
use crate::release::{KUEUE, Version};
use crate::syntax::duration;
use crate::syntax::json::Lookup;

const SECOND: i64 = 1_000_000_000;
const DEFAULT_PODS_READY_TIMEOUT: Time = 30 * 60;

/// From this release `recoveryTimeout` defaults to `timeout`, and a new value of a WorkloadPriorityClass reaches the
/// Workloads that exist.
const V0_16: Version = Version::new(0, 16, 0);

/// From this release a framework that works through pods no longer makes Kueue manage other pods.
const SKIPS_PLAIN_PODS: Version = Version::new(0, 15, 8);

/// From this release the gate `ObjectRetentionPolicies` cannot be switched off.
const ALWAYS_RETAINS: Version = Version::new(0, 17, 0);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KueueSettings {
    pub version: Version,
    /// Where the controller runs, and so where it looks for the Secrets of MultiKueue.
    pub namespace: String,
    pub jobs: ManagedJobs,
    pub counting: Counting,
    pub fair_sharing: Option<FairSharing>,
    /// Under fair sharing, whether a queue takes back its nominal quota whatever the shares are.
    pub reclaims_within_nominal: bool,
    pub pods_ready: Option<Timeouts>,
    /// No queue admits anything while some job holds quota and its pods are not ready.
    pub blocks_admission: bool,
    /// The label by which a manager knows its own jobs on the workers. Unset while MultiKueue is switched off.
    pub multikueue_origin: Option<String>,
    /// Whether its dispatcher offers a job to more than one worker at a time. Another party's is taken not to.
    pub offers_to_several: bool,
    /// Whether a job that is offered to several workers preempts only where the manager lets it.
    pub orchestrates_preemption: bool,
    /// Whether admission fair sharing is on.
    pub tracks_usage: bool,
    /// The seconds after which Kueue deletes a job that it has deactivated.
    pub keeps_deactivated_for: Option<Time>,
    /// By resource, the DeviceClasses whose devices count as it when a job claims them through DRA. They are unset where
    /// a claim is charged by a device's counters or capacity.
    pub device_classes: BTreeMap<String, Option<Vec<String>>>,
    pub gates: SchedulingGates,
}

/// The feature gates that decide what a waiting job asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SchedulingGates {
    pub partial_admission: bool,
    pub admission_gated_by: bool,
    pub elastic_jobs: bool,
    pub concurrent_admission: bool,
}

impl SchedulingGates {
    /// Where the Configuration is not known, a job or a queue that uses a feature is taken to have it.
    pub const ALL: Self =
        Self { partial_admission: true, admission_gated_by: true, elastic_jobs: true, concurrent_admission: true };
}

/// Which jobs Kueue manages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ManagedJobs {
    frameworks: BTreeSet<String>,
    /// The kinds, as `Kind.version.group`, whose Workloads another controller makes. Their children follow them.
    external: BTreeSet<String>,
    /// Whether it manages the pods that belong to no Deployment, StatefulSet or LeaderWorkerSet.
    pub plain_pods: bool,
    /// The kinds, as `Kind.version.group`, that it watches on every worker if it is a manager.
    dispatched: BTreeSet<String>,
    pub without_queue_name: bool,
    /// Whether the selector is written, and not the default.
    pub has_selector: bool,
    namespace_selector: Json,
    /// Whether the selector also limits the jobs that name a queue.
    selector_binds_all: bool,
}

/// How a pod's requests become what counts against quota.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counting {
    pub ignores_undeclared: bool,
    excluded_prefixes: Vec<String>,
    transformations: Vec<Json>,
}

/// The rules by which fair sharing preempts, in the order that they are tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FairSharing {
    FinalShare,
    InitialShare,
    /// The final share, and then the initial.
    Both,
}

/// In seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeouts {
    pub start: Time,
    pub recovery: Option<Time>,
}

fn device_classes(mapping: &Json) -> (String, Option<Vec<String>>) {
    let classes = mapping.texts(&["deviceClassNames"]).map(str::to_owned);
    (mapping.text(&["name"]).to_owned(), (mapping.items(&["sources"]).len() == 0).then(|| classes.collect()))
}

impl KueueSettings {
    /// Whether jobs may claim devices through DRA, and have them counted as quota.
    pub fn counts_claims(&self) -> bool {
        !self.device_classes.is_empty()
    }

    /// The settings of a controller of this release, in this namespace, that loads this Configuration.
    pub fn read(version: Option<Version>, namespace: &str, json: &Json) -> Self {
        let target = Target::running(&KUEUE, version, json);
        let (version, config) = (target.version, Config::loaded(target, json.clone()));
        let resources = json.at(&["resources"]);
        let prefixes = resources.texts(&["excludeResourcePrefixes"]);
        let pods_ready = Timeouts::read(&config, version, json);
        let blocks = json["waitForPodsReady"]["blockAdmission"].as_bool();
        let origin = json["multiKueue"]["origin"].as_str().filter(|origin| !origin.is_empty());
        let retention = json.text(&["objectRetentionPolicies", "workloads", "afterDeactivatedByKueue"]);
        let retains = version >= ALWAYS_RETAINS || config.gate("ObjectRetentionPolicies");
        Self {
            version,
            namespace: namespace.to_owned(),
            jobs: ManagedJobs::read(&config, version, namespace, json),
            counting: Counting {
                ignores_undeclared: resources.text(&["quotaCheckStrategy"]) == "IgnoreUndeclared"
                    && config.gate("QuotaCheckStrategy"),
                excluded_prefixes: prefixes.map(str::to_owned).collect(),
                transformations: resources.items(&["transformations"]).cloned().collect(),
            },
            fair_sharing: FairSharing::read(json),
            reclaims_within_nominal: config.gate("FairSharingPreemptWithinNominal"),
            pods_ready,
            blocks_admission: pods_ready.is_some()
                && blocks.unwrap_or(json.text(&["apiVersion"]).ends_with("/v1beta1")),
            multikueue_origin: config.gate("MultiKueue").then(|| origin.unwrap_or("multikueue").to_owned()),
            offers_to_several: offers_to_several(&config, &json["multiKueue"]),
            orchestrates_preemption: config.gate("MultiKueueOrchestratedPreemption"),
            tracks_usage: json["admissionFairSharing"].is_object(),
            device_classes: resources.items(&["deviceClassMappings"]).map(device_classes).collect(),
            keeps_deactivated_for: if retains {
                duration::nanoseconds(retention).ok().map(|it| it / SECOND)
            } else {
                None
            },
            gates: SchedulingGates {
                partial_admission: config.gate("PartialAdmission"),
                admission_gated_by: config.gate("AdmissionGatedBy"),
                elastic_jobs: config.gate("ElasticJobsViaWorkloadSlices"),
                concurrent_admission: config.gate("ConcurrentAdmission"),
            },
        }
    }

    pub fn rewrites_priorities(&self) -> bool {
        self.version >= V0_16
    }
}

fn offers_to_several(config: &Config, multikueue: &Json) -> bool {
    let name = multikueue.text(&["dispatcherName"]);
    match name.strip_prefix("kueue.x-k8s.io/multikueue-dispatcher-") {
        Some("incremental") => {
            multikueue["incrementalDispatcherConfig"]["stepSize"] != 1
                || !config.gate("MultiKueueIncrementalDispatcherConfig")
        }
        mode => mode == Some("all-at-once") || name.is_empty(),
    }
}

impl ManagedJobs {
    fn read(config: &Config, version: Version, namespace: &str, json: &Json) -> Self {
        let mut frameworks: BTreeSet<_> = config.listed_frameworks().into_iter().map(str::to_owned).collect();
        if frameworks.is_empty() {
            frameworks.insert(frameworks::BATCH_JOB.to_owned());
        }
        let built_in = config.dispatched_frameworks().map(|framework| framework.kind);
        let all_but_system = json!({"matchExpressions": [
            {"key": NAMESPACE_NAME, "operator": "NotIn", "values": ["kube-system", namespace]},
        ]});
        Self {
            plain_pods: frameworks.contains(frameworks::POD)
                || (version < SKIPS_PLAIN_PODS && config.manages(frameworks::POD)),
            external: json.texts(&["integrations", "externalFrameworks"]).map(str::to_owned).collect(),
            frameworks,
            dispatched: built_in.chain(config.dispatched_external_kinds()).map(str::to_owned).collect(),
            without_queue_name: json.at(&["manageJobsWithoutQueueName"]) == true,
            has_selector: config.namespace_selector().is_some(),
            namespace_selector: config.namespace_selector().unwrap_or(all_but_system),
            selector_binds_all: config.gate("ManagedJobsNamespaceSelectorAlwaysRespected"),
        }
    }

    pub fn has(&self, framework: &Framework) -> bool {
        frameworks::is_managed(framework.name, self.frameworks.iter().map(String::as_str))
    }

    /// Whether it manages the pods of a Deployment, as such or as plain pods.
    pub fn manages_deployments(&self) -> bool {
        self.plain_pods || self.frameworks.contains("deployment")
    }

    pub fn has_external(&self, group: &str, kind: &str) -> bool {
        self.external.iter().any(|dotted| frameworks::is_kind(dotted, group, kind))
    }

    pub fn drops_external(&self, next: &Self) -> bool {
        !self.external.is_subset(&next.external)
    }

    pub fn dispatches(&self, group: &str, kind: &str) -> bool {
        self.dispatched.iter().any(|dotted| frameworks::is_kind(dotted, group, kind))
    }

    /// The CRDs without which a manager with these settings disconnects a worker.
    pub fn worker_crds(&self) -> BTreeSet<String> {
        self.dispatched.iter().filter_map(|kind| frameworks::crd_of(kind)).collect()
    }

    /// Whether it manages the jobs of a namespace, with a queue's name or without.
    pub fn covers(&self, namespace: &BTreeMap<String, String>, names_queue: bool) -> bool {
        let is_selected = || selector::matches(&self.namespace_selector, namespace);
        if names_queue { !self.selector_binds_all || is_selected() } else { self.without_queue_name && is_selected() }
    }

    /// Whether it takes more than a namespace's name to know if it is selected.
    pub fn selects_by_label(&self) -> bool {
        selector::needs_labels(&self.namespace_selector)
    }

    pub fn selects_alike(&self, other: &Self) -> bool {
        (&self.namespace_selector, self.selector_binds_all) == (&other.namespace_selector, other.selector_binds_all)
    }

    /// Whether some job that these settings manage or dispatch may be left out by the next.
    pub fn may_lose_to(&self, next: &Self) -> bool {
        !(self.frameworks.is_subset(&next.frameworks)
            && self.dispatched.is_subset(&next.dispatched)
            && (next.plain_pods || !self.plain_pods)
            && self.selects_alike(next))
    }
}

impl Counting {
    pub fn count(&self, mut asked: Amounts) -> Amounts {
        asked.retain(|resource, _| self.excluding(resource).is_none());
        let times = |amount: Amount, factor: Amount| amount.saturating_mul(factor) / ONE;
        let mut counted = Amounts::new();
        for (resource, amount) in &asked {
            let rule = self.transformations.iter().find(|rule| rule.text(&["input"]) == resource);
            let rule = rule.unwrap_or(&Json::Null);
            let input = asked.get(rule.text(&["multiplyBy"])).map_or(*amount, |factor| times(*amount, *factor));
            let outputs = rule.entries(&["outputs"]);
            let outputs =
                outputs.filter_map(|(name, factor)| Some((name.clone(), times(input, amount::read(factor)?))));
            let kept = (rule.text(&["strategy"]) != "Replace").then(|| (resource.clone(), *amount));
            amount::add(&mut counted, outputs.chain(kept));
        }
        counted
    }

    fn excluding(&self, resource: &str) -> Option<&str> {
        self.excluded_prefixes.iter().map(String::as_str).find(|prefix| resource.starts_with(prefix))
    }

    /// What a transformation reads and never sees, each with the prefix that drops it first.
    pub fn hidden_operands(&self) -> BTreeMap<&str, &str> {
        let rules = self.transformations.iter().filter(|rule| rule.entries(&["outputs"]).next().is_some());
        let operands = rules.flat_map(|rule| ["input", "multiplyBy"].map(|key| rule[key].as_str())).flatten();
        operands.filter_map(|resource| Some((resource, self.excluding(resource)?))).collect()
    }

    /// Whether no request of a pod's adds to this resource.
    pub fn never_counts(&self, resource: &str) -> bool {
        let replaces = |rule: &Json| rule.text(&["input"]) == resource && rule.text(&["strategy"]) == "Replace";
        (self.excluding(resource).is_some() || self.transformations.iter().any(replaces))
            && self.transformations.iter().all(|rule| rule["outputs"][resource].is_null())
    }
}

impl FairSharing {
    fn read(json: &Json) -> Option<Self> {
        let block = json.at(&["fairSharing"]);
        let needs_switch = json.text(&["apiVersion"]).ends_with("/v1beta1");
        let strategies: Vec<_> = block.texts(&["preemptionStrategies"]).collect();
        (block.is_object() && (!needs_switch || block.at(&["enable"]) == true)).then_some(match strategies[..] {
            ["LessThanOrEqualToFinalShare"] => Self::FinalShare,
            ["LessThanInitialShare"] => Self::InitialShare,
            _ => Self::Both,
        })
    }
}

impl Timeouts {
    fn read(config: &Config, version: Version, json: &Json) -> Option<Self> {
        let start = match config.pods_ready() {
            PodsReady::Off => return None,
            PodsReady::On(nanoseconds) => nanoseconds / SECOND,
            PodsReady::OnByDefault => DEFAULT_PODS_READY_TIMEOUT,
        };
        let recovery = match duration::nanoseconds(json.text(&["waitForPodsReady", "recoveryTimeout"])) {
            Ok(nanoseconds) => (nanoseconds > 0).then_some(nanoseconds / SECOND),
            Err(_) => (version >= V0_16).then_some(start),
        };
        Some(Self { start, recovery })
    }
}
