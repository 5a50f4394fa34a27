//! `kueue_cohort`.

use serde::Deserialize;
use serde_json::Value as Json;

use super::quota::{self, ResourceGroups};
use crate::diagnostic::{Diagnostic, Diagnostics, Path};
use crate::fleet::{Fleet, Member};
use crate::resources::Rendering;
use crate::resources::typed::{Found, OnCluster, Typed, VariantKey, reference};
use crate::schema::{Attribute, Input};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Cohort {
    name: Option<String>,
    parent: Option<String>,
    resource_groups: ResourceGroups,
}

impl Typed for Cohort {
    const NAME: &str = "kueue_cohort";
    const DESCRIPTION: &str = "A Cohort: queues that borrow from each other, with quota of its own that they share. \
        Queues can name a cohort that has no such object.";
    const KIND: &str = "Cohort";
    const SOURCES: &[(&str, &str)] = &[("parentName", "parent")];

    fn fields() -> Vec<Attribute> {
        vec![
            Attribute::optional("parent", reference(), "The parent cohort. Borrowing and lending limits need one."),
            quota::fair_sharing(),
        ]
    }

    fn extras() -> Vec<Attribute> {
        quota::attributes().into()
    }

    fn check(&self, input: &Input) -> Diagnostics {
        let mut found = self.resource_groups.check(input);
        if self.parent.is_some() && self.parent == self.name {
            let detail = "`parent` is the cohort itself. Kueue admits nothing in a cycle. Name another, or remove it.";
            found.push(Diagnostic::error("Invalid Cohort", detail).at(Path::root("parent")));
        }
        found
    }

    fn variant<'a>(&self, member: &'a Member) -> VariantKey<'a> {
        self.resource_groups.variant(member)
    }

    fn complete(&self, spec: &mut Json, site: &OnCluster) -> Result<(), Diagnostic> {
        self.resource_groups.write(spec, site)
    }

    fn assess(&self, input: &Input, fleet: &Fleet, rendering: &mut Rendering) {
        self.resource_groups.assess(input, fleet, rendering);
    }

    fn import(attributes: &mut Json, found: &[Found], workers: &[&Member]) {
        quota::import(attributes, found, workers);
    }
}
