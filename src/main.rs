//! Serves Terraform when Terraform started the program, and is a command-line tool otherwise.

use std::error::Error;
use std::process::ExitCode;

use terraform_provider_kueue::{cli, crypto};

fn main() -> ExitCode {
    run().unwrap_or_else(|cause| {
        eprintln!("error: {cause}");
        ExitCode::FAILURE
    })
}

fn run() -> Result<ExitCode, Box<dyn Error>> {
    crypto::install();
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    Ok(runtime.block_on(cli::run()))
}
