use std::sync::Arc;

use serde_json::{Value as Json, json};

use crate::resources::Rendering;
use crate::resources::queues::cluster_queue::ClusterQueueResource;
use crate::resources::typed::testing::{import, render, spec, validate};

fn queue(mut flavor: Json) -> Json {
    flavor["name"] = "f".into();
    json!({"cohort": "c", "resource_groups": [{"flavors": [flavor]}]})
}

fn quotas(rendering: &Rendering, cluster: &str) -> Json {
    spec(rendering, cluster)["resourceGroups"][0]["flavors"][0]["resources"].take()
}

#[test]
fn the_manager_gets_the_sum_of_all_its_workers() {
    let flavor = json!({
        "quota": {"cpu": 0.5}, "cluster_quota": {"a": {"memory": "512Mi"}, "b": {"memory": "0.5Gi"}},
        "borrowing_limit": {"cpu": 1}, "cluster_lending_limit": {"a": {"cpu": "100m"}},
    });
    let rendering = render::<ClusterQueueResource>(&queue(flavor), &["m", "a paused", "b drain", "c"]);
    let expected = json!([
        {"name": "cpu", "nominalQuota": "1500m", "borrowingLimit": "3", "lendingLimit": "1100m"},
        {"name": "memory", "nominalQuota": "1Gi"},
    ]);
    assert_eq!(quotas(&rendering, "m"), expected);
    assert_eq!(rendering.computed["effective_quota"]["c"], json!({"f": {"cpu": "500m", "memory": "0"}}));
}

#[test]
fn a_figure_for_the_manager_replaces_the_sum_of_that_resource_alone() {
    let flavor = |cpu| json!({"quota": {"cpu": 2, "memory": 2}, "cluster_quota": {"m": {"cpu": cpu}}});
    let rendering = render::<ClusterQueueResource>(&queue(flavor(3)), &["m", "a", "b"]);
    assert_eq!(rendering.computed["effective_quota"]["m"], json!({"f": {"cpu": "3", "memory": "4"}}));
    assert!(rendering.diagnostics.is_empty());
    let report = render::<ClusterQueueResource>(&queue(flavor(5)), &["m", "a", "b"]).diagnostics.to_string();
    assert!(report.contains("has 5 cpu in the flavor \"f\", and its workers have 4"), "{report}");
}

#[test]
fn a_manager_does_not_inherit_the_quota_or_the_checks_of_a_queues_last_worker_that_retires() {
    let mut config = queue(json!({"quota": {"cpu": 2}}));
    json_patch::merge(
        &mut config,
        &json!({"workers": ["a"], "multikueue": "send", "admission_checks": [{"name": "own"}]}),
    );
    let rendering = render::<ClusterQueueResource>(&config, &["m", "a retire", "b"]);
    assert_eq!(rendering.computed["effective_quota"], json!({"m": {"f": {"cpu": "0"}}}));
    assert_eq!(spec(&rendering, "m")["admissionChecksStrategy"]["admissionChecks"], json!([{"name": "send"}]));
}

#[test]
fn a_manager_with_no_workers_has_the_quota_itself() {
    let rendering = render::<ClusterQueueResource>(&queue(json!({"quota": {"cpu": 2}})), &["m"]);
    assert_eq!(quotas(&rendering, "m"), json!([{"name": "cpu", "nominalQuota": "2"}]));
    assert!(rendering.diagnostics.is_empty());
}

#[test]
fn clusters_that_want_the_same_share_it() {
    let flavor = json!({"quota": {"cpu": 1}, "cluster_quota": {"b": {"cpu": "1000m"}, "c": {"cpu": 2}}});
    let clusters = render::<ClusterQueueResource>(&queue(flavor), &["a", "b", "c", "d"]).clusters;
    assert_eq!(["b", "c", "d"].map(|name| Arc::ptr_eq(&clusters["a"], &clusters[name])), [true, false, true]);
}

#[test]
fn a_mistake_on_some_clusters_names_them() {
    let overrides = json!({"a": {"cpu": 1}, "b": {"cpu": 1}, "gone": {"cpu": 1}});
    let config = queue(json!({"quota": {"cpu": 9}, "lending_limit": {"cpu": 2}, "cluster_quota": overrides}));
    assert_eq!(validate::<ClusterQueueResource>(&config), "");
    let report = render::<ClusterQueueResource>(&config, &["m", "a", "b", "c"]).diagnostics.to_string();
    assert!(report.contains(r#"lending_limit["cpu"]`, on clusters a, b: A queue cannot lend 2"#), "{report}");
    assert!(report.contains(r#"cluster_quota["gone"]` names "gone""#), "{report}");
}

#[test]
fn a_misspelt_resource_is_pointed_out() {
    let report = validate::<ClusterQueueResource>(&queue(json!({"quota": {"google.com/tpus": 1}})));
    assert!(report.contains("Did you mean \"google.com/tpu\"?"), "{report}");
    let report =
        validate::<ClusterQueueResource>(&queue(json!({"quota": {"memory": 1}, "lending_limit": {"memroy": 1}})));
    assert!(report.contains("does not cover. Did you mean \"memory\"?"), "{report}");
}

#[test]
fn any_figures_on_any_clusters_import_to_what_renders_them() {
    let (fleet, mut random) = (&["m", "a", "b", "c"], fastrand::Rng::with_seed(2));
    for _ in 0..60 {
        let live = fleet.map(|cluster| {
            let mut limit = || json!({"cpu": random.choice([None, Some(1), Some(1), Some(3)]).unwrap()});
            let (borrowing, lending) = (limit(), limit());
            let quota = json!({"cpu": random.choice([3, 4, 9]).unwrap()});
            render::<ClusterQueueResource>(
                &queue(json!({"quota": quota, "borrowing_limit": borrowing, "lending_limit": lending})),
                &[cluster],
            )
        });
        let (attributes, others) = import::<ClusterQueueResource>(&live, fleet);
        assert!(others.is_empty() && attributes.get("spec_patch").is_none(), "{attributes}");
        let again = render::<ClusterQueueResource>(&attributes, fleet);
        fleet.iter().zip(&live).for_each(|(cluster, live)| assert_eq!(spec(&again, cluster), spec(live, cluster)));
    }
}
