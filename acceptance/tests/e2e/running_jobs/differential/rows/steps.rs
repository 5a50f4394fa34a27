//! From the provider's table and the samples, to the changes that are made.

use std::collections::{BTreeMap, BTreeSet};

use acceptance::prelude::*;

use crate::running_jobs::differential::entries;

const TABLE: &str = include_str!("../../../../../../src/impact/classes/table.yaml");

/// A subject and a path, as the table has them.
pub type Row = (String, String);

pub struct Table(Value);

/// One change of the world's base.
pub struct Step {
    /// As `samples.yaml` describes it.
    pub sample: Value,
    pub rows: BTreeSet<Row>,
}

pub fn merged(base: &Value, patch: &Value) -> Value {
    let mut merged = base.clone();
    json_patch::merge(&mut merged, patch);
    merged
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

/// The rows of a group of the table, or of one in its form.
pub fn rows_in(group: &Value) -> impl Iterator<Item = Row> {
    entries(&group["rows"]).flat_map(|(subject, paths)| {
        paths.items("").iter().map(move |path| (subject.clone(), path.text("").to_owned()))
    })
}

impl Table {
    pub fn read() -> Result<Self> {
        yaml(TABLE).map(Self)
    }

    /// Each row, with its group.
    pub fn rows(&self) -> impl Iterator<Item = (Row, &Value)> {
        self.0.items("").iter().flat_map(|group| rows_in(group).map(move |row| (row, group)))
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
            match (&base[key], &after[key]) {
                (Value::Null, _) => _ = paths.insert("(created)".to_owned()),
                (_, Value::Null) => _ = paths.insert("(deleted)".to_owned()),
                (from, to) => differing("", from, to, &mut paths),
            }
            for path in paths {
                let gates = kind.replace("Configuration", "Gate");
                let row = match path.strip_prefix("featureGates.") {
                    Some(gate) => self.row_of(&gates, gate).or_else(|| self.row_of(&gates, "(of Kubernetes)")),
                    None => self.row_of(kind, &path),
                };
                rows.insert(row.with_context(|| format!("{path} of {key} has no row"))?);
            }
        }
        Ok(rows)
    }

    /// `gates` are those that the real controller lets be set, with their defaults. Each that no sample sets is turned
    /// over: a harmless one in the first step, and the others in a last step for each class.
    pub fn steps(&self, base: &Value, samples: &[Value], gates: &BTreeMap<String, bool>) -> Result<Vec<Step>> {
        let (mut samples, mut more) = (samples.to_vec(), BTreeMap::new());
        for (gate, is_on) in gates {
            let set_in = |patch: &Value| patch["Configuration"]["featureGates"][gate].as_bool();
            if samples.iter().any(|sample| set_in(&sample["patch"]).is_some()) {
                continue;
            }
            let row = ("Gate".to_owned(), gate.clone());
            let (_, group) = self.rows().find(|(other, _)| *other == row).with_context(|| format!("{gate}'s row"))?;
            let sample = if group["class"] == "harmless" {
                samples.first_mut().context("there is no sample")?
            } else {
                let name = format!("the other {} gates", group.text("/class"));
                more.entry(name.clone()).or_insert_with(|| json!({ "name": name }))
            };
            sample["patch"]["Configuration"]["featureGates"][gate] = json!(!set_in(base).unwrap_or(*is_on));
        }
        let all = samples.into_iter().chain(more.into_values());
        all.map(|sample| Ok(Step { rows: self.changed_by(base, &sample["patch"])?, sample })).collect()
    }
}
