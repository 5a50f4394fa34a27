//! Refuses to retire a worker that has jobs, or that the manager cannot let go of.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use crate::cluster::Error;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::provider::session::Session;
use crate::reconcile::Phase;
use crate::scheduler::workload::Workload;
use crate::snapshot::reading::{Needs, Reading};
use crate::syntax::prose::{counted, listed};

/// How old a count of jobs may be when an apply asks for it. Resources that are applied side by side then share one.
const FRESH_FOR: Duration = Duration::from_secs(1);

/// By worker, when its jobs were last read, and the refusal that they gave.
pub type JobChecks = Mutex<BTreeMap<String, (Instant, Option<Diagnostic>)>>;

/// An error for each of these workers that may not retire now. A worker whose connection is not known is asked at apply.
pub async fn refusals(session: &Session, workers: &BTreeSet<&str>, phase: Phase) -> Diagnostics {
    let (asked, mut found) = (Instant::now(), Diagnostics::default());
    let paused_manager = session.context.fleet.manager().filter(|manager| manager.paused);
    for name in workers {
        if let Some(manager) = paused_manager {
            found.push(still_connected(name, &manager.name));
            continue;
        }
        let Some(cluster) = session.context.cluster(name) else { continue };
        let mut known = session.retirements.job_checks.lock().await;
        if known.get(*name).is_none_or(|(read, _)| phase == Phase::Apply && *read + FRESH_FOR < asked) {
            let (read, everything) = (Instant::now(), Needs { everything: true, ..Needs::default() });
            let refusal = match Reading::default().workloads(cluster, &everything).await {
                Ok(workloads) => busy(name, &workloads.iter().map(|workload| &**workload).collect::<Vec<_>>()),
                Err(error) => Some(unread(name, &error)),
            };
            known.insert((*name).to_owned(), (read, refusal));
        }
        found.extend(known.get(*name).and_then(|(_, refusal)| refusal.clone()));
    }
    found
}

/// A copy of a job that waits on the manager does not count, since another worker can run that job.
fn busy(worker: &str, workloads: &[&Workload]) -> Option<Diagnostic> {
    let (mut running, mut waiting) = (BTreeSet::new(), BTreeSet::new());
    for workload in workloads {
        let name = match &workload.owner {
            Some(owner) => format!("{}/{} {}", workload.namespace(), owner.kind, owner.name),
            None => format!("{}/{}", workload.namespace(), workload.name),
        };
        if workload.reservation.is_some() {
            running.insert(name);
        } else if !workload.is_copy {
            waiting.insert(name);
        }
    }
    let mut paragraphs = Vec::new();
    if !running.is_empty() {
        paragraphs.push(format!(
            "These jobs hold quota on {worker:?}: {}. Apply `drain = true` in place of `retire`, and set `retire` when \
             they have ended. `terraform-provider-kueue wait --worker CONTEXT --idle` waits for that.",
            listed(&running, 10),
        ));
    }
    if !waiting.is_empty() {
        paragraphs.push(format!(
            "These jobs were submitted to {worker:?} itself, and wait there: {}. No other cluster would run them, so let \
             them run first, or submit them elsewhere and delete them.",
            listed(&waiting, 10),
        ));
    }
    let summary =
        format!("Cluster {worker:?} cannot retire while it has {}", counted((&running | &waiting).len(), "job"));
    (!paragraphs.is_empty()).then(|| Diagnostic::error(summary, paragraphs.join("\n\n")))
}

fn still_connected(worker: &str, manager: &str) -> Diagnostic {
    let detail = format!(
        "The manager {manager:?} is `paused`, so it cannot be disconnected from {worker:?}, and would keep a valid token. \
         Use `drain = true` in place of `retire` until the manager is back."
    );
    Diagnostic::error(format!("Cluster {worker:?} cannot retire while the manager is paused"), detail)
}

fn unread(worker: &str, error: &Error) -> Diagnostic {
    let detail = format!(
        "Cluster {worker:?} has `retire`, and it is not known whether it has jobs: {error}\n\nTry again when its \
         Workloads can be listed. If the cluster is gone for good, remove it from `clusters` instead."
    );
    Diagnostic::error(format!("Cluster {worker:?} cannot retire while its jobs cannot be read"), detail)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::snapshot::recorder::Recorder;

    #[test]
    fn a_job_keeps_a_worker_unless_it_only_waits_there_for_the_manager() {
        let (copy, admitted) =
            (json!({"kueue.x-k8s.io/multikueue-origin": "m"}), json!({"admission": {"clusterQueue": "q"}}));
        let cases: [(&Json, &Json, Option<&str>); 4] = [
            (&copy, &json!({}), None),
            (&copy, &admitted, Some("hold quota on \"w\": ml/a.")),
            (&json!({}), &admitted, Some("hold quota on \"w\": ml/a.")),
            (&json!({}), &json!({}), Some("wait there: ml/a.")),
        ];
        for (labels, status, expected) in cases {
            let served = json!({"metadata": {"namespace": "ml", "name": "a", "labels": labels}, "status": status});
            let workload = Recorder::default().record(serde_json::from_value(served).unwrap()).unwrap();
            let detail = busy("w", &[&workload]).map(|refusal| refusal.detail);
            assert_eq!(detail.is_some(), expected.is_some(), "{labels} {status}");
            assert!(detail.unwrap_or_default().contains(expected.unwrap_or_default()), "{labels} {status}");
        }
    }
}
