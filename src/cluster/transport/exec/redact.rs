//! Makes a failed plugin's stderr fit to show. Nobody knows what a plugin prints, so whatever is shaped like a
//! credential is hidden, along with the credentials that are known.

use crate::cluster::error::blank_out;
use crate::cluster::error::confidential::HIDDEN;
use crate::syntax::names::suggests_a_secret;

const LINES: usize = 5;
const LONGEST_LINE: usize = 400;

/// From this length on, a run of a token's characters is shown only if it reads as words.
const SHORTEST_TOKEN: usize = 16;

/// The last lines of `stderr`, without the `known` secrets and anything that looks like one.
pub fn last_lines(stderr: &str, known: &[String]) -> Vec<String> {
    let mut text = without_colours(stderr);
    blank_out(&mut text, known);
    let mut is_in_pem = false;
    let mut is_shown = |line: &&str| {
        let was_in_pem = is_in_pem || line.contains("-----BEGIN");
        is_in_pem = was_in_pem && !line.contains("-----END");
        // A shell's `set -x` prints each command after a plus sign, with every variable expanded.
        !was_in_pem && !line.is_empty() && !line.starts_with('+')
    };
    let lines: Vec<_> = text.split(['\n', '\r']).map(str::trim).filter(&mut is_shown).collect();
    let last = lines.rchunks(LINES).next().unwrap_or_default();
    last.iter().map(|line| format!("{:.LONGEST_LINE$}", redact(line))).collect()
}

fn without_colours(text: &str) -> String {
    let mut pieces = text.split("\u{1b}[");
    let first = pieces.next();
    let after_code = pieces.filter_map(|piece| Some(piece.split_once(|c: char| c.is_ascii_alphabetic())?.1));
    first.into_iter().chain(after_code).collect::<String>().replace(|c: char| c.is_control() && !c.is_whitespace(), "")
}

fn redact(line: &str) -> String {
    let words: Vec<_> = line.split_whitespace().collect();
    let mut shown = Vec::new();
    let mut previous = "";
    for (position, word) in words.iter().copied().enumerate() {
        // In "cannot get token: please log in", what follows the colon is a sentence and no value.
        let is_prose = word.chars().all(char::is_alphabetic) && position + 1 < words.len();
        let is_value = match previous.to_lowercase().as_str() {
            "bearer" | "basic" => !is_prose,
            flag if flag.starts_with('-') && !flag.contains('=') => suggests_a_secret(flag),
            label if label.ends_with([':', '=']) => suggests_a_secret(label) && !is_prose,
            _ => false,
        };
        shown.push(if is_value { HIDDEN.to_owned() } else { hide_tokens(&hide_values(word)) });
        previous = word;
    }
    shown.join(" ")
}

/// Hides a URL's user and query, and what follows the name in `token=…` or `"password":…`.
fn hide_values(word: &str) -> String {
    if let Some((scheme, rest)) = word.split_once("://").filter(|(before, _)| !suggests_a_secret(before)) {
        let rest = rest.rsplit_once('@').map_or(rest.to_owned(), |(_, host)| format!("{HIDDEN}@{host}"));
        let rest = rest.split_once(['?', '#']).map_or(rest.clone(), |(path, _)| format!("{path}?{HIDDEN}"));
        return format!("{scheme}://{rest}");
    }
    let mut kept = String::new();
    for part in word.split_inclusive(['=', ':']) {
        kept.push_str(part);
        if suggests_a_secret(part) && kept.len() < word.len() {
            return kept + HIDDEN;
        }
    }
    kept
}

fn hide_tokens(word: &str) -> String {
    let is_of_token = |c: char| c.is_ascii_alphanumeric() || "+/=_.~-".contains(c);
    let hide = |piece: &str| {
        let run = piece.trim_end_matches(|c| !is_of_token(c));
        let is_words = || run.split(|c: char| !c.is_ascii_alphanumeric()).all(is_word);
        if run.len() < SHORTEST_TOKEN || is_words() { piece.to_owned() } else { piece.replacen(run, HIDDEN, 1) }
    };
    word.split_inclusive(|c| !is_of_token(c)).map(hide).collect()
}

/// Such as `config`, `PROFILE`, `ExpiredTokenException`, `oauth2` or `443`.
fn is_word(text: &str) -> bool {
    let letters = text.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_short = |part: &str| part.len() < SHORTEST_TOKEN - 1;
    let is_capitals = is_short(letters) && letters.chars().all(|c| c.is_ascii_uppercase());
    let is_camel_case = letters.split(|c: char| c.is_ascii_uppercase()).enumerate().all(|(position, part)| {
        (position == 0 || part.len() >= 2) && is_short(part) && part.chars().all(|c| c.is_ascii_lowercase())
    });
    text.len() - letters.len() <= 4 && (is_capitals || is_camel_case)
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};

    use super::*;

    fn shown(stderr: &str) -> String {
        last_lines(stderr, &["open sesame".to_owned(), "1".to_owned()]).join("\n")
    }

    #[test]
    fn a_complaint_stays_readable() {
        for text in [
            "error getting token: please log in again",
            "An error occurred (ExpiredTokenException) when calling the GetCallerIdentity operation",
            "gke-gcloud-auth-plugin: cannot read /home/user1/.config/gcloud/credentials.db",
            "AADSTS700082: set AWS_DEFAULT_PROFILE, or open https://login.example.com/oauth2/device",
            "dial tcp 192.0.2.1:443: connection refused (délai dépassé)",
        ] {
            assert_eq!(shown(text), text);
        }
        assert_eq!(shown("1\n2\n\n3\r\n4\n5\n\u{1b}[1;31m6\u{1b}[0m\u{7}\n"), "2\n3\n4\n5\n6");
    }

    #[test]
    fn a_value_in_a_credentials_place_is_hidden() {
        for (text, expected) in [
            ("+ T=swordfish\n++ echo swordfish\nfailed", "failed"),
            ("bad phrase open sesame", "bad phrase (hidden)"),
            ("> Authorization: Bearer swordfish", "> Authorization: Bearer (hidden)"),
            ("ran login --password swordfish --user me", "ran login --password (hidden) --user me"),
            ("CLIENT_SECRET=swordfish is wrong", "CLIENT_SECRET=(hidden) is wrong"),
            ("password: swordfish", "password: (hidden)"),
            (r#"{"kind":"a","token":"swordfish"}"#, r#"{"kind":"a","token":(hidden)"#),
            (r#"got "access_token": "swordfish", then"#, r#"got "access_token": (hidden) then"#),
            ("GET https://me:swordfish@a.test/b?sig=swordfish", "GET https://(hidden)@a.test/b?(hidden)"),
            ("key\n-----BEGIN PRIVATE KEY-----\nabcd\n-----END PRIVATE KEY-----\nfailed", "key\nfailed"),
            ("refused abcdef.0123456789abcdef, sorry", "refused (hidden), sorry"),
        ] {
            assert_eq!(shown(text), expected);
        }
    }

    #[test]
    fn a_random_token_is_hidden_wherever_it_stands() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let bytes: Vec<_> = (0..random.usize(16..48)).map(|_| random.u8(..)).collect();
            let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
            for token in [hex, BASE64_STANDARD.encode(&bytes), BASE64_URL_SAFE_NO_PAD.encode(&bytes)] {
                let text = shown(&format!("refused {token} and 'k8s-aws-v1.{token}' at https://a.test/{token}"));
                assert!(!text.contains(&token[4..12]), "{text}");
            }
        }
    }
}
