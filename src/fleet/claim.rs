//! Removing fields that someone else wrote. Pure.
//!
//! An apply drops only fields that its own manager held. So the others' are first moved into our entry of
//! `managedFields`, and the next apply removes them in the same write that sets ours.

use serde_json::{Value as Json, json};

use super::stamp::{HASH, HELM_NAMESPACE, HELM_RELEASE};
use crate::cluster::{FIELD_MANAGER, FieldOwner, Live, Object, fields};
use crate::kueue::lifecycle::{GROUP, RENAMED};
use crate::syntax::json::{Lookup, remove};

/// Whether a write also clears what the object's former installer left in it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    AddedSpecFields,
    Takeover,
}

/// What `other` added under the `spec` of a Kueue object. Stopping a queue by hand is an operator's right.
pub fn added_fields(other: &FieldOwner, object: &Object, live: &Json) -> Option<Json> {
    if object.id().group != GROUP || other.manager == FIELD_MANAGER || !other.subresource.is_empty() {
        return None;
    }
    let wanted = object.outline().at(&["spec"]);
    let mut added = fields::beyond(other.field_set().at(&["f:spec"]), wanted, live.at(&["spec"]));
    added.remove("f:stopPolicy");
    if other.api_version != object.kind().api_version {
        let declared = RENAMED.iter().filter(|names| names.iter().any(|name| wanted.get(name).is_some()));
        declared.flatten().for_each(|name| drop(added.remove(&format!("f:{name}"))));
    }
    (!added.is_empty()).then(|| json!({"f:spec": added}))
}

/// Tools that install, as opposed to controllers and to people who label.
fn is_installer(manager: &str) -> bool {
    const INSTALLERS: [&str; 8] = [
        "kubectl",
        "helm",
        "terraform",
        "opentofu",
        "before-first-apply",
        "argocd",
        "kustomize-controller",
        "cluster-toolkit",
    ];
    let manager = manager.to_lowercase();
    INSTALLERS.iter().any(|prefix| manager.starts_with(prefix))
        && !["kubectl-label", "kubectl-annotate", FIELD_MANAGER].contains(&manager.as_str())
}

fn installed_fields(other: &FieldOwner, object: &Object) -> Option<Json> {
    if !is_installer(&other.manager) || !other.subresource.is_empty() {
        return None;
    }
    // Helm's marks go last of all, so that a takeover that is cut short is found again.
    let kept = ["caBundle", "finalizers", "ownerReferences", "status", "stopPolicy", HELM_RELEASE, HELM_NAMESPACE];
    let mut set =
        fields::without(&other.field_set(), &|step| step.strip_prefix("f:").is_some_and(|name| kept.contains(&name)));
    // These would take with them the entries that are kept, and the certificate that a controller issued.
    for parent in [&["f:metadata", "f:annotations", "."][..], &["f:metadata", "f:labels", "."], &["f:spec", "."]] {
        remove(&mut set, parent);
    }
    if object.id().is("", "Secret") && object.outline().get("data").is_none() {
        remove(&mut set, &["f:data"]);
    }
    for parent in [&["f:metadata", "f:annotations"][..], &["f:metadata", "f:labels"], &["f:metadata"], &["f:spec"]] {
        if set.at(parent).as_object().is_some_and(|children| children.is_empty()) {
            remove(&mut set, parent);
        }
    }
    set.entries(&[]).next().is_some().then_some(set)
}

/// The patch that moves others' fields into our entry, if there are any to move.
///
/// An entry has one API version. Moving fields of another version replaces our entry, and so forgets what we wrote
/// before; that is done only when it is `up_to_date`, straight after an apply.
pub fn patch(object: &Object, live: &Live, reach: Reach, up_to_date: bool) -> Option<Json> {
    let body = live.json();
    let surplus = |other: &FieldOwner| {
        let installed = (reach == Reach::Takeover).then(|| installed_fields(other, object)).flatten();
        installed.or_else(|| added_fields(other, object, &body))
    };
    let ours = live.applied_by(FIELD_MANAGER);
    let versions: Vec<_> = live
        .metadata
        .managed_fields
        .iter()
        .filter(|other| surplus(other).is_some())
        .map(|other| &other.api_version)
        .collect();
    let (version, mut taken) = match ours {
        Some(ours) if versions.contains(&&ours.api_version) => (&ours.api_version, ours.field_set()),
        Some(_) if !up_to_date => return None,
        _ => (*versions.first()?, Json::Null),
    };
    let mut entries = Vec::new();
    for other in live.metadata.managed_fields.iter().filter(|other| !other.is_apply_by(FIELD_MANAGER)) {
        let mut set = other.field_set();
        if let Some(part) = surplus(other).filter(|_| other.api_version == *version) {
            fields::subtract(&mut set, &part);
            fields::unite(&mut taken, &part);
        }
        if set.entries(&[]).next().is_some() {
            entries.push(json!(FieldOwner { fields: serde_json::value::to_raw_value(&set).ok(), ..other.clone() }));
        }
    }
    entries.push(json!({
        "manager": FIELD_MANAGER, "operation": "Apply", "apiVersion": version, "fieldsType": "FieldsV1", "fieldsV1": taken,
    }));
    let version = &live.metadata.resource_version;
    Some(json!({"metadata": {"resourceVersion": version, "managedFields": entries, "annotations": {HASH: null}}}))
}
