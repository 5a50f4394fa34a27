//! What resources planned earlier in this run leave for those planned later.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value as Json;

use super::{Context, Review};
use crate::cluster::Object;
use crate::release::Version;

/// The version of `kueue_config`.
#[derive(Clone, Debug, Default)]
pub struct PlannedKueue(pub Option<Version>);

/// The groups of `kueue_multikueue`: each AdmissionCheck's name, and its workers.
#[derive(Clone, Debug, Default)]
pub struct PlannedGroups(pub BTreeMap<String, BTreeSet<String>>);

/// The CRDs in any `kueue_manifests`, by cluster.
#[derive(Debug, Default)]
pub struct PlannedCrds(pub BTreeMap<String, BTreeSet<String>>);

/// By name. Resources for different clusters may share one.
#[derive(Debug, Default)]
pub struct PlannedFlavors(pub BTreeMap<String, Vec<Arc<PlannedFlavor>>>);

impl PlannedFlavors {
    pub fn add(flavor: &Object, review: &Review<'_>, context: &Context) {
        let planned = Arc::new(PlannedFlavor {
            spec: flavor.outline()["spec"].clone(),
            clusters: review.rendering.clusters.keys().cloned().collect(),
            is_changed: !review.changed.is_empty(),
        });
        context.notes.with(|all: &mut Self| all.0.entry(flavor.id().name.clone()).or_default().push(planned));
    }
}

#[derive(Debug)]
pub struct PlannedFlavor {
    pub spec: Json,
    pub clusters: BTreeSet<String>,
    pub is_changed: bool,
}
