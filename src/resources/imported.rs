//! What an import of a whole fleet finds.

use serde_json::{Map, Value as Json};

use crate::kueue::objects;
use crate::marks::STAMP_PREFIX;
use crate::syntax::json::Lookup;

/// The labels and annotations by which tools know their own objects, by the start of the key.
const MARKS: [&str; 9] = [
    STAMP_PREFIX,
    "app.kubernetes.io/managed-by",
    "argocd.argoproj.io/",
    "deployment.kubernetes.io/",
    "helm.sh/",
    "helm.toolkit.fluxcd.io/",
    "kubectl.kubernetes.io/",
    "kustomize.toolkit.fluxcd.io/",
    "meta.helm.sh/",
];

/// One resource, with the id that imports it.
pub struct Imported {
    pub id: String,
    pub attributes: Json,
}

/// Every resource of one type that the clusters call for.
#[derive(Default)]
pub struct Imports {
    pub resources: Vec<Imported>,
    /// Where the clusters disagree, and what the attributes cannot say.
    pub remarks: Vec<String>,
}

/// A live object's `labels` or `annotations`, without the marks of the tool that applied it.
pub fn own_metadata(object: &Json, map: &str) -> Map<String, Json> {
    // Argo CD may track its objects by this label, and then prunes whatever bears it.
    let is_tracking = |key: &str| key == "app.kubernetes.io/instance" && is_argos(object);
    let is_own = |key: &str| !MARKS.iter().any(|mark| key.starts_with(mark)) && !is_tracking(key);
    let entries = object.entries(&["metadata", map]).filter(|(key, _)| is_own(key));
    entries.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// Whether Argo CD applied this live object.
pub fn is_argos(object: &Json) -> bool {
    !object.at(&["metadata", "annotations", "argocd.argoproj.io/tracking-id"]).is_null()
        || object.items(&["metadata", "managedFields"]).any(|owner| owner.text(&["manager"]).starts_with("argocd"))
}

/// One of Kueue's objects in normal form, less the server's defaults.
pub fn plain(mut object: Json) -> Json {
    objects::normalise(&mut object);
    objects::drop_defaults(&mut object);
    object
}
