//! From a cluster's connection attributes and kubeconfig to one endpoint. The environment supplies no default.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use http::Uri;
use kube::config::{AuthInfo, Cluster as Server, ExecConfig, Kubeconfig, KubeconfigError};
use reqwest::Url;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use secrecy::SecretString;
use serde::Deserialize;

use super::user::{ClientCertificate, Pem, User, decode_data, set, set_path, set_secret};
use crate::proxy::{self, Proxies};
use crate::syntax::suggest;

/// The extension of a kubeconfig's cluster that holds settings for the exec plugin.
const PLUGIN_EXTENSION: &str = "client.authentication.k8s.io/exec";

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
    /// As it was written.
    pub(crate) proxy_url: Option<String>,
    pub(crate) plugin_settings: Option<serde_json::Value>,
    pub(crate) user: User,
}

impl Endpoint {
    pub(crate) fn is_https(&self) -> bool {
        self.server.scheme_str() == Some("https")
    }

    /// As in client-go, a proxy that is set for the cluster applies whatever `NO_PROXY` says.
    pub(crate) fn proxy(&self) -> Option<Url> {
        match &self.proxy_url {
            Some(url) => proxy::parse(url),
            None => Proxies::from_env().for_url(&self.server.to_string().parse().ok()?).cloned(),
        }
    }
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
    pub fn current_context(&mut self, paths: &[String]) -> Result<Option<String>, ConnectionError> {
        Ok(self.read(paths.iter().map(|path| expand_home(path)).collect())?.current_context.clone())
    }

    /// The namespace that a context names.
    pub fn namespace(&mut self, paths: &[String], context: &str) -> Option<String> {
        let merged = self.read(paths.iter().map(|path| expand_home(path)).collect()).ok()?;
        let entry = merged.contexts.iter().find(|entry| entry.name == context)?;
        set(&entry.context.as_ref()?.namespace).map(str::to_owned)
    }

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
        let inherited = server.insecure_skip_tls_verify.filter(|_| set(&self.cluster_ca_certificate).is_none());
        let insecure = self.insecure.or(inherited).unwrap_or(false);
        let proxy = set(&self.proxy_url).or(set(&server.proxy_url));
        let is_usable = |url: &str| {
            let scheme = url.split_once("://").map(|(scheme, _)| scheme.to_lowercase());
            matches!(scheme.as_deref(), Some("http" | "https" | "socks5" | "socks5h")) && proxy::parse(url).is_some()
        };
        if !proxy.is_none_or(is_usable) {
            return refuse("The proxy's URL must start with http://, https:// or socks5://.");
        }
        let url = server_url(set(&self.host).or(set(&server.server)).unwrap_or_default())?;
        let extension = server.extensions.iter().flatten().find(|extension| extension.name == PLUGIN_EXTENSION);
        Ok(Endpoint {
            user: self.user(user, &url)?,
            server: url,
            authority: self.authority(&server)?,
            insecure,
            tls_server_name: set(&self.tls_server_name).or(set(&server.tls_server_name)).map(str::to_owned),
            proxy_url: proxy.map(str::to_owned),
            plugin_settings: extension.map(|extension| extension.extension.clone()),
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
            decode_data(data)
        } else if let Some(path) = set_path(&server.certificate_authority) {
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
    fn user(&self, mut entry: AuthInfo, server: &Uri) -> Result<User, ConnectionError> {
        let certificate = match (set(&self.client_certificate), set_secret(&self.client_key)) {
            (Some(chain), Some(key)) if chain.contains("-----BEGIN") && key.contains("-----BEGIN") => {
                Some(ClientCertificate { chain: Pem::Text(chain.into()), key: Pem::Text(key.into()) })
            }
            (None, None) => None,
            _ => {
                return refuse("Set `client_certificate` and `client_key` together, as PEM text, not base64 or paths.");
            }
        };
        let (token, username) = (set_secret(&self.token), set(&self.username));
        let has_own_login = token.is_some() || username.is_some() || self.exec.is_some();
        if has_own_login {
            entry.auth_provider = None;
        }
        if certificate.is_some() {
            (entry.client_certificate, entry.client_certificate_data, entry.exec) = (None, None, None);
        }
        let mut user = match server.scheme_str() {
            // client-go never sends a kubeconfig's credentials in clear, as to `kubectl proxy`.
            Some("http") => User::without_credentials(&entry),
            _ => User::from_kubeconfig(&entry).map_err(ConnectionError)?,
        };
        user.certificate = certificate.or(user.certificate);
        if has_own_login {
            (user.token, user.token_file) = (token.map(|token| token.trim().into()), None);
            user.basic = username.map(|name| (name.to_owned(), self.password.clone().unwrap_or_default()));
            user.plugin = self.exec.as_ref().filter(|_| token.is_none()).map(Exec::to_config);
        }
        Ok(user)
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
mod tests;
