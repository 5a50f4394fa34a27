//! YAML and JSON, read as Go's `sigs.k8s.io/yaml` reads them, within limits.

mod emit;
mod read;
mod scalar;

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value as Json;

pub use emit::to_string;

const MIB: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub mebibytes: usize,
    pub depth: usize,
    /// How much anchors and aliases may copy.
    pub alias_mebibytes: usize,
}

impl Limits {
    pub const USER: Self = Self { mebibytes: 4, depth: 64, alias_mebibytes: 8 };
    pub const RELEASE: Self = Self { mebibytes: 64, depth: 120, alias_mebibytes: 64 };
}

/// What is wrong. It shows none of the text, which may be a Secret's.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("{0}")]
    Syntax(String),
    #[error("the text is over the limit of {0} MiB")]
    TooLarge(usize),
    #[error("the nesting is over the limit of {0} levels")]
    TooDeep(usize),
    #[error("anchors and aliases expand to over the limit of {0} MiB")]
    RunawayAliases(usize),
    #[error("this key repeats the one on line {first_line}; keep one of them")]
    RepeatedKey { key: String, first_line: usize },
    #[error("a key must be a string, a number or a boolean; quote it")]
    UnusableKey,
    #[error("`<<` merges only a map or a list of maps")]
    UnusableMerge,
    #[error("an alias cannot be inside its own anchor")]
    Cycle,
    #[error("the value does not fit its tag")]
    WrongTag,
    #[error("JSON cannot hold infinity or NaN; quote it if it is text")]
    NotFinite,
    #[error("a second document starts here, and only one is allowed")]
    SeveralDocuments,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Error {
    /// From 1; 0 when the whole text is at fault.
    pub line: usize,
    pub cause: Cause,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => write!(f, "{}", self.cause),
            line => write!(f, "line {line}: {}", self.cause),
        }
    }
}

/// Where a value starts, and where each of its keys or items does.
#[derive(Clone, Default)]
struct Lines {
    line: usize,
    children: BTreeMap<String, Lines>,
}

#[derive(Clone, Default)]
pub struct Document {
    pub value: Json,
    /// Of its first content, from 1.
    pub line: usize,
    lines: Lines,
}

impl Document {
    /// The line of the key or item at `path`, or else of its nearest parent. An index is written in decimal.
    pub fn line_of(&self, path: &[impl AsRef<str>]) -> usize {
        let mut lines = &self.lines;
        for step in path {
            let Some(child) = lines.children.get(step.as_ref()) else { break };
            lines = child;
        }
        lines.line
    }
}

/// Every document that is not empty.
pub fn parse_all(text: &str, limits: Limits) -> Result<Vec<Document>, Error> {
    if text.len() > limits.mebibytes.saturating_mul(MIB) {
        return Err(Error { line: 0, cause: Cause::TooLarge(limits.mebibytes) });
    }
    read::documents(text, limits)
}

/// The only document. Its value is null when the text holds none.
pub fn parse_one(text: &str, limits: Limits) -> Result<Document, Error> {
    let mut documents = parse_all(text, limits)?.into_iter();
    match (documents.next(), documents.next()) {
        (_, Some(second)) => Err(Error { line: second.line, cause: Cause::SeveralDocuments }),
        (first, None) => Ok(first.unwrap_or_default()),
    }
}

/// Shows no content, which may be a Secret's.
impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the document at line {}", self.line)
    }
}

#[cfg(test)]
mod tests;
