//! Queues that can admit nothing, though Kueue calls them active.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Examined, Flaw, FlawKind, controller};
use crate::kueue::objects::Reference;
use crate::kueue::selector;
use crate::scheduler::queues::ClusterQueue;
use crate::scheduler::setup::{Root, Setup};
use crate::syntax::prose::listed;

/// The kinds that decide, beside a cluster's queues and its Configuration, whether those can admit anything.
pub fn kinds_for_admission(setup: &Setup) -> Vec<&'static str> {
    let is_choosy = |queue: &Arc<ClusterQueue>| {
        queue.namespace_selector.as_object().is_some_and(|selector| !selector.is_empty())
            || setup.kueue.as_ref().is_some_and(|kueue| kueue.jobs.has_selector)
    };
    let has_in_cohort = |dispatches: bool| {
        setup.queues.values().any(|it| it.share.parent.is_some() && setup.multikueue_check(it).is_some() == dispatches)
    };
    let mut kinds = Vec::from_iter((has_in_cohort(true) && has_in_cohort(false)).then_some("Cohort"));
    if setup.queues.values().any(is_choosy) {
        let needs_labels = setup.queues.values().any(|queue| selector::needs_labels(&queue.namespace_selector))
            || setup.kueue.as_ref().is_some_and(|kueue| kueue.jobs.selects_by_label());
        kinds.extend(["LocalQueue"].into_iter().chain(needs_labels.then_some("Namespace")));
    }
    kinds
}

pub(super) fn check(on: &Examined<'_>) -> Vec<Flaw> {
    let mut locals = BTreeMap::<&str, Vec<Reference>>::new();
    for ((namespace, name), local) in &on.setup.local_queues {
        locals.entry(&local.cluster_queue).or_default().push(Reference::local_queue(namespace, name));
    }
    let queues = on.setup.queues.iter().filter(|(_, queue)| !queue.is_terminating);
    let closed = queues.filter_map(|(name, queue)| {
        no_namespace(on.setup, name, queue, locals.remove(name.as_str()).unwrap_or_default())
    });
    closed.chain(on.trees.iter().filter_map(|(queues, _)| cycle(on, queues))).collect()
}

fn no_namespace(setup: &Setup, name: &str, queue: &ClusterQueue, locals: Vec<Reference>) -> Option<Flaw> {
    let flaw = |text, advice: &str| Flaw::new(FlawKind::NoNamespace, Reference::queue(name), text, advice);
    if queue.namespace_selector.is_null() {
        let text = format!("ClusterQueue {name} has no `namespaceSelector`, so it admits nothing.");
        let advice = "Write `namespaceSelector: {}` for every namespace, or name some in `namespaces`.";
        return (!queue.groups.is_empty() || !locals.is_empty()).then(|| flaw(text, advice));
    }
    let (mut refused, mut unmanaged) = (BTreeSet::new(), BTreeSet::new());
    for namespace in locals.iter().map(|local| local.namespace.clone()) {
        // Whoever makes a namespace that is still missing may give it any labels.
        let labels = setup.namespaces.get(&namespace)?;
        if !selector::matches(&queue.namespace_selector, labels) {
            refused.insert(namespace);
        } else if setup.kueue.as_ref().is_some_and(|kueue| !kueue.jobs.covers(labels, true)) {
            unmanaged.insert(namespace);
        } else {
            return None;
        }
    }
    let (mut causes, mut cures) = (Vec::new(), Vec::new());
    if !refused.is_empty() {
        causes.push(format!("its `namespaceSelector` leaves out {}", listed(&refused, 5)));
        cures.push("the queue's `namespaces` or `namespace_selector`");
    }
    if !unmanaged.is_empty() {
        let names = listed(&unmanaged, 5);
        causes.push(format!("Kueue's `managedJobsNamespaceSelector` leaves out {names}, where jobs run without quota"));
        cures.push("`managedJobsNamespaceSelector`");
    }
    let text = format!("ClusterQueue {name} admits nothing from its LocalQueues: {}.", causes.join(", and "));
    let advice = format!("Label the namespace, or widen {}.", cures.join(" and "));
    (!causes.is_empty()).then(|| flaw(text, &advice).with(locals).with((!unmanaged.is_empty()).then(controller)))
}

fn cycle(on: &Examined<'_>, queues: &[&str]) -> Option<Flaw> {
    let (name, queue) = on.setup.queues.get_key_value(*queues.first()?)?;
    let Root::Cycle(first) = on.setup.root_of(name, queue) else { return None };
    let cohorts = on.setup.ancestors(on.setup.cohorts.get(first)?);
    let text = format!(
        "Cohort {first} is its own ancestor: its parent is {}. Kueue admits nothing in the queues below it: {}.",
        cohorts.join(", whose parent is "),
        listed(queues, 5),
    );
    let flaw =
        Flaw::new(FlawKind::CohortCycle, Reference::new("Cohort", first), text, "Take the parent off one of them.");
    Some(flaw.with(cohorts.iter().map(|cohort| Reference::new("Cohort", cohort))))
}
