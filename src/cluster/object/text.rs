//! An object's JSON text, split so that a fleet holds once what its clusters have in common. Pure.
//!
//! The same object on two clusters differs only in its status, and in a few values such as UIDs and times.

use std::ops::Range;

use internment::ArcIntern;

/// How the names of the fields end whose values are each cluster's own.
const OWN_VALUES: [&str; 5] = ["\"uid", "\"resourceVersion", "\"time", "\"creationTimestamp", "\"caBundle"];

/// Stands for a value that was taken out. JSON text never holds it.
const GAP: char = '\0';

/// An object's text without its status and its own values.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Pattern(ArcIntern<str>);

/// What fills a pattern's gaps. They are shared too, since every webhook of an object has the same certificate.
pub struct Values(Box<[ArcIntern<str>]>);

/// The places of the own values in a text, and that of its status, in order.
pub fn gaps(text: &str, status: Option<Range<usize>>) -> Vec<Range<usize>> {
    let is_own = |name_end: &usize| OWN_VALUES.iter().any(|name| text[..*name_end].ends_with(name));
    let values = text.match_indices("\":\"").map(|(name_end, _)| name_end).filter(is_own).filter_map(|name_end| {
        let start = name_end + 3;
        let end = start + text[start..].find(['"', '\\'])?;
        (text[end..].starts_with('"') && end > start).then_some(start..end)
    });
    let outside = values.filter(|value| status.as_ref().is_none_or(|status| !status.contains(&value.start)));
    let mut gaps: Vec<_> = outside.chain(status.clone()).collect();
    gaps.sort_by_key(|gap| gap.start);
    gaps
}

impl Pattern {
    pub fn new(text: &str, gaps: &[Range<usize>]) -> Self {
        let (mut pattern, mut start) = (String::with_capacity(text.len()), 0);
        for gap in gaps {
            pattern.push_str(text.get(start..gap.start).unwrap_or_default());
            pattern.push(GAP);
            start = gap.end;
        }
        pattern.push_str(text.get(start..).unwrap_or_default());
        Self(pattern.as_str().into())
    }

    /// The text as it was.
    pub fn fill(&self, values: &Values) -> String {
        let values = values.0.iter().map(|value| &**value).chain([""]);
        self.0.split(GAP).zip(values).flat_map(|(common, own)| [common, own]).collect()
    }
}

impl Values {
    pub fn new(text: &str, gaps: &[Range<usize>]) -> Self {
        Self(gaps.iter().map(|gap| text.get(gap.clone()).unwrap_or_default().into()).collect())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::cluster::Live;

    fn object(uid: &str, spec: &str, status: &str) -> serde_json::Value {
        let metadata = json!({"name": "a", "uid": uid, "managedFields": [{"manager": "m", "time": uid}]});
        json!({"apiVersion": "v1", "kind": "A", "metadata": metadata, "spec": {"a": spec}, "status": {"uid": status}})
    }

    #[test]
    fn any_text_comes_back_whole() {
        for text in ["", "plain", "é\u{0}", "a\"b", "\\", r#""uid":"x""#, r#"x\":"#, ":"] {
            let json = object(text, text, text);
            assert_eq!(Live::fake(&json).json(), json, "{text:?}");
        }
    }

    #[test]
    fn objects_are_alike_whatever_their_status_and_own_values() {
        let likeness = |uid, spec, status| Live::fake(&object(uid, spec, status)).likeness();
        assert!(likeness("1", "a", "x") == likeness("2", "a", "y"));
        assert!(likeness("1", "a", "x") != likeness("1", "b", "x"));
        assert!(likeness("1", r#""uid":"a""#, "x") != likeness("1", r#""uid":"b""#, "x"));
    }
}
