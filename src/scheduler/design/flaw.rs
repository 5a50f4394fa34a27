//! What is wrong with a design, in words.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::kueue::objects::Reference;
use crate::scheduler::amount::Amount;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FlawKind {
    NoNamespace,
    CohortCycle,
    NotDispatched,
    NoWorker,
    NoNode,
    NoUsableNode,
    AboveNodes,
    GuaranteeFalls,
    MustBorrow,
    BorrowsOnWorker,
    NeedsFairSharing,
    HiddenInput,
    UncountedQuota,
    CancelledTaint,
    HoldsSystem,
    HeadMustBorrow,
    PreemptsInVain,
    FlavorsDiffer,
    OddQuantity,
    OddCohort,
    PinsCpuPods,
    MixedTopology,
    TwoTopologies,
    ConflictingLabels,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flaw {
    pub kind: FlawKind,
    pub clusters: Vec<String>,
    pub subject: Reference,
    /// Whole sentences, which name the objects and not the cluster.
    pub text: String,
    pub advice: String,
    /// The objects whose change could mend it, the subject among them.
    pub parties: BTreeSet<Reference>,
    /// Tells apart the flaws of one kind and subject.
    aspect: String,
    /// A change that raises it makes the flaw worse.
    pub(super) degree: Amount,
}

/// Stands for Kueue's Configuration, as a flaw's subject or party.
pub fn controller() -> Reference {
    Reference::new("Configuration", "Kueue")
}

impl FlawKind {
    pub fn summary(self) -> &'static str {
        match self {
            Self::NoNamespace => "A queue admits from no namespace",
            Self::CohortCycle => "Cohorts form a cycle",
            Self::NotDispatched => "A manager's queue does not dispatch",
            Self::NoWorker => "No worker has the LocalQueue",
            Self::NoNode => "A flavor matches no node",
            Self::NoUsableNode => "No node of a flavor can take a pod",
            Self::AboveNodes => "Quota is above what the nodes hold",
            Self::GuaranteeFalls => "A guarantee is taken away",
            Self::MustBorrow => "A queue must borrow, and so cannot reclaim",
            Self::BorrowsOnWorker => "A job within its quota can be preempted on a smaller worker",
            Self::NeedsFairSharing => "A setting has no effect without fair sharing",
            Self::HiddenInput => "An exclusion cancels a transformation",
            Self::UncountedQuota => "A quota has no effect",
            Self::CancelledTaint => "A flavor's toleration cancels its taint",
            Self::HoldsSystem => "Kueue holds the work of system namespaces",
            Self::HeadMustBorrow => "The head of a StrictFIFO queue must borrow",
            Self::PreemptsInVain => "A job can preempt on one worker and run on another",
            Self::FlavorsDiffer => "Manager and worker can choose different flavors",
            Self::OddQuantity => "A quantity looks mistyped",
            Self::OddCohort => "A cohort's name looks mistyped",
            Self::PinsCpuPods => "A CPU-only pod can be pinned to accelerator nodes",
            Self::MixedTopology => "Topology-aware and plain flavors are mixed",
            Self::TwoTopologies => "Two resource groups are topology-aware",
            Self::ConflictingLabels => "Two resource groups put conflicting node labels on one pod",
        }
    }

    /// Whether no job of the queue gets to run. A cycle is left out, since to find one takes a list of every Cohort.
    pub fn admits_nothing(self) -> bool {
        matches!(self, Self::NoNamespace | Self::NotDispatched | Self::NoWorker)
    }
}

impl Flaw {
    pub(super) fn new(kind: FlawKind, subject: Reference, text: String, advice: impl Into<String>) -> Self {
        let (clusters, aspect, degree) = Default::default();
        Self { kind, clusters, parties: [subject.clone()].into(), subject, text, advice: advice.into(), aspect, degree }
    }

    pub(super) fn about(self, aspect: &str) -> Self {
        Self { aspect: aspect.to_owned(), ..self }
    }

    pub(super) fn of_degree(self, degree: Amount) -> Self {
        Self { degree, ..self }
    }

    pub(super) fn with(mut self, parties: impl IntoIterator<Item = Reference>) -> Self {
        self.parties.extend(parties);
        self
    }

    /// The same for one flaw on any cluster, and whatever its figures.
    pub fn identity(&self) -> (FlawKind, Reference, String) {
        (self.kind, self.subject.clone(), self.aspect.clone())
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} {}", self.clusters.join(", "), self.text, self.advice)
    }
}

/// Makes one of the flaws that several clusters have in the same words.
pub(super) fn fold(found: Vec<(&str, Flaw)>) -> Vec<Flaw> {
    let mut folded = BTreeMap::<_, Flaw>::new();
    for (cluster, mut flaw) in found {
        let parties = std::mem::take(&mut flaw.parties);
        let known = folded.entry((flaw.identity(), flaw.text.clone(), flaw.advice.clone())).or_insert(flaw);
        known.clusters.push(cluster.to_owned());
        known.parties.extend(parties);
    }
    folded.into_values().collect()
}
