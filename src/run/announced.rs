//! What resources leave for those that Terraform comes to later. A targeted plan or an apply does not visit them all.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::cluster::{Kind, Listing, Live, ObjectId};
use crate::release::Version;

#[derive(Default)]
pub struct Announced {
    /// The release and the namespace that `kueue_config` gives each cluster.
    pub kueue_versions: BTreeMap<String, Version>,
    pub kueue_namespaces: BTreeMap<String, String>,
    /// Whether `kueue_config` is known to leave the automation of quota off on the manager.
    pub lacks_quota_automation: bool,
    /// The groups of `kueue_multikueue`: each AdmissionCheck's name, and its workers.
    pub groups: BTreeMap<String, BTreeSet<String>>,
    /// By CRD, the install that has it: its operator, and a hash of its attributes.
    pub claimed_crds: BTreeMap<String, (String, String)>,
    /// By cluster, the Deployments of the known operators, as the run first saw them.
    pub controllers: BTreeMap<String, Listing>,
    /// The clusters whose object an import could not describe, by resource type, namespace and name.
    pub left_out: BTreeMap<(&'static str, String, String), Vec<String>>,
    /// The ids that creates have made. Their objects look like those of a failed first apply while they are at work.
    pub created: BTreeSet<String>,
    /// The id of each instance that has been replaced, and the key of its successor.
    pub replaced: BTreeMap<String, String>,
    /// The cluster and id of each [`Deferred`] object.
    pub deferred: BTreeSet<(String, ObjectId)>,
    /// By cluster, the objects whose deletion waits until nothing names them.
    pub postponed: BTreeMap<String, Vec<Arc<Live>>>,
    /// The warnings that have been given, so that what many resources see is said once.
    pub reported: BTreeSet<String>,
}

/// An object that is written before one that it names, and so is not waited for in its cluster's turn.
pub struct Deferred {
    pub cluster: String,
    pub id: ObjectId,
    pub kind: Kind,
}
