//! Writes one object, whatever stands in the way: others' fields, a deletion under way, an immutable field.

use std::time::Duration;

use serde_json::Value as Json;

use super::claim::{self, Reach};
use super::remove::is_workload;
use super::stamp::{HASH, HELM_RELEASE};
use super::survey::Item;
use super::visit::{Failure, Visit};
use crate::cluster::{Error, FIELD_MANAGER, Live, ObjectId, Propagation};
use crate::syntax::json::set;

/// Kinds that nothing holds and that keep no data, so that one can be made again to change an immutable field.
const REMAKEABLE: [&str; 11] = [
    "ClusterRoleBinding",
    "ConfigMap",
    "DaemonSet",
    "Deployment",
    "LocalQueue",
    "PriorityClass",
    "RoleBinding",
    "RuntimeClass",
    "Secret",
    "Service",
    "StorageClass",
];

/// How long an object that is being deleted gets to go, before the same name is needed again.
const TO_MAKE_WAY: Duration = Duration::from_secs(45);

/// A round for each API version that others wrote at, and a few for conflicts.
const ROUNDS: usize = 8;

impl Item {
    /// The wanted form. Only this one bears the hash, so an interim form shows as drift.
    pub(super) fn body(&self) -> Json {
        let mut body = self.object.to_json();
        if !self.is_namespace() {
            set(&mut body, &["metadata", "annotations", HASH], self.object.hash());
        }
        body
    }
}

impl Visit<'_> {
    pub(super) async fn write(&self, item: &Item, mut body: Json) -> Result<(), Failure> {
        let id = item.id();
        let mut live = item.live.as_deref();
        if let Some(leaving) = live.take_if(|live| live.is_terminating()) {
            self.make_way(leaving).await?;
        }
        tracing::debug!(cluster = self.cluster.name(), object = %id, "writing");
        let written = if item.is_namespace() {
            self.cluster.apply(item.object.kind(), id, &body, &self.job.namespace_writer()).await.map(drop)
        } else {
            self.job.owner.stamp(&mut body);
            match (self.apply(item, live, &body).await, live) {
                (Err(error), Some(live)) if error.is_immutable() && can_remake(live) => {
                    self.clear(live).await?;
                    self.apply(item, None, &body).await
                }
                (applied, _) => applied,
            }
        };
        self.job.clusters.activity.touch();
        written.map_err(|error| self.failed(id, error))
    }

    /// Deletes an object so that it can be made again. A controller's pods go on serving until the new ones do.
    pub(super) async fn clear(&self, live: &Live) -> Result<(), Failure> {
        self.log(&format!("making {} again, since an immutable field changes", live.id));
        let is_controller = self.job.policy.install.is_some() && live.id.is("apps", "Deployment");
        let propagation = if is_controller { Propagation::Orphan } else { Propagation::Background };
        self.delete(live, propagation).await.map_err(|error| self.failed(&live.id, error))?;
        self.make_way(live).await
    }

    async fn make_way(&self, live: &Live) -> Result<(), Failure> {
        match self.await_gone(live, TO_MAKE_WAY.min(self.job.timeout)).await {
            Ok(None) => Ok(()),
            Ok(Some(held)) => Err(self.held(&live.id, &held)),
            Err(error) => Err(self.failed(&live.id, error)),
        }
    }

    fn held(&self, id: &ObjectId, live: &Live) -> Failure {
        let cause = format!("it is being deleted, and the finalizers {:?} hold it", live.metadata.finalizers);
        self.failure(id, cause, "Apply again once nothing uses it and it has gone, or give it a new name.")
    }

    async fn apply(&self, item: &Item, live: Option<&Live>, body: &Json) -> Result<(), Error> {
        let is_takeover =
            |live: &Live| self.job.owner.stranger(live).is_some() || live.annotation(HELM_RELEASE).is_some();
        let reach = if live.is_some_and(is_takeover) { Reach::Takeover } else { Reach::AddedSpecFields };
        // Claiming first lets one write replace the old form with the new, so that pods restart once.
        if let Some(live) = live {
            self.claim(item, live, reach, false).await?;
        }
        for _ in 0..ROUNDS {
            let applied =
                self.patiently(|| self.cluster.apply(item.object.kind(), item.id(), body, FIELD_MANAGER)).await?;
            if !self.claim(item, &applied, reach, true).await? {
                break;
            }
        }
        Ok(())
    }

    /// Whether there was anything to claim.
    async fn claim(&self, item: &Item, live: &Live, reach: Reach, up_to_date: bool) -> Result<bool, Error> {
        let mut newer = None;
        for _ in 0..ROUNDS {
            let live = newer.as_ref().unwrap_or(live);
            let Some(patch) = claim::patch(&item.object, live, reach, up_to_date) else { return Ok(newer.is_some()) };
            match self.patiently(|| self.cluster.merge(live, &patch)).await {
                Err(error) if error.is_conflict() => newer = self.cluster.get_again(live).await?,
                claimed => return claimed.map(|_| true),
            }
        }
        Err(Error::Unusable("someone else keeps changing it".to_owned()))
    }
}

fn can_remake(live: &Live) -> bool {
    REMAKEABLE.contains(&live.id.kind.as_str()) && !is_workload(live)
}
