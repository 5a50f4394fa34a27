//! Markdown in which a name or a value stays text, whatever it holds.

use std::fmt::{self, Display};

/// The most characters of one name or value.
const LONGEST: usize = 120;

/// A code span. Nothing in one is markup, a link or a mention.
pub fn code(text: impl Display) -> String {
    let text = text.to_string().replace(char::is_control, " ");
    let text = if text.chars().count() > LONGEST { format!("{text:.LONGEST$}…") } else { text };
    let longest_run = text.split(|letter| letter != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest_run + 1);
    let space = if longest_run > 0 || text.is_empty() { " " } else { "" };
    format!("{fence}{space}{text}{space}{fence}")
}

/// A sentence of the provider's own, in which backticks enclose code and the rest may hold anybody's names.
pub fn prose(text: &str) -> String {
    let escaped = |letter: char| match letter {
        '\\' | '*' | '_' | '[' | ']' | '<' | '>' | '~' | '&' | '#' | '$' => format!("\\{letter}"),
        // A word joiner keeps GitHub from notifying whoever has that name.
        '@' => "@\u{2060}".to_owned(),
        _ if letter.is_control() => " ".to_owned(),
        _ => letter.to_string(),
    };
    let parts = text.split('`').enumerate();
    parts
        .map(|(position, part)| if position % 2 == 1 { code(part) } else { part.chars().map(escaped).collect() })
        .collect()
}

/// The first `most` rows as a table, and how many are left out.
pub fn table<const N: usize>(
    f: &mut fmt::Formatter<'_>,
    header: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
    most: usize,
) -> fmt::Result {
    let total = rows.len();
    writeln!(f, "\n| {} |\n|{}", header.join(" | "), "---|".repeat(N))?;
    for row in rows.take(most) {
        // A bar would end the cell, even inside a code span.
        writeln!(f, "| {} |", row.map(|cell| cell.replace('|', "\\|")).join(" | "))?;
    }
    if total > most { writeln!(f, "\nAnd {} more.", total - most) } else { Ok(()) }
}
