//! `kueue_multikueue`: connects the manager to its workers.

mod authority;
mod import;
mod kubeconfig;
mod namespaces;
mod objects;
mod role;
mod servers;
mod spec;

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value as Json, json};

use self::namespaces::Namespaces;
use self::spec::{Route, Spec, invalid};
use super::context::FIRST_V1BETA2;
use super::imported::Imports;
use super::{Computed, Context, Rendering, Resource, Review};
use crate::diagnostic::{Diagnostic, Diagnostics, Path};
use crate::fleet::{Desired, Strategy};
use crate::kueue::lifecycle::QUOTA_AUTOMATION;
use crate::multikueue::ConnectionsStrategy;
use crate::release::Version;
use crate::schema::{Attribute, Input, Schema, Shape};
use crate::syntax::names;

const MOST_WORKERS: usize = 20;
/// The limit before Kueue 0.16.
const MOST_WORKERS_FORMERLY: usize = 10;

pub struct MultiKueue;

fn too_large(route: &Route, limit: usize) -> Option<Diagnostic> {
    let problem = format!(
        "the group has {} workers, and this Kueue allows {limit} in one MultiKueueConfig. Split it with `groups`.",
        route.workers.len()
    );
    (route.workers.len() > limit).then(|| invalid(Path::root("groups").key(&route.check), problem))
}

#[async_trait]
impl Resource for MultiKueue {
    fn schema(&self) -> Schema {
        let name = |key, description| Attribute::optional(key, Shape::Formatted(names::dns_subdomain), description);
        let group = Shape::Object(vec![
            Attribute::optional(
                "workers",
                Shape::list(Shape::String),
                "At most 20, by their names in `clusters`, in the order that the incremental dispatcher tries them. \
                 Default: all.",
            ),
            Attribute::optional(
                "config_name",
                Shape::Formatted(names::dns_label),
                "The MultiKueueConfig's name. Default: the group's.",
            ),
            Attribute::optional(
                "quota_management",
                Shape::OneOf(&["Manual", "Automated"]),
                "Who sets the manager's quota to the sum of the workers'. By default the provider does. With \
                 `Automated`, Kueue does, over the connected workers, in each queue that has a single flavor. Its \
                 figures are then not drift. That needs Kueue 0.18 and the gate `MultiKueueManagerQuotaAutomation` on \
                 the manager.",
            ),
        ]);
        let connection = Shape::Object(vec![
            name("name", "The MultiKueueCluster's name. Default: the worker's."),
            Attribute::optional(
                "host",
                Shape::Formatted(kubeconfig::check_host),
                "The worker's URL as the manager reaches it. Default: the provider's.",
            ),
            Attribute::optional(
                "cluster_ca_certificate",
                Shape::Formatted(kubeconfig::check_authority),
                "The CA for `host`, as PEM text. Default: the provider's, and the worker's own unless `host` may need \
                 a public CA.",
            ),
            name("cluster_profile", "Connect through this ClusterProfile in Kueue's namespace, in place of a token."),
            name(
                "secret_name",
                "Connect through this kubeconfig Secret in Kueue's namespace, which you create and maintain.",
            ),
            Attribute::optional(
                "user",
                Shape::String,
                "With `cluster_profile` or `secret_name`, the user as whom the manager connects. The provider binds \
                 that user to the manager's role on the worker.",
            ),
        ]);
        Schema {
            name: "kueue_multikueue",
            description: "Connects the MultiKueue manager to its workers. By default each worker gets a ServiceAccount \
                          and a token, bound to the least-privilege role that `kueue_config` keeps there, and the manager \
                          gets a kubeconfig Secret. Both go in the namespace where Kueue runs. No token reaches the state. Declare one per fleet.",
            attributes: vec![
                Attribute::optional(
                    "groups",
                    Shape::map(group),
                    "Named sets of workers to which a queue can send its jobs. Each becomes an AdmissionCheck of that \
                     name and a MultiKueueConfig. Default: one group, `multikueue`, of all workers. A worker cannot \
                     leave a group while jobs from the manager run on it.",
                ),
                Attribute::optional("connections", Shape::map(connection), "By worker, how the manager connects."),
                Attribute::optional(
                    "rotation",
                    Shape::String,
                    "Any text, such as a date. Changing it issues new tokens, and revokes the old ones once the new \
                     ones work. Going back to an earlier value does not make a revoked token valid again.",
                ),
                Attribute::computed(
                    "checks",
                    Shape::map(Shape::String),
                    "The name of each group's AdmissionCheck, by group. Give one to a ClusterQueue's `multikueue` \
                     attribute.",
                ),
            ],
        }
    }

    fn validate(&self, input: &Input) -> Diagnostics {
        let mut found = Diagnostics::default();
        let Some(spec) = found.take(input.parse::<Spec>()) else { return found };
        let mut configs = BTreeSet::new();
        for (name, group) in spec.groups().iter().filter(|(name, _)| input.knows(&["groups", name, "config_name"])) {
            // An AdmissionCheck names its config in a field that allows only a DNS label.
            let format = if group.config_name.is_some() { names::dns_subdomain } else { names::dns_label };
            let repeated = !configs.insert(group.config_name.clone().unwrap_or_else(|| name.clone()));
            let problem =
                format(name).err().or(repeated.then(|| "another group has the same `config_name`.".to_owned()));
            found.extend(problem.map(|problem| invalid(Path::root("groups").key(name), problem)));
        }
        for (name, connection) in spec.connections.iter().filter(|(name, _)| input.knows(&["connections", name])) {
            found.extend(connection.problem().map(|problem| invalid(Path::root("connections").key(name), problem)));
        }
        if spec.groups().is_empty() && input.knows(&["groups"]) {
            found.push(invalid(Path::root("groups"), "it is empty. Leave it out for one group of all workers."));
        }
        found
    }

