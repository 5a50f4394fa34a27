//! What an apply notes on a cluster before it writes, so that its objects are found again however it ends.
//!
//! State is saved only after an apply, and a failed first apply saves none. So two annotations stand in for it, each on
//! one object per cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use serde_json::Value as Json;

use super::Owner;
use crate::cluster::{Kind, Live, Object, ObjectId};
use crate::concurrency::lock;
use crate::kinds;
use crate::marks::{KINDS, UNFINISHED};
use crate::syntax::json::set;

/// The ids that an object's [`UNFINISHED`] annotation names.
pub fn unfinished_ids(live: &Live) -> impl Iterator<Item = &str> {
    live.annotation(UNFINISHED).into_iter().flat_map(|ids| ids.split(','))
}

/// The kinds that an object's [`KINDS`] annotation names.
pub fn added_kinds(live: &Live) -> BTreeSet<Kind> {
    let names = live.annotation(KINDS).into_iter().flat_map(|kinds| kinds.split(','));
    names.filter_map(|name| name.rsplit_once('/')).map(|(api_version, kind)| Kind::new(api_version, kind)).collect()
}

/// The value of a [`KINDS`] annotation, which is null for no kinds.
pub(crate) fn kinds_annotation<'a>(kinds: impl IntoIterator<Item = &'a Kind>) -> Json {
    let names: Vec<_> = kinds.into_iter().map(|kind| format!("{}/{}", kind.api_version, kind.name)).collect();
    (!names.is_empty()).then(|| names.join(",")).into()
}

/// What an operation may write that state does not know of.
#[derive(Default)]
pub enum Unrecorded {
    #[default]
    Nothing,
    /// It is the resource's first apply.
    Everything,
    Kinds(BTreeSet<Kind>),
}

/// What one apply has to note, and where it has.
#[derive(Default)]
pub struct Journal {
    pub unrecorded: Unrecorded,
    /// By cluster, the object that this first apply has given the [`UNFINISHED`] annotation.
    pub(super) first_writes: Mutex<BTreeMap<String, Arc<Object>>>,
}

impl Journal {
    /// Whether this is a first apply that has not written to the cluster yet.
    pub(crate) fn is_before_first_write(&self, cluster: &str) -> bool {
        matches!(self.unrecorded, Unrecorded::Everything) && !lock(&self.first_writes).contains_key(cluster)
    }

    /// Which of these objects must be written alone and first, to bear the [`UNFINISHED`] annotation. It is `None` unless
    /// this is a first apply that has not written to the cluster yet.
    pub(crate) fn choose_first_write(&self, cluster: &str, objects: Vec<&Arc<Object>>) -> Option<usize> {
        if !self.is_before_first_write(cluster) {
            return None;
        }
        let ownable = objects.into_iter().enumerate().filter(|(_, object)| !object.id().is_namespace());
        let (position, object) = ownable.min_by_key(|(_, object)| cost_of_annotating(object.id()))?;
        lock(&self.first_writes).insert(cluster.to_owned(), object.clone());
        Some(position)
    }

    /// Adds the [`UNFINISHED`] annotation to every write of the object that was chosen for it.
    pub(crate) fn annotate(&self, cluster: &str, owner: &Owner, id: &ObjectId, body: &mut Json) {
        if lock(&self.first_writes).get(cluster).is_some_and(|first| first.id() == id) {
            // Under `create_before_destroy`, the state still records the instance that is being replaced.
            let ids = owner.instances().filter(|id| !owner.predecessors.replaced.contains(*id));
            set(body, &["metadata", "annotations", UNFINISHED], Vec::from_iter(ids).join(","));
        }
    }
}

/// A patch of a CRD is slow, and the kinds of later stages have controllers that react to one.
pub(super) fn cost_of_annotating(id: &ObjectId) -> impl Ord + use<> {
    (id.is_crd(), kinds::of(id).stage)
}
