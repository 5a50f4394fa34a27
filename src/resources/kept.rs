//! The values that an import leaves on the clusters: which of Kueue's they are, and how a write gets them back.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value as Json, json};

use super::imported::{own_metadata, plain};
use crate::cluster::{Cluster, Detail, Error, Live, Object, Query, View};
use crate::fleet::{Clusters, DeferredObject, Desired};
use crate::kueue::objects;
use crate::reconcile::Owner;
use crate::syntax::json::{Lookup, remove, set};
use crate::syntax::prose::listed;
use crate::syntax::withheld::{self, Places, WITHHELD, harmless};

const METADATA: [&str; 2] = ["labels", "annotations"];

/// Withholds what may be a credential in one of Kueue's live objects. Other tools' marks stay, since no import has them.
pub fn withhold(object: &mut Json) -> Places {
    let (kind, mut declared) = (object.text(&["kind"]).to_owned(), object.clone());
    for apart in ["apiVersion", "kind", "status"] {
        remove(&mut declared, &[apart]);
    }
    set(&mut declared, &["metadata"], Json::from_iter(METADATA.map(|map| (map, own_metadata(object, map)))));
    let is_known = |fields: &[&str], text: &str| match fields {
        ["description"] => harmless::is_prose(text),
        ["spec", "parameters", key] if kind == "ProvisioningRequestConfig" => {
            (key.ends_with("Seconds") && text.parse::<u32>().is_ok())
                || (*key == "capacitySearchStrategy" && harmless::is_setting(text))
        }
        [.., last] => objects::has_field(&kind, fields) || harmless::is_choice(last, text),
        [] => false,
    };
    let places = withheld::withhold(&mut declared, &is_known);
    if !places.is_empty() {
        json_patch::merge(object, &declared);
    }
    places
}

/// A live object in normal form, less the server's defaults and what may be a credential.
pub fn importable(live: &Live) -> Json {
    let mut object = plain(live.json());
    withhold(&mut object);
    object
}

/// Has each object with a withheld value resolved by what `resolver` gives for its position.
pub fn defer(desired: &mut Desired, resolver: impl Fn(usize) -> Arc<dyn DeferredObject>) {
    for (position, object) in desired.objects.iter().enumerate() {
        if !object.id().is_crd() && withheld::is_in(object.manifest()) {
            desired.deferred.insert(object.id().clone(), resolver(position));
        }
    }
}

/// Takes the values from the live object of the same name.
#[derive(Debug)]
pub struct FromLive {
    pub fleet: String,
    /// Its labels and annotations are copies of another object's, so it goes without those that it does not have.
    pub is_companion: bool,
}

#[async_trait]
impl DeferredObject for FromLive {
    async fn resolve(&self, ours: &Object, on: &Cluster, _: &Clusters, view: View) -> Result<Option<Object>, Error> {
        let (live, mut body) = (live(ours, on, &self.fleet, view).await?.unwrap_or(json!({})), ours.manifest().clone());
        for map in METADATA {
            for (key, value) in ours.manifest().entries(&["metadata", map]) {
                if self.is_companion && value == WITHHELD && live.at(&["metadata", map, key]).is_null() {
                    remove(&mut body, &["metadata", map, key]);
                }
            }
        }
        let missing = withheld::restore(&mut body, &live);
        restored(ours, body, &missing).map(Some)
    }
}

/// A plan lists the fleet's objects in any case, so an object that is ours costs it no request of its own.
pub async fn live(ours: &Object, on: &Cluster, fleet: &str, view: View) -> Result<Option<Json>, Error> {
    if view == View::Shared {
        let query = Query::new(ours.kind().clone(), Detail::Full).labelled(Owner::fleet_selector(fleet));
        if let Some(live) = on.list_any_version(&query, view).await?.iter().find(|live| live.id == *ours.id()) {
            return Ok(Some(live.json()));
        }
    }
    Ok(on.get_by_id(ours.kind(), ours.id()).await?.map(|live| live.json()))
}

pub fn restored(ours: &Object, body: Json, missing: &Places) -> Result<Object, Error> {
    if !missing.is_empty() {
        return Err(Error::Unusable(format!(
            "{} has {WITHHELD} for {}, and this cluster has no value there to keep. Write the value in its place, or \
             remove the entry",
            ours.id(),
            listed(missing, 5),
        )));
    }
    ours.with_manifest(body).map_err(|cause| Error::Unusable(format!("{}: {cause}", ours.id())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_fields_that_are_known_to_be_harmless_are_imported() {
        let cases = [
            ("ResourceFlavor", json!({"spec": {"nodeLabels": {"pool": "a1b2c3d4"}}}), None),
            ("ClusterQueue", json!({"spec": {"cohort": "a", "namespaceSelector": {"matchLabels": {"a": "b"}}}}), None),
            ("ClusterQueue", json!({"spec": {"newer": {"mode": "BestEffort"}}}), None),
            ("ClusterQueue", json!({"spec": {"newer": {"url": "https://a/b"}}}), Some("`url` in `newer`")),
            ("AdmissionCheck", json!({"spec": {"parameters": {"name": "a1b2c3d4"}}}), None),
            ("ProvisioningRequestConfig", json!({"spec": {"parameters": {"maxRunDurationSeconds": "600"}}}), None),
            (
                "ProvisioningRequestConfig",
                json!({"spec": {"parameters": {"name": "a"}}}),
                Some("`name` in `parameters`"),
            ),
            ("WorkloadPriorityClass", json!({"description": "Release jobs, on H100s."}), None),
            ("WorkloadPriorityClass", json!({"description": "Ask https://a/b"}), Some("`description`")),
            ("Topology", json!({"metadata": {"annotations": {"meta.helm.sh/release-name": "a"}}}), None),
            ("Topology", json!({"metadata": {"labels": {"a.b/team": "ml", "app.kubernetes.io/name": "a"}}}), None),
            ("Topology", json!({"metadata": {"labels": {"a.b/auth": "swordfish"}}}), Some("`a.b/auth` in `labels`")),
            ("Topology", json!({"metadata": {"annotations": {"a.b/c": "d"}}}), Some("`a.b/c` in `annotations`")),
        ];
        for (kind, mut object, place) in cases {
            set(&mut object, &["kind"], kind);
            assert_eq!(Vec::from_iter(withhold(&mut object)), Vec::from_iter(place), "{object}");
            assert_eq!(withheld::is_in(&object), place.is_some(), "{object}");
        }
    }
}
