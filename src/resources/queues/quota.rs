//! `resource_groups`, which ClusterQueues and Cohorts share: quota per cluster, and the manager's sum.

mod attribute;
mod checks;
mod import;

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value as Json, json};

pub use attribute::{amount, attributes, fair_sharing, sources};
pub use import::import;

use crate::diagnostic::{Diagnostic, Path};
use crate::fleet::Member;
use crate::kueue::api::queue::ResourceQuota;
use crate::resources::typed::{OnCluster, VariantKey};
use crate::syntax::json;
use crate::syntax::quantity::Quantity;

/// By resource name.
type Quantities = BTreeMap<String, Quantity>;

#[derive(Debug, Default, Deserialize)]
pub struct ResourceGroups(Vec<Group>);

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Group {
    covered_resources: Option<Vec<String>>,
    flavors: Option<Vec<Flavor>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Flavor {
    name: Option<String>,
    quota: Quantities,
    borrowing_limit: Quantities,
    lending_limit: Quantities,
    cluster_quota: BTreeMap<String, Quantities>,
    cluster_borrowing_limit: BTreeMap<String, Quantities>,
    cluster_lending_limit: BTreeMap<String, Quantities>,
}

impl ResourceGroups {
    pub fn variant<'a>(&self, member: &'a Member) -> VariantKey<'a> {
        let is_named =
            self.flavors().any(|(_, flavor)| flavor.overrides().iter().any(|(_, by)| by.contains_key(&member.name)));
        VariantKey { role: member.role, drain: false, name: is_named.then_some(&member.name) }
    }

    /// Sets the spec's `resourceGroups`.
    pub fn write(&self, spec: &mut Json, site: &OnCluster) -> Result<(), Diagnostic> {
        let mut groups = Vec::new();
        for group in &self.0 {
            let covered = group.covered();
            let flavors = group.flavors.as_ref().map(|flavors| {
                flavors.iter().map(|flavor| flavor.to_api(&covered, site)).collect::<Result<Vec<_>, _>>()
            });
            groups.push(json!({"coveredResources": covered, "flavors": flavors.transpose()?}));
        }
        if !groups.is_empty() {
            json::set(spec, &["resourceGroups"], groups);
        }
        Ok(())
    }

    fn flavors(&self) -> impl Iterator<Item = (Path, &Flavor)> {
        self.0.iter().enumerate().flat_map(|(index, group)| group.flavors(index))
    }
}

impl Group {
    /// Each with its place, for a group at `index`.
    fn flavors(&self, index: usize) -> impl Iterator<Item = (Path, &Flavor)> {
        let list = Path::root("resource_groups").index(index).attribute("flavors");
        self.flavors.iter().flatten().enumerate().map(move |(position, flavor)| (list.index(position), flavor))
    }

