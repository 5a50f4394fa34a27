//! What must wait for a cluster that lacks a change and cannot take its turn. Pure.

use std::collections::BTreeSet;

use super::reconciler::{FleetPlan, FleetReconciler};
use super::waves::{Candidate, Order, Rollout, stage_of};
use crate::diagnostic::Diagnostic;
use crate::role::Role;
use crate::syntax::prose::listed;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Hold<'a> {
    /// A stage has `absent` clusters, so the rest of it and all later stages are `held`.
    Stage { absent: Vec<&'a str>, held: Vec<&'a str> },
    /// The manager would drop these workers, for want of permissions there.
    Manager { manager: &'a str, workers: Vec<&'a str> },
}

impl<'a> Hold<'a> {
    /// The clusters that get no turn.
    pub(super) fn held(self) -> Vec<&'a str> {
        match self {
            Self::Stage { held, .. } => held,
            Self::Manager { manager, .. } => vec![manager],
        }
    }

    pub(super) fn error(&self) -> Diagnostic {
        let quoted = |names: &[&str]| listed(names.iter().map(|name| format!("{name:?}")), 10);
        match self {
            Self::Stage { absent, held } => {
                let detail = format!(
                    "`rollout.canary` or `rollout.stages` names {}, which is paused or cannot be read, and has not had \
                     this change. These clusters must not get it first, so the apply leaves them and fails: {}.\n\n\
                     Apply when it is back, or take it out of `rollout`.",
                    quoted(absent),
                    quoted(held),
                );
                Diagnostic::error("The rollout is held back for its canary or a stage", detail)
            }
            Self::Manager { manager, workers } => {
                let detail = format!(
                    "With this change the manager {manager:?} needs a wider role on every worker, and these are paused \
                     or cannot be read: {}. The manager would drop them and start their jobs again elsewhere. So the \
                     other workers get the change, the manager does not, and the apply fails.\n\nApply when those \
                     workers are back, or leave the new framework out until then.",
                    quoted(workers),
                );
                Diagnostic::error("The manager is held back for a worker", detail)
            }
        }
    }
}

/// What a plan says of the hold that an apply would meet now. `outdated` names the clusters that lack the change.
pub fn warning(
    reconciler: &FleetReconciler<'_>,
    plans: &FleetPlan<'_>,
    outdated: &BTreeSet<&str>,
) -> Option<Diagnostic> {
    let is_absent = |name: &&str| {
        plans.get(name).is_some_and(Result::is_err) || reconciler.fleet.member(name).is_some_and(|member| member.paused)
    };
    let lacking: BTreeSet<_> = outdated.iter().copied().filter(is_absent).collect();
    let readable =
        plans.iter().filter(|_| !lacking.is_empty()).filter_map(|(name, plan)| Some((name, plan.as_ref().ok()?)));
    let candidates: Vec<_> = readable.map(|(name, plan)| reconciler.candidate(name, &plan.changes)).collect();
    Some(of(reconciler, &candidates, &lacking)?.error().into_warning())
}

/// `lacking` names the clusters that cannot take their turn and have not had the change.
pub(super) fn of<'a>(
    reconciler: &FleetReconciler<'_>,
    candidates: &[Candidate<'a>],
    lacking: &BTreeSet<&'a str>,
) -> Option<Hold<'a>> {
    let Order::Staged(rollout) = reconciler.strategy.order() else { return None };
    staged(rollout, candidates, lacking)
}

fn staged<'a>(rollout: &Rollout, candidates: &[Candidate<'a>], lacking: &BTreeSet<&'a str>) -> Option<Hold<'a>> {
    // A first install has nothing to break.
    let is_changed = |one: &&Candidate<'_>| one.has_changes && one.controller.is_running;
    if let Some(first) = lacking.iter().filter_map(|name| rollout.stage_of(name)).min() {
        let held = candidates.iter().filter(|one| stage_of(one, rollout).is_none_or(|stage| stage >= first));
        if held.clone().any(|one| is_changed(&one)) {
            let absent = lacking.iter().copied().filter(|name| rollout.stage_of(name) == Some(first)).collect();
            return Some(Hold::Stage { absent, held: held.map(|one| one.name).collect() });
        }
    }
    let mut changed = candidates.iter().filter(is_changed);
    let manager = changed.find(|one| one.role == Role::Manager && one.controller.needs_workers)?.name;
    (!lacking.is_empty()).then(|| Hold::Manager { manager, workers: lacking.iter().copied().collect() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::ControllerState;

    #[test]
    fn a_cluster_that_lacks_the_change_holds_back_what_depends_on_it() {
        let cluster = |name, is_running, has_changes, needs_workers| Candidate {
            name,
            role: if name == "m" { Role::Manager } else { Role::Worker },
            has_changes,
            controller: ControllerState { is_running, needs_workers, ..ControllerState::default() },
        };
        let stages = vec![vec!["eu".to_owned()], vec!["us".to_owned()]];
        let rollout = Rollout { canary: vec!["staging".to_owned()], stages, ..Rollout::default() };
        let stage = |absent, held| Some(Hold::Stage { absent: vec![absent], held: vec![held] });
        for (candidate, lacking, expected) in [
            (cluster("a", true, true, false), &["staging"][..], stage("staging", "a")),
            (cluster("staging", true, true, false), &["eu"], None),
            (cluster("us", true, true, false), &["eu"], stage("eu", "us")),
            (cluster("a", true, true, false), &["eu", "us"], stage("eu", "a")),
            (cluster("m", true, true, true), &["b", "staging"], stage("staging", "m")),
            (cluster("a", true, true, false), &["b"], None),
            (cluster("a", false, true, false), &["staging"], None),
            (cluster("a", true, false, false), &["staging"], None),
            (cluster("m", true, true, true), &["b"], Some(Hold::Manager { manager: "m", workers: vec!["b"] })),
            (cluster("m", true, true, true), &[], None),
            (cluster("m", true, true, false), &["b"], None),
            (cluster("a", true, true, true), &["b"], None),
        ] {
            let found = staged(&rollout, &[candidate], &lacking.iter().copied().collect());
            assert_eq!(found, expected, "{candidate:?} without {lacking:?}");
        }
    }
}
