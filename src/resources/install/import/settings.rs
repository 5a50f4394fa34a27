//! The attributes that say what one cluster's controller runs with. Pure.

use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::deployment::{POD, arguments, controller, flag};
use crate::cluster::Object;
use crate::diagnostic::Path;
use crate::kueue::config::GateFlag;
use crate::operator::running::meaning;
use crate::release::Operator;
use crate::resources::attributes::tolerations;
use crate::resources::imported::own_metadata;
use crate::resources::install::seen::Seen;
use crate::resources::typed::from_api;
use crate::syntax::json::{Lookup, difference, drop_nulls, remove};

pub fn placement(operator: &Operator, seen: &Seen) -> Json {
    let namespace = Some(seen.deployment.text(&["metadata", "namespace"])).filter(|own| *own != operator.namespace);
    tidy(json!({"version": seen.version.to_string(), "namespace": namespace}))
}

/// The live Configuration, with the gates that Kueue's flag sets. `usual` is the one that the release would get.
pub fn configuration(operator: &Operator, seen: &Seen, usual: &Json) -> Option<Json> {
    let mut file = seen.configuration.clone()?;
    let gates = GateFlag::find(&Path::default(), &arguments(controller(operator, &seen.deployment)));
    if operator.is_kueue()
        && let Some(flag) = gates
    {
        json_patch::merge(&mut file, &flag.as_config);
    }
    let mut file = meaning(operator, file);
    // The charts spell this default out, and so do some releases.
    let own = file.at(&["internalCertManagement"]);
    if [json!({}), json!({"enable": true})].contains(own) && own != usual.at(&["internalCertManagement"]) {
        remove(&mut file, &["internalCertManagement"]);
    }
    Some(file)
}

/// Those that differ from `shipped`, which is the release with no settings.
pub fn of(operator: &Operator, seen: &Seen, shipped: &[Arc<Object>], remarks: &mut Vec<String>) -> Json {
    let usual =
        shipped.iter().find(|object| object.id().is("apps", "Deployment") && object.id().name == operator.deployment);
    let usual = usual.map_or(&Json::Null, |object| object.manifest());
    let of_pods = difference(&of_deployment(operator, usual), &of_deployment(operator, &seen.deployment));
    let mut settings = json!({
        "service_account_annotations": seen.account().map(|live| own_metadata(live, "annotations")),
        "high_availability": seen.budget(operator).map(|_| true),
    });
    of_pods.iter().for_each(|of_pods| json_patch::merge(&mut settings, of_pods));
    let mut settings = tidy(settings);
    let switches = [("monitoring", monitoring(operator, seen)), ("cert_manager", cert_manager(seen, remarks))];
    for (name, value) in switches.into_iter().filter_map(|(name, value)| Some((name, value?))) {
        json_patch::merge(&mut settings, &json!({name: value}));
    }
    settings
}

fn of_deployment(operator: &Operator, deployment: &Json) -> Json {
    let (pod, container) = (deployment.at(POD), controller(operator, deployment));
    let image = container.text(&["image"]).split('@').next().unwrap_or_default();
    let level = flag(container, operator.log_flag).and_then(|level| level.parse::<u8>().ok());
    json!({
        "replicas": deployment.at(&["spec", "replicas"]).as_u64().unwrap_or(1).max(1),
        "image_repository": image.rsplit_once(':').map(|(repository, _)| repository),
        "image_pull_secrets": pod.items(&["imagePullSecrets"]).map(|secret| secret.text(&["name"])).collect::<Vec<_>>(),
        "node_selector": pod["nodeSelector"],
        "tolerations": from_api(&tolerations(), &pod["tolerations"]),
        "priority_class_name": pod["priorityClassName"],
        "resources": {"requests": container["resources"]["requests"], "limits": container["resources"]["limits"]},
        "log_level": level.filter(|level| *level < 128),
    })
}

fn monitoring(operator: &Operator, seen: &Seen) -> Option<Json> {
    let monitor = seen.monitor(operator)?;
    let mut labels = own_metadata(monitor, "labels");
    labels.retain(|key, _| !key.starts_with("app.kubernetes.io/") && key != "control-plane");
    let is_scrapers = |live: &&Json| {
        ["prometheus", "metrics-scraper"].iter().any(|word| live.text(&["metadata", "name"]).contains(word))
    };
    let readers: Vec<_> =
        seen.all("RoleBinding").filter(is_scrapers).flat_map(|live| live.items(&["subjects"])).collect();
    let scraper = readers.iter().find(|one| one["kind"] == "ServiceAccount" && one["name"] != "collector");
    Some(tidy(json!({
        "kind": Some(&monitor["kind"]).filter(|kind| *kind != "ServiceMonitor"),
        "labels": labels,
        "scraper": scraper.map(|one| json!({"namespace": one["namespace"], "service_account": one["name"]})),
    })))
}

fn cert_manager(seen: &Seen, remarks: &mut Vec<String>) -> Option<Json> {
    seen.configuration.as_ref().filter(|file| file.at(&["internalCertManagement", "enable"]) == false)?;
    let volumes = || seen.deployment.at(POD).items(&["volumes"]);
    let is_mounted = |live: &&Json| volumes().any(|one| one["secret"]["secretName"] == live["spec"]["secretName"]);
    let Some(issuer) = seen.all("Certificate").find(is_mounted).map(|live| live.at(&["spec", "issuerRef"])) else {
        remarks.push(
            "its certificate comes neither from itself nor from cert-manager. Check the plan for its Secret."
                .to_owned(),
        );
        return None;
    };
    let is_own = issuer.text(&["name"]).ends_with("-selfsigned-issuer");
    Some(if is_own { json!({}) } else { json!({"issuer_ref": issuer}) })
}

/// Without what is null or empty.
fn tidy(mut settings: Json) -> Json {
    drop_nulls(&mut settings);
    if let Some(entries) = settings.as_object_mut() {
        entries.values_mut().for_each(|value| *value = tidy(value.take()));
        entries.retain(|_, value| *value != json!({}) && *value != json!([]));
    }
    settings
}
