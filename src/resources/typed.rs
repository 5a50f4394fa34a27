//! Resources that stand for one Kueue object. Each is a pure [`Typed`], which [`resource`] fits to the engine.
//!
//! An object is built in three steps: the attributes that are API fields are copied, the resource completes the
//! rest for the cluster at hand, and `spec_patch` is merged. Kueue's rules are checked on the result.

mod definition;
mod describe;
mod draft;
mod fields;
mod import;
mod refusals;
mod render;

use std::marker::PhantomData;

use async_trait::async_trait;
use serde_json::Value as Json;

pub use definition::{Found, OnCluster, Typed, VariantKey, reference};
pub use fields::{from_api, to_api};

use self::definition::attributes;
use self::draft::Draft;
use super::context::FIRST_V1BETA2;
use super::imported::Imports;
use super::{Computed, Context, FormerResource, Rendering, Resource, Review};
use crate::diagnostic::{Diagnostic, Diagnostics, Path};
use crate::schema::{Input, Schema, Shape};

pub fn resource<T: Typed>() -> Box<dyn Resource> {
    Box::new(Adaptor::<T>(PhantomData))
}

/// What a typed resource with these attributes would write, for a resource that stands for many objects.
pub fn objects<T: Typed>(attributes: Json, site: &OnCluster) -> Result<Vec<Json>, Diagnostic> {
    let input = Input { json: attributes, unknown: Vec::new() };
    let draft = Draft::<T>::read(&input)?;
    draft.build(site, draft.patch()?)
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
        Ok(Draft::<T>::read(input)?.render(&context.fleet)?)
    }

    fn unknown_kinds(&self, input: &Input) -> Vec<&'static str> {
        // A companion's name and presence come from other attributes.
        let companion = (!T::COMPANION.is_empty() && !input.is_known()).then_some("ProvisioningRequestConfig");
        (!input.knows(&["name"]) || !input.knows(&["namespace"]))
            .then_some(T::KIND)
            .into_iter()
            .chain(companion)
            .collect()
    }

    async fn review(&self, review: &Review<'_>, context: &Context) -> Diagnostics {
        let mut found: Diagnostics = import::left_out::<T>(review, context).into_iter().collect();
        found.extend(context.require_kueue(FIRST_V1BETA2, &format!("`{}`", T::NAME), &review.rendering.clusters).err());
        if let Ok(typed) = review.input.parse::<T>() {
            found.extend(typed.review(review, context).await);
        }
        found
    }

    async fn import(&self, id: &str, context: &Context) -> Result<Json, Diagnostics> {
        import::import::<T>(id, context).await
    }

    fn moved_from(&self, former: &FormerResource<'_>) -> Result<Json, Diagnostic> {
        former.object(T::NAME, T::KIND)
    }

    async fn import_all(&self, context: &Context) -> Result<Imports, Diagnostics> {
        import::import_all::<T>(context).await
    }
}

#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
