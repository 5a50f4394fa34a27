//! Quota that moves to another flavor of the same nodes while jobs still use it, so that the nodes are given out twice.
//!
//! In a cohort the jobs may be another queue's, which has borrowed what looks idle.

use std::collections::BTreeMap;

use super::running::may_be_the_same;
use crate::impact::effect::EffectReason;
use crate::impact::site::Site;
use crate::scheduler::amount::{self, Amount, FlavorResource};
use crate::scheduler::quota::Tree;
use crate::scheduler::setup::Setup;
use crate::scheduler::workload::Workload;

/// Within one cohort tree, a flavor loses quota and one that may have the same nodes gains some.
pub struct QuotaMove {
    from: FlavorResource,
    to: String,
    cut: Amount,
    raise: Amount,
}

/// The quota of these queues and of the cohorts in their trees.
fn totals<'a>(setup: &'a Setup, queues: &[&str]) -> BTreeMap<&'a FlavorResource, Amount> {
    let shares = queues.iter().filter_map(|name| Some(&setup.queues.get(*name)?.share));
    let all =
        shares.chain(setup.cohorts_around(queues).into_iter().filter_map(|name| Some(&**setup.cohorts.get(name)?)));
    let mut totals = BTreeMap::new();
    amount::add(&mut totals, all.flat_map(|share| &share.quotas).map(|(of, quota)| (of, quota.nominal)));
    totals
}

/// `tree` has the queues of one tree after the change.
pub fn moves(before: &Setup, after: &Setup, tree: &[&str]) -> Vec<QuotaMove> {
    // When a queue changes its cohort, the tree's totals change though no quota has moved between flavors.
    let regroups = |name: &&str| {
        let both = before.queues.get(*name).zip(after.queues.get(*name));
        both.is_some_and(|(last, next)| before.ancestors(&last.share) != after.ancestors(&next.share))
    };
    if tree.iter().any(regroups) {
        return Vec::new();
    }
    let (last, next) = (totals(before, tree), totals(after, tree));
    let gain = |of: &FlavorResource| next.get(of).unwrap_or(&0) - last.get(of).unwrap_or(&0);
    let moves = last.keys().filter(|from| gain(from) < 0).filter_map(|from| {
        let gaining = || next.keys().filter(|to| gain(to) > 0 && may_be_the_same(before, after, from, to));
        let (to, raise) = (gaining().next()?.flavor.clone(), gaining().map(|to| gain(to)).sum());
        Some(QuotaMove { from: (*from).clone(), to, cut: -gain(from), raise })
    });
    moves.collect()
}

/// The running jobs that the old flavor's quota no longer covers.
pub fn overbooked(site: &Site) -> Vec<(&Workload, EffectReason)> {
    let mut found = Vec::new();
    if site.workloads.is_empty() {
        return found;
    }
    for members in site.after.trees().into_values() {
        for QuotaMove { from, to, cut, raise } in moves(&site.before, &site.after, &members) {
            let holders: Vec<_> = site
                .workloads
                .iter()
                .filter_map(|workload| {
                    let (_, held) = workload.usage().iter().find(|(of, _)| *of == from)?;
                    Some((&**workload, workload.reserved_in().filter(|queue| members.contains(queue))?, *held))
                })
                .collect();
            let [last, next] = [&site.before, &site.after].map(|setup| {
                let mut tree = Tree::new(setup, &members);
                let slot = tree.slot(&from)?;
                for (_, queue, held) in &holders {
                    tree.take(tree.node(queue)?, &[(slot, *held)]);
                }
                let root = tree.path(members.iter().find_map(|queue| tree.node(queue))?).last()?;
                Some(((-tree.available(root, slot)).max(0), tree, slot))
            });
            // A flavor that leaves altogether is judged job by job.
            let (Some((last_excess, ..)), Some((excess, tree, slot))) = (last, next) else { continue };
            let free = (cut - (excess - last_excess)).max(0);
            if excess <= last_excess || raise <= free {
                continue;
            }
            // Concurrent admission evicts a job whose flavor leaves its queue.
            let is_exposed = |queue: &str| {
                let borrows = tree.node(queue).is_some_and(|node| tree.borrows(node, slot));
                borrows
                    && site
                        .after
                        .queues
                        .get(queue)
                        .is_some_and(|it| it.lists(&from.flavor) || !site.after.is_concurrent(it))
            };
            let reason = EffectReason::QuotaMovedInUse { from: from.clone(), to, free };
            let exposed = holders.iter().filter(|(workload, queue, _)| workload.is_running() && is_exposed(queue));
            found.extend(exposed.map(|(workload, ..)| (*workload, reason.clone())));
        }
    }
    found
}
