//! What a typed resource says about its kind.

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use crate::cluster::Kind;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fleet::{Fleet, Member, Role};
use crate::resources::attributes::Placement;
use crate::resources::{Computed, Context, Rendering, Review};
use crate::schema::{Attribute, Input, Shape};
use crate::syntax::names;

/// Reads from the configuration the attributes that it needs, any of which may be absent because it is unknown.
#[async_trait]
pub trait Typed: DeserializeOwned + Send + Sync + 'static {
    const NAME: &'static str;
    const DESCRIPTION: &'static str;
    const KIND: &'static str;
    /// Where the object keeps its fields.
    const SPEC: &'static [&'static str] = &["spec"];
    /// API fields, and the attributes that they come from where that is not just their name in snake case.
    const SOURCES: &'static [(&'static str, &'static str)] = &[];
    /// The attribute that asks for the [`Typed::companion`].
    const COMPANION: &'static str = "";

    /// The attributes that are copied to and from the API's fields.
    fn fields() -> Vec<Attribute>;

    /// The attributes that it handles itself.
    fn extras() -> Vec<Attribute>;

    /// Mistakes in the extras. Kueue's own rules are checked for it.
    fn check(&self, _input: &Input) -> Diagnostics {
        Diagnostics::default()
    }

    fn computed(&self, _input: &Input) -> Computed {
        Computed::new()
    }

    fn is_on_manager_by_default(&self) -> bool {
        true
    }

    /// Clusters of one variant get the same object.
    fn variant<'a>(&self, _member: &'a Member) -> VariantKey<'a> {
        VariantKey::default()
    }

    /// Adds to the copied fields.
    fn complete(&self, _spec: &mut Json, _site: &OnCluster) -> Result<(), Diagnostic> {
        Ok(())
    }

    /// The annotation that stands for an attribute which the API has no field for.
    fn mark(&self) -> Option<(&'static str, &'static str)> {
        None
    }

    /// Sets what `spec_patch` must not undo.
    fn enforce(_spec: &mut Json, _site: &OnCluster) {}

    /// A second object that goes with the finished one.
    fn companion(&self, _object: &Json) -> Option<Json> {
        None
    }

    /// Adds the computed attributes and diagnostics that depend on the fleet.
    fn assess(&self, _input: &Input, _fleet: &Fleet, _rendering: &mut Rendering) {}

    async fn review(&self, _review: &Review<'_>, _context: &Context) -> Diagnostics {
        Diagnostics::default()
    }

    /// The kind and name of the companion that a live object may have.
    fn companion_of(_object: &Json) -> Option<(Kind, &str)> {
        None
    }

    /// Adds the extras to the attributes that were copied from the first of `found`.
    fn import(_attributes: &mut Json, _found: &[Found], _workers: &[&Member]) {}
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct VariantKey<'a> {
    pub role: Role,
    pub drain: bool,
    /// Set for a cluster that the configuration singles out.
    pub name: Option<&'a str>,
}

/// Where an object is built for.
#[derive(Clone, Copy, Debug, Default)]
pub struct OnCluster<'a> {
    /// Unset at validation, which knows no cluster.
    pub member: Option<&'a Member>,
    /// All the workers that get the resource.
    pub workers: &'a [&'a Member],
    /// Whether the attribute `workers` names a worker that retires, which the list above leaves out.
    pub has_retiring_worker: bool,
}

impl OnCluster<'_> {
    /// Whether the resource is meant for no worker, so that its jobs run on the manager.
    pub fn is_for_manager_alone(&self) -> bool {
        self.workers.is_empty() && !self.has_retiring_worker
    }

    pub fn is_manager(&self) -> bool {
        self.member.is_some_and(|member| member.role == Role::Manager)
    }
}

/// What one cluster holds, in normal form and less the server's defaults.
#[derive(Clone)]
pub struct Found<'a> {
    pub member: &'a Member,
    pub object: Json,
    pub companion: Option<Json>,
}

/// The name of another object.
pub fn reference() -> Shape {
    Shape::Formatted(names::dns_subdomain)
}

pub fn attributes<T: Typed>() -> Vec<Attribute> {
    let mut all = vec![
        Attribute::required(
            "name",
            reference(),
            "The object's name. Changing it creates a new object, and then deletes the old one.",
        ),
        Attribute::optional("labels", Shape::map(Shape::Formatted(names::label_value)), "The object's labels."),
        Attribute::optional("annotations", Shape::map(Shape::String), "The object's annotations."),
        Placement::workers_attribute(),
        Placement::on_manager_attribute(),
        Attribute::optional(
            "spec_patch",
            Shape::String,
            "YAML with the API's own field names, merged last into the object's spec: maps merge, lists replace and \
             `null` deletes. For fields newer than the provider.",
        ),
    ];
    all.extend(T::fields().into_iter().chain(T::extras()));
    all
}
