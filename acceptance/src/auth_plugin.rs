//! An exec credential plugin that a test controls.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, quoted};

const API_VERSION: &str = "client.authentication.k8s.io/v1beta1";

/// A program that prints the token it was last given, and counts its runs.
pub struct AuthPlugin {
    command: PathBuf,
    files: Sandbox,
}

impl AuthPlugin {
    /// A plugin that gives this token, with no expiry.
    pub fn new(token: &str) -> Result<Self> {
        let files = Sandbox::new()?;
        let command =
            files.script("auth-plugin", &format!("cd {}\necho >> runs\n. ./behaviour", quoted(files.dir())))?;
        let plugin = Self { command, files };
        plugin.give(token)?;
        Ok(plugin)
    }

    /// The value for a cluster's `exec` attribute.
    pub fn exec(&self) -> Value {
        json!({ "api_version": API_VERSION, "command": self.command })
    }

    /// How often it has run.
    pub fn runs(&self) -> usize {
        fs::read(self.files.dir().join("runs")).map_or(0, |runs| runs.len())
    }

    /// From now on it gives this token, with no expiry.
    pub fn give(&self, token: &str) -> Result<()> {
        self.behave(&print_credential(API_VERSION, json!({ "token": token })))
    }

    /// From now on it gives this token, and says that it expires this long after the present.
    pub fn give_expiring(&self, token: &str, after: Duration) -> Result<()> {
        let expiry = jiff::Timestamp::now().checked_add(after)?.strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        self.behave(&print_credential(API_VERSION, json!({ "token": token, "expirationTimestamp": expiry })))
    }

    /// From now on it prints this to stderr, and fails.
    pub fn fail(&self, message: &str) -> Result<()> {
        self.behave(&format!("printf '%s\\n' {} >&2; exit 1", quoted(message)))
    }

    /// From now on it never answers.
    pub fn hang(&self) -> Result<()> {
        self.behave("exec sleep 3600")
    }

    fn behave(&self, script: &str) -> Result<()> {
        self.files.replace("behaviour", script)
    }
}

/// A shell command that prints an ExecCredential with this status.
pub(crate) fn print_credential(api_version: &str, status: Value) -> String {
    let credential = json!({ "apiVersion": api_version, "kind": "ExecCredential", "status": status });
    format!("printf '%s\\n' {}", quoted(credential.to_string()))
}
