//! Gets Kueue's verdict on a changed connection to a worker, before anything that the old one used is revoked.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value as Json, json};

use super::job::each;
use super::ready::watch;
use super::reliance::{is_connection, secret_of};
use super::stamp::random_id;
use super::survey::Survey;
use super::visit::{Failure, Visit};
use crate::cluster::Live;
use crate::cluster::rollout::Progress;
use crate::syntax::json::{Lookup, set};

/// Kueue goes on calling a connection Active while it tries new settings. It rewrites this message when it is done.
const ON_TRIAL: &str = "Connected, and trying new settings";

/// The least wait for that verdict, for when the message could not be set.
const LEAST_TRIAL: Duration = Duration::from_secs(2);

/// Any change to a kubeconfig Secret makes Kueue look at its connections again.
const NUDGE: &str = "kueue.terraform.local/nudge";

fn is_on_trial(connection: &Json) -> bool {
    connection.condition("Active").is_some_and(|active| active.text(&["message"]) == ON_TRIAL)
}

impl Visit<'_> {
    /// Marks each Active connection that the writes are about to change. Gives those, and any that is marked already.
    pub(super) async fn open_trials(&self, survey: &Survey, out: &BTreeSet<&str>) -> Vec<Arc<Live>> {
        let secrets = survey.items.iter().filter(|item| item.id().is("", "Secret") && item.needs_write());
        let rekeyed: BTreeSet<_> = secrets.flat_map(|item| self.relied_on(item.id())).collect();
        let connections = survey.items.iter().filter(|item| is_connection(item.id()) && self.can_work(item.id(), out));
        let changing = connections.filter_map(|item| {
            let (live, worker) = (item.live.as_ref()?, self.relied_on(item.id()).next()?);
            let now = live.json();
            let is_respecified = item.needs_write() && now.at(&["spec"]) != item.object.outline().at(&["spec"]);
            let is_due = now.holds("Active") && (rekeyed.contains(worker) || is_respecified || is_on_trial(&now));
            let mut condition = now.condition("Active").filter(|_| is_due)?.clone();
            set(&mut condition, &["message"], ON_TRIAL);
            Some(async move {
                self.cluster.merge_status(live, json!({"conditions": [condition]})).await.ok();
                live.clone()
            })
        });
        each(changing).await
    }

    pub(super) async fn await_verdicts(&self, trials: &[Arc<Live>], survey: &Survey) -> Result<(), Failure> {
        let verdicts = trials.iter().map(|live| async move {
            let look = || async {
                let now = self.cluster.get_again(live).await?.map(|live| live.json()).unwrap_or_default();
                let reason = "Kueue has not said whether its new settings work".to_owned();
                Ok(if is_on_trial(&now) { Progress::Waiting(reason.into()) } else { Progress::Done })
            };
            tokio::time::sleep(LEAST_TRIAL).await;
            // Kueue may have seen the Secret change before it saw the mark.
            let mut secrets = survey.items.iter().filter_map(|item| item.live.as_ref());
            if let Some(secret) = secrets.find(|secret| secret.id.is("", "Secret") && secret.id.name == secret_of(live))
                && matches!(look().await, Ok(Progress::Waiting(_)))
            {
                self.cluster.merge(secret, &json!({"metadata": {"annotations": {NUDGE: random_id()}}})).await.ok();
            }
            let advice = "Check that Kueue runs on the manager, and that it can reach the worker at that address.";
            self.until(&live.id, vec![watch(&live.kind, &live.id)], advice, look).await
        });
        Failure::gather(each(verdicts).await).map(drop)
    }
}
