//! The steps that turn a release into one kind of cluster's install, in their order.

use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::{CONFIG_MAP, DEPLOYMENT, Install, Patch, Settings};
use crate::cluster::Object;
use crate::kueue::config::Config;
use crate::marks::{CONFIG_HASH, VERSION_OVERRIDE};
use crate::release::{Operator, Release};
use crate::syntax::digest;

/// What one kind of cluster asks of a release.
pub struct Customisation<'a, 'b> {
    /// The release's, in the namespace that this cluster has it in.
    pub operator: &'a Operator,
    pub config: &'a Config,
    pub settings: &'b Settings,
    pub patches: Vec<&'a Patch>,
    pub triggers: Option<&'a Json>,
    /// Whether the release is another than the fleet's.
    pub overrides_version: bool,
    /// Objects of the provider's own.
    pub additions: Vec<Arc<Object>>,
}

impl<'a> Install<'a> {
    pub fn customise(release: &Release, wishes: Customisation<'a, '_>) -> Self {
        let Customisation { operator, config, settings, patches, triggers, overrides_version, additions } = wishes;
        let mut install = Self::new(release, operator);
        install.move_from(&release.operator.namespace);
        install.objects.extend(additions);
        if let Some(file) = &operator.config_file {
            install.merge(CONFIG_MAP, &file.config_map, &json!({"data": {&*file.key: config.to_yaml()}}));
        }
        install.apply_settings(settings);
        if settings.high_availability {
            install.spread();
        }
        if let Some(certificates) = &settings.cert_manager {
            install.use_cert_manager(certificates);
        }
        if let Some(monitoring) = &settings.monitoring {
            install.monitor(monitoring, settings.cert_manager.is_some());
        }
        if operator.is_kueue() {
            install.follow(config);
        }
        for patch in patches {
            let before = install.find(&patch.kind, &patch.name).filter(|_| operator.is_kueue()).cloned();
            install.apply_patch(patch);
            before.iter().for_each(|before| install.warn_of_override(patch, before, config));
        }
        // After the patches, since one that sets the arguments replaces them all.
        install.set_log_level(settings);
        install.settle_quantities();
        install.check_tolerations();
        install.check_image(release.version);
        // After the patches, so that one for an APIService does not turn into an error when the gate goes off.
        if operator.is_kueue() && !config.gate("VisibilityOnDemand") {
            install.objects.retain(|object| object.id().kind != "APIService");
        }
        let meaning = if operator.config_file.is_some() { config.meaning() } else { install.config_map_hashes() };
        let hash = digest::of_json(&(meaning, triggers.filter(|triggers| **triggers != json!({}))), 12);
        let annotation = json!({"spec": {"template": {"metadata": {"annotations": {CONFIG_HASH: hash}}}}});
        install.merge(DEPLOYMENT, &operator.deployment, &annotation);
        if overrides_version {
            let annotation = json!({"metadata": {"annotations": {VERSION_OVERRIDE: release.version.to_string()}}});
            install.merge(DEPLOYMENT, &operator.deployment, &annotation);
        }
        install
    }

    /// It is not known which ConfigMap such a controller reads, so a change to any restarts it.
    fn config_map_hashes(&self) -> Json {
        self.objects.iter().filter(|object| object.id().is("", CONFIG_MAP)).map(|object| object.hash()).collect()
    }
}
