//! How one resource wants its objects treated.

use serde_json::Value as Json;

use super::observe::drift::policy::DriftPolicy;
use crate::cluster::{Confidential, FIELD_MANAGER, Kind};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Delete CRDs that are no longer declared, and do not just let them go.
    pub delete_crds: bool,
    /// A suffix for the field manager of Namespaces, so that two resources do not remove each other's labels there.
    pub namespace_manager: Option<String>,
    /// Built-in kinds to list in full, since the resource needs more than their metadata.
    pub list_in_full: Vec<Kind>,
    /// When a Deployment is recreated, leave its old pods to serve until the new ones do.
    pub keep_pods_on_recreate: bool,
    /// The objects come from files, or hold values that are kept from the cluster, so no message may repeat one of their values.
    pub is_confidential: bool,
    /// Its strategy writes quotas first, and lets no queue use a gain to preempt until all of them are written.
    pub moves_quota_at_once: bool,
    pub drift: DriftPolicy,
}

impl Options {
    /// What a message about an object must not repeat, given the forms that the cluster may have seen.
    pub fn confidential(&self, forms: &[&Json]) -> Option<Confidential> {
        self.is_confidential.then(|| Confidential::of(forms.iter().copied()))
    }

    pub fn namespace_manager(&self) -> String {
        let suffix = self.namespace_manager.as_ref().map(|name| format!("/{name:.64}")).unwrap_or_default();
        format!("{FIELD_MANAGER}{suffix}")
    }
}
