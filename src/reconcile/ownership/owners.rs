//! What a comparison of one cluster shows about whose objects are whose. Pure.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Owner;
use super::journal::cost_of_annotating;
use crate::cluster::Live;
use crate::marks::{KINDS, UNFINISHED};

#[derive(Default)]
pub struct Owners {
    /// The ids of other resources of the fleet that are on objects which we declare.
    pub holders: BTreeSet<String>,
    /// Objects that no state records, or that stayed behind when we took over from another state.
    pub left_behind: Vec<Arc<Live>>,
    /// Our objects that bear an annotation of the [`journal`](super::journal).
    pub annotated: Vec<Arc<Live>>,
    /// Objects are declared, and none of them is there.
    pub is_emptied: bool,
    /// The object of ours that gets the [`KINDS`] annotation. It stays declared, so that no prune takes the note away.
    pub anchor: Option<Arc<Live>>,
}

impl Owners {
    /// `listed` are all the objects that a comparison listed, and `declared` has the live form of each desired object.
    pub fn of<'a>(
        owner: &Owner,
        listed: impl Iterator<Item = &'a Arc<Live>>,
        declared: Vec<Option<&Arc<Live>>>,
    ) -> Self {
        let existing = || declared.iter().copied().flatten();
        let ours = existing().filter(|live| owner.owns(live) && !live.is_terminating());
        let mut found = Self {
            holders: existing().filter_map(|live| owner.other_instance(live)).map(str::to_owned).collect(),
            is_emptied: !declared.is_empty() && existing().next().is_none(),
            anchor: ours.min_by_key(|live| (live.annotation(KINDS).is_none(), cost_of_annotating(&live.id))).cloned(),
            ..Self::default()
        };
        for live in listed.filter(|live| !live.is_terminating() && !live.is_controlled()) {
            let is_annotated = |key| live.annotation(key).is_some();
            if owner.owns(live) {
                found.annotated.extend((is_annotated(UNFINISHED) || is_annotated(KINDS)).then(|| live.clone()));
            } else if is_annotated(UNFINISHED)
                || Owner::instance_of(live).is_some_and(|id| owner.predecessors.former.contains(id))
            {
                found.left_behind.push(live.clone());
            }
        }
        found
    }
}
