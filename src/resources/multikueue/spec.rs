//! The attributes of `kueue_multikueue`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use crate::diagnostic::{Diagnostic, Diagnostics, Path};
use crate::fleet::Fleet;

pub const DEFAULT_GROUP: &str = "multikueue";

#[derive(Deserialize)]
pub struct Spec {
    pub groups: Option<BTreeMap<String, Group>>,
    #[serde(default)]
    pub connections: BTreeMap<String, WorkerAccess>,
    #[serde(default)]
    pub rotation: String,
}

#[derive(Clone, Default, Deserialize)]
pub struct Group {
    pub workers: Option<Vec<String>>,
    pub config_name: Option<String>,
    pub quota_management: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct WorkerAccess {
    pub name: Option<String>,
    pub host: Option<String>,
    pub cluster_ca_certificate: Option<String>,
    pub cluster_profile: Option<String>,
    pub user: Option<String>,
    pub secret_name: Option<String>,
}

/// A group with its defaults filled in.
pub struct Route {
    pub check: String,
    pub config: String,
    pub workers: Vec<String>,
    pub quota_management: Option<String>,
}

pub fn invalid(path: Path, problem: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error("Invalid MultiKueue setting", format!("`{path}`: {problem}")).at(path)
}

impl Spec {
    pub fn groups(&self) -> BTreeMap<String, Group> {
        self.groups.clone().unwrap_or_else(|| [(DEFAULT_GROUP.to_owned(), Group::default())].into())
    }

    pub fn routes(&self, fleet: &Fleet, found: &mut Diagnostics) -> Vec<Route> {
        let route = |(check, group): (String, Group)| {
            let path = Path::root("groups").key(&check).attribute("workers");
            let mut named =
                group.workers.unwrap_or_else(|| fleet.workers().map(|worker| worker.name.clone()).collect());
            named.retain(|name| !fleet.is_retiring(name));
            if named.is_empty() {
                found.push(invalid(
                    path.clone(),
                    "Kueue needs at least one worker in a group, and one with `retire` does not count. Add one, or remove the group.",
                ));
            }
            let mut seen = BTreeSet::new();
            let workers = named.into_iter().filter(|name| seen.insert(name.clone()));
            let workers = workers.filter(|name| found.take(fleet.require_worker(name, path.clone())).is_some());
            let config = group.config_name.unwrap_or_else(|| check.clone());
            Route { config, workers: workers.collect(), check, quota_management: group.quota_management }
        };
        self.groups().into_iter().map(route).collect()
    }
}

impl WorkerAccess {
    pub fn problem(&self) -> Option<&'static str> {
        let has_own_source = self.cluster_profile.is_some() || self.secret_name.is_some();
        if self.cluster_profile.is_some() && self.secret_name.is_some() {
            Some("set `cluster_profile` or `secret_name`, not both.")
        } else if has_own_source && (self.host.is_some() || self.cluster_ca_certificate.is_some()) {
            Some(
                "`host` and `cluster_ca_certificate` go into the provider's own kubeconfig, which `cluster_profile` and `secret_name` replace. Remove them.",
            )
        } else if !has_own_source && self.user.is_some() {
            Some(
                "`user` is the identity behind a `cluster_profile` or a `secret_name`. Set one of those, or remove it.",
            )
        } else {
            None
        }
    }
}
