use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::review::{pods_ready_turns_on, unknown_releases};
use super::spec::Spec;
use crate::cluster::Object;
use crate::diagnostic::{Diagnostics, Path};
use crate::fleet::{Fleet, Member, Role};
use crate::kueue::worker_role;
use crate::marks::{CONFIG_HASH, VERSION_OVERRIDE};
use crate::release::{KUEUE, Operator, Release, Version};
use crate::resources::Rendering;
use crate::schema::Input;
use crate::syntax::yaml::{self, Limits};

const MANIFEST: &str = "
apiVersion: v1
kind: ConfigMap
metadata: {name: kueue-manager-config, namespace: kueue-system}
data:
  controller_manager_config.yaml: |
    apiVersion: config.kueue.x-k8s.io/v1beta2
    kind: Configuration
    clientConnection: {qps: 1, burst: 2}
    integrations: {frameworks: [batch/job, pod, deployment]}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: kueue-controller-manager, namespace: kueue-system}
---
apiVersion: v1
kind: Service
metadata: {name: kueue-webhook-service, namespace: kueue-system}
spec: {ports: [{port: 443, targetPort: 9443}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: kueue-controller-manager, namespace: kueue-system}
spec:
  template:
    spec:
      containers:
        - name: manager
          image: example.com/kueue:v0.19.2
          args: [--config=/x]
          resources: {limits: {cpu: '2', memory: 512Mi}}
          volumeMounts: [{name: config, mountPath: /x, subPath: controller_manager_config.yaml}]
      volumes: [{name: config, configMap: {name: kueue-manager-config}}]
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta2.visibility.kueue.x-k8s.io}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: hooks}
webhooks:
  - {name: pod, failurePolicy: Fail, rules: [{apiGroups: [''], resources: [pods]}]}
  - {name: statefulset, failurePolicy: Fail, rules: [{apiGroups: [apps], resources: [statefulsets]}]}
  - {name: job, failurePolicy: Fail, rules: [{apiGroups: [batch], resources: [jobs]}]}
  - {name: workload, failurePolicy: Fail, rules: [{apiGroups: [kueue.x-k8s.io], resources: [workloads]}]}
";

fn release() -> Release {
    let documents = yaml::parse_all(MANIFEST, Limits::USER).unwrap();
    let objects = documents.into_iter().map(|document| Arc::new(Object::new(document.value).unwrap())).collect();
    Release { operator: KUEUE.clone(), version: Version::new(0, 19, 2), sha256: "00".into(), objects }
}

/// Renders with [`release`] standing for every version.
fn render(spec: &Spec, release: &Release, fleet: &Fleet) -> Result<Rendering, Diagnostics> {
    let at = |version: Version| {
        let retag = |object: &Arc<Object>| match object.id().kind.as_str() {
            "Deployment" => {
                let text = object.to_json().to_string().replace("0.19.2", &version.to_string());
                Arc::new(Object::new(serde_json::from_str(&text).unwrap()).unwrap())
            }
            _ => Arc::clone(object),
        };
        let objects = release.objects.iter().map(retag).collect();
        (
            version,
            Arc::new(Release { operator: release.operator.clone(), version, sha256: version.to_string(), objects }),
        )
    };
    super::render::render(spec, &spec.releases(fleet).into_iter().map(at).collect(), fleet)
}

fn fleet() -> Fleet {
    let member = |name: &str, role| Member { name: name.into(), role, ..Member::default() };
    Fleet::new("f", vec![member("m", Role::Manager), member("a", Role::Worker), member("b", Role::Worker)])
}

fn input(mut json: Json, unknown: &[Path]) -> Input {
    json.as_object_mut().unwrap().entry("version").or_insert("0.19.2".into());
    Input { json, unknown: unknown.to_vec() }
}

fn rendering(json: Json, unknown: &[Path]) -> Rendering {
    render(&Spec::read(&KUEUE, &input(json, unknown)), &release(), &fleet()).unwrap()
}

fn rendered(json: Json) -> Rendering {
    let rendering = rendering(json, &[]);
    assert!(rendering.diagnostics.is_empty(), "{}", rendering.diagnostics);
    rendering
}

