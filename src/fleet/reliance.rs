//! Objects on the manager that work only if a worker has had the same change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value as Json, json};

use super::job::each;
use super::ready::watch;
use super::stamp::{HASH, INSTANCE, random_id};
use super::survey::{Item, Survey};
use super::visit::{Failure, Visit};
use crate::cluster::rollout::Progress;
use crate::cluster::{Live, ObjectId};
use crate::kueue::lifecycle::{GROUP, WORKER_ANNOTATION};
use crate::syntax::json::{Lookup, set};

/// Kueue goes on calling a connection Active while it tries new settings. It rewrites this message when it is done.
const ON_TRIAL: &str = "Connected, and trying new settings";

/// The least wait for that verdict, for when the message could not be set.
const LEAST_TRIAL: Duration = Duration::from_secs(2);

/// Any change to a kubeconfig Secret makes Kueue look at its connections again.
const NUDGE: &str = "kueue.terraform.local/nudge";

fn is_connection(id: &ObjectId) -> bool {
    id.is(GROUP, "MultiKueueCluster")
}

fn secret_of(connection: &Live) -> String {
    connection.json().text(&["spec", "clusterSource", "kubeConfig", "location"]).to_owned()
}

fn is_on_trial(connection: &Json) -> bool {
    connection.condition("Active").is_some_and(|active| active.text(&["message"]) == ON_TRIAL)
}

impl Visit<'_> {
    fn relied_on(&self, id: &ObjectId) -> impl Iterator<Item = &str> {
        self.job.wanted_on(self.cluster.name()).relies_on.get(id).into_iter().flatten().map(String::as_str)
    }

    pub(super) fn can_work(&self, id: &ObjectId, out: &BTreeSet<&str>) -> bool {
        self.relied_on(id).all(|name| !out.contains(name))
    }

    /// Takes out of the survey each change that would break the connection to a worker that is `out`, and tells
    /// whether there was one.
    pub(super) async fn hold_back(&self, survey: &mut Survey, out: &BTreeSet<&str>) -> Result<bool, Failure> {
        let wanted = self.job.wanted_on(self.cluster.name());
        let is_out =
            |item: &&Item| (is_connection(item.id()) || item.id().is("", "Secret")) && !self.can_work(item.id(), out);
        for item in survey.items.iter().filter(is_out) {
            let is_its = |live: &&Arc<Live>| {
                is_connection(&live.id) && live.annotation(WORKER_ANNOTATION) == self.relied_on(item.id()).next()
            };
            if let Some(former) = survey.unwanted.iter().find(is_its) {
                let cause = "it cannot be renamed while its worker is paused, unreachable or failing";
                return Err(self.failure(&former.id, cause, "Apply this change when the worker is back."));
            }
        }
        let is_new_form = |(item, live): &(&Item, &Arc<Live>)| live.annotation(HASH) != Some(item.object.hash());
        let existing = survey.items.iter().filter(is_out).filter_map(|item| Some((item, item.live.as_ref()?)));
        let held: BTreeMap<_, _> =
            existing.filter(is_new_form).map(|(item, live)| (item.id().clone(), secret_of(live))).collect();
        survey.items.retain(|item| !held.contains_key(item.id()));
        survey.unwanted.retain(|live| !(live.id.is("", "Secret") && held.values().any(|name| *name == live.id.name)));

        for object in wanted.objects.iter().filter(|object| survey.item(object.id()).is_none()) {
            let id = object.id();
            // Going on would revoke a token that the manager still uses.
            if self.can_work(id, out) {
                return Err(self.failure(id, "what it is made from could not be read", "Apply again."));
            }
            // In a replacement, the old half would delete what still bore its id.
            let owner = &self.job.owner;
            let restamp = async {
                match self.cluster.get(object.kind(), id.namespace.as_deref(), &id.name).await? {
                    Some(live) if owner.shares_fleet(&live) && !owner.owns(&live) => {
                        self.amend(&live, |_| json!({"labels": {INSTANCE: owner.instance}})).await
                    }
                    _ => Ok(()),
                }
            };
            restamp.await.map_err(|error| self.failed(id, error))?;
        }
        Ok(!held.is_empty())
    }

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
