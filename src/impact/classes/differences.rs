//! From a change of an object or of a controller, to the settings that differ, named as the table names them.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::{Value as Json, json};

use super::rows_of;
use crate::cluster::ObjectId;
use crate::kueue::config::{Config, Target};
use crate::marks::WORKER_ANNOTATION;
use crate::reconcile::observe::diff::FieldChange;
use crate::release::{Image, Operator, Version};
use crate::syntax::json::{Lookup, remove};

const CREATED: &str = "(created)";
const DELETED: &str = "(deleted)";
const DOWNGRADE: &str = "(downgrade)";
const LIBRARY_GATE: &str = "(of Kubernetes)";
/// An image whose tag names no release. It has no row.
const UNNAMED: &str = "(unnamed)";

const LABEL_SOURCE: &str = "metrics.customLabels.sourceKind";

/// Kueue's own values, which many files spell out. Writing one, or leaving it out, changes nothing.
const LEASE_DEFAULTS: [(&str, &str); 2] = [("resourceLock", "leases"), ("resourceName", "c1f6bfd2.kueue.x-k8s.io")];

/// One setting that a change gives another value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    /// A kind, or `Configuration`, `Gate` or `Release`, which for JobSet have its name in front.
    pub subject: String,
    pub path: String,
    /// The new value. It may be a credential, and is never shown.
    pub(super) to: Json,
}

/// A controller as it runs, or is to run.
pub struct Installed {
    pub image: Image,
    /// With the gates of its `--feature-gates` flag.
    pub configuration: Json,
}

impl Difference {
    fn new(subject: &str, path: &str, to: Json) -> Self {
        Self { subject: subject.to_owned(), path: path.to_owned(), to }
    }

    /// The extended resource that a DeviceClass comes to stand behind.
    pub fn device_resource(&self) -> Option<&str> {
        let is_meant = self.subject == "DeviceClass" && self.path == "spec.extendedResourceName";
        if is_meant { self.to.as_str() } else { None }
    }
}

/// As `the gate PartialAdmission`.
impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.subject.trim_start_matches("JobSet"), self.path.as_str()) {
            (_, CREATED) => write!(f, "its creation"),
            (_, DELETED) => write!(f, "its deletion"),
            (_, DOWNGRADE) => write!(f, "the downgrade"),
            (_, UNNAMED) => write!(f, "an image whose tag names no release"),
            ("Release", minor) => write!(f, "the release {minor}"),
            ("Gate", name) => write!(f, "the gate {name}"),
            (_, path) => write!(f, "`{path}`"),
        }
    }
}

/// Adds the leaves at which two values differ. A list's items add no step to the path.
fn compare(subject: &str, path: &str, from: &Json, to: &Json, found: &mut Vec<Difference>) {
    if from == to {
        return;
    }
    let keys: BTreeSet<_> = from.entries(&[]).chain(to.entries(&[])).map(|(key, _)| key).collect();
    let has_objects = from.items(&[]).chain(to.items(&[])).any(Json::is_object);
    if !keys.is_empty() {
        for key in keys {
            let below = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            compare(subject, &below, from.at(&[key]), to.at(&[key]), found);
        }
    } else if has_objects {
        for index in 0..from.items(&[]).len().max(to.items(&[]).len()) {
            compare(subject, path, &from[index], &to[index], found);
        }
    } else {
        let difference = Difference::new(subject, path, to.clone());
        if !found.contains(&difference) {
            found.push(difference);
        }
    }
}

