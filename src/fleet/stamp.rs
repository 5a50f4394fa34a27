//! The marks that the provider leaves on objects. Later releases must go on reading these.

use serde_json::Value as Json;

use crate::cluster::{FIELD_MANAGER, Live};
use crate::syntax::json::set;

pub const FLEET: &str = "kueue.terraform.local/fleet";
pub const INSTANCE: &str = "kueue.terraform.local/instance";
/// The hash of the object as it was wanted. It is absent while a write is half done.
pub const HASH: &str = "kueue.terraform.local/hash";
/// On a controller's ConfigMap and its pod template. They agree only if the pods started from this very content.
pub const REVISION: &str = "kueue.terraform.local/revision";

pub const HELM_RELEASE: &str = "meta.helm.sh/release-name";
pub const HELM_NAMESPACE: &str = "meta.helm.sh/release-namespace";

/// It fills in aggregated ClusterRoles by apply, so it can bring back one that an uninstall has just deleted.
pub(super) const ROLE_AGGREGATOR: &str = "clusterrole-aggregation-controller";

/// One resource in one Terraform state.
#[derive(Clone, Debug)]
pub struct Owner {
    pub fleet: String,
    pub instance: String,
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

    pub fn instance_of(live: &Live) -> Option<&str> {
        live.label(INSTANCE)
    }

    pub(super) fn stamp(&self, body: &mut Json) {
        set(body, &["metadata", "labels", FLEET], self.fleet.as_str());
        set(body, &["metadata", "labels", INSTANCE], self.instance.as_str());
    }

    /// Whether this resource may delete it.
    pub(super) fn owns(&self, live: &Live) -> bool {
        live.label(INSTANCE) == Some(&self.instance) && !live.is_controlled()
    }

    pub(super) fn shares_fleet(&self, live: &Live) -> bool {
        live.label(FLEET) == Some(&self.fleet)
    }

    /// Whose it is, if it is not this fleet's to write. One that the provider wrote and then let go is anybody's.
    pub(super) fn stranger(&self, live: &Live) -> Option<String> {
        if self.shares_fleet(live) || live.label(INSTANCE) == Some(&self.instance) {
            return None;
        }
        if let Some(fleet) = live.label(FLEET) {
            return Some(format!("the fleet {fleet:?}"));
        }
        if let Some(release) = live.annotation(HELM_RELEASE) {
            return Some(format!("the Helm release {}/{release}", live.annotation(HELM_NAMESPACE).unwrap_or_default()));
        }
        let is_remnant = matches!(&live.metadata.managed_fields[..], [only] if only.is_apply_by(ROLE_AGGREGATOR));
        if is_remnant || live.applied_by(FIELD_MANAGER).is_some() {
            return None;
        }
        let writers = live.metadata.managed_fields.iter().filter(|owner| owner.subresource.is_empty());
        let main_writer = writers.max_by_key(|owner| owner.fields.as_ref().map(|fields| fields.get().len()));
        Some(main_writer.map_or("someone else".to_owned(), |owner| format!("the field manager {:?}", owner.manager)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_role_that_only_the_aggregator_wrote_is_anybodys() {
        let owner = Owner { fleet: "fleet".to_owned(), instance: "instance".to_owned() };
        let stranger = |managers: &[&str]| {
            let entries: Vec<_> = managers.iter().map(|name| json!({"manager": name, "operation": "Apply"})).collect();
            owner.stranger(&Live::fake(&json!({
                "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
                "metadata": {"name": "role", "managedFields": entries},
            })))
        };
        assert_eq!(stranger(&[ROLE_AGGREGATOR]), None);
        assert!(stranger(&[ROLE_AGGREGATOR, "kubectl"]).is_some());
        assert!(stranger(&["kubectl"]).is_some());
    }
}
