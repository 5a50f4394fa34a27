//! Serves Terraform when Terraform started the program, and is a command-line tool otherwise.

use std::error::Error;
use std::process::ExitCode;

use terraform_provider_kueue::provider::KueueProvider;
use terraform_provider_kueue::{cli, crypto, plugin};

fn main() -> ExitCode {
    run().unwrap_or_else(|cause| {
        eprintln!("error: {cause}");
        ExitCode::FAILURE
    })
}

fn run() -> Result<ExitCode, Box<dyn Error>> {
    crypto::install();
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    if !plugin::started_by_terraform() {
        return Ok(runtime.block_on(cli::run()));
    }
    let served = runtime.block_on(plugin::serve(KueueProvider::default()));
    // Terraform allows two seconds to exit, which is no time to wait for a name lookup or a parse.
    runtime.shutdown_background();
    Ok(served.map(|()| ExitCode::SUCCESS)?)
}
