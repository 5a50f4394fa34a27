//! The API server's answer to a request that it refused, as data.
//!
//! Codes, reasons and details decide wherever the API server gives them. The functions under "Wording" are the only
//! code that reads a message, for the failures that have no code of their own.

use std::fmt;
use std::time::Duration;

use kube::core::response::{StatusCause, StatusDetails};

#[derive(Clone, Debug)]
pub struct Status {
    pub code: u16,
    /// Such as `Invalid` or `AlreadyExists`. Empty if a proxy answered.
    pub reason: String,
    pub message: String,
    pub causes: Vec<Cause>,
    pub(super) retry_after: Option<Duration>,
    pub(super) class: Class,
}

/// One fault of a refused object.
#[derive(Clone, Debug)]
pub struct Cause {
    /// Such as `FieldValueInvalid`.
    pub reason: String,
    pub field: String,
    pub message: String,
    /// The field cannot change while the object exists.
    pub is_immutable: bool,
}

/// What a status means beyond its code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    /// RBAC refused the user. Admission answers 403 too.
    NotPermitted,
    NamespaceMissing,
    WebhookDown,
    /// An admission webhook or policy looked at the object and refused it.
    Denied,
    /// The object does not fit its kind's schema.
    Malformed,
    Transient,
    /// A 500 in words that are not known. It counts as transient until it has outlasted some tries.
    Unexplained,
    Other,
}

/// A type of value that the API server can fail to decode.
#[derive(Clone, Copy)]
pub(super) enum Undecodable {
    Quantity,
    Base64,
}

impl Status {
    pub(super) fn new(code: http::StatusCode, body: &[u8], retry_after: Option<Duration>) -> Self {
        // Any other body is a proxy's page, which may echo the request's headers.
        let status = serde_json::from_slice::<kube::core::Status>(body).unwrap_or_default();
        let has_words = !status.message.is_empty();
        let message = match status.message {
            message if message.is_empty() => code.canonical_reason().unwrap_or("failure").to_owned(),
            message => without_dumps(&message),
        };
        let (kind, causes) = match status.details {
            Some(StatusDetails { kind, causes, .. }) => (kind, causes),
            None => Default::default(),
        };
        let code = code.as_u16();
        let class = match code {
            _ if speaks_of_a_denial(&message) => Class::Denied,
            403 if speaks_of_the_user(&message) => Class::NotPermitted,
            404 if kind == "namespaces" => Class::NamespaceMissing,
            _ if code != 422 && speaks_of_a_failed_webhook_call(&message) => Class::WebhookDown,
            400 | 413 | 422 => Class::Malformed,
            500 if speaks_of_an_unfit_object(&message) => Class::Malformed,
            500 if has_words && !speaks_of_storage_or_the_network(&message) => Class::Unexplained,
            501 | 505 => Class::Other,
            408 | 429 | 500.. => Class::Transient,
            _ => Class::Other,
        };
        let causes = causes.into_iter().map(Cause::new).collect();
        Self { code, reason: status.reason, message, causes, retry_after, class }
    }

    pub(super) fn undecodable(&self) -> Option<Undecodable> {
        if self.class == Class::Malformed && self.causes.is_empty() { speaks_of_decoding(&self.message) } else { None }
    }

    /// Every text in which the server may quote what it was sent.
    pub(super) fn messages_mut(&mut self) -> impl Iterator<Item = &mut String> {
        std::iter::once(&mut self.message).chain(self.causes.iter_mut().map(|cause| &mut cause.message))
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (HTTP {})", self.message, self.code)
    }
}

impl Cause {
    fn new(StatusCause { reason, field, message }: StatusCause) -> Self {
        // An admission policy's denial is a cause with no reason, and would refuse a new object as well.
        let is_of_a_field = matches!(reason.as_str(), "FieldValueInvalid" | "FieldValueForbidden");
        // An APIService refuses this beside the CA that an injector has given it, which only a new object is without.
        let is_blocked_by_ca = field == "spec.insecureSkipTLSVerify";
        Self {
            is_immutable: is_of_a_field && (is_blocked_by_ca || speaks_of_immutability(&message)),
            reason,
            field,
            message: without_dumps(&message),
        }
    }

    /// The schema wants a map in the field, and it holds something else.
    pub(super) fn is_not_a_map(&self) -> bool {
        self.reason == "FieldValueTypeInvalid" && speaks_of_a_map(&self.message)
    }
}

// Wording

fn speaks_of_the_user(message: &str) -> bool {
    message.contains("User \"") || message.contains("user \"")
}

fn speaks_of_a_map(cause: &str) -> bool {
    cause.contains("must be of type object")
}

fn speaks_of_a_failed_webhook_call(message: &str) -> bool {
    message.contains("failed calling webhook") || message.contains("conversion webhook for")
}

/// A webhook or a policy chooses its own code.
fn speaks_of_a_denial(message: &str) -> bool {
    let has = |words| message.contains(words);
    (message.starts_with("admission webhook ") && has(" denied the request"))
        || (has("olicy '") && has(" denied request"))
}

/// An object that does not fit its schema, or etcd, is answered with 500, and no retry helps it.
fn speaks_of_an_unfit_object(message: &str) -> bool {
    let phrases =
        ["failed to create typed", "unable to convert unstructured object", "request is too large", "larger than max"];
    phrases.iter().any(|words| message.contains(words))
}

fn speaks_of_decoding(message: &str) -> Option<Undecodable> {
    let has = |words| message.contains(words);
    if has("illegal base64 data") {
        Some(Undecodable::Base64)
    } else {
        (has("quantities must match") || has("unable to parse quantity") || has("numeric part of quantity"))
            .then_some(Undecodable::Quantity)
    }
}

fn speaks_of_storage_or_the_network(message: &str) -> bool {
    const WORDS: [&str; 13] = [
        "etcd",
        "rpc error",
        "database",
        "deadline",
        "timeout",
        "timed out",
        "context canceled",
        "connection",
        "dial ",
        "eof",
        "shutting down",
        "unavailable",
        "try again",
    ];
    let message = message.to_lowercase();
    WORDS.iter().any(|words| message.contains(words))
}

/// The API server prints a value of the wrong type in Go's syntax, and a whole pod's diff. Either may hold a credential.
fn without_dumps(message: &str) -> String {
    if message.contains("pod updates may not change fields") {
        return message.lines().next().unwrap_or_default().to_owned();
    }
    if !message.starts_with("failed to create typed") {
        return message.to_owned();
    }
    // Each fault starts a line, and a value may go on over several.
    let faults = message.split("\n  .").map(|fault| fault.split_once(", got &").map_or(fault, |(words, _)| words));
    faults.collect::<Vec<_>>().join("\n  .")
}

/// A cause quotes the refused value, which may hold any word, so only the text outside quotes counts.
fn speaks_of_immutability(cause: &str) -> bool {
    let unescaped = cause.replace("\\\\", "").replace("\\\"", "");
    let phrases = ["immutable", "cannot change", "may not be changed", "may not change", "Forbidden: updates to"];
    unescaped.split('"').step_by(2).any(|words| phrases.iter().any(|phrase| words.contains(phrase)))
}
