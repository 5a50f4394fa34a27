//! `kueue_teams` on the real controllers, with a manager and two unlike workers.

mod random;
mod stories;

use acceptance::prelude::*;

use crate::common::job::{GPU, Job};

pub fn tests() -> Vec<Test> {
    let needs = || Needs::fleet(2).real_controllers().local();
    vec![
        Test::new(stories::teams_come_trade_and_go_while_their_jobs_run, needs()),
        Test::new(random::random_teams_get_their_guarantees_and_no_more_than_their_maximum, needs()),
    ]
}

/// A Job of one pod, which names no queue and asks for CPU and memory too. `id` is `namespace/name`.
fn job(id: &str, resource: &str, count: u64) -> Value {
    let (namespace, name) = id.split_once('/').unwrap_or_default();
    let job = Job { local_queue: None, ..Job::new(namespace, name, "", 0) };
    job.limited_to(json!({ "cpu": 2, "memory": "64Gi", resource: count }))
}

/// What Kueue says of a job whose ClusterQueue is not for its namespace.
const TURNED_AWAY: &str = "namespace doesn't match";

/// A LocalQueue that leads from one team's namespace to another team's queue.
fn side_door(team: &str, other: &str) -> Value {
    json!({
        "apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "LocalQueue",
        "metadata": { "namespace": team, "name": "theirs" }, "spec": { "clusterQueue": other },
    })
}

/// A Job that names that LocalQueue.
fn stray(id: &str) -> Value {
    let mut stray = job(id, GPU, 1);
    stray["metadata"]["labels"] = json!({ "kueue.x-k8s.io/queue-name": "theirs" });
    stray
}

/// The nodes of the blueprint's pools that are not autoscaled, on a worker with this many reserved GPUs.
pub fn add_nodes(worker: &Cluster, reserved: u64) -> Result<()> {
    let node = |name, resource, count| MadeUpNode::new(name).capacity(resource, count);
    let gpus = |name, count| node(name, GPU, count).label("cloud.google.com/gke-accelerator", "nvidia-h100-80gb");
    worker.add_node(&gpus("reserved", reserved).label("cloud.google.com/reservation-name", "reserved"))?;
    worker.add_node(&node("tpu", "google.com/tpu", 16).label("cloud.google.com/gke-tpu-accelerator", "tpu-v6e-slice"))
}

fn remember_kinds(lab: &Lab) -> Result<()> {
    lab.clusters()
        .try_for_each(|cluster| ["Workload", "ClusterQueue"].iter().try_for_each(|kind| cluster.remember(kind)))
}
