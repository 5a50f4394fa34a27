//! What the program does when a person runs it.

pub mod asking;
mod discover;
mod file;
mod install;
mod mirror;
mod traps;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgGroup, Parser, Subcommand};

use crate::release::{APPWRAPPER, JOBSET, KUEUE, LWS, MPI_OPERATOR, Version};

/// The provider's `source` in `required_providers`.
const ADDRESS: &str = "terraform.local/kueue/kueue";
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A Terraform and OpenTofu provider that keeps Kueue, JobSet and their queues right on a fleet of clusters.
///
/// Terraform starts this program itself. Run `install` once, so that `terraform init` and `tofu init` find it.
#[derive(Parser)]
#[command(version, arg_required_else_help = true)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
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
}

pub async fn run() -> ExitCode {
    let reports = match Arguments::parse().command {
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
