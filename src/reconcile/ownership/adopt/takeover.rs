//! Who owns the objects that a change would write. Pure.

use std::collections::{BTreeMap, BTreeSet};

use super::preview::Preview;
use crate::cluster::{FIELD_MANAGER, Kind, Live, ObjectId};
use crate::diagnostic::Diagnostic;
use crate::reconcile::ownership::{ForeignOwner, HelmRelease};
use crate::reconcile::{ChangeSet, Owner, Warning};
use crate::syntax::prose::listed;

/// The objects on one cluster that a change would take from their owners.
pub struct Takeover {
    cluster: String,
    owners: BTreeMap<ForeignOwner, Vec<ObjectId>>,
    /// False if all that is left to do is the last step of a takeover that was cut short.
    pub needs_consent: bool,
}

/// Whether cert-manager made this Secret for a Certificate of ours that the change deletes.
fn was_issued_for_us(live: &Live, changes: &ChangeSet) -> bool {
    let name = live.annotation("cert-manager.io/certificate-name").filter(|_| live.kind == Kind::secret());
    let mut certificates =
        changes.to_prune().iter().map(|ours| &ours.id).filter(|id| id.is("cert-manager.io", "Certificate"));
    certificates.any(|id| Some(id.name.as_str()) == name && id.namespace == live.id.namespace)
}

/// The types of Terraform resource that may still manage an owner's objects.
fn terraform_types(owner: &ForeignOwner) -> Option<&'static str> {
    match owner {
        ForeignOwner::Helm(_) => Some("`helm_release`"),
        // Providers that set no field manager get the start of their user agent.
        ForeignOwner::FieldManager(manager) if !manager.starts_with(FIELD_MANAGER) => {
            let is_terraform =
                ["terraform", "opentofu", "hashicorp"].iter().any(|it| manager.to_lowercase().starts_with(it));
            is_terraform.then_some("`kubernetes_manifest` or `kubectl_manifest`")
        }
        _ => None,
    }
}

impl Takeover {
    /// `None` if the change takes nothing from anyone.
    pub fn of(cluster: &str, changes: &ChangeSet, owner: &Owner) -> Option<Self> {
        let mut owners = BTreeMap::<_, Vec<_>>::new();
        let controllers = changes.previous_install().iter().filter(|live| live.kind == Kind::deployment());
        for live in changes.existing().filter(|live| !was_issued_for_us(live, changes)).chain(controllers) {
            if let Some(foreign) = owner.foreign_owner(live) {
                owners.entry(foreign).or_default().push(live.id.clone());
            }
        }
        let needs_consent = !owners.is_empty();
        // Helm's annotations on our own objects are left from a takeover that was cut short.
        for live in changes.existing().filter(|live| owner.foreign_owner(live).is_none()) {
            if let Some(release) = HelmRelease::of(live) {
                owners.entry(ForeignOwner::Helm(release)).or_default().push(live.id.clone());
            }
        }
        (!owners.is_empty()).then(|| Self { cluster: cluster.to_owned(), owners, needs_consent })
    }

    fn who_owns_what(&self) -> String {
        let clause = |(owner, ids): (&ForeignOwner, &Vec<ObjectId>)| format!("{owner} owns {}", listed(ids, 3));
        self.owners.iter().map(clause).collect::<Vec<_>>().join("; ") + "."
    }

    /// The error for a resource that has not asked to adopt.
    pub fn refusal(&self) -> Diagnostic {
        let found = format!("On cluster {:?}, {}", self.cluster, self.who_owns_what());
        if !self.owners.contains_key(&ForeignOwner::Resource) {
            let detail = format!("{found}\n\nTo take them over, set `adopt = true` or import the resource.");
            return Diagnostic::error("Objects already belong to someone else", detail);
        }
        let detail = format!(
            "{found}\n\n\
             - If you have renamed the resource, add a `moved` block.\n\
             - If you are moving the objects here, or have lost the state, set `adopt = true` or import the resource.\n\
             - If the resource is tainted, run `terraform untaint`, and use `-replace` instead.\n\
             - If a replacement with `create_before_destroy` has lost the note of its plan, set `adopt = true`.\n\
             - Otherwise another state may own them. Point a test, or a copy of the configuration, at other clusters."
        );
        Diagnostic::error("Objects belong to another resource or another Terraform state", detail)
    }

    /// The warning in the plan of a resource that has asked to adopt. `is_moved` says that Terraform has no other
    /// resource for the objects.
    pub fn warning(&self, changes: &ChangeSet, preview: &Preview, is_moved: bool) -> Warning {
        let mut detail = format!("{}{preview}", self.who_owns_what());
        if !changes.previous_install().is_empty() {
            detail += &format!(
                "\n\nThese are deleted: {}.",
                listed(changes.previous_install().iter().map(|live| &live.id), 100)
            );
        }
        for release in changes.existing().filter_map(|live| HelmRelease::of(live)).collect::<BTreeSet<_>>() {
            detail += &format!(
                "\n\nThe record of {release} is deleted, so that `helm uninstall` cannot remove these objects. Anything \
                 else in that release stays, unmanaged."
            );
        }
        if !is_moved {
            for types in self.owners.keys().filter_map(terraform_types).collect::<BTreeSet<_>>() {
                detail += &format!(
                    "\n\nIf a {types} made these objects, it must be `moved` to this resource, or be in a `removed` block \
                     with `destroy = false`. Otherwise Terraform writes them again, or deletes them. Only one cluster's \
                     can be `moved`."
                );
            }
        }
        // Terraform folds warnings that share a summary, which suits those that tell of no change.
        let is_plain = preview.is_empty() && changes.previous_install().is_empty();
        let which = if is_plain { " as they are".to_owned() } else { format!(": {}", preview.subject) };
        Warning { summary: format!("Existing objects will be taken over{which}"), detail }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_another_provider_wrote_may_have_a_terraform_resource() {
        for (manager, expected) in [
            ("Terraform", true),
            ("HashiCorp", true),
            ("terraform-provider-kubectl_v2.1.3", true),
            (FIELD_MANAGER, false),
            ("kubectl-client-side-apply", false),
            ("argocd-controller", false),
        ] {
            assert_eq!(
                terraform_types(&ForeignOwner::FieldManager(manager.to_owned())).is_some(),
                expected,
                "{manager}"
            );
        }
    }
}
