//! From one object as each cluster holds it to the attributes that render it. Pure.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value as Json, json};

use super::draft::Draft;
use super::{Found, OnCluster, Typed, fields};
use crate::diagnostic::Diagnostic;
use crate::fleet::{Fleet, Member, Role};
use crate::resources::imported::{own_metadata, plain};
use crate::schema::Input;
use crate::syntax::json::{self, Lookup, difference};
use crate::syntax::yaml;

/// One resource, and the clusters whose object it renders.
pub struct ImportedForm {
    pub attributes: Json,
    pub clusters: Vec<String>,
}

/// As many resources as it takes to render the object of every cluster, labels and annotations included.
pub fn variants<T: Typed>(found: Vec<Found>, fleet: &Fleet) -> Result<Vec<ImportedForm>, Diagnostic> {
    let mut by_metadata = BTreeMap::<_, Vec<Found>>::new();
    for each in found {
        let metadata = json!([own_metadata(&each.object, "labels"), own_metadata(&each.object, "annotations")]);
        by_metadata.entry(metadata.to_string()).or_default().push(each);
    }
    let mut variants = Vec::new();
    for mut rest in by_metadata.into_values() {
        while !rest.is_empty() {
            let (attributes, others) = describe_most::<T>(rest.clone(), fleet)?;
            let described = rest.extract_if(.., |each| !others.contains(&each.member.name));
            variants
                .push(ImportedForm { attributes, clusters: described.map(|each| each.member.name.clone()).collect() });
        }
    }
    Ok(variants)
}

/// The attributes for the clusters that agree with most others, and the names of the rest.
pub(super) fn describe_most<T: Typed>(mut found: Vec<Found>, fleet: &Fleet) -> Result<(Json, Vec<String>), Diagnostic> {
    let likeness = |each: &Found| {
        let mut spec = comparable::<T>(&each.object);
        json::remove(&mut spec, &["resourceGroups"]);
        spec.to_string()
    };
    let mut alike = BTreeMap::<_, usize>::new();
    found.iter().for_each(|each| *alike.entry(likeness(each)).or_default() += 1);
    found.sort_by_cached_key(|each| {
        (each.member.role == Role::Manager, std::cmp::Reverse(alike.get(&likeness(each)).copied()))
    });

    // Leaving a worker out changes the manager's sum, so the rest is described again.
    let mut others = Vec::new();
    loop {
        let workers = placed_workers(&found, fleet);
        let mut input = Input { json: describe::<T>(&found, &workers, fleet), unknown: Vec::new() };
        if let Some(first) = found.first() {
            let patch =
                difference(&rendered::<T>(&Draft::read(&input)?, first, &workers)?, &comparable::<T>(&first.object));
            patch.into_iter().for_each(|patch| json::set(&mut input.json, &["spec_patch"], yaml::to_string(&patch)));
        }
        let draft = Draft::<T>::read(&input)?;
        let differs = |each: &&Found| rendered(&draft, each, &workers).ok() != Some(comparable::<T>(&each.object));
        let odd: BTreeSet<_> = found.iter().skip(1).filter(differs).map(|each| each.member.name.clone()).collect();
        if odd.is_empty() {
            return Ok((input.json, others));
        }
        found.retain(|each| !odd.contains(&each.member.name));
        others.extend(odd);
    }
}

/// A paused worker cannot be asked. It is taken to hold the object if every other worker does.
fn placed_workers<'a>(found: &[Found<'a>], fleet: &'a Fleet) -> Vec<&'a Member> {
    let holders: Vec<_> = found.iter().map(|each| each.member).filter(|member| member.role == Role::Worker).collect();
    let is_all = holders.len() == fleet.workers().filter(|worker| !worker.paused).count();
    if is_all { fleet.workers().collect() } else { holders }
}

fn describe<T: Typed>(found: &[Found], workers: &[&Member], fleet: &Fleet) -> Json {
    let first = found.first().map_or(&Json::Null, |first| &first.object);
    let mut attributes = fields::copy_from_spec::<T>(&comparable::<T>(first));
    let mut set = |name: &str, value: Json| json::set(&mut attributes, &[name], value);
    for key in ["name", "namespace"] {
        first["metadata"].get(key).into_iter().for_each(|value| set(key, value.clone()));
    }
    for key in ["labels", "annotations"] {
        let mut shared = own_metadata(first, key);
        shared.retain(|name, value| found.iter().all(|each| each.object.at(&["metadata", key, name]) == value));
        if !shared.is_empty() {
            set(key, shared.into());
        }
    }
    if workers.len() < fleet.workers().count() {
        set("workers", json!(workers.iter().map(|worker| &worker.name).collect::<BTreeSet<_>>()));
    }
    // Left undeclared, a stop policy stays as it is on each cluster.
    let mut policies =
        found.iter().filter(|each| !each.member.drain).map(|each| each.object.at(&["spec", "stopPolicy"]));
    if let Some(policy) = policies.next().filter(|policy| !policy.is_null() && policies.all(|other| other == *policy)) {
        set("stop_policy", policy.clone());
    }
    T::import(&mut attributes, found, workers);

    let on_manager = found.iter().any(|each| each.member.role == Role::Manager);
    let by_default = T::deserialize(&attributes).is_ok_and(|typed| typed.is_on_manager_by_default());
    if fleet.manager().is_some_and(|manager| !manager.paused) && on_manager != by_default {
        json::set(&mut attributes, &["on_manager"], on_manager);
    }
    attributes
}

fn rendered<T: Typed>(draft: &Draft<T>, found: &Found, workers: &[&Member]) -> Result<Json, Diagnostic> {
    let built =
        draft.build(&OnCluster { member: Some(found.member), workers, ..OnCluster::default() }, draft.patch()?)?;
    Ok(comparable::<T>(&plain(built.into_iter().next().unwrap_or_default())))
}

/// The spec, less its stop policy.
fn comparable<T: Typed>(object: &Json) -> Json {
    let apart = ["apiVersion", "kind", "metadata", "status", "stopPolicy"];
    let entries = object.entries(T::SPEC).filter(|(key, _)| !apart.contains(&key.as_str()));
    Json::Object(entries.map(|(key, value)| (key.clone(), value.clone())).collect())
}
