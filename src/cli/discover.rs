//! `discover`: writes a Terraform folder for a fleet that runs.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args};

use super::ADDRESS;
use crate::discover::{self, FILES, Files, Request};
use crate::fleet::contexts::{Choice, Contexts};
use crate::syntax::names;
use crate::syntax::prose::{counted, listed};

#[derive(Args)]
#[command(group(ArgGroup::new("clusters").args(["manager", "worker"]).required(true).multiple(true)))]
pub struct DiscoverFlags {
    /// The kubeconfig that has the contexts; repeat it for more
    #[arg(long, value_name = "FILE", required = true)]
    kubeconfig: Vec<PathBuf>,
    /// The MultiKueue manager, if the fleet has one
    #[arg(long, value_name = "[NAME=]CONTEXT")]
    manager: Option<Choice>,
    /// A worker, or a cluster that stands alone; repeat it for more
    #[arg(long, value_name = "[NAME=]CONTEXT")]
    worker: Vec<Choice>,
    /// The fleet's name [default: the first cluster's]
    #[arg(long, value_name = "NAME", value_parser = |text: &str| names::dns_label(text).map(|()| text.to_owned()))]
    fleet: Option<String>,
    /// The folder to write to; it is made if it is missing
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub async fn run(options: DiscoverFlags) -> Vec<Result<String, String>> {
    let DiscoverFlags { kubeconfig, manager, worker, fleet, out } = options;
    let existing: Vec<_> = FILES.into_iter().filter(|name| out.join(name).symlink_metadata().is_ok()).collect();
    if !existing.is_empty() {
        let (out, existing) = (out.display(), listed(existing, FILES.len()));
        return vec![Err(format!("{out} has {existing} already, and nothing is overwritten. Choose another --out."))];
    }
    let request = Request { contexts: Contexts { kubeconfigs: kubeconfig, manager, workers: worker }, fleet };
    let progress = |line: String| _ = writeln!(io::stderr(), "{line}");
    let found = match discover::discover(&request, ADDRESS, &progress).await {
        Ok(found) => found,
        Err(problems) => return problems.iter().map(|one| Err(format!("{}: {}", one.summary, one.detail))).collect(),
    };
    let remarks: String = found.remarks.iter().map(|remark| format!("- {remark}\n")).collect();
    let title = if remarks.is_empty() { "" } else { "\nRead this before you apply:\n" };
    let report = format!(
        "\nWrote {} to {}: {}.\n{title}{remarks}\nRun `terraform init` and `terraform plan` there. No cluster has been changed.",
        counted(found.resource_count, "resource"),
        out.display(),
        listed(found.files.keys(), 6),
    );
    vec![write(&out, &found.files).map(|()| report)]
}

fn write(folder: &Path, files: &Files) -> Result<(), String> {
    files.iter().try_for_each(|(name, text)| {
        let path = folder.join(name);
        let written = fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| File::create_new(&path)?.write_all(text.as_bytes()));
        written.map_err(|cause| format!("Cannot write {}: {cause}. Choose another --out.", path.display()))
    })
}
