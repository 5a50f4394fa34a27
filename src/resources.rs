//! One file per resource: its schema, and the objects that it wants on each cluster.

pub mod attributes;
mod context;
pub mod data_sources;
pub mod imported;
mod install;
pub mod kept;
mod manifests;
mod moved;
mod multikueue;
mod queues;
mod resource;
pub mod review;
mod teams;
mod topology_selector;
mod typed;

pub use context::Context;
pub use moved::FormerResource;
use resource::import_by_name;
pub use resource::{Computed, FILE_HASHES, Rendering, Resource, Review};

/// Every resource that the provider serves.
pub fn all() -> Vec<Box<dyn Resource>> {
    vec![
        Box::new(install::jobset_install::JOBSET_INSTALL),
        Box::new(install::kueue_config::KUEUE_CONFIG),
        Box::new(install::operator_install::OPERATOR_INSTALL),
        Box::new(multikueue::MultiKueue),
        Box::new(manifests::Manifests),
        Box::new(teams::Teams),
        Box::new(topology_selector::TopologySelector),
        typed::resource::<queues::admission_check::AdmissionCheck>(),
        typed::resource::<queues::cluster_queue::ClusterQueueResource>(),
        typed::resource::<queues::cohort::Cohort>(),
        typed::resource::<queues::local_queue::LocalQueueResource>(),
        typed::resource::<queues::priority_class::PriorityClass>(),
        typed::resource::<queues::resource_flavor::ResourceFlavor>(),
        typed::resource::<queues::topology::Topology>(),
    ]
}