fn refusal(json: Json) -> String {
    let found = rendering(json, &[]).diagnostics;
    assert_eq!(found.iter().map(|found| found.is_error()).collect::<Vec<_>>(), [true], "{found}");
    found.to_string()
}

fn validate(json: Json, unknown: &[Path]) -> String {
    Spec::read(&KUEUE, &input(json, unknown)).validate().to_string()
}

fn object(rendering: &Rendering, cluster: &str, kind: &str) -> Json {
    let found = rendering.clusters[cluster].objects.iter().find(|object| object.id().kind == kind);
    found.map(|object| object.to_json()).unwrap_or_default()
}

fn hashes(rendering: &Rendering, cluster: &str) -> Vec<String> {
    rendering.clusters[cluster].objects.iter().map(|object| object.hash().to_owned()).collect()
}

fn effective(rendering: &Rendering, key: &str) -> Json {
    yaml::parse_one(rendering.computed["effective_config"][key].as_str().unwrap(), Limits::USER).unwrap().value
}

fn controller_patch(container: &str) -> String {
    format!(
        "kind: Deployment\nmetadata: {{name: kueue-controller-manager}}\nspec: {{template: {{spec: {{containers: [{container}]}}}}}}\n"
    )
}

#[test]
fn later_layers_win_maps_merge_lists_replace_and_null_deletes() {
    let rendering = rendered(json!({
        "jobset": "0.12.0",
        "config": "clientConnection: {qps: 5}",
        "role_overrides": {"worker": {"config": "clientConnection: {qps: 6}"}},
        "cluster_overrides": {
            "a": {"config": "{clientConnection: {burst: null}, integrations: {frameworks: [batch/job]}}"},
            "b": {"replicas": 2},
        },
    }));
    let keys: Vec<_> = rendering.computed["effective_config"].as_object().unwrap().keys().collect();
    assert_eq!(keys, ["manager", "worker", "worker/a"]);
    let [manager, worker, own] = ["manager", "worker", "worker/a"].map(|key| effective(&rendering, key));
    assert_eq!(manager["clientConnection"], json!({"qps": 5, "burst": 2}));
    assert_eq!(worker["clientConnection"], json!({"qps": 6, "burst": 2}));
    assert_eq!(own["clientConnection"], json!({"qps": 6}));
    assert_eq!(manager["integrations"]["frameworks"], json!(["batch/job", "jobset.x-k8s.io/jobset"]));
    assert_eq!(
        worker["integrations"]["frameworks"],
        json!(["batch/job", "deployment", "jobset.x-k8s.io/jobset", "pod"])
    );
    assert_eq!(own["integrations"], manager["integrations"]);
}

#[test]
fn equal_clusters_share_one_rendering_and_untouched_objects_are_the_releases() {
    let (release, input) =
        (release(), input(json!({"cluster_overrides": {"a": {"replicas": 2}, "b": {"replicas": 2}}}), &[]));
    let rendering = render(&Spec::read(&KUEUE, &input), &release, &fleet()).unwrap();
    assert!(Arc::ptr_eq(&rendering.clusters["a"], &rendering.clusters["b"]));
    let is_shared = |object: &&Arc<Object>| release.objects.iter().any(|own| Arc::ptr_eq(own, object));
    let shared: Vec<_> =
        rendering.clusters["a"].objects.iter().filter(is_shared).map(|object| &object.id().kind).collect();
    assert_eq!(shared, ["ServiceAccount", "Service", "APIService"]);
}

