//! Each cluster's design as the run found it, and as its changes leave it, whether or not it has jobs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::installs;
use super::summary::Impact;
use super::survey::{Edited, Known, with_known};
use crate::cluster::{Cluster, Error};
use crate::concurrency::each;
use crate::fleet::{Clusters, Proposal};
use crate::scheduler::setup::{Edit, Setup};
use crate::snapshot::reading::{Part, Reading};

#[derive(Clone, Default)]
pub struct Redesign {
    /// As this process first read it.
    pub before: Arc<Setup>,
    /// With every change that has been judged.
    pub after: Arc<Setup>,
}

impl Redesign {
    pub fn is_changed(&self) -> bool {
        !Arc::ptr_eq(&self.before, &self.after)
    }
}

/// Lays one resource's edits over the designs.
pub async fn add(impact: &mut Impact, known: &mut BTreeMap<String, Known>, proposal: &Proposal<'_>, edited: &Edited) {
    let is_design = |edit: &&Edit| !matches!(edit, Edit::Crd(..) | Edit::Uninstalled { .. });
    let edits = |name: &str| edited.get(name).into_iter().flat_map(|it| it.edits.values()).filter(is_design);
    let rollouts = installs::rollouts(proposal);
    let mut changed: BTreeSet<_> =
        edited.keys().map(String::as_str).filter(|name| edits(name).next().is_some()).collect();
    changed.extend(rollouts.keys().map(String::as_str));
    if changed.is_empty() {
        return;
    }
    let manager = proposal.fleet.manager().map(|manager| manager.name.as_str());
    read(impact, known, proposal.clusters, |name| changed.contains(name) || manager == Some(name)).await;
    for name in changed {
        let Some(design) = impact.setups.get_mut(name) else { continue };
        let after = Arc::make_mut(&mut design.after);
        edits(name).for_each(|edit| after.set(edit));
        let made = proposal.changes.get(name).into_iter().flat_map(|changes| changes.missing_namespaces());
        for namespace in made.chain(rollouts.get(name)) {
            after.namespaces.insert(namespace.clone(), after.labels_of(namespace));
        }
    }
    // What a manager's queue does depends on all of its workers.
    let dispatches = |setup: &Setup| setup.queues.values().any(|queue| setup.multikueue_check(queue).is_some());
    if manager.and_then(|name| impact.setups.get(name)).is_some_and(|design| dispatches(&design.after)) {
        read(impact, known, proposal.clusters, |_| true).await;
    }
}

async fn read(
    impact: &mut Impact,
    known: &mut BTreeMap<String, Known>,
    clusters: &Clusters,
    is_wanted: impl Fn(&str) -> bool,
) {
    async fn setup(cluster: &Cluster, reading: &mut Reading) -> (String, Result<Arc<Setup>, Error>) {
        let read = async {
            reading.read(cluster, Part::Queues).await?;
            reading.read(cluster, Part::Objects).await?;
            // Whoever manages only queues may have no right to the Configuration, and most of a design needs none.
            _ = reading.read(cluster, Part::Controller).await;
            Ok(reading.setup.clone())
        };
        (cluster.name().to_owned(), read.await)
    }
    let is_new =
        |name: &&str| is_wanted(name) && !impact.setups.contains_key(*name) && !impact.unread.contains_key(*name);
    let new: BTreeSet<_> = clusters.iter().map(Cluster::name).filter(is_new).collect();
    let mut reads = Vec::new();
    for (cluster, known) in with_known(clusters, known, &new) {
        reads.push(setup(cluster, &mut known.reading));
    }
    for (name, read) in each(reads).await {
        match read {
            Ok(before) => _ = impact.setups.insert(name, Redesign { after: before.clone(), before }),
            Err(error) => _ = impact.unread.insert(name, error),
        }
    }
}
