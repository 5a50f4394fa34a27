//! `status -o json`. Later releases only add to format 1.

use serde_json::{Value as Json, json};

use super::{Asked, ClusterView, FleetView};
use crate::inspect::terminal;
use crate::role::Role;
use crate::scheduler::amount;
use crate::snapshot::health::problems::Problem;

pub fn render(fleet: &FleetView<'_>) -> String {
    let answered = fleet.clusters.iter().filter_map(|asked| Some((asked.name, asked.answer.ok()?)));
    terminal::json(&json!({
        "format": 1,
        "verdict": fleet.verdict().1,
        "complete": fleet.gaps.is_empty(),
        "problems": fleet.problems.iter().chain(&fleet.gaps).map(Problem::to_string).collect::<Json>(),
        "clusters": fleet.clusters.iter().map(|asked| cluster(fleet, asked)).collect::<Json>(),
        "queues": answered.flat_map(|(name, view)| queues(name, view)).collect::<Json>(),
    }))
}

fn cluster(fleet: &FleetView<'_>, asked: &Asked<'_>) -> Json {
    let view = asked.answer.ok();
    let (health, jobs) = (view.map(|view| &view.health), view.and_then(ClusterView::jobs));
    json!({
        "name": asked.name,
        "role": if asked.role == Role::Manager { "manager" } else { "worker" },
        "reachable": view.is_some(),
        "kubernetes_version": health.and_then(|health| health.kubernetes.as_ref()),
        "kueue_version": health.and_then(|health| Some(&health.kueue.as_ref()?.version)),
        "jobset_version": health.and_then(|health| Some(&health.jobset.as_ref()?.version)),
        "config_hash": health.and_then(|health| health.config_hash.as_ref()),
        "connections": health.map(|health| &health.connections),
        "multikueue_connected": fleet.is_connected(asked.name),
        "drained": jobs.and(view).map(ClusterView::is_drained),
        "rollouts": view.map(|view| &view.rollouts),
        "running": jobs.map(|jobs| jobs.running),
        "waiting": jobs.map(|jobs| jobs.waiting),
    })
}

fn queues(cluster: &str, view: &ClusterView) -> impl Iterator<Item = Json> {
    view.queues.iter().map(move |(name, queue)| {
        let quotas = queue.quotas.iter().map(|(of, quota)| {
            json!({
                "flavor": of.flavor,
                "resource": of.resource,
                "nominal": amount::text(quota.nominal),
                "guaranteed": quota.guaranteed.map(amount::text),
                "maximum": quota.maximum.map(amount::text),
                "used": amount::text(quota.used),
                "borrowed": amount::text(quota.borrowed),
                "idle": amount::text(quota.idle),
            })
        });
        json!({
            "cluster": cluster,
            "name": name,
            "cohort": view.health.setup.queues.get(name).and_then(|queue| queue.share.parent.as_ref()),
            "state": queue.state,
            "running": queue.jobs.running,
            "waiting": queue.jobs.waiting,
            "awaiting_checks": queue.jobs.awaiting_checks,
            "quotas": quotas.collect::<Json>(),
        })
    })
}
