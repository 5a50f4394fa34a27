//! Mistakes in an organisation, each reported at its attribute.

use std::collections::{BTreeMap, BTreeSet};

use super::organisation::{ByFlavor, HOST_RESOURCES, Organisation, Pool, Team};
use crate::diagnostic::{Diagnostic, Diagnostics, Path};
use crate::fleet::{Fleet, Member};
use crate::kueue::resource_names;
use crate::kueue::selector::NAMESPACE_NAME;
use crate::marks::{STAMP_PREFIX, TEAMS};
use crate::resources::attributes::on_clusters;
use crate::resources::queues::cluster_queue::ClusterQueueResource;
use crate::resources::typed;
use crate::schema::Input;
use crate::syntax::prose::listed;
use crate::syntax::{names, suggest};

/// Kueue's limits on a queue: flavors or resources in a group, and groups besides that of the unlimited resources.
const MOST_IN_A_GROUP: usize = 64;
const MOST_POOL_RESOURCES: usize = 15;

/// The most teams that a message names.
const MOST_NAMED: usize = 8;

/// A name that no worker has, so that no override applies to it.
const ANY_WORKER: &str = "";

fn invalid(path: Path, cause: impl AsRef<str>) -> Diagnostic {
    Diagnostic::error("Invalid attribute value", format!("`{path}`: {}", cause.as_ref())).at(path)
}

fn team_path(name: &str) -> Path {
    Path::root("teams").key(name)
}

/// What is wrong on any fleet, as far as the input is known.
pub fn offline(organisation: &Organisation, input: &Input) -> Diagnostics {
    let mut found = pools(organisation, input);
    for name in organisation.departments.keys() {
        let is_root = *name == organisation.name;
        let taken = is_root.then(|| "the Cohort of all teams has this name. Give the department another.".to_owned());
        let cause = names::dns_subdomain(name).err().or(taken);
        found.extend(cause.map(|cause| invalid(Path::root("departments").key(name), cause)));
    }
    let mut owners = BTreeMap::new();
    for (name, team) in &organisation.teams {
        found.extend(references(organisation, name, team, input));
        found.extend(namespaces(name, team, input, &mut owners));
    }
    if found.has_errors() || !input.is_known() {
        return found;
    }
    for (name, team) in &organisation.teams {
        found.extend(patch(organisation, name, team));
    }
    let has_overrides = |team: &Team| !team.cluster_guaranteed.is_empty() || !team.cluster_maximum.is_empty();
    if !organisation.teams.values().any(has_overrides) {
        for (index, pool) in organisation.pools.iter().enumerate().filter(|(_, it)| it.cluster_capacity.is_empty()) {
            found.extend(figures(organisation, index, pool, &[ANY_WORKER]));
        }
    }
    found
}

/// `workers` are those that get the teams.
pub fn on_fleet(organisation: &Organisation, fleet: &Fleet, workers: &[&Member]) -> Diagnostics {
    let mut found = Diagnostics::default();
    let workers: Vec<_> = workers.iter().map(|worker| worker.name.as_str()).collect();
    for (index, pool) in organisation.pools.iter().enumerate() {
        let at = Path::root("pools").index(index);
        for name in pool.cluster_capacity.keys() {
            found.take(fleet.require_worker(name, at.attribute("cluster_capacity").key(name)));
        }
        for name in pool.workers.iter().flatten() {
            found.take(fleet.require_worker(name, at.attribute("workers")));
        }
        if workers.iter().all(|worker| pool.capacity_on(worker).is_none()) {
            let detail =
                format!("`{at}` is on no worker that stays, so no team gets any of it. Name one, or remove the pool.");
            found.push(Diagnostic::warning(format!("No worker has the pool {}", pool.flavor), detail).at(at));
        }
        found.extend(figures(organisation, index, pool, &workers));
    }
    for (name, team) in &organisation.teams {
        for worker in team.cluster_maximum.keys() {
            found.take(fleet.require_worker(worker, team_path(name).attribute("cluster_maximum").key(worker)));
        }
        for (worker, counts) in &team.cluster_guaranteed {
            let at = team_path(name).attribute("cluster_guaranteed").key(worker);
            if found.take(fleet.require_worker(worker, at.clone())).is_none() {
                continue;
            }
            for pool in organisation.pools.iter().filter(|pool| counts.get(&pool.flavor).is_some_and(|n| *n > 0)) {
                let is_left_out = organisation.workers.as_ref().is_some_and(|workers| !workers.contains(worker));
                if pool.capacity_on(worker).is_none() || is_left_out {
                    let cause = "the teams have no such pool on this worker. Put the pool there, or remove the figure.";
                    found.push(invalid(at.key(&pool.flavor), cause));
                }
            }
        }
    }
    found
}

