//! Whose an object is, by the labels on it.

pub mod adopt;
pub mod annotate;
pub mod journal;
pub mod owners;

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::cluster::{FIELD_MANAGER, FieldOwner, Live};
use crate::marks::{FLEET, INSTANCE};
use crate::syntax::json::{Lookup, set};

pub const HELM_RELEASE: &str = "meta.helm.sh/release-name";
pub const HELM_NAMESPACE: &str = "meta.helm.sh/release-namespace";

/// The controller that fills in aggregated ClusterRoles. It writes by apply, so it can bring back a role that an
/// uninstall has just deleted.
pub(super) const ROLE_AGGREGATOR: &str = "clusterrole-aggregation-controller";

/// One resource in one Terraform state.
#[derive(Clone, Debug, Default)]
pub struct Owner {
    pub fleet: String,
    pub instance: String,
    pub predecessors: Predecessors,
}

/// The ids of other instances whose objects a resource has come by. The private state stores this.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
pub struct Predecessors {
    /// Failed first applies of this same resource, and the instance that it replaces. Their objects count as its own,
    /// and are pruned if undeclared.
    pub inherited: BTreeSet<String>,
    /// Those among them that this run replaces.
    #[serde(skip)]
    pub replaced: BTreeSet<String>,
    /// Failed first applies of other resources. Their objects may be taken in this run, if this resource declares them.
    #[serde(skip)]
    pub released: BTreeSet<String>,
    /// Instances from which it has taken some objects. Their other objects are reported, and never deleted.
    pub former: BTreeSet<String>,
}

impl Predecessors {
    pub fn is_empty(&self) -> bool {
        self.inherited.is_empty() && self.former.is_empty()
    }
}

/// Whoever owns an object that the provider may not write unasked.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ForeignOwner {
    Unknown,
    Helm(HelmRelease),
    FieldManager(String),
    Fleet(String),
    /// Another resource with the same fleet name, in this state or another.
    Resource,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HelmRelease {
    pub namespace: String,
    pub name: String,
}

impl HelmRelease {
    pub fn of(live: &Live) -> Option<Self> {
        Some(Self {
            namespace: live.annotation(HELM_NAMESPACE)?.to_owned(),
            name: live.annotation(HELM_RELEASE)?.to_owned(),
        })
    }
}

impl fmt::Display for HelmRelease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the Helm release {}/{}", self.namespace, self.name)
    }
}

impl fmt::Display for ForeignOwner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => f.write_str("someone else"),
            Self::Helm(release) => write!(f, "{release}"),
            Self::FieldManager(manager) => write!(f, "the field manager {manager:?}"),
            Self::Fleet(fleet) => write!(f, "the fleet {fleet:?}"),
            Self::Resource => f.write_str("another resource, of this or another Terraform state,"),
        }
    }
}

pub fn random_id() -> String {
    format!("{:016x}", fastrand::u64(..))
}

impl Owner {
    /// Selects every object of a fleet.
    pub fn fleet_selector(fleet: &str) -> String {
        format!("{FLEET}={fleet}")
    }

    /// Selects every object of one resource.
    pub fn instance_selector(instance: &str) -> String {
        format!("{INSTANCE}={instance}")
    }

