//! `explain`: why a job waits, or whether one would start.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args, ValueHint};

use super::asking::{self, ClusterFlags, Format, Refusal};
use crate::inspect::Exit;
use crate::inspect::explain::draft::{self, Draft};
use crate::inspect::explain::find::JobPath;
use crate::inspect::explain::read::{self, Unanswered};
use crate::inspect::terminal::{self, Terminal};
use crate::syntax::yaml::Limits;

#[derive(Args)]
#[command(group(ArgGroup::new("subject").args(["job", "filename"]).required(true)))]
pub struct ExplainFlags {
    /// A job of any kind, or its Workload. Where two share a name, write NAMESPACE/KIND/NAME
    #[arg(value_name = "[NAMESPACE/]NAME")]
    job: Option<JobPath>,
    /// A file of jobs that are not submitted yet, or - for standard input
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    filename: Option<PathBuf>,
    /// The namespace of a job that names none [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    #[arg(short, long, value_enum, default_value = "text")]
    output: Format,
    #[command(flatten)]
    clusters: ClusterFlags,
}

pub async fn run(ExplainFlags { job, filename, namespace, output, clusters }: ExplainFlags) -> Result<Exit, Refusal> {
    let drafts = filename.as_deref().map(jobs_in).transpose()?.unwrap_or_default();
    let targets = clusters.connect()?;
    let namespace = namespace.or(targets.first().map(|target| target.namespace.clone())).unwrap_or_default();
    let mut explanations = Vec::new();
    if let Some(job) = &job {
        explanations.push(read::submitted(&targets, job, &namespace).await.map_err(refusal)?);
    }
    for draft in &drafts {
        explanations.push(read::drafted(&targets, draft, &namespace).await.map_err(refusal)?);
    }
    let text = match output {
        Format::Json => explanations.iter().map(terminal::json).collect(),
        Format::Text => {
            let alone =
                (drafts.len() > 1).then(|| "Each job is judged as if it were the only one submitted.\n".to_owned());
            Vec::from_iter(alone.into_iter().chain(explanations.iter().map(|it| it.text(Terminal::stdout()))))
                .join("\n")
        }
    };
    asking::print(&text)?;
    Ok(explanations.iter().map(|explanation| explanation.exit()).max_by_key(|exit| *exit as u8).unwrap_or(Exit::Yes))
}

fn refusal(unanswered: Unanswered) -> Refusal {
    let exit = if matches!(unanswered, Unanswered::NoSuchJob(_)) { Exit::Usage } else { Exit::Unknown };
    Refusal::new(exit, unanswered.to_string())
}

/// A pipe is read too, so the length is bounded as it comes.
fn jobs_in(path: &Path) -> Result<Vec<Draft>, Refusal> {
    let (is_input, most) = (path == Path::new("-"), (Limits::USER.mebibytes as u64) << 20);
    let read = || {
        let source: Box<dyn Read> = if is_input { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        let mut bytes = Vec::new();
        source.take(most + 1).read_to_end(&mut bytes).map(|_| bytes)
    };
    let jobs = match read() {
        Err(cause) => Err(cause.to_string()),
        Ok(bytes) if bytes.len() as u64 > most => {
            Err(format!("it is over the limit of {} MiB", Limits::USER.mebibytes))
        }
        Ok(bytes) => draft::jobs_in(&bytes),
    };
    let name = if is_input { "standard input".to_owned() } else { path.display().to_string() };
    jobs.map_err(|cause| Refusal::new(Exit::Usage, format!("Cannot read {name}: {}.", cause.trim_end_matches('.'))))
}
