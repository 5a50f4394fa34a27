//! What can be refused about a change before its first write, whatever its kinds.

use std::collections::BTreeMap;

use super::observe::full;
use super::write::migrate::{self, Migration};
use super::{Action, ChangeSet, ClusterReconciler, ObjectDiff, Phase};
use crate::cluster::{Detail, Error, Kind, Live, ObjectId, Query, storage_version};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::kinds::{self, Deletion};
use crate::syntax::json::Lookup;
use crate::syntax::prose::listed;
use crate::syntax::suggest;

/// The same changes, with each CRD to write and each object that might be made again read in full.
pub async fn read(on: &ClusterReconciler<'_>, changes: &ChangeSet) -> Result<ChangeSet, Error> {
    let needs_body = |id: &ObjectId| id.is_crd() || kinds::of(id).deletion == Deletion::AlsoToRecreate;
    full::chosen(on, changes, needs_body).await.map_err(|(_, error)| error)
}

/// The refusals and warnings for changes that have been through [`read`].
pub async fn check(on: &ClusterReconciler<'_>, changes: &ChangeSet) -> Result<Diagnostics, Error> {
    let cluster = on.cluster.name();
    let mut found: Diagnostics = changes.to_write().filter_map(|diff| immutable_field(cluster, diff)).collect();
    found.extend(changes.to_write().filter_map(|diff| recreated(cluster, diff)));
    found.extend(misspelt_kinds(on, changes).await);
    let stranded = stranded_objects(cluster, changes, |migration| migration.is_dropped);
    found.extend(stranded.or_else(|| new_storage_version(cluster, changes)));
    for crd in changes.to_prune().iter().filter(|live| on.options.delete_crds && live.id.is_crd()) {
        found.extend(crd_has_objects(on, crd).await?);
    }
    Ok(found)
}

/// A kind that is not served may get its CRD later in the run, so only one that resembles a served kind is refused.
async fn misspelt_kinds(on: &ClusterReconciler<'_>, changes: &ChangeSet) -> Diagnostics {
    let new: BTreeMap<_, _> = changes
        .to_write()
        .filter(|diff| diff.live().is_none())
        .map(|diff| (diff.desired().kind(), diff.id()))
        .collect();
    let mut found = Diagnostics::default();
    for (kind, id) in new {
        let mut served = on.cluster.kinds_beside(kind).await;
        for crd in changes.objects().iter().filter(|diff| diff.id().is_crd()).map(|diff| diff.desired().manifest()) {
            let name = |key| crd.text(&["spec", "names", key]).to_owned();
            served.extend((crd.text(&["spec", "group"]) == kind.group()).then(|| (name("kind"), name("plural"))));
        }
        if let Some(meant) = intended_kind(kind, &served) {
            let origin = on.origins.get(id).map(|origin| format!(" ({origin})")).unwrap_or_default();
            let detail =
                format!("{id}{origin}: {} has no kind {:?}. Did you mean {meant:?}?", kind.api_version, kind.name);
            found.push(Diagnostic::error(format!("There is no kind {}", kind.name), detail));
        }
    }
    found
}

/// `served` has each kind of the same API version, with its plural.
fn intended_kind<'a>(kind: &Kind, served: &'a [(String, String)]) -> Option<&'a str> {
    if served.iter().any(|(name, _)| *name == kind.name) {
        return None;
    }
    let respelt =
        served.iter().find(|(name, plural)| [name, plural].iter().any(|form| form.eq_ignore_ascii_case(&kind.name)));
    // A CRD's group has a dot, so no kind can be added to a group without one.
    if respelt.is_none() && !kind.group().contains('.') {
        return suggest::nearest(&kind.name, served.iter().map(|(name, _)| name.as_str()));
    }
    respelt.map(|(name, _)| name.as_str())
}

/// An object that a finalizer holds cannot be recreated under its name.
fn immutable_field(cluster: &str, diff: &ObjectDiff) -> Option<Diagnostic> {
    let (operator, field) = (kinds::of(diff.id()).finalizer?.operator, diff.immutable_change()?);
    let detail = format!(
        "On cluster {cluster:?}, `{field}` of {} is immutable, and {operator}'s finalizer keeps the object from being \
         made again while anything uses it.\n\nDeclare a second object under another `name`, list it beside this \
         one, and remove this one when no job uses it. A bare change of `name` is safe only while no job does.",
        diff.live()?.id,
    );
    Some(Diagnostic::error("An immutable field would change", detail))
}

fn recreated(cluster: &str, diff: &ObjectDiff) -> Option<Diagnostic> {
    let field = diff.immutable_change().filter(|_| diff.action() == Some(Action::Recreate))?;
    let id = diff.id();
    let detail = format!(
        "On cluster {cluster:?}, `{field}` of {id} is immutable. Apply checks that the new object is accepted, deletes \
         the old one and makes it again."
    );
    Some(Diagnostic::warning(format!("{id} will be made again"), detail))
}

/// The CRDs whose storage version changes. The old controller could not read what the new one writes, so such a change
/// has no way back.
pub fn crds_changing_storage(changes: &ChangeSet) -> Vec<String> {
    let moves = |diff: &&ObjectDiff| {
        diff.live().is_some_and(|live| storage_version(&live.json()) != storage_version(diff.desired().manifest()))
    };
    changes.to_write().filter(|diff| diff.id().is_crd()).filter(moves).map(|diff| diff.id().name.clone()).collect()
}

