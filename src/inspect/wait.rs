//! `wait`: returns once some clusters have no job left to run.

use std::time::Duration;

use futures::StreamExt;
use serde_json::{Value as Json, json};
use tokio::time::{Instant, timeout};

use super::follow::{Pace, follow};
use super::{Exit, Target, read_each};
use crate::cluster::{Cluster, Error, View};
use crate::kueue::lifecycle;
use crate::scheduler::queues::Load;
use crate::snapshot::reading::{Needs, Reading};
use crate::syntax::json::Lookup;
use crate::syntax::prose::counted;

/// What keeps a cluster from being idle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Activity {
    /// The jobs that hold quota, also those whose admission checks are open and those that are being evicted.
    reserving: u64,
    /// The jobs that wait in a queue that admits. Those in a stopped queue will not start.
    waiting: u64,
    admitting_queues: usize,
    /// The jobs that were submitted to this cluster and hold no quota. They are counted only once it looks idle.
    left_behind: usize,
}

impl Activity {
    fn add(&mut self, queue: &Json) {
        let load = Load::read(queue);
        self.reserving = self.reserving.saturating_add(load.reserving.unwrap_or(0));
        if queue.holds("Active") {
            self.admitting_queues += 1;
            self.waiting = self.waiting.saturating_add(load.pending.unwrap_or(0));
        }
    }

    fn is_idle(self) -> bool {
        self.reserving == 0 && self.waiting == 0
    }
}

/// The queues' statuses are enough to show that a cluster is busy. They stand still while Kueue is down, so only the
/// Workloads show that it is idle.
async fn look(cluster: &Cluster) -> Result<Activity, Error> {
    let query = lifecycle::query("ClusterQueue");
    let (_, queues) = cluster.first_served(&query, View::Fresh).await?.ok_or(Error::NotServed(query.kind))?;
    let mut activity = Activity::default();
    queues.iter().for_each(|queue| activity.add(&queue.json()));
    if activity.is_idle() {
        let needs = Needs { everything: true, ..Needs::default() };
        let workloads = Reading::default().workloads(cluster, &needs).await?;
        activity.reserving = workloads.iter().filter(|workload| workload.reservation.is_some()).count() as u64;
        activity.left_behind = workloads.iter().filter(|it| it.reservation.is_none() && !it.is_copy).count();
    }
    Ok(activity)
}

/// What was last seen of each cluster, by name.
pub struct Waited(Vec<(String, Result<Activity, Error>)>);

/// Waits until every cluster is idle, the time is up, or waiting cannot help. Each cluster is read at least once.
/// `tell` gets a sentence whenever a cluster's state changes while the wait goes on.
pub async fn until_idle(targets: &[Target], pace: Pace, limit: Option<Duration>, tell: impl Fn(&str)) -> Waited {
    let started = Instant::now();
    let first = read_each(targets, |target| look(&target.cluster)).await;
    let mut waited = Waited(targets.iter().map(|target| target.cluster.name().to_owned()).zip(first).collect());
    // Later on, a refused login may be a token that is being renewed.
    if waited.errors().any(|(_, error)| matches!(error, Error::Credentials(_) | Error::Plugin(_))) {
        return waited;
    }
    let time_left = || limit.map_or(Duration::MAX, |limit| limit.saturating_sub(started.elapsed()));
    let (mut looks, mut told) = (follow(targets, pace, &look), vec![String::new(); targets.len()]);
    while !waited.is_settled() && !time_left().is_zero() {
        for (sentence, last) in waited.sentences().zip(&mut told).filter(|(sentence, last)| sentence != *last) {
            tell(&sentence);
            *last = sentence;
        }
        let Ok(Some((position, seen))) = timeout(time_left(), looks.next()).await else { break };
        waited.0[position].1 = seen;
    }
    waited
}

impl Waited {
    /// A cluster that is down may come back, but a missing permission or a missing Kueue will stay so.
    fn is_settled(&self) -> bool {
        let is_hopeless = |error: &Error| error.is_forbidden() || matches!(error, Error::NotServed(_));
        self.exit() == Exit::Yes || self.errors().any(|(_, error)| is_hopeless(error))
    }

