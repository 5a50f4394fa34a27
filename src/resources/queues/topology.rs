//! `kueue_topology`.

use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fleet::Member;
use crate::kueue::accelerators::GKE_LEVELS;
use crate::resources::typed::{Found, OnCluster, Typed, exactly_one};
use crate::schema::{Attribute, Input, Shape};
use crate::syntax::json::{self, Lookup};
use crate::syntax::names;

#[derive(Deserialize)]
pub struct Topology {
    levels: Option<Vec<String>>,
    preset: Option<String>,
}

impl Typed for Topology {
    const NAME: &str = "kueue_topology";
    const DESCRIPTION: &str = "A Topology: the levels, such as block, rack and host, by which Kueue places pods close \
        together. Kueue does not let the levels change: make a second Topology, and \
        [replace the flavors](../guides/jobs.md#replace-a-flavor) that name it.";
    const KIND: &str = "Topology";
    const SOURCES: &[(&str, &str)] = &[("levels", "levels"), ("levels", "preset")];

    fn fields() -> Vec<Attribute> {
        Vec::new()
    }

    fn extras() -> Vec<Attribute> {
        vec![
            Attribute::optional(
                "levels",
                Shape::list(Shape::Formatted(names::label_key)),
                "Node labels, widest first. Set this or `preset`.",
            ),
            Attribute::optional("preset", Shape::OneOf(&["gke"]), "`gke` is GKE's block, subblock, host and hostname."),
        ]
    }

    fn check(&self, input: &Input) -> Diagnostics {
        exactly_one(input, "levels", "preset").into_iter().collect()
    }

    fn complete(&self, spec: &mut Json, _: &OnCluster) -> Result<(), Diagnostic> {
        let preset = self.preset.as_ref().map(|_| GKE_LEVELS.map(str::to_owned).to_vec());
        if let Some(levels) = self.levels.clone().or(preset) {
            json::set(spec, &["levels"], levels.iter().map(|label| json!({"nodeLabel": label})).collect::<Json>());
        }
        Ok(())
    }

    fn import(attributes: &mut Json, found: &[Found], _: &[&Member]) {
        let levels = found.iter().take(1).flat_map(|first| first.object.items(&["spec", "levels"]));
        match levels.map(|level| level.text(&["nodeLabel"])).collect::<Vec<_>>() {
            levels if levels == GKE_LEVELS => json::set(attributes, &["preset"], "gke"),
            levels => json::set(attributes, &["levels"], levels),
        }
    }
}
