//! Why a text cannot be read.

use std::fmt;

/// What is wrong. It shows none of the text, which may be a Secret's.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum YamlFault {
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
    pub cause: YamlFault,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => write!(f, "{}", self.cause),
            line => write!(f, "line {line}: {}", self.cause),
        }
    }
}
