//! Rewrites the objects that are stored at a version which their CRD is about to stop serving.

use serde_json::{Value as Json, json};

use super::conflict::TRIES;
use super::wait::retry_while_dependency_missing;
use crate::cluster::{Detail, Error, Kind, Live, ObjectId, Query, served_versions, storage_version};
use crate::concurrency::at_most;
use crate::marks::MIGRATED;
use crate::reconcile::{ChangeSet, ClusterReconciler, Failure, Reason};
use crate::syntax::json::Lookup;

/// The objects between two notes of progress. Each such page gets the whole timeout.
const PAGE: usize = 500;

/// Few, since the API server and the controller's webhooks serve the cluster's users meanwhile.
const AT_ONCE: usize = 4;

/// A CRD that lists a stored version which its new definition does not serve.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Migration {
    pub crd: ObjectId,
    /// At the version that the cluster stores now.
    pub kind: Kind,
    pub retired: Vec<String>,
    /// False if the version that is stored now is retired too, so that a rewrite would not help.
    pub is_possible: bool,
    /// Whether the new definition lacks a retired version altogether, which the API server refuses.
    pub is_dropped: bool,
}

impl Migration {
    fn of(crd: &ObjectId, live: &Json, desired: &Json) -> Option<Self> {
        let storage = storage_version(live)?;
        // A CRD may store a version that it does not serve.
        let stays = |version: &str| served_versions(desired).chain(storage_version(desired)).any(|one| one == version);
        let stored = live.items(&["status", "storedVersions"]).map(|version| version.text(&[]));
        let retired: Vec<_> = stored.filter(|version| !stays(version)).map(str::to_owned).collect();
        let is_listed = |name: &String| desired.items(&["spec", "versions"]).any(|one| one.text(&["name"]) == name);
        (!retired.is_empty()).then(|| Self {
            crd: crd.clone(),
            kind: Kind::of_crd(live, storage),
            is_possible: stays(storage) && served_versions(live).any(|served| served == storage),
            is_dropped: !retired.iter().all(is_listed),
            retired,
        })
    }
}

/// The CRDs to write must have been read in full.
pub fn needed(changes: &ChangeSet) -> Vec<Migration> {
    let crds = changes.to_write().filter(|diff| diff.id().is_crd());
    crds.filter_map(|diff| Migration::of(diff.id(), &diff.live()?.json(), diff.desired().manifest())).collect()
}

/// Stores each object of the CRD at its storage version, and then lists only that version in `status.storedVersions`.
/// It takes up where an earlier try stopped.
pub async fn stored_objects(on: &ClusterReconciler<'_>, id: &ObjectId) -> Result<(), Failure> {
    let failed = |error| on.failed(id, error);
    let read = on.waiting_out_outages(on.cluster.get(&Kind::crd(), None, &id.name)).await;
    let Some(crd) = read.map_err(failed)? else { return Ok(()) };
    let definition = crd.json();
    let version = storage_version(&definition).unwrap_or_default();
    let kind = Kind::of_crd(&definition, version);
    let is_stored = |one: &&Json| one.text(&["name"]) == version;
    let stored = definition.items(&["spec", "versions"]).find(is_stored).unwrap_or(&Json::Null);
    let has_status = !stored.at(&["subresources", "status"]).is_null();

    // A note from before the CRD last changed may be about another storage version.
    let stamp = format!("{} ", definition.at(&["metadata", "generation"]));
    let done = crd.annotation(MIGRATED).and_then(|note| note.strip_prefix(&stamp)).unwrap_or_default();
    let names = on.waiting_out_outages(retry_while_dependency_missing(on, || names_after(on, &kind, done))).await;
    let names = names.map_err(failed)?;
    for (number, page) in names.chunks(PAGE).enumerate() {
        let on = &on.with_new_deadline();
        on.log(&format!("storing objects as {kind}: {} of {}", number * PAGE, names.len()));
        on.waiting_out_outages(rewrite(on, &kind, page, has_status)).await?;
        if let Some(last) = page.last().filter(|_| page.len() == PAGE) {
            let note = json!({"metadata": {"annotations": {MIGRATED: format!("{stamp}{last}")}}});
            on.waiting_out_outages(on.cluster.merge(&crd, &note)).await.map_err(failed)?;
        }
    }
    let on = &on.with_new_deadline();
    on.waiting_out_outages(trim(on, &crd, version)).await.map_err(failed)
}

