//! Upstream's release manifests: fetch, cache and customise.

mod cache;
mod download;
mod error;
mod manifest;
pub mod patch;
mod product;
mod releases;
mod source;
mod version;

use std::sync::Arc;

pub use product::Product;
pub use releases::Releases;
pub use source::file_in_mirror;
pub use version::Version;

use crate::cluster::Object;

/// One release's `manifests.yaml`, parsed.
#[derive(Debug)]
pub struct Release {
    pub product: Product,
    pub version: Version,
    /// Of the file's bytes.
    pub sha256: String,
    pub objects: Vec<Arc<Object>>,
}
