//! Finds the controllers that a cluster runs, whoever installed them and under whatever names.

use std::sync::Arc;

use serde_json::Value as Json;

use super::restart::{ON_PODS, untouched_revision};
use super::rollback::record;
use crate::cluster::{Cluster, Detail, Error, Kind, Listing, Live, Query, View};
use crate::diagnostic::Path;
use crate::kueue::config::{Config, GateFlag, Target};
use crate::marks;
use crate::reconcile::Owner;
use crate::release::{CONTAINERS, Image, Operator};
use crate::syntax::json::{Lookup, remove};
use crate::syntax::yaml::{self, Limits};

pub struct Running<'a> {
    pub operator: &'a Operator,
    pub deployment: Arc<Live>,
    pub image: Image,
}

/// The Deployments that run any of these operators. The rest are dropped page by page.
pub async fn deployments(cluster: &Cluster, operators: &[&Operator]) -> Result<Listing, Error> {
    let is_controller = |live: &Live| operators.iter().any(|operator| operator.image_in(live).is_some());
    let mut found = Vec::new();
    let keep = |live: Live| found.extend(is_controller(&live).then(|| Arc::new(live)));
    cluster.scan_live(&Query::new(Kind::deployment(), Detail::Full), keep).await?;
    Ok(found.into())
}

pub async fn find<'a>(cluster: &Cluster, operator: &'a Operator) -> Result<Vec<Running<'a>>, Error> {
    Ok(among(&deployments(cluster, &[operator]).await?, operator))
}

/// One controller of an operator. It takes a single request if the controller has the release's own names.
pub async fn first<'a>(cluster: &Cluster, operator: &'a Operator) -> Result<Option<Running<'a>>, Error> {
    Ok(match cluster.get(&Kind::deployment(), Some(&operator.namespace), &operator.deployment).await? {
        Some(live) => among(&[Arc::new(live)], operator).pop(),
        None => find(cluster, operator).await?.pop(),
    })
}

/// Where an operator runs. If the fleet installed it, a plan's own list of Deployments tells at no cost.
pub async fn namespace(cluster: &Cluster, operator: &Operator, fleet: &str) -> Result<Option<String>, Error> {
    let query = Query::new(Kind::deployment(), Detail::Full).labelled(Owner::fleet_selector(fleet));
    let ours = among(&cluster.list(&query, View::Shared).await?, operator);
    // A move that was cut short leaves the old controller stopped.
    let running = match ours.into_iter().max_by_key(|one| one.deployment.json()["spec"]["replicas"] != 0) {
        Some(ours) => Some(ours),
        None => first(cluster, operator).await?,
    };
    Ok(running.and_then(|running| running.deployment.id.namespace.clone()))
}

/// Whether an apply has changed this controller, and has neither kept the change nor put it back. It reads no Secret's
/// data, and makes no request for a controller that the provider did not install.
pub async fn is_unproven(cluster: &Cluster, deployment: &Live) -> Result<bool, Error> {
    if deployment.label(marks::FLEET).is_none() {
        return Ok(false);
    }
    let secrets = Query::new(Kind::secret(), Detail::Metadata).in_namespace(deployment.id.namespace.as_deref());
    Ok(!cluster.list(&secrets.named(&record::name(&deployment.id.name)), View::Fresh).await?.is_empty())
}

pub fn among<'a>(deployments: &[Arc<Live>], operator: &'a Operator) -> Vec<Running<'a>> {
    let running =
        |live: &Arc<Live>| Some(Running { operator, image: operator.image_in(live)?, deployment: live.clone() });
    deployments.iter().filter_map(running).collect()
}

/// The configuration file in a controller's ConfigMap.
pub fn configuration_in(operator: &Operator, config_map: &Json) -> Option<Json> {
    let text = config_map.at(&["data", &operator.config_file.as_ref()?.key]).as_str()?;
    Some(yaml::parse_one(text, Limits::USER).ok()?.value)
}

/// A configuration file, with the gates that the Deployment's `--feature-gates` flag sets.
pub fn with_gate_flag(deployment: &Json, mut file: Json) -> Json {
    let containers = deployment.items(CONTAINERS);
    let arguments = containers.flat_map(|container| container.texts(&["command"]).chain(container.texts(&["args"])));
    if let Some(flag) = GateFlag::find(&Path::default(), &arguments.collect::<Vec<_>>()) {
        json_patch::merge(&mut file, &flag.as_config);
    }
    file
}

/// A configuration file with one spelling for each value, and none of the names that follow from a Helm release's.
pub fn meaning(operator: &Operator, mut file: Json) -> Json {
    for name in ["webhookServiceName", "webhookSecretName"] {
        remove(&mut file, &["internalCertManagement", name]);
    }
    Config::loaded(Target { operator: operator.clone(), version: operator.oldest }, file).meaning()
}

impl Running<'_> {
    /// The names of its ConfigMaps.
    fn mounted(&self) -> Vec<String> {
        let deployment = self.deployment.json();
        let volumes = deployment.items(&["spec", "template", "spec", "volumes"]);
        volumes.filter_map(|volume| Some(volume.at(&["configMap", "name"]).as_str()?.to_owned())).collect()
    }

    /// As [`Running::configuration`] with no request. Nothing unless this is the first ConfigMap that the pods mount.
    pub fn configuration_from(&self, config_map: &Live) -> Option<Json> {
        let is_first = self.mounted().first() == Some(&config_map.id.name)
            && config_map.id.namespace == self.deployment.id.namespace;
        if is_first { configuration_in(self.operator, &config_map.json()) } else { None }
    }

    /// The ConfigMap that the controller mounts, and the configuration file in it.
    pub async fn configuration(&self, cluster: &Cluster) -> Result<Option<(Live, Json)>, Error> {
        for name in self.mounted() {
            let config_map = cluster.get(&Kind::config_map(), self.deployment.id.namespace.as_deref(), &name).await?;
            if let Some(live) = config_map
                && let Some(configuration) = configuration_in(self.operator, &live.json())
            {
                return Ok(Some((live, configuration)));
            }
        }
        Ok(None)
    }

    /// False if the pods may run another configuration than the ConfigMap's. Only the provider's own installs bear the
    /// revision that tells.
    pub fn may_have_loaded(&self, config_map: &Live) -> bool {
        let deployment = self.deployment.json();
        deployment
            .at(&ON_PODS)
            .as_str()
            .is_none_or(|revision| untouched_revision(self.operator, config_map) == Some(revision))
    }
}
