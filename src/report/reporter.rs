//! Takes notes during a run, and keeps the report's file up to date.
//!
//! No call marks the end of a run. So the file is written when the provider is configured, and again whenever the last
//! call in flight ends with something new to say.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::markdown::Markdown;
use super::model::{Recorded, Report};
use super::{fields, json};
use crate::concurrency::{each, lock};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fleet::{Fleet, Proposal};
use crate::impact::Impact;
use crate::operator::placed;

/// One for each run of a provider that has a `report_file`.
pub struct Reporter {
    path: PathBuf,
    notes: Mutex<Recorded>,
    is_stale: AtomicBool,
}

impl Reporter {
    pub fn new(path: PathBuf) -> Self {
        Self { path, notes: Mutex::default(), is_stale: AtomicBool::new(true) }
    }

    fn note(&self, take: impl FnOnce(&mut Recorded)) {
        take(&mut lock(&self.notes));
        self.is_stale.store(true, Ordering::SeqCst);
    }

    pub fn note_apply(&self) {
        self.note(|notes| notes.is_apply = true);
    }

    /// Notes why the report may lack something. With no cluster, that concerns all of them.
    pub fn note_unknown(&self, cluster: Option<&str>, reason: String) {
        self.note(|notes| notes.unknown.entry(reason).or_default().extend(cluster.map(str::to_owned)));
    }

    /// Only summaries are kept, since a detail may quote a credential plugin.
    pub fn note_errors(&self, diagnostics: &Diagnostics) {
        for error in diagnostics.iter().filter(|found| found.fails_an_apply()) {
            self.note(|notes| _ = notes.errors.insert(error.summary.clone()));
        }
    }

    /// Notes each object that changes. One that was compared by its metadata alone is read in full for its fields.
    pub async fn note_changes(&self, proposal: &Proposal<'_>) {
        let all = proposal.changes.iter().flat_map(|(name, changes)| {
            let operator = proposal.operator.map(|operator| Arc::new(placed(operator, changes)));
            changes.changes().map(move |change| (*name, operator.clone(), change))
        });
        let noted = all.map(|(name, operator, change)| async move {
            let mut diff = change.diff.cloned();
            if let Some(partial) = diff.as_mut().filter(|diff| fields::needs_live_body(diff))
                && let Some((cluster, live)) = proposal.clusters.get(name).zip(change.live)
            {
                match cluster.get_again(live).await {
                    Ok(full) => *partial = partial.with_live(full.map(Arc::new)),
                    Err(error) => self.note_unknown(Some(name), format!("{} could not be read: {error}", change.id)),
                }
            }
            let fields = diff.as_ref().map(|diff| fields::of(diff, operator.as_deref())).unwrap_or_default();
            let action = diff.and_then(|diff| diff.action()).unwrap_or(change.action);
            self.note(|notes| notes.change(change.id, name, action, fields));
        });
        each(noted.collect::<Vec<_>>()).await;
    }

    /// Whether the file lacks something that has been noted.
    pub fn is_stale(&self) -> bool {
        self.is_stale.load(Ordering::SeqCst)
    }

    pub fn write(&self, fleet: Option<&Fleet>, impact: &Impact) -> Result<(), Diagnostic> {
        let notes = lock(&self.notes);
        self.is_stale.store(false, Ordering::SeqCst);
        let report = Report { fleet, notes: &notes, impact, now: jiff::Timestamp::now().as_second() };
        replace(&self.path, &report).map_err(|cause| {
            let detail = format!(
                "The report could not be written to {}: {cause}. Set `report_file`, or `KUEUE_REPORT_FILE`, to a file \
                 in a folder that can be written.",
                self.path.display()
            );
            // An error after the writes would taint a new resource, and the next apply would delete its objects.
            let severity = if notes.is_apply { Diagnostic::warning } else { Diagnostic::error };
            severity("The report could not be written", detail)
        })
    }
}

/// Writes beside the file and renames, so that a reader sees the old report or the new one, and never a part.
fn replace(path: &Path, report: &Report<'_>) -> io::Result<()> {
    // A link is followed. A device or a folder is refused, since the rename would put a file in its place.
    let path = &if path.exists() { path.canonicalize()? } else { std::path::absolute(path)? };
    let folder = path.parent().filter(|_| path.is_file() || !path.exists());
    let folder = folder.ok_or_else(|| io::Error::other("it is not a regular file"))?;
    std::fs::create_dir_all(folder)?;
    let draft = tempfile::Builder::new().make_in(folder, |draft| std::fs::File::create_new(draft))?;
    let mut to = BufWriter::new(draft.as_file());
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md")) {
        write!(to, "{}", Markdown(report))?;
    } else {
        json::write(report, &mut to)?;
    }
    to.into_inner()?;
    draft.persist(path)?;
    Ok(())
}
