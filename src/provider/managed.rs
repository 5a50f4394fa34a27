//! A resource with the attributes that all resources share.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::record::{APPLIED, CONTENT_HASH, HANDOVER, ID, INSTANCE, Private};
use super::session::InCall;
use super::settings::PROVIDER_SETTINGS;
use crate::cluster::{Kind, Whereabouts};
use crate::fleet::{Fleet, FleetReconciler};
use crate::plugin::{Change, Value};
use crate::reconcile::ownership::journal::Journal;
use crate::reconcile::{Alike, Owner};
use crate::resources::{Rendering, Resource};
use crate::schema::{Attribute, Input, Schema, Shape};
use crate::syntax::json::Lookup;
use crate::syntax::{digest, duration, withheld};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Create,
    Read,
    Update,
    Delete,
}

impl Operation {
    /// The operation that an apply of this change is.
    pub fn of(change: &Change) -> Self {
        match (change.prior.is_null(), change.next.is_null()) {
            (_, true) => Self::Delete,
            (true, false) => Self::Create,
            (false, false) => Self::Update,
        }
    }

    fn timeout_key(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Read => "read",
            Self::Update => "update",
            Self::Delete => "delete",
        }
    }
}

pub struct ManagedResource {
    pub resource: Box<dyn Resource>,
    pub schema: Schema,
    /// The name of the attribute that holds the instance's id.
    pub id_attribute: &'static str,
}

impl ManagedResource {
    pub fn new(resource: Box<dyn Resource>) -> Self {
        let limit =
            |name, description| Attribute::optional(name, Shape::Formatted(duration::check_positive), description);
        let timeouts = Shape::Object(vec![
            limit("create", "For the first apply."),
            limit("read", "For a refresh."),
            limit("update", "For a change. A rollback gets as long again."),
            limit("delete", "For a destroy."),
        ]);
        let (mut schema, id_attribute) = (resource.schema(), if resource.has_short_plans() { INSTANCE } else { ID });
        schema.attributes.extend([
            Attribute::optional(
                "adopt",
                Shape::Bool,
                "Take over objects that already exist and that this state does not own. Default `false`, which makes \
                 such an object an error.",
            ),
            Attribute::optional(
                "timeouts",
                timeouts,
                "How long each operation waits for each cluster, as in `\"90s\"`. Each defaults to `10m`.",
            ),
            Attribute::computed(
                id_attribute,
                Shape::String,
                "The value of the label `kueue.terraform.local/instance`, which marks the objects that the resource \
                 owns.",
            ),
            Attribute::computed(
                HANDOVER,
                Shape::String,
                "Set by a replacement whose apply may need the note that its plan left in the folder `.terraform`.",
            ),
            Attribute::computed(
                PROVIDER_SETTINGS,
                Shape::map(Shape::String),
                "The settings of the provider block that affect this resource's objects, such as a cluster's `drain`. \
                 They show why a plan changes the resource when its own attributes stay the same.",
            ),
            Attribute::computed(
                CONTENT_HASH,
                Shape::String,
                "A hash of all the objects that the resource should have, on all clusters.",
            ),
            Attribute::computed(
                APPLIED,
                Shape::map(Shape::String),
                "One entry for each cluster. It is a hash of the cluster's objects if they match the configuration. \
                 Otherwise it says what is wrong, such as `drifted: …` or `unreachable: …`.",
            ),
        ]);
        if resource.has_short_plans() {
            schema.attributes.retain(|attribute| attribute.name != CONTENT_HASH);
        }
        Self { resource, schema, id_attribute }
    }

    /// As `kueue_cluster_queue research`. Terraform does not tell a provider a resource's address.
    pub fn label(&self, change: &Change) -> String {
        let name = change.next.get("name").as_str().or(change.prior.get("name").as_str());
        name.map_or_else(|| self.schema.name.to_owned(), |name| format!("{} {name}", self.schema.name))
    }

    /// The state with its id, unless that is not known.
    pub fn with_id(&self, mut state: Value, private: &Private) -> Value {
        if let (Value::Map(attributes), false) = (&mut state, private.instance.is_empty()) {
            attributes.insert(self.id_attribute.to_owned(), Value::String(private.instance.clone()));
        }
        state
    }

    pub fn reconciler<'a>(
        &self,
        InCall { session, call }: InCall<'a>,
        input: &Input,
        rendering: &'a Rendering,
        private: &Private,
        operation: Operation,
    ) -> FleetReconciler<'a> {
        let fleet = &session.context.fleet;
        let strategy = self.resource.strategy(input);
        let mut options = strategy.options().clone();
        options.is_confidential |= withheld::is_in(&input.json);
        options.drift.ignored = session.ignore_drift.clone();
        let mut whereabouts = whereabouts(rendering);
        whereabouts.add(&private.whereabouts);
        FleetReconciler {
            fleet,
            clusters: &session.context.clusters,
            call,
            owner: Owner {
                fleet: fleet.name().to_owned(),
                instance: private.instance.clone(),
                predecessors: private.predecessors.clone(),
            },
            journal: Journal::default(),
            alike: Alike::default(),
            relayed: Default::default(),
            desired: &rendering.clusters,
            former_kinds: private.kinds.clone(),
            whereabouts,
            reached: Default::default(),
            strategy,
            options,
            guard: session,
            is_bundle: self.resource.is_bundle(),
            adopt: private.imported || input.json.at(&["adopt"]) == true,
            is_moved: private.moved,
            timeout: duration::positive(input.json.text(&["timeouts", operation.timeout_key()]))
                .unwrap_or(DEFAULT_TIMEOUT),
        }
    }
}

/// The hash that each cluster should hold. A cluster that should hold nothing is left out.
pub fn hashes(rendering: &Rendering, fleet: &str) -> BTreeMap<String, String> {
    let mut shared = BTreeMap::new();
    let nonempty = rendering.clusters.iter().filter(|(_, desired)| !desired.is_empty());
    nonempty
        .map(|(name, desired)| {
            (name.clone(), shared.entry(std::sync::Arc::as_ptr(desired)).or_insert_with(|| desired.hash(fleet)).clone())
        })
        .collect()
}

/// The attribute `content_hash`, from the result of [`hashes`].
pub fn content_hash(hashes: &BTreeMap<String, String>) -> String {
    digest::of_json(hashes, 12)
}

/// What names a create both at plan and at apply. It has no id yet, only its objects.
pub fn successor_key(rendering: &Rendering, fleet: &Fleet) -> String {
    digest::of_json(&hashes(rendering, fleet.name()), 32)
}

pub fn kinds(rendering: &Rendering) -> BTreeSet<Kind> {
    let all: BTreeSet<_> =
        rendering.clusters.values().flat_map(|desired| &desired.objects).map(|object| object.kind()).collect();
    all.into_iter().cloned().collect()
}

pub fn whereabouts(rendering: &Rendering) -> Whereabouts {
    let variants: Vec<_> = rendering.variants().into_iter().collect();
    Whereabouts::of(variants.iter().flat_map(|(desired, _)| &desired.objects).map(|object| object.id()))
}
