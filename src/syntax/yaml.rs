//! YAML and JSON, read as Go's `sigs.k8s.io/yaml` reads them, within limits.

mod document;
mod emit;
mod error;
mod read;
mod scalar;

pub use document::Document;
pub use emit::to_string;
pub use error::{Error, YamlFault};

const MIB: usize = 1 << 20;

/// How large and how deep a text may be.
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

/// Every document that is not empty.
pub fn parse_all(text: &str, limits: Limits) -> Result<Vec<Document>, Error> {
    if text.len() > limits.mebibytes.saturating_mul(MIB) {
        return Err(Error { line: 0, cause: YamlFault::TooLarge(limits.mebibytes) });
    }
    read::documents(text, limits)
}

/// The only document. Its value is null when the text holds none.
pub fn parse_one(text: &str, limits: Limits) -> Result<Document, Error> {
    let mut documents = parse_all(text, limits)?.into_iter();
    match (documents.next(), documents.next()) {
        (_, Some(second)) => Err(Error { line: second.line, cause: YamlFault::SeveralDocuments }),
        (first, None) => Ok(first.unwrap_or_default()),
    }
}

#[cfg(test)]
mod tests;
