use std::time::Duration;

use serde_json::{Value as Json, json};

use super::*;

fn answer(code: u16, status: &Json) -> Error {
    Error::Status(Box::new(Status::new(code.try_into().unwrap(), status.to_string().as_bytes(), None)))
}

fn says(code: u16, message: &str) -> Error {
    answer(code, &json!({"message": message}))
}

/// A 422 as the API server words it, from each cause's reason, field and message.
fn invalid(name: &str, causes: &[(&str, &str, &str)]) -> Error {
    let listed: Vec<_> = causes.iter().map(|(_, field, message)| format!("{field}: {message}")).collect();
    let message = format!("Thing {name:?} is invalid: {}", listed.join(", "));
    let causes =
        causes.iter().map(|(reason, field, message)| json!({"reason": reason, "field": field, "message": message}));
    let details = json!({"kind": "Thing", "name": name, "causes": causes.collect::<Vec<_>>()});
    answer(422, &json!({"reason": "Invalid", "message": message, "details": details}))
}

fn classes(error: &Error) -> String {
    let all = [
        ("not-found", error.is_not_found()),
        ("conflict", error.is_conflict()),
        ("immutable", error.is_immutable()),
        ("webhook-down", error.is_webhook_down()),
        ("unreachable", error.is_unreachable()),
        ("transient", error.is_transient()),
    ];
    all.iter().filter(|(_, holds)| *holds).map(|(name, _)| *name).collect::<Vec<_>>().join(" ")
}

