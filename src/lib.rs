//! A Terraform provider for Kueue and JobSet on fleets of clusters. `docs/architecture.md` maps the modules.

pub mod cli;
pub mod cluster;
pub mod crypto;
pub mod diagnostic;
pub mod fleet;
pub mod functions;
pub mod kueue;
pub mod plugin;
pub mod provider;
pub mod release;
pub mod resources;
pub mod schema;
pub mod syntax;
