//! The data source `kueue_fleet`: what every cluster runs, whoever installed it.

mod dispatch;
mod observe;

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use self::observe::{ClusterSummary, RunningController};
use crate::concurrency::each;
use crate::fleet::Role;
use crate::kueue::frameworks;
use crate::resources::Context;
use crate::schema::{Attribute, Schema, Shape};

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
                 lacks, a broken MultiKueue connection, a queue that is inactive without being stopped, and a manager's \
                 LocalQueue that none of its workers has.",
            ),
        ],
    }
}

pub async fn read(context: Option<&Context>) -> Json {
    let Some(context) = context else {
        return json!({"clusters": {}, "consistent": false, "problems": ["The provider's `clusters` is not known until apply."]});
    };
    let manager = context.fleet.manager().map(|manager| manager.name.as_str());
    let found = each(context.clusters.iter().map(|cluster| observe::cluster(cluster, manager))).await;
    let mut found: BTreeMap<_, _> = context.clusters.iter().map(|cluster| cluster.name()).zip(found).collect();
    let (mut statuses, mut problems) = (BTreeMap::new(), Vec::new());
    for member in context.fleet.members().iter().filter(|member| !member.paused) {
        match found.remove(member.name.as_str()) {
            Some(Ok(status)) => statuses.extend([(member.name.as_str(), status)]),
            Some(Err(error)) => problems.push(format!("{}: unreachable: {error}", member.name)),
            None => problems.push(format!("{}: its connection is not known until apply", member.name)),
        }
    }
    let (manager_name, manager) = (manager.unwrap_or_default(), manager.and_then(|name| statuses.get(name)));
    for (name, status) in &statuses {
        let missing = manager.into_iter().flat_map(|manager| manager.frameworks.difference(&status.frameworks));
        let missing = missing
            .filter(|name| {
                !status.frameworks.is_empty()
                    && !frameworks::is_managed(name, status.frameworks.iter().map(String::as_str))
            })
            .map(|framework| format!("it lacks the manager's framework {framework}"));
        problems.extend(status.problems.iter().cloned().chain(missing).map(|problem| format!("{name}: {problem}")));
    }
    if let Some(routes) = manager.and_then(|manager| manager.routes.as_ref()) {
        let dead_ends = dispatch::dead_ends(routes, |worker| statuses.get(worker)?.routes.as_ref());
        problems.extend(dead_ends.iter().map(|problem| format!("{manager_name}: {problem}")));
    }
    problems.extend(disagreement("Kueue", &statuses, |status| &status.kueue));
    problems.extend(disagreement("JobSet", &statuses, |status| &status.jobset));

    let version =
        |controller: &Option<RunningController>| controller.as_ref().map(|controller| controller.version.clone());
    let clusters = context.fleet.members().iter().map(|member| {
        let (status, nothing) = (statuses.get(member.name.as_str()), ClusterSummary::default());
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
            "ready": seen.kueue.as_ref().is_some_and(|kueue| kueue.ready) && seen.jobset.as_ref().is_none_or(|jobset| jobset.ready),
            "multikueue_connected": manager.and_then(|manager| manager.connections.get(&member.name)),
            "queues": seen.queues,
        });
        (member.name.clone(), cluster)
    });
    json!({"clusters": Json::Object(clusters.collect()), "consistent": problems.is_empty(), "problems": problems})
}

fn disagreement(
    product: &str,
    statuses: &BTreeMap<&str, ClusterSummary>,
    of: fn(&ClusterSummary) -> &Option<RunningController>,
) -> Option<String> {
    let mut versions = BTreeMap::<_, Vec<_>>::new();
    let is_override = |status: &ClusterSummary| of(status).as_ref().is_some_and(|controller| controller.is_override);
    // An override excuses another release, but not a cluster that has none.
    let lacks_it = statuses.values().any(|status| of(status).is_none());
    for (name, status) in statuses.iter().filter(|(_, status)| lacks_it || !is_override(status)) {
        versions.entry(of(status).as_ref().map_or("none", |controller| &controller.version)).or_default().push(*name);
    }
    let groups: Vec<_> = versions.iter().map(|(version, names)| format!("{version} on {}", names.join(", "))).collect();
    (groups.len() > 1).then(|| format!("{product} versions differ: {}", groups.join("; ")))
}
