//! The forms that queues and cohorts pass through when quota moves between them. Pure.
//!
//! Kueue acts on each write at once. If a gain came before the cut that pays for it, Kueue would admit more than the
//! nodes hold. If one gain came before the others, a job that reclaims would find too little and evict too much. So
//! the cuts come first, then the gains, and no queue that gains preempts until all gains are there.

use serde_json::Value as Json;

use crate::scheduler::amount::{self, FlavorResource};
use crate::scheduler::queues::Share;
use crate::syntax::json::{Lookup, items_mut, remove, set};
use crate::syntax::quantity::Quantity;

/// An object to write.
pub struct Rewrite<'a> {
    /// Null for a new object.
    pub live: Json,
    pub desired: &'a Json,
}

/// Specs to write together, each with the position of its object among the rewrites.
pub type Step = Vec<(usize, Json)>;

/// What is written ahead of the desired forms, in this order.
#[derive(Default)]
pub struct Steps {
    /// Flavors and new cohorts, which the queues of the later steps name.
    pub named: Step,
    pub cuts: Step,
    pub gains: Step,
    /// Only after a failure. It takes the gains back before the rollback restores what was cut.
    pub retreat: Step,
}

/// Nothing if the order does not matter.
pub fn ahead_of(rewrites: &[Rewrite<'_>]) -> Option<Steps> {
    let (mut steps, mut moving) = (Steps::default(), 0);
    for (position, Rewrite { live, desired }) in rewrites.iter().enumerate() {
        let (kind, spec) = (desired.text(&["kind"]), &desired["spec"]);
        let (before, after) = (Share::read(live), Share::read(desired));
        let (loses, wins) = (exceeds(&before, &after), exceeds(&after, &before));
        let least = || (position, without_preemption(at_most(spec, &before)));
        if kind == "ResourceFlavor" || (kind == "Cohort" && live.is_null()) {
            steps.named.push(least());
        }
        if loses {
            steps.cuts.push(least());
        }
        if wins {
            steps.gains.push((position, spec.clone()));
            steps.retreat.push(least());
        }
        moving += usize::from(loses || wins);
    }
    // A lone gain completes the quotas. Its queue then preempts at once, before a borrower can take what is free.
    if steps.gains.len() > 1 {
        steps.gains = steps.gains.into_iter().map(|(position, spec)| (position, without_preemption(spec))).collect();
    }
    (moving > 1 && !steps.gains.is_empty()).then_some(steps)
}

/// Whether the first has more than the second of anything.
fn exceeds(first: &Share, second: &Share) -> bool {
    first.quotas.iter().any(|(of, quota)| quota.nominal > second.nominal(of))
}

/// The spec, with no quota above what the object has now.
fn at_most(spec: &Json, now: &Share) -> Json {
    let mut spec = spec.clone();
    for flavor in items_mut(&mut spec, &["resourceGroups"]).flat_map(|group| items_mut(group, &["flavors"])) {
        let name = flavor.text(&["name"]).to_owned();
        for quota in items_mut(flavor, &["resources"]) {
            let most = now.nominal(&FlavorResource::new(&name, quota.text(&["name"])));
            for field in ["nominalQuota", "lendingLimit"] {
                if amount::read(&quota[field]).is_some_and(|wanted| wanted > most) {
                    set(quota, &[field], Quantity::from_thousandths(most).normal());
                }
            }
        }
    }
    spec
}

fn without_preemption(mut spec: Json) -> Json {
    remove(&mut spec, &["preemption", "borrowWithinCohort"]);
    for policy in ["reclaimWithinCohort", "withinClusterQueue"] {
        if !spec.at(&["preemption", policy]).is_null() {
            set(&mut spec, &["preemption", policy], "Never");
        }
    }
    spec
}
