//! From each cluster's `resourceGroups` to the usual figures and the fewest overrides.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use super::{Flavor, Quantities};
use crate::fleet::{Member, Role};
use crate::kueue::api::queue::{self, ResourceGroup, ResourceQuota};
use crate::resources::typed::{Found, OnCluster};
use crate::syntax::json;
use crate::syntax::quantity::Quantity;

/// Sets `resource_groups`, laid out as on the first of `found`.
pub fn import(attributes: &mut Json, found: &[Found], workers: &[&Member]) {
    let layout = found.iter().take(1).flat_map(|first| queue::resource_groups(&first.object["spec"]));
    let groups: Vec<_> = layout
        .map(|ResourceGroup { covered, flavors }| {
            let flavors = flavors.iter().map(|listed| {
                let mut flavor = Flavor { name: Some(listed.name.to_owned()), ..Flavor::default() };
                covered.iter().for_each(|resource| flavor.learn(resource, found, workers));
                flavor.to_attributes()
            });
            let mut group = json!({"flavors": flavors.collect::<Vec<_>>()});
            if !covered.is_sorted() {
                json::set(&mut group, &["covered_resources"], covered);
            }
            group
        })
        .collect();
    if !groups.is_empty() {
        json::set(attributes, &["resource_groups"], groups);
    }
}

impl Flavor {
    fn learn(&mut self, resource: &str, found: &[Found], workers: &[&Member]) {
        let shares = found.iter().filter_map(|each| Some((each.member, self.live_share(&each.object, resource)?)));
        let shares: Vec<_> = shares.collect();
        let (on_workers, on_manager): (Vec<_>, Vec<_>) =
            shares.iter().partition(|(member, _)| member.role == Role::Worker);
        let typical = if on_workers.is_empty() { &on_manager } else { &on_workers };
        // An override can change a limit but not lift it, so a usual limit must be one that every cluster has.
        let usual = |of: fn(&ResourceQuota) -> Option<Quantity>| {
            let is_everywhere = shares.iter().all(|(_, share)| of(share).is_some());
            commonest(typical.iter().filter_map(|(_, share)| of(share))).filter(|_| is_everywhere)
        };
        let entry = |amount: Option<Quantity>| amount.map(|amount| (resource.to_owned(), amount));
        self.quota.extend(entry(usual(|share| Some(share.nominal))));
        self.borrowing_limit.extend(entry(usual(|share| share.borrowing_limit)));
        self.lending_limit.extend(entry(usual(|share| share.lending_limit)));

        for (member, live) in on_workers.into_iter().chain(on_manager) {
            let site = OnCluster { member: Some(member), workers, ..OnCluster::default() };
            let put = |overrides: &mut BTreeMap<String, Quantities>, amount| {
                overrides.entry(member.name.clone()).or_default().extend(entry(amount));
            };
            let rendered = self.share(resource, &site);
            // Naming the manager's quota also stops its limits from being summed.
            if rendered.is_none_or(|share| share.nominal != live.nominal || (site.is_manager() && share != live)) {
                put(&mut self.cluster_quota, Some(live.nominal));
            }
            let rendered = self.share(resource, &site).unwrap_or_default();
            if rendered.borrowing_limit != live.borrowing_limit {
                put(&mut self.cluster_borrowing_limit, live.borrowing_limit);
            }
            if rendered.lending_limit != live.lending_limit {
                put(&mut self.cluster_lending_limit, live.lending_limit);
            }
        }
    }

    fn live_share(&self, object: &Json, resource: &str) -> Option<ResourceQuota> {
        let flavor = queue::flavors(&object["spec"]).find(|flavor| Some(flavor.name) == self.name.as_deref())?;
        flavor.quotas().find_map(|(name, quota)| (name == resource).then_some(quota))
    }

    fn to_attributes(&self) -> Json {
        let mut attributes = json!({
            "name": self.name,
            "quota": self.quota,
            "borrowing_limit": self.borrowing_limit,
            "lending_limit": self.lending_limit,
        });
        self.overrides()
            .into_iter()
            .for_each(|(name, overrides)| json::set(&mut attributes, &[name], json!(overrides)));
        attributes.as_object_mut().into_iter().for_each(|entries| entries.retain(|_, value| *value != json!({})));
        attributes
    }
}

/// The smallest of those that occur most often.
fn commonest(amounts: impl Iterator<Item = Quantity>) -> Option<Quantity> {
    let mut counts = BTreeMap::<_, usize>::new();
    amounts.for_each(|amount| *counts.entry(amount).or_default() += 1);
    counts.into_iter().rev().max_by_key(|(_, count)| *count).map(|(amount, _)| amount)
}
