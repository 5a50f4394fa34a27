//! Tells a command line's values from its flags, and finds each value again after flags have come or gone.

use serde_json::Value as Json;

use super::{WITHHELD, harmless};
use crate::syntax::json::Lookup;

struct Argument {
    position: usize,
    /// The flag that it follows, or nothing.
    flag: String,
    /// What its word has before it, as in `--flag=`.
    prefix: String,
    value: String,
}

impl Argument {
    fn name(&self) -> String {
        if self.flag.is_empty() { "an argument".to_owned() } else { format!("`{}`", self.flag) }
    }

    fn set(&self, words: &mut [Json], value: &str) {
        if let Some(word) = words.get_mut(self.position) {
            *word = format!("{}{value}", self.prefix).into();
        }
    }
}

fn arguments<'a>(words: impl Iterator<Item = &'a Json>) -> Vec<Argument> {
    let (mut all, mut last_flag) = (Vec::new(), "");
    for (position, word) in words.map(|word| word.text(&[])).enumerate() {
        let before = std::mem::take(&mut last_flag);
        let (flag, prefix, value) = match word.split_once('=') {
            Some((flag, value)) if flag.starts_with('-') && is_name(flag) => (flag, format!("{flag}="), value),
            _ if is_bare_flag(word) => {
                last_flag = word;
                continue;
            }
            _ => (before, String::new(), word),
        };
        all.push(Argument { position, flag: flag.to_owned(), prefix, value: value.to_owned() });
    }
    all
}

fn is_name(flag: &str) -> bool {
    flag.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_.".contains(c)) && harmless::is_words(flag)
}

/// After one dash, a value may follow the flag's letter with nothing between.
fn is_bare_flag(word: &str) -> bool {
    word.starts_with('-') && (word.len() == 2 || (word.starts_with("--") && is_name(word)) || harmless::flag(word, ""))
}

/// Gives the names of what it withheld.
pub fn withhold(words: &mut [Json]) -> Vec<String> {
    let mut all = arguments(words.iter());
    all.retain(|one| !harmless::is_switch(&one.value) && !harmless::flag(&one.flag, &one.value));
    all.iter().for_each(|one| one.set(words, WITHHELD));
    all.iter().map(Argument::name).collect()
}

/// Gives the names of what `live` lacks.
pub fn restore(words: &mut [Json], live: &Json) -> Vec<String> {
    let (mut rest, mut missing) = (arguments(live.items(&[])), Vec::new());
    for one in arguments(words.iter()) {
        let same = rest.iter().position(|other| other.flag == one.flag).map(|position| rest.remove(position));
        match same {
            _ if one.value != WITHHELD => {}
            Some(same) => one.set(words, &same.value),
            None => missing.push(one.name()),
        }
    }
    missing
}
