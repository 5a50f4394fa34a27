//! What the install resources share: a release on every cluster, configured in layers.

mod attributes;
mod crds;
mod import;
pub mod jobset_install;
mod kept;
pub mod kueue_config;
pub mod operator_install;
mod render;
mod review;
mod rollout;
mod seen;
mod source;
mod spec;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value as Json;

pub use attributes::{attributes, check_version};

use super::imported::Imports;
use super::{Computed, Context, FormerResource, Rendering, Resource, Review};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fleet::{Rollout, Strategy};
use crate::kueue::lifecycle::QUOTA_AUTOMATION;
use crate::operator::InstallStrategy;
use crate::reconcile::Options;
use crate::release::{JOB_OPERATORS, Operator};
use crate::schema::{Input, Schema};
use crate::syntax::json::set;
use spec::Spec;

pub struct InstallResource {
    pub operator: fn(&Input) -> Operator,
    /// The attribute that names the operator, where the resource's type does not.
    pub key: Option<&'static str>,
    pub schema: fn() -> Schema,
}

impl InstallResource {
    /// `None` while it is not known which operator or file is meant.
    fn operator(&self, input: &Input) -> Option<Operator> {
        let is_known = self.key.is_none_or(|key| input.knows(&[key]) && input.knows(&[source::FILE]));
        is_known.then(|| (self.operator)(input))
    }
}

#[async_trait]
impl Resource for InstallResource {
    fn schema(&self) -> Schema {
        (self.schema)()
    }

    fn validate(&self, input: &Input) -> Diagnostics {
        let mut found = source::validate(input);
        found.extend(self.operator(input).map(|operator| Spec::read(&operator, input).validate()).unwrap_or_default());
        found.extend(rollout::repeated(input));
        found
    }

    fn computed(&self, input: &Input) -> Computed {
        let operator = self.operator(input).filter(|_| self.key.is_some());
        operator.map(|operator| ("frameworks", source::frameworks_of(&operator))).into_iter().collect()
    }

    async fn render(&self, input: &Input, context: &Context) -> Result<Rendering, Diagnostics> {
        let Some(operator) = self.operator(input) else { return Ok(Rendering::default()) };
        let rendered = source::rendered(&operator, input, context).await?;
        let in_file = rendered.iter().flat_map(|all| all.values()).next().map(|release| release.operator.clone());
        let spec = Spec::read(in_file.as_ref().unwrap_or(&operator), input);
        if spec.unreadable.has_errors() {
            return Err(spec.unreadable);
        }
        let mut diagnostics = spec.unknown_clusters(&context.fleet);
        let releases = match rendered {
            Some(releases) => releases,
            None => source::published(&spec, context, &mut diagnostics).await?,
        };
        let mut rendering = render::render(&spec, &releases, &context.fleet)?;
        rendering.diagnostics.extend(diagnostics);
        // An error of this kind does not stop a destroy, and an edit of the file alone may have caused it.
        if in_file.is_some() && rendering.diagnostics.has_errors() && spec.unknown_clusters(&context.fleet).is_empty() {
            return Err(rendering.diagnostics);
        }
        Ok(rendering)
    }

    fn strategy(&self, input: &Input) -> Box<dyn Strategy> {
        let rollout = input.get("rollout").and_then(|rollout| Rollout::deserialize(rollout).ok()).unwrap_or_default();
        let delete_crds = input.get("delete_crds").is_some_and(|delete| delete == true);
        Box::new(InstallStrategy::new((self.operator)(input), rollout, Options { delete_crds, ..Options::default() }))
    }

    fn reads_files(&self) -> bool {
        true
    }

    fn has_own_files(&self, input: &Input) -> bool {
        input.get(source::FILE).is_some()
    }

    fn key(&self) -> Option<&'static str> {
        self.key
    }

    fn unknown_kinds(&self, input: &Input) -> Vec<&'static str> {
        if input.is_known() { Vec::new() } else { vec!["CustomResourceDefinition"] }
    }

    async fn review(&self, review: &Review<'_>, context: &Context) -> Diagnostics {
        let operator = (self.operator)(review.input);
        let spec = Spec::read(&operator, review.input);
        let mut found: Diagnostics =
            review::unknown_releases(&spec, &review.changed, &context.fleet).into_iter().collect();
        found.extend(review::other_operator(review.prior.map(self.operator), &operator));
        found.extend(crds::claimed_twice(&operator, review, context).map(|error| review.refusal(error)));
        found.extend(crds::absent(review, context).await);
        if !operator.is_kueue() {
            return found;
        }
        announce(&spec, context);
        if review.changed.is_empty() {
            return found;
        }
        found.extend(review::missing_crds(&spec, &review.changed, context).await);
        let unserved = review::unserved_profiles(&spec, &review.changed, context).await;
        found.extend(unserved.into_iter().map(|one| review.refusal(one)));
        if let Some(prior) = review.prior {
            found.extend(review::pods_ready_turns_on(&Spec::read(&operator, prior), &spec, &context.fleet));
        }
        found
    }

    async fn import(&self, id: &str, context: &Context) -> Result<Json, Diagnostics> {
        match self.key {
            None => import::import(&(self.operator)(&Input::default()), context.require_fleet_id(id)?).await,
            Some(_) => import::by_operator(id, context).await,
        }
    }

    fn moved_from(&self, former: &FormerResource<'_>) -> Result<Json, Diagnostic> {
        let own = self.key.is_none().then(|| (self.operator)(&Input::default()).name);
        former.install(self.schema().name, own.as_deref())
    }

    async fn import_all(&self, context: &Context) -> Result<Imports, Diagnostics> {
        let Some(key) = self.key else {
            return import::if_everywhere(&(self.operator)(&Input::default()), context.fleet.name(), context).await;
        };
        let mut all = Imports::default();
        for operator in JOB_OPERATORS {
            let Imports { mut resources, remarks } = import::if_everywhere(operator, &operator.name, context).await?;
            resources.iter_mut().for_each(|found| set(&mut found.attributes, &[key], &*operator.name));
            all.resources.extend(resources);
            all.remarks.extend(remarks);
        }
        Ok(all)
    }
}

/// Tells the resources that are planned later what Kueue each cluster gets.
fn announce(spec: &Spec<'_>, context: &Context) {
    let (fleet, mut announced) = (&context.fleet, context.run.announced());
    announced.kueue_versions = spec.versions(fleet);
    let placed = fleet.staying().filter(|member| !member.paused).filter_map(|member| {
        Some((member.name.clone(), spec.variant_of(member)?.target.operator.namespace.into_owned()))
    });
    announced.kueue_namespaces = placed.collect();
    let manager = fleet.manager().and_then(|manager| spec.variant_of(manager));
    announced.lacks_quota_automation =
        manager.is_some_and(|one| one.knows_controller() && !one.offline_config().gate(QUOTA_AUTOMATION));
}

#[cfg(test)]
mod tests;
