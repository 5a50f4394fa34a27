//! One cluster: connect, observe, apply, wait, delete. Knows nothing of Terraform or Kueue.

mod kind;
mod object;

pub use kind::Kind;
pub use object::{InvalidObject, Object, ObjectId};
