//! Runs the provider's program as a person does, to ask the lab's clusters a question.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{Cluster, Lab, workspace};

#[derive(Debug)]
pub struct Answer {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Lab {
    /// The program with these arguments, which spaces divide. `KUBECONFIG` has a context for each cluster, by its name.
    pub fn question(&self, arguments: &str) -> Result<Command> {
        let mut command = self.files().command(workspace::provider_binary()?);
        command.env("KUBECONFIG", std::env::join_paths(self.clusters().map(Cluster::kubeconfig))?);
        command.args(arguments.split(' '));
        Ok(command)
    }

    pub fn ask(&self, arguments: &str) -> Result<Answer> {
        Answer::of(&mut self.question(arguments)?)
    }
}

impl Answer {
    pub fn of(command: &mut Command) -> Result<Self> {
        let output = command.output()?;
        let (stdout, stderr) = (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
        Ok(Self { code: output.status.code(), stdout, stderr })
    }

    /// Fails unless the program ended with this code.
    pub fn exited(self, code: i32) -> Result<Self> {
        ensure!(self.code == Some(code), "it ended with {:?}, not {code}:\n{}{}", self.code, self.stdout, self.stderr);
        Ok(self)
    }

    pub fn json(&self) -> Result<Value> {
        serde_json::from_str(&self.stdout).with_context(|| format!("not JSON:\n{}{}", self.stdout, self.stderr))
    }
}
