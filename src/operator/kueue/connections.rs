//! Keeps a change to the manager's controller from cutting a connection that works.
//!
//! A manager watches each of its frameworks' kinds on every worker, and drops a worker on which one is missing.

use std::collections::BTreeSet;
use std::time::Duration;

use super::workers;
use crate::cluster::rollout::{Obstacle, Progress};
use crate::cluster::{Cluster, Detail, Error, Kind, Live, Query, View};
use crate::concurrency::at_most;
use crate::fleet::Destination;
use crate::kueue::lifecycle;
use crate::reconcile::write::wait;
use crate::reconcile::{ChangeSet, Failure};
use crate::release::Operator;
use crate::syntax::json::Lookup;

/// The time that another resource of the same run gets to write a CRD.
const FOR_ANOTHER_RESOURCE: Duration = Duration::from_secs(8);

const WORKERS_AT_ONCE: usize = 64;

/// Fails if a connected worker lacks the CRD of a framework that the manager gains.
pub async fn check(at: &Destination<'_>, operator: &Operator, changes: &ChangeSet) -> Result<(), Failure> {
    let is_manager = at.fleet.manager().is_some_and(|manager| manager.name == at.on.cluster.name());
    let crds = &if is_manager { workers::new_crds(operator, changes) } else { BTreeSet::new() };
    if crds.is_empty() {
        return Ok(());
    }
    let query = lifecycle::query("MultiKueueCluster");
    let connections = at.on.cluster.list_any_version(&query, View::Fresh).await;
    let connections = connections.map_err(|error| at.on.failed(&operator.deployment_id(), error))?;
    // A paused worker cannot be asked. It holds the manager back, since it lacks the wider role.
    let checks = connections.iter().filter(|live| live.json().holds("Active")).filter_map(|connection| {
        let worker = at.clusters.get(lifecycle::worker_of(connection))?;
        Some(check_worker(at, connection, worker, crds))
    });
    Failure::gather(at_most(WORKERS_AT_ONCE, checks.collect::<Vec<_>>()).await).map(drop)
}

async fn check_worker(
    at: &Destination<'_>,
    connection: &Live,
    worker: &Cluster,
    crds: &BTreeSet<String>,
) -> Result<(), Failure> {
    let name = worker.name();
    let check = || async {
        let missing = match first_missing(worker, crds).await {
            Ok(Some(crd)) => format!("the manager would drop the worker {name:?}, which lacks the CRD {crd}"),
            Ok(None) => return Ok(Progress::Done),
            // A worker that is down holds the manager back in the same way.
            Err(error) if error.is_outage() => return Ok(Progress::Done),
            Err(error) => format!("the CRDs of the worker {name:?} cannot be checked: {error}"),
        };
        Ok(Progress::Waiting(Obstacle::from(missing).with_grace(FOR_ANOTHER_RESOURCE)))
    };
    let advice = "Install that framework's operator on every worker and name it in `depends_on`, or leave the \
                  framework out.";
    wait::for_condition(&at.on, &connection.id, Vec::new(), advice, check).await
}

async fn first_missing<'a>(worker: &Cluster, crds: &'a BTreeSet<String>) -> Result<Option<&'a String>, Error> {
    let present = worker.list(&Query::new(Kind::crd(), Detail::Metadata), View::Fresh).await?;
    Ok(crds.iter().find(|name| present.iter().all(|crd| crd.id.name != **name)))
}
