//! Lets clusters whose turns overlap pass the guard together.
//!
//! The guard judges one proposal at a time, and may read the whole fleet for each. One proposal for each cluster would
//! make a rollout's time grow with the square of the fleet.

use std::sync::Mutex;

use tokio::sync::oneshot::{self, error::TryRecvError};

use crate::concurrency::lock;
use crate::diagnostic::{Diagnostic, Diagnostics};

/// The items that wait to be judged, each with the way to tell its owner that it has passed.
#[derive(Default)]
pub struct Batch<T> {
    waiting: Mutex<Vec<(T, oneshot::Sender<()>)>>,
    judging: tokio::sync::Mutex<()>,
}

impl<T: Clone> Batch<T> {
    /// Judges `item` together with all that are waiting, and gives the errors that are its own.
    pub async fn errors<F: Future<Output = Diagnostics>>(&self, item: T, judge: impl Fn(Vec<T>) -> F) -> Diagnostics {
        let (sender, mut answer) = oneshot::channel();
        lock(&self.waiting).push((item.clone(), sender));
        let alone = async { judge(vec![item]).await.into_iter().filter(Diagnostic::is_error).collect() };
        let judging = self.judging.lock().await;
        match answer.try_recv() {
            Ok(()) => return Diagnostics::default(),
            // Another caller judged it among others, and they did not pass.
            Err(TryRecvError::Closed) => {}
            Err(TryRecvError::Empty) => {
                let (items, senders): (Vec<_>, Vec<_>) = std::mem::take(&mut *lock(&self.waiting)).into_iter().unzip();
                if items.len() == 1 {
                    return alone.await;
                }
                if !judge(items).await.has_errors() {
                    senders.into_iter().for_each(|sender| _ = sender.send(()));
                    return Diagnostics::default();
                }
            }
        }
        // A refusal of several does not tell whose fault it is, so each is judged alone. They ask side by side, which
        // lets the guard answer them all from one reading.
        drop(judging);
        alone.await
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;

    use super::*;

    #[tokio::test]
    async fn overlapping_items_are_judged_together_and_only_the_faulty_one_is_refused() {
        // The faulty item, and what is judged in turn.
        let cases: [(Option<u8>, &[&[u8]]); 3] = [
            (None, &[&[0], &[1, 2, 3]]),
            (Some(0), &[&[0], &[1, 2, 3]]),
            (Some(2), &[&[0], &[1, 2, 3], &[1], &[2], &[3]]),
        ];
        for (faulty, expected) in cases {
            let (batch, judged) = (Batch::default(), &Mutex::new(Vec::new()));
            let judge = |items: Vec<u8>| async move {
                tokio::task::yield_now().await;
                let refusal = items.iter().find(|item| Some(**item) == faulty).map(|_| Diagnostic::error("no", ""));
                judged.lock().unwrap().push(items);
                refusal.into_iter().collect()
            };
            let errors = join_all((0..4).map(|item| batch.errors(item, judge))).await;
            let refused: Vec<_> = (0..4).zip(errors).filter(|(_, found)| found.has_errors()).map(|(n, _)| n).collect();
            assert_eq!(refused, Vec::from_iter(faulty));
            assert_eq!(*judged.lock().unwrap(), expected);
        }
    }
}
