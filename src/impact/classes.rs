//! The table that classes all that Kueue reads as harmless, modelled or not known. Pure.
//!
//! `differences` turns a change into the settings that differ, each of which has a row in `table.yaml` or is not known.
//! `reach` picks the jobs that a setting of unknown effect could act on.

mod differences;
mod reach;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value as Json;

pub use differences::{Difference, Installed, of_controller, of_object};
pub use reach::{Reach, Surroundings};

use crate::syntax::yaml::{self, Limits};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Class {
    Harmless,
    Modelled,
    Unknown,
}

/// Rows that are of one class for one reason.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct RowGroup {
    class: Class,
    why: String,
    rows: BTreeMap<String, Vec<String>>,
    #[serde(default)]
    reaches: Vec<reach::Trait>,
    #[serde(default)]
    kinds: Vec<String>,
    #[serde(default)]
    known_to: Vec<Json>,
}

/// A table that did not parse would have no rows, and so would call nothing harmless.
static TABLE: LazyLock<Vec<RowGroup>> = LazyLock::new(|| {
    let parsed = yaml::parse_one(include_str!("classes/table.yaml"), Limits::USER).ok();
    parsed.and_then(|document| Deserialize::deserialize(document.value).ok()).unwrap_or_default()
});

fn rows_of(subject: &str) -> impl Iterator<Item = (&'static str, &'static RowGroup)> {
    TABLE.iter().flat_map(move |group| group.rows.get(subject).into_iter().flatten().map(move |row| (&**row, group)))
}

/// Whether `path` is `parent`, or leads through it.
fn is_within(path: &str, parent: &str) -> bool {
    path.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Whether Kueue reads objects of this group and kind.
pub fn is_read(group: &str, kind: &str) -> bool {
    matches!(
        (group, kind),
        (crate::kueue::lifecycle::GROUP, _)
            | ("", "LimitRange" | "Namespace")
            | ("node.k8s.io", "RuntimeClass")
            | ("resource.k8s.io", "DeviceClass")
            | ("scheduling.k8s.io", "PriorityClass")
    )
}

/// One reason for which the effect of a change is not known.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Doubt {
    /// A whole sentence.
    pub why: &'static str,
    pub reach: Reach,
}

const NO_ROW: &str = "The provider does not know what it does. A newer release of the provider may.";

impl Difference {
    /// The groups of the setting's row. The keys of a map have the map's row, unless one has its own.
    fn groups(&self) -> Vec<&'static RowGroup> {
        // Kueue tries out new settings as labels and annotations under its own prefix.
        let is_kueues_own =
            matches!(&*self.subject, "ClusterQueue" | "Workload") && self.path.contains(".kueue.x-k8s.io/");
        let above = |(row, _): &(&str, _)| is_within(&self.path, row) && !(is_kueues_own && *row == "metadata");
        let Some(row) = rows_of(&self.subject).filter(above).map(|(row, _)| row).max_by_key(|row| row.len()) else {
            // An empty block sets none of its keys, though the model may take its presence for a switch.
            let below = rows_of(&self.subject).filter(|(row, _)| is_within(row, &self.path)).map(|(_, group)| group);
            return below.min_by_key(|group| (group.class != Class::Modelled, group.class)).into_iter().collect();
        };
        rows_of(&self.subject).filter(|(other, _)| *other == row).map(|(_, group)| group).collect()
    }

    pub fn is_harmless(&self) -> bool {
        let groups = self.groups();
        !groups.is_empty() && groups.iter().all(|group| group.class == Class::Harmless)
    }

    /// Empty if the setting is harmless or modelled.
    pub fn doubts(&self) -> Vec<Doubt> {
        let doubt = |why, traits: &[reach::Trait], kinds: &[String]| {
            let kinds = if self.subject.starts_with("JobSet") { vec!["JobSet".to_owned()] } else { kinds.to_vec() };
            Doubt { why, reach: Reach { traits: traits.to_vec(), kinds } }
        };
        let groups = self.groups();
        if groups.is_empty() {
            return vec![doubt(NO_ROW, &[], &[])];
        }
        let unknown = groups.into_iter().filter(|group| group.class == Class::Unknown);
        let doubted = unknown.filter(|group| !group.known_to.contains(&self.to));
        doubted.map(|group| doubt(&group.why, &group.reaches, &group.kinds)).collect()
    }
}

#[cfg(test)]
mod tests;
