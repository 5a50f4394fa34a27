//! An organisation's queues and cohorts, as the attributes that their typed resources would have.

use serde_json::{Map, Value as Json, json};

use super::organisation::{Allowance, Organisation, Pool, Team};
use crate::syntax::json::{drop_nulls, set};

/// More than any fleet has. Kueue counts CPU in thousandths, and all else in units, in 64 bits.
fn unlimited(resource: &str) -> &'static str {
    if resource == "cpu" { "1P" } else { "1E" }
}

/// It lends nothing, since the sum of such quotas in a cohort would overflow.
fn unlimited_flavor<'a>(name: &str, resources: impl Iterator<Item = &'a str>) -> Json {
    let mut flavor = json!({"name": name});
    for resource in resources {
        set(&mut flavor, &["quota", resource], unlimited(resource));
        set(&mut flavor, &["lending_limit", resource], "0");
    }
    flavor
}

/// One resource group for each resource, with its flavors in the given order.
fn groups<'a>(flavors: impl Iterator<Item = (&'a str, Json)>) -> Vec<Json> {
    let mut groups = Vec::<(&str, Vec<Json>)>::new();
    for (resource, flavor) in flavors {
        match groups.iter_mut().find(|(covered, _)| *covered == resource) {
            Some((_, flavors)) => flavors.push(flavor),
            None => groups.push((resource, vec![flavor])),
        }
    }
    groups.into_iter().map(|(_, flavors)| json!({"flavors": flavors})).collect()
}

fn fair_sharing(weight: Option<&String>) -> Json {
    weight.map(|weight| json!({"weight": weight})).unwrap_or_default()
}

fn without_nulls(mut attributes: Json) -> Json {
    drop_nulls(&mut attributes);
    attributes
}

impl Organisation {
    /// `shared` is what each pool has beyond the guarantees.
    pub fn root_cohort(&self, shared: &[(&Pool, u64)]) -> Json {
        let flavors = shared.iter().map(|(pool, count)| {
            let quota = Map::from_iter([(pool.resource.clone(), json!(count.to_string()))]);
            (pool.resource.as_str(), json!({"name": pool.flavor, "quota": quota}))
        });
        json!({"name": self.name, "resource_groups": groups(flavors)})
    }

    pub fn department_cohort(&self, name: &str, weight: Option<&String>) -> Json {
        without_nulls(json!({"name": name, "parent": self.name, "fair_sharing": fair_sharing(weight)}))
    }

    pub fn worker_queue(&self, name: &str, team: &Team, allowances: &[Allowance<'_>]) -> Json {
        let flavors = allowances.iter().map(|&Allowance { flavor, resource, guaranteed, maximum }| {
            let mut flavor = json!({"name": flavor});
            set(&mut flavor, &["quota", resource], guaranteed.to_string());
            if let Some(maximum) = maximum {
                set(&mut flavor, &["borrowing_limit", resource], maximum.saturating_sub(guaranteed).to_string());
            }
            if team.lend == Some(false) {
                set(&mut flavor, &["lending_limit", resource], "0");
            }
            (resource, flavor)
        });
        let groups = groups(flavors);
        let has_choice = groups.len() < allowances.len();
        let mut queue = self.queue(name, team, groups);
        queue["preemption"] = json!({"reclaim_within_cohort": "Any"});
        queue["fair_sharing"] = fair_sharing(team.weight.as_ref());
        queue["spec_patch"] = json!(team.spec_patch);
        // By Kueue's defaults a job borrows in any pool before it reclaims, and can then be preempted though its team
        // uses less than its guarantee.
        if has_choice {
            queue["flavor_fungibility"] = json!({
                "when_can_borrow": "TryNextFlavor",
                "when_can_preempt": "TryNextFlavor",
                "preference": "PreemptionOverBorrowing",
            });
        }
        without_nulls(queue)
    }

    /// The manager limits nothing and preempts nobody. It knows neither on which worker nor in which pool a job runs, so
    /// with the workers' sum it would hold back, or evict, jobs that are within their guarantee on a worker.
    pub fn manager_queue(&self, name: &str, team: &Team, pools: &[&Pool]) -> Json {
        let flavors = pools.iter().map(|pool| {
            let resource = pool.resource.as_str();
            (resource, unlimited_flavor(&pool.flavor, [resource].into_iter()))
        });
        let mut queue = self.queue(name, team, groups(flavors));
        queue["multikueue"] = json!(self.multikueue);
        without_nulls(queue)
    }

    /// CPU and memory have a group of their own, so a pod that asks for no accelerator gets no pool's node labels.
    fn queue(&self, name: &str, team: &Team, mut groups: Vec<Json>) -> Json {
        groups.push(json!({"flavors": [unlimited_flavor(&self.host_flavor(), self.unlimited_resources())]}));
        json!({
            "name": name,
            "cohort": team.department.as_ref().unwrap_or(&self.name),
            "namespaces": team.namespaces(name),
            "stop_policy": team.stop_policy,
            "resource_groups": groups,
        })
    }
}
