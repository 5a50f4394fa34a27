//! What became of the jobs after a change. It does no quota arithmetic: it watches, and lets Kueue try.

use std::collections::{BTreeMap, BTreeSet};

use acceptance::prelude::*;

use super::tally::Extent;
use crate::common::job::{self, Job};
use crate::common::sighting::{Seen, Sighting, finish, settle_while};

/// The jobs that came to harm, by name.
#[derive(Default)]
pub struct Harm {
    /// They ran, and were evicted or suspended.
    pub stopped: BTreeSet<String>,
    /// They waited, were not admitted though all other jobs ended, and were once the change was reverted.
    pub stranded: BTreeSet<String>,
    /// Each with the way in which Kueue lost track of it.
    pub lost: BTreeMap<String, &'static str>,
    /// They were admitted and ran to their end after the change.
    pub finished: BTreeSet<String>,
}

impl Harm {
    /// A job is stranded only by how a run ends.
    pub fn gravest(&self, job: &str, extent: Extent) -> Option<&'static str> {
        let is_stranded = extent != Extent::CutShort && self.stranded.contains(job);
        let harms =
            [("lost", self.lost.contains_key(job)), ("stopped", self.stopped.contains(job)), ("stranded", is_stranded)];
        harms.into_iter().find_map(|(harm, holds)| holds.then_some(harm))
    }
}

/// Takes sightings from before and after a change, and ends the jobs to learn the rest. `revert` undoes the change.
pub fn judge(
    lab: &Lab,
    jobs: &[Job],
    before: &Sighting,
    after: &Sighting,
    revert: impl Fn() -> Result<()>,
) -> Result<Harm> {
    let mut harm = Harm::default();
    let offers = Offers::read(lab)?;
    for job in jobs {
        let (earlier, seen) = (before.of(&job.name), after.of(&job.name));
        if earlier.runs() && seen.was_stopped_since(earlier) {
            harm.stopped.insert(job.name.clone());
        }
        let ways = [
            (seen.clusters().len() > 1, "it runs twice"),
            (seen.workload()["spec"]["active"] == false, "it is deactivated"),
            (earlier.runs() && offers.forget(seen), "its usage is forgotten while its nodes are offered again"),
        ];
        harm.lost.extend(ways.into_iter().find(|(holds, _)| *holds).map(|(_, way)| (job.name.clone(), way)));
    }

    reconcile_dispatched(lab, jobs, after)?;
    // A lost job holds its quota for good, and so would a job that is never ready. Both would hide what can be admitted.
    let mut removed: BTreeSet<_> = jobs.iter().filter(|job| job.is_never_ready).map(|job| job.name.clone()).collect();
    let mut unfinished: Vec<_> = jobs.iter().map(|job| job.name.clone()).collect();
    loop {
        removed.extend(harm.lost.keys().cloned());
        job::remove(lab, |name| removed.contains(name))?;
        unfinished.retain(|name| !removed.contains(name));
        let emptied = let_all_finish(lab)?;
        let (finished, rest) = unfinished.into_iter().partition(|name| emptied.of(name).workload().is("Finished"));
        unfinished = rest;
        harm.finished.extend::<Vec<_>>(finished);
        let lost: Vec<_> =
            unfinished.iter().filter_map(|name| Some((name.clone(), orphaned(emptied.of(name))?))).collect();
        if lost.is_empty() {
            break;
        }
        harm.lost.extend(lost);
    }

    revert()?;
    // A revert may lift another obstacle before it puts a hold back, and so start a job that never could have.
    unfinished.retain(|name| !before.of(name).runs() && !before.of(name).describe().contains("is inactive"));
    if !unfinished.is_empty() {
        let reverted = let_all_finish(lab)?;
        harm.stranded.extend(unfinished.into_iter().filter(|name| reverted.of(name).has_succeeded_pods));
    }
    Ok(harm)
}

/// Ends each job as soon as it starts, until no other starts.
fn let_all_finish(lab: &Lab) -> Result<Sighting> {
    let restless = settle_while(lab, || finish(lab, |_| true))?;
    ensure!(restless.is_empty(), "jobs keep changing in {restless:?}");
    Sighting::take(lab)
}

/// How an unfinished Workload has come apart from its job, once every pod has ended.
fn orphaned(seen: &Seen) -> Option<&'static str> {
    match (seen.has_succeeded_pods, seen.workloads.values().any(|workload| workload.is("Admitted"))) {
        (true, true) => Some("its pods ended, and its Workload holds quota"),
        (false, true) => Some("it is admitted, and never starts"),
        (_, false) => None,
    }
}

/// Kueue drops a check that no longer applies only when it next looks at the Workload. A write brings that forward.
fn reconcile_dispatched(lab: &Lab, jobs: &[Job], sighting: &Sighting) -> Result<()> {
    let workloads = jobs.iter().filter_map(|job| sighting.of(&job.name).workloads.get("manager"));
    workloads.filter(|workload| workload.is("Admitted")).try_for_each(|workload| {
        lab["manager"]
            .patch("Workload", &workload.id(), json!({ "metadata": { "annotations": { "seen": "true" } } }))
            .map(drop)
    })
}

/// By cluster and ClusterQueue, the flavors whose usage the queue's status shows.
struct Offers(BTreeMap<(String, String), Vec<Value>>);

impl Offers {
    fn read(lab: &Lab) -> Result<Self> {
        let mut offers = BTreeMap::new();
        for cluster in lab.clusters() {
            let flavors = cluster.list("ResourceFlavor")?;
            for queue in cluster.list("ClusterQueue")? {
                let is_shown = |flavor: &&Value| {
                    queue.items("/status/flavorsUsage").iter().any(|usage| usage["name"] == flavor.name())
                };
                offers.insert(
                    (cluster.name().to_owned(), queue.name().to_owned()),
                    flavors.iter().filter(is_shown).cloned().collect(),
                );
            }
        }
        Ok(Self(offers))
    }

    /// Whether a running job's queue shows its nodes under another flavor, and its own flavor no more.
    fn forget(&self, seen: &Seen) -> bool {
        seen.pods.iter().any(|(cluster, pod)| {
            let admission =
                seen.workloads.get(cluster).map_or(&Value::Null, |workload| workload.at("/status/admission"));
            let own = admission.text("/podSetAssignments/0/flavors/nvidia.com~1gpu");
            self.0.get(&(cluster.clone(), admission.text("/clusterQueue").to_owned())).is_some_and(|shown| {
                shown.iter().all(|flavor| flavor.name() != own)
                    && shown.iter().any(|flavor| flavor["spec"]["nodeLabels"] == pod["spec"]["nodeSelector"])
            })
        })
    }
}
