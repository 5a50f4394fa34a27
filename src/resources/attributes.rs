//! Attributes that several resources share, and the types that read them.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::diagnostic::{Diagnostic, Diagnostics, Path};
use crate::fleet::{Fleet, Member};
use crate::kueue::objects::choices;
use crate::kueue::selector;
use crate::kueue::tolerations::check_key;
use crate::schema::{Attribute, Shape};
use crate::syntax::prose::listed;
use crate::syntax::{names, suggest};

/// The most clusters that a message names.
const MOST_NAMED: usize = 8;

/// "on cluster a", or "on clusters a, b, …", for a message.
pub fn on_clusters(names: &[impl AsRef<str>]) -> String {
    let mut names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
    names.sort_unstable();
    let noun = if names.len() == 1 { "cluster" } else { "clusters" };
    format!("on {noun} {}", listed(names, MOST_NAMED))
}

pub fn stop_policy() -> Attribute {
    Attribute::optional(
        "stop_policy",
        Shape::OneOf(choices::STOP_POLICY),
        "`Hold` admits no new jobs, and `HoldAndDrain` also evicts the running ones. If it is unset, the provider \
         leaves alone a policy that was set by hand.",
    )
}

/// A pod's tolerations.
pub fn tolerations() -> Shape {
    Shape::list(Shape::Object(vec![
        Attribute::optional("key", Shape::Formatted(check_key), "The taint's key. Unset or empty for every key."),
        Attribute::optional(
            "operator",
            Shape::Formatted(|text| empty_or_one_of(text, choices::TOLERATION_OPERATOR)),
            "`Equal` or `Exists`. Default `Equal`.",
        ),
        Attribute::optional("value", Shape::Formatted(names::label_value), "The taint's value, with `Equal`."),
        Attribute::optional(
            "effect",
            Shape::Formatted(|text| empty_or_one_of(text, choices::TAINT_EFFECT)),
            "`NoSchedule`, `PreferNoSchedule` or `NoExecute`. Unset or empty for every effect.",
        ),
        Attribute::optional(
            "toleration_seconds",
            Shape::Integer(i64::MIN, i64::MAX),
            "How long a pod stays on a node with a `NoExecute` taint. Unset for ever.",
        ),
    ]))
}

fn empty_or_one_of(text: &str, choices: &[&str]) -> Result<(), String> {
    if text.is_empty() || choices.contains(&text) {
        return Ok(());
    }
    Err(format!("{text:?} is not allowed.{}", suggest::hint(text, choices.iter().copied())))
}

/// Kubernetes's label selector.
pub fn label_selector() -> Shape {
    let value = || Shape::Formatted(names::label_value);
    let requirement = Shape::Object(vec![
        Attribute::required("key", Shape::Formatted(names::label_key), "The label."),
        Attribute::required("operator", Shape::OneOf(selector::OPERATORS), "How the label relates to `values`."),
        Attribute::optional("values", Shape::list(value()), "For `In` and `NotIn`."),
    ]);
    Shape::Object(vec![
        Attribute::optional("match_labels", Shape::map(value()), "Labels that must all have these values."),
        Attribute::optional("match_expressions", Shape::list(requirement), "Requirements that must all hold."),
    ])
}

/// Which clusters get a resource's objects.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Placement {
    /// Unset for every worker.
    pub workers: Option<BTreeSet<String>>,
    /// Unset for true.
    pub on_manager: Option<bool>,
}

impl Placement {
    pub fn workers_attribute() -> Attribute {
        Attribute::optional(
            "workers",
            Shape::set(Shape::String),
            "The workers that get it, by their names in the provider's `clusters`. Default: all. It is deleted from a \
             worker that leaves this set.",
        )
    }

    pub fn on_manager_attribute() -> Attribute {
        Attribute::optional("on_manager", Shape::Bool, "Whether the manager gets it too. Default `true`.")
    }

    /// The clusters that it picks, sorted by name, paused ones included and retiring ones left out. A name that is no
    /// worker's is an error.
    pub fn targets<'a>(&self, fleet: &'a Fleet, diagnostics: &mut Diagnostics) -> Vec<&'a Member> {
        let mut targets: Vec<_> = match &self.workers {
            None => fleet.workers().collect(),
            Some(names) => names
                .iter()
                .filter_map(|name| diagnostics.take(fleet.require_worker(name, Path::root("workers"))))
                .filter(|member| !member.retire)
                .collect(),
        };
        targets.extend(fleet.manager().filter(|_| self.on_manager.unwrap_or(true)));
        targets.sort_by(|a, b| a.name.cmp(&b.name));
        if targets.is_empty() && self.workers.as_ref().is_some_and(BTreeSet::is_empty) {
            let manager =
                if fleet.manager().is_some() { "it is not on the manager" } else { "the fleet has no manager" };
            let detail = format!("`workers` is empty and {manager}. Name a worker, or leave `workers` out for all.");
            diagnostics.push(Diagnostic::warning("No cluster gets this resource", detail).at(Path::root("workers")));
        }
        targets
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::resources::typed::testing::fleet;

    fn targets(placement: serde_json::Value) -> (Vec<String>, String) {
        let (fleet, mut diagnostics) = (fleet(&["m", "a", "r retire", "z"]), Diagnostics::default());
        let targets = Placement::deserialize(placement).unwrap().targets(&fleet, &mut diagnostics);
        (targets.iter().map(|member| member.name.clone()).collect(), diagnostics.to_string())
    }

    #[test]
    fn picks_the_named_workers_and_the_manager() {
        assert_eq!(targets(json!({})).0, ["a", "m", "z"]);
        assert_eq!(targets(json!({"workers": ["z"]})).0, ["m", "z"]);
        assert_eq!(targets(json!({"on_manager": false})).0, ["a", "z"]);
    }

    #[test]
    fn a_retiring_worker_is_left_out_and_may_still_be_named() {
        assert_eq!(targets(json!({"workers": ["r", "z"]})), (vec!["m".to_owned(), "z".to_owned()], String::new()));
    }

    #[test]
    fn reports_a_name_that_is_no_workers_and_a_resource_that_goes_nowhere() {
        let (picked, report) = targets(json!({"workers": ["a", "m", "gone"]}));
        assert_eq!(picked, ["a", "m"]);
        assert!(report.contains("Unknown cluster") && report.contains("Not a worker"), "{report}");
        assert!(targets(json!({"workers": [], "on_manager": false})).1.contains("No cluster gets"));
    }
}