fn new_storage_version(cluster: &str, changes: &ChangeSet) -> Option<Diagnostic> {
    let crds = Some(crds_changing_storage(changes)).filter(|crds| !crds.is_empty())?;
    let detail = format!(
        "On cluster {cluster:?}, the storage version of these CRDs changes: {}. CRDs are never rolled back, so if the \
         controller does not come up, the rollout stops there without a rollback.",
        listed(crds, 3),
    );
    Some(Diagnostic::warning("This upgrade cannot be rolled back", detail))
}

/// Refuses the migrations that cannot be made in one step. `is_needed` picks those that the change cannot do without.
pub fn stranded_objects(cluster: &str, changes: &ChangeSet, is_needed: fn(&Migration) -> bool) -> Option<Diagnostic> {
    let impossible = migrate::needed(changes).into_iter().filter(|one| !one.is_possible && is_needed(one));
    let crds: Vec<_> = impossible.map(|one| format!("{} ({})", one.crd.name, one.retired.join(", "))).collect();
    let detail = format!(
        "On cluster {cluster:?}, these CRDs store objects at a version that the new definition does not serve: {}. \
         The version that it wants is not stored yet, so `status.storedVersions` cannot be trimmed.\n\nTo migrate, \
         first apply a release that serves both versions and stores the one that stays. The next apply then rewrites \
         the objects.",
        listed(&crds, 12),
    );
    (!crds.is_empty()).then(|| Diagnostic::error("Stored objects would be stranded", detail))
}

/// Warns of each CRD that stays while the Service that converts its objects is deleted.
pub async fn unanswered_conversions(on: &ClusterReconciler<'_>, changes: &ChangeSet) -> Result<Diagnostics, Error> {
    let mut found = Diagnostics::default();
    let services: Vec<_> = changes.to_prune().iter().map(|live| &live.id).filter(|id| id.is("", "Service")).collect();
    let abandoned = changes.to_prune().iter().filter(|_| !on.options.delete_crds);
    for crd in changes.existing().chain(abandoned).filter(|live| live.id.is_crd() && !services.is_empty()) {
        let definition = match changes.object(&crd.id) {
            Some(declared) => declared.desired().manifest().clone(),
            None => on.cluster.get_again(crd).await?.map(|live| live.json()).unwrap_or_default(),
        };
        let called = definition.at(&["spec", "conversion", "webhook", "clientConfig", "service"]);
        let is_called = |id: &&&ObjectId| {
            id.name == called.text(&["name"]) && id.namespace.as_deref() == called.at(&["namespace"]).as_str()
        };
        let Some(service) = services.iter().find(is_called) else { continue };
        if definition.items(&["spec", "versions"]).len() > 1 {
            let detail = format!(
                "On cluster {:?}, {} stays, and {service}, which converts its objects, is deleted. An object that must be \
                 converted can then not be read, and its namespace cannot be deleted.\n\nDelete those objects first, or \
                 afterwards set the CRD's `spec.conversion` to `{{strategy: None}}`.",
                on.cluster.name(),
                crd.id,
            );
            found.push(Diagnostic::warning(format!("A CRD will lose its conversion webhook: {}", crd.id.name), detail));
        }
    }
    Ok(found)
}

/// Deleting a CRD deletes every object of its kind.
async fn crd_has_objects(on: &ClusterReconciler<'_>, crd: &Live) -> Result<Option<Diagnostic>, Error> {
    let Some(definition) = on.cluster.get_again(crd).await?.map(|live| live.json()) else { return Ok(None) };
    let kind = Kind::of_crd(&definition, storage_version(&definition).unwrap_or_default());
    // At plan, other resources of the fleet may be about to delete their objects first.
    let is_ours = |live: &Live| on.owner.owns(live) || (on.phase == Phase::Plan && on.owner.shares_fleet(live));
    let goes_anyway = |live: &Live| live.is_terminating() || (!kinds::is_job(live) && is_ours(live));
    let mut kept = Vec::new();
    let note = |live: Live| kept.extend((!goes_anyway(&live)).then(|| live.id.to_string()));
    on.cluster.scan_live(&Query::new(kind, Detail::Metadata), note).await?;
    Ok((!kept.is_empty()).then(|| {
        let detail = format!(
            "On cluster {:?}, `delete_crds` would delete {} and with it {}.\n\nDelete those objects first, or apply \
             `delete_crds = false` to keep the CRDs.",
            on.cluster.name(),
            crd.id,
            listed(kept, 10),
        );
        Diagnostic::error("A CRD still has objects", detail)
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_is_misspelt_only_if_no_crd_could_bring_it() {
        let served = [("ConfigMap".to_owned(), "configmaps".to_owned())];
        for (version, name, expected) in [
            ("v1", "ConfigMap", None),
            ("v1", "configmap", Some("ConfigMap")),
            ("v1", "ConfigMpa", Some("ConfigMap")),
            ("example.test/v1", "Configmaps", Some("ConfigMap")),
            ("example.test/v1", "ConfigMapSet", None),
        ] {
            assert_eq!(intended_kind(&Kind::new(version, name), &served), expected, "{name}");
        }
    }
}
