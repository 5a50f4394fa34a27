//! Changes a body that is about to be written, so that the write leaves alone what is not drift. Pure.

use serde_json::{Value as Json, json};

use super::comparison::Comparison;
use super::marks::{self, Kept};
use super::{additions, verdict};
use crate::cluster::{FIELD_MANAGER, Live, fields};
use crate::marks::KEPT;
use crate::reconcile::DriftPolicy;
use crate::reconcile::observe::diff::{self, FieldChange, Holders};
use crate::reconcile::rollback::merge::{self, Undone};
use crate::syntax::json::{Lookup, set};

/// Gives the ignored fields their live values, and adds the platforms' items.
pub fn ignored_fields(comparison: &Comparison<'_>, body: &mut Json) {
    if comparison.id().is_namespace() {
        let ignored = comparison.differences().into_iter();
        let ignored = ignored.filter(|change| verdict::is_ignored_on_namespace(comparison, change));
        return ignored.for_each(|change| change.path.put(body, None));
    }
    if let Some(live) = &comparison.body {
        let (added, mut kept) = (additions::all(comparison), Vec::new());
        for change in comparison.differences().into_iter().filter(|change| is_kept(comparison, change, &added)) {
            change.path.put(body, change.path.within(live).cloned());
            change.path.drop_empty(body, live);
            kept.push(Kept { path: change.path, writer: change.writer });
        }
        if let Some(text) = marks::text(&kept) {
            set(body, &["metadata", "annotations", KEPT], text);
        }
    }
    comparison.platform_items.iter().for_each(|items| items.carry_into(body));
}

/// Whether a write would overwrite this field, but for `ignore_drift`. `added` is [`additions::all`].
pub fn is_kept(comparison: &Comparison<'_>, change: &FieldChange, added: &Json) -> bool {
    // An object that is being taken over has no drift yet.
    let is_ours = !comparison.holders.ours().is_null();
    // A default that nobody wrote gives way to a value that is newly declared.
    let is_default = change.live.is_some() && change.writer.is_none();
    let is_overwritten = verdict::is_changed(comparison, change) || verdict::is_added(comparison, change, added);
    is_ours && is_overwritten && !is_default && comparison.ignores(change)
}

/// Corrects a rollback where `managedFields` cannot tell an ignored change from ours.
pub fn in_rollback(policy: &DriftPolicy, before: &Json, now: &Live, undone: &mut Undone) {
    if policy.rules_for(&now.id).next().is_some() {
        undo_around_ignored_fields(policy, before, now, &mut undone.content);
        leave_kept_fields(now, undone);
    }
}

/// Whoever changes an ignored field in an atomic list becomes the writer of the whole list, with our change in it.
fn undo_around_ignored_fields(policy: &DriftPolicy, before: &Json, now: &Live, content: &mut Json) {
    let remaining = diff::values(content, &merge::content(before));
    for (other, held) in Holders::of(now).others() {
        let list_of = |change: &FieldChange| {
            let depth = change.path.depth_in(held, &[]).filter(|depth| *depth < change.path.0.len());
            depth.map(|depth| change.path.first(depth))
        };
        let (ignored, rest): (Vec<_>, Vec<_>) =
            remaining.iter().partition(|change| policy.ignores(&now.id, &change.path, &other.manager));
        let lists: Vec<_> = ignored.into_iter().filter_map(list_of).collect();
        for change in rest.into_iter().filter(|change| list_of(change).is_some_and(|list| lists.contains(&list))) {
            change.path.put(content, change.path.within(before).cloned());
        }
    }
}

/// Our write made the kept fields ours, and their values may be newer than those from before the change.
fn leave_kept_fields(now: &Live, undone: &mut Undone) {
    let Some(mark) = now.annotation(KEPT) else { return };
    let json = now.json();
    for Kept { path, .. } in marks::read(now, KEPT) {
        path.put(&mut undone.content, path.within(&json).cloned());
    }
    set(&mut undone.content, &["metadata", "annotations", KEPT], mark);
    // A later apply removes the mark only if we hold it.
    let is_ours =
        |entry: &&mut Json| [entry.text(&["manager"]), entry.text(&["operation"])] == [FIELD_MANAGER, "Apply"];
    if let Some(held) = undone.writers.iter_mut().find(is_ours).and_then(|entry| entry.get_mut("fieldsV1")) {
        fields::unite(held, &json!({"f:metadata": {"f:annotations": {format!("f:{KEPT}"): {}}}}));
    }
}