    fn covered(&self) -> Vec<&str> {
        if let Some(listed) = &self.covered_resources {
            return listed.iter().map(String::as_str).collect();
        }
        let flavors = self.flavors.iter().flatten();
        let amounts = flavors.flat_map(|flavor| flavor.cluster_quota.values().chain([&flavor.quota]));
        amounts.flat_map(Quantities::keys).map(String::as_str).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

impl Flavor {
    fn overrides(&self) -> [(&'static str, &BTreeMap<String, Quantities>); 3] {
        [
            ("cluster_quota", &self.cluster_quota),
            ("cluster_borrowing_limit", &self.cluster_borrowing_limit),
            ("cluster_lending_limit", &self.cluster_lending_limit),
        ]
    }

    fn to_api(&self, covered: &[&str], site: &OnCluster) -> Result<Json, Diagnostic> {
        let resources = covered.iter().map(|resource| {
            let share = self.share(resource, site).ok_or_else(|| {
                let detail = format!(
                    "The workers' {resource} in the flavor {:?} adds up to more than Kueue can count. Lower it, or give \
                     the manager a figure of its own in `cluster_quota`.",
                    self.name.as_deref().unwrap_or_default()
                );
                Diagnostic::error("The manager's quota is too large", detail).at(Path::root("resource_groups"))
            })?;
            let mut quota = json!({"name": resource, "nominalQuota": share.nominal});
            for (field, limit) in [("borrowingLimit", share.borrowing_limit), ("lendingLimit", share.lending_limit)] {
                limit.into_iter().for_each(|limit| json::set(&mut quota, &[field], limit.normal()));
            }
            Ok(quota)
        });
        Ok(json!({"name": self.name, "resources": resources.collect::<Result<Vec<_>, Diagnostic>>()?}))
    }

    /// Nothing if a sum overflows.
    fn share(&self, resource: &str, site: &OnCluster) -> Option<ResourceQuota> {
        let Some(member) = site.member else { return Some(self.most_lenient(resource)) };
        let own = self.written_for(&member.name, resource);
        if !site.is_manager()
            || site.is_for_manager_alone()
            || find(&self.cluster_quota, &member.name, resource).is_some()
        {
            return Some(own);
        }
        let sum = sum(site.workers.iter().map(|worker| self.written_for(&worker.name, resource)))?;
        Some(ResourceQuota {
            nominal: sum.nominal,
            borrowing_limit: find(&self.cluster_borrowing_limit, &member.name, resource).or(sum.borrowing_limit),
            lending_limit: find(&self.cluster_lending_limit, &member.name, resource).or(sum.lending_limit),
        })
    }

    fn written_for(&self, cluster: &str, resource: &str) -> ResourceQuota {
        let pick = |overrides, usual: &Quantities| find(overrides, cluster, resource).or(usual.get(resource).copied());
        ResourceQuota {
            nominal: pick(&self.cluster_quota, &self.quota).unwrap_or_default(),
            borrowing_limit: pick(&self.cluster_borrowing_limit, &self.borrowing_limit),
            lending_limit: pick(&self.cluster_lending_limit, &self.lending_limit),
        }
    }

    /// A share that Kueue refuses only if it refuses every cluster's, for when the clusters are not known.
    fn most_lenient(&self, resource: &str) -> ResourceQuota {
        let all = |overrides: &BTreeMap<String, Quantities>, usual: &Quantities| -> Vec<Quantity> {
            overrides.values().chain([usual]).filter_map(|amounts| amounts.get(resource).copied()).collect()
        };
        ResourceQuota {
            nominal: all(&self.cluster_quota, &self.quota).into_iter().max().unwrap_or_default(),
            borrowing_limit: all(&self.cluster_borrowing_limit, &self.borrowing_limit).into_iter().min(),
            lending_limit: all(&self.cluster_lending_limit, &self.lending_limit).into_iter().min(),
        }
    }
}

fn find(overrides: &BTreeMap<String, Quantities>, cluster: &str, resource: &str) -> Option<Quantity> {
    overrides.get(cluster)?.get(resource).copied()
}

/// With no limit, a worker borrows without end and lends all its quota.
fn sum(shares: impl Iterator<Item = ResourceQuota>) -> Option<ResourceQuota> {
    let shares: Vec<_> = shares.collect();
    let total = |of: fn(&ResourceQuota) -> _| shares.iter().map(of).try_fold(Quantity::ZERO, Quantity::checked_add);
    let mut sum = ResourceQuota { nominal: total(|share| share.nominal)?, ..ResourceQuota::default() };
    if shares.iter().all(|share| share.borrowing_limit.is_some()) {
        sum.borrowing_limit = Some(total(|share| share.borrowing_limit.unwrap_or_default())?);
    }
    if shares.iter().any(|share| share.lending_limit.is_some()) {
        sum.lending_limit = Some(total(|share| share.lending_limit.unwrap_or(share.nominal))?);
    }
    Some(sum)
}

#[cfg(test)]
mod tests;
