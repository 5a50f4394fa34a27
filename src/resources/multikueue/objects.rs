//! The objects that connect a manager to its workers. Pure.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::kubeconfig::Kubeconfig;
use super::namespaces::Namespaces;
use super::spec::{Route, Spec, WorkerAccess, invalid};
use crate::cluster::{Object, ObjectId};
use crate::diagnostic::{Diagnostic, Diagnostics, Path};
use crate::fleet::Desired;
use crate::kueue::lifecycle::{GROUP, MULTIKUEUE_CONTROLLER, kind};
use crate::kueue::worker_role;
use crate::marks::WORKER_ANNOTATION;
use crate::multikueue::token::TokenSecret;
use crate::syntax::{digest, names};

/// The name of the ServiceAccount and of its binding.
const ACCOUNT: &str = worker_role::NAME;

const RBAC: &str = "rbac.authorization.k8s.io";

pub(super) fn render(
    spec: &Spec,
    routes: &[Route],
    (fleet, manager): (&str, &str),
    namespaces: &Namespaces,
    found: &mut Diagnostics,
) -> Result<BTreeMap<String, Desired>, Diagnostic> {
    let default = WorkerAccess::default();
    let connection = |worker: &String| spec.connections.get(worker).unwrap_or(&default);
    let cluster_name = |worker: &String| connection(worker).name.clone().unwrap_or_else(|| worker.clone());
    let token = format!("{}-{}", worker_role::TOKEN, digest::of_json(&spec.rotation, 8));
    let (mut clusters, mut on_manager, mut taken) = (BTreeMap::new(), Desired::default(), BTreeSet::new());

    for worker in routes.iter().flat_map(|route| &route.workers).collect::<BTreeSet<_>>() {
        let (connection, name) = (connection(worker), cluster_name(worker));
        let repeated =
            (!taken.insert(name.clone())).then(|| format!("another worker's MultiKueueCluster is {name:?} too."));
        if let Some(problem) = names::dns_subdomain(&name).err().or(repeated) {
            found.push(invalid(Path::root("connections").key(worker).attribute("name"), format!("{problem} Set it.")));
            continue;
        }
        let in_secret = |secret: &str| json!({"kubeConfig": {"locationType": "Secret", "location": secret}});
        let user = connection.user.iter().map(|user| binding(json!({"kind": "User", "apiGroup": RBAC, "name": user})));
        let (source, on_worker) = match (&connection.cluster_profile, &connection.secret_name) {
            (Some(profile), _) => (json!({"clusterProfileRef": {"name": profile}}), user.collect()),
            (None, Some(secret)) => (in_secret(secret), user.collect()),
            (None, None) => {
                let secret = format!("multikueue-{name}");
                let kubeconfig = Kubeconfig {
                    fleet: fleet.to_owned(),
                    worker: worker.clone(),
                    token_secret: token.clone(),
                    token_namespace: namespaces.of(worker).to_owned(),
                    host: connection.host.clone(),
                    authority: connection.cluster_ca_certificate.clone(),
                };
                let id = add(&mut on_manager, kubeconfig.placeholder(namespaces.of(manager), &secret), [worker])?;
                on_manager.deferred.insert(id, Arc::new(kubeconfig));
                (in_secret(&secret), account(namespaces.of(worker), &token))
            }
        };
        let metadata = json!({"name": name, "annotations": {WORKER_ANNOTATION: worker}});
        add(&mut on_manager, kueue_object("MultiKueueCluster", metadata, json!({"clusterSource": source})), [worker])?;
        let objects: Result<Vec<_>, _> = on_worker.into_iter().map(object).collect();
        let mut desired = Desired::new(objects?);
        for secret in desired.objects.iter().filter(|object| object.id().is("", "Secret")) {
            desired.deferred.insert(secret.id().clone(), Arc::new(TokenSecret { fleet: fleet.to_owned() }));
        }
        clusters.insert(worker.clone(), desired);
    }
    for route in routes {
        let names: Vec<_> = route.workers.iter().map(cluster_name).collect();
        add(
            &mut on_manager,
            kueue_object(
                "MultiKueueConfig",
                json!({"name": route.config}),
                json!({"clusters": names, "quotaManagement": route.quota_management}),
            ),
            [],
        )?;
        let parameters = json!({"apiGroup": GROUP, "kind": "MultiKueueConfig", "name": route.config});
        let spec = json!({"controllerName": MULTIKUEUE_CONTROLLER, "parameters": parameters});
        add(&mut on_manager, kueue_object("AdmissionCheck", json!({"name": route.check}), spec), &route.workers)?;
    }
    clusters.insert(manager.to_owned(), on_manager);
    Ok(clusters)
}

fn object(json: Json) -> Result<Arc<Object>, Diagnostic> {
    Object::new(json)
        .map(Arc::new)
        .map_err(|cause| invalid(Path::root("groups"), format!("an object cannot be made: {cause}.")))
}

fn add<'a>(
    wanted: &mut Desired,
    json: Json,
    relies_on: impl IntoIterator<Item = &'a String>,
) -> Result<ObjectId, Diagnostic> {
    let object = object(json)?;
    let id = object.id().clone();
    wanted.relies_on.insert(id.clone(), relies_on.into_iter().cloned().collect());
    wanted.objects.push(object);
    Ok(id)
}

fn kueue_object(name: &str, metadata: Json, spec: Json) -> Json {
    json!({"apiVersion": kind(name).api_version, "kind": name, "metadata": metadata, "spec": spec})
}

fn binding(subject: Json) -> Json {
    json!({
        "apiVersion": format!("{RBAC}/v1"),
        "kind": "ClusterRoleBinding",
        "metadata": {"name": ACCOUNT},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": worker_role::NAME},
        "subjects": [subject],
    })
}

/// The cluster fills in the token, and deleting its Secret revokes it. [`TokenSecret`] completes the Secret's name.
fn account(namespace: &str, token: &str) -> Vec<Json> {
    vec![
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": ACCOUNT, "namespace": namespace}}),
        binding(json!({"kind": "ServiceAccount", "name": ACCOUNT, "namespace": namespace})),
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": "kubernetes.io/service-account-token",
            "metadata": {"name": token, "namespace": namespace, "annotations": {"kubernetes.io/service-account.name": ACCOUNT}},
        }),
    ]
}
