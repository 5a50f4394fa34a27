//! Label selectors, given as the API's JSON.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value as Json;

use crate::syntax::{names, suggest};

pub const OPERATORS: &[&str] = &["In", "NotIn", "Exists", "DoesNotExist"];

/// The label that every Namespace bears, whose value is its name.
pub const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a map with `matchLabels` or `matchExpressions`")]
struct Selector {
    match_labels: Option<BTreeMap<String, String>>,
    match_expressions: Option<Vec<Requirement>>,
}

#[derive(Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(expecting = "a map with `key`, `operator` and `values`")]
pub struct Requirement {
    key: String,
    operator: String,
    values: Option<Vec<String>>,
}

/// Everything that Kubernetes would refuse in a selector, each as whole sentences.
pub fn validate(selector: &Json) -> Vec<String> {
    let selector = match Selector::deserialize(selector) {
        Ok(selector) => selector,
        Err(cause) => return vec![format!("It is not a label selector: {cause}.")],
    };
    let mut verdicts = Vec::new();
    for (key, value) in selector.match_labels.iter().flatten() {
        verdicts.extend([names::label_key(key), names::label_value(value)]);
    }
    for requirement in selector.match_expressions.iter().flatten() {
        verdicts.extend([names::label_key(&requirement.key), requirement.check_operator()]);
        verdicts.extend(requirement.values.iter().flatten().map(|value| names::label_value(value)));
    }
    verdicts.into_iter().filter_map(Result::err).collect()
}

/// Whether a selector picks an object with these labels. `{}` picks everything; null and a malformed one, nothing.
pub fn matches(selector: &Json, labels: &BTreeMap<String, String>) -> bool {
    Selector::deserialize(selector).is_ok_and(|selector| {
        selector.match_labels.iter().flatten().all(|(key, value)| labels.get(key) == Some(value))
            && selector.match_expressions.iter().flatten().all(|requirement| requirement.holds(labels))
    })
}

/// Whether a selector of namespaces asks for some other label than their name.
pub fn needs_labels(selector: &Json) -> bool {
    Selector::deserialize(selector).is_ok_and(|selector| {
        let keys = selector.match_expressions.iter().flatten().map(|requirement| &requirement.key);
        keys.chain(selector.match_labels.iter().flat_map(BTreeMap::keys)).any(|key| key != NAMESPACE_NAME)
    })
}

impl Requirement {
    fn check_operator(&self) -> Result<(), String> {
        let Self { key, operator, values } = self;
        match (operator.as_str(), values.as_ref().is_none_or(Vec::is_empty)) {
            ("In" | "NotIn", false) | ("Exists" | "DoesNotExist", true) => Ok(()),
            ("In" | "NotIn", true) => {
                Err(format!("The operator {operator} on {key:?} needs `values`. Add at least one."))
            }
            ("Exists" | "DoesNotExist", false) => {
                Err(format!("The operator {operator} on {key:?} takes no `values`. Remove them."))
            }
            _ => Err(format!("{operator:?} is not an operator.{}", suggest::hint(operator, OPERATORS.iter().copied()))),
        }
    }

    /// As a pod's node affinity, which can also compare numbers. Labels that lack the key do not rule the pod out.
    pub fn allows(&self, labels: &BTreeMap<String, String>) -> bool {
        let Some(value) = labels.get(&self.key) else { return true };
        let numbers = || Some((value.parse::<i64>().ok()?, self.values.as_ref()?.first()?.parse::<i64>().ok()?));
        match self.operator.as_str() {
            "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
            "Lt" => numbers().is_some_and(|(value, bound)| value < bound),
            _ => self.holds(labels),
        }
    }

    fn holds(&self, labels: &BTreeMap<String, String>) -> bool {
        let value = labels.get(&self.key);
        let is_listed = self.values.iter().flatten().any(|listed| Some(listed) == value);
        match self.operator.as_str() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn expression(key: &str, operator: &str, values: &[&str]) -> Json {
        json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]})
    }

    #[test]
    fn matches_as_kubernetes_does() {
        let labels = BTreeMap::from([("team".to_owned(), "a".to_owned())]);
        for (selector, expected) in [
            (json!({}), true),
            (Json::Null, false),
            (json!({"matchLabels": {"team": "a"}}), true),
            (json!({"matchLabels": {"team": "a", "tier": "1"}}), false),
            (expression("team", "In", &["a", "b"]), true),
            (expression("team", "NotIn", &["a"]), false),
            (expression("tier", "NotIn", &["a"]), true),
            (expression("tier", "Exists", &[]), false),
            (expression("tier", "DoesNotExist", &[]), true),
        ] {
            assert_eq!(matches(&selector, &labels), expected, "{selector}");
        }
    }

    #[test]
    fn says_what_kubernetes_would_refuse() {
        assert!(validate(&expression("team", "In", &["a"])).is_empty());
        for (selector, words) in [
            (expression("team", "In", &[]), "needs `values`"),
            (expression("team", "Exists", &["a"]), "takes no `values`"),
            (expression("team", "Notin", &["a"]), "Did you mean \"NotIn\"?"),
            (json!({"matchLabels": {"team": "a b"}}), "not a valid label value"),
            (json!({"matchLabels": {"team": 1}}), "not a label selector"),
        ] {
            assert!(validate(&selector).concat().contains(words), "{selector}");
        }
    }
}
