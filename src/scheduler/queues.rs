//! Kueue's queue objects, reduced to what decides a job's fate. They are read at v1beta1 or v1beta2, and a field that
//! is absent or malformed has its default.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use super::amount::{self, Amount, FlavorResource, ONE};
use crate::kueue::lifecycle::{MULTIKUEUE_CONTROLLER, PROVISIONING_CONTROLLER, WORKER_ANNOTATION, kubeconfig_secret};
use crate::kueue::objects::cohort_name;
use crate::syntax::json::Lookup;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopPolicy {
    None,
    Hold,
    HoldAndDrain,
}

/// Which running jobs a waiting job may preempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    Never,
    LowerPriority,
    LowerOrNewerEqualPriority,
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Preemption {
    pub within_queue: Policy,
    pub reclaim: Policy,
    /// The highest priority that a job may preempt in another queue while it borrows. Unset if it may not.
    pub while_borrowing: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fungibility {
    pub stops_at_borrowing: bool,
    pub stops_at_preemption: bool,
    pub prefers_preemption: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quota {
    pub nominal: Amount,
    pub borrowing_limit: Option<Amount>,
    pub lending_limit: Option<Amount>,
}

/// A ClusterQueue's or a Cohort's place in a cohort tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Share {
    pub parent: Option<String>,
    pub quotas: BTreeMap<FlavorResource, Quota>,
    pub weight: Amount,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourceGroup {
    pub resources: BTreeSet<String>,
    pub flavors: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterQueue {
    pub share: Share,
    pub groups: Vec<ResourceGroup>,
    pub stop_policy: StopPolicy,
    pub namespace_selector: Json,
    pub preemption: Preemption,
    pub fungibility: Fungibility,
    pub is_strict_fifo: bool,
    /// Admission fair sharing orders its jobs by past usage, which the API does not show in full.
    pub orders_by_usage: bool,
    /// Each check, and the flavors that it is limited to.
    pub checks: BTreeMap<String, BTreeSet<String>>,
    pub is_terminating: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LocalQueue {
    pub cluster_queue: String,
    pub stop_policy: StopPolicy,
}

/// A queue's status. A count is unset where Kueue has not written it.
#[derive(Clone, Debug, Default)]
pub struct Load {
    pub pending: Option<u64>,
    pub reserving: Option<u64>,
    pub admitted: Option<u64>,
    pub reserved: Option<BTreeMap<FlavorResource, Amount>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Controller {
    /// With the name of its MultiKueueConfig.
    MultiKueue(String),
    Provisioning,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Check {
    pub controller: Controller,
    pub is_active: bool,
}

/// A MultiKueueCluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Connection {
    /// The worker's name in the provider's `clusters`.
    pub worker: String,
    pub secret: Option<String>,
    /// Kueue has reported that it cannot reach the worker.
    pub is_down: bool,
}

fn texts<'a>(json: &'a Json, path: &[&str]) -> impl Iterator<Item = String> + use<'a> {
    json.items(path).filter_map(Json::as_str).map(str::to_owned)
}

fn is_inactive(object: &Json) -> bool {
    object.condition("Active").is_some_and(|condition| condition.text(&["status"]) == "False")
}

impl StopPolicy {
    fn read(spec: &Json) -> Self {
        match spec.text(&["stopPolicy"]) {
            "Hold" => Self::Hold,
            "HoldAndDrain" => Self::HoldAndDrain,
            _ => Self::None,
        }
    }
}

impl Policy {
    fn read(text: &str) -> Self {
        match text {
            "LowerPriority" => Self::LowerPriority,
            "LowerOrNewerEqualPriority" => Self::LowerOrNewerEqualPriority,
            "Any" => Self::Any,
            _ => Self::Never,
        }
    }
}

impl Preemption {
    fn read(json: &Json) -> Self {
        let borrowing = json.at(&["borrowWithinCohort"]);
        let threshold = borrowing.at(&["maxPriorityThreshold"]).as_i64().unwrap_or(i64::MAX);
        Self {
            within_queue: Policy::read(json.text(&["withinClusterQueue"])),
            reclaim: Policy::read(json.text(&["reclaimWithinCohort"])),
            while_borrowing: (borrowing.text(&["policy"]) == "LowerPriority").then_some(threshold),
        }
    }

    pub fn is_on(&self) -> bool {
        self.within_queue != Policy::Never || self.reclaim != Policy::Never
    }
}

impl Share {
    pub fn read(object: &Json) -> Self {
        let spec = object.at(&["spec"]);
        let flavors = spec.items(&["resourceGroups"]).flat_map(|group| group.items(&["flavors"]));
        let quotas = flavors.flat_map(|flavor| {
            flavor.items(&["resources"]).map(move |quota| {
                let resource = quota.text(&["name"]);
                let read = |field| amount::read(quota.at(&[field])).map(|amount| amount::rounded(resource, amount));
                let quota = Quota {
                    nominal: read("nominalQuota").unwrap_or_default(),
                    borrowing_limit: read("borrowingLimit"),
                    lending_limit: read("lendingLimit"),
                };
                (FlavorResource::new(flavor.text(&["name"]), resource), quota)
            })
        });
        Self {
            parent: cohort_name(spec).filter(|name| !name.is_empty()).map(str::to_owned),
            quotas: quotas.collect(),
            weight: amount::read(spec.at(&["fairSharing", "weight"])).unwrap_or(ONE),
        }
    }

    pub fn nominal(&self, of: &FlavorResource) -> Amount {
        self.quotas.get(of).map_or(0, |quota| quota.nominal)
    }
}

impl ClusterQueue {
    pub fn read(object: &Json) -> Self {
        let spec = object.at(&["spec"]);
        let group = |group: &Json| ResourceGroup {
            resources: texts(group, &["coveredResources"]).collect(),
            flavors: group.items(&["flavors"]).map(|flavor| flavor.text(&["name"]).to_owned()).collect(),
        };
        let rules = spec.items(&["admissionChecksStrategy", "admissionChecks"]);
        let rules = rules.map(|rule| (rule.text(&["name"]).to_owned(), texts(rule, &["onFlavors"]).collect()));
        let fungibility = spec.at(&["flavorFungibility"]);
        Self {
            share: Share::read(object),
            groups: spec.items(&["resourceGroups"]).map(group).collect(),
            stop_policy: StopPolicy::read(spec),
            namespace_selector: spec.at(&["namespaceSelector"]).clone(),
            preemption: Preemption::read(spec.at(&["preemption"])),
            fungibility: Fungibility {
                stops_at_borrowing: fungibility.text(&["whenCanBorrow"]) != "TryNextFlavor",
                stops_at_preemption: ["MayStopSearch", "Preempt"].contains(&fungibility.text(&["whenCanPreempt"])),
                prefers_preemption: fungibility.text(&["preference"]) == "PreemptionOverBorrowing",
            },
            is_strict_fifo: spec.text(&["queueingStrategy"]) == "StrictFIFO",
            orders_by_usage: spec.text(&["admissionScope", "admissionMode"]) == "UsageBasedAdmissionFairSharing",
            checks: rules.chain(texts(spec, &["admissionChecks"]).map(|name| (name, BTreeSet::new()))).collect(),
            is_terminating: !object.at(&["metadata", "deletionTimestamp"]).is_null(),
        }
    }

    pub fn flavors(&self) -> impl Iterator<Item = &str> {
        self.groups.iter().flat_map(|group| &group.flavors).map(String::as_str)
    }

    pub fn lists(&self, flavor: &str) -> bool {
        self.flavors().any(|listed| listed == flavor)
    }

    /// The checks of a job that holds this usage. A check covers only flavors that the queue lists. A job that holds
    /// nothing has the checks that are not limited to some flavors.
    pub fn checks_for<'a>(&'a self, usage: &'a [(FlavorResource, Amount)]) -> impl Iterator<Item = &'a str> {
        let covers = move |only: &BTreeSet<String>| match (usage.is_empty(), only.is_empty()) {
            (true, _) => only.is_empty() || self.flavors().all(|flavor| only.contains(flavor)),
            (false, true) => usage.iter().any(|(held, _)| self.lists(&held.flavor)),
            (false, false) => usage.iter().any(|(held, _)| only.contains(&held.flavor)),
        };
        self.checks.iter().filter(move |(_, only)| covers(only)).map(|(name, _)| name.as_str())
    }
}

impl LocalQueue {
    pub fn read(object: &Json) -> Self {
        let spec = object.at(&["spec"]);
        Self { cluster_queue: spec.text(&["clusterQueue"]).to_owned(), stop_policy: StopPolicy::read(spec) }
    }
}

impl Load {
    pub fn read(object: &Json) -> Self {
        let status = object.at(&["status"]);
        let reserved = status.at(&["flavorsReservation"]).as_array().map(|flavors| {
            let totals = flavors.iter().flat_map(|flavor| {
                flavor.items(&["resources"]).filter_map(move |used| {
                    let of = FlavorResource::new(flavor.text(&["name"]), used.text(&["name"]));
                    Some((of, amount::read(used.at(&["total"]))?))
                })
            });
            totals.collect()
        });
        let count = |field| status.at(&[field]).as_u64();
        Self {
            pending: count("pendingWorkloads"),
            reserving: count("reservingWorkloads").max(count("admittedWorkloads")),
            admitted: count("admittedWorkloads"),
            reserved,
        }
    }

    pub fn may_have_pending(&self) -> bool {
        self.pending != Some(0)
    }

    /// Whether Kueue has said that some job holds quota.
    pub fn has_reserving(&self) -> bool {
        self.reserving > Some(0)
    }

    pub fn may_have_reserving(&self) -> bool {
        self.reserving != Some(0)
    }

    /// Whether some job may hold quota while its admission checks are open.
    pub fn may_await_checks(&self) -> bool {
        self.reserving.is_none() || self.reserving != self.admitted
    }

    pub fn is_idle(&self) -> bool {
        !self.may_have_pending() && !self.may_have_reserving()
    }
}

impl Check {
    /// A check with no verdict yet, as one that is only planned, is taken to become active.
    pub fn read(object: &Json) -> Self {
        let controller = match object.text(&["spec", "controllerName"]) {
            MULTIKUEUE_CONTROLLER => Controller::MultiKueue(object.text(&["spec", "parameters", "name"]).to_owned()),
            PROVISIONING_CONTROLLER => Controller::Provisioning,
            _ => Controller::Other,
        };
        let is_planned = object.at(&["metadata", "uid"]).is_null();
        Self { controller, is_active: is_planned || object.holds("Active") }
    }
}

impl Connection {
    pub fn read(object: &Json) -> Self {
        let annotated = object.at(&["metadata", "annotations", WORKER_ANNOTATION]).as_str();
        Self {
            worker: annotated.unwrap_or(object.text(&["metadata", "name"])).to_owned(),
            secret: kubeconfig_secret(object).map(str::to_owned),
            is_down: is_inactive(object),
        }
    }
}

/// A MultiKueueConfig's connections.
pub fn connections_of(object: &Json) -> Vec<String> {
    texts(object, &["spec", "clusters"]).collect()
}
