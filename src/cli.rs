//! What the program does when a person runs it.

mod asking;
mod discover;
mod explain;
mod file;
mod install;
mod mirror;
mod naming;
mod status;
mod traps;
mod wait;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgGroup, CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;

use crate::inspect::Exit;
use crate::release::{APPWRAPPER, JOBSET, KUEUE, LWS, MPI_OPERATOR, Version};

/// The provider's `source` in `required_providers`.
const ADDRESS: &str = "terraform.local/kueue/kueue";
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A Terraform and OpenTofu provider that keeps Kueue, JobSet and their queues right on a fleet of clusters.
///
/// Terraform starts this program itself. Run `install` once, so that `terraform init` and `tofu init` find it.
/// `status`, `explain` and `wait` need no Terraform. Under a name such as `kubectl-queues` it is a plugin of kubectl.
#[derive(Parser)]
#[command(version, arg_required_else_help = true)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show what is wrong with a fleet, and who uses what
    ///
    /// It exits with 0 if all is well, 1 if there is a problem, and 3 if it saw none but could not read everything.
    Status(status::StatusFlags),
    /// Say why a job waits and what would make it start, or whether one would start
    ///
    /// It only reads. It exits with 0 if the job runs, has finished or would start, and with 1 if it waits or would wait.
    Explain(explain::ExplainFlags),
    /// Wait until some clusters run no jobs
    ///
    /// It exits with 0 once they are idle, 1 if the time is up, and 3 if a cluster could not be read.
    Wait(wait::WaitFlags),
    /// Copy this program to where `terraform init` and `tofu init` find it
    Install {
        /// A provider mirror folder to use instead of ~/.terraform.d/plugins
        #[arg(long)]
        dir: Option<PathBuf>,
    },
    /// Write the Terraform for a fleet that runs Kueue already
    ///
    /// It only reads the clusters. Release manifests come from KUEUE_RELEASE_MIRROR if it is set, and otherwise from upstream.
    Discover(discover::DiscoverFlags),
    /// Fill a folder with release manifests, for `release_mirror`
    ///
    /// They come from KUEUE_RELEASE_MIRROR if it is set, and otherwise from upstream.
    #[command(group(ArgGroup::new("releases").args(["kueue", "jobset", "lws", "appwrapper", "mpi_operator"]).required(true).multiple(true)))]
    Mirror {
        /// The folder to fill; it is made if it is missing
        dir: PathBuf,
        /// A Kueue release, such as 0.19.2; repeat it for more
        #[arg(long, value_name = "VERSION")]
        kueue: Vec<Version>,
        /// A JobSet release, such as 0.12.0; repeat it for more
        #[arg(long, value_name = "VERSION")]
        jobset: Vec<Version>,
        /// A LeaderWorkerSet release, such as 0.10.0; repeat it for more
        #[arg(long, value_name = "VERSION")]
        lws: Vec<Version>,
        /// An AppWrapper release, such as 1.2.1; repeat it for more
        #[arg(long, value_name = "VERSION")]
        appwrapper: Vec<Version>,
        /// An MPI Operator release, such as 0.8.0; repeat it for more
        #[arg(long, value_name = "VERSION")]
        mpi_operator: Vec<Version>,
    },
    /// Print a script that makes a shell complete this program's commands and flags
    Completions {
        /// The shell that is to read the script
        shell: Shell,
    },
}

pub async fn run() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().collect();
    let program = naming::program(&arguments);
    let (parser, arguments) = naming::adapt(Arguments::command(), arguments);
    let parsed = Arguments::from_arg_matches(&parser.get_matches_from(arguments)).unwrap_or_else(|error| error.exit());
    let reports = match parsed.command {
        Command::Status(flags) => return asking::finish(status::run(flags).await),
        Command::Explain(flags) => return asking::finish(explain::run(flags).await),
        Command::Wait(flags) => return asking::finish(wait::run(flags).await),
        Command::Completions { shell } => {
            return asking::finish(asking::print(&completions(shell, &program)).map(|()| Exit::Yes));
        }
        Command::Install { dir } => vec![install::install(dir)],
        Command::Discover(options) => discover::run(options).await,
        Command::Mirror { dir, kueue, jobset, lws, appwrapper, mpi_operator } => {
            let asked = [
                (&KUEUE, kueue),
                (&JOBSET, jobset),
                (&LWS, lws),
                (&APPWRAPPER, appwrapper),
                (&MPI_OPERATOR, mpi_operator),
            ];
            let wanted = asked.into_iter().flat_map(|(operator, versions)| {
                BTreeSet::from_iter(versions).into_iter().map(move |version| (operator, version))
            });
            mirror::fill(&dir, wanted.collect()).await
        }
    };
    for report in &reports {
        // A reader that has gone away does not undo the work.
        match report {
            Ok(text) => writeln!(io::stdout(), "{text}").ok(),
            Err(text) => writeln!(io::stderr(), "error: {text}").ok(),
        };
    }
    if reports.iter().all(Result::is_ok) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn completions(shell: Shell, program: &str) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), program, &mut script);
    // For bash, clap_complete spells a hyphen in the program's name in two ways, and no command's flags then match.
    String::from_utf8_lossy(&script).replace(&program.replace('-', "__subcmd__"), &program.replace('-', "__"))
}
