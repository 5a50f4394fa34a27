//! `kueue_jobset_install`: JobSet.

use super::install::{self, InstallResource};
use crate::release::Product;
use crate::schema::Schema;

pub const JOBSET_INSTALL: InstallResource = InstallResource { product: Product::JobSet, schema };

fn schema() -> Schema {
    Schema {
        name: "kueue_jobset_install",
        description: "Installs JobSet on every cluster. Give its `version` to the `jobset` attribute of `kueue_config`, \
                      so that Kueue comes after it and queues JobSets.",
        attributes: install::attributes(Product::JobSet, &[]),
    }
}
