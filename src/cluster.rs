//! One cluster: connect, observe, apply, wait, delete. Knows nothing of Terraform or Kueue.

mod devices;
mod discovery;
mod error;
mod node;
mod object;
mod read;
pub mod rollout;
mod status;
mod transport;
mod watch;
mod write;

pub use devices::Devices;
pub use error::Error;
pub use error::confidential::Confidential;
pub use node::{Allocatable, NodeSpec, Nodes, Sum, Taint};
pub use object::fields;
pub use object::kind::{Kind, group_of, served_versions, storage_version};
pub use object::live::{Detail, Likeness, Live};
pub use object::metadata::FieldOwner;
pub use object::{InvalidObject, Object, ObjectId, is_an_owners_mark};
pub use read::View;
pub use read::pages::Census;
pub use read::query::{Listing, Query};
pub use read::selection::{Extent, Recency};
pub use read::whereabouts::Whereabouts;
pub use status::{Cause, Status};
pub use transport::client::Cluster;
pub use transport::connection::{Connection, ConnectionError, Endpoint, Kubeconfigs};
pub use watch::Changes;
pub use write::{FIELD_MANAGER, Propagation, Written};
