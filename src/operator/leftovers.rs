//! Keeps what an uninstall leaves behind readable and deletable.
//!
//! Two things tie the objects of an operator's CRDs to its controller: the conversion webhook, without which an object
//! cannot be read at another version than it is stored at, and the finalizers that only the controller removes.

use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::running;
use crate::cluster::{Detail, Error, FIELD_MANAGER, Kind, Live, Query, View, storage_version};
use crate::concurrency::at_most;
use crate::kueue::lifecycle::MANAGED_POD;
use crate::reconcile::write::wait::retry_while_dependency_missing;
use crate::reconcile::write::{migrate, prune};
use crate::reconcile::{ClusterReconciler, Failure};
use crate::release::Operator;
use crate::syntax::json::Lookup;

/// The most requests in flight to one cluster.
const AT_ONCE: usize = 16;

/// One of the operator's CRDs.
pub struct Definition {
    crd: Live,
    /// At the version that is stored, where a write converts nothing.
    kind: Kind,
    /// The controller converts its objects between versions.
    is_converted: bool,
    /// Some objects may be stored at an older version. Without the webhook, a write would drop their renamed fields.
    has_older_objects: bool,
}

/// The step before the controller is deleted: has it convert every object to the version that is stored.
pub async fn convert_stored_objects(
    on: &ClusterReconciler<'_>,
    operator: &Operator,
    crds: &[Arc<Live>],
) -> Result<Vec<Definition>, Failure> {
    let id = operator.deployment_id();
    let deployment = on.cluster.get_by_id(&Kind::deployment(), &id).await;
    let deployment = deployment.map_err(|error| on.failed(&id, error))?.map(|live| live.json()).unwrap_or_default();
    let is_running = deployment.at(&["status", "readyReplicas"]).as_u64() > Some(0);

    let mut definitions = Vec::new();
    for crd in crds {
        let read = on.cluster.get_again(crd).await.map_err(|error| on.failed(&crd.id, error))?;
        let Some(mut definition) = read.and_then(|crd| Definition::of(crd, operator)) else { continue };
        if definition.has_older_objects {
            let converted = match is_running && definition.is_converted {
                true => migrate::stored_objects(on, &crd.id).await,
                false => Err(on.failed(&id, Error::Unusable(format!("{operator} is not running")))),
            };
            match converted {
                Ok(()) => definition.has_older_objects = false,
                Err(failure) if failure.outage().is_some() => return Err(failure),
                Err(failure) => warn_of_older_objects(on, operator, &definition.kind, &failure),
            }
        }
        definitions.push(definition);
    }
    Ok(definitions)
}

impl Definition {
    fn of(crd: Live, operator: &Operator) -> Option<Self> {
        let json = crd.json();
        let stored = storage_version(&json)?;
        let webhook = json.text(&["spec", "conversion", "webhook", "clientConfig", "service", "namespace"]);
        let has_versions = json.items(&["spec", "versions"]).len() > 1;
        let is_converted = has_versions && webhook == operator.namespace;
        // An earlier try at the uninstall may have removed the webhook already.
        let was_converted = crd.metadata.managed_fields.iter().any(|owner| {
            owner.manager == FIELD_MANAGER && !owner.field_set().at(&["f:spec", "f:conversion", "f:strategy"]).is_null()
        });
        let has_older_objects =
            (is_converted || was_converted) && json.items(&["status", "storedVersions"]).any(|old| old != stored);
        Some(Self { kind: Kind::of_crd(&json, stored), crd, is_converted, has_older_objects })
    }
}

fn warn_of_older_objects(on: &ClusterReconciler<'_>, operator: &Operator, kind: &Kind, cause: &Failure) {
    let detail = format!(
        "objects of the kind {kind} that are stored at an older version could not be converted: {cause}. They can be \
         listed, but show none of the fields that were renamed since, and an edit loses those fields. They also keep \
         {operator}'s finalizer, which `kubectl patch` removes. Installing {operator} again restores them."
    );
    on.warn(&format!("Objects are left at an older version: {}", kind.name), detail);
}

/// The step after the controller is deleted: stops calling its webhook, and removes its finalizers.
pub async fn release(
    on: &ClusterReconciler<'_>,
    operator: &Operator,
    definitions: &[Definition],
) -> Result<(), Failure> {
    let patch = json!({"spec": {"conversion": {"strategy": "None", "webhook": Json::Null}}});
    for Definition { crd, .. } in definitions.iter().filter(|definition| definition.is_converted) {
        on.cluster.merge(crd, &patch).await.map_err(|error| on.failed(&crd.id, error))?;
    }
    let Some(finalizer) = operator.finalizer.filter(|_| !definitions.is_empty()) else { return Ok(()) };
    let failed = |error| on.failed(&operator.deployment_id(), error);
    let others = running::find(on.cluster, operator).await.map_err(failed)?;
    if others.iter().any(|other| !other.deployment.is_terminating()) {
        return Ok(());
    }
    for Definition { kind, has_older_objects, .. } in definitions {
        let query = Query::new(kind.clone(), Detail::Metadata);
        let is_chosen = |live: &Live| !has_older_objects || live.is_terminating();
        remove_finalizers(on, query, finalizer, is_chosen).await.map_err(failed)?;
    }
    if operator.is_kueue() {
        let pods = Query::new(Kind::pod(), Detail::Metadata).labelled(MANAGED_POD.to_owned());
        remove_finalizers(on, pods, MANAGED_POD, |_| true).await.map_err(failed)?;
    }
    Ok(())
}

/// A refusal only warns, since it would stop every later destroy as well.
async fn remove_finalizers(
    on: &ClusterReconciler<'_>,
    query: Query,
    finalizer: &str,
    is_chosen: impl Fn(&Live) -> bool,
) -> Result<(), Error> {
    // The API server takes a moment to stop calling the webhooks that have just been removed.
    let removed = retry_while_dependency_missing(on, || async {
        let objects = on.cluster.list_any_version(&query, View::Fresh).await?;
        let held = objects.iter().filter(|live| live.metadata.finalizers.iter().any(|name| name == finalizer));
        let removals: Vec<_> =
            held.filter(|live| is_chosen(live)).map(|live| prune::remove_finalizer(on, live, finalizer)).collect();
        at_most(AT_ONCE, removals).await.into_iter().collect()
    });
    match removed.await {
        Err(error) if error.is_refusal() => {
            let kind = &query.kind.name;
            let detail = format!(
                "the finalizer {finalizer} could not be removed from every {kind}: {error}. Nothing else will remove \
                 it, so use `kubectl patch` before you delete one or its namespace."
            );
            on.warn(&format!("A finalizer is left on {kind}s"), detail);
            Ok(())
        }
        removed => removed,
    }
}
