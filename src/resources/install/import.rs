//! Reads an install that is already there, with every setting in which it differs from its release.

mod deployment;
mod levels;
mod patches;
mod settings;
mod withhold;

use std::sync::Arc;

use serde_json::{Value as Json, json};

use self::levels::Level;
use super::render::{self, ReleaseFiles};
use super::seen::Seen;
use super::spec::Spec;
use crate::cluster::{Cluster, Object};
use crate::concurrency::each;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fleet::{Fleet, Member};
use crate::kueue::install::shipped_config;
use crate::operator::{owner_of, running};
use crate::release::{JOB_OPERATORS, Operator, Release};
use crate::resources::attributes::on_clusters;
use crate::resources::imported::{Imported, Imports};
use crate::resources::{Context, import_by_name};
use crate::schema::Input;
use crate::syntax::json::{difference, set};
use crate::syntax::names;
use crate::syntax::prose::listed;

/// What the fleet runs of one operator.
#[derive(Default)]
struct Survey<'a> {
    found: Vec<(&'a Member, Seen)>,
    absent: Vec<&'a str>,
    /// For each other cluster, why its install cannot be described.
    obstacles: Vec<String>,
}

pub async fn import(operator: &Operator, context: &Context) -> Result<Json, Diagnostics> {
    let survey = Survey::take(operator, context).await?;
    if survey.found.is_empty() {
        let absent = survey.absent.iter().map(|cluster| format!("{cluster}: it runs no controller"));
        let detail = format!(
            "No cluster has an install of {operator} that can be described. Create the resource instead, with `adopt = \
             true` if {operator} is there and no operator keeps it.{}",
            absent.chain(survey.obstacles).map(|line| format!("\n- {line}")).collect::<String>()
        );
        return Err(Diagnostic::error(format!("No {operator} to import"), detail).into());
    }
    survey.describe(operator, context, &mut Vec::new()).await
}

/// The id is the attribute `operator`. Of one that the provider does not know, only that can be told.
pub async fn by_operator(id: &str, context: &Context) -> Result<Json, Diagnostics> {
    import_by_name(id, names::dns_label)?;
    let mut attributes = match JOB_OPERATORS.iter().find(|known| known.name == id) {
        Some(operator) => import(operator, context).await?,
        None => json!({}),
    };
    set(&mut attributes, &["operator"], id);
    Ok(attributes)
}

/// An install goes to every cluster, so it is imported only if every cluster has it already.
pub async fn if_everywhere(operator: &Operator, id: &str, context: &Context) -> Result<Imports, Diagnostics> {
    let (survey, mut imports) = (Survey::take(operator, context).await?, Imports::default());
    let obstacle = match (survey.obstacles.first(), survey.absent.as_slice()) {
        (None, _) if survey.found.is_empty() => return Ok(imports),
        (Some(obstacle), _) => format!("on cluster {obstacle}"),
        (None, absent @ [_, ..]) => format!("it does not run {}, where an apply would install it", on_clusters(absent)),
        (None, []) => match survey.describe(operator, context, &mut imports.remarks).await {
            Ok(attributes) => {
                imports.resources.push(Imported { id: id.to_owned(), attributes });
                return Ok(imports);
            }
            Err(_) if !operator.has_download() => "it has no download. Declare it with `manifest_file`".to_owned(),
            Err(found) => return Err(found),
        },
    };
    imports.remarks.push(format!("{operator} is left out: {obstacle}."));
    Ok(imports)
}

impl<'a> Survey<'a> {
    async fn take(operator: &Operator, context: &'a Context) -> Result<Self, Diagnostics> {
        let members = context.fleet.staying();
        let reachable: Vec<_> = members.filter_map(|member| Some((member, context.cluster(&member.name)?))).collect();
        let looks: Vec<_> = reachable.iter().map(|(_, cluster)| look(operator, cluster, context)).collect();
        let (answers, mut survey, mut problems) = (each(looks).await, Self::default(), Diagnostics::default());
        for ((member, _), answer) in reachable.into_iter().zip(answers) {
            match problems.take(answer) {
                Some(Ok(Some(seen))) => survey.found.push((member, seen)),
                Some(Ok(None)) => survey.absent.push(&member.name),
                Some(Err(obstacle)) => survey.obstacles.push(format!("{}: {obstacle}", member.name)),
                None => {}
            }
        }
        if problems.has_errors() { Err(problems) } else { Ok(survey) }
    }

