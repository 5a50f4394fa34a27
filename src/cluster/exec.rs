//! Runs a credential plugin. `kube` would run it three times, with no time limit, and not again after a 401.

use std::process::Stdio;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use kube::config::ExecConfig;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::json;

use super::{Endpoint, Error};
use crate::syntax::names;

/// What a plugin issued.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Issued {
    pub token: Option<SecretString>,
    pub client_certificate_data: Option<String>,
    pub client_key_data: Option<SecretString>,
    expiration_timestamp: Option<String>,
}

impl Issued {
    pub fn expiry(&self) -> Option<Timestamp> {
        self.expiration_timestamp.as_deref()?.parse().ok()
    }
}

#[derive(Deserialize)]
struct Output {
    status: Issued,
}

/// Cloud SDKs take a core and a hundred megabytes each.
static RUNNING: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(16);

pub async fn run(plugin: &ExecConfig, endpoint: &Endpoint, limit: Duration) -> Result<Issued, Error> {
    let command = plugin.command.as_deref().unwrap_or_default();
    let env: Vec<_> =
        plugin.env.iter().flatten().filter_map(|entry| Some((entry.get("name")?, entry.get("value")?))).collect();
    let failed = |what: String| Error::Credentials(format!("the exec plugin {command:?} {what}"));
    let _turn = RUNNING.acquire().await;
    let running = tokio::process::Command::new(command)
        .args(plugin.args.iter().flatten())
        .envs(env.iter().copied())
        .env("KUBERNETES_EXEC_INFO", request(plugin, endpoint).to_string())
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output();
    let output = tokio::time::timeout(limit, running)
        .await
        .map_err(|_| failed(format!("did not finish within {limit:?}")))?
        .map_err(|cause| {
            let hint = plugin.install_hint.as_deref().unwrap_or("Install it, or correct `exec.command`");
            failed(format!("cannot be started: {cause}. {hint}"))
        })?;
    if !output.status.success() {
        let given = env.iter().map(|(_, value)| value.as_str());
        let secrets = given.chain(secret_arguments(plugin.args.as_deref().unwrap_or_default()));
        let said =
            Error::Credentials(String::from_utf8_lossy(&output.stderr).into_owned()).without(secrets).to_string();
        let lines: Vec<_> = said.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        let last = lines.rchunks(5).next().unwrap_or_default();
        return Err(failed(format!("failed ({}): {}", output.status, last.join(" "))));
    }
    // What it printed may be a credential, so it is never quoted.
    serde_json::from_slice::<Output>(&output.stdout)
        .ok()
        .map(|output| output.status)
        .filter(|issued| issued.token.is_some() || issued.client_key_data.is_some())
        .ok_or_else(|| failed("printed no ExecCredential with a token or a certificate".to_owned()))
}

/// The values of flags such as `--client-secret`. Hiding every argument would leave a plugin's complaint unreadable.
fn secret_arguments(arguments: &[String]) -> impl Iterator<Item = &str> {
    let is_secret = |flag: &str| flag.starts_with('-') && names::suggests_a_secret(flag);
    arguments.iter().enumerate().filter_map(move |(position, argument)| match argument.split_once('=') {
        Some((flag, value)) => is_secret(flag).then_some(value),
        None => arguments.get(position + 1).filter(|_| is_secret(argument)).map(String::as_str),
    })
}

fn request(plugin: &ExecConfig, endpoint: &Endpoint) -> serde_json::Value {
    let mut spec = serde_json::Map::from_iter([("interactive".to_owned(), false.into())]);
    if plugin.provide_cluster_info {
        let cluster = json!({
            "server": endpoint.server.to_string().trim_end_matches('/'),
            "certificate-authority-data": endpoint.authority.as_ref().map(|pem| BASE64_STANDARD.encode(pem)),
            "insecure-skip-tls-verify": endpoint.insecure,
            "tls-server-name": endpoint.tls_server_name,
            "config": plugin.cluster.as_ref().and_then(|cluster| cluster.config.as_ref()),
        });
        spec.insert("cluster".to_owned(), cluster);
    }
    json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_values_of_secret_flags_are_hidden() {
        let arguments = ["get-token", "--cluster", "east", "--client-secret", "a=b", "--Password=c"].map(String::from);
        assert_eq!(secret_arguments(&arguments).collect::<Vec<_>>(), ["a=b", "c"]);
    }
}
