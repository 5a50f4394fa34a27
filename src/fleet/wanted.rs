//! What one resource wants on one cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;

use super::Clusters;
use crate::cluster::{Cluster, Error, Object, ObjectId, View};
use crate::syntax::digest;

/// An object that depends on what a cluster holds or serves. Its placeholder stands for it in hashes, which must
/// follow from the configuration alone.
#[async_trait]
pub trait Late: Debug + Send + Sync {
    /// Nothing when it cannot be told now, which leaves the object as it is.
    async fn resolve(
        &self,
        placeholder: &Object,
        on: &Cluster,
        all: &Clusters,
        view: View,
    ) -> Result<Option<Object>, Error>;
}

#[derive(Clone, Debug, Default)]
pub struct Wanted {
    /// In any order. The engine orders them by kind and stamps them with their owner.
    pub objects: Vec<Arc<Object>>,
    /// Namespaces to make if they are missing, and never to change.
    pub namespaces: Vec<String>,
    /// CRDs that someone else installs, and without which the controller would exit.
    pub required_crds: Vec<String>,
    /// Which of `objects` are placeholders.
    pub late: BTreeMap<ObjectId, Arc<dyn Late>>,
    /// Objects that cannot turn ready without other clusters, and are not waited for while one of those is out.
    pub relies_on: BTreeMap<ObjectId, BTreeSet<String>>,
    /// Where the user wrote an object, for messages.
    pub origins: BTreeMap<ObjectId, String>,
}

impl Wanted {
    pub fn new(objects: impl IntoIterator<Item = Arc<Object>>) -> Self {
        Self { objects: objects.into_iter().collect(), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    /// The entry in `applied` of a cluster that holds this. The fleet's name is on every object, so it counts.
    pub fn hash(&self, fleet: &str) -> String {
        let objects: BTreeSet<_> = self.objects.iter().map(|object| object.hash()).collect();
        digest::of_json(&(fleet, objects, &self.namespaces), 12)
    }
}
