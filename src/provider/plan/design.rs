//! When a plan tells of the flaws that its run brings into the design: once the other resources have had their say.
//! What it cannot judge, as with a value that is not known yet, it leaves to the apply's last call.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use crate::diagnostic::Diagnostics;
use crate::impact::Coverage;
use crate::provider::invocation::Invocation;
use crate::provider::plan_note::PlanNotes;
use crate::provider::session::{InCall, Session};
use crate::report::Notice;
use crate::run::Questions;

/// How long Terraform must have made no call, and the longest that a plan waits in any case.
const LIMITS: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(600));

/// With more queues than this on all clusters, to judge after every resource would take a time that grows with the
/// square of the run. The last of the resources that are planned side by side then judges for them all.
const MANY_QUEUES: usize = 50;

/// What the plans of one run share.
#[derive(Default)]
pub struct DesignTurns {
    /// The plans that have begun, and have not come to the design yet.
    to_come: AtomicUsize,
    /// One call waits for all, so that it holds back as few resources as can be.
    has_waiter: AtomicBool,
    questions: Questions<()>,
}

/// One resource's plan, from its start.
pub struct DesignTurn<'a>(InCall<'a>);

impl<'a> DesignTurn<'a> {
    pub fn begin(session: InCall<'a>) -> Self {
        session.design_turns.to_come.fetch_add(1, Relaxed);
        Self(session)
    }

    /// Ends the plan of the resource with this `id`. Unless `is_known`, its changes have not been judged.
    pub async fn warnings(self, resource_type: &str, id: String, is_known: bool) -> Diagnostics {
        let InCall { session, call } = self.0;
        let (turns, assessor, context) = (&session.design_turns, &session.assessor, &session.context);
        let coverage = coverage(resource_type, !id.is_empty() && !session.refreshed.load(Relaxed));
        let queues = assessor.note_planned(id, is_known, coverage).await;
        drop(self);
        let is_left_to_others = || queues > MANY_QUEUES && turns.to_come.load(Relaxed) > 0;
        let has_flaws = || assessor.has_flaws(&context.fleet, &context.clusters);
        // Terraform plans each resource again during an apply, whose writes a warning must not hold up.
        while !call.run.is_applying() && !session.notes.is_replanning() && !is_left_to_others() {
            if !has_flaws().await {
                return assessor.tell_unread().await;
            }
            // The call that waits already will report for this one.
            if turns.has_waiter.swap(true, Relaxed) {
                break;
            }
            let stands = AtomicBool::new(true);
            let is_open = |()| async {
                stands.store(!call.run.is_applying() && !is_left_to_others() && has_flaws().await, Relaxed);
                stands.load(Relaxed)
            };
            turns.questions.wait(call, (), LIMITS, is_open).await;
            turns.has_waiter.store(false, Relaxed);
            if stands.load(Relaxed) {
                return assessor.tell_flaws(&context.fleet, &context.clusters).await;
            }
        }
        Diagnostics::default()
    }
}

fn coverage(resource_type: &str, is_unrefreshed: bool) -> Coverage {
    let Invocation { targets, has_one_slot, .. } = Invocation::get();
    // With no refresh, this may be an apply whose command line could not be read.
    if *has_one_slot || is_unrefreshed {
        Coverage::Unknown
    } else if targets.is_empty() {
        Coverage::All
    } else {
        Coverage::Targets { are_reached: targets.iter().all(|target| target.contains(&format!("{resource_type}."))) }
    }
}

/// Ends a plan. Gives the warnings that waited for a resource that never came.
pub async fn leave_to_apply(session: Option<&Session>, notes: &PlanNotes, shown: Vec<Notice>) -> Diagnostics {
    let Some(Session { assessor, context, .. }) = session else {
        notes.leave(shown, true);
        return Diagnostics::default();
    };
    let (held, may_be_mended) = (assessor.tell_held_flaws().await, notes.has_unknown_values());
    let has_pending = context.fleet.members().iter().any(|it| !it.paused && context.cluster(&it.name).is_none());
    notes.leave(shown, has_pending || !held.is_empty());
    if may_be_mended { Diagnostics::default() } else { held }
}

/// For the last change of an apply whose plan has left the design to it.
pub async fn judge_at_apply(Session { assessor, context, notes, .. }: &Session) -> Diagnostics {
    let found = assessor.tell_all_flaws(&context.fleet, &context.clusters).await;
    found.into_iter().filter(|warning| !notes.was_shown(warning)).collect()
}

impl Drop for DesignTurn<'_> {
    fn drop(&mut self) {
        self.0.design_turns.to_come.fetch_sub(1, Relaxed);
    }
}
