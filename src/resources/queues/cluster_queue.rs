//! `kueue_cluster_queue`.

mod schema;

use std::collections::BTreeSet;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::quota::{self, ResourceGroups};
use crate::diagnostic::{Diagnostic, Diagnostics, Path};
use crate::fleet::{Fleet, Member, Role};
use crate::kueue::selector::NAMESPACE_NAME;
use crate::release::Version;
use crate::resources::attributes::{self, on_clusters};
use crate::resources::typed::{Found, OnCluster, Typed, VariantKey, from_api, to_api};
use crate::resources::{Context, Rendering, Review};
use crate::schema::{Attribute, Input};
use crate::syntax::json::{self, Lookup};

const CHECKS: &[&str] = &["admissionChecksStrategy", "admissionChecks"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClusterQueueResource {
    resource_groups: ResourceGroups,
    namespaces: Option<BTreeSet<String>>,
    namespace_selector: Option<Json>,
    multikueue: Option<String>,
}

#[async_trait]
impl Typed for ClusterQueueResource {
    const NAME: &str = "kueue_cluster_queue";
    const DESCRIPTION: &str = "A ClusterQueue: quota on each worker, and the sum of it on the manager.";
    const KIND: &str = "ClusterQueue";
    const SOURCES: &[(&str, &str)] =
        &[("cohortName", "cohort"), ("admissionChecksStrategy.admissionChecks", "admission_checks")];

    fn fields() -> Vec<Attribute> {
        schema::fields()
    }

    fn extras() -> Vec<Attribute> {
        schema::extras()
    }

    fn check(&self, input: &Input) -> Diagnostics {
        let mut found = self.resource_groups.check(input);
        if self.namespaces.is_some() && self.namespace_selector.is_some() {
            let detail = "Set `namespaces` or `namespace_selector`, not both.";
            found.push(Diagnostic::error("Conflicting attributes", detail).at(Path::root("namespaces")));
        }
        found
    }

    fn variant<'a>(&self, member: &'a Member) -> VariantKey<'a> {
        VariantKey { drain: member.drain, ..self.resource_groups.variant(member) }
    }

    fn complete(&self, spec: &mut Json, site: &OnCluster) -> Result<(), Diagnostic> {
        let selector = match &self.namespaces {
            Some(names) => selector_of(names),
            None => Some(to_api(&attributes::label_selector(), self.namespace_selector.as_ref().unwrap_or(&json!({})))),
        };
        selector.into_iter().for_each(|selector| json::set(spec, &["namespaceSelector"], selector));
        if site.is_manager() {
            // A queue with no workers runs its jobs on the manager, which then needs their checks.
            let own = spec.items(CHECKS).filter(|_| site.is_for_manager_alone()).cloned();
            let checks: Vec<_> = own.chain(self.multikueue.iter().map(|name| json!({"name": name}))).collect();
            json::remove(spec, &["admissionChecksStrategy"]);
            if !checks.is_empty() {
                json::set(spec, CHECKS, checks);
            }
        }
        self.resource_groups.write(spec, site)
    }

    fn enforce(spec: &mut Json, site: &OnCluster) {
        if site.member.is_some_and(|member| member.drain) && spec["stopPolicy"] != "HoldAndDrain" {
            json::set(spec, &["stopPolicy"], "Hold");
        }
    }

    fn assess(&self, input: &Input, fleet: &Fleet, rendering: &mut Rendering) {
        self.resource_groups.assess(input, fleet, rendering);
        let is_on_manager = fleet.manager().is_some_and(|manager| rendering.clusters.contains_key(&manager.name));
        if self.multikueue.is_some() && !is_on_manager {
            let detail = "`multikueue` is a check for the manager, and no manager gets this queue, so nothing is \
                          dispatched. Give a cluster `role = \"manager\"` and leave `on_manager` on, or remove it.";
            rendering
                .diagnostics
                .push(Diagnostic::warning("Unused MultiKueue check", detail).at(Path::root("multikueue")));
        }
    }

    async fn review(&self, review: &Review<'_>, context: &Context) -> Diagnostics {
        let mut found = Diagnostics::default();
        found.extend(self.multikueue.as_ref().and_then(|check| outside_group(check, review, context)));
        if review.input.get("concurrent_admission_policy").is_some() {
            found.extend(
                context
                    .require_kueue(Version::new(0, 18, 0), "`concurrent_admission_policy`", &review.rendering.clusters)
                    .err(),
            );
        }
        found
    }

    fn import(attributes: &mut Json, found: &[Found], workers: &[&Member]) {
        quota::import(attributes, found, workers);
        let selector = found.first().map_or(&Json::Null, |first| &first.object["spec"]["namespaceSelector"]);
        let listed =
            selector["matchExpressions"][0].items(&["values"]).chain(selector["matchLabels"].get(NAMESPACE_NAME));
        let names = listed.filter_map(Json::as_str).map(str::to_owned).collect();
        if selector_of(&names).unwrap_or_default() == *selector {
            json::set(attributes, &["namespaces"], json!(names));
        } else if *selector != json!({}) {
            json::set(attributes, &["namespace_selector"], from_api(&attributes::label_selector(), selector));
        }
        let manager = found.iter().find(|each| each.member.role == Role::Manager).filter(|_| !workers.is_empty());
        if let Some(check) = manager.and_then(|manager| manager.object["spec"].items(CHECKS).next()) {
            json::set(attributes, &["multikueue"], check.text(&["name"]));
        }
    }
}

/// A queue with no selector admits from no namespace.
fn selector_of(namespaces: &BTreeSet<String>) -> Option<Json> {
    Some(match (namespaces.first()?, namespaces.len()) {
        (only, 1) => json!({"matchLabels": {NAMESPACE_NAME: only}}),
        _ => json!({"matchExpressions": [{"key": NAMESPACE_NAME, "operator": "In", "values": namespaces}]}),
    })
}

pub fn outside_group(check: &str, review: &Review, context: &Context) -> Option<Diagnostic> {
    let group = context.run.announced().groups.get(check).cloned()?;
    let workers = context.fleet.workers().map(|worker| worker.name.as_str());
    let outside = workers.filter(|name| review.rendering.clusters.contains_key(*name) && !group.contains(*name));
    let outside: Vec<_> = outside.collect();
    let detail = format!(
        "The queue is {}, outside the group of the check {check:?}. The manager counts that quota and dispatches \
         nothing there. Set `workers` to the group's, or add them to the group.",
        on_clusters(&outside)
    );
    let warning = Diagnostic::warning("A queue's worker is outside its MultiKueue group", detail);
    (!outside.is_empty()).then(|| warning.at(Path::root("multikueue")))
}
