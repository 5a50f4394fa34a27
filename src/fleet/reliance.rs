//! Objects on the manager that work only if a worker has had the same change.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::json;

use super::stamp::{HASH, INSTANCE};
use super::survey::{Item, Survey};
use super::visit::{Failure, Visit};
use crate::cluster::ObjectId;

/// Kueue goes on calling a connection Active until it has tried the new settings, and marks no generation on it.
const TO_RECONNECT: Duration = Duration::from_secs(2);

impl Visit<'_> {
    fn relied_on(&self, id: &ObjectId) -> impl Iterator<Item = &str> {
        self.job.wanted_on(self.cluster.name()).relies_on.get(id).into_iter().flatten().map(String::as_str)
    }

    pub(super) fn can_work(&self, id: &ObjectId, out: &BTreeSet<&str>) -> bool {
        self.relied_on(id).all(|name| !out.contains(name))
    }

    fn is_changed_connection(&self, item: &Item) -> bool {
        item.needs_write() && item.live.is_some() && self.relied_on(item.id()).next().is_some()
    }

    /// Takes out of the survey each change that would break the connection to a worker that is `out`, and tells
    /// whether there was one.
    pub(super) async fn hold_back(&self, survey: &mut Survey, out: &BTreeSet<&str>) -> Result<bool, Failure> {
        let wanted = self.job.wanted_on(self.cluster.name());
        let is_premature =
            |item: &Item| self.is_changed_connection(item) && self.relied_on(item.id()).all(|name| out.contains(name));
        let is_new_form =
            |item: &&Item| item.live.as_ref().and_then(|live| live.annotation(HASH)) != Some(item.object.hash());
        let held: BTreeSet<_> =
            survey.items.iter().filter(|item| is_premature(item)).filter(is_new_form).map(Item::id).cloned().collect();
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

    pub(super) async fn let_connections_settle(&self, survey: &Survey) {
        if survey.items.iter().any(|item| self.is_changed_connection(item)) {
            tokio::time::sleep(TO_RECONNECT).await;
        }
    }
}
