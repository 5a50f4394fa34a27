//! The guarded sequence: write, prove that all which worked still does or put it back, wait for what is new, prune.

use futures::future::BoxFuture;

use super::outcome::Outcome;
use crate::reconcile::ownership::adopt::helm;
use crate::reconcile::rollback::safeguard::Safeguard;
use crate::reconcile::write::{apply, postponed, wait};
use crate::reconcile::{ChangeSet, ClusterReconciler, Failure, Full, ObjectDiff};

pub type Writes<'a> = BoxFuture<'a, Result<(), Failure>>;

/// `around` puts the strategy's own steps around the writes, and `is_awaited` picks the objects that must turn ready. A
/// failure of those that the safeguard does not watch is put back only if `must_all_work`, since an object that is new,
/// or did not work before, has no better form to go back to.
pub async fn apply<'a, F: Future<Output = Result<(), Failure>>>(
    on: &'a ClusterReconciler<'_>,
    (changes, safeguard): (&'a Full<ChangeSet>, &'a Safeguard),
    around: impl FnOnce(Writes<'a>) -> F,
    is_awaited: impl Fn(&ObjectDiff) -> bool,
    must_all_work: bool,
) -> Result<Outcome, Failure> {
    let unwatched = changes.objects().iter().filter(|diff| !safeguard.watches(diff) && is_awaited(diff));
    let (proven, unproven) = unwatched.partition(|_| must_all_work);
    let guarded = async {
        apply::missing_namespaces(on, changes).await?;
        around(Box::pin(apply::in_stages(on, changes, |diff| safeguard.first_write(diff)))).await?;
        safeguard.check(on).await?;
        wait::for_ready(on, proven).await?;
        safeguard.prune_dependencies(on).await?;
        safeguard.confirm(on, changes).await
    };
    if let Err(failure) = guarded.await {
        return Ok(Outcome::Failed { failure, rollback: safeguard.roll_back(on).await });
    }
    wait::for_ready(on, unproven).await?;
    postponed::prune_unnamed(on, changes).await?;
    postponed::catch_up(on).await;
    helm::retire_releases(on, changes).await?;
    Ok(Outcome::Done)
}
