use serde_json::{Value as Json, json};

use super::Typed;
use super::testing::{import, render, spec, validate};
use crate::resources::queues::admission_check::AdmissionCheck;
use crate::resources::queues::cluster_queue::ClusterQueueResource;
use crate::resources::queues::cohort::Cohort;
use crate::resources::queues::local_queue::LocalQueueResource;
use crate::resources::queues::priority_class::PriorityClass;
use crate::resources::queues::resource_flavor::ResourceFlavor;
use crate::resources::queues::topology::Topology;

const FLEET: &[&str] = &["m", "a", "b"];

fn groups(flavor: Json) -> Json {
    json!([{"flavors": [flavor]}])
}

#[track_caller]
fn refuses<T: Typed>(config: Json, words: &str) {
    let report = validate::<T>(&config);
    assert!(report.contains(words) && report.lines().count() == 1, "{report}");
}

#[track_caller]
fn passes<T: Typed>(config: Json) {
    assert_eq!(validate::<T>(&config), "");
}

#[track_caller]
fn imports_as_written<T: Typed>(config: Json) {
    passes::<T>(config.clone());
    assert_eq!(import::<T>(&[render::<T>(&config, FLEET)], FLEET), (config, vec![]));
}

#[test]
fn a_refusal_names_the_attribute() {
    let limited = groups(json!({"name": "?", "quota": {"cpu": 1}, "borrowing_limit": {"cpu": 1}}));
    refuses::<ClusterQueueResource>(
        json!({"resource_groups": limited}),
        r#"`resource_groups[0].flavors[0].borrowing_limit["cpu"]`"#,
    );
    refuses::<Cohort>(json!({"resource_groups": limited}), "Set `parent`");
    refuses::<ClusterQueueResource>(
        json!({"admission_checks": [{"name": "c", "on_flavors": ["f"]}]}),
        "`admission_checks[0].on_flavors[0]`",
    );
    refuses::<ClusterQueueResource>(json!({"resource_groups": groups(json!({"name": "?"}))}), "covers no resource");
    refuses::<Topology>(json!({"levels": ["kubernetes.io/hostname", "rack"]}), "`levels[0]`");
    refuses::<Topology>(json!({}), "Set `levels` or `preset`");
    refuses::<ResourceFlavor>(json!({"name": "?", "topology_name": "t"}), "`topology_name`");
    refuses::<ResourceFlavor>(json!({"accelerator": {"type": "tpu-v6e", "topology": "3x3"}}), "2x4, 4x4");
    refuses::<ResourceFlavor>(json!({"dedicated": true}), "Set `accelerator`");
    refuses::<ResourceFlavor>(json!({"labels": {"kueue.terraform.local/fleet": "x"}}), "keeps the prefix");
    refuses::<PriorityClass>(json!({"name": "system-x", "value": 1}), "`name`");
    refuses::<PriorityClass>(json!({"value": 2_000_000_000}), "`value`");
    let request = json!({"provisioning_class_name": "c"});
    refuses::<AdmissionCheck>(json!({"name": "a.b", "provisioning_request": request}), "`provisioning_request.name`");
    let request = json!({"provisioning_class_name": "c", "managed_resources": ["cpu", "cpu"]});
    refuses::<AdmissionCheck>(json!({"provisioning_request": request}), "`provisioning_request.managed_resources[1]`");
    refuses::<AdmissionCheck>(json!({}), "Set `controller_name` or `provisioning_request`");
}

#[test]
fn the_rules_cover_the_patch() {
    refuses::<ClusterQueueResource>(
        json!({"spec_patch": "queueingStrategy: LIFO"}),
        "`spec_patch`, at `spec.queueingStrategy`",
    );
    refuses::<ClusterQueueResource>(json!({"spec_patch": "cohort_name: c"}), "Did you mean \"cohortName\"?");
    refuses::<ClusterQueueResource>(json!({"spec_patch": "spec: {}"}), "inside the spec");
    refuses::<ClusterQueueResource>(json!({"spec_patch": "- a"}), "must be a map");
    let limited = groups(json!({"name": "f", "quota": {"cpu": 1}, "borrowing_limit": {"cpu": 1}}));
    passes::<ClusterQueueResource>(json!({"resource_groups": limited, "spec_patch": "{cohortName: c, newerField: 1}"}));
    passes::<ClusterQueueResource>(json!({"resource_groups": limited, "spec_patch": "?"}));
}

