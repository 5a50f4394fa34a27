//! `kueue_resource_flavor`.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::preset::Preset;
use crate::diagnostic::{Diagnostic, Diagnostics, Path};
use crate::fleet::Member;
use crate::kueue::accelerators::{self, Accelerator};
use crate::kueue::objects::choices;
use crate::marks::AUTOSCALED;
use crate::resources::typed::{Found, OnCluster, Typed, reference};
use crate::resources::{Computed, Context, Review, attributes};
use crate::schema::{Attribute, Input, Shape};
use crate::syntax::json::{self, Lookup};
use crate::syntax::{names, suggest};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ResourceFlavor {
    name: String,
    accelerator: Preset,
    autoscaled: bool,
    dedicated: bool,
    node_labels: BTreeMap<String, String>,
}

#[async_trait]
impl Typed for ResourceFlavor {
    const NAME: &str = "kueue_resource_flavor";
    const DESCRIPTION: &str = "A ResourceFlavor: one kind of node that queues give quota for. With `topology_name` set, \
        Kueue does not let it change, nor before 0.20 the node labels and tolerations: \
        [replace the flavor](../guides/jobs.md#replace-a-flavor).";
    const KIND: &str = "ResourceFlavor";
    const SOURCES: &[(&str, &str)] = &[("nodeLabels", "node_labels"), ("nodeLabels", "accelerator")];

    fn fields() -> Vec<Attribute> {
        let value = || Shape::Formatted(names::label_value);
        let taint = Shape::Object(vec![
            Attribute::required("key", Shape::Formatted(names::label_key), "The taint's key."),
            Attribute::optional("value", value(), "The taint's value."),
            Attribute::required("effect", Shape::OneOf(choices::TAINT_EFFECT), "Kueue ignores `PreferNoSchedule`."),
        ]);
        vec![
            Attribute::optional("node_labels", Shape::map(value()), "Added to the node selector of admitted pods."),
            Attribute::optional("node_taints", Shape::list(taint), "Only pods that tolerate these get the flavor."),
            Attribute::optional("tolerations", attributes::tolerations(), "Added to admitted pods."),
            Attribute::optional("topology_name", reference(), "A Topology, for topology-aware scheduling."),
        ]
    }

    fn extras() -> Vec<Attribute> {
        vec![
            Attribute::optional("accelerator", Preset::shape(), "Fills in the node labels of a GKE accelerator."),
            Attribute::optional(
                "autoscaled",
                Shape::Bool,
                "Says that the nodes come on demand, so that a plan does not compare them with quota.",
            ),
            Attribute::optional(
                "dedicated",
                Shape::Bool,
                "Adds the accelerator's taint, so that only pods whose template tolerates it get the flavor.",
            ),
            Attribute::computed(
                "resource_name",
                Shape::String,
                "What pods request for the accelerator: `google.com/tpu` or `nvidia.com/gpu`. Null without one.",
            ),
        ]
    }

    fn check(&self, input: &Input) -> Diagnostics {
        let mut found = Diagnostics::default();
        for (key, value) in found.take(self.accelerator.labels()).unwrap_or_default() {
            if let Some(own) = self.node_labels.get(&key).filter(|own| **own != value) {
                let path = Path::root("node_labels").key(&key);
                let detail = format!("`{path}` is {own:?}, and `accelerator` makes it {value:?}. Remove one.");
                found.push(Diagnostic::error("Conflicting attributes", detail).at(path));
            }
        }
        if self.dedicated && self.accelerator.r#type.is_none() && self.known_resource(input) == Some(None) {
            let detail =
                "`dedicated` adds an accelerator's taint. Set `accelerator`, or write the taint in `node_taints`.";
            found.push(Diagnostic::error("No accelerator to dedicate", detail).at(Path::root("dedicated")));
        }
        found
    }

    fn computed(&self, input: &Input) -> Computed {
        self.known_resource(input).map(|resource| ("resource_name", json!(resource))).into_iter().collect()
    }

    fn complete(&self, spec: &mut Json, _: &OnCluster) -> Result<(), Diagnostic> {
        self.accelerator.labels()?.into_iter().for_each(|(key, value)| json::set(spec, &["nodeLabels", &key], value));
        let mut taints: Vec<_> = spec.items(&["nodeTaints"]).cloned().collect();
        let is_new = |key: &&str| !taints.iter().any(|taint| taint["key"] == *key && taint["effect"] == "NoSchedule");
        if let Some(key) = self.resource().filter(|_| self.dedicated).filter(is_new) {
            taints.push(json!({"key": key, "value": accelerators::TAINT_VALUE, "effect": "NoSchedule"}));
            json::set(spec, &["nodeTaints"], taints);
        }
        Ok(())
    }

    fn mark(&self) -> Option<(&'static str, &'static str)> {
        self.autoscaled.then_some((AUTOSCALED, "true"))
    }

    fn import(attributes: &mut Json, _: &[Found], _: &[&Member]) {
        if attributes["annotations"][AUTOSCALED] == "true" {
            let is_only = attributes.entries(&["annotations"]).count() == 1;
            json::remove(attributes, if is_only { &["annotations"] } else { &["annotations", AUTOSCALED] });
            json::set(attributes, &["autoscaled"], true);
        }
    }

    async fn review(&self, review: &Review<'_>, _: &Context) -> Diagnostics {
        self.unknown_gpu().filter(|_| !review.changed.is_empty()).into_iter().collect()
    }
}

impl ResourceFlavor {
    fn unknown_gpu(&self) -> Option<Diagnostic> {
        let Ok(Accelerator::Gpu(name)) = Accelerator::named(self.accelerator.r#type.as_ref()?) else { return None };
        let detail = format!(
            "The flavor {:?} picks the nodes labelled {}={name}, and the provider knows no such GPU. Check that your \
             nodes have that label.{}",
            self.name,
            accelerators::GPU_LABEL,
            suggest::hint(name, accelerators::GPUS),
        );
        let warning =
            Diagnostic::warning(format!("Unknown GPU {name}"), detail).at(Path::root("accelerator").attribute("type"));
        (!accelerators::GPUS.contains(&name)).then_some(warning)
    }

    fn resource(&self) -> Option<&'static str> {
        match &self.accelerator.r#type {
            Some(name) => Accelerator::named(name).ok().map(Accelerator::resource_name),
            None => self.node_labels.keys().find_map(|key| accelerators::resource_of_label(key)),
        }
    }

    /// Nothing while it is unknown.
    fn known_resource(&self, input: &Input) -> Option<Option<&'static str>> {
        let has_labels = input.knows(&["accelerator", "type"]) && input.knows(&["node_labels"]);
        (self.accelerator.r#type.is_some() || has_labels).then(|| self.resource())
    }
}
