//! Reads which object another provider's state stands for, when a `moved` block gives it to one of our resources. Pure.
//!
//! That state can hold passwords. Only a well-formed name is taken from it, and no message repeats any of it.

use serde_json::{Value as Json, json};

use crate::cluster::group_of;
use crate::diagnostic::Diagnostic;
use crate::kueue::lifecycle::GROUP;
use crate::release::{JOB_OPERATORS, OPERATORS};
use crate::syntax::json::Lookup;
use crate::syntax::names;

/// The resource that a `moved` block names in `from`.
pub struct FormerResource<'a> {
    pub type_name: &'a str,
    pub state: &'a Json,
}

fn refusal(cause: &str) -> Diagnostic {
    let detail = format!(
        "{cause}\n\nOtherwise, replace the `moved` block with a `removed` block that has `destroy = false`, and set \
         `adopt = true` on the new resource."
    );
    Diagnostic::error("This resource cannot be moved here", detail)
}

impl FormerResource<'_> {
    /// The error for a pair of types that cannot be moved.
    pub fn unsupported(&self, target: &str) -> Diagnostic {
        refusal(&format!(
            "A `{}` cannot become a `{target}`. `moved` works from `helm_release` to an install, and from \
             `kubernetes_manifest` or `kubectl_manifest` to the resource for the object's kind.",
            self.type_name
        ))
    }

    /// The attributes that name an install: `operator`, if the chart is that of a known job operator. `own` is the
    /// operator that the target installs, if it is always the same.
    pub fn install(&self, target: &str, own: Option<&str>) -> Result<Json, Diagnostic> {
        if self.type_name != "helm_release" {
            return Err(self.unsupported(target));
        }
        // Before its version 3, that provider has a list of one here.
        let metadata = self.state.items(&["metadata"]).next().unwrap_or(self.state.at(&["metadata"]));
        let chart = metadata.text(&["chart"]);
        let is_its_chart = |name: &&str| chart == *name || chart.strip_suffix("-operator") == Some(*name);
        let Some(operator) = OPERATORS.iter().map(|known| &*known.name).find(is_its_chart) else {
            return Ok(json!({"operator": null}));
        };
        if !own.map_or_else(|| JOB_OPERATORS.iter().any(|known| known.name == operator), |own| own == operator) {
            return Err(refusal(&format!(
                "This `helm_release` installs {operator}, and a `{target}` does not. Move it to the resource that does."
            )));
        }
        Ok(json!({"operator": operator}))
    }

    /// The attributes that name one of Kueue's objects, which must be of this kind.
    pub fn object(&self, target: &str, kind: &str) -> Result<Json, Diagnostic> {
        let state = self.state;
        let [api_version, its_kind, name, namespace] = match self.type_name {
            "kubernetes_manifest" => {
                let live = state.at(&["object", "value"]);
                let object = if live.is_object() { live } else { state.at(&["manifest", "value"]) };
                let metadata = object.at(&["metadata"]);
                [
                    object.text(&["apiVersion"]),
                    object.text(&["kind"]),
                    metadata.text(&["name"]),
                    metadata.text(&["namespace"]),
                ]
            }
            "kubectl_manifest" => {
                let is_overridden = !state.text(&["override_namespace"]).is_empty();
                let namespace = if is_overridden { "override_namespace" } else { "namespace" };
                ["api_version", "kind", "name", namespace].map(|key| state.text(&[key]))
            }
            _ => return Err(self.unsupported(target)),
        };
        let (former, namespace) = (self.type_name, if namespace.is_empty() { "default" } else { namespace });
        if (group_of(api_version), its_kind) != (GROUP, kind) {
            return Err(refusal(&format!(
                "A `{target}` stands for a {kind}, and this `{former}` holds another kind. Move it to the resource for \
                 that kind."
            )));
        }
        if names::dns_subdomain(name).and(names::dns_label(namespace)).is_err() {
            return Err(refusal(&format!(
                "The state of this `{former}` has no valid name for its {kind}. Apply it once with its own provider first."
            )));
        }
        Ok(json!({"name": name, "namespace": namespace}))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "Hunter2!";

    #[test]
    fn only_the_name_is_taken_from_a_former_state_and_no_message_repeats_it() {
        let manifest = |api_version: &str, kind: &str, name: &str| {
            let metadata = json!({"name": name, "namespace": "ml", "annotations": {"a": SECRET}});
            json!({"value": {"apiVersion": api_version, "kind": kind, "metadata": metadata}, "type": []})
        };
        let queue = manifest("kueue.x-k8s.io/v1beta1", "LocalQueue", "a");
        let kubectl = |namespace: Json, forced: Json| {
            json!({
                "api_version": "kueue.x-k8s.io/v1beta2", "kind": "LocalQueue", "name": "a", "namespace": namespace,
                "override_namespace": forced, "yaml_body": SECRET,
            })
        };
        let release = |metadata: Json| json!({"name": "a", "values": [SECRET], "metadata": metadata});
        let named = |namespace: &str| Ok(json!({"name": "a", "namespace": namespace}));
        let (local, install) = ("kueue_local_queue", "kueue_operator_install");
        let cases = [
            ("kubernetes_manifest", json!({"manifest": {"value": {}}, "object": queue}), local, named("ml")),
            ("kubernetes_manifest", json!({"manifest": queue, "object": null}), local, named("ml")),
            ("kubernetes_manifest", json!({"object": manifest("v1", SECRET, "a")}), local, Err("another kind")),
            (
                "kubernetes_manifest",
                json!({"object": manifest("a.b/v1", "LocalQueue", "a")}),
                local,
                Err("another kind"),
            ),
            (
                "kubernetes_manifest",
                json!({"object": manifest("kueue.x-k8s.io/v1beta2", "LocalQueue", SECRET)}),
                local,
                Err("no valid name"),
            ),
            ("kubernetes_manifest", json!({"object": queue}), install, Err("cannot become")),
            ("kubernetes_manifest", json!([SECRET]), local, Err("another kind")),
            ("kubectl_manifest", kubectl(json!("ml"), Json::Null), local, named("ml")),
            ("kubectl_manifest", kubectl(json!("ml"), json!("other")), local, named("other")),
            ("kubectl_manifest", kubectl(Json::Null, Json::Null), local, named("default")),
            ("helm_release", release(json!({"chart": "lws"})), install, Ok(json!({"operator": "lws"}))),
            (
                "helm_release",
                release(json!([{"chart": "kuberay-operator"}])),
                install,
                Ok(json!({"operator": "kuberay"})),
            ),
            ("helm_release", release(json!({"chart": SECRET})), install, Ok(json!({"operator": null}))),
            ("helm_release", release(json!({"chart": "jobset"})), "kueue_config", Err("installs jobset")),
            ("helm_release", release(json!({"chart": "kueue"})), install, Err("installs kueue")),
            ("helm_release", release(Json::Null), local, Err("cannot become")),
            ("helm_release", release(Json::Null), "kueue_manifests", Err("cannot become")),
            ("null_resource", json!({"triggers": {"a": SECRET}}), "kueue_config", Err("cannot become")),
        ];
        let resources = crate::resources::all();
        for (type_name, state, target, expected) in cases {
            let resource = resources.iter().find(|resource| resource.schema().name == target).unwrap();
            match (resource.moved_from(&FormerResource { type_name, state: &state }), expected) {
                (Ok(found), Ok(expected)) => assert_eq!(found, expected, "{state}"),
                (Err(Diagnostic { detail, .. }), Err(part)) => {
                    assert!(detail.contains(part) && !detail.contains(SECRET), "{detail}");
                }
                (found, _) => panic!("{state} to {target} gave {found:?}"),
            }
        }
    }
}
