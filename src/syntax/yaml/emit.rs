//! Writes block YAML that every reader takes the same way.

use serde_json::Value as Json;

use super::scalar;

/// A reader looks no further than 1,024 characters for the colon of an unmarked key.
const LONGEST_SIMPLE_KEY: usize = 1000;

/// Keys are sorted, so equal values give equal text.
pub fn to_string(value: &Json) -> String {
    let mut text = String::new();
    write(&mut text, value, 0);
    text
}

/// The caller has written what comes before the first line.
fn write(out: &mut String, value: &Json, indent: usize) {
    let pad = |out: &mut String, width: usize| out.extend(std::iter::repeat_n(' ', width));
    match value {
        Json::Array(items) if !items.is_empty() => {
            for (position, item) in items.iter().enumerate() {
                pad(out, if position == 0 { 0 } else { indent });
                out.push_str("- ");
                write(out, item, indent + 2);
            }
        }
        Json::Object(entries) if !entries.is_empty() => {
            for (position, (key, value)) in entries.iter().enumerate() {
                pad(out, if position == 0 { 0 } else { indent });
                match string(key) {
                    key if key.len() <= LONGEST_SIMPLE_KEY => out.push_str(&key),
                    key => out.push_str(&format!("? {key}\n{:indent$}", "")),
                }
                let is_block = value.as_array().is_some_and(|items| !items.is_empty())
                    || value.as_object().is_some_and(|entries| !entries.is_empty());
                out.push_str(if is_block { ":\n" } else { ": " });
                pad(out, if is_block { indent + 2 } else { 0 });
                write(out, value, indent + 2);
            }
        }
        Json::String(text) => out.push_str(&(string(text) + "\n")),
        other => out.push_str(&format!("{other}\n")),
    }
}

fn string(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '/')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '/' | '.' | '-' | '_'))
        // Dates, and numbers too large for Go, are not strings to other readers.
        && (!text.starts_with(|c: char| c.is_ascii_digit()) || text.ends_with(['h', 'm', 's', 'i']))
        && scalar::typed(text) == Ok(None);
    if is_plain {
        return text.to_owned();
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            '\n' => quoted.push_str("\\n"),
            '\0'..='\u{1f}' | '\u{7f}'..='\u{a0}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                quoted.push_str(&format!("\\u{:04x}", u32::from(c)));
            }
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}
