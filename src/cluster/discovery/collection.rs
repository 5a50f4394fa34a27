//! The URL of a kind's objects, and the common kinds, whose URLs need no discovery.

use std::collections::HashMap;
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use tokio::sync::Mutex;

use crate::cluster::Kind;
use crate::syntax::names;

/// By group: the cluster-scoped kinds, then the namespaced ones.
const KNOWN: [(&str, &[&str], &[&str]); 8] = [
    ("", &["Namespace", "Node"], &["ConfigMap", "Pod", "Secret", "Service", "ServiceAccount"]),
    ("apps", &[], &["DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"]),
    ("rbac.authorization.k8s.io", &["ClusterRole", "ClusterRoleBinding"], &["Role", "RoleBinding"]),
    ("apiextensions.k8s.io", &["CustomResourceDefinition"], &[]),
    ("apiregistration.k8s.io", &["APIService"], &[]),
    ("scheduling.k8s.io", &["PriorityClass"], &[]),
    (
        "admissionregistration.k8s.io",
        &[
            "MutatingAdmissionPolicy",
            "MutatingAdmissionPolicyBinding",
            "MutatingWebhookConfiguration",
            "ValidatingWebhookConfiguration",
        ],
        &[],
    ),
    ("batch", &[], &["Job"]),
];

#[derive(Clone, Deserialize)]
pub(crate) struct Served {
    pub name: String,
    pub kind: String,
    namespaced: bool,
}

/// What each API version of one cluster was found to serve.
#[derive(Default)]
pub(crate) struct Discovery {
    pub by_api_version: Mutex<HashMap<String, Arc<[Served]>>>,
}

/// Where the objects of a kind are.
pub(crate) struct Collection {
    pub prefix: String,
    pub served: Served,
}

impl Collection {
    /// The objects of one namespace, or of all.
    pub fn path(&self, namespace: Option<&str>) -> String {
        let (prefix, plural) = (&self.prefix, escape(&self.served.name));
        match namespace.filter(|_| self.served.namespaced) {
            Some(namespace) => format!("{prefix}/namespaces/{}/{plural}", escape(namespace)),
            None => format!("{prefix}/{plural}"),
        }
    }

    /// As with kubectl, an object that names no namespace is in `default`.
    pub fn object_path(&self, namespace: Option<&str>, name: &str) -> String {
        format!("{}/{}", self.path(namespace.or(Some("default"))), escape(name))
    }
}

pub(crate) fn known(kind: &Kind) -> Option<Served> {
    let (_, global, namespaced) = KNOWN.iter().find(|(group, ..)| *group == kind.group())?;
    let name = kind.name.as_str();
    let namespaced = namespaced.contains(&name);
    (namespaced || global.contains(&name)).then(|| Served {
        name: names::plural(name),
        kind: kind.name.clone(),
        namespaced,
    })
}

impl Kind {
    /// False too for a kind that only discovery can tell of.
    pub fn is_known_to_be_namespaced(&self) -> bool {
        known(self).is_some_and(|served| served.namespaced)
    }
}

/// Keeps text as text in a path segment or a query value.
pub(crate) fn escape(text: &str) -> impl std::fmt::Display {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, RESERVED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_place_in_the_url() {
        let roles = known(&Kind::new("rbac.authorization.k8s.io/v1", "Role")).unwrap();
        let path = Collection { prefix: String::new(), served: roles }.object_path(Some("a/b"), "c?dryRun=All#");
        assert_eq!(path, "/namespaces/a%2Fb/roles/c%3FdryRun%3DAll%23");
    }
}
