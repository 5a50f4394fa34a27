//! An install that someone else made: what a takeover removes of it, and which of its settings change.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::try_join_all;
use serde_json::{Value as Json, json};

use crate::cluster::{Detail, Error, Kind, Live, ObjectId, Query};
use crate::diagnostic::Diagnostic;
use crate::kinds::{self, Defaults};
use crate::marks::STAMP_PREFIX;
use crate::operator::relocation;
use crate::operator::running::{self, meaning};
use crate::reconcile::ownership::HelmRelease;
use crate::reconcile::ownership::adopt::preview::Preview;
use crate::reconcile::{ChangeSet, ClusterReconciler, ObjectDiff};
use crate::release::{APP_NAME, Operator};
use crate::syntax::json::{Lookup, remove, set};

/// The Deployment that is there now, under our name for it or another installer's.
pub fn running_controller<'a>(operator: &Operator, changes: &'a ChangeSet) -> Option<&'a Arc<Live>> {
    let ours = changes.object(&operator.deployment_id()).and_then(ObjectDiff::live);
    ours.or(former_controller(operator, changes))
}

/// The Deployment that ours replaces: another installer's, or our own in the namespace that it leaves.
pub fn former_controller<'a>(operator: &Operator, changes: &'a ChangeSet) -> Option<&'a Arc<Live>> {
    let of_another = changes.previous_install().iter().find(|live| live.kind == Kind::deployment());
    of_another.or(relocation::left_behind(operator, changes))
}

/// The objects of another install that ours do not overwrite. A second controller must never run beside ours, so one in
/// another namespace is refused.
pub async fn find(
    on: &ClusterReconciler<'_>,
    operator: &Operator,
    changes: &ChangeSet,
) -> Result<Result<Vec<Arc<Live>>, Diagnostic>, Error> {
    let (ours, view) = (operator.deployment_id(), on.phase.view());
    let existing: Vec<_> = changes.objects().iter().filter_map(ObjectDiff::live).collect();
    let is_ours_already = existing.iter().any(|live| live.id == ours && on.owner.owns(live));
    if is_ours_already && existing.iter().all(|live| HelmRelease::of(live).is_none()) {
        return Ok(Ok(Vec::new()));
    }
    let controllers = running::find(on.cluster, operator).await?.into_iter().map(|running| running.deployment);
    let mut others: Vec<_> = controllers.filter(|live| !on.owner.owns(live)).collect();
    if let Some(refusal) = others.iter().find_map(|live| kept_by_an_operator(on, operator, live)) {
        return Ok(Err(refusal));
    }
    others.retain(|live| live.id != ours);
    if let Some(elsewhere) = others.iter().find(|live| live.id.namespace != ours.namespace) {
        return Ok(Err(in_another_namespace(on, operator, &elsewhere.id)));
    }
    let releases: BTreeSet<_> = existing.into_iter().chain(&others).filter_map(|live| HelmRelease::of(live)).collect();
    let kinds: BTreeSet<_> = changes.objects().iter().map(|diff| diff.desired().kind()).collect();
    let kinds =
        kinds.into_iter().filter(|kind| !releases.is_empty() && ![Kind::crd(), Kind::namespace()].contains(kind));
    // The label is needed too, since an umbrella chart's release holds other things.
    let labelled =
        |kind: &Kind| Query::new(kind.clone(), Detail::Metadata).labelled(format!("{APP_NAME}={}", operator.name));
    let queries: Vec<_> = kinds.map(labelled).collect();
    let listings = try_join_all(queries.iter().map(|query| on.cluster.list(query, view))).await?;
    let is_left_over = |live: &&Arc<Live>| {
        HelmRelease::of(live).is_some_and(|release| releases.contains(&release))
            && changes.object(&live.id).is_none()
            && others.iter().all(|other| other.id != live.id)
    };
    let left_over = listings.iter().flat_map(|listing| listing.iter()).filter(is_left_over);
    Ok(Ok(others.iter().chain(left_over).cloned().collect()))
}

/// What a controller's Deployment belongs to, as `Kueue cluster`, where an operator has installed it.
pub fn owner_of(deployment: &Live) -> Option<String> {
    let json = deployment.json();
    let owner = json.items(&["metadata", "ownerReferences"]).next()?;
    Some(format!("{} {}", owner.text(&["kind"]), owner.text(&["name"])))
}

