//! Resources that stand for one Kueue object. Each is a pure [`Typed`], which [`resource`] fits to the engine.
//!
//! An object is built in three steps: the attributes that are API fields are copied, the resource completes the
//! rest for the cluster at hand, and `spec_patch` is merged. Kueue's rules are checked on the result.

mod draft;
mod fields;
mod import;
mod refusals;
mod render;

use std::marker::PhantomData;

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

pub use fields::{from_api, to_api};
pub use import::Found;

use self::draft::Draft;
use super::attributes::Placement;
use super::context::FIRST_V1BETA2;
use super::{Computed, Context, Rendering, Resource, Review};
use crate::cluster::Kind;
use crate::diagnostic::{Diagnostic, Diagnostics, Path};
use crate::fleet::{Member, Role, Roster};
use crate::schema::{Attribute, Input, Schema, Shape};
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
    fn variant<'a>(&self, _member: &'a Member) -> Variant<'a> {
        Variant::default()
    }

    /// Adds to the copied fields.
    fn complete(&self, _spec: &mut Json, _site: &Site) -> Result<(), Diagnostic> {
        Ok(())
    }

    /// Sets what `spec_patch` must not undo.
    fn enforce(_spec: &mut Json, _site: &Site) {}

    /// A second object that goes with the finished one.
    fn companion(&self, _object: &Json) -> Option<Json> {
        None
    }

    /// Adds the computed attributes and diagnostics that depend on the fleet.
    fn assess(&self, _input: &Input, _roster: &Roster, _rendering: &mut Rendering) {}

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
pub struct Variant<'a> {
    pub role: Role,
    pub drain: bool,
    /// Set for a cluster that the configuration singles out.
    pub name: Option<&'a str>,
}

/// Where an object is built for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Site<'a> {
    /// Unset at validation, which knows no cluster.
    pub member: Option<&'a Member>,
    /// All the workers that get the resource.
    pub workers: &'a [&'a Member],
}

impl Site<'_> {
    pub fn is_manager(&self) -> bool {
        self.member.is_some_and(|member| member.role == Role::Manager)
    }
}

pub fn resource<T: Typed>() -> Box<dyn Resource> {
    Box::new(Adaptor::<T>(PhantomData))
}

/// The name of another object.
pub fn reference() -> Shape {
    Shape::Formatted(names::dns_subdomain)
}

pub fn int32() -> Shape {
    Shape::Integer(i32::MIN.into(), i32::MAX.into())
}

/// An error unless exactly one of two attributes is set, or may turn out to be.
pub fn exactly_one(input: &Input, first: &str, second: &str) -> Option<Diagnostic> {
    let (summary, detail) = match [first, second].map(|name| input.get(name).is_some()) {
        [true, true] => ("Conflicting attributes", format!("Set `{first}` or `{second}`, not both.")),
        [false, false] if input.knows(&[first]) && input.knows(&[second]) => {
            ("Missing required attribute", format!("Set `{first}` or `{second}`."))
        }
        _ => return None,
    };
    Some(Diagnostic::error(summary, detail).at(Path::root(first)))
}

fn attributes<T: Typed>() -> Vec<Attribute> {
    let mut all = vec![
        Attribute::required(
            "name",
            reference(),
            "The object's name. A change makes the new object, then deletes the old one.",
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

struct Adaptor<T>(PhantomData<T>);

#[async_trait]
impl<T: Typed> Resource for Adaptor<T> {
    fn schema(&self) -> Schema {
        Schema { name: T::NAME, description: T::DESCRIPTION, attributes: attributes::<T>() }
    }

    fn validate(&self, input: &Input) -> Diagnostics {
        Draft::<T>::read(input).map_or_else(Diagnostics::from, |draft| draft.validate())
    }

    fn computed(&self, input: &Input) -> Computed {
        input.parse::<T>().map(|typed| typed.computed(input)).unwrap_or_default()
    }

    async fn render(&self, input: &Input, context: &Context) -> Result<Rendering, Diagnostics> {
        Ok(Draft::<T>::read(input)?.render(&context.roster)?)
    }

    async fn review(&self, review: &Review<'_>, context: &Context) -> Diagnostics {
        let mut found: Diagnostics = import::left_out::<T>(review, context).into_iter().collect();
        found.extend(context.require_kueue(FIRST_V1BETA2, &format!("`{}`", T::NAME)).err());
        if let Ok(typed) = review.input.parse::<T>() {
            found.extend(typed.review(review, context).await);
        }
        found
    }

    async fn import(&self, id: &str, context: &Context) -> Result<Json, Diagnostics> {
        import::import::<T>(id, context).await
    }
}

#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
