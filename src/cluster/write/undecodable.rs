//! Finds the field that the API server could not decode, since its refusal names none. Pure.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;

use crate::cluster::Error;
use crate::cluster::status::Undecodable;
use crate::syntax::json::Lookup;
use crate::syntax::quantity::{self, Quantity};

/// The error, with a plain sentence on the field at fault if the body shows one.
pub fn explained(mut error: Error, body: &Json) -> Error {
    if let Error::Status(status) = &mut error
        && let Some(what) = status.undecodable()
        && let Some(field) = find(what, body, &[])
    {
        let fault = match what {
            Undecodable::Quantity => "is not a quantity. Write one as in 500m, 2, 1G or 1Gi",
            Undecodable::Base64 if body["kind"] == "Secret" => "is not base64. Put plain text under `stringData`",
            Undecodable::Base64 => "is not base64",
        };
        status.message = format!("`{field}` {fault}");
    }
    error
}

/// `fields` are those that lead to `json`. The path that it gives starts there.
fn find(what: Undecodable, json: &Json, fields: &[&str]) -> Option<String> {
    let is_at_fault = match (what, json.as_str()) {
        (_, None) => false,
        (Undecodable::Quantity, Some(_)) => quantity::is_held_by(fields) && Quantity::from_json(json).is_err(),
        (Undecodable::Base64, Some(text)) => {
            let holds_bytes = matches!(fields, ["data" | "binaryData", _] | [.., "caBundle"]);
            holds_bytes && BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).is_err()
        }
    };
    if is_at_fault {
        return Some(String::new());
    }
    // Only a Secret's `data` holds bytes.
    let mut entries = json.entries(&[]).filter(|(key, _)| *key != "data" || json["kind"] == "Secret");
    let dot = if fields.is_empty() { "" } else { "." };
    let in_entry =
        entries.find_map(|(key, value)| Some(format!("{dot}{key}{}", find(what, value, &[fields, &[key]].concat())?)));
    let mut items = json.items(&[]).enumerate();
    in_entry.or_else(|| items.find_map(|(index, item)| Some(format!("[{index}]{}", find(what, item, fields)?))))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn names_the_first_field_that_cannot_be_decoded() {
        let limits = |memory| json!({"name": "1GB", "resources": {"limits": {"cpu": 1, "memory": memory}}});
        let pod = json!({"spec": {"containers": [limits("1Gi"), limits("1GB")]}});
        let secret = json!({"kind": "Secret", "data": {"a": "YQ==\n", "b": "b!"}});
        let map = json!({"kind": "ConfigMap", "data": {"a": "text!"}});
        for (what, body, expected) in [
            (Undecodable::Quantity, &pod, Some("spec.containers[1].resources.limits.memory")),
            (Undecodable::Base64, &secret, Some("data.b")),
            (Undecodable::Base64, &map, None),
        ] {
            assert_eq!(find(what, body, &[]).as_deref(), expected);
        }
    }
}
