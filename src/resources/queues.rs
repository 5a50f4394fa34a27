//! The resources that each stand for one of Kueue's objects, and the attributes that they share.

pub mod admission_check;
pub mod cluster_queue;
pub mod cohort;
pub mod local_queue;
pub mod preset;
pub mod priority_class;
pub mod quota;
pub mod resource_flavor;
pub mod topology;
