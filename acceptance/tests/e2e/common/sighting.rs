//! What the clusters show of the jobs at one moment.

use std::collections::{BTreeMap, BTreeSet};
use std::thread::sleep;
use std::time::Instant;

use acceptance::prelude::*;

use super::job::name_in;

/// Kueue gathers events for a second at each hop, so a longer silence than this means that it has done all it will.
const SILENCE: Duration = Duration::from_secs(3);
/// Fair sharing can preempt in a circle for ever. A namespace that still changes after this many looks is given up.
const RESTLESS: usize = 45;

/// One job's pods and Workloads.
#[derive(Clone, Default)]
pub struct Seen {
    /// The pods that have not ended, as cluster and pod.
    pub pods: Vec<(String, Value)>,
    pub has_succeeded_pods: bool,
    /// By cluster.
    pub workloads: BTreeMap<String, Value>,
}

impl Seen {
    pub fn runs(&self) -> bool {
        !self.pods.is_empty()
    }

    /// The clusters where it has pods.
    pub fn clusters(&self) -> BTreeSet<&str> {
        self.pods.iter().map(|(cluster, _)| cluster.as_str()).collect()
    }

    /// Its Workload where it was submitted, or null. The manager sorts before the workers.
    pub fn workload(&self) -> &Value {
        self.workloads.values().next().unwrap_or(&Value::Null)
    }

    /// Whether it was evicted or lost a pod between an earlier sighting and this one.
    pub fn was_stopped_since(&self, earlier: &Self) -> bool {
        let is_left = |pod: &Value| self.pods.iter().any(|(_, left)| left.uid() == pod.uid());
        self.evictions() > earlier.evictions() || !earlier.pods.iter().all(|(_, pod)| is_left(pod))
    }

    pub fn evictions(&self) -> u64 {
        self.workload()
            .items("/status/schedulingStats/evictions")
            .iter()
            .filter_map(|each| each["count"].as_u64())
            .sum()
    }

    /// One line, for a failure's message.
    pub fn describe(&self) -> String {
        let workloads = self.workloads.iter().map(|(cluster, workload)| {
            let flavor = workload.text("/status/admission/podSetAssignments/0/flavors/nvidia.com~1gpu");
            let state = ["Finished", "Admitted", "QuotaReserved"].into_iter().find(|state| workload.is(state));
            let state = state.unwrap_or_else(|| workload.condition("QuotaReserved").text("/message"));
            let evicted = workload.condition("Preempted").text("/reason");
            format!("; {cluster}: {}", format!("{state} {flavor} {evicted}").trim())
        });
        format!("pods on {:?}{}", self.clusters(), workloads.collect::<String>())
    }
}

/// Every job, by name.
pub struct Sighting(BTreeMap<String, Seen>);

impl Sighting {
    pub fn take(lab: &Lab) -> Result<Self> {
        let mut jobs = BTreeMap::<String, Seen>::new();
        for cluster in lab.clusters() {
            for workload in cluster.list("Workload")? {
                let seen = jobs.entry(name_in(workload.at("/spec/podSets/0/template")).to_owned()).or_default();
                // Under concurrent admission, the job's own Workload stands for its variants.
                if workload.text("/metadata/ownerReferences/0/kind") != "Workload" {
                    seen.workloads.insert(cluster.name().to_owned(), workload);
                }
            }
            for pod in cluster.list("Pod")?.into_iter().filter(|pod| !name_in(pod).is_empty()) {
                let seen = jobs.entry(name_in(&pod).to_owned()).or_default();
                match pod.text("/status/phase") {
                    "Succeeded" => seen.has_succeeded_pods = true,
                    phase if phase == "Failed" || pod.is_terminating() => {}
                    _ => seen.pods.push((cluster.name().to_owned(), pod)),
                }
            }
        }
        Ok(Self(jobs))
    }

    /// What was seen of a job, which may be nothing.
    pub fn of(&self, job: &str) -> &Seen {
        static NOTHING: Seen = Seen { pods: Vec::new(), has_succeeded_pods: false, workloads: BTreeMap::new() };
        self.0.get(job).unwrap_or(&NOTHING)
    }
}

/// Waits until no job makes progress any more, and returns the namespaces where that never came.
pub fn settle(lab: &Lab) -> Result<BTreeSet<String>> {
    settle_while(lab, || Ok(()))
}

/// The jobs once Kueue has done all it will.
pub fn at_rest(lab: &Lab) -> Result<Sighting> {
    let restless = settle(lab)?;
    ensure!(restless.is_empty(), "the jobs in {restless:?} do not come to rest");
    Sighting::take(lab)
}

/// Those of these jobs that have been evicted or suspended, once Kueue has done all it will.
pub fn stopped_since<'n>(lab: &Lab, earlier: &Sighting, jobs: &[&'n str]) -> Result<Vec<&'n str>> {
    let now = at_rest(lab)?;
    Ok(jobs.iter().copied().filter(|job| now.of(job).was_stopped_since(earlier.of(job))).collect())
}

/// As [`settle`], and calls `react` at first and after each change.
pub fn settle_while(lab: &Lab, mut react: impl FnMut() -> Result<()>) -> Result<BTreeSet<String>> {
    let (mut known, mut changed_at) = (BTreeSet::new(), BTreeMap::new());
    for _ in 0..RESTLESS {
        let polled_at = Instant::now();
        let current = versions(lab)?;
        let reading = polled_at.elapsed();
        changed_at
            .extend(current.symmetric_difference(&known).map(|(namespace, _)| (namespace.clone(), Instant::now())));
        if current != known {
            react()?;
        }
        known = current;
        // On a busy machine the controllers are as slow as these reads.
        let silence = SILENCE + 4 * reading;
        changed_at.retain(|_, at| *at + silence > polled_at);
        if changed_at.is_empty() {
            break;
        }
        sleep(Duration::from_secs(1));
    }
    Ok(changed_at.into_keys().collect())
}

/// By namespace, what changes when a job makes progress. A ClusterQueue counts for the namespace that its name starts
/// with. A Workload's version is left out, since Kueue can rewrite the reason why it waits for ever.
fn versions(lab: &Lab) -> Result<BTreeSet<(String, String)>> {
    let versions = each_at_once(lab.clusters(), |cluster| {
        let mut versions = Vec::new();
        for (kind, field) in [("Pod", "resourceVersion"), ("ClusterQueue", "resourceVersion"), ("Workload", "uid")] {
            for object in cluster.list_metadata(kind)? {
                let namespace = object.id().split(['/', '-']).next().unwrap_or_default().to_owned();
                versions.push((namespace, object["metadata"][field].to_string()));
            }
        }
        Ok(versions)
    })?;
    Ok(versions.into_iter().flatten().collect())
}

/// Lets the running pods of the chosen jobs succeed, on every cluster.
pub fn finish(lab: &Lab, is_chosen: impl Fn(&str) -> bool) -> Result<()> {
    for cluster in lab.clusters() {
        let running: Value =
            serde_json::from_str(&cluster.get_text("/api/v1/pods?fieldSelector=status.phase%3DRunning")?)?;
        for pod in running.items("/items").iter().filter(|pod| !name_in(pod).is_empty() && is_chosen(name_in(pod))) {
            match cluster.patch_status("Pod", &pod.id(), json!({ "phase": "Succeeded" })) {
                Err(error) if Refusal::code_of(&error) != Some(404) => return Err(error),
                _ => {}
            }
        }
    }
    Ok(())
}
