//! Reads a cluster, and compares what it holds with the desired objects.

pub mod alike;
pub mod change_set;
pub mod diff;
pub mod drift;
pub mod full;
pub mod search;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use futures::future::try_join_all;

use self::change_set::{ChangeSet, ObjectDiff};
use self::drift::Drift;
use super::ownership::owners::Owners;
use super::{ClusterReconciler, Owner, Phase};
use crate::cluster::{Detail, Error, Kind, Listing, Live, Object, ObjectId, Query, Whereabouts};
use crate::kinds;

/// With more objects of a kind than this, an apply asks for a single one by its name, and for all of them in a list.
pub(super) const MANY_OF_A_KIND: usize = 16;

/// What one resource wants on one cluster.
pub struct ObjectSet<'a> {
    pub objects: &'a [Arc<Object>],
    /// Objects that are declared but whose form cannot be told now. They are neither written nor pruned.
    pub unresolved: &'a [ObjectId],
    /// Namespaces to create if they are missing, and never to change.
    pub namespaces: &'a [String],
    /// Kinds that earlier applies wrote, among which something may be left to prune.
    pub former_kinds: &'a BTreeSet<Kind>,
    /// Where the objects are, and where earlier applies wrote any.
    pub whereabouts: &'a Whereabouts,
}

/// The live objects of one kind, by name and namespace.
type Index<'a> = HashMap<(&'a str, Option<&'a str>), &'a Arc<Live>>;

/// The API server ignores a namespace on a cluster-scoped object, and kubectl puts `default` on a namespaced one.
fn find<'a>(index: &Index<'a>, id: &'a ObjectId) -> Option<&'a Arc<Live>> {
    let namespace = id.namespace.as_deref().or(Some("default"));
    index.get(&(id.name.as_str(), namespace)).or(index.get(&(id.name.as_str(), None))).copied()
}

/// Compares with the objects that bear our labels, at the cost of one list per kind.
pub async fn diff(on: &ClusterReconciler<'_>, set: &ObjectSet<'_>) -> Result<ChangeSet, Error> {
    let kinds: BTreeSet<_> = set.objects.iter().map(|object| object.kind()).collect();
    let namespace_kind = Kind::namespace();
    let needs_namespaces = kinds.contains(&namespace_kind) || !set.namespaces.is_empty();
    // A plan needs the namespaces in any case, to tell the clusters apart.
    let namespaces = async {
        let is_needed = needs_namespaces || on.phase == Phase::Plan;
        if is_needed { read_namespaces(on, set).await } else { Ok(Default::default()) }
    };
    let (listings, (namespaces, missing_namespaces)) = futures::try_join!(list_labelled(on, &kinds, set), namespaces)?;
    let indexes: BTreeMap<&Kind, Index<'_>> = (listings.iter().map(|(kind, listing)| (kind, listing)))
        .chain(needs_namespaces.then_some((&namespace_kind, &namespaces)))
        .map(|(kind, all)| {
            (kind, all.iter().map(|live| ((&*live.id.name, live.id.namespace.as_deref()), live)).collect())
        })
        .collect();

    let objects = set.objects.iter().map(|object| {
        let live = indexes.get(object.kind()).and_then(|index| find(index, object.id()));
        compare(on, object, live.cloned())
    });
    let objects = try_join_all(objects).await?;
    let declared = objects.iter().filter(|diff| !diff.id().is_namespace()).map(ObjectDiff::live).collect();
    let owners = Owners::of(on.owner, listings.iter().flat_map(|(_, listing)| listing.iter()), declared);

    // Keyed by UID, since a kind that is listed at two versions shows each object twice.
    let mut ours: BTreeMap<&str, &Arc<Live>> = (listings.iter().flat_map(|(_, listing)| listing.iter()))
        .filter(|live| on.owner.owns(live) && !live.is_terminating())
        .map(|live| (live.metadata.uid.as_str(), live))
        .collect();
    for (kind, index) in &indexes {
        let declared = set.objects.iter().map(|object| object.id()).chain(set.unresolved);
        let alike = declared.filter(|id| id.is(kind.group(), &kind.name));
        alike.filter_map(|id| find(index, id)).for_each(|live| _ = ours.remove(live.metadata.uid.as_str()));
    }
    let mut to_prune: Vec<_> = ours.into_values().cloned().collect();
    to_prune.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(ChangeSet::new(objects, to_prune, missing_namespaces, on.options).with_owners(owners))
}

/// The live Namespaces, and which of those to create are missing. A user who may not list them is asked for each.
async fn read_namespaces(on: &ClusterReconciler<'_>, set: &ObjectSet<'_>) -> Result<(Listing, Vec<String>), Error> {
    match on.cluster.namespaces(on.phase.view()).await {
        Err(Error::Forbidden { .. }) => {}
        listed => {
            let all = listed?;
            let is_missing = |name: &&String| all.iter().all(|live| live.id.name != **name);
            let missing = set.namespaces.iter().filter(is_missing).cloned().collect();
            return Ok((all, missing));
        }
    }
    let (kind, mut declared, mut missing) = (Kind::namespace(), Vec::new(), Vec::new());
    for object in set.objects {
        if object.id().is_namespace() {
            declared.extend(on.cluster.get_by_id(&kind, object.id()).await?.map(Arc::new));
        }
    }
    for name in set.namespaces {
        match on.cluster.get(&kind, None, name).await {
            Ok(None) => missing.push(name.clone()),
            // If it is missing after all, the first write into it says so.
            Ok(Some(_)) | Err(Error::Forbidden { .. }) => {}
            Err(error) => return Err(error),
        }
    }
    Ok((declared.into(), missing))
}

