//! What is checked in the controller's pod once the settings and the patches have shaped it.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::Install;
use super::pod::{CONTAINERS, INIT_CONTAINERS, TOLERATIONS, VOLUMES};
use crate::diagnostic::Diagnostic;
use crate::kueue::tolerations::{self, TolerationFault};
use crate::release::Version;
use crate::syntax::json::{Lookup, items_mut};
use crate::syntax::quantity::Quantity;
use crate::syntax::suggest;

impl Install<'_> {
    /// The checks are for `version`, and so is every cluster's claim to run it.
    pub(super) fn check_image(&mut self, version: Version) {
        let operator = self.operator;
        let controller = self.deployment().and_then(|json| operator.container_in(json));
        let image = controller.and_then(|container| container["image"].as_str()).unwrap_or_default();
        let tag = image.split('@').next().and_then(|name| name.rsplit_once(':')?.1.parse::<Version>().ok());
        let detail = format!(
            "`version` is {version}, but the controller's image is {image}. Take the image out of `patches`, or check \
             that the release mirror holds the right file for {operator} {version}."
        );
        if tag.is_some_and(|tag| tag != version) && version != Version::UNSTATED {
            self.problems.push(Diagnostic::warning("The image is of another version", detail));
        }
    }

    pub(super) fn check_tolerations(&mut self) {
        let name = &self.operator.deployment;
        let tolerations = self.deployment().into_iter().flat_map(|json| json.items(TOLERATIONS));
        let refusal = |toleration: &Json| {
            let problem = match tolerations::faults(toleration, |field| !field.is_null() && field != "").next()? {
                TolerationFault::ValueWithExists => "The operator \"Exists\" takes no value.",
                TolerationFault::NoKeyWithoutExists => "With no key, it needs the operator \"Exists\".",
                TolerationFault::SecondsWithoutNoExecute => "Seconds need the effect \"NoExecute\".",
            };
            Some(Diagnostic::error(
                "Invalid toleration",
                format!("Deployment {name}, the toleration {toleration}: {problem}"),
            ))
        };
        let refusals: Vec<_> = tolerations.filter_map(refusal).collect();
        self.problems.extend(refusals);
    }

    /// Gives each quantity in the controller's pod one spelling, and checks what the API server would.
    pub(super) fn settle_quantities(&mut self) {
        let name = &self.operator.deployment;
        let mut problems = Vec::new();
        self.edit_deployment(|deployment| {
            for list in [CONTAINERS, INIT_CONTAINERS] {
                items_mut(deployment, list).for_each(|container| settle_resources(container, &mut problems));
            }
            for volume in items_mut(deployment, VOLUMES) {
                if let Some(size) = volume.pointer_mut("/emptyDir/sizeLimit") {
                    problems.extend(settle(size).err().map(|cause| format!("an emptyDir's `sizeLimit`: {cause}")));
                }
            }
        });
        let report =
            |problem| Diagnostic::error("Invalid controller resources", format!("Deployment {name}, {problem}"));
        self.problems.extend(problems.into_iter().map(report));
    }
}

fn settle(value: &mut Json) -> Result<Quantity, String> {
    let quantity = Quantity::from_json(value).map_err(|cause| cause.to_string())?;
    *value = quantity.normal().into();
    Ok(quantity)
}

fn settle_resources(container: &mut Json, problems: &mut Vec<String>) {
    const STANDARD: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];
    let names =
        ["requests", "limits"].into_iter().flat_map(|list| container.entries(&["resources", list]).collect::<Vec<_>>());
    let is_unknown = |name: &&str| !STANDARD.contains(name) && !name.starts_with("hugepages-") && !name.contains('/');
    let unknown = names.map(|(name, _)| name.as_str()).filter(is_unknown);
    problems.extend(
        unknown.map(|name| format!("`resources`: there is no resource {name:?}.{}", suggest::hint(name, STANDARD))),
    );
    let name = container.get("name").cloned().unwrap_or_default();
    let [requests, limits] = ["requests", "limits"].map(|key| {
        let mut settled = BTreeMap::new();
        let amounts = container.pointer_mut(&format!("/resources/{key}")).and_then(Json::as_object_mut);
        for (resource, amount) in amounts.into_iter().flatten() {
            let place = format!("container {name}, `resources.{key}.{resource}`");
            match settle(amount) {
                Ok(amount) if amount < Quantity::ZERO => {
                    problems.push(format!("{place} is negative. Write zero or more."))
                }
                Ok(amount) => drop(settled.insert(resource.clone(), amount)),
                Err(cause) => problems.push(format!("{place}: {cause}")),
            }
        }
        settled
    });
    for (resource, request) in requests {
        if let Some(limit) = limits.get(&resource).filter(|limit| **limit < request) {
            problems.push(format!(
                "container {name} requests {request} of {resource}, which is above its limit of {limit}. What you do not \
                 set keeps the release's value: set both `resources.requests` and `resources.limits`."
            ));
        }
    }
}
