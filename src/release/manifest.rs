//! Reads a release file, and tells a whole one from a truncated one. Pure.

use serde_json::Value as Json;

use super::Operator;
use super::error::Fault;
use crate::cluster::Object;
use crate::syntax::json::Lookup;
use crate::syntax::yaml::{self, Limits};

const MUTATING: &str = "MutatingWebhookConfiguration";
const VALIDATING: &str = "ValidatingWebhookConfiguration";

pub fn parse(bytes: &[u8]) -> Result<Vec<Object>, Fault> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    if bytes.trim_ascii_start().starts_with(b"<") {
        return Err(Fault::WebPage);
    }
    let text = std::str::from_utf8(bytes).map_err(|_| Fault::Unparsable("it is not UTF-8 text".to_owned()))?;
    let documents = yaml::parse_all(text, Limits::RELEASE).map_err(|cause| Fault::Unparsable(cause.to_string()))?;
    let object = |document: yaml::Document| {
        let line = document.line;
        Object::new(document.value)
            .map_err(|cause| Fault::Unparsable(format!("the document at line {line} is not an object, as {cause}")))
    };
    documents.into_iter().map(object).collect()
}

/// The operator as a file that somebody rendered has it. Its controller is the Deployment with the usual name, or else
/// the likeliest.
pub fn operator_in(operator: &Operator, objects: &[Object]) -> Result<Operator, Fault> {
    let rank = |deployment: &&Object| {
        let name = &deployment.id().name;
        let says_so = ["controller", "operator", "manager"].iter().any(|word| name.contains(word));
        (*name != operator.deployment, !name.contains(&*operator.name), !says_so)
    };
    let deployment = objects.iter().filter(|object| object.id().is("apps", "Deployment")).min_by_key(rank);
    let deployment = deployment.ok_or_else(|| Fault::Incomplete("a Deployment".to_owned()))?;
    Ok(operator.fitted_to(deployment.manifest(), objects.iter()))
}

/// A file that is cut almost anywhere is still YAML, so what it must hold is looked for.
pub fn check_complete(operator: &Operator, objects: &[Object]) -> Result<(), Fault> {
    let first = |kind: &str| objects.iter().find(|object| object.id().kind == kind).map(Object::manifest);
    let any = |kind: &str| first(kind).ok_or_else(|| Fault::Incomplete(format!("a {kind}")));
    let named = |kind: &str, name: &str| {
        let found = objects.iter().find(|object| object.id().kind == kind && object.id().name == name);
        found.map(Object::manifest).ok_or_else(|| Fault::Incomplete(format!("the {kind} {name}")))
    };
    let require = |holds: bool, what: &str| if holds { Ok(()) } else { Err(Fault::Incomplete(what.to_owned())) };

    if operator.has_download() {
        named("Namespace", &operator.namespace)?;
    }
    any("CustomResourceDefinition")?;
    if let Some(file) = &operator.config_file {
        let config_map = named("ConfigMap", &file.config_map)?;
        require(config_map.at(&["data", &file.key]).is_string(), "the controller's Configuration")?;
    }
    if let Some(webhook) = &operator.webhook {
        named("Service", &webhook.service)?;
    }
    let deployment = named("Deployment", &operator.deployment)?;
    let has_image = |container: &Json| container["image"].is_string();
    require(operator.container_in(deployment).is_some_and(has_image), "the controller's container")?;
    if operator.webhook.is_none() {
        return Ok(());
    }

    let mutating = any(MUTATING)?.items(&["webhooks"]).as_slice();
    require(are_whole(mutating), &format!("the end of its {MUTATING}"))?;
    let validating = any(VALIDATING)?.items(&["webhooks"]).as_slice();
    require(are_whole(validating) && reaches_the_end(mutating, validating), &format!("the end of its {VALIDATING}"))
}

/// Keys are sorted in a release, so `sideEffects`, which the API requires, is the last line of a webhook.
fn are_whole(webhooks: &[Json]) -> bool {
    let is_whole = |webhook: &Json| {
        webhook["name"].is_string()
            && webhook["clientConfig"].is_object()
            && matches!(webhook["sideEffects"].as_str(), Some("None" | "NoneOnDryRun"))
    };
    !webhooks.is_empty() && webhooks.iter().all(is_whole)
}

/// Finds a cut between two validating webhooks, which end the file. Both lists end with the same kind, whose
/// webhooks are named `m<kind>.kb.io` and `v<kind>.kb.io`.
fn reaches_the_end(mutating: &[Json], validating: &[Json]) -> bool {
    let last = mutating.last().and_then(|webhook| webhook["name"].as_str()?.strip_prefix('m')?.strip_suffix(".kb.io"));
    last.is_none_or(|kind| validating.iter().any(|webhook| webhook["name"] == format!("v{kind}.kb.io")))
}
