use serde_json::json;

use super::*;

fn deployment(pod: Json) -> Json {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}, "spec": {"template": {"spec": pod}}})
}

fn patched(pod: Json, patch: Json) -> Result<Json, String> {
    let mut target = deployment(pod);
    let before = target.clone();
    let outcome = apply(&mut target, &deployment(patch));
    assert!(outcome.is_ok() || target == before);
    outcome.map(|()| target["spec"]["template"]["spec"].take()).map_err(|cause| cause.to_string())
}

fn named(names: &str) -> Json {
    names.chars().map(|name| json!({"name": name})).collect()
}

#[test]
fn merges_lists_by_their_keys_and_replaces_the_rest() {
    let pod = json!({
        "containers": [{
            "name": "m", "args": ["a"], "tty": true, "ports": [{"containerPort": 1, "name": "p"}],
            "volumeMounts": [{"mountPath": "/a", "name": "a"}],
        }],
        "tolerations": [{"key": "a"}],
    });
    let patch = json!({
        "containers": [{
            "name": "m", "args": ["b"], "tty": null, "ports": [{"containerPort": 1, "protocol": "TCP"}],
            "volumeMounts": [{"mountPath": "/b", "name": "a"}],
        }],
        "initContainers": [{"name": "i", "tty": null}],
        "tolerations": [{"key": "b"}],
    });
    let expected = json!({
        "containers": [{
            "name": "m", "args": ["b"], "ports": [{"containerPort": 1, "name": "p", "protocol": "TCP"}],
            "volumeMounts": [{"mountPath": "/b", "name": "a"}, {"mountPath": "/a", "name": "a"}],
        }],
        "initContainers": [{"name": "i"}],
        "tolerations": [{"key": "b"}],
    });
    assert_eq!(patched(pod, patch), Ok(expected));
}

#[test]
fn orders_a_merged_list_as_kubectl_does() {
    for (patch, expected) in [("x", "xabc"), ("b", "abc"), ("bx", "abxc"), ("xb", "xabc"), ("ca", "bca"), ("", "abc")] {
        let pod = patched(json!({"volumes": named("abc")}), json!({"volumes": named(patch)}));
        assert_eq!(pod, Ok(json!({"volumes": named(expected)})), "{patch}");
    }
}

#[test]
fn obeys_directives() {
    let pod = || json!({"volumes": [{"name": "a", "emptyDir": {}}, {"name": "b"}], "nodeSelector": {"a": "1"}});
    for (patch, field, expected) in [
        (json!({"volumes": [{"name": "a", "$patch": "delete"}]}), "volumes", named("b")),
        (json!({"volumes": [{"name": "x"}, {"$patch": "replace"}]}), "volumes", named("x")),
        (json!({"volumes": [{"name": "a", "$patch": "replace"}]}), "volumes", named("ab")),
        (json!({"volumes": [{"name": "a", "$retainKeys": ["name"]}]}), "volumes", named("ab")),
        (json!({"nodeSelector": {"$patch": "replace", "b": "2"}}), "nodeSelector", json!({"b": "2"})),
        (json!({"nodeSelector": {"$patch": "delete"}}), "nodeSelector", Json::Null),
        (
            json!({"$setElementOrder/volumes": named("bax"), "volumes": [{"name": "a", "emptyDir": null}, {"name": "x"}]}),
            "volumes",
            named("bax"),
        ),
    ] {
        assert_eq!(patched(pod(), patch.clone()).unwrap()[field], expected, "{patch}");
    }
}

#[test]
fn the_kind_decides_how_a_list_is_merged() {
    let mut service =
        json!({"kind": "Service", "metadata": {"finalizers": ["a", "b"]}, "spec": {"ports": [{"port": 1}]}});
    let patch = json!({
        "metadata": {"finalizers": ["c"], "$deleteFromPrimitiveList/finalizers": ["a"]},
        "spec": {"ports": [{"port": 2}]},
    });
    apply(&mut service, &patch).unwrap();
    assert_eq!(service["metadata"]["finalizers"], json!(["c", "b"]));
    assert_eq!(service["spec"]["ports"], json!([{"port": 2}, {"port": 1}]));

    let mut account = json!({"kind": "ServiceAccount", "imagePullSecrets": named("a")});
    apply(&mut account, &json!({"imagePullSecrets": named("b")})).unwrap();
    assert_eq!(account["imagePullSecrets"], named("b"));
}

#[test]
fn says_where_a_patch_is_wrong() {
    for (patch, expected) in [
        (json!({"containers": [{"image": "i"}]}), "containers[0]` has no `name`"),
        (json!({"containers": ["m"]}), "containers[0]` has no `name`"),
        (json!({"affinity": {"$patch": "remove"}}), "affinity.$patch` must be `delete`, `replace` or `merge`"),
        (json!({"tolerations": [{"key": "a", "$patch": "delete"}]}), "tolerations[0]` cannot be deleted alone"),
        (json!({"$retainKeys": "a"}), "$retainKeys` must be a list"),
        (json!({"$retainKeys": ["a"], "b": 1}), "b` is in the patch, but its `$retainKeys` leaves it out"),
        (json!({"$setElementOrder/volumes": [], "volumes": named("a")}), "volumes[0]` is in the patch, but"),
    ] {
        let error = patched(json!({}), patch).unwrap_err();
        assert!(error.starts_with(&format!("`spec.template.spec.{expected}")), "{error}");
    }
    assert_eq!(apply(&mut json!({}), &json!([])), Err(PatchError::NotAMap));
    assert_eq!(apply(&mut json!({}), &json!({"$patch": "delete"})), Err(PatchError::DeletesObject));
}
