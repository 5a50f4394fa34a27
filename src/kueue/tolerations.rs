//! The rules that Kubernetes and Kueue both have for a toleration: which are valid, and which taints each lifts.

use serde::Deserialize;
use serde_json::Value as Json;

use crate::cluster::Taint;
use crate::syntax::names;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Toleration {
    key: String,
    operator: String,
    value: String,
    effect: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TolerationFault {
    NoKeyWithoutExists,
    ValueWithExists,
    SecondsWithoutNoExecute,
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        let numbers = || Some((taint.value.parse::<i64>().ok()?, self.value.parse::<i64>().ok()?));
        let takes_value = match self.operator.as_str() {
            "Exists" => true,
            "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
            "Lt" => numbers().is_some_and(|(value, bound)| value < bound),
            _ => self.value == taint.value,
        };
        takes_value
            && (self.key.is_empty() || self.key == taint.key)
            && (self.effect.is_empty() || self.effect == taint.effect)
    }
}

/// An empty key stands for every key.
pub fn check_key(text: &str) -> Result<(), String> {
    if text.is_empty() { Ok(()) } else { names::label_key(text) }
}

/// The rules that a toleration breaks. `is_set` tells whether a field's value counts as given.
pub fn faults(toleration: &Json, is_set: fn(&Json) -> bool) -> impl Iterator<Item = TolerationFault> + use<> {
    let (has, exists) = (|field: &str| is_set(&toleration[field]), toleration["operator"] == "Exists");
    let rules = [
        (!has("key") && !exists, TolerationFault::NoKeyWithoutExists),
        (has("value") && exists, TolerationFault::ValueWithExists),
        (has("tolerationSeconds") && toleration["effect"] != "NoExecute", TolerationFault::SecondsWithoutNoExecute),
    ];
    rules.into_iter().filter_map(|(is_broken, fault)| is_broken.then_some(fault))
}
