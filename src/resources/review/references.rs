//! References to objects that are neither on a cluster nor planned for it. Pure.

use super::facts::{Existence, Facts};
use super::finding::{Finding, Findings, Subject};
use crate::kueue::objects::{self, Reference};
use crate::syntax::suggest;

/// A plan that changes nothing must cost no request. So an object is checked only where it changes.
pub fn check(subject: &Subject, facts: &Facts, found: &mut Findings) {
    for (cluster, object) in subject.objects().filter(|(cluster, _)| subject.changed.contains(*cluster)) {
        for reference in objects::references(object.id(), object.manifest()) {
            let Some(detail) = missing(cluster, &reference, facts) else { continue };
            let attributes: &[&str] = match reference.kind.as_str() {
                "ResourceFlavor" => &["resource_groups"],
                "AdmissionCheck" => &["admission_checks", "multikueue"],
                _ => &["cluster_queue", "topology_name", "parameters"],
            };
            let (summary, object) =
                (format!("{reference} is missing ({})", object.id().name), subject.describe(cluster, object));
            found.add(cluster, Finding { summary, object, detail, attributes, is_error: false, may_be_lifted: true });
        }
    }
}

fn missing(cluster: &str, reference: &Reference, facts: &Facts) -> Option<String> {
    let is_unseen = facts.is_unseen(cluster, reference);
    if facts.spec(cluster, reference) != Existence::Absent && !is_unseen {
        return None;
    }
    let near = suggest::nearest(&reference.name, facts.names_beside(cluster, reference));
    let state = match (is_unseen, near) {
        (false, _) => "is neither there nor planned for there",
        (true, Some(_)) => "is not planned for there, while the cluster cannot be asked",
        (true, None) => return None,
    };
    let hint = near.map(|name| format!(" Did you mean {name:?}?")).unwrap_or_default();
    Some(format!(
        "It names the {reference}, which {state}. It will not work without it.{hint}\
         \n\nCorrect the name, or give that object to the same clusters. If something else in this configuration makes \
         it, add that to `depends_on`."
    ))
}
