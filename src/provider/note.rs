//! Small files in Terraform's own data folder, by which one process of the provider tells a later one something.

use std::path::PathBuf;
use std::{env, fs};

use crate::syntax::digest;

/// The note about one subject: an instance, by its id, or a fleet's plan.
pub struct Note(PathBuf);

impl Note {
    pub fn of(subject: &str) -> Self {
        let data =
            env::var_os("TF_DATA_DIR").filter(|folder| !folder.is_empty()).unwrap_or_else(|| ".terraform".into());
        Self(PathBuf::from(data).join("kueue-handovers").join(digest::of_json(&subject, 32)))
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