/// `after` is unset for an object that is deleted, and `fields` for one that is created.
pub fn of_object(id: &ObjectId, after: Option<&Json>, fields: Option<&[FieldChange]>) -> Vec<Difference> {
    let kind = id.kind.as_str();
    let Some(after) = after else { return vec![Difference::new(kind, DELETED, Json::Null)] };
    let mut found = Vec::new();
    let Some(fields) = fields else {
        let mut body = after.clone();
        ["apiVersion", "kind", "status"].iter().for_each(|key| _ = remove(&mut body, &[key]));
        if rows_of(kind).next().is_some() {
            compare(kind, "", &Json::Null, &body, &mut found);
        }
        // The row `(created)` covers every field that has a row. A DeviceClass's resource is kept all the same, since it
        // decides which jobs are in reach.
        found.retain(|one| (!one.path.is_empty() && one.groups().is_empty()) || one.device_resource().is_some());
        found.push(Difference::new(kind, CREATED, json!(true)));
        return found;
    };
    for field in fields {
        let path = field.path.fields().collect::<Vec<_>>().join(".");
        let [from, to] = [&field.live, &field.desired].map(|value| value.as_ref().unwrap_or(&Json::Null));
        compare(kind, &path, from, to, &mut found);
    }
    // `kueue_multikueue` makes a worker's credentials itself, from the cluster of that name.
    if after.at(&["metadata", "annotations", WORKER_ANNOTATION]).is_string() {
        found.retain(|difference| !difference.path.contains(".kubeConfig."));
    }
    found
}

/// Nothing for an operator that the table does not cover.
pub fn of_controller(operator: &Operator, before: &Installed, after: &Installed) -> Vec<Difference> {
    if operator.config_tables.is_none() {
        return Vec::new();
    }
    let subject = |name: &str| if operator.is_kueue() { name.to_owned() } else { format!("JobSet{name}") };
    let [old, new] = [before, after].map(|installed| {
        let target = Target::running(operator, installed.image.version(), &installed.configuration);
        Config::loaded(target, installed.configuration.clone())
    });
    let release = subject("Release");
    let crossed = releases(&release, &before.image, &after.image);
    let mut found: Vec<_> = crossed.iter().map(|path| Difference::new(&release, path, json!(true))).collect();

    let (last, next) = (old.features(), new.features());
    for name in last.keys().chain(next.keys()).collect::<BTreeSet<_>>() {
        if last.get(name) != next.get(name) {
            let has_row = rows_of(&subject("Gate")).any(|(row, _)| row == *name);
            let is_library = !has_row && (old.links_gate(name) || new.links_gate(name));
            let path = if is_library { LIBRARY_GATE } else { name };
            found.push(Difference::new(&subject("Gate"), path, json!(next.get(name))));
        }
    }

    let [from, to] = [&old, &new].map(|config| {
        let mut keys = config.meaning();
        remove(&mut keys, &["featureGates"]);
        for (key, default) in LEASE_DEFAULTS {
            if keys.at(&["leaderElection", key]).as_str() == Some(default) {
                remove(&mut keys, &["leaderElection", key]);
            }
        }
        keys
    });
    compare(&subject("Configuration"), "", &from, &to, &mut found);
    found.retain(|difference| difference.path != LABEL_SOURCE);
    if crashes_on_gated_pods(after, &new) && !crashes_on_gated_pods(before, &old) {
        found.push(Difference::new("Configuration", LABEL_SOURCE, json!("ClusterQueue")));
    }
    found
}

/// One of Kueue's metrics is declared with the ClusterQueues' custom labels, and recorded without them.
fn crashes_on_gated_pods(installed: &Installed, config: &Config) -> bool {
    let mut labels = installed.configuration.items(&["metrics", "customLabels"]);
    installed.image.version().is_none_or(|version| version >= Version::new(0, 19, 0))
        && config.gate("CustomMetricLabels")
        && labels.any(|label| matches!(label.text(&["sourceKind"]), "" | "ClusterQueue"))
}

/// The rows of the minor releases that a change of image crosses. A patch of a minor that has a row crosses none.
fn releases(subject: &str, from: &Image, to: &Image) -> Vec<String> {
    let (Some(last), Some(next)) = (from.version(), to.version()) else {
        // A mirror keeps the tag and the digest.
        let is_same = from.0.rsplit('/').next() == to.0.rsplit('/').next();
        return if is_same { Vec::new() } else { vec![UNNAMED.to_owned()] };
    };
    let row = |minor: u32| format!("{}.{minor}", next.major);
    if last == next {
        Vec::new()
    } else if rows_of(subject).all(|(known, _)| known != row(next.minor)) {
        vec![row(next.minor)]
    } else if (next.major, next.minor) < (last.major, last.minor) {
        vec![DOWNGRADE.to_owned()]
    } else {
        (last.minor + 1..=next.minor).map(row).collect()
    }
}