    /// Our id, and those that we have inherited.
    pub fn instances(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.instance).chain(&self.predecessors.inherited).map(String::as_str)
    }

    /// Selects every object that we own.
    pub(super) fn selector(&self) -> String {
        match self.predecessors.inherited.is_empty() {
            true => Self::instance_selector(&self.instance),
            false => format!("{INSTANCE} in ({})", Vec::from_iter(self.instances()).join(",")),
        }
    }

    pub(super) fn has_our_id(&self, live: &Live) -> bool {
        live.label(INSTANCE).is_some_and(|id| self.instances().any(|ours| ours == id))
    }

    /// The id of the other resource of this fleet that holds the object. An object that is being deleted is no longer
    /// held, and a label that a person has edited is no resource's id.
    pub(super) fn other_instance<'a>(&self, live: &'a Live) -> Option<&'a str> {
        let is_held =
            self.shares_fleet(live) && !self.has_our_id(live) && !live.is_terminating() && !is_id_edited(live);
        live.label(INSTANCE).filter(|_| is_held)
    }

    pub fn instance_of(live: &Live) -> Option<&str> {
        live.label(INSTANCE)
    }

    pub fn add_labels(&self, body: &mut Json) {
        set(body, &["metadata", "labels", FLEET], self.fleet.as_str());
        set(body, &["metadata", "labels", INSTANCE], self.instance.as_str());
    }

    /// Whether this resource may delete the object. A controller may have copied our labels onto its own objects.
    pub fn owns(&self, live: &Live) -> bool {
        self.has_our_id(live) && !live.is_controlled()
    }

    /// Whether the object is of the instance that this run replaces.
    pub fn replaces(&self, live: &Live) -> bool {
        live.label(INSTANCE).is_some_and(|id| self.predecessors.replaced.contains(id))
    }

    pub fn shares_fleet(&self, live: &Live) -> bool {
        live.label(FLEET) == Some(&self.fleet)
    }

    /// The object's owner, unless this resource may write it. An object that the provider wrote and then let go has none.
    pub fn foreign_owner(&self, live: &Live) -> Option<ForeignOwner> {
        if self.shares_fleet(live) || self.has_our_id(live) {
            let holder = self.other_instance(live).filter(|id| !self.predecessors.released.contains(*id));
            return holder.map(|_| ForeignOwner::Resource);
        }
        if let Some(fleet) = live.label(FLEET) {
            return Some(ForeignOwner::Fleet(fleet.to_owned()));
        }
        if let Some(name) = live.annotation(HELM_RELEASE) {
            let namespace = live.annotation(HELM_NAMESPACE).unwrap_or_default().to_owned();
            return Some(ForeignOwner::Helm(HelmRelease { namespace, name: name.to_owned() }));
        }
        let is_remnant = matches!(&live.metadata.managed_fields[..], [only] if only.is_apply_by(ROLE_AGGREGATOR));
        if is_remnant || live.applied_by(FIELD_MANAGER).is_some() {
            return None;
        }
        let writers = live.metadata.managed_fields.iter().filter(|owner| owner.subresource.is_empty());
        let main_writer = writers.max_by_key(|owner| owner.fields.as_ref().map(String::len));
        Some(main_writer.map_or(ForeignOwner::Unknown, |owner| ForeignOwner::FieldManager(owner.manager.clone())))
    }
}

fn is_id_edited(live: &Live) -> bool {
    let holds_id =
        |owner: &FieldOwner| !owner.field_set().at(&["f:metadata", "f:labels", &format!("f:{INSTANCE}")]).is_null();
    let (ours, others): (Vec<_>, Vec<_>) =
        live.metadata.managed_fields.iter().partition(|owner| owner.manager == FIELD_MANAGER);
    !ours.is_empty() && !ours.into_iter().any(holds_id) && others.into_iter().any(holds_id)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_of_the_fleet_is_ours_only_by_its_id() {
        let ids = |id: &str| BTreeSet::from([id.to_owned()]);
        let predecessors = Predecessors {
            inherited: ids("failed"),
            released: ids("leaving"),
            former: ids("former"),
            replaced: ids("failed"),
        };
        let owner = Owner { fleet: "f".to_owned(), instance: "ours".to_owned(), predecessors };
        let edited = json!({"managedFields": [
            {"manager": FIELD_MANAGER, "operation": "Apply", "fieldsV1": {}},
            {"manager": "kubectl-label", "fieldsV1": {"f:metadata": {"f:labels": {format!("f:{INSTANCE}"): {}}}}},
        ]});
        // The id, more metadata, and whether we may write the object and delete it.
        let cases = [
            ("ours", json!({}), true, true),
            ("failed", json!({}), true, true),
            ("leaving", json!({}), true, false),
            ("former", json!({}), false, false),
            ("theirs", json!({}), false, false),
            ("theirs", json!({"deletionTimestamp": "2026-01-01T00:00:00Z"}), true, false),
            ("typed by hand", edited, true, false),
        ];
        for (id, mut metadata, may_write, may_delete) in cases {
            json_patch::merge(&mut metadata, &json!({"name": "n", "labels": {FLEET: "f", INSTANCE: id}}));
            let live = Live::fake(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
            assert_eq!((owner.foreign_owner(&live).is_none(), owner.owns(&live)), (may_write, may_delete), "{id}");
        }
    }

    #[test]
    fn a_role_that_only_the_aggregator_wrote_has_no_owner() {
        let owner = Owner { fleet: "fleet".to_owned(), instance: "instance".to_owned(), ..Owner::default() };
        let foreign_owner = |managers: &[&str]| {
            let entries: Vec<_> = managers.iter().map(|name| json!({"manager": name, "operation": "Apply"})).collect();
            owner.foreign_owner(&Live::fake(&json!({
                "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
                "metadata": {"name": "role", "managedFields": entries},
            })))
        };
        assert_eq!(foreign_owner(&[ROLE_AGGREGATOR]), None);
        assert!(foreign_owner(&[ROLE_AGGREGATOR, "kubectl"]).is_some());
        assert!(foreign_owner(&["kubectl"]).is_some());
    }
}
