//! The ways for a test to change the provider block.

use anyhow::{Context, Result};
use serde_json::Value;

use super::Terraform;
use super::provider_block::{Attributes, Layout, hcl};
use crate::access::Access;
use crate::lab::Cluster;

/// The fleet is named `lab`. Each cluster connects by its kubeconfig file, so no credential is in the configuration.
impl Terraform {
    /// Puts a cluster in the `clusters` map, or resets its entry.
    pub fn add_cluster(&self, cluster: &Cluster) -> Result<()> {
        self.add_cluster_as(cluster.name(), cluster)
    }

    /// Puts a cluster in the map under any name. The name `manager` gets that role.
    pub fn add_cluster_as(&self, name: &str, cluster: &Cluster) -> Result<()> {
        let mut entry = Attributes::from([
            ("config_path".to_owned(), hcl(cluster.kubeconfig().to_string_lossy())),
            ("config_context".to_owned(), hcl(cluster.name())),
        ]);
        entry.extend((name == "manager").then(|| ("role".to_owned(), hcl("manager"))));
        self.edit(|block| {
            block.clusters.insert(name.to_owned(), entry);
            block.peers.extend(cluster.peer_host().map(|host| (name.to_owned(), host.to_owned())));
            Ok(())
        })
    }

    pub fn remove_cluster(&self, name: &str) -> Result<()> {
        self.edit(|block| block.clusters.remove(name).map(drop).with_context(|| format!("no cluster {name}")))
    }

    /// Connects an entry by inline host, authority and credential, and adds the entry if it is new.
    pub fn connect(&self, name: &str, access: &Access) -> Result<()> {
        self.edit(|block| {
            let entry = block.clusters.entry(name.to_owned()).or_default();
            entry.retain(|attribute, _| matches!(attribute.as_str(), "role" | "paused" | "drain" | "retire"));
            let attributes = access.attributes();
            entry.extend(
                attributes.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), hcl(value.clone()))),
            );
            Ok(())
        })
    }

    /// Sets an attribute of a cluster's entry, such as `paused`.
    pub fn set(&self, cluster: &str, attribute: &str, value: impl Into<Value>) -> Result<()> {
        self.set_expression(cluster, attribute, &hcl(value))
    }

    /// Sets an attribute of a cluster's entry to an HCL expression, such as one that is unknown at plan.
    pub fn set_expression(&self, cluster: &str, attribute: &str, expression: &str) -> Result<()> {
        self.edit(|block| block.cluster(cluster).map(|entry| drop(entry.insert(attribute.into(), expression.into()))))
    }

    /// Removes an attribute of a cluster's entry.
    pub fn unset(&self, cluster: &str, attribute: &str) -> Result<()> {
        self.edit(|block| block.cluster(cluster).map(|entry| drop(entry.remove(attribute))))
    }

    /// Sets an attribute of the provider itself, such as `fleet` or `request_timeout`.
    pub fn set_provider(&self, attribute: &str, value: impl Into<Value>) -> Result<()> {
        self.edit(|block| {
            block.attributes.insert(attribute.to_owned(), hcl(value));
            Ok(())
        })
    }

    /// Leaves the provider block to the test's own files. The map is then in `local.lab_clusters`.
    pub fn own_provider_block(&self) -> Result<()> {
        self.edit(|block| {
            block.layout = Layout::Own;
            Ok(())
        })
    }
}
