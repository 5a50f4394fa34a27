//! How objects depend on each other: what an object names, and which kinds can name it.

use serde_json::Value as Json;

use crate::cluster::{Kind, ObjectId};
use crate::kueue::lifecycle::{self, GROUP};
use crate::kueue::objects::{LINKS, links};
use crate::role::Role;
use crate::syntax::json::Lookup;

/// An object without which another is inactive.
pub struct Dependency {
    pub kind: Kind,
    pub id: ObjectId,
    /// Kueue's reason for the inactivity.
    pub if_missing: &'static str,
}

/// What must exist for an object to work on a cluster of this role.
pub fn dependencies(id: &ObjectId, object: &Json, role: Role) -> Vec<Dependency> {
    // A manager leaves placement to the workers.
    let is_needed = id.group == GROUP && (id.kind != "ResourceFlavor" || role == Role::Worker);
    let needed = links(&id.kind, object).filter(|(link, ..)| is_needed && !link.if_missing.is_empty());
    let all = needed.map(|(link, kind, name)| {
        let kind = Kind::new(object.text(&["apiVersion"]), kind);
        Dependency { id: ObjectId::new(&kind, None, name), kind, if_missing: link.if_missing }
    });
    all.collect()
}

/// Whether `object`, whose id is `id`, names `other`.
pub fn names(id: &ObjectId, object: &Json, other: &ObjectId) -> bool {
    id.group == GROUP && links(&id.kind, object).any(|(_, kind, name)| is_of(other, kind) && name == other.name)
}

fn is_of(id: &ObjectId, kind: &str) -> bool {
    id.is(if kind == "Secret" { "" } else { GROUP }, kind)
}

/// The kind whose objects stop being Active when an object of this kind is wrong or gone.
pub fn named_by(id: &ObjectId) -> Option<Kind> {
    LINKS.iter().find(|link| is_of(id, link.to)).map(|link| lifecycle::kind(link.from))
}

/// The part of an object that decides whether it, and whatever names it, can be Active. A quota is not part of it.
pub fn wiring(id: &ObjectId, object: &Json) -> Json {
    if id.is("", "Secret") {
        return object.at(&["data", "kubeconfig"]).clone();
    }
    let kind = if id.group == GROUP { &*id.kind } else { "" };
    let fields = LINKS.iter().filter(|link| link.from == kind).flat_map(|link| link.wiring);
    links(kind, object).map(|(.., name)| name.into()).chain(fields.map(|field| object["spec"][field].clone())).collect()
}

/// Whether a queue is stopped on purpose, so that nobody expects it to admit anything.
pub fn is_stopped(object: &Json) -> bool {
    object.text(&["spec", "stopPolicy"]).starts_with("Hold")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn id(kind: &str) -> ObjectId {
        ObjectId::new(&lifecycle::kind(kind), None, "n")
    }

    fn queue(flavor: &str, quota: u32) -> Json {
        let flavors = json!([{"name": flavor, "resources": [{"name": "cpu", "nominalQuota": quota}]}]);
        let checks = json!({"admissionChecks": [{"name": "c"}]});
        json!({"spec": {"cohortName": "all", "resourceGroups": [{"flavors": flavors}], "admissionChecksStrategy": checks}})
    }

    #[test]
    fn an_object_depends_only_on_what_kueue_needs_there() {
        let flavor = json!({"spec": {"topologyName": "t"}});
        for (kind, object, role, expected) in [
            ("ClusterQueue", queue("f", 1), Role::Manager, "ResourceFlavor f, AdmissionCheck c"),
            ("Cohort", queue("f", 1), Role::Worker, ""),
            ("ResourceFlavor", flavor.clone(), Role::Worker, "Topology t"),
            ("ResourceFlavor", flavor, Role::Manager, ""),
            ("MultiKueueConfig", json!({"spec": {"clusters": ["a"]}}), Role::Manager, ""),
        ] {
            let found: Vec<_> = dependencies(&id(kind), &object, role).iter().map(|one| one.id.to_string()).collect();
            assert_eq!(found.join(", "), expected, "{kind}");
        }
    }

    #[test]
    fn a_quota_is_not_wiring_and_a_flavor_is() {
        let of = |object| wiring(&id("ClusterQueue"), &object);
        assert_eq!(of(queue("f", 1)), of(queue("f", 2)));
        assert_ne!(of(queue("f", 1)), of(queue("g", 1)));
    }
}
