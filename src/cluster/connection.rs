//! From a cluster's connection attributes and kubeconfig to one endpoint. The environment supplies no default.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use kube::config::{AuthInfo, Cluster as Server, ExecConfig, Kubeconfig, KubeconfigError};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use crate::syntax::suggest;

/// The attributes of `hashicorp/kubernetes`, and `config_raw`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Connection {
    host: Option<String>,
    proxy_url: Option<String>,
    cluster_ca_certificate: Option<String>,
    insecure: Option<bool>,
    tls_server_name: Option<String>,
    token: Option<SecretString>,
    username: Option<String>,
    password: Option<SecretString>,
    client_certificate: Option<String>,
    client_key: Option<SecretString>,
    config_path: Option<String>,
    config_paths: Vec<String>,
    config_raw: Option<SecretString>,
    config_context: Option<String>,
    config_context_auth_info: Option<String>,
    config_context_cluster: Option<String>,
    exec: Option<Exec>,
}

#[derive(Deserialize)]
struct Exec {
    api_version: String,
    command: String,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
}

/// Where a cluster is, and who to be there.
#[derive(Clone)]
pub struct Endpoint {
    pub server: Uri,
    /// PEM. Without it, the system's roots.
    pub authority: Option<Vec<u8>>,
    pub insecure: bool,
    pub tls_server_name: Option<String>,
    pub(super) proxy: Option<String>,
    pub(super) user: AuthInfo,
}

/// Says what is wrong and what to do. It never quotes a kubeconfig or a URL, which may hold credentials.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConnectionError(String);

fn refuse<T>(reason: impl Into<String>) -> Result<T, ConnectionError> {
    Err(ConnectionError(reason.into()))
}

/// Kubeconfig files already read, since a whole fleet often shares one.
#[derive(Default)]
pub struct Kubeconfigs(HashMap<Vec<PathBuf>, Kubeconfig>);

impl Kubeconfigs {
    fn read(&mut self, paths: Vec<PathBuf>) -> Result<&Kubeconfig, ConnectionError> {
        use std::collections::hash_map::Entry;
        match self.0.entry(paths) {
            Entry::Occupied(known) => Ok(known.into_mut()),
            Entry::Vacant(slot) => {
                // As in kubectl, a list may name files that are not there, so long as one is.
                let skip_missing = slot.key().iter().any(|path| path.exists());
                let mut merged = Kubeconfig::default();
                for path in slot.key().iter().filter(|path| !skip_missing || path.exists()) {
                    merged = Kubeconfig::read_from(path).and_then(|next| merged.merge(next)).or_else(|error| {
                        refuse(match error {
                            KubeconfigError::ReadConfig(cause, _) => {
                                format!("The kubeconfig {path:?} cannot be read: {cause}. Correct the path.")
                            }
                            _ => format!("{path:?} is not a valid kubeconfig. `kubectl config view` shows why."),
                        })
                    })?;
                    merged.current_context.take_if(|name| name.is_empty());
                }
                Ok(slot.insert(merged))
            }
        }
    }
}

/// Even the smallest kubeconfig with a credential is longer in base64.
const LONGEST_PATH: usize = 256;

