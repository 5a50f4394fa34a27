//! What an apply did to each cluster, as data.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::cluster::Error;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::reconcile::ownership::owners::Owners;
use crate::reconcile::rollback::Rollback;
use crate::reconcile::{Failure, advice_on};

#[derive(Clone, Debug)]
pub enum Outcome {
    Done,
    /// Done, except for removing what the manager uses until it has had the change too.
    AwaitsManager,
    /// Done, except for the connections to workers that have not had the change.
    AwaitsWorkers,
    /// The cluster could not be read, so nothing was written.
    Unreachable(Error),
    /// The run was stopped during this cluster's turn, so it may hold part of the change.
    Interrupted,
    Failed {
        failure: Failure,
        rollback: Rollback,
    },
}

impl From<Failure> for Outcome {
    fn from(failure: Failure) -> Self {
        Self::Failed { failure, rollback: Rollback::NotTried }
    }
}

/// It is filled in as the apply goes, so that it is true at whatever moment the apply is interrupted.
#[derive(Default)]
pub struct FleetOutcome {
    /// A cluster that is absent here was not touched.
    pub outcomes: BTreeMap<String, Outcome>,
    pub diagnostics: Diagnostics,
    /// What the first comparison showed of each cluster's owners.
    pub owners: BTreeMap<String, Arc<Owners>>,
}

impl Outcome {
    /// The error to show if the change failed on this cluster.
    pub fn error(&self, cluster: &str) -> Option<Diagnostic> {
        let Self::Failed { failure, rollback } = self else { return None };
        let detail = format!("On cluster {cluster:?}, {failure}\n\n{rollback}\n\n{}", failure.advice());
        Some(Diagnostic::error(format!("Apply failed on cluster {cluster:?}"), detail))
    }
}

/// The title of a diagnostic about a cluster that could not be read.
pub fn unread_summary(cluster: &str, error: &Error) -> String {
    let state = match error {
        _ if error.is_outage() => "is unreachable",
        _ if error.is_forbidden() => "does not permit the provider's user to read it",
        _ => "could not be read",
    };
    format!("Cluster {cluster:?} {state}")
}

/// What to do about a cluster that could not be read.
pub fn unread_advice(error: &Error, is_destroy: bool) -> &'static str {
    match is_destroy {
        true if error.is_outage() => {
            "Destroy again when it answers, or remove it from `clusters` to forget it; `paused` keeps it in state."
        }
        _ => advice_on(error),
    }
}