#[test]
fn settings_reach_the_pod_and_merge_by_key() {
    let rendering = rendered(json!({
        "image_repository": "mirror.example:5000/k",
        "image_pull_secrets": ["pull"],
        "node_selector": {"pool": "system"},
        "resources": {"limits": {"memory": "1024Mi"}},
        "tolerations": [{"operator": "Exists", "effect": "NoExecute", "toleration_seconds": 5}],
        "service_account_annotations": {"iam": "x"},
        "cluster_overrides": {"a": {"replicas": 3, "resources": {"requests": {"cpu": "0.5"}}}},
    }));
    let spec = &object(&rendering, "a", "Deployment")["spec"];
    let resources = json!({"limits": {"cpu": "2", "memory": "1Gi"}, "requests": {"cpu": "500m"}});
    let pod = json!({
        "containers": [{
            "name": "manager", "image": "mirror.example:5000/k:v0.19.2", "resources": resources, "args": ["--config=/x"],
            "volumeMounts": [{"name": "config", "mountPath": "/x", "subPath": "controller_manager_config.yaml"}],
        }],
        "volumes": [{"name": "config", "configMap": {"name": "kueue-manager-config"}}],
        "imagePullSecrets": [{"name": "pull"}],
        "nodeSelector": {"pool": "system"},
        "tolerations": [{"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5}],
    });
    assert_eq!((&spec["replicas"], &spec["template"]["spec"]), (&json!(3), &pod));
    assert_eq!(object(&rendering, "m", "ServiceAccount")["metadata"]["annotations"], json!({"iam": "x"}));
    assert!(refusal(json!({"resources": {"requests": {"memory": "1Gi"}}})).contains("above its limit of 512Mi"));
}

#[test]
fn only_a_change_of_meaning_or_of_triggers_restarts() {
    let with = |config: &str, cpu: &str, triggers: Json| {
        let patches = [controller_patch(&format!("{{name: manager, resources: {{limits: {{cpu: {cpu}}}}}}}"))];
        rendered(json!({"config": config, "patches": patches, "triggers": triggers}))
    };
    let restart = |rendering: &Rendering| {
        object(rendering, "a", "Deployment")["spec"]["template"]["metadata"]["annotations"][CONFIG_HASH].clone()
    };
    let config = "{multiKueue: {gcInterval: 90s}, integrations: {frameworks: [pod, batch/job]}}";
    let first = with(config, "1", json!({}));
    let respelt =
        with("integrations: {frameworks: [batch/job, pod]} # note\nmultiKueue: {gcInterval: 1.5m}", "1000m", json!({}));
    assert_eq!(hashes(&first, "a"), hashes(&respelt, "a"));
    assert_ne!(restart(&first), restart(&with(&config.replace("90s", "91s"), "1", json!({}))));
    assert_ne!(restart(&first), restart(&with(config, "1", json!({"a": "1"}))));
}

#[test]
fn a_patch_that_overrides_what_the_config_drives_is_warned_of() {
    let selector = "managedJobsNamespaceSelector: {matchLabels: {a: b}}";
    let hook =
        |hook: &str| format!("{{kind: MutatingWebhookConfiguration, metadata: {{name: hooks}}, webhooks: [{hook}]}}");
    let role =
        |rule: &str| format!("{{kind: ClusterRole, metadata: {{name: {}}}, rules: [{rule}]}}", worker_role::NAME);
    let cases = [
        (selector, hook("{name: job, namespaceSelector: {matchLabels: {a: c}}}"), "`namespaceSelector` of job"),
        (selector, hook("{name: job, namespaceSelector: {matchLabels: {a: b}}}"), "`namespaceSelector` of job"),
        (selector, hook("{name: workload, namespaceSelector: {matchLabels: {a: c}}}"), ""),
        (selector, hook("{name: job, timeoutSeconds: 5}"), ""),
        ("{}", hook("{name: job, namespaceSelector: {matchLabels: {a: c}}}"), ""),
        ("{}", hook("{name: pod, failurePolicy: Ignore}"), "`failurePolicy` of pod"),
        ("{}", hook("{name: statefulset, failurePolicy: Ignore}"), ""),
        ("{}", role("{apiGroups: [kueue.x-k8s.io], resources: ['*'], verbs: ['*']}"), "rights on jobs, jobs/status."),
        ("{}", role("{apiGroups: ['*'], resources: ['*'], verbs: ['*']}"), ""),
    ];
    for (config, patch, words) in cases {
        let worker = json!({"config": config, "patches": [patch]});
        let found = rendering(json!({"role_overrides": {"worker": worker}}), &[]).diagnostics;
        assert!(!found.has_errors() && found.is_empty() == words.is_empty(), "{patch}: {found}");
        assert!(found.to_string().contains(words), "{patch}: {found}");
    }
}

#[test]
fn the_install_follows_the_config() {
    let selector = json!({"matchLabels": {"queued": "yes"}});
    let config = json!({"managedJobsNamespaceSelector": selector, "featureGates": {"VisibilityOnDemand": false, "MultiKueueClusterProfile": true}});
    let rendering = rendered(json!({"role_overrides": {"manager": {"config": config.to_string()}}}));
    let column = |cluster, key: &str| -> Json {
        object(&rendering, cluster, "MutatingWebhookConfiguration")["webhooks"]
            .as_array()
            .unwrap()
            .iter()
            .map(|hook| hook[key].clone())
            .collect()
    };
    assert_eq!(column("m", "failurePolicy"), json!(["Ignore", "Ignore", "Fail", "Fail"]));
    assert_eq!(column("a", "failurePolicy"), json!(["Fail", "Ignore", "Fail", "Fail"]));
    assert_eq!(column("m", "namespaceSelector"), json!([selector, selector, selector, null]));
    assert!(object(&rendering, "m", "APIService").is_null() && !object(&rendering, "a", "APIService").is_null());
    assert_eq!(rendering.clusters["m"].required_crds, ["clusterprofiles.multicluster.x-k8s.io"]);
    assert!(rendering.clusters["a"].required_crds.is_empty());
}

#[test]
fn workers_get_the_role_that_the_managers_frameworks_need() {
    let config = "{integrations: {frameworks: [pod, deployment]}, multiKueue: {externalFrameworks: [{name: Run.v1.example.com}]}}";
    let rendering = rendered(json!({"jobset": "0.12.0", "role_overrides": {"manager": {"config": config}}}));
    let role = object(&rendering, "a", "ClusterRole");
    let resources: Vec<_> = role["rules"].as_array().unwrap().iter().map(|rule| &rule["resources"][0]).collect();
    assert_eq!(role["metadata"]["name"], worker_role::NAME);
    assert_eq!(
        resources,
        ["pods", "runs", "runs/status", "jobsets", "jobsets/status", "workloads", "workloads/status"]
    );
    assert!(object(&rendering, "m", "ClusterRole").is_null());
}

#[test]
fn refuses_a_patch_that_misses_or_breaks_the_controller() {
    let config_map = "kind: ConfigMap\nmetadata: {name: kueue-manager-config}\n";
    for (patch, expected) in [
        (
            "---\n---\nkind: Deployment\nmetadata: {name: kueue-controller-manger}".to_owned(),
            "line 3, for Deployment kueue-controller-manger: The install has no such object. Did you mean",
        ),
        (format!("{config_map}$patch: delete"), "cannot run without it"),
        (format!("{config_map}data: {{controller_manager_config.yaml: x}}"), "rewrites the Configuration"),
        ("kind: ConfigMap\nmetadata: {name: kueue-manager-config, namespace: other}".to_owned(), "It would move"),
        (controller_patch("{name: manager, $patch: delete}"), "removes the container"),
        (controller_patch("{name: manager, args: [--zap-log-level=3]}"), "takes away `--config=/x`"),
        (controller_patch("{name: manager, args: [--config=/y]}"), "would not come from the ConfigMap"),
        (controller_patch("{name: manager, volumeMounts: [{mountPath: /x, $patch: delete}]}"), "would not come from"),
        (controller_patch("{name: manager, resources: {limits: {memroy: 1Gi}}}"), "Did you mean \"memory\"?"),
        (controller_patch("{name: manger, args: []}"), "without an `image`"),
        (controller_patch("{name: manager, resources: {limits: {memory: 1GB}}}"), "not a quantity"),
    ] {
        let message = refusal(json!({"patches": [patch]}));
        assert!(message.contains(expected), "{message}");
    }
    assert!(validate(json!({"patches": ["- op: add"]}), &[]).contains("`patches[0]`, line 1: This is a list"));
}

#[test]
fn says_what_the_api_server_would_refuse_and_what_is_surprising() {
    let every_taint = json!({"tolerations": [{"key": "", "operator": "Exists", "value": "", "effect": ""}]});
    assert!(rendering(every_taint, &[]).diagnostics.is_empty());
    assert!(refusal(json!({"tolerations": [{"value": "x"}]})).contains("With no key"));
    let older = rendering(json!({"patches": [controller_patch("{name: manager, image: 'kueue:v0.14.8'}")]}), &[]);
    assert!(!older.diagnostics.has_errors() && older.diagnostics.to_string().contains("kueue:v0.14.8"));
    let theirs = validate(json!({"config": "{apiVersion: config.jobset.x-k8s.io/v1alpha1, a: 1}"}), &[]);
    assert!(theirs.contains("is JobSet's Configuration") && !theirs.contains("`a`"), "{theirs}");
}

#[test]
fn a_plan_hides_a_plugins_secret_variables() {
    let env = json!([{"name": "CLIENT_SECRET", "value": "hunter22"}, {"name": "REGION", "value": "east"}]);
    let providers = json!([{"name": "p", "execConfig": {"command": "c", "env": env}}]);
    let config = json!({"multiKueue": {"clusterProfile": {"accessProviders": providers}}}).to_string();
    let rendering = rendering(json!({"config": config}), &[]);
    let shown = effective(&rendering, "worker").to_string();
    assert!(shown.contains("east") && !shown.contains("hunter22"), "{shown}");
    assert!(object(&rendering, "a", "ConfigMap").to_string().contains("hunter22"));
}

#[test]
fn a_port_is_an_error_until_a_patch_follows_it() {
    let config = "webhook:\n  port: 9444";
    assert!(validate(json!({"config": config}), &[]).contains("`config`, line 2, `webhook.port`: The install has"));
    let patch =
        "kind: Service\nmetadata: {name: kueue-webhook-service}\nspec: {ports: [{port: 443, targetPort: 9444}]}";
    assert!(refusal(json!({"patches": [patch]})).contains("on port 9444"));
    assert_eq!(validate(json!({"config": config, "patches": [patch]}), &[]), "");
    rendered(json!({"config": config, "patches": [patch]}));
}

#[test]
fn gates_come_from_the_file_or_from_a_flag_and_not_both() {
    let patches =
        [controller_patch("{name: manager, args: [--config, /x, '--feature-gates=VisibilityOnDemand=false']}")];
    assert!(object(&rendered(json!({"patches": patches})), "a", "APIService").is_null());
    let message = refusal(json!({"patches": patches, "config": "\nfeatureGates: {MultiKueue: true}"}));
    assert!(
        message.contains("`patches[0]`, flag --feature-gates") && message.contains("`config`, line 2 sets"),
        "{message}"
    );
    assert!(
        refusal(json!({"patches": patches, "wait_for_pods_ready": {"enabled": false}}))
            .contains("`wait_for_pods_ready` sets")
    );
}

#[test]
fn a_framework_on_the_manager_alone_names_the_workers_that_lack_it() {
    let config = json!({"config": "integrations: {frameworks: [ray.io/rayjob]}"});
    assert!(refusal(json!({"role_overrides": {"manager": config}})).contains("do not: a, b."));
    assert!(
        refusal(json!({"role_overrides": {"manager": config}, "cluster_overrides": {"a": config}}))
            .contains("do not: b.")
    );
}

#[test]
fn warn_lets_a_bad_config_through_and_says_so_once() {
    let json = json!({"config": "newKey: 1\nmultiKueue: {gcInterval: 7d}", "config_checks": "warn"});
    let input = input(json.clone(), &[]);
    let found = Spec::read(&KUEUE, &input).validate();
    assert_eq!((found.iter().count(), found.has_errors()), (2, false));
    let rendering = rendered(json);
    assert_eq!(effective(&rendering, "worker")["newKey"], 1);
    assert_eq!(effective(&rendering, "worker")["multiKueue"]["gcInterval"], "7d");
}

#[test]
fn what_is_known_is_checked_and_shown_while_the_rest_is_not() {
    let own = Path::root("cluster_overrides").key("a");
    let is_shown = |unknown: Path| rendering(json!({}), &[unknown]).computed.contains_key("effective_config");
    for unknown in [Path::root("triggers"), Path::root("patches"), Path::root("manifest_sha256")] {
        assert!(is_shown(unknown));
    }
    for unknown in [Path::root("config"), Path::root("jobset"), Path::root("role_overrides"), own.clone()] {
        assert!(!is_shown(unknown));
    }
    let partly = rendering(json!({"cluster_overrides": {"a": {}}}), &[own.attribute("replicas")]);
    assert!(partly.computed.contains_key("effective_config"));

    // The unknown layer may be the one that completes the block.
    let found = validate(json!({"config": "{fairSharing: {}, webhok: {}}"}), &[Path::root("role_overrides")]);
    assert!(found.contains("webhok") && !found.contains("fairSharing"), "{found}");
}

#[test]
fn a_clusters_override_is_judged_offline_only_where_its_role_cannot_matter() {
    let own = json!({"a": {"config": "multiKueue: {incrementalDispatcherConfig: {stepSize: 2}}"}});
    let manager = json!({"config": "multiKueue: {dispatcherName: kueue.x-k8s.io/multikueue-dispatcher-incremental}"});
    assert!(validate(json!({"cluster_overrides": own}), &[]).contains(r#"`cluster_overrides["a"].config`, line 1"#));
    let json = json!({"cluster_overrides": own, "role_overrides": {"manager": manager}});
    assert_eq!(validate(json.clone(), &[]), "");
    assert!(refusal(json).contains("incrementalDispatcherConfig"));
}

#[test]
fn names_that_are_no_clusters_are_errors() {
    let input = input(json!({"cluster_overrides": {"c": {}}, "rollout": {"canary": ["a", "d"]}}), &[]);
    let found = Spec::read(&KUEUE, &input).unknown_clusters(&fleet());
    let paths: Vec<_> = found.iter().map(|found| found.path.as_ref().unwrap().to_string()).collect();
    assert_eq!(paths, [r#"cluster_overrides["c"]"#, "rollout.canary[1]"]);
}

#[test]
fn an_upgrade_warns_only_where_it_turns_waiting_on_unasked() {
    let warning = |from: &str, next: Json| {
        let (prior, next) = (input(json!({"version": from}), &[]), input(next, &[]));
        pods_ready_turns_on(&Spec::read(&KUEUE, &prior), &Spec::read(&KUEUE, &next), &fleet())
    };
    let settled = json!({"wait_for_pods_ready": {"enabled": false}});
    assert!(warning("0.18.6", json!({"cluster_overrides": {"a": settled}})).unwrap().detail.contains("off on: b, m."));
    assert_eq!(warning("0.18.6", settled), None);
    assert_eq!(warning("0.19.0", json!({})), None);
}

#[test]
fn an_operator_with_no_tables_is_installed_from_its_value_alone() {
    let render_as = |operator: Operator, json| {
        let input = input(json, &[]);
        let spec = Spec::read(&operator, &input);
        let release = Release { operator: operator.clone(), ..release() };
        (spec.validate().to_string(), render(&spec, &release, &fleet()).unwrap())
    };
    let other = Operator { name: "other".into(), title: "Other".into(), config_tables: None, ..KUEUE.clone() };
    let (found, rendering) = render_as(other.clone(), json!({"version": "1.0.0", "config": "anyKey: 1"}));
    assert_eq!((found, rendering.diagnostics.to_string()), Default::default());
    assert!(rendering.computed["effective_config"]["worker"].as_str().unwrap().contains("anyKey: 1"));

    let bare = Operator { config_file: None, webhook: None, ..other };
    let (found, rendering) = render_as(bare.clone(), json!({"version": "1.0.0", "replicas": 2}));
    assert_eq!((found, rendering.diagnostics.to_string()), Default::default());
    assert_eq!(rendering.clusters.len(), fleet().members().len());
    let (found, _) = render_as(bare, json!({"version": "1.0.0", "config": "anyKey: 1"}));
    assert!(found.contains("Other has no configuration file"), "{found}");
}

#[test]
fn each_cluster_gets_its_own_release_and_the_others_are_untouched() {
    let rendering = rendered(json!({
        "version": "0.18.6",
        "wait_for_pods_ready": {"enabled": false},
        "role_overrides": {"worker": {"version": "0.19.0"}},
        "cluster_overrides": {"a": {"version": "v0.19.2"}},
    }));
    for (cluster, version, mark) in
        [("m", "0.18.6", None), ("b", "0.19.0", Some("0.19.0")), ("a", "0.19.2", Some("0.19.2"))]
    {
        let deployment = object(&rendering, cluster, "Deployment");
        assert_eq!(
            deployment["spec"]["template"]["spec"]["containers"][0]["image"],
            format!("example.com/kueue:v{version}")
        );
        assert_eq!(deployment["metadata"]["annotations"][VERSION_OVERRIDE].as_str(), mark);
    }
    assert_eq!(rendering.computed["manifest_sha256"], "0.18.6");
    assert_eq!(effective(&rendering, "manager")["featureGates"], Json::Null);
    assert_eq!(effective(&rendering, "worker/a")["featureGates"], json!({"DisableWaitForPodsReady": true}));

    let plain = rendered(json!({"version": "0.19.0"}));
    let staged = rendered(
        json!({"version": "0.19.0", "cluster_overrides": {"a": {"version": "0.19.2"}, "b": {"version": "0.19.0"}}}),
    );
    assert_eq!([hashes(&plain, "m"), hashes(&plain, "b")], [hashes(&staged, "m"), hashes(&staged, "b")]);
}

#[test]
fn a_configuration_is_checked_against_each_clusters_own_release() {
    let (old_gate, own) = ("featureGates: {LendingLimit: true}", json!({"a": {"version": "0.19.2"}}));
    let json = json!({"version": "0.18.6", "config": old_gate, "cluster_overrides": own});
    assert!(validate(json.clone(), &[]).contains("Kueue 0.19.2 has no such feature gate"));
    assert!(refusal(json).contains("Kueue 0.19.2 has no such feature gate"));

    let new_gate = "featureGates: {DisableWaitForPodsReady: true}";
    let json = json!({"version": "0.18.6", "cluster_overrides": {"a": {"version": "0.19.2", "config": new_gate}}});
    assert_eq!(validate(json.clone(), &[]), "");
    rendered(json);

    let unknown = [Path::root("cluster_overrides").key("a").attribute("version")];
    let json = json!({"version": "0.18.6", "cluster_overrides": {"a": {"config": new_gate}}});
    assert_eq!(validate(json.clone(), &unknown), "");
    let partly = rendering(json, &unknown);
    assert!(partly.diagnostics.is_empty() && !partly.computed.contains_key("effective_config"));
}

#[test]
fn the_worker_role_follows_the_managers_release() {
    let may_edit_services = |manager: &str| {
        let overrides = json!({"manager": {"version": manager}});
        let rendering =
            rendered(json!({"config": "integrations: {frameworks: [ray.io/rayservice]}", "role_overrides": overrides}));
        let rules = object(&rendering, "a", "ClusterRole")["rules"].take();
        let rule = rules.as_array().unwrap().iter().find(|rule| rule["resources"][0] == "rayservices").unwrap();
        rule["verbs"].as_array().unwrap().contains(&json!("patch"))
    };
    assert_eq!([may_edit_services("0.19.0"), may_edit_services("0.19.2")], [false, true]);
}

#[test]
fn a_manager_that_is_newer_than_a_worker_draws_a_warning() {
    let found = rendering(json!({"cluster_overrides": {"b": {"version": "0.18.6"}}}), &[]).diagnostics;
    assert!(!found.has_errors() && found.to_string().contains("an older release: b (0.18.6)."), "{found}");
}

#[test]
fn a_digest_is_for_the_release_of_the_level_that_sets_it() {
    let json = json!({
        "manifest_sha256": "shared",
        "role_overrides": {"worker": {"version": "0.19.0"}},
        "cluster_overrides": {"a": {"manifest_sha256": "of a"}, "b": {"version": "0.18.6"}},
    });
    let input = input(json, &[]);
    let spec = Spec::read(&KUEUE, &input);
    let pins: Vec<_> = spec.pins(&fleet()).iter().map(|pin| format!("{} {}", pin.version, pin.digest)).collect();
    assert_eq!(pins, ["0.19.2 shared", "0.19.0 of a"]);
}

#[test]
fn releases_newer_than_the_provider_draw_one_warning_when_their_clusters_change() {
    let overrides = json!({"a": {"version": "0.21.0"}, "b": {"version": "0.20.7"}});
    let input = input(json!({"version": "0.20.0", "cluster_overrides": overrides}), &[]);
    let warning = |changed| unknown_releases(&Spec::read(&KUEUE, &input), changed, &fleet());
    assert_eq!(warning(&["a", "b", "m"]).unwrap().summary, "Kueue 0.20.7, 0.21.0 is newer than this provider");
    assert_eq!(warning(&["m"]), None);
}