/// Modules often pass an empty string for "not set".
fn set(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

fn set_secret(text: &Option<SecretString>) -> Option<&str> {
    text.as_ref().map(ExposeSecret::expose_secret).filter(|text| !text.is_empty())
}

impl Connection {
    /// The checks that need no file.
    pub fn check(&self) -> Result<(), ConnectionError> {
        let sources =
            [set(&self.config_path).is_some(), !self.config_paths.is_empty(), set_secret(&self.config_raw).is_some()];
        // What follows would quote it, credentials and all.
        let is_content = |path: &String| {
            path.contains('\n')
                || path.starts_with('{')
                || (path.len() > LONGEST_PATH && !path.contains('.') && !expand_home(path).exists())
        };
        if self.config_path.iter().chain(&self.config_paths).any(is_content) {
            return refuse("A kubeconfig's content is given as a path. Pass its text in `config_raw`.");
        }
        let selects = [&self.config_context, &self.config_context_auth_info, &self.config_context_cluster];
        match sources.into_iter().filter(|given| *given).count() {
            0 if set(&self.host).is_none() => refuse(
                "It names no connection. Set `host`, `config_path`, `config_paths` or `config_raw`; \
                 the current context and KUBECONFIG are never used unasked.",
            ),
            0 if selects.into_iter().any(|name| set(name).is_some()) => {
                refuse("It names a context but no kubeconfig. Set `config_path`, `config_paths` or `config_raw`.")
            }
            0 | 1 => Ok(()),
            _ => refuse("Set only one of `config_path`, `config_paths` and `config_raw`."),
        }
    }

    pub fn resolve(&self, files: &mut Kubeconfigs) -> Result<Endpoint, ConnectionError> {
        self.check()?;
        let paths: Vec<_> =
            set(&self.config_path).into_iter().chain(self.config_paths.iter().map(String::as_str)).collect();
        let (server, user) = if let Some(text) = set_secret(&self.config_raw) {
            let kubeconfig = Kubeconfig::from_yaml(text)
                .or_else(|_| refuse("`config_raw` is not a valid kubeconfig. Pass its text, not a path or base64."))?;
            self.select(&kubeconfig)?
        } else if paths.is_empty() {
            Default::default()
        } else {
            self.select(files.read(paths.into_iter().map(expand_home).collect())?)?
        };
        let user = self.user(user)?;
        let inherited = server.insecure_skip_tls_verify.filter(|_| set(&self.cluster_ca_certificate).is_none());
        let insecure = self.insecure.or(inherited).unwrap_or(false);
        let proxy = set(&self.proxy_url).or(set(&server.proxy_url));
        let scheme = proxy.map(|proxy| proxy.parse::<Uri>().ok().and_then(|url| url.scheme_str().map(str::to_owned)));
        if scheme.is_some_and(|scheme| !matches!(scheme.as_deref(), Some("http" | "https" | "socks5" | "socks5h"))) {
            return refuse("The proxy's URL must start with http://, https:// or socks5://.");
        }
        Ok(Endpoint {
            server: server_url(set(&self.host).or(set(&server.server)).unwrap_or_default())?,
            authority: self.authority(&server)?,
            insecure,
            tls_server_name: set(&self.tls_server_name).or(set(&server.tls_server_name)).map(str::to_owned),
            proxy: proxy.map(str::to_owned),
            user,
        })
    }

    fn select(&self, config: &Kubeconfig) -> Result<(Server, AuthInfo), ConnectionError> {
        fn find<'a, T>(what: &str, name: &str, all: &'a [T], key: fn(&T) -> &str) -> Result<&'a T, ConnectionError> {
            all.iter().find(|entry| key(entry) == name).ok_or_else(|| {
                let hint = suggest::hint(name, all.iter().map(key));
                ConnectionError(format!("The kubeconfig has no {what} {name:?}.{hint}"))
            })
        }
        let context = match set(&self.config_context).or(set(&config.current_context)) {
            Some(name) => find("context", name, &config.contexts, |entry| &entry.name)?.context.clone(),
            None => None,
        };
        let context = context.unwrap_or_default();
        let server = match set(&self.config_context_cluster).unwrap_or(&context.cluster) {
            "" if set(&self.host).is_some() => None,
            "" => return refuse("The kubeconfig has no current context. Set `config_context`."),
            name => find("cluster", name, &config.clusters, |entry| &entry.name)?.cluster.clone(),
        };
        let user = match set(&self.config_context_auth_info).or(set(&context.user)) {
            Some(name) => find("user", name, &config.auth_infos, |entry| &entry.name)?.auth_info.clone(),
            None => None,
        };
        Ok((server.unwrap_or_default(), user.unwrap_or_default()))
    }

    fn authority(&self, server: &Server) -> Result<Option<Vec<u8>>, ConnectionError> {
        let pem = if let Some(text) = set(&self.cluster_ca_certificate) {
            text.as_bytes().to_vec()
        } else if let Some(data) = set(&server.certificate_authority_data) {
            BASE64_STANDARD.decode(data.split_whitespace().collect::<String>()).unwrap_or_default()
        } else if let Some(path) = set(&server.certificate_authority) {
            std::fs::read(path).or_else(|cause| refuse(format!("The CA file {path:?} cannot be read: {cause}.")))?
        } else {
            return Ok(None);
        };
        if !CertificateDer::pem_slice_iter(&pem).any(|certificate| certificate.is_ok()) {
            return refuse(
                "Its CA holds no PEM certificate. `cluster_ca_certificate` takes the text that starts with \
                 -----BEGIN CERTIFICATE-----, so wrap base64 in `base64decode()` and a path in `file()`.",
            );
        }
        Ok(Some(pem))
    }

    /// Explicit attributes win over the kubeconfig's user.
    fn user(&self, mut user: AuthInfo) -> Result<AuthInfo, ConnectionError> {
        let token = set_secret(&self.token);
        if token.is_some() || self.exec.is_some() || set(&self.username).is_some() {
            (user.token_file, user.auth_provider) = (None, None);
            user.token = token.map(|token| token.trim().into());
            user.username = set(&self.username).map(str::to_owned);
            user.password = self.password.clone();
            user.exec = self.exec.as_ref().map(Exec::to_config);
        }
        match (set(&self.client_certificate), set_secret(&self.client_key)) {
            (Some(certificate), Some(key)) if certificate.contains("-----BEGIN") && key.contains("-----BEGIN") => {
                set_certificate(&mut user, certificate, key);
            }
            (None, None) => {}
            _ => {
                return refuse("Set `client_certificate` and `client_key` together, as PEM text, not base64 or paths.");
            }
        }
        match &user.auth_provider {
            Some(legacy) => refuse(format!(
                "Its kubeconfig user has the auth-provider {:?}, which is not supported. Use that provider's exec plugin.",
                legacy.name
            )),
            None => Ok(user),
        }
    }
}

