//! Writes a file so that no reader sees half of it.

use std::io::{self, Write};
use std::path::Path;

/// Puts a whole file at `path` in one step, by way of the folder `staging`. A program that runs from the old file
/// goes on running.
#[cfg_attr(not(unix), allow(unused_variables, reason = "only unix has modes"))]
pub fn replace(path: &Path, staging: &Path, bytes: &[u8], mode: u32) -> Result<(), String> {
    let write = || {
        std::fs::create_dir_all(path.parent().unwrap_or(staging))?;
        let mut file = tempfile::NamedTempFile::new_in(staging)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        #[cfg(unix)]
        file.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode))?;
        file.persist(path).map(drop).map_err(io::Error::from)
    };
    write().map_err(|cause| {
        let running = if cfg!(windows) { ", and that no Terraform is running" } else { "" };
        format!("Cannot write {}: {cause}. Check that the folder can be written to{running}.", path.display())
    })
}
