//! Whether one live object is as desired. Pure.
//!
//! The provider's marks are checked first. Then [`verdict`] sorts the object's fields into drift, warnings and what is
//! left alone, from metadata where that is enough.

pub(crate) mod additions;
pub(crate) mod comparison;
pub(crate) mod marks;
pub(crate) mod people;
pub(crate) mod platforms;
pub(crate) mod policy;
pub(crate) mod spare;
#[cfg(test)]
mod tests;
pub(crate) mod verdict;
pub(crate) mod warnings;
pub(crate) mod wording;

use comparison::Comparison;
use policy::DriftPolicy;
use verdict::DriftFindings;

use super::diff::FieldChange;
use crate::cluster::{FieldOwner, Live, Object, ObjectId};
use crate::marks::HASH;
use crate::reconcile::ownership::{HELM_RELEASE, HelmRelease, Owner};
use crate::reconcile::warning::Warning;
use crate::syntax::json::Lookup;

/// Why an object needs attention.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Drift {
    Missing,
    Terminating,
    /// Another resource of the same fleet has its id on the object.
    OtherOwner,
    /// The object was written from another configuration, or its write was cut short.
    Outdated,
    /// A takeover was cut short, so `helm uninstall` could still delete the object.
    HelmAnnotations,
    /// Its metadata cannot prove the object unchanged. Only the full object can tell.
    Unverified,
    /// Someone has changed or removed declared fields. Any fields that were added follow those.
    Changed(Vec<FieldChange>),
    /// Someone has added these fields.
    Added(Vec<FieldChange>),
    /// A Namespace has `labels` or `annotations` of ours that are no longer declared.
    Metadata(&'static str),
    /// A controller whose pods may have loaded another configuration.
    NeedsRestart,
    NotReady(String),
}

/// What the comparison of one object comes to.
#[derive(Clone, Default)]
pub struct DriftVerdict {
    pub drift: Option<Drift>,
    pub warnings: Vec<Warning>,
    /// Whether a declared field is in somebody else's hands, and `ignore_drift` allows that.
    pub is_partly_ignored: bool,
}

impl From<Drift> for DriftVerdict {
    fn from(drift: Drift) -> Self {
        Self { drift: Some(drift), ..Self::default() }
    }
}

impl From<DriftFindings> for DriftVerdict {
    fn from(DriftFindings { changed, added, warnings, is_partly_ignored }: DriftFindings) -> Self {
        let drift = match (changed.is_empty(), added.is_empty()) {
            (true, true) => None,
            (true, false) => Some(Drift::Added(added)),
            (false, _) => Some(Drift::Changed([changed, added].concat())),
        };
        Self { drift, warnings, is_partly_ignored }
    }
}

impl Drift {
    /// The fields that someone has changed, removed or added.
    pub fn fields(&self) -> &[FieldChange] {
        match self {
            Self::Changed(fields) | Self::Added(fields) => fields,
            _ => &[],
        }
    }

    pub fn describe(&self, id: &ObjectId) -> String {
        let detail = match self {
            Self::Missing => Some("missing".to_owned()),
            Self::Terminating => Some("being deleted".to_owned()),
            Self::OtherOwner => Some("held by another resource of this fleet".to_owned()),
            Self::Outdated | Self::Unverified => None,
            Self::HelmAnnotations => Some(format!("the annotation {HELM_RELEASE} was added")),
            Self::Changed(fields) | Self::Added(fields) => return format!("{id}: {}", wording::fields(id, fields)),
            Self::Metadata(map) => Some(format!("metadata.{map}")),
            Self::NeedsRestart => Some("must restart to load its configuration".to_owned()),
            Self::NotReady(reason) => Some(format!("not ready: {reason}")),
        };
        detail.map_or_else(|| id.to_string(), |detail| format!("{id} ({detail})"))
    }
}

pub fn of_object(desired: &Object, live: &Live, owner: &Owner, policy: &DriftPolicy) -> DriftVerdict {
    if let Some(drift) = of_marks(desired, live, owner) {
        return drift.into();
    }
    let comparison = Comparison::new(desired, live, policy);
    let findings =
        if live.is_full() { Some(verdict::from_body(&comparison)) } else { verdict::from_metadata(&comparison) };
    findings.map_or(Drift::Unverified.into(), DriftVerdict::from)
}

fn of_marks(desired: &Object, live: &Live, owner: &Owner) -> Option<Drift> {
    if live.is_terminating() {
        return Some(Drift::Terminating);
    }
    if Owner::instance_of(live).is_some_and(|instance| instance != owner.instance) {
        return Some(Drift::OtherOwner);
    }
    if live.annotation(HASH) != Some(desired.hash()) || Owner::instance_of(live).is_none() || !owner.shares_fleet(live)
    {
        return Some(Drift::Outdated);
    }
    if HelmRelease::of(live).is_some() {
        return Some(Drift::HelmAnnotations);
    }
    None
}

/// A Namespace is shared and bears no ownership labels or hash, so it is compared by value.
pub fn of_namespace(desired: &Object, live: &Live, manager: &str, policy: &DriftPolicy) -> DriftVerdict {
    if live.is_terminating() {
        return Drift::Terminating.into();
    }
    let set = live.applied_by(manager).map(FieldOwner::field_set).unwrap_or_default();
    let has_undeclared = |map: &&str| {
        let mut held = set.entries(&["f:metadata", &format!("f:{map}")]).filter_map(|(key, _)| key.strip_prefix("f:"));
        held.any(|key| desired.manifest().at(&["metadata", map, key]).is_null())
    };
    let mut verdict = DriftVerdict::from(verdict::of_namespace(&Comparison::new(desired, live, policy)));
    verdict.drift = verdict.drift.or(["labels", "annotations"].into_iter().find(has_undeclared).map(Drift::Metadata));
    verdict
}
