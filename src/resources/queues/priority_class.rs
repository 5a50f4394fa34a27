//! `kueue_priority_class`.

use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::cluster::Kind;
use crate::diagnostic::{Diagnostic, Diagnostics, Path};
use crate::fleet::Member;
use crate::reconcile::ownership::HELM_RELEASE;
use crate::resources::typed::{Found, Typed, int32};
use crate::schema::{Attribute, Input, Shape};
use crate::syntax::json::{self, Lookup};

const POD_API_VERSION: &str = "scheduling.k8s.io/v1";

#[derive(Deserialize)]
pub struct PriorityClass {
    pod_priority: Option<bool>,
    preemption_policy: Option<String>,
}

impl Typed for PriorityClass {
    const NAME: &str = "kueue_priority_class";
    const DESCRIPTION: &str = "A priority that both Kueue and pods see. It is a WorkloadPriorityClass and a \
        PriorityClass of the same name and value. A WorkloadPriorityClass has no spec, so `spec_patch` merges into its \
        top level.";
    const KIND: &str = "WorkloadPriorityClass";
    const SPEC: &[&str] = &[];
    const COMPANION: &str = "pod_priority";

    fn fields() -> Vec<Attribute> {
        vec![
            Attribute::required(
                "value",
                int32(),
                "The priority. Higher goes first. Changing it recreates the PriorityClass.",
            ),
            Attribute::optional("description", Shape::String, "When to use it."),
        ]
    }

    fn extras() -> Vec<Attribute> {
        vec![
            Attribute::optional(
                "pod_priority",
                Shape::Bool,
                "Whether to write the PriorityClass, which JobSet's exclusive placement reads. Default `true`.",
            ),
            Attribute::optional(
                "preemption_policy",
                Shape::OneOf(&["PreemptLowerPriority", "Never"]),
                "Whether the scheduler evicts other pods to make room for pods of this class. Default \
                 `PreemptLowerPriority`.",
            ),
        ]
    }

    fn check(&self, _: &Input) -> Diagnostics {
        let detail = "`preemption_policy` is the PriorityClass's, and `pod_priority = false` writes none. Remove one.";
        let conflict = Diagnostic::error("Conflicting attributes", detail).at(Path::root("preemption_policy"));
        (self.pod_priority == Some(false) && self.preemption_policy.is_some()).then_some(conflict).into_iter().collect()
    }

    fn companion(&self, object: &Json) -> Option<Json> {
        self.pod_priority.unwrap_or(true).then(|| {
            json!({
                "apiVersion": POD_API_VERSION,
                "kind": "PriorityClass",
                "metadata": {"name": object["metadata"]["name"]},
                "value": object["value"],
                "description": object["description"],
                "preemptionPolicy": self.preemption_policy,
            })
        })
    }

    fn companion_of(object: &Json) -> Option<(Kind, &str)> {
        Some((Kind::new(POD_API_VERSION, "PriorityClass"), object.text(&["metadata", "name"])))
    }

    /// Takes the PriorityClass in only if it is the same on every cluster, and an apply would change nothing in it.
    fn import(attributes: &mut Json, found: &[Found], _: &[&Member]) {
        let mut policies = found.iter().map(|each| {
            let class = each.companion.as_ref().filter(|class| class["value"] == each.object["value"])?;
            let class =
                Some(class).filter(|class| class["globalDefault"] != true && belongs_with(class, &each.object))?;
            Some(class.text(&["preemptionPolicy"]))
        });
        match policies.next().flatten().filter(|first| policies.all(|other| other == Some(first))) {
            None => json::set(attributes, &["pod_priority"], false),
            Some("Never") => json::set(attributes, &["preemption_policy"], "Never"),
            Some(_) => {}
        }
    }
}

/// A PriorityClass of the same name may be another tool's, and mean something else.
fn belongs_with(class: &Json, workload_class: &Json) -> bool {
    let shared: [&[&str]; 3] = [
        &["description"],
        &["metadata", "annotations", HELM_RELEASE],
        &["metadata", "labels", "app.kubernetes.io/managed-by"],
    ];
    shared.iter().all(|path| class.text(path) == workload_class.text(path))
        && class.items(&["metadata", "ownerReferences"]).next().is_none()
}
