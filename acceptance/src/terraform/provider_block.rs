//! The provider block that the lab writes, and the ways to change it.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{SOURCE, Terraform};
use crate::access::Access;
use crate::lab::Cluster;
use crate::runtime::lock;

/// Attribute names, each with an HCL expression.
type Attributes = BTreeMap<String, String>;

#[derive(Clone, Copy)]
pub(super) enum Layout {
    /// The lab writes the provider block.
    Block,
    /// The configuration has its own, and takes a variable `clusters`.
    Variable,
    /// The test writes its own.
    Own,
}

pub(super) struct ProviderBlock {
    layout: Layout,
    attributes: Attributes,
    clusters: BTreeMap<String, Attributes>,
    /// The URL by which a manager reaches each worker, where that is not the provider's.
    peers: BTreeMap<String, String>,
}

impl ProviderBlock {
    pub fn new(layout: Layout) -> Self {
        Self {
            layout,
            attributes: [("fleet".to_owned(), hcl("lab"))].into(),
            clusters: BTreeMap::new(),
            peers: BTreeMap::new(),
        }
    }

    fn cluster(&mut self, name: &str) -> Result<&mut Attributes> {
        self.clusters.get_mut(name).with_context(|| format!("the provider block has no cluster {name}"))
    }

    /// The file's name and text.
    fn render(&self) -> (&'static str, String) {
        let lines = |attributes: &Attributes, indent: &str| -> String {
            attributes.iter().map(|(name, expression)| format!("{indent}{name} = {expression}\n")).collect()
        };
        let entry = |(name, attributes): (&String, _)| {
            format!("    {} = {{\n{}    }}\n", hcl(name.as_str()), lines(attributes, "      "))
        };
        let clusters = format!("{{\n{}  }}", self.clusters.iter().map(entry).collect::<String>());
        let required =
            format!("terraform {{\n  required_providers {{\n    kueue = {{ source = \"{SOURCE}\" }}\n  }}\n}}\n");
        match self.layout {
            Layout::Block => {
                let attributes = lines(&self.attributes, "  ");
                ("lab.tf", format!("{required}\nprovider \"kueue\" {{\n{attributes}  clusters = {clusters}\n}}\n"))
            }
            Layout::Own => ("lab.tf", format!("{required}\nlocals {{\n  lab_clusters = {clusters}\n}}\n")),
            Layout::Variable => ("clusters.auto.tfvars", format!("clusters = {clusters}\n")),
        }
    }
}

/// A value as an HCL expression in which text stays text.
pub fn hcl(value: impl Into<Value>) -> String {
    value.into().to_string().replace("${", "$${").replace("%{", "%%{")
}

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
            entry.retain(|attribute, _| matches!(attribute.as_str(), "role" | "paused" | "drain"));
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

    /// Where clusters reach each other by other addresses, gives them to a `kueue_multikueue` that names none.
    pub(super) fn wire_workers(&self) -> Result<()> {
        let block = lock(&self.0.block);
        if block.peers.is_empty() {
            return Ok(());
        }
        let workers = block.peers.iter().filter(|(name, _)| *name != "manager" && block.clusters.contains_key(*name));
        let connections = hcl(workers.map(|(name, host)| (name, json!({ "host": host }))).collect::<Value>());
        let main = self.read("main.tf").unwrap_or_default();
        let name = main.split_once(r#"resource "kueue_multikueue" ""#).and_then(|(_, rest)| rest.split('"').next());
        let wiring = name
            .filter(|_| !main.contains("connections"))
            .map(|name| format!("resource \"kueue_multikueue\" \"{name}\" {{\n  connections = {connections}\n}}\n"));
        self.write("lab_override.tf", wiring.unwrap_or_default()).map(drop)
    }

    pub(super) fn edit(&self, change: impl FnOnce(&mut ProviderBlock) -> Result<()>) -> Result<()> {
        let mut block = lock(&self.0.block);
        change(&mut block)?;
        let (name, text) = block.render();
        self.write(name, text).map(drop)
    }
}
