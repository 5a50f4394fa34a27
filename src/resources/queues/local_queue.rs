//! `kueue_local_queue`.

use serde::Deserialize;

use super::quota;
use crate::resources::attributes;
use crate::resources::typed::{Typed, reference};
use crate::schema::{Attribute, Shape};
use crate::syntax::names;

#[derive(Deserialize)]
pub struct LocalQueueResource {}

impl Typed for LocalQueueResource {
    const NAME: &str = "kueue_local_queue";
    const DESCRIPTION: &str = "A LocalQueue: the name by which jobs in one namespace reach a ClusterQueue. One named \
        `default` takes the namespace's jobs that name no queue.";
    const KIND: &str = "LocalQueue";

    fn fields() -> Vec<Attribute> {
        vec![
            Attribute::required(
                "cluster_queue",
                reference(),
                "The ClusterQueue that its jobs go to. Changing it recreates the LocalQueue.",
            ),
            attributes::stop_policy(),
            quota::fair_sharing(),
        ]
    }

    fn extras() -> Vec<Attribute> {
        vec![
            Attribute::required("namespace", Shape::Formatted(names::dns_label), "The namespace of its jobs."),
            Attribute::optional(
                "create_namespace",
                Shape::Bool,
                "Makes the namespace where it is missing. A namespace is never changed or deleted. Default `false`.",
            ),
        ]
    }
}
