//! Reads a cluster's queues and Workloads into the model of `scheduler`.

pub mod cohort;
pub mod health;
pub mod objects;
pub mod reading;
pub mod recorder;
