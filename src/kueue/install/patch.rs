//! The attribute `patches`.

use std::sync::Arc;

use serde_json::Value as Json;

use super::pod::{CONTAINERS, INIT_CONTAINERS, VOLUMES};
use super::{CONFIG_MAP, DEPLOYMENT, Install, config_text, is_named};
use crate::cluster::Object;
use crate::diagnostic::{Diagnostic, Diagnostics, Path};
use crate::kueue::config::GateFlag;
use crate::release::{self, ConfigFile, Operator};
use crate::syntax::json::Lookup;
use crate::syntax::suggest;
use crate::syntax::yaml::{self, Limits};

/// One document of one element of `patches`.
pub struct Patch {
    pub(super) path: Path,
    line: usize,
    pub(super) kind: String,
    pub(super) name: String,
    pub(super) body: Json,
}

fn invalid(path: &Path, detail: String) -> Diagnostic {
    Diagnostic::error("Invalid patch", detail).at(path.clone())
}

impl Patch {
    pub fn read_all(path: &Path, text: &str) -> Result<Vec<Self>, Diagnostics> {
        let documents =
            yaml::parse_all(text, Limits::USER).map_err(|error| invalid(path, format!("`{path}`, {error}.")))?;
        let mut problems = Diagnostics::default();
        let read = |document: yaml::Document| {
            let (line, mut body) = (document.line, document.value);
            let text = |pointer| body.pointer(pointer).and_then(Json::as_str).map(str::to_owned);
            let Some((kind, name)) = text("/kind").zip(text("/metadata/name")) else {
                let advice = match body {
                    Json::Array(_) => "This is a list, as a JSON patch is. Write a strategic-merge patch",
                    Json::String(_) => {
                        "This is one string. To pass a file, write `file(\"patch.yaml\")`, holding a patch"
                    }
                    _ => "It does not say what to patch. Write a patch",
                };
                return Err(invalid(path, format!("`{path}`, line {line}: {advice} with `kind` and `metadata.name`.")));
            };
            // A patch is matched by kind and name, and must not move its object to another API version.
            body.as_object_mut().map(|body| body.remove("apiVersion"));
            Ok(Self { path: path.clone(), line, kind, name, body })
        };
        let patches = documents.into_iter().map(read).filter_map(|patch| problems.take(patch)).collect();
        if problems.is_empty() { Ok(patches) } else { Err(problems) }
    }

    /// The gate flag that these patches leave the controller with. A list of arguments replaces the one before it.
    pub fn gate_flag(operator: &Operator, patches: &[&Self]) -> Option<GateFlag> {
        let last = |key: &str| {
            let ours =
                patches.iter().rev().filter(|patch| patch.kind == DEPLOYMENT && patch.name == operator.deployment);
            let mut lists = ours.filter_map(|patch| Some((patch, operator.container_in(&patch.body)?.get(key)?)));
            let (patch, list) = lists.next()?;
            GateFlag::find(&patch.path, &list.texts(&[]).collect::<Vec<_>>())
        };
        last("args").or_else(|| last("command"))
    }

    fn refuse(&self, problem: &str) -> Diagnostic {
        invalid(&self.path, format!("{}: {problem}", self.place()))
    }

    pub(super) fn place(&self) -> String {
        format!("`{}`, line {}, for {} {}", self.path, self.line, self.kind, self.name)
    }
}

impl Install<'_> {
    pub(super) fn apply_patch(&mut self, patch: &Patch) {
        let operator = self.operator;
        let is_target = |object: &Object| is_named(object, &patch.kind, &patch.name);
        let is_vital = (patch.kind == DEPLOYMENT && patch.name == operator.deployment)
            || (patch.kind == CONFIG_MAP
                && operator.config_file.as_ref().is_some_and(|file| patch.name == file.config_map));
        if !self.objects.iter().any(|object| is_target(object)) {
            let problem = format!("The install has no such object.{}", self.hint(patch));
            return self.problems.push(patch.refuse(&problem));
        }
        match patch.body.get("$patch").is_some_and(|directive| directive == "delete") {
            true if is_vital
                || (patch.kind == "Service"
                    && operator.webhook.as_ref().is_some_and(|webhook| patch.name == webhook.service)) =>
            {
                self.problems.push(patch.refuse("The controller cannot run without it. Remove this patch."))
            }
            true => self.objects.retain(|object| !is_target(object)),
            false => {
                for object in self.objects.iter_mut().filter(|object| is_target(object)) {
                    match patched(operator, object, &patch.body, is_vital) {
                        Ok(changed) => *object = Arc::new(changed),
                        Err(problem) => self.problems.push(patch.refuse(&problem)),
                    }
                }
            }
        }
    }

    fn hint(&self, patch: &Patch) -> String {
        let ids = || self.objects.iter().map(|object| object.id());
        let names: Vec<_> = ids().filter(|id| id.kind == patch.kind).map(|id| id.name.as_str()).collect();
        match suggest::nearest(&patch.kind, ids().map(|id| id.kind.as_str())) {
            _ if !names.is_empty() => suggest::hint(&patch.name, names),
            Some(kind) => format!(" Did you mean the kind {kind:?}?"),
            None => " To add an object, use `kueue_manifests`.".to_owned(),
        }
    }
}

