//! The schema of quota, and which attribute each of the API's quota fields comes from.

use serde_json::Value as Json;

use crate::diagnostic::{Path, Step};
use crate::resources::typed::reference;
use crate::schema::{Attribute, Shape};
use crate::syntax::names;
use crate::syntax::quantity::Quantity;

/// `resource_groups` and `effective_quota`.
pub fn attributes() -> [Attribute; 2] {
    let amounts = || Shape::map(Shape::Formatted(amount));
    let by_cluster = || Shape::map(amounts());
    let flavor = Shape::Object(vec![
        Attribute::required("name", reference(), "The ResourceFlavor."),
        Attribute::optional("quota", amounts(), "Each worker's nominal quota, by resource. What is not given is 0."),
        Attribute::optional(
            "borrowing_limit",
            amounts(),
            "The most that each worker's queue may borrow, by resource. Default: no limit.",
        ),
        Attribute::optional(
            "lending_limit",
            amounts(),
            "The most that each worker's queue lends, by resource. Default: all that it does not use.",
        ),
        Attribute::optional(
            "cluster_quota",
            by_cluster(),
            "Overrides of `quota`, by cluster and resource. The manager's quota and limits are the sum over the \
             workers, except for a resource that is given for the manager here.",
        ),
        Attribute::optional("cluster_borrowing_limit", by_cluster(), "Overrides of `borrowing_limit`, by cluster."),
        Attribute::optional("cluster_lending_limit", by_cluster(), "Overrides of `lending_limit`, by cluster."),
    ]);
    let group = Shape::Object(vec![
        Attribute::required("flavors", Shape::list(flavor), "In the order that Kueue tries them."),
        Attribute::optional(
            "covered_resources",
            Shape::list(Shape::Formatted(names::label_key)),
            "Default: the keys of the flavors' `quota` and `cluster_quota`, sorted.",
        ),
    ]);
    [
        Attribute::optional(
            "resource_groups",
            Shape::list(group),
            "The quota. A pod gets one flavor from each group that covers something that it requests.",
        ),
        Attribute::computed(
            "effective_quota",
            Shape::map(Shape::map(Shape::map(Shape::String))),
            "The nominal quota by cluster, flavor and resource, as Kubernetes writes it: 1000 is `1k`.",
        ),
    ]
}

pub fn fair_sharing() -> Attribute {
    let weight = Attribute::optional("weight", Shape::Formatted(amount), "A higher weight gets more. Default 1.");
    Attribute::optional("fair_sharing", Shape::Object(vec![weight]), "Its share when Kueue's fair sharing is on.")
}

pub fn amount(text: &str) -> Result<(), String> {
    match text.parse::<Quantity>().map_err(|cause| cause.to_string())? {
        quantity if quantity < Quantity::ZERO => Err(format!("{text:?} is negative. Use 0 or more.")),
        _ => Ok(()),
    }
}

/// For a field of the spec that the API lists and the attribute keys by resource.
pub fn sources(steps: &[Step], spec: &Json) -> Option<Vec<Path>> {
    use Step::{Attribute as Field, Index};
    let [Field(groups), Index(group), Field(part), rest @ ..] = steps else { return None };
    let path = (groups == "resourceGroups").then(|| Path::root("resource_groups").index(*group))?;
    match rest {
        _ if part == "coveredResources" => Some(vec![path]),
        [Index(flavor), Field(_), Index(position), Field(field)] => {
            let resource = spec[groups][*group][part][*flavor]["resources"][*position]["name"].as_str()?;
            let attribute = match field.as_str() {
                "borrowingLimit" => "borrowing_limit",
                "lendingLimit" => "lending_limit",
                _ => "quota",
            };
            let path = path.attribute("flavors").index(*flavor);
            Some(vec![path.attribute(attribute).key(resource), path.attribute(&format!("cluster_{attribute}"))])
        }
        _ => None,
    }
}
