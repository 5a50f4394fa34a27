//! Finds a running job that was stopped for a cause which neither ordinary scheduling nor the plan explains.

use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;
use futures::channel::mpsc;
use serde::de::IgnoredAny;

use crate::cluster::{Cluster, Error, ObjectId, Query, Recency};
use crate::kueue::api::workload::{QUEUE_FIELD, WorkloadObject};
use crate::kueue::lifecycle;

/// Reasons for an eviction that come from scheduling, from hardware, or from somebody's own act.
const ORDINARY: [&str; 9] = [
    "Preempted",
    "FlavorMigration",
    "WorkloadSliceReplaced",
    "NodeFailures",
    "ClusterQueueStopped",
    "LocalQueueStopped",
    "EvictedOnManagerCluster",
    "Deactivated",
    "DeactivatedDueToMaximumExecutionTimeExceeded",
];

/// A Workload's namespace and name.
type Name = (String, String);

type WorkloadState = WorkloadObject<IgnoredAny>;

/// The Workloads that ran before a change.
#[derive(Default)]
pub struct RunningJobs {
    workloads: BTreeMap<Name, WorkloadState>,
    resource_version: String,
}

fn name_of(workload: &WorkloadState) -> Name {
    (workload.metadata.namespace.clone(), workload.metadata.name.clone())
}

fn runs(workload: &WorkloadState) -> bool {
    let holds = |kind| workload.status.since(kind).is_some();
    holds("Admitted") && !holds("Evicted") && !holds("Finished")
}

/// What has befallen a Workload that ran, if nothing ordinary explains it.
fn harm(ran: &WorkloadState, now: &WorkloadState) -> Option<String> {
    let reason_for = |kind| now.status.condition(kind, "True").map(|condition| condition.reason.as_str());
    // A manager makes its copy again after any eviction.
    let is_replaced = now.metadata.uid != ran.metadata.uid;
    if (is_replaced && ran.metadata.labels.origin.is_none()) || reason_for("Finished") == Some("OutOfSync") {
        return Some("its job was stopped, since Kueue no longer took it to match".to_owned());
    }
    let is_ordinary = |reason: &str| match reason {
        // Its pods were not coming up before the change either.
        "PodsReadyTimeout" => ran.status.condition("PodsReady", "False").is_some(),
        // This is how a manager learns of a preemption on a worker.
        "AdmissionCheck" => ran.status.cluster_name.is_some(),
        _ => ORDINARY.contains(&reason),
    };
    let known = &ran.status.scheduling_stats.evictions;
    let counted = now.status.scheduling_stats.evictions.iter().filter(|one| !known.contains(one));
    let counted = counted.map(|one| match (one.reason.as_str(), one.underlying_cause.as_str()) {
        ("Deactivated", cause) if !cause.is_empty() => format!("DeactivatedDueTo{cause}"),
        (reason, _) => reason.to_owned(),
    });
    let mut reasons = reason_for("Evicted").map(str::to_owned).into_iter().chain(counted);
    let reason = reasons.find(|reason| !is_replaced && !is_ordinary(reason))?;
    Some(format!("its running job was evicted, for the reason {reason}"))
}

impl RunningJobs {
    pub async fn read(cluster: &Cluster) -> Result<Self, Error> {
        let mut jobs = Self::default();
        match cluster.census(&lifecycle::kind("Workload")).await {
            Ok(census) => jobs.resource_version = census.resource_version,
            Err(Error::NotServed(_)) => {}
            Err(error) => return Err(error),
        }
        let note =
            |workload: WorkloadState| jobs.workloads.extend(runs(&workload).then(|| (name_of(&workload), workload)));
        cluster.select_at_least(&all(), Some(&format!("{QUEUE_FIELD}!=")), &mut Recency::Latest, note).await?;
        Ok(jobs)
    }

