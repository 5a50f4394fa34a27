//! Gives an install's objects the values that its import left on the cluster.

use async_trait::async_trait;
use serde_json::{Value as Json, json};

use super::seen::Seen;
use crate::cluster::{Cluster, Error, Object, View};
use crate::fleet::{Clusters, DeferredObject};
use crate::operator::running::{self, configuration_in};
use crate::release::{CONTAINERS, Operator, Version};
use crate::resources::kept;
use crate::syntax::json::{Lookup, items_mut, set};
use crate::syntax::{withheld, yaml};

#[derive(Debug)]
pub struct FromInstall {
    pub fleet: String,
    pub operator: Operator,
}

#[async_trait]
impl DeferredObject for FromInstall {
    async fn resolve(&self, ours: &Object, on: &Cluster, _: &Clusters, view: View) -> Result<Option<Object>, Error> {
        let (operator, mut body) = (&self.operator, ours.manifest().clone());
        let mut live = match kept::live(ours, on, &self.fleet, view).await? {
            Some(live) => live,
            None => self.predecessor(ours, on).await?.unwrap_or_default(),
        };
        // A chart may give the controller's container another name, and then has it first.
        if live.items(CONTAINERS).all(|one| one["name"] != *operator.container) {
            items_mut(&mut live, CONTAINERS).take(1).for_each(|first| set(first, &["name"], &*operator.container));
        }
        let mut missing = withheld::restore(&mut body, &live);
        if let Some((file, mut config)) = operator.config_file.as_ref().zip(configuration_in(operator, &body)) {
            missing.extend(withheld::restore(&mut config, &configuration_in(operator, &live).unwrap_or_default()));
            set(&mut body, &["data", &file.key], yaml::to_string(&config));
        }
        kept::restored(ours, body, &missing).map(Some)
    }
}

impl FromInstall {
    /// The object that ours replaces, which has a chart's name for it or is in the namespace that the install leaves.
    async fn predecessor(&self, ours: &Object, on: &Cluster) -> Result<Option<Json>, Error> {
        let Some(running) = running::find(on, &self.operator).await?.pop() else { return Ok(None) };
        let seen = Seen::read(on, &running, Version::UNSTATED).await?;
        Ok(match ours.id().kind.as_str() {
            "Deployment" => Some(seen.deployment),
            "ServiceAccount" => seen.account().cloned(),
            "ConfigMap" => {
                let both = self.operator.config_file.as_ref().zip(seen.configuration);
                both.map(|(file, config)| json!({"data": {&*file.key: yaml::to_string(&config)}}))
            }
            "ServiceMonitor" | "PodMonitoring" => seen.monitor(&self.operator).cloned(),
            _ => seen.counterpart(ours.manifest()).cloned(),
        })
    }
}
