//! When Kueue calls an object Active, or in use. The reasons are upstream's, and the messages the lab's own.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use crate::json::Object;

const MULTIKUEUE: &str = "kueue.x-k8s.io/multikueue";
const PROVISIONING: &str = "kueue.x-k8s.io/provisioning-request";

/// An `Active` condition.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Active {
    pub holds: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Active {
    pub fn yes(reason: &'static str, message: impl Into<String>) -> Self {
        Self { holds: true, reason, message: message.into() }
    }

    pub fn no(reason: &'static str, message: impl Into<String>) -> Self {
        Self { holds: false, reason, message: message.into() }
    }
}

/// Kueue's objects on one cluster.
pub(super) struct Snapshot {
    pub queues: Vec<Arc<Value>>,
    pub local_queues: Vec<Arc<Value>>,
    pub flavors: Vec<Arc<Value>>,
    pub topologies: Vec<Arc<Value>>,
    pub checks: Vec<Arc<Value>>,
    /// `None` where Kueue runs no provisioning controller.
    pub provisioning_configs: Option<Vec<Arc<Value>>>,
    /// The MultiKueueConfigs.
    pub groups: Vec<Arc<Value>>,
    pub clusters: Vec<Arc<Value>>,
    pub workloads: Vec<Arc<Value>>,
}

impl Snapshot {
    pub fn cluster_queue(&self, queue: &Value) -> Active {
        if queue.is_terminating() {
            return Active::no("Terminating", "the queue is being deleted");
        }
        let flavors = flavors_of(queue);
        let check = |rule: &Value| named(&self.checks, rule.text("/name"));
        let run_by = |rule: &Value, name| check(rule).is_some_and(|check| check.text("/spec/controllerName") == name);
        let checks = |wanted: &dyn Fn(&Value) -> bool| -> Vec<&str> {
            rules_of(queue).iter().filter(|rule| wanted(rule)).map(|rule| rule.text("/name")).collect()
        };
        let covers_all = |rule: &Value| {
            let on = rule.items("/onFlavors");
            on.is_empty() || on.iter().filter_map(Value::as_str).collect::<BTreeSet<_>>() == flavors
        };
        let multikueue = checks(&|rule| run_by(rule, MULTIKUEUE));
        let topologies =
            flavors.iter().filter_map(|name| named(&self.flavors, name)?.at("/spec/topologyName").as_str());
        // On a manager, placement is left to the workers.
        let topologies = topologies.filter(|name| multikueue.is_empty() && named(&self.topologies, name).is_none());
        let only_if = |holds: bool, names| if holds { names } else { Vec::new() };
        let problems = [
            ("Stopped", "stop policy", stop_policy(queue).into_iter().collect()),
            (
                "FlavorNotFound",
                "missing ResourceFlavor",
                flavors.iter().copied().filter(|name| named(&self.flavors, name).is_none()).collect(),
            ),
            ("AdmissionCheckNotFound", "missing AdmissionCheck", checks(&|rule| check(rule).is_none())),
            (
                "AdmissionCheckInactive",
                "inactive AdmissionCheck",
                checks(&|rule| check(rule).is_some_and(|check| !check.is("Active"))),
            ),
            (
                "MultipleMultiKueueAdmissionChecks",
                "several MultiKueue checks",
                only_if(multikueue.len() > 1, multikueue.clone()),
            ),
            (
                "MultiKueueAdmissionCheckAppliedPerFlavor",
                "MultiKueue check on only some flavors",
                checks(&|rule| run_by(rule, MULTIKUEUE) && !covers_all(rule)),
            ),
            (
                "MultiKueueWithProvisioningRequest",
                "provisioning check beside MultiKueue",
                only_if(!multikueue.is_empty(), checks(&|rule| run_by(rule, PROVISIONING))),
            ),
            ("TopologyNotFound", "missing Topology", topologies.collect()),
        ];
        let problems: Vec<_> = problems.into_iter().filter(|(.., names)| !names.is_empty()).collect();
        let message: Vec<_> = problems.iter().map(|(_, what, names)| format!("{what}: {}", names.join(", "))).collect();
        match problems.first() {
            Some((reason, ..)) => Active::no(reason, message.join("; ")),
            None => Active::yes("Ready", "the queue admits workloads"),
        }
    }