    /// Each with its cluster's name.
    pub fn errors(&self) -> impl Iterator<Item = (&str, &Error)> {
        self.0.iter().filter_map(|(name, seen)| Some((name.as_str(), seen.as_ref().err()?)))
    }

    pub fn exit(&self) -> Exit {
        if self.0.iter().any(|(_, seen)| seen.is_err()) {
            Exit::Unknown
        } else if self.0.iter().flat_map(|(_, seen)| seen).all(|activity| activity.is_idle()) {
            Exit::Yes
        } else {
            Exit::No
        }
    }

    /// One for each cluster.
    pub fn sentences(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(name, seen)| match seen {
            Err(error) => format!("{name} cannot be read: {error}"),
            Ok(Activity { reserving: 0, waiting: 0, admitting_queues: queues, left_behind: jobs }) => {
                let queues = (*queues > 0).then(|| format!("{} that can still admit a job", counted(*queues, "queue")));
                let jobs = (*jobs > 0).then(|| format!("{} of its own that cannot start", counted(*jobs, "job")));
                match Vec::from_iter(queues.into_iter().chain(jobs)).join(" and ") {
                    rest if rest.is_empty() => format!("{name} is idle."),
                    rest => format!("{name} is idle, but has {rest}."),
                }
            }
            Ok(Activity { reserving, waiting, .. }) => {
                let jobs = |count: u64| counted(usize::try_from(count).unwrap_or(usize::MAX), "job");
                let holding = (*reserving > 0).then(|| format!("{} holding quota", jobs(*reserving)));
                let waiting = (*waiting > 0).then(|| format!("{} waiting in queues that still admit", jobs(*waiting)));
                format!(
                    "{name} is not idle: it has {}.",
                    Vec::from_iter(holding.into_iter().chain(waiting)).join(" and ")
                )
            }
        })
    }

    pub fn json(&self) -> Json {
        let clusters = self.0.iter().map(|(name, seen)| {
            let activity = seen.as_ref().ok();
            json!({
                "name": name,
                "idle": activity.map(|activity| activity.is_idle()),
                "reserving": activity.map(|activity| activity.reserving),
                "waiting": activity.map(|activity| activity.waiting),
                "admitting_queues": activity.map(|activity| activity.admitting_queues),
                "error": seen.as_ref().err().map(Error::to_string),
            })
        });
        json!({"format": 1, "idle": self.exit() == Exit::Yes, "clusters": clusters.collect::<Json>()})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seen(active: &str, reserving: u64, pending: u64) -> Result<Activity, Error> {
        let conditions = json!([{"type": "Active", "status": active}]);
        let mut activity = Activity::default();
        activity.add(&json!({
            "status": {"conditions": conditions, "reservingWorkloads": reserving, "pendingWorkloads": pending},
        }));
        Ok(activity)
    }

    #[test]
    fn a_cluster_is_idle_when_no_job_holds_quota_or_is_about_to() {
        let forbidden = Error::Forbidden { verb: "list", kind: "Workload".to_owned(), message: String::new() };
        for (seen, exit, is_settled, words) in [
            (seen("False", 0, 3), Exit::Yes, true, "eu is idle."),
            (seen("True", 0, 0), Exit::Yes, true, "eu is idle, but has 1 queue that"),
            (seen("False", 2, 3), Exit::No, false, "eu is not idle: it has 2 jobs holding quota."),
            (seen("True", 0, 1), Exit::No, false, "eu is not idle: it has 1 job waiting in"),
            (Err(Error::Timeout(Duration::from_secs(1))), Exit::Unknown, false, "eu cannot be read: no answer"),
            (Err(forbidden), Exit::Unknown, true, "eu cannot be read: not permitted to list Workload"),
        ] {
            let waited = Waited(vec![("eu".to_owned(), seen), ("us".to_owned(), Ok(Activity::default()))]);
            assert_eq!((waited.exit(), waited.is_settled()), (exit, is_settled), "{words}");
            assert!(waited.sentences().next().unwrap().starts_with(words), "{words}");
        }
    }
}
