//! The resource under review, and what is found in it, with the clusters that each finding holds for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use super::facts::{Answer, Facts, Read};
use crate::cluster::{Error, Object};
use crate::diagnostic::{Diagnostic, Diagnostics, Path};
use crate::fleet::Desired;
use crate::resources::Review;
use crate::resources::attributes::on_clusters;
use crate::schema::Input;

/// A resource's objects. It owns them, since the review of another resource may have to report on them.
#[derive(Default)]
pub struct Subject {
    pub clusters: BTreeMap<String, Arc<Desired>>,
    pub changed: BTreeSet<String>,
    /// See [`Review::is_repair`].
    pub is_repair: bool,
    /// How many resources had been planned when it was last examined.
    pub examined_at: AtomicUsize,
}

impl Subject {
    pub fn new(review: &Review<'_>) -> Self {
        let changed = review.changed.iter().map(|name| (*name).to_owned()).collect();
        Self { clusters: review.rendering.clusters.clone(), changed, is_repair: review.is_repair, ..Self::default() }
    }

    /// Each object on each cluster.
    pub fn objects(&self) -> impl Iterator<Item = (&str, &Object)> {
        let clusters = self.clusters.iter();
        clusters.flat_map(|(name, desired)| desired.objects.iter().map(move |object| (name.as_str(), &**object)))
    }

    /// The object's kind and name, with its place in the YAML if it has one.
    pub fn describe(&self, cluster: &str, object: &Object) -> String {
        match self.clusters.get(cluster).and_then(|desired| desired.origins.get(object.id())) {
            Some(origin) => format!("{} ({origin})", object.id()),
            None => object.id().to_string(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    /// Terraform folds warnings that share a summary, so it names the object.
    pub summary: String,
    /// Stands before the list of clusters. Empty if `detail` names the object, and holds for any cluster.
    pub object: String,
    pub detail: String,
    /// The attributes of a typed resource that may be at fault, the likeliest first.
    pub attributes: &'static [&'static str],
    pub is_error: bool,
    /// A resource that is planned later could make it untrue.
    pub may_be_lifted: bool,
}

#[derive(Default)]
pub struct Findings {
    clusters: BTreeMap<Finding, BTreeSet<String>>,
    failed_reads: Diagnostics,
}

impl Findings {
    pub fn add(&mut self, cluster: &str, finding: Finding) {
        self.clusters.entry(finding).or_default().insert(cluster.to_owned());
    }

    pub fn add_failed_reads(&mut self, subject: &Subject, asked: &BTreeSet<(String, Read)>, facts: &Facts) {
        for (cluster, read) in asked {
            let Some(Answer::Failed(error)) = facts.answer(cluster, read) else { continue };
            let what = match read {
                Read::Objects(kind) => format!("its {kind} objects suit this resource's"),
                Read::Crd(name) => format!("its CRD {name} allows what this resource sets"),
            };
            self.failed_reads.extend(unchecked(cluster, &what, error, subject.changed.contains(cluster)));
        }
    }

    pub fn may_be_lifted(&self) -> bool {
        self.clusters.keys().any(|finding| finding.may_be_lifted)
    }

    /// `input` is the configuration that the findings are about, if Terraform can be pointed at it.
    pub fn report(self, input: Option<&Input>) -> Diagnostics {
        let report = |(finding, clusters): (Finding, BTreeSet<String>)| {
            let detail = match finding.object.as_str() {
                "" => finding.detail,
                object => format!("{object}, {}: {}", on_clusters(&Vec::from_iter(clusters)), finding.detail),
            };
            let mut candidates = finding.attributes.iter().chain(&["yaml", "files", "spec_patch"]);
            let attribute = candidates.find(|name| input.is_some_and(|input| input.get(name).is_some()));
            let found = Diagnostic {
                path: attribute.map(|name| Path::root(name)),
                ..Diagnostic::error(finding.summary, detail)
            };
            if finding.is_error { found } else { found.into_warning() }
        };
        self.clusters.into_iter().map(report).chain(self.failed_reads).collect()
    }
}

/// The warning for a check that a failed read kept from running. `whether` completes "It is not known whether".
///
/// There is none for an unreachable cluster that the plan changes, since the plan reports that cluster itself.
pub fn unchecked(cluster: &str, whether: &str, error: &Error, is_changed: bool) -> Option<Diagnostic> {
    let detail = format!(
        "On cluster {cluster:?}, it is not known whether {whether}: {error}\n\nMend that and plan again, or check it by hand."
    );
    let warning = Diagnostic::warning(format!("A check could not run on {cluster:?}"), detail);
    (!(is_changed && error.is_unreachable())).then_some(warning)
}
