//! The configured provider, as resources see it.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use crate::cluster::Cluster;
use crate::diagnostic::Diagnostic;
use crate::fleet::{Clusters, Roster};
use crate::release::Releases;

pub struct Context {
    pub roster: Roster,
    pub releases: Releases,
    pub clusters: Clusters,
    pub notes: Notes,
}

impl Context {
    pub fn new(roster: Roster, releases: Releases, clusters: Clusters) -> Self {
        Self { roster, releases, clusters, notes: Notes::default() }
    }

    /// Nothing for a cluster that is paused, or whose connection is not known yet.
    pub fn cluster(&self, name: &str) -> Option<&Cluster> {
        self.clusters.get(name)
    }

    /// Checks the import id of a resource that a fleet has one of.
    pub fn require_fleet_id(&self, id: &str) -> Result<&Self, Diagnostic> {
        let fleet = self.roster.fleet();
        let detail = format!("This resource is imported by the fleet's name, which is {fleet:?}, not {id:?}.");
        if id == fleet { Ok(self) } else { Err(Diagnostic::error("Invalid import id", detail)) }
    }
}

/// One value of each type, for resources to leave to those planned later in the same run. Good for warnings only:
/// a targeted plan, or an apply, does not visit every resource.
#[derive(Default)]
pub struct Notes(Mutex<HashMap<TypeId, Box<dyn Any + Send>>>);

impl Notes {
    pub fn with<T: Default + Send + 'static, R>(&self, use_it: impl FnOnce(&mut T) -> R) -> R {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match all.entry(TypeId::of::<T>()).or_insert_with(|| Box::<T>::default()).downcast_mut() {
            Some(note) => use_it(note),
            None => use_it(&mut T::default()),
        }
    }
}
