//! What an organisation wants on every cluster. An object that several clusters get is built once.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::access::Jobs;
use super::checks;
use super::organisation::{Allowance, Organisation};
use crate::cluster::Object;
use crate::diagnostic::{Diagnostic, Path};
use crate::fleet::{Desired, Fleet, Member, Role};
use crate::marks::TEAMS;
use crate::resources::Rendering;
use crate::resources::attributes::Placement;
use crate::resources::queues::cluster_queue::ClusterQueueResource;
use crate::resources::queues::cohort::Cohort;
use crate::resources::queues::local_queue::LocalQueueResource;
use crate::resources::queues::resource_flavor::ResourceFlavor;
use crate::resources::typed::{self, OnCluster, Typed};
use crate::syntax::json::set;

type Built = Vec<Arc<Object>>;

/// All that a team's queue on a worker depends on: the team's name, `drain`, and its figures there.
type QueueKey<'a> = (&'a str, bool, Vec<Allowance<'a>>);

pub fn fleet(organisation: &Organisation, fleet: &Fleet) -> Result<Rendering, Diagnostic> {
    let mut rendering = Rendering::default();
    let placement =
        Placement { workers: organisation.workers.clone(), on_manager: Some(organisation.multikueue.is_some()) };
    let targets = placement.targets(fleet, &mut rendering.diagnostics);
    let (workers, managers): (Vec<_>, Vec<_>) = targets.into_iter().partition(|member| member.role == Role::Worker);
    rendering.diagnostics.extend(checks::on_fleet(organisation, fleet, &workers));
    if organisation.multikueue.is_some() && managers.is_empty() {
        let detail = "`multikueue` is a check for the manager, and the fleet has none, so teams submit to the workers. \
                      Give a cluster `role = \"manager\"`, or remove it.";
        rendering.diagnostics.push(Diagnostic::warning("Unused MultiKueue check", detail).at(Path::root("multikueue")));
    }

    let everywhere = everywhere(organisation)?;
    let mut on_workers = everywhere.clone();
    on_workers.extend(plain(organisation.member_role(if managers.is_empty() { Jobs::Submit } else { Jobs::Read }))?);
    for (name, department) in &organisation.departments {
        on_workers.extend(build::<Cohort>(organisation.department_cohort(name, department.weight.as_ref()), None)?);
    }
    let (mut queues, mut distinct) = (BTreeMap::new(), BTreeMap::new());
    for worker in &workers {
        let own = quotas_on(organisation, worker, &mut queues)?;
        let hashes: String = own.iter().map(|object| object.hash()).collect();
        let wanted =
            distinct.entry(hashes).or_insert_with(|| Arc::new(Desired::new(on_workers.iter().cloned().chain(own))));
        rendering.clusters.insert(worker.name.clone(), Arc::clone(wanted));
    }
    if let Some(manager) = managers.first() {
        let own = on_manager(organisation, manager, &workers)?;
        rendering.clusters.insert(manager.name.clone(), Arc::new(Desired::new(everywhere.into_iter().chain(own))));
    }
    Ok(rendering)
}

fn everywhere(organisation: &Organisation) -> Result<Built, Diagnostic> {
    let mut all = Built::new();
    if organisation.cpu_flavor.is_none() {
        all.extend(build::<ResourceFlavor>(json!({"name": organisation.host_flavor()}), None)?);
    }
    for (name, team) in &organisation.teams {
        for namespace in team.namespaces(name) {
            let mut metadata = json!({"name": namespace, "labels": team.namespace_labels});
            set(&mut metadata, &["labels", TEAMS], organisation.name.as_str());
            all.extend(plain([json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})])?);
            let local_queue = json!({"name": "default", "namespace": namespace, "cluster_queue": name});
            all.extend(build::<LocalQueueResource>(local_queue, None)?);
        }
        all.extend(plain(organisation.access(name, team))?);
    }
    Ok(all)
}

/// The Cohort of the whole, and the teams' queues.
fn quotas_on<'a>(
    organisation: &'a Organisation,
    worker: &Member,
    known: &mut BTreeMap<QueueKey<'a>, Built>,
) -> Result<Built, Diagnostic> {
    let mut pools = organisation.pools_on(&worker.name);
    for (pool, capacity) in &mut pools {
        *capacity = capacity.saturating_sub(organisation.guaranteed(pool, &worker.name));
    }
    let mut all = build::<Cohort>(organisation.root_cohort(&pools), None)?;
    for (name, team) in &organisation.teams {
        let allowances: Vec<_> = pools.iter().map(|&(pool, _)| team.allowance(pool, &worker.name)).collect();
        let built = match known.entry((name.as_str(), worker.drain, allowances)) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let queue = organisation.worker_queue(name, team, &entry.key().2);
                entry.insert(build::<ClusterQueueResource>(queue, Some(worker))?)
            }
        };
        all.extend(built.iter().cloned());
    }
    Ok(all)
}

fn on_manager(organisation: &Organisation, manager: &Member, workers: &[&Member]) -> Result<Built, Diagnostic> {
    let mut all = plain(organisation.member_role(Jobs::Submit))?;
    all.extend(build::<Cohort>(organisation.root_cohort(&[]), None)?);
    for name in organisation.departments.keys() {
        all.extend(build::<Cohort>(organisation.department_cohort(name, None), None)?);
    }
    let pools = organisation.pools.iter();
    let pools: Vec<_> = pools.filter(|pool| workers.iter().any(|on| pool.capacity_on(&on.name).is_some())).collect();
    for (name, team) in &organisation.teams {
        all.extend(build::<ClusterQueueResource>(organisation.manager_queue(name, team, &pools), Some(manager))?);
    }
    Ok(all)
}

fn build<T: Typed>(attributes: Json, member: Option<&Member>) -> Result<Built, Diagnostic> {
    plain(typed::objects::<T>(attributes, &OnCluster { member, ..OnCluster::default() })?)
}

fn plain(manifests: impl IntoIterator<Item = Json>) -> Result<Built, Diagnostic> {
    let objects: Result<Built, _> = manifests.into_iter().map(|json| Object::new(json).map(Arc::new)).collect();
    objects.map_err(|cause| Diagnostic::error("Invalid object of a team", format!("{cause}.")))
}
