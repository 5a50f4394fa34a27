//! From the provider's table and the world's samples, to the changes that are made.

use std::collections::{BTreeMap, BTreeSet};

use acceptance::prelude::*;

const TABLE: &str = include_str!("../../../../../../src/impact/classes/table.yaml");

/// A subject and a path, as the table has them.
pub type Row = (String, String);

pub struct Table(Value);

/// One change of the world's base.
#[derive(Default)]
pub struct Step {
    pub patch: Value,
    pub rows: BTreeSet<Row>,
    /// No row of it reaches a job, so its plan must say nothing of jobs.
    pub is_silent: bool,
}

pub fn merged(base: &Value, patch: &Value) -> Value {
    let mut merged = base.clone();
    json_patch::merge(&mut merged, patch);
    merged
}

pub fn entries(json: &Value) -> impl Iterator<Item = (&String, &Value)> {
    json.as_object().into_iter().flatten()
}

/// The paths at which two values differ, with no step for a list's items.
fn differing(path: &str, from: &Value, to: &Value, found: &mut BTreeSet<String>) {
    let keys: BTreeSet<_> = entries(from).chain(entries(to)).map(|(key, _)| key).collect();
    for key in &keys {
        differing(format!("{path}.{key}").trim_start_matches('.'), &from[key], &to[key], found);
    }
    let (old, new) = (from.items(""), to.items(""));
    (0..old.len().max(new.len())).for_each(|index| differing(path, &from[index], &to[index], found));
    if keys.is_empty() && old.is_empty() && new.is_empty() && from != to && !to.is_object() {
        found.insert(path.to_owned());
    }
}

impl Table {
    pub fn read() -> Result<Self> {
        yaml(TABLE).map(Self)
    }

    /// Each row, with its group.
    pub fn rows(&self) -> impl Iterator<Item = (Row, &Value)> {
        self.0.items("").iter().flat_map(|group| {
            entries(&group["rows"]).flat_map(move |(subject, paths)| {
                paths.items("").iter().map(move |path| ((subject.clone(), path.text("").to_owned()), group))
            })
        })
    }

    /// The row of a path, which for the key of a map is the map's.
    pub fn row_of(&self, subject: &str, path: &str) -> Option<Row> {
        let covers = |(of, row): &Row| of == subject && (path == row || path.starts_with(&format!("{row}.")));
        self.rows().map(|(row, _)| row).filter(covers).max_by_key(|(_, row)| row.len())
    }

    fn changed_by(&self, base: &Value, patch: &Value) -> Result<BTreeSet<Row>> {
        let (after, mut rows) = (merged(base, patch), BTreeSet::new());
        for (key, _) in entries(patch) {
            let (kind, mut paths) = (key.split(' ').next().unwrap_or_default(), BTreeSet::new());
            differing("", &base[key], &after[key], &mut paths);
            paths.extend(base[key].is_null().then(|| "(created)".to_owned()));
            for path in paths.iter().filter(|path| *path != "apiVersion") {
                let row = match path.strip_prefix("featureGates.") {
                    Some(gate) => self.row_of(&kind.replace("Configuration", "Gate"), gate),
                    None => self.row_of(kind, path),
                };
                rows.insert(row.with_context(|| format!("{path} of {key} has no row"))?);
            }
        }
        Ok(rows)
    }

    /// `gates` are the real controller's, with their defaults. The silent steps come first, then those with no restart.
    pub fn steps(&self, world: &Value, gates: &BTreeMap<String, bool>) -> Result<Vec<Step>> {
        let mut samples = world.items("/samples").to_vec();
        let is_left_alone = |gate: &String| {
            let is_set = |sample: &Value| !sample["patch"]["Configuration"]["featureGates"][gate].is_null();
            world.items("/samples").iter().any(is_set) || world.items("/fixed_gates").contains(&json!(gate))
        };
        let turned = gates.iter().filter(|(gate, _)| !is_left_alone(gate));
        samples.extend(
            turned.map(|(gate, on)| json!({ "patch": { "Configuration": { "featureGates": { gate: !on } } } })),
        );

        let mut steps = BTreeMap::<_, Step>::new();
        for (position, sample) in samples.iter().enumerate() {
            let rows = self.changed_by(&world["base"], &sample["patch"])?;
            let groups: Vec<_> = self.rows().filter(|(row, _)| rows.contains(row)).map(|(_, group)| group).collect();
            let is_absent = |group: &Value| {
                let mut needs = group.items("/reaches").iter().chain(group.items("/kinds"));
                needs.any(|need| world.items("/absent").contains(need))
            };
            let loud = groups.iter().find(|group| group["class"] != "harmless" && !is_absent(group));
            let restarts = !sample["patch"]["Configuration"].is_null();
            let key = match loud {
                None if groups.iter().all(|group| group["class"] == "harmless") => (0, String::new()),
                None => (1, String::new()),
                Some(_) if !restarts => (2, format!("{position:03}")),
                Some(_) if sample["alone"] == true => (5, format!("{position:03}")),
                Some(group) if group["class"] == "modelled" => (4, format!("{position:03}")),
                Some(group) => (3, format!("{} {}", group["reaches"], group["kinds"])),
            };
            let step = steps.entry(key).or_default();
            json_patch::merge(&mut step.patch, &sample["patch"]);
            step.rows.extend(rows);
            step.is_silent = loud.is_none();
        }
        Ok(steps.into_values().collect())
    }
}