fn pools(organisation: &Organisation, input: &Input) -> Diagnostics {
    let (mut found, all, list) = (Diagnostics::default(), &organisation.pools, Path::root("pools"));
    if all.is_empty() && input.knows(&["pools"]) {
        found.push(invalid(list.clone(), "there is nothing to divide. Add a pool."));
    }
    let resources: BTreeSet<_> = all.iter().map(|pool| pool.resource.as_str()).filter(|it| !it.is_empty()).collect();
    if all.len() > MOST_IN_A_GROUP || resources.len() > MOST_POOL_RESOURCES {
        let cause = format!("a queue holds at most {MOST_IN_A_GROUP} pools, of {MOST_POOL_RESOURCES} resources.");
        found.push(invalid(list.clone(), cause));
    }
    if organisation.unlimited_resources().count() > MOST_IN_A_GROUP {
        let cause = format!("a queue holds at most {MOST_IN_A_GROUP} such resources, with CPU, memory and storage.");
        found.push(invalid(Path::root("other_resources"), cause));
    }
    let host_flavor = input.knows(&["cpu_flavor"]).then(|| organisation.host_flavor());
    for (index, pool) in all.iter().enumerate() {
        let (at, Pool { flavor, resource, .. }) = (list.index(index), pool);
        if !flavor.is_empty() && all.iter().take(index).any(|earlier| earlier.flavor == *flavor) {
            let cause = format!("an earlier pool has the flavor {flavor:?}. Give each pool a flavor of its own.");
            found.push(invalid(at.attribute("flavor"), cause));
        } else if host_flavor.as_ref() == Some(flavor) {
            let cause = format!("{flavor:?} is the flavor of CPU and memory. Name another here or in `cpu_flavor`.");
            found.push(invalid(at.attribute("flavor"), cause));
        }
        let is_of_hosts = HOST_RESOURCES.contains(&resource.as_str()) || resource == "pods";
        if is_of_hosts && (resource != "cpu" || resources.len() > 1) {
            let cause = format!(
                "a limit on {resource} would stand in the way of the guarantees. Pools count devices, or else they all \
                 count cpu."
            );
            found.push(invalid(at.attribute("resource"), cause));
        } else if organisation.other_resources.contains(resource) {
            let cause = format!("{resource} is in `other_resources` too, which have no limit. Remove it there.");
            found.push(invalid(at.attribute("resource"), cause));
        } else if let Some(meant) = resource_names::intended_resource(resource) {
            let detail = format!("`{at}` counts {resource:?}. Did you mean {meant:?}?");
            found.push(Diagnostic::warning("Unusual resource name", detail).at(at.attribute("resource")));
        }
        let is_known = ["capacity", "cluster_capacity"].iter().all(|name| input.knows(&["pools", "*", name]));
        if pool.capacity.is_none() && pool.cluster_capacity.is_empty() && is_known {
            let detail = format!("`{at}` has no size. Set `capacity`, `cluster_capacity` or both.");
            found.push(Diagnostic::error("Missing required attribute", detail).at(at));
        }
    }
    found
}

/// A team's department, and the flavors of its figures.
fn references(organisation: &Organisation, name: &str, team: &Team, input: &Input) -> Diagnostics {
    let (mut found, at) = (Diagnostics::default(), team_path(name));
    if let Some(department) = &team.department
        && !organisation.departments.contains_key(department)
        && input.knows(&["departments", department])
    {
        let hint = suggest::hint(department, organisation.departments.keys().map(String::as_str));
        found.push(invalid(at.attribute("department"), format!("{department:?} is not in `departments`.{hint}")));
    }
    if team.borrow == Some(false) && !(team.maximum.is_empty() && team.cluster_maximum.is_empty()) {
        let detail =
            format!("`{at}` has a maximum and `borrow = false`, which makes its guarantee its maximum. Remove one.");
        found.push(Diagnostic::error("Conflicting attributes", detail).at(at.attribute("borrow")));
    }
    if !input.knows(&["pools", "*", "flavor"]) {
        return found;
    }
    let mut maps: Vec<(Path, &ByFlavor)> =
        vec![(at.attribute("guaranteed"), &team.guaranteed), (at.attribute("maximum"), &team.maximum)];
    for (attribute, overrides) in
        [("cluster_guaranteed", &team.cluster_guaranteed), ("cluster_maximum", &team.cluster_maximum)]
    {
        maps.extend(overrides.iter().map(|(worker, counts)| (at.attribute(attribute).key(worker), counts)));
    }
    let flavors = || organisation.pools.iter().map(|pool| pool.flavor.as_str());
    for (path, counts) in maps {
        for flavor in counts.keys().filter(|flavor| flavors().all(|known| known != *flavor)) {
            let hint = suggest::hint(flavor, flavors());
            found.push(invalid(path.key(flavor), format!("no pool has the flavor {flavor:?}.{hint}")));
        }
    }
    found
}

