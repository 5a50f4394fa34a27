//! A release's objects, changed to suit one kind of cluster. What is not changed stays shared with the release.

mod patch;
mod settings;
mod webhooks;

use std::sync::Arc;

use serde_json::{Value as Json, json};

pub use patch::Patch;
pub use settings::Settings;

use super::config::{Config, Wiring};
use crate::cluster::Object;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::release::{Product, Release, Version};
use crate::syntax::digest;
use crate::syntax::yaml::{self, Limits};

/// On the controller's pod template. It moves with the Configuration's meaning and `triggers`, and restarts the pods.
pub const CONFIG_HASH: &str = "kueue.terraform.local/config-hash";

const DEPLOYMENT: &str = "Deployment";
const CONFIG_MAP: &str = "ConfigMap";

/// The Configuration that a release comes with.
pub fn shipped_config(release: &Release) -> Result<Json, Diagnostic> {
    let product = release.product;
    let broken = |lack: String| {
        let detail = format!("The manifest of {product} {} has no {lack}. Check `release_mirror`.", release.version);
        Diagnostic::error("Unusable release", detail)
    };
    let install = Install::new(release);
    install
        .find(DEPLOYMENT, &product.deployment())
        .ok_or_else(|| broken(format!("Deployment {}", product.deployment())))?;
    let text = install.find(CONFIG_MAP, &product.config_map()).and_then(config_text);
    let config = text.and_then(|text| yaml::parse_one(text, Limits::RELEASE).ok()).map(|document| document.value);
    config.filter(Json::is_object).ok_or_else(|| broken(format!("Configuration in ConfigMap {}", product.config_map())))
}

fn config_text(config_map: &Json) -> Option<&str> {
    config_map.get("data")?.get(Product::CONFIG_KEY)?.as_str()
}

/// What one kind of cluster asks of a release.
pub struct Customisation<'a> {
    pub config: &'a Config,
    pub settings: &'a Settings,
    pub patches: Vec<&'a Patch>,
    pub triggers: Option<&'a Json>,
    /// Objects of the provider's own.
    pub additions: Vec<Arc<Object>>,
}

pub struct Install {
    product: Product,
    pub objects: Vec<Arc<Object>>,
    pub problems: Diagnostics,
}

impl Install {
    pub fn customise(release: &Release, wishes: Customisation<'_>) -> Self {
        let Customisation { config, settings, patches, triggers, additions } = wishes;
        let mut install = Self::new(release);
        let (product, deployment) = (install.product, install.product.deployment());
        install.objects.extend(additions);
        let text = config.to_yaml();
        install.merge(CONFIG_MAP, &product.config_map(), &json!({"data": {Product::CONFIG_KEY: text}}));
        install.apply_settings(settings);
        if product == Product::Kueue {
            install.follow(config);
        }
        patches.into_iter().for_each(|patch| install.apply_patch(patch));
        install.settle_quantities();
        install.check_tolerations();
        install.check_image(release.version);
        // After the patches, so that one for an APIService does not turn into an error when the gate goes off.
        if product == Product::Kueue && !config.gate("VisibilityOnDemand") {
            install.objects.retain(|object| object.id().kind != "APIService");
        }
        let hash = digest::of_json(&(config.meaning(), triggers.filter(|triggers| **triggers != json!({}))), 12);
        let annotation = json!({"spec": {"template": {"metadata": {"annotations": {CONFIG_HASH: hash}}}}});
        install.merge(DEPLOYMENT, &deployment, &annotation);
        install
    }

    pub fn wiring(&self) -> Option<Wiring> {
        let deployment = self.find(DEPLOYMENT, &self.product.deployment())?;
        Some(Wiring::of(self.product, deployment, |name| self.find("Service", name)))
    }

    /// The checks are for `version`, and so is every cluster's claim to run it.
    fn check_image(&mut self, version: Version) {
        let (product, deployment) = (self.product, self.find(DEPLOYMENT, &self.product.deployment()));
        let controller = deployment.and_then(|json| items(json, CONTAINERS).find(|container| is_controller(container)));
        let image = controller.and_then(|container| container["image"].as_str()).unwrap_or_default();
        let tag = image.split('@').next().and_then(|name| name.rsplit_once(':')?.1.parse::<Version>().ok());
        let detail = format!(
            "`version` is {version}, but the controller's image is {image}. Take the image out of `patches`, or check \
             that the release mirror holds the right file for {product} {version}."
        );
        if tag.is_some_and(|tag| tag != version) {
            self.problems.push(Diagnostic::warning("The image is of another version", detail));
        }
    }

    fn new(release: &Release) -> Self {
        Self { product: release.product, objects: release.objects.clone(), problems: Diagnostics::default() }
    }

    fn find(&self, kind: &str, name: &str) -> Option<&Json> {
        self.objects.iter().find(|object| is_named(object, kind, name)).map(|object| object.outline())
    }

    fn merge(&mut self, kind: &str, name: &str, changes: &Json) {
        self.edit(|object| is_named(object, kind, name), |json| json_patch::merge(json, changes));
    }

    fn edit(&mut self, picks: impl Fn(&Object) -> bool, mut change: impl FnMut(&mut Json)) {
        for object in self.objects.iter_mut().filter(|object| picks(object)) {
            let mut json = object.to_json();
            change(&mut json);
            if json == *object.outline() {
                continue;
            }
            match Object::new(json) {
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

/// The items of the list at a JSON pointer.
fn items<'a>(json: &'a Json, pointer: &str) -> impl Iterator<Item = &'a Json> + use<'a> {
    json.pointer(pointer).and_then(Json::as_array).into_iter().flatten()
}

fn items_mut<'a>(json: &'a mut Json, pointer: &str) -> impl Iterator<Item = &'a mut Json> + use<'a> {
    json.pointer_mut(pointer).and_then(Json::as_array_mut).into_iter().flatten()
}

const CONTAINERS: &str = "/spec/template/spec/containers";
const INIT_CONTAINERS: &str = "/spec/template/spec/initContainers";

fn is_controller(container: &Json) -> bool {
    container["name"] == Product::CONTAINER
}