    async fn describe(
        &self,
        operator: &Operator,
        context: &Context,
        remarks: &mut Vec<String>,
    ) -> Result<Json, Diagnostics> {
        let (mut releases, mut levels) = (ReleaseFiles::new(), Vec::new());
        for (member, seen) in &self.found {
            let release = context.releases.get(operator, seen.version, None).await?;
            let mut own_remarks = Vec::new();
            levels.push(level(operator, &release, member, seen, &mut own_remarks)?);
            remarks.extend(own_remarks.iter().map(|remark| format!("{operator} on {}: {remark}", member.name)));
            releases.insert(seen.version, release);
        }
        remarks.extend(levels::disagreements(&levels).map(|what| format!("{operator}: {what}")));
        let mut input = Input { json: levels::attributes(levels), unknown: Vec::new() };
        let spec = Spec::read(operator, &input);
        let mut refusals = spec.validate();
        refusals.extend(render::render(&spec, &releases, &context.fleet)?.diagnostics);
        // The controllers run with this Configuration, so a failed check must not keep the fleet from being adopted.
        if let Some(refusal) = refusals.iter().find(|found| found.is_error()) {
            remarks
                .push(format!("{operator} gets `config_checks = \"warn\"`, since a check fails: {}", refusal.detail));
            set(&mut input.json, &["config_checks"], "warn");
        }
        Ok(input.json)
    }
}

/// The inner error says why a controller that runs cannot be described.
async fn look(
    operator: &Operator,
    cluster: &Cluster,
    context: &Context,
) -> Result<Result<Option<Seen>, String>, Diagnostic> {
    let unreadable = |error| {
        let name = cluster.name();
        let detail = format!("Cannot read {operator} on {name:?}: {error:#}. Mend that, or mark the cluster `paused`.");
        Diagnostic::error("Cannot import", detail)
    };
    let controllers = context.controllers(cluster).await.map_err(unreadable)?;
    let Some(running) = running::among(&controllers, operator).into_iter().next() else { return Ok(Ok(None)) };
    if let Some(owner) = owner_of(&running.deployment) {
        return Ok(Err(format!("{} belongs to {owner}, whose operator keeps it", running.deployment.id)));
    }
    let Some(version) = running.image.version().filter(|version| *version >= operator.oldest) else {
        return Ok(Err(format!(
            "the image {} is not tagged as release {} or a later one",
            running.image, operator.oldest
        )));
    };
    Ok(Ok(Some(Seen::read(cluster, &running, version).await.map_err(unreadable)?)))
}

/// What one cluster would declare if it were alone: attributes where there are some, and patches for the rest.
fn level<'a>(
    operator: &Operator,
    release: &Arc<Release>,
    member: &'a Member,
    seen: &Seen,
    remarks: &mut Vec<String>,
) -> Result<Level<'a>, Diagnostics> {
    let alone = Fleet::new("", vec![member.clone()]);
    let objects = |level: &Level| -> Result<Vec<Arc<Object>>, Diagnostics> {
        let input = Input { json: level.to_attributes(), unknown: Vec::new() };
        let releases = ReleaseFiles::from([(seen.version, release.clone())]);
        let rendering = render::render(&Spec::read(operator, &input), &releases, &alone)?;
        Ok(rendering.clusters.into_values().flat_map(|desired| desired.objects.clone()).collect())
    };
    let mut level = Level { member, settings: settings::placement(&release.operator, seen), patches: Vec::new() };
    let shipped = objects(&level)?;
    json_patch::merge(&mut level.settings, &settings::of(&release.operator, seen, &shipped, remarks));

    let input = Input { json: level.to_attributes(), unknown: Vec::new() };
    let spec = Spec::read(operator, &input);
    if let Some(variant) = spec.variant_of(member).filter(|_| seen.configuration.is_some()) {
        let usual = running::meaning(operator, variant.stack().merge(&shipped_config(release)?).meaning());
        let live = settings::configuration(operator, seen, &usual);
        if let Some(config) = live.and_then(|live| difference(&usual, &live)) {
            set(&mut level.settings, &["config"], config);
        }
    } else if release.operator.config_file.is_some() {
        remarks.push("no ConfigMap that its pods mount holds a Configuration, so it gets the release's.".to_owned());
    }
    level.patches = patches::of(&release.operator, seen, &shipped, &objects(&level)?);
    let withheld = withhold::from(&mut level);
    remarks
        .extend((!withheld.is_empty()).then(|| format!("the value is withheld of {}.", listed(withheld, usize::MAX))));
    remarks.extend(level.patches.iter().filter_map(patches::pinned));
    Ok(level)
}
