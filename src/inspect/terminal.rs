//! Text for a terminal, in which whatever a cluster sent stays text.

use std::fmt::Display;

use console::{Style, Term, measure_text_width, truncate_str};
use serde::Serialize;

/// What standard output can show. The default is a pipe: no colour, and lines of any length.
#[derive(Clone, Copy, Debug, Default)]
pub struct Terminal {
    pub width: Option<usize>,
    pub has_colour: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Warning,
    Bad,
    Accent,
}

impl Terminal {
    /// `COLUMNS` overrides the width, also for a pipe.
    pub fn stdout() -> Self {
        let term = Term::stdout();
        let asked = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok()).filter(|width| *width > 0);
        Self {
            width: asked.or(term.size_checked().map(|(_, columns)| usize::from(columns))),
            has_colour: term.features().colors_supported() && std::env::var_os("NO_COLOR").is_none(),
        }
    }

    /// The text, made [`safe`] and then coloured.
    pub fn paint(self, tone: Tone, text: impl Display) -> String {
        let (text, style) = (safe(text), Style::new().force_styling(true));
        let style = match tone {
            _ if !self.has_colour || text.is_empty() => return text,
            Tone::Plain => return text,
            Tone::Strong => style.bold(),
            Tone::Faint => style.dim(),
            Tone::Good => style.green(),
            Tone::Warning => style.yellow(),
            Tone::Bad => style.red(),
            Tone::Accent => style.cyan(),
        };
        style.apply_to(text).to_string()
    }

    /// Whole lines: `lead`, which may be painted, and then the text, made [`safe`] and broken at spaces to fit. The
    /// later lines are indented by the width of `lead`.
    pub fn paragraph(self, lead: &str, tone: Tone, text: impl Display) -> String {
        let indent = measure_text_width(lead);
        let room = self.width.map_or(usize::MAX, |width| width.saturating_sub(indent).max(20));
        let mut lines: Vec<String> = Vec::new();
        for word in safe(text).split(' ') {
            match lines.last_mut() {
                Some(line) if measure_text_width(line) + measure_text_width(word) < room => line.extend([" ", word]),
                _ => lines.push(word.to_owned()),
            }
        }
        let lines: Vec<_> = lines.iter().map(|line| self.paint(tone, line)).collect();
        format!("{lead}{}\n", lines.join(&format!("\n{:indent$}", "")))
    }
}

/// Text, which may be painted, cut to a width.
pub fn shortened(text: &str, width: usize) -> String {
    if measure_text_width(text) > width { truncate_str(text, width, "…").into_owned() } else { text.to_owned() }
}

/// Whether a letter moves the cursor, starts an escape sequence, or reorders the text around it.
fn is_command(letter: char) -> bool {
    letter.is_control()
        || matches!(letter, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line that a terminal only shows. A line break or a tab becomes a space, and any other command is spelt out.
pub fn safe(text: impl Display) -> String {
    let mut shown = String::new();
    for letter in text.to_string().chars() {
        match letter {
            '\n' | '\t' => shown.push(' '),
            _ if is_command(letter) => shown.extend(letter.escape_unicode()),
            _ => shown.push(letter),
        }
    }
    shown
}

/// Indented JSON and a line break. It also escapes the commands that JSON allows in a string.
pub fn json(value: &impl Serialize) -> String {
    let mut shown = String::new();
    for letter in serde_json::to_string_pretty(value).unwrap_or_default().chars() {
        match letter != '\n' && is_command(letter) {
            true => shown.push_str(&format!("\\u{:04x}", u32::from(letter))),
            false => shown.push(letter),
        }
    }
    shown + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\u{1b}[2J\u{9b}b\r\n\u{202e}c";

    #[test]
    fn commands_to_the_terminal_stay_text() {
        assert_eq!(safe(HOSTILE), r"a\u{1b}[2J\u{9b}b\u{d} \u{202e}c");
        let text = json(&HOSTILE);
        assert!(!text.trim_end().contains(is_command), "{text}");
        assert_eq!(serde_json::from_str::<String>(&text).unwrap(), HOSTILE);
    }

    #[test]
    fn a_paragraph_fits_the_width_and_has_colour_only_if_asked() {
        let (narrow, text) = (Terminal { width: Some(24), has_colour: false }, "one two three four five six");
        assert_eq!(narrow.paragraph("us  ", Tone::Bad, text), "us  one two three four\n    five six\n");
        assert_eq!(Terminal::default().paragraph("", Tone::Bad, text), format!("{text}\n"));
        assert_eq!(Terminal { has_colour: true, ..narrow }.paint(Tone::Bad, "no"), "\u{1b}[31mno\u{1b}[0m");
    }
}
