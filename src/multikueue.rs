//! Changing the connections between a MultiKueue manager and its workers, so that none is ever cut.
//!
//! The workers go first and keep the old credentials beside the new. The manager then moves to the new ones. Only once
//! Kueue says that they work do the workers get a second turn, which revokes the old ones.

mod recheck;
mod strategy;
pub mod token;
mod unavailable;

use serde_json::Value as Json;

pub use strategy::ConnectionsStrategy;

use crate::cluster::ObjectId;
use crate::fleet::{Desired, Turn};
use crate::kueue::lifecycle::{GROUP, kubeconfig_secret};

fn is_connection(id: &ObjectId) -> bool {
    id.is(GROUP, "MultiKueueCluster")
}

/// The name of the Secret that holds a MultiKueueCluster's kubeconfig.
fn secret_of(connection: &Json) -> String {
    kubeconfig_secret(connection).unwrap_or_default().to_owned()
}

/// The workers that an object on the manager needs.
fn workers_of<'a>(desired: &'a Desired, id: &ObjectId) -> impl Iterator<Item = &'a str> + use<'a> {
    desired.relies_on.get(id).into_iter().flatten().map(String::as_str)
}

/// Whether all the workers that an object needs have had this change.
fn can_work(desired: &Desired, id: &ObjectId, turn: &Turn<'_>) -> bool {
    workers_of(desired, id).all(|worker| !turn.unavailable.contains(worker))
}
