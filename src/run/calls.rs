//! Counts Terraform's calls. No call ends a run, so a time in which none gets on stands for its end.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::Instant;

use super::Run;
use crate::concurrency::lock;

#[derive(Default)]
pub(super) struct Counts {
    in_flight: usize,
    /// Those among them that wait for another, and so are no work in progress.
    waiting: usize,
    /// The most calls seen at once. Terraform has at least this many slots.
    slots: usize,
    last_progress: Option<Instant>,
    is_applying: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallKind {
    Read,
    Apply,
}

/// One call of Terraform's, for as long as it lasts.
pub struct Call<'a> {
    pub run: &'a Run,
    kind: CallKind,
    /// A call may wait on many clusters at once.
    waits: AtomicUsize,
    has_waited_in_vain: AtomicBool,
}

/// Counts a call as waiting for another until it is dropped.
pub struct Waiter<'a> {
    call: &'a Call<'a>,
    since: Instant,
}

impl Run {
    pub fn begin(&self, kind: CallKind) -> Call<'_> {
        let mut counts = lock(&self.counts);
        counts.in_flight += 1;
        counts.slots = counts.slots.max(counts.in_flight);
        counts.is_applying |= kind == CallKind::Apply;
        Call { run: self, kind, waits: AtomicUsize::new(0), has_waited_in_vain: AtomicBool::new(false) }
    }

    pub fn is_idle(&self) -> bool {
        lock(&self.counts).in_flight == 0
    }

    pub fn is_applying(&self) -> bool {
        lock(&self.counts).is_applying
    }

    /// Whether another call may wait. Half of the slots stay free for the calls that it waits for, or only one slot if it
    /// `is_alone`, with no other waiter to take its question. It takes the last free slot only if it `may_block`.
    pub(super) fn has_room(&self, is_alone: bool, may_block: bool) -> bool {
        let counts = lock(&self.counts);
        let most = if is_alone { counts.slots.saturating_sub(1) } else { counts.slots / 2 };
        counts.waiting < most.max(usize::from(may_block))
    }
}

impl Call<'_> {
    pub fn wait(&self) -> Waiter<'_> {
        let mut counts = lock(&self.run.counts);
        counts.waiting += usize::from(self.waits.fetch_add(1, Relaxed) == 0);
        Waiter { call: self, since: Instant::now() }
    }
}

impl Waiter<'_> {
    /// Whether all calls wait, and none has got on for as long as `patience`.
    pub fn is_in_vain(&self, patience: Duration) -> bool {
        let counts = lock(&self.call.run.counts);
        let since = counts.last_progress.map_or(self.since, |last| last.max(self.since));
        let is_in_vain = counts.in_flight == counts.waiting && since.elapsed() >= patience;
        self.call.has_waited_in_vain.fetch_or(is_in_vain, Relaxed);
        is_in_vain
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let mut counts = lock(&self.call.run.counts);
        counts.waiting -= usize::from(self.call.waits.fetch_sub(1, Relaxed) == 1);
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        let mut counts = lock(&self.run.counts);
        counts.in_flight -= 1;
        // Otherwise each call that gives up, and the plan before each apply, would make the others wait all over again.
        if !self.has_waited_in_vain.load(Relaxed) && (self.kind == CallKind::Apply || !counts.is_applying) {
            counts.last_progress = Some(Instant::now());
        }
    }
}
