//! What each release takes. `CONTRIBUTING.md` says how to add one.

pub mod fields;
pub mod gates;
pub mod library_gates;
pub mod tls;

use std::ops::Range;

use crate::release::{ConfigTables, Version};

/// Minor releases of version 0.
pub type Minors = Range<u32>;

pub const fn since(minor: u32) -> Minors {
    minor..u32::MAX
}

/// The last patch release of each minor that the tables were compared with, oldest first.
pub fn releases(tables: ConfigTables) -> impl DoubleEndedIterator<Item = Version> {
    let last_patches: &[(u32, u32)] = match tables {
        ConfigTables::Kueue => &[(14, 8), (15, 8), (16, 9), (17, 8), (18, 6), (19, 2), (20, 0)],
        ConfigTables::JobSet => &[(10, 1), (11, 1), (12, 0), (13, 0)],
    };
    last_patches.iter().map(|&(minor, patch)| Version::new(0, minor, patch))
}

/// Whether the tables were compared with this release.
pub fn covers(tables: ConfigTables, version: Version) -> bool {
    releases(tables).any(|last| Version { patch: last.patch, ..version } == last && version <= last)
}
