//! `kueue_teams`: an organisation's whole division of a fleet.

mod access;
mod checks;
mod holds;
mod organisation;
mod queues;
mod render;
mod schema;
mod steps;
mod strategy;
mod topology;

use std::collections::BTreeSet;

use async_trait::async_trait;
use serde_json::Value as Json;

use self::organisation::Organisation;
use super::context::FIRST_V1BETA2;
use super::queues::cluster_queue::outside_group;
use super::{Context, Rendering, Resource, Review};
use crate::diagnostic::Diagnostics;
use crate::fleet::{Objects, Strategy};
use crate::reconcile::{Authors, DriftPolicy, Options};
use crate::schema::{Input, Schema};
use crate::syntax::json::Lookup;
use crate::syntax::names;

pub struct Teams;

#[async_trait]
impl Resource for Teams {
    fn schema(&self) -> Schema {
        schema::schema()
    }

    fn validate(&self, input: &Input) -> Diagnostics {
        input.parse().map_or_else(Diagnostics::from, |organisation| checks::offline(&organisation, input))
    }

    async fn render(&self, input: &Input, context: &Context) -> Result<Rendering, Diagnostics> {
        if !input.is_known() {
            return Ok(Rendering::default());
        }
        Ok(render::fleet(&input.parse::<Organisation>()?, &context.fleet)?)
    }

    fn strategy(&self, input: &Input) -> Box<dyn Strategy> {
        let options = Options {
            namespace_manager: Some(format!("teams/{}", input.json.text(&["name"]))),
            drift: DriftPolicy { additions_by: Authors::People, ..DriftPolicy::default() },
            moves_quota_at_once: true,
            ..Options::default()
        };
        let teams = input.json.entries(&["teams"]).filter(|(_, team)| team.at(&["namespaces"]).is_null());
        let adopts = input.json.at(&["adopt"]) == true;
        let unasked_namespaces = if adopts { BTreeSet::new() } else { teams.map(|(name, _)| name.clone()).collect() };
        Box::new(strategy::InSteps { objects: Objects { options, waits: true }, unasked_namespaces })
    }

    fn is_bundle(&self) -> bool {
        true
    }

    /// People who are not the platform's read these plans.
    fn has_short_plans(&self) -> bool {
        true
    }

    fn unknown_kinds(&self, input: &Input) -> Vec<&'static str> {
        if input.is_known() { Vec::new() } else { vec!["ClusterQueue", "Cohort", "LocalQueue", "ResourceFlavor"] }
    }

    async fn review(&self, review: &Review<'_>, context: &Context) -> Diagnostics {
        let too_old = context.require_kueue(FIRST_V1BETA2, "`kueue_teams`", &review.rendering.clusters).err();
        let check = review.input.get("multikueue").and_then(Json::as_str);
        let mut found: Diagnostics =
            too_old.into_iter().chain(check.and_then(|check| outside_group(check, review, context))).collect();
        if let Ok(organisation) = review.input.parse::<Organisation>() {
            found.extend(topology::refusals(&organisation, review, context).await);
        }
        found
    }

    /// Queues do not say which teams they stand for, so the first apply takes over what the configuration names.
    async fn import(&self, id: &str, _context: &Context) -> Result<Json, Diagnostics> {
        super::import_by_name(id, names::dns_label)
    }
}

#[cfg(test)]
mod tests;
