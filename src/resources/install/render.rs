//! From a spec and a release to each cluster's objects, once for each distinct variant. Pure.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value as Json;

use super::kept::FromInstall;
use super::spec::{Spec, Variant, judge};
use crate::cluster::Object;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fleet::{Desired, Fleet, Member, Role};
use crate::kueue::config::Config;
use crate::kueue::install::{self, Customisation, Install, Settings};
use crate::kueue::worker_role;
use crate::release::{Release, Version};
use crate::resources::{Rendering, kept};
use crate::syntax::prose::listed;

/// Clusters that get the same.
struct Group<'a> {
    role: Role,
    overrides: Option<&'a Json>,
    variant: Variant<'a>,
    release: &'a Release,
    config: Config,
    members: Vec<&'a Member>,
}

/// The releases that [`Spec::releases`] names.
pub type ReleaseFiles = BTreeMap<Version, Arc<Release>>;

pub fn render(spec: &Spec, releases: &ReleaseFiles, fleet: &Fleet) -> Result<Rendering, Diagnostics> {
    let groups = groups(spec, releases, fleet)?;
    // The role is for what the manager does, so it follows the manager's release and not the worker's.
    let manager = groups.iter().find(|group| group.role == Role::Manager && spec.operator.is_kueue());
    let worker_role = manager.map(|manager| Object::new(worker_role::for_manager(&manager.config)).map(Arc::new));
    let worker_role =
        worker_role.transpose().map_err(|cause| Diagnostic::error("Invalid worker role", cause.to_string()))?;
    let knows_manager = manager.is_none_or(|manager| manager.variant.knows_controller());

    let mut rendering = Rendering::default();
    let mut found = Diagnostics::default();
    for Group { role, variant, release, config, members, .. } in &groups {
        if !variant.knows_objects() || !knows_manager {
            found.extend(variant.check(config, None));
            continue;
        }
        let operator = &release.operator.in_namespace(variant.namespace().unwrap_or(&release.operator.namespace));
        let customise = |settings: Settings| {
            let wishes = Customisation {
                operator,
                config,
                settings: &settings,
                patches: variant.patches(),
                triggers: spec.input.get("triggers"),
                overrides_version: spec.shared_version() != Some(release.version),
                additions: worker_role.iter().filter(|_| *role == Role::Worker).cloned().collect(),
            };
            Install::customise(release, wishes)
        };
        let install = customise(variant.settings()?);
        // An upgrade of the provider must change no hash, and no cluster that holds the earlier form.
        let earlier = variant.settings()?.with_token_file().map(customise);
        let earlier = earlier.filter(|one| !one.problems.has_errors() && one.objects.len() != install.objects.len());
        found.extend(variant.check(config, install.wiring().as_ref()));
        if !members.is_empty() {
            found.extend(install.problems);
        }
        let is_declared =
            install.objects.iter().any(|one| one.id().is_namespace() && one.id().name == operator.namespace);
        let namespaces = (!is_declared).then(|| operator.namespace.to_string()).into_iter().collect();
        let mut wanted = Desired { namespaces, required_crds: config.required_crds(), ..Desired::new(install.objects) };
        wanted.hashed_as = earlier.map(|earlier| earlier.objects);
        kept::defer(&mut wanted, |_| {
            Arc::new(FromInstall { fleet: fleet.name().to_owned(), operator: operator.clone() })
        });
        let wanted = Arc::new(wanted);
        rendering.clusters.extend(members.iter().map(|member| (member.name.clone(), Arc::clone(&wanted))));
    }
    if let Some(manager) = manager.filter(|manager| manager.variant.knows_controller()) {
        found.extend(judge(spec.input, disagreements(manager, &groups)));
    }
    found.extend(manager.and_then(|manager| older_workers(manager, &groups)));
    // Terraform validates before it plans, and shows the warnings of both.
    let shown = if found.iter().all(Diagnostic::is_error) { Diagnostics::default() } else { spec.validate() };
    rendering.diagnostics =
        found.into_iter().filter(|own| own.is_error() || shown.iter().all(|other| other != own)).collect();

    let shared = spec.shared_version().and_then(|version| releases.get(&version));
    rendering.computed.extend(shared.map(|release| ("manifest_sha256", release.sha256.as_str().into())));
    let knows_versions =
        spec.variant(Role::Worker, None).is_some() && spec.versions(fleet).len() == fleet.staying().count();
    if knows_versions && groups.iter().all(|group| group.variant.knows_config()) {
        rendering.computed.insert("effective_config", effective_config(spec, &groups));
    }
    Ok(rendering)
}

