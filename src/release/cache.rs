//! Downloads and parsed releases on disk, by digest. Only ever a speed-up: every failure here is a miss.
//!
//! Everything in this module blocks.

use std::io::Write;
use std::path::PathBuf;

use reqwest::Url;

use crate::cluster::Object;
use crate::syntax::digest;

/// Raise it when [`Object`]'s fields or normal form change, or when a release must pass a new check.
const FORMAT: u32 = 3;
const DIGEST_LENGTH: usize = 64;

/// Its folder, if it has one.
#[derive(Clone)]
pub struct Cache(pub Option<PathBuf>);

impl Cache {
    /// KUEUE_CACHE_DIR, else a folder in the user's cache.
    pub fn from_env() -> Self {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let users = || match std::env::consts::OS {
            "windows" => variable("LOCALAPPDATA"),
            "macos" => Some(std::env::home_dir()?.join("Library/Caches")),
            _ => variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache"))),
        };
        Self(variable("KUEUE_CACHE_DIR").or_else(|| Some(users()?.join(env!("CARGO_PKG_NAME")))))
    }

    /// The file that `url` gave before.
    pub fn download(&self, url: &Url) -> Option<Vec<u8>> {
        let sha256 = String::from_utf8(self.read(&url_name(url))?).ok()?;
        if !sha256.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return None;
        }
        self.read(&format!("{sha256}.yaml")).filter(|bytes| digest::sha256(bytes) == sha256)
    }

    pub fn keep_download(&self, url: &Url, sha256: &str, bytes: &[u8]) {
        self.write(&format!("{sha256}.yaml"), &[bytes]);
        self.write(&url_name(url), &[sha256.as_bytes()]);
    }

    /// The objects of the file with this digest.
    pub fn objects(&self, sha256: &str) -> Option<Vec<Object>> {
        let stored = self.read(&objects_name(sha256))?;
        // Damage that leaves the JSON well formed would otherwise be applied to clusters.
        let (checksum, json) = stored.split_at_checked(DIGEST_LENGTH)?;
        serde_json::from_slice(json).ok().filter(|_| digest::sha256(json).as_bytes() == checksum)
    }

    pub fn keep_objects(&self, sha256: &str, objects: &[Object]) {
        if let Ok(json) = serde_json::to_vec(objects) {
            self.write(&objects_name(sha256), &[digest::sha256(&json).as_bytes(), &json]);
        }
    }

    fn read(&self, name: &str) -> Option<Vec<u8>> {
        std::fs::read(self.0.as_ref()?.join(name)).ok()
    }

    /// Other processes see the old file or the whole new one.
    fn write(&self, name: &str, parts: &[&[u8]]) {
        let Some(folder) = &self.0 else { return };
        let written = std::fs::create_dir_all(folder).and_then(|()| {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            parts.iter().try_for_each(|part| file.write_all(part))?;
            Ok(file.persist(folder.join(name))?)
        });
        if let Err(cause) = written {
            tracing::warn!("cannot write the release cache in {}: {cause}", folder.display());
        }
    }
}

/// The query counts, since it can select a file; a user and password do not.
fn url_name(url: &Url) -> String {
    format!("{}.url", digest::of_json(&(url.origin().ascii_serialization(), url.path(), url.query()), DIGEST_LENGTH))
}

fn objects_name(sha256: &str) -> String {
    format!("{sha256}.{}-{FORMAT}.objects", env!("CARGO_PKG_VERSION"))
}
