//! Which resources are in this state, as far as Terraform's calls to this process show.
//!
//! Terraform never tells a provider what else is in the state. But a plan makes a call for every resource, and an apply
//! for every one that changes. Seeing a call with an id is the proof that the objects with that id are this state's.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::ownership::handover::Handover;

/// How long after Terraform's last call another is still expected.
const FOR_A_CALL: Duration = Duration::from_secs(5);

/// How long a destroy gives a create that is just starting, or is between its plan and its apply.
const FOR_A_CREATE: Duration = Duration::from_millis(200);

const POLL: Duration = Duration::from_millis(20);

/// Terraform's default limit on calls at once. With this many waiting, it starts no other call.
const PARALLELISM: usize = 10;

#[derive(Default)]
pub struct Instances(Mutex<Seen>);

#[derive(Default)]
struct Seen {
    ids: BTreeSet<String>,
    /// The ids that have been waited for in vain.
    absent: BTreeSet<String>,
    has_destroy: bool,
    /// The calls in flight that are not waiting for another: for resources in state, and for creates.
    calls: usize,
    creates: usize,
    waiting: usize,
    /// When a call last showed that Terraform is still getting on with the state's resources.
    last_progress: Option<Instant>,
    last_create: Option<Instant>,
    reported: BTreeSet<String>,
    /// Notes that are written once Terraform shows the id.
    awaited: Vec<(String, Handover)>,
}

/// What is known of some ids after waiting for Terraform's calls.
pub struct Proof {
    pub in_state: BTreeSet<String>,
    /// Terraform could not get to these while the call waited.
    pub undecided: BTreeSet<String>,
}

/// Counts one of Terraform's calls as in flight until it is dropped.
pub struct Call<'a> {
    instances: &'a Instances,
    is_create: bool,
}

/// Counts a call as waiting, and not as in flight, until it is dropped.
struct Waiting<'a>(&'a Call<'a>);

impl Seen {
    fn counter(&mut self, is_create: bool) -> &mut usize {
        if is_create { &mut self.creates } else { &mut self.calls }
    }
}

impl Instances {
    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn note(&self, id: &str) {
        if !id.is_empty() {
            let mut seen = self.seen();
            seen.ids.insert(id.to_owned());
            seen.last_progress = Some(Instant::now());
            // Without its note, the apply finds out by itself or refuses.
            seen.awaited.extract_if(.., |(awaited, _)| awaited == id).for_each(|(_, handover)| _ = handover.note());
        }
    }

    /// Writes the note only if the id turns out to be in this state.
    pub fn note_when_seen(&self, id: &str, handover: Handover) {
        let mut seen = self.seen();
        if seen.ids.contains(id) { _ = handover.note() } else { seen.awaited.push((id.to_owned(), handover)) }
    }

    pub fn note_destroy(&self) {
        self.seen().has_destroy = true;
    }

    pub fn contains(&self, id: &str) -> bool {
        self.seen().ids.contains(id)
    }

    /// True only the first time for each subject, so that what many resources see is said once.
    pub fn is_first_report(&self, subject: &str) -> bool {
        self.seen().reported.insert(subject.to_owned())
    }

    pub fn call(&self, is_create: bool) -> Call<'_> {
        *self.seen().counter(is_create) += 1;
        Call { instances: self, is_create }
    }

    /// Lets the creates that are under way finish. One of them may be taking over the objects that a destroy is about
    /// to delete, which then stay as they are.
    pub async fn yield_to_creates(&self) {
        let started = Instant::now();
        let is_creating = || {
            let seen = self.seen();
            seen.creates > 0 || seen.last_create.unwrap_or(started).max(started).elapsed() < FOR_A_CREATE
        };
        while is_creating() {
            tokio::time::sleep(POLL).await;
        }
    }
}

impl Call<'_> {
    /// Finds which of `ids` are in this state. It waits while Terraform may still get to them.
    pub async fn prove(&self, ids: &BTreeSet<String>) -> Proof {
        let (_waiting, started) = (Waiting::new(self), Instant::now());
        loop {
            if let Some(found) = self.instances.seen().verdict(ids, started) {
                return found;
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

impl Seen {
    /// `None` while it is worth waiting.
    fn verdict(&mut self, ids: &BTreeSet<String>, started: Instant) -> Option<Proof> {
        // Many resources are renamed at once, and their creates keep Terraform from getting to the old instances.
        let is_blocking = self.waiting >= PARALLELISM && self.has_destroy;
        if !is_blocking
            && self.calls + self.creates == 0
            && self.last_progress.unwrap_or(started).max(started).elapsed() >= FOR_A_CALL
        {
            self.absent.extend(ids - &self.ids);
        }
        let undecided = &(ids - &self.ids) - &self.absent;
        (is_blocking || undecided.is_empty()).then(|| Proof { in_state: ids & &self.ids, undecided })
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        let mut seen = self.instances.seen();
        *seen.counter(self.is_create) -= 1;
        *if self.is_create { &mut seen.last_create } else { &mut seen.last_progress } = Some(Instant::now());
    }
}

impl<'a> Waiting<'a> {
    fn new(call: &'a Call<'a>) -> Self {
        let mut seen = call.instances.seen();
        *seen.counter(call.is_create) -= 1;
        seen.waiting += 1;
        Self(call)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let mut seen = self.0.instances.seen();
        *seen.counter(self.0.is_create) += 1;
        seen.waiting -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_in_state_only_once_terraform_has_shown_it() {
        let (now, long_ago) = (Instant::now(), Instant::now().checked_sub(FOR_A_CALL).unwrap());
        // Whether the id and a destroy were seen, the calls in flight and waiting, the start, and the verdict.
        let cases = [
            (true, false, 3, 1, now, Some(true)),
            (false, false, 0, 1, now, None),
            (false, false, 1, 1, long_ago, None),
            (false, false, 0, 1, long_ago, Some(false)),
            (false, true, 0, 1, long_ago, Some(false)),
            (false, false, 0, PARALLELISM, long_ago, Some(false)),
            (false, true, 0, PARALLELISM, now, Some(false)),
        ];
        let ids = BTreeSet::from(["id".to_owned()]);
        for case @ (is_seen, has_destroy, calls, waiting, started, expected) in cases {
            let mut seen = Seen { has_destroy, calls, waiting, ..Seen::default() };
            seen.ids.extend(ids.iter().filter(|_| is_seen).cloned());
            assert_eq!(seen.verdict(&ids, started).map(|proof| !proof.in_state.is_empty()), expected, "{case:?}");
        }
    }
}
