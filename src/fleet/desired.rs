//! What one resource wants on one cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;

use super::clusters::Clusters;
use crate::cluster::{Cluster, Error, Live, Object, ObjectId, View};
use crate::syntax::digest;

/// An object whose form depends on what a cluster holds or serves. A placeholder stands for it in hashes, since those
/// must follow from the configuration alone.
#[async_trait]
pub trait DeferredObject: Debug + Send + Sync {
    /// The real object, or `None` if it cannot be worked out now. The live object is then left as it is.
    async fn resolve(
        &self,
        placeholder: &Object,
        on: &Cluster,
        all: &Clusters,
        view: View,
    ) -> Result<Option<Object>, Error>;

    /// While the real object cannot be worked out: false if the live one is seen to be wrong all the same.
    fn may_be_right(&self, _placeholder: &Object, _live: &Live) -> bool {
        true
    }
}

#[derive(Clone, Debug, Default)]
pub struct Desired {
    /// In any order. The engine orders them by kind and adds the ownership labels.
    pub objects: Vec<Arc<Object>>,
    /// Namespaces to create if they are missing, and never to change.
    pub namespaces: Vec<String>,
    /// CRDs that someone else installs, and without which the controller would exit.
    pub required_crds: Vec<String>,
    /// Which of `objects` are placeholders, and how to resolve each.
    pub deferred: BTreeMap<ObjectId, Arc<dyn DeferredObject>>,
    /// The other clusters that an object needs to turn ready. It is not waited for while one of them is unavailable.
    pub relies_on: BTreeMap<ObjectId, BTreeSet<String>>,
    /// Where the user wrote an object, for messages.
    pub origins: BTreeMap<ObjectId, String>,
    /// The objects to hash in place of these: when their namespace came from the cluster and may differ between plans,
    /// or when an earlier provider wrote them in another form.
    pub hashed_as: Option<Vec<Arc<Object>>>,
    /// Why that namespace could not be read. The cluster then counts as unreadable.
    pub unplaced: Option<Error>,
}

impl Desired {
    pub fn new(objects: impl IntoIterator<Item = Arc<Object>>) -> Self {
        Self { objects: objects.into_iter().collect(), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    /// The entry in `applied` of a cluster that holds this. The fleet's name is on every object, so it counts too.
    pub fn hash(&self, fleet: &str) -> String {
        let objects: BTreeSet<_> =
            self.hashed_as.as_ref().unwrap_or(&self.objects).iter().map(|object| object.hash()).collect();
        digest::of_json(&(fleet, objects, &self.namespaces), 12)
    }
}
