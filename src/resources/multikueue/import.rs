//! Reads the groups and connections that a manager already has.

use std::collections::BTreeMap;

use serde_json::{Map, Value as Json, json};

use super::namespaces::Namespaces;
use super::servers::Server;
use super::spec::DEFAULT_GROUP;
use crate::cluster::{Cluster, Error, View};
use crate::diagnostic::Diagnostic;
use crate::kueue::lifecycle::{self, MULTIKUEUE_CONTROLLER};
use crate::marks::WORKER_ANNOTATION;
use crate::resources::Context;
use crate::resources::imported::{Imported, Imports};
use crate::syntax::json::{Lookup, drop_nulls};

/// A MultiKueueCluster that leads to one of the fleet's workers.
struct Link<'a> {
    object: Json,
    worker: &'a str,
    /// The worker's address in its kubeconfig, if that is not the provider's.
    host: Option<String>,
}

/// What a manager has of MultiKueue.
struct Wiring<'a> {
    checks: Vec<Json>,
    configs: Vec<Json>,
    /// By name.
    links: BTreeMap<String, Link<'a>>,
    /// The names of the other MultiKueueClusters.
    strangers: Vec<String>,
}

fn name(object: &Json) -> &str {
    object.text(&["metadata", "name"])
}

fn refusal(detail: String) -> Diagnostic {
    Diagnostic::error("No MultiKueue to import", detail)
}

fn manager(context: &Context) -> Option<&Cluster> {
    context.fleet.manager().and_then(|manager| context.cluster(&manager.name))
}

/// A MultiKueueCluster that leads to no worker is left out, for the configuration to say whose it is.
pub async fn read(context: &Context) -> Result<Json, Diagnostic> {
    let manager = manager(context).ok_or_else(|| refusal("`clusters` has no manager, or it is paused.".to_owned()))?;
    let wiring = Wiring::read(manager, context).await?;
    if wiring.checks.is_empty() {
        let name = manager.name();
        return Err(refusal(format!(
            "The manager {name:?} has no MultiKueue AdmissionCheck. Create the resource instead."
        )));
    }
    if let Some(name) = wiring.in_a_file() {
        return Err(refusal(format!(
            "MultiKueueCluster {name} reads its kubeconfig from a file, which `connections` cannot express. Set `adopt = \
             true` to replace it with a token, or keep these objects in `kueue_manifests`."
        )));
    }
    Ok(wiring.describe(context))
}

/// The resource, if it can keep every connection as it is.
pub async fn read_all(context: &Context) -> Result<Imports, Diagnostic> {
    let Some(manager) = manager(context) else { return Ok(Imports::default()) };
    let wiring = Wiring::read(manager, context).await?;
    let is_listed =
        |name: &&String| wiring.configs.iter().any(|one| one.items(&["spec", "clusters"]).any(|it| it == *name));
    let stranger = wiring.strangers.iter().find(is_listed).map(|name| (name.as_str(), "leads to none of the workers"));
    let broken = wiring.links.iter().find(|(_, link)| !link.object.holds("Active"));
    let obstacle = stranger
        .or(wiring.in_a_file().map(|name| (name, "reads its kubeconfig from a file")))
        .or(broken.map(|(name, _)| (name.as_str(), "is not connected")));
    let mut imports = Imports::default();
    match obstacle {
        _ if wiring.checks.is_empty() => {}
        Some((name, why)) => {
            imports.remarks.push(format!("MultiKueueCluster {name} {why}, so `kueue_multikueue` is not used."));
        }
        None => imports
            .resources
            .push(Imported { id: context.fleet.name().to_owned(), attributes: wiring.describe(context) }),
    }
    Ok(imports)
}