    fn judge(&self, now: &WorkloadState, foreseen: &BTreeSet<Name>) -> Option<(ObjectId, String)> {
        let name = name_of(now);
        let harm = if foreseen.contains(&name) { None } else { harm(self.workloads.get(&name)?, now) }?;
        Some((ObjectId::new(&lifecycle::kind("Workload"), Some(&name.0), &name.1), harm))
    }

    /// Waits for one. A manager deletes its evicted copy from a worker within a second, so only a watch sees that.
    pub async fn next_eviction(&self, cluster: &Cluster, foreseen: &BTreeSet<Name>) -> (ObjectId, String) {
        if self.workloads.is_empty() {
            return std::future::pending().await;
        }
        let ((sender, mut found), kind) = (mpsc::unbounded(), lifecycle::kind("Workload"));
        let visit =
            |now: WorkloadState| self.judge(&now, foreseen).into_iter().for_each(|one| _ = sender.unbounded_send(one));
        tokio::select! {
            never = cluster.follow(&kind, &self.resource_version, visit) => match never {},
            Some(eviction) = found.next() => eviction,
        }
    }

    /// Lists the Workloads, to find one that the watch has missed.
    pub async fn any_eviction(
        &self,
        cluster: &Cluster,
        foreseen: &BTreeSet<Name>,
    ) -> Result<Option<(ObjectId, String)>, Error> {
        let mut first = None;
        if !self.workloads.is_empty() {
            let look = |now: WorkloadState| first = first.take().or(self.judge(&now, foreseen));
            cluster.select_at_least(&all(), None, &mut Recency::Latest, look).await?;
        }
        Ok(first)
    }
}

fn all() -> Query {
    lifecycle::query("Workload")
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::{Value as Json, json};

    use super::*;

    #[test]
    fn only_an_eviction_that_nothing_explains_counts() {
        let condition = |kind, status, reason| json!({"status": {"conditions": [{"type": kind, "status": status, "reason": reason}]}});
        let evicted = |reason| condition("Evicted", "True", reason);
        let counted = |reason, cause, count| json!({"status": {"schedulingStats": {"evictions": [{"reason": reason, "underlyingCause": cause, "count": count}]}}});
        let (plain, other) = (json!({}), json!({"metadata": {"uid": "other"}}));
        let copy = json!({"metadata": {"labels": {"kueue.x-k8s.io/multikueue-origin": "m"}}});
        let cases: [(&Json, Json, bool); 15] = [
            (&plain, json!({}), false),
            (&plain, evicted("Preempted"), false),
            (&plain, evicted("PodsReadyTimeout"), true),
            (&condition("PodsReady", "False", ""), evicted("PodsReadyTimeout"), false),
            (&plain, evicted("AdmissionCheck"), true),
            (&json!({"status": {"clusterName": "a"}}), evicted("AdmissionCheck"), false),
            (&plain, evicted("OfALaterRelease"), true),
            (&counted("PodsReadyTimeout", "", 1), counted("PodsReadyTimeout", "", 1), false),
            (&counted("PodsReadyTimeout", "", 1), counted("PodsReadyTimeout", "", 2), true),
            (&plain, counted("Deactivated", "", 1), false),
            (&plain, counted("Deactivated", "AdmissionCheck", 1), true),
            (&plain, condition("Finished", "True", "Succeeded"), false),
            (&plain, condition("Finished", "True", "OutOfSync"), true),
            (&plain, other.clone(), true),
            (&copy, other, false),
        ];
        for (before, now, counts) in cases {
            let read = |json: &Json| WorkloadState::deserialize(json).unwrap();
            let jobs = RunningJobs { workloads: [(Name::default(), read(before))].into(), ..RunningJobs::default() };
            assert_eq!(jobs.judge(&read(&now), &BTreeSet::new()).is_some(), counts, "{before} to {now}");
            assert_eq!(jobs.judge(&read(&now), &[Name::default()].into()), None, "the plan named it");
        }
    }
}
