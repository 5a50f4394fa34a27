//! The waiting jobs to which a RuntimeClass adds an overhead that the model has not seen. The model knows an overhead
//! only from Kueue's record of what a job asks for, or from a pod that exists.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use crate::cluster::{Cluster, Detail, Kind, Query, View};
use crate::fleet::Clusters;
use crate::impact::site::{Site, Sites};
use crate::scheduler::workload::Workload;
use crate::syntax::json::Lookup;

pub const CAUSE: &str = "A RuntimeClass may add an overhead to these jobs' pods, which Kueue has not counted yet as it will \
                         after this change.";

/// By cluster, the overhead of each RuntimeClass that has one. A cluster is left out if they cannot be read.
type Overheads = BTreeMap<String, BTreeMap<String, Json>>;

/// A waiting job that names a RuntimeClass, on a cluster that may admit it.
struct Candidate<'s> {
    /// Where its Workload was read.
    home: &'s str,
    cluster: &'s str,
    workload: &'s Workload,
    class: &'s str,
    /// Whether Kueue's record on `home` counts resources as they will be counted on `cluster`.
    is_recorded: bool,
}

/// Each job with the cluster of its Workload. Nothing is read unless some job calls for it.
pub async fn unseen<'s>(clusters: &Clusters, sites: &'s Sites) -> Vec<(&'s str, &'s Workload)> {
    let (candidates, mut overheads) = (candidates(sites), Overheads::new());
    let concerned: BTreeSet<_> = candidates.iter().flat_map(|one| [one.home, one.cluster]).collect();
    for name in concerned {
        let Some(cluster) = clusters.get(name) else { continue };
        overheads.extend(read(cluster).await.map(|found| (name.to_owned(), found)));
    }
    candidates.into_iter().filter(|one| one.is_in_doubt(&overheads)).map(|one| (one.home, one.workload)).collect()
}

fn candidates(sites: &Sites) -> Vec<Candidate<'_>> {
    let counts_alike = |site: &Site| {
        site.settings().is_none_or(|(last, next)| last.counting == next.counting)
            && site.before.limit_ranges == site.after.limit_ranges
    };
    let mut found = Vec::new();
    for (home, site) in &sites.by_cluster {
        for workload in site.workloads.iter().map(|one| &**one).filter(|one| !one.is_running()) {
            let Some((class, pod_set)) = workload.pod_sets.iter().find_map(|it| Some((it.awaited_overhead()?, it)))
            else {
                continue;
            };
            let is_dispatched = sites.is_manager(home) && site.before.dispatches(workload);
            for (cluster, there) in sites.by_cluster.iter().filter(|(name, _)| *name == home || is_dispatched) {
                let is_recorded = pod_set.recorded.is_some() && counts_alike(there);
                if cluster != home || !(is_recorded || workload.reservation.is_some()) {
                    found.push(Candidate { home, cluster, workload, class, is_recorded });
                }
            }
        }
    }
    found
}

impl Candidate<'_> {
    fn is_in_doubt(&self, overheads: &Overheads) -> bool {
        let Some(there) = overheads.get(self.cluster) else { return true };
        let recorded = overheads.get(self.home).and_then(|all| all.get(self.class));
        there.get(self.class).is_some_and(|overhead| !self.is_recorded || recorded != Some(overhead))
    }
}

async fn read(cluster: &Cluster) -> Option<BTreeMap<String, Json>> {
    let query = Query::new(Kind::new("node.k8s.io/v1", "RuntimeClass"), Detail::Full);
    let classes = cluster.list_any_version(&query, View::Shared).await.ok()?;
    let all = classes.iter().map(|live| (live.id.name.clone(), live.json().at(&["overhead", "podFixed"]).clone()));
    Some(all.filter(|(_, overhead)| overhead.entries(&[]).next().is_some()).collect())
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;
    use crate::scheduler::settings::KueueSettings;
    use crate::scheduler::setup::Setup;
    use crate::snapshot::recorder::Recorder;

    #[test]
    fn an_overhead_is_in_doubt_only_where_no_record_shows_it() {
        let (kata, cpu) = (json!({"runtimeClassName": "kata"}), json!({"cpu": 1}));
        let recorded = json!({"resourceRequests": [{"name": "main", "resources": cpu}]});
        let excluding = json!({"resources": {"excludeResourcePrefixes": ["cpu"]}});
        for (pod, status, earlier, can_read, expected) in [
            (&kata, &json!({}), &json!({}), true, true),
            (&kata, &recorded, &json!({}), true, false),
            (&kata, &recorded, &excluding, true, true),
            (&json!({"runtimeClassName": "kata", "overhead": cpu}), &json!({}), &json!({}), true, false),
            (&json!({"runtimeClassName": "nvidia"}), &json!({}), &json!({}), true, false),
            (&json!({"runtimeClassName": "nvidia"}), &json!({}), &json!({}), false, true),
            (&json!({}), &json!({}), &json!({}), false, false),
        ] {
            let json = json!({"spec": {"podSets": [{"name": "main", "template": {"spec": pod}}]}, "status": status});
            let workloads = vec![Recorder::default().record(Deserialize::deserialize(&json).unwrap()).unwrap().into()];
            let [before, after] = [earlier, &json!({})].map(|configuration| {
                let kueue = Some(KueueSettings::read(None, "kueue-system", configuration).into());
                Setup { kueue, ..Setup::default() }.into()
            });
            let by_cluster = [("a".to_owned(), Site { before, after, workloads, ..Site::default() })].into();
            let sites = Sites { by_cluster, ..Sites::default() };
            let read = can_read.then(|| ("a".to_owned(), [("kata".to_owned(), cpu.clone())].into()));
            let overheads = Overheads::from_iter(read);
            assert_eq!(candidates(&sites).iter().any(|one| one.is_in_doubt(&overheads)), expected, "{json}");
        }
    }
}
