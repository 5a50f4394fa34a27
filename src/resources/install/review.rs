//! Warnings that need the prior state or a look at the clusters.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use serde_json::Value as Json;

use super::spec::Spec;
use crate::cluster::{Detail, Error, Kind, Query, View};
use crate::diagnostic::{Diagnostic, Diagnostics, Path};
use crate::fleet::{Fleet, Member, Role};
use crate::kueue::config::PodsReady;
use crate::kueue::frameworks;
use crate::release::Operator;
use crate::resources::Context;
use crate::resources::attributes::on_clusters;
use crate::resources::review::{is_crd_planned, unchecked};
use crate::syntax::json::Lookup;
use crate::syntax::prose::listed;

/// One warning for all the releases that the changing clusters get, and that came after the provider's tables.
pub fn unknown_releases(spec: &Spec, changed: &[&str], fleet: &Fleet) -> Option<Diagnostic> {
    let targets = changed.iter().filter_map(|name| Some(spec.variant_of(fleet.member(name)?)?.target));
    let unknown = targets.filter(|target| target.operator.config_tables.is_some() && !target.is_known());
    let versions: BTreeSet<_> = unknown.map(|target| target.version).collect();
    let (operator, versions) = (spec.operator, listed(Some(versions).filter(|all| !all.is_empty())?, 5));
    let detail = format!(
        "Served versions, fields and immutability are read from the release's own CRDs. The Configuration is checked as \
         for the nearest release before it, so these are not checked: keys and feature gates that were added or removed \
         since, new rules at start, changed defaults, and what the upgrade needs.\n\nRead {operator}'s changelog, and try \
         the release on one cluster first, with `version` in `cluster_overrides`."
    );
    Some(Diagnostic::warning(format!("{operator} {versions} is newer than this provider"), detail))
}

/// An update would remove the first operator with none of the checks that a destroy makes.
pub fn other_operator(prior: Option<Operator>, next: &Operator) -> Option<Diagnostic> {
    let prior = prior.filter(|prior| prior.name != next.name)?;
    let detail =
        format!("This resource has installed {prior}. Declare another resource for {next}, and remove this one.");
    Some(Diagnostic::error("`operator` cannot change", detail).at(Path::root("operator")))
}

/// A change that leaves `waitForPodsReady` on without anyone having asked for it.
pub fn pods_ready_turns_on(prior: &Spec, next: &Spec, fleet: &Fleet) -> Option<Diagnostic> {
    let state = |spec: &Spec, member| {
        spec.variant_of(member)
            .filter(|variant| variant.knows_config())
            .map(|variant| variant.offline_config().pods_ready())
    };
    let turns_on =
        |member| state(prior, member) == Some(PodsReady::Off) && state(next, member) == Some(PodsReady::OnByDefault);
    let names: Vec<_> = fleet.staying().filter(|member| turns_on(member)).map(|member| member.name.as_str()).collect();
    let target = next.variant_of(fleet.member(names.first()?)?)?.target;
    let detail = format!(
        "{target} has waitForPodsReady on unless told otherwise, and until now it was off on: {}. A workload whose pods are \
         not ready within 30 minutes will be evicted and requeued. Set `wait_for_pods_ready = {{ enabled = false }}` to keep \
         it off, or `enabled = true` with a `timeout` that suits your jobs.",
        names.join(", ")
    );
    Some(Diagnostic::warning("This change turns waitForPodsReady on", detail).at(Path::root("version")))
}

/// CRDs that the user's own settings call for, and that a cluster about to change does not have.
pub async fn missing_crds(spec: &Spec<'_>, changed: &[&str], context: &Context) -> Diagnostics {
    let members = changed.iter().filter_map(|name| context.fleet.member(name)).filter(|member| !member.paused);
    let looks = members.map(async |member| (member, missing_on(member, needed_crds(spec, member), context).await));
    let mut lacking: BTreeMap<Need, Vec<&Member>> = BTreeMap::new();
    let mut failed = Vec::new();
    for (member, missing) in join_all(looks.collect::<Vec<_>>()).await {
        match missing {
            Ok(missing) => missing.into_iter().for_each(|need| lacking.entry(need).or_default().push(member)),
            Err(error) => {
                failed.extend(unchecked(&member.name, "the CRDs of Kueue's frameworks are there", &error, true))
            }
        }
    }
    let on_manager = context.fleet.manager().map(|manager| needed_crds(spec, manager)).unwrap_or_default();
    let cuts_off = |need: &Need, members: &[&Member]| {
        on_manager.contains(need) && members.iter().any(|member| member.role == Role::Worker)
    };
    let is_harmless = |(need, members): &(Need, Vec<&Member>)| {
        need.framework.is_some_and(|name| name != frameworks::JOBSET) && !cuts_off(need, members)
    };
    let (mut harmless, mut lacking): (Vec<_>, Vec<_>) = lacking.into_iter().partition(is_harmless);
    if harmless.len() == 1 {
        lacking.append(&mut harmless);
    }
    let report = |(need, members): (Need, Vec<&Member>)| {
        let consequence = match need.framework {
            None => "With the gate MultiKueueClusterProfile on, Kueue exits without it, so the apply waits for it. Install it, \
                     or turn the gate off there."
                .to_owned(),
            Some(framework) => {
                let risk = if cuts_off(&need, &members) { ", and the manager cannot connect to a worker without it. Apply refuses to cut a connection that works" } else { "" };
                let install = if framework == frameworks::JOBSET { "Add `kueue_jobset_install` and set `jobset`" } else { "Install its operator" };
                format!("The framework {framework:?} does nothing until it is there{risk}. {install}, or remove the framework.")
            }
        };
        let names: Vec<_> = members.iter().map(|member| member.name.as_str()).collect();
        let detail = format!("The CRD {} is not installed on: {}. {consequence}", need.crd, names.join(", "));
        Diagnostic::warning(format!("Missing CRD {}", need.crd), detail)
    };
    lacking.into_iter().map(report).chain(idle_frameworks(&harmless)).chain(failed).collect()
}