    fn computed(&self, input: &Input) -> Computed {
        let knows_names =
            input.unknown.iter().all(|path| path.steps().len() > 2 || !path.to_string().starts_with("groups"));
        let spec = input.parse::<Spec>().ok().filter(|_| knows_names);
        let checks = |spec: Spec| spec.groups().into_keys().map(|name| (name.clone(), json!(name))).collect();
        spec.map(|spec| ("checks", Json::Object(checks(spec)))).into_iter().collect()
    }

    async fn render(&self, input: &Input, context: &Context) -> Result<Rendering, Diagnostics> {
        let (spec, fleet): (Spec, _) = (input.parse()?, &context.fleet);
        let mut rendering = Rendering::default();
        let manager = fleet.manager().ok_or_else(|| {
            Diagnostic::error(
                "The fleet has no manager",
                "Set `role = \"manager\"` on one entry of the provider's `clusters`.",
            )
        })?;
        if !input.is_known() {
            return Ok(rendering);
        }
        let routes = spec.routes(fleet, &mut rendering.diagnostics);
        rendering.diagnostics.extend(routes.iter().filter_map(|route| too_large(route, MOST_WORKERS)));
        for name in spec.connections.keys() {
            rendering.diagnostics.take(fleet.require_worker(name, Path::root("connections").key(name)));
        }
        let place = |namespaces: &Namespaces, found: &mut Diagnostics| {
            objects::render(&spec, &routes, (fleet.name(), &manager.name), namespaces, found)
        };
        // A hash must follow from the configuration alone, so it is that of the usual namespace.
        let usual = place(&Namespaces::default(), &mut rendering.diagnostics)?;
        let namespaces = Namespaces::find(context).await;
        let mut placed =
            if namespaces.are_usual() { Default::default() } else { place(&namespaces, &mut Diagnostics::default())? };
        for (name, usual) in usual {
            let desired = match placed.remove(&name) {
                Some(placed) => Desired { hashed_as: Some(usual.objects), unplaced: namespaces.error(&name), ..placed },
                None => usual,
            };
            rendering.clusters.insert(name, Arc::new(desired));
        }
        Ok(rendering)
    }

    fn strategy(&self, _input: &Input) -> Box<dyn Strategy> {
        Box::new(ConnectionsStrategy::default())
    }

    fn unknown_kinds(&self, input: &Input) -> Vec<&'static str> {
        if input.is_known() { Vec::new() } else { vec!["AdmissionCheck", "MultiKueueCluster", "MultiKueueConfig"] }
    }

    async fn review(&self, review: &Review<'_>, context: &Context) -> Diagnostics {
        let spec = review.input.parse::<Spec>();
        let routes = spec.map(|spec| spec.routes(&context.fleet, &mut Diagnostics::default())).unwrap_or_default();
        let groups = routes.iter().map(|route| (route.check.clone(), route.workers.iter().cloned().collect()));
        context.run.announced().groups.extend(groups);
        let planned = context.fleet.manager().and_then(|manager| context.planned_kueue(&manager.name));
        let is_old = planned.is_some_and(|version| version < Version::new(0, 16, 0));
        let mut found: Diagnostics =
            routes.iter().filter(|_| is_old).filter_map(|route| too_large(route, MOST_WORKERS_FORMERLY)).collect();
        found.extend(context.require_kueue(FIRST_V1BETA2, "`kueue_multikueue`", &review.rendering.clusters).err());
        if let Some(route) = routes.iter().find(|route| route.quota_management.is_some()) {
            let path = Path::root("groups").key(&route.check).attribute("quota_management");
            if planned.is_some_and(|version| version < Version::new(0, 18, 0)) {
                found
                    .push(invalid(path, "it needs Kueue 0.18 or later on the manager. Raise `version`, or remove it."));
            } else if routes.iter().any(|route| route.quota_management.as_deref() == Some("Automated"))
                && context.run.announced().lacks_quota_automation
            {
                let detail = format!(
                    "`Automated` does nothing while the manager's gate {QUOTA_AUTOMATION} is off. Set \
                     `featureGates.{QUOTA_AUTOMATION}: true` in `kueue_config`, or remove it."
                );
                found.push(Diagnostic::warning("Quota is not automated", detail).at(path));
            }
        }
        if planned.is_none() {
            found.extend(role::missing(review, context).await);
        }
        found
    }

    async fn import(&self, id: &str, context: &Context) -> Result<Json, Diagnostics> {
        Ok(import::read(context.require_fleet_id(id)?).await?)
    }

    async fn import_all(&self, context: &Context) -> Result<Imports, Diagnostics> {
        Ok(import::read_all(context).await?)
    }
}
