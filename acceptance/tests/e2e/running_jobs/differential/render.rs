//! The Terraform configuration of the fleet and its worlds.

use acceptance::prelude::*;

use super::change::FleetChange;
use super::world::{Cohort, MANAGER, Queue, Quota, World};
use crate::common::job::GPU;

/// Enough for every job, so that CPU matters only where a queue stops covering it.
const CPUS: u32 = 100;

/// Writes the whole configuration. `worker2` has fair sharing, and the other clusters the classic preemption.
pub fn configure(tf: &Terraform, worlds: &[World], change: Option<(FleetChange, &str)>) -> Result<()> {
    let mut overrides = json!({});
    for cluster in [MANAGER, "worker1", "worker2"] {
        let change = change.filter(|(_, on)| *on == cluster).map(|(change, _)| change);
        overrides[cluster] = json!({ "config": configuration(cluster, change, worlds).to_string() });
        if cluster != MANAGER {
            tf.set(cluster, "drain", change == Some(FleetChange::Drain))?;
        }
    }
    let stays = |worker: &&str| change != Some((FleetChange::LeaveMultiKueueGroup, worker));
    let group: Vec<_> = ["worker1", "worker2"].into_iter().filter(stays).collect();
    let mut resources = json!({
        "kueue_jobset_install": { "this": { "version": JobSet.version() } },
        "kueue_config": { "this": {
            "version": Kueue.version(), "cluster_overrides": overrides, "depends_on": ["kueue_jobset_install.this"],
        } },
        "kueue_multikueue": { "this": {
            "groups": { "multikueue": { "workers": group } }, "depends_on": ["kueue_config.this"],
        } },
    });
    for world in worlds {
        let own = if world.is_yaml { vec![manifests(world)] } else { typed(world) };
        for (kind, name, mut body) in own {
            body["depends_on"] = json!(["kueue_config.this"]);
            if world.home != MANAGER {
                (body["workers"], body["on_manager"]) = (json!([world.home]), json!(false));
            }
            resources[kind][name] = body;
        }
    }
    tf.write("fleet.tf.json", json!({ "resource": resources }).to_string()).map(drop)
}

fn configuration(cluster: &str, change: Option<FleetChange>, worlds: &[World]) -> Value {
    let mut config = json!({ "integrations": { "frameworks": ["batch/job", "jobset.x-k8s.io/jobset"] } });
    if (cluster == "worker2") != (change == Some(FleetChange::ToggleFairSharing)) {
        config["fairSharing"] =
            json!({ "preemptionStrategies": ["LessThanOrEqualToFinalShare", "LessThanInitialShare"] });
    }
    match change {
        Some(FleetChange::RemoveJobSetFramework) => config["integrations"]["frameworks"] = json!(["batch/job"]),
        Some(FleetChange::ManageJobsWithoutQueueName) => config["manageJobsWithoutQueueName"] = json!(true),
        Some(FleetChange::ShortenPodsReadyTimeout) => config["waitForPodsReady"] = json!({ "timeout": "15s" }),
        Some(FleetChange::NarrowManagedNamespaces) => {
            let left_out = worlds.iter().filter(|world| world.is_on(cluster)).map(|world| world.name.as_str()).take(4);
            let values: Vec<_> = left_out.chain(["kube-system", "kueue-system"]).collect();
            let requirement = json!({ "key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": values });
            config["managedJobsNamespaceSelector"] = json!({ "matchExpressions": [requirement] });
        }
        _ => {}
    }
    config
}

