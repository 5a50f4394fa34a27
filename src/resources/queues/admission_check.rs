//! `kueue_admission_check`.

use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::cluster::Kind;
use crate::diagnostic::{Diagnostic, Diagnostics, Path};
use crate::fleet::Member;
use crate::kueue::lifecycle;
use crate::kueue::objects::{self, choices};
use crate::resources::typed::{Found, OnCluster, Typed, exactly_one, from_api, int32, reference, to_api};
use crate::schema::{Attribute, Input, Shape};
use crate::syntax::json::{self, Lookup};
use crate::syntax::names;

const CONFIG_KIND: &str = "ProvisioningRequestConfig";

#[derive(Deserialize)]
pub struct AdmissionCheck {
    name: Option<String>,
    provisioning_request: Option<Json>,
}

impl Typed for AdmissionCheck {
    const NAME: &str = "kueue_admission_check";
    const DESCRIPTION: &str = "An AdmissionCheck: a test that workloads pass after they get quota, such as that their \
        nodes were provisioned. `kueue_multikueue` makes the checks that dispatch to workers.";
    const KIND: &str = "AdmissionCheck";
    const SOURCES: &[(&str, &str)] = &[
        ("controllerName", "controller_name"),
        ("controllerName", "provisioning_request"),
        ("parameters", "parameters"),
        ("parameters", "provisioning_request"),
    ];
    const COMPANION: &str = "provisioning_request";

    fn fields() -> Vec<Attribute> {
        let parameters = Shape::Object(vec![
            Attribute::required("api_group", reference(), "The object's API group."),
            Attribute::required("kind", Shape::String, "The object's kind."),
            Attribute::required("name", Shape::Formatted(names::dns_label), "The object's name."),
        ]);
        vec![
            Attribute::optional(
                "controller_name",
                Shape::String,
                "The controller that runs the check. It is immutable, so to change it, change `name` too.",
            ),
            Attribute::optional("parameters", parameters, "The object that configures that controller."),
        ]
    }

    fn extras() -> Vec<Attribute> {
        let Shape::Object(mut fields) = config() else { return Vec::new() };
        let name = "The ProvisioningRequestConfig's name, which no other check may use. Default: the check's.";
        fields.insert(0, Attribute::optional("name", Shape::Formatted(names::dns_label), name));
        vec![Attribute::optional(
            "provisioning_request",
            Shape::Object(fields),
            "Asks the cluster autoscaler for the nodes first, instead of `controller_name` and `parameters`. It also \
             writes the ProvisioningRequestConfig, and makes `on_manager` default to `false`.",
        )]
    }

    fn check(&self, input: &Input) -> Diagnostics {
        let mut found: Diagnostics =
            exactly_one(input, "controller_name", "provisioning_request").into_iter().collect();
        if self.provisioning_request.is_some() && input.get("parameters").is_some() {
            let detail = "`provisioning_request` sets the check's `parameters`. Remove them.";
            found.push(Diagnostic::error("Conflicting attributes", detail).at(Path::root("parameters")));
        }
        found
    }

    fn is_on_manager_by_default(&self) -> bool {
        self.provisioning_request.is_none()
    }

    fn complete(&self, spec: &mut Json, _: &OnCluster) -> Result<(), Diagnostic> {
        if self.provisioning_request.is_some() {
            let parameters = json!({"apiGroup": objects::GROUP, "kind": CONFIG_KIND, "name": self.config_name()});
            *spec = json!({"controllerName": lifecycle::PROVISIONING_CONTROLLER, "parameters": parameters});
        }
        Ok(())
    }

    fn companion(&self, _: &Json) -> Option<Json> {
        let spec = to_api(&config(), self.provisioning_request.as_ref()?);
        let metadata = json!({"name": self.config_name()});
        Some(json!({"apiVersion": objects::API_VERSION, "kind": CONFIG_KIND, "metadata": metadata, "spec": spec}))
    }

    fn companion_of(object: &Json) -> Option<(Kind, &str)> {
        let (spec, parameters) = (&object["spec"], &object["spec"]["parameters"]);
        let is_provisioning =
            spec["controllerName"] == lifecycle::PROVISIONING_CONTROLLER && parameters["kind"] == CONFIG_KIND;
        is_provisioning.then(|| (lifecycle::kind(CONFIG_KIND), parameters.text(&["name"])))
    }

    /// Takes the config in only if `provisioning_request` can say all of it, on every cluster.
    fn import(attributes: &mut Json, found: &[Found], _: &[&Member]) {
        let Some(first) = found.first().and_then(|first| first.companion.as_ref()) else { return };
        let mut request = from_api(&config(), &first["spec"]);
        let rendered = to_api(&config(), &request);
        if found.iter().all(|each| each.companion.as_ref().is_some_and(|config| config["spec"] == rendered)) {
            if first["metadata"]["name"] != attributes["name"] {
                json::set(&mut request, &["name"], first.text(&["metadata", "name"]));
            }
            json::set(attributes, &["provisioning_request"], request);
            json::remove(attributes, &["controller_name"]);
            json::remove(attributes, &["parameters"]);
        }
    }
}

impl AdmissionCheck {
    fn config_name(&self) -> &str {
        let own = self.provisioning_request.as_ref().and_then(|request| request["name"].as_str());
        own.or(self.name.as_deref()).unwrap_or("unknown")
    }
}

/// A ProvisioningRequestConfig's spec.
fn config() -> Shape {
    let key = || Shape::Formatted(names::label_key);
    let retry = Shape::Object(vec![
        Attribute::optional("backoff_limit_count", int32(), "Retries before the workload is deactivated. Default 3."),
        Attribute::optional("backoff_base_seconds", int32(), "The first delay, which then doubles. Default 60."),
        Attribute::optional("backoff_max_seconds", int32(), "The longest delay. Default 1800."),
    ]);
    let selector = Shape::Object(vec![
        Attribute::required("key", key(), "The node label."),
        Attribute::required("value_from_provisioning_class_detail", Shape::String, "The detail that gives its value."),
    ]);
    let updates = Attribute::optional("node_selector", Shape::list(selector), "Added to the pods' node selector.");
    Shape::Object(vec![
        Attribute::required("provisioning_class_name", reference(), "Such as `queued-provisioning.gke.io`."),
        Attribute::optional("parameters", Shape::map(Shape::String), "Passed to the autoscaler."),
        Attribute::optional(
            "managed_resources",
            Shape::list(key()),
            "Only pod sets that request one of these are provisioned. Default: all.",
        ),
        Attribute::optional("retry_strategy", retry, "What follows a failed request."),
        Attribute::optional("pod_set_updates", Shape::Object(vec![updates]), "Steers pods to the provisioned nodes."),
        Attribute::optional(
            "pod_set_merge_policy",
            Shape::OneOf(choices::POD_SET_MERGE_POLICY),
            "Which pod sets are requested as one. Default: none.",
        ),
    ])
}
