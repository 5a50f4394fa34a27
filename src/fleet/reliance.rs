//! Objects on the manager that work only if a worker has had the same change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::json;

use super::stamp::{HASH, INSTANCE};
use super::survey::{Item, Survey};
use super::visit::{Failure, Visit};
use crate::cluster::{Live, ObjectId};
use crate::kueue::lifecycle::{GROUP, WORKER_ANNOTATION};
use crate::syntax::json::Lookup;

pub(super) fn is_connection(id: &ObjectId) -> bool {
    id.is(GROUP, "MultiKueueCluster")
}

pub(super) fn secret_of(connection: &Live) -> String {
    connection.json().text(&["spec", "clusterSource", "kubeConfig", "location"]).to_owned()
}

impl Visit<'_> {
    pub(super) fn relied_on(&self, id: &ObjectId) -> impl Iterator<Item = &str> {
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
}
