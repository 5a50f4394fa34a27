//! One resource at work on one cluster: who it is, how long it may take, and what it has warned of.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::ownership::journal::Journal;
use super::relayed::RelayedWarnings;
use super::{Alike, Failure, Options, Owner, Reason};
use crate::cluster::{Cluster, Error, ObjectId, View};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::run::{Call, Waiter};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// A refresh or a plan. It only reads, and all resources share one answer to each list.
    Plan,
    /// An apply or a destroy, which must see the cluster as it is now.
    Apply,
}

impl Phase {
    pub fn view(self) -> View {
        match self {
            Self::Plan => View::Shared,
            Self::Apply => View::Fresh,
        }
    }
}

pub struct ClusterReconciler<'a> {
    pub cluster: &'a Cluster,
    pub phase: Phase,
    /// Whether an apply's comparison may go by the run's shared lists. Nothing may then be written by its result.
    pub may_share_lists: bool,
    /// Whether every resource of the state is leaving the cluster.
    pub is_retiring: bool,
    pub owner: &'a Owner,
    pub journal: &'a Journal,
    pub alike: &'a Alike,
    pub relayed: &'a RelayedWarnings,
    pub options: &'a Options,
    /// Where the user wrote each object, for messages.
    pub origins: &'a BTreeMap<ObjectId, String>,
    pub call: &'a Call<'a>,
    pub timeout: Duration,
    /// When the timeout began to run.
    pub started: Instant,
    pub warnings: Mutex<Diagnostics>,
}

impl ClusterReconciler<'_> {
    /// The same with the whole timeout before it, as a rollback needs.
    pub fn with_new_deadline(&self) -> Self {
        Self { started: Instant::now(), warnings: Mutex::default(), ..*self }
    }

    /// Runs `work` so that its requests wait out an outage until the timeout.
    pub fn waiting_out_outages<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        self.cluster.waiting_out_outages(self.started, self.timeout, work)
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

    pub fn is_out_of_time(&self) -> bool {
        self.started.elapsed() >= self.timeout
    }

    /// Whether no other resource has got on for as long as `patience`. An outage may have held one up, so the time
    /// starts again after one.
    pub fn waits_in_vain(&self, waiter: &Waiter<'_>, patience: Duration) -> bool {
        self.cluster.has_answered_for(patience) && waiter.is_in_vain(patience)
    }

    pub fn failure(&self, id: &ObjectId, reason: Reason) -> Failure {
        Failure::new(Some(id), self.origins.get(id), reason)
    }

    /// The failure of a request about this object.
    pub fn failed(&self, id: &ObjectId, error: Error) -> Failure {
        self.failure(id, Reason::Api(error))
    }
}
