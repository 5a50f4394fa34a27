//! Where release files come from: upstream, a web mirror or a folder.

use std::fmt;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use reqwest::Url;

use super::error::Fault;
use super::{Operator, Version};
use crate::syntax::file;
use crate::syntax::yaml::Limits;

const FILE_NAME: &str = "manifests.yaml";
pub const LARGEST_FILE: usize = Limits::RELEASE.mebibytes << 20;

#[derive(Clone)]
pub enum Source {
    Upstream,
    Web(Url),
    Folder(PathBuf),
    /// The attribute `manifest_file`.
    File(PathBuf),
}

/// One release's file. Its text shows neither credentials nor a query, which may hold a signed token.
#[derive(Clone)]
pub enum Location {
    Web(Url),
    File(PathBuf),
}

/// The place of a release in a mirror folder.
pub fn file_in_mirror(mirror: &Path, operator: &Operator, version: Version) -> PathBuf {
    mirror.join(&*operator.name).join(format!("v{version}")).join(FILE_NAME)
}

impl Source {
    /// The error never repeats a URL, whose credentials cannot be told apart while it does not parse.
    pub fn parse(mirror: &str) -> Result<Self, String> {
        if !mirror.contains("://") {
            let start = mirror.split(['/', '\\']).next().unwrap_or_default();
            if start.contains(':') && start.contains('@') {
                return Err("it has a user and a password, but no `https://`".to_owned());
            }
            return expand_home(mirror).map(Self::Folder);
        }
        let url = Url::parse(mirror).map_err(|cause| format!("it is not a valid URL ({cause})"))?;
        match url.scheme() {
            "http" | "https" => Ok(Self::Web(url)),
            "file" => url.to_file_path().map(Self::Folder).map_err(|()| "a file URL starts with file:///".to_owned()),
            scheme => Err(format!("the scheme {scheme:?} is not supported")),
        }
    }

    pub fn locate(&self, operator: &Operator, version: Version) -> Result<Location, String> {
        let (name, tag) = (&operator.name, format!("v{version}"));
        match self {
            Self::Folder(folder) => Ok(Location::File(file_in_mirror(folder, operator, version))),
            Self::File(path) => Ok(Location::File(path.clone())),
            Self::Upstream => Url::parse(&operator.download_url.replace("{version}", &version.to_string()))
                .map(Location::Web)
                .map_err(|cause| cause.to_string()),
            Self::Web(base) => {
                let mut url = base.clone();
                url.set_path(&format!("{}/{name}/{tag}/{FILE_NAME}", base.path().trim_end_matches('/')));
                Ok(Location::Web(url))
            }
        }
    }

    /// What to do about a release that is not here.
    pub fn advice(&self, operator: &Operator, version: Version) -> String {
        let name = &operator.name;
        let fill = format!("`terraform-provider-kueue mirror <folder> --{name} {version}`");
        match self {
            Self::Upstream => format!("Choose a `version` from {}.", operator.releases_url),
            Self::File(_) => "Check `manifest_file`, which is relative to the folder where Terraform runs.".to_owned(),
            Self::Web(_) | Self::Folder(_) if !operator.has_download() => {
                format!("Put its rendered manifests there, or set `manifest_file`. See {}.", operator.releases_url)
            }
            Self::Web(_) => format!("Check `version` and `release_mirror`, or add the release with {fill}."),
            Self::Folder(folder) if !folder.is_dir() => {
                format!(
                    "The mirror {} is not a folder. Check `release_mirror`, or fill it with {fill}.",
                    folder.display()
                )
            }
            Self::Folder(folder) => match versions_in(folder, operator).as_slice() {
                [] => format!("The mirror has no {operator} release. Add this one with {fill}."),
                held => {
                    format!("The mirror has {}. Choose one of those, or add this one with {fill}.", held.join(", "))
                }
            },
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Web(url) => write!(f, "{}{}", url.origin().ascii_serialization(), url.path()),
            Self::File(path) => write!(f, "{}", path.display()),
        }
    }
}

/// Blocks.
pub fn read(path: &Path) -> Result<Vec<u8>, Fault> {
    file::read(path, Limits::RELEASE.mebibytes).map_err(|cause| match cause.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => Fault::Absent,
        ErrorKind::FileTooLarge => Fault::TooLarge,
        _ => Fault::Unreadable(cause.to_string()),
    })
}

fn versions_in(mirror: &Path, operator: &Operator) -> Vec<String> {
    let mut versions: Vec<Version> = std::fs::read_dir(mirror.join(&*operator.name))
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .filter(|version| file_in_mirror(mirror, operator, *version).is_file())
        .collect();
    versions.sort();
    versions.iter().map(Version::to_string).collect()
}

fn expand_home(path: &str) -> Result<PathBuf, String> {
    match Path::new(path).strip_prefix("~") {
        Ok(rest) => Ok(std::env::home_dir().ok_or("there is no home folder for `~` to stand for")?.join(rest)),
        Err(_) => Ok(path.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::release::JOBSET;

    fn shown(source: &Source) -> String {
        source.locate(&JOBSET, Version::new(0, 12, 0)).unwrap().to_string()
    }

    #[cfg(unix)]
    #[test]
    fn locates_a_release_in_each_kind_of_mirror() {
        let home = std::env::home_dir().unwrap().join("m");
        for (mirror, base) in [
            ("mirror", "mirror"),
            ("~/m", home.to_str().unwrap()),
            ("~m", "~m"),
            ("file:///a%20b/", "/a b"),
            ("https://user:secret@example.com:8443/r/?sig=secret#secret", "https://example.com:8443/r"),
        ] {
            assert_eq!(shown(&Source::parse(mirror).unwrap()), format!("{base}/jobset/v0.12.0/manifests.yaml"));
        }
        assert_eq!(
            shown(&Source::Upstream),
            "https://github.com/kubernetes-sigs/jobset/releases/download/v0.12.0/manifests.yaml"
        );
    }

    #[test]
    fn refuses_other_urls_without_repeating_them() {
        for mirror in ["gs://secret/r", "https://user:secret@:x/"] {
            assert!(!Source::parse(mirror).err().unwrap().contains("secret"), "{mirror}");
        }
    }
}
