//! What a plan says of clusters that leave the fleet, are drained, or have changed places.

use std::sync::Arc;

use crate::cluster::{Live, View};
use crate::concurrency::each;
use crate::diagnostic::{Diagnostic, Diagnostics, Path};
use crate::fleet::Role;
use crate::kinds;
use crate::kueue::lifecycle;
use crate::marks::FLEET;
use crate::provider::record::{Entries, Private};
use crate::provider::session::Session;
use crate::scheduler::queues::Load;
use crate::syntax::prose::{counted, listed};

/// A warning for each cluster that is in state, and no longer in the fleet.
pub async fn forgotten(session: &Session, before: &Entries) -> Diagnostics {
    let (fleet, mut warnings) = (&session.context.fleet, Diagnostics::default());
    for name in before.keys().filter(|name| fleet.member(name).is_none()) {
        let advice = "\n\nKueue starts a disconnected worker's workloads again elsewhere. To retire a worker gently, set \
                      `drain = true`, wait for them, and set `retire = true` before you remove it.";
        let dispatched = match fleet.manager().and_then(|manager| session.context.cluster(&manager.name)) {
            Some(manager) => match session.assessor.dispatched_to(manager, name).await {
                Ok(0) => " Unfinished jobs that the manager has sent there: 0.".to_owned(),
                Ok(count) => format!(" Unfinished jobs that the manager has sent there: {count}.{advice}"),
                Err(error) => format!(" It is not known whether the manager has sent jobs there: {error}.{advice}"),
            },
            None => String::new(),
        };
        let detail = format!(
            "Cluster {name:?} is no longer in the provider's `clusters`, so it is forgotten, and what was installed \
             there is left behind.{dispatched}"
        );
        warnings.push(Diagnostic::warning(format!("Cluster {name:?} is left behind"), detail));
    }
    warnings
}

/// How many jobs each drained cluster still runs, and which of its queues still admit, whoever owns them.
pub async fn drained(session: &Session) -> Diagnostics {
    let drained = session.context.fleet.staying().filter(|member| member.drain);
    let looks = drained.filter_map(|member| session.context.cluster(&member.name)).map(|cluster| async move {
        let name = cluster.name();
        let queues = match cluster.list_any_version(&lifecycle::query("ClusterQueue"), View::Shared).await {
            Ok(queues) => queues,
            Err(error) => {
                let detail =
                    format!("It is not known how many jobs cluster {name:?} runs, or whether it admits more: {error}");
                return Diagnostic::warning(format!("Cluster {name:?} has `drain`, and could not be checked"), detail);
            }
        };
        let (mut jobs, mut admitting) = (0, Vec::new());
        for (live, queue) in queues.iter().map(|live| (live, live.json())) {
            jobs = Load::read(&queue).reserving.unwrap_or(0).saturating_add(jobs);
            admitting.extend((!kinds::is_stopped(&queue) && !live.is_terminating()).then_some(live));
        }
        let is_own = |live: &&Arc<Live>| live.label(FLEET) == Some(session.context.fleet.name());
        let (own, others): (Vec<_>, Vec<_>) = admitting.into_iter().partition(is_own);
        let names = |queues: &[&Arc<Live>]| listed(queues.iter().map(|live| &live.id.name), 20);
        let is_worker = session.context.fleet.role_of(name) == Role::Worker;
        let detail = match (own.is_empty(), others.is_empty()) {
            (true, true) if is_worker && jobs == 0 => {
                "No queue there admits a job. If it is to leave the fleet, set `retire = true` on it.".to_owned()
            }
            (true, true) => "No queue there admits a job.".to_owned(),
            (false, true) => format!("These ClusterQueues admit jobs there until `drain` is applied: {}.", names(&own)),
            (_, false) => format!(
                "These ClusterQueues still admit jobs there: {}. `drain` holds only this state's, so give them the stop \
                 policy `Hold`.",
                names(&others)
            ),
        };
        let jobs = counted(usize::try_from(jobs).unwrap_or(usize::MAX), "job");
        Diagnostic::warning(format!("Cluster {name:?} has `drain`, and runs {jobs}"), detail)
    });
    each(looks.collect::<Vec<_>>()).await.into_iter().collect()
}

/// An error for each name that now leads to the cluster which state knows under another.
pub async fn swapped(session: &Session, private: &Private) -> Diagnostics {
    let (now, mut errors) = (session.context.clusters.fingerprints().await, Diagnostics::default());
    for (name, other) in private.swapped(&now) {
        let detail = format!(
            "`clusters[{name:?}]` now leads to the cluster that was {other:?}, as the UID of its `kube-system` shows. An \
             apply would give it the other's quota and credentials, and the manager would lose its jobs.\n\nCorrect the \
             connection. To reuse the name on purpose, first remove {name:?} from `clusters` and apply."
        );
        let error = Diagnostic::error(format!("The name {name:?} now leads to another cluster"), detail);
        errors.push(error.at(Path::root("clusters")));
    }
    errors
}

/// The warning if the user may not read what tells one cluster from another. A lone cluster has no other.
pub async fn unidentified(session: &Session) -> Option<Diagnostic> {
    let names = session.context.clusters.unidentified().await;
    let detail = format!(
        "The provider's user may not get the Namespace `kube-system` on {}. So it is not known whether two entries of \
         `clusters` lead to one cluster, or have changed places.\n\nGrant `get` on that Namespace, or check the \
         connections by hand.",
        listed(names.iter().map(|name| format!("{name:?}")), 10),
    );
    (!names.is_empty() && session.context.fleet.members().len() > 1)
        .then(|| Diagnostic::warning("The clusters could not be told apart", detail))
}
