//! A set of clusters for one test, and the Terraform that is pointed at them.

mod audit;
mod cluster;
mod control_plane;
mod etcd;
mod needs;

use std::collections::BTreeMap;
use std::ops::Index;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result, anyhow};
pub use audit::{Mark, Request};
pub use cluster::Cluster;
use control_plane::ControlPlane;
use etcd::Etcd;
pub use needs::{Controllers, Needs, NotServed};

use crate::component::Component;
use crate::releases::Releases;
use crate::sandbox::Sandbox;
use crate::terraform::Terraform;
use crate::workspace;

/// Running clusters, by name: `lab["worker1"]`. Dropping it removes them.
pub struct Lab {
    clusters: BTreeMap<String, Cluster>,
    needs: Needs,
    controllers: Controllers,
    releases: Releases,
    files: Arc<Sandbox>,
}

impl Lab {
    /// Starts what is needed. A need that cannot be met gives a [`NotServed`] error.
    pub fn start(needs: Needs) -> Result<Self> {
        if let Some(path) = needs.shared.iter().find(|path| workspace::shared(path).is_none()) {
            return Err(NotServed::error(format!("../shared/{path}")));
        }
        let releases = Releases::find(&needs.releases)?;
        for tool in &needs.tools {
            tool.path()?;
        }
        if needs.controllers == Some(Controllers::Real) {
            return Err(NotServed::error("the real controllers: set KUEUE_BIN and JOBSET_BIN"));
        }
        let controllers = Controllers::StandIn;
        let files = Arc::new(Sandbox::new()?);
        let clusters = start_local(&needs, &files)?;
        let clusters = clusters.into_iter().map(|cluster| (cluster.name().to_owned(), cluster)).collect();
        Ok(Self { clusters, needs, controllers, releases, files })
    }

    /// The clusters, sorted by name.
    pub fn clusters(&self) -> impl Iterator<Item = &Cluster> {
        self.clusters.values()
    }

    /// The clusters other than `manager`.
    pub fn workers(&self) -> impl Iterator<Item = &Cluster> {
        self.clusters().filter(|cluster| cluster.name() != "manager")
    }

    /// What runs in the controllers' pods.
    pub fn controllers(&self) -> Controllers {
        self.controllers
    }

    /// The release files that the provider is given.
    pub fn releases(&self) -> &Releases {
        &self.releases
    }

    /// A folder and process group that end with the lab.
    pub fn files(&self) -> &Sandbox {
        &self.files
    }

    /// A path under `../shared`, such as `corpus/config/mlbatch.yaml`.
    pub fn shared(&self, path: &str) -> Result<PathBuf> {
        workspace::shared(path).with_context(|| format!("../shared/{path} is missing"))
    }

    /// A new working folder with this `main.tf`, and a provider block for all the clusters.
    pub fn terraform(&self, main: &str) -> Result<Terraform> {
        let terraform = Terraform::new(self.needs.cli, &self.releases)?;
        self.clusters().try_for_each(|cluster| terraform.add_cluster(cluster))?;
        terraform.main(main)?;
        Ok(terraform)
    }

    /// A copy of a folder under `examples/`, such as `quickstart`, with the clusters in its variable `clusters`.
    pub fn example(&self, path: &str) -> Result<Terraform> {
        let terraform = Terraform::example(self.needs.cli, &self.releases, path)?;
        self.clusters().try_for_each(|cluster| terraform.add_cluster(cluster))?;
        Ok(terraform)
    }

    /// Marks the present in every cluster's audit log.
    pub fn mark(&self) -> Result<Mark> {
        Ok(Mark::now(self.clusters().map(Cluster::audit_log).collect::<Result<_>>()?))
    }

    /// Notes a controller's pods on every cluster, to ask later where it restarted.
    pub fn pods(&self, component: Component) -> Result<PodSnapshot<'_>> {
        let pods = self.clusters().map(|cluster| Ok((cluster, cluster.pod_ids(component)?))).collect::<Result<_>>()?;
        Ok(PodSnapshot { component, pods })
    }
}

impl Index<&str> for Lab {
    type Output = Cluster;

    fn index(&self, name: &str) -> &Cluster {
        &self.clusters[name]
    }
}

/// The pods that a controller had on each cluster.
pub struct PodSnapshot<'a> {
    component: Component,
    pods: Vec<(&'a Cluster, Vec<String>)>,
}

impl PodSnapshot<'_> {
    /// The clusters where it has other pods now, sorted.
    pub fn restarted(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for (cluster, before) in &self.pods {
            if cluster.pod_ids(self.component)? != *before {
                names.push(cluster.name().to_owned());
            }
        }
        Ok(names)
    }
}

fn start_local(needs: &Needs, files: &Arc<Sandbox>) -> Result<Vec<Cluster>> {
    if needs.clusters.is_empty() {
        return Ok(Vec::new());
    }
    let etcd = Arc::new(Etcd::start()?);
    each_at_once(&needs.clusters, |name| {
        Cluster::local(name, ControlPlane::start(name, etcd.clone(), needs)?, files.clone())
            .with_context(|| format!("starting cluster {name}"))
    })
}

/// Does a job for each item, each on its own thread.
pub fn each_at_once<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    job: impl Fn(I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    thread::scope(|scope| {
        let job = &job;
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(move || job(item))).collect();
        threads.into_iter().map(|thread| thread.join().map_err(|_| anyhow!("a thread panicked"))?).collect()
    })
}