/// The first is the plain worker's, even if no cluster is one, since the next cluster to join may be.
fn groups<'a>(spec: &'a Spec, releases: &'a ReleaseFiles, fleet: &'a Fleet) -> Result<Vec<Group<'a>>, Diagnostic> {
    let mut shipped = BTreeMap::new();
    for (version, release) in releases {
        shipped.insert(version, (&**release, install::shipped_config(release)?));
    }
    let new = |role, overrides, variant: Variant<'a>, members| {
        let (release, shipped) = shipped.get(&variant.target.version)?;
        Some(Group { role, overrides, release, config: variant.stack().merge(shipped), variant, members })
    };
    let plain =
        spec.variant(Role::Worker, None).and_then(|variant| new(Role::Worker, Some(&Json::Null), variant, Vec::new()));
    let mut groups = Vec::from_iter(plain);
    for member in fleet.staying() {
        let overrides = spec.overrides_of(&member.name);
        match groups
            .iter_mut()
            .find(|group| group.role == member.role && overrides.is_some() && group.overrides == overrides)
        {
            Some(group) => group.members.push(member),
            None => groups
                .extend(spec.variant_of(member).and_then(|variant| new(member.role, overrides, variant, vec![member]))),
        }
    }
    Ok(groups)
}

fn effective_config(spec: &Spec, groups: &[Group]) -> Json {
    let mut texts = BTreeMap::new();
    for (position, group) in groups.iter().enumerate() {
        let keys: Vec<String> = match group.role {
            Role::Manager => vec!["manager".to_owned()],
            Role::Worker if position == 0 => vec!["worker".to_owned()],
            Role::Worker => {
                let own = group.members.iter().filter(|member| spec.overrides_config(&member.name));
                own.map(|member| format!("worker/{}", member.name)).collect()
            }
        };
        let text = group.config.describe();
        texts.extend(keys.into_iter().map(|key| (key, text.clone())));
    }
    texts.into_iter().collect()
}

/// The manager's frameworks that a worker lacks: their jobs would be sent where nothing queues them.
fn disagreements(manager: &Group, groups: &[Group]) -> Diagnostics {
    let mut lacking: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for worker in groups.iter().filter(|group| group.role == Role::Worker && group.variant.knows_config()) {
        for framework in manager.config.missing_from(&worker.config) {
            lacking.entry(framework).or_default().extend(worker.members.iter().map(|member| member.name.as_str()));
        }
    }
    let report = |(framework, mut workers): (&str, Vec<&str>)| {
        workers.sort_unstable();
        let detail = format!(
            "The manager has the framework {framework:?}, and these workers do not: {}. Its jobs could not run there. Add it \
             to the workers' `integrations`, or take it from the manager's.",
            workers.join(", ")
        );
        Diagnostic::error(format!("Workers lack the framework {framework}"), detail)
    };
    lacking.into_iter().filter(|(_, workers)| !workers.is_empty()).map(report).collect()
}

/// A manager copies each Workload to its workers, so it must not know more fields than they do.
fn older_workers(manager: &Group, groups: &[Group]) -> Option<Diagnostic> {
    let older = groups.iter().filter(|group| group.release.version < manager.release.version);
    let mut workers: Vec<_> = older
        .flat_map(|group| group.members.iter().map(|member| format!("{} ({})", member.name, group.release.version)))
        .collect();
    workers.sort_unstable();
    let detail = format!(
        "The manager gets {}, and these workers an older release: {}. The manager may send them workloads with fields \
         that they drop or refuse. Upgrade the workers first, and keep the manager at the oldest worker's `version`.",
        manager.variant.target,
        listed(&workers, 10),
    );
    (!workers.is_empty()).then(|| Diagnostic::warning("The manager is newer than a worker", detail))
}
