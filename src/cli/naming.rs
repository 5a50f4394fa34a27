//! The name by which the program was called. Under one such as `kubectl-queues` it is a plugin of kubectl.

use std::ffi::OsString;
use std::path::Path;

use clap::Command;

/// What a plugin of kubectl does not list, since it is for Terraform or for a program that a shell calls.
const NOT_FOR_KUBECTL: [&str; 4] = ["install", "discover", "mirror", "completions"];

/// The name of the program's file, or of the link to it.
pub fn program(arguments: &[OsString]) -> String {
    let name = arguments.first().and_then(|first| Path::new(first).file_name()?.to_str());
    let name = name.unwrap_or(env!("CARGO_PKG_NAME"));
    name.strip_suffix(".exe").unwrap_or(name).to_owned()
}

/// As a plugin, the help speaks of `kubectl queues`, and `status` is the command if none is named.
pub fn adapt(command: Command, mut arguments: Vec<OsString>) -> (Command, Vec<OsString>) {
    let program = program(&arguments);
    if !program.starts_with("kubectl-") {
        return (command, arguments);
    }
    let is_for_status = |word: &str| word.starts_with('-') && !["-h", "--help", "-V", "--version"].contains(&word);
    if arguments.get(1).is_none_or(|first| first.to_str().is_some_and(is_for_status)) {
        arguments.insert(1, "status".into());
    }
    // These are kubectl's rules for the name of a plugin's file.
    let typed = program.replace('-', " ").replace('_', "-");
    let about = "Shows who uses what in Kueue's queues and why a job waits, on one cluster or a fleet. It only reads.";
    let command = command.bin_name(typed).about(about).long_about(None);
    (NOT_FOR_KUBECTL.iter().fold(command, |all, name| all.mut_subcommand(name, |one| one.hide(true))), arguments)
}
