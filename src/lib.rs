//! A Terraform provider for Kueue and JobSet on fleets of clusters. `docs/architecture.md` maps the modules.

pub mod cli;
pub mod cluster;
pub mod concurrency;
pub mod crypto;
pub mod diagnostic;
pub mod discover;
pub mod fleet;
pub mod functions;
pub mod impact;
pub mod kinds;
pub mod kueue;
pub mod multikueue;
pub mod operator;
pub mod plugin;
pub mod provider;
pub mod proxy;
pub mod reconcile;
pub mod release;
pub mod report;
pub mod resources;
pub mod role;
pub mod scheduler;
pub mod schema;
pub mod snapshot;
pub mod syntax;
