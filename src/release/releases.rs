//! Gets each release once in a process, from the cache where it can.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use tokio::sync::OnceCell;

use super::cache::Cache;
use super::download::download;
use super::error::{self, Fault, Request};
use super::source::{self, Location, Source};
use super::{Operator, Release, Version, manifest};
use crate::concurrency::lock;
use crate::diagnostic::Diagnostic;
use crate::syntax::digest;

pub struct Releases {
    /// A bad mirror is reported only to a resource that needs a release.
    source: Result<Source, String>,
    cache: Cache,
    /// By operator name and version.
    slots: Mutex<HashMap<(String, Version), Arc<Slot>>>,
}

/// A failure is kept too, so that resources do not each wait out the same dead mirror.
#[derive(Default)]
struct Slot {
    cached: OnceCell<Option<Arc<Release>>>,
    fresh: OnceCell<Result<Arc<Release>, Diagnostic>>,
}

impl Releases {
    /// `mirror` is a folder or a URL. Without one: KUEUE_RELEASE_MIRROR, else upstream's release assets.
    pub fn new(mirror: Option<&str>) -> Self {
        let from_env = std::env::var("KUEUE_RELEASE_MIRROR").ok();
        let mirror = [mirror, from_env.as_deref()].into_iter().flatten().find(|mirror| !mirror.is_empty());
        Self::with(mirror.map_or(Ok(Source::Upstream), Source::parse), Cache::from_env())
    }

    fn with(source: Result<Source, String>, cache: Cache) -> Self {
        Self { source, cache, slots: Mutex::default() }
    }

    /// `pin` is the SHA-256 that the file must have.
    pub async fn get(
        &self,
        operator: &Operator,
        version: Version,
        pin: Option<&str>,
    ) -> Result<Arc<Release>, Diagnostic> {
        let request = self.request(operator, version)?;
        let slot = Arc::clone(lock(&self.slots).entry((operator.name.to_string(), version)).or_default());
        let unmet = |release: &Release| pin.filter(|pin| !pin.eq_ignore_ascii_case(&release.sha256));
        // A fresh download has replaced the cached file, and is what the next process will find.
        if let Some(release) = slot.cached.get_or_init(|| self.cached(&request)).await
            && !matches!(slot.fresh.get(), Some(Ok(_)))
            && unmet(release).is_none()
        {
            return Ok(Arc::clone(release));
        }
        let fetch = async || self.fetch(&request).await.map(|(release, _)| release);
        let release = slot.fresh.get_or_init(fetch).await.clone()?;
        match unmet(&release) {
            Some(pin) => Err(request.wrong_digest(pin, &release.sha256)),
            None => Ok(release),
        }
    }

    /// A file that the user rendered, as it is now.
    pub async fn rendered(
        &self,
        operator: &Operator,
        version: Version,
        path: &Path,
        pin: Option<&str>,
    ) -> Result<Arc<Release>, Diagnostic> {
        let (source, location) = (Source::File(path.to_owned()), Location::File(path.to_owned()));
        let request = Request { operator: operator.clone(), version, source, location };
        let (release, _) = self.fetch(&request).await?;
        match pin.filter(|pin| *pin != release.sha256) {
            Some(pin) => Err(request.wrong_digest(pin, &release.sha256)),
            None => Ok(release),
        }
    }

    /// The file as the source has it now, checked, for filling a mirror.
    pub async fn file(&self, operator: &Operator, version: Version) -> Result<Vec<u8>, Diagnostic> {
        self.fetch(&self.request(operator, version)?).await.map(|(_, bytes)| bytes)
    }

    fn request(&self, operator: &Operator, version: Version) -> Result<Request, Diagnostic> {
        if version < operator.oldest {
            return Err(error::too_old(operator, version));
        }
        let source = self.source.clone().map_err(|cause| error::unusable_mirror(&cause))?;
        if matches!(source, Source::Upstream) && !operator.has_download() {
            return Err(error::no_download(operator));
        }
        let location = source.locate(operator, version).map_err(|cause| error::unusable_mirror(&cause))?;
        Ok(Request { operator: operator.clone(), version, source, location })
    }

    /// An earlier download. A folder is always read again.
    async fn cached(&self, request: &Request) -> Option<Arc<Release>> {
        let Location::Web(url) = request.location.clone() else { return None };
        let (cache, request) = (self.cache.clone(), request.clone());
        tokio::task::spawn_blocking(move || open(&request, &cache.download(&url)?, &cache).ok()).await.ok()?
    }

    async fn fetch(&self, request: &Request) -> Result<(Arc<Release>, Vec<u8>), Diagnostic> {
        let fetched = async {
            let bytes = match request.location.clone() {
                Location::Web(url) => download(&url).await?,
                Location::File(path) => blocking(move || source::read(&path)).await?,
            };
            let (cache, request) = (self.cache.clone(), request.clone());
            blocking(move || {
                let release = open(&request, &bytes, &cache)?;
                if let Location::Web(url) = &request.location {
                    cache.keep_download(url, &release.sha256, &bytes);
                }
                Ok((release, bytes))
            })
            .await
        };
        tracing::debug!("reading {}", request.location);
        fetched.await.map_err(|fault| request.failed(fault))
    }
}

/// Blocks. Parses YAML only for a file that the cache has not seen.
fn open(request: &Request, bytes: &[u8], cache: &Cache) -> Result<Arc<Release>, Fault> {
    let sha256 = digest::sha256(bytes);
    let known = cache.objects(&sha256);
    let is_new = known.is_none();
    let objects = known.map_or_else(|| manifest::parse(bytes), Ok)?;
    let operator = if matches!(request.source, Source::File(_)) || !request.operator.has_download() {
        manifest::operator_in(&request.operator, &objects)?
    } else {
        manifest::check_complete(&request.operator, &objects)?;
        request.operator.clone()
    };
    // A user's file may hold Secrets, which must not be copied to the cache.
    if is_new && !matches!(request.source, Source::File(_)) {
        cache.keep_objects(&sha256, &objects);
    }
    let objects = objects.into_iter().map(Arc::new).collect();
    Ok(Arc::new(Release { operator, version: request.version, sha256, objects }))
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T, Fault> + Send + 'static) -> Result<T, Fault> {
    tokio::task::spawn_blocking(work).await.map_err(|cause| Fault::Unreadable(cause.to_string()))?
}

#[cfg(test)]
mod tests;