impl Exec {
    fn to_config(&self) -> ExecConfig {
        let variable = |(name, value): (&String, &String)| {
            HashMap::from([("name".to_owned(), name.clone()), ("value".to_owned(), value.clone())])
        };
        ExecConfig {
            api_version: Some(self.api_version.clone()),
            command: Some(expand_home(&self.command).to_string_lossy().into_owned()),
            args: Some(self.args.clone()),
            env: Some(self.env.iter().map(variable).collect()),
            ..ExecConfig::default()
        }
    }
}

pub(super) fn set_certificate(user: &mut AuthInfo, certificate_pem: &str, key_pem: &str) {
    user.client_certificate_data = Some(BASE64_STANDARD.encode(format!("{certificate_pem}\n")));
    user.client_key_data = Some(BASE64_STANDARD.encode(format!("{key_pem}\n")).into());
}

fn expand_home(path: &str) -> PathBuf {
    match (path.strip_prefix("~/").or(path.strip_prefix("~\\")), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => PathBuf::from(path),
    }
}

/// A bare host always gets https, so that a token is never sent in clear by accident.
fn server_url(host: &str) -> Result<Uri, ConnectionError> {
    let url = if host.contains("://") { host.parse() } else { format!("https://{host}").parse() };
    let usable = |url: &Uri| {
        matches!(url.scheme_str(), Some("http" | "https"))
            && url.query().is_none()
            && url
                .authority()
                .is_some_and(|authority| !authority.host().is_empty() && !authority.as_str().contains('@'))
    };
    url.ok().filter(usable).map_or_else(|| refuse("Its host is not a URL such as https://10.0.0.1:6443."), Ok)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    const KUBECONFIG: &str = "
current-context: one
contexts: [{name: one, context: {cluster: one, user: me}}, {name: other, context: {cluster: two, user: me}}]
clusters: [{name: one, cluster: {server: 'https://one.test'}}, {name: two, cluster: {server: 'https://two.test/k8s'}}]
users: [{name: me, user: {token: from-the-file}}]";

    fn resolve(attributes: Json) -> Result<Endpoint, String> {
        Connection::deserialize(attributes).unwrap().resolve(&mut Kubeconfigs::default()).map_err(|error| error.0)
    }

    #[test]
    fn attributes_win_over_the_kubeconfig() {
        let exec = json!({"api_version": "v1", "command": "login"});
        let endpoint = resolve(json!({"config_raw": KUBECONFIG, "config_context": "other", "exec": exec})).unwrap();
        assert_eq!(endpoint.server, "https://two.test/k8s");
        assert!(endpoint.user.token.is_none() && endpoint.user.exec.is_some());
        assert_eq!(resolve(json!({"config_raw": KUBECONFIG, "host": "bare:1"})).unwrap().server, "https://bare:1");
    }

    #[test]
    fn an_authority_turns_verification_back_on() {
        let unverified = KUBECONFIG.replace("{server:", "{insecure-skip-tls-verify: true, server:");
        assert!(resolve(json!({"config_raw": unverified})).unwrap().insecure);
        let authority = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
        assert!(!resolve(json!({"config_raw": unverified, "cluster_ca_certificate": authority})).unwrap().insecure);
    }

    #[test]
    fn the_first_file_to_name_a_current_context_wins() {
        let folder = tempfile::tempdir().unwrap();
        let paths = [("a", "current-context: ''"), ("b", KUBECONFIG)].map(|(name, text)| {
            std::fs::write(folder.path().join(name), text).unwrap();
            folder.path().join(name)
        });
        assert_eq!(resolve(json!({"config_paths": paths})).unwrap().server, "https://one.test");
    }

    #[test]
    fn a_bad_connection_says_what_to_do_and_quotes_no_secret() {
        for (attributes, expected) in [
            (json!({"token": "hunter22"}), "names no connection"),
            (json!({"host": ""}), "names no connection"),
            (json!({"host": "h", "config_context": "one"}), "no kubeconfig"),
            (json!({"config_path": "a", "config_raw": "hunter22"}), "only one"),
            (json!({"config_path": "/no/such/file"}), "cannot be read"),
            (json!({"config_path": "users:\n- token: hunter22"}), "`config_raw`"),
            (json!({"config_raw": "users: hunter22"}), "not a valid kubeconfig"),
            (json!({"config_raw": KUBECONFIG, "config_context": "othre"}), "Did you mean \"other\"?"),
            (json!({"host": "https://me:hunter22@h"}), "not a URL"),
            (json!({"host": "h", "cluster_ca_certificate": "LS0tLS1CRUdJTg=="}), "base64decode"),
            (json!({"host": "h", "client_key": "hunter22"}), "together"),
            (json!({"host": "h", "proxy_url": "ftp://me:hunter22@p"}), "socks5"),
        ] {
            let message = resolve(attributes).err().unwrap();
            assert!(message.contains(expected) && !message.contains("hunter22"), "{message}");
        }
    }
}
