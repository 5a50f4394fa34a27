//! All that decides the fate of one cluster's jobs, and the edits that turn one such setup into the next.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value as Json;

use super::limit_range::LimitRange;
use super::pod_set::FlavorSpec;
use super::provisioning::ProvisioningConfig;
use super::queues::{
    Check, CheckController, ClusterQueue, Load, LocalQueue, Share, StopPolicy, WorkerConnection, or_default,
};
use super::settings::{KueueSettings, SchedulingGates};
use super::workload::{LocalQueueName, Workload};
use crate::cluster::{Kind, ObjectId};
use crate::kueue::lifecycle::GROUP;
use crate::kueue::selector::NAMESPACE_NAME;
use crate::syntax::json::Lookup;

pub type NamespaceLabels = BTreeMap<String, String>;

#[derive(Clone, Debug, Default)]
pub struct Setup {
    pub queues: BTreeMap<String, Arc<ClusterQueue>>,
    pub local_queues: BTreeMap<LocalQueueName, Arc<LocalQueue>>,
    pub cohorts: BTreeMap<String, Arc<Share>>,
    pub flavors: BTreeMap<String, Arc<FlavorSpec>>,
    /// Each Topology's levels.
    pub topologies: BTreeMap<String, BTreeSet<String>>,
    pub checks: BTreeMap<String, Check>,
    /// Read only where some check asks for provisioning.
    pub provisioning: BTreeMap<String, ProvisioningConfig>,
    /// By namespace and then by name. Without them, what Kueue has recorded of a job stands for their defaults.
    pub limit_ranges: BTreeMap<String, BTreeMap<String, Arc<LimitRange>>>,
    pub priorities: BTreeMap<String, i32>,
    /// Each MultiKueueConfig's connections.
    pub groups: BTreeMap<String, Vec<String>>,
    pub connections: BTreeMap<String, WorkerConnection>,
    pub namespaces: BTreeMap<String, Arc<NamespaceLabels>>,
    pub crds: BTreeMap<String, ()>,
    /// Unset if no controller was found.
    pub kueue: Option<Arc<KueueSettings>>,
    /// What the edits have removed that is otherwise taken to be there.
    pub removed: Removed,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Removed {
    pub kueue: bool,
    /// By the group and kind of its jobs, the title of each job operator.
    pub operators: BTreeMap<(String, String), String>,
    pub secrets: BTreeSet<ObjectId>,
    /// The PriorityClasses of pods.
    pub pod_priorities: BTreeSet<String>,
    /// The workers whose name now leads to another cluster.
    pub workers: BTreeSet<String>,
}

/// The statuses of a cluster's ClusterQueues.
pub type Loads = BTreeMap<String, Load>;

/// One thing as it is to be. A value that is unset is deleted.
#[derive(Clone, Debug)]
pub enum Edit {
    Queue(String, Option<Arc<ClusterQueue>>),
    LocalQueue(LocalQueueName, Option<Arc<LocalQueue>>),
    Cohort(String, Option<Arc<Share>>),
    Flavor(String, Option<Arc<FlavorSpec>>),
    Topology(String, Option<BTreeSet<String>>),
    Provisioning(String, Option<ProvisioningConfig>),
    LimitRange { namespace: String, name: String, range: Option<Arc<LimitRange>> },
    PodPriorityDeleted(String),
    Check(String, Option<Check>),
    Priority(String, Option<i32>),
    Group(String, Option<Vec<String>>),
    Connection(String, Option<WorkerConnection>),
    Namespace(String, Option<Arc<NamespaceLabels>>),
    Crd(String, Option<()>),
    SecretDeleted(ObjectId),
    WorkerReplaced(String),
    Kueue(Option<Arc<KueueSettings>>),
    Uninstalled { operator: String, jobs: Vec<Kind> },
}

/// The top of a cohort tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Root<'a> {
    /// A queue in no cohort.
    Alone(&'a str),
    Cohort(&'a str),
    /// The first by name of some cohorts that are each other's parents.
    Cycle(&'a str),
}

impl Edit {
    /// Nothing for an object that has no bearing on jobs.
    pub fn of(id: &ObjectId, object: Option<&Json>) -> Option<Self> {
        let name = id.name.clone();
        Some(match (id.group.as_str(), id.kind.as_str()) {
            (GROUP, "ClusterQueue") => Self::Queue(name, object.map(|json| ClusterQueue::read(json).into())),
            (GROUP, "LocalQueue") => {
                let name = (id.namespace.as_deref().unwrap_or("default").into(), name.into());
                Self::LocalQueue(name, object.map(|json| Arc::new(or_default(&json["spec"]))))
            }
            (GROUP, "Cohort") => Self::Cohort(name, object.map(|json| Share::read(json).into())),
            (GROUP, "ResourceFlavor") => Self::Flavor(name, object.map(|json| FlavorSpec::read(json).into())),
            (GROUP, "Topology") => {
                let level = |level: &Json| level.text(&["nodeLabel"]).to_owned();
                Self::Topology(name, object.map(|json| json.items(&["spec", "levels"]).map(level).collect()))
            }
            (GROUP, "ProvisioningRequestConfig") => {
                Self::Provisioning(name, object.map(|json| or_default(&json["spec"])))
            }
            ("", "LimitRange") => {
                let range = object.map(|json| LimitRange::read(json).into());
                Self::LimitRange { namespace: id.namespace.as_deref().unwrap_or("default").to_owned(), name, range }
            }
            ("scheduling.k8s.io", "PriorityClass") if object.is_none() => Self::PodPriorityDeleted(name),
            (GROUP, "AdmissionCheck") => Self::Check(name, object.map(Check::read)),
            (GROUP, "WorkloadPriorityClass") => Self::Priority(name, object.map(|json| or_default(&json["value"]))),
            (GROUP, "MultiKueueConfig") => Self::Group(name, object.map(|json| or_default(&json["spec"]["clusters"]))),
            (GROUP, "MultiKueueCluster") => Self::Connection(name, object.map(WorkerConnection::read)),
            ("", "Namespace") => {
                let mut labels: NamespaceLabels = or_default(&object?["metadata"]["labels"]);
                labels.insert(NAMESPACE_NAME.to_owned(), name.clone());
                Self::Namespace(name, Some(labels.into()))
            }
            ("", "Secret") if object.is_none() => Self::SecretDeleted(id.clone()),
            _ if id.is_crd() => Self::Crd(name, object.map(drop)),
            _ => return None,
        })
    }

    /// Whether it is of a kind that can do nothing to a job that has no Workload.
    pub fn acts_only_on_workloads(&self) -> bool {
        use Edit::{Check, Cohort, Flavor, LocalQueue, Priority, Provisioning, Queue, Topology};
        matches!(
            self,
            Queue(..)
                | LocalQueue(..)
                | Cohort(..)
                | Flavor(..)
                | Topology(..)
                | Provisioning(..)
                | Check(..)
                | Priority(..)
        )
    }
}

fn put<K: Ord + Clone, V: Clone>(map: &mut BTreeMap<K, V>, key: &K, value: &Option<V>) {
    match value {
        Some(value) => map.insert(key.clone(), value.clone()),
        None => map.remove(key),
    };
}

fn keep<'a, V: Clone>(next: &mut BTreeMap<String, V>, last: &BTreeMap<String, V>, used: impl Iterator<Item = &'a str>) {
    for (name, object) in used.filter_map(|name| last.get_key_value(name)) {
        next.entry(name.clone()).or_insert_with(|| object.clone());
    }
}

impl Setup {
    pub fn set(&mut self, edit: &Edit) {
        match edit {
            Edit::Queue(name, queue) => put(&mut self.queues, name, queue),
            Edit::LocalQueue(name, queue) => put(&mut self.local_queues, name, queue),
            Edit::Cohort(name, cohort) => put(&mut self.cohorts, name, cohort),
            Edit::Flavor(name, flavor) => put(&mut self.flavors, name, flavor),
            Edit::Topology(name, topology) => put(&mut self.topologies, name, topology),
            Edit::Provisioning(name, config) => put(&mut self.provisioning, name, config),
            Edit::LimitRange { namespace, name, range } => {
                put(self.limit_ranges.entry(namespace.clone()).or_default(), name, range);
                self.limit_ranges.retain(|_, ranges| !ranges.is_empty());
            }
            Edit::PodPriorityDeleted(name) => self.removed.pod_priorities.extend([name.clone()]),
            Edit::Check(name, check) => put(&mut self.checks, name, check),
            Edit::Priority(name, value) => put(&mut self.priorities, name, value),
            Edit::Group(name, group) => put(&mut self.groups, name, group),
            Edit::Connection(name, connection) => put(&mut self.connections, name, connection),
            Edit::Namespace(name, labels) => put(&mut self.namespaces, name, labels),
            Edit::Crd(name, crd) => put(&mut self.crds, name, crd),
            Edit::SecretDeleted(id) => self.removed.secrets.extend([id.clone()]),
            Edit::WorkerReplaced(name) => self.removed.workers.extend([name.clone()]),
            Edit::Kueue(None) => self.removed.kueue = true,
            Edit::Kueue(settings) => (self.kueue, self.removed.kueue) = (settings.clone(), false),
            Edit::Uninstalled { operator, jobs } => {
                let kinds = jobs.iter().map(|kind| (kind.group().to_owned(), kind.name.clone()));
                self.removed.operators.extend(kinds.map(|kind| (kind, operator.clone())));
            }
        }
    }

    /// The setup after the edits. Kueue's finalizer keeps a deleted object for as long as something uses it.
    pub fn edited<'e>(&self, edits: impl IntoIterator<Item = &'e Edit>, loads: &Loads) -> Self {
        let mut after = self.clone();
        edits.into_iter().for_each(|edit| after.set(edit));
        for (name, queue) in &self.queues {
            if !after.queues.contains_key(name) && loads.get(name).is_some_and(Load::may_have_reserving) {
                after.queues.insert(name.clone(), ClusterQueue { is_terminating: true, ..(**queue).clone() }.into());
            }
        }
        for queue in after.queues.values() {
            keep(&mut after.flavors, &self.flavors, queue.flavors());
            keep(&mut after.checks, &self.checks, queue.checks.keys().map(String::as_str));
        }
        keep(
            &mut after.topologies,
            &self.topologies,
            after.flavors.values().filter_map(|it| it.topology_name.as_deref()),
        );
        // A provisioning check is active for as long as it has its config, which no finalizer keeps.
        for (name, check) in &mut after.checks {
            let Some(CheckController::Provisioning(last)) = self.checks.get(name).map(|it| &it.controller) else {
                continue;
            };
            let CheckController::Provisioning(next) = &check.controller else { continue };
            let has_config = after.provisioning.contains_key(next);
            if has_config != self.provisioning.contains_key(last) {
                check.is_active = has_config;
            }
        }
        after
    }

    pub fn gates(&self) -> SchedulingGates {
        self.kueue.as_ref().map_or(SchedulingGates::ALL, |kueue| kueue.gates)
    }

    pub fn limit_ranges_of(&self, namespace: &str) -> impl Iterator<Item = (&String, &LimitRange)> {
        self.limit_ranges.get(namespace).into_iter().flatten().map(|(name, range)| (name, &**range))
    }

    /// The LimitRange that refuses a job's pods, as `namespace/name`, and the resource for which it does.
    pub fn refusing_limit_range(&self, workload: &Workload) -> Option<(String, String)> {
        let namespace = workload.namespace();
        self.limit_ranges_of(namespace).find_map(|(name, range)| {
            let all = || self.limit_ranges_of(namespace).map(|(_, range)| range);
            let resource = workload.pod_sets.iter().find_map(|pod_set| range.refuses(&pod_set.pod.under(all())))?;
            Some((format!("{namespace}/{name}"), resource))
        })
    }

    /// A PriorityClass that a job's pods name, and that the edits have deleted.
    pub fn deleted_pod_priority<'w>(&self, workload: &'w Workload) -> Option<&'w str> {
        let mut classes = workload.pod_sets.iter().map(|pod_set| pod_set.priority_class.as_str());
        classes.find(|class| self.removed.pod_priorities.contains(*class))
    }

    /// The config by which a provisioning check asks for nodes. Nothing for any other check.
    pub fn provisioning_of(&self, check: &str) -> Option<&ProvisioningConfig> {
        let CheckController::Provisioning(config) = &self.checks.get(check)?.controller else { return None };
        self.provisioning.get(config)
    }

    pub fn has_provisioning_check(&self) -> bool {
        self.checks.values().any(|check| matches!(check.controller, CheckController::Provisioning(_)))
    }

    /// Whether the status of some queue or cohort has quotas that stand in for those of its spec.
    pub fn has_effective_quotas(&self) -> bool {
        self.queues.values().any(|queue| queue.share.has_effective_quotas)
            || self.cohorts.values().any(|cohort| cohort.has_effective_quotas)
    }

    pub fn blocks_admission(&self) -> bool {
        self.running_kueue().is_some_and(|kueue| kueue.blocks_admission)
    }

    /// Whether a queue's jobs try every flavor at once.
    pub fn is_concurrent(&self, queue: &ClusterQueue) -> bool {
        queue.concurrent.is_some() && self.gates().concurrent_admission
    }

    /// Kueue's settings, unless no controller was found or the edits have removed it.
    pub fn running_kueue(&self) -> Option<&KueueSettings> {
        self.kueue.as_deref().filter(|_| !self.removed.kueue)
    }

    /// The CRDs without which this cluster, as a manager, disconnects a worker.
    pub fn worker_crds(&self) -> BTreeSet<String> {
        self.kueue.as_ref().map(|kueue| kueue.jobs.worker_crds()).unwrap_or_default()
    }

    /// The cohorts above a queue or a cohort, nearest first. In a cycle each comes once.
    pub fn ancestors<'a>(&'a self, share: &'a Share) -> Vec<&'a str> {
        let mut ancestors = Vec::new();
        let mut next = share.parent.as_deref();
        while let Some(name) = next.filter(|name| !ancestors.contains(name)) {
            ancestors.push(name);
            next = self.cohorts.get(name).and_then(|cohort| cohort.parent.as_deref());
        }
        ancestors
    }

    /// Every cohort in the trees of these queues. One with no queue beneath it still lends its quota to its parent.
    pub fn cohorts_around(&self, queues: &[&str]) -> BTreeSet<&str> {
        let queues = queues.iter().filter_map(|name| self.queues.get(*name));
        let mut cohorts: BTreeSet<_> = queues.flat_map(|queue| self.ancestors(&queue.share)).collect();
        if cohorts.is_empty() {
            return cohorts;
        }
        for (name, cohort) in &self.cohorts {
            if self.ancestors(cohort).last().is_some_and(|top| cohorts.contains(top)) {
                cohorts.insert(name);
            }
        }
        cohorts
    }

    pub fn root_of<'a>(&'a self, name: &'a str, queue: &'a ClusterQueue) -> Root<'a> {
        let ancestors = self.ancestors(&queue.share);
        let Some(top) = ancestors.last() else { return Root::Alone(name) };
        match self.cohorts.get(*top).filter(|cohort| cohort.parent.is_some()) {
            Some(cohort) => Root::Cycle(self.ancestors(cohort).into_iter().min().unwrap_or(top)),
            None => Root::Cohort(top),
        }
    }

    /// The queues of each cohort tree.
    pub fn trees(&self) -> BTreeMap<Root<'_>, Vec<&str>> {
        let mut trees = BTreeMap::<_, Vec<_>>::new();
        for (name, queue) in &self.queues {
            trees.entry(self.root_of(name, queue)).or_default().push(name.as_str());
        }
        trees
    }

    /// The ClusterQueue that a Workload's LocalQueue leads to, or else the one in which it holds quota.
    pub fn queue_of<'a>(&'a self, workload: &'a Workload) -> Option<(&'a str, &'a ClusterQueue)> {
        let local = self.local_queues.get(&workload.local_queue).map(|local| local.cluster_queue.as_str());
        let name = local.or(workload.reserved_in())?;
        Some((name, self.queues.get(name)?))
    }

    pub fn is_open(&self, local_queue: &LocalQueueName) -> bool {
        self.local_queues.get(local_queue).is_some_and(|local| local.stop_policy == StopPolicy::None)
    }

    pub fn labels_of(&self, namespace: &str) -> Arc<NamespaceLabels> {
        let bare = || Arc::new([(NAMESPACE_NAME.to_owned(), namespace.to_owned())].into());
        self.namespaces.get(namespace).cloned().unwrap_or_else(bare)
    }

    /// The connections over which a MultiKueue check dispatches. Nothing for any other check.
    pub fn connections_of(&self, check: &str) -> Option<&[String]> {
        let CheckController::MultiKueue(group) = &self.checks.get(check)?.controller else { return None };
        Some(self.groups.get(group).map_or(&[], Vec::as_slice))
    }

    pub fn multikueue_check<'a>(&self, queue: &'a ClusterQueue) -> Option<&'a str> {
        queue.checks.keys().map(String::as_str).find(|check| self.connections_of(check).is_some())
    }

    /// The connections over which a queue dispatches. Nothing if it has no MultiKueue check.
    pub fn connections_for(&self, queue: &ClusterQueue) -> Option<&[String]> {
        self.connections_of(self.multikueue_check(queue)?)
    }

    /// Whether the queue of this name hands its jobs to MultiKueue's workers.
    pub fn queue_dispatches(&self, name: &str) -> bool {
        self.queues.get(name).is_some_and(|queue| self.multikueue_check(queue).is_some())
    }

    /// Whether one of a Workload's own checks is MultiKueue's.
    pub fn dispatches(&self, workload: &Workload) -> bool {
        workload.checks.iter().any(|check| self.connections_of(check).is_some())
    }

    /// Whether the manager has all that it needs to use a connection.
    pub fn has_connection(&self, name: &str) -> bool {
        let is_beside_kueue =
            |id: &&ObjectId| self.kueue.as_ref().is_none_or(|kueue| id.namespace.as_ref() == Some(&kueue.namespace));
        let has_secret =
            |secret: &String| self.removed.secrets.iter().filter(is_beside_kueue).all(|id| id.name != *secret);
        self.connections.get(name).is_some_and(|connection| connection.secret.as_ref().is_none_or(has_secret))
    }
}
