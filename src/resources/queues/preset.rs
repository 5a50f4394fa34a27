//! The attribute `accelerator`, which stands for the node labels of a GKE accelerator.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::diagnostic::{Diagnostic, Path};
use crate::kueue::accelerators::{Accelerator, InvalidAccelerator};
use crate::schema::{Attribute, Shape};

#[derive(Default, Deserialize)]
pub struct Preset {
    pub r#type: Option<String>,
    topology: Option<String>,
}

impl Preset {
    pub fn shape() -> Shape {
        Shape::Object(vec![
            Attribute::required(
                "type",
                Shape::String,
                "A TPU generation, such as `tpu-v6e`, or a GPU's label, such as `nvidia-h200-141gb`.",
            ),
            Attribute::optional("topology", Shape::String, "A TPU slice's shape, such as `2x4`. Default: any."),
        ])
    }

    pub fn labels(&self) -> Result<BTreeMap<String, String>, Diagnostic> {
        let Self { r#type: Some(name), topology } = self else { return Ok(BTreeMap::new()) };
        Accelerator::named(name).and_then(|accelerator| accelerator.node_labels(topology.as_deref())).map_err(|cause| {
            let (attribute, way_out) = match cause {
                InvalidAccelerator::Type(_) => ("type", " Any GPU label that starts with \"nvidia-\" works too. For another kind of device, set `node_labels`."),
                _ => ("topology", ""),
            };
            let path = Path::root("accelerator").attribute(attribute);
            Diagnostic::error("Invalid accelerator", format!("`{path}`: {cause}{way_out}")).at(path)
        })
    }
}
