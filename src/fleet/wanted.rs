//! What one resource wants on one cluster.

use std::sync::Arc;

use crate::cluster::Object;

#[derive(Clone, Debug, Default)]
pub struct Wanted {
    /// In any order. The engine orders them by kind and stamps them with their owner.
    pub objects: Vec<Arc<Object>>,
    /// Namespaces to make if they are missing, and never to change.
    pub namespaces: Vec<String>,
    /// CRDs that someone else installs, and without which the controller would exit.
    pub required_crds: Vec<String>,
}

impl Wanted {
    pub fn new(objects: impl IntoIterator<Item = Arc<Object>>) -> Self {
        Self { objects: objects.into_iter().collect(), ..Self::default() }
    }
}
