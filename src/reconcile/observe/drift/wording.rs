//! A changed field in words: what, who and when. The words reach state, so they hold no value that may be a credential.

use jiff::Timestamp;
use serde_json::Value as Json;

use crate::cluster::ObjectId;
use crate::kinds;
use crate::marks::STAMP_PREFIX;
use crate::reconcile::observe::diff::{FieldChange, FieldPath, Writer};
use crate::syntax::json::Lookup;
use crate::syntax::names::suggests_a_secret;
use crate::syntax::withheld::harmless;

/// The most fields of one object that are spelt out.
const MOST_FIELDS: usize = 3;

/// A value that is longer than this is not shown.
const LONGEST_VALUE: usize = 100;

/// Fields that hold free text, where people put credentials.
const FREE_TEXT: [&str; 16] = [
    "annotations",
    "args",
    "binaryData",
    "caBundle",
    "command",
    "data",
    "env",
    "expression",
    "httpHeaders",
    "mountOptions",
    "opaque",
    "options",
    "parameters",
    "repository",
    "url",
    "volumeAttributes",
];

/// The fields of one object, each run of one writer's followed by that writer.
pub fn fields(id: &ObjectId, changes: &[FieldChange]) -> String {
    // A list that the API server holds whole brings its defaults along with the field that somebody changed.
    let defaults = kinds::of(id).defaults;
    let are_all_defaults = changes.iter().all(|change| change.is_default(defaults));
    let changes: Vec<_> = changes.iter().filter(|change| are_all_defaults || !change.is_default(defaults)).collect();
    let (shown, rest) = changes.split_at(changes.len().min(MOST_FIELDS));
    let runs = shown.chunk_by(|a, b| a.writer == b.writer).map(|run| {
        let texts: Vec<_> = run.iter().map(|change| what(id, change)).collect();
        texts.join(", ") + &who(run.first().and_then(|change| change.writer.as_ref()))
    });
    let text = runs.collect::<Vec<_>>().join(", ");
    if rest.is_empty() { text } else { format!("{text} and {} more", rest.len()) }
}

/// ` (kubectl-edit, 2026-12-25 15:35 UTC)`. The API server records nobody for a removal, and no time for a scaling.
pub fn who(writer: Option<&Writer>) -> String {
    let Some(Writer { manager, time }) = writer else { return String::new() };
    match time.as_ref().and_then(|time| time.parse::<Timestamp>().ok()) {
        Some(time) => format!(" ({manager}, {})", time.strftime("%Y-%m-%d %H:%M UTC")),
        None => format!(" ({manager})"),
    }
}

/// `spec.replicas is 0, not 1`.
pub fn what(id: &ObjectId, change: &FieldChange) -> String {
    let (name, is_item) = (change.path.name_in(id), change.path.ends_in_item());
    let show = |value: &Json| {
        Some(plain(value)).filter(|text| may_show(id, &change.path, value) && !is_item && text.len() <= LONGEST_VALUE)
    };
    match (change.live.as_ref().map(show), change.desired.as_ref().map(show)) {
        (Some(Some(live)), Some(Some(desired))) => format!("{name} is {live}, not {desired}"),
        (Some(Some(live)), None) => format!("{name} was added as {live}"),
        (Some(None), None) => format!("{name} was added"),
        (None, Some(Some(desired))) => format!("{name} was removed, and should be {desired}"),
        (None, _) => format!("{name} was removed"),
        (Some(_), Some(_)) => format!("{name} was changed"),
    }
}

/// Whether this value of this field is sure to hold no credential.
pub fn may_show(id: &ObjectId, path: &FieldPath, value: &Json) -> bool {
    is_safe(&path.names(), value, kinds::is_known(id))
}

fn may_hold_credential(field: &str) -> bool {
    let lower = field.to_lowercase();
    FREE_TEXT.contains(&field)
        || ["password", "token", "secret", "credential", "apikey"].iter().any(|word| lower.ends_with(word))
}

/// Any text of a kind that the provider does not know may be a credential.
fn is_safe(fields: &[&str], value: &Json, is_known_kind: bool) -> bool {
    let is_safe_text = |text| match fields {
        [.., "labels", key] => key.starts_with(STAMP_PREFIX) || harmless::is_prose(text) && !suggests_a_secret(key),
        [.., "description"] => harmless::is_prose(text),
        [.., "httpGet", "path"] => harmless::in_pod(&["containers", "httpGet", "path"], text),
        _ => !text.contains("://"),
    };
    if let ([.., "annotations", key], Some(text)) = (fields, value.as_str()) {
        return is_known_kind && harmless::annotation(key, text);
    }
    !fields.iter().copied().any(may_hold_credential)
        && value.as_str().is_none_or(|text| is_known_kind && is_safe_text(text))
        && value.items(&[]).all(|item| is_safe(fields, item, is_known_kind))
        && value.entries(&[]).all(|(field, value)| is_safe(&[fields, &[field.as_str()]].concat(), value, is_known_kind))
}

/// One word stands bare. Anything else is JSON, which keeps it on one line.
fn plain(value: &Json) -> String {
    let word = value.as_str().filter(|text| !text.is_empty() && text.chars().all(|letter| letter.is_ascii_graphic()));
    word.map_or_else(|| value.to_string(), str::to_owned)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_label_a_description_or_an_address_is_shown_only_if_it_is_plain() {
        for (value, expected) in [
            (json!({"labels": {"team": "ml"}, "description": "Release jobs."}), true),
            (json!({"labels": {"example.com/api-key": "abc"}}), false),
            (json!({"description": "Ask hooks.example.com/T0ABCDEF12"}), false),
            (json!({"httpGet": {"path": "/ready?auth=abc"}}), false),
            (json!({"hook": ["https://example.com/abc"]}), false),
        ] {
            assert_eq!(is_safe(&[], &value, true), expected, "{value}");
        }
        let is_shown = |key| is_safe(&["metadata", "annotations", key], &json!("true"), true);
        assert_eq!([crate::marks::AUTOSCALED, "example.com/note"].map(is_shown), [true, false]);
    }
}
