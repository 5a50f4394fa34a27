//! Who the provider is on a cluster: a kubeconfig's user, read as client-go reads it.

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{AuthInfo, ExecConfig};
use secrecy::{ExposeSecret, SecretString};

use crate::cluster::discovery::collection::escape;

#[derive(Clone, Default)]
pub struct User {
    pub token: Option<SecretString>,
    /// It wins over `token` whenever it can be read.
    pub token_file: Option<String>,
    /// The token is an `oidc` auth-provider's, which only `kubectl` renews.
    pub is_oidc: bool,
    /// A name and a password.
    pub basic: Option<(String, SecretString)>,
    pub certificate: Option<ClientCertificate>,
    pub plugin: Option<ExecConfig>,
    /// The names and values of the `Impersonate-*` headers.
    pub impersonation: Vec<(String, String)>,
}

#[derive(Clone)]
pub struct ClientCertificate {
    pub chain: Pem,
    pub key: Pem,
}

#[derive(Clone)]
pub enum Pem {
    Text(SecretString),
    File(String),
}

/// Modules and kubeconfig generators often write an empty string for "not set".
pub fn set(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

pub fn set_secret(text: &Option<SecretString>) -> Option<&str> {
    text.as_ref().map(ExposeSecret::expose_secret).filter(|text| !text.is_empty())
}

/// `kube` joins each path to its kubeconfig's folder, which turns an empty path into that folder and a separator.
pub fn set_path(path: &Option<String>) -> Option<&str> {
    set(path).filter(|path| !path.ends_with(std::path::is_separator))
}

/// A kubeconfig's `*-data` field, which may be wrapped over lines. Empty if it is not base64.
pub fn decode_data(data: &str) -> Vec<u8> {
    BASE64_STANDARD.decode(data.split_whitespace().collect::<String>()).unwrap_or_default()
}

impl Pem {
    fn either(data: Option<&str>, path: Option<&str>) -> Option<Self> {
        let text = data.map(|data| Self::Text(String::from_utf8_lossy(&decode_data(data)).as_ref().into()));
        text.or(path.map(|path| Self::File(path.to_owned())))
    }
}

impl User {
    /// The user whom a kubeconfig's entry impersonates, with no credential.
    pub fn without_credentials(entry: &AuthInfo) -> Self {
        let Some(name) = set(&entry.impersonate) else { return Self::default() };
        let mut headers = vec![("user".to_owned(), name)];
        headers.extend(set(&entry.impersonate_uid).map(|uid| ("uid".to_owned(), uid)));
        headers.extend(entry.impersonate_groups.iter().flatten().map(|group| ("group".to_owned(), group.as_str())));
        for (key, values) in entry.impersonate_user_extra.iter().flatten() {
            headers.extend(values.iter().map(|value| (format!("extra-{}", escape(key)), value.as_str())));
        }
        let header = |(name, value): (String, &str)| (format!("impersonate-{name}"), value.to_owned());
        Self { impersonation: headers.into_iter().map(header).collect(), ..Self::default() }
    }

    /// The error says what is wrong with the entry, and what to do.
    pub fn from_kubeconfig(entry: &AuthInfo) -> Result<Self, String> {
        let chain = Pem::either(set(&entry.client_certificate_data), set_path(&entry.client_certificate));
        let key = Pem::either(set_secret(&entry.client_key_data), set_path(&entry.client_key));
        let certificate = match (chain, key) {
            (Some(chain), Some(key)) => Some(ClientCertificate { chain, key }),
            (Some(_), None) => {
                return Err("Its kubeconfig user has a client certificate and no key. Add `client-key`.".to_owned());
            }
            (None, _) => None,
        };
        let mut user = Self {
            token: set_secret(&entry.token).map(|token| token.trim().into()),
            token_file: set_path(&entry.token_file).map(str::to_owned),
            basic: set(&entry.username).map(|name| (name.to_owned(), entry.password.clone().unwrap_or_default())),
            certificate,
            ..Self::without_credentials(entry)
        };
        let has_token = user.token.is_some() || user.token_file.is_some();
        match &entry.auth_provider {
            None => {}
            Some(provider) if provider.name == "oidc" && has_token => {}
            Some(provider) if provider.name == "oidc" => {
                let token = provider.config.get("id-token").filter(|token| !token.is_empty());
                let token = token.ok_or("Its kubeconfig user has no `id-token` yet. Any `kubectl get` fetches one.")?;
                (user.token, user.is_oidc) = (Some(token.trim().into()), true);
            }
            Some(provider) => {
                return Err(format!(
                    "Its kubeconfig user has the auth-provider {:?}, which is not supported. Use that provider's exec plugin.",
                    provider.name
                ));
            }
        }
        // client-go runs a plugin only for a user who has no other credential.
        user.plugin = entry.exec.clone().filter(|_| !has_token && user.basic.is_none() && user.certificate.is_none());
        Ok(user)
    }
}
