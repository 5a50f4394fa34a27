//! The `Warning` headers of an answer, by which the API server, Pod Security, policies and webhooks speak. Pure.

use http::HeaderMap;
use http::header::WARNING;

/// The words of warnings that ordinary installs get, and that their users can do nothing about.
const NOISE: [&str; 4] = [
    // Kubernetes 1.34.0 says this of the formats that every generated CRD has.
    "unrecognized format \"int",
    // It also says this of the default that it has just filled in.
    "spec.SessionAffinity is ignored for headless services",
    // Autopilot fills in requests. A value that it changes is reported as a rewrite.
    "autopilot-default-resources-mutator",
    // cert-manager announces a new default on every Certificate that relies on it.
    "spec.privateKey.rotationPolicy: In cert-manager",
];

/// The texts that are worth showing. Kubernetes uses only the code 299, and the others are a cache's.
pub fn texts(headers: &HeaderMap) -> Vec<String> {
    let mut texts = Vec::new();
    for header in headers.get_all(WARNING) {
        let header = String::from_utf8_lossy(header.as_bytes());
        let mut letters = header.chars();
        // A proxy may join several headers with commas.
        loop {
            let before: String = letters.by_ref().take_while(|letter| *letter != '"').collect();
            if before.is_empty() {
                break;
            }
            let text = unquoted(&mut letters);
            let is_kubernetes = before.trim_start_matches([',', ' ']).starts_with("299 ");
            if is_kubernetes && !text.is_empty() && !NOISE.iter().any(|words| text.contains(words)) {
                texts.push(text);
            }
        }
    }
    texts
}

/// The text up to the closing quote.
fn unquoted(letters: &mut impl Iterator<Item = char>) -> String {
    let mut text = String::new();
    while let Some(letter) = letters.next().filter(|letter| *letter != '"') {
        text.extend(if letter == '\\' { letters.next() } else { Some(letter) });
    }
    text.replace(char::is_control, " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_kubernetes_own_warnings_and_drops_noise() {
        let cases: [(&str, &[&str]); 5] = [
            (
                r#"299 - "would violate PodSecurity \"restricted\": é""#,
                &[r#"would violate PodSecurity "restricted": é"#],
            ),
            (r#"299 - "a, b" "Sat, 02 Jan 2027", 110 cache "stale", 299 - "c""#, &["a, b", "c"]),
            (r#"299 - "unrecognized format \"int64\"""#, &[]),
            (r#"299 - "cut short\"#, &["cut short"]),
            ("299 nonsense", &[]),
        ];
        for (header, expected) in cases {
            let value = http::HeaderValue::from_bytes(header.as_bytes()).unwrap();
            assert_eq!(texts(&HeaderMap::from_iter([(WARNING, value)])), expected, "{header}");
        }
    }
}
