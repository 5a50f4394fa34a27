//! Why a request failed. No variant holds a credential.

pub mod confidential;

use std::fmt;
use std::time::Duration;

use self::confidential::{Confidential, HIDDEN};
use super::Kind;
use super::status::{Cause, Class, Status};
use crate::diagnostic::PLUGIN_SAYS;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// No connection could be made.
    #[error("{0}")]
    Connect(String),
    #[error("the connection broke: {0}")]
    Broken(String),
    #[error("no answer within {0:?}")]
    Timeout(Duration),
    /// There were no credentials to send, or the server refused them.
    #[error("{0}")]
    Credentials(String),
    #[error(transparent)]
    Plugin(PluginFailure),
    #[error("the cluster does not serve {0}")]
    NotServed(Kind),
    #[error("not permitted to {verb} {kind}: {message}")]
    Forbidden { verb: &'static str, kind: String, message: String },
    #[error("{0}")]
    Status(Box<Status>),
    #[error("the answer is not a Kubernetes API server's ({0})")]
    Garbled(String),
    #[error("{0}")]
    Unusable(String),
}

/// An exec plugin that exited with an error.
///
/// `{}` gives only the provider's own words, and is safe to store. `{:#}` adds the plugin's, and is for diagnostics
/// alone: hiding what looks like a credential is a guess, and state, plans and reports are kept and shared.
#[derive(Clone, Debug, thiserror::Error)]
pub struct PluginFailure {
    pub(super) summary: String,
    pub(super) stderr: Vec<String>,
}

impl fmt::Display for PluginFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary)?;
        if f.alternate() {
            self.stderr.iter().try_for_each(|line| write!(f, "\n{PLUGIN_SAYS}{line}"))?;
        }
        Ok(())
    }
}

impl Error {
    /// The API server's answer, if it refused the request for any reason but credentials and permissions.
    pub fn status(&self) -> Option<&Status> {
        match self {
            Self::Status(status) => Some(status),
            _ => None,
        }
    }

    /// Each fault that the API server found in a refused object.
    pub fn causes(&self) -> &[Cause] {
        self.status().map_or(&[], |status| &status.causes)
    }

    /// A denial has whatever code its author chose, which then says nothing about the object.
    fn is_status(&self, code: u16) -> bool {
        self.status().is_some_and(|status| status.code == code && status.class != Class::Denied)
    }

    fn is_class(&self, class: Class) -> bool {
        self.status().is_some_and(|status| status.class == class)
    }

    /// The namespace that an object was sent to does not exist.
    pub fn is_namespace_missing(&self) -> bool {
        self.is_class(Class::NamespaceMissing)
    }

    pub fn is_not_found(&self) -> bool {
        self.is_status(404) || matches!(self, Self::NotServed(_))
    }

    pub fn is_conflict(&self) -> bool {
        self.is_status(409)
    }

    /// Every one of the causes is a field that cannot change, so the same object might be accepted as a new one.
    pub fn is_immutable(&self) -> bool {
        self.is_status(422) && !self.causes().is_empty() && self.causes().iter().all(|cause| cause.is_immutable)
    }

    /// The API server itself found the object invalid, whatever else the cluster holds.
    pub fn is_malformed(&self) -> bool {
        self.is_class(Class::Malformed)
    }

    /// An admission webhook or policy was reached, and refused the object.
    pub fn is_denied(&self) -> bool {
        self.is_class(Class::Denied)
    }

    /// The user lacks a permission, or something in front of the API server turns the user away.
    pub fn is_forbidden(&self) -> bool {
        matches!(self, Self::Forbidden { .. }) || self.is_status(403)
    }

    /// No working API server was reached, as opposed to one having refused this request.
    pub fn is_outage(&self) -> bool {
        self.is_unreachable() || self.is_transient() || matches!(self, Self::Garbled(_))
    }

    /// An admission or conversion webhook could not be called, as opposed to having refused.
    pub fn is_webhook_down(&self) -> bool {
        self.is_class(Class::WebhookDown)
    }

    /// RBAC, admission or validation said no, and would again.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Forbidden { .. }) || self.is_denied() || self.is_malformed() || self.is_status(403)
    }

    /// The fault is the whole cluster's, so other requests would fare no better.
    pub fn is_unreachable(&self) -> bool {
        matches!(self, Self::Connect(_) | Self::Broken(_) | Self::Timeout(_) | Self::Credentials(_) | Self::Plugin(_))
    }

    /// A list in one answer took too long for the server or for us, or was cut short.
    pub fn is_too_much(&self) -> bool {
        matches!(self, Self::Timeout(_) | Self::Garbled(_)) || self.is_status(504)
    }

    pub(super) fn is_busy(&self) -> bool {
        self.is_status(429)
    }

    /// The server no longer has the snapshot of a list's earlier pages.
    pub(super) fn is_expired(&self) -> bool {
        self.is_status(410)
    }

    /// The same request may well succeed in a moment.
    pub(super) fn is_transient(&self) -> bool {
        matches!(self, Self::Connect(_) | Self::Broken(_) | Self::Timeout(_))
            || self.is_class(Class::Transient)
            || self.is_unexplained()
    }

    /// A server error whose words do not tell whether it will pass.
    pub(super) fn is_unexplained(&self) -> bool {
        self.is_class(Class::Unexplained)
    }

    /// The same error, no longer classed as transient, for when the server has turned out to be well.
    pub(super) fn into_lasting(mut self) -> Self {
        if let Self::Status(status) = &mut self {
            status.class = Class::Other;
        }
        self
    }

    /// Takes the values out of whatever the server has said.
    pub fn hide(&mut self, confidential: &Confidential) {
        self.messages_mut().into_iter().for_each(|message| *message = confidential.hide_in(message));
    }

    /// The error with every one of `secrets` blanked out, since a server may quote what it was sent.
    pub(super) fn without(mut self, secrets: &[impl AsRef<str>]) -> Self {
        self.messages_mut().into_iter().for_each(|message| blank_out(message, secrets));
        self
    }

    fn messages_mut(&mut self) -> Vec<&mut String> {
        match self {
            Self::Status(status) => status.messages_mut().collect(),
            Self::Forbidden { message, .. } => vec![message],
            _ => Vec::new(),
        }
    }
}

pub(super) fn blank_out(message: &mut String, secrets: &[impl AsRef<str>]) {
    // Shorter values would blank out ordinary words.
    let mut secrets: Vec<&str> = secrets.iter().map(AsRef::as_ref).filter(|secret| secret.len() >= 6).collect();
    // A secret may hold another, as a URL holds its host. With the inner one blanked out, it would not be found.
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    for secret in secrets {
        *message = message.replace(secret, HIDDEN);
    }
}

/// The innermost cause, which is the one that says what happened.
pub(super) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let cause = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    match cause.downcast_ref::<std::io::Error>() {
        Some(io) if io.raw_os_error().is_some() => io.kind().to_string(),
        _ => cause.to_string(),
    }
}

#[cfg(test)]
mod tests;
