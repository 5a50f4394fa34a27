//! The configured provider, as resources see it.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use super::notes::PlannedKueue;
use crate::cluster::Cluster;
use crate::diagnostic::Diagnostic;
use crate::fleet::{Clusters, Roster};
use crate::release::{Releases, Version};

/// The first Kueue to serve the API version that the typed resources write.
pub const FIRST_V1BETA2: Version = Version::new(0, 15, 0);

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

    /// An error if this run has planned an older Kueue than `what` needs.
    pub fn require_kueue(&self, least: Version, what: &str) -> Result<(), Diagnostic> {
        let Some(planned) = self.notes.with(|planned: &mut PlannedKueue| planned.0).filter(|version| *version < least)
        else {
            return Ok(());
        };
        let detail = format!(
            "{what} needs Kueue {least} or later, and `kueue_config` installs {planned}. Raise its `version`, or write \
             the objects for that release in `kueue_manifests`."
        );
        Err(Diagnostic::error("This Kueue is too old", detail))
    }

    /// Checks the import id of a resource that a fleet has one of.
    pub fn require_fleet_id(&self, id: &str) -> Result<&Self, Diagnostic> {
        let fleet = self.roster.fleet();
        let detail = format!("This resource is imported by the fleet's name, which is {fleet:?}, not {id:?}.");
        if id == fleet { Ok(self) } else { Err(Diagnostic::error("Invalid import id", detail)) }
    }
}

/// One value of each type, for resources to leave to those planned later in the same run. Nothing may rely on one
/// being there: a targeted plan, or an apply, does not visit every resource.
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
