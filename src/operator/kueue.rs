//! The checks of an install that know Kueue: its connections, its jobs, its aggregated API and its upgrades.

pub mod api_services;
pub mod connections;
pub mod evictions;
pub mod upgrade;
pub mod workers;
