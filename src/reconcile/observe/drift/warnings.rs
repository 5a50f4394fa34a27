//! What a plan warns of on an object, though an apply would not change it or would not help. Pure.

use jiff::Timestamp;
use serde_json::Value as Json;

use super::comparison::Comparison;
use super::marks::{self, Rewrite};
use super::wording;
use crate::cluster::{FIELD_MANAGER, ObjectId, fields};
use crate::kinds;
use crate::marks::{HASH, MENDED, REWRITTEN};
use crate::reconcile::observe::diff::FieldChange;
use crate::reconcile::{DriftPolicy, IgnoreRule, Warning};
use crate::syntax::duration;
use crate::syntax::prose::indented;
use crate::syntax::quantity::Quantity;

/// A field that is back within this many seconds of the apply that mended it came back at once.
const AT_ONCE: i64 = 60;

/// The most fields that one warning lists.
const MOST_LINES: usize = 10;

/// The rewrite that this difference is, given that nobody has written the field since we did. `None` if the field is
/// undeclared, or holds the API server's own spelling of the declared value.
pub fn rewrite(id: &ObjectId, change: &FieldChange) -> Option<Rewrite> {
    let (live, desired) = (change.live.as_ref().unwrap_or(&Json::Null), change.desired.as_ref()?);
    let info = kinds::of(id);
    let is_converted =
        info.renamed.iter().flatten().any(|name| change.path.starts_with(&["spec", name])) && change.live.is_none();
    let is_respelt = info.synonyms.iter().any(|[written, stored]| desired == written && live == stored);
    let is_respelt = is_respelt || kinds::mean_the_same(&change.path.names(), live, desired);
    let is_rewritten = !is_converted && !is_respelt && !means_the_same(live, desired);
    is_rewritten.then(|| Rewrite { path: change.path.clone(), text: wording::what(id, change) })
}

fn means_the_same(live: &Json, desired: &Json) -> bool {
    fn agree<T: PartialEq>(pair: [&Json; 2], read: impl Fn(&Json) -> Option<T>) -> bool {
        matches!(pair.map(read), [Some(live), Some(desired)] if live == desired)
    }
    // The API server fills a default into an empty text, leaves out a zero, and joins the lines of base64.
    desired == ""
        || (live.is_null() && desired == 0)
        || fields::contains(live, desired)
        || agree([live, desired], |json| Quantity::from_json(json).ok())
        || agree([live, desired], |json| duration::nanoseconds(json.as_str()?).ok())
        || agree([live, desired], |json| Some(json.as_str()?.replace(['\r', '\n'], "")))
}

pub fn of_rewrites(id: &ObjectId, rewrites: &[Rewrite], policy: &DriftPolicy) -> Option<Warning> {
    let is_ignored = |rewrite: &&Rewrite| policy.rules_for(id).any(|rule| rule.covers(&rewrite.path, None));
    let rewrites: Vec<_> = rewrites.iter().filter(|rewrite| !is_ignored(rewrite)).collect();
    let rule = IgnoreRule::for_field(id, &rewrites.first()?.path, None);
    // Without this mark the object is written again.
    let mark = if id.is_namespace() { REWRITTEN } else { HASH };
    let detail = format!(
        "an admission policy or webhook rewrote {id} as it was written:\n{}\n\nOnce the policy is gone, run this and \
         then apply, to get the configured values back:\n\n  kubectl annotate {} {mark}-\n\nTo accept a value, declare \
         it, or add an entry such as this to the provider's `ignore_drift`:\n\n  {rule}",
        indented(rewrites.iter().map(|rewrite| &rewrite.text), MOST_LINES),
        kubectl_arguments(id),
    );
    Some(Warning { summary: format!("{id} was rewritten at admission"), detail })
}

/// The warning for fields that admission has added. No manager holds them, so no apply can remove them.
pub fn of_additions(id: &ObjectId, added: &[FieldChange]) -> Option<Warning> {
    let rule = IgnoreRule::for_field(id, &added.first()?.path, None);
    let detail = format!(
        "an admission policy or webhook added to {id} as it was written:{}\n\nAn apply leaves that in place. Once the \
         policy is gone, remove it with `kubectl edit {}`.\n\nTo accept a value, declare it, or add an entry such as \
         this to the provider's `ignore_drift`:\n\n  {rule}",
        indented(added.iter().map(|change| wording::what(id, change)), MOST_LINES),
        kubectl_arguments(id),
    );
    Some(Warning { summary: format!("{id} was added to at admission"), detail })
}

fn kubectl_arguments(id: &ObjectId) -> String {
    let is_word = id.name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-.:_".contains(letter));
    let name = if is_word { id.name.clone() } else { format!("'{}'", id.name.replace('\'', r"'\''")) };
    let kind = format!("{}.{}", id.kind.to_lowercase(), id.group);
    let namespace = id.namespace.as_ref().map(|namespace| format!(" -n {namespace}")).unwrap_or_default();
    format!("{} {name}{namespace}", kind.trim_end_matches('.'))
}

/// The warning for a field that people may set by hand, such as a queue's `stopPolicy`, while it is set.
pub fn of_field_set_by_hand(id: &ObjectId, change: &FieldChange) -> Option<Warning> {
    let info = kinds::of(id);
    let name = info.set_by_hand.iter().find(|name| change.path.starts_with(&["spec", name]))?;
    let value = change.live.as_ref()?.as_str()?;
    let is_ours = change.manager() == Some(FIELD_MANAGER);
    let detail = format!(
        "{id} has {name} {value}{}, which the configuration does not declare. An apply leaves it in place. Remove it \
         by hand when it has served its purpose, or declare it.",
        wording::who(change.writer.as_ref()),
    );
    (change.desired.is_none() && !is_ours && !change.is_default(info.defaults))
        .then(|| Warning { summary: format!("{id} has a {name} set by hand"), detail })
}

/// The warning for the drifted fields whose writer undid the last apply's repair straight after it.
pub fn of_quick_returns(comparison: &Comparison<'_>, drifted: &[FieldChange]) -> Option<Warning> {
    let second = |time: &Option<String>| Some(time.as_ref()?.parse::<Timestamp>().ok()?.as_second());
    let mended: Vec<String> = marks::read(comparison.live, MENDED);
    let applied = second(&comparison.live.applied_by(FIELD_MANAGER)?.time)?;
    let is_back = |change: &&FieldChange| {
        change.writer.as_ref().is_some_and(|writer| {
            mended.contains(&writer.manager) && second(&writer.time).is_none_or(|time| time - applied <= AT_ONCE)
        })
    };
    of_returns(comparison.id(), &drifted.iter().filter(is_back).collect::<Vec<_>>())
}

/// The warning for fields that came back after an apply had mended them.
pub fn of_returns(id: &ObjectId, returned: &[&FieldChange]) -> Option<Warning> {
    let rule = |change: &&FieldChange| format!("{},", IgnoreRule::for_field(id, &change.path, change.manager()));
    let detail = format!(
        "{id} was changed again as soon as an apply had mended it:\n{}\n\nThe plan will not stay empty until you stop \
         what writes there, declare its value, or add this to the provider's `ignore_drift`:\n{}",
        indented(
            returned.iter().map(|change| wording::what(id, change) + &wording::who(change.writer.as_ref())),
            MOST_LINES
        ),
        indented(returned.iter().map(rule), MOST_LINES),
    );
    (!returned.is_empty()).then(|| Warning { summary: format!("Drift on {id} comes back at once"), detail })
}
