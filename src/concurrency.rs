//! Running many futures side by side, with a limit, and locking what they share.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use futures::StreamExt;
use futures::stream::FuturesUnordered;

/// Locks even after a holder has panicked, so that one call's panic does not spread to the others.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The most clusters that are read at once.
const READS_AT_ONCE: usize = 128;

/// Runs a read for each cluster, and gives the results in order. The futures are made at once, since in most fleets
/// they all start at once.
pub fn each<F: Future>(reads: impl IntoIterator<Item = F>) -> impl Future<Output = Vec<F::Output>> {
    run(READS_AT_ONCE, Vec::from_iter(reads).into_iter())
}

/// Starts the futures in order, `limit` at a time, and gives the results in order. A slow future holds up no other.
///
/// A future is taken from the iterator only at its turn, so those that wait take no memory.
pub fn at_most<'a, F: Future + 'a>(
    limit: usize,
    all: impl IntoIterator<Item = F, IntoIter: Send + 'a>,
) -> impl Future<Output = Vec<F::Output>> {
    // The compiler cannot prove a future `Send` while its type names the caller's closures, so the box hides them.
    let all: Box<dyn Iterator<Item = F> + Send + 'a> = Box::new(all.into_iter());
    run(limit, all)
}

async fn run<F: Future>(limit: usize, all: impl Iterator<Item = F>) -> Vec<F::Output> {
    let (mut waiting, mut running, mut done) = (all.enumerate(), FuturesUnordered::new(), BTreeMap::new());
    loop {
        let room = limit.max(1) - running.len();
        running.extend(waiting.by_ref().take(room).map(numbered));
        let Some((position, output)) = running.next().await else { return done.into_values().collect() };
        done.insert(position, output);
    }
}

/// A future is boxed before it is wrapped, since an `async` block would hold it twice.
fn numbered<F: Future>((position, future): (usize, F)) -> impl Future<Output = (usize, F::Output)> {
    let future = Box::pin(future);
    async move { (position, future.await) }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[tokio::test]
    async fn no_more_futures_exist_than_may_run_and_results_keep_their_order() {
        let existing = &AtomicUsize::new(0);
        let futures = (0..20).map(|number| {
            assert!(existing.fetch_add(1, Ordering::Relaxed) < 3);
            async move {
                for _ in 0..number % 4 {
                    tokio::task::yield_now().await;
                }
                existing.fetch_sub(1, Ordering::Relaxed);
                number
            }
        });
        assert_eq!(at_most(3, futures).await, Vec::from_iter(0..20));
    }
}
