//! One resource's wants across the fleet, and the things that can be done with them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures::{StreamExt, stream};

use super::{Clusters, Entry, Owner, Policy, Roster, Wanted};
use crate::cluster::{Cluster, Error, Kind, Live, View};
use crate::diagnostic::Diagnostics;

/// Clusters that are read at once.
const READ_AT_ONCE: usize = 128;

pub struct Job<'a> {
    pub roster: &'a Roster,
    pub clusters: &'a Clusters,
    pub owner: Owner,
    pub wanted: &'a BTreeMap<String, Arc<Wanted>>,
    /// Kinds that earlier applies wrote, among which something may be left to prune.
    pub former_kinds: &'a BTreeSet<Kind>,
    pub policy: Policy,
    pub adopt: bool,
    /// For each cluster.
    pub timeout: Duration,
}

impl Job<'_> {
    pub fn wanted_on(&self, cluster: &str) -> &Wanted {
        static NOTHING: LazyLock<Wanted> = LazyLock::new(Wanted::default);
        self.wanted.get(cluster).map_or(&NOTHING, |wanted| wanted)
    }

    /// What each cluster that can be contacted holds: [`Entry::Holds`] what is wanted, or why not. It only reads.
    pub async fn refresh(&self) -> BTreeMap<&str, Entry> {
        let looks = self.clusters.iter().map(|cluster| async move {
            let survey = tokio::time::timeout(self.timeout, self.survey(cluster, View::Shared)).await;
            let entry = match survey.unwrap_or(Err(Error::Timeout(self.timeout))) {
                Ok(survey) if survey.is_clean() => Entry::Holds(self.wanted_on(cluster.name()).hash(&self.owner.fleet)),
                Ok(survey) => Entry::Drifted(survey.summary()),
                Err(error) => Entry::Unreachable(error.to_string()),
            };
            (cluster.name(), entry)
        });
        each(looks).await.into_iter().collect()
    }

    /// What an apply to these clusters would refuse or warn of, and why any of them cannot be read.
    pub async fn rehearse<'n>(&self, names: &[&'n str]) -> (Diagnostics, BTreeMap<&'n str, Error>) {
        let clusters = names.iter().filter_map(|name| Some((*name, self.clusters.get(name)?)));
        let looks = clusters.map(|(name, cluster)| async move { (name, self.preflight(cluster, View::Shared).await) });
        let (mut diagnostics, mut unreachable) = (Diagnostics::default(), BTreeMap::new());
        for (name, look) in each(looks).await {
            match look {
                Ok((_, found)) => diagnostics.extend(found),
                Err(error) => unreachable.extend([(name, error)]),
            }
        }
        (diagnostics, unreachable)
    }

    /// The wanted objects that bear this fleet's name, on any cluster that answers.
    pub async fn existing(&self) -> Vec<Arc<Live>> {
        let surveys = each(self.clusters.iter().map(|cluster| self.survey(cluster, View::Shared))).await;
        surveys.into_iter().flatten().flat_map(|survey| survey.items).filter_map(|item| item.live).collect()
    }
}

impl Clusters {
    /// The names that are one and the same cluster, among those that answer.
    pub async fn duplicates(&self) -> Vec<Vec<String>> {
        let identities = each(self.iter().map(Cluster::identity)).await;
        let mut names = BTreeMap::<_, Vec<_>>::new();
        for (cluster, identity) in self.iter().zip(identities) {
            if let Ok(Some(identity)) = identity {
                names.entry(identity).or_default().push(cluster.name().to_owned());
            }
        }
        names.into_values().filter(|names| names.len() > 1).collect()
    }
}

/// Runs a read for each cluster, and gives the results in order.
pub fn each<F: Future>(reads: impl IntoIterator<Item = F>) -> impl Future<Output = Vec<F::Output>> {
    at_most(READ_AT_ONCE, reads)
}

/// Starts the futures in order, `limit` at a time, and gives the results in order. A slow one holds up no other.
pub(super) fn at_most<F: Future>(
    limit: usize,
    all: impl IntoIterator<Item = F>,
) -> impl Future<Output = Vec<F::Output>> {
    async fn numbered<F: Future>(position: usize, future: F) -> (usize, F::Output) {
        (position, future.await)
    }
    let all: Vec<_> = all.into_iter().enumerate().map(|(position, one)| Box::pin(numbered(position, one))).collect();
    async move {
        let done: BTreeMap<_, _> = stream::iter(all).buffer_unordered(limit.max(1)).collect().await;
        done.into_values().collect()
    }
}
