//! Changing the connections between a MultiKueue manager and its workers, so that none is ever cut.
//!
//! The workers go first and keep the old credentials beside the new. The manager then moves to the new ones. Only once
//! Kueue says that they work do the workers get a second turn, which revokes the old ones.

mod connection;
mod recheck;
mod strategy;
pub mod token;
mod unavailable;

pub use strategy::ConnectionsStrategy;
