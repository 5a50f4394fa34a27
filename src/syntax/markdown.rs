//! Markdown in which a name or a value stays text, whatever it holds.

use std::fmt::{self, Display};

/// The most characters of one name or value.
const LONGEST: usize = 120;

/// The first `most` characters, and a sign if there are more.
pub fn clipped(text: &str, most: usize) -> String {
    match text.char_indices().nth(most).and_then(|(end, _)| text.get(..end)) {
        Some(start) => format!("{start}…"),
        None => text.to_owned(),
    }
}

/// A code span. Nothing in one is markup, a link or a mention.
pub fn code(text: impl Display) -> String {
    span(&clipped(&text.to_string(), LONGEST))
}

fn span(text: &str) -> String {
    let (text, fence) = (text.replace(char::is_control, " "), fence(text, 1));
    let space = if fence.len() > 1 || text.is_empty() { " " } else { "" };
    format!("{fence}{space}{text}{space}{fence}")
}

/// More backticks than the text has in a row.
fn fence(text: &str, least: usize) -> String {
    let longest_run = text.split(|letter| letter != '`').map(str::len).max().unwrap_or_default();
    "`".repeat(least.max(longest_run + 1))
}

/// A sentence of the provider's own, in which backticks enclose code and the rest may hold anybody's names.
pub fn prose(text: &str) -> String {
    let escaped = |letter: char| match letter {
        '\\' | '*' | '_' | '[' | ']' | '<' | '>' | '~' | '&' | '#' | '$' => format!("\\{letter}"),
        _ => inert(letter),
    };
    let plain =
        |part: &str| part.chars().map(escaped).collect::<String>().replace("://", "\\://").replace("www.", "www\\.");
    text.split('`')
        .enumerate()
        .map(|(position, part)| if position % 2 == 1 { span(part) } else { plain(part) })
        .collect()
}

fn inert(letter: char) -> String {
    match letter {
        // A word joiner keeps GitHub from notifying whoever has that name.
        '@' => "@\u{2060}".to_owned(),
        _ if letter.is_control() => " ".to_owned(),
        _ => letter.to_string(),
    }
}

/// A diagnostic, whose detail shows when its summary is clicked.
pub fn folded(summary: &str, detail: &str, is_open: bool) -> String {
    let escaped = |letter: char| match letter {
        '&' => "&amp;".to_owned(),
        '<' => "&lt;".to_owned(),
        '>' => "&gt;".to_owned(),
        _ => inert(letter),
    };
    let parts = summary.split('`').map(|part| part.chars().map(escaped).collect::<String>()).enumerate();
    let summary: String =
        parts.map(|(position, part)| if position % 2 == 1 { format!("<code>{part}</code>") } else { part }).collect();
    let open = if is_open { " open" } else { "" };
    format!("<details{open}><summary>{summary}</summary>\n\n{}</details>", paragraphs(detail))
}

/// As Terraform shows a detail: each line is a paragraph, and indented lines keep their columns.
fn paragraphs(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(|line| line.replace(char::is_control, " ")).collect();
    let is_indented = |line: &String| line.starts_with(' ');
    let block = |lines: &[String]| match lines {
        [line] if line.trim().is_empty() => String::new(),
        [line] if !is_indented(line) => {
            // At the start of a line, these begin a list or a rule.
            let line = prose(line);
            match line.char_indices().find(|(_, letter)| !letter.is_ascii_digit()) {
                Some((at, '-' | '+' | '.' | ')')) => format!("{}\\{}\n\n", &line[..at], &line[at..]),
                _ => line + "\n\n",
            }
        }
        _ => {
            let text = lines.join("\n");
            format!("{0}text\n{text}\n{0}\n\n", fence(&text, 3))
        }
    };
    lines.chunk_by(|a, b| is_indented(a) && is_indented(b)).map(block).collect()
}

/// A name inside the quotes of a Mermaid label, which Mermaid reads as HTML and as Markdown.
pub fn label(name: &str) -> String {
    let name = clipped(name, LONGEST);
    let may_link = name.to_lowercase().contains("www.");
    let escaped = |(position, letter): (usize, char)| match letter {
        '-' | '.' if position > 0 && !may_link => letter.to_string(),
        _ if letter.is_ascii_alphanumeric() => letter.to_string(),
        // `$$` begins a formula and `fa:` an icon even as entities, unless a word joiner follows.
        '$' | ':' => format!("#{};#8288;", u32::from(letter)),
        _ if letter.is_control() => "#32;".to_owned(),
        _ => format!("#{};", u32::from(letter)),
    };
    // Mermaid refuses an empty label.
    if name.is_empty() { "#32;".to_owned() } else { name.chars().enumerate().map(escaped).collect() }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_detail_keeps_its_columns_and_starts_no_markup() {
        let cases = [
            ("One `a_b`.\n\nTwo.", "One `a_b`.\n\nTwo.\n\n"),
            ("On:\n  a  1\n  ```\nEnd", "On:\n\n````text\n  a  1\n  ```\n````\n\nEnd\n\n"),
            ("- a\n12. b\n---\n# c", "\\- a\n\n12\\. b\n\n\\---\n\n\\# c\n\n"),
            ("a\r</details>\n\t<b>", "a \\</details\\>\n\n```text\n <b>\n```\n\n"),
            ("https://a.test www.a.test", "https\\://a.test www\\.a.test\n\n"),
        ];
        for (detail, expected) in cases {
            assert_eq!(paragraphs(detail), expected);
        }
    }

    #[test]
    fn a_summary_and_a_label_stay_text() {
        let expected = "<details><summary>&lt;b&gt; @\u{2060}a <code>&amp;</code></summary>\n\n</details>";
        assert_eq!(folded("<b>\n@a `&`", "", false), expected);
        let labels = ["team-a.b", "-a", "a\"]\n<b>`", "www.a", "", "$:"].map(label);
        assert_eq!(
            labels,
            ["team-a.b", "#45;a", "a#34;#93;#32;#60;b#62;#96;", "www#46;a", "#32;", "#36;#8288;#58;#8288;"]
        );
    }
}
