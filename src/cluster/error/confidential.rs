//! Takes an object's values out of a message about it. Pure.
//!
//! The API server, a schema's rules, a policy and a webhook each word a refusal in their own way. So a value is found
//! by its text, and also by the places where the API server puts one, since there it may be spelt differently.

use std::collections::BTreeSet;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;

use crate::syntax::json::Lookup;

pub(in crate::cluster) const HIDDEN: &str = "(hidden)";

/// What the API server writes before the value of a field that it refuses.
const BEFORE_A_VALUE: [&str; 4] = ["Invalid value: ", "Unsupported value: ", "Duplicate value: ", "Not found: "];

/// What it writes before the values that it would take.
const BEFORE_CHOICES: [&str; 2] = ["supported values: ", "valid values: "];

/// A shorter value is hidden only in quotes, since it would blank out ordinary words and numbers.
const SHORTEST_BARE: usize = 3;

/// From this length on, a text does not occur by chance. It is hidden inside a longer word, and as a part of a value.
const DISTINCTIVE: usize = 6;

/// The values of some objects, which no message may repeat.
#[derive(Default)]
pub struct Confidential {
    values: BTreeSet<String>,
    /// The names of the objects, their fields and their lists' items, without which a message would point nowhere.
    names: BTreeSet<String>,
}

impl Confidential {
    pub fn of<'a>(objects: impl IntoIterator<Item = &'a Json>) -> Self {
        let mut all = Self::default();
        for object in objects {
            let identity = [&["apiVersion"][..], &["kind"], &["metadata", "name"], &["metadata", "namespace"]];
            all.names.extend(identity.map(|path| object.text(path).to_owned()));
            for (key, value) in object.entries(&[]).filter(|(key, _)| *key != "status") {
                all.names.insert(key.clone());
                all.add(value);
            }
            let encoded = object.entries(if object["kind"] == "Secret" { &["data"] } else { &["binaryData"] });
            let decoded =
                encoded.filter_map(|(_, text)| String::from_utf8(BASE64_STANDARD.decode(text.as_str()?).ok()?).ok());
            decoded.for_each(|text| all.add_text(&text));
        }
        all
    }

    fn add(&mut self, json: &Json) {
        match json {
            Json::String(text) => self.add_text(text),
            Json::Number(number) => self.add_text(&number.to_string()),
            Json::Array(items) => {
                self.names.extend(items.iter().filter_map(|item| Some(item.get("name")?.as_str()?.to_owned())));
                items.iter().for_each(|item| self.add(item));
            }
            Json::Object(entries) => {
                for (key, value) in entries.iter().filter(|(key, _)| *key != "managedFields") {
                    self.names.insert(key.clone());
                    self.add(value);
                }
            }
            Json::Null | Json::Bool(_) => {}
        }
    }

    /// A message may also hold the text escaped, one line of it, or a piece such as the password of a URL.
    fn add_text(&mut self, text: &str) {
        let escaped = Json::from(text).to_string();
        let lines = text.lines().map(str::trim).filter(|line| line.len() >= DISTINCTIVE);
        let pieces = text.split(|letter: char| letter.is_whitespace() || "=:,;\"'@/&?".contains(letter));
        let is_no_word = |piece: &&str| piece.len() >= DISTINCTIVE && !piece.chars().all(char::is_alphabetic);
        let forms = [text, escaped.trim_matches('"')].into_iter().chain(lines).chain(pieces.filter(is_no_word));
        self.values.extend(forms.filter(|form| !matches!(*form, "" | "true" | "false")).map(str::to_owned));
    }

    /// The message with `(hidden)` for each value.
    pub fn hide_in(&self, message: &str) -> String {
        let names = self.names.iter().filter(|name| !name.is_empty()).flat_map(|name| occurrences(message, name));
        let names = names.filter(|place| is_a_word(message, place));
        let shown: Vec<_> = names.chain(after(message, &BEFORE_CHOICES, length_of_choices)).collect();

        let by_text = self.values.iter().flat_map(|value| occurrences(message, value)).filter(|place| {
            place.len() >= DISTINCTIVE
                || (place.len() >= SHORTEST_BARE && is_a_word(message, place))
                || neighbours(message, place) == [Some('"'); 2]
                || neighbours(message, place) == [Some('\''); 2]
        });
        let by_place = after(message, &BEFORE_A_VALUE, length_of_value).map(|place| without_quotes(message, place));
        let by_place = by_place.filter(|place| !matches!(message.get(place.clone()), Some("" | "null")));
        let mut hidden: Vec<_> = by_text.chain(by_place).chain(self.quoted_parts(message)).collect();
        hidden.retain(|place| !shown.iter().any(|kept| kept.start <= place.start && place.end <= kept.end));
        hidden.sort_by_key(|place| place.start);

        let (mut text, mut done) = (String::new(), 0);
        for place in hidden {
            if place.start > done || text.is_empty() {
                text.extend([message.get(done..place.start).unwrap_or_default(), HIDDEN]);
            }
            done = done.max(place.end);
        }
        text + message.get(done..).unwrap_or_default()
    }

    /// A parser quotes the part of a value at which it stopped.
    fn quoted_parts<'a>(&'a self, message: &'a str) -> impl Iterator<Item = Range<usize>> {
        let quotes: Vec<_> = message.match_indices('"').map(|(position, _)| position).collect();
        let pairs = quotes.clone().into_iter().zip(quotes.into_iter().skip(1)).step_by(2);
        pairs.map(|(open, close)| open + 1..close).filter(|place| {
            let part = message.get(place.clone()).unwrap_or_default();
            part.len() >= SHORTEST_BARE && self.values.iter().any(|value| value.contains(part))
        })
    }
}