/// Makes each value of a valid configuration unknown in turn.
#[track_caller]
fn passes_whatever_is_unknown<T: Typed>(config: Json) {
    fn places(json: &Json, at: &str) -> Vec<String> {
        let children: Vec<(String, &Json)> = match json {
            Json::Object(entries) => entries.iter().map(|(key, value)| (key.replace('/', "~1"), value)).collect(),
            Json::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
            _ => Vec::new(),
        };
        let paths = children.into_iter().map(|(step, child)| (format!("{at}/{step}"), child));
        paths.flat_map(|(path, child)| [places(child, &path), vec![path]].concat()).collect()
    }
    passes::<T>(config.clone());
    for place in places(&config, "") {
        let mut config = config.clone();
        *config.pointer_mut(&place).unwrap() = "?".into();
        assert_eq!(validate::<T>(&config), "", "{place}");
        assert_eq!(render::<T>(&config, FLEET).diagnostics.to_string(), "", "{place}");
    }
}

#[test]
fn an_unknown_value_is_never_held_against_a_configuration() {
    let flavors = json!([
        {"name": "f", "quota": {"cpu": 4}, "lending_limit": {"cpu": 2}},
        {"name": "g", "cluster_quota": {"a": {"cpu": 4}}, "lending_limit": {"cpu": 2}},
    ]);
    passes_whatever_is_unknown::<ClusterQueueResource>(json!({
        "name": "q", "cohort": "c", "workers": ["a"], "resource_groups": [{"flavors": flavors}], "multikueue": "k",
        "admission_checks": [{"name": "c", "on_flavors": ["f"]}],
        "namespace_selector": {"match_expressions": [{"key": "k", "operator": "In", "values": ["v"]}]},
        "preemption": {"reclaim_within_cohort": "Any", "borrow_within_cohort": {"policy": "LowerPriority"}},
        "flavor_fungibility": {"when_can_borrow": "TryNextFlavor", "preference": "BorrowingOverPreemption"},
        "concurrent_admission_policy":
            {"migration": {"mode": "TryPreferredFlavors", "constraints": {"last_acceptable_flavor_name": "g"}}},
    }));
    let group = |flavor, resource: &str| json!({"covered_resources": [resource], "flavors": [{"name": flavor, "quota": {resource: 1}}]});
    passes_whatever_is_unknown::<Cohort>(json!({"resource_groups": [group("f", "cpu"), group("g", "memory")]}));
    let undecided = |flavor| json!({"covered_resources": "?", "flavors": [{"name": flavor, "quota": {"cpu": 1}}]});
    passes::<Cohort>(json!({"resource_groups": [undecided("f"), undecided("g")]}));
    passes_whatever_is_unknown::<ResourceFlavor>(json!({
        "accelerator": {"type": "tpu-v6e", "topology": "2x4"}, "dedicated": true, "topology_name": "t",
        "node_taints": [{"key": "k", "effect": "NoSchedule"}],
        "tolerations": [{"operator": "Exists"}, {"key": "k", "effect": "NoExecute", "toleration_seconds": 1}],
    }));
    passes_whatever_is_unknown::<ResourceFlavor>(json!({"node_labels": {"k": "v"}, "topology_name": "t"}));
    passes_whatever_is_unknown::<Topology>(json!({"levels": ["a"]}));
    passes_whatever_is_unknown::<Topology>(json!({"preset": "gke"}));
    passes_whatever_is_unknown::<PriorityClass>(json!({"value": 2_000_000_000, "pod_priority": false}));
    passes_whatever_is_unknown::<LocalQueueResource>(json!({"namespace": "n", "cluster_queue": "q"}));
    let request = json!({"name": "config", "provisioning_class_name": "c"});
    passes_whatever_is_unknown::<AdmissionCheck>(json!({"name": "a.b", "provisioning_request": request}));
    let parameters = json!({"api_group": "g", "kind": "K", "name": "n"});
    passes_whatever_is_unknown::<AdmissionCheck>(json!({"controller_name": "c", "parameters": parameters}));
}

#[test]
fn an_empty_string_in_a_toleration_is_the_same_as_none() {
    let tolerations = |list| json!({"tolerations": list});
    let empty = tolerations(
        json!([{"key": "", "operator": "Exists", "value": "", "effect": ""}, {"key": "k", "operator": ""}]),
    );
    passes::<ResourceFlavor>(empty.clone());
    assert_eq!(
        spec(&render::<ResourceFlavor>(&empty, FLEET), "a"),
        tolerations(json!([{"operator": "Exists"}, {"key": "k"}]))
    );
    refuses::<ResourceFlavor>(tolerations(json!([{"key": ""}])), "needs the operator");
    refuses::<ResourceFlavor>(
        tolerations(json!([{"key": "k", "effect": "NoSchedul"}])),
        "Did you mean \"NoSchedule\"?",
    );
}

