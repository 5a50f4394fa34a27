//! One issue of a cluster's credentials, and the connections made with it.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use jiff::{SignedDuration, Timestamp};
use secrecy::{ExposeSecret, SecretString};

use super::dial::Dialer;
use super::pool::Pool;
use super::user::User;
use super::{exec, tls};
use crate::cluster::{Endpoint, Error};

pub struct Credentials {
    pub headers: HeaderMap,
    pub token: Option<SecretString>,
    /// A connection proves the client certificate that it was opened with, so it cannot outlive it.
    pub pool: Pool,
    /// Whether asking again could give other credentials.
    pub renewable: bool,
    /// The end of the sentence that reports a 401.
    pub if_refused: &'static str,
    renew_at: Option<Timestamp>,
}

impl Credentials {
    pub async fn issue(endpoint: &Endpoint, limit: Duration) -> Result<Self, Error> {
        let mut user = endpoint.user.clone();
        let renewable = user.plugin.is_some() || user.token_file.is_some();
        let mut renew_at = None;
        if let Some(path) = &user.token_file {
            match tokio::fs::read_to_string(path).await {
                Ok(token) if !token.trim().is_empty() => user.token = Some(token.trim().into()),
                _ if user.token.is_some() => {}
                Ok(_) => return Err(Error::Credentials(format!("the token file {path:?} is empty"))),
                Err(cause) => {
                    return Err(Error::Credentials(format!("the token file {path:?} cannot be read: {cause}")));
                }
            }
        } else if let Some(plugin) = &user.plugin {
            let issued = exec::run(plugin, endpoint, limit).await?;
            renew_at = issued.expiry.and_then(renewal_time);
            user.certificate = issued.certificate.or(user.certificate);
            user.token = issued.token;
        }
        let if_refused = match &user {
            _ if renewable => ", even freshly issued ones",
            User { is_oidc: true, .. } => {
                "; the kubeconfig's `id-token` may have expired, and any `kubectl get` renews it"
            }
            User { token: Some(_), .. } => "; a fixed token may have expired, whereas `exec` renews its own",
            User { certificate: Some(_), .. } => "; the client certificate may have expired, or be another cluster's",
            User { basic: Some(_), .. } => "; Kubernetes itself takes no password",
            _ => "; none were sent, so set `exec`, `token` or `client_certificate`",
        };
        let pool =
            Pool::new(Dialer::new(endpoint, tls::for_server(endpoint, user.certificate.as_ref()).await?)?, limit);
        Ok(Self { headers: headers(&user)?, token: user.token, pool, renewable, if_refused, renew_at })
    }

    pub fn is_current(&self) -> bool {
        self.renew_at.is_none_or(|time| Timestamp::now() < time)
    }
}

/// A little before the expiry. One already past is a clock's error or a cached token, and a 401 will tell.
fn renewal_time(expiry: Timestamp) -> Option<Timestamp> {
    let life = expiry.duration_since(Timestamp::now());
    life.is_positive().then(|| expiry.checked_sub((life / 10).min(SignedDuration::from_secs(10))).ok())?
}

fn headers(user: &User) -> Result<HeaderMap, Error> {
    let authorization = match (&user.token, &user.basic) {
        (Some(token), _) => Some(format!("Bearer {}", token.expose_secret())),
        (None, Some((name, password))) => {
            Some(format!("Basic {}", BASE64_STANDARD.encode(format!("{name}:{}", password.expose_secret()))))
        }
        (None, None) => None,
    };
    let texts =
        authorization.map(|value| (AUTHORIZATION.to_string(), value)).into_iter().chain(user.impersonation.clone());
    let mut headers = HeaderMap::new();
    for (name, text) in texts {
        let unusable = || Error::Credentials(format!("the {name} header holds a character that HTTP forbids"));
        let mut value = HeaderValue::from_str(&text).map_err(|_| unusable())?;
        value.set_sensitive(true);
        headers.append(HeaderName::try_from(&name).map_err(|_| unusable())?, value);
    }
    Ok(headers)
}
