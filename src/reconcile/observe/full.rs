//! Reads in full the objects that a comparison has seen only the metadata of.

use std::ops::Deref;
use std::sync::Arc;

use crate::cluster::{Error, Live, ObjectId};
use crate::concurrency::at_most;
use crate::reconcile::{ChangeSet, ClusterReconciler, Failure, ObjectDiff};

/// The most gets in flight to one cluster.
const GETS_AT_ONCE: usize = 8;

/// A live object that was read in full, or changes whose objects to write all were. A rollback starts from these.
pub struct Full<T>(T);

impl<T> Deref for Full<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl Full<Arc<Live>> {
    pub fn of(live: Arc<Live>) -> Option<Self> {
        live.is_full().then_some(Self(live))
    }
}

impl Full<ChangeSet> {
    pub async fn read(on: &ClusterReconciler<'_>, changes: &ChangeSet) -> Result<Self, Failure> {
        chosen(on, changes, |_| true).await.map(Self).map_err(|(id, error)| on.failed(&id, error))
    }

    /// The same changes, with another live form of each object for which `other` gives one.
    pub fn with_live(&self, mut other: impl FnMut(&ObjectDiff) -> Option<Full<Arc<Live>>>) -> Self {
        let swap = |diff: &ObjectDiff| other(diff).map_or_else(|| diff.clone(), |live| diff.with_live(Some(live.0)));
        Self(self.with_objects(self.objects().iter().map(swap)))
    }
}

/// The same changes, with the chosen objects to write read in full. An error names its object.
pub async fn chosen(
    on: &ClusterReconciler<'_>,
    changes: &ChangeSet,
    is_chosen: fn(&ObjectId) -> bool,
) -> Result<ChangeSet, (ObjectId, Error)> {
    let reads = changes.objects().iter().map(|diff| async move {
        if !(diff.needs_write() && is_chosen(diff.id())) {
            return Ok(diff.clone());
        }
        object(on, diff).await.map_err(|error| (diff.id().clone(), error))
    });
    let objects: Result<Vec<_>, _> = at_most(GETS_AT_ONCE, reads).await.into_iter().collect();
    Ok(changes.with_objects(objects?))
}

pub(super) async fn object(on: &ClusterReconciler<'_>, diff: &ObjectDiff) -> Result<ObjectDiff, Error> {
    Ok(match diff.live().filter(|live| !live.is_full()) {
        Some(live) => diff.with_live(on.cluster.get_again(live).await?.map(Arc::new)),
        None => diff.clone(),
    })
}
