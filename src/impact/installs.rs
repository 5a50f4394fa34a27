//! Refuses a Configuration under which Kueue would hold the pods of the provider's own installs, since neither their
//! rollout nor its rollback could then finish.

use std::collections::{BTreeMap, BTreeSet};

use super::summary::Impact;
use super::survey::Edited;
use super::wording::warnings::named_clusters;
use crate::cluster::{Cluster, Detail, Kind, Query, View};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fleet::Proposal;
use crate::marks::CONFIG_HASH;
use crate::operator::placed;
use crate::reconcile::{Owner, Phase};
use crate::release::OPERATORS;
use crate::scheduler::design::holds_pods;
use crate::scheduler::setup::{Edit, Setup};
use crate::syntax::json::Lookup;
use crate::syntax::prose::listed;

/// By cluster, the namespaces of the job operators whose pods the run replaces.
#[derive(Default)]
pub struct Installs(BTreeMap<String, BTreeSet<String>>);

/// By cluster, the namespace in which this change starts a job operator's pods.
pub fn rollouts(proposal: &Proposal<'_>) -> BTreeMap<String, String> {
    let Some(operator) = proposal.operator.filter(|operator| !operator.is_kueue()) else { return BTreeMap::new() };
    let all = proposal.changes.iter().map(|(cluster, changes)| (*cluster, *changes, placed(operator, changes)));
    let rolling = all.filter(|(_, changes, it)| changes.object(&it.deployment_id()).is_some_and(|it| it.needs_write()));
    rolling.map(|(cluster, _, operator)| (cluster.to_owned(), operator.namespace.to_string())).collect()
}

impl Installs {
    /// Whichever of the two resources comes second gives the error, so the order decides nothing.
    pub async fn check(&mut self, impact: &Impact, proposal: &Proposal<'_>, edited: &Edited) -> Diagnostics {
        let mut held = BTreeMap::<bool, (BTreeSet<String>, BTreeSet<String>)>::new();
        let rollouts = rollouts(proposal);
        for (name, design) in proposal.changes.keys().filter_map(|name| impact.setups.get_key_value(*name)) {
            // A label that this run gives a namespace may come too late.
            let holds = |under: &Setup, namespace: &str| {
                under.running_kueue().is_some_and(|kueue| holds_pods(&design.before, kueue, namespace))
            };
            let planned = self.0.entry(name.clone()).or_default();
            let mut namespaces = BTreeSet::from_iter(rollouts.get(name).cloned());
            planned.extend(namespaces.iter().cloned());
            let mut edits = edited.get(name).into_iter().flat_map(|proposed| proposed.edits.values());
            if edits.any(|edit| matches!(edit, Edit::Kueue(Some(next)) if next.jobs.without_queue_name))
                && let Some(cluster) = proposal.clusters.get(name)
            {
                let all = installed(cluster, proposal.fleet.name()).await.into_iter().chain(planned.iter().cloned());
                namespaces.extend(all.filter(|namespace| !holds(&design.before, namespace)));
            }
            for namespace in namespaces.into_iter().filter(|namespace| holds(&design.after, namespace)) {
                // A Configuration that holds them already may be mended by a resource that is still to be planned.
                let is_certain = proposal.phase == Phase::Apply || !holds(&design.before, &namespace);
                let (clusters, namespaces) = held.entry(is_certain).or_default();
                clusters.insert(name.clone());
                namespaces.insert(namespace);
            }
        }
        let report = |(is_certain, (clusters, namespaces)): (bool, (BTreeSet<String>, BTreeSet<String>))| {
            let detail = format!(
                "On {}, `manageJobsWithoutQueueName` makes Kueue hold each new pod in {}, where no queue admits it. The \
                 provider runs a controller there, whose next rollout could neither finish nor be put back.\n\nSet \
                 `managedJobsNamespaceSelector` in Kueue's Configuration to pick only the namespaces of your teams, and \
                 apply that first.",
                named_clusters(&clusters),
                listed(namespaces, 5),
            );
            let refusal = Diagnostic::error("Kueue would block the provider's own rollout", detail);
            if is_certain { refusal } else { refusal.into_forecast() }
        };
        held.into_iter().map(report).collect()
    }
}

/// The namespaces of the fleet's controllers. The comparison shares this list of Deployments, and reports its failure.
async fn installed(cluster: &Cluster, fleet: &str) -> BTreeSet<String> {
    let query = Query::new(Kind::deployment(), Detail::Full).labelled(Owner::fleet_selector(fleet));
    let deployments = cluster.list(&query, View::Shared).await.unwrap_or_default();
    let controllers = deployments.iter().filter(|live| {
        OPERATORS.iter().any(|operator| operator.image_in(live).is_some())
            || !live.json().at(&["spec", "template", "metadata", "annotations", CONFIG_HASH]).is_null()
    });
    controllers.filter_map(|live| live.id.namespace.clone()).collect()
}