#[test]
fn any_nvidia_label_is_a_gpu() {
    for gpu in ["nvidia-gb300", "nvidia-a100-80gb", "nvidia-tesla-t4", "nvidia-next"] {
        let rendering = render::<ResourceFlavor>(&json!({"accelerator": {"type": gpu}}), FLEET);
        assert_eq!(spec(&rendering, "a"), json!({"nodeLabels": {"cloud.google.com/gke-accelerator": gpu}}));
    }
    refuses::<ResourceFlavor>(json!({"accelerator": {"type": "h100"}}), "nvidia-h100-80gb");
}

#[test]
fn an_accelerator_gives_labels_and_a_dedicated_one_its_taint() {
    let config = json!({"accelerator": {"type": "nvidia-l4"}, "dedicated": true, "node_labels": {"spot": "true"}});
    let expected = json!({
        "nodeLabels": {"cloud.google.com/gke-accelerator": "nvidia-l4", "spot": "true"},
        "nodeTaints": [{"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}],
    });
    assert_eq!(spec(&render::<ResourceFlavor>(&config, FLEET), "a"), expected);
}

#[test]
fn the_manager_dispatches_and_the_workers_check() {
    let checks = |config: &Json, cluster| {
        spec(&render::<ClusterQueueResource>(config, FLEET), cluster)["admissionChecksStrategy"].take()
    };
    let config = json!({"multikueue": "k", "admission_checks": [{"name": "c"}]});
    assert_eq!(checks(&config, "m"), json!({"admissionChecks": [{"name": "k"}]}));
    assert_eq!(checks(&config, "a"), json!({"admissionChecks": [{"name": "c"}]}));
    let alone = json!({"workers": [], "admission_checks": [{"name": "c"}]});
    assert_eq!(checks(&alone, "m"), json!({"admissionChecks": [{"name": "c"}]}));
}

#[test]
fn drain_holds_a_queue_and_never_weakens_its_policy() {
    for (declared, on_drained) in
        [(Json::Null, "Hold"), (json!("None"), "Hold"), (json!("HoldAndDrain"), "HoldAndDrain")]
    {
        let rendering = render::<ClusterQueueResource>(&json!({"stop_policy": declared}), &["a drain", "b"]);
        assert_eq!(spec(&rendering, "a")["stopPolicy"], on_drained);
        assert_eq!(spec(&rendering, "b")["stopPolicy"], declared);
    }
}

#[test]
fn an_import_gives_back_the_configuration() {
    let flavor = json!({
        "name": "f", "quota": {"memory": "1Gi", "cpu": "4"}, "borrowing_limit": {"cpu": "1"},
        "cluster_quota": {"b": {"cpu": "8"}, "m": {"memory": "1Gi"}}, "cluster_lending_limit": {"b": {"cpu": "2"}},
    });
    imports_as_written::<ClusterQueueResource>(json!({
        "name": "q", "labels": {"k": "v"}, "cohort": "c", "namespaces": ["x", "y"], "multikueue": "k",
        "admission_checks": [{"name": "c"}], "stop_policy": "Hold", "spec_patch": "newerField: 1\n",
        "resource_groups": [{"covered_resources": ["memory", "cpu"], "flavors": [flavor]}],
    }));
    imports_as_written::<ClusterQueueResource>(
        json!({"name": "q", "namespaces": [], "workers": ["b"], "on_manager": false}),
    );
    imports_as_written::<ClusterQueueResource>(
        json!({"name": "q", "namespace_selector": {"match_labels": {"k": "v"}}}),
    );
    imports_as_written::<Cohort>(json!({"name": "q", "parent": "p", "fair_sharing": {"weight": "2"}, "workers": []}));
    imports_as_written::<Topology>(json!({"name": "q", "preset": "gke"}));
    imports_as_written::<LocalQueueResource>(json!({"name": "q", "namespace": "n", "cluster_queue": "c"}));
    imports_as_written::<PriorityClass>(json!({"name": "q", "value": 1, "preemption_policy": "Never"}));
    imports_as_written::<PriorityClass>(json!({"name": "q", "value": 1, "pod_priority": false}));
    let request =
        json!({"name": "config", "provisioning_class_name": "c", "retry_strategy": {"backoff_limit_count": 0}});
    imports_as_written::<AdmissionCheck>(json!({"name": "q", "provisioning_request": request}));
}

#[test]
fn an_import_leaves_out_a_cluster_that_one_resource_cannot_describe() {
    let fleet = &["m", "a", "b", "c", "d"];
    let odd = render::<ResourceFlavor>(&json!({"workers": ["a"], "node_labels": {"k": "odd"}}), fleet);
    let usual = json!({"name": "q", "workers": ["b", "c", "d"], "on_manager": false, "node_labels": {"k": "v"}});
    let (attributes, others) = import::<ResourceFlavor>(&[odd, render::<ResourceFlavor>(&usual, fleet)], fleet);
    assert_eq!((attributes, others), (usual, vec!["a".to_owned(), "m".to_owned()]));
}
