//! What a plan asks the clusters, to say what its apply would refuse and what it would do to jobs.

use std::collections::BTreeSet;

use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fleet::{FleetReconciler, holds, unread_advice, unread_summary};
use crate::provider::session::Session;
use crate::reconcile::Phase;

/// What an apply to the `compared` clusters would refuse or warn of. A destroy begins with an ordinary plan, which no
/// state of the clusters may stop. So the refusals of a repair are only forecasts, which its apply makes true.
pub async fn preflight(
    session: &Session,
    reconciler: &FleetReconciler<'_>,
    compared: &BTreeSet<&str>,
    outdated: &BTreeSet<&str>,
    is_repair: bool,
) -> Diagnostics {
    let plans = reconciler.plan(Phase::Plan, |name| compared.contains(name), &BTreeSet::new()).await;
    let changes = plans.iter().filter_map(|(name, plan)| Some((*name, &plan.as_ref().ok()?.changes)));
    let guarded = reconciler.guard(Phase::Plan, changes.collect()).await;
    let mut diagnostics = Diagnostics::from_iter(holds::warning(reconciler, &plans, outdated));
    diagnostics.extend(reconciler.explain(&plans).await);
    for (name, plan) in plans {
        match plan {
            Ok(plan) => {
                let found = plan.unasked_takeover.iter().map(|takeover| takeover.refusal()).chain(plan.diagnostics);
                diagnostics.extend(found.map(|found| if is_repair { found.into_forecast() } else { found }));
            }
            Err(error) => {
                session.note_unknown(Some(name), format!("It could not be read: {error}"));
                let detail = format!(
                    "Cluster {name:?} cannot be checked: {error:#}\n\nAn apply that has a change for it does the other \
                     clusters and then fails. {}",
                    unread_advice(&error, reconciler.desired.is_empty()),
                );
                diagnostics.push(Diagnostic::warning(unread_summary(name, &error), detail));
            }
        }
    }
    diagnostics.extend(guarded);
    for name in compared {
        if reconciler.clusters.get(name).is_none() && reconciler.fleet.member(name).is_some_and(|one| !one.paused) {
            session.note_unknown(Some(name), "The connection is not known until apply.".to_owned());
        }
    }
    diagnostics
}
