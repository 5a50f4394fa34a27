//! Quota that a queue owns, and cannot count on.

use super::{Examined, Flaw, FlawKind, controller, number};
use crate::kueue::objects::Reference;
use crate::scheduler::amount::FlavorResource;
use crate::scheduler::figures::{self, Shortfall};
use crate::syntax::prose::listed;

/// The trees in which a queue can lend to another. A manager's quota promises nothing to a job.
fn shared<'e, 'a>(on: &'e Examined<'a>) -> impl Iterator<Item = &'e [&'a str]> {
    let trees = on.trees.iter().map(|(queues, _)| queues.as_slice());
    trees.filter(|queues| queues.len() > 1 && !queues.iter().any(|queue| on.setup.queue_dispatches(queue)))
}

pub(super) fn check(on: &Examined<'_>) -> Vec<Flaw> {
    let all = shared(on).flat_map(|queues| figures::shortfalls(on.setup, queues));
    let found = all.filter_map(|(name, shortfalls)| {
        let borrowing = shortfalls.iter().filter_map(|(of, cause)| match cause {
            Shortfall::MustBorrow(basic) => Some((of, basic)),
            _ => None,
        });
        let (of, basic) = borrowing.min_by_key(|(of, _)| !of.is_device())?;
        let unless = if on.setup.kueue.is_none() { ", unless fair sharing is on" } else { "" };
        let text = format!(
            "ClusterQueue {name} has no {0} of its own in the flavor {1}. A job that asks for {0} borrows, and so \
             cannot reclaim the {2} that the queue has lent{unless}.",
            basic.resource, basic.flavor, of.resource
        );
        let advice = format!("Give the queue a quota of {}.", basic.resource);
        let flaw = Flaw::new(FlawKind::MustBorrow, Reference::queue(name), text, advice);
        Some(flaw.with(on.sharers(name)).with([controller()]))
    });
    found.collect()
}

/// The guarantees that fall further than their nominal quota does.
pub(super) fn taken_away(before: &Examined<'_>, after: &Examined<'_>) -> Vec<Flaw> {
    let (mut found, mut earlier) = (Vec::new(), None);
    for queues in shared(after) {
        let mut shortfalls = figures::shortfalls(after.setup, queues);
        shortfalls.retain(|_, shortfalls| !shortfalls.is_empty());
        if shortfalls.is_empty() {
            continue;
        }
        let earlier = earlier.get_or_insert_with(|| figures::of_cluster(before.setup));
        let later = figures::of_tree(after.setup, queues);
        for (name, shortfalls) in shortfalls {
            let fall = |of: &FlavorResource| {
                let (last, next) = (earlier.get(name)?.get(of)?, later.get(name)?.get(of)?);
                let [from, to, nominal] =
                    [last.guaranteed, next.guaranteed, next.nominal].map(|amount| number(&of.resource, amount));
                (last.guaranteed - next.guaranteed > (last.nominal - next.nominal).max(0)).then(|| {
                    format!("from {from} to {to} of its {nominal} {} in the flavor {}", of.resource, of.flavor)
                })
            };
            let mut falls: Vec<_> =
                shortfalls.iter().filter_map(|(of, cause)| Some((of, words(cause)?, fall(of)?))).collect();
            if falls.iter().any(|(of, ..)| of.is_device()) {
                falls.retain(|(of, ..)| of.is_device());
            }
            let Some((_, (cause, advice), _)) = falls.first() else { continue };
            let falls = listed(falls.iter().map(|(.., fall)| fall), 3);
            let text =
                format!("What ClusterQueue {name} is guaranteed falls {falls}. Others can borrow it, and {cause}.");
            let flaw = Flaw::new(FlawKind::GuaranteeFalls, Reference::queue(name), text, *advice);
            found.push(flaw.with(after.sharers(name)).with([controller()]));
        }
    }
    found
}

/// The cause and its cure. A queue that is stopped gives up its guarantee, and the other causes are flaws of their own.
fn words(cause: &Shortfall) -> Option<(&'static str, &'static str)> {
    const RECLAIM: &str = "Set `reclaim_within_cohort = \"Any\"` in its `preemption`, or a `lending_limit` of 0.";
    match cause {
        Shortfall::NeverReclaims => Some(("it does not reclaim", RECLAIM)),
        Shortfall::ReclaimsByPriority => Some(("it reclaims only from jobs of lower priority", RECLAIM)),
        Shortfall::ReclaimsByShare => Some((
            "under fair sharing, what its neighbours borrow counts against it",
            "Turn on the gate `FairSharingPreemptWithinNominal`, which needs Kueue 0.16.3 or 0.15.6, or set a `lending_limit` of 0.",
        )),
        _ => None,
    }
}
