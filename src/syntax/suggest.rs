//! "Did you mean".

/// The candidate that `word` is most likely a misspelling of. Case and `_` or `-` count for nothing.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let fold = |text: &str| text.replace(['_', '-'], "").to_lowercase();
    let word = fold(word);
    let allowed = (word.chars().count() / 3).clamp(1, 4);
    candidates
        .into_iter()
        .filter(|candidate| word.len() <= candidate.len() * 4)
        .map(|candidate| (strsim::osa_distance(&word, &fold(candidate)), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min()
        .map(|(_, candidate)| candidate)
}

/// A sentence, with a leading space, that offers the nearest candidate.
pub fn did_you_mean<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<String> {
    nearest(word, candidates).map(|found| format!(" Did you mean {found:?}?"))
}

/// As [`did_you_mean`], or else a sentence that lists the candidates if they are few.
pub fn hint<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let candidates: Vec<_> = candidates.into_iter().collect();
    match did_you_mean(word, candidates.iter().copied()) {
        Some(sentence) => sentence,
        None if (1..=20).contains(&candidates.len()) => format!(" Choose from: {}.", candidates.join(", ")),
        None => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offers_a_near_word_and_lists_the_choices_otherwise() {
        let keys = ["config_path", "host"];
        assert_eq!(hint("config_pth", keys), r#" Did you mean "config_path"?"#);
        assert_eq!(hint("configPath", keys), r#" Did you mean "config_path"?"#);
        assert_eq!(hint("token", keys), " Choose from: config_path, host.");
    }
}
