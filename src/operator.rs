//! Installing any controller, as described by an [`Operator`](crate::release::Operator): restarting it when its
//! configuration changes, proving that it works, and putting it back if it does not.

mod critical;
mod install;
pub mod kueue;
mod leftovers;
mod placement;
mod pods;
mod probe;
mod relocation;
mod restart;
mod rollback;
pub mod running;
mod soak;
mod strategy;
mod takeover;
mod uninstall;

pub use placement::placed;
pub use strategy::InstallStrategy;
pub use takeover::previous::owner_of;
pub use takeover::previous::running_controller;
