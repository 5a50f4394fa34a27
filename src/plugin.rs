//! Terraform's plugin protocol, version 6. Knows nothing of Kubernetes.

mod provider;
mod value;

pub use provider::{Applied, Block, BlockAttribute, Change, Function, FunctionError, Instance, Parameter, Presence};
pub use provider::{Provider, Schemas};
pub use value::{Type, Value};
