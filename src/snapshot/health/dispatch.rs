//! Whether the jobs that a manager's LocalQueue dispatches have a queue to go to on a worker. Pure.

use std::collections::BTreeSet;

use crate::scheduler::setup::Setup;

/// A problem for each LocalQueue of a manager that none of its workers can take a job from. `of_worker` gives `None`
/// for a worker that was not read, which may well have the queue.
pub fn dead_ends<'a>(manager: &Setup, of_worker: impl Fn(&str) -> Option<&'a Setup>) -> Vec<String> {
    let problems = manager.local_queues.iter().filter_map(|(id @ (namespace, name), local)| {
        let checks = manager.queues.get(&local.cluster_queue)?.checks.keys();
        let connections = checks.filter_map(|check| manager.connections_of(check)).flatten();
        let workers: BTreeSet<_> = connections.filter_map(|one| Some(&*manager.connections.get(one)?.worker)).collect();
        let serves = |on: &Setup| on.local_queues.get(id).is_some_and(|it| on.queues.contains_key(&it.cluster_queue));
        let is_lacking = |worker: &&str| of_worker(worker).is_some_and(|worker| !serves(worker));
        (!workers.is_empty() && workers.iter().all(is_lacking)).then(|| {
            format!(
                "LocalQueue {namespace}/{name} dispatches to {}, where no such LocalQueue leads to a ClusterQueue, so \
                 its jobs hold quota and run nowhere",
                Vec::from_iter(workers).join(", ")
            )
        })
    });
    problems.collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::cluster::ObjectId;
    use crate::kueue::lifecycle::{MULTIKUEUE_CONTROLLER, kind};
    use crate::scheduler::setup::Edit;

    fn routes(objects: &[(&str, &str, Json)]) -> Setup {
        let mut routes = Setup::default();
        for (of, name, spec) in objects {
            let id = ObjectId::new(&kind(of), (*of == "LocalQueue").then_some("ml"), name);
            routes.set(&Edit::of(&id, Some(&json!({"metadata": {"name": name}, "spec": spec}))).unwrap());
        }
        routes
    }

    #[test]
    fn a_local_queue_is_a_dead_end_only_if_every_worker_is_seen_to_lack_it() {
        let local = |name, queue| ("LocalQueue", name, json!({"clusterQueue": queue}));
        let manager = routes(&[
            local("far", "far"),
            local("near", "near"),
            ("ClusterQueue", "far", json!({"admissionChecksStrategy": {"admissionChecks": [{"name": "all"}]}})),
            ("ClusterQueue", "near", json!({})),
            ("AdmissionCheck", "all", json!({"controllerName": MULTIKUEUE_CONTROLLER, "parameters": {"name": "both"}})),
            ("MultiKueueConfig", "both", json!({"clusters": ["a", "b"]})),
            ("MultiKueueCluster", "a", json!({})),
            ("MultiKueueCluster", "b", json!({})),
        ]);
        let (empty, dangling) = (Setup::default(), routes(&[local("far", "any")]));
        let whole = routes(&[local("far", "any"), ("ClusterQueue", "any", json!({}))]);
        for (second, expected) in [(Some(&empty), 1), (Some(&dangling), 1), (Some(&whole), 0), (None, 0)] {
            let found = dead_ends(&manager, |worker| if worker == "a" { Some(&empty) } else { second });
            assert_eq!(found.len(), expected, "{found:?}");
            assert!(found.iter().all(|problem| problem.starts_with("LocalQueue ml/far dispatches to a, b,")));
        }
    }
}
