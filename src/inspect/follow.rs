//! Reads each cluster again and again, at its own pace, so that one that does not answer holds up no other.

use std::time::Duration;

use futures::Stream;
use futures::stream::{select_all, unfold};

use super::Target;
use crate::cluster::{Cluster, Error};

#[derive(Clone, Copy)]
pub struct Pace {
    /// The pause before each reading of a cluster.
    pub interval: Duration,
    pub request_timeout: Duration,
}

/// Each reading as it ends, with the position of its cluster among the targets.
pub fn follow<T>(
    targets: &[Target],
    pace: Pace,
    read: &impl AsyncFn(&Cluster) -> Result<T, Error>,
) -> impl Stream<Item = (usize, Result<T, Error>)> + Unpin {
    select_all(targets.iter().enumerate().map(move |(position, target)| {
        Box::pin(unfold(None, move |mut renewed: Option<Cluster>| async move {
            tokio::time::sleep(pace.interval).await;
            let answer = read(renewed.as_ref().unwrap_or(&target.cluster)).await;
            // A client that has found its cluster down does not ask it again for minutes.
            if answer.is_err() {
                let first = &target.cluster;
                renewed = Some(Cluster::new(first.name(), first.endpoint().clone(), pace.request_timeout));
            }
            Some(((position, answer), renewed))
        }))
    }))
}
