//! `kueue_jobset_install`: JobSet.

use super::InstallResource;
use crate::release::JOBSET;
use crate::resources::install;
use crate::schema::{Schema, Shape};

pub const JOBSET_INSTALL: InstallResource = InstallResource { operator: |_| JOBSET.clone(), key: None, schema };

pub fn version_shape() -> Shape {
    Shape::Formatted(|text| install::check_version(&JOBSET, text))
}

fn schema() -> Schema {
    Schema {
        name: "kueue_jobset_install",
        description: "Installs JobSet on every cluster. Give its `version` to the `jobset` attribute of `kueue_config`, \
                      so that Kueue comes after it and queues JobSets.",
        attributes: install::attributes(version_shape(), &[]),
    }
}
