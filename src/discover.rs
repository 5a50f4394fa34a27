//! From a fleet that runs to the Terraform that keeps it so. It only reads.
//!
//! Each resource type imports all that it can (`Resource::import_all`). A resource is kept only if it renders what the
//! clusters hold (`declared`), and Kueue's other objects become YAML. `folder` then writes the HCL, with no I/O.

mod connect;
mod declared;
mod folder;
mod for_each;
mod inventory;
mod layout;
mod references;
mod term;
mod tools;

pub use connect::Request;
pub use folder::{FILES, Files};

use crate::diagnostic::Diagnostics;
use crate::syntax::withheld::WITHHELD;

pub struct Discovery {
    pub files: Files,
    pub resource_count: usize,
    /// Where the clusters disagree, what could not be said, and what to do before the apply.
    pub remarks: Vec<String>,
}

/// `source` is the provider's address, and `progress` is told of each step.
pub async fn discover(request: &Request, source: &str, progress: &dyn Fn(String)) -> Result<Discovery, Diagnostics> {
    let (provider, context) = connect::fleet(request)?;
    let inventory = inventory::read(&context, progress).await?;
    let (declared, mut remarks) = declared::all(&context, &inventory, progress).await?;
    remarks.extend(tools::remarks(&inventory));
    let (resource_count, files) = (declared.len(), folder::write(source, &provider, declared));
    if files.values().any(|text| text.contains(WITHHELD)) {
        remarks.push(format!(
            "A value that is not known to be harmless is withheld, and the files have {WITHHELD} in its place. An apply \
             leaves it as each cluster has it. Replace it with the value, or with a reference to a Secret, before you \
             add a cluster."
        ));
    }
    Ok(Discovery { files, resource_count, remarks })
}