fn patched(operator: &Operator, object: &Object, patch: &Json, is_vital: bool) -> Result<Object, String> {
    let mut json = object.to_json();
    release::patch::apply(&mut json, patch).map_err(|cause| format!("{cause}."))?;
    // `$patch: replace` takes the version away with everything else.
    json.as_object_mut().map(|json| json.insert("apiVersion".to_owned(), object.kind().api_version.as_str().into()));
    let changed = Object::new(json).map_err(|cause| format!("After the patch, {cause}."))?;
    if changed.id() != object.id() {
        return Err(format!("It would move {}. Write that namespace, or none.", object.id()));
    }
    let (before, after) = (object.manifest(), changed.manifest());
    if is_vital && config_text(operator, before) != config_text(operator, after) {
        return Err(
            "It rewrites the Configuration, which would then be neither checked nor hashed. Put it in `config`.".into(),
        );
    }
    if is_vital && object.id().kind == DEPLOYMENT {
        if operator.container_in(after).is_none() {
            return Err(format!(
                "It removes the container {:?}, which is the controller. Keep it.",
                operator.container
            ));
        }
        if let Some(source) = &operator.config_file
            && let Some(file) = config_file(operator, before).filter(|file| is_mounted(operator, source, before, file))
        {
            let Some(new_file) = config_file(operator, after) else {
                return Err(format!(
                    "It takes away `--config={file}`, so the controller would ignore its Configuration. A list of \
                     arguments replaces the whole of the one before: repeat that flag in it."
                ));
            };
            if !is_mounted(operator, source, after, new_file) {
                return Err(format!(
                    "The controller would read {new_file}, which would not come from the ConfigMap {}. Keep \
                     `--config={file}`, its volume and its mount.",
                    source.config_map
                ));
            }
        }
        let mut containers = after.items(CONTAINERS).chain(after.items(INIT_CONTAINERS));
        if let Some(container) = containers.find(|container| container.get("image").is_none()) {
            return Err(format!(
                "It leaves the container {} without an `image`. Give it one, or to change the controller, name it {:?}.",
                container["name"], operator.container
            ));
        }
    }
    Ok(changed)
}

/// The file that a Deployment's controller is told to read. Of several flags, the last wins.
fn config_file<'a>(operator: &Operator, deployment: &'a Json) -> Option<&'a str> {
    let controller = operator.container_in(deployment)?;
    let words: Vec<_> = controller.texts(&["command"]).chain(controller.texts(&["args"])).collect();
    words.iter().enumerate().rev().find_map(|(position, word)| match word.strip_prefix('-')?.trim_start_matches('-') {
        "config" => words.get(position + 1).copied(),
        flag => flag.strip_prefix("config="),
    })
}

/// Whether that file is the Configuration in the operator's ConfigMap.
fn is_mounted(operator: &Operator, source: &ConfigFile, deployment: &Json, file: &str) -> bool {
    let is_ours = |mount: &&Json| {
        let mut volumes = deployment.items(VOLUMES);
        volumes.any(|volume| volume["name"] == mount["name"] && volume["configMap"]["name"] == *source.config_map)
    };
    let controllers = operator.container_in(deployment).into_iter();
    controllers.flat_map(|controller| controller.items(&["volumeMounts"])).filter(is_ours).any(|mount| {
        let place = mount.text(&["mountPath"]).trim_end_matches('/');
        let is_the_file =
            mount["subPath"] == *source.key && place.trim_start_matches('/') == file.trim_start_matches('/');
        is_the_file || (mount["subPath"].is_null() && file == format!("{place}/{}", source.key))
    })
}
