//! Which differences count as drift for one resource: the entries of `ignore_drift`, and whose additions count.

use std::fmt;
use std::sync::Arc;

use serde::Deserialize;

use super::people::is_person;
use crate::cluster::ObjectId;
use crate::reconcile::observe::diff::{FieldPath, Step};

/// Whose added fields are drift.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Authors {
    #[default]
    Anyone,
    /// Only people's, since the objects may have controllers that the provider knows nothing about.
    People,
}

#[derive(Clone, Debug, Default)]
pub struct DriftPolicy {
    pub additions_by: Authors,
    pub ignored: Arc<[IgnoreRule]>,
}

/// An entry of `ignore_drift`. A part that is absent matches anything.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq)]
pub struct IgnoreRule {
    pub kind: Option<String>,
    /// `name` or `namespace/name`.
    pub name: Option<String>,
    /// A field, with all that is below it.
    pub path: Option<String>,
    pub manager: Option<String>,
}

impl DriftPolicy {
    pub fn rules_for<'a>(&'a self, id: &'a ObjectId) -> impl Iterator<Item = &'a IgnoreRule> {
        self.ignored.iter().filter(|rule| rule.names(id))
    }

    /// Whether what this manager wrote at this path is left as it is. An injected certificate always is.
    pub fn ignores(&self, id: &ObjectId, path: &FieldPath, manager: &str) -> bool {
        (path.fields().last() == Some("caBundle") && !is_person(manager))
            || self.rules_for(id).any(|rule| rule.covers(path, Some(manager)))
    }
}

impl IgnoreRule {
    /// The narrowest rule that matches this field.
    pub fn for_field(id: &ObjectId, path: &FieldPath, manager: Option<&str>) -> Self {
        Self {
            kind: Some(id.kind.clone()),
            name: Some(id.name.clone()),
            path: Some(path.to_string()),
            manager: manager.map(str::to_owned),
        }
    }

    /// Refuses the notations that other tools use for a path, which would match nothing.
    pub fn check_path(text: &str) -> Result<(), String> {
        let is_balanced = text.matches('[').count() == text.matches(']').count();
        if text.starts_with(char::is_alphabetic) && is_balanced && !text.ends_with('.') {
            return Ok(());
        }
        Err("Write the path as a drift entry shows it, as in `spec.template.spec.containers[manager].resources`."
            .to_owned())
    }

    fn names(&self, id: &ObjectId) -> bool {
        let is_named = |name: &str| match (name.split_once('/'), &id.namespace) {
            (Some((namespace, name)), own) => {
                namespace == own.as_deref().unwrap_or("default") && is_like(name, &id.name)
            }
            (None, _) => is_like(name, &id.name),
        };
        self.kind.as_ref().is_none_or(|kind| kind.eq_ignore_ascii_case(&id.kind))
            && self.name.as_deref().is_none_or(is_named)
    }

    /// `manager` is `None` for a field that nobody holds, such as one that was removed.
    pub fn covers(&self, path: &FieldPath, manager: Option<&str>) -> bool {
        self.manager.as_deref().is_none_or(|wanted| manager.is_some_and(|manager| is_like(wanted, manager)))
            && self.path.as_deref().is_none_or(|pattern| leads_to(pattern, &path.0))
    }
}

/// A pattern that ends in `*` matches every text that starts with the rest of it.
fn is_like(pattern: &str, text: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == text, |start| text.starts_with(start))
}

/// Whether a written path is these steps or the start of them. A key may hold dots, so the text is read by the steps
/// and is never split.
pub(super) fn leads_to(pattern: &str, steps: &[Step]) -> bool {
    let Some((step, rest)) = steps.split_first().filter(|_| !pattern.is_empty()) else { return pattern.is_empty() };
    let label = step.label();
    let spellings = match step {
        Step::Field(_) => [label.clone(), "*".to_owned(), format!("[{label}]"), format!("[{label:?}]")],
        // A list without brackets stands for each of its items.
        _ if !pattern.starts_with('[') => return leads_to(pattern, rest),
        _ => [format!("[{label}]"), "[*]".to_owned(), format!("[name={label}]"), format!("[{label:?}]")],
    };
    let pattern = pattern.strip_prefix('.').unwrap_or(pattern);
    let mut remainders = spellings.iter().filter_map(|spelling| pattern.strip_prefix(spelling));
    remainders.any(|after| (after.is_empty() || after.starts_with(['.', '['])) && leads_to(after, rest))
}

/// The entry in HCL, ready to paste.
impl fmt::Display for IgnoreRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |text: &str| serde_json::Value::from(text).to_string().replace("${", "$${").replace("%{", "%%{");
        let parts = [("kind", &self.kind), ("name", &self.name), ("path", &self.path), ("manager", &self.manager)];
        let set = parts.iter().filter_map(|(key, text)| Some(format!("{key} = {}", quoted(text.as_ref()?))));
        write!(f, "{{ {} }}", set.collect::<Vec<_>>().join(", "))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::Kind;

    fn path() -> FieldPath {
        let field = |name: &str| Step::Field(name.to_owned());
        let item = Step::Item(json!({"name": "main"}));
        FieldPath(vec![field("spec"), field("containers"), item, field("limits"), field("nvidia.com/gpu")])
    }

    #[test]
    fn a_rule_matches_when_each_of_its_parts_does() {
        let id = ObjectId::new(&Kind::deployment(), Some("ml"), "web-1");
        let cases = [
            (json!({"kind": "Deployment"}), true),
            (json!({"kind": "Service"}), false),
            (json!({"name": "web-1"}), true),
            (json!({"name": "ml/web-*"}), true),
            (json!({"name": "web"}), false),
            (json!({"name": "other/web-1"}), false),
            (json!({"manager": "vpa"}), true),
            (json!({"kind": "Deployment", "manager": "hpa"}), false),
            (json!({"path": "spec"}), true),
            (json!({"path": "spec.contain"}), false),
            (json!({"path": "spec.containers[main].limits.nvidia.com/gpu"}), true),
            (json!({"path": "spec.containers[name=main].limits[\"nvidia.com/gpu\"]"}), true),
            (json!({"path": "spec.containers[*].*.nvidia.com/gpu"}), true),
            (json!({"path": "spec.containers.limits"}), true),
            (json!({"path": "spec.containers[other]"}), false),
            (json!({"path": "spec.containers.limits.nvidia"}), false),
            (json!({"path": "spec.containers.limits.nvidia.com/gpu.more"}), false),
        ];
        for (rule, expected) in cases {
            let ignored = [IgnoreRule::deserialize(&rule).unwrap()].into();
            assert_eq!(DriftPolicy { ignored, ..Default::default() }.ignores(&id, &path(), "vpa"), expected, "{rule}");
        }
    }

    #[test]
    fn the_suggested_rule_matches_its_field_and_is_plain_text_in_hcl() {
        let rule = IgnoreRule::for_field(&ObjectId::new(&Kind::deployment(), None, "a"), &path(), Some("${x}"));
        assert!(rule.covers(&path(), Some("${x}")));
        assert!(rule.to_string().ends_with(r#"limits.nvidia.com/gpu", manager = "$${x}" }"#), "{rule}");
    }

    #[test]
    fn refuses_paths_in_other_notations() {
        for text in ["", "/spec/replicas", ".spec.replicas", "$.spec", "spec.", "webhooks[a"] {
            assert!(IgnoreRule::check_path(text).is_err(), "{text}");
        }
    }
}
