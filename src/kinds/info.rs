//! The columns of the table of kinds.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::meaning::Defaults;
use super::readiness::Readiness;
use crate::cluster::fields;
use crate::release::Operator;
use crate::syntax::json::Lookup;

pub struct KindInfo {
    pub stage: Stage,
    pub readiness: Readiness,
    pub deletion: Deletion,
    /// Set if an operator keeps a finalizer on objects of this kind while they are in use.
    pub finalizer: Option<Finalizer>,
    /// The fields that the API server refuses to change in a given live object, as paths joined by dots.
    pub immutable: fn(&Json) -> &'static [&'static str],
    /// More immutable fields, each with the text that the API server fills in. It is empty if the server picks one.
    pub immutable_with_default: &'static [(&'static str, &'static str)],
    pub defaults: Defaults,
    /// Whether `defaults` has all that the API server would fill in at this field of a live object, so that any other
    /// value which nobody wrote must be admission's.
    pub has_known_defaults: fn(&Json, &[&str]) -> bool,
    /// Fields of `spec` that the kind's API versions name differently.
    pub renamed: &'static [[&'static str; 2]],
    /// Values that the API server stores under another name: as written, and as stored.
    pub synonyms: &'static [[&'static str; 2]],
    /// Whether a field that a controller adds is drift even in `kueue_manifests`, where otherwise only people's are.
    pub additions_are_drift: bool,
    /// Whether Kubernetes or Kueue acts on the label or annotation with this key, so that adding it is drift.
    pub acts_on: fn(&str) -> bool,
    /// Whether a plan lists whole objects, since only values tell a platform's change to them from a person's.
    pub listed_in_full: bool,
    /// What users call the field at a path, which is given as the names of its fields and items.
    pub field_name: fn(&[String]) -> Option<String>,
    /// Fields of `spec` that people may set by hand without causing drift, unless the configuration declares them.
    pub set_by_hand: &'static [&'static str],
    /// The fields that a live object's controller has been asked to keep, as `ignore_drift` writes their paths.
    pub left_to_controller: fn(&Json) -> &'static [&'static str],
    /// The top-level fields whose values a takeover's warning shows. Any other field may hold a credential.
    pub shown: &'static [&'static str],
}

/// The order in which kinds are written. They are deleted in the reverse order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Namespaces,
    /// CRDs, accounts, roles, ConfigMaps, Services: whatever refers to nothing.
    Definitions,
    /// What names a definition: a binding its role, a Secret its account, a FlowSchema its priority level, a claim its class.
    References,
    Controllers,
    /// Webhooks and aggregated APIs, which break the cluster while nothing serves them.
    Extensions,
    /// What acts on a controller or turns a policy on.
    Attachments,
    QueueSettings,
    FlavorsAndChecks,
    ClusterQueues,
    LocalQueues,
    Others,
}

/// When the provider may delete an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deletion {
    /// When it is no longer declared.
    WhenUndeclared,
    /// Also to create it again with an immutable field changed, since it keeps no data and nothing holds it.
    AlsoToRecreate,
    /// Never, since it is somebody's job.
    Never,
}

#[derive(Clone, Copy)]
pub struct Finalizer {
    /// The operator whose controller adds and removes the finalizer.
    pub operator: &'static Operator,
    /// What must happen before the controller removes it, to follow "when".
    pub removed_when: &'static str,
}

impl KindInfo {
    /// The first immutable field that going from `live` to `desired` would change.
    pub fn immutable_change(&self, live: &Json, desired: &Json) -> Option<&'static str> {
        let with_default = self.immutable_with_default.iter().find(|(field, default)| {
            let path: Vec<_> = field.split('.').collect();
            let (live, desired) = (live.text(&path), desired.at(&path).as_str().unwrap_or(default));
            !live.is_empty() && !desired.is_empty() && live != desired
        });
        let plain = (self.immutable)(live).iter().copied().find(|field| {
            let path: Vec<_> = field.split('.').collect();
            let (live, desired) = (live.at(&path), desired.at(&path));
            !(fields::contains(live, desired) && fields::contains(desired, live))
        });
        plain.or(with_default.map(|(field, _)| *field))
    }
}

/// The things in groups of one stage each, earliest first.
pub fn staged<T, S: Ord>(things: impl IntoIterator<Item = T>, stage_of: impl Fn(&T) -> S) -> Vec<Vec<T>> {
    let mut stages = BTreeMap::<_, Vec<T>>::new();
    things.into_iter().for_each(|thing| stages.entry(stage_of(&thing)).or_default().push(thing));
    stages.into_values().collect()
}
