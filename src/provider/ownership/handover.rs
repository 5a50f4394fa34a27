//! The replacement of a resource, which passes the objects to the new instance and deletes nothing.
//!
//! Terraform plans the new half with the old half's private bytes, and gives the bytes of that plan to the destroy. So
//! a destroy that comes first is told, and tells the create. Under `create_before_destroy` the create comes first, and
//! before Terraform 1.16 gets nothing from the plan. There the proof is a note in Terraform's own data folder.

use std::path::PathBuf;
use std::{env, fs};

use crate::diagnostic::Diagnostic;
use crate::fleet::{FleetReconciler, unread_advice, unread_summary};
use crate::syntax::digest;

/// What the attribute `handover` says. Terraform drops the warnings of a replacement's plan, so a value must say it.
pub const BY_NOTE: &str = "The objects pass to the new instance. With create_before_destroy, the apply needs the note \
                           that this plan has left in .terraform.";

/// A first apply is removing its `unfinished` annotations. If it is killed then, neither they nor state know of it.
pub const FINISHING: &str = "finishing";

/// About the instance with this id. It holds the prefix of its successor's id if a plan replaces it, or [`FINISHING`].
pub struct Note(PathBuf);

impl Note {
    pub fn of(id: &str) -> Self {
        let data =
            env::var_os("TF_DATA_DIR").filter(|folder| !folder.is_empty()).unwrap_or_else(|| ".terraform".into());
        Self(PathBuf::from(data).join("kueue-handovers").join(digest::of_json(&id, 32)))
    }

    pub fn read(&self) -> Option<String> {
        fs::read_to_string(&self.0).ok()
    }

    pub fn says(&self, text: &str) -> bool {
        self.read().is_some_and(|found| found == text)
    }

    /// A failure is passed over, since an apply that needs the note and lacks it is refused.
    pub fn write(&self, text: &str) {
        _ = self.0.parent().map(fs::create_dir_all);
        _ = fs::write(&self.0, text);
    }

    pub fn forget(&self) {
        _ = fs::remove_file(&self.0);
    }
}

/// The destroy half. It marks the objects as no state's, so that a retry inherits them if the create half fails.
pub async fn release(reconciler: &FleetReconciler<'_>, successor: &str) -> Result<(), Diagnostic> {
    let answers = reconciler.release().await;
    // One mark is enough, since a successor searches every cluster.
    if !answers.iter().any(|(_, answer)| matches!(answer, Ok(true)))
        && let Some((name, Err(error))) = answers.iter().find(|(_, answer)| answer.is_err())
    {
        let advice = unread_advice(error, false);
        let detail =
            format!("The objects on cluster {name:?} cannot be passed to the new instance: {error:#}\n\n{advice}");
        return Err(Diagnostic::error(unread_summary(name, error), detail));
    }
    let replaced = reconciler.owner.instances().map(|id| (id.to_owned(), successor.to_owned()));
    reconciler.call.run.announced().replaced.extend(replaced);
    Note::of(&reconciler.owner.instance).forget();
    Ok(())
}
