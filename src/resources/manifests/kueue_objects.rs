//! The checks of Kueue's kinds in YAML that need no cluster.

use crate::cluster::{Confidential, Object};
use crate::diagnostic::{Diagnostic, Diagnostics, Path};
use crate::kueue::api::queue;
use crate::kueue::objects::{self, GROUP, Ground, Written};
use crate::kueue::resource_names;

/// A generated file may repeat one mistake thousands of times.
const MOST_OF_A_SEVERITY: usize = 50;

/// Only what every release refuses is an error here. The plan settles the rest, since it can ask the clusters.
pub fn check(
    object: &Object,
    attribute: &Path,
    is_confidential: bool,
    locate: &dyn Fn(&Path) -> String,
    found: &mut Diagnostics,
) {
    let (id, json) = (object.id(), object.manifest());
    if id.group != GROUP {
        return;
    }
    let mut report = |is_error: bool, at: &Path, text: &str| {
        if found.iter().filter(|other| other.is_error() == is_error).count() < MOST_OF_A_SEVERITY {
            let detail = format!("{id} ({}), `{at}`: {text}", locate(at));
            let diagnostic = match is_error {
                true => Diagnostic::error(format!("Invalid {}", id.kind), detail),
                false => Diagnostic::warning(format!("Doubtful {id}"), detail),
            };
            found.push(diagnostic.at(attribute.clone()));
        }
    };
    if let Some(meant) = objects::intended_kind(&id.kind) {
        report(false, &Path::root("kind"), &format!("The provider knows no such kind. Did you mean {meant:?}?"));
    }
    for violation in objects::check(json, Written::AsYaml).iter().filter(|each| each.ground != Ground::UnknownField) {
        let is_error = violation.ground == Ground::Always;
        // The other violations quote only the names of fields, flavors and choices.
        let hidden = (is_error && is_confidential).then(|| Confidential::of([json]).hide_in(&violation.text));
        report(is_error, &violation.at, hidden.as_ref().unwrap_or(&violation.text));
    }
    for (index, group) in queue::resource_groups(&json["spec"]).enumerate() {
        let at = Path::root("spec").attribute("resourceGroups").index(index).attribute("coveredResources");
        for name in group.covered {
            if let Some(meant) = resource_names::intended_resource(name) {
                let text = format!(
                    "It covers {name:?}. Did you mean {meant:?}? A pod that requests a resource that no group covers is \
                     never admitted."
                );
                report(false, &at, &text);
            }
        }
    }
    if id.kind == "Cohort" && json["spec"]["parentName"] == id.name {
        let text = "It is the cohort itself. Kueue admits nothing in a cycle. Name another, or remove it.";
        report(false, &Path::root("spec").attribute("parentName"), text);
    }
}
