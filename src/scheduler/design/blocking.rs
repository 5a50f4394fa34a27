//! Designs under which one thing holds up others.

use super::{Examined, Flaw, FlawKind, controller};
use crate::kueue::objects::Reference;
use crate::scheduler::amount::Amount;
use crate::scheduler::queues::ClusterQueue;
use crate::scheduler::settings::KueueSettings;
use crate::scheduler::setup::Setup;
use crate::syntax::prose::listed;

/// Beside those that end in `-system`, the namespaces in which platforms and common add-ons run.
const SYSTEM_NAMESPACES: [&str; 6] =
    ["argocd", "cert-manager", "gpu-operator", "ingress-nginx", "monitoring", "openshift"];
const SYSTEM_PREFIXES: [&str; 2] = ["gke-managed-", "openshift-"];

pub(super) fn check(on: &Examined<'_>) -> Vec<Flaw> {
    let strict = on.setup.queues.iter().filter(|(_, queue)| queue.is_strict_fifo);
    strict.filter_map(|(name, queue)| borrowing_head(on, name, queue)).chain(held_system(on.setup)).collect()
}

/// Whether Kueue holds, in a namespace, the work that names no queue. A LocalQueue `default` would take that in.
fn holds(setup: &Setup, kueue: &KueueSettings, namespace: &str) -> bool {
    kueue.jobs.covers(&setup.labels_of(namespace), false)
        && !setup.local_queues.contains_key(&(namespace.into(), "default".into()))
}

/// Whether, with these settings, no new pod of a Deployment in the namespace could start.
pub fn holds_pods(setup: &Setup, kueue: &KueueSettings, namespace: &str) -> bool {
    kueue.jobs.manages_deployments() && holds(setup, kueue, namespace)
}

fn held_system(setup: &Setup) -> Option<Flaw> {
    let kueue = setup.running_kueue().filter(|kueue| kueue.jobs.without_queue_name)?;
    let is_system = |name: &str| {
        name.ends_with("-system")
            || SYSTEM_NAMESPACES.contains(&name)
            || SYSTEM_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
    };
    let held: Vec<_> = setup.namespaces.keys().filter(|name| is_system(name) && holds(setup, kueue, name)).collect();
    let has_pods = kueue.jobs.manages_deployments();
    let text = format!(
        "With `manageJobsWithoutQueueName`, Kueue holds each new {} in {}, where no queue admits it.",
        if has_pods { "pod and job" } else { "job" },
        listed(&held, 8),
    );
    let advice = "Set `managedJobsNamespaceSelector` to pick only the namespaces of your teams.";
    let degree = Amount::try_from(held.len()).unwrap_or_default();
    let flaw = Flaw::new(FlawKind::HoldsSystem, controller(), text, advice).of_degree(degree << u8::from(has_pods));
    (!held.is_empty()).then_some(flaw)
}

fn borrowing_head(on: &Examined<'_>, name: &str, queue: &ClusterQueue) -> Option<Flaw> {
    // With no other queue, nobody can take what it borrows from its cohort.
    if on.neighbours(name).len() < 2 {
        return None;
    }
    let owns = |resource: &str| queue.share.quotas.iter().any(|(of, it)| of.resource == resource && it.nominal > 0);
    let borrowed = queue.share.quotas.keys().filter(|of| on.ceiling(name, of) > 0 && !owns(&of.resource));
    let resource = &borrowed.min_by_key(|of| !of.is_device())?.resource;
    let text = format!(
        "ClusterQueue {name} is `StrictFIFO` and has no {resource} of its own. Its first job waits for as long as other \
         queues use theirs, and holds up every job behind it."
    );
    let advice = format!("Use `BestEffortFIFO`, or give the queue a quota of {resource}.");
    Some(Flaw::new(FlawKind::HeadMustBorrow, Reference::queue(name), text, advice))
}
