//! Running many futures side by side, with a limit, and locking what they share.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use futures::{StreamExt, stream};

/// Locks even after a holder has panicked, so that one call's panic does not spread to the others.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The most clusters that are read at once.
const READS_AT_ONCE: usize = 128;

/// Runs a read for each cluster, and gives the results in order.
pub fn each<F: Future>(reads: impl IntoIterator<Item = F>) -> impl Future<Output = Vec<F::Output>> {
    at_most(READS_AT_ONCE, reads)
}

/// Starts the futures in order, `limit` at a time, and gives the results in order. A slow future holds up no other.
pub fn at_most<F: Future>(limit: usize, all: impl IntoIterator<Item = F>) -> impl Future<Output = Vec<F::Output>> {
    async fn numbered<F: Future>(position: usize, future: F) -> (usize, F::Output) {
        (position, future.await)
    }
    let all: Vec<_> = all.into_iter().enumerate().map(|(position, one)| Box::pin(numbered(position, one))).collect();
    async move {
        let done: BTreeMap<_, _> = stream::iter(all).buffer_unordered(limit.max(1)).collect().await;
        done.into_values().collect()
    }
}
