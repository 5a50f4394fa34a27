//! The fleet's connections.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::sync::Mutex;

use crate::cluster::{Cluster, Error, View};
use crate::concurrency::each;
use crate::syntax::digest;

/// The clusters that may be contacted. Those that are paused, or whose connection is not known yet, are left out.
#[derive(Default)]
pub struct Clusters {
    by_name: BTreeMap<String, Cluster>,
    /// By cluster name, the identities that have been read.
    identities: Mutex<BTreeMap<String, Option<String>>>,
    /// Their hashes, which every resource asks for. Identities are only added, so this is current if the counts agree.
    fingerprints: Mutex<Arc<BTreeMap<String, String>>>,
    /// The clusters whose identity the user may not read.
    unidentified: Mutex<BTreeSet<String>>,
}

impl Clusters {
    pub fn get(&self, name: &str) -> Option<&Cluster> {
        self.by_name.get(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Cluster> {
        self.by_name.values()
    }

    /// The groups of names that are one and the same cluster, among the clusters that answer.
    pub async fn duplicates(&self) -> Vec<Vec<String>> {
        let answers = each(self.iter().map(|cluster| self.identity(cluster, View::Shared))).await;
        let mut identities = self.identities.lock().await;
        // A cluster that does not answer now is asked again by `require_distinct`, before anything is written to it.
        let answered = self.by_name.keys().zip(answers).filter_map(|(name, answer)| Some((name.clone(), answer.ok()?)));
        identities.extend(answered);
        let mut names = BTreeMap::<_, Vec<_>>::new();
        for (name, identity) in identities.iter().filter_map(|(name, identity)| Some((name, identity.as_ref()?))) {
            names.entry(identity).or_default().push(name.clone());
        }
        names.into_values().filter(|names| names.len() > 1).collect()
    }

    async fn identity(&self, cluster: &Cluster, view: View) -> Result<Option<String>, Error> {
        match cluster.identity(view).await {
            Err(Error::Forbidden { .. }) => {
                self.unidentified.lock().await.insert(cluster.name().to_owned());
                Ok(None)
            }
            identity => identity,
        }
    }

    /// The clusters that [`Clusters::duplicates`] could not tell from the others, for want of a permission.
    pub async fn unidentified(&self) -> BTreeSet<String> {
        self.unidentified.lock().await.clone()
    }

    /// By name, a short hash of each identity that has been asked for. It is empty if the cluster does not say.
    pub async fn fingerprints(&self) -> Arc<BTreeMap<String, String>> {
        let (identities, mut known) = (self.identities.lock().await, self.fingerprints.lock().await);
        let hash = |uid: &Option<String>| uid.as_ref().map(|uid| digest::of_json(uid, 12)).unwrap_or_default();
        if known.len() != identities.len() {
            *known = Arc::new(identities.iter().map(|(name, uid)| (name.clone(), hash(uid))).collect());
        }
        known.clone()
    }

    /// Makes up the check of [`Clusters::duplicates`] for a cluster that did not answer then.
    pub(super) async fn require_distinct(&self, cluster: &Cluster) -> Result<(), Error> {
        if self.identities.lock().await.contains_key(cluster.name()) {
            return Ok(());
        }
        let identity = self.identity(cluster, View::Fresh).await?;
        let mut identities = self.identities.lock().await;
        let mut others = identities.iter().filter(|(name, _)| *name != cluster.name());
        if let Some((other, _)) = others.find(|(_, known)| known.is_some() && **known == identity) {
            let why = format!("it is the same cluster as {other:?}, since their `kube-system` namespaces have one UID");
            return Err(Error::Unusable(why));
        }
        identities.insert(cluster.name().to_owned(), identity);
        Ok(())
    }
}

impl FromIterator<Cluster> for Clusters {
    fn from_iter<I: IntoIterator<Item = Cluster>>(clusters: I) -> Self {
        let by_name = clusters.into_iter().map(|cluster| (cluster.name().to_owned(), cluster)).collect();
        Self { by_name, ..Self::default() }
    }
}
