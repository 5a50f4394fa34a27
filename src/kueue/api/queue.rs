//! What a ClusterQueue's or a Cohort's spec says of quota, cohorts and checks.

use serde_json::Value as Json;

use crate::syntax::json::Lookup;
use crate::syntax::quantity::Quantity;

pub struct ResourceGroup<'a> {
    pub covered: Vec<&'a str>,
    pub flavors: Vec<FlavorFigures<'a>>,
}

/// One flavor's figures by resource: its quotas in a spec, or its usage in a status.
#[derive(Clone, Copy)]
pub struct FlavorFigures<'a> {
    pub name: &'a str,
    resources: &'a Json,
}

/// What a queue or a cohort has of one resource in one flavor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ResourceQuota<Figure = Quantity> {
    pub nominal: Figure,
    pub borrowing_limit: Option<Figure>,
    pub lending_limit: Option<Figure>,
}

impl<'a> FlavorFigures<'a> {
    pub fn list(list: &'a Json) -> impl Iterator<Item = Self> {
        list.items(&[]).map(|flavor| Self { name: flavor.text(&["name"]), resources: &flavor["resources"] })
    }

    /// Each resource's entry, as it is written.
    pub fn entries(self) -> impl Iterator<Item = (&'a str, &'a Json)> {
        self.resources.items(&[]).map(|entry| (entry.text(&["name"]), entry))
    }

    pub fn quotas(self) -> impl Iterator<Item = (&'a str, ResourceQuota)> {
        self.entries().map(|(resource, entry)| {
            let [nominal, borrowing_limit, lending_limit] =
                ["nominalQuota", "borrowingLimit", "lendingLimit"].map(|field| Quantity::from_json(&entry[field]).ok());
            (resource, ResourceQuota { nominal: nominal.unwrap_or_default(), borrowing_limit, lending_limit })
        })
    }
}

pub fn resource_groups(spec: &Json) -> impl Iterator<Item = ResourceGroup<'_>> {
    spec.items(&["resourceGroups"]).map(|group| ResourceGroup {
        covered: group.texts(&["coveredResources"]).collect(),
        flavors: FlavorFigures::list(&group["flavors"]).collect(),
    })
}

pub fn flavors(spec: &Json) -> impl Iterator<Item = FlavorFigures<'_>> {
    resource_groups(spec).flat_map(|group| group.flavors)
}

pub fn flavor_names(spec: &Json) -> impl Iterator<Item = &str> {
    flavors(spec).map(|flavor| flavor.name).filter(|name| !name.is_empty())
}

/// Each AdmissionCheck's name, and the flavors that it is limited to.
pub fn checks(spec: &Json) -> impl Iterator<Item = (&str, Vec<&str>)> {
    let rules = spec.items(&["admissionChecksStrategy", "admissionChecks"]);
    let rules = rules.filter_map(|rule| Some((rule["name"].as_str()?, rule.texts(&["onFlavors"]).collect())));
    spec.texts(&["admissionChecks"]).map(|name| (name, Vec::new())).chain(rules)
}

/// The cohort that it joins.
pub fn cohort_name(spec: &Json) -> Option<&str> {
    ["cohortName", "cohort", "parentName"].into_iter().find_map(|field| spec[field].as_str())
}
