//! Many clusters: who is in the fleet, and the waves in which a change reaches them. It knows no kind of object.
//!
//! A [`FleetReconciler`] is one resource's operation on every cluster. Its [`Strategy`] says how that resource changes
//! one cluster, and in what order the clusters go. A destroy is an apply with nothing desired.

mod batch;
mod clusters;
pub mod contexts;
mod deferred;
mod desired;
mod guard;
pub mod guarded;
pub mod holds;
mod members;
mod migrations;
mod objects;
mod outcome;
mod reconciler;
pub mod rollout;
mod search;
mod status;
mod strategy;
mod turn;
mod warnings;
mod waves;

pub use clusters::Clusters;
pub use desired::{DeferredObject, Desired};
pub use guard::{Guard, Proposal};
pub use members::{Fleet, Member};
pub use objects::Objects;
pub use outcome::{FleetOutcome, Outcome, unread_advice, unread_summary};
pub use reconciler::{ClusterPlan, FleetPlan, FleetReconciler, Observation};
pub use search::Search;
pub use status::ClusterStatus;
pub use strategy::{Destination, Pass, Soak, Strategy, Turn, TurnResult};
pub use waves::{ControllerState, Order, Rollout};

pub use crate::role::Role;