/// `owners` has the team of each namespace seen so far.
fn namespaces<'a>(
    name: &'a str,
    team: &'a Team,
    input: &Input,
    owners: &mut BTreeMap<&'a str, &'a str>,
) -> Diagnostics {
    let (mut found, at) = (Diagnostics::default(), team_path(name));
    let is_known = input.knows(&["teams", name, "namespaces"]);
    let is_namespace_too = team.namespaces.is_none() && is_known;
    let format = if is_namespace_too { names::dns_label } else { names::dns_subdomain };
    found.extend(format(name).err().map(|cause| invalid(at.clone(), cause)));
    if team.namespaces.as_ref().is_some_and(BTreeSet::is_empty) {
        found.push(invalid(at.attribute("namespaces"), "a team needs a namespace. Name one, or leave this out."));
    }
    for namespace in if is_known { team.namespaces(name) } else { Vec::new() } {
        if let Some(other) = owners.insert(namespace, name) {
            let cause = format!(
                "the team {other:?} has the namespace {namespace:?} too, so each could use the other's queue. Give each \
                 team `namespaces` of its own."
            );
            found.push(invalid(if is_namespace_too { at.clone() } else { at.attribute("namespaces") }, cause));
        }
    }
    for key in team.namespace_labels.keys() {
        let is_reserved = key == NAMESPACE_NAME || key == TEAMS || key.starts_with(STAMP_PREFIX);
        let reserved = is_reserved.then(|| "Kubernetes or the provider keeps this label. Use another.".to_owned());
        let cause = names::label_key(key).err().or(reserved);
        found.extend(cause.map(|cause| invalid(at.attribute("namespace_labels").key(key), cause)));
    }
    found
}

/// What Kueue would refuse in a team's queue once it is patched.
fn patch(organisation: &Organisation, name: &str, team: &Team) -> Diagnostics {
    if team.spec_patch.is_none() {
        return Diagnostics::default();
    }
    let allowances: Vec<_> = organisation.pools.iter().map(|pool| team.allowance(pool, ANY_WORKER)).collect();
    let queue = Input { json: organisation.worker_queue(name, team, &allowances), unknown: Vec::new() };
    let found = typed::resource::<ClusterQueueResource>().validate(&queue).into_iter();
    let at = team_path(name).attribute("spec_patch");
    let of_team = |found: Diagnostic| {
        let detail = found.detail.replacen("`spec_patch`", &format!("`{at}`"), 1);
        Diagnostic { detail, ..found }.at(at.clone())
    };
    found.filter(|found| found.path == Some(Path::root("spec_patch"))).map(of_team).collect()
}

/// Guarantees above the pool's capacity or the team's maximum. Workers with the same fault share one error.
fn figures(organisation: &Organisation, index: usize, pool: &Pool, workers: &[&str]) -> Diagnostics {
    let (mut faults, flavor) = (BTreeMap::<_, Vec<&str>>::new(), &pool.flavor);
    for (worker, capacity) in workers.iter().filter_map(|worker| Some((*worker, pool.capacity_on(worker)?))) {
        let total = organisation.guaranteed(pool, worker);
        let allowances = || organisation.teams.iter().map(|(name, team)| (name, team, team.allowance(pool, worker)));
        if total > capacity {
            let parts = allowances().filter(|(.., own)| own.guaranteed > 0);
            let parts = listed(parts.map(|(name, _, own)| format!("{name} {}", own.guaranteed)), MOST_NAMED);
            let cause = format!(
                "the guarantees of {flavor:?} come to {total} ({parts}), and the pool has {capacity}. Lower them by {} \
                 in `guaranteed` or `cluster_guaranteed`, or raise the capacity.",
                total - capacity
            );
            let fault = ("Guarantees exceed a pool's capacity", Path::root("pools").index(index), cause);
            faults.entry(fault).or_default().push(worker);
        }
        for (name, team, own) in allowances() {
            let Some(maximum) = own.maximum.filter(|maximum| *maximum < own.guaranteed) else { continue };
            let at = match team.cluster_maximum.get(worker).and_then(|counts| counts.get(flavor)) {
                Some(_) => team_path(name).attribute("cluster_maximum").key(worker),
                None => team_path(name).attribute("maximum"),
            };
            let cause = format!(
                "{maximum} is less than the team's guarantee of {}, which a maximum includes. Raise it, or lower the \
                 guarantee.",
                own.guaranteed
            );
            faults.entry(("A maximum is below the guarantee", at.key(flavor), cause)).or_default().push(worker);
        }
    }
    let errors = faults.into_iter().map(|((summary, at, cause), workers)| {
        let place = if workers == [ANY_WORKER] { String::new() } else { format!(", {}", on_clusters(&workers)) };
        Diagnostic::error(summary, format!("`{at}`{place}: {cause}")).at(at)
    });
    errors.collect()
}
