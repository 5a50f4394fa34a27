//! Keeps what may be a credential out of an imported install, since attributes reach files, plans and state. Pure.

use super::levels::Level;
use crate::kueue::config::Target;
use crate::syntax::withheld::{Places, harmless, withhold};

pub fn from(level: &mut Level) -> Places {
    let mut places = withhold(&mut level.settings, &in_settings);
    places.extend(level.patches.iter_mut().flat_map(|patch| withhold(patch, &in_patch)));
    places
}

/// The attributes beside `config` and the metadata hold only names, selectors and amounts.
fn in_settings(fields: &[&str], text: &str) -> bool {
    match fields {
        ["config", .., "command"] => harmless::is_setting(text),
        ["config", .., "installHint"] => harmless::is_prose(text),
        ["config", keys @ ..] => {
            Target::any_has_key(keys) || keys.last().is_some_and(|key| harmless::is_choice(key, text))
        }
        _ => true,
    }
}

fn in_patch(fields: &[&str], text: &str) -> bool {
    match fields {
        ["spec", "template", "spec", pod @ ..] => harmless::in_pod(pod, text),
        ["webhooks", "matchConditions", field] => *field != "expression",
        ["kind"] | ["metadata", "name"] | ["rules" | "webhooks", ..] => true,
        ["spec", "maxUnavailable" | "minAvailable" | "strategy" | "type", ..] => true,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fleet::Member;

    #[test]
    fn a_credential_is_named_and_withheld_in_every_attribute() {
        let plugin =
            json!({"command": "/bin/login", "args": ["--as=s3cr3t"], "env": [{"name": "ID", "value": "s3cr3t"}]});
        let settings = json!({
            "version": "0.19.2", "node_selector": {"pool": "a"}, "service_account_annotations": {"a.b/id": "s3cr3t"},
            "config": {
                "multiKueue": {"origin": "a", "clusterProfile": {"accessProviders": [{"name": "a", "execConfig": plugin}]}},
                "metrics": {"bindAddress": ":1", "push": "s3cr3t"}, "appwrapper": {"gracePeriod": "1m"},
            },
        });
        let hook =
            json!({"name": "a", "failurePolicy": "Fail", "matchConditions": [{"name": "b", "expression": "s3cr3t"}]});
        let patches =
            vec![json!({"kind": "MutatingWebhookConfiguration", "metadata": {"name": "a"}, "webhooks": [hook]})];
        let mut level = Level { member: &Member::default(), settings, patches };
        let expected = [
            "`--as` in `args`",
            "`ID` in `env`",
            "`a.b/id` in `service_account_annotations`",
            "`expression` in `matchConditions`",
            "`push` in `metrics`",
        ];
        assert_eq!(Vec::from_iter(from(&mut level)), expected);
        assert!(!level.to_attributes().to_string().contains("s3cr3t"));
    }
}
