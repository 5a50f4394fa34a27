//! The table of the fields that change, with like clusters and like objects folded together.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use crate::cluster::ObjectId;
use crate::kueue::lifecycle::GROUP;
use crate::reconcile::Action;
use crate::reconcile::observe::diff::FieldChange;
use crate::report::fields::Field;
use crate::report::model::{Report, SharedChange};
use crate::syntax::markdown::code;
use crate::syntax::prose::listed;

/// With more pairs of values than this, as when each cluster has its own quota, a field gets one row.
const MOST_PAIRS: usize = 3;
const MOST_NAMES: usize = 3;

pub struct Row<'a> {
    pub object: String,
    pub change: String,
    pub clusters: BTreeSet<&'a str>,
}

/// Kueue's objects come before the rest, and a deletion before any other change.
pub fn rows<'a>(report: &'a Report<'_>) -> Vec<Row<'a>> {
    let mut rows = Vec::new();
    let mut whole = BTreeMap::<_, Vec<&ObjectId>>::new();
    for (id, variants) in &report.notes.changes {
        let mut by_action = BTreeMap::<_, BTreeSet<_>>::new();
        for variant in variants.iter().filter(|variant| !lists_fields(variant) || variant.action == Action::Recreate) {
            by_action.entry(variant.action).or_default().extend(variant.clusters.iter().map(String::as_str));
        }
        for (action, clusters) in by_action {
            whole.entry((id.group != GROUP, action, &id.kind, clusters)).or_default().push(id);
        }
        let object = format!("{} {}", id.kind, code(name(id)));
        let changes = by_field(variants, |field, cluster| !has_queue_row(report, id, field, cluster)).into_iter();
        rows.extend(
            changes.map(|(change, clusters)| (1, id.group != GROUP, Row { object: object.clone(), change, clusters })),
        );
    }
    for ((is_other, action, kind, clusters), ids) in whole {
        let (rank, change) = match action {
            Action::Delete => (0, "**deleted**"),
            Action::Recreate => (0, "**deleted and made again**"),
            Action::Abandon => (2, "left in place, and no longer managed"),
            Action::Create => (2, "created"),
            Action::Update => (3, "written again"),
        };
        let object = format!("{kind} {}", listed(ids.into_iter().map(|id| code(name(id))), MOST_NAMES));
        rows.push((rank, is_other, Row { object, change: change.to_owned(), clusters }));
    }
    rows.sort_by_key(|(rank, is_other, _)| (*rank, *is_other));
    rows.into_iter().map(|(.., row)| row).collect()
}

/// The configuration's own diff shows the fields of a new object.
fn lists_fields(variant: &SharedChange) -> bool {
    variant.action != Action::Create && !variant.fields.is_empty()
}

fn name(id: &ObjectId) -> String {
    id.namespace.as_ref().map_or_else(|| id.name.clone(), |namespace| format!("{namespace}/{}", id.name))
}

/// Whether it is a nominal quota that the table of queues shows.
fn has_queue_row(report: &Report<'_>, id: &ObjectId, field: &Field, cluster: &str) -> bool {
    id.is(GROUP, "ClusterQueue") && field.path.ends_with(".nominalQuota") && report.queues.contains_key(cluster)
}

fn by_field(variants: &[SharedChange], is_shown: impl Fn(&Field, &str) -> bool) -> Vec<(String, BTreeSet<&str>)> {
    let mut fields = BTreeMap::<&str, BTreeMap<String, BTreeSet<&str>>>::new();
    for variant in variants.iter().filter(|variant| lists_fields(variant)) {
        for field in &variant.fields {
            let mut clusters = variant.clusters.iter().map(String::as_str).filter(|it| is_shown(field, it)).peekable();
            if clusters.peek().is_some() {
                fields.entry(&field.label).or_default().entry(values(field)).or_default().extend(clusters);
            }
        }
    }
    let mut rows = Vec::new();
    for (label, pairs) in fields {
        let mut pairs = Vec::from_iter(pairs);
        pairs.sort_by_key(|(_, clusters)| std::cmp::Reverse(clusters.len()));
        if pairs.len() > MOST_PAIRS {
            let summary =
                format!("{} different changes, such as {}", pairs.len(), pairs.first().map_or("", |pair| &pair.0));
            pairs = vec![(summary, pairs.into_iter().flat_map(|(_, clusters)| clusters).collect())];
        }
        rows.extend(pairs.into_iter().map(|(values, clusters)| (format!("{}: {values}", code(label)), clusters)));
    }
    rows
}

fn values(field: &Field) -> String {
    let show = |value: &Json| match value {
        Json::Null => "unset".to_owned(),
        Json::String(text) if text == FieldChange::HIDDEN => "a value that is not shown".to_owned(),
        Json::String(text) => code(text),
        other => code(other),
    };
    if field.from == field.to { "changed".to_owned() } else { format!("{} → {}", show(&field.from), show(&field.to)) }
}
