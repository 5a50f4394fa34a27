//! The data sources.

pub mod capacity;
pub mod fleet_status;
