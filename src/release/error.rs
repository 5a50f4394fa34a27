//! The diagnostics for a release that cannot be had.

use super::source::{LARGEST_FILE, Location, Source};
use super::{Operator, Version};
use crate::diagnostic::{Diagnostic, Path};

/// Why a release file cannot be used.
#[derive(Debug, PartialEq, Eq)]
pub enum Fault {
    Absent,
    Unreadable(String),
    Download(String),
    TooLarge,
    WebPage,
    Unparsable(String),
    /// Names what is missing.
    Incomplete(String),
}

/// One release at one source.
#[derive(Clone)]
pub struct Request {
    pub operator: Operator,
    pub version: Version,
    pub source: Source,
    pub location: Location,
}

impl Request {
    pub fn failed(&self, fault: Fault) -> Diagnostic {
        let Self { operator, version, source, location } = self;
        let (file, is_rendered) = (self.file(), matches!(source, Source::File(_)));
        let replace = match source {
            Source::File(_) => "Render it again.",
            Source::Upstream => "Try again, and check any proxy in between.",
            _ => "Replace it in the mirror; `terraform-provider-kueue mirror` fetches a good copy.",
        };
        let (summary, detail) = match fault {
            Fault::Absent if is_rendered => {
                ("Cannot read the release", format!("{file} does not exist. {}", source.advice(operator, *version)))
            }
            Fault::Absent => (
                "Unknown release",
                format!("There is no {operator} {version} at {location}. {}", source.advice(operator, *version)),
            ),
            Fault::Unreadable(cause) => {
                ("Cannot read the release", format!("{file} cannot be read: {cause}. Check it and its permissions."))
            }
            Fault::Download(cause) => (
                "Cannot download the release",
                format!(
                    "{file} could not be downloaded: {cause}. Check the address and HTTPS_PROXY, or point \
                     `release_mirror` at a folder filled by `terraform-provider-kueue mirror`."
                ),
            ),
            Fault::TooLarge => {
                ("Not a release file", format!("{file} is over the limit of {} MiB. {replace}", LARGEST_FILE >> 20))
            }
            Fault::WebPage => (
                "Not a release file",
                format!("{file} is an HTML page, not YAML. A proxy or a login page may have answered. {replace}"),
            ),
            Fault::Unparsable(cause) => (
                "The release file does not parse",
                format!("{file} is not valid Kubernetes YAML: {cause}. It may be truncated or damaged. {replace}"),
            ),
            Fault::Incomplete(missing) => (
                "The release file is incomplete",
                format!("{file} lacks {missing}. It is truncated, or is not a {operator} release. {replace}"),
            ),
        };
        Diagnostic::error(summary, detail).at(Path::root(if is_rendered { "manifest_file" } else { "version" }))
    }

    fn file(&self) -> String {
        let Self { operator, version, source, location } = self;
        match source {
            Source::File(_) => format!("The file of {operator} at {location}"),
            _ => format!("The {operator} {version} release file at {location}"),
        }
    }

    pub fn wrong_digest(&self, pin: &str, found: &str) -> Diagnostic {
        let file = self.file();
        let detail = format!(
            "{file} has the SHA-256 {found}, but `manifest_sha256` is \
             {pin}. If you changed `version`, change the pin with it. If not, the file has changed: find out why \
             before you trust it."
        );
        Diagnostic::error("The release file has the wrong digest", detail).at(Path::root("manifest_sha256"))
    }
}

pub fn too_old(operator: &Operator, version: Version) -> Diagnostic {
    let detail = format!("{operator} {version} is too old. Set `version` to {} or later.", operator.oldest);
    at_version("Unsupported release", detail)
}

pub fn no_download(operator: &Operator) -> Diagnostic {
    let detail = format!(
        "{operator} publishes no single file. Render its chart with `helm template --include-crds`, and give the result in \
         `manifest_file`, or put it in the folder of `release_mirror`."
    );
    at_version("The release cannot be downloaded", detail)
}

pub fn unusable_mirror(cause: &str) -> Diagnostic {
    let detail = format!(
        "`release_mirror` (or KUEUE_RELEASE_MIRROR) cannot be used: {cause}. Set it to a folder, or to an https, \
         http or file URL."
    );
    at_version("Invalid release mirror", detail)
}

fn at_version(summary: &str, detail: String) -> Diagnostic {
    Diagnostic::error(summary, detail).at(Path::root("version"))
}
