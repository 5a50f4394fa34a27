//! Whether the jobs that a manager's LocalQueue dispatches have a queue to go to on a worker. Pure.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use crate::cluster::ObjectId;
use crate::kueue::lifecycle::{MULTIKUEUE_CONTROLLER, WORKER_ANNOTATION};
use crate::kueue::objects::check_names;
use crate::syntax::json::Lookup;

/// What one cluster's objects say about where jobs go.
#[derive(Default)]
pub struct DispatchPaths {
    /// Each LocalQueue's ClusterQueue.
    local_queues: BTreeMap<ObjectId, String>,
    /// Each ClusterQueue's AdmissionChecks.
    cluster_queues: BTreeMap<String, Vec<String>>,
    /// Each MultiKueue AdmissionCheck's MultiKueueConfig.
    checks: BTreeMap<String, String>,
    /// Each MultiKueueConfig's MultiKueueClusters.
    configs: BTreeMap<String, Vec<String>>,
    /// Each MultiKueueCluster's worker.
    workers: BTreeMap<String, String>,
}

impl DispatchPaths {
    pub fn note(&mut self, id: &ObjectId, object: &Json) {
        let (name, spec) = (id.name.clone(), object.at(&["spec"]));
        let texts = |field| spec.items(&[field]).map(|item| item.text(&[]).to_owned());
        match id.kind.as_str() {
            "LocalQueue" => _ = self.local_queues.insert(id.clone(), spec.text(&["clusterQueue"]).to_owned()),
            "ClusterQueue" => _ = self.cluster_queues.insert(name, check_names(spec).map(str::to_owned).collect()),
            "AdmissionCheck" if spec.text(&["controllerName"]) == MULTIKUEUE_CONTROLLER => {
                self.checks.insert(name, spec.text(&["parameters", "name"]).to_owned());
            }
            "MultiKueueConfig" => _ = self.configs.insert(name, texts("clusters").collect()),
            "MultiKueueCluster" => {
                let worker = object.at(&["metadata", "annotations", WORKER_ANNOTATION]).as_str().unwrap_or(&id.name);
                self.workers.insert(name, worker.to_owned());
            }
            _ => {}
        }
    }

    /// A problem for each LocalQueue of this manager that none of its workers can take a job from. `of_worker` gives
    /// `None` for a worker that was not read, which may well have the queue.
    pub fn dead_ends<'a>(&self, of_worker: impl Fn(&str) -> Option<&'a Self>) -> Vec<String> {
        let problem = |(queue, cluster_queue): (&ObjectId, &String)| {
            let workers = self.workers_of(cluster_queue);
            let is_lacking = |worker: &&str| of_worker(worker).is_some_and(|routes| !routes.serves(queue));
            (!workers.is_empty() && workers.iter().all(is_lacking)).then(|| {
                format!(
                    "{queue} dispatches to {}, where no such LocalQueue leads to a ClusterQueue, so its jobs hold \
                     quota and run nowhere",
                    Vec::from_iter(workers).join(", ")
                )
            })
        };
        self.local_queues.iter().filter_map(problem).collect()
    }

    fn workers_of(&self, cluster_queue: &str) -> BTreeSet<&str> {
        let checks = self.cluster_queues.get(cluster_queue).into_iter().flatten();
        let connections = checks.filter_map(|check| self.configs.get(self.checks.get(check)?)).flatten();
        connections.filter_map(|connection| self.workers.get(connection)).map(String::as_str).collect()
    }

    fn serves(&self, local_queue: &ObjectId) -> bool {
        self.local_queues.get(local_queue).is_some_and(|queue| self.cluster_queues.contains_key(queue))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kueue::lifecycle::kind;

    fn routes(objects: &[(&str, &str, Json)]) -> DispatchPaths {
        let mut routes = DispatchPaths::default();
        for (of, name, spec) in objects {
            routes.note(&ObjectId::new(&kind(of), (*of == "LocalQueue").then_some("ml"), name), &json!({"spec": spec}));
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
        let (empty, dangling) = (DispatchPaths::default(), routes(&[local("far", "any")]));
        let whole = routes(&[local("far", "any"), ("ClusterQueue", "any", json!({}))]);
        for (second, expected) in [(Some(&empty), 1), (Some(&dangling), 1), (Some(&whole), 0), (None, 0)] {
            let found = manager.dead_ends(|worker| if worker == "a" { Some(&empty) } else { second });
            assert_eq!(found.len(), expected, "{found:?}");
            assert!(found.iter().all(|problem| problem.starts_with("LocalQueue ml/far dispatches to a, b,")));
        }
    }
}