impl<'a> Wiring<'a> {
    async fn read(manager: &Cluster, context: &'a Context) -> Result<Self, Diagnostic> {
        let unreadable = |error: Error| refusal(format!("The manager {:?} cannot be read: {error:#}", manager.name()));
        let list = |kind| async move {
            let listing = manager.list_any_version(&lifecycle::query(kind), View::Shared).await;
            Ok::<Vec<Json>, Error>(listing?.iter().map(|live| live.json()).collect())
        };
        let (mut checks, configs, connections) =
            futures::try_join!(list("AdmissionCheck"), list("MultiKueueConfig"), list("MultiKueueCluster"))
                .map_err(unreadable)?;
        checks.retain(|check| check.text(&["spec", "controllerName"]) == MULTIKUEUE_CONTROLLER);
        let mut wiring = Self { checks, configs, links: BTreeMap::new(), strangers: Vec::new() };
        let namespaces = Namespaces::find(context).await;
        for object in connections {
            // Without the right to read Secrets, the names still tell.
            let server = match Server::of(&object, manager, namespaces.of(manager.name())).await {
                Err(error) if error.is_forbidden() => None,
                server => server.map_err(unreadable)?,
            };
            let named = |name: &str| context.fleet.workers().find(|one| one.name == name).map(|one| one.name.as_str());
            let worker = named(object.text(&["metadata", "annotations", WORKER_ANNOTATION]))
                .or_else(|| server.as_ref()?.worker(context))
                .or_else(|| named(name(&object)));
            match worker.filter(|worker| wiring.links.values().all(|link| link.worker != *worker)) {
                Some(worker) => {
                    let is_other =
                        |server: &Server| context.cluster(worker).is_some_and(|one| !server.has_address_of(one));
                    let host = server.filter(is_other).map(|server| server.url);
                    wiring.links.insert(name(&object).to_owned(), Link { object, worker, host });
                }
                None => wiring.strangers.push(name(&object).to_owned()),
            }
        }
        Ok(wiring)
    }

    fn in_a_file(&self) -> Option<&str> {
        let is_file =
            |link: &&Link| link.object.text(&["spec", "clusterSource", "kubeConfig", "locationType"]) == "Path";
        self.links.values().find(is_file).map(|link| name(&link.object))
    }

    /// The attributes, less those that have their default.
    fn describe(&self, context: &Context) -> Json {
        let all: Vec<_> = context.fleet.workers().map(|worker| worker.name.as_str()).collect();
        let group = |check: &Json| {
            let config = self.configs.iter().find(|one| name(one) == check.text(&["spec", "parameters", "name"]))?;
            let links = config.items(&["spec", "clusters"]).filter_map(|one| self.links.get(one.as_str()?));
            let group = json!({
                "config_name": Some(name(config)).filter(|own| *own != name(check)),
                "workers": Some(links.map(|link| link.worker).collect::<Vec<_>>()).filter(|workers| *workers != all),
                "quota_management": config.at(&["spec", "quotaManagement"]),
            });
            Some((name(check).to_owned(), group))
        };
        let mut groups: Json = self.checks.iter().filter_map(group).collect();
        let mut connections: Map<_, _> =
            self.links.values().map(|link| (link.worker.to_owned(), link.describe())).collect();
        connections.retain(|_, settings| *settings != json!({}));
        drop_nulls(&mut groups);
        let mut attributes = json!({
            "groups": Some(groups).filter(|groups| *groups != json!({DEFAULT_GROUP: {}})),
            "connections": Some(connections).filter(|connections| !connections.is_empty()),
        });
        drop_nulls(&mut attributes);
        attributes
    }
}

impl Link<'_> {
    fn describe(&self) -> Json {
        let (own, source) = (name(&self.object), self.object.at(&["spec", "clusterSource"]));
        let secret = source.at(&["kubeConfig", "location"]).as_str();
        let is_ours = !self.object.at(&["metadata", "annotations", WORKER_ANNOTATION]).is_null()
            && secret == Some(&format!("multikueue-{own}"));
        let mut settings = json!({
            "name": Some(own).filter(|own| *own != self.worker),
            "cluster_profile": source.at(&["clusterProfileRef", "name"]),
            "secret_name": secret.filter(|_| !is_ours),
            "host": self.host.as_ref().filter(|_| is_ours),
        });
        drop_nulls(&mut settings);
        settings
    }
}