/// An error for each version of ClusterProfile that a changing cluster's Kueue reads, and that its CRD does not serve.
pub async fn unserved_profiles(spec: &Spec<'_>, changed: &[&str], context: &Context) -> Diagnostics {
    let looks = changed.iter().filter_map(|name| {
        let variant = spec.variant_of(context.fleet.member(name)?).filter(|variant| variant.knows_config())?;
        let (needed, cluster) = (variant.target.cluster_profile_version()?, context.cluster(name)?);
        let crd = variant.offline_config().required_crds().pop().filter(|crd| !is_crd_planned(context, name, crd))?;
        Some(async move { (*name, needed, cluster.get(&Kind::crd(), None, &crd).await) })
    });
    let (mut lacking, mut found) = (BTreeMap::<_, Vec<_>>::new(), Diagnostics::default());
    for (name, needed, crd) in join_all(looks.collect::<Vec<_>>()).await {
        let is_served = |version: &Json| version["name"] == needed && version["served"] == true;
        match crd {
            Ok(Some(crd)) if !crd.json().items(&["spec", "versions"]).any(is_served) => {
                lacking.entry(needed).or_default().push(name);
            }
            Ok(_) => {}
            Err(error) => found.extend(unchecked(name, "ClusterProfiles are served as Kueue needs", &error, true)),
        }
    }
    found.extend(lacking.into_iter().map(|(needed, names)| {
        let detail = format!(
            "This release of Kueue reads ClusterProfiles as {needed}, which their CRD does not serve \
             {}, so it would exit. Install a CRD that serves it, choose another `version`, or turn off the gate \
             MultiKueueClusterProfile.",
            on_clusters(&names)
        );
        Diagnostic::error(format!("ClusterProfile {needed} is not served"), detail)
    }));
    found
}

/// One warning for all, since a release's own list names a dozen.
fn idle_frameworks(lacking: &[(Need, Vec<&Member>)]) -> Option<Diagnostic> {
    let line = |(need, members): &(Need, Vec<&Member>)| {
        let names = listed(members.iter().map(|member| &member.name), 5);
        format!("\n- {} needs {}, which is not installed on: {names}", need.framework.unwrap_or_default(), need.crd)
    };
    let lines: String = lacking.iter().map(line).collect();
    let detail = format!(
        "These frameworks do nothing until their CRDs are there. Install their operators, or remove them.\n{lines}"
    );
    (!lacking.is_empty()).then(|| Diagnostic::warning("Missing CRDs", detail))
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Need {
    crd: String,
    /// None for the ClusterProfile gate.
    framework: Option<&'static str>,
}

fn needed_crds(spec: &Spec, member: &Member) -> Vec<Need> {
    let Some(variant) = spec.variant_of(member).filter(|variant| variant.knows_config()) else { return Vec::new() };
    let (stack, config) = (variant.stack(), variant.offline_config());
    let is_users = |name: &&str| stack.names_frameworks() || stack.added_frameworks.contains(name);
    let named = config.listed_frameworks().into_iter().filter(is_users).filter_map(frameworks::named);
    // With `jobset` set, that CRD comes earlier in the same apply.
    let named = named.filter(|framework| !(spec.input.get("jobset").is_some() && framework.name == frameworks::JOBSET));
    let needs = named.filter_map(|framework| Some(Need { crd: framework.crd()?, framework: Some(framework.name) }));
    needs.chain(config.required_crds().into_iter().map(|crd| Need { crd, framework: None })).collect()
}

async fn missing_on(member: &Member, mut needs: Vec<Need>, context: &Context) -> Result<Vec<Need>, Error> {
    needs.retain(|need| !is_crd_planned(context, &member.name, &need.crd));
    let Some(cluster) = context.cluster(&member.name).filter(|_| !needs.is_empty()) else { return Ok(Vec::new()) };
    let crds = cluster.list(&Query::new(Kind::crd(), Detail::Metadata), View::Shared).await?;
    needs.retain(|need| crds.iter().all(|crd| crd.id.name != need.crd));
    Ok(needs)
}
