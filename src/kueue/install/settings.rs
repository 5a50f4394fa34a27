//! The usual controller settings.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::Install;
use super::certificates::CertManager;
use super::monitoring::Monitoring;
use super::pod::{ACCOUNT, CONTAINERS, is_controller};
use crate::release::OPERATORS;
use crate::syntax::json::{Lookup, items_mut, set};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    image_repository: Option<String>,
    image_pull_secrets: Vec<String>,
    replicas: Option<i64>,
    resources: BTreeMap<String, BTreeMap<String, String>>,
    node_selector: BTreeMap<String, String>,
    /// As the API's JSON.
    #[serde(skip)]
    pub tolerations: Vec<Json>,
    service_account_annotations: BTreeMap<String, String>,
    priority_class_name: Option<String>,
    log_level: Option<u8>,
    pub(super) high_availability: bool,
    pub(super) monitoring: Option<Monitoring>,
    pub(super) cert_manager: Option<CertManager>,
}

impl Install<'_> {
    pub(super) fn apply_settings(&mut self, settings: &Settings) {
        let (operator, name) = (self.operator, &self.operator.deployment);
        let secrets: Vec<_> = settings.image_pull_secrets.iter().map(|name| json!({"name": name})).collect();
        let pod = [
            ("imagePullSecrets", json!(secrets)),
            ("nodeSelector", json!(settings.node_selector)),
            ("tolerations", json!(settings.tolerations)),
            ("priorityClassName", json!(settings.priority_class_name)),
        ];
        let pod: Json =
            pod.into_iter().filter(|(_, value)| ![json!([]), json!({}), Json::Null].contains(value)).collect();
        self.edit_deployment(|deployment| {
            json_patch::merge(deployment, &json!({"spec": {"template": {"spec": pod}}}));
            if let Some(replicas) = settings.replicas {
                json_patch::merge(deployment, &json!({"spec": {"replicas": replicas}}));
            }
            items_mut(deployment, CONTAINERS)
                .filter(|container| is_controller(operator, container))
                .for_each(|container| settings.apply_to(container));
        });
        if !settings.service_account_annotations.is_empty() {
            let account = self.deployment().map(|json| json.text(ACCOUNT).to_owned());
            self.merge(
                "ServiceAccount",
                account.as_deref().filter(|account| !account.is_empty()).unwrap_or(name),
                &json!({"metadata": {"annotations": settings.service_account_annotations}}),
            );
        }
    }

    pub(super) fn set_log_level(&mut self, settings: &Settings) {
        let (operator, Some(level)) = (self.operator, settings.log_level) else { return };
        let flag = operator.log_flag;
        // Zap takes a number only above 0.
        let argument =
            if level == 0 && flag.contains("zap") { format!("{flag}=info") } else { format!("{flag}={level}") };
        let set_flag = |container: &mut Json| {
            let mut is_value = false;
            let is_other = |word: &&Json| {
                let word = word.text(&[]);
                !std::mem::replace(&mut is_value, word == flag) && word.split('=').next() != Some(flag)
            };
            let arguments: Json =
                container.items(&["args"]).filter(is_other).cloned().chain([json!(argument)]).collect();
            set(container, &["args"], arguments);
        };
        let mut deployments = self.deployment().into_iter();
        let has_flag =
            deployments.any(|json| json.items(CONTAINERS).any(|one| one.at(&["args"]).to_string().contains(flag)));
        if !has_flag && OPERATORS.iter().all(|known| known.name != operator.name) {
            return self
                .refuse("log_level", &format!("its controller has no `{flag}`. Set its own flag in `patches`."));
        }
        self.edit_deployment(|json| {
            items_mut(json, CONTAINERS).filter(|container| is_controller(operator, container)).for_each(set_flag)
        });
    }
}

impl Settings {
    /// The settings that give a ServiceMonitor the form of release 0.2.0. `None` without `monitoring`.
    pub fn with_token_file(mut self) -> Option<Self> {
        self.monitoring.as_mut()?.has_token_file = true;
        Some(self)
    }

    fn apply_to(&self, container: &mut Json) {
        for (key, amounts) in self.resources.iter().filter(|(_, amounts)| !amounts.is_empty()) {
            json_patch::merge(container, &json!({"resources": {key: amounts}}));
        }
        if let Some(repository) = &self.image_repository {
            let image = container.get("image").and_then(Json::as_str).unwrap_or_default();
            let name = image.rsplit('/').next().unwrap_or(image);
            let tag = name.find([':', '@']).and_then(|start| name.get(start..)).unwrap_or_default();
            let image = format!("{repository}{tag}");
            json_patch::merge(container, &json!({"image": image}));
        }
    }
}
