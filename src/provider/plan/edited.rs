//! Tells that a file was edited after the plan that is being applied. Pure.
//!
//! Terraform plans again at apply, and blames the provider for each value that differs. That second plan is not marked
//! as such and is told nothing of the first, but it is given what the refresh left in the private bytes.

use std::collections::BTreeMap;

use crate::diagnostic::{Diagnostic, Path};
use crate::resources::{FILE_HASHES, Rendering};
use crate::syntax::json::Lookup;
use crate::syntax::prose::listed;

/// The hash of each file's objects, by its path.
pub type FileHashes = BTreeMap<String, String>;

pub fn hashes(rendering: &Rendering) -> FileHashes {
    let all = rendering.computed.get(FILE_HASHES).into_iter().flat_map(|hashes| hashes.entries(&[]));
    all.map(|(path, hash)| (path.clone(), hash.text(&[]).to_owned())).collect()
}

/// The error if a file no longer holds what the refresh read.
pub fn refusal(refreshed: &FileHashes, now: &FileHashes) -> Option<Diagnostic> {
    let is_edited = |path: &&String| refreshed.get(*path).is_some_and(|hash| now.get(*path) != Some(hash));
    let edited: Vec<_> = now.keys().filter(is_edited).collect();
    let detail = format!(
        "This was edited after Terraform last refreshed the resource: {}. An apply writes only what its plan has shown, \
         so nothing of this resource was written.\n\nPlan again, without `-refresh=false`.",
        listed(&edited, 10),
    );
    (!edited.is_empty()).then(|| Diagnostic::error("A file has changed since the plan", detail).at(Path::root("files")))
}
