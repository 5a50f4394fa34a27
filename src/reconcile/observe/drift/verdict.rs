//! Sorts the differences of an object that bears the desired hash: drift, a warning, or nothing. Pure.

use serde_json::{Value as Json, json};

use super::comparison::Comparison;
use super::marks::{self, Rewrite};
use super::{additions, warnings};
use crate::cluster::{FIELD_MANAGER, fields};
use crate::kinds;
use crate::marks::REWRITTEN;
use crate::reconcile::Warning;
use crate::reconcile::observe::diff::FieldChange;
use crate::syntax::json::Lookup;

/// What the fields of one object come to.
#[derive(Default)]
pub struct DriftFindings {
    /// Declared fields that someone has changed or removed.
    pub changed: Vec<FieldChange>,
    pub added: Vec<FieldChange>,
    pub warnings: Vec<Warning>,
    /// Whether a declared field is in somebody else's hands, and `ignore_drift` allows that.
    pub is_partly_ignored: bool,
}

/// `None` if metadata cannot prove the object free of drift.
pub fn from_metadata(comparison: &Comparison<'_>) -> Option<DriftFindings> {
    let Comparison { desired, live, policy, holders, kept, .. } = comparison;
    let is_partly_ignored = !kept.is_empty() || !fields::covers(holders.ours(), desired.manifest());
    if is_partly_ignored {
        let mut held = holders.ours().clone();
        for (other, set) in holders.others() {
            fields::unite(&mut held, &comparison.ignored_part(&other.manager, set));
        }
        let is_still_ignored = kept.iter().all(|kept| {
            let manager = kept.writer.as_ref().map(|writer| writer.manager.as_str());
            policy.rules_for(&live.id).any(|rule| rule.covers(&kept.path, manager))
                || manager.is_some_and(|manager| comparison.is_blank_filled_by(manager, &kept.path))
        });
        if !is_still_ignored || !fields::covers(&held, desired.manifest()) {
            return None;
        }
    }
    let warnings = warnings::of_rewrites(&live.id, &marks::read(live, REWRITTEN), policy).into_iter().collect();
    additions::all(comparison).is_null().then(|| DriftFindings {
        warnings,
        is_partly_ignored,
        ..DriftFindings::default()
    })
}

pub fn from_body(comparison: &Comparison<'_>) -> DriftFindings {
    let (id, added) = (comparison.id(), additions::all(comparison));
    let (recorded, mut rewrites) = (marks::read::<Rewrite>(comparison.live, REWRITTEN), Vec::new());
    let (mut findings, mut admitted) = (DriftFindings::default(), Vec::new());
    for change in comparison.differences() {
        // Admission can take a key out of a map that we hold whole, which looks like a removal but for the record.
        let rewrite = warnings::rewrite(id, &change)
            .filter(|rewrite| change.lost.is_none() || (change.writer.is_none() && recorded.contains(rewrite)));
        if rewrite.is_some() {
            rewrites.extend(rewrite);
        } else if comparison.ignores(&change) {
            findings.is_partly_ignored |= change.lost.is_some();
        } else if is_added_at_admission(comparison, &change) {
            admitted.push(change);
        } else if let Some(warning) = warnings::of_field_set_by_hand(id, &change) {
            findings.warnings.push(warning);
        } else if is_changed(comparison, &change) {
            findings.changed.push(change.masked(id));
        } else if is_added(comparison, &change, &added) {
            findings.added.push(change.masked(id));
        }
    }
    findings.warnings.extend(warnings::of_rewrites(id, &rewrites, comparison.policy));
    findings.warnings.extend(warnings::of_additions(id, &admitted));
    let drifted: Vec<_> = findings.changed.iter().chain(&findings.added).cloned().collect();
    findings.warnings.extend(warnings::of_quick_returns(comparison, &drifted));
    findings
}

/// A default that stands beside a lost field was written by nobody, unless the record of all writers was wiped.
pub fn is_changed(comparison: &Comparison<'_>, change: &FieldChange) -> bool {
    change.lost.is_some()
        && (change.desired.is_some() || change.writer.is_some() || comparison.holders.ours().is_null())
}

/// `added` is the field set of all the additions that are drift.
pub fn is_added(comparison: &Comparison<'_>, change: &FieldChange, added: &Json) -> bool {
    change.desired.is_none() && change.path.depth_in(added, kinds::of(comparison.id()).renamed).is_some()
}

/// What admission adds has no writer, or is inside something that we hold whole. A default looks the same, so the two
/// can be told apart only where all defaults are known.
pub fn is_added_at_admission(comparison: &Comparison<'_>, change: &FieldChange) -> bool {
    let (Some(body), Some(value), None, None) = (&comparison.body, &change.live, &change.desired, &change.lost) else {
        return false;
    };
    let (info, declared) = (kinds::of(comparison.id()), comparison.desired.manifest());
    // A conversion between API versions can store a declared field under its other name.
    let is_converted = |names: &[&str; 2]| {
        names.iter().any(|name| change.path.starts_with(&["spec", name]) && declared.at(&["spec", name]).is_null())
            && names.iter().any(|name| !declared.at(&["spec", name]).is_null())
    };
    change.manager().is_none_or(|manager| manager == FIELD_MANAGER)
        && value != ""
        && *value != json!([])
        && !change.is_default(info.defaults)
        && !info.renamed.iter().any(is_converted)
        && (info.has_known_defaults)(body, &change.path.names())
}

/// A Namespace is shared and bears no hash, so its declared labels and annotations are compared by value.
pub fn of_namespace(comparison: &Comparison<'_>) -> DriftFindings {
    let (id, recorded) = (comparison.id(), marks::read::<Rewrite>(comparison.live, REWRITTEN));
    let (mut findings, mut rewrites) = (DriftFindings::default(), Vec::new());
    for change in comparison.differences() {
        match warnings::rewrite(id, &change).filter(|rewrite| recorded.contains(rewrite)) {
            Some(rewrite) => rewrites.push(rewrite),
            None if is_ignored_on_namespace(comparison, &change) => {}
            None => findings.changed.push(change),
        }
    }
    findings.warnings.extend(warnings::of_rewrites(id, &rewrites, comparison.policy));
    findings
}

/// A value that we still hold differs because the configuration has changed, which is no drift to ignore.
pub fn is_ignored_on_namespace(comparison: &Comparison<'_>, change: &FieldChange) -> bool {
    let is_others = |manager: &str| comparison.holders.others().any(|(other, _)| other.manager == manager);
    change.writer.as_ref().is_none_or(|writer| is_others(&writer.manager)) && comparison.ignores(change)
}
