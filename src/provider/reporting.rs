//! Ties the report to Terraform's calls.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::plan_note::PlanNotes;
use super::session::Session;
use crate::concurrency::lock;
use crate::diagnostic::Diagnostics;
use crate::fleet::{Fleet, FleetOutcome};
use crate::impact::Impact;
use crate::plugin::Value;
use crate::report::Reporter;

/// How often an apply's outcomes are looked at.
const POLL: Duration = Duration::from_millis(100);

/// The files that the provider block names, or else the environment. An empty name asks for none.
pub fn files(config: &Value) -> BTreeSet<PathBuf> {
    let mut files = BTreeSet::new();
    match (config.get("report_file"), config.get("report_files").plain()) {
        (Value::Null, Value::Null) => {
            files.extend(env::var_os("KUEUE_REPORT_FILE").map(PathBuf::from));
            files.extend(env::var_os("KUEUE_REPORT_FILES").iter().flat_map(env::split_paths));
        }
        (one, several) => {
            let several = if let Value::List(names) = several { names.as_slice() } else { &[] };
            files.extend(several.iter().chain([one]).filter_map(Value::as_str).map(PathBuf::from));
        }
    }
    files.retain(|file| !file.as_os_str().is_empty());
    files
}

/// Replaces the last run's report with one that says that this run has not finished.
pub fn start(reporter: &Reporter, notes: &PlanNotes, session: Option<&Session>, diagnostics: &mut Diagnostics) {
    if !reporter.has_files() {
        return;
    }
    // The report of `terraform apply` replaces that of its plan.
    reporter.note_warnings(notes.own_plans_warnings().unwrap_or_default());
    reporter.note_diagnostics(diagnostics);
    if session.is_none() && !diagnostics.has_errors() {
        reporter.note_unknown(None, "The provider's configuration is not known until apply.".to_owned());
    }
    reporter.write(session.map(|session| &session.context.fleet), &Impact::default());
    // The files that can be written must not call the run a success.
    let failures = reporter.take_failures();
    reporter.note_diagnostics(&failures);
    diagnostics.extend(failures);
}

/// From the first call of an apply on, keeps the report up to date.
pub fn start_apply(reporter: &Arc<Reporter>, session: &Arc<Session>) {
    if !reporter.note_apply() {
        return;
    }
    let (reporter, session) = (reporter.clone(), session.clone());
    tokio::spawn(async move {
        let write = || async {
            let impact = session.assessor.impact().await;
            let started = Instant::now();
            reporter.write(Some(&session.context.fleet), &impact);
            started.elapsed()
        };
        reporter.keep_up(write).await;
    });
}

/// Runs one resource's rollout, and notes how far each cluster has got.
pub async fn follow<T>(
    reporter: Option<&Reporter>,
    (resource, fleet): (&str, &Fleet),
    outcome: &Mutex<FleetOutcome>,
    mut rollout: impl Future<Output = T> + Unpin,
) -> T {
    let Some(reporter) = reporter else { return rollout.await };
    let note = reporter.note_progress(resource, fleet);
    loop {
        let result = tokio::time::timeout(POLL, &mut rollout).await;
        note(&lock(outcome).outcomes, result.is_ok());
        if let Ok(result) = result {
            return result;
        }
    }
}

/// For an apply that failed before its rollout.
pub fn note_not_applied(reporter: &Reporter, resource: &str, fleet: &Fleet) {
    reporter.note_progress(resource, fleet)(&BTreeMap::new(), true);
}

/// Terraform has made its last call, and can no longer be told of a failure. The file then still says that the run has
/// not finished.
pub async fn finish(reporter: &Reporter, session: Option<&Session>, is_interrupted: bool) {
    if is_interrupted {
        reporter.note_unknown(None, "The run was interrupted.".to_owned());
    }
    match session {
        Some(session) => reporter.write_last(Some(&session.context.fleet), &*session.assessor.impact().await),
        None => reporter.write_last(None, &Impact::default()),
    }
    reporter.take_failures().iter().for_each(|failure| tracing::error!("{}", failure.detail));
}