fn kept_by_an_operator(on: &ClusterReconciler<'_>, operator: &Operator, deployment: &Live) -> Option<Diagnostic> {
    let detail = format!(
        "On cluster {:?}, {} belongs to {}, whose operator would undo every change.\n\nLeave {operator} to it, and remove \
         this resource. To take it over instead, first uninstall that operator, and remove the `ownerReferences` from \
         the objects that it made.",
        on.cluster.name(),
        deployment.id,
        owner_of(deployment)?,
    );
    Some(Diagnostic::error(format!("An operator keeps {operator}"), detail))
}

fn in_another_namespace(on: &ClusterReconciler<'_>, operator: &Operator, elsewhere: &ObjectId) -> Diagnostic {
    let detail = format!(
        "On cluster {:?}, {operator} already runs as {elsewhere}, and a second controller in {} would fight it.\n\nSet \
         `namespace = {:?}` and `adopt = true`, which takes it over in place. A later apply can move it.",
        on.cluster.name(),
        operator.namespace,
        elsewhere.namespace.as_deref().unwrap_or_default(),
    );
    Diagnostic::error(format!("{operator} is installed in another namespace"), detail)
}

/// Compares the running controller's configuration file and pod with ours, whatever its objects are named.
pub async fn preview(on: &ClusterReconciler<'_>, operator: &Operator, changes: &ChangeSet) -> Result<Preview, Error> {
    let mut preview = Preview::new(operator.to_string());
    let desired = |id: Option<ObjectId>| {
        id.and_then(|id| changes.object(&id)).map_or(&Json::Null, |diff| diff.desired().manifest())
    };
    let controller = running_controller(operator, changes).map(std::slice::from_ref).unwrap_or_default();
    if let Some(running) = running::among(controller, operator).first() {
        if let Some((_, live)) = running.configuration(on.cluster).await? {
            let desired = running::configuration_in(operator, desired(operator.config_map_id())).unwrap_or_default();
            preview.add_values("Configuration", &meaning(operator, live), &meaning(operator, desired), Defaults::NONE);
        } else if operator.config_file.is_some() {
            preview.add_unknown("Configuration", "no ConfigMap that the pods mount holds one that parses");
        }
        let (mut live, desired) = (running.deployment.json(), desired(Some(operator.deployment_id())));
        kinds::normalise(&mut live);
        let (live, desired) = (pod_settings(operator, &live, desired), pod_settings(operator, desired, &live));
        preview.add_values("Deployment", &live, &desired, kinds::of(&running.deployment.id).defaults);
    }
    preview.add_shown_objects(changes);
    Ok(preview)
}

/// A Deployment's pod and replicas, without the names that a chart may choose differently from `other`.
fn pod_settings(operator: &Operator, deployment: &Json, other: &Json) -> Json {
    const POD: [&str; 3] = ["spec", "template", "spec"];
    let mounts = |deployment: &Json| -> BTreeSet<String> {
        let all = deployment.at(&POD)["containers"][0].items(&["volumeMounts"]);
        all.map(|mount| mount.text(&["mountPath"]).to_owned()).collect()
    };
    let mut pod = deployment.at(&POD).clone();
    if let Some(container) = pod.pointer_mut("/containers/0") {
        set(container, &["name"], &*operator.container);
        set(container, &["volumeMounts"], json!(&mounts(deployment) - &mounts(other)));
        remove(container, &["ports"]);
    }
    for name in ["serviceAccountName", "volumes"] {
        remove(&mut pod, &[name]);
    }
    let annotations = deployment.entries(&["spec", "template", "metadata", "annotations"]);
    let is_a_tools =
        |key: &str| ["kubectl.", "checksum", "config-hash", STAMP_PREFIX].iter().any(|part| key.contains(part));
    // Their values may be credentials, and a name is enough to tell what is lost.
    for (key, _) in annotations.filter(|(key, _)| !is_a_tools(key)) {
        set(&mut pod, &["podAnnotations", key], "set");
    }
    set(&mut pod, &["replicas"], deployment.at(&["spec", "replicas"]).clone());
    pod
}