    pub fn local_queue(&self, queue: &Value) -> Active {
        let name = queue.text("/spec/clusterQueue");
        match (stop_policy(queue), named(&self.queues, name)) {
            (Some(policy), _) => Active::no("Stopped", format!("stop policy: {policy}")),
            (_, None) => Active::no("ClusterQueueDoesNotExist", format!("missing ClusterQueue: {name}")),
            (_, Some(queue)) if queue.is("Active") => Active::yes("Ready", "the queue takes workloads"),
            _ => Active::no("ClusterQueueIsInactive", format!("inactive ClusterQueue: {name}")),
        }
    }

    /// `None` for a check that belongs to another controller.
    pub fn admission_check(&self, check: &Value) -> Option<Active> {
        let parameters = |kind: &str, candidates| {
            let reference = check.at("/spec/parameters");
            let fits = reference["apiGroup"] == "kueue.x-k8s.io" && reference["kind"] == kind;
            let found = named(candidates, reference.text("/name")).filter(|_| fits);
            found.ok_or_else(|| format!("missing {kind}: {}", reference.text("/name")))
        };
        Some(match check.text("/spec/controllerName") {
            MULTIKUEUE => match parameters("MultiKueueConfig", &self.groups) {
                Ok(group) => self.group(group),
                Err(message) => Active::no("BadConfig", message),
            },
            PROVISIONING => match parameters("ProvisioningRequestConfig", self.provisioning_configs.as_ref()?) {
                Ok(_) => Active::yes("Active", "the check is in force"),
                Err(message) => Active::no("BadParametersRef", message),
            },
            _ => return None,
        })
    }

    fn group(&self, group: &Value) -> Active {
        let members = group.items("/spec/clusters");
        let is_down = |name: &&str| !named(&self.clusters, name).is_some_and(|cluster| cluster.is("Active"));
        let down: Vec<_> = members.iter().filter_map(Value::as_str).filter(is_down).collect();
        let message = format!("missing or inactive clusters: {}", down.join(", "));
        match down.len() {
            0 => Active::yes("Active", "the check is in force"),
            count if count < members.len() => Active::yes("SomeActiveClusters", message),
            _ => Active::no("NoUsableClusters", message),
        }
    }

    /// How many unfinished workloads in a ClusterQueue have this condition.
    pub fn workloads_in(&self, queue: &Value, condition: &str) -> usize {
        let inside =
            self.workloads.iter().filter(|workload| workload.text("/status/admission/clusterQueue") == queue.name());
        inside.filter(|workload| workload.is(condition) && !workload.is("Finished")).count()
    }

    pub fn uses_flavor(&self, flavor: &Value) -> bool {
        self.queues.iter().any(|queue| flavors_of(queue).contains(flavor.name()))
    }

    pub fn uses_check(&self, check: &Value) -> bool {
        self.queues.iter().flat_map(|queue| rules_of(queue)).any(|rule| rule["name"] == check.name())
    }

    pub fn uses_topology(&self, topology: &Value) -> bool {
        self.flavors.iter().any(|flavor| flavor.text("/spec/topologyName") == topology.name())
    }
}

fn named<'a>(objects: &'a [Arc<Value>], name: &str) -> Option<&'a Value> {
    objects.iter().map(AsRef::as_ref).find(|object: &&Value| object.name() == name)
}

fn flavors_of(queue: &Value) -> BTreeSet<&str> {
    let flavors = queue.items("/spec/resourceGroups").iter().flat_map(|group| group.items("/flavors"));
    flavors.map(|flavor| flavor.text("/name")).collect()
}

fn rules_of(queue: &Value) -> &[Value] {
    queue.items("/spec/admissionChecksStrategy/admissionChecks")
}

fn stop_policy(queue: &Value) -> Option<&str> {
    queue.at("/spec/stopPolicy").as_str().filter(|policy| *policy != "None")
}
