//! A worker with `retire`. No resource wants anything there, so each one's next apply deletes what it has there.

mod installs;
mod readiness;

use std::collections::{BTreeMap, BTreeSet};

pub use installs::{LeavingInstall, held_back, put_off, uninstall};
pub use readiness::refusals;

use super::record::{Entries, Private};
use super::session::Session;
use crate::diagnostic::Diagnostics;
use crate::fleet::{Fleet, Outcome};
use crate::reconcile::Phase;

/// What a run knows of the workers that retire.
#[derive(Default)]
pub struct Retirements {
    job_checks: readiness::JobChecks,
    installs: installs::LeavingInstalls,
}

/// The retiring workers on which a resource with these entries still has something.
pub fn leaving<'a>(fleet: &'a Fleet, before: &Entries) -> BTreeSet<&'a str> {
    fleet.retiring().filter(|name| before.contains_key(*name)).collect()
}

/// The retiring workers that one apply has to empty.
pub struct Departures<'a> {
    /// Those that its own rollout empties.
    pub now: BTreeSet<&'a str>,
    /// Those that it leaves to [`uninstall`].
    pub later: BTreeSet<&'a str>,
}

impl<'a> Departures<'a> {
    /// Fails if one of the workers may not retire now.
    pub async fn check(
        session: &'a Session,
        before: &Entries,
        private: &Private,
        is_put_off: bool,
    ) -> Result<Self, Diagnostics> {
        let fleet = &session.context.fleet;
        // State has no entries for the objects of a failed first apply, or of the instance that this one replaces.
        let workers =
            if private.predecessors.inherited.is_empty() { leaving(fleet, before) } else { fleet.retiring().collect() };
        let refused = refusals(session, &workers, Phase::Apply).await;
        if refused.has_errors() {
            return Err(refused);
        }
        let (now, later) = if is_put_off { (BTreeSet::new(), workers) } else { (workers, BTreeSet::new()) };
        Ok(Self { now, later })
    }

    /// The outcomes of the other retiring workers, which the resource has left already.
    pub fn done(&self, fleet: &Fleet) -> BTreeMap<String, Outcome> {
        let left = fleet.retiring().filter(|name| !self.now.contains(name) && !self.later.contains(name));
        left.map(|name| (name.to_owned(), Outcome::Done)).collect()
    }

    /// The workers that may still hold something of the resource after its rollout.
    pub fn unfinished(
        &self,
        outcomes: &BTreeMap<String, Outcome>,
        has_postponed: impl Fn(&str) -> bool,
    ) -> Vec<String> {
        let is_emptied = |name: &str| matches!(outcomes.get(name), Some(Outcome::Done)) && !has_postponed(name);
        let unfinished = self.now.iter().filter(|name| !is_emptied(name)).chain(&self.later);
        unfinished.map(|name| (*name).to_owned()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Error;

    #[test]
    fn a_worker_is_left_only_once_its_turn_has_deleted_everything() {
        let departures = Departures { now: ["down", "empty", "held", "skipped"].into(), later: ["install"].into() };
        let down = Outcome::Unreachable(Error::Connect("refused".to_owned()));
        let outcomes = [("down", down), ("empty", Outcome::Done), ("held", Outcome::Done)];
        let outcomes = outcomes.map(|(name, outcome)| (name.to_owned(), outcome)).into();
        assert_eq!(departures.unfinished(&outcomes, |name| name == "held"), ["down", "held", "skipped", "install"]);
    }
}