/// Each object that sorts after `done`, as `namespace/name`.
async fn names_after(on: &ClusterReconciler<'_>, kind: &Kind, done: &str) -> Result<Vec<String>, Error> {
    let mut names = Vec::new();
    let note =
        |live: Live| names.push(format!("{}/{}", live.id.namespace.as_deref().unwrap_or_default(), live.id.name));
    on.cluster.scan_live(&Query::new(kind.clone(), Detail::Metadata), note).await?;
    names.retain(|name| name.as_str() > done);
    names.sort_unstable();
    Ok(names)
}

async fn rewrite(on: &ClusterReconciler<'_>, kind: &Kind, names: &[String], has_status: bool) -> Result<(), Failure> {
    let writes = names.iter().filter_map(|name| name.split_once('/')).map(|(namespace, name)| async move {
        let id = ObjectId::new(kind, Some(namespace).filter(|namespace| !namespace.is_empty()), name);
        let stored = retry_while_dependency_missing(on, || on.cluster.store_again(kind, &id, has_status)).await;
        stored.map_err(|error| match error.is_refusal() && !error.is_forbidden() {
            true => {
                let why = format!("it cannot be stored again as {}: {error}", kind.api_version);
                on.failure(&id, Reason::Refused { why, advice: "Correct or delete that object, and apply again." })
            }
            false => on.failed(&id, error),
        })
    });
    Failure::gather(at_most(AT_ONCE, writes).await).map(drop)
}

async fn trim(on: &ClusterReconciler<'_>, crd: &Live, version: &str) -> Result<(), Error> {
    let mut tries = 1;
    loop {
        let Some(mut now) = on.cluster.get_again(crd).await? else { return Ok(()) };
        if storage_version(&now.json()) != Some(version) {
            return Err(Error::Unusable("someone changed its storage version while its objects were rewritten".into()));
        }
        if now.annotation(MIGRATED).is_some() {
            now = on.cluster.merge(crd, &json!({"metadata": {"annotations": {MIGRATED: Json::Null}}})).await?;
        }
        match on.cluster.merge_status(&now, json!({"storedVersions": [version]})).await {
            Err(error) if error.is_conflict() && tries < TRIES => tries += 1,
            trimmed => return trimmed,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a version. After a colon, it is `s`erved, the `S`torage version, or has objects `k`ept at it.
    fn crd(text: &str) -> Json {
        let versions: Vec<_> = text.split(' ').filter_map(|word| word.split_once(':')).collect();
        let listed = versions
            .iter()
            .map(|(name, is)| json!({"name": name, "served": is.contains('s'), "storage": is.contains('S')}));
        let stored = versions.iter().filter(|(_, is)| is.contains('k')).map(|(name, _)| *name);
        json!({"spec": {"versions": Json::from_iter(listed)}, "status": {"storedVersions": Json::from_iter(stored)}})
    }

    #[test]
    fn objects_are_rewritten_only_for_a_stored_version_that_stops_being_served() {
        for (live, desired, expected) in [
            ("v1:sk v2:sSk", "v1:s v2:sS", None),
            ("v1:s v2:sSk", "v2:sS", None),
            ("v1:sSk", "v1:s v2:sS", None),
            ("v1:Sk v2:s", "v1:S v2:s", None),
            ("v1:sk v2:sSk", "v1: v2:sS", Some(("v1", true, false))),
            ("v1:sk v2:sSk", "v2:sS", Some(("v1", true, true))),
            ("v1:sSk v2:s", "v1: v2:sS", Some(("v1", false, false))),
            ("v1:sk v2:sSk", "v1:sS", Some(("v2", false, true))),
        ] {
            let found = Migration::of(&ObjectId::new(&Kind::crd(), None, "a"), &crd(live), &crd(desired));
            let found = found.as_ref().map(|one| (one.retired[0].as_str(), one.is_possible, one.is_dropped));
            assert_eq!(found, expected, "{live} to {desired}");
        }
    }
}
