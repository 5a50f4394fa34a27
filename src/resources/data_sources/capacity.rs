//! The data source `kueue_capacity`: quota from what the workers' nodes can allocate.

mod count;
mod published;

use std::collections::BTreeMap;

use serde_json::Value as Json;

use self::count::{Source, Spec};
use crate::concurrency::each;
use crate::diagnostic::{Diagnostic, Diagnostics, Path};
use crate::resources::Context;
use crate::resources::queues::preset::Preset;
use crate::schema::{Attribute, Input, Schema, Shape};
use crate::syntax::{names, quantity};

pub fn schema() -> Schema {
    let whole = || Shape::Integer(0, i64::MAX);
    let labels = || Shape::map(Shape::Formatted(names::label_value));
    let cluster = Shape::Object(vec![
        Attribute::computed("nodes", whole(), "The nodes that match. Null if the figures are those of `fallback`."),
        Attribute::computed("allocatable", Shape::map(whole()), "By resource, in whole units, before `share`."),
    ]);
    let pool = Shape::Object(vec![
        Attribute::computed("type", Shape::String, "The value of the label that names the accelerator."),
        Attribute::computed("topology", Shape::String, "A TPU slice's shape, or null."),
        Attribute::computed("node_labels", labels(), "The labels that pick these nodes, for a flavor."),
        Attribute::computed("nodes", Shape::map(whole()), "By worker, how many there are."),
    ]);
    Schema {
        name: "kueue_capacity",
        description: "Sums what the matching nodes of each worker can allocate, for a queue's `cluster_quota`. A node \
                      that is cordoned or not ready still counts, so that quota does not flap. A pool that has scaled \
                      to zero has no nodes: see [Quota from nodes](../guides/queues.md#quota-from-nodes).",
        attributes: vec![
            Attribute::optional("node_labels", labels(), "Labels that a node must all have. `{}` picks every node."),
            Attribute::optional("accelerator", Preset::shape(), "Adds the node labels of a GKE accelerator."),
            Attribute::optional(
                "resources",
                Shape::list(Shape::Formatted(names::label_key)),
                "The resources to sum. Default: the accelerators that the nodes have, or that the labels stand for.",
            ),
            Attribute::optional(
                "device_classes",
                Shape::map(Shape::String),
                "By resource, the DeviceClass whose devices count as it, where a driver publishes them through DRA.",
            ),
            Attribute::optional(
                "share",
                Shape::Formatted(|text| count::share(text).map(drop)),
                "A fraction from 0 to 1. The result is rounded down to whole devices. Default 1.",
            ),
            Attribute::optional("workers", Shape::set(Shape::String), "The workers to read. Default: all."),
            Attribute::optional(
                "fallback",
                Shape::map(Shape::map(Shape::Formatted(quantity::check))),
                "By worker and resource, what its nodes hold, for when it is paused or cannot be read. Without it, such \
                 a worker is an error.",
            ),
            Attribute::computed(
                "quota",
                Shape::map(Shape::map(Shape::String)),
                "By worker and resource. It is 0 for a worker that has no such node.",
            ),
            Attribute::computed("clusters", Shape::map(cluster), "By worker."),
            Attribute::computed("pools", Shape::list(pool), "The distinct accelerators among the matching nodes."),
        ],
    }
}

pub fn validate(input: &Input) -> Diagnostics {
    let mut found: Diagnostics = input.parse::<Spec>().and_then(|spec| spec.labels()).err().into_iter().collect();
    let is_unset = |name| input.get(name).is_none() && input.knows(&[name]);
    if is_unset("node_labels") && is_unset("accelerator") {
        let detail = "Neither `node_labels` nor `accelerator` is set, so every node counts. For a flavor that has \
                      `accelerator`, pass that. To count every node, set `node_labels = {}`.";
        found.push(Diagnostic::warning("No nodes are picked", detail));
    }
    found
}

/// The computed attributes, and warnings.
pub async fn read(input: &Input, context: &Context) -> Result<(Json, Diagnostics), Diagnostics> {
    let (spec, fleet, mut found) = (input.parse::<Spec>()?, &context.fleet, Diagnostics::default());
    for (attribute, name) in spec.named_workers() {
        found.take(fleet.require_worker(name, Path::root(attribute)));
    }
    let workers: Vec<_> = fleet.workers().filter(|worker| spec.is_for(&worker.name)).collect();
    let spec = &spec;
    let labels = &spec.labels()?;
    let reads = workers.iter().map(|worker| async move {
        match context.cluster(&worker.name) {
            Some(cluster) => match cluster.nodes().await {
                Ok(nodes) => published::read(spec, labels, cluster, nodes).await.map(|published| (nodes, published)),
                Err(cause) => Err(format!("its nodes cannot be read: {cause:#}")),
            },
            None if worker.paused => Err("it is paused".to_owned()),
            None => Err("its connection is not known yet".to_owned()),
        }
    });
    let (answers, mut sources) = (each(reads.collect::<Vec<_>>()).await, BTreeMap::new());
    for (name, answer) in workers.iter().map(|worker| worker.name.as_str()).zip(answers) {
        let summary = format!("The capacity of {name:?} is not known");
        match (answer, spec.fallback.get(name)) {
            (Ok((nodes, (published, unread))), _) => {
                if let Some(cause) = unread {
                    let detail = format!(
                        "The matching nodes of {name:?} can allocate no accelerator, and count as 0. They may have some \
                         through DRA, which cannot be read: {cause}\n\nAllow `list` on DeviceClasses and \
                         ResourceSlices, or leave the cluster out of `workers`."
                    );
                    found.push(Diagnostic::warning(summary, detail));
                }
                sources.insert(name, Source::Nodes(nodes, published));
            }
            (Err(cause), Some(figures)) => {
                found.push(Diagnostic::warning(summary, format!("`fallback` stands in for {name:?}, since {cause}.")));
                sources.insert(name, Source::Fallback(figures));
            }
            (Err(cause), None) => {
                let detail = format!(
                    "Cluster {name:?} cannot be counted, since {cause}.\n\nA quota of 0 would stop its queues. Mend that, \
                     or give its figures in `fallback`."
                );
                found.push(Diagnostic::error(summary, detail));
            }
        }
    }
    if found.has_errors() { Err(found) } else { Ok((spec.count(&sources)?, found)) }
}