/// A resource's type, name and body.
type Resource = (&'static str, String, Value);

fn typed(world: &World) -> Vec<Resource> {
    let reference = |kind: &str, name: &str| format!("${{{kind}.{}.name}}", world.full(name));
    let cohort = |name: &str| match world.cohorts.iter().any(|cohort| cohort.name == name) {
        true => reference("kueue_cohort", name),
        false => world.full(name),
    };
    let groups = |quotas: &[Quota], covers_cpu: bool| {
        let flavors = quotas.iter().map(|quota| {
            let mut flavor = json!({
                "name": reference("kueue_resource_flavor", world.flavors[quota.flavor].pool),
                "quota": { GPU: quota.nominal },
                "cluster_quota": (quota.more_on_worker2 > 0).then(|| json!({ "worker2": { GPU: quota.nominal + quota.more_on_worker2 } })),
                "borrowing_limit": quota.borrowing.map(|limit| json!({ GPU: limit })),
                "lending_limit": quota.lending.map(|limit| json!({ GPU: limit })),
            });
            if covers_cpu {
                flavor["quota"]["cpu"] = json!(CPUS);
            }
            flavor
        });
        json!([{ "flavors": flavors.collect::<Value>() }])
    };
    let mut resources = Vec::new();
    let mut add = |kind, name: &str, body| resources.push((kind, world.full(name), body));
    for flavor in &world.flavors {
        let body = json!({
            "name": world.full(flavor.name), "node_labels": { "pool": world.full(flavor.pool) },
            "node_taints": flavor.is_tainted.then(taints),
        });
        add("kueue_resource_flavor", flavor.pool, body);
    }
    for (name, value) in &world.classes {
        add("kueue_priority_class", name, json!({ "name": world.full(name), "value": value, "pod_priority": false }));
    }
    for each in &world.cohorts {
        let body = json!({
            "name": world.full(each.name), "parent": each.parent.map(cohort), "fair_sharing": { "weight": each.weight },
            "resource_groups": groups(std::slice::from_ref(&each.quota), false),
        });
        add("kueue_cohort", each.name, body);
    }
    for queue in &world.queues {
        let body = json!({
            "name": world.full(queue.name), "cohort": queue.cohort.map(cohort),
            "resource_groups": groups(&queue.quotas, queue.covers_cpu),
            "preemption": {
                "within_cluster_queue": queue.within, "reclaim_within_cohort": queue.reclaim,
                "borrow_within_cohort": { "policy": queue.borrow },
            },
            "queueing_strategy": queue.strategy, "fair_sharing": { "weight": queue.weight }, "stop_policy": queue.stop,
            "namespaces": (!queue.admits_namespace).then_some(["default"]),
            "multikueue": queue.dispatches.then_some("${kueue_multikueue.this.checks[\"multikueue\"]}"),
        });
        add("kueue_cluster_queue", queue.name, body);
    }
    for local in &world.local_queues {
        let body = json!({
            "name": local.name, "namespace": world.name, "stop_policy": local.stop,
            "cluster_queue": reference("kueue_cluster_queue", local.queue),
        });
        add("kueue_local_queue", local.name, body);
    }
    resources
}

fn taints() -> Value {
    json!([{ "key": "reserved", "value": "true", "effect": "NoSchedule" }])
}

fn manifests(world: &World) -> Resource {
    let documents: String = objects(world).iter().map(|object| format!("---\n{object}\n")).collect();
    ("kueue_manifests", world.name.clone(), json!({ "name": world.name, "yaml": documents }))
}

/// The world on a cluster that stands alone.
pub fn objects(world: &World) -> Vec<Value> {
    let flavors = world.flavors.iter().map(|flavor| {
        let spec =
            json!({ "nodeLabels": { "pool": world.full(flavor.pool) }, "nodeTaints": flavor.is_tainted.then(taints) });
        json!({ "kind": "ResourceFlavor", "metadata": { "name": world.full(flavor.name) }, "spec": spec })
    });
    let classes = world.classes.iter().map(|(name, value)| {
        json!({ "kind": "WorkloadPriorityClass", "metadata": { "name": world.full(name) }, "value": value })
    });
    let local_queues = world.local_queues.iter().map(|local| {
        let spec = json!({ "clusterQueue": world.full(local.queue), "stopPolicy": local.stop });
        json!({ "kind": "LocalQueue", "metadata": { "namespace": world.name, "name": local.name }, "spec": spec })
    });
    let cohorts = world.cohorts.iter().map(|cohort| cohort_object(world, cohort));
    let queues = world.queues.iter().map(|queue| queue_object(world, queue));
    let documents = flavors.chain(classes).chain(cohorts).chain(queues).chain(local_queues).map(|object| {
        // A merge leaves out the fields that are null.
        let mut document = json!({ "apiVersion": "kueue.x-k8s.io/v1beta2" });
        json_patch::merge(&mut document, &object);
        document
    });
    documents.collect()
}

fn cohort_object(world: &World, cohort: &Cohort) -> Value {
    let spec = json!({
        "parentName": cohort.parent.map(|name| world.full(name)), "fairSharing": { "weight": cohort.weight.to_string() },
        "resourceGroups": resource_groups(world, std::slice::from_ref(&cohort.quota), false),
    });
    json!({ "kind": "Cohort", "metadata": { "name": world.full(cohort.name) }, "spec": spec })
}

fn queue_object(world: &World, queue: &Queue) -> Value {
    let spec = json!({
        "cohortName": queue.cohort.map(|name| world.full(name)),
        "resourceGroups": resource_groups(world, &queue.quotas, queue.covers_cpu),
        "preemption": {
            "withinClusterQueue": queue.within, "reclaimWithinCohort": queue.reclaim,
            "borrowWithinCohort": { "policy": queue.borrow },
        },
        "queueingStrategy": queue.strategy, "fairSharing": { "weight": queue.weight.to_string() }, "stopPolicy": queue.stop,
        "namespaceSelector": { "matchLabels": (!queue.admits_namespace).then(|| json!({ "team": "other" })) },
    });
    json!({ "kind": "ClusterQueue", "metadata": { "name": world.full(queue.name) }, "spec": spec })
}

fn resource_groups(world: &World, quotas: &[Quota], covers_cpu: bool) -> Value {
    let flavors = quotas.iter().map(|quota| {
        let mut gpus = json!({ "name": GPU, "nominalQuota": quota.nominal });
        json_patch::merge(&mut gpus, &json!({ "borrowingLimit": quota.borrowing, "lendingLimit": quota.lending }));
        let cpus = covers_cpu.then(|| json!({ "name": "cpu", "nominalQuota": CPUS }));
        let resources: Value = [gpus].into_iter().chain(cpus).collect();
        json!({ "name": world.full(world.flavors[quota.flavor].name), "resources": resources })
    });
    let covered = if covers_cpu { json!([GPU, "cpu"]) } else { json!([GPU]) };
    json!([{ "coveredResources": covered, "flavors": flavors.collect::<Value>() }])
}
