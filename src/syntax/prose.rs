//! Lists in sentences.

use std::fmt::Display;

/// The first `most` items joined by commas, and how many more there are.
pub fn listed(all: impl IntoIterator<Item = impl Display>, most: usize) -> String {
    let mut all = all.into_iter();
    let named = all.by_ref().take(most).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match all.count() {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

/// The first `most` items, each on a new and indented line, and then how many more there are.
pub fn indented(all: impl IntoIterator<Item = impl Display>, most: usize) -> String {
    let mut all = all.into_iter();
    let lines: String = all.by_ref().take(most).map(|item| format!("\n  {item}")).collect();
    match all.count() {
        0 => lines,
        more => format!("{lines}\n  and {more} more"),
    }
}

/// As `1 job` or `2 jobs`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A length of time, roughly, as `31 h`.
pub fn span(seconds: i64) -> String {
    match seconds.max(0) {
        seconds @ ..60 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..259_200 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}
