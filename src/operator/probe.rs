//! Proves that the API server gets through to a controller's webhook, by a dry run of a harmless object.

use std::time::Duration;

use serde_json::{Value as Json, json};

use super::takeover::previous::running_controller;
use crate::cluster::{Error, Kind, ObjectId, storage_version};
use crate::kinds::{self, Stage};
use crate::reconcile::write::wait::retry_while_dependency_missing;
use crate::reconcile::{ChangeSet, ClusterReconciler, Failure, Reason};
use crate::release::{Operator, WebhookProbe};
use crate::syntax::json::Lookup;

const PROBE_NAME: &str = "terraform-webhook-probe";

/// The time that an API server gets to start using a changed webhook configuration or Service.
const FOR_NEW_ROUTE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Probe {
    /// `None` for an operator that has no webhook.
    request: Option<Request>,
    /// What the dry run showed before the change, if a controller was running.
    before: Option<Answer>,
    /// Whether the change touches the way from the API server to a running controller.
    reroutes: bool,
}

struct Request {
    service: ObjectId,
    kind: Kind,
    id: ObjectId,
    body: Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Answer {
    Answered,
    Down,
    /// Some other webhook could not be called, which may have ended the request before ours was.
    AnotherIsDown,
    NotPermitted,
    Unknown,
}

impl Probe {
    /// Fails if the user may not make the dry run, so that no change is made which could not be checked.
    pub async fn before_change(
        on: &ClusterReconciler<'_>,
        operator: &Operator,
        changes: &ChangeSet,
    ) -> Result<Self, Failure> {
        let Some(webhook) = &operator.webhook else { return Ok(Self::default()) };
        let Some(request) = Request::new(operator, webhook, changes) else {
            let why = format!("its webhook cannot be checked, since the release defines no {}", webhook.kind);
            let advice = "Check that the release's file is whole, and that no patch removes that CRD.";
            return Err(on.failure(&operator.deployment_id(), Reason::Refused { why, advice }));
        };
        if running_controller(operator, changes).is_none() {
            return Ok(Self { request: Some(request), ..Self::default() });
        }
        let before = match request.send(on).await {
            (Answer::NotPermitted, Err(error)) => return Err(request.unchecked(on, error)),
            (answer, _) => answer,
        };
        let is_route = |id: &ObjectId| kinds::of(id).stage == Stage::Extensions || id.is("", "Service");
        Ok(Self {
            request: Some(request),
            before: Some(before),
            reroutes: changes.to_write().any(|diff| is_route(diff.id())),
        })
    }

    /// Whether the webhook is known not to have answered before the change.
    pub fn was_down(&self) -> bool {
        self.before == Some(Answer::Down)
    }

    pub async fn wait_for_webhook(&self, on: &ClusterReconciler<'_>) -> Result<(), Failure> {
        let Some(request) = &self.request else { return Ok(()) };
        if self.reroutes {
            tokio::time::sleep(FOR_NEW_ROUTE).await;
        }
        // Another operator that is broken must not keep this one from being installed or mended, since it may depend
        // on this one. But a change that could itself be the cause is not let through.
        let may_go_unchecked = !self.reroutes && self.before != Some(Answer::Answered);
        let answered = retry_while_dependency_missing(on, || async {
            match request.send(on).await {
                (Answer::Answered, _) => Ok(()),
                (Answer::AnotherIsDown, Err(error)) if may_go_unchecked => {
                    let detail = format!("another webhook failed first: {error}\n\nMend that one.");
                    on.warn(&format!("{} could not be checked", request.service), detail);
                    Ok(())
                }
                (_, result) => result,
            }
        });
        answered.await.map_err(|error| match error.is_forbidden() {
            true => request.unchecked(on, error),
            false => on.failed(&request.service, error),
        })
    }
}

impl Request {
    /// A harmless object that the webhook intercepts, at the version that the release stores.
    fn new(operator: &Operator, webhook: &WebhookProbe, changes: &ChangeSet) -> Option<Self> {
        let mut manifests = changes.objects().iter().map(|diff| diff.desired().manifest());
        let crd = manifests.find(|crd| crd.text(&["spec", "names", "kind"]) == webhook.kind)?;
        let (kind, spec) =
            (Kind::of_crd(crd, storage_version(crd)?), serde_json::from_str::<Json>(&webhook.spec).ok()?);
        Some(Self {
            service: ObjectId::new(&Kind::new("v1", "Service"), Some(&operator.namespace), &webhook.service),
            id: ObjectId::new(&kind, Some(&operator.namespace), PROBE_NAME),
            body: json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": PROBE_NAME}, "spec": spec}),
            kind,
        })
    }

    async fn send(&self, on: &ClusterReconciler<'_>) -> (Answer, Result<(), Error>) {
        let result = on.cluster.dry_run(&self.kind, &self.id, &self.body).await;
        let answer = match &result {
            Ok(()) => Answer::Answered,
            // Validation, and any policy's denial, come after the mutating webhooks have answered.
            Err(error) if error.is_denied() || !error.causes().is_empty() && error.is_malformed() => Answer::Answered,
            // The API server names the webhook that failed only in its message.
            Err(error) if error.is_webhook_down() && error.to_string().contains(&self.service.name) => Answer::Down,
            Err(error) if error.is_webhook_down() => Answer::AnotherIsDown,
            Err(error) if error.is_forbidden() => Answer::NotPermitted,
            Err(_) => Answer::Unknown,
        };
        (answer, result)
    }

    fn unchecked(&self, on: &ClusterReconciler<'_>, error: Error) -> Failure {
        let why = format!("the webhook cannot be checked, which takes a dry run of a {}: {error}", self.kind.name);
        let advice = "Grant the provider's user `create` and `patch` on that kind, and apply again.";
        on.failure(&self.service, Reason::Refused { why, advice })
    }
}
