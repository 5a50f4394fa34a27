//! Terraform's plugin protocol, version 6. Knows nothing of Kubernetes.
//!
//! [`serve`] makes the handshake and answers each call in three steps: decode, ask the [`Provider`], encode.

mod codec;
mod listener;
mod log;
mod messages;
mod proto;
mod provider;
mod server;
mod service;
mod tls;
mod value;

pub use provider::{Applied, Block, BlockAttribute, Change, Function, FunctionError, Instance, Parameter, Presence};
pub use provider::{Provider, Schemas};
pub use server::{ServeError, serve, started_by_terraform};
pub use value::{Type, Value};
