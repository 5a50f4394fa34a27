//! A search of many clusters for the fleet's objects of any kind.

use std::collections::BTreeSet;

use super::clusters::Clusters;
use crate::cluster::{Cluster, Error, Kind, Live, Whereabouts};
use crate::concurrency::each;
use crate::reconcile::Owner;
use crate::reconcile::observe::search::{self, SearchResult};

pub struct Search<'a>(Vec<(&'a str, SearchResult)>);

impl<'a> Search<'a> {
    pub async fn of(clusters: &'a Clusters, fleet: &str, is_chosen: impl Fn(&str) -> bool) -> Self {
        Self::near(&Whereabouts::default(), clusters, fleet, is_chosen).await
    }

    /// As [`Search::of`]. A kind that the user may not list in the whole cluster is sought in its `whereabouts`.
    pub async fn near(
        whereabouts: &Whereabouts,
        clusters: &'a Clusters,
        fleet: &str,
        is_chosen: impl Fn(&str) -> bool,
    ) -> Self {
        let chosen: Vec<_> = clusters.iter().filter(|cluster| is_chosen(cluster.name())).collect();
        let found = each(chosen.iter().map(|cluster| search::fleet_objects(cluster, fleet, whereabouts))).await;
        Self(chosen.into_iter().map(Cluster::name).zip(found).collect())
    }

    /// Each object, with its cluster's name.
    pub fn objects(&self) -> impl Iterator<Item = (&str, &Live)> {
        self.0.iter().flat_map(|(name, found)| found.objects.iter().map(|live| (*name, &**live)))
    }

    /// The kinds of the objects that bear any of these ids.
    pub fn kinds_of(&self, ids: &BTreeSet<String>) -> BTreeSet<Kind> {
        let theirs = self.objects().filter(|(_, live)| Owner::instance_of(live).is_some_and(|id| ids.contains(id)));
        theirs.map(|(_, live)| live.kind.clone()).collect()
    }

    /// The clusters that could not be searched in full.
    pub fn errors(&self) -> impl Iterator<Item = (&str, &Error)> {
        self.0.iter().filter_map(|(name, found)| Some((*name, found.error.as_ref()?)))
    }
}
