//! The text that is written, and so the hash, follows a file's meaning and nothing else.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value as Json, json};

use super::super::tables::fields::{KUEUE, Type};
use super::{check, layer, merged, stack};
use crate::syntax::yaml;

fn written(text: &str) -> String {
    merged(&stack("0.19.2", &[layer("config", text)])).to_yaml()
}

/// Makes values from one seed, and spells them from another.
struct Writer {
    meaning: fastrand::Rng,
    spelling: fastrand::Rng,
    scalars: usize,
    /// The position of a scalar to give another value.
    changed: Option<usize>,
}

impl Writer {
    fn file(meaning: u64, spelling: u64, changed: Option<usize>) -> (String, usize) {
        let [meaning, spelling] = [meaning, spelling].map(fastrand::Rng::with_seed);
        let mut writer = Self { meaning, spelling, scalars: 0, changed };
        let flow = writer.value(KUEUE);
        let value = yaml::parse_one(&flow, yaml::Limits::USER).unwrap().value;
        let text = writer.pick([
            flow,
            yaml::to_string(&value),
            serde_json::to_string_pretty(&value).unwrap().replace("  ", "\t"),
        ]);
        let exported =
            json!({"kind": "ConfigMap", "metadata": {"uid": "1"}, "data": {"controller_manager_config.yaml": text}});
        let text = writer.pick([format!("---\n# note\n{text}\n...\n"), yaml::to_string(&exported), text]);
        (writer.pick([format!("\u{feff}{}", text.replace('\n', "\r\n")), text]), writer.scalars)
    }

    fn pick<const N: usize>(&mut self, spellings: [String; N]) -> String {
        self.spelling.choice(spellings).unwrap()
    }

    fn value(&mut self, of: Type) -> String {
        let mut parts: Vec<String> = match of {
            Type::Struct(fields) => {
                let chosen: Vec<_> = fields
                    .iter()
                    .filter(|field| !matches!(field.name, "apiVersion" | "kind") && self.meaning.bool())
                    .collect();
                chosen.into_iter().map(|field| format!("{}: {}", field.name, self.value(field.value))).collect()
            }
            Type::Map(entry) => ["a", "'b.c/d'"].iter().map(|key| format!("{key}: {}", self.value(*entry))).collect(),
            Type::List(item) | Type::Set(item) => (0..self.meaning.usize(1..3)).map(|_| self.value(*item)).collect(),
            scalar => return self.scalar(scalar),
        };
        if !matches!(of, Type::List(_)) {
            self.spelling.shuffle(&mut parts);
        }
        let parts = parts.join(&self.pick([", ".into(), ", # note\n ".into()]));
        if matches!(of, Type::List(_) | Type::Set(_)) { format!("[{parts}]") } else { format!("{{{parts}}}") }
    }

    fn scalar(&mut self, of: Type) -> String {
        let n = self.meaning.u64(1..1000) + u64::from(self.changed == Some(self.scalars));
        self.scalars += 1;
        let text = self.pick(match of {
            Type::Bool if n.is_multiple_of(2) => ["true", "yes", "On"].map(String::from),
            Type::Bool => ["false", "no", "OFF"].map(String::from),
            Type::Text => [format!("t{n}"), format!("'t{n}'"), format!("\"\\x74{n}\"")],
            Type::Duration => [format!("{n}m"), format!("{}s", n * 60), format!("{}h{}.0m", n / 60, n % 60)],
            Type::Quantity => [format!("{n}Ki"), format!("{}", n * 1024), format!("'{}m'", n * 1_024_000)],
            _ => [format!("{n}"), format!("{n}.0"), format!("0x{n:x}")],
        });
        self.pick([format!("&a{} {text}", self.scalars), text])
    }
}

fn any_json() -> impl Strategy<Value = Json> {
    let keys = [
        "integrations",
        "frameworks",
        "featureGates",
        "waitForPodsReady",
        "timeout",
        "resources",
        "deviceClassMappings",
        "sources",
        "apiVersion",
        "é",
    ];
    let leaf = prop_oneof![Just(Json::Null), any::<i64>().prop_map(Json::from), ".{0,4}".prop_map(Json::from)];
    leaf.prop_recursive(5, 40, 5, move |inner| {
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Json::from),
            3 => prop::collection::vec((prop::sample::select(keys.to_vec()), inner), 0..5).prop_map(Json::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_rewrite_never_moves_it(meaning: u64, one: u64, other: u64) {
        let first = written(&Writer::file(meaning, one, None).0);
        prop_assert_eq!(&first, &written(&Writer::file(meaning, other, None).0));
        prop_assert_eq!(&first, &written(&first));
    }

    #[test]
    fn a_change_of_any_one_value_always_does(meaning: u64, spelling: u64, which: prop::sample::Index) {
        let (text, scalars) = Writer::file(meaning, spelling, None);
        prop_assume!(scalars > 0);
        prop_assert_ne!(written(&text), written(&Writer::file(meaning, spelling, Some(which.index(scalars))).0));
    }

    #[test]
    fn whatever_is_refused_is_refused_at_the_attribute(json in any_json()) {
        for found in check("0.19.2", &json.to_string()).iter() {
            prop_assert_eq!(found.path.as_ref().map(ToString::to_string), Some("config".to_owned()), "{}", found.detail);
        }
    }
}
