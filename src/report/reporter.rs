//! Takes notes during a run, and writes the report's files.
//!
//! They are written when the provider is configured, as not finished, and again when Terraform ends the provider. An
//! apply also writes them in between, as news comes.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;

use super::model::{Notice, Recorded, Report};
use super::outcomes::ResourceProgress;
use super::{fields, json, markdown};
use crate::concurrency::{each, lock};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fleet::{Fleet, Outcome, Proposal};
use crate::impact::Impact;
use crate::operator::placed;

const SHORTEST_PAUSE: Duration = Duration::from_millis(200);

/// A write is followed by a pause this many times as long, so that writing takes a tenth of an apply at most.
const PAUSE_PER_WRITE: u32 = 9;

/// One for each run of the provider.
#[derive(Default)]
pub struct Reporter {
    files: Mutex<BTreeSet<PathBuf>>,
    notes: Mutex<Recorded>,
    news: Notify,
    /// What went wrong in a write that no call was waiting for.
    failures: Mutex<Diagnostics>,
}

impl Reporter {
    pub fn set_files(&self, files: BTreeSet<PathBuf>) {
        *lock(&self.files) = files;
    }

    pub fn files(&self) -> BTreeSet<PathBuf> {
        lock(&self.files).clone()
    }

    pub fn has_files(&self) -> bool {
        !lock(&self.files).is_empty()
    }

    fn note(&self, take: impl FnOnce(&mut Recorded)) {
        take(&mut lock(&self.notes));
        self.news.notify_one();
    }

    /// Tells whether this is the first call of the apply.
    pub fn note_apply(&self) -> bool {
        !std::mem::replace(&mut lock(&self.notes).is_apply, true)
    }

    /// Notes why the report may lack something. With no cluster, that concerns all of them.
    pub fn note_unknown(&self, cluster: Option<&str>, reason: String) {
        self.note(|notes| notes.unknown.entry(reason).or_default().extend(cluster.map(str::to_owned)));
    }

    pub fn note_diagnostics(&self, diagnostics: &Diagnostics) {
        diagnostics.iter().for_each(|found| self.note(|notes| notes.diagnostic(found)));
    }

    pub fn note_warnings(&self, warnings: Vec<Notice>) {
        self.note(|notes| notes.warnings.extend(warnings));
    }

    pub fn warnings(&self) -> Vec<Notice> {
        lock(&self.notes).warnings.iter().cloned().collect()
    }

    pub fn has_errors(&self) -> bool {
        !lock(&self.notes).errors.is_empty()
    }

    /// Begins the notes on one resource's apply. The result takes the clusters' outcomes so far, and whether it is over.
    pub fn note_progress<'a>(
        &'a self,
        resource: &'a str,
        fleet: &'a Fleet,
    ) -> impl Fn(&BTreeMap<String, Outcome>, bool) + 'a {
        let mut position = 0;
        self.note(|notes| {
            position = notes.applies.len();
            notes.applies.insert(position, ResourceProgress::new(resource, fleet, &BTreeMap::new(), false));
        });
        move |outcomes, is_over| {
            let progress = ResourceProgress::new(resource, fleet, outcomes, is_over);
            let is_news = lock(&self.notes).applies.get(&position) != Some(&progress);
            if is_news {
                self.note(|notes| _ = notes.applies.insert(position, progress));
            }
        }
    }

    /// Notes what became of a change that its resource's own apply had put off.
    pub fn note_late_outcome(&self, resource: &str, fleet: &Fleet, cluster: &str, outcome: &Outcome) {
        self.note(|notes| {
            _ = notes.applies.values_mut().any(|apply| apply.catch_up(resource, fleet, cluster, outcome))
        });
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

    /// Calls `write`, which tells how long it took, whenever there is news. Never ends.
    pub async fn keep_up<F: Future<Output = Duration>>(&self, write: impl Fn() -> F) {
        loop {
            self.news.notified().await;
            let took = write().await;
            tokio::time::sleep(SHORTEST_PAUSE.max(took * PAUSE_PER_WRITE)).await;
        }
    }

    /// Writes the report of a run that goes on.
    pub fn write(&self, fleet: Option<&Fleet>, impact: &Impact) {
        let notes = lock(&self.notes);
        // The process may end at any moment after the last write, and would leave a draft behind.
        if !notes.is_finished {
            self.write_files(fleet, &notes, impact);
        }
    }

    pub fn write_last(&self, fleet: Option<&Fleet>, impact: &Impact) {
        let mut notes = lock(&self.notes);
        notes.is_finished = true;
        self.write_files(fleet, &notes, impact);
    }

    /// What has gone wrong in writing since this was last asked.
    pub fn take_failures(&self) -> Diagnostics {
        std::mem::take(&mut lock(&self.failures))
    }

    fn write_files(&self, fleet: Option<&Fleet>, notes: &Recorded, impact: &Impact) {
        let report = Report::new(fleet, notes, impact, jiff::Timestamp::now().as_second());
        for path in self.files() {
            let Err(cause) = replace(&path, &report) else { continue };
            let detail = format!(
                "The report could not be written to {}: {cause}. In `report_file` or `report_files`, or in \
                 `KUEUE_REPORT_FILE` or `KUEUE_REPORT_FILES`, name a file in a folder that can be written.",
                path.display()
            );
            // An error after the writes would taint a new resource, and the next apply would delete its objects.
            let severity = if notes.is_apply { Diagnostic::warning } else { Diagnostic::error };
            lock(&self.failures).push(severity("The report could not be written", detail));
        }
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
        to.write_all(markdown::of(report).as_bytes())?;
    } else {
        json::write(report, &mut to)?;
    }
    to.into_inner()?;
    draft.persist(path)?;
    Ok(())
}
