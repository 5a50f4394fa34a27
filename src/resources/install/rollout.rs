//! The attribute `rollout`.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use crate::diagnostic::{Diagnostic, Diagnostics, Path};
use crate::schema::{Attribute, Input, Shape};
use crate::syntax::duration;
use crate::syntax::json::Lookup;

pub fn shape() -> Shape {
    Shape::Object(vec![
        Attribute::optional(
            "canary",
            Shape::list(Shape::String),
            "The clusters that go first, as one stage. Default: the first worker to change.",
        ),
        Attribute::optional(
            "stages",
            Shape::list(Shape::list(Shape::String)),
            "Lists of clusters, which change in this order after any `canary`. The other workers follow, then the manager.",
        ),
        Attribute::optional(
            "soak",
            Shape::Formatted(duration::check_positive),
            "How long to watch each stage, as in `\"10m\"`. The stage is put back if a controller restarts, a queue or \
             connection stops being Active, or a running job is evicted with no ordinary cause.",
        ),
        Attribute::optional(
            "max_parallel",
            Shape::Integer(1, i32::MAX.into()),
            "How many clusters change at once. Default 16.",
        ),
        Attribute::optional(
            "rollback",
            Shape::Bool,
            "Whether a cluster that does not become ready is put back. Default `true`.",
        ),
    ])
}

/// Each cluster that `canary` or a stage names, with the position of that stage and the name's place.
pub fn named(input: &Input) -> impl Iterator<Item = (&str, usize, Path)> {
    let (rollout, root) = (input.json.at(&["rollout"]), Path::root("rollout"));
    let canary = (rollout.at(&["canary"]), root.attribute("canary"));
    let stages = rollout.items(&["stages"]).enumerate();
    let stages = stages.map(move |(index, stage)| (stage, root.attribute("stages").index(index)));
    [canary].into_iter().chain(stages).enumerate().flat_map(|(position, (stage, path)): (_, (&Json, _))| {
        stage
            .items(&[])
            .enumerate()
            .filter_map(move |(index, name)| Some((name.as_str()?, position, path.index(index))))
    })
}

/// An error for each cluster that is in a second stage.
pub fn repeated(input: &Input) -> Diagnostics {
    let mut first = BTreeMap::new();
    let is_repeated = |(name, position, _): &(&str, usize, Path)| {
        input.knows(&["rollout"]) && *first.entry((*name).to_owned()).or_insert(*position) < *position
    };
    let refusal = |(name, _, path): (&str, _, Path)| {
        let detail = format!("`{path}`: the cluster {name:?} is in an earlier stage too. Name it once.");
        Diagnostic::error("A cluster is in two stages", detail).at(path)
    };
    named(input).filter(is_repeated).map(refusal).collect()
}
