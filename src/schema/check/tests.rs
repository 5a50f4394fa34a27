use serde_json::json;

use super::*;
use crate::syntax::duration;

fn schema() -> Schema {
    let cluster = Shape::Object(vec![
        Attribute::required("host", Shape::String, ""),
        Attribute::optional("role", Shape::OneOf(&["manager", "worker"]), ""),
        Attribute::optional("token", Shape::String, "").sensitive(),
        Attribute::optional("paused", Shape::Bool, ""),
        Attribute::optional("replicas", Shape::Integer(1, 1000), ""),
        Attribute::optional("args", Shape::list(Shape::String), ""),
        Attribute::optional("timeout", Shape::Formatted(duration::check_positive), ""),
    ]);
    let attributes = vec![
        Attribute::optional("clusters", Shape::map(cluster.clone()), ""),
        Attribute::optional("secret", cluster, "").sensitive(),
        Attribute::optional("workers", Shape::set(Shape::String), ""),
        Attribute::computed("hash", Shape::String, ""),
    ];
    Schema { name: "test", description: "", attributes }
}

fn check(json: Json) -> Result<Input, Vec<String>> {
    schema().check(&Value::fake(&json)).map_err(|problems| {
        for found in problems.iter() {
            assert!(found.path.as_ref().is_none_or(|path| found.detail.contains(&path.to_string())));
        }
        problems.into_iter().map(|found| found.detail).collect()
    })
}

#[test]
fn converts_as_terraform_does() {
    let input = check(json!({
        "clusters": {
            "a": {"host": 8, "paused": "true", "replicas": "8", "args": [true, 0.5], "role": null},
            "b": {"host": "h", "paused": "0", "replicas": "1e3"},
            "c": {"host": "h", "replicas": "2.0"},
            "gone": null,
        },
        "workers": ["b", "a", "b"],
        "hash": "?",
    }));
    let json = json!({
        "clusters": {
            "a": {"host": "8", "paused": true, "replicas": 8, "args": ["true", "0.5"]},
            "b": {"host": "h", "paused": false, "replicas": 1000},
            "c": {"host": "h", "replicas": 2},
        },
        "workers": ["a", "b"],
    });
    assert_eq!(input, Ok(Input { json, unknown: vec![] }));
}

#[test]
fn unknown_places_are_absent_and_listed() {
    let input = check(json!({"clusters": {"a": {"host": "?", "args": ["x", "?"]}, "b": "?"}, "workers": ["?"]}));
    let input = input.unwrap();
    assert_eq!(input.json, json!({"clusters": {"a": {}}}));
    assert_eq!(
        input.unknown.iter().map(Path::to_string).collect::<Vec<_>>(),
        [r#"clusters["a"].host"#, r#"clusters["a"].args"#, r#"clusters["b"]"#, "workers"],
    );
}

#[test]
fn reports_every_problem_in_one_run() {
    let problems = check(json!({"clusters": {
        "a": {"hots": "h", "pased": null, "rol": "?"},
        "b": {"role": "Manager", "paused": 1, "replicas": 1.5, "args": ["?", null, {}]},
        "c": "text",
        "d": {"host": ["h"], "replicas": 0, "timeout": "0s"},
    }}));
    assert_eq!(
        problems.unwrap_err(),
        [
            r#"`clusters["a"].hots` is not an attribute. Did you mean "host"?"#,
            r#"`clusters["a"].pased` is not an attribute. Did you mean "paused"?"#,
            r#"`clusters["a"].rol` is not an attribute. Did you mean "role"?"#,
            r#"`clusters["b"].host` is required. Set it to a string."#,
            r#"`clusters["b"].role` must be one of "manager", "worker", not "Manager". Did you mean "manager"?"#,
            r#"`clusters["b"].paused` must be true or false, not a number."#,
            r#"`clusters["b"].replicas` must be a whole number from 1 to 1000, not "1.5"."#,
            r#"`clusters["b"].args[1]`: an element must not be null. Leave it out."#,
            r#"`clusters["b"].args[2]` must be a string, not an object."#,
            r#"`clusters["c"]` must be an object, as in `{ ... }`, not a string."#,
            r#"`clusters["d"].host` must be a string, not a list."#,
            r#"`clusters["d"].replicas` must be a whole number from 1 to 1000, not "0"."#,
            r#"`clusters["d"].timeout` is not valid: "0s" is not above zero. Write a duration such as "30s"."#,
        ],
    );
}

#[test]
fn never_quotes_a_sensitive_value() {
    let secret = "hunter2";
    let problems = check(json!({"secret": {
        "host": [secret], "role": secret, "paused": secret, "replicas": secret, "args": secret, "timeout": secret,
    }}));
    let problems = problems.unwrap_err();
    assert_eq!(problems.len(), 6);
    assert!(!problems.concat().contains(secret), "{problems:?}");
}

#[test]
fn points_at_the_source_unless_that_may_show_a_credential() {
    let path = |other: Json| {
        let problems = schema().check(&Value::fake(&json!({"clusters": {"a": {}, "b": other}}))).unwrap_err();
        problems.into_iter().next().unwrap().path.map(|path| path.to_string())
    };
    assert_eq!(path(json!({"host": "h"})).unwrap(), r#"clusters["a"].host"#);
    assert!(path(json!({"host": "h", "token": "?"})).is_some());
    assert_eq!(path(json!({"host": "h", "token": "hunter2"})), None);
    assert_eq!(path(json!({"host": "h", "tokn": "hunter2"})), None);
}
