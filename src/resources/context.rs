//! The configured provider, as resources see it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::attributes::on_clusters;
use super::review::Reviews;
use crate::cluster::{Cluster, Error, Listing};
use crate::diagnostic::Diagnostic;
use crate::fleet::{Clusters, Desired, Fleet};
use crate::kueue::lifecycle::GROUP;
use crate::operator::running;
use crate::release::{OPERATORS, Releases, Version};
use crate::run::Run;

/// The first Kueue to serve the API version that the typed resources write.
pub const FIRST_V1BETA2: Version = Version::new(0, 15, 0);

pub struct Context {
    pub fleet: Fleet,
    pub releases: Releases,
    pub clusters: Clusters,
    pub run: Arc<Run>,
    pub reviews: Reviews,
}

impl Context {
    pub fn new(fleet: Fleet, releases: Releases, clusters: Clusters) -> Self {
        Self { fleet, releases, clusters, run: Arc::default(), reviews: Reviews::default() }
    }

    /// Nothing for a cluster that is paused, or whose connection is not known yet.
    pub fn cluster(&self, name: &str) -> Option<&Cluster> {
        self.clusters.get(name)
    }

    /// The Deployments of the operators that are known by name, as this run first saw them.
    pub async fn controllers(&self, cluster: &Cluster) -> Result<Listing, Error> {
        if let Some(known) = self.run.announced().controllers.get(cluster.name()).cloned() {
            return Ok(known);
        }
        let found = running::deployments(cluster, OPERATORS).await?;
        self.run.announced().controllers.insert(cluster.name().to_owned(), found.clone());
        Ok(found)
    }

    /// The release of Kueue that this run has planned for a cluster.
    pub fn planned_kueue(&self, cluster: &str) -> Option<Version> {
        self.run.announced().kueue_versions.get(cluster).copied()
    }

    /// An error if this run has planned an older Kueue than `what` needs, for a cluster that gets Kueue's objects.
    pub fn require_kueue(
        &self,
        least: Version,
        what: &str,
        clusters: &BTreeMap<String, Arc<Desired>>,
    ) -> Result<(), Diagnostic> {
        let mut older = BTreeMap::<Version, Vec<&str>>::new();
        for (cluster, desired) in clusters {
            if let Some(planned) = self.planned_kueue(cluster).filter(|planned| *planned < least)
                && desired.objects.iter().any(|object| object.id().group == GROUP)
            {
                older.entry(planned).or_default().push(cluster);
            }
        }
        let older: Vec<_> = older.iter().map(|(version, names)| format!("{version} {}", on_clusters(names))).collect();
        let detail = format!(
            "{what} needs Kueue {least} or later, and `kueue_config` installs {}. Raise its `version` there, or write \
             the objects for that release in `kueue_manifests`.",
            older.join(", and ")
        );
        if older.is_empty() { Ok(()) } else { Err(Diagnostic::error("This Kueue is too old", detail)) }
    }

    /// Checks the import id of a resource that a fleet has one of.
    pub fn require_fleet_id(&self, id: &str) -> Result<&Self, Diagnostic> {
        let fleet = self.fleet.name();
        let detail = format!("This resource is imported by the fleet's name, which is {fleet:?}, not {id:?}.");
        if id == fleet { Ok(self) } else { Err(Diagnostic::error("Invalid import id", detail)) }
    }
}
