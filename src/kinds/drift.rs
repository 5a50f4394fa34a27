//! The table's entries on drift: which labels and annotations have an effect, and Kueue's words for its fields.

use serde_json::Value as Json;

use crate::kueue::lifecycle::{PRIORITY_LABEL, QUEUE_LABEL, QUOTA_AUTOMATION};
use crate::kueue::objects::{self, Ground, Violation, Written};
use crate::syntax::json::Lookup;

/// The keys that have an effect on whatever kind they are put on.
pub fn is_acted_on(key: &str) -> bool {
    const KEYS: [&str; 4] =
        [QUEUE_LABEL, PRIORITY_LABEL, "kubernetes.io/ingress.class", "kubernetes.io/enforce-mountable-secrets"];
    KEYS.contains(&key) || key.ends_with(".kubernetes.io/is-default-class")
}

/// The labels by which one ClusterRole's rules become part of another's.
pub fn aggregates_rules(key: &str) -> bool {
    key.contains("aggregate-to") || (key.starts_with("rbac.") && !key.ends_with("/autoupdate"))
}

/// The keys by which kube-proxy and a cloud's load balancer treat a Service differently.
pub fn steers_traffic(key: &str) -> bool {
    key.starts_with("service.kubernetes.io/") || key.starts_with("service.beta.kubernetes.io/")
}

/// Under `quotaManagement: Automated`, a manager sets its queue's quota to the sum of its workers', and drops the limits.
pub fn automated_quota(queue: &Json) -> &'static [&'static str] {
    const FIELDS: [&str; 3] = [
        "spec.resourceGroups.flavors.resources.nominalQuota",
        "spec.resourceGroups.flavors.resources.borrowingLimit",
        "spec.resourceGroups.flavors.resources.lendingLimit",
    ];
    if queue.holds(QUOTA_AUTOMATION) { &FIELDS } else { &[] }
}

/// A newer release may bring a field with a default of its own, so only the fields that the provider knows count.
pub fn is_known_to_kueue(object: &Json, fields: &[&str]) -> bool {
    let is_unknown = |found: &Violation| {
        matches!(found.ground, Ground::UnknownField | Ground::MisspeltField)
            && found.at.keys().last().is_some_and(|name| fields.contains(&name.as_str()))
    };
    let is_known_type = ["v1beta1", "v1beta2"].iter().any(|version| object.text(&["apiVersion"]).ends_with(version))
        && objects::KINDS.contains(&object.text(&["kind"]));
    is_known_type
        && fields.first() != Some(&"metadata")
        && !objects::check(object, Written::AsAttributes).iter().any(is_unknown)
}

/// `quota h100 nvidia.com/gpu`, for that flavor's `nominalQuota` of that resource.
pub fn quota_name(path: &[String]) -> Option<String> {
    let path: Vec<_> = path.iter().map(String::as_str).collect();
    let ["spec", "resourceGroups", _, "flavors", flavor, "resources", resource, field] = path[..] else { return None };
    let words = match field {
        "nominalQuota" => "quota",
        "borrowingLimit" => "borrowing limit",
        "lendingLimit" => "lending limit",
        _ => return None,
    };
    Some(format!("{words} {flavor} {resource}"))
}