fn occurrences<'a>(message: &'a str, text: &'a str) -> impl Iterator<Item = Range<usize>> {
    message.match_indices(text).map(|(start, found)| start..start + found.len())
}

fn neighbours(message: &str, place: &Range<usize>) -> [Option<char>; 2] {
    let (before, after) = (message.get(..place.start), message.get(place.end..));
    [before.and_then(|text| text.chars().next_back()), after.and_then(|text| text.chars().next())]
}

fn is_a_word(message: &str, place: &Range<usize>) -> bool {
    !neighbours(message, place).into_iter().flatten().any(char::is_alphanumeric)
}

fn without_quotes(message: &str, place: Range<usize>) -> Range<usize> {
    let inner = message.get(place.clone()).and_then(|text| text.strip_prefix('"')?.strip_suffix('"'));
    if inner.is_some() { place.start + 1..place.end - 1 } else { place }
}

/// The places that follow any of the phrases. `length` says how much of the remaining text belongs to one.
fn after<'a>(message: &'a str, phrases: &'a [&str], length: fn(&str) -> usize) -> impl Iterator<Item = Range<usize>> {
    let ends = phrases.iter().flat_map(|phrase| occurrences(message, phrase)).map(|phrase| phrase.end);
    ends.map(move |start| start..start + length(message.get(start..).unwrap_or_default()))
}

/// A value is in JSON or in Go's syntax. It ends at the first separator outside its quotes and brackets.
fn length_of_value(text: &str) -> usize {
    let (mut depth, mut is_quoted, mut is_escaped) = (0_usize, false, false);
    for (position, letter) in text.char_indices() {
        match letter {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = true,
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            ':' | ',' | ']' | '\n' if depth == 0 => return position,
            '{' | '[' | '(' => depth += 1,
            '}' | ']' | ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    text.len()
}

fn length_of_choices(text: &str) -> usize {
    let choices = text.split(", ").take_while(|choice| choice.starts_with('"'));
    choices.map(|choice| choice.len() + ", ".len()).sum()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_hidden_however_it_is_worded_and_names_stay() {
        let container = json!({
            "name": "web-main", "imagePullPolicy": "sometimes", "restartPolicy": "Never",
            "args": ["--token=s3cr3t-t0ken", "https://me:pw@x/%zz", "a", "say \"open\"\nsecond line"],
            "env": [{"name": "PIN", "value": 4711}, {"name": "APP", "value": "web"}],
        });
        let pod = json!({"kind": "Pod", "metadata": {"name": "shop", "labels": {"app": "shop"}}, "spec": {"containers": [container]}});
        let secret = json!({"kind": "Secret", "data": {"name": "aHVudGVy"}});
        let confidential = Confidential::of([&pod, &secret]);
        for (message, expected) in [
            (r#"Pod "shop": [name="web-main"].env[name="PIN"] is a must"#, None),
            ("between 1 and 47110: Invalid value: null: no", None),
            ("policy denied: pin 4711 of web is weak", Some("policy denied: pin (hidden) of (hidden) is weak")),
            ("denied: hunter, or aHVudGVy", Some("denied: (hidden), or (hidden)")),
            ("the token s3cr3t-t0ken has expired", Some("the token (hidden) has expired")),
            (r#"not 'a' and not "a""#, Some(r#"not '(hidden)' and not "(hidden)""#)),
            (r#"got say \"open\"\nsecond line."#, Some("got (hidden).")),
            ("-second line", Some("-(hidden)")),
            (
                r#"parse "https://me:pw@x/%zz": invalid URL escape "%zz"; é"#,
                Some(r#"parse "(hidden)": invalid URL escape "(hidden)"; é"#),
            ),
            (
                r#"x: Unsupported value: "sometimes": supported values: "Always", "Never""#,
                Some(r#"x: Unsupported value: "(hidden)": supported values: "Always", "Never""#),
            ),
            (
                r#"[x: Invalid value: core.T{A:"o\"l}d", B:[]int{1, 2}}: is immutable, y: Duplicate value: 7]"#,
                Some("[x: Invalid value: (hidden): is immutable, y: Duplicate value: (hidden)]"),
            ),
            (r#"x: Invalid value: "cut short"#, Some("x: Invalid value: (hidden)")),
        ] {
            assert_eq!(confidential.hide_in(message), expected.unwrap_or(message));
        }
    }
}
