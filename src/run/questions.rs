//! Questions that a later call may answer, such as whether some resource makes an object that is missing now.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use super::Call;
use crate::concurrency::lock;

pub struct Questions<Q>(Mutex<Asked<Q>>);

struct Asked<Q> {
    waiters: usize,
    /// Those of the calls that found no room to wait. The last waiter takes them over.
    left: Vec<Q>,
    has_been_in_vain: bool,
}

impl<Q> Default for Questions<Q> {
    fn default() -> Self {
        Self(Mutex::new(Asked { waiters: 0, left: Vec::new(), has_been_in_vain: false }))
    }
}

impl<Q: Clone> Questions<Q> {
    /// Waits until the question is no longer open, the run has been quiet for `patience`, or `deadline` has passed.
    /// Gives the questions of other calls that the caller must report on beside its own, or `None` if it has left its
    /// own to another call.
    pub async fn wait<F: Future<Output = bool>>(
        &self,
        call: &Call<'_>,
        question: Q,
        (patience, deadline): (Duration, Duration),
        is_open: impl Fn(Q) -> F,
    ) -> Option<Vec<Q>> {
        let waiter = {
            let mut asked = lock(&self.0);
            // With one slot, a wait keeps Terraform from getting to the answer. That is tried once.
            match (call.run.has_room(asked.waiters == 0, !asked.has_been_in_vain), asked.waiters) {
                (true, _) => asked.waiters += 1,
                (false, 0) => return Some(Vec::new()),
                (false, _) => {
                    asked.left.push(question);
                    return None;
                }
            }
            call.wait()
        };
        let (started, mut open, mut adopted) = (Instant::now(), vec![question], Vec::new());
        loop {
            tokio::time::sleep(patience / 20).await;
            // One open question is reason enough to go on waiting.
            while let Some(last) = open.last().cloned()
                && !is_open(last).await
            {
                open.pop();
            }
            let mut asked = lock(&self.0);
            if asked.waiters == 1 {
                open.extend(asked.left.iter().cloned());
                adopted.append(&mut asked.left);
            }
            let is_in_vain = !open.is_empty() && waiter.is_in_vain(patience);
            asked.has_been_in_vain |= is_in_vain;
            if open.is_empty() || is_in_vain || started.elapsed() >= deadline {
                asked.waiters -= 1;
                return Some(adopted);
            }
        }
    }
}
