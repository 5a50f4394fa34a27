//! One job at work on one cluster: its deadline, its ways of waiting, and its ways of failing.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::Job;
use crate::cluster::rollout::Progress;
use crate::cluster::{Cluster, Error, ObjectId, Query};
use crate::diagnostic::{Diagnostic, Diagnostics};

/// How long a missing CRD or namespace is waited for once no other resource is at work.
const STILL_COMING: Duration = Duration::from_secs(8);

#[derive(Clone, Debug)]
pub struct Failure {
    /// The object and the cause. Its first line goes into `applied`.
    pub what: String,
    pub advice: String,
}

impl Failure {
    /// All of a stage's failures as one.
    pub fn gather<T>(results: Vec<Result<T, Self>>) -> Result<Vec<T>, Self> {
        let (mut values, mut failures) = (Vec::new(), Vec::new());
        results.into_iter().for_each(|result| result.map_or_else(|one| failures.push(one), |one| values.push(one)));
        let Some(advice) = failures.first().map(|first| first.advice.clone()) else { return Ok(values) };
        let mut lines: Vec<_> = failures.iter().take(5).map(|failure| failure.what.clone()).collect();
        lines.extend((failures.len() > lines.len()).then(|| format!("And {} more.", failures.len() - lines.len())));
        Err(Self { what: lines.join("\n\n"), advice })
    }
}

pub struct Visit<'a> {
    pub job: &'a Job<'a>,
    pub cluster: &'a Cluster,
    started: Instant,
    warnings: Mutex<Diagnostics>,
}

impl<'a> Visit<'a> {
    pub fn new(job: &'a Job<'a>, cluster: &'a Cluster) -> Self {
        Self { job, cluster, started: Instant::now(), warnings: Mutex::default() }
    }

    pub fn log(&self, step: &str) {
        tracing::info!(cluster = self.cluster.name(), "{}: {step}", self.cluster.name());
    }

    pub fn warn(&self, summary: &str, detail: String) {
        if let Ok(mut warnings) = self.warnings.lock() {
            warnings.push(Diagnostic::warning(summary, format!("On cluster {:?}, {detail}", self.cluster.name())));
        }
    }

    pub fn into_warnings(self) -> Diagnostics {
        self.warnings.into_inner().unwrap_or_default()
    }

    fn is_out_of_time(&self) -> bool {
        self.started.elapsed() >= self.job.timeout
    }

    /// Whether nothing has been written for `period`, by any resource, and this visit has lasted as long.
    pub fn has_been_quiet(&self, period: Duration) -> bool {
        self.started.elapsed() >= period && self.job.clusters.activity.has_been_quiet(period)
    }

    pub fn failure(&self, id: &ObjectId, cause: impl std::fmt::Display, advice: &str) -> Failure {
        let origin = self.job.wanted_on(self.cluster.name()).origins.get(id);
        let origin = origin.map(|origin| format!(" ({origin})")).unwrap_or_default();
        Failure { what: format!("{id}{origin}: {cause}"), advice: advice.to_owned() }
    }

    pub fn failed(&self, id: &ObjectId, error: Error) -> Failure {
        let advice = match &error {
            Error::Forbidden { .. } => "Grant the provider's user that permission, and apply again.",
            Error::NotServed(_) => {
                "Install what serves that kind first, and name it in `depends_on`. Kueue serves v1beta2 from 0.15 on."
            }
            error if error.is_unreachable() => {
                "Apply again when the cluster answers, or set `paused = true` on it to go on without it."
            }
            error if error.is_webhook_down() => {
                "The webhook did not answer in time. Check that its pod is ready and that the API server can reach it."
            }
            error if error.is_not_found() => "Create the namespace first, and name what creates it in `depends_on`.",
            error if error.is_immutable() => "That field cannot change. Give the object a new name along with it.",
            _ => "Mend the cause and apply again; only what is left will be done.",
        };
        self.failure(id, error, advice)
    }

    /// Repeats a request while it fails for want of a webhook, a CRD or a namespace that may still be coming.
    pub async fn patiently<T, F>(&self, request: impl Fn() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let mut pause = Duration::from_millis(25);
        loop {
            match request().await {
                Err(error) if self.is_out_of_time() => return Err(error),
                Err(error)
                    if error.is_webhook_down() || (error.is_not_found() && !self.has_been_quiet(STILL_COMING)) =>
                {
                    tracing::debug!(cluster = self.cluster.name(), %error, "waiting");
                }
                result => return result,
            }
            // There is nothing to watch for a webhook.
            tokio::time::sleep(pause).await;
            pause = (pause * 3 / 2).min(Duration::from_secs(1));
        }
    }

    /// Looks again whenever one of `watched` changes, until `look` is done, fails plainly, or time is up.
    pub async fn until<F>(
        &self,
        id: &ObjectId,
        watched: Vec<Query>,
        advice: &str,
        look: impl Fn() -> F,
    ) -> Result<(), Failure>
    where
        F: Future<Output = Result<Progress, Error>>,
    {
        let mut changes = self.cluster.changes(watched);
        let mut last_reason = String::new();
        loop {
            match self.patiently(&look).await.map_err(|error| self.failed(id, error))? {
                Progress::Done => return Ok(()),
                Progress::Failed(obstacle) => {
                    return Err(self.failure(id, obstacle.explain(self.cluster).await, advice));
                }
                Progress::Waiting(obstacle) if self.is_out_of_time() => {
                    let cause =
                        format!("not ready after {:?}: {}", self.job.timeout, obstacle.explain(self.cluster).await);
                    return Err(self.failure(id, cause, &format!("{advice} If it is only slow, raise `timeouts`.")));
                }
                Progress::Waiting(obstacle) if obstacle.reason != last_reason => {
                    self.log(&format!("waiting for {id}: {}", obstacle.reason));
                    last_reason = obstacle.reason;
                }
                Progress::Waiting(_) => {}
            }
            changes.next().await;
        }
    }
}
