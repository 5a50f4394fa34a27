//! The fields that others have added to an object and that are drift, found from its `managedFields`. Pure.
//!
//! Defaults and what admission adds belong to no manager, so they never appear here.

use serde_json::{Map, Value as Json, json};

use super::comparison::Comparison;
use super::people::is_person;
use crate::cluster::{FieldOwner, fields};
use crate::kinds;
use crate::marks::STAMP_PREFIX;
use crate::reconcile::Authors;
use crate::reconcile::observe::diff::{FieldPath, Step};
use crate::syntax::json::Lookup;

/// The keys that an issuer fills into a Secret.
pub const ISSUED: [&str; 4] = ["ca.crt", "ca.key", "tls.crt", "tls.key"];

/// The field set of all the additions that are drift. It is null if there are none.
pub fn all(comparison: &Comparison<'_>) -> Json {
    let mut all = Json::Null;
    let sets = comparison.holders.others().filter_map(|(other, set)| by(comparison, other, set));
    sets.for_each(|set| fields::unite(&mut all, &set));
    all
}

/// The part of one manager's field set that an apply removes.
pub fn by(comparison: &Comparison<'_>, other: &FieldOwner, set: &Json) -> Option<Json> {
    if !counts(comparison, &other.manager) {
        return None;
    }
    let mut search = AdditionFinder { comparison, other, spared: 0 };
    search.below(set, Some(comparison.desired.manifest()), comparison.body.as_ref(), &FieldPath::default())
}

fn counts(comparison: &Comparison<'_>, manager: &str) -> bool {
    comparison.policy.additions_by == Authors::Anyone
        || kinds::of(comparison.id()).additions_are_drift
        || is_person(manager)
}

struct AdditionFinder<'a> {
    comparison: &'a Comparison<'a>,
    other: &'a FieldOwner,
    /// How many added fields have been found that must stay. A map that holds one cannot be removed whole.
    spared: usize,
}

impl AdditionFinder<'_> {
    fn below(&mut self, set: &Json, desired: Option<&Json>, live: Option<&Json>, at: &FieldPath) -> Option<Json> {
        let (spared, mut added) = (self.spared, Map::new());
        for (key, inner) in set.entries(&[]) {
            let Some(step) = Step::parse(key) else { continue };
            let (desired, live) = (desired.and_then(|json| step.within(json)), live.and_then(|json| step.within(json)));
            added.extend(self.at(inner, desired, live, &at.join(step)).map(|part| (key.clone(), part)));
        }
        let is_whole = desired.is_none() && self.spared == spared;
        (!added.is_empty()).then(|| if is_whole { set.clone() } else { added.into() })
    }

    fn at(&mut self, set: &Json, desired: Option<&Json>, live: Option<&Json>, path: &FieldPath) -> Option<Json> {
        let (is_item, is_leaf) = (path.ends_in_item(), set.entries(&[]).next().is_none());
        let is_added = desired.is_none() && (is_item || is_leaf);
        let Comparison { policy, body, .. } = self.comparison;
        if policy.ignores(self.comparison.id(), path, &self.other.manager) || (is_added && !self.is_drift(path)) {
            self.spared += 1;
            return None;
        }
        if !is_added {
            return self.below(set, desired, live, path);
        }
        let changes_nothing = |live| is_filler(live, path) || self.restates_a_default(live, path);
        if body.is_some() && live.map_or(self.is_at_our_version(), changes_nothing) {
            return None;
        }
        let mut whole = set.clone();
        // Removing only the fields that this manager wrote inside an item could leave the item invalid.
        if !is_leaf {
            fields::unite(&mut whole, &json!({".": {}}));
        }
        Some(whole)
    }

    fn is_at_our_version(&self) -> bool {
        self.other.api_version == self.comparison.desired.kind().api_version
    }

    /// Whoever fills a Secret's keys usually writes its type too, which then has a new manager and the same value.
    fn restates_a_default(&self, live: &Json, path: &FieldPath) -> bool {
        let mut defaults = kinds::of(self.comparison.id()).immutable_with_default.iter();
        defaults.any(|(field, default)| live == default && path.fields().eq(field.split('.')))
    }

    /// Whether adding this undeclared field or item is drift.
    fn is_drift(&self, path: &FieldPath) -> bool {
        let (id, desired) = (self.comparison.id(), self.comparison.desired.manifest());
        let (info, is_by_hand) = (kinds::of(id), is_person(&self.other.manager));
        let is_declared_by_another_name = |name: &str| {
            let mut names = info.renamed.iter().filter(|names| names.contains(&name)).flatten();
            !self.is_at_our_version() && names.any(|name| !desired.at(&["spec", name]).is_null())
        };
        let counts = match path.names()[..] {
            ["metadata", "labels" | "annotations", key] => (info.acts_on)(key),
            ["metadata" | "status", ..] => false,
            // A change to a pod template's metadata replaces the pods. Controllers use that to restart them.
            [.., "metadata", "labels" | "annotations", key] => is_by_hand && !is_restart_mark(key),
            [.., "metadata", "labels" | "annotations" | "namespace" | "creationTimestamp"] => false,
            [.., "caBundle"] => false,
            ["rules"] => desired.get("aggregationRule").is_none(),
            ["data", key] if id.is("", "Secret") => is_by_hand && !ISSUED.contains(&key),
            ["spec", name, ..] => !info.set_by_hand.contains(&name) && !is_declared_by_another_name(name),
            _ => true,
        };
        counts && !self.is_anothers(path)
    }

    /// Whether this is an item that a controller may add, or a map of which this manager holds no entry.
    fn is_anothers(&self, path: &FieldPath) -> bool {
        let Comparison { holders, policy, .. } = self.comparison;
        if !path.ends_in_item() {
            return holders
                .all()
                .any(|(_, set)| path.part_of(set).is_some_and(|part| part.entries(&[]).next().is_some()));
        }
        let may_add =
            |manager| !counts(self.comparison, manager) || policy.ignores(self.comparison.id(), path, manager);
        holders.others().any(|(owner, set)| path.is_member_of(set) && may_add(&owner.manager))
    }
}

/// `kubectl rollout restart`, the like in OpenShift's console and Rancher's dashboard, and the provider's own.
fn is_restart_mark(key: &str) -> bool {
    key.ends_with("/restartedAt") || key.contains("cattle.io/") || key.starts_with(STAMP_PREFIX)
}

/// A typed client writes empty maps and lists back, which mean nothing. But an empty selector selects everything.
fn is_filler(live: &Json, path: &FieldPath) -> bool {
    let is_empty = live.is_null() || *live == json!({}) || *live == json!([]);
    is_empty && !path.fields().last().is_some_and(|name| name.ends_with("Selector"))
}
