//! Waits until a written object works.

use std::time::Duration;

use serde_json::Value as Json;

use super::visit::{Failure, Visit};
use crate::cluster::rollout::{self, Progress};
use crate::cluster::{Detail, Error, Kind, Object, ObjectId, Query};
use crate::kueue::lifecycle::{self, Activity, GROUP, QUEUE_LABEL};
use crate::syntax::json::Lookup;

/// How long Kueue's "not found" is waited out once no other resource is at work.
const STILL_COMING: Duration = Duration::from_secs(20);

/// Reasons that name something missing or wrong, which time alone does not mend.
const PLAIN_REASONS: [&str; 11] = [
    "AdmissionCheckNotFound",
    "BadConfig",
    "BadKubeConfig",
    "ClusterQueueDoesNotExist",
    "FlavorNotFound",
    "InsecureKubeConfig",
    "MultiKueueAdmissionCheckAppliedPerFlavor",
    "MultiKueueClusterProfileFeatureDisabled",
    "MultiKueueWithProvisioningRequest",
    "MultipleMultiKueueAdmissionChecks",
    "TopologyNotFound",
];

const MEND: &str = "Mend that and apply again.";

fn waiting_for(reason: Option<String>) -> Progress {
    reason.map_or(Progress::Done, |reason| Progress::Waiting(reason.into()))
}

pub fn watch(kind: &Kind, id: &ObjectId) -> Query {
    Query::new(kind.clone(), Detail::Metadata).in_namespace(id.namespace.as_deref()).named(&id.name)
}

impl Visit<'_> {
    pub(super) async fn await_ready(&self, object: &Object) -> Result<(), Failure> {
        let (kind, id, outline) = (object.kind(), object.id(), object.outline());
        match (id.group.as_str(), id.kind.as_str()) {
            // It waits for quota, which may take days.
            _ if !outline.at(&["metadata", "labels", QUEUE_LABEL]).is_null() => Ok(()),
            ("apps", "Deployment") => self.await_rollout(id, outline).await,
            ("apps", "StatefulSet" | "DaemonSet")
                if outline.text(&["spec", "updateStrategy", "type"]) != "OnDelete" =>
            {
                self.await_object(kind, id, MEND, |live| waiting_for(rollout::unfinished(live))).await
            }
            ("", "Secret") if outline.text(&["type"]) == "kubernetes.io/service-account-token" => {
                let unissued =
                    |live: &Json| live.text(&["data", "token"]).is_empty().then(|| "no token yet".to_owned());
                self.await_object(kind, id, "Check that kube-controller-manager runs.", |live| {
                    waiting_for(unissued(live))
                })
                .await
            }
            (GROUP, _) if lifecycle::activity(outline).is_some() => {
                self.until(id, vec![watch(kind, id)], MEND, || self.activity(kind, id)).await
            }
            _ => Ok(()),
        }
    }

    pub(super) async fn await_rollout(&self, id: &ObjectId, deployment: &Json) -> Result<(), Failure> {
        let watched = vec![watch(&Kind::deployment(), id), rollout::pods_of(deployment)];
        self.until(id, watched, MEND, || rollout::progress(self.cluster, id)).await
    }

    /// The CRD's kind must be served, which is cheaper to ask than the CRD's status with its schema.
    pub(super) async fn await_established(&self, crd: &Object) -> Result<(), Failure> {
        let outline = crd.outline();
        let served = |version: &&Json| version.at(&["served"]) == true;
        let versions = || outline.items(&["spec", "versions"]).filter(served);
        let Some(version) = versions().find(|version| version.at(&["storage"]) == true).or(versions().next()) else {
            return Ok(());
        };
        let api_version = format!("{}/{}", outline.text(&["spec", "group"]), version.text(&["name"]));
        let kind = Kind::new(&api_version, outline.text(&["spec", "names", "kind"]));
        let advice = "`kubectl describe` on the CRD says why it is not established.";
        let look = || async {
            Ok(waiting_for((!self.cluster.serves(&kind).await?).then(|| format!("{kind} is not served yet"))))
        };
        self.until(crd.id(), Vec::new(), advice, look).await
    }

    pub(super) async fn await_required_crd(&self, name: &str) -> Result<(), Failure> {
        let id = ObjectId::new(&Kind::crd(), None, name);
        let advice = "The controller exits without it. Install it, or turn off the feature gate that needs it.";
        let look = || async {
            let live = self.cluster.get(&Kind::crd(), None, name).await?;
            let established = live.is_some_and(|live| live.json().holds("Established"));
            Ok(waiting_for((!established).then(|| "it is not installed".to_owned())))
        };
        self.until(&id, vec![watch(&Kind::crd(), &id)], advice, look).await
    }

    async fn await_object(
        &self,
        kind: &Kind,
        id: &ObjectId,
        advice: &str,
        judge: impl Fn(&Json) -> Progress,
    ) -> Result<(), Failure> {
        let look = || async { Ok(self.read(kind, id).await?.map_or_else(deleted, |live| judge(&live))) };
        self.until(id, vec![watch(kind, id)], advice, look).await
    }

    async fn read(&self, kind: &Kind, id: &ObjectId) -> Result<Option<Json>, Error> {
        Ok(self.cluster.get(kind, id.namespace.as_deref(), &id.name).await?.map(|live| live.json()))
    }

    async fn activity(&self, kind: &Kind, id: &ObjectId) -> Result<Progress, Error> {
        let Some(live) = self.read(kind, id).await? else { return Ok(deleted()) };
        let (reason, message) = match lifecycle::activity(&live) {
            None | Some(Activity::Active) => return Ok(Progress::Done),
            Some(Activity::Unseen) => {
                return Ok(waiting_for(Some("Kueue has not looked at it; is it running?".to_owned())));
            }
            Some(Activity::Inactive { reason, message }) => (reason, message),
        };
        if reason == "ClusterQueueIsInactive" {
            let queues = Kind::new(&kind.api_version, "ClusterQueue");
            let queue = self.read(&queues, &ObjectId::new(&queues, None, live.text(&["spec", "clusterQueue"]))).await?;
            if queue.is_some_and(|queue| queue.text(&["spec", "stopPolicy"]).starts_with("Hold")) {
                return Ok(Progress::Done);
            }
        }
        let obstacle = format!("it is not Active. Kueue says {reason}: {message}").into();
        let is_plain = PLAIN_REASONS.contains(&reason.as_str()) && self.has_been_quiet(STILL_COMING);
        Ok(if is_plain { Progress::Failed(obstacle) } else { Progress::Waiting(obstacle) })
    }
}

fn deleted() -> Progress {
    Progress::Failed("someone has deleted it".to_owned().into())
}
