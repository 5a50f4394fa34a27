//! Reads the objects of an install that hold its settings, whatever its installer named them.

use serde_json::Value as Json;

use crate::cluster::{Cluster, Detail, Error, Kind, Query, View};
use crate::kinds;
use crate::operator::running::Running;
use crate::reconcile::ownership::HELM_RELEASE;
use crate::reconcile::without_platform_items;
use crate::release::{APP_NAME, Operator, Version};
use crate::syntax::json::Lookup;

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const ADMISSION: &str = "admissionregistration.k8s.io/v1";

/// Each kind, and whether it is in the controller's namespace.
const KINDS: [(&str, &str, bool); 10] = [
    ("v1", "ServiceAccount", true),
    ("v1", "Service", true),
    ("policy/v1", "PodDisruptionBudget", true),
    ("cert-manager.io/v1", "Certificate", true),
    ("monitoring.coreos.com/v1", "ServiceMonitor", true),
    ("monitoring.googleapis.com/v1", "PodMonitoring", true),
    (RBAC, "RoleBinding", true),
    (RBAC, "ClusterRole", false),
    (ADMISSION, "MutatingWebhookConfiguration", false),
    (ADMISSION, "ValidatingWebhookConfiguration", false),
];

pub struct Seen {
    pub version: Version,
    pub deployment: Json,
    pub configuration: Option<Json>,
    /// Those in the namespace and outside any that bear the operator's name, in their own or in a label.
    objects: Vec<Json>,
}

impl Seen {
    pub async fn read(cluster: &Cluster, running: &Running<'_>, version: Version) -> Result<Self, Error> {
        let mut deployment = without_platform_items(&running.deployment);
        kinds::normalise(&mut deployment);
        let (name, mut objects) = (&*running.operator.name, Vec::new());
        for (api_version, kind, is_namespaced) in KINDS {
            let namespace = running.deployment.id.namespace.as_deref().filter(|_| is_namespaced);
            let query = Query::new(Kind::new(api_version, kind), Detail::Full).in_namespace(namespace);
            let listing = match cluster.list(&query, View::Shared).await {
                Err(Error::NotServed(_)) => continue,
                listing => listing?,
            };
            let own = listing.iter().filter(|live| live.label(APP_NAME) == Some(name) || live.id.name.contains(name));
            objects.extend(own.map(|live| without_platform_items(live)));
        }
        let configuration = running.configuration(cluster).await?.map(|(_, file)| file);
        Ok(Self { version, deployment, configuration, objects })
    }

    /// The budget that an apply takes over or deletes. Any other stays, and a pod under two cannot be evicted.
    pub fn budget(&self, operator: &Operator) -> Option<&Json> {
        let release = |live: &Json| live.at(&["metadata", "annotations", HELM_RELEASE]).as_str().map(str::to_owned);
        self.all("PodDisruptionBudget").find(|live| {
            live.text(&["metadata", "name"]) == operator.deployment
                || release(live).is_some_and(|name| release(&self.deployment) == Some(name))
        })
    }

    /// The ServiceAccount that the controller runs as.
    pub fn account(&self) -> Option<&Json> {
        let name = self.deployment.text(&["spec", "template", "spec", "serviceAccountName"]);
        self.all("ServiceAccount").find(|live| live.text(&["metadata", "name"]) == name)
    }

    /// A monitor of the user's own has other labels, and is left alone.
    pub fn monitor(&self, operator: &Operator) -> Option<&Json> {
        let mut all = self.all("ServiceMonitor").chain(self.all("PodMonitoring"));
        all.find(|live| live.text(&["metadata", "labels", APP_NAME]) == operator.name)
    }

    pub fn all<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Json> {
        self.objects.iter().filter(move |object| object["kind"] == kind)
    }

    /// The live object that stands for one of ours. A chart starts the name with that of its Helm release.
    pub fn counterpart<'a>(&'a self, ours: &'a Json) -> Option<&'a Json> {
        let (kind, name) = (ours.text(&["kind"]), ours.text(&["metadata", "name"]));
        let alike = self.all(kind).filter(|live| live.text(&["metadata", "name"]).ends_with(name));
        alike.min_by_key(|live| live.text(&["metadata", "name"]).len())
    }
}
