//! What the commands that ask a fleet have in common: the flags for clusters, and how they print and end.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, ValueEnum, ValueHint};

use crate::cluster::Error;
use crate::fleet::contexts::{Choice, Contexts};
use crate::inspect::terminal::safe;
use crate::inspect::{Exit, Target};
use crate::syntax::duration;

#[derive(Args)]
#[command(next_help_heading = "Clusters (with none named, kubectl's current context)")]
pub struct ClusterFlags {
    /// The kubeconfig that has the contexts; repeat it for more [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    kubeconfig: Vec<PathBuf>,
    /// The MultiKueue manager, if the fleet has one
    #[arg(long, value_name = "[NAME=]CONTEXT")]
    manager: Option<Choice>,
    /// A worker, or a cluster that stands alone; repeat it for more
    #[arg(long, visible_alias = "context", value_name = "[NAME=]CONTEXT")]
    worker: Vec<Choice>,
    /// How long to wait for a cluster that does not answer
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration::positive)]
    pub request_timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Why a command has no answer.
pub struct Refusal {
    pub exit: Exit,
    pub messages: Vec<String>,
}

impl Refusal {
    pub fn new(exit: Exit, message: impl Into<String>) -> Self {
        Self { exit, messages: vec![message.into()] }
    }
}

impl ClusterFlags {
    /// The manager and then the workers: at least one cluster. It makes no request.
    pub fn connect(&self) -> Result<Vec<Target>, Refusal> {
        let kubeconfigs = if self.kubeconfig.is_empty() { kubeconfigs_of_kubectl() } else { self.kubeconfig.clone() };
        let contexts = Contexts { kubeconfigs, manager: self.manager.clone(), workers: self.worker.clone() };
        contexts.connect(self.request_timeout).map_err(|problems| Refusal {
            exit: Exit::Usage,
            messages: problems.iter().map(|one| format!("{}: {}", one.summary, one.detail)).collect(),
        })
    }
}

fn kubeconfigs_of_kubectl() -> Vec<PathBuf> {
    let variable = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let named: Vec<_> = std::env::split_paths(&variable).filter(|path| !path.as_os_str().is_empty()).collect();
    if named.is_empty() { vec![PathBuf::from("~/.kube/config")] } else { named }
}

/// Writes to standard output. A reader that has gone away, as `head` does, is no error.
pub fn print(text: &str) -> Result<(), Refusal> {
    let mut output = io::stdout().lock();
    match output.write_all(text.as_bytes()).and_then(|()| output.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Refusal::new(Exit::Unknown, format!("Cannot write the answer: {cause}.")))
        }
        _ => Ok(()),
    }
}

/// What a failed exec plugin printed may tell how to log in. It goes to standard error, since an answer may be kept.
pub fn show_plugin_output(cluster: &str, error: &Error) {
    if let Error::Plugin(_) = error {
        writeln!(io::stderr(), "{}", safe(format!("{cluster}: {error:#}"))).ok();
    }
}

pub fn finish(outcome: Result<Exit, Refusal>) -> ExitCode {
    let exit = outcome.unwrap_or_else(|Refusal { exit, messages }| {
        messages.iter().for_each(|message| _ = writeln!(io::stderr(), "error: {}", safe(message)));
        exit
    });
    ExitCode::from(exit as u8)
}