/// Lists every desired kind at its version, and every former kind at any version.
async fn list_labelled(
    on: &ClusterReconciler<'_>,
    kinds: &BTreeSet<&Kind>,
    set: &ObjectSet<'_>,
) -> Result<Vec<(Kind, Listing)>, Error> {
    let is_desired =
        |former: &&Kind| kinds.iter().any(|kind| kind.name == former.name && kind.group() == former.group());
    let all = kinds.iter().copied().chain(set.former_kinds.iter().filter(|former| !is_desired(former)));
    // No object bears an id that this apply has only just made up.
    let can_exist = on.phase == Phase::Plan
        || !on.owner.predecessors.is_empty()
        || !on.journal.is_before_first_write(on.cluster.name());
    let lists = all.filter(|kind| can_exist && **kind != Kind::namespace());
    try_join_all(lists.map(|kind| async move { Ok((kind.clone(), list_kind(on, kind, set).await?)) })).await
}

async fn list_kind(on: &ClusterReconciler<'_>, kind: &Kind, set: &ObjectSet<'_>) -> Result<Listing, Error> {
    // A plan lists the whole fleet's objects, so that one answer serves every resource.
    let mut query = Query::new(kind.clone(), detail(on, kind)).labelled(Owner::fleet_selector(&on.owner.fleet));
    if on.phase == Phase::Apply {
        let planned = on.cluster.listed(&query).await;
        query = query.labelled(on.owner.selector());
        if let Some(planned) = planned {
            let ours: Listing = planned.iter().filter(|live| on.owner.has_our_id(live)).cloned().collect();
            if on.may_share_lists {
                return Ok(ours);
            }
            // For a label the server goes through the whole kind, and for a name it does not.
            if let [only] = &*ours
                && planned.len() > MANY_OF_A_KIND
                && is_all_that_is_declared(&only.id, set)
            {
                query = query.in_namespace(only.id.namespace.as_deref()).named(&only.id.name);
            }
        }
    }
    on.cluster.list_permitted(&query, set.whereabouts, on.phase.view()).await
}

/// Whether the resource declares this object and no other of its kind. With nothing to prune, it need see no other.
fn is_all_that_is_declared(id: &ObjectId, set: &ObjectSet<'_>) -> bool {
    let declared = set.objects.iter().map(|object| object.id());
    set.unresolved.is_empty() && declared.filter(|other| other.is(&id.group, &id.kind)).eq([id])
}

/// A custom resource may have no schema, and then its `managedFields` say too little. A Deployment has a status to
/// read. For other kinds, metadata is enough.
fn detail(on: &ClusterReconciler<'_>, kind: &Kind) -> Detail {
    let needs_body = !kinds::is_built_in(kind.group())
        || *kind == Kind::deployment()
        || on.options.list_in_full.contains(kind)
        || kinds::of(&ObjectId::new(kind, None, "")).listed_in_full;
    if needs_body { Detail::Full } else { Detail::Metadata }
}

async fn compare(
    on: &ClusterReconciler<'_>,
    desired: &Arc<Object>,
    live: Option<Arc<Live>>,
) -> Result<ObjectDiff, Error> {
    let diff = on.alike.diff(desired, live, on.owner, on.options);
    if diff.drift() != Some(&Drift::Unverified) {
        return Ok(diff);
    }
    let full = Box::pin(full::object(on, &diff)).await?;
    Ok(ObjectDiff::new(desired.clone(), full.live().cloned(), on.owner, on.options))
}

/// [`diff`] sees only labelled objects, so one that it found missing may exist and be somebody else's.
pub async fn find_unlabelled(on: &ClusterReconciler<'_>, changes: &ChangeSet) -> Result<ChangeSet, Error> {
    let mut missing = BTreeMap::<_, Vec<&ObjectId>>::new();
    for diff in changes.objects().iter().filter(|diff| diff.live().is_none() && !diff.id().is_namespace()) {
        missing.entry((diff.desired().kind(), diff.id().namespace.as_deref())).or_default().push(diff.id());
    }
    // Nothing can be in a namespace that is not there. Kinds that have no namespaces ignore the one that they name.
    let mut absent: BTreeSet<_> = changes.missing_namespaces().iter().map(String::as_str).collect();
    let declared = changes.objects().iter().filter(|diff| diff.id().is_namespace() && diff.live().is_none());
    absent.extend(declared.map(|diff| diff.id().name.as_str()));
    missing.retain(|(kind, namespace), _| {
        !(kind.is_known_to_be_namespaced() && namespace.is_some_and(|name| absent.contains(name)))
    });
    let searches = missing.into_iter().map(|((kind, namespace), mut ids)| async move {
        if ids.len() > 1 {
            let query = Query::new(kind.clone(), Detail::Metadata).in_namespace(namespace);
            let listing = on.cluster.list_any_version(&query, on.phase.view()).await?;
            let names: BTreeSet<_> = listing.iter().map(|live| &live.id.name).collect();
            ids.retain(|id| names.contains(&id.name));
        }
        let gets = ids.into_iter().map(|id| async move { Ok((id, on.cluster.get(kind, namespace, &id.name).await?)) });
        try_join_all(gets).await
    });
    let answers: Result<Vec<_>, Error> = try_join_all(searches.collect::<Vec<_>>()).await;
    let mut found: BTreeMap<_, _> = answers?.into_iter().flatten().collect();
    Ok(changes.with_objects(changes.objects().iter().map(|diff| match found.remove(diff.id()).flatten() {
        Some(live) => ObjectDiff::new(diff.desired().clone(), Some(Arc::new(live)), on.owner, on.options),
        None => diff.clone(),
    })))
}
