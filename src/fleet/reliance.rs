//! Objects on the manager that work only if a worker has had the same change.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;

use super::job::each;
use super::ready::watch;
use super::stamp::{HASH, INSTANCE};
use super::survey::{Item, Survey};
use super::visit::{Failure, Visit};
use crate::cluster::rollout::Progress;
use crate::cluster::{Live, ObjectId};
use crate::kueue::lifecycle::GROUP;
use crate::syntax::json::{Lookup, set};

/// Kueue goes on calling a connection Active while it tries new settings. It rewrites this message when it is done.
const ON_TRIAL: &str = "Connected, and trying new settings";

/// The least wait for that verdict, for when the message could not be set.
const LEAST_TRIAL: Duration = Duration::from_secs(2);

/// Kueue gives up on a worker within a minute, so after this it is not trying.
const LONGEST_TRIAL: Duration = Duration::from_secs(90);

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
        let is_premature = |item: &&Item| {
            let is_new_form = item.live.as_ref().is_some_and(|live| live.annotation(HASH) != Some(item.object.hash()));
            let workers: Vec<_> = self.relied_on(item.id()).collect();
            is_new_form && !workers.is_empty() && workers.iter().all(|name| out.contains(name))
        };
        let held: BTreeSet<_> = survey.items.iter().filter(is_premature).map(Item::id).cloned().collect();
        survey.items.retain(|item| !held.contains(item.id()));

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

    /// Marks each Active connection that the writes are about to change, and gives them.
    pub(super) async fn open_trials(&self, survey: &Survey) -> Vec<Arc<Live>> {
        let secrets = survey.items.iter().filter(|item| item.id().is("", "Secret") && item.needs_write());
        let rekeyed: BTreeSet<_> = secrets.flat_map(|item| self.relied_on(item.id())).collect();
        let connections = survey.items.iter().filter(|item| item.id().is(GROUP, "MultiKueueCluster"));
        let changing = connections.filter_map(|item| {
            let (live, worker) = (item.live.as_ref()?, self.relied_on(item.id()).next()?);
            let now = live.json();
            let changes = rekeyed.contains(worker) || now.at(&["spec"]) != item.object.outline().at(&["spec"]);
            let mut condition = now.condition("Active").filter(|_| changes && now.holds("Active"))?.clone();
            set(&mut condition, &["message"], ON_TRIAL);
            Some(async move {
                self.cluster.merge_status(live, json!({"conditions": [condition]})).await.ok();
                live.clone()
            })
        });
        each(changing).await
    }

    pub(super) async fn await_verdicts(&self, trials: &[Arc<Live>]) -> Result<(), Failure> {
        let started = Instant::now();
        let verdicts = trials.iter().map(|live| async move {
            tokio::time::sleep(LEAST_TRIAL).await;
            let look = || async {
                let now = self.cluster.get_again(live).await?.map(|live| live.json()).unwrap_or_default();
                let is_open = now.condition("Active").is_some_and(|active| active.text(&["message"]) == ON_TRIAL);
                Ok(match is_open && started.elapsed() < LONGEST_TRIAL {
                    true => Progress::Waiting("Kueue is still trying its new settings".to_owned().into()),
                    false => Progress::Done,
                })
            };
            let advice = "Check that the manager can reach the worker at that address.";
            self.until(&live.id, vec![watch(&live.kind, &live.id)], advice, look).await
        });
        Failure::gather(each(verdicts).await).map(drop)
    }
}
