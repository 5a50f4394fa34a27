//! A controller's Configuration: layers merged into one, and checked as that release would check it.
//!
//! A [`Layer`] is one text of the user's. A [`Stack`] is what applies to one kind of cluster. It merges into a
//! [`Config`], and reports what is wrong at the layer and line that caused it.

mod finding;
mod gates;
mod layer;
mod pods_ready;
mod rules;
mod shape;
mod stack;
mod tables;
mod target;
mod wiring;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

pub use gates::GateFlag;
pub use layer::Layer;
pub use pods_ready::{PodsReady, WaitForPodsReady};
pub use stack::Stack;
pub use target::{Api, Target};
pub use wiring::{METRICS_CERTIFICATE_FOLDER, Wiring};

use super::frameworks::{self, Framework};
use super::node::Node;
use crate::syntax::{names, yaml};
use gates::Gates;

/// The CRD without which Kueue exits while the gate `MultiKueueClusterProfile` is on.
const CLUSTER_PROFILE_CRD: &str = "clusterprofiles.multicluster.x-k8s.io";

/// The Configuration that one controller loads.
#[derive(Clone, Debug)]
pub struct Config {
    target: Target,
    /// None for an `apiVersion` that the provider does not know.
    api: Option<Api>,
    /// In the user's order and spelling, so that a problem can be traced to its line.
    json: Json,
    gates: Gates,
}

impl Config {
    /// The Configuration in a controller's ConfigMap.
    pub fn loaded(target: Target, json: Json) -> Self {
        let api = target.api(&json["apiVersion"]);
        Self { api, gates: Gates::new(target.clone(), &json), json, target }
    }

    /// The same value for every way of writing the same thing.
    pub fn meaning(&self) -> Json {
        shape::canonical(self.json.clone(), self.target.fields())
    }

    /// The text of the controller's file.
    pub fn to_yaml(&self) -> String {
        yaml::to_string(&self.meaning())
    }

    /// The text for a plan to show.
    pub fn describe(&self) -> String {
        let mut shown = self.meaning();
        hide_secret_variables(&mut shown);
        let text = yaml::to_string(&shown);
        match self.target.operator.is_kueue() {
            true => format!("# waitForPodsReady: {}\n{text}", self.pods_ready()),
            false => text,
        }
    }

    /// Whether a feature gate is on.
    pub fn gate(&self, name: &str) -> bool {
        self.gates.is_on(name)
    }

    /// Each feature gate that the release has, and whether it is on.
    pub fn gates(&self) -> BTreeMap<&'static str, bool> {
        self.gates.all()
    }

    /// As [`Config::gates`], to compare releases: it has the gates of every release, and any other name that is set.
    pub fn features(&self) -> BTreeMap<&str, bool> {
        self.gates.features()
    }

    /// Whether a gate is Kubernetes's, and reaches only the libraries inside the controller.
    pub fn links_gate(&self, name: &str) -> bool {
        self.gates.links(name)
    }

    /// The path of every key that any release has, with no step for a list's items.
    #[cfg(test)]
    pub fn known_keys(&self) -> Vec<String> {
        self.target.fields().leaves()
    }

    /// Whether the file sets the key at this path, whose parts are joined by dots.
    pub fn sets(&self, path: &str) -> bool {
        self.root().at(path).has_content()
    }

    /// The names in `integrations.frameworks`.
    pub fn listed_frameworks(&self) -> BTreeSet<&str> {
        self.root().at("integrations.frameworks").texts().collect()
    }

    pub fn manages(&self, name: &str) -> bool {
        frameworks::is_managed(name, self.listed_frameworks())
    }

    /// The built-in frameworks that a manager with this Configuration watches on every worker.
    pub fn dispatched_frameworks(&self) -> impl Iterator<Item = &'static Framework> {
        let is_dispatched = |framework: &&Framework| self.target.minor() >= framework.dispatched_since;
        self.listed_frameworks().into_iter().filter_map(frameworks::named).filter(is_dispatched)
    }

    /// The other kinds that it watches there, as `Kind.version.group`.
    pub fn dispatched_external_kinds(&self) -> BTreeSet<&str> {
        let listed = self.root().at("multiKueue.externalFrameworks").items();
        listed.filter(|_| self.gate("MultiKueueAdaptersForCustomJobs")).map(|item| item.at("name").text()).collect()
    }

    /// What this manager takes jobs of and a worker would not queue.
    pub fn missing_from(&self, worker: &Self) -> Vec<&str> {
        let has =
            |config: &Self, kind| config.root().at("integrations.externalFrameworks").texts().any(|own| own == kind);
        let built_in = self.listed_frameworks().into_iter().filter(|name| !worker.manages(name));
        let external =
            self.dispatched_external_kinds().into_iter().filter(|kind| has(self, *kind) && !has(worker, *kind));
        built_in.chain(external).collect()
    }

    /// `managedJobsNamespaceSelector`, if it is set and Kubernetes would take it.
    pub fn namespace_selector(&self) -> Option<Json> {
        let selector = self.meaning().get_mut("managedJobsNamespaceSelector")?.take();
        (selector.is_object() && super::selector::validate(&selector).is_empty()).then_some(selector)
    }

    /// CRDs that others install and the controller cannot start without.
    pub fn required_crds(&self) -> Vec<String> {
        self.gate("MultiKueueClusterProfile").then(|| CLUSTER_PROFILE_CRD.to_owned()).into_iter().collect()
    }

    fn root(&self) -> Node<'_> {
        Node::root(&self.json)
    }
}

/// A credential plugin's `env` is the one place for a secret, and `sensitive()` does not reach a computed attribute.
fn hide_secret_variables(json: &mut Json) {
    let name = json.get("name").and_then(Json::as_str).unwrap_or_default();
    if names::suggests_a_secret(name)
        && let Some(value) = json.get_mut("value")
    {
        *value = "(hidden)".into();
    }
    match json {
        Json::Object(entries) => entries.values_mut().for_each(hide_secret_variables),
        Json::Array(items) => items.iter_mut().for_each(hide_secret_variables),
        _ => {}
    }
}

#[cfg(test)]
mod tests;
