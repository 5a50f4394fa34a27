use serde_json::json;

use super::*;

const SECRET: &str = "hunter2x";

fn of_pod(mut pod: Json) -> (Json, Places) {
    let places = withhold(&mut pod, &harmless::in_pod);
    (pod, places)
}

fn container(fields: Json) -> Json {
    json!({"containers": [fields]})
}

fn variable(name: &str, value: &str) -> Json {
    container(json!({"env": [{"name": name, "value": value}]}))
}

#[test]
fn what_no_list_allows_is_named_withheld_and_restored() {
    let arguments = |words: &[&str]| container(json!({"args": words}));
    let probe = |get: Json| container(json!({"livenessProbe": {"httpGet": get}}));
    let cases = [
        (variable("BASIC_AUTH", SECRET), "`BASIC_AUTH` in `env`"),
        (variable("NOTIFY", "https://hooks.example.com/hunter2x"), "`NOTIFY` in `env`"),
        (variable("HTTPS_PROXY", "http://me:hunter2x@proxy:3128"), "`HTTPS_PROXY` in `env`"),
        (variable("HTTPS_PROXY", "http://proxy/hunter2x"), "`HTTPS_PROXY` in `env`"),
        (variable("TZ", "me:hunter2x@host"), "`TZ` in `env`"),
        (arguments(&["--dsn=hunter2x"]), "`--dsn` in `args`"),
        (arguments(&["--dsn", SECRET]), "`--dsn` in `args`"),
        (arguments(&["--config=https://host/hunter2x"]), "`--config` in `args`"),
        (arguments(&["-phunter2x"]), "an argument in `args`"),
        (arguments(&["--hunter2x"]), "an argument in `args`"),
        (arguments(&["-c", "curl -d a=hunter2x"]), "`-c` in `args`"),
        (container(json!({"lifecycle": {"preStop": {"exec": {"command": [SECRET]}}}})), "an argument in `command`"),
        (probe(json!({"path": "/healthz?t=hunter2x"})), "`path` in `httpGet`"),
        (probe(json!({"httpHeaders": [{"name": "X-Id", "value": SECRET}]})), "`X-Id` in `httpHeaders`"),
        (json!({"volumes": [{"csi": {"volumeAttributes": {"name": SECRET}}}]}), "`name` in `volumeAttributes`"),
        (json!({"metadata": {"annotations": {"a.b/note": SECRET}}}), "`a.b/note` in `annotations`"),
        (json!({"metadata": {"labels": {"id": SECRET}}}), "`id` in `labels`"),
        (json!({"metadata": {"labels": {"team": SECRET}}}), "`team` in `labels`"),
        (json!({"newerField": SECRET}), "`newerField`"),
    ];
    for (live, place) in cases {
        let (mut written, places) = of_pod(live.clone());
        assert!(!written.to_string().contains(SECRET) && is_in(&written), "{written}");
        assert_eq!(Vec::from_iter(&places), [place]);
        assert_eq!(restore(&mut written.clone(), &Json::Null), places);
        assert_eq!((restore(&mut written, &live), written), (Places::new(), live));
    }
}

#[test]
fn what_is_known_to_be_harmless_stays() {
    let cases = [
        variable("GOMAXPROCS", "2"),
        variable("ANY_SWITCH", "true"),
        variable("https_proxy", "http://proxy.corp:3128/"),
        container(json!({"env": [{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "a", "key": "b"}}}]})),
        container(json!({"args": ["--config=/a.yaml", "-v", "2", "--leader-elect", "-alsologtostderr"]})),
        container(json!({"image": "kueue:v1@sha256:ab", "resources": {"limits": {"cpu": "2"}}})),
        json!({"volumes": [{"name": "tls", "secret": {"secretName": "tls"}}], "nodeSelector": {"pool": "a1b2c3d4"}}),
        json!({"annotations": {"iam.gke.io/gcp-service-account": "kueue@project.iam.gserviceaccount.com"}}),
        json!({"labels": {"team": "ml-research", "chip": "h100-80gb"}}),
    ];
    for live in cases {
        assert_eq!(of_pod(live.clone()), (live, Places::new()));
    }
}

#[test]
fn a_value_is_found_again_where_its_neighbours_have_changed() {
    let pod = |args: &[&str], env: &[[&str; 2]]| {
        let env: Vec<_> = env.iter().map(|[name, value]| json!({"name": name, "value": value})).collect();
        container(json!({"args": args, "env": env}))
    };
    let live = pod(&["--feature-gates", "A=true", "--to=a", "--to=b", "c"], &[["A", "1"], ["B", "2"]]);
    let mut ours = pod(&["--to=new", &format!("--to={WITHHELD}"), WITHHELD, "--v=2"], &[["B", WITHHELD]]);
    assert_eq!(restore(&mut ours, &live), Places::new());
    assert_eq!(ours, pod(&["--to=new", "--to=b", "c", "--v=2"], &[["B", "2"]]));
}
