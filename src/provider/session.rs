//! What all resources share in one run of the provider.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use async_trait::async_trait;
use tokio::sync::OnceCell;

use super::plan::design::DesignTurns;
use super::plan_note::PlanNotes;
use super::record::Private;
use super::retirement::Retirements;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fleet::{Guard, Outcome, Proposal};
use crate::impact::Assessor;
use crate::reconcile::IgnoreRule;
use crate::report::Reporter;
use crate::resources::Context;
use crate::run::Call;

/// A configured provider whose fleet is known, though some connections may not be.
pub struct Session {
    pub context: Context,
    pub assessor: Assessor,
    reporter: Option<Arc<Reporter>>,
    pub ignore_drift: Arc<[IgnoreRule]>,
    /// Whether a refresh has contacted the clusters, which makes looking for duplicates free.
    pub refreshed: AtomicBool,
    /// What every plan says of the clusters that have `drain`.
    pub drained: OnceCell<Diagnostics>,
    pub design_turns: DesignTurns,
    pub retirements: Retirements,
    pub notes: Arc<PlanNotes>,
    duplicates: OnceCell<Diagnostics>,
}

/// The session, as one of Terraform's calls uses it.
#[derive(Clone, Copy)]
pub struct InCall<'a> {
    pub session: &'a Session,
    pub call: &'a Call<'a>,
}

impl Deref for InCall<'_> {
    type Target = Session;

    fn deref(&self) -> &Session {
        self.session
    }
}

impl Session {
    pub fn new(
        context: Context,
        assessor: Assessor,
        reporter: Option<Arc<Reporter>>,
        notes: Arc<PlanNotes>,
        ignore_drift: Arc<[IgnoreRule]>,
    ) -> Self {
        let (refreshed, drained, design_turns, retirements, duplicates) = Default::default();
        Self {
            context,
            assessor,
            reporter,
            ignore_drift,
            refreshed,
            drained,
            design_turns,
            retirements,
            notes,
            duplicates,
        }
    }

    /// Whether this run has already passed the instance's objects to its replacement.
    pub fn is_replaced(&self, private: &Private) -> bool {
        self.context.run.announced().replaced.contains_key(&private.instance)
    }

    /// Tells the report why it may lack something. With no cluster, that concerns all of them.
    pub fn note_unknown(&self, cluster: Option<&str>, reason: String) {
        self.reporter.iter().for_each(|reporter| reporter.note_unknown(cluster, reason.clone()));
    }

    /// Tells the report what became of a change that its resource's own apply had put off.
    pub fn note_late_outcome(&self, resource: &str, cluster: &str, outcome: &Outcome) {
        self.reporter.iter().for_each(|it| it.note_late_outcome(resource, &self.context.fleet, cluster, outcome));
    }

    /// Two entries for one cluster would leave some other cluster unmanaged behind an empty plan.
    pub async fn refuse_duplicates(&self) -> Result<(), Diagnostics> {
        let find = || async {
            let refusal = |names: Vec<String>| {
                let detail = format!(
                    "The entries {names:?} of `clusters` are the same cluster: their `kube-system` namespaces have one \
                     UID. Correct the connection of the wrong one, or remove it."
                );
                Diagnostic::error("Two entries are the same cluster", detail)
            };
            self.context.clusters.duplicates().await.into_iter().map(refusal).collect()
        };
        let found = self.duplicates.get_or_init(find).await;
        if found.is_empty() { Ok(()) } else { Err(found.clone()) }
    }
}

#[async_trait]
impl Guard for Session {
    async fn check(&self, proposal: &Proposal<'_>) -> Diagnostics {
        let found = self.assessor.check(proposal).await;
        if let Some(reporter) = self.reporter.as_ref().filter(|_| !proposal.changes.is_empty()) {
            self.assessor.add_capacity(proposal.clusters).await;
            reporter.note_changes(proposal).await;
        }
        found
    }

    async fn foreseen(&self) -> BTreeSet<(String, String)> {
        self.assessor.foreseen().await
    }
}
