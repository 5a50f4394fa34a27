//! The data source `kueue_fleet`: what every cluster runs, whoever installed it.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use crate::cluster::{Cluster, Error, Live};
use crate::concurrency::each;
use crate::fleet::Role;
use crate::kueue::api::queue::{self, FlavorFigures};
use crate::resources::Context;
use crate::scheduler::design::{self, ClusterDesign, Flaw};
use crate::schema::{Attribute, Schema, Shape};
use crate::snapshot::health::problems::{self, Problem};
use crate::snapshot::health::{ClusterHealth, RunningController};
use crate::syntax::json::Lookup;

pub fn schema() -> Schema {
    let text = |name, description| Attribute::computed(name, Shape::String, description);
    let flag = |name, description| Attribute::computed(name, Shape::Bool, description);
    let count = |name, description| Attribute::computed(name, Shape::Integer(0, i64::MAX), description);
    let amounts = |name, description| Attribute::computed(name, Shape::map(Shape::map(Shape::String)), description);
    let queue = Shape::Object(vec![
        flag("active", "Whether it admits workloads."),
        count("admitted_workloads", "Workloads that are admitted and unfinished."),
        count("pending_workloads", "Workloads that wait for admission."),
        amounts("quota", "Nominal quota, by flavor and resource."),
        amounts("usage", "What admitted workloads use, by flavor and resource."),
    ]);
    let cluster = Shape::Object(vec![
        text("role", "`manager` or `worker`."),
        flag("paused", "A paused cluster is not contacted, and is no problem."),
        flag("reachable", "Whether it could be read."),
        text("kubernetes_version", "The API server's, as in `v1.34.3`."),
        text("kueue_version", "From the controller's image tag, as in `0.19.2`. Null if it is not installed."),
        text("jobset_version", "Likewise."),
        Attribute::computed("frameworks", Shape::list(Shape::String), "Kueue's `integrations.frameworks`, sorted."),
        text(
            "config_hash",
            "A hash of Kueue's Configuration. Null if the pods are known not to have loaded what the ConfigMap holds.",
        ),
        flag("ready", "Kueue, and JobSet if it is installed, have finished rolling out."),
        flag(
            "multikueue_connected",
            "Whether the manager is connected to this worker. Null if no MultiKueueCluster is known to be for it.",
        ),
        Attribute::computed("queues", Shape::map(queue), "Its ClusterQueues, by name."),
    ]);
    Schema {
        name: "kueue_fleet",
        description: "Reports what every cluster runs, for `check` blocks and outputs. It only reads, and works on \
                      fleets that the provider did not install. A cluster that cannot be read is a problem, not an error.",
        attributes: vec![
            Attribute::computed("clusters", Shape::map(cluster), "By name in the provider's `clusters`."),
            flag("consistent", "Whether `problems` is empty."),
            Attribute::computed(
                "problems",
                Shape::list(Shape::String),
                "A sentence each for: a cluster or a kind that cannot be read, a controller that is missing or not \
                 ready, a visibility API that does not answer, versions that differ other than by an override of \
                 `version`, a manager's framework that a worker \
                 lacks, a broken MultiKueue connection, a queue that is inactive without being stopped, and a queue that \
                 [can admit nothing](../guides/queues.md#designs-that-cannot-work).",
            ),
        ],
    }
}

