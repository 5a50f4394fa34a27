//! What resources planned earlier in this run leave for those planned later.

use std::collections::{BTreeMap, BTreeSet};

/// The groups of `kueue_multikueue`: each AdmissionCheck's name, and its workers.
#[derive(Clone, Debug, Default)]
pub struct PlannedGroups(pub BTreeMap<String, BTreeSet<String>>);
