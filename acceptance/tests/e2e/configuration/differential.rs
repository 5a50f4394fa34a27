//! `terraform validate` against the real controller, which checks its file before it connects to anything.

use std::collections::BTreeMap;

use acceptance::NotServed;
use acceptance::prelude::*;

use super::{generator, is_fatal, validate_each, without_a_fleet};

const CASES: u64 = 2000;
/// Terraform's graph grows faster than the number of its resources.
const BATCH: usize = 250;

/// What the controller logs when it gives up on its file, and once it has taken it.
const REFUSALS: [&str; 3] =
    ["Unable to load the configuration", "conflicting feature gates", "Unable to validate the configuration"];
const ACCEPTANCE: &str = "\"msg\":\"Initializing\"";

pub fn validate_agrees_with_the_real_controller(lab: &Lab) -> Result<()> {
    let gates: Vec<_> = gates_of_the_controller(lab)?.into_keys().collect();
    let files: Vec<_> = (0..CASES).map(|seed| generator::file(seed, &gates)).collect();
    let tf = without_a_fleet(lab)?;
    let (mut accepted, mut disagreements) = (0, Vec::new());
    for files in files.chunks(BATCH) {
        let expressions: Vec<_> = files.iter().map(|file| hcl(file.as_str())).collect();
        for (file, found) in files.iter().zip(validate_each(&tf, &expressions)?) {
            let refusal = refusal_by_the_controller(lab, file)?;
            accepted += u64::from(refusal.is_none());
            if refusal.is_some() != is_fatal(&found) {
                let theirs = refusal.as_deref().unwrap_or("accepted");
                disagreements.push(format!("{file}controller: {theirs}\nprovider: {found:?}\n"));
            }
        }
    }
    println!("{CASES} configurations, of which the controller took {accepted}; {} disagreements", disagreements.len());
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    assert!((CASES / 4..CASES * 3 / 4).contains(&accepted), "the cases are too one-sided to show much");
    Ok(())
}

/// Why the controller does not take a file, if it does not.
pub fn refusal_by_the_controller(lab: &Lab, file: &str) -> Result<Option<String>> {
    let log = run(lab, file)?;
    let refusal = log.lines().find(|line| REFUSALS.iter().any(|refusal| line.contains(refusal)));
    ensure!(refusal.is_some() != log.contains(ACCEPTANCE), "the controller gave no verdict on\n{file}\n{log}");
    Ok(refusal.and_then(|line| line.split("\"stacktrace\"").next()).map(str::to_owned))
}

/// The controller's log. With no environment and a kubeconfig that is not there, it exits before it dials or listens.
fn run(lab: &Lab, file: &str) -> Result<String> {
    let controller =
        std::env::var_os("KUEUE_BIN").ok_or_else(|| NotServed::error("the real controller in KUEUE_BIN"))?;
    let (config, home) = (lab.files().write("differential/config.yaml", file)?, lab.files().dir().join("differential"));
    let mut command = lab.files().command(controller);
    command.env_clear().env("HOME", &home).arg("--config").arg(config).arg("--kubeconfig").arg(home.join("absent"));
    Ok(String::from_utf8_lossy(&command.arg("--zap-log-level=2").output()?.stderr).into_owned())
}

/// The gates that the controller says it has, so that the cases owe nothing to the provider's tables.
pub fn gates_of_the_controller(lab: &Lab) -> Result<BTreeMap<String, bool>> {
    let log = run(lab, generator::EMPTY)?;
    let mut lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let gates =
        lines.find_map(|line| line["featureGates"].as_object().cloned()).context("the controller logged no gates")?;
    Ok(gates.into_iter().map(|(name, is_on)| (name, is_on == true)).collect())
}