const INVALID: &str = "FieldValueInvalid";
const FORBIDDEN: &str = "FieldValueForbidden";
const SELECTOR: (&str, &str, &str) = (INVALID, "spec.selector", r#"Invalid value: {"a":"b"}: field is immutable"#);
const LABELS: (&str, &str, &str) = (INVALID, "spec.template", "Invalid value: null: `selector` does not match");

#[test]
fn each_failure_has_its_classes() {
    for (error, expected) in [
        (Error::Connect("connection refused".into()), "unreachable transient"),
        (Error::Broken("reset".into()), "unreachable transient"),
        (Error::Timeout(Duration::from_secs(1)), "unreachable transient"),
        (Error::Credentials("401".into()), "unreachable"),
        (Error::NotServed(Kind::secret()), "not-found"),
        (Error::Forbidden { verb: "get", kind: "Secret".into(), message: "no".into() }, ""),
        (Error::Garbled("html".into()), ""),
        (Error::Unusable("no".into()), ""),
        (says(400, r#"admission webhook "w" denied the request: field is immutable"#), ""),
        (says(403, r#"admission webhook "w" denied the request: field is immutable"#), ""),
        (says(404, r#"secrets "s" not found"#), "not-found"),
        (says(409, "the object has been modified"), "conflict"),
        (says(429, "too many requests"), "transient"),
        (says(500, "etcdserver: leader changed"), "transient"),
        (says(503, "Service Unavailable"), "transient"),
        (says(500, "failed to create typed patch object (/q; v1, Kind=Q): .spec.x: field not declared"), ""),
        (says(500, r#"Internal error occurred: failed calling webhook "w": no endpoints"#), "webhook-down"),
        (says(500, "conversion webhook for example.com/v1, Kind=Q failed: no endpoints"), "webhook-down"),
        (says(429, "storage is (re)initializing: conversion webhook for example.com/v1 failed"), "webhook-down"),
        (invalid("a", &[LABELS]), ""),
        (invalid("a", &[SELECTOR]), "immutable"),
        (invalid("a", &[LABELS, SELECTOR]), ""),
        (says(422, "no causes"), ""),
        (says(500, "etcdserver: request is too large"), ""),
        (says(500, "failed to convert new object: unable to convert unstructured object to /v1, Kind=Secret"), ""),
        (says(500, "failed to convert new object: conversion webhook for example.com/v1 failed"), "webhook-down"),
        (says(500, "Internal error occurred: add operation does not apply"), "transient"),
        (says(500, "Internal error occurred: add operation does not apply").into_lasting(), ""),
        (says(501, "Not Implemented"), ""),
        (says(404, r#"admission webhook "w" denied the request: no such team"#), ""),
        (says(409, r#"admission webhook "w" denied the request: taken"#), ""),
        (says(503, r#"admission webhook "w" denied the request: no"#), ""),
        (says(500, "policy 'p' with binding 'b' denied request: no such key"), ""),
        (says(500, r#"admission webhook "w" denied the request: no"#), ""),
        (invalid("a", &[(FORBIDDEN, "parameters", "Forbidden: updates to parameters are forbidden.")]), "immutable"),
        (invalid("a", &[(INVALID, "roleRef", r#"Invalid value: {"Name":"b"}: cannot change roleRef"#)]), "immutable"),
        (invalid("a", &[(FORBIDDEN, "value", "Forbidden: may not be changed in an update.")]), "immutable"),
        (invalid("a", &[(INVALID, "spec.clusterIPs[0]", "Invalid value: []: may not change once set")]), "immutable"),
    ] {
        assert_eq!(classes(&error), expected, "{error}");
    }
}

#[test]
fn a_secret_that_the_server_quotes_is_blanked_out() {
    let error = invalid("a", &[(INVALID, "data", r#"Invalid value: "hunter22": too short"#)]);
    let error = error.without(&["hunter22", "short"]);
    assert_eq!(error.to_string(), r#"Thing "a" is invalid: data: Invalid value: "(hidden)": too short (HTTP 422)"#);
    assert!(!format!("{error:?}").contains("hunter22"));
}

#[test]
fn a_secret_that_holds_another_is_blanked_out_whole() {
    let error = says(400, "cannot use me:hunter22@db.internal").without(&["db.internal", "me:hunter22@db.internal"]);
    assert_eq!(error.to_string(), "cannot use (hidden) (HTTP 400)");
}

#[test]
fn only_a_server_error_in_unknown_words_can_turn_out_to_last() {
    assert!(says(500, "Internal error occurred: add operation does not apply").is_unexplained());
    for error in [says(500, "etcdserver: no leader"), says(500, "rpc error: EOF"), says(500, ""), says(503, "busy")] {
        assert!(error.is_outage() && !error.is_unexplained(), "{error}");
    }
}

#[test]
fn a_value_of_the_wrong_type_is_never_quoted() {
    let faults =
        "\n  .a: expected list, got &{one\ntwo}\n  .b: expected string, got &value.valueUnstructured{Value:12}";
    assert_eq!(
        says(500, &format!("failed to create typed patch object: errors:{faults}")).to_string(),
        "failed to create typed patch object: errors:\n  .a: expected list\n  .b: expected string (HTTP 500)"
    );
}

#[test]
fn words_of_the_users_own_do_not_class_a_failure() {
    for error in [
        invalid("immutable-config", &[LABELS]),
        invalid("a", &[(INVALID, "data[immutable]", "Invalid value: null: too long")]),
        invalid("a", &[(INVALID, "metadata.name", r#"Invalid value: "\"immutable\\": must be lower case"#)]),
        invalid("a", &[(INVALID, "metadata.labels", r#"Invalid value: "failed calling webhook": has spaces"#)]),
        invalid("a", &[("", "", "ValidatingAdmissionPolicy 'p' denied request: the label is immutable")]),
    ] {
        assert_eq!(classes(&error), "", "{error}");
    }
}

#[test]
fn the_details_of_a_refusal_are_kept() {
    let error = invalid("a", &[LABELS, SELECTOR]);
    let causes: Vec<_> = error.causes().iter().map(|cause| (cause.field.as_str(), cause.is_immutable)).collect();
    assert_eq!(causes, [("spec.template", false), ("spec.selector", true)]);

    let missing = |kind| answer(404, &json!({"message": "not found", "details": {"kind": kind, "name": "a"}}));
    assert!(missing("namespaces").is_namespace_missing() && !missing("secrets").is_namespace_missing());
}

#[test]
fn a_proxys_page_is_not_quoted() {
    let status = Status::new(http::StatusCode::BAD_GATEWAY, b"<p>Authorization: Bearer hunter22", None);
    assert_eq!(status.to_string(), "Bad Gateway (HTTP 502)");
}

#[test]
fn a_plugins_own_words_are_shown_only_on_request() {
    let error = Error::Plugin(PluginFailure { summary: "it failed".into(), stderr: vec!["log in".into()] });
    assert_eq!((format!("{error}"), format!("{error:#}")), ("it failed".into(), "it failed\n  plugin: log in".into()));
    assert_eq!(classes(&error), "unreachable");
}

#[test]
fn a_refusal_is_told_from_an_outage_and_by_who_refused() {
    let kinds = |error: Error| [error.is_outage(), error.is_forbidden(), error.is_denied(), error.is_malformed()];
    let policy = "things \"a\" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: no";
    assert_eq!(kinds(says(503, "Service Unavailable")), [true, false, false, false]);
    assert_eq!(kinds(says(403, "Forbidden")), [false, true, false, false]);
    assert_eq!(kinds(says(403, r#"admission webhook "w" denied the request: user "u""#)), [false, false, true, false]);
    assert_eq!(kinds(says(422, policy)), [false, false, true, false]);
    assert_eq!(kinds(invalid("a", &[LABELS])), [false, false, false, true]);
    assert_eq!(kinds(says(500, "failed to create typed patch object")), [false, false, false, true]);
}
