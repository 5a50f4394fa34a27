//! `provider_settings`, which lets a plan show why a resource changes though its own attributes do not.

use std::collections::BTreeMap;

use crate::fleet::{Desired, Fleet, Role};
use crate::kueue::lifecycle::GROUP;
use crate::plugin::Value;
use crate::resources::Rendering;

pub const PROVIDER_SETTINGS: &str = "provider_settings";

/// The settings of the provider block that shape a resource's objects, by their paths in that block.
pub fn of(fleet: &Fleet, rendering: &Rendering) -> Value {
    let mut settings = BTreeMap::from([("fleet".to_owned(), fleet.name())]);
    let has_queue = |desired: &Desired| desired.objects.iter().any(|object| object.id().is(GROUP, "ClusterQueue"));
    for member in fleet.members() {
        let name = &member.name;
        if member.role == Role::Manager {
            settings.insert(format!("clusters.{name}.role"), "manager");
        }
        if member.retire {
            settings.insert(format!("clusters.{name}.retire"), "true");
        }
        if member.drain && rendering.clusters.get(name).is_some_and(|desired| has_queue(desired)) {
            settings.insert(format!("clusters.{name}.drain"), "true");
        }
    }
    Value::Map(settings.into_iter().map(|(path, value)| (path, Value::String(value.to_owned()))).collect())
}
