//! Mistakes in `resource_groups` that never reach Kueue, or that it accepts; and `effective_quota`.

use std::collections::BTreeMap;

use serde_json::json;

use super::{Flavor, Quantities, ResourceGroups};
use crate::diagnostic::{Diagnostic, Diagnostics, Path, Step};
use crate::fleet::{Desired, Fleet};
use crate::kueue::api::queue;
use crate::kueue::resource_names;
use crate::resources::Rendering;
use crate::schema::Input;
use crate::syntax::quantity::Quantity;
use crate::syntax::suggest;

/// Nominal quota by flavor and resource.
type Table<'a> = BTreeMap<&'a str, BTreeMap<&'a str, Quantity>>;

impl ResourceGroups {
    pub fn check(&self, input: &Input) -> Diagnostics {
        let mut found = Diagnostics::default();
        for (index, group) in self.0.iter().enumerate() {
            let (at, covered) = (Path::root("resource_groups").index(index), group.covered());
            for (name, meant) in
                covered.iter().filter_map(|name| Some((name, resource_names::intended_resource(name)?)))
            {
                let detail = format!(
                    "`{at}` covers {name:?}. Did you mean {meant:?}? A pod that requests a resource that no group \
                     covers is never admitted."
                );
                found.push(Diagnostic::warning("Unusual resource name", detail).at(at.clone()));
            }
            let is_name = |path: &Path| path.steps().last() == Some(&Step::Attribute("name".to_owned()));
            if input.unknown.iter().any(|path| path.steps().starts_with(at.steps()) && !is_name(path)) {
                continue;
            }
            if covered.is_empty() {
                let detail = format!("`{at}` covers no resource. Give a flavor a `quota`, as in `{{ cpu = 8 }}`.");
                found.push(Diagnostic::error("Empty resource group", detail).at(at));
                continue;
            }
            let list = if group.covered_resources.is_some() { "`covered_resources`" } else { "a flavor's `quota`" };
            for (path, amounts) in group.flavors(index).flat_map(|(path, flavor)| flavor.amounts(&path)) {
                for name in amounts.keys().filter(|name| !covered.contains(&name.as_str())) {
                    let hint = suggest::hint(name, covered.iter().copied());
                    let detail =
                        format!("`{path}` has {name:?}, which its group does not cover.{hint} Or add it to {list}.");
                    found.push(Diagnostic::error("Resource not covered", detail).at(path.key(name)));
                }
            }
        }
        found
    }

    pub fn assess(&self, input: &Input, fleet: &Fleet, rendering: &mut Rendering) {
        let knows = |attributes: &[&str]| attributes.iter().all(|attribute| input.knows(&[attribute]));
        for (path, flavor) in self.flavors() {
            for (attribute, overrides) in flavor.overrides() {
                for cluster in overrides.keys() {
                    let path = path.attribute(attribute).key(cluster);
                    let stays =
                        rendering.diagnostics.take(fleet.require(cluster, path.clone())).is_some_and(|it| !it.retire);
                    if stays && knows(&["workers", "on_manager"]) && !rendering.clusters.contains_key(cluster) {
                        let detail =
                            format!("`{path}` does nothing, as `workers` or `on_manager` leaves that cluster out.");
                        rendering.diagnostics.push(Diagnostic::warning("Unused override", detail).at(path));
                    }
                }
            }
        }
        if knows(&["workers", "on_manager", "resource_groups", "spec_patch"]) {
            let tables = rendering.clusters.iter().map(|(name, wanted)| (name.as_str(), table(wanted))).collect();
            rendering.diagnostics.extend(above_the_sum(&tables, fleet));
            rendering.computed.insert("effective_quota", json!(tables));
        }
    }
}

impl Flavor {
    /// Every map of amounts, with its place.
    fn amounts(&self, path: &Path) -> Vec<(Path, &Quantities)> {
        let usual = [
            ("quota", &self.quota),
            ("borrowing_limit", &self.borrowing_limit),
            ("lending_limit", &self.lending_limit),
        ];
        let overrides = self.overrides().into_iter().flat_map(|(attribute, by_cluster)| {
            by_cluster.iter().map(move |(cluster, amounts)| (path.attribute(attribute).key(cluster), amounts))
        });
        usual.into_iter().map(|(attribute, amounts)| (path.attribute(attribute), amounts)).chain(overrides).collect()
    }
}

fn table(wanted: &Desired) -> Table<'_> {
    let flavors = wanted.objects.iter().flat_map(|object| queue::flavors(&object.manifest()["spec"]));
    flavors.map(|flavor| (flavor.name, flavor.quotas().map(|(name, quota)| (name, quota.nominal)).collect())).collect()
}

fn above_the_sum(tables: &BTreeMap<&str, Table>, fleet: &Fleet) -> Option<Diagnostic> {
    let manager = &fleet.manager()?.name;
    let workers: Vec<_> = tables.iter().filter(|(name, _)| *name != manager).map(|(_, table)| table).collect();
    let own = tables.get(manager.as_str()).filter(|_| !workers.is_empty())?;
    let figures = own.iter().flat_map(|(flavor, quotas)| quotas.iter().map(move |quota| (flavor, quota)));
    let excesses = figures.filter_map(|(flavor, (resource, quota))| {
        let mut parts = workers.iter().filter_map(|table| table.get(flavor)?.get(resource).copied());
        let sum = parts.try_fold(Quantity::ZERO, Quantity::checked_add).filter(|sum| quota > sum)?;
        Some(format!("{} {resource} in the flavor {flavor:?}, and its workers have {}", quota.normal(), sum.normal()))
    });
    let excesses: Vec<_> = excesses.collect();
    let detail = format!(
        "The manager {manager:?} has {}. A job could hold quota on the manager and fit on no worker. Lower the \
         manager's entry in `cluster_quota`, or remove it to get the sum.",
        excesses.join("; ")
    );
    let warning = Diagnostic::warning("The manager's quota is above the sum of its workers'", detail);
    (!excesses.is_empty()).then(|| warning.at(Path::root("resource_groups")))
}
