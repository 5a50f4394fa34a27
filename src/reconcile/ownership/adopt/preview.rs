//! Which live settings a takeover will change, so that the user can carry them into the configuration first. Pure.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::{Value as Json, json};

use crate::cluster::{Live, fields};
use crate::kinds::{self, Defaults};
use crate::marks::STAMP_PREFIX;
use crate::reconcile::observe::diff::{self, FieldChange, Step};
use crate::reconcile::{ChangeSet, ObjectDiff};
use crate::syntax::names::suggests_a_secret;
use crate::syntax::prose::indented;

const MOST_LINES: usize = 100;

/// The most characters of a value. A longer one is cut between two of its items.
const LONGEST_VALUE: usize = 400;

/// Fields below which any value may be a credential.
const NEVER_SHOWN: [&str; 3] = ["env", "execConfig", "httpHeaders"];

pub struct Preview {
    /// What is taken over, for the warning's summary.
    pub subject: String,
    lines: Vec<String>,
    /// Other people's objects that stop working.
    casualties: Vec<String>,
}

impl Preview {
    pub fn new(subject: String) -> Self {
        Self { subject, lines: Vec::new(), casualties: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty() && self.casualties.is_empty()
    }

    /// Adds a sentence on an object that the takeover does not write, and that stops working.
    pub fn add_casualty(&mut self, sentence: String) {
        self.casualties.push(sentence);
    }

    /// The preview for objects of any kind.
    pub fn of(changes: &ChangeSet) -> Self {
        let first = changes.objects().iter().map(ObjectDiff::id).find(|id| !id.is_namespace());
        let mut preview = Self::new(first.map(ToString::to_string).unwrap_or_default());
        for (diff, live) in existing(changes) {
            if !preview.add_shown_fields(diff, live) {
                preview.add_field_names(diff, live);
            }
        }
        preview
    }

    /// Adds the objects whose values may be shown, and passes over the others.
    pub fn add_shown_objects(&mut self, changes: &ChangeSet) {
        existing(changes).for_each(|(diff, live)| _ = self.add_shown_fields(diff, live));
    }

    /// Adds the differences between two settings, each on a line that starts with `label`.
    pub fn add_values(&mut self, label: &str, live: &Json, desired: &Json, defaults: Defaults) {
        for field in diff::values(live, desired) {
            self.add(&format!("{label}.{}", field.path), &field, defaults);
        }
    }

    /// Adds a setting whose live value could not be read.
    pub fn add_unknown(&mut self, label: &str, why: &str) {
        self.lines.push(format!("{label}: not compared, since {why}"));
    }

    /// Tells whether the kind has values that may be shown.
    fn add_shown_fields(&mut self, diff: &ObjectDiff, live: &Live) -> bool {
        let (id, info) = (diff.id(), kinds::of(diff.id()));
        // A ServiceAccount's annotations bind it to a cloud identity.
        let is_account = id.is("", "ServiceAccount");
        if info.shown.is_empty() && !is_account {
            return false;
        }
        for field in diff::objects(live, diff.desired()) {
            let is_tools = |key: &str| {
                ["meta.helm.sh/", "kubectl.kubernetes.io/", STAMP_PREFIX].iter().any(|tool| key.starts_with(tool))
            };
            match field.path.fields().collect::<Vec<_>>()[..] {
                ["metadata", "annotations", key] if is_account && field.live.is_some() && !is_tools(key) => {
                    self.add(&format!("{id} annotation {key}"), &field, info.defaults);
                }
                [top, ..] if info.shown.contains(&top) => {
                    self.add(&format!("{id} {}", field.path), &field, info.defaults)
                }
                _ => {}
            }
        }
        true
    }

    /// Names the top-level fields that change, without their values, which may be credentials.
    fn add_field_names(&mut self, diff: &ObjectDiff, live: &Live) {
        let differences = diff::objects(live, diff.desired());
        let is_set = |field: &&FieldChange| {
            field.desired.as_ref().is_some_and(|value| field.live.is_some() || !fields::contains(&Json::Null, value))
        };
        let names: BTreeSet<_> =
            differences.iter().filter(is_set).filter_map(|field| field.path.fields().next()).collect();
        self.lines.extend(
            names.into_iter().filter(|name| *name != "metadata").map(|name| format!("{} {name}: changed", diff.id())),
        );
    }

    fn add(&mut self, place: &str, field: &FieldChange, defaults: Defaults) {
        if field.is_default(defaults)
            || field.is_reordering
            || matches!((&field.live, &field.desired), (None, Some(empty)) | (Some(empty), None) if *empty == json!([]))
            || [&field.live, &field.desired].contains(&&Some(json!({})))
        {
            return;
        }
        let is_command_line = matches!(field.path.fields().last(), Some("args" | "command"));
        let show = |value: &Option<Json>| match value {
            Some(Json::Array(words)) if is_command_line => shortened(&without_secrets(words)),
            Some(value) => shortened(value),
            None => "unset".to_owned(),
        };
        self.lines.push(match (field.path.0.last(), &field.live, &field.desired) {
            (Some(Step::Item(_)), None, _) => format!("{place}: added"),
            (Some(Step::Item(_)), _, None) => format!("{place}: removed"),
            _ if field.path.fields().any(|name| NEVER_SHOWN.contains(&name)) => format!("{place}: changed"),
            (_, live, desired) => format!("{place}: {} -> {}", show(live), show(desired)),
        });
    }
}

fn shortened(value: &Json) -> String {
    let text = value.to_string();
    let commas = text.match_indices(',').map(|(position, _)| position).take_while(|position| *position < LONGEST_VALUE);
    match commas.last().and_then(|end| text.get(..end)) {
        _ if text.len() <= LONGEST_VALUE => text,
        Some(start) => format!("{start}, …"),
        None => format!("a text of {} bytes", text.len()),
    }
}

/// A command line without the values of flags such as `--token`.
fn without_secrets(words: &[Json]) -> Json {
    let mut is_value_next = false;
    let shown = words.iter().map(|word| {
        let word = word.as_str().unwrap_or_default();
        let is_value = std::mem::take(&mut is_value_next) && !word.starts_with('-');
        match word.split_once('=') {
            _ if is_value => "(hidden)".to_owned(),
            Some((flag, _)) if suggests_a_secret(flag) => format!("{flag}=(hidden)"),
            // A script in one argument could hold the value anywhere.
            _ if word.contains(char::is_whitespace) && suggests_a_secret(word) => "(hidden)".to_owned(),
            _ => {
                is_value_next = word.starts_with('-') && !word.contains('=') && suggests_a_secret(word);
                word.to_owned()
            }
        }
    });
    shown.collect()
}

fn existing(changes: &ChangeSet) -> impl Iterator<Item = (&ObjectDiff, &Live)> {
    changes.to_write().filter(|diff| !diff.id().is_namespace()).filter_map(|diff| Some((diff, &**diff.live()?)))
}

/// A paragraph to follow the sentence that names the owners, or nothing if no setting changes.
impl fmt::Display for Preview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.lines.is_empty() {
            f.write_str("\n\nThese live settings will change. To keep one, declare it first.")?;
        }
        f.write_str(&indented(&self.lines, MOST_LINES))?;
        if !self.casualties.is_empty() {
            f.write_str("\n\nThese other objects will stop working.")?;
        }
        f.write_str(&indented(&self.casualties, usize::MAX))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_what_changes_and_hides_defaults_and_the_environment() {
        let container = |args, token| json!([{"name": "m", "args": args, "env": [{"name": "T", "value": token}]}]);
        let live = json!({"dnsPolicy": "ClusterFirst", "nodeSelector": {"pool": "a"}, "containers": container(json!(["-x"]), "one")});
        let mut preview = Preview::new(String::new());
        let defaults = Defaults { fields: &["dnsPolicy"], values: &[] };
        preview.add_values("D", &live, &json!({"containers": container(json!([]), "two")}), defaults);
        let expected = [
            r#"D.containers[m].args: ["-x"] -> []"#,
            "D.containers[m].env[T].value: changed",
            r#"D.nodeSelector.pool: "a" -> unset"#,
        ];
        assert_eq!(preview.lines, expected);
    }

    #[test]
    fn a_probes_headers_are_named_without_their_values() {
        let probe = |value: &str| json!({"httpGet": {"httpHeaders": [{"name": "Authorization", "value": value}]}});
        let mut preview = Preview::new(String::new());
        preview.add_values("D", &probe("Bearer one"), &probe("Bearer two"), Defaults::NONE);
        assert_eq!(preview.lines, ["D.httpGet.httpHeaders[Authorization].value: changed"]);
    }

    #[test]
    fn a_command_line_is_shown_without_its_credentials() {
        let mut preview = Preview::new(String::new());
        let live = json!({"args": ["--token=one", "--password", "two", "run --token three", "--v=2", "serve"]});
        preview.add_values("D", &live, &json!({}), Defaults::NONE);
        let shown = r#"["--token=(hidden)","--password","(hidden)","(hidden)","--v=2","serve"]"#;
        assert_eq!(preview.lines, [format!("D.args: {shown} -> unset")]);
    }
}
