//! What a team's `stop_policy = "Hold"` takes from the other teams. Pure.
//!
//! Kueue preempts no job of a held queue, so what such a queue has borrowed cannot be reclaimed.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use crate::kinds;
use crate::reconcile::Warning;
use crate::scheduler::amount::{self, Amount, FlavorResource};
use crate::scheduler::queues::{Load, Share};
use crate::syntax::json::Lookup;
use crate::syntax::prose::listed;

/// `all` has each of a cluster's queues and cohorts as it is, or null, and as it will be.
pub fn warnings(all: &[(Json, &Json)]) -> Vec<Warning> {
    let (queues, cohorts): (Vec<_>, Vec<_>) = all.iter().partition(|(_, desired)| desired["kind"] == "ClusterQueue");
    if queues.iter().all(|(_, desired)| kinds::is_stopped(desired)) {
        return Vec::new();
    }
    let mut beyond_reach = BTreeMap::<FlavorResource, (Amount, BTreeSet<&str>)>::new();
    for (live, desired) in queues.into_iter().filter(|(_, desired)| desired["spec"]["stopPolicy"] == "Hold") {
        let reserved = Load::read(live).reserved.unwrap_or_default();
        for (of, quota) in Share::read(desired).quotas {
            // A held team that lends makes up for another that borrows.
            let over = reserved.get(&of).copied().unwrap_or_default() - quota.nominal;
            let (sum, borrowers) = beyond_reach.entry(of).or_default();
            *sum += over.max(-quota.lending_limit.unwrap_or(quota.nominal));
            borrowers.extend((over > 0).then(|| desired.text(&["metadata", "name"])));
        }
    }
    let shared: Vec<_> = cohorts.into_iter().map(|(_, desired)| Share::read(desired)).collect();
    let warning = |(of, (sum, borrowers)): (FlavorResource, (Amount, BTreeSet<&str>))| {
        let missing = sum - shared.iter().map(|share| share.nominal(&of)).sum::<Amount>();
        (missing > 0).then(|| Warning {
            summary: format!("A hold keeps other teams from their guarantees of {}", of.flavor),
            detail: format!(
                "{} {} of other teams' guarantees are borrowed by {}. Kueue preempts no job of a held team, so they \
                 return only as those jobs finish.\n\nTo keep the guarantees, first set `borrow = false` on the team, and \
                 hold it once it uses no more than its own. `HoldAndDrain` stops its jobs at once.",
                amount::text(missing),
                of.resource,
                listed(borrowers, 8),
            ),
        })
    };
    beyond_reach.into_iter().filter_map(warning).collect()
}
