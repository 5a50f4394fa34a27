//! The lab: real Kubernetes control planes on loopback, and a driver for the real `terraform`.
//!
//! A test is a function of a [`Lab`], listed with its [`Needs`] in a module of `tests/e2e`:
//!
//! ```no_run
//! use acceptance::prelude::*;
//!
//! pub fn tests() -> Vec<Test> {
//!     vec![Test::new(a_hand_edit_is_mended, Needs::fleet(1).audit())]
//! }
//!
//! fn a_hand_edit_is_mended(lab: &Lab) -> Result<()> {
//!     let tf = lab.terraform(r#"resource "kueue_config" "this" { version = "0.19.2" }"#)?;
//!     tf.apply()?;
//!     let (pods, audit) = (lab.pods(Kueue)?, lab.mark()?);
//!
//!     let edit = json!({ "data": { "controller_manager_config.yaml": "{}" } });
//!     lab["worker1"].patch("ConfigMap", "kueue-system/kueue-manager-config", edit)?;
//!     let plan = tf.plan()?;
//!     assert_eq!(plan.clusters(), ["worker1"]);
//!     mentions(plan.found("kueue_config.this", "worker1"), &["drifted", "kueue-manager-config"])?;
//!     audit.expect_no_writes()?;
//!
//!     plan.apply()?;
//!     assert_eq!(pods.restarted()?, ["worker1"]);
//!     assert_eq!(lab["worker1"].loaded_config(Kueue)?["kind"], "Configuration");
//!     tf.expect_empty_plan()?;
//!     Ok(())
//! }
//! ```
//!
//! [`Cluster`] and [`Client`] look at a cluster and break it. [`Terraform`], [`Plan`] and [`Run`] drive the provider.
//! [`FaultProxy`], [`ConnectProxy`] and [`AuthPlugin`] stand between the two. `docs/testing.md` has the rest.

mod access;
mod api;
mod asking;
mod auth_plugin;
mod client;
mod component;
pub mod harness;
pub mod json;
mod lab;
pub mod load;
mod node;
pub mod pki;
mod port;
mod profiles;
mod proxy;
mod real;
mod releases;
pub mod runtime;
pub mod sandbox;
mod server;
mod simulator;
mod stand_in;
mod terraform;
pub mod tools;
pub mod workspace;

pub use access::{Access, Credential};
pub use api::Refusal;
pub use asking::Answer;
pub use auth_plugin::AuthPlugin;
pub use client::Client;
pub use component::Component;
pub use harness::Test;
pub use lab::{
    Backend, Cluster, Controllers, KindNode, Lab, Mark, Needs, NotServed, PodSnapshot, Request, release_clusters,
};
pub use node::{Fault, MadeUpNode, Pods};
pub use port::Port;
pub use profiles::PROFILE_USER;
pub use proxy::{Call, ConnectProxy, FaultProxy};
pub use releases::{Releases, crd};
pub use runtime::each_at_once;
pub use server::SIMULATED_DOMAIN;
pub use simulator::Simulator;
pub use stand_in::quantity::quotas_as_numbers;
pub use terraform::{Diagnostic, Plan, Run, Running, SOURCE, Terraform, hcl, mentions};

/// All that a test usually needs.
pub mod prelude {
    pub use std::time::Duration;

    pub use anyhow::{Context, Result, bail, ensure};
    pub use serde_json::{Value, json};

    pub use crate::Component::{JobSet, Kueue};
    pub use crate::json::{Object, documents, yaml};
    pub use crate::runtime::{eventually, eventually_some};
    pub use crate::{
        Access, AuthPlugin, Client, Cluster, ConnectProxy, Controllers, Credential, Fault, FaultProxy, Lab, MadeUpNode,
        Needs, PROFILE_USER, Plan, Pods, Refusal, Run, Terraform, Test, each_at_once, hcl, mentions,
    };
}
