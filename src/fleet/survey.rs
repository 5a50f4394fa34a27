//! A look at one cluster: each wanted object beside the live one, and what is there that should not be.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use futures::future::try_join_all;

use super::drift::{self, Drift};
use super::order::is_built_in;
use super::stamp::Owner;
use super::{Job, Wanted, controller};
use crate::cluster::{Cluster, Detail, Error, FIELD_MANAGER, Kind, Listing, Live, Object, ObjectId, Query, View};

pub struct Item {
    pub object: Arc<Object>,
    pub live: Option<Arc<Live>>,
    pub drift: Option<Drift>,
}

impl Item {
    pub fn id(&self) -> &ObjectId {
        self.object.id()
    }

    pub fn is_namespace(&self) -> bool {
        self.id().is("", "Namespace")
    }

    pub fn needs_write(&self) -> bool {
        !matches!(self.drift, None | Some(Drift::NotReady(_)))
    }

    /// Reads the whole object, if only its metadata is at hand.
    pub async fn look_closely(&mut self, cluster: &Cluster) -> Result<(), Error> {
        if let Some(live) = self.live.as_ref().filter(|live| !live.is_whole()) {
            self.live = cluster.get_again(live).await?.map(Arc::new);
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct Survey {
    pub items: Vec<Item>,
    /// Ours, and no longer wanted.
    pub unwanted: Vec<Arc<Live>>,
    pub missing_namespaces: Vec<String>,
    /// Another installer's objects that a takeover removes.
    pub leftovers: Vec<Arc<Live>>,
    /// A CRD's storage version changes, so the old controller could not read what the new one writes.
    pub irreversible: bool,
}

/// Objects that an entry names before it only counts them.
const NAMED: usize = 4;

impl Survey {
    pub fn is_clean(&self) -> bool {
        self.items.iter().all(|item| item.drift.is_none())
            && self.doomed().next().is_none()
            && self.missing_namespaces.is_empty()
    }

    pub fn item(&self, id: &ObjectId) -> Option<&Item> {
        self.items.iter().find(|item| item.id() == id)
    }

    pub fn doomed(&self) -> impl Iterator<Item = &Arc<Live>> {
        self.unwanted.iter().chain(&self.leftovers)
    }

    pub fn summary(&self) -> String {
        let drifted = self.items.iter().filter_map(|item| Some(item.drift.as_ref()?.describe(item.id())));
        let unwanted = self.unwanted.iter().map(|live| format!("{} (not wanted)", live.id));
        let namespaces = self.missing_namespaces.iter().map(|name| format!("Namespace {name} (missing)"));
        listed(drifted.chain(unwanted).chain(namespaces), NAMED)
    }
}

/// The first few, and how many more there are.
pub fn listed(all: impl IntoIterator<Item = String>, most: usize) -> String {
    let mut all = all.into_iter();
    let named = all.by_ref().take(most).collect::<Vec<_>>().join(", ");
    match all.count() {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

/// The live objects of one kind by name and namespace.
type Index<'a> = HashMap<(&'a str, Option<&'a str>), &'a Arc<Live>>;

/// Scope is the server's to decide: it ignores a needless namespace, and kubectl's default is `default`.
fn find<'a>(index: &Index<'a>, id: &'a ObjectId) -> Option<&'a Arc<Live>> {
    let namespace = id.namespace.as_deref().or(Some("default"));
    index.get(&(id.name.as_str(), namespace)).or(index.get(&(id.name.as_str(), None))).copied()
}

impl Job<'_> {
    /// A shared view lists the whole fleet's objects, for every resource to use. A fresh one lists only our own.
    pub(super) async fn survey(&self, cluster: &Cluster, view: View) -> Result<Survey, Error> {
        let wanted = self.wanted_on(cluster.name());
        let objects = self.resolve(wanted, cluster, view).await?;
        let kinds: BTreeSet<_> = objects.iter().map(|object| object.kind()).collect();
        let needs_namespaces = kinds.contains(&Kind::namespace()) || !wanted.namespaces.is_empty();
        // A plan needs them in any case, to tell the clusters apart.
        let namespaces = async {
            let is_needed = needs_namespaces || view == View::Shared;
            if is_needed { cluster.namespaces(view).await } else { Ok(Listing::default()) }
        };
        let (listings, namespaces, strays) = futures::try_join!(
            self.list_ours(cluster, &kinds, view),
            namespaces,
            controller::stray_replica_sets(self.policy.product(), cluster, view),
        )?;
        let indexes: BTreeMap<&Kind, Index<'_>> = (listings.iter().map(|(kind, listing)| (kind, listing)))
            .chain(needs_namespaces.then_some((&*NAMESPACE, &namespaces)))
            .map(|(kind, all)| {
                (kind, all.iter().map(|live| ((&*live.id.name, live.id.namespace.as_deref()), live)).collect())
            })
            .collect();

        let items = objects.iter().map(|object| {
            let live = indexes.get(object.kind()).and_then(|index| find(index, object.id()));
            self.compare(object, live.cloned(), cluster)
        });
        let mut survey = Survey { items: try_join_all(items).await?, ..Survey::default() };

        // Keyed by UID, since a kind that is listed at two versions shows each object twice.
        let mut ours: BTreeMap<&str, &Arc<Live>> = (listings.iter().flat_map(|(_, listing)| listing.iter()))
            .filter(|live| self.owner.owns(live) && !live.is_terminating())
            .map(|live| (live.metadata.uid.as_str(), live))
            .collect();
        for (kind, index) in &indexes {
            let alike = wanted.objects.iter().map(|object| object.id()).filter(|id| id.is(kind.group(), &kind.name));
            alike.filter_map(|id| find(index, id)).for_each(|live| _ = ours.remove(live.metadata.uid.as_str()));
        }
        survey.unwanted = ours.into_values().cloned().collect();
        survey.unwanted.sort_by(|a, b| a.id.cmp(&b.id));
        // With nothing of ours there, they are somebody else's.
        if !(survey.items.iter().all(|item| item.live.is_none()) && survey.unwanted.is_empty()) {
            survey.unwanted.extend(strays);
        }
        let exists = |name: &String| namespaces.iter().any(|live| live.id.name == *name);
        survey.missing_namespaces = wanted.namespaces.iter().filter(|name| !exists(name)).cloned().collect();
        if let Some(product) = self.policy.product() {
            controller::assess(product, &mut survey);
        }
        Ok(survey)
    }

    /// A custom resource may have no schema, a Deployment has a status to read, and the manager's Secrets are made
    /// from the workers'. Metadata tells all about the rest.
    fn detail(&self, kind: &Kind) -> Detail {
        let is_read =
            *kind == Kind::deployment() || (self.policy.manager_depends_on_workers && *kind == Kind::secret());
        if is_read || !is_built_in(kind.group()) { Detail::Full } else { Detail::Metadata }
    }

    async fn resolve(&self, wanted: &Wanted, cluster: &Cluster, view: View) -> Result<Vec<Arc<Object>>, Error> {
        if wanted.late.is_empty() {
            return Ok(wanted.objects.clone());
        }
        let resolved = wanted.objects.iter().map(|object| async move {
            Ok(match wanted.late.get(object.id()) {
                Some(late) => late.resolve(object, cluster, self.clusters, view).await?.map(Arc::new),
                None => Some(object.clone()),
            })
        });
        Ok(try_join_all(resolved).await?.into_iter().flatten().collect())
    }

    /// Every kind that is wanted, at its version, and every other that was ever written, at any.
    async fn list_ours(
        &self,
        cluster: &Cluster,
        kinds: &BTreeSet<&Kind>,
        view: View,
    ) -> Result<Vec<(Kind, Listing)>, Error> {
        let selector = match view {
            View::Shared => Owner::fleet_selector(&self.owner.fleet),
            View::Fresh => Owner::instance_selector(&self.owner.instance),
        };
        let is_wanted =
            |former: &&Kind| kinds.iter().any(|kind| kind.name == former.name && kind.group() == former.group());
        let all = kinds.iter().copied().chain(self.former_kinds.iter().filter(|former| !is_wanted(former)));
        let lists = all.filter(|kind| **kind != *NAMESPACE).map(|kind| {
            let query = Query::new(kind.clone(), self.detail(kind)).labelled(selector.clone());
            async move { Ok((kind.clone(), cluster.list_any_version(&query, view).await?)) }
        });
        try_join_all(lists).await
    }

    async fn compare(&self, object: &Arc<Object>, live: Option<Arc<Live>>, cluster: &Cluster) -> Result<Item, Error> {
        let mut item = Item { object: object.clone(), live, drift: None };
        item.drift = self.drift(&item);
        if matches!(item.drift, Some(Drift::Changed(_))) && !item.is_namespace() {
            Box::pin(item.look_closely(cluster)).await?;
            item.drift = self.drift(&item);
        }
        Ok(item)
    }

    pub(super) fn drift(&self, item: &Item) -> Option<Drift> {
        match &item.live {
            None => Some(Drift::Missing),
            Some(live) if item.is_namespace() => drift::of_namespace(&item.object, live, &self.namespace_writer()),
            Some(live) => drift::of_object(&item.object, live, &self.owner),
        }
    }

    pub(super) fn namespace_writer(&self) -> String {
        let suffix = self.policy.namespace_writer.as_ref().map(|name| format!("/{name:.64}")).unwrap_or_default();
        format!("{FIELD_MANAGER}{suffix}")
    }
}

static NAMESPACE: std::sync::LazyLock<Kind> = std::sync::LazyLock::new(Kind::namespace);
