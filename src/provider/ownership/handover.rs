//! A note from a plan to its apply: this resource may take objects from that one, since both are in one state.
//!
//! The apply runs in another process, which hears only of the resources that change, and of a replaced instance only
//! after its successor is created. Terraform carries nothing from plan to apply for a provider, so the note is an empty
//! file in Terraform's own data folder.

use std::path::PathBuf;
use std::{env, fs};

use crate::diagnostic::Diagnostic;
use crate::syntax::digest;

pub struct Handover(PathBuf);

impl Handover {
    /// `to` identifies the resource that takes the objects, and `from` is the id that they bear now.
    pub fn new(from: &str, to: &str) -> Self {
        let data =
            env::var_os("TF_DATA_DIR").filter(|folder| !folder.is_empty()).unwrap_or_else(|| ".terraform".into());
        Self(PathBuf::from(data).join("kueue-handovers").join(digest::of_json(&(from, to), 32)))
    }

    pub fn is_noted(&self) -> bool {
        self.0.exists()
    }

    /// The error is a warning, since the apply may find out by itself.
    pub fn note(&self) -> Result<(), Diagnostic> {
        let written = self.0.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&self.0, ""));
        written.map_err(|cause| {
            let detail = format!(
                "This resource takes over objects from another in the same state, and {} cannot be written to tell the \
                 apply so: {cause}. If the apply refuses them, set `adopt = true`.",
                self.0.display(),
            );
            Diagnostic::warning("A handover cannot be noted", detail)
        })
    }

    /// A note that stays does no harm, since it names an id that the objects no longer bear.
    pub fn forget(&self) {
        _ = fs::remove_file(&self.0);
    }
}
