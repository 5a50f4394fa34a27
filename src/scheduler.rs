//! The model of Kueue: queues, quota, Workloads, admission, preemption and dispatch. Pure.

pub mod admission;
pub mod amount;
pub mod design;
pub mod figures;
pub mod limit_range;
mod offer;
pub mod pod_set;
pub mod preemption;
pub mod provisioning;
pub mod queues;
pub mod quota;
pub mod settings;
pub mod setup;
pub mod workload;
