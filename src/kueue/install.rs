//! A release's objects, changed to suit one kind of cluster. What is not changed stays shared with the release.

mod availability;
mod certificates;
mod checks;
mod customise;
mod monitoring;
mod namespace;
mod overrides;
mod patch;
mod pod;
mod settings;
mod webhooks;

use std::sync::Arc;

use serde_json::{Value as Json, json};

pub use customise::Customisation;
pub use overrides::grants;
pub use patch::Patch;
pub use settings::Settings;

use super::config::Wiring;
use crate::cluster::Object;
use crate::diagnostic::{Diagnostic, Diagnostics, Path};
use crate::release::{APP_NAME, Operator, Release};
use crate::syntax::json::Lookup;
use crate::syntax::yaml::{self, Limits};

const DEPLOYMENT: &str = "Deployment";
const CONFIG_MAP: &str = "ConfigMap";

/// The Configuration that a release comes with. It is empty for an operator that has no configuration file.
pub fn shipped_config(release: &Release) -> Result<Json, Diagnostic> {
    let operator = &release.operator;
    let broken = |lack: String| {
        let detail = format!("The manifest of {operator} {} has no {lack}. Check `release_mirror`.", release.version);
        Diagnostic::error("Unusable release", detail)
    };
    let install = Install::new(release, operator);
    install.deployment().ok_or_else(|| broken(format!("Deployment {}", operator.deployment)))?;
    let Some(file) = &operator.config_file else { return Ok(json!({})) };
    let text = install.find(CONFIG_MAP, &file.config_map).and_then(|config_map| config_text(operator, config_map));
    let config = text.and_then(|text| yaml::parse_one(text, Limits::RELEASE).ok()).map(|document| document.value);
    config.filter(Json::is_object).ok_or_else(|| broken(format!("Configuration in ConfigMap {}", file.config_map)))
}

fn config_text<'a>(operator: &Operator, config_map: &'a Json) -> Option<&'a str> {
    config_map.at(&["data", &operator.config_file.as_ref()?.key]).as_str()
}

pub struct Install<'a> {
    operator: &'a Operator,
    pub objects: Vec<Arc<Object>>,
    pub problems: Diagnostics,
}

impl<'a> Install<'a> {
    pub fn wiring(&self) -> Option<Wiring> {
        Some(Wiring::of(self.operator, self.deployment()?, |name| self.find("Service", name)))
    }

    fn new(release: &Release, operator: &'a Operator) -> Self {
        Self { operator, objects: release.objects.clone(), problems: Diagnostics::default() }
    }

    fn find(&self, kind: &str, name: &str) -> Option<&Json> {
        self.objects.iter().find(|object| is_named(object, kind, name)).map(|object| object.manifest())
    }

    /// The controller's Deployment.
    fn deployment(&self) -> Option<&Json> {
        self.find(DEPLOYMENT, &self.operator.deployment)
    }

    fn merge(&mut self, kind: &str, name: &str, changes: &Json) {
        self.edit(|object| is_named(object, kind, name), |json| json_patch::merge(json, changes));
    }

    /// Adds an object of the provider's own, in the controller's namespace unless its kind has none.
    fn add(&mut self, api_version: &str, kind: &str, name: &str, rest: &Json) {
        let namespace = (!kind.starts_with("Cluster")).then_some(&self.operator.namespace);
        let metadata = json!({"name": name, "namespace": namespace, "labels": {APP_NAME: self.operator.name}});
        let mut json = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
        json_patch::merge(&mut json, rest);
        self.objects.retain(|object| !is_named(object, kind, name));
        let object =
            Object::new(json).map_err(|cause| Diagnostic::error("Invalid object", format!("{kind} {name}: {cause}.")));
        self.objects.extend(self.problems.take(object).map(Arc::new));
    }

    /// The labels by which the controller's Deployment picks its pods.
    fn pod_selector(&self) -> Json {
        self.deployment().map(|json| json.at(&["spec", "selector"]).clone()).unwrap_or_default()
    }

    fn refuse(&mut self, attribute: &str, why: &str) {
        let detail = format!("`{attribute}` cannot be used with {}: {why}", self.operator);
        self.problems.push(Diagnostic::error("Unsupported setting", detail).at(Path::root(attribute)));
    }

    fn edit_deployment(&mut self, change: impl FnMut(&mut Json)) {
        let name = &self.operator.deployment;
        self.edit(|object| is_named(object, DEPLOYMENT, name), change);
    }

    fn edit(&mut self, picks: impl Fn(&Object) -> bool, mut change: impl FnMut(&mut Json)) {
        for object in self.objects.iter_mut().filter(|object| picks(object)) {
            let mut json = object.manifest().clone();
            change(&mut json);
            if json == *object.manifest() {
                continue;
            }
            match object.with_manifest(json) {
                Ok(changed) => *object = Arc::new(changed),
                Err(cause) => {
                    self.problems.push(Diagnostic::error("Invalid object", format!("{}: {cause}.", object.id())))
                }
            }
        }
    }
}

fn is_named(object: &Object, kind: &str, name: &str) -> bool {
    object.id().kind == kind && object.id().name == name
}
