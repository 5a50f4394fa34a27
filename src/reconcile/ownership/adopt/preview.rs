//! Which live settings a takeover will change, so that the user can carry them into the configuration first. Pure.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::{Value as Json, json};

use crate::cluster::{Live, fields};
use crate::kinds::{self, Defaults};
use crate::marks::STAMP_PREFIX;
use crate::reconcile::observe::diff::{self, FieldChange, Step};
use crate::reconcile::{ChangeSet, ObjectDiff};
use crate::syntax::json::{Lookup, set};
use crate::syntax::prose::indented;
use crate::syntax::withheld::{WITHHELD, harmless, withhold};

const MOST_LINES: usize = 100;

/// The most characters of a value. A longer one is cut between two of its items.
const LONGEST_VALUE: usize = 400;

/// Fields below which any value may be a credential.
const NEVER_SHOWN: [&str; 5] = ["env", "execConfig", "httpHeaders", "parameters", "volumeAttributes"];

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
        let first = changes.existing().next().map(|live| &live.id);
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
        for field in diff::of_meaning(diff::values(live, desired), live, desired, defaults) {
            self.add(&format!("{label}.{}", field.path), &field);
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
        for field in differences(diff, live) {
            let is_tools = |key: &str| {
                ["meta.helm.sh/", "kubectl.kubernetes.io/", STAMP_PREFIX].iter().any(|tool| key.starts_with(tool))
            };
            match field.path.names()[..] {
                ["metadata", "annotations", key] if is_account && field.live.is_some() && !is_tools(key) => {
                    self.add(&format!("{id} annotation {key}"), &field);
                }
                [top, ..] if info.shown.contains(&top) => self.add(&format!("{id} {}", field.path), &field),
                _ => {}
            }
        }
        true
    }

    /// Names the top-level fields that change, without their values, which may be credentials.
    fn add_field_names(&mut self, diff: &ObjectDiff, live: &Live) {
        let differences = differences(diff, live);
        let is_set = |field: &&FieldChange| {
            field.desired.as_ref().is_some_and(|value| field.live.is_some() || !fields::contains(&Json::Null, value))
        };
        let names: BTreeSet<_> =
            differences.iter().filter(is_set).filter_map(|field| field.path.fields().next()).collect();
        self.lines.extend(
            names.into_iter().filter(|name| *name != "metadata").map(|name| format!("{} {name}: changed", diff.id())),
        );
    }

    fn add(&mut self, place: &str, field: &FieldChange) {
        let is_selector = field.path.fields().last().is_some_and(|name| name.ends_with("Selector"));
        if !is_selector && [&field.live, &field.desired].contains(&&Some(json!({}))) {
            return;
        }
        let show = |value: &Option<Json>| match value {
            Some(value) => shortened(&without_secrets(&field.path.names(), value)),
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

fn differences(diff: &ObjectDiff, live: &Live) -> Vec<FieldChange> {
    let (changes, defaults) = (diff::objects(live, diff.desired()), kinds::of(diff.id()).defaults);
    diff::of_meaning(changes, &live.json(), diff.desired().manifest(), defaults)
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

/// A value without the arguments, variables, labels and annotations that are not known to be harmless.
fn without_secrets(fields: &[&str], value: &Json) -> Json {
    let mut whole = Json::Null;
    set(&mut whole, fields, value.clone());
    withhold(&mut whole, &|fields, text| match fields {
        [.., "httpGet", "path"] => harmless::in_pod(&["containers", "httpGet", "path"], text),
        _ => !fields.iter().any(|name| NEVER_SHOWN.contains(name)),
    });
    serde_json::from_str(&whole.at(fields).to_string().replace(WITHHELD, "(hidden)")).unwrap_or_default()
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
    use crate::cluster::{Kind, ObjectId};

    #[test]
    fn names_what_changes_and_hides_defaults_and_the_environment() {
        let container = |args, token| json!([{"name": "m", "args": args, "env": [{"name": "T", "value": token}]}]);
        let live = json!({"dnsPolicy": "ClusterFirst", "nodeSelector": {"pool": "a"}, "containers": container(json!(["-x"]), "one")});
        let mut preview = Preview::new(String::new());
        let defaults = kinds::of(&ObjectId::new(&Kind::deployment(), None, "d")).defaults;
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
        let live = json!({"args": ["--token=one", "--password", "two", "run --token three", "--v=2", "--dsn=four"]});
        preview.add_values("D", &live, &json!({}), Defaults::NONE);
        let shown = r#"["--token=(hidden)","--password","(hidden)","(hidden)","--v=2","--dsn=(hidden)"]"#;
        assert_eq!(preview.lines, [format!("D.args: {shown} -> unset")]);
    }
}
