//! A fault of server-side apply: when it removes the last field from a map that the body sets to `{}`, it leaves null
//! there, and a custom resource's schema then refuses the object. Applying once without that map avoids it.

use serde_json::Value as Json;

use crate::cluster::Error;

/// The body without the empty maps that the API server has just refused as null. None if that is not the error.
pub fn without_refused(body: &Json, error: &Error) -> Option<Json> {
    let mistyped = error.causes().iter().filter(|cause| cause.is_not_a_map());
    without(body, &mistyped.map(|cause| cause.field.as_str()).collect::<Vec<_>>())
}

fn without(body: &Json, fields: &[&str]) -> Option<Json> {
    let mut rest = (!fields.is_empty()).then(|| body.clone())?;
    remove(&mut rest, "", fields);
    (rest != *body).then_some(rest)
}

/// Returns whether the value itself must go. A map that is left empty goes too, or it would turn into null in its turn.
fn remove(json: &mut Json, path: &str, fields: &[&str]) -> bool {
    match json {
        Json::Object(entries) if entries.is_empty() => fields.contains(&path),
        Json::Object(entries) => {
            let dot = if path.is_empty() { "" } else { "." };
            entries.retain(|key, value| !remove(value, &format!("{path}{dot}{key}"), fields));
            entries.is_empty()
        }
        Json::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                remove(item, &format!("{path}[{index}]"), fields);
            }
            false
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn leaves_out_only_the_refused_maps_and_the_parents_that_they_empty() {
        let body = json!({"kind": "A", "spec": {"selector": {}, "a": {"b": {}}, "list": [{"name": "n", "c": {}}]}});
        let expected = json!({"kind": "A", "spec": {"selector": {}, "list": [{"name": "n"}]}});
        assert_eq!(without(&body, &["spec.a.b", "spec.list[0].c"]), Some(expected));
        assert_eq!(without(&body, &["spec.list", "kind"]), None);
    }
}
