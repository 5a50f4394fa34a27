//! Kueue's queue objects, reduced to what decides a job's fate. They are read at v1beta1 or v1beta2, and a field that
//! is absent or malformed has its default.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value as Json;

use super::amount::{self, Amount, FlavorResource, ONE};
use crate::kueue::api::queue::{self, FlavorFigures, ResourceQuota};
use crate::kueue::lifecycle::{MULTIKUEUE_CONTROLLER, PROVISIONING_CONTROLLER, kubeconfig_secret};
use crate::marks::WORKER_ANNOTATION;
use crate::syntax::json::Lookup;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum StopPolicy {
    #[default]
    None,
    Hold,
    HoldAndDrain,
}

/// Which running jobs a waiting job may preempt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Policy {
    #[default]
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

/// A ClusterQueue's or a Cohort's place in a cohort tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Share {
    pub parent: Option<String>,
    pub quotas: BTreeMap<FlavorResource, ResourceQuota<Amount>>,
    /// The first figure, as it is written, of each quota that Kueue rounds up.
    pub fractions: BTreeMap<FlavorResource, Amount>,
    pub weight: Amount,
    /// Its status has quotas that stand in for those of its spec. The model does not follow them.
    pub has_effective_quotas: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FlavorGroup {
    pub resources: BTreeSet<String>,
    pub flavors: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterQueue {
    pub share: Share,
    pub groups: Vec<FlavorGroup>,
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
    /// Set under concurrent admission, where a job tries every flavor at once.
    pub concurrent: Option<Migration>,
}

/// Whether a running job is evicted when a flavor that is listed before its own has room.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Migration {
    Never,
    /// With the last flavor that is worth it, if there is one.
    ToPreferred(Option<String>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LocalQueue {
    pub cluster_queue: String,
    pub stop_policy: StopPolicy,
    fair_sharing: Json,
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
pub enum CheckController {
    /// With the name of its MultiKueueConfig.
    MultiKueue(String),
    /// With the name of its ProvisioningRequestConfig.
    Provisioning(String),
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Check {
    pub controller: CheckController,
    pub is_active: bool,
}

/// A MultiKueueCluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorkerConnection {
    /// The worker's name in the provider's `clusters`.
    pub worker: String,
    pub secret: Option<String>,
    /// Kueue has reported that it cannot reach the worker.
    pub is_down: bool,
}

pub(super) fn or_default<'a, T: Default + Deserialize<'a>>(json: &'a Json) -> T {
    T::deserialize(json).unwrap_or_default()
}

impl Preemption {
    fn read(json: &Json) -> Self {
        let borrowing = json.at(&["borrowWithinCohort"]);
        let threshold = borrowing.at(&["maxPriorityThreshold"]).as_i64().unwrap_or(i64::MAX);
        Self {
            within_queue: or_default(&json["withinClusterQueue"]),
            reclaim: or_default(&json["reclaimWithinCohort"]),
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
        let quotas = queue::flavors(spec).flat_map(|flavor| {
            flavor.quotas().map(move |(resource, quota)| {
                let counted = |quantity| amount::rounded(resource, amount::of(quantity));
                let (borrowing_limit, lending_limit) =
                    (quota.borrowing_limit.map(counted), quota.lending_limit.map(counted));
                let quota = ResourceQuota { nominal: counted(quota.nominal), borrowing_limit, lending_limit };
                (FlavorResource::new(flavor.name, resource), quota)
            })
        });
        let fractions = queue::flavors(spec).flat_map(|flavor| {
            flavor.quotas().filter_map(move |(resource, quota)| {
                let figures = [quota.nominal].into_iter().chain(quota.borrowing_limit).chain(quota.lending_limit);
                let written = figures.map(amount::of).find(|figure| amount::rounded(resource, *figure) != *figure)?;
                Some((FlavorResource::new(flavor.name, resource), written))
            })
        });
        Self {
            fractions: fractions.collect(),
            parent: queue::cohort_name(spec).filter(|name| !name.is_empty()).map(str::to_owned),
            quotas: quotas.collect(),
            weight: amount::read(spec.at(&["fairSharing", "weight"])).unwrap_or(ONE),
            has_effective_quotas: !object["status"]["effectiveQuotas"].is_null(),
        }
    }

    pub fn nominal(&self, of: &FlavorResource) -> Amount {
        self.quotas.get(of).map_or(0, |quota| quota.nominal)
    }
}

impl ClusterQueue {
    pub fn read(object: &Json) -> Self {
        let spec = object.at(&["spec"]);
        let owned = |names: Vec<&str>| names.into_iter().map(str::to_owned).collect();
        let group = |group: queue::ResourceGroup<'_>| FlavorGroup {
            resources: owned(group.covered),
            flavors: group.flavors.iter().map(|flavor| flavor.name.to_owned()).collect(),
        };
        let migration = &spec["concurrentAdmissionPolicy"]["migration"];
        let fungibility = spec.at(&["flavorFungibility"]);
        Self {
            share: Share::read(object),
            groups: queue::resource_groups(spec).map(group).collect(),
            stop_policy: or_default(&spec["stopPolicy"]),
            namespace_selector: spec.at(&["namespaceSelector"]).clone(),
            preemption: Preemption::read(spec.at(&["preemption"])),
            fungibility: Fungibility {
                stops_at_borrowing: fungibility.text(&["whenCanBorrow"]) != "TryNextFlavor",
                stops_at_preemption: ["MayStopSearch", "Preempt"].contains(&fungibility.text(&["whenCanPreempt"])),
                prefers_preemption: fungibility.text(&["preference"]) == "PreemptionOverBorrowing",
            },
            is_strict_fifo: spec.text(&["queueingStrategy"]) == "StrictFIFO",
            orders_by_usage: spec.text(&["admissionScope", "admissionMode"]) == "UsageBasedAdmissionFairSharing",
            checks: queue::checks(spec).map(|(name, only)| (name.to_owned(), owned(only))).collect(),
            is_terminating: !object.at(&["metadata", "deletionTimestamp"]).is_null(),
            concurrent: spec["concurrentAdmissionPolicy"].is_object().then(|| match migration.text(&["mode"]) {
                "RetainFirstAdmission" => Migration::Never,
                _ => Migration::ToPreferred(or_default(&migration["constraints"]["lastAcceptableFlavorName"])),
            }),
        }
    }

    pub fn flavors(&self) -> impl Iterator<Item = &str> {
        self.groups.iter().flat_map(|group| &group.flavors).map(String::as_str)
    }

    pub fn lists(&self, flavor: &str) -> bool {
        self.flavors().any(|listed| listed == flavor)
    }

    /// The flavors to which a job that runs on this one would move.
    pub fn preferred_to(&self, held: &str) -> Vec<&str> {
        let Some(Migration::ToPreferred(last)) = &self.concurrent else { return Vec::new() };
        let place = |name: &str| self.flavors().position(|flavor| flavor == name);
        let worth_it = last.as_deref().and_then(place).map_or(usize::MAX, |last| last + 1);
        self.flavors().take(place(held).unwrap_or_default().min(worth_it)).collect()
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
    pub fn weight(&self) -> Amount {
        amount::read(&self.fair_sharing["weight"]).unwrap_or(ONE)
    }
}

impl Load {
    pub fn read(object: &Json) -> Self {
        let status = object.at(&["status"]);
        let flavors = &status["flavorsReservation"];
        let totals = FlavorFigures::list(flavors).flat_map(|flavor| {
            let of = move |resource| FlavorResource::new(flavor.name, resource);
            flavor.entries().filter_map(move |(resource, used)| Some((of(resource), amount::read(&used["total"])?)))
        });
        let count = |field| status.at(&[field]).as_u64();
        Self {
            pending: count("pendingWorkloads"),
            reserving: count("reservingWorkloads").max(count("admittedWorkloads")),
            admitted: count("admittedWorkloads"),
            reserved: flavors.is_array().then(|| totals.collect()),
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
        let parameters = object.text(&["spec", "parameters", "name"]).to_owned();
        let controller = match object.text(&["spec", "controllerName"]) {
            MULTIKUEUE_CONTROLLER => CheckController::MultiKueue(parameters),
            PROVISIONING_CONTROLLER => CheckController::Provisioning(parameters),
            _ => CheckController::Other,
        };
        let is_planned = object.at(&["metadata", "uid"]).is_null();
        Self { controller, is_active: is_planned || object.holds("Active") }
    }
}

impl WorkerConnection {
    pub fn read(object: &Json) -> Self {
        let annotated = object.at(&["metadata", "annotations", WORKER_ANNOTATION]).as_str();
        Self {
            worker: annotated.unwrap_or(object.text(&["metadata", "name"])).to_owned(),
            secret: kubeconfig_secret(object).map(str::to_owned),
            is_down: object.condition("Active").is_some_and(|condition| condition["status"] == "False"),
        }
    }
}
