//! Makes Kueue check a changed connection again, before anything that the old connection used is revoked.
//!
//! Kueue goes on calling a MultiKueueCluster Active while it tries new settings. So the provider first changes the
//! message of that condition, and then waits for Kueue to write the condition again.
//! If that cannot be done, the apply fails, and the workers keep the old credentials.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value as Json, json};

use super::{can_work, is_connection, secret_of};
use crate::cluster::{Error, Kind, Live, ObjectId};
use crate::concurrency::each;
use crate::fleet::{Destination, Turn};
use crate::kueue::lifecycle::RECHECK_MESSAGE;
use crate::marks::NUDGE;
use crate::reconcile::ownership::random_id;
use crate::reconcile::write::wait;
use crate::reconcile::{ChangeSet, ClusterReconciler, Failure, ObjectDiff, Reason};
use crate::syntax::json::{Lookup, set};

/// The time that Kueue's caches get to see the new settings.
const FOR_CACHES: Duration = Duration::from_secs(2);

/// The most tries at setting the message while Kueue writes the same status.
const TRIES: usize = 10;

/// A connection whose `Active` condition is about its former settings.
pub struct Recheck {
    connection: Arc<Live>,
    /// Its kubeconfig Secret, if the provider keeps that.
    secret: Option<ObjectId>,
}

fn is_pending(connection: &Json) -> bool {
    connection.condition("Active").is_some_and(|active| active.text(&["message"]) == RECHECK_MESSAGE)
}

/// Whether a write changes this top-level field, and not only labels or annotations.
fn changes_field(diff: &ObjectDiff, field: &str) -> bool {
    let is_same = |live: &Arc<Live>| live.json().at(&[field]) == diff.desired().manifest().at(&[field]);
    diff.needs_write() && !diff.live().is_some_and(is_same)
}

/// Sets the message on each Active connection that the writes are about to change. Gives those connections, and any
/// that an interrupted apply left with the message.
pub async fn request(at: &Destination<'_>, changes: &ChangeSet, turn: &Turn<'_>) -> Result<Vec<Recheck>, Failure> {
    let connections =
        changes.objects().iter().filter(|diff| is_connection(diff.id()) && can_work(at.desired, diff.id(), turn));
    let due = connections.filter_map(|diff| {
        let (connection, name) = (diff.live()?.clone(), secret_of(diff.desired().manifest()));
        let secret = changes.objects().iter().find(|secret| secret.id().is("", "Secret") && secret.id().name == name);
        let is_changing = changes_field(diff, "spec") || secret.is_some_and(|secret| changes_field(secret, "data"));
        (is_changing || is_pending(&connection.json()))
            .then(|| Recheck { connection, secret: secret.map(|secret| secret.id().clone()) })
    });
    let requests =
        due.map(|recheck| async move { Ok(set_message(&at.on, &recheck.connection).await?.then_some(recheck)) });
    Ok(Failure::gather(each(requests).await)?.into_iter().flatten().collect())
}

/// Tells whether the connection is Active. One that is not needs no message, since only a new check can make it so.
async fn set_message(on: &ClusterReconciler<'_>, connection: &Live) -> Result<bool, Failure> {
    let mut tries = 0;
    loop {
        tries += 1;
        let now = on.cluster.get_again(connection).await.map_err(|error| on.failed(&connection.id, error))?;
        let Some((json, now)) = now.map(|now| (now.json(), now)) else { return Ok(false) };
        let mut condition = match json.condition("Active") {
            Some(_) if is_pending(&json) => return Ok(true),
            Some(condition) if json.holds("Active") => condition.clone(),
            _ => return Ok(false),
        };
        set(&mut condition, &["message"], RECHECK_MESSAGE);
        match on.cluster.merge_status(&now, json!({"conditions": [condition]})).await {
            Ok(()) => return Ok(true),
            Err(error) if error.is_conflict() && tries < TRIES => {}
            Err(error) => return Err(cannot_ask(on, &connection.id, &error)),
        }
    }
}

fn cannot_ask(on: &ClusterReconciler<'_>, id: &ObjectId, error: &Error) -> Failure {
    let why = format!("Kueue cannot be made to check the new settings: {error}");
    let advice = "No token was revoked. The provider's user needs `patch` on `multikueueclusters/status` and on the \
                  manager's kubeconfig Secrets. Mend the cause and apply again.";
    on.failure(id, Reason::Refused { why, advice })
}

/// Waits until Kueue has written each connection's condition again.
pub async fn wait_for_answers(on: &ClusterReconciler<'_>, rechecks: &[Recheck]) -> Result<(), Failure> {
    let answers = rechecks.iter().map(|Recheck { connection, secret }| async move {
        tokio::time::sleep(FOR_CACHES).await;
        // An answer that has come by now may be about the former Secret, so Kueue is asked once more.
        if let Some(secret) = secret
            && set_message(on, connection).await?
        {
            nudge(on, secret).await.map_err(|error| cannot_ask(on, &connection.id, &error))?;
        }
        let check = || async {
            let is_pending = on.cluster.get_again(connection).await?.is_some_and(|now| is_pending(&now.json()));
            Ok(wait::waiting_for(is_pending.then(|| "Kueue has not said whether its new settings work".to_owned())))
        };
        let advice = "Check that Kueue runs on the manager, and that it can reach the worker at that address.";
        wait::for_condition(on, &connection.id, vec![wait::watch(&connection.kind, &connection.id)], advice, check)
            .await
    });
    Failure::gather(each(answers).await).map(drop)
}

async fn nudge(on: &ClusterReconciler<'_>, secret: &ObjectId) -> Result<(), Error> {
    let live = on.cluster.get_by_id(&Kind::secret(), secret).await?;
    let live = live.ok_or_else(|| Error::Unusable(format!("someone has deleted {secret}")))?;
    on.cluster.merge(&live, &json!({"metadata": {"annotations": {NUDGE: random_id()}}})).await.map(drop)
}
