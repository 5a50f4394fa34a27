//! The release files that the provider installs in the lab.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Result, bail};

use crate::component::Component;
use crate::lab::NotServed;
use crate::workspace::{self, setting};

/// A release mirror on disk.
#[derive(Clone)]
pub struct Releases {
    mirror: PathBuf,
}

impl Releases {
    /// The mirror to use. It holds upstream's files for these versions.
    pub fn find(upstream: &[(Component, String)]) -> Result<Self> {
        let Some(mirror) = setting("KUEUE_RELEASE_MIRROR").map(PathBuf::from).or_else(|| workspace::shared("releases"))
        else {
            return missing("upstream's release files");
        };
        let releases = Self { mirror: std::path::absolute(mirror)? };
        match upstream.iter().find(|(component, version)| !releases.manifest(*component, version).is_file()) {
            Some((component, version)) => missing(&format!("upstream's {} {version}", component.name())),
            None => Ok(releases),
        }
    }

    /// The folder, for the provider's `release_mirror`.
    pub fn mirror(&self) -> &std::path::Path {
        &self.mirror
    }

    /// The file of one release.
    pub fn manifest(&self, component: Component, version: &str) -> PathBuf {
        self.mirror.join(component.name()).join(format!("v{version}")).join("manifests.yaml")
    }
}

impl fmt::Display for Releases {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "upstream's releases in {}", self.mirror.display())
    }
}

fn missing<T>(what: &str) -> Result<T> {
    if setting("ACCEPTANCE_REQUIRE_RELEASES").is_some_and(|value| value != "0") {
        bail!("ACCEPTANCE_REQUIRE_RELEASES is set, and the lab cannot get {what}: set KUEUE_RELEASE_MIRROR");
    }
    Err(NotServed::error(what))
}
