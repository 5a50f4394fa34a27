//! The other objects that an object names, at either API version.

use std::fmt;

use serde_json::Value as Json;

use crate::cluster::ObjectId;
use crate::kueue::api::queue::{checks, flavor_names};
use crate::kueue::lifecycle::{self, GROUP, PRIORITY_LABEL, QUEUE_LABEL};
use crate::syntax::json::Lookup;

/// Identifies one of Kueue's objects within a cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    pub kind: String,
    /// Empty for any kind but LocalQueue.
    pub namespace: String,
    pub name: String,
}

impl Reference {
    pub fn new(kind: &str, name: &str) -> Self {
        Self { kind: kind.to_owned(), namespace: String::new(), name: name.to_owned() }
    }

    pub fn queue(name: &str) -> Self {
        Self::new("ClusterQueue", name)
    }

    pub fn local_queue(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..Self::new("LocalQueue", name) }
    }

    /// The API server ignores the namespace of a cluster-scoped object, so this does too.
    pub fn to(id: &ObjectId) -> Self {
        let namespace = if id.kind == "LocalQueue" { id.namespace.as_deref().unwrap_or("default") } else { "" };
        Self { namespace: namespace.to_owned(), ..Self::new(&id.kind, &id.name) }
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}

/// How one of Kueue's kinds names another kind.
pub struct Link {
    pub from: &'static str,
    pub to: &'static str,
    /// Kueue's reason for the inactivity of an object that names what is missing. Empty if the named object
    /// may be written later.
    pub if_missing: &'static str,
    /// The fields of `spec` that, beside the names, decide whether the object can be Active.
    pub wiring: &'static [&'static str],
}

const fn link(from: &'static str, to: &'static str, if_missing: &'static str, wiring: &'static [&str]) -> Link {
    Link { from, to, if_missing, wiring }
}

pub static LINKS: [Link; 8] = [
    link("LocalQueue", "ClusterQueue", "ClusterQueueDoesNotExist", &[]),
    link("ClusterQueue", "ResourceFlavor", "FlavorNotFound", &[]),
    link("ClusterQueue", "AdmissionCheck", "AdmissionCheckNotFound", &["admissionChecks", "admissionChecksStrategy"]),
    link("ResourceFlavor", "Topology", "TopologyNotFound", &[]),
    link("AdmissionCheck", "MultiKueueConfig", "BadConfig", &["parameters"]),
    link("AdmissionCheck", "ProvisioningRequestConfig", "BadParametersRef", &[]),
    link("MultiKueueConfig", "MultiKueueCluster", "", &[]),
    link("MultiKueueCluster", "Secret", "", &["clusterSource", "kubeConfig"]),
];

/// Each object that one of Kueue's names, as the link, the kind and the name.
pub fn links<'a>(kind: &'a str, object: &'a Json) -> impl Iterator<Item = (&'static Link, &'a str, &'a str)> {
    let (spec, parameters) = (&object["spec"], &object["spec"]["parameters"]);
    LINKS.iter().filter(move |link| link.from == kind).flat_map(move |link| {
        let names: Vec<_> = match link.to {
            "ClusterQueue" => vec![spec.text(&["clusterQueue"])],
            "ResourceFlavor" => flavor_names(spec).collect(),
            "AdmissionCheck" => checks(spec).map(|(name, _)| name).collect(),
            "Topology" => vec![spec.text(&["topologyName"])],
            "MultiKueueCluster" => spec.texts(&["clusters"]).collect(),
            "Secret" => lifecycle::kubeconfig_secret(object).into_iter().collect(),
            // A check's parameters name their own kind. The link to ProvisioningRequestConfig stands for every kind but
            // MultiKueueConfig.
            to => {
                let is_this = (to == "MultiKueueConfig") == (parameters["kind"] == "MultiKueueConfig");
                Vec::from_iter((is_this && parameters["apiGroup"] == GROUP).then(|| parameters.text(&["name"])))
            }
        };
        let to = if kind == "AdmissionCheck" { parameters.text(&["kind"]) } else { link.to };
        names.into_iter().filter(move |name| !to.is_empty() && !name.is_empty()).map(move |name| (link, to, name))
    })
}

/// Kueue's objects that must exist for an object to work. A cohort need not exist, so it is not among them.
pub fn references(id: &ObjectId, object: &Json) -> Vec<Reference> {
    let label = |key| object["metadata"]["labels"][key].as_str().filter(|name| !name.is_empty());
    if id.group == GROUP && id.kind != "Workload" {
        let named = links(if id.kind == "Cohort" { "ClusterQueue" } else { &id.kind }, object);
        return named.filter(|(link, ..)| link.to != "Secret").map(|(_, to, name)| Reference::new(to, name)).collect();
    }
    // Any workload with a pod template joins a queue by these labels.
    let queue =
        label(QUEUE_LABEL).map(|name| Reference::local_queue(id.namespace.as_deref().unwrap_or("default"), name));
    let class = label(PRIORITY_LABEL).map(|name| Reference::new("WorkloadPriorityClass", name));
    if object["spec"].is_object() { queue.into_iter().chain(class).collect() } else { Vec::new() }
}
