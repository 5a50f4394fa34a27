//! Runs a credential plugin. `kube` would run it three times, with no time limit, and not again after a 401.

mod redact;

use std::io::ErrorKind;
use std::process::Stdio;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use kube::config::ExecConfig;
use secrecy::SecretString;
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::process::ChildStderr;

use super::user::{ClientCertificate, Pem};
use crate::cluster::error::PluginFailure;
use crate::cluster::{Endpoint, Error};
use crate::syntax::json::{Lookup, drop_nulls};
use crate::syntax::{names, yaml};

/// How long a failed plugin's stderr gets to end. A program that the plugin started may hold it open.
const STDERR_GRACE: Duration = Duration::from_secs(1);
const LONGEST_STDERR: u64 = 1 << 20;

/// What a plugin issued.
pub struct Issued {
    pub token: Option<SecretString>,
    pub certificate: Option<ClientCertificate>,
    pub expiry: Option<Timestamp>,
}

impl Issued {
    /// client-go takes an ExecCredential in JSON or YAML, and an empty field as an absent one.
    fn read(stdout: &[u8]) -> Option<Self> {
        let credential = yaml::parse_one(str::from_utf8(stdout).ok()?, yaml::Limits::USER).ok()?.value;
        let field = |name| Some(credential.text(&["status", name]).trim()).filter(|text| !text.is_empty());
        let certificate = field("clientCertificateData").zip(field("clientKeyData"));
        let issued = Self {
            token: field("token").map(Into::into),
            certificate: certificate
                .map(|(chain, key)| ClientCertificate { chain: Pem::Text(chain.into()), key: Pem::Text(key.into()) }),
            expiry: field("expirationTimestamp").and_then(|time| time.parse().ok()),
        };
        (issued.token.is_some() || issued.certificate.is_some()).then_some(issued)
    }
}

/// Cloud SDKs take a core and a hundred megabytes each.
static RUNNING: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(16);

pub async fn run(plugin: &ExecConfig, endpoint: &Endpoint, limit: Duration) -> Result<Issued, Error> {
    let command = plugin.command.as_deref().unwrap_or_default();
    let summary = |what: String| format!("the exec plugin {command:?} {what}");
    let failed = |what| Error::Credentials(summary(what));
    let _turn = RUNNING.acquire().await;
    let start = |program: &str| {
        tokio::process::Command::new(program)
            .args(plugin.args.iter().flatten())
            .envs(variables(plugin))
            .env("KUBERNETES_EXEC_INFO", request(plugin, endpoint).to_string())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
    };
    let started = start(command).or_else(|cause| {
        // On Windows Rust looks only for an `.exe`. kubectl also finds scripts, which `gcloud` and `az` are there.
        let may_be_script = cfg!(windows) && cause.kind() == ErrorKind::NotFound && !command.contains(['/', '\\']);
        let endings: &[&str] = if may_be_script { &["bat", "cmd"] } else { &[] };
        endings.iter().find_map(|ending| start(&format!("{command}.{ending}")).ok()).ok_or(cause)
    });
    let mut child = started.map_err(|cause| {
        let hint = plugin.install_hint.as_deref().unwrap_or("Install it, or correct `exec.command`");
        failed(format!("cannot be started: {cause}. {hint}"))
    })?;
    let stderr = tokio::spawn(read_stderr(child.stderr.take()));
    let output = tokio::time::timeout(limit, child.wait_with_output())
        .await
        .map_err(|_| failed(format!("did not finish within {limit:?}")))?
        .map_err(|cause| failed(format!("cannot be read: {cause}")))?;
    let what = match Issued::read(&output.stdout) {
        Some(issued) if output.status.success() => return Ok(issued),
        // Its stdout may hold a credential, so it is never quoted.
        None if output.status.success() => "printed no ExecCredential with a token or a certificate".to_owned(),
        _ => format!("failed ({})", output.status),
    };
    let stderr = tokio::time::timeout(STDERR_GRACE, stderr).await.ok().and_then(Result::ok).flatten();
    let stderr = redact::last_lines(&stderr.unwrap_or_default(), &known_secrets(plugin));
    Err(Error::Plugin(PluginFailure { summary: summary(what), stderr }))
}

/// Reads to the end, so that the plugin never blocks on a full pipe, and keeps the start.
async fn read_stderr(pipe: Option<ChildStderr>) -> Option<String> {
    let (mut pipe, mut kept) = (pipe?, Vec::new());
    (&mut pipe).take(LONGEST_STDERR).read_to_end(&mut kept).await.ok()?;
    tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await.ok()?;
    Some(String::from_utf8_lossy(&kept).into_owned())
}

fn variables(plugin: &ExecConfig) -> impl Iterator<Item = (&str, &str)> {
    let entries = plugin.env.iter().flatten();
    entries.filter_map(|entry| Some((entry.get("name")?.as_str(), entry.get("value").map_or("", String::as_str))))
}

/// What the plugin was given that may be a credential, by its configuration or by the provider's own environment.
fn known_secrets(plugin: &ExecConfig) -> Vec<String> {
    let inherited = std::env::vars_os().filter(|(name, _)| names::suggests_a_secret(&name.to_string_lossy()));
    let arguments = secret_arguments(plugin.args.as_deref().unwrap_or_default());
    let configured = variables(plugin).map(|(_, value)| value).chain(arguments).map(str::to_owned);
    configured.chain(inherited.filter_map(|(_, value)| value.into_string().ok())).collect()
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
        let mut cluster = json!({
            "server": endpoint.server.to_string().trim_end_matches('/'),
            "certificate-authority-data": endpoint.authority.as_ref().map(|pem| BASE64_STANDARD.encode(pem)),
            "insecure-skip-tls-verify": endpoint.insecure,
            "tls-server-name": endpoint.tls_server_name,
            "proxy-url": endpoint.proxy_url,
            "config": endpoint.plugin_settings,
        });
        drop_nulls(&mut cluster);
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

    #[test]
    fn a_credential_is_read_in_every_form_that_kubectl_takes() {
        for (stdout, expected) in [
            (r#"{"status":{"token":"a\/b\u002bc"}}"#, Some("a/b+c")),
            ("{\r\n\t\"status\": {\r\n\t\t\"token\": \"a\"\r\n\t}\r\n}\r\n", Some("a")),
            (r#"{"status": {"token": "a", "clientCertificateData": "", "clientKeyData": ""}}"#, Some("a")),
            ("status:\n  token: a\n  expirationTimestamp: 2030-01-01T00:00:00Z\n", Some("a")),
            (r#"{"status": {"token": ""}}"#, None),
            (r#"{"status": {"clientKeyData": "a"}}"#, None),
            ("a bare token", None),
        ] {
            let issued = Issued::read(stdout.as_bytes());
            assert!(issued.as_ref().is_none_or(|issued| issued.certificate.is_none()));
            let token = issued.map(|issued| issued.token.unwrap());
            assert_eq!(token.as_ref().map(secrecy::ExposeSecret::expose_secret), expected, "{stdout}");
        }
    }
}
