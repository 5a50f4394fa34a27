//! Removing fields that someone else wrote. Pure.
//!
//! An apply drops only the fields that its own manager held. So other managers' fields are first migrated into our
//! entry of `managedFields`, and the next apply removes them in the same write that sets ours.

use serde_json::{Value as Json, json};

use crate::cluster::{FIELD_MANAGER, FieldOwner, Live, Object, fields};
use crate::kinds;
use crate::marks::HASH;
use crate::reconcile::DriftPolicy;
use crate::reconcile::observe::drift::additions;
use crate::reconcile::observe::drift::comparison::Comparison;
use crate::reconcile::ownership::{HELM_NAMESPACE, HELM_RELEASE};
use crate::syntax::json::{Lookup, remove};

/// Which of other managers' fields a write removes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// Those whose addition is drift.
    AddedFields,
    /// Also all that the object's previous installer wrote.
    Takeover,
}

/// Whether our entry describes the desired object already.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    BeforeApply,
    AfterApply,
}

/// Whether a field manager is a tool that installs, as opposed to a controller or a person who adds a label.
fn is_installer(manager: &str) -> bool {
    const INSTALLERS: [&str; 9] = [
        "kubectl",
        "helm",
        "terraform",
        "opentofu",
        "hashicorp",
        "before-first-apply",
        "argocd",
        "kustomize-controller",
        "cluster-toolkit",
    ];
    let manager = manager.to_lowercase();
    INSTALLERS.iter().any(|prefix| manager.starts_with(prefix))
        && !["kubectl-label", "kubectl-annotate", FIELD_MANAGER].contains(&manager.as_str())
}

fn installed_fields(other: &FieldOwner, comparison: &Comparison<'_>) -> Option<Json> {
    let desired = comparison.desired;
    if !is_installer(&other.manager) || !other.subresource.is_empty() {
        return None;
    }
    // Helm's annotations are removed last of all, so that a takeover that is cut short is found again.
    let kept = ["caBundle", "finalizers", "ownerReferences", "status", HELM_RELEASE, HELM_NAMESPACE];
    let is_kept = |name: &str| kept.contains(&name) || kinds::of(desired.id()).set_by_hand.contains(&name);
    let mut set = fields::without(&other.field_set(), &|step| step.strip_prefix("f:").is_some_and(is_kept));
    let ignored = comparison.ignored_part(&other.manager, &set);
    fields::subtract(&mut set, &ignored);
    // Removing these maps as a whole would also remove the kept entries, and the certificate that a controller issued.
    for parent in [&["f:metadata", "f:annotations", "."][..], &["f:metadata", "f:labels", "."], &["f:spec", "."]] {
        remove(&mut set, parent);
    }
    if desired.id().is("", "Secret") && desired.manifest().get("data").is_none() {
        remove(&mut set, &["f:data"]);
    }
    for parent in [&["f:metadata", "f:annotations"][..], &["f:metadata", "f:labels"], &["f:metadata"], &["f:spec"]] {
        if set.at(parent).as_object().is_some_and(|children| children.is_empty()) {
            remove(&mut set, parent);
        }
    }
    set.entries(&[]).next().is_some().then_some(set)
}

/// The patch that migrates other managers' fields into our entry, or `None` if there are none to migrate now.
///
/// An entry has one API version. Migrating fields of another version replaces our entry, which forgets what we wrote
/// before. So that is done only straight after an apply, when nothing that we wrote before is left to remove.
pub fn migration(desired: &Object, live: &Live, policy: &DriftPolicy, scope: Scope, moment: Moment) -> Option<Json> {
    let is_others = |other: &FieldOwner| other.manager != FIELD_MANAGER && other.subresource != "status";
    if !live.metadata.managed_fields.iter().any(is_others) {
        return None;
    }
    let comparison = Comparison::new(desired, live, policy);
    let surplus = |other: &FieldOwner| {
        let installed = (scope == Scope::Takeover).then(|| installed_fields(other, &comparison)).flatten();
        installed.or_else(|| is_others(other).then(|| additions::by(&comparison, other, &other.field_set()))?)
    };
    let with_surplus = live.metadata.managed_fields.iter().filter(|other| surplus(other).is_some());
    let versions: Vec<_> = with_surplus.map(|other| &other.api_version).collect();
    let (version, mut taken) = match live.applied_by(FIELD_MANAGER) {
        Some(ours) if versions.contains(&&ours.api_version) => (&ours.api_version, ours.field_set()),
        Some(_) if moment == Moment::BeforeApply => return None,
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
            entries.push(other.to_json_with(set));
        }
    }
    entries.push(json!({
        "manager": FIELD_MANAGER, "operation": "Apply", "apiVersion": version, "fieldsType": "FieldsV1", "fieldsV1": taken,
    }));
    let version = &live.metadata.resource_version;
    Some(json!({"metadata": {"resourceVersion": version, "managedFields": entries, "annotations": {HASH: null}}}))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The keys of `data` that we hold after the migration, when `manager` has added `theirs` at `api_version`.
    fn migrated(manager: &str, api_version: &str, scope: Scope, moment: Moment) -> Option<Vec<String>> {
        let entry = |manager: &str, operation: &str, api_version: &str, field: &str| {
            let fields = json!({"f:data": {field: {}}});
            json!({"manager": manager, "operation": operation, "apiVersion": api_version, "fieldsV1": fields})
        };
        let owners = [entry(FIELD_MANAGER, "Apply", "v1", "f:ours"), entry(manager, "Update", api_version, "f:theirs")];
        let object =
            |metadata, data| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
        let desired = Object::new(object(json!({"name": "a"}), json!({"ours": "1"}))).unwrap();
        let metadata = json!({"name": "a", "resourceVersion": "7", "managedFields": owners});
        let live = Live::fake(&object(metadata, json!({"ours": "1", "theirs": "2"})));

        let patch = migration(&desired, &live, &DriftPolicy::default(), scope, moment)?;
        assert_eq!(patch["metadata"]["resourceVersion"], "7", "a write by someone else spoils the patch");
        assert_eq!(patch["metadata"]["annotations"], json!({HASH: null}), "a half-done write shows as drift");
        let ours = patch.items(&["metadata", "managedFields"]).find(|entry| entry["manager"] == FIELD_MANAGER)?;
        Some(ours.entries(&["fieldsV1", "f:data"]).map(|(field, _)| field.replace("f:", "")).collect())
    }

    #[test]
    fn fields_are_migrated_unless_that_would_forget_our_earlier_ones() {
        use Moment::*;
        for (manager, api_version, scope, moment, expected) in [
            ("kubectl-edit", "v1", Scope::AddedFields, BeforeApply, Some("ours theirs")),
            ("helm", "v1", Scope::Takeover, BeforeApply, Some("ours theirs")),
            ("helm", "v0", Scope::Takeover, BeforeApply, None),
            ("helm", "v0", Scope::Takeover, AfterApply, Some("theirs")),
            (FIELD_MANAGER, "v1", Scope::Takeover, AfterApply, None),
        ] {
            let keys = migrated(manager, api_version, scope, moment).map(|keys| keys.join(" "));
            assert_eq!(keys.as_deref(), expected, "{manager} at {api_version}");
        }
    }
}
