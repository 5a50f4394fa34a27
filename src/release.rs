//! Upstream's release manifests: fetch, cache and customise.

mod cache;
mod download;
mod error;
mod image;
mod known;
mod manifest;
mod operator;
pub mod patch;
mod releases;
mod source;
mod version;

use std::sync::Arc;

pub use image::Image;
pub use known::{APPWRAPPER, JOB_OPERATORS, JOBSET, KUEUE, LWS, MPI_OPERATOR, OPERATORS, by_name_alone};
pub use operator::{APP_NAME, CONTAINERS, ConfigFile, ConfigTables, Operator, WebhookProbe};
pub use releases::Releases;
pub use source::file_in_mirror;
pub use version::Version;

use crate::cluster::Object;

/// One release's `manifests.yaml`, parsed.
#[derive(Debug)]
pub struct Release {
    /// With the names that this file has.
    pub operator: Operator,
    pub version: Version,
    /// Of the file's bytes.
    pub sha256: String,
    pub objects: Vec<Arc<Object>>,
}
