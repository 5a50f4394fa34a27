use serde_json::json;

use super::*;
use crate::kueue::accelerators::{GPU_RESOURCE, TPU_RESOURCE};

const PINNED: &str = "A CPU-only pod can be pinned to accelerator nodes";
const MIXED: &str = "Topology-aware and plain flavors are mixed";
const CONFLICT: &str = "Two resource groups put conflicting node labels on one pod";

fn flavors() -> Json {
    let tpu = json!({"cloud.google.com/gke-tpu-accelerator": "tpu-v6e-slice"});
    let taints = json!([{"key": "google.com/tpu", "value": "present", "effect": "NoSchedule"}]);
    json!({
        "cpu": {},
        "cpu-pool": {"nodeLabels": {"cloud.google.com/gke-nodepool": "cpu"}},
        "cpu-spot": {"nodeLabels": {"spot": "true"}},
        "cpu-tas": {"nodeLabels": {"spot": "true"}, "topologyName": "t"},
        "tpu": {"nodeLabels": tpu},
        "tpu-pool": {"nodeLabels": {"cloud.google.com/gke-nodepool": "tpu"}},
        "tpu-tainted": {"nodeLabels": tpu, "nodeTaints": taints},
        "tpu-tolerant": {"nodeLabels": tpu, "nodeTaints": taints, "tolerations": [{"operator": "Exists"}]},
        "tpu-tas": {"nodeLabels": tpu, "nodeTaints": taints, "topologyName": "t"},
    })
}

/// Each group is its resources, a colon, and its flavors. A CPU flavor has no chips.
fn pitfalls(groups: &[&str]) -> Vec<&'static str> {
    let group = |text: &&str| {
        let (resources, flavors) = text.split_once(": ").unwrap();
        let resources: Vec<_> = resources.split(' ').map(|name| name.replace("tpu", TPU_RESOURCE)).collect();
        let flavor = |name: &str| {
            let quota = |resource| u8::from(resource == "cpu" || !name.starts_with("cpu"));
            let quotas = resources.iter().map(|resource| json!({"name": resource, "nominalQuota": quota(resource)}));
            json!({"name": name, "resources": quotas.collect::<Json>()})
        };
        json!({"coveredResources": resources, "flavors": flavors.split(' ').map(flavor).collect::<Json>()})
    };
    let (spec, flavors) = (json!({"resourceGroups": groups.iter().map(group).collect::<Json>()}), flavors());
    let flavors = flavors.as_object().unwrap().iter().map(|(name, spec)| (name.as_str(), spec)).collect();
    of_queue(&spec, &flavors).iter().map(|pitfall| pitfall.summary).collect()
}

#[test]
fn finds_the_layouts_that_go_wrong_and_no_others() {
    for (groups, expected) in [
        (&["cpu tpu: tpu cpu"][..], Some(PINNED)),
        (&["cpu tpu: cpu tpu"], Some(PINNED)),
        (&["cpu tpu: tpu unknown"], Some(PINNED)),
        (&["cpu tpu: tpu-pool"], Some(PINNED)),
        (&["cpu tpu: tpu-tolerant cpu"], Some(PINNED)),
        (&["cpu tpu: tpu-tainted tpu cpu"], Some(PINNED)),
        (&["tpu: tpu-tas", "cpu: cpu"], Some(MIXED)),
        (&["cpu tpu: tpu-tas cpu"], Some(MIXED)),
        (&["tpu: tpu-tas", "cpu: cpu-tas"], Some("Two resource groups are topology-aware")),
        (&["tpu: tpu-pool", "cpu: cpu-pool"], Some(CONFLICT)),
        (&["cpu: cpu-pool", "tpu: tpu"], Some(CONFLICT)),
        (&["cpu tpu: cpu tpu-tainted"], None),
        (&["cpu tpu: tpu-tainted cpu"], None),
        (&["tpu: tpu", "cpu: cpu"], None),
        (&["tpu: tpu", "cpu: cpu-spot"], None),
        (&["tpu: tpu"], None),
        (&["cpu tpu: tpu-tas cpu-tas"], None),
        (&["cpu tpu: tpu-tas tpu-tainted"], None),
        (&["cpu tpu: unknown cpu"], None),
    ] {
        assert_eq!(pitfalls(groups), expected.as_slice(), "{groups:?}");
    }
}

#[test]
fn only_a_matching_toleration_cancels_a_taint() {
    let cancels = |toleration: Json| {
        let mut flavor = flavors()["tpu-tainted"].take();
        flavor["tolerations"] = json!([toleration]);
        cancelled_taint("f", &flavor).is_some()
    };
    assert!(cancels(json!({"key": "google.com/tpu", "value": "present"})));
    assert!(cancels(json!({"key": "google.com/tpu", "operator": "Exists", "effect": "NoSchedule"})));
    assert!(!cancels(json!({"key": "google.com/tpu"})));
    assert!(!cancels(json!({"operator": "Exists", "effect": "NoExecute"})));
}

#[test]
fn tells_a_slip_from_another_resource() {
    for (name, meant) in [("google.com/tpus", TPU_RESOURCE), ("gpu", GPU_RESOURCE), ("CPU", "cpu"), ("mem", "memory")] {
        assert_eq!(intended_resource(name), Some(meant));
    }
    assert_eq!(intended_resource("habana.ai/guadi"), Some("habana.ai/gaudi"));
    for name in [
        "cpu",
        "amd.com/gpu",
        "aws.amazon.com/neuroncore",
        "nvidia.com/A100",
        "example.com/gpu",
        "hugepages-2Mi",
        "gpu-memory",
    ] {
        assert_eq!(intended_resource(name), None, "{name}");
    }
}
