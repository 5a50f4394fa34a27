//! What an apply notes on a cluster before it writes, so that its objects are found again however it ends. Pure.
//!
//! State is saved only after an apply, and a failed first apply saves none. So two annotations stand in for it, each on
//! one object per cluster. Later releases must go on reading them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::Value as Json;

use super::Owner;
use crate::cluster::{Kind, Live, Object, ObjectId};
use crate::kinds;
use crate::syntax::json::set;

/// Says that no state has recorded the object's resource yet. Its value is that resource's id, and those of the earlier
/// tries whose objects the resource has inherited, joined by commas. A first apply removes it once it has succeeded.
pub const UNFINISHED: &str = "kueue.terraform.local/unfinished";

/// The kinds that updates have added to the object's resource, each as `apiVersion/Kind`, joined by commas.
pub const KINDS: &str = "kueue.terraform.local/kinds";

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

/// What the last comparison of one cluster showed about owners, and what has been noted there since.
#[derive(Clone, Default)]
pub struct Page {
    /// The ids of other resources of the fleet that are on objects which we declare.
    pub holders: BTreeSet<String>,
    /// Objects that no state records, or that stayed behind when we took over from another state.
    pub left_behind: Vec<Arc<Live>>,
    /// Our objects that bear either annotation.
    pub annotated: Vec<Arc<Live>>,
    /// Objects are declared, and none of them is there.
    pub is_emptied: bool,
    /// The object of ours that gets the [`KINDS`] annotation. It stays declared, so that no prune takes the note away.
    pub(crate) anchor: Option<Arc<Live>>,
    /// The object that this first apply has given the [`UNFINISHED`] annotation.
    pub(crate) first_write: Option<Arc<Object>>,
}

/// One operation's pages, by cluster.
#[derive(Default)]
pub struct Journal {
    pub unrecorded: Unrecorded,
    pages: Mutex<BTreeMap<String, Page>>,
}

impl Journal {
    pub fn pages(&self) -> BTreeMap<String, Page> {
        self.pages.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn with_page<T>(&self, cluster: &str, use_it: impl FnOnce(&mut Page) -> T) -> T {
        use_it(self.pages.lock().unwrap_or_else(PoisonError::into_inner).entry(cluster.to_owned()).or_default())
    }

    /// `listed` are all the objects that a comparison listed, and `declared` has the live form of each desired object.
    pub(crate) fn note<'a>(
        &self,
        cluster: &str,
        owner: &Owner,
        listed: impl Iterator<Item = &'a Arc<Live>>,
        declared: Vec<Option<&Arc<Live>>>,
    ) {
        let mut page =
            Page { is_emptied: !declared.is_empty() && declared.iter().all(Option::is_none), ..Page::default() };
        for live in listed.filter(|live| !live.is_terminating() && !live.is_controlled()) {
            let is_annotated = |key| live.annotation(key).is_some();
            if owner.owns(live) {
                page.annotated.extend((is_annotated(UNFINISHED) || is_annotated(KINDS)).then(|| live.clone()));
            } else if is_annotated(UNFINISHED)
                || Owner::instance_of(live).is_some_and(|id| owner.predecessors.former.contains(id))
            {
                page.left_behind.push(live.clone());
            }
        }
        let existing = || declared.iter().copied().flatten();
        page.holders = existing().filter_map(|live| owner.other_instance(live)).map(str::to_owned).collect();
        let ours = existing().filter(|live| owner.owns(live) && !live.is_terminating());
        page.anchor = ours.min_by_key(|live| (live.annotation(KINDS).is_none(), cost_of_annotating(&live.id))).cloned();
        self.with_page(cluster, |old| *old = Page { first_write: old.first_write.take(), ..page });
    }

    /// Whether this is a first apply that has not written to the cluster yet.
    pub(crate) fn is_before_first_write(&self, cluster: &str) -> bool {
        matches!(self.unrecorded, Unrecorded::Everything) && self.with_page(cluster, |page| page.first_write.is_none())
    }

    /// Which of these objects must be written alone and first, to bear the [`UNFINISHED`] annotation. It is `None` unless
    /// this is a first apply that has not written to the cluster yet.
    pub(crate) fn choose_first_write(&self, cluster: &str, objects: Vec<&Arc<Object>>) -> Option<usize> {
        if !self.is_before_first_write(cluster) {
            return None;
        }
        let ownable = objects.into_iter().enumerate().filter(|(_, object)| !object.id().is_namespace());
        let (position, object) = ownable.min_by_key(|(_, object)| cost_of_annotating(object.id()))?;
        self.with_page(cluster, |page| page.first_write = Some(object.clone()));
        Some(position)
    }

    /// Adds the [`UNFINISHED`] annotation to every write of the object that was chosen for it.
    pub(crate) fn annotate(&self, cluster: &str, owner: &Owner, id: &ObjectId, body: &mut Json) {
        if self.with_page(cluster, |page| page.first_write.as_ref().is_some_and(|first| first.id() == id)) {
            set(body, &["metadata", "annotations", UNFINISHED], Vec::from_iter(owner.instances()).join(","));
        }
    }
}

/// A patch of a CRD is slow, and the kinds of later stages have controllers that react to one.
fn cost_of_annotating(id: &ObjectId) -> impl Ord + use<> {
    (id.is_crd(), kinds::of(id).stage)
}
