//! Which lists of the Kubernetes API are merged, and the order that comes of it. All others are replaced.

use serde_json::Value as Json;

use crate::diagnostic::{Path, Step};

#[derive(Clone, Copy)]
pub enum Merge {
    ByKey(&'static str),
    ByValue,
}

pub fn merge_of(kind: &str, path: &Path) -> Option<Merge> {
    let fields = path.steps().iter().filter_map(|step| match step {
        Step::Attribute(name) => Some(name.as_str()),
        _ => None,
    });
    let key = match (kind, fields.collect::<Vec<_>>().as_slice()) {
        (_, [.., "metadata", "finalizers"]) => return Some(Merge::ByValue),
        (_, [.., "metadata", "ownerReferences"]) => "uid",
        ("Deployment" | "StatefulSet" | "DaemonSet" | "Job", ["spec", "template", "spec", pod @ ..]) => in_pod(pod)?,
        ("Service", ["spec", "ports"]) => "port",
        ("ServiceAccount", ["secrets"]) => "name",
        (
            "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration",
            ["webhooks"] | ["webhooks", "matchConditions"],
        ) => "name",
        _ => return None,
    };
    Some(Merge::ByKey(key))
}

fn in_pod(fields: &[&str]) -> Option<&'static str> {
    match fields {
        ["containers" | "initContainers" | "ephemeralContainers", container @ ..] => match container {
            [] | ["env"] => Some("name"),
            ["ports"] => Some("containerPort"),
            ["volumeMounts"] => Some("mountPath"),
            ["volumeDevices"] => Some("devicePath"),
            _ => None,
        },
        ["volumes" | "imagePullSecrets" | "schedulingGates" | "resourceClaims"] => Some("name"),
        ["topologySpreadConstraints"] => Some("topologyKey"),
        ["hostAliases"] => Some("ip"),
        _ => None,
    }
}

impl Merge {
    /// What makes two items the same item. Null for an item without its key.
    pub fn identity(self, item: &Json) -> &Json {
        match self {
            Self::ByKey(key) => &item[key],
            Self::ByValue => item,
        }
    }

    pub fn position(self, list: &[Json], item: &Json) -> Option<usize> {
        list.iter().position(|other| self.identity(other) == self.identity(item))
    }

    /// Items that `order` names follow it. Any other item goes ahead of a named one only if it was ahead `before`,
    /// so new items come as early as they can.
    pub fn arrange(self, items: Vec<Json>, before: &[Json], order: &[Json]) -> Vec<Json> {
        let (mut named, others): (Vec<_>, Vec<_>) =
            items.into_iter().partition(|item| self.position(order, item).is_some());
        named.sort_by_key(|item| self.position(order, item));
        let mut others = others.into_iter().peekable();
        let mut arranged = Vec::new();
        for item in named {
            let place = self.position(before, &item);
            while let Some(other) = others.next_if(|other| self.position(before, other) < place) {
                arranged.push(other);
            }
            arranged.push(item);
        }
        arranged.extend(others);
        arranged
    }
}
