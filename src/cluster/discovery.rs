//! From a kind to its URL. Common kinds are known, and others are asked of their own group, so that a broken
//! aggregated API never gets in the way.

use std::collections::HashMap;
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use tokio::sync::Mutex;

use super::client::Call;
use super::live::decode;
use super::{Cluster, Error, Kind};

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
struct Served {
    name: String,
    kind: String,
    namespaced: bool,
}

#[derive(Default)]
pub(super) struct Discovery {
    by_api_version: Mutex<HashMap<String, Arc<[Served]>>>,
}

/// Where the objects of a kind are.
pub(super) struct Collection {
    prefix: String,
    served: Served,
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

impl Cluster {
    pub(super) async fn collection(&self, kind: &Kind) -> Result<Collection, Error> {
        let prefix = match kind.api_version.split_once('/') {
            Some((group, version)) => format!("/apis/{}/{}", escape(group), escape(version)),
            None => format!("/api/{}", escape(&kind.api_version)),
        };
        if let Some(served) = known(kind) {
            return Ok(Collection { prefix, served });
        }
        let find = |all: &[Served]| all.iter().find(|one| one.kind == kind.name && !one.name.contains('/')).cloned();
        let mut discovered = self.discovery.by_api_version.lock().await;
        // A miss is asked again, since its CRD may have come since.
        if let Some(served) = discovered.get(&kind.api_version).and_then(|all| find(all)) {
            return Ok(Collection { prefix, served });
        }
        #[derive(Deserialize)]
        struct Resources {
            resources: Arc<[Served]>,
        }
        let answer = self.send(&Call::get(prefix.clone(), "discover", &kind.name)).await;
        let Resources { resources } = decode(&answer.map_err(|error| unserved(error, kind))?)?;
        let served = find(&resources).ok_or_else(|| Error::NotServed(kind.clone()));
        discovered.insert(kind.api_version.clone(), resources);
        Ok(Collection { prefix, served: served? })
    }

    /// Whether a custom kind's CRD is established.
    pub async fn serves(&self, kind: &Kind) -> Result<bool, Error> {
        match self.collection(kind).await {
            Err(Error::NotServed(_)) => Ok(false),
            found => found.map(|_| true),
        }
    }

    /// The kind at every other version of its group, the server's preferred one first.
    pub async fn other_versions(&self, kind: &Kind) -> Result<Vec<Kind>, Error> {
        #[derive(Deserialize)]
        struct Group {
            #[serde(default)]
            versions: Vec<Version>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Version {
            group_version: String,
        }
        if kind.group().is_empty() {
            return Ok(Vec::new());
        }
        match self.send(&Call::get(format!("/apis/{}", escape(kind.group())), "discover", &kind.name)).await {
            Ok(body) => {
                let versions = decode::<Group>(&body)?.versions.into_iter();
                Ok(versions.map(|one| Kind::new(&one.group_version, &kind.name)).filter(|one| one != kind).collect())
            }
            Err(error) if error.is_not_found() => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }

    /// The API server's own version, such as `v1.34.3`.
    pub async fn version(&self) -> Result<String, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Build {
            git_version: String,
        }
        Ok(decode::<Build>(&self.send(&Call::get("/version".to_owned(), "get", "/version")).await?)?.git_version)
    }
}

/// A 404 for a whole collection means that its kind is not there.
pub(super) fn unserved(error: Error, kind: &Kind) -> Error {
    if error.is_not_found() { Error::NotServed(kind.clone()) } else { error }
}

fn known(kind: &Kind) -> Option<Served> {
    let (_, global, namespaced) = KNOWN.iter().find(|(group, ..)| *group == kind.group())?;
    let name = kind.name.as_str();
    let namespaced = namespaced.contains(&name);
    let singular = name.to_lowercase();
    let plural = match singular.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if singular.ends_with('s') => format!("{singular}es"),
        None => format!("{singular}s"),
    };
    (namespaced || global.contains(&name)).then(|| Served { name: plural, kind: kind.name.clone(), namespaced })
}

/// Keeps text as text in a path segment or a query value.
pub(super) fn escape(text: &str) -> impl std::fmt::Display {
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
