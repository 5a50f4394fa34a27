//! What the plan of a change of release says of one cluster.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use crate::cluster::{Detail, Kind, Live, ObjectId, Query, View, served_versions};
use crate::concurrency::each;
use crate::kinds;
use crate::kueue::config::{Config, Target};
use crate::kueue::lifecycle;
use crate::kueue::upgrade::{self, Evidence};
use crate::operator::running::{self, configuration_in};
use crate::operator::takeover::previous::running_controller;
use crate::reconcile::observe::diff;
use crate::reconcile::{Action, ChangeSet, ClusterReconciler, Warning, may_show};
use crate::release::{CONTAINERS, Image, Operator};
use crate::syntax::json::Lookup;
use crate::syntax::prose::listed;

/// `None` unless a running controller moves to another release.
pub async fn warning(on: &ClusterReconciler<'_>, operator: &Operator, changes: &ChangeSet) -> Option<Warning> {
    let running = running::among(std::slice::from_ref(running_controller(operator, changes)?), operator).pop()?;
    let desired = changes.object(&operator.deployment_id())?.desired().manifest();
    let container = operator.container_in(desired).or(desired.items(CONTAINERS).next())?;
    let (from, to) = (running.image.version()?, Image(container.text(&["image"]).to_owned()).version()?);
    if from == to {
        return None;
    }
    let mut lines = objects(changes);
    let config_map = operator.config_map_id().and_then(|id| changes.object(&id));
    let file = config_map.and_then(|diff| configuration_in(operator, diff.desired().manifest()));
    if let Some((config_map, file)) = config_map.zip(file) {
        let config = |version, json| Config::loaded(Target { operator: operator.clone(), version }, json);
        let new = config(to, file);
        match running.configuration(on.cluster).await {
            Ok(Some((_, file))) => {
                let old = config(from, file);
                lines.extend(settings(config_map.id(), &old, &new));
                lines.extend(upgrade::gates(&old, &new));
            }
            _ => lines.push("The present Configuration could not be read, so changed defaults are not listed.".into()),
        }
        if operator.is_kueue() && from < to {
            lines.extend(upgrade::notes(from, to, &evidence(on, operator, &new).await));
        }
    }
    lines.extend(clients_left_behind(on, changes).await);
    let lines: String = lines.iter().map(|line| format!("\n- {line}")).collect();
    Some(Warning {
        summary: format!("{operator} moves from {from} to {to}"),
        detail: format!("this is what the new release changes and needs:\n{lines}"),
    })
}

/// New and deleted objects by name. Most others change only in their version label, so they are counted.
fn objects(changes: &ChangeSet) -> Vec<String> {
    let mut by_action = BTreeMap::<_, Vec<&ObjectId>>::new();
    changes.changes().for_each(|change| by_action.entry(change.action).or_default().push(change.id));
    let line = |(action, ids): (Action, Vec<&ObjectId>)| match action {
        Action::Update => {
            let mut counts = BTreeMap::<&str, usize>::new();
            ids.iter().for_each(|id| *counts.entry(&id.kind).or_default() += 1);
            format!(
                "Objects changed, by kind: {}.",
                listed(counts.iter().map(|(kind, count)| format!("{count} {kind}")), 20)
            )
        }
        Action::Create => format!("Added: {}.", listed(ids, 12)),
        Action::Recreate => format!("Made again: {}.", listed(ids, 12)),
        Action::Delete => format!("Deleted: {}.", listed(ids, 12)),
        Action::Abandon => format!("No longer in the release, and left in place: {}.", listed(ids, 12)),
    };
    by_action.into_iter().map(line).collect()
}

fn settings(config_map: &ObjectId, old: &Config, new: &Config) -> Option<String> {
    let changes = diff::values(&old.meaning(), &new.meaning());
    let described = changes.iter().map(|change| {
        let show = |value: &Option<Json>| match value {
            None => "unset".to_owned(),
            Some(value) if may_show(config_map, &change.path, value) => value.to_string(),
            Some(_) => diff::FieldChange::HIDDEN.to_owned(),
        };
        format!("{} from {} to {}", change.path, show(&change.live), show(&change.desired))
    });
    (!changes.is_empty()).then(|| format!("Configuration: {}.", listed(described, 12)))
}

async fn evidence<'a>(on: &ClusterReconciler<'_>, operator: &'a Operator, config: &'a Config) -> Evidence<'a> {
    let lists = upgrade::KINDS_READ.map(|kind| async move {
        let listing = on.cluster.list_any_version(&lifecycle::query(kind), View::Shared).await;
        Some((kind, listing.ok()?.iter().map(|live| live.json()).collect()))
    });
    let objects = each(lists).await.into_iter().flatten().collect();
    let crds = on.cluster.list(&Query::new(Kind::crd(), Detail::Metadata), View::Shared).await.ok();
    Evidence {
        config,
        namespace: &operator.namespace,
        crds: crds.map(|all| all.iter().map(|crd| crd.id.name.clone()).collect()),
        objects,
    }
}

/// The tools that last wrote an object at a version which the release stops serving. Their next write would fail.
async fn clients_left_behind(on: &ClusterReconciler<'_>, changes: &ChangeSet) -> Option<String> {
    let (mut retired, mut written, mut unread) = (BTreeSet::new(), Vec::new(), Vec::new());
    for diff in changes.to_write().filter(|diff| diff.id().is_crd()) {
        let Some(crd) = diff.live().map(|live| live.json()) else { continue };
        let stays = |version: &&str| served_versions(diff.desired().manifest()).any(|served| served == *version);
        let (kept, gone): (Vec<_>, Vec<_>) = served_versions(&crd).partition(stays);
        let gone: Vec<_> = gone.into_iter().map(|version| Kind::of_crd(&crd, version).api_version).collect();
        let Some(kind) = kept.first().filter(|_| !gone.is_empty()).map(|version| Kind::of_crd(&crd, version)) else {
            continue;
        };
        retired.extend(gone.iter().cloned());
        // Jobs can be very many, and the controller itself writes them.
        if kinds::of(&ObjectId::new(&kind, None, "")).deletion == kinds::Deletion::Never {
            continue;
        }
        let note = |live: Live| {
            let mut writers = live.metadata.managed_fields.iter().filter(|one| gone.contains(&one.api_version));
            let writer = writers.find(|one| one.subresource.is_empty() && one.field_set().get("f:spec").is_some());
            written.extend(writer.map(|writer| format!("{} (by {})", live.id, writer.manager)));
        };
        if on.cluster.scan_live(&Query::new(kind.clone(), Detail::Metadata), note).await.is_err() {
            unread.push(kind.name);
        }
    }
    let mut line =
        format!("{} is no longer served, so manifests and clients must use a later version.", listed(&retired, 3));
    if !written.is_empty() {
        line += &format!(" Last written at it: {}.", listed(written, 10));
    }
    if !unread.is_empty() {
        line += &format!(" These kinds could not be searched for its users: {}.", listed(unread, 12));
    }
    (!retired.is_empty()).then_some(line)
}