pub async fn read(context: Option<&Context>) -> Json {
    let Some(context) = context else {
        return json!({"clusters": {}, "consistent": false, "problems": ["The provider's `clusters` is not known until apply."]});
    };
    let manager = context.fleet.manager().map(|manager| manager.name.as_str());
    let found = each(context.clusters.iter().map(|cluster| observe(cluster, manager))).await;
    let mut found: BTreeMap<_, _> = context.clusters.iter().map(|cluster| cluster.name()).zip(found).collect();
    let (mut statuses, mut problems) = (BTreeMap::new(), Vec::new());
    for member in context.fleet.staying().filter(|member| !member.paused) {
        match found.remove(member.name.as_str()) {
            Some(Ok(status)) => statuses.extend([(member.name.as_str(), status)]),
            Some(Err(error)) => problems.push(format!("{}: unreachable: {error}", member.name)),
            None => problems.push(format!("{}: its connection is not known until apply", member.name)),
        }
    }
    for (name, status) in &statuses {
        problems.extend(status.unread.iter().map(|unread| format!("{name}: {unread}")));
    }
    let statuses: BTreeMap<_, _> = statuses.iter().map(|(name, status)| (*name, status)).collect();
    problems.extend(problems::of_fleet(&statuses, manager).iter().map(Problem::to_string));
    problems.extend(closed_queues(&statuses, manager));

    let manager = manager.and_then(|name| statuses.get(name));
    let version =
        |controller: &Option<RunningController>| controller.as_ref().map(|controller| controller.version.clone());
    let clusters = context.fleet.staying().map(|member| {
        let (status, nothing) = (statuses.get(member.name.as_str()).copied(), ClusterHealth::default());
        let seen = status.unwrap_or(&nothing);
        let cluster = json!({
            "role": if member.role == Role::Manager { "manager" } else { "worker" },
            "paused": member.paused,
            "reachable": status.is_some(),
            "kubernetes_version": seen.kubernetes,
            "kueue_version": version(&seen.kueue),
            "jobset_version": version(&seen.jobset),
            "frameworks": seen.frameworks,
            "config_hash": seen.config_hash,
            "ready": seen.kueue.is_some() && seen.controllers().all(|controller| controller.trouble.is_none()),
            "multikueue_connected": manager.and_then(|manager| manager.connections.get(&member.name)),
            "queues": seen.queues.iter().map(|live| (live.id.name.as_str(), queue_status(live))).collect::<Json>(),
        });
        (member.name.clone(), cluster)
    });
    json!({"clusters": Json::Object(clusters.collect()), "consistent": problems.is_empty(), "problems": problems})
}

/// `manager` is the name of the fleet's manager, if it has one.
async fn observe(cluster: &Cluster, manager: Option<&str>) -> Result<ClusterHealth, Error> {
    let mut health = ClusterHealth::default();
    health.read_controllers(cluster).await?;
    if health.kueue.is_none() {
        health.faults.push("Kueue is not installed".to_owned());
        return Ok(health);
    }
    let mut kinds = vec!["ClusterQueue"];
    kinds.extend(manager.map(|_| "LocalQueue"));
    if manager == Some(cluster.name()) {
        kinds.extend(["AdmissionCheck", "MultiKueueConfig", "MultiKueueCluster"]);
    }
    health.read_objects(cluster, &kinds).await?;
    let mut more = design::kinds_for_admission(&health.setup);
    // A cluster may be a manager that `clusters` does not call one.
    if manager.is_none() && health.setup.queues.values().any(|queue| !queue.checks.is_empty()) {
        more.push("MultiKueueCluster");
    }
    more.retain(|kind| !kinds.contains(kind));
    health.read_objects(cluster, &more).await?;
    if !more.contains(&"Namespace") {
        // A LocalQueue shows that its namespace exists, and no selector asks for more than its name.
        let setup = &mut health.setup;
        setup.namespaces =
            setup.local_queues.keys().map(|(name, _)| (name.to_string(), setup.labels_of(name))).collect();
    }
    Ok(health)
}

/// The queues that can admit nothing. A worker whose LocalQueues could not be read may have any.
fn closed_queues(clusters: &BTreeMap<&str, &ClusterHealth>, manager: Option<&str>) -> Vec<String> {
    let kinds: &[&str] = if manager.is_some() { &["ClusterQueue", "LocalQueue"] } else { &["ClusterQueue"] };
    let read = clusters.iter().filter(|(_, health)| health.has_read(kinds));
    let designs = read.map(|(name, health)| (*name, ClusterDesign { setup: &health.setup, hardware: None })).collect();
    design::flaws(&designs, manager).iter().filter(|flaw| flaw.kind.admits_nothing()).map(Flaw::to_string).collect()
}

fn queue_status(live: &Live) -> Json {
    let json = live.json();
    let count = |field| json.at(&["status", field]).as_u64().unwrap_or(0);
    json!({
        "active": json.holds("Active"),
        "admitted_workloads": count("admittedWorkloads"),
        "pending_workloads": count("pendingWorkloads"),
        "quota": amounts(queue::flavors(&json["spec"]), "nominalQuota"),
        "usage": amounts(FlavorFigures::list(&json["status"]["flavorsUsage"]), "total"),
    })
}

fn amounts<'a>(flavors: impl Iterator<Item = FlavorFigures<'a>>, field: &str) -> Json {
    let amount = |resource: &Json| match resource.at(&[field]) {
        Json::Null => json!("0"),
        Json::Number(number) => json!(number.to_string()),
        text => text.clone(),
    };
    let resources =
        |flavor: FlavorFigures<'a>| flavor.entries().map(|(name, one)| (name, amount(one))).collect::<Json>();
    flavors.map(|flavor| (flavor.name, resources(flavor))).collect()
}
