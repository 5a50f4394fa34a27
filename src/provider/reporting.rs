//! Ties the report to Terraform's calls.

use std::path::PathBuf;

use super::session::Session;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::impact::Impact;
use crate::plugin::Value;
use crate::report::Reporter;
use crate::run::Run;

/// The reporter that the provider block or the environment asks for. An empty name asks for none.
pub fn reporter(config: &Value) -> Option<Reporter> {
    let path = match config.get("report_file") {
        Value::Null => std::env::var_os("KUEUE_REPORT_FILE")?,
        value => value.as_str()?.into(),
    };
    (!path.is_empty()).then(|| Reporter::new(PathBuf::from(path)))
}

/// Replaces the last run's report, also if this run turns out to change nothing.
pub fn start(reporter: &Reporter, session: Option<&Session>, diagnostics: &mut Diagnostics) {
    reporter.note_errors(diagnostics);
    if session.is_none() && !diagnostics.has_errors() {
        reporter.note_unknown(None, "The provider's configuration is not known until apply.".to_owned());
    }
    diagnostics.extend(reporter.write(session.map(|session| &session.context.fleet), &Impact::default()).err());
}

/// After a call: brings the report up to date if no other call is left to do that.
pub async fn update(reporter: &Reporter, run: &Run, session: Option<&Session>) -> Result<(), Diagnostic> {
    match session {
        _ if !run.is_idle() || !reporter.is_stale() => Ok(()),
        Some(session) => reporter.write(Some(&session.context.fleet), &*session.assessor.impact().await),
        None => reporter.write(None, &Impact::default()),
    }
}
