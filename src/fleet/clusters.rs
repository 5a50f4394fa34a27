//! The fleet's connections, and what this process is doing over them.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use crate::cluster::Cluster;

/// Has no cluster that is paused, or whose connection is not known yet.
#[derive(Default)]
pub struct Clusters {
    by_name: BTreeMap<String, Cluster>,
    pub(super) activity: Activity,
}

impl Clusters {
    pub fn get(&self, name: &str) -> Option<&Cluster> {
        self.by_name.get(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Cluster> {
        self.by_name.values()
    }
}

impl FromIterator<Cluster> for Clusters {
    fn from_iter<I: IntoIterator<Item = Cluster>>(clusters: I) -> Self {
        let by_name = clusters.into_iter().map(|cluster| (cluster.name().to_owned(), cluster)).collect();
        Self { by_name, ..Self::default() }
    }
}

/// Tells "still coming" from "never coming". Terraform applies resources side by side, so a missing CRD, namespace
/// or flavor is worth waiting for only while some other resource is still at work.
#[derive(Default)]
pub(super) struct Activity {
    installs: AtomicUsize,
    latest: Mutex<Option<Instant>>,
}

pub(super) struct Installing<'a>(&'a Activity);

impl Activity {
    pub fn touch(&self) {
        if let Ok(mut latest) = self.latest.lock() {
            *latest = Some(Instant::now());
        }
    }

    /// An install counts as work for as long as it lasts, though it mostly waits.
    pub fn installing(&self) -> Installing<'_> {
        self.installs.fetch_add(1, Ordering::Relaxed);
        Installing(self)
    }

    pub fn has_been_quiet(&self, period: Duration) -> bool {
        let latest = self.latest.lock().ok().and_then(|latest| *latest);
        self.installs.load(Ordering::Relaxed) == 0 && latest.is_none_or(|latest| latest.elapsed() >= period)
    }
}

impl Drop for Installing<'_> {
    fn drop(&mut self) {
        self.0.touch();
        self.0.installs.fetch_sub(1, Ordering::Relaxed);
    }
}
